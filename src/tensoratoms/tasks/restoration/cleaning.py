"""Denoising one tile: groups of similar patches learn Wiener filters, which remove the noise step by step."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from tensoratoms.kernels.wiener import Filter, filter_groups, workspace
from tensoratoms.tasks.progress import Progress
from tensoratoms.tasks.restoration.canvas import Canvas, Patch, Search, padded
from tensoratoms.tasks.restoration.channels import principal_channels
from tensoratoms.tasks.restoration.layout import MOST_COLOURS, Quality

# Rounds after the first, the spacing of reference patches, and the width of the search.
_EFFORT = {"fast": (4, 6, 32), "balanced": (8, 4, 64), "best": (10, 3, 80)}
_FIRST_NOISE_KEPT = 0.75
# With no pilot yet, the noisy group is its own: the gain takes the noise's share out of its Gram matrix.
_FIRST_FILTER = Filter(along_members=True, ridge=0.25, gain=5.0, noise_kept=0.0)
_FIRST_SIDE, _FIRST_MEMBERS = 11, 16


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
    side, members = 6, 48
    if canvas.shape[1] > 1:  # Other frames offer closer matches, which allow larger patches.
        side, members, step, width = 8, 32, step + 2, 32
    first = canvas.fitted((_FIRST_SIDE, 1, 1, _FIRST_SIDE))
    yield Search(first, (step + 2, 1, 1, step + 2), min(width, 48), _FIRST_MEMBERS), _FIRST_FILTER
    search = Search(canvas.fitted((side, 1, 1, side)), (step, 1, 1, step), width, members)
    for turn in range(1, count + 1):
        noise_kept = _FIRST_NOISE_KEPT * (1 - turn / count)
        yield search, Filter(along_members=turn % 2 == 1, ridge=1.0, gain=1.05, noise_kept=noise_kept)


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
