"""Wiener filters learned from a group of similar patches, along its pixels or along its members."""

from typing import Any, NamedTuple

import numpy as np

from tensoratoms.kernels.gemm import gemm
from tensoratoms.kernels.inverse import PIVOTS, invert
from tensoratoms.kernels.jit import inner, kernel
from tensoratoms.kernels.patches import RUN, add_patch, centre_rows, take_patches
from tensoratoms.kernels.simd import lanes, load, pointer, splat, store, total
from tensoratoms.kernels.workspace import aligned_zeros

# Float32 cannot invert a Gram matrix whose ridge is a smaller share of its trace.
_RELATIVE_RIDGE = 2e-6
# The noise that is left is taken to exceed what a round keeps by this much, so every round removes some.
_LEAST_GAP = 0.05


class Filter(NamedTuple):
    """`I - gain * r * inverse(Gram + r I)`, where `r` is `ridge` times the noise's own Gram eigenvalue."""

    along_members: bool
    ridge: float
    gain: float
    noise_kept: float  # The standard deviation that the second output keeps.


class Workspace(NamedTuple):
    guide: np.ndarray  # The patches that the filter is learned from.
    rows: np.ndarray  # The patches that it is applied to.
    estimates: np.ndarray
    gram: np.ndarray  # Becomes the filter.
    mean: np.ndarray
    columns: np.ndarray  # Scratch for the inverse, then the noise that each row of the filter passes.
    ones: np.ndarray


def workspace(stride: int) -> Workspace:
    """Buffers for groups whose members and entries both number at most `stride`."""
    sizes = *[stride * stride] * 4, stride, PIVOTS * stride
    buffers = [aligned_zeros(size + RUN, np.float32) for size in sizes]
    return Workspace._make([*buffers, np.ones(stride + RUN, np.float32)])


@inner
def _learn_filter(gram: Any, order: int, stride: int, ridge: float, gain: float, columns: Any) -> None:
    """Turn a Gram matrix, padded with zeros, into its filter."""
    for i in range(order):
        ridge += _RELATIVE_RIDGE * gram[i * (stride + 1)]
    padded = (order + PIVOTS - 1) // PIVOTS * PIVOTS
    for i in range(padded):
        gram[i * (stride + 1)] += ridge
    invert(gram, padded, stride, columns)
    for i in range(order):
        for at in range(i * stride, i * stride + order, lanes(gram)):
            store(gram, at, load(gram, at) * splat(gram, -gain * ridge))
        gram[i * (stride + 1)] += 1


@inner
def _distance(first: Any, second: Any, members: int, entries: int, stride: int) -> float:
    """The root mean square difference between two groups."""
    squares = np.float32(0)
    for member in range(members):
        for at in range(member * stride, member * stride + entries):
            squares += (first[at] - second[at]) * (first[at] - second[at])
    return np.sqrt(squares / (members * entries))


@inner
def _row_squares(matrix: Any, order: int, stride: int, out: Any) -> Any:
    """Write each row's sum of squares, and return their total."""
    overall = np.float32(0)
    for i in range(order):
        squares = splat(matrix, 0)
        for at in range(i * stride, i * stride + order, lanes(matrix)):
            squares += load(matrix, at) * load(matrix, at)
        out[i] = total(squares)
        overall += out[i]
    return overall


@kernel
def filter_groups(
    volumes: Any, groups: Any, planes: Any, patch: Any, settings: Any, stride: int, work: Any, averages: Any
) -> None:
    """Filter every group, and add its patches to two weighted averages.

    `volumes` are the original, whose noise has unit variance; a version with part of that noise removed,
    which is filtered; and a pilot estimate, from which the filter is learned. Each channel at an offset in
    `planes` gets its own. `averages` are the weights, the sums of the estimates, and the sums of estimates
    that keep some noise for the next round.
    """
    original, partial, pilot = volumes
    offsets, runs, window = patch
    entries, members, width = offsets.size, groups.shape[1], lanes(pilot)
    guide, rows, estimates = pointer(work.guide, 0), pointer(work.rows, 0), pointer(work.estimates, 0)
    gram, mean = pointer(work.gram, 0), pointer(work.mean, 0)
    order, length = (members, entries) if settings.along_members else (entries, members)
    for task in range(groups.shape[0] * planes.size):
        places, plane = pointer(groups, task // planes.size * members), planes[task % planes.size]
        take_patches(pointer(original, plane), places, members, runs, guide, stride)
        take_patches(pointer(partial, plane), places, members, runs, rows, stride)
        removed = _distance(work.guide, work.rows, members, entries, stride)
        noise = max(1 - removed, settings.noise_kept + _LEAST_GAP)
        take_patches(pointer(pilot, plane), places, members, runs, guide, stride)
        centre_rows(guide, members, stride, mean)
        centre_rows(rows, members, stride, mean)

        samples = guide
        if settings.along_members:  # Transpose, into a buffer that is not yet needed.
            samples = estimates
            for member in range(members):
                for entry in range(entries):
                    samples[entry * stride + member] = guide[member * stride + entry]
        for at in range(0, stride * stride, width):
            store(gram, at, splat(gram, 0))
        gemm(1, order, order, length, (samples, 1, stride), (samples, stride, 0), (gram, stride, 0), 0)
        ridge = settings.ridge * length * noise * noise
        _learn_filter(gram, order, stride, ridge, settings.gain, pointer(work.columns, 0))
        left, right = (gram, rows) if settings.along_members else (rows, gram)
        gemm(1, members, entries, order, (left, stride, 1), (right, stride, 0), (estimates, stride, 0), 0)

        # A patch weighs the inverse of the noise that the filter lets through.
        passed = pointer(work.columns, 0)
        overall = _row_squares(gram, order, stride, passed)
        kept = splat(rows, settings.noise_kept / noise)
        for member in range(members):
            clean, noisy = pointer(estimates, member * stride), pointer(rows, member * stride)
            for at in range(0, entries, width):
                estimate = load(clean, at) + load(mean, at)
                store(noisy, at, estimate + kept * (load(noisy, at) - load(clean, at)))
                store(clean, at, estimate)
        for member in range(members):
            weight = 1 / (1 / members + (passed[member] if settings.along_members else overall / order))
            at = plane + places[member]
            add_patch(pointer(work.ones, 0), weight, runs, window, pointer(averages[0], at))
            add_patch(pointer(estimates, member * stride), weight, runs, window, pointer(averages[1], at))
            add_patch(pointer(rows, member * stride), weight, runs, window, pointer(averages[2], at))
