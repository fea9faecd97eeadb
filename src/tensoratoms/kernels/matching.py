"""Block matching: for each reference patch, the most similar patches nearby, nearest first."""

from typing import Any

from tensoratoms.kernels.jit import inner, kernel
from tensoratoms.kernels.simd import fma, lanes, load, minimum, pointer, splat, store, total, where_greater

# A candidate's number replaces the low bits of its distance. That breaks ties, and one sort orders both.
INDEX_BITS = 13
_INDEX_MASK = (1 << INDEX_BITS) - 1
# Every distance lies between these, so that padding ranks last and the reference itself first.
_FAR = 1e30
_NEAR = 1e-20
# The bisection may stop with this many candidates too many, which ranking them then drops.
_SLACK = 12
# The bit pattern of a float32 above every key. Positive floats are in the order of their patterns.
_ABOVE_ALL = 0x7F000000


@inner
def _distances(
    volume: Any, reference: int, offsets: Any, corner: int, step: int, rows: int, out: Any, stride: int
) -> None:
    """One vector of candidates in each of `rows` rows, four rows at a time to hide latency."""
    ceiling = splat(out, _FAR / 2)  # Overflow and NaN must still rank, or places would be left unset.
    for row in range(0, rows, 4):
        first = pointer(volume, corner + row * step)
        second = pointer(first, step if row + 1 < rows else 0)
        third = pointer(first, 2 * step if row + 2 < rows else 0)
        fourth = pointer(first, 3 * step if row + 3 < rows else 0)
        a = b = c = d = splat(out, _NEAR)
        for entry in range(offsets.size):
            offset = offsets[entry]
            value = splat(out, volume[reference + offset])
            da, db = load(first, offset) - value, load(second, offset) - value
            dc, dd = load(third, offset) - value, load(fourth, offset) - value
            a, b, c, d = fma(da, da, a), fma(db, db, b), fma(dc, dc, c), fma(dd, dd, d)
        store(out, row * stride, minimum(a, ceiling))
        store(out, (row + 1) * stride, minimum(b, ceiling))
        store(out, (row + 2) * stride, minimum(c, ceiling))
        store(out, (row + 3) * stride, minimum(d, ceiling))


@inner
def _count_below(keys: Any, count: int, limit: Any) -> int:
    bound, one, zero = splat(keys, limit), splat(keys, 1), splat(keys, 0)
    below = zero
    for at in range(0, count, lanes(keys)):
        below += where_greater(bound, load(keys, at), one, zero)
    return int(total(below))


@inner
def _keep_nearest(keys: Any, bits: Any, count: int, wanted: int) -> int:
    """Move a few more than the `wanted` least keys to the front, by bisection on their bit patterns."""
    low, high = 0, _ABOVE_ALL
    while high - low > 1:
        bits[count] = middle = (low + high) >> 1  # The spare entry turns the pattern into a float.
        below = _count_below(keys, count, keys[count])
        if below < wanted:
            low = middle
        else:
            high = middle
            if below <= wanted + _SLACK:
                break
    kept = 0
    for at in range(count):
        key = bits[at]
        bits[kept] = key
        kept += key < high
    store(keys, kept, splat(keys, 2 * _FAR))
    return kept


@kernel
def match_patches(
    volume: Any,
    references: Any,
    offsets: Any,
    limits: Any,
    steps: Any,
    search: Any,
    scratch: Any,
    groups: Any,
) -> None:
    """Fill each row of `groups` with the places of the patches nearest to a reference, itself first.

    `references` holds `(row, frame, channel, column)` and `steps` the strides of the first three. For rows,
    frames and columns, `limits` counts the places, and `search` those of a window that slides to stay inside.
    Only the entries at `offsets` are compared. `scratch` is one buffer, as float32 and as int32.
    """
    keys, bits = scratch
    rows, frames, columns = search
    width = lanes(keys)
    stride = (columns + width - 1) // width * width
    count = frames * rows * stride
    for group in range(groups.shape[0]):
        y, t, x = references[group, 0], references[group, 1], references[group, 3]
        top = max(0, min(y - rows // 2, limits[0] - rows))
        start = max(0, min(t - frames // 2, limits[1] - frames))
        left = max(0, min(x - columns // 2, limits[2] - columns))
        channel = references[group, 2] * steps[2]
        reference = y * steps[0] + t * steps[1] + channel + x
        corner = top * steps[0] + start * steps[1] + channel + left
        for frame in range(frames):
            for column in range(0, columns, width):
                out = pointer(keys, frame * rows * stride + column)
                first = corner + frame * steps[1] + column
                _distances(volume, reference, offsets, first, steps[0], rows, out, stride)
        for line in range(frames * rows):
            for column in range(columns, stride):
                keys[line * stride + column] = _FAR
        keys[((t - start) * rows + y - top) * stride + x - left] = _NEAR / 2
        for at in range(count):
            bits[at] = bits[at] & ~_INDEX_MASK | at
        kept = _keep_nearest(keys, bits, count, groups.shape[1])
        for at in range(kept):  # No two keys are equal, so counting the lesser ones sorts them.
            rank = _count_below(keys, kept, keys[at])
            if rank < groups.shape[1]:
                line, column = divmod(bits[at] & _INDEX_MASK, stride)
                frame, row = divmod(line, rows)
                groups[group, rank] = corner + row * steps[0] + frame * steps[1] + column
