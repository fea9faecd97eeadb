"""Tucker dictionaries, free and nonnegative."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial, reduce
from pathlib import Path

import numpy as np

import tensoratoms as ta
from benchmarks import datasets
from benchmarks.contest import Peer, contest
from benchmarks.race import Result, race, timed
from benchmarks.scoring import nonnegative_error, subspace_error


def _free_peers(train: np.ndarray, rank: tuple[int, ...]) -> list[Peer]:
    import pyttb
    from tensorly.decomposition import partial_tucker

    def tensorly(init: str, svd: str, cap: int) -> list[np.ndarray]:
        options = {"init": init, "svd": svd, "n_iter_max": cap, "tol": 0, "random_state": 0}
        return partial_tucker(train, rank, [1, 2, 3], **options)[0][1]

    # The transpose is in pyttb's own order, so nothing is copied, and its sample mode is left alone.
    tensor = pyttb.tensor(train.T, copy=False)

    def hosvd(cap: int) -> list[np.ndarray]:
        factors, core = [], tensor
        for mode, size in zip((2, 1, 0), rank, strict=True):
            factors.append(core.nvecs(mode, size))
            core = core.ttm(factors[-1], mode, transpose=True) if mode else core
        return factors

    # A start from full SVDs, or randomised ones, takes TensorLy several times as long to the same error.
    peers = [
        Peer("TensorLy (random, truncated_svd)", partial(tensorly, "random", "truncated_svd"), (1, 2, 3, 5))
    ]
    return [*peers, Peer("pyttb (sequential HOSVD)", hosvd, (1,))]


@race("tucker")
def free(data: Path) -> Iterator[Result]:
    for case, samples, rank in [
        ("3,000 of 30x30x30, rank 10", lambda: datasets.tucker_samples(3500), (10, 10, 10)),
        (
            "Indian Pines, 6,000 of 8x8x200, rank (5, 5, 12)",
            lambda: datasets.pines_patches(data, 6500),
            (5, 5, 12),
        ),
    ]:
        test, train = np.split(samples(), [500])

        def ours(seed: int, train: np.ndarray = train, rank: tuple[int, ...] = rank) -> list[np.ndarray]:
            return ta.OnlineTucker(rank, random_state=seed).fit(train).factors_

        for result in contest(
            f"Tucker: {case}", ours, _free_peers(train, rank), partial(subspace_error, test)
        ):
            reading = timed(partial(np.dot, train.reshape(len(train), -1), train[0].ravel()))[0]
            yield replace(
                result, note=f"{result.note}; {result.our_seconds / reading:.1f}x one read of the data"
            )


@race("nonnegative-tucker")
def nonnegative(data: Path) -> Iterator[Result]:
    from tensorly.decomposition import non_negative_tucker_hals

    test, train = np.split(datasets.pines_patches(data, 1040) / 1000, [40])
    rank = (4, 4, 6)

    def ours(seed: int) -> list[np.ndarray]:
        return ta.OnlineTucker(rank, constraint="nonnegative", random_state=seed).fit(train).factors_

    def tensorly(dtype: type, cap: int) -> list[np.ndarray]:
        # TensorLy has no partial form, so its sample mode is a fixed identity.
        rng = np.random.default_rng(0)
        factors = [
            np.eye(len(train)),
            *(rng.random(shape) for shape in zip(train.shape[1:], rank, strict=True)),
        ]
        start = rng.random((len(train), *rank)).astype(dtype), [factor.astype(dtype) for factor in factors]
        ranks, tensor = (len(train), *rank), train.astype(dtype, copy=False)
        return non_negative_tucker_hals(tensor, ranks, cap, start, tol=0, fixed_modes=[0])[1][1:]

    def truncated(cap: int) -> list[np.ndarray]:
        return non_negative_tucker_hals(train, (30, *rank), cap, "random", tol=0, random_state=0)[1][1:]

    peers = [
        Peer("TensorLy HALS (identity sample mode)", partial(tensorly, np.float32), (2, 5, 10, 20)),
        Peer("TensorLy HALS (sample rank 30)", truncated, (5, 10, 20, 40, 80, 160)),
    ]
    case = "Nonnegative Tucker: Indian Pines, 1,000 of 8x8x200, rank (4, 4, 6)"
    yield from contest(case, ours, peers, lambda factors: nonnegative_error(test, reduce(np.kron, factors)))
