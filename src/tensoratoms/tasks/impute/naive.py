"""The fills that anyone would try first: the yardstick for the model, and its starting point."""

from math import prod
from typing import NamedTuple

import numpy as np

from tensoratoms.kernels.jit import kernel


class NaiveFill(NamedTuple):
    """Each fibre along `axis` is filled from itself: by straight lines across its gaps, or with its mean."""

    axis: int
    linear: bool

    def describe(self, axis_name: str) -> str:
        return f"{'linear interpolation' if self.linear else 'the mean'} along {axis_name}"


def naive_fill(
    values: np.ndarray, known: np.ndarray, held_out: np.ndarray, first: NaiveFill | None = None
) -> tuple[np.ndarray, NaiveFill]:
    """Fill with the rule `first`, or the one that predicts the flat indices `held_out` best.

    The other rules, best first, fill the fibres that this one finds empty.
    """
    rules = [NaiveFill(axis, linear) for axis in range(values.ndim) for linear in (True, False)]
    judged = held_out[:: 1 + len(held_out) // 1000]
    rules.sort(key=lambda rule: (rule != first, _squared_error(rule, values, known, judged)))
    filled = np.where(known, values, np.float32(np.nan))
    for rule in rules:
        if _fill_along(filled, rule) == 0:
            break
    return filled, rules[0]


def _squared_error(rule: NaiveFill, values: np.ndarray, known: np.ndarray, entries: np.ndarray) -> float:
    length, inner = values.shape[rule.axis], prod(values.shape[rule.axis + 1 :])
    positions = entries // inner % length
    starts, rows = np.unique(entries - positions * inner, return_inverse=True)
    indices = starts[:, None] + np.arange(length) * inner
    fibres = np.where(known.ravel()[indices], values.ravel()[indices], np.float32(np.nan))
    fibres[rows, positions] = np.nan
    _fill_fibres(fibres.reshape(-1, length, 1), rule.linear)
    # The values are centred, so zero is the overall mean.
    return float(np.square(np.nan_to_num(fibres[rows, positions]) - values.ravel()[entries]).sum())


@kernel
def _fill_fibres(tensor: np.ndarray, linear: bool) -> int:
    """Replace NaN along the middle axis, in place. Returns the number of fibres with nothing to go by."""
    empty = 0
    for outer in range(tensor.shape[0]):
        for inner in range(tensor.shape[2]):
            fibre = tensor[outer, :, inner]
            last, total, count = -1, 0.0, 0
            for index in range(len(fibre)):
                value = fibre[index]
                if not np.isnan(value):
                    if linear:
                        slope = (value - fibre[last]) / (index - last) if last >= 0 else 0.0
                        for gap in range(last + 1, index):
                            fibre[gap] = value - slope * (index - gap)
                    last, total, count = index, total + value, count + 1
            if count == 0:
                empty += 1
                continue
            rest = fibre[last] if linear else total / count
            for index in range(last + 1 if linear else 0, len(fibre)):
                if np.isnan(fibre[index]):
                    fibre[index] = rest
    return empty


def is_smooth(tensor: np.ndarray, axis: int) -> bool:
    """Whether a neighbour along `axis` tells more about an entry than the mean of its fibre does."""
    return tensor.shape[axis] > 2 and bool(
        np.square(np.diff(tensor, axis=axis)).mean() < tensor.var(axis).mean()
    )


def fill_slices(tensor: np.ndarray, axis: int, empty: np.ndarray) -> None:
    """Replace the slices marked `empty` along `axis`, in place, from the others."""
    linear = is_smooth(tensor.compress(~empty, axis), axis)
    np.moveaxis(tensor, axis, 0)[empty] = np.nan
    _fill_along(tensor, NaiveFill(axis, linear))


def _fill_along(tensor: np.ndarray, rule: NaiveFill) -> int:
    inner = prod(tensor.shape[rule.axis + 1 :])
    return _fill_fibres(tensor.reshape(-1, tensor.shape[rule.axis], inner), rule.linear)
