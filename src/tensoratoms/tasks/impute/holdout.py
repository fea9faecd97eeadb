"""Choosing known entries to hide, in the pattern of the real gaps.

A lone hidden entry has all its neighbours, so it would flatter any fill of a week-long outage.
"""

from math import prod

import numpy as np

_SHARE = 0.05
_ENOUGH = 10_000
_MOST_SHIFTS = 32
# A gap is long if chance would make it this rarely. Long gaps matter from this share of the missing entries.
_RARE, _LONG_SHARE = 1e-3, 0.03


def gap_shape(gaps: np.ndarray, known: np.ndarray) -> tuple[int, ...]:
    """The length of a typical gap along each axis, beyond what chance would give."""
    total = np.count_nonzero(gaps)
    chance = total / (total + np.count_nonzero(known))
    shape = []
    for axis, size in enumerate(gaps.shape):
        missing, present = np.moveaxis(gaps, axis, 0), np.moveaxis(known, axis, 0)
        going_on = np.count_nonzero(missing[1:] & missing[:-1])
        ending = (
            np.count_nonzero(missing[1:] & present[:-1]) + np.count_nonzero(present[1:] & missing[:-1])
        ) / 2
        length = (1 - chance) * (going_on + ending) / max(ending, 1e-9)
        shape.append(int(np.clip(round(length), 1, size)))
    return tuple(shape)


def scattered(known: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The sorted flat indices of a few random known entries."""
    count = np.count_nonzero(known)
    wanted = int(min(_ENOUGH, np.ceil(_SHARE * count)))
    if count > 100 * wanted or wanted == _ENOUGH:  # Cheaper than listing all known entries.
        drawn = np.unique(rng.integers(known.size, size=wanted * known.size // count))
        return drawn[known.ravel()[drawn]]
    return np.sort(rng.choice(np.flatnonzero(known), wanted, replace=False))


def gap_extent(gaps: np.ndarray, known: np.ndarray) -> tuple[int, ...]:
    """The length of the longer gaps along each axis, or 1 if chance explains them.

    Among many scattered gaps a few long ones hardly move `gap_shape`, though most of the error may be theirs.
    """
    extent = []
    for axis, size in enumerate(gaps.shape):
        n_fibres = gaps.size // size
        picks = np.random.default_rng(0).choice(n_fibres, min(n_fibres, 200 + 200_000 // size), replace=False)
        others = np.unravel_index(picks, (1, *gaps.shape[:axis], *gaps.shape[axis + 1 :]))
        missing, present = (np.moveaxis(mask, axis, -1)[None][others] for mask in (gaps, known))
        edges = np.flatnonzero(np.diff(missing, prepend=False, append=False))
        lengths, chance = edges[1::2] - edges[::2], missing.sum() / max(1, missing.sum() + present.sum())
        long = lengths[chance ** (lengths - 1.0) < _RARE]
        by_chance = 2 * _RARE * len(lengths) * long.min(initial=size)
        telling = long.sum() - by_chance > _LONG_SHARE * lengths.sum()
        extent.append(int(long @ long / long.sum()) if telling else 1)
    return tuple(extent)


def like_gaps(
    gaps: np.ndarray, known: np.ndarray, shape: tuple[int, ...], rng: np.random.Generator
) -> np.ndarray:
    """The sorted flat indices of the known entries that real gaps cover once they are moved along one axis.

    A moved gap stays in its series, so a sensor is tested on outages like its own. No series loses much.
    """
    counts = [(gaps.sum(axis, keepdims=True), known.sum(axis, keepdims=True)) for axis in range(gaps.ndim)]
    movable = [missing[present > 0].sum() / missing.sum() for missing, present in counts]
    axis = int(np.argmax(np.power(movable, 4) * (np.array(gaps.shape) / shape - 1)))
    size, (missing, present) = gaps.shape[axis], counts[axis]
    positions = np.array(np.nonzero(gaps & (present > 0)), np.int32)
    rate = np.broadcast_to(missing / size, gaps.shape)[tuple(positions)]
    # Gaps are taken or left by the cell in which they begin, so that they stay whole.
    cell = np.minimum(2 * np.array(shape), gaps.shape)
    grid = -(-np.array(gaps.shape) // cell)
    begins = positions.copy()
    if shape[axis] > 1:
        steps = np.arange(1, size + 1, dtype=np.int32).reshape(-1, *[1] * (gaps.ndim - 1 - axis))
        begins[axis] = np.maximum.accumulate(steps * ~gaps, axis)[tuple(positions)]
    cells = np.ravel_multi_index(tuple(begins // cell[:, None]), grid)
    shifts = int(np.clip(np.ceil(_SHARE / rate.min(initial=1)), 4, _MOST_SHIFTS))
    shifts = min(shifts, max(1, 20_000_000 // max(1, len(rate))))
    hidden = np.zeros(gaps.shape, bool)
    for shift in rng.integers(min(shape[axis], size - 1), size, shifts):
        moved = positions[:, rng.random(prod(grid))[cells] * rate * shifts < _SHARE]
        moved[axis] = (moved[axis] + shift) % size
        hidden[tuple(moved)] = True
    chosen = np.flatnonzero(hidden & known)
    return chosen if 8 <= len(chosen) <= np.count_nonzero(known) // 3 else scattered(known, rng)
