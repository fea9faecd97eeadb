"""Preprocessing as a list of steps, which a model stores and repeats on new data."""

from collections.abc import Iterable, Sequence
from copy import copy
from typing import Any

import numpy as np

from tensoratoms.sources.base import Axis, Source
from tensoratoms.sources.patches import Patches, positive_sizes
from tensoratoms.sources.sparse import SparseSource
from tensoratoms.sources.steps import Cropped, Downsampled, Flattened, Grey, Standardized, color_axis, luma_of

Step = dict[str, Any]
Sizes = int | Sequence[int]

# Steps run in this order. "open" only records how the file was opened.
ORDER = ("open", "flatten", "crop", "grey", "downsample", "window", "patches", "standardize")

# Patches overlap so much that this many give their mean and deviation.
_PATCHES_MEASURED = 50_000


def plan(
    crop: Sequence[slice | Sequence[int | None]] | slice | None = None,
    grey: bool = False,
    downsample: Sizes | None = None,
    window: int | None = None,
    patch: Sizes | None = None,
    stride: Sizes | None = None,
    n_patches: int | None = None,
    standardize: bool = False,
) -> list[Step]:
    """The steps that the keywords of `open` stand for."""
    if patch is None and (n_patches is not None or (stride is not None and window is None)):
        raise ValueError("A stride or a number of patches needs a patch shape. Add --patch or patch=.")
    strides = list(positive_sizes(1 if stride is None else stride, "The stride"))
    steps: list[Step] = []
    if crop is not None:
        ranges = [crop] if isinstance(crop, slice) else crop
        steps.append({"step": "crop", "ranges": [_ends(each) for each in ranges]})
    if grey:
        steps.append({"step": "grey"})
    if downsample is not None:
        factors = positive_sizes(downsample, "The downsampling factor")
        steps.append({"step": "downsample", "factors": list(factors) if len(factors) > 1 else factors[0]})
    if window is not None:
        length = positive_sizes(window, "The window")[0]
        steps.append({"step": "window", "length": length, "stride": strides[0] if patch is None else 1})
    if patch is not None:
        shape = list(positive_sizes(patch, "The patch shape"))
        steps.append({"step": "patches", "shape": shape, "stride": strides, "n": n_patches})
    if standardize:
        steps.append({"step": "standardize"})
    return steps


def _ends(kept: Any) -> list[int | None]:
    ends = (kept.start, kept.stop) if isinstance(kept, slice) and kept.step in (None, 1) else kept
    if not isinstance(ends, Sequence) or len(ends) != 2:
        raise ValueError(f"A crop is one (start, stop) pair or slice per axis, with no step; got {kept!r}.")
    return [None if end is None else int(end) for end in ends]


def apply(source: Source, steps: Iterable[Step]) -> Source:
    """Stack lazy steps on a source. Only a new "standardize" reads anything."""
    for step in steps:
        if isinstance(source, SparseSource):
            raise ValueError(
                f"The step {step['step']!r} is for dense samples, and these are sparse. Leave it out, "
                "or make a small tensor dense with numpy.asarray."
            )
        if step["step"] == "standardize" and "mean" not in step:
            step = {**step, **_moments(source)}
        result = _applied(source, step)
        result = copy(source) if result is source else result
        result.preprocessing = (*source.preprocessing, step)
        vars(result)["_unprocessed"] = unprocessed(source)
        source = result
    return source


def unprocessed(source: Source) -> Source:
    """The source on which `apply` stacked its first step."""
    return vars(source).get("_unprocessed", source)


def merged(own: Iterable[Step], learned: Iterable[Step]) -> list[Step]:
    """The steps for new data: its `own`, and those of a model that it lacks.

    The mean and deviation are always the model's. Patches that were drawn for learning become the whole grid.
    """
    steps = {step["step"]: step for step in learned if step["step"] != "open"}
    if unknown := set(steps) - set(ORDER):
        raise ValueError(
            f"The model has the unknown preprocessing step {unknown.pop()!r}. Upgrade tensoratoms."
        )
    if "patches" in steps:
        steps["patches"] = {**steps["patches"], "n": None}
    steps |= {
        step["step"]: step for step in own if step["step"] != "standardize" or "standardize" not in steps
    }
    return [steps[name] for name in ORDER if name in steps]


def repeat(source: Source, learned: Iterable[Step]) -> Source:
    """Give a source the steps of a model that it does not have yet, by the rules of `merged`."""
    steps = merged(source.preprocessing, learned)
    if list(map(id, steps)) == list(map(id, source.preprocessing)):
        return source
    if isinstance(source, Patches) and not source.preprocessing:  # Cut by hand, from an array that was ready.
        return apply(source, [step for step in steps if step["step"] == "standardize"])
    raw = unprocessed(source)
    done = {step["step"] for step in raw.preprocessing}
    return apply(raw, [step for step in steps if step["step"] not in done])


def describe(step: Step) -> str:
    """A step in a few words."""
    settings = {key: value for key, value in step.items() if not isinstance(value, np.ndarray | None)}
    name = settings.pop("step")
    return f"{name} ({', '.join(f'{key} {value}' for key, value in settings.items())})" if settings else name


def _applied(source: Source, step: Step) -> Source:
    match step["step"]:
        case "flatten":
            return Flattened(source, step["axes"])
        case "crop":
            return Cropped(source, step["ranges"])
        case "grey" if (axis := color_axis(source)) is not None:
            return luma_of(source) or Grey(source, axis)
        case "downsample" if np.max(step["factors"]) > 1:
            return Downsampled(source, _factors(source, step["factors"]))
        case "window":
            return _windows(source, step["length"], step["stride"])
        case "patches":
            within = len(step["shape"]) <= len(source.sample_shape)
            return Patches(source, step["shape"], step["n"], step["stride"], None, 0, within)
        case "standardize":
            return Standardized(source, step["mean"], step["deviation"])
    return source


def _factors(source: Source, factors: int | list[int]) -> list[int]:
    """One factor is for the picture: the last two spatial axes or, if none is known, the first two axes."""
    if isinstance(factors, list):
        return factors
    axes = source.axes[1:]
    spatial = [index for index, axis in enumerate(axes) if axis.kind == "space"][-2:] or [0, 1]
    return [factors if index in spatial else 1 for index in range(len(axes))]


def _windows(source: Source, length: int, stride: int) -> Source:
    if length > len(source):
        raise ValueError(f"A window of {length} does not fit in {len(source)} samples. Choose a shorter one.")
    windows, counted = Patches(source, length, stride=stride), source.axes[0]
    starts = windows.corners()[:, 0]
    first = Axis(counted.name, "time", starts if counted.labels is None else counted.labels[starts])
    windows.axes = (first, Axis("lag", "time"), *source.axes[1:])
    return windows


def _moments(source: Source) -> Step:
    """The mean and standard deviation of each entry's known values. A constant entry gets deviation 1."""
    batches, size = source.batches(), source.piece_length
    if isinstance(source, Patches) and len(source) > _PATCHES_MEASURED:
        chosen = np.sort(np.random.default_rng(0).integers(len(source), size=_PATCHES_MEASURED))
        batches = (source.take(chosen[start : start + size]) for start in range(0, len(chosen), size))
    origin = np.full(source.sample_shape, np.nan)
    count, total, squares = np.zeros((3, *source.sample_shape))
    for batch in batches:
        # Sums are taken about a value of the entry itself, so that a large offset costs no digits.
        known = np.isfinite(batch)
        if np.isnan(origin).any():
            first = np.take_along_axis(batch, known.argmax(axis=0)[None], axis=0)[0]
            origin = np.where(np.isnan(origin) & known.any(axis=0), first, origin)
        shifted = batch - origin
        shifted[~known] = 0
        count += known.sum(axis=0)
        total += shifted.sum(axis=0)
        squares += np.einsum("i...,i...->...", shifted, shifted)
    shift = total / np.maximum(count, 1)
    deviation = np.sqrt(np.maximum(squares / np.maximum(count, 1) - shift**2, 0))
    return {"mean": np.nan_to_num(origin) + shift, "deviation": np.where(deviation > 0, deviation, 1.0)}
