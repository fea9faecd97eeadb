"""The first fit: settings are chosen by predicting the last fifth of the history from the rest."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tensoratoms.tasks.forecast.coupling import Coupling
from tensoratoms.tasks.forecast.low_rank import LowRank, leading_factors
from tensoratoms.tasks.forecast.model import BLOCK_VALUES, Model
from tensoratoms.tasks.forecast.own import OwnSums, solve_own, tune_own
from tensoratoms.tasks.forecast.similarity import Roughness
from tensoratoms.tasks.forecast.terms import Terms
from tensoratoms.tasks.forecast.units import Units, held

_RIDGES = 10 ** np.arange(-1, 6.1, 0.5)
_SIMILARITY_WEIGHTS = (0.0, 0.1, 0.3, 1.0, 3.0, 10.0)
_RANKS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64)


@dataclass(frozen=True)
class Choices:
    """The settings of a coupling. Any but the first three may be "auto"."""

    method: str
    seed: int
    roughness: Roughness | None
    rank: Any
    ridge: Any
    similarity_weight: Any


def first_model(readings: np.ndarray, terms: Terms, decay: float, choices: Choices) -> Model:
    """Tune on `readings`, which are in their own units, and learn all of them."""
    n_variables, n_locations, _ = readings.shape
    units = Units.unknown(n_variables, n_locations).including(readings)
    readings = units.standardise(readings)
    # A long stretch without readings would leave nothing to judge by, so only rows with some count.
    read = np.flatnonzero(~np.isnan(readings).all(axis=(0, 1)))
    split = int(read[-max(2, len(read) // 5)])
    warm_up = max(terms.lags, *terms.seasons[:1], 0)
    sums = OwnSums.zeros(n_variables, n_locations, terms.count(n_variables, n_locations))
    recent, errors = (
        np.zeros((n_variables, n_locations, terms.depth)),
        np.empty((n_variables, n_locations, 0), np.float32),
    )
    model = Model(
        terms, units, sums, np.empty(0), sums.cross, None, recent, recent > 0, errors, 0, warm_up, decay
    )

    past = np.concatenate([recent, np.nan_to_num(held(readings))], axis=-1)
    _fit_own(model, past, readings, split)
    if np.isnan(readings[~np.isnan(units.level[..., 0])]).any():
        past = model.filled(readings)  # Better than the last value, now that there is a model.
        _fit_own(model, past, readings, split)

    if choices.rank != 0:
        model.coupling = _choose_coupling(model, past, readings, split, choices)
    model.learn_coupling(past[..., : terms.depth + split], readings[..., :split], afresh=True)
    model.update(readings[..., split:], afresh=True)
    return model


def _fit_own(model: Model, past: np.ndarray, readings: np.ndarray, split: int) -> None:
    model.sums, later = (OwnSums.zeros(*model.coefficients.shape) for _ in range(2))
    model.add_rows(model.sums, past, readings, 0, split)
    model.add_rows(later, past, readings, split, readings.shape[-1])
    model.penalties = tune_own(model.sums, later, model.terms.n_core)
    model.coefficients = solve_own(model.sums, model.penalties, model.terms.n_core)


def _choose_coupling(
    model: Model, past: np.ndarray, readings: np.ndarray, split: int, choices: Choices
) -> Coupling | None:
    n_variables, n_locations, length = readings.shape
    rank, ridge, weight = choices.rank, choices.ridge, choices.similarity_weight if choices.roughness else 0.0
    if "auto" in (rank, ridge, weight):
        # The newest rows that fit in a bounded array stand for the rest.
        most = max(512, BLOCK_VALUES // (n_variables * n_locations))
        earlier = slice(max(model.warm_up, split - most), split)
        predictors, residuals = model.coupling_rows(past, readings, earlier)
        roots = np.sqrt(model.fading(earlier)[0])
        trial = _Trial(
            predictors * roots,
            np.nan_to_num(residuals) * roots,
            *model.coupling_rows(past, readings, slice(split, min(length, split + most // 2))),
        )
        del predictors, residuals
        rank, ridge, weight = trial.choose(rank, ridge, weight, choices.roughness)
    if rank == 0:
        return None
    ranks = mode_ranks(rank, (n_locations, n_variables, n_locations * model.terms.lags))
    return Coupling.zeros(
        n_variables,
        n_locations,
        model.terms.lags,
        ridge=float(ridge),
        low_rank=ranks and LowRank(choices.method, ranks, choices.seed),
        roughness=choices.roughness if weight else None,
        similarity_weight=float(weight),
    )


def mode_ranks(rank: Any, shape: tuple[int, int, int]) -> Any:
    """The ranks of the coupling's three modes, or None if they constrain nothing."""
    if rank == "full":
        return None
    asked = (rank[0], rank[2], rank[1]) if isinstance(rank, tuple) else (rank,) * 3
    ranks = [min(size, int(one)) for size, one in zip(shape, asked, strict=True)]
    if tuple(ranks) == shape:
        return None
    # No mode's rank can exceed the product of the others'.
    return tuple(min(one, int(np.prod(ranks)) // one) for one in ranks)


class _Trial:
    """Ridge solutions on earlier rows for any penalty, from one eigendecomposition, scored on later rows."""

    def __init__(
        self, predictors: np.ndarray, residuals: np.ndarray, later: np.ndarray, truth: np.ndarray
    ) -> None:
        self.later, self.truth, self.observed = later, np.nan_to_num(truth), ~np.isnan(truth)
        # W = left diag(1 / (spectrum + ridge)) right, through whichever Gram matrix is smaller.
        if predictors.shape[1] <= predictors.shape[2]:
            self.spectrum, basis = np.linalg.eigh(predictors @ predictors.swapaxes(1, 2))
            self.left, self.right = residuals @ predictors.swapaxes(1, 2) @ basis, basis.swapaxes(1, 2)
        else:
            self.spectrum, basis = np.linalg.eigh(predictors.swapaxes(1, 2) @ predictors)
            self.left, self.right = residuals @ basis, basis.swapaxes(1, 2) @ predictors.swapaxes(1, 2)
        self.projected = self.right @ later

    def loss(self, expected: Any) -> float:
        return float(np.sum((self.truth - expected) ** 2, where=self.observed))

    def expected(self, ridge: float) -> np.ndarray:
        return self.left @ (self.projected / (self.spectrum + ridge)[..., None])

    def choose(
        self, rank: Any, ridge: Any, weight: Any, roughness: Roughness | None
    ) -> tuple[Any, float, float]:
        def smooth(values: np.ndarray, weight: float, exponent: float) -> np.ndarray:
            return roughness.power(weight, exponent, values) if roughness and weight else values

        ridges, weights = (
            _RIDGES if ridge == "auto" else [ridge],
            _SIMILARITY_WEIGHTS if weight == "auto" else [weight],
        )
        losses = {}
        for one in ridges:
            expected = self.expected(one)
            losses |= {("full", one, each): self.loss(smooth(expected, each, -1)) for each in weights}
        _, best, weight = min(losses, key=losses.__getitem__)
        if rank == "full":
            return rank, best, weight
        n_variables, n_locations, _ = self.left.shape
        shape = (n_locations, n_variables, self.right.shape[2])
        ranks = [one for one in _RANKS if one < n_locations] if rank == "auto" else [rank]
        losses = {(0, best, weight): self.loss(0)} | losses if rank == "auto" else {}
        # A low rank shrinks too, so it may want less of the ridge.
        for one in [best / 10, best / 10**0.5, best] if ridge == "auto" and ranks else ridges[: len(ranks)]:
            tensor = np.empty(shape, np.float32)
            for variable, left in enumerate(self.left):
                tensor[:, variable] = (
                    smooth(left / (self.spectrum[variable] + one), weight, -0.5) @ self.right[variable]
                )
            for candidate, expected in zip(ranks, self._truncations(tensor, ranks), strict=True):
                losses[candidate, one, weight] = self.loss(smooth(expected, weight, -0.5))
        return min(losses, key=losses.__getitem__)

    def _truncations(self, tensor: np.ndarray, ranks: list[Any]) -> Any:
        """Yield the forecasts of the later rows by the tensor's higher-order SVD, cut at each rank."""
        sizes = [mode_ranks(rank, tensor.shape) or tensor.shape for rank in ranks]
        locations, variables, lags = leading_factors(tensor, max(map(max, sizes)))
        core = np.einsum("pa,pmc,mb->bac", locations, tensor @ lags, variables, optimize=True)
        later = lags.T @ self.later
        for first, middle, last in sizes:
            slabs = np.tensordot(variables[:, :middle], core[:middle, :first, :last], 1)
            yield locations[:, :first] @ (slabs @ later[:, :last])
