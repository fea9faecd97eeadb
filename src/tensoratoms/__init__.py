"""Online Tucker and CP dictionary learning from streams of tensors."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

# Names load on first use, so that `import tensoratoms` and `--help` stay instant.
_HOMES = {
    "DynamicTopics": "tasks.topics",
    "Forecaster": "tasks.forecast",
    "HalfLife": "learning.schedule",
    "OnlineCP": "estimators.cp",
    "OnlineTucker": "estimators.tucker",
    "Power": "learning.schedule",
    "complete": "tasks.impute",
    "cp": "tasks.decompose",
    "cp_encode": "tasks.encode",
    "denoise": "tasks.denoise",
    "impute": "tasks.impute",
    "inpaint": "tasks.inpaint",
    "load": "loading",
    "open": "io.opening",
    "patches": "sources.patches",
    "select_rank": "tasks.select",
    "tucker": "tasks.decompose",
    "tucker_encode": "tasks.encode",
}
__all__ = [*_HOMES, "plot"]

if TYPE_CHECKING:
    from tensoratoms import plot as plot
    from tensoratoms.estimators.cp import OnlineCP as OnlineCP
    from tensoratoms.estimators.tucker import OnlineTucker as OnlineTucker
    from tensoratoms.io.opening import open as open
    from tensoratoms.learning.schedule import HalfLife as HalfLife
    from tensoratoms.learning.schedule import Power as Power
    from tensoratoms.loading import load as load
    from tensoratoms.sources.patches import patches as patches
    from tensoratoms.tasks.decompose import cp as cp
    from tensoratoms.tasks.decompose import tucker as tucker
    from tensoratoms.tasks.denoise import denoise as denoise
    from tensoratoms.tasks.encode import cp_encode as cp_encode
    from tensoratoms.tasks.encode import tucker_encode as tucker_encode
    from tensoratoms.tasks.forecast import Forecaster as Forecaster
    from tensoratoms.tasks.impute import complete as complete
    from tensoratoms.tasks.impute import impute as impute
    from tensoratoms.tasks.inpaint import inpaint as inpaint
    from tensoratoms.tasks.select import select_rank as select_rank
    from tensoratoms.tasks.topics import DynamicTopics as DynamicTopics


def __getattr__(name: str) -> Any:
    if name == "plot":
        return import_module("tensoratoms.plot")
    if name not in _HOMES:
        raise AttributeError(f"module 'tensoratoms' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"tensoratoms.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return sorted(__all__)
