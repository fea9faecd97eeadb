"""Error against time: recording a learner's factors as it runs, and drawing the curves."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

Factors = list[np.ndarray]
Score = Callable[[Factors], float]
# Learns, and reports its factors as it goes, to a function that says whether its time is up.
Learner = Callable[[Callable[[Factors], bool]], Any]


class Curve(NamedTuple):
    seconds: np.ndarray
    errors: np.ndarray

    def time_to(self, error: float) -> float | None:
        """When the error first fell to this level, if ever."""
        reached = np.flatnonzero(self.errors <= error)
        return float(self.seconds[reached[0]]) if len(reached) else None


def traced(learner: Learner, score: Score, limit: float = np.inf) -> Curve:
    """Run a learner for about `limit` seconds at most. Factors are kept now and then, and scored later."""
    learner(lambda factors: True)  # One step compiles what it needs.
    kept: list[tuple[float, Factors]] = []

    def report(factors: Factors) -> bool:
        seconds = time.perf_counter() - start
        if len(kept) > 1 and kept[-1][0] < 1.25 * kept[-2][0]:
            kept.pop()
        kept.append((seconds, factors))
        return seconds > limit

    start = time.perf_counter()
    learner(report)
    return Curve(np.array([seconds for seconds, _ in kept]), np.array([score(each) for _, each in kept]))


def fitting(model: Any, samples: Any) -> Learner:
    return lambda report: model.set_params(callback=lambda step: report(step.model.factors_)).fit(samples)


def plot_path(name: str) -> Path:
    folder = Path(__file__).parent / "results"
    folder.mkdir(exist_ok=True)
    return folder / f"{name}.png"


def draw(name: str, panels: dict[str, dict[str, Curve]], measure: str) -> None:
    """Save a plot with one panel for each case, in which a method keeps its colour."""
    from matplotlib.figure import Figure

    from tensoratoms.report.style import COLORS, styled

    methods = list(dict.fromkeys(method for curves in panels.values() for method in curves))
    with styled():
        figure, lines = Figure(figsize=(max(7.5, 4 * len(panels)), 4), layout="constrained"), {}
        for axes, (title, curves) in zip(
            figure.subplots(1, len(panels), squeeze=False)[0], panels.items(), strict=True
        ):
            for method, curve in curves.items():
                color = COLORS[methods.index(method)]
                (lines[method],) = axes.semilogx(*curve, "o-", color=color, markersize=4, markevery=[-1])
            errors = np.concatenate([curve.errors for curve in curves.values()])
            scale = "log" if errors.max() > 10 * errors.min() else "linear"
            axes.set(title=title, xlabel="seconds", ylabel=measure, yscale=scale)
        figure.legend(
            lines.values(), lines.keys(), loc="outside lower center", ncols=5 if len(panels) > 1 else 2
        )
        figure.savefig(plot_path(name), dpi=130)
