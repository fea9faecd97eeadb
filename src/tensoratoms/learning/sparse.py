"""The loop's part for sparse samples: sizes by nonzeros, the start, and leaving local minima."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from math import ceil, prod
from typing import Any

import numpy as np

from tensoratoms.learning.moments import add_to_scale
from tensoratoms.learning.schedule import Harmonic
from tensoratoms.learning.state import Settings, State
from tensoratoms.learning.step import Batch, measure
from tensoratoms.learning.sweeps import objective, sweep, trial_factors
from tensoratoms.models.form import Form
from tensoratoms.models.sparse import SPARSE_MODELS, SparseCP
from tensoratoms.models.sparse_atoms import Residual, distinct
from tensoratoms.models.starts import first_factors
from tensoratoms.solvers.factor import column_norms
from tensoratoms.sources.base import Source
from tensoratoms.sources.gate import Window
from tensoratoms.sources.sparse import SparseSource

MOST_FACTOR_ENTRIES = 1 << 28
_PIECE_CODES = 1 << 22
_PILOT_NONZEROS = 1 << 18
# Below this many nonzeros, more sweeps and more trials of new atoms cost next to nothing.
_CHEAP_NONZEROS = 1 << 17
# Updating a row of a factor costs as much as this many nonzeros.
_NONZEROS_PER_ROW = 16
_MOST_PILOT_SWEEPS = 200
_TRIAL_SWEEPS = 4
_TOLERANCE = 1e-2
# A start that is refined later may stop this many times as early.
_ROUGH = 4


@dataclass(frozen=True)
class SparseSettings(Settings):
    """Settings for one sparse source, which has `length` samples and `nonzeros` entries."""

    length: int = 0
    nonzeros: int = 0

    @cached_property
    def piece_length(self) -> int:
        """Entries are read in place, so only the codes take room."""
        return max(2, _PIECE_CODES // max(prod(self.code_shape), 16))

    @cached_property
    def step_length(self) -> int:
        """The samples that take as long to code as the factors take to update."""
        return ceil(_NONZEROS_PER_ROW * sum(self.layout.shape) * self.length / (self.nonzeros + self.length))

    @cached_property
    def pilot_length(self) -> int:
        if self.sweeps:
            return min(self.piece_length, self.length)
        count = ceil(_PILOT_NONZEROS * self.length / max(self.nonzeros, 1))
        count = max(count, self.step_length // 2, 8 * max(self.form.ranks))
        return min(self.piece_length, count if 3 * count < self.length else self.length)

    @property
    def sweeps(self) -> bool:
        """Whether each pass of a fit is one step. A few samples can hold most of the sum of squares."""
        automatic = self.batch_size == "auto" and isinstance(self.schedule, Harmonic) and self.max_epochs != 1
        return automatic or self.batch_size == "full"


def adapted(settings: Settings, source: Source) -> Settings:
    """The settings with which to work on a source. A model itself is neither dense nor sparse."""
    if not isinstance(source, SparseSource) or isinstance(settings, SparseSettings):
        return settings
    if settings.center:
        raise ValueError(
            "center would make sparse samples dense. Leave it off, and add one to the rank for the mean; "
            "or pass a dense array."
        )
    shapes = list(zip(settings.layout.shape, settings.form.ranks, strict=True))
    if sum(map(prod, shapes)) > MOST_FACTOR_ENTRIES:
        raise ValueError(
            f"Factors of shapes {shapes} would take {8 * sum(map(prod, shapes)) / 1e9:,.0f} GB. "
            "Merge fewer axes, lower the rank, or renumber indices that most entries skip."
        )
    values = {field.name: getattr(settings, field.name) for field in fields(settings)}
    values["model"] = SPARSE_MODELS[settings.model]
    return SparseSettings(**values, length=len(source), nonzeros=source.nnz)


def sparse_start(settings: SparseSettings, blank: State, pilot: Window, fresh: bool) -> State:
    """`start.start` for a sparse pilot."""
    method = settings.init if isinstance(settings.init, str) else None
    if method == "extreme":
        raise ValueError("init='extreme' is for dense spectra. For sparse samples use the default, 'auto'.")
    state = blank.copy()
    if fresh:
        add_to_scale(settings, state, pilot)
    state.factors = _first_factors(settings, state, pilot)
    swept_anyway = settings.sweeps and len(pilot.rows) == blank.length
    if method == "auto" and pilot.raw[pilot.rows].nnz and not swept_anyway:
        state = _converged(settings, state, pilot, _ROUGH if 0 < len(pilot.rows) < blank.length else 1)
    learned = ("factors", "stats", "head", "work", "history", "precise")
    return replace(blank, **{name: getattr(state, name) for name in learned})


def _first_factors(settings: Settings, state: State, pilot: Window) -> list[np.ndarray]:
    rng, piece = np.random.default_rng(state.seed), state.admit(settings, pilot)
    automatic = isinstance(settings.init, str) and settings.init == "auto"
    separable = len(settings.code_shape) > 1
    factors = first_factors(
        "random" if automatic else settings.init, settings.form, separable, piece.data, rng
    )
    dictionary: Any = state.dictionary(settings, factors=factors)
    if automatic and (samples := piece.data[piece.rows]).nnz:
        if separable or any(settings.form.sparsity):
            found = _columns_of_cp(settings, state, pilot)
        else:
            rank, residual = settings.form.ranks[0], Residual(dictionary, samples.without_gaps(), None)
            found, _ = residual.best_atoms(rank, min(4 * rank, rank + 48), 1, rng)
        for factor, columns in zip(factors, found, strict=True):
            # What is left of the random start lets an atom grow, and keeps the columns apart.
            factor[:, : columns.shape[1]] = columns + 0.1 * factor[:, : columns.shape[1]]
    return dictionary.feasible(factors)


def _columns_of_cp(settings: Settings, state: State, pilot: Window) -> list[np.ndarray]:
    """A model that cannot swap atoms starts from a rough CP model, whose columns meet in large entries."""
    ranks, order = settings.form.ranks, len(settings.form.ranks)
    constraint = "nonnegative" if "nonnegative" in settings.form.constraints else None
    form = Form((max(ranks),) * order, (constraint,) * order, (0.0,) * order, settings.form.positive)
    inner = replace(settings, model=SparseCP, form=form, code_shape=(max(ranks),), alpha=0.0, tol=None)
    state = _converged(inner, replace(state, factors=_first_factors(inner, state, pilot)), pilot, _ROUGH)
    if len(settings.code_shape) == 1:
        return state.factors
    sizes = np.sqrt(state.stats["usage"])
    return [
        factor[:, distinct(sizes, factor.T @ factor, rank)[0]]
        for factor, rank in zip(state.factors, ranks, strict=True)
    ]


def _converged(settings: Settings, state: State, pilot: Window, slack: float) -> State:
    for _ in range(_MOST_PILOT_SWEEPS):
        batch = measure(settings, state, [pilot], trial_factors(state))
        if (state := sparse_sweep(settings, state.copy(), batch, pilot, slack)).converged:
            break
    return state


def sparse_sweep(settings: Settings, state: State, batch: Batch, samples: Window, slack: float = 1) -> State:
    """`sweeps.sweep` on a batch of all `samples`. Before a CP model stops, it tries new atoms."""
    tol = slack * _tolerance(settings, batch)
    sweep(settings, state, batch, tol)
    totals, form = state.stats.totals, settings.form
    swappable = (
        len(settings.code_shape) == 1 and len(form.learned) == len(form.ranks) and not any(form.sparsity)
    )
    if state.converged and swappable and totals.residual > 1e-9 * totals.energy:
        return _swapped(settings, state, samples, tol) or state
    return state


def _is_cheap(settings: Any) -> bool:
    return bool(settings.nonzeros + _NONZEROS_PER_ROW * sum(settings.layout.shape) < _CHEAP_NONZEROS)


def _tolerance(settings: Settings, batch: Batch) -> float:
    """Most of the error is often noise that no model explains, so gains count against the explained part."""
    totals = batch.stats.totals
    default = _TOLERANCE / 5 if _is_cheap(settings) else _TOLERANCE
    tol = default if settings.tol is None else settings.tol
    explained = (totals.energy - totals.residual) / (totals.residual or 1.0)
    return tol * float(np.clip(explained, 1e-9, 1))


def _swapped(settings: Settings, state: State, samples: Window, tol: float) -> State | None:
    """A better state, with the weakest atoms replaced by the best of the residual."""
    assert state.search is not None
    dictionary: Any = state.dictionary(settings)
    residual = Residual.of(dictionary, state.admit(settings, samples))
    assert residual.codes is not None
    weak, losses = _weakest([residual.codes, *state.factors], min(15, settings.form.ranks[0]))
    loss, cheap = state.search["losses"][-1], _is_cheap(settings)
    needed = np.maximum(losses * (0.1 if cheap else 0.5), tol * loss * len(samples.rows))
    rng = np.random.default_rng((state.seed, state.work))
    atoms, gains = residual.best_atoms(len(weak), 16, 2, rng, hopeless=needed[0] / 20)
    worth, losses = gains > needed[: len(gains)], losses[: len(gains)]
    # A new atom gains more once the others make room, so one is tried even if it does not pay yet.
    count = max(int(worth.any()), int((worth & (gains > losses)).sum()))
    if not count:
        return None
    factors = [factor.copy() for factor in state.factors]
    for factor, found in zip(factors, atoms, strict=True):
        factor[:, weak[:count]] = found[:, :count] * column_norms(factor).max()
    trial = replace(state, factors=dictionary.feasible(factors), search=None, converged=False)
    for _ in range(_TRIAL_SWEEPS * (3 if cheap else 1)):
        batch = measure(settings, trial, [samples], trial_factors(trial))
        better = objective(settings, trial, batch) < loss * (1 - tol)
        sweep(settings, trial, batch, tol)
        if better:
            return replace(trial, converged=False)
    return None


def _weakest(factors: list[np.ndarray], count: int) -> tuple[list[int], np.ndarray]:
    """Atoms in the order in which they can be spared, and the squared error that each would add.

    The others may make up for an atom in any one mode, which finds two that share one component.
    """
    grams, kept = [factor.T @ factor for factor in factors], list(range(factors[0].shape[1]))
    norms = [np.sqrt(np.diagonal(gram)) for gram in grams]
    cosines = [
        gram / np.maximum(norm * norm[:, None], 1e-300) for gram, norm in zip(grams, norms, strict=True)
    ]
    others = np.array([np.prod(cosines[:mode] + cosines[mode + 1 :], axis=0) for mode in range(len(factors))])
    energy, weak, losses = np.prod(norms, axis=0) ** 2, [], []
    for _ in range(count):
        inverses = np.linalg.inv(others[:, kept][:, :, kept] + 1e-9 * np.eye(len(kept)))
        costs = energy[kept] / np.diagonal(inverses, axis1=1, axis2=2).max(axis=0)
        losses.append(costs.min())
        weak.append(kept.pop(int(costs.argmin())))
    return weak, np.array(losses)
