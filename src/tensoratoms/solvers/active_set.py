"""An exact active-set method for one lasso or nonnegative least-squares problem at a time.

It adds the atom that most violates optimality and drops those whose sign flips, on an updated Cholesky
factor (Lawson and Hanson's method, with signs). Its cost follows the number of nonzeros.
"""

from typing import Any

import numpy as np

from tensoratoms.kernels.jit import inner, kernel
from tensoratoms.kernels.simd import pointer

# Optimality holds when no gradient exceeds the penalty by this share of the largest linear term.
SLACK = 1e-11


@inner
def _dot(left: Any, right: Any, size: int) -> float:
    result = 0.0
    for index in range(size):
        result += left[index] * right[index]
    return result


@inner
def _drop(factor: Any, stride: int, size: int, position: int) -> None:
    """Remove one row of a lower Cholesky factor, and rotate it back to triangular form."""
    for row in range(position, size - 1):
        for column in range(row + 2):
            factor[row * stride + column] = factor[(row + 1) * stride + column]
    for column in range(position, size - 1):
        first, second = factor[column * stride + column], factor[column * stride + column + 1]
        length = np.sqrt(first * first + second * second)
        cosine, sine = first / length, second / length
        for row in range(column, size - 1):
            first, second = factor[row * stride + column], factor[row * stride + column + 1]
            factor[row * stride + column] = cosine * first + sine * second
            factor[row * stride + column + 1] = cosine * second - sine * first


@kernel
def solve_by_active_set(
    grams: np.ndarray,
    linear: np.ndarray,
    penalty: float,
    positive: bool,
    solution: np.ndarray,
    rows: np.ndarray,
    active: np.ndarray,
    work: np.ndarray,
) -> None:
    """Fill `solution[rows]`. `active` holds `K` integers and `work` `K * (K + 5)` floats."""
    atoms = linear.shape[1]
    gradient, signs, values = pointer(work, 0), pointer(work, atoms), pointer(work, 2 * atoms)
    forward, target, factor = pointer(work, 3 * atoms), pointer(work, 4 * atoms), pointer(work, 5 * atoms)
    flip = 0.0 if positive else -1.0
    for row in rows:
        gram = pointer(grams, row * atoms * atoms if len(grams) > 1 else 0)
        right = pointer(linear, row * atoms)
        size, threshold = 0, -1.0
        for _ in range(10 * atoms + 20):
            for atom in range(atoms):
                gradient[atom] = right[atom]
            for slot in range(size):
                column, value = pointer(gram, active[slot] * atoms), values[slot]
                for atom in range(atoms):
                    gradient[atom] -= value * column[atom]
            for slot in range(size):
                gradient[active[slot]] = 0.0
            best, excess = 0, 0.0
            for atom in range(atoms):
                pull = gradient[atom] if gradient[atom] > flip * gradient[atom] else flip * gradient[atom]
                if pull > excess:
                    best, excess = atom, pull
            if threshold < 0:
                threshold = penalty + SLACK * excess
            if not excess > threshold:
                break

            added = pointer(factor, size * atoms)
            for slot in range(size):
                above = pointer(factor, slot * atoms)
                added[slot] = (gram[best * atoms + active[slot]] - _dot(added, above, slot)) / above[slot]
            diagonal = gram[best * atoms + best]
            pivot = diagonal - _dot(added, added, size)
            added[size] = np.sqrt(pivot if pivot > 1e-14 * diagonal else 1e-14 * diagonal)
            active[size], signs[size], values[size] = best, 1.0 if gradient[best] > 0 else -1.0, 0.0
            size += 1

            solved, step = size - 1, 0.0
            while True:
                for slot in range(solved, size):
                    line = pointer(factor, slot * atoms)
                    remainder = right[active[slot]] - penalty * signs[slot] - _dot(line, forward, slot)
                    forward[slot] = remainder / line[slot]
                for slot in range(size):
                    target[slot] = forward[slot]
                for slot in range(size - 1, -1, -1):
                    line = pointer(factor, slot * atoms)
                    value = target[slot] = target[slot] / line[slot]
                    for earlier in range(slot):
                        target[earlier] -= value * line[earlier]
                blocking, step = -1, 1.0
                for slot in range(size):
                    if target[slot] * signs[slot] < 0:
                        reach = values[slot] / (values[slot] - target[slot])
                        if reach <= step:
                            blocking, step = slot, reach
                for slot in range(size):
                    values[slot] += step * (target[slot] - values[slot])
                if blocking < 0:
                    break
                _drop(factor, atoms, size, blocking)
                size -= 1
                for slot in range(blocking, size):
                    active[slot], signs[slot], values[slot] = (
                        active[slot + 1],
                        signs[slot + 1],
                        values[slot + 1],
                    )
                solved = blocking
                if step == 0 and blocking == size:
                    threshold = excess  # Only rounding asked for this atom.
        for atom in range(atoms):
            solution[row, atom] = 0.0
        for slot in range(size):
            solution[row, active[slot]] = values[slot] if values[slot] * signs[slot] > 0 else 0.0
