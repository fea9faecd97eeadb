"""The update of one factor: minimise `tr(A Q A') / 2 - tr(A' P)` under the mode's constraint."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tensoratoms.kernels.gemm import gemm
from tensoratoms.kernels.jit import inner, kernel
from tensoratoms.kernels.simd import fma, lanes, load_some, pointer, splat, sqrt, store_some, where_greater
from tensoratoms.solvers.quadratic import solve_rows

# Past this many multiply-adds, an exact nonnegative solve gives way to a few sweeps where they do as well.
_EXACT_WORK = 20_000_000


def update_factor(
    factor: np.ndarray,
    cross: np.ndarray,
    gram: np.ndarray,
    constraint: str | None = None,
    *,
    unit: bool = False,
    sparsity: float = 0.0,
    radius: float = np.inf,
    damping: float = 1e-12,
    sweeps: int = 2,
) -> np.ndarray:
    """Return the new factor.

    Parameters
    ----------
    factor, cross : (I, J)
        The present factor and `P`.
    gram : (J, J), or (I, J, J) with missing entries
        `Q`.
    constraint : None, "nonnegative" or "orthogonal"
    unit
        Keep columns at norm one, by `sweeps` of column-wise descent.
    sparsity
        The share of a column's largest magnitude that is taken off each of its entries.
    radius
        The most that the factor may move, in Frobenius norm.
    damping
        See `solve_rows`.
    """
    positive = constraint == "nonnegative"

    def solve(cross: np.ndarray, gram: np.ndarray) -> np.ndarray:
        if constraint == "orthogonal":
            # The quadratic term is constant. The pull keeps columns that the data does not determine.
            return polar(cross + (1e-3 * damping * np.linalg.norm(cross) or 1.0) * factor)
        if unit or sparsity:
            columns = np.array(factor.T, order="C")
            grams = np.array(gram, order="C", ndmin=3)
            rules = (positive, unit, float(sparsity), sweeps)
            _sweep_columns(columns, np.array(cross.T, order="C"), grams, *rules, np.empty((2, len(factor))))
            return np.ascontiguousarray(columns.T)
        rough = positive and factor.size * factor.shape[1] ** 2 > _EXACT_WORK and _is_well_conditioned(gram)
        return solve_rows(gram, cross, 0.0, positive, factor, damping=damping, sweeps=4 if rough else None)

    result = solve(cross, gram)
    if radius < np.inf and _distance(result, factor) > radius:
        identity = np.eye(factor.shape[1])
        scale = float(np.abs(gram).max())
        return _within(
            lambda pull: solve(cross + pull * factor, gram + pull * identity), factor, radius, scale
        )
    return result


def polar(matrix: np.ndarray) -> np.ndarray:
    """The nearest matrix with orthonormal columns."""
    left, _, right = np.linalg.svd(matrix, full_matrices=False)
    return left @ right


def column_norms(factor: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("ij,ij->j", factor, factor))


def divide_columns(factor: np.ndarray, before: np.ndarray, scales: np.ndarray | None = None) -> np.ndarray:
    """Divide a factor in place by `scales`, or else by its columns' norms, and return them.

    A column that has vanished keeps its direction from `before`.
    """
    found = np.empty(factor.shape[1]) if scales is None else scales
    _divide_columns(factor, np.ascontiguousarray(before), found, scales is None)
    return found


@kernel
def _divide_columns(factor: np.ndarray, before: np.ndarray, scales: np.ndarray, measure: bool) -> None:
    divide_in_place(
        pointer(factor, 0), pointer(before, 0), len(factor), factor.shape[1], pointer(scales, 0), measure
    )


@inner
def divide_in_place(factor: Any, before: Any, size: int, rank: int, scales: Any, measure: bool) -> None:
    """`divide_columns`, inside a kernel."""
    zero = splat(factor, 0)
    for column in range(0, rank, lanes(factor)):
        left, energy = rank - column, zero
        for at in range(column, size * rank if measure else 0, rank):
            energy = fma(load_some(factor, at, left), load_some(factor, at, left), energy)
        if measure:
            store_some(scales, column, left, sqrt(energy))
        scale = load_some(scales, column, left)
        inverse = splat(factor, 1) / scale
        for at in range(column, size * rank, rank):
            divided = load_some(factor, at, left) * inverse
            store_some(factor, at, left, where_greater(scale, zero, divided, load_some(before, at, left)))


def _distance(first: np.ndarray, second: np.ndarray) -> float:
    difference = first - second
    return float(np.vdot(difference, difference)) ** 0.5


def _is_well_conditioned(gram: np.ndarray) -> bool:
    if gram.ndim == 3:
        return False
    scale = (np.diagonal(gram) + 1e-300) ** -0.5
    return bool(np.linalg.eigvalsh(gram * scale * scale[:, None] + np.diag(scale > 1e140))[0] > 1e-3)


def _within(
    solve: Callable[[float], np.ndarray], center: np.ndarray, radius: float, pull: float
) -> np.ndarray:
    """Find the multiplier of the trust region. One over the distance is nearly linear in it."""
    low, high = (0.0, 1 / max(_distance(solve(0.0), center), 1e-300)), None
    for _ in range(30):
        result = solve(pull)
        distance = max(_distance(result, center), 1e-300)
        if abs(distance / radius - 1) < 1e-4:
            break
        previous = low
        low, high = ((pull, 1 / distance), high) if distance > radius else (low, (pull, 1 / distance))
        (x0, y0), (x1, y1) = (low, high) if high else (previous, low)
        if y1 <= y0:
            break
        pull = x0 + (1 / radius - y0) * (x1 - x0) / (y1 - y0)
    return center + min(1.0, radius / distance) * (result - center)


@kernel
def _sweep_columns(
    columns: np.ndarray,
    cross: np.ndarray,
    grams: np.ndarray,
    positive: bool,
    unit: bool,
    sparsity: float,
    sweeps: int,
    work: np.ndarray,
) -> None:
    """Block coordinate descent on the rows of `columns`, which are the factor's columns."""
    atoms, size = columns.shape
    shared = len(grams) == 1
    pull, curvature = pointer(work, 0), pointer(work, size)
    for step in range(sweeps * atoms):
        atom = step % atoms
        if shared:
            weights = (pointer(grams, atom * atoms), 0, 1)
            gemm(1, 1, size, atoms, weights, (pointer(columns, 0), size, 0), (pull, 0, 0), 0)
        else:
            for row in range(size):
                fitted = 0.0
                for other in range(atoms):
                    fitted += grams[row, atom, other] * columns[other, row]
                pull[row] = fitted
        steepest = 0.0
        for row in range(size):
            curvature[row] = grams[0 if shared else row, atom, atom]
            steepest = curvature[row] if curvature[row] > steepest else steepest
        if not steepest > 0:
            continue
        peak = 0.0
        for row in range(size):
            # On the sphere, one curvature for all rows makes the step exact, or a safe bound with gaps.
            step_size = 1 / (steepest if unit else curvature[row] + 1e-12 * steepest)
            value = columns[atom, row] + (cross[atom, row] - pull[row]) * step_size
            pull[row] = value = 0.0 if positive and value < 0 else value
            peak = abs(value) if abs(value) > peak else peak
        cut, before, after = sparsity * peak, 0.0, 0.0
        for row in range(size):
            value = pull[row]
            pull[row] = kept = value - cut if value > cut else value + cut if value < -cut else 0.0
            before, after = before + value * kept, after + kept * kept
        if after > 0 or not unit:
            # Refit the size of a thinned column, or the next columns would make up for its loss.
            scale = 1 / np.sqrt(after) if unit else before / after if after > 0 else 0.0
            for row in range(size):
                columns[atom, row] = pull[row] * scale
