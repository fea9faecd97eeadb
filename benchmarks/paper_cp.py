"""The experiments of Lyu, Strohmeier and Needell (2022): online against offline CP, and Markov sampling."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import tensoratoms as ta
from benchmarks import datasets
from benchmarks.curves import Curve, Factors, draw, fitting, traced
from benchmarks.race import Result, race
from benchmarks.scoring import cp_error

_paper = partial(ta.OnlineCP, init="random", schedule=ta.Power(1), tol=0, random_state=0)


def _tensorly(method: Any, tensor: np.ndarray, rank: int, report: Callable[[Factors], bool]) -> None:
    """TensorLy has no callback here, so it is called again and again, each time where it stopped."""
    result, done = "random", 0
    while done == 0 or not report([factor.copy() for factor in result.factors[1:]]):
        more = 1 + done // 4
        result, done = method(tensor, rank, more, result, tol=0, random_state=0), done + more


def _offline(tensor: np.ndarray, rank: int, limit: float) -> dict[str, Curve]:
    from tensorly.decomposition import non_negative_parafac, non_negative_parafac_hals

    learners = {
        "default": fitting(ta.OnlineCP(rank, random_state=0), tensor),
        "online CP, weights 1/t": fitting(_paper(rank, batch_size=20), tensor),
        "ALS (our full-batch sweeps)": fitting(_paper(rank, batch_size="full"), tensor),
        "ALS (TensorLy HALS)": partial(_tensorly, non_negative_parafac_hals, tensor, rank),
        "multiplicative (TensorLy)": partial(_tensorly, non_negative_parafac, tensor, rank),
    }
    score = partial(cp_error, tensor[:: max(1, tensor.size // 3_000_000)])
    return {name: traced(learner, score, limit) for name, learner in learners.items()}


def _sampled(painting: np.ndarray, order: str, test: np.ndarray) -> dict[str, Curve]:
    """One pass over patches in the order in which they were drawn."""
    patches = ta.patches(painting, (20, 20, 3), 200_000, order=order, random_state=1)
    once = {"shuffle": False, "max_epochs": 1}
    models = {
        "default, but unshuffled": ta.OnlineCP(24, random_state=0, **once),
        "online CP, weights 1/t": _paper(24, batch_size=200, **once),
    }
    return {name: traced(fitting(model, patches), partial(cp_error, test)) for name, model in models.items()}


def _results(case: str, curves: dict[str, Curve]) -> Iterator[Result]:
    """Each method's time to come within 5% of the best error that any of them reached, and its last error."""
    near = 1.05 * min(curve.errors.min() for curve in curves.values())
    ours, *_ = curves.values()
    for name, curve in list(curves.items())[1:]:
        qualities = (f"error {each.errors[-1]:.4g} after {each.seconds[-1]:.2g} s" for each in (ours, curve))
        note = f"times are to error {near:.4g}, if it was reached"
        yield Result(f"CP paper: {case}", name, ours.time_to(near), curve.time_to(near), *qualities, note)


@race("paper-cp")
def paper_cp(data: Path) -> Iterator[Result]:
    panels = {}
    for case, tensor, rank, limit in [
        ("synthetic, 100x100x100, rank 5", datasets.slides_tensor, 5, 1.0),
        ("mouse movie, 1501x180x213, rank 20", partial(datasets.mouse_movie, data), 20, 5.0),
        ("5,000 patches of 20x20x3, rank 24", partial(datasets.painting_patches, data, 5000), 24, 3.0),
    ]:
        panels[case] = _offline(tensor(), rank, limit)
        yield from _results(case, panels[case])
    draw("paper-cp", panels, "relative error")

    painting, test = datasets.picture(data / "images/gogh_cafe.jpg"), datasets.painting_patches(data, 1000)
    sampled = {
        f"{name}, {title}": curve
        for order, title in [("random", "independent"), ("walk", "random walk")]
        for name, curve in _sampled(painting, order, test).items()
    }
    case = "200,000 patches of 20x20x3 in one pass, rank 24"
    yield from _results(case, sampled)
    draw("paper-cp-markov", {case: sampled}, "relative error of independent patches")
