"""Inpainting one tile: groups of similar patches learn a Gaussian, which predicts their missing entries."""

from collections.abc import Iterator
from functools import lru_cache, partial
from math import sqrt

import numpy as np

from tensoratoms.kernels.kriging import krige_groups, workspace
from tensoratoms.kernels.workspace import aligned_zeros
from tensoratoms.tasks.progress import Progress, share_of
from tensoratoms.tasks.restoration.canvas import Canvas, Patch, Search, Shape, padded
from tensoratoms.tasks.restoration.channels import principal_channels
from tensoratoms.tasks.restoration.layout import MOST_COLOURS, Quality

# Rounds when few and when all entries are missing, and the references' spacing as a share of a patch.
_EFFORT = {"fast": (3, 8, 0.9), "balanced": (7, 25, 0.75), "best": (13, 40, 0.5)}
_NUGGET = 3e-4, 2e-5  # First and last round, for values that span about 1.
_OVER_RELAXATION, _MOMENTUM = 1.3, 0.4
_COMPONENTS = 6  # Further components of a spectrum are mostly noise, and keep their smooth fill.
_BANDS = 32


def fill_tile(start: np.ndarray, missing: np.ndarray, progress: Progress, quality: Quality) -> np.ndarray:
    """Improve `start` where it is `missing`, a mask with one channel or with all."""
    blank = np.logical_and.reduce(missing, axis=2, keepdims=True)
    if (missing == blank).all():
        directions = principal_channels(start)[1][:, :_COMPONENTS]
        components = directions.T @ start
        return start + directions @ (_refine(components, blank, quality, progress) - components)
    if start.shape[2] <= MOST_COLOURS or not blank.any():
        return _refine(start, missing, quality, progress)
    # Patches that span many bands are too narrow to reach across pixels that have no band at all.
    spectra = _refine(start, missing & ~blank, quality, share_of(progress, 0, 2))
    return fill_tile(spectra, blank, share_of(progress, 1, 2), quality)


def _local_share(missing: np.ndarray) -> float:
    """The share of missing entries around a missing entry: high in a hole, however small a part it is."""
    rows, columns = (np.arange(0, missing.shape[axis], 8) for axis in (0, 3))
    counts = np.add.reduceat(np.add.reduceat(missing, rows, 0, np.float32), columns, 3)
    return float((counts * (counts - 1)).sum() / (63 * counts.sum()))


def _rounds(canvas: Canvas, missing: np.ndarray, quality: Quality) -> Iterator[tuple[Search, float]]:
    """Each round's groups and nugget. Early groups are large and local, so that textures emerge."""
    _, frames, channels, _ = canvas.shape
    share = _local_share(missing)
    fewest, most, spacing = _EFFORT[quality]
    count = round(fewest + (most - fewest) * share**3)
    for stage in np.linspace(0, 1, count):
        if missing.shape[2] > 1:
            depth = min(channels, _BANDS)
            side = max(2, round(sqrt(96 / depth)))
        elif 1 < channels <= MOST_COLOURS and stage > 0.7 and quality != "fast":
            depth, side = channels, 5
        else:
            depth, side = 1, int(np.clip(round(sqrt(13 / (1.001 - share))), 7, 12))
        step = round(spacing * side) if depth == 1 else round(min(1, spacing + 0.2) * side)
        widest = 32 if frames > 1 or depth > MOST_COLOURS or quality == "fast" else 64
        search = Search(
            patch=canvas.fitted((side, 1, depth, side)),
            stride=(step, 1, depth, step),
            width=min(widest, 16 * int(1.5 + 3 * stage)),
            members=16 * round(2 + 2 * share * (1 - stage)),
        )
        yield search, _NUGGET[0] * (_NUGGET[1] / _NUGGET[0]) ** stage


@lru_cache(maxsize=8)
def _taper(patch: Shape) -> np.ndarray:
    """Damps the covariance of distant pixels, where a small group's estimate is mostly chance."""
    rows, _, _, columns = np.indices(patch).reshape(4, -1)
    distances = np.hypot(rows[:, None] - rows, columns[:, None] - columns) / (max(*patch[::3], 8) + 1)
    taper = aligned_zeros(rows.size * padded(rows.size), np.float32)
    taper.reshape(rows.size, -1)[:, : rows.size] = np.exp(-(distances**2))
    return taper


def _refine(start: np.ndarray, missing: np.ndarray, quality: Quality, progress: Progress) -> np.ndarray:
    canvas = Canvas(start.shape)
    volume, known = canvas.holding(start), canvas.holding(~missing, np.uint8)
    current = canvas.view(volume)
    # A patch with no known entry takes its group's mean. In a video, the start from nearby frames is better.
    fewest = int(start.shape[1] > 1)

    def estimate(
        shape: Shape, patch: Patch, nugget: float, band: slice, groups: np.ndarray, sums: tuple
    ) -> None:
        planes = canvas.planes(shape)
        work = workspace(patch.offsets.size, padded(patch.offsets.size), groups.shape[1], len(planes))
        krige_groups(
            volume[band], known[band], groups, planes, patch, _taper(shape), nugget, fewest, work, sums
        )

    rounds = list(_rounds(canvas, missing, quality))
    velocity = np.zeros(1, np.float32)
    for turn, (search, nugget) in enumerate(rounds, 1):
        references = canvas.references(search, turn, missing)
        krige = partial(estimate, search.patch, canvas.patch(search.patch), nugget)
        weights, step = map(canvas.view, canvas.sum_over_groups(volume, references, search, 2, krige))
        weights = weights[:, :, : missing.shape[2]]
        step /= np.maximum(weights, 1e-20)
        step -= current
        step *= missing & (weights > 0)
        velocity = _MOMENTUM * velocity + _OVER_RELAXATION * step if turn < len(rounds) else step
        current += velocity
        progress(turn / len(rounds))
    return current
