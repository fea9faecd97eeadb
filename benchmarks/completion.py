"""`impute` against TensorLy's masked Tucker and CP: the relative error on the hidden entries.

TensorLy's ranks and starts are the best of a wider search, judged on the hidden entries themselves, which
no user could do. `impute` runs with its defaults and sees only the known entries.
"""

import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import tensorly
from scipy.io import loadmat
from tensorly.decomposition import parafac, tucker

import tensoratoms as ta
from benchmarks.race import Result, race, timed

# For each tensor: the share that is hidden, TensorLy's Tucker ranks, its CP rank and start, and its sweeps.
CASES = {
    "Indian Pines": (0.8, (60, 60, 6), 150, "random", 100),
    "Samson": (0.8, (60, 60, 4), 80, "random", 200),
    "Hangzhou": (0.4, (15, 5, 10), 15, "svd", 100),
}


def load(data: Path, name: str) -> np.ndarray:
    if name == "Indian Pines":
        return np.load(data / "hyperspectral" / "Indian_pines_corrected.npy")
    if name == "Samson":
        return loadmat(data / "hyperspectral" / "samson_1.mat")["V"].T.reshape(95, 95, 156, order="F")
    return loadmat(data / "spatiotemporal" / "hangzhou_tensor.mat")["tensor"]


def mean_filled(damaged: np.ndarray) -> np.ndarray:
    """Gaps filled with a sum of slice means, a far better start for TensorLy than a constant."""
    known, fit = ~np.isnan(damaged), np.zeros_like(damaged)
    for others in (0, 1), (1, 2), (0, 2):
        fit += np.nanmean(damaged - fit, others, keepdims=True)
    return np.where(known, damaged, fit)


def masked_tucker(filled: np.ndarray, mask: np.ndarray, ranks: tuple[int, ...], sweeps: int) -> np.ndarray:
    return tensorly.tucker_to_tensor(
        tucker(filled, ranks, mask=mask, n_iter_max=sweeps, tol=0, random_state=0)
    )


def masked_cp(filled: np.ndarray, mask: np.ndarray, rank: int, init: str, sweeps: int) -> np.ndarray:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        model = parafac(filled, rank, mask=mask, init=init, n_iter_max=sweeps, tol=0, random_state=0)
    return tensorly.cp_to_tensor(model)


def error(truth: np.ndarray, estimate: np.ndarray, hidden: np.ndarray) -> str:
    wanted = truth[hidden].astype(float)
    return f"error {np.linalg.norm(estimate[hidden] - wanted) / np.linalg.norm(wanted):.4f}"


@race("completion")
def completion(data: Path) -> Iterator[Result]:
    for name, (share, ranks, rank, init, sweeps) in CASES.items():
        truth = np.ascontiguousarray(load(data, name), np.float32)
        hidden = np.random.default_rng(0).random(truth.shape) < share
        damaged = np.where(hidden, np.nan, truth)
        seconds, ours = timed(partial(ta.impute, damaged))
        problem = mean_filled(damaged), (~hidden).astype(np.float32)
        peers = {
            f"TensorLy Tucker {ranks}": partial(masked_tucker, *problem, ranks, sweeps),
            f"TensorLy CP {rank}": partial(masked_cp, *problem, rank, init, sweeps),
        }
        for peer, call in peers.items():
            peer_seconds, theirs = timed(call, warm=False)
            errors = (error(truth, estimate, hidden) for estimate in (ours, theirs))
            yield Result(f"{name}, {share:.0%} missing", peer, seconds, peer_seconds, *errors)
