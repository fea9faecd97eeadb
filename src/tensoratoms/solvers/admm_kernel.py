"""The iteration of `admm`, on a tile of samples that stays in the cache.

Samples lie on the last axis, one in each lane; a finished lane takes the next sample. In Douglas-Rachford
form there is one vector `q = z + u` of sparse code plus scaled dual, and with gaps another, `p`, for the
reconstruction. Large samples come one at a time, and then all lanes belong to that sample.
"""

from typing import Any

import numpy as np

from tensoratoms.kernels.jit import inner, kernel
from tensoratoms.kernels.plans import run_plan
from tensoratoms.kernels.simd import absolute, lanes, load, maximum, minimum, pointer, splat, store, total

# Samples start and stop only at these intervals, so each one's path is independent of the others.
_STEPS_PER_CHECK = 4


@inner
def _padded(size: int) -> int:
    return (size + 15) // 16 * 16


def work_size(atoms: int, spectrum: int, entries: int, tile: int) -> int:
    return 64 + 3 * _padded(atoms * tile) + 4 * _padded(spectrum * tile) + 4 * _padded(entries * tile)


@inner
def _step_codes(q: Any, v: Any, keep: Any, size: int, low: Any, high: Any, relax: Any, gappy: bool) -> Any:
    """Take the correction in `v`, and leave the reflection `2z - q` there. Sums: change, |z|_1."""
    change = length = splat(q, 0)
    for at in range(0, size, lanes(q)):
        value = load(q, at)
        dual = maximum(minimum(value, high), low)
        if gappy:
            dual = value - (value - dual) * load(keep, at)
        delta = load(v, at) - dual
        value += relax * delta
        code = value - maximum(minimum(value, high), low)
        if gappy:
            code *= load(keep, at)
        store(q, at, value)
        store(v, at, code + code - value)
        change += delta * delta
        length += absolute(code)
    return change, length


@inner
def _step_entries(p: Any, w: Any, values: Any, trust: Any, size: int, relax: Any) -> Any:
    """The same for the reconstruction in `w`. Sums: change, squared distance to the known values."""
    change = misfit = splat(p, 0)
    for at in range(0, size, lanes(p)):
        value, known, weight = load(p, at), load(values, at), load(trust, at)
        delta = load(w, at) - value - weight * (known - value)
        value += relax * delta
        pull = weight * (known - value)
        store(p, at, value)
        store(w, at, value + pull + pull)
        change += delta * delta
        misfit += pull * pull
    return change, misfit


@kernel
def iterate(
    data: np.ndarray,
    settings: np.ndarray,
    spectrum: np.ndarray,
    prior: np.ndarray,
    steps: np.ndarray,
    matrices: np.ndarray,
    tile: int,
    rules: tuple[bool, float, int, float],
    cores: np.ndarray,
    lanes_state: np.ndarray,
    work: np.ndarray,
) -> None:
    """Fill `cores`. A row of `settings` is: norm, rho, rho of the entries, penalty, constant misfit."""
    positive, tol, most_steps, relaxation = rules
    width, gappy, atoms, inner_size = lanes(work), len(steps) == 4, cores.shape[1], len(spectrum)
    entries = data.shape[1] if gappy else 0
    k, r, d = _padded(atoms * tile), _padded(inner_size * tile), _padded(entries * tile)
    low, high, sums = pointer(work, 0), pointer(work, 16), pointer(work, 32)
    q, v, keep = pointer(work, 64), pointer(work, 64 + k), pointer(work, 64 + 2 * k)
    t, y, singular, gain = (
        pointer(keep, k),
        pointer(keep, k + r),
        pointer(keep, k + 2 * r),
        pointer(keep, k + 3 * r),
    )
    p, w, values, trust = (
        pointer(gain, r),
        pointer(gain, r + d),
        pointer(gain, r + 2 * d),
        pointer(gain, r + 3 * d),
    )
    scratch, packed, relax = pointer(trust, d), pointer(matrices, 0), splat(work, relaxation)
    owners, ages = lanes_state[0], lanes_state[1]
    for lane in range(tile):
        owners[lane] = -1
        for index in range(inner_size):
            singular[index * tile + lane] = spectrum[index]
    waiting = running = 0
    while waiting < len(data) or running:
        for lane in range(tile):
            if owners[lane] >= 0 or waiting == len(data):
                continue
            owners[lane], ages[lane] = waiting, 0
            shrink, rho, data_rho = 1 / settings[waiting, 0], settings[waiting, 1], settings[waiting, 2]
            for slot in range(lane, width, tile):
                high[slot] = settings[waiting, 3] / rho
                low[slot] = -np.inf if positive else -high[slot]
            for index in range(atoms):
                q[index * tile + lane] = v[index * tile + lane] = 0
                if gappy:
                    keep[index * tile + lane] = rho / (rho + prior[index])
            for index in range(inner_size):
                gain[index * tile + lane] = spectrum[index] / (spectrum[index] ** 2 + rho / data_rho)
                if not gappy:
                    y[index * tile + lane] = data[waiting, index] * shrink
            for index in range(entries):
                value, at = data[waiting, index] * shrink, index * tile + lane
                trust[at] = 1 / (1 + data_rho) if value == value else 0.0
                values[at] = p[at] = w[at] = value if value == value else 0.0
            waiting, running = waiting + 1, running + 1

        change = length = moved = misfit = splat(work, 0)
        for _ in range(_STEPS_PER_CHECK):
            run_plan(steps[0], packed, 1, v, t, scratch, (q, 0))
            if gappy:
                run_plan(steps[2], packed, 1, w, y, scratch, (q, 0))
            misfit = splat(work, 0)
            for at in range(0, r, width):
                scale, target = load(singular, at), load(y, at)
                residual = target - scale * load(t, at)
                correction = load(gain, at) * residual
                residual -= scale * correction
                store(t, at, correction)
                misfit += residual * residual
                if gappy:
                    store(y, at, target - residual)
            run_plan(steps[1], packed, 1, t, v, scratch, (q, 0))
            change, length = _step_codes(q, v, keep, k, load(low, 0), load(high, 0), relax, gappy)
            if gappy:
                run_plan(steps[3], packed, 1, y, w, scratch, (q, 0))
                moved, misfit = _step_entries(p, w, values, trust, d, relax)

        for lane in range(tile):
            row = owners[lane]
            if row < 0:
                continue
            ages[lane] += _STEPS_PER_CHECK
            rho, data_rho = settings[row, 1], settings[row, 2]
            progress = splat(work, rho) * change + splat(work, data_rho) * moved
            objective = splat(work, data_rho * data_rho) * misfit + splat(work, 2 * settings[row, 3]) * length
            excess = progress - splat(work, tol) * objective
            store(sums, 0, excess)
            if (sums[lane] if tile > 1 else total(excess)) > tol * settings[row, 4] and ages[
                lane
            ] < most_steps:
                continue
            for index in range(atoms):
                at = index * tile + lane
                code = q[at] - (
                    high[lane] if q[at] > high[lane] else low[lane] if q[at] < low[lane] else q[at]
                )
                cores[row, index] = code * settings[row, 0] * (keep[at] if gappy else 1)
            owners[lane], running = -1, running - 1
