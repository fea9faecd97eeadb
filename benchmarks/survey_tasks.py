"""The task functions on small, usual and ten-times inputs of odd sizes, all generated.

Each stands beside a peer or a plain NumPy version. Where none does the same job, it stands beside its own
usual size, and the note gives the growth of its time.
"""

import warnings
from collections.abc import Callable, Iterator
from functools import partial, reduce
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
import scipy.linalg
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import gaussian_filter
from scipy.optimize import nnls
from sklearn.decomposition import NMF
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline

import tensoratoms as ta
from benchmarks.forecasting import tuned_peer, waves
from benchmarks.race import Result, race, timed
from benchmarks.scoring import lasso_objective, mode_products
from benchmarks.survey import RANK, _hals, _hooi, _line, _samples, _sweeps_to_match

Call = Callable[[], Any]
TENSORS = [(7, 13, 31), (61, 67, 71), (131, 139, 157)]


def _growth(name: str, calls: dict[str, Call]) -> Iterator[Result]:
    """`calls` are for the small, the usual and the ten-times input."""
    seconds = {size: timed(call)[0] for size, call in calls.items()}
    usual = list(seconds.values())[1]
    for size, taken in seconds.items():
        yield Result(f"{name}: {size}", "", taken, note=f"{taken / usual:.2g} times the usual size's time")


def _plain_tucker(tensor: np.ndarray, ranks: tuple[int, ...], sweeps: int) -> np.ndarray:
    return mode_products(tensor[None], [factor.T for factor in _hooi(tensor[None], ranks, sweeps)])


def _decompositions(shape: tuple[int, ...]) -> Iterator[Result]:
    tensor = _samples(shape[0], shape[1:], "f4")
    weights, factors = ta.cp(tensor, RANK, random_state=0)
    fitted = (factors[0] * weights) @ reduce(scipy.linalg.khatri_rao, factors[1:]).T
    residual = np.sum((tensor - fitted.reshape(shape)) ** 2, dtype=float) / np.sum(tensor**2, dtype=float)
    ours = partial(ta.cp, tensor, RANK, random_state=0)
    yield _line(f"cp: {shape}", ours, partial(_hals, tensor, residual), "HALS")
    ours, ranks = partial(ta.tucker, tensor, RANK, random_state=0), (RANK,) * len(shape)
    sweeps = _sweeps_to_match(tensor[None], ours()[1])
    yield _line(
        f"tucker: {shape}", ours, partial(_plain_tucker, tensor, ranks, sweeps), f"HOSVD and {sweeps} sweeps"
    )


def _fista(samples: np.ndarray, factors: list[np.ndarray], penalty: float) -> Iterator[np.ndarray]:
    grams = [factor.T @ factor for factor in factors]
    step = 1 / prod(float(np.linalg.norm(gram, 2)) for gram in grams)
    linear = mode_products(samples, [factor.T for factor in factors])
    cores, ahead, turn = np.zeros_like(linear), np.zeros_like(linear), 0
    while True:
        moved = ahead - step * (mode_products(ahead, grams) - linear)
        previous, cores, turn = cores, moved - moved.clip(-step * penalty, step * penalty), turn + 1
        ahead = cores + (turn - 1) / (turn + 2) * (cores - previous)
        yield cores


def _plain_lasso(samples: np.ndarray, factors: list[np.ndarray], penalty: float) -> Call:
    """FISTA, with the number of steps that comes within 0.1% of our objective on the first samples."""
    some = samples[:31]
    target = 1.001 * lasso_objective(some, ta.tucker_encode(some, factors, penalty), factors, penalty)
    objectives = (lasso_objective(some, cores, factors, penalty) for cores in _fista(some, factors, penalty))
    steps = next(turn for turn, objective in enumerate(objectives) if objective <= target)
    return lambda: next(
        cores for turn, cores in enumerate(_fista(samples, factors, penalty)) if turn == steps
    )


def _plain_nonnegative(samples: np.ndarray, factors: list[np.ndarray]) -> list[np.ndarray]:
    basis, triangle = np.linalg.qr(reduce(scipy.linalg.khatri_rao, factors))
    return [nnls(triangle, row)[0] for row in samples.reshape(len(samples), -1) @ basis]


def _codes(length: int, shape: tuple[int, ...] = (7, 13, 11)) -> Iterator[Result]:
    samples, rng, case = (
        _samples(length, shape, "f4") / 255,
        np.random.default_rng(1),
        f"{length:,} of {shape}",
    )
    narrow = [rng.random((size, RANK), np.float32) for size in shape]
    wide = [rng.standard_normal((size, size + 2), np.float32) / size**0.5 for size in shape]

    def project() -> np.ndarray:
        return mode_products(samples, [np.linalg.pinv(factor) for factor in narrow])

    yield _line(f"tucker_encode: {case}", partial(ta.tucker_encode, samples, narrow), project, "tensordot")
    ours = partial(ta.tucker_encode, samples, wide, 0.05)
    yield _line(f"tucker_encode, lasso: {case}", ours, _plain_lasso(samples, wide, 0.05), "FISTA")
    ours, plain = (partial(method, samples, narrow) for method in (ta.cp_encode, _plain_nonnegative))
    yield _line(f"cp_encode: {case}", ours, plain, "QR and SciPy's nnls")


def _plain_patches(image: np.ndarray, shape: tuple[int, int], order: str, count: int) -> np.ndarray:
    windows, rng = sliding_window_view(image, (*shape, 3))[:, :, 0], np.random.default_rng(0)
    if order == "grid":
        return windows.reshape(-1, *shape, 3)
    room = np.array(windows.shape[:2])
    if order == "random":
        return windows[tuple(rng.integers(size, size=count) for size in room)]
    moves = np.array([[0, 1], [0, -1], [1, 0], [-1, 0]])[rng.integers(4, size=count)]
    return windows[tuple((moves.cumsum(axis=0) % room).T)]


def _picture(shape: tuple[int, ...]) -> np.ndarray:
    """Shaded regions with sharp borders, of about unit size."""
    field = gaussian_filter(np.random.default_rng(0).standard_normal(shape, np.float32), 5)
    return field / field.std() + np.sign(field)


def _patches(size: tuple[int, int], shape: tuple[int, int] = (7, 9)) -> Iterator[Result]:
    image, count = _picture((*size, 3)), len(ta.patches(np.empty(size), shape))
    for order in ("grid", "random", "walk"):
        cut = partial(ta.patches, image, shape, count, order=order, random_state=0)
        ours, plain = lambda cut=cut: np.asarray(cut()), partial(_plain_patches, image, shape, order, count)
        yield _line(f"patches, {order}: {count:,} of {shape} in colour", ours, plain, "sliding windows")


def _with_gaps(values: np.ndarray) -> np.ndarray:
    return np.where(np.random.default_rng(1).random(values.shape) < 0.4, np.float32("nan"), values)


def _restorations() -> Iterator[Result]:
    pictures = {str(shape): _picture(shape) for shape in [(37, 53), (191, 233), (601, 739)]}
    yield from _growth("inpaint", {size: partial(ta.inpaint, _with_gaps(x)) for size, x in pictures.items()})
    noisy = {size: np.random.default_rng(1).normal(x, 0.3) for size, x in pictures.items()}
    yield from _growth("denoise", {size: partial(ta.denoise, x) for size, x in noisy.items()})
    tensors = {str(shape): _samples(shape[0], shape[1:], "f4") for shape in TENSORS}
    yield from _growth("impute", {size: partial(ta.impute, _with_gaps(x)) for size, x in tensors.items()})
    samples = {
        f"{length:,} of (7, 13, 11)": _samples(length, (7, 13, 11), "f4") for length in (31, 701, 7013)
    }
    for estimator in (ta.OnlineCP, ta.OnlineTucker):
        select = partial(ta.select_rank, estimator(random_state=0), ranks=range(1, 6))
        calls = {size: partial(select, x) for size, x in samples.items()}
        yield from _growth(f"select_rank, {estimator.__name__}", calls)


def _forecasts() -> Iterator[Result]:
    updates, predictions = {}, {}
    for shape in [(61, 7, 2), (503, 37, 3), (503, 371, 3)]:
        rows, model = waves(*shape), ta.Forecaster(rank="full")

        def plain(rows: np.ndarray = rows[:-1]) -> Any:
            orders = (1, 2, 3)
            return [tuned_peer(rows, len(rows) - 1, vector, [], orders) for vector in (False, True)]

        ours = partial(ta.Forecaster().fit, rows[:-1])
        yield _line(f"Forecaster.fit: {shape}", ours, plain, "AR and ridge VAR, tuned")
        updates[str(shape)] = partial(model.fit(rows).partial_fit, rows[:1])
        predictions[str(shape)] = partial(model.predict, 7)
    yield from _growth("Forecaster.partial_fit of one row, at full rank", updates)
    yield from _growth("Forecaster.predict of 7 rows, at full rank", predictions)


def _texts(count: int) -> tuple[list[str], np.ndarray]:
    """Texts of 17 words from 11 themes, each of which ranks 3,001 words in its own way."""
    rng = np.random.default_rng(0)
    themes = np.array([rng.permutation(3001) for _ in range(11)])
    words = themes[rng.integers(11, size=(count, 1)), rng.zipf(1.3, (count, 17)) % 3001]
    dates = np.datetime64("2001-01-01") + rng.integers(1000, size=count)
    return [" ".join(f"w{word}" for word in text) for text in words], dates


def _topics(count: int) -> Iterator[Result]:
    (texts, dates), ours = _texts(count), ta.DynamicTopics(11)
    words = TfidfVectorizer(min_df=min(5, count // 100), max_df=0.5, sublinear_tf=True, dtype=np.float32)
    peer = make_pipeline(words, NMF(11, init="nndsvda", random_state=0))
    with warnings.catch_warnings(action="ignore"):  # The peer's, when it stops at its cap.
        seconds = {
            "fit": [timed(partial(model.fit, texts, dates))[0] for model in (ours, peer)],
            "transform": [timed(partial(model.transform, texts))[0] for model in (ours, peer)],
        }
    for method, pair in seconds.items():
        yield Result(f"DynamicTopics.{method}: {count:,} texts", "scikit-learn NMF", *pair)


@race("survey-tasks")
def survey_tasks(data: Path) -> Iterator[Result]:
    for shape in TENSORS:
        yield from _decompositions(shape)
    for length in (13, 701, 7013):
        yield from _codes(length)
    for size in [(23, 31), (131, 173), (409, 547)]:
        yield from _patches(size)
    yield from _restorations()
    yield from _forecasts()
    for count in (211, 3001, 30_011):
        yield from _topics(count)
