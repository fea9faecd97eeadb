"""Sparse nonnegative CP against pyttb and GenTen, and the memory of a very large sparse fit."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy.sparse import coo_array

import tensoratoms as ta
from benchmarks.contest import Peer, contest
from benchmarks.files import MEASURED
from benchmarks.race import Result, race

RANK = 16


def planted(shape: tuple[int, ...], events: int, rank: int, seed: int = 0) -> coo_array:
    """Counts of events. A fifth fall anywhere; the rest come from `rank` components, each with Zipf's law."""
    rng = np.random.default_rng(seed)
    shares = rng.uniform(0.5, 1.5, rank)
    sizes = rng.multinomial(events, [*(0.8 * shares / shares.sum()), 0.2])
    coordinates = []
    for length in shape:
        law = 1 / (np.arange(length) + 10.0) ** 2
        parts = [rng.permutation(length)[rng.choice(length, size, p=law / law.sum())] for size in sizes[:-1]]
        coordinates.append(np.concatenate([*parts, rng.integers(length, size=sizes[-1])]).astype(np.int32))
    keys, counts = np.unique(np.ravel_multi_index(coordinates, shape), return_counts=True)
    return coo_array((counts.astype(float), np.array(np.unravel_index(keys, shape), np.int32)), shape)


def word_pairs(data: Path) -> coo_array:
    """Year x word x word: the logarithm of one plus the paragraphs of the speeches that have both words."""
    import pandas as pd
    from sklearn.feature_extraction.text import CountVectorizer

    table = pd.read_csv(data / "text" / "sotu.csv")
    words = CountVectorizer(stop_words="english", max_features=2000, binary=True).fit_transform(table["text"])
    years = pd.factorize(table["year"], sort=True)[0]
    slices = [
        (words[years == year].T @ words[years == year]).tocsr().sorted_indices().tocoo()
        for year in range(years.max() + 1)
    ]
    parts = [
        np.array([np.full(each.nnz, year), each.row, each.col, each.data]) for year, each in enumerate(slices)
    ]
    entries = np.hstack(parts)
    entries = entries[:, entries[1] != entries[2]]
    return coo_array((np.log1p(entries[3]), entries[:3].astype(np.int32)), (len(slices), *slices[0].shape))


def error(tensor: coo_array, model: tuple) -> float:
    """The relative error of CP weights and factors, over all entries."""
    weights, factors = np.asarray(model[0], float), [np.asarray(factor, float) for factor in model[1]]
    shared = 0.0
    for start in range(0, tensor.nnz, 1 << 15):
        part = slice(start, start + (1 << 15))
        rows = np.prod(
            [factor[index[part]] for factor, index in zip(factors, tensor.coords, strict=True)], axis=0
        )
        shared += tensor.data[part] @ rows @ weights
    fitted = weights @ np.prod([factor.T @ factor for factor in factors], axis=0) @ weights
    energy = tensor.data @ tensor.data
    return float(np.sqrt(max(energy - 2 * shared + fitted, 0) / energy))


def _clipped(model: Any) -> tuple:
    """The nonnegative part of an unconstrained model, once each column's larger side is turned up."""
    signs = [np.where((factor**3).sum(axis=0) < 0, -1, 1) for factor in model.factor_matrices]
    factors = [
        np.maximum(factor * sign, 0) for factor, sign in zip(model.factor_matrices, signs, strict=True)
    ]
    return np.maximum(model.weights * np.prod(signs, axis=0), 0), factors


@contextmanager
def _silenced() -> Iterator[None]:
    """GenTen describes its input on the C library's standard output."""
    sys.stdout.flush()
    kept = os.dup(1)
    with Path(os.devnull).open("w") as nowhere:
        os.dup2(nowhere.fileno(), 1)
        try:
            yield
        finally:
            os.dup2(kept, 1)
            os.close(kept)


def _genten_peers(tensor: Any) -> list[Peer]:
    """Its nonnegative solver stalls from a random start, so it starts from its own ALS."""
    import pygenten
    import pyttb

    own = pygenten.make_gt_sptensor(tensor)

    def run(solver: Any, iterations: int, **options: Any) -> Any:
        with _silenced():
            result = solver(own, rank=RANK, maxiters=iterations, tol=1e-14, printitn=0, seed=1, **options)[0]
        return pygenten.make_ttb_ktensor(result, copy=True)

    def bounded(iterations: int) -> tuple:
        weights, factors = _clipped(run(pygenten.cp_als, 5))
        start = pyttb.ktensor([factor * weights ** (1 / len(factors)) for factor in factors])
        with redirect_stdout(None):  # It remarks on the order of the arrays.
            guess = pygenten.make_gt_ktensor(start, copy=True)
        model = run(pygenten.cp_opt, iterations, lower=0.0, ftol=1e-14, gtol=1e-14, init=guess)
        return model.weights, model.factor_matrices

    return [
        Peer(
            "GenTen cp_als, clipped", lambda cap: _clipped(run(pygenten.cp_als, cap)), (3, 4, 5, 6, 8, 12, 20)
        ),
        Peer("GenTen cp_opt with bounds, after 5 of cp_als", bounded, (1, 2, 4, 8, 16, 48)),
    ]


def _pyttb_peers(tensor: Any) -> list[Peer]:
    """Its one deterministic least-squares solver for sparse tensors has no bounds, and is excused."""
    import pyttb

    def solve(iterations: int) -> tuple:
        np.random.seed(1)
        model = pyttb.cp_als(tensor, RANK, stoptol=0, maxiters=iterations, printitn=0)[0]
        return model.weights, model.factor_matrices

    return [Peer("pyttb cp_als, unconstrained", solve, (3, 5, 8, 16))]


def _contests(
    name: str, tensor: coo_array, makers: tuple = (_genten_peers, _pyttb_peers)
) -> Iterator[Result]:
    import pyttb

    case = f"nonnegative CP at rank {RANK}, {name}, {tensor.shape}, {tensor.nnz:,} nonzeros"
    # The peers work in float64 only, and their conversion of the input is not timed. Ours is.
    theirs = pyttb.sptensor(np.column_stack(tensor.coords).astype(int), tensor.data[:, None], tensor.shape)
    single = coo_array((tensor.data.astype(np.float32), tensor.coords), tensor.shape)
    for make in makers:
        yield from contest(
            case, lambda seed: ta.cp(single, RANK, random_state=seed), make(theirs), partial(error, tensor)
        )


@race("sparse-cp")
def sparse_cp(data: Path) -> Iterator[Result]:
    yield from _contests("planted counts", planted((5000, 5000, 1000), 2_000_000, RANK))
    yield from _contests("word pairs by year", word_pairs(data))


@race("sparse-memory")
def sparse_memory(data: Path) -> Iterator[Result]:
    tensor = planted((100_000, 100_000, 1000), 26_000_000, RANK)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "counts.tns")
        with path.open("w") as file:
            for rows in np.array_split(
                np.column_stack([*np.add(tensor.coords, 1), tensor.data.astype("i4")]), 100
            ):
                file.write("%d %d %d %d\n" * len(rows) % tuple(rows.ravel().tolist()))
        for option in ("--cp", "--tucker"):
            command = [
                sys.executable,
                "-c",
                MEASURED,
                "fit",
                path,
                option,
                str(RANK),
                "-o",
                f"{folder}/model.npz",
            ]
            start = time.perf_counter()
            peak = int(subprocess.run(command, check=True, capture_output=True).stdout.split()[-1]) / 1e6
            seconds, explained = time.perf_counter() - start, ta.load(f"{folder}/model.npz").explained_
            case = f"`fit {option} {RANK}` on a .tns file, {tensor.shape}, {tensor.nnz:,} nonzeros"
            yield Result(
                case, "", seconds, None, f"{explained:.1%} explained", note=f"peak memory {peak:.2f} GB"
            )
