"""Missing entries of similar patches, as conditional means under the Gaussian that the patches share."""

from typing import Any, NamedTuple

import numpy as np

from tensoratoms.kernels.cholesky import BLOCK, factorise, substitute
from tensoratoms.kernels.gemm import gemm
from tensoratoms.kernels.jit import inner, kernel
from tensoratoms.kernels.patches import RUN, add_patch, centre_rows, take_patches
from tensoratoms.kernels.simd import lanes, lanes_of, load, pointer, splat, store
from tensoratoms.kernels.workspace import aligned_zeros

# Float32 loses a variance that is smaller than this share of the mean one.
_RELATIVE_NUGGET = 1e-4
# A group weighs more as its members agree, down to this variance. Values span about 1.
_CALM_VARIANCE = 1e-4


class Workspace(NamedTuple):
    """Patches are solved side by side, one in each lane of a vector."""

    rows: np.ndarray  # The group's centred patches, plane after plane.
    means: np.ndarray
    covariance: np.ndarray  # After one row of zeros.
    systems: np.ndarray  # Packed triangles, interleaved by lane.
    solutions: np.ndarray  # Interleaved too.
    loadings: np.ndarray  # A row per lane: its solution at the observed entries, and zero elsewhere.
    estimates: np.ndarray
    ones: np.ndarray
    observed: np.ndarray  # A row per lane, which lists its known entries.
    counts: np.ndarray  # The lengths of those lists.
    targets: np.ndarray  # The member that each lane holds.


def workspace(entries: int, stride: int, members: int, planes: int) -> Workspace:
    """Buffers for groups of `members` patches, whose `entries` lie in rows of `stride`."""
    width, order = lanes_of(np.float32), entries + BLOCK
    sizes = (
        planes * members * stride,
        planes * stride,
        (entries + 1) * stride,
        order * (order + 1) // 2 * width,
    )
    floats = [aligned_zeros(size + RUN, np.float32) for size in (*sizes, *[(stride + BLOCK) * width] * 3)]
    integers = [np.zeros(size, np.int32) for size in (width * stride + BLOCK, width, width)]
    return Workspace._make([*floats, np.ones(stride + RUN, np.float32), *integers])


@inner
def _list_known(known: Any, offsets: Any, listed: Any) -> int:
    """List a patch's known entries, without a branch, and return their number."""
    count = 0
    for entry in range(offsets.size):
        listed[count] = entry
        count += known[offsets[entry]]
    return count


@inner
def _factorise_observed(
    covariance: Any, stride: int, observed: Any, counts: Any, used: int, nugget: Any, systems: Any
) -> int:
    """Factorise, in each lane, the covariance of that patch's observed entries. Returns the common order."""
    width = lanes(systems)
    order = 0
    for lane in range(used):
        order = counts[lane] if counts[lane] > order else order
    order = (order + BLOCK - 1) // BLOCK * BLOCK
    for at in range(0, order * (order + 1) // 2 * width, width):
        store(systems, at, splat(systems, 0))
    for lane in range(used):
        entries, count = pointer(observed, lane * stride), counts[lane]
        for top in range(0, count, BLOCK):
            a = pointer(systems, top * (top + 1) // 2 * width + lane)
            b = pointer(a, (top + 1) * width)
            c = pointer(b, (top + 2) * width)
            d = pointer(c, (top + 3) * width)
            # The row before the covariance holds zeros, to pad the last block.
            p = pointer(covariance, entries[top] * stride)
            q = pointer(covariance, (entries[top + 1] if top + 1 < count else -1) * stride)
            r = pointer(covariance, (entries[top + 2] if top + 2 < count else -1) * stride)
            s = pointer(covariance, (entries[top + 3] if top + 3 < count else -1) * stride)
            # Backwards, so that what a row writes past its diagonal is overwritten by the next row.
            for j in range(top + BLOCK - 1, -1, -1):
                at, entry = j * width, entries[j]
                a[at], b[at], c[at], d[at] = p[entry], q[entry], r[entry], s[entry]
    for i in range(order):
        diagonal = i * (i + 3) // 2 * width
        store(systems, diagonal, load(systems, diagonal) + splat(systems, nugget))
    factorise(systems, order, splat(systems, nugget))
    return order


@kernel
def krige_groups(
    volume: Any,
    known: Any,
    groups: Any,
    planes: Any,
    patch: Any,
    taper: Any,
    nugget: float,
    fewest: int,
    work: Any,
    averages: Any,
) -> None:
    """Estimate every incomplete patch of every group, and add it to `averages`: the weights and the sums.

    The mean and covariance are those of the group in `volume`, the current estimate. `planes` lists the
    offsets of channels that share a mask: they pool one covariance, which `taper` multiplies entrywise.
    `patch` is `(offsets, runs, window)`, and `nugget` is the variance that is left unexplained.
    Patches with under `fewest` known entries are left out.
    """
    offsets, runs, window = patch
    entries, members, width = offsets.size, groups.shape[1], lanes(volume)
    stride = taper.size // entries
    rows, covariance = pointer(work.rows, 0), pointer(work.covariance, stride)
    observed, counts, targets = pointer(work.observed, 0), pointer(work.counts, 0), pointer(work.targets, 0)
    systems, solutions = pointer(work.systems, 0), pointer(work.solutions, 0)
    loadings, estimates = pointer(work.loadings, 0), pointer(work.estimates, 0)
    for group in range(groups.shape[0]):
        places = pointer(groups, group * members)
        for plane in range(planes.size):
            stack = pointer(rows, plane * members * stride)
            take_patches(pointer(volume, planes[plane]), places, members, runs, stack, stride)
            centre_rows(stack, members, stride, pointer(work.means, plane * stride))
        samples, square = planes.size * members, (covariance, stride, 0)
        gemm(1, entries, entries, samples, (rows, 1, stride), (rows, stride, 0), square, 0)
        for at in range(0, taper.size, width):
            store(covariance, at, load(covariance, at) * load(taper, at) * splat(taper, 1 / members))
        variance = 0.0
        for entry in range(entries):
            variance += covariance[entry * (stride + 1)] / entries
        floor = nugget + _RELATIVE_NUGGET * variance
        confidence = (variance + _CALM_VARIANCE) ** -0.75

        member = 0
        while member < members:
            used = 0  # Fill the lanes with the next members that need an estimate.
            while member < members and used < width:
                count = _list_known(pointer(known, places[member]), offsets, pointer(observed, used * stride))
                counts[used], targets[used] = count, member
                used += fewest <= count < entries
                member += 1
            order = _factorise_observed(covariance, stride, observed, counts, used, floor, systems)
            for plane in range(planes.size if used else 0):
                for at in range(0, order * width, width):
                    store(solutions, at, splat(solutions, 0))
                for lane in range(used):
                    row = pointer(rows, (plane * members + targets[lane]) * stride)
                    for i in range(counts[lane]):
                        solutions[i * width + lane] = row[observed[lane * stride + i]]
                substitute(systems, order, solutions)
                for lane in range(used):
                    for at in range(0, stride, width):
                        store(loadings, lane * stride + at, splat(loadings, 0))
                        store(estimates, lane * stride + at, load(work.means, plane * stride + at))
                    for i in range(counts[lane]):
                        loadings[lane * stride + observed[lane * stride + i]] = solutions[i * width + lane]
                gemm(1, used, entries, entries, (loadings, stride, 1), square, (estimates, stride, 0), 1)
                for lane in range(used):
                    at, row = planes[plane] + places[targets[lane]], pointer(estimates, lane * stride)
                    # Patches with more known entries count for more, so that a hole fills from its rim.
                    weight = confidence * (counts[lane] + 1) * (counts[lane] + 1)
                    add_patch(row, weight, runs, window, pointer(averages[1], at))
                    if plane == 0:
                        add_patch(pointer(work.ones, 0), weight, runs, window, pointer(averages[0], at))
