"""Full-batch steps, sped up by extrapolating the factors. A step that raises the objective is undone."""

from typing import Any

import numpy as np

from tensoratoms.learning.state import Settings, State
from tensoratoms.learning.step import Batch, needs_precision, restart_spare
from tensoratoms.models.statistics import blended

_LOOSEST = 4e-3
_MOST_THINNING_SWEEPS = 40
# On more entries than this, measuring costs enough for the update to go round the modes three times.
_MOST_FOR_ONE_ROUND = 1 << 17
# The residual is a difference of sums of squares, and this share of them is its rounding.
ROUNDING = 1e-13


def objective(settings: Settings, state: State, batch: Batch) -> float:
    """Twice the objective per sample."""
    totals, factors = batch.stats.totals, batch.dictionary.factors
    ridge = (
        state.ridge(settings) * sum(np.vdot(factors[mode], factors[mode]) for mode in settings.form.learned)
        if settings.form.ridge
        else 0
    )
    return float((totals.residual + 2 * totals.penalty) / totals.samples + ridge)


def sweep_tolerance(settings: Settings, count: int) -> float:
    """Cheap sweeps go on for longer."""
    if settings.tol is not None:
        return settings.tol
    rank, tightest = max(settings.form.ranks), 2e-3 if settings.finds_subspaces else 1e-4
    return min(max(count * (settings.layout.size + rank**2) * rank / 1e10, tightest), _LOOSEST)


def trial_factors(state: State) -> list[np.ndarray]:
    """The factors with which the next sweep is to be measured."""
    return state.search["trial"] if state.search else state.factors


def sweep(settings: Settings, state: State, batch: Batch, tol: float) -> None:
    """Learn from all samples, measured at `trial_factors`. `state` is a copy, and may come out converged."""
    stats, dictionary, search = batch.stats, batch.dictionary, state.search
    totals, loss = stats.totals, objective(settings, state, batch)
    count, rounding = int(totals.samples), ROUNDING * totals.energy / totals.samples
    # Thinning the factors raises the error by design.
    monotone = not any(settings.form.sparsity)
    if search and monotone and loss > search["losses"][-1] * (1 + 1e-6) + rounding and search["length"] > 0.3:
        state.work += count
        search = state.search = {**search, "losses": (*search["losses"], search["losses"][-1])}
        if search["momentum"]:
            search.update(trial=state.factors, momentum=0.0, run=search["run"] // 2)
        else:  # Modes that are updated side by side can overshoot together.
            trial = [(new + old) / 2 for new, old in zip(search["trial"], search["base"], strict=True)]
            search.update(trial=dictionary.feasible(trial), length=search["length"] / 2)
            state.factors = search["trial"]
        state.converged = search["length"] < 1 and loss < search["losses"][-1] * (1 + tol / 4)
        return

    for name, value in stats.items():
        stats[name] = blended(None, value, 0.0, 1 / count)
    previous, state.stats, state.head = state.factors, stats, count
    state.factors = dictionary.updated(
        stats,
        np.inf,
        state.ridge(settings),
        3 if count * settings.layout.size > _MOST_FOR_ONE_ROUND else 1,
    )
    state.record(count, totals)
    losses, run = (*(search["losses"] if search else ()), loss), search["run"] + 1 if search else 0
    momentum = run / (run + 3) if monotone else 0.0
    trial = state.factors
    if momentum:
        ahead = [new + momentum * (new - old) for new, old in zip(state.factors, previous, strict=True)]
        trial = dictionary.feasible(ahead)
    state.search = {
        "trial": trial,
        "base": dictionary.factors,
        "losses": losses,
        "run": run,
        "momentum": momentum,
        "length": 1.0,
    }
    if settings.tol is None:  # The longer it has taken, the less is worth waiting for.
        tol = max(tol, min(tol * (len(losses) / 40) ** 2, _LOOSEST) if monotone else _LOOSEST)
    exact = loss <= rounding
    state.converged = exact or not settings.form.learned or _spread(losses) < tol * loss + rounding
    # Thinning may never come to rest, and what it does to the factors it has done by then.
    state.converged |= not monotone and len(losses) >= _MOST_THINNING_SWEEPS and loss >= min(losses[:-8])
    if not state.precise and dictionary.dtype.itemsize == 4 and needs_precision(totals):
        state.precise, state.search, state.converged = True, None, False
    elif len(losses) in (1, 4, 16) and not exact and restart_spare(settings, state, batch):
        state.search = restarted_search(state.factors, losses)
        state.converged = False


def restarted_search(factors: list[np.ndarray], losses: tuple[float, ...]) -> dict[str, Any]:
    """Go on from factors that no sweep gave, so that there is no step to undo or to repeat."""
    return {"trial": factors, "base": factors, "losses": losses, "run": 0, "momentum": 0.0, "length": 0.0}


def _spread(losses: tuple[float, ...]) -> float:
    """How much the last third of the sweeps changed the objective. One sweep can gain little by chance."""
    recent = losses[-2 - (len(losses) - 1) // 3 :]
    return max(recent) - min(recent) if len(losses) > 1 else np.inf
