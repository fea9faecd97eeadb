"""Section 6.2.1 of Traoré, Berar and Rakotomamonjy (2018): dictionaries from 20,000 synthetic samples."""

import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import tensoratoms as ta
from benchmarks.curves import Factors, draw, fitting, traced
from benchmarks.race import Result, race
from benchmarks.scoring import mode_products
from tensoratoms.kernels.threads import using_threads
from tensoratoms.solvers.alto import alto_step

SIZE, RANK, TRAINING, TEST = 30, 10, 15_000, 5_000


def _write_samples(path: Path, planted: Factors, noise: float) -> None:
    """The training samples. `noise` is relative to the signal's RMS."""
    rng = np.random.default_rng(1)
    samples = np.lib.format.open_memmap(path, "w+", np.float32, (TRAINING, SIZE, SIZE, SIZE))
    for start in range(0, TRAINING, 100):
        cores = 0.2 * rng.standard_normal((100, RANK, RANK, RANK), np.float32)
        batch = mode_products(cores, [factor.astype(np.float32) for factor in planted])
        if noise:
            batch += noise * batch.std() * rng.standard_normal(batch.shape, np.float32)
        samples[start : start + 100] = batch
    samples.flush()


def _scorer(planted: Factors) -> tuple[Callable[[Factors], float], float]:
    """The paper's RMSE on clean test samples, and their RMS norm."""
    bases, triangles = zip(*map(np.linalg.qr, planted), strict=True)
    # In the planted bases a test sample is 10 x 10 x 10, and every norm is the same.
    cores = mode_products(np.random.default_rng(2).normal(0, 0.2, (TEST, RANK, RANK, RANK)), triangles)
    flat = cores.reshape(TEST, -1)
    moments = flat.T @ flat / TEST

    def rmse(factors: Factors) -> float:
        overlaps = [np.linalg.qr(factor).Q.T @ basis for factor, basis in zip(factors, bases, strict=True)]
        first, second, third = (overlap.T @ overlap for overlap in overlaps)
        lost = np.vdot(moments, np.eye(RANK**3) - np.kron(np.kron(first, second), third))
        return float(np.sqrt(max(lost, 1e-14 * moments.trace())))  # Below that, the difference is rounding.

    return rmse, float(np.sqrt(moments.trace()))


def _alto(source: Any, report: Callable[[Factors], bool]) -> None:
    """ALTO as a dictionary learner: each sample is decomposed from the factors of the one before."""
    rng = np.random.default_rng(3)  # Not the seed of the planted factors.
    factors = [np.linalg.qr(factor).Q for factor in rng.standard_normal((3, SIZE, RANK))]
    with using_threads():
        for batch in source.batches():
            for sample in batch:
                factors = alto_step(sample, factors, rng)[1]
                if report(factors):
                    return


@race("paper-tucker")
def paper_tucker(data: Path) -> Iterator[Result]:
    planted = list(np.random.default_rng(0).normal(0, 0.1, (3, SIZE, RANK)))
    rmse, norm = _scorer(planted)
    paper = partial(ta.OnlineTucker, RANK, init="random", shuffle=False, schedule=ta.Power(1), random_state=0)
    panels = {}
    for title, noise in [("no noise, as in the paper", 0.0), ("10% noise in training", 0.1)]:
        with tempfile.TemporaryDirectory() as folder:
            _write_samples(path := Path(folder) / "samples.npy", planted, noise)
            source = ta.open(path)
            learners = {
                "default": fitting(ta.OnlineTucker(RANK, random_state=0), source),
                "single-sample": fitting(paper(batch_size=1, max_epochs=1), source),
                "minibatch of 100": fitting(paper(batch_size=100, max_epochs=1), source),
                "batch": fitting(paper(batch_size="full", max_epochs=20, tol=1e-3), source),
                "ALTO": partial(_alto, source),
            }
            panels[title] = curves = {name: traced(learner, rmse) for name, learner in learners.items()}
        ends = {name: (curve.seconds[-1], f"RMSE {curve.errors[-1]:.2g}") for name, curve in curves.items()}
        our_seconds, our_quality = ends.pop("default")
        for name, (seconds, quality) in ends.items():
            case = f"Tucker paper: 15,000 of 30x30x30, {title}"
            yield Result(
                case, name, our_seconds, seconds, our_quality, quality, f"RMSE {norm:.2g} with no atoms"
            )
    draw("paper-tucker", panels, "RMSE of 5,000 test samples")
