"""Denoising one tile: groups of similar patches learn Wiener filters, which remove the noise step by step."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from tensoratoms.kernels.wiener import Filter, filter_groups, workspace
from tensoratoms.tasks.restoration.canvas import Canvas, Patch, Search, padded
from tensoratoms.tasks.restoration.channels import principal_channels
from tensoratoms.tasks.restoration.layout import MOST_COLOURS, Quality
from tensoratoms.tasks.restoration.tiles import Progress

# Rounds after the first, the spacing of reference patches, and the width of the search.
_EFFORT = {"fast": (2, 6, 32), "balanced": (6, 5, 64), "best": (8, 3, 64)}
_WIDTH_IN_VIDEO = 32
_FIRST_NOISE_KEPT = 0.75
# With no pilot yet, the noisy group is its own: the gain takes the noise's share out of its Gram matrix.
_FIRST_FILTER = Filter(along_members=True, ridge=0.25, gain=5.0, noise_kept=0.0)
O = dict(p=6, K=48, p0=9, K0=16, ridge=1.0, joint=0, fr=5)


def clean_tile(noisy: np.ndarray, progress: Progress, quality: Quality) -> np.ndarray:
    """Remove white noise of unit variance from values of mean zero."""
    variances, directions = principal_channels(noisy)
    if len(variances) > MOST_COLOURS:
        # Components under the largest eigenvalue that noise alone would give hold nothing else.
        edge = (1 + np.sqrt(len(variances) ** 2 / noisy.size)) ** 2
        directions = directions[:, : max(1, np.count_nonzero(variances > edge))]
    return directions @ _filter(directions.T @ noisy, quality, progress)


def _rounds(canvas: Canvas, quality: Quality) -> Iterator[tuple[Search, Filter]]:
    """The two modes of a group take turns: their errors differ, so that each corrects the other's."""
    count, step, width = _EFFORT[quality]
    width = width if canvas.shape[1] == 1 else _WIDTH_IN_VIDEO
    yield (
        Search(
            canvas.fitted((O["p0"], 1, 1, O["p0"])), (step + 1, 1, 1, step + 1), min(width, 48), 5, O["K0"]
        ),
        _FIRST_FILTER,
    )
    for turn in range(1, count + 1):
        search = Search(
            canvas.fitted((O["p"], 1, O["joint"] or 1, O["p"])), (step, 1, 1, step), width, O["fr"], O["K"]
        )
        yield search, Filter(turn % 2 == 1, O["ridge"], 1.0, _FIRST_NOISE_KEPT * (1 - turn / count))


def _filter(noisy: np.ndarray, quality: Quality, progress: Progress) -> np.ndarray:
    canvas = Canvas(noisy.shape)
    original = canvas.holding(noisy)

    def estimate(
        volumes: tuple,
        planes: np.ndarray,
        patch: Patch,
        settings: Filter,
        band: slice,
        groups: np.ndarray,
        sums: tuple,
    ) -> None:
        stride = padded(max(patch.offsets.size, groups.shape[1]))
        bands = tuple(volume[band] for volume in volumes)
        filter_groups(bands, groups, planes, patch, settings, stride, workspace(stride), sums)

    rounds = list(_rounds(canvas, quality))
    partly_clean = pilot = guide = original
    for turn, (search, settings) in enumerate(rounds, 1):
        volumes = original, partly_clean, pilot
        apply = partial(estimate, volumes, canvas.planes(search.patch), canvas.patch(search.patch), settings)
        weights, pilot, guide = canvas.sum_over_groups(
            guide, canvas.references(search, turn), search, 3, apply
        )
        np.maximum(weights, 1e-20, out=weights)
        pilot /= weights
        guide /= weights
        if turn > 1:
            partly_clean = guide
        progress(turn / len(rounds))
    return canvas.view(pilot)
