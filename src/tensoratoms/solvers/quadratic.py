"""Row-wise least squares on a Gram matrix: free, nonnegative or with an l1 penalty."""

import numpy as np

from tensoratoms.kernels.threads import MACHINE_TASKS, TASK_WORK, parallel_map, spans
from tensoratoms.kernels.workspace import scratch
from tensoratoms.solvers.active_set import solve_by_active_set
from tensoratoms.solvers.pivoting import damp, solve_by_pivoting, work_size

# Pivoting pays for every atom, the active set only for those in use.
MOST_ATOMS_TO_PIVOT, _MOST_WITH_PENALTY = 128, 48
_ROUNDS = 8


def solution_plan(free: bool, warm: bool, sweeps: int | None = None) -> tuple[int, int]:
    """The sweeps of coordinate descent, and the most rounds of pivoting after them."""
    return (0, 1) if free else (sweeps, 0) if sweeps else (2 if warm else 6, _ROUNDS)


def solve_rows(
    gram: np.ndarray,
    linear: np.ndarray,
    penalty: float = 0.0,
    positive: bool = False,
    start: np.ndarray | None = None,
    *,
    damping: float = 1e-12,
    sweeps: int | None = None,
) -> np.ndarray:
    """Minimise `x G x / 2 - c x + penalty |x|_1` for each row `c` of `linear`, exactly, in float64.

    Parameters
    ----------
    gram : (K, K), or (n, K, K) for one matrix per row
    linear : (n, K)
    positive
        Keep `x >= 0`.
    start : (n, K), optional
        A guess. Directions that the Gram matrix does not determine keep its value, or zero.
    damping
        The share of the diagonal that is added as a proximal term around `start`.
    sweeps
        Only improve `start` by so many sweeps of coordinate descent.
    """
    count, atoms = linear.shape
    grams = np.array(gram, np.float64, order="C", ndmin=3)
    linear = np.array(linear, np.float64, order="C")
    solution = np.zeros((count, atoms)) if start is None else np.array(start, np.float64, order="C")
    if count == 0:
        return solution
    damp(grams, linear, solution, damping, np.empty(atoms))
    penalty, free = float(penalty), penalty == 0 and not positive
    if free and len(grams) == 1 and (count * max(atoms, 8) ** 3 > 4_000_000 or atoms > _MOST_WITH_PENALTY):
        return _solve_free(grams[0], linear)

    plan = solution_plan(free, start is not None, sweeps)
    rules, work_each = (penalty, bool(positive), plan), min(atoms, 64) ** 2 * 8 * (sweeps or 16)
    if count * work_each < 2 * TASK_WORK:
        _solve(grams, linear, solution, *rules)
    else:
        parallel_map(
            lambda rows: _solve(
                grams if len(grams) == 1 else grams[rows], linear[rows], solution[rows], *rules
            ),
            spans(count, work_each, multiple=8, most=MACHINE_TASKS),
        )
    return solution


def _solve(
    grams: np.ndarray,
    linear: np.ndarray,
    x: np.ndarray,
    penalty: float,
    positive: bool,
    plan: tuple[int, int],
) -> None:
    failures, atoms = linear.shape
    unsolved = np.arange(failures)
    if atoms <= (_MOST_WITH_PENALTY if penalty else MOST_ATOMS_TO_PIVOT) or plan[1] < _ROUNDS:
        work = scratch(work_size(atoms), np.float64)
        failures = solve_by_pivoting(grams, linear, penalty, positive, x, *plan, unsolved, work)
    if failures:
        work = np.empty(atoms * (atoms + 5))
        solve_by_active_set(
            grams, linear, penalty, positive, x, unsolved[:failures], np.empty(atoms, np.intp), work
        )


def _solve_free(gram: np.ndarray, linear: np.ndarray) -> np.ndarray:
    """Two products with the eigenvectors: unlike one with the inverse, they keep the residual small."""
    scale = np.diagonal(gram) ** -0.5
    values, vectors = np.linalg.eigh(gram * scale * scale[:, None])
    half = scale[:, None] * vectors / np.sqrt(np.maximum(values, 1e-14))
    return (linear @ half) @ half.T
