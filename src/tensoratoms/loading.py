"""Opening a model file as the class that saved it."""

from importlib import import_module
from typing import Any

from tensoratoms import archive
from tensoratoms.files import PathLike

_KINDS = ("OnlineTucker", "OnlineCP", "Forecaster", "DynamicTopics")


def load(path: PathLike) -> Any:
    """Load a model saved by its `save` method. The file is data: nothing in it is executed."""
    kind, content = archive.read(path)
    if kind not in _KINDS:
        raise ValueError(f"{path} holds a {kind!r}, which this tensoratoms does not know. Upgrade it.")
    try:
        return getattr(import_module("tensoratoms"), kind).from_content(content)
    except (LookupError, TypeError, ValueError) as error:
        raise ValueError(f"{path} is damaged ({error}). Copy it again, or fit a new model.") from error
