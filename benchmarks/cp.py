"""Nonnegative CP on large and small tensors, and dictionaries of one mode."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import tensoratoms as ta
from benchmarks import datasets
from benchmarks.contest import Peer, contest
from benchmarks.race import Result, race
from benchmarks.scoring import cp_error, lasso_objective


def _peers(tensor: np.ndarray, rank: int, longest: int, small: bool = False) -> list[Peer]:
    import tensortools
    from tensorly.decomposition import non_negative_parafac, non_negative_parafac_hals

    def tensorly(name: str, method: Any, init: str, dtype: type) -> Peer:
        typed = tensor.astype(dtype, copy=False)
        run = partial(method, typed, rank, init=init, random_state=0, tol=1e-300)
        return Peer(
            f"TensorLy {name} ({init} start, {typed.dtype})",
            lambda cap: run(n_iter_max=cap, tol=0).factors[1:],
            longest,
            lambda cap: run(n_iter_max=cap, return_errors=True)[1],
        )

    wide = tensor.astype(np.float64, copy=False)
    hals = partial(tensortools.ncp_hals, wide, rank, random_state=0, tol=-np.inf, verbose=False)
    peers = [
        tensorly("HALS", non_negative_parafac_hals, "random", tensor.dtype.type),
        Peer(
            "tensortools HALS",
            lambda cap: hals(max_iter=cap - 1).factors.factors[1:],
            longest,
            lambda cap: hals(max_iter=cap - 1).obj_hist,
        ),
    ]
    if small:
        peers += [tensorly("HALS", non_negative_parafac_hals, "svd", np.float64)]
        peers += [
            tensorly("multiplicative", non_negative_parafac, init, np.float64) for init in ("random", "svd")
        ]
    return peers


def _fit(train: np.ndarray, rank: int, seed: int) -> list[np.ndarray]:
    return ta.OnlineCP(rank, random_state=seed).fit(train).factors_


@race("cp")
def large(data: Path) -> Iterator[Result]:
    movie = datasets.mouse_movie(data)
    case = "CP: mouse movie, 1501x180x213, rank 20"
    yield from contest(case, partial(_fit, movie, 20), _peers(movie, 20, 400), partial(cp_error, movie))
    test, train = np.split(datasets.painting_patches(data, 12_000), [2000])
    scores = partial(cp_error, test), partial(cp_error, train)
    case = "CP: 10,000 patches of 20x20x3, rank 24"
    yield from contest(case, partial(_fit, train, 24), _peers(train, 24, 400), *scores)


@race("small-cp")
def small(data: Path) -> Iterator[Result]:
    for case, tensor, rank in [
        ("CP: 100x100x100, rank 5", datasets.slides_tensor(), 5),
        ("CP: amino acids, 5x201x61, rank 3", datasets.amino_acids(data), 3),
    ]:
        peers = _peers(tensor, rank, 1000, small=True)
        yield from contest(case, partial(_fit, tensor, rank), peers, partial(cp_error, tensor))


@race("one-mode")
def one_mode(data: Path) -> Iterator[Result]:
    import spams
    from sklearn.decomposition import NMF, MiniBatchNMF

    test, train = np.split(datasets.grey_patches(data, (8, 8), 52_000).reshape(-1, 64), [2000])
    columns, penalty = np.asfortranarray(train.T), 0.1

    def objective(factors: list[np.ndarray]) -> float:
        atoms = np.asfortranarray(factors[0], np.float64)
        codes = spams.lasso(np.asfortranarray(test.T, np.float64), D=atoms, lambda1=penalty).toarray().T
        return lasso_objective(test, codes, [atoms], penalty)

    def ours(seed: int) -> list[np.ndarray]:
        return ta.OnlineTucker(256, alpha=penalty, scale=1, random_state=seed).fit(train).factors_

    def train_dl(cap: int) -> list[np.ndarray]:
        return [spams.trainDL(columns, K=256, lambda1=penalty, iter=cap, batchsize=512, verbose=False)]

    caps = (25, 50, 75, 100, 125, 150, 200, 250, 300, 400, 500, 700, 1000, 2000)
    yield from contest(
        "256 atoms on 50,000 patches of 8x8", ours, [Peer("SPAMS trainDL", train_dl, caps)], objective
    )

    movie = datasets.mouse_movie(data).reshape(1501, -1)

    def scikit(method: Any, options: dict[str, Any], cap: int) -> list[np.ndarray]:
        return [method(20, max_iter=cap, tol=0, random_state=0, **options).fit(movie).components_.T]

    online = {"batch_size": 64, "max_no_improvement": None, "init": "nndsvda"}
    peers = [
        Peer("scikit-learn MiniBatchNMF", partial(scikit, MiniBatchNMF, online), (3, 10, 30, 100)),
        Peer(
            "scikit-learn NMF", partial(scikit, NMF, {"init": "nndsvd"}), (10, 20, 30, 50, 75, 100, 150, 400)
        ),
    ]
    yield from contest(
        "NMF: flattened mouse movie, rank 20", partial(_fit, movie, 20), peers, partial(cp_error, movie)
    )
