"""Choosing a rank by held-out error, the agreement of restarts and core consistency."""

import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import combinations
from math import prod
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from tensoratoms.estimators.cp import OnlineCP
from tensoratoms.estimators.tucker import OnlineTucker
from tensoratoms.kernels.threads import using_threads
from tensoratoms.tasks.progress import Progress, share_of, silent
from tensoratoms.tasks.select.diagnostics import atom_agreement, core_consistency, span_agreement
from tensoratoms.tasks.select.trials import Trial, subset

Rank = int | tuple[int, ...]

MIN_STABILITY = 0.85
MIN_CONSISTENCY = 50.0
# Held-out errors count as equal within this share of the lower, or within this much of the error of the mean.
RELATIVE_TIE, ABSOLUTE_TIE = 0.01, 0.002


@dataclass(frozen=True, eq=False)
class RankSelection:
    """What `select_rank` found.

    Attributes
    ----------
    rank : int, tuple of int or None
        The suggestion. None says that the data is structureless: no rank predicts it better than its mean.
    reason : str
        Why, in a sentence or two.
    table : pandas.DataFrame
        One row per rank, the fewest atoms first. `error` is the RMSE on hidden entries over that of the
        overall mean, as a median over the restarts, and `error_low` and `error_high` are its extremes.
        `stability` is 1 if restarts find the same atoms (CP) or subspaces (Tucker). `core_consistency` is
        in percent, and NaN where it does not apply.
    n_samples : int
        How many samples were used.
    """

    rank: Rank | None
    reason: str
    table: pd.DataFrame
    n_samples: int

    def __repr__(self) -> str:
        table = self.table
        shown = pd.DataFrame({"rank": table["rank"].map(spelled)})
        shown["held-out error"] = table["error"].map("{:.4f}".format)
        shown["stability"] = table["stability"].map("{:.2f}".format)
        if table["core_consistency"].notna().any():
            shown["core consistency"] = [
                "-" if np.isnan(value) else "below 0" if value < 0 else f"{value:.0f}%"
                for value in table["core_consistency"]
            ]
        verdict = "No rank is suggested." if self.rank is None else f"Suggested rank: {spelled(self.rank)}."
        return f"{shown.to_string(index=False, col_space=6)}\n\n{verdict} {self.reason}"


def spelled(rank: Any) -> str:
    """A rank as the command line takes it."""
    return ",".join(map(str, np.atleast_1d(rank)))


def select_rank(
    estimator: OnlineCP | OnlineTucker,
    X: Any,
    ranks: Iterable[Any] = range(1, 9),
    *,
    n_restarts: int = 3,
    max_bytes: int = 64 << 20,
    progress: Progress | None = None,
) -> RankSelection:
    """Fit several ranks, and suggest the smallest that predicts hidden entries as well as any sound one.

    Parameters
    ----------
    estimator : OnlineCP or OnlineTucker
        Its settings are used, apart from `rank`. Its `random_state` makes the result repeatable.
    X : array_like, Source or iterator of batches, of shape (n_samples, I1, ..., IN)
        The samples. NaN is missing.
    ranks : iterable of int, or for Tucker of tuples with one int per mode
        The candidates.
    n_restarts : int
        Fits per rank, each with its own seed and its own hidden entries. At least 2.
    max_bytes : int
        Of larger data, a random subset of this size is used (of an iterator, its start), but at least 16
        samples. Peak memory follows this and the size of a model, not the data.
    progress : callable, optional
        Called with the share of the fits that are done.

    Returns
    -------
    RankSelection
        Print it, or draw it with `plot.selection`.
    """
    if not isinstance(estimator, OnlineCP | OnlineTucker):
        raise ValueError(f"Expected an estimator, such as ta.OnlineCP(); got {estimator!r}.")
    candidates = _candidates(ranks)
    if n_restarts < 2:
        raise ValueError(f"Stability compares restarts, so there must be at least 2; got {n_restarts}.")
    seed = estimator.random_state
    generator = np.random.default_rng(
        seed.randint(1 << 31) if isinstance(seed, np.random.RandomState) else seed
    )
    samples = subset(X, max_bytes, generator)
    trials = [Trial(samples, generator) for _ in range(n_restarts)]

    def fits(rank: Rank, done: int) -> Iterator[Any]:
        report = share_of(progress or silent, done, len(candidates))
        for index, trial in enumerate(trials):
            settings = {"rank": rank, "random_state": trial.seed, "callback": None, "verbose": False}
            yield trial.fit(clone(estimator).set_params(**settings))
            report((index + 1) / n_restarts)

    with using_threads(estimator.n_jobs), warnings.catch_warnings():
        # Wrong ranks converge slowly and some hidden entries cannot be predicted. The table shows both.
        warnings.simplefilter("ignore", UserWarning)
        rows = [_measure(rank, list(fits(rank, done)), trials) for done, rank in enumerate(candidates)]
    table = pd.DataFrame(rows).sort_values("atoms", kind="stable", ignore_index=True)
    rank, reason = suggest(table)
    return RankSelection(rank, reason, table, len(samples))


def _candidates(ranks: Any) -> list[Rank]:
    try:
        arrays = [np.asarray(rank) for rank in ranks]
    except TypeError:
        arrays = []
    if not arrays or any(rank.dtype.kind not in "iu" or rank.ndim > 1 or (rank < 1).any() for rank in arrays):
        raise ValueError(
            f"ranks must list positive ranks, as in range(1, 7) or [(4, 4), (8, 8)]; got {ranks!r}."
        )
    return list(dict.fromkeys(tuple(rank.tolist()) if rank.ndim else int(rank) for rank in arrays))


def _measure(rank: Rank, models: list[Any], trials: list[Trial]) -> dict[str, Any]:
    errors = [trial.error(model) for trial, model in zip(trials, models, strict=True)]
    is_cp = isinstance(models[0], OnlineCP)
    agreement = atom_agreement if is_cp else span_agreement
    consistencies = [_consistency(model, trials[0].samples) for model in models] if is_cp else [np.nan]
    return {
        "rank": rank,
        "atoms": prod(models[0].code_shape_),
        "error": np.median(errors),
        "error_low": min(errors),
        "error_high": max(errors),
        "stability": np.mean([agreement(a.factors_, b.factors_) for a, b in combinations(models, 2)]),
        "core_consistency": np.median(consistencies),
    }


def _consistency(model: OnlineCP, samples: np.ndarray) -> float:
    if len(model.factors_) < 2:
        return np.nan
    filled = model.impute(samples) if np.isnan(samples).any() else samples
    filled = filled if model.mean_ is None else filled - model.mean_.astype(filled.dtype)
    filled = np.nan_to_num(filled, copy=False) if filled is not samples else filled
    order = [1 + axis for axes in model.mode_axes_ for axis in axes]
    merged = filled.transpose(0, *order).reshape(len(samples), *map(len, model.factors_))
    return core_consistency(merged, model.transform(samples), model.factors_)


def suggest(table: pd.DataFrame) -> tuple[Rank | None, str]:
    """The rank to use, and why, from a table like `RankSelection.table`."""
    error, ranks = table["error"], table["rank"].tolist()
    useful = error < 1 - RELATIVE_TIE
    if not useful.any():
        return None, "The data looks structureless: no rank predicts hidden entries better than their mean."
    # A rank too large to measure is no sounder than the last one that could be.
    inconsistent = table["core_consistency"].ffill() < MIN_CONSISTENCY
    sound = useful & ~inconsistent & (table["stability"] >= MIN_STABILITY)

    def smallest_of_the_best(rows: pd.Series) -> int:
        best = error[rows].min()
        return int((rows & (error <= best + max(RELATIVE_TIE * best, ABSOLUTE_TIE))).argmax())

    predictive = smallest_of_the_best(useful)
    chosen = smallest_of_the_best(sound) if sound.any() else predictive
    fault = "its core consistency is low" if inconsistent[predictive] else "its restarts disagree"
    if chosen < predictive and error[chosen] > error[predictive]:
        reason = f"Rank {spelled(ranks[predictive])} predicts better, and suits compression, but {fault}."
    elif not sound[chosen]:
        reason = f"No rank tried predicts clearly better, but {fault}: do not read much into single atoms."
    elif chosen == len(table) - 1:
        reason = "It is the largest that was tried, and predicts best: try larger ranks too."
    else:
        reason = "It is the smallest sound rank whose held-out error is close to the lowest."
    return ranks[chosen], reason
