"""Many small lasso or nonnegative least-squares problems at once, one in each vector lane.

Coordinate descent guesses the nonzeros. Block pivoting then solves exactly on that guess and exchanges
every atom that violates optimality, which usually ends in two or three rounds however ill-conditioned
the problem is.
"""

from typing import Any

import numpy as np
from numba import carray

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
    pointer_as,
    splat,
    store,
    store_some,
    total,
    where_greater,
)
from tensoratoms.solvers.active_set import SLACK


@inner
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
def _four(first: int, end: int) -> tuple[int, int, int, int]:
    """Atoms are taken four at a time, which saves loads and stores. The last is repeated to fill a group."""
    last = end - 1
    return first, min(first + 1, last), min(first + 2, last), min(first + 3, last)


@inner
def _subtract_columns(gradient: Any, gram: Any, shared: bool, atoms: int, four: Any, amounts: Any) -> None:
    (i, j, k, m), (a, b, c, d), width = four, amounts, lanes(gram)
    for other in range(atoms):
        value = load(gradient, other * width) - a * _gram_entry(gram, shared, i * atoms + other)
        value -= b * _gram_entry(gram, shared, j * atoms + other)
        value -= c * _gram_entry(gram, shared, k * atoms + other)
        store(gradient, other * width, value - d * _gram_entry(gram, shared, m * atoms + other))


@inner
def _descend(x: Any, scaled: Any, atom: int, pull: Any, bounds: Any) -> Any:
    """Minimise over one atom, and return its change. `bounds` are the pulls that leave it at zero."""
    at = atom * lanes(x)
    old, inverse = load(x, at), load(scaled, at)
    value = old + pull * inverse
    new = value - maximum(minimum(value, bounds[1] * inverse), bounds[0] * inverse)
    store(x, at, new)
    return new - old


@inner
def _sweep(gram: Any, shared: bool, atoms: int, x: Any, gradient: Any, scaled: Any, bounds: Any) -> None:
    width = lanes(x)
    for first in range(0, atoms, 4):
        i, j, k, m = four = _four(first, atoms)
        a = _descend(x, scaled, i, load(gradient, i * width), bounds)
        pull = load(gradient, j * width) - a * _gram_entry(gram, shared, i * atoms + j)
        b = _descend(x, scaled, j, pull, bounds)
        pull = load(gradient, k * width) - a * _gram_entry(gram, shared, i * atoms + k)
        c = _descend(x, scaled, k, pull - b * _gram_entry(gram, shared, j * atoms + k), bounds)
        pull = load(gradient, m * width) - a * _gram_entry(gram, shared, i * atoms + m)
        pull -= b * _gram_entry(gram, shared, j * atoms + m)
        d = _descend(x, scaled, m, pull - c * _gram_entry(gram, shared, k * atoms + m), bounds)
        _subtract_columns(gradient, gram, shared, atoms, four, (a, b, c, d))


@inner
def _find_gradient(gram: Any, shared: bool, atoms: int, right: Any, x: Any, gradient: Any) -> None:
    width = lanes(x)
    for first in range(0, atoms, 4):
        i, j, k, m = _four(first, atoms)
        a, b, c, d = (
            load(right, i * width),
            load(right, j * width),
            load(right, k * width),
            load(right, m * width),
        )
        for other in range(atoms):
            value = load(x, other * width)
            a -= value * _gram_entry(gram, shared, i * atoms + other)
            b -= value * _gram_entry(gram, shared, j * atoms + other)
            c -= value * _gram_entry(gram, shared, k * atoms + other)
            d -= value * _gram_entry(gram, shared, m * atoms + other)
        store(gradient, i * width, a)
        store(gradient, j * width, b)
        store(gradient, k * width, c)
        store(gradient, m * width, d)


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
        for k in range(0, j, 4):
            first = pointer(lower, k * (stride + width))
            # Past column j - 1, the first is used again with no weight.
            second = pointer(first, stride + width if k + 1 < j else 0)
            third = pointer(first, 2 * (stride + width) if k + 2 < j else 0)
            fourth = pointer(first, 3 * (stride + width) if k + 3 < j else 0)
            a = load(first, j * width) * load(scaled, k * width)
            b = load(second, j * width) * load(scaled, (k + 1) * width) if k + 1 < j else zero
            c = load(third, j * width) * load(scaled, (k + 2) * width) if k + 2 < j else zero
            d = load(fourth, j * width) * load(scaled, (k + 3) * width) if k + 3 < j else zero
            for at in range(top * width, stride + width, width):
                value = load(column, at) - a * load(first, at) - b * load(second, at)
                store(column, at, value - c * load(third, at) - d * load(fourth, at))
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
            _find_gradient(gram, shared, atoms, right, x, gradient)
            for _ in range(0 if round_ else sweeps):
                _sweep(gram, shared, atoms, x, gradient, scaled, (lowest, weight))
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


@inner
def solved(
    gram: Any, linear: Any, x: Any, count: int, atoms: int, rules: Any, plan: Any, work: np.ndarray
) -> bool:
    """`damp` and `solve_by_pivoting` for kernels, on one Gram matrix. False if a row is left unsolved.

    `rules` are the penalty, positivity and damping. `work` holds `work_size(atoms) + count` entries.
    """
    penalty, positive, damping = rules
    grams, rights, solution = (
        carray(gram, (1, atoms, atoms)),
        carray(linear, (count, atoms)),
        carray(x, (count, atoms)),
    )
    damp(grams, rights, solution, damping, work)
    unsolved = carray(pointer_as(np.intp, work, work_size(atoms)), count)
    return (
        solve_by_pivoting(grams, rights, penalty, positive, solution, plan[0], plan[1], unsolved, work) == 0
    )
