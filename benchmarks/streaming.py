"""Learning from one sample at a time, where the cost of a call counts as much as the arithmetic."""

import contextlib
import copy
import io
from collections.abc import Callable, Iterator
from functools import partial, reduce
from pathlib import Path
from typing import Any

import numpy as np
import scipy.linalg

import tensoratoms as ta
from benchmarks import datasets
from benchmarks.race import Result, race, timed
from benchmarks.scoring import cp_error, subspace_error

# Learns from the stream, after the start, and gives the factors of a slice.
Stream = Callable[[], list[np.ndarray]]


def _one_by_one(started: Any, stream: np.ndarray) -> Any:
    model = copy.deepcopy(started)
    for sample in stream:
        model.partial_fit(sample[None])
    return model


def _gocpt(head: np.ndarray, slices: list[np.ndarray], start: list[np.ndarray]) -> dict[str, Stream]:
    """GOCPT's update functions. Its classes would also score the whole history after each slice."""
    from GOCPT import utils

    def efficient(alpha: float) -> list[np.ndarray]:
        factors = [factor.copy() for factor in start]
        for each in slices:
            factors = utils.GOCPTE_fac_update([each, start[0].shape[1]], factors, alpha, iters=1)[0]
        return factors[:-1]

    sums = [utils.get_lhs_rhs_from_tensor(head, start, mode) for mode in range(head.ndim - 1)]

    def online() -> list[np.ndarray]:
        factors, (grams, crosses) = (
            list(start),
            ([each.copy() for each in half] for half in zip(*sums, strict=True)),
        )
        for each in slices:
            factors, crosses, grams, _ = utils.OnlineCPD_update(each, factors, crosses, grams)
        return factors[:-1]

    return {"OnlineCPD": online} | {f"GOCPTE, alpha {alpha}": partial(efficient, alpha) for alpha in (1, 0.1)}


def _genten(head: np.ndarray, slices: list[np.ndarray], start: list[np.ndarray]) -> dict[str, Stream]:
    """The whole stream is one call, on slices that are already in GenTen's own type.

    Its stochastic solver is for other losses than least squares, and is left out.
    """
    import pygenten
    import pyttb
    from pygenten.helpers import make_gt_ktensor, make_gt_tensor

    head, *slices = (make_gt_tensor(pyttb.tensor(each), copy=True) for each in (head, *slices))

    def solve(solver: str) -> list[np.ndarray]:
        first = make_gt_ktensor(pyttb.ktensor([factor.copy() for factor in start]), copy=True)
        options = {"type": "gaussian", "rank": start[0].shape[1], "window-size": 10, "printitn": 0}
        shared = {"mttkrp-method": "phan"}  # The faster of its two dense methods.
        temporal, spatial = ({"streaming-solver": each, **shared} for each in ("least-squares", solver))
        result = pygenten.online_gcp(slices, head, first, temporal, spatial, **options, **shared)[0]
        return [np.array(result[mode]) for mode in range(len(start) - 1)]

    return {solver: partial(solve, solver) for solver in ("online-cp", "least-squares")}


def _slices_race(case: str, tensor: np.ndarray, rank: int) -> Iterator[Result]:
    """Everyone starts from a fit of the first tenth, which is not timed, and is scored on all slices."""
    from tensorly.decomposition import parafac

    def score(factors: list[np.ndarray]) -> float:
        atoms = reduce(scipy.linalg.khatri_rao, factors)
        return (
            subspace_error(tensor.reshape(len(tensor), -1), [atoms]) if np.isfinite(atoms).all() else np.inf
        )

    first, stream = np.split(tensor, [len(tensor) // 10])
    started = ta.OnlineCP(rank, constraint=None, random_state=0).fit(first)
    seconds, model = timed(partial(_one_by_one, started, stream))
    error = score(model.factors_)

    head = np.moveaxis(first, 0, -1).astype(np.float64)
    start = parafac(head, rank, 100, "random", random_state=0).factors
    norms = [np.linalg.norm(factor, axis=0) for factor in start[:-1]]
    start = [*map(np.divide, start[:-1], norms), start[-1] * np.prod(norms, axis=0)]
    slices = [sample[..., None].astype(np.float64) for sample in stream]
    for library, variants in [("GOCPT", _gocpt), ("pygenten", _genten)]:
        runs = []
        for name, learn in variants(head, slices, start).items():
            with contextlib.redirect_stdout(io.StringIO()):
                peer_seconds, factors = timed(learn, warm=False)
            runs.append((peer_seconds, score(factors), name))
        # The fastest variant that is as good as we are or, failing that, as good as the library's best.
        enough = 1.01 * max(error, min(run[1] for run in runs))
        peer_seconds, peer_error, name = min(run for run in runs if run[1] <= enough)
        times = seconds / len(stream), peer_seconds / len(stream)
        qualities = f"error {error:.5g}", f"error {peer_error:.5g}"
        note = f"per slice; our error is {error / peer_error - 1:+.1%} against the peer's"
        yield Result(f"Streaming CP: {case}", f"{library} {name}", *times, *qualities, note)


@race("streaming-cp")
def streaming_cp(data: Path) -> Iterator[Result]:
    yield from _slices_race("mouse movie, 1501 slices of 180x213, rank 20", datasets.mouse_movie(data), 20)
    calcium = np.load(data / "brain/thunder_mouse.npz")
    yield from _slices_race("calcium movie, 500 slices of 64x64, rank 10", calcium[calcium.files[0]], 10)


@race("one-sample")
def one_sample(data: Path) -> Iterator[Result]:
    from sklearn.decomposition import MiniBatchNMF

    photo = datasets.picture(data / "images/set12/09_barbara.png")
    test, first, stream = np.split(datasets.random_patches(photo, (8, 8), 4000), [1000, 2000])
    peer = MiniBatchNMF(8, random_state=0).partial_fit(first.reshape(-1, 64))
    peer_seconds, peer = timed(partial(_one_by_one, peer, stream.reshape(-1, 64)))
    for case, model in [
        ("NMF, 8 atoms", ta.OnlineCP(8, merge=[(0, 1)], random_state=0)),
        ("nonnegative CP, 8 atoms", ta.OnlineCP(8, random_state=0)),
    ]:
        seconds, model = timed(partial(_one_by_one, model.partial_fit(first), stream))
        errors = (f"error {cp_error(test, each):.4g}" for each in (model.factors_, [peer.components_.T]))
        times = seconds / len(stream), peer_seconds / len(stream)
        yield Result(
            f"partial_fit of one 8x8 sample: {case}", "scikit-learn MiniBatchNMF", *times, *errors, "per call"
        )
