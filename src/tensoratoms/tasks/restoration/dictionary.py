"""Inpainting as in the Tucker paper: code each patch's known pixels on a dictionary, and average."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.base import clone

from tensoratoms.estimators.base import OnlineDictionary
from tensoratoms.estimators.tucker import OnlineTucker
from tensoratoms.sources.patches import patches
from tensoratoms.tasks.progress import Progress, silent
from tensoratoms.tasks.restoration.holes import fill
from tensoratoms.tasks.restoration.layout import Quality
from tensoratoms.tasks.restoration.tiles import Region, restore_tiles

_SIDE, _CHANNEL_RANK = 8, 6
# More nonnegative atoms than these turn into single pixels, which say nothing of their neighbours.
_RANK, _NONNEGATIVE_RANK = 12, 6
_TRAINING_PATCHES = 4000
_STRIDES = {"fast": 4, "balanced": 2, "best": 1}
_PIECE = 4096


def fill_from_dictionary(
    values: np.ndarray,
    missing: np.ndarray,
    model: Any,
    nonnegative: bool,
    quality: Quality,
    progress: Progress,
) -> None:
    """Fill `values` in place, with `model` if it is fitted, and otherwise with one learned from `values`."""
    if model is not None and not isinstance(model, OnlineDictionary):
        raise ValueError(f"model must be an OnlineTucker or OnlineCP of patches; got {type(model).__name__}.")
    if model is None or not model.__sklearn_is_fitted__():
        model = _learned(_with_gaps(values, missing), model, nonnegative)
    box = _box(model, values.shape)
    nonnegative = all(factor.min() >= 0 for factor in model.factors_)
    # Where a patch has no known pixel, the dictionary has nothing to say, and this smooth fill stays.
    fill(values, missing, lambda start, *_: start, silent)

    def restore(region: Region, progress: Progress) -> np.ndarray:
        gappy = _with_gaps(values[region], missing[region])
        source = patches(gappy, box, stride=np.minimum(box, _STRIDES[quality]).tolist())

        def imputed() -> Iterator[np.ndarray]:
            for start in range(0, len(source), _PIECE):
                samples = source.read(start, start + _PIECE).reshape(-1, *model.sample_shape_)
                levels = _levels(samples if model.mean_ is None else samples - model.mean_, nonnegative)
                filled = np.concatenate(list(model.stream(samples - levels, "imputed"))) + levels
                yield filled.reshape(-1, *box)
                progress((start + len(samples)) / len(source))

        estimate = source.reassemble(imputed()).transpose(1, 0, 3, 2)
        smooth = values[region]
        return np.where(np.isnan(estimate), smooth, estimate).clip(smooth.min(), smooth.max())

    restore_tiles(values, missing, restore, progress, least=max(box[:3]))


def _with_gaps(values: np.ndarray, missing: np.ndarray) -> np.ndarray:
    """As `(frames, rows, columns, channels)`, with NaN for what is missing."""
    return np.ascontiguousarray(np.where(missing, np.float32("nan"), values).transpose(1, 0, 3, 2))


def _levels(samples: np.ndarray, nonnegative: bool) -> np.ndarray:
    """Each patch's mean, or least, known value. Left in, it draws atoms that fit only known entries."""
    axes = tuple(range(1, samples.ndim))
    if nonnegative:
        return np.fmin.reduce(samples, axes, keepdims=True)
    known = np.count_nonzero(~np.isnan(samples), axes, keepdims=True)
    return (np.nansum(samples, axes, keepdims=True) / np.maximum(known, 1)).astype(samples.dtype)


def _learned(gappy: np.ndarray, model: Any, nonnegative: bool) -> Any:
    _, rows, columns, channels = gappy.shape
    box = (1, min(_SIDE, rows), min(_SIDE, columns))
    samples = np.asarray(patches(gappy, box, _TRAINING_PATCHES, random_state=0))[:, 0]
    samples = samples[..., 0] if channels == 1 else samples
    if model is not None:
        return clone(model).fit(samples)
    rank = _NONNEGATIVE_RANK if nonnegative else _RANK
    model = OnlineTucker(
        (rank, rank, min(channels, _CHANNEL_RANK))[: samples.ndim - 1],
        alpha=0.2,
        constraint="nonnegative" if nonnegative else None,
        max_epochs=5,
        random_state=0,
    )
    return model.fit(samples - _levels(samples, nonnegative))


def _box(model: Any, shape: tuple[int, ...]) -> tuple[int, ...]:
    """The model's samples as `(frames, rows, columns, channels)`. A grey model serves every channel."""
    rows, frames, channels, columns = shape
    sample = model.sample_shape_
    box = sample if len(sample) > 2 and sample[-1] == channels else (*sample, 1)
    box = (1, *box) if len(box) == 3 else box
    if len(box) != 4 or np.greater(box, (frames, rows, columns, channels)).any():
        raise ValueError(
            f"The model's samples, of shape {sample}, are not patches of {frames} frame(s) of "
            f"{columns}x{rows} pixels with {channels} channel(s). Fit one on patches, such as 8,8."
        )
    if any(step["step"] == "standardize" for step in model.preprocessing_):
        raise ValueError("The model was fitted on standardised patches. Fit one in the image's own units.")
    return box
