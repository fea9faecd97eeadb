"""An estimator as the content of a model file, and back."""

from dataclasses import asdict
from numbers import Integral
from typing import Any

import numpy as np

from tensoratoms.learning.schedule import HalfLife, Power
from tensoratoms.learning.state import HISTORY_ROWS, SCALE_SAMPLES, State
from tensoratoms.models.statistics import Statistics
from tensoratoms.sources.base import Axis

_SCHEDULES: dict[str, Any] = {"Power": Power, "HalfLife": HalfLife}


def _padded(values: Any, shape: tuple[int, ...]) -> np.ndarray:
    """Records that grow are stored at full length, so that a model's size does not follow its stream."""
    array = np.full(shape, np.nan)
    array[: len(values)] = np.reshape(values, (-1, *shape[1:]))
    return array


def content_of(model: Any) -> dict[str, Any]:
    state = dict(vars(model._state))
    state["history"] = _padded(state["history"], (HISTORY_ROWS, 3))
    state["sizes"] = _padded(state["sizes"], (SCALE_SAMPLES,))
    # Not the estimator's present parameters, which may have been set since it learned.
    parameters = dict(model._settings.parameters)
    parameters["random_state"] = model.random_state if isinstance(model.random_state, Integral) else None
    if (schedule := parameters["schedule"]) is not None:
        parameters["schedule"] = {"name": type(schedule).__name__, **asdict(schedule)}
    if parameters["merge"] is not None:
        parameters["merge"] = [tuple(group) for group in parameters["merge"]]
    if not isinstance(parameters["init"], str):
        parameters["init"] = [np.asarray(factor, np.float64) for factor in parameters["init"]]
    return {
        "parameters": parameters,
        "sample_shape": model.sample_shape_,
        "axes": [vars(axis) for axis in model.axes_],
        "preprocessing": model.preprocessing_,
        "feature_names": getattr(model, "feature_names_in_", None),
        "state": state,
    }


def restored(cls: Any, content: dict[str, Any]) -> Any:
    parameters, state = content["parameters"], content["state"]
    if schedule := parameters["schedule"]:
        parameters["schedule"] = _SCHEDULES[schedule.pop("name")](**schedule)
    state["history"] = tuple(tuple(row) for row in state["history"].tolist() if row[0] == row[0])
    state["sizes"] = tuple(size for size in state["sizes"].tolist() if size == size)
    state["stats"] = Statistics(state["stats"])
    model = cls(**parameters)
    model._settings, model._learned = model._resolve(content["sample_shape"]), State(**state)
    _check_shapes(model)
    model.axes_ = tuple(Axis(**axis) for axis in content["axes"])
    model.preprocessing_, model.n_features_in_ = content["preprocessing"], content["sample_shape"][0]
    if content["feature_names"] is not None:
        model.feature_names_in_ = content["feature_names"].astype(object)
    return model


def _check_shapes(model: Any) -> None:
    """Kernels do not check their indices, so a file's arrays must fit its header."""
    settings, state = model._settings, model._learned
    factors, (rank, *_) = (
        list(zip(settings.layout.shape, settings.form.ranks, strict=True)),
        settings.code_shape,
    )
    shapes = {"totals": (6,), "usage": (model._n_features_out,), "codes": (rank, rank)}
    shapes["atoms"] = (rank, settings.layout.size)
    for mode, (size, rank) in enumerate(factors):
        shapes |= {f"cross {mode}": (size, rank), f"rows {mode}": (size, rank, rank), f"seen {mode}": (size,)}
        shapes |= {f"gram {mode}": (rank, rank), f"anchor {mode}": (rank, rank)}
    lists = [state.factors, state.halfway, *(state.search[key] for key in ("trial", "base") if state.search)]
    if any(shapes[name] != value.shape for name, value in state.stats.items()) or any(
        [factor.shape for factor in each] != factors for each in lists if each is not None
    ):
        raise ValueError("its arrays do not have the shapes that its header gives")
