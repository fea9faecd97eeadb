"""How near the kernels come to this machine's limits, and what a second thread gives."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numba
import numpy as np

import tensoratoms as ta
from benchmarks import datasets
from benchmarks.race import Result, race, timed
from tensoratoms.kernels.contraction import contract
from tensoratoms.kernels.panels import add_weighted_rows, project_rows
from tensoratoms.kernels.products import multi_mode_dot
from tensoratoms.kernels.rows import row_energies
from tensoratoms.kernels.simd import fma, lanes_of, load, splat, store
from tensoratoms.kernels.threads import using_threads


@numba.njit
def _multiply_add(values: np.ndarray, rounds: int) -> None:
    """Ten independent chains in registers: as fast as the core can multiply and add."""
    x, scale = load(values, 0), splat(values, 0.5)
    a, b, c, d, e = x, x + x, x * x, x - scale, x + scale
    f, g, h, i, j = a + b, b + c, c + d, d + e, e + a
    for _ in range(rounds):
        a, b, c, d, e = (
            fma(a, scale, x),
            fma(b, scale, x),
            fma(c, scale, x),
            fma(d, scale, x),
            fma(e, scale, x),
        )
        f, g, h, i, j = (
            fma(f, scale, x),
            fma(g, scale, x),
            fma(h, scale, x),
            fma(i, scale, x),
            fma(j, scale, x),
        )
    store(values, 0, a + b + c + d + e + f + g + h + i + j)


@race("kernels")
def kernels(data: Path) -> Iterator[Result]:
    """One thread, float32, with samples that come from memory and not from a cache."""
    rng, rounds = np.random.default_rng(0), 10**7
    peak = (
        20 * lanes_of(np.float32) * rounds / timed(partial(_multiply_add, np.ones(16, np.float32), rounds))[0]
    )
    cubes, rows = rng.random((3000, 30, 30, 30), np.float32), np.arange(3000)
    flat, factors = cubes.reshape(3000, -1), [np.linalg.qr(rng.random((30, 10))).Q for _ in range(3)]
    atoms, codes, sums = rng.random((20, 27_000), np.float32), rng.random((3000, 20)), np.zeros((20, 27_000))
    with using_threads(1):
        bandwidth = cubes.nbytes / timed(partial(row_energies, cubes))[0]
        yield Result("one core", "", note=f"peak {peak / 1e9:.0f} GFLOP/s, reads {bandwidth / 1e9:.0f} GB/s")
        # Multiply-adds per sample. The statistics' 120,000 in float64 count twice.
        for case, call, work in [
            ("mode products", partial(multi_mode_dot, cubes, [factor.T for factor in factors]), 390_000),
            ("Tucker statistics", partial(contract, flat, rows, factors), 840_000 + 2 * 120_000),
            ("CP projection, rank 20", partial(project_rows, flat, rows, atoms), 540_000),
            ("CP statistics, rank 20", partial(add_weighted_rows, sums, codes, flat, rows), 540_000),
        ]:
            seconds = timed(call)[0]
            shares = 2 * work * len(rows) / seconds / peak, cubes.nbytes / seconds / bandwidth
            note = f"{shares[0]:.0%} of the peak, {shares[1]:.0%} of the bandwidth"
            yield Result(f"{case}: 3,000 of 30x30x30", "", seconds, note=note)


@race("threads")
def threads(data: Path) -> Iterator[Result]:
    cubes, patches = datasets.tucker_samples(3000), datasets.grey_patches(data, (16, 16), 4000)
    movie, cosines = datasets.mouse_movie(data), [datasets.overcomplete_dct(16, 24)] * 2
    painting = datasets.painting_patches(data, 10_000)
    for case, call in [
        ("Tucker, 30x30x30", lambda n: ta.OnlineTucker(10, random_state=0, n_jobs=n).fit(cubes)),
        ("lasso, 16x16 on 24x24", lambda n: ta.tucker_encode(patches, cosines, 0.02, n_jobs=n)),
        ("CP, mouse movie", lambda n: ta.OnlineCP(20, random_state=0, n_jobs=n).fit(movie)),
        ("CP, patches", lambda n: ta.OnlineCP(24, random_state=0, n_jobs=n).fit(painting)),
    ]:
        yield Result(
            f"two threads: {case}", "one thread", timed(partial(call, 2))[0], timed(partial(call, 1))[0]
        )
