"""Many small lasso or nonnegative least-squares problems at once, one in each vector lane.

Coordinate descent guesses the nonzeros. Block pivoting then solves exactly on that guess and exchanges
every atom that violates optimality, which usually ends in two or three rounds however ill-conditioned
the problem is.
"""

from typing import Any

import numpy as np

from tensoratoms.kernels.jit import inner, kernel
from tensoratoms.kernels.simd import (
    VECTOR_BYTES,
    absolute,
    lanes,
    load,
    load_some,
    load_strided,
    maximum,
    minimum,
    pointer,
    splat,
    store,
    store_some,
    total,
    where_greater,
)
from tensoratoms.solvers.active_set import SLACK


def work_size(atoms: int) -> int:
    return VECTOR_BYTES // 8 * ((2 * atoms + 9) * atoms + 1)


@kernel
def damp(grams: np.ndarray, linear: np.ndarray, start: np.ndarray, damping: float, extra: np.ndarray) -> None:
    """Add a proximal term, so that what the data leaves undetermined stays at `start`."""
    count, atoms = linear.shape
    for row in range(count):
        if row < len(grams):
            trace = 0.0
            for atom in range(atoms):
                trace += grams[row, atom, atom]
            for atom in range(atoms):
                extra[atom] = damping * grams[row, atom, atom] + (1e-20 * trace if trace > 0 else 1e-100)
                grams[row, atom, atom] += extra[atom]
        for atom in range(0, atoms, lanes(linear)):
            at, left = row * atoms + atom, atoms - atom
            pull = load_some(extra, atom, left) * load_some(start, at, left)
            store_some(linear, at, left, load_some(linear, at, left) + pull)


@inner
def _into_lanes(rows: Any, used: int, size: int, target: Any) -> None:
    """Give each lane one of `used` rows. Spare lanes repeat the last."""
    for entry in range(size):
        store(target, entry * lanes(target), load_strided(rows, entry, size, used))


@inner
def _gram_entry(gram: Any, shared: bool, index: int) -> Any:
    return splat(gram, gram[index]) if shared else load(gram, index * lanes(gram))


@inner
def _subtract_column(gradient: Any, gram: Any, shared: bool, atoms: int, atom: int, amount: Any) -> None:
    width = lanes(gram)
    for other in range(atoms):
        entry = _gram_entry(gram, shared, atom * atoms + other)
        store(gradient, other * width, load(gradient, other * width) - amount * entry)


@inner
def _solve_on_support(
    gram: Any,
    shared: bool,
    atoms: int,
    right: Any,
    signs: Any,
    penalty: Any,
    x: Any,
    lower: Any,
    scaled: Any,
    factored: bool,
) -> None:
    """Solve `G x = right - penalty * signs` where `signs` is nonzero, by LDL' with other columns zeroed.

    If `factored`, `lower` and `scaled` hold the factors of this matrix and support already.
    """
    width, zero, one = lanes(x), splat(x, 0), splat(x, 1)
    stride = atoms * width
    for j in range(atoms):
        # Column j is stored as a row, followed by the right-hand side, which gets its forward solve free.
        column = pointer(lower, j * (stride + width))
        sign, top = load(signs, j * width), atoms if factored else j
        for i in range(top, atoms):
            store(column, i * width, _gram_entry(gram, shared, j * atoms + i))
        store(column, stride, load(right, j * width) - penalty * sign)
        floor = load(column, j * width) * splat(x, 1e-14)
        k = 0
        while k < j:
            first = pointer(lower, k * (stride + width))
            a = load(first, j * width) * load(scaled, k * width)
            if k + 4 <= j:
                second, third = pointer(first, stride + width), pointer(first, 2 * (stride + width))
                fourth = pointer(first, 3 * (stride + width))
                b = load(second, j * width) * load(scaled, (k + 1) * width)
                c = load(third, j * width) * load(scaled, (k + 2) * width)
                d = load(fourth, j * width) * load(scaled, (k + 3) * width)
                for i in range(top, atoms + 1):
                    at = i * width
                    value = load(column, at) - a * load(first, at) - b * load(second, at)
                    store(column, at, value - c * load(third, at) - d * load(fourth, at))
                k += 4
            else:
                for i in range(top, atoms + 1):
                    store(column, i * width, load(column, i * width) - a * load(first, i * width))
                k += 1
        if not factored:
            inverse = one / maximum(load(column, j * width), floor)
            store(scaled, j * width, where_greater(absolute(sign), zero, inverse, zero))
    for j in range(atoms - 1, -1, -1):
        column = pointer(lower, j * (stride + width))
        value = load(column, stride)
        for i in range(atoms - 1, j, -1):
            value -= load(column, i * width) * load(x, i * width)
        # A product would leave negative zeros, which show in tables.
        scale = load(scaled, j * width)
        store(x, j * width, where_greater(scale, zero, value * scale, zero))


@kernel
def solve_by_pivoting(
    grams: np.ndarray,
    linear: np.ndarray,
    penalty: float,
    positive: bool,
    solution: np.ndarray,
    sweeps: int,
    rounds: int,
    unsolved: np.ndarray,
    work: np.ndarray,
) -> int:
    """Improve `solution` in place. List the rows that `rounds` of pivoting left unsolved; count them."""
    count, atoms = linear.shape
    width, shared, free = lanes(work), len(grams) == 1, penalty == 0 and not positive
    size = atoms * width
    right, x, gradient = pointer(work, 0), pointer(work, size), pointer(work, 2 * size)
    signs, scaled, lower = pointer(work, 3 * size), pointer(work, 4 * size), pointer(work, 5 * size)
    gram = pointer(grams, 0) if shared else pointer(lower, (atoms + 1) * size)
    zero, one, weight = splat(work, 0), splat(work, 1), splat(work, penalty)
    lowest = splat(work, -np.inf if positive else -penalty)
    failures = 0
    for start in range(0, count, width):
        used = count - start if count - start < width else width
        _into_lanes(pointer(linear, start * atoms), used, atoms, right)
        if not free:
            _into_lanes(pointer(solution, start * atoms), used, atoms, x)
        if not shared:
            _into_lanes(pointer(grams, start * atoms * atoms), used, atoms * atoms, gram)
        slack, changes = zero, zero
        for atom in range(atoms):
            if free:
                store(signs, atom * width, one)
            else:
                slack = maximum(slack, absolute(load(right, atom * width)) * splat(work, SLACK))
                store(scaled, atom * width, one / _gram_entry(gram, shared, atom * (atoms + 1)))
        for round_ in range(1 if free else 0, rounds + 1):
            if round_:
                factored = free and shared and start > 0
                _solve_on_support(gram, shared, atoms, right, signs, weight, x, lower, scaled, factored)
                if free:
                    break
            for atom in range(atoms):
                store(gradient, atom * width, load(right, atom * width))
            for atom in range(atoms):
                _subtract_column(gradient, gram, shared, atoms, atom, load(x, atom * width))
            for _ in range(0 if round_ else sweeps):
                for atom in range(atoms):
                    old = load(x, atom * width)
                    pull = load(gradient, atom * width) + old * _gram_entry(gram, shared, atom * (atoms + 1))
                    new = (pull - maximum(minimum(pull, weight), lowest)) * load(scaled, atom * width)
                    store(x, atom * width, new)
                    _subtract_column(gradient, gram, shared, atoms, atom, new - old)
            changes = zero
            for atom in range(atoms):
                value, pull = load(x, atom * width), load(gradient, atom * width)
                sign = where_greater(value, zero, one, where_greater(zero, value, zero - one, zero))
                if round_:
                    old = load(signs, atom * width)
                    wanted = where_greater(lowest - slack, pull, zero - one, zero)
                    wanted = where_greater(pull, weight + slack, one, wanted)
                    sign = where_greater(
                        absolute(old), zero, where_greater(zero, old * sign, zero, old), wanted
                    )
                    changes += absolute(sign - old)
                store(signs, atom * width, sign)
            if round_ and total(changes) == 0:
                break
        store(gradient, 0, changes)
        for lane in range(used):
            row = pointer(solution, (start + lane) * atoms)
            for atom in range(atoms):
                row[atom] = x[atom * width + lane]
            if gradient[lane] > 0:
                unsolved[failures] = start + lane
                failures += 1
    return failures
