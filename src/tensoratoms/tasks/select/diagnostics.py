"""Whether a fitted model can be believed: how well two fits agree, and how well CP suits the data."""

from collections.abc import Sequence
from functools import reduce

import numpy as np
from scipy.linalg import orth
from scipy.optimize import linear_sum_assignment

from tensoratoms.kernels.products import multi_mode_dot
from tensoratoms.tasks.columns import unit

Factors = Sequence[np.ndarray]

# Core consistency forms one number for each choice of a column in every mode.
MOST_CORE_ENTRIES = 1 << 22


def atom_agreement(first: Factors, second: Factors) -> float:
    """The mean absolute cosine between two sets of CP atoms, once they are paired in the best way."""
    cosines = [unit(a).T @ unit(b) for a, b in zip(first, second, strict=True)]
    similarity = np.abs(reduce(np.multiply, cosines))
    return float(similarity[linear_sum_assignment(similarity, maximize=True)].mean())


def span_agreement(first: Factors, second: Factors) -> float:
    """The mean cosine of the principal angles between two sets of Tucker factors, multiplied over the modes.

    A Tucker factor is known only up to a change of basis, so its span is what two fits can share.
    """
    agreement = 1.0
    for a, b in zip(first, second, strict=True):
        overlap = orth(a.astype(float)).T @ orth(b.astype(float))
        agreement *= np.linalg.svd(overlap, compute_uv=False).sum() / max(*overlap.shape, 1)
    return float(agreement)


def core_consistency(samples: np.ndarray, codes: np.ndarray, factors: Factors) -> float:
    """Bro and Kiers's core consistency, in percent, of a CP model of `samples`, shaped `(n, *mode sizes)`.

    It is 100 when the least-squares Tucker core of the model's factors is the superdiagonal that CP assumes.
    It is NaN where it cannot tell: for a matrix, for a rank above a mode's size, or for a huge core.
    """
    rank, order = codes.shape[1], len(factors) + 1
    if order < 3 or rank > min(samples.shape) or rank**order > MOST_CORE_ENTRIES:
        return np.nan
    # The measure depends on which mode carries each atom's size. Here it is always the codes.
    sizes = reduce(np.multiply, [np.linalg.norm(factor, axis=0) for factor in factors])
    inverses = [np.linalg.pinv(unit(factor)).astype(samples.dtype) for factor in factors]
    projected = multi_mode_dot(samples, inverses)
    core = np.tensordot(np.linalg.pinv(codes.astype(float) * sizes), projected, axes=1)
    core[(np.arange(rank),) * order] -= 1
    return float(100 * (1 - np.square(core).sum() / rank))
