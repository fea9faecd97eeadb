"""Trying out a coupling's ridge, rank and similarity weight, from one eigendecomposition."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from tensoratoms.tasks.forecast.low_rank import leading_factors, mode_ranks
from tensoratoms.tasks.forecast.similarity import Roughness

_RIDGES = 10 ** np.arange(-1, 6.1, 0.5)
_SIMILARITY_WEIGHTS = (0.0, 0.1, 0.3, 1.0, 3.0, 10.0)
# A coupling that lowers the squared error by less than this share is not worth its time and memory.
_LEAST_GAIN = 1e-3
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


class Trials:
    """The predictors of earlier rows, to learn from with these `weights`, and of later rows, to be scored on.

    For any targets and ridge, the solution is `targets @ mixing @ diag(1 / (spectrum + ridge)) @ right`.
    """

    def __init__(self, earlier: np.ndarray, later: np.ndarray, weights: np.ndarray, choices: Choices) -> None:
        roots = np.sqrt(weights)[:, None]
        rows = earlier.swapaxes(1, 2) * roots
        if rows.shape[2] <= rows.shape[1]:  # Whichever Gram matrix is smaller will do.
            self.spectrum, basis = np.linalg.eigh(rows.swapaxes(1, 2) @ rows)
            self.mixing, self.right = roots * (rows @ basis), basis.swapaxes(1, 2)
        else:
            self.spectrum, basis = np.linalg.eigh(rows @ rows.swapaxes(1, 2))
            self.mixing, self.right = roots * basis, basis.swapaxes(1, 2) @ rows
        self.later, self.projected, self.choices = later, self.right @ later, choices

    def on(self, targets: np.ndarray, truth: np.ndarray) -> "Trial":
        return Trial(self, targets, truth)


class Trial:
    """Couplings that explain `targets`, scored on `truth`. `ridge` and `weight` are the best at full rank."""

    def __init__(self, trials: Trials, targets: np.ndarray, truth: np.ndarray) -> None:
        self._trials, self._truth, self._observed = trials, np.nan_to_num(truth), ~np.isnan(truth)
        self._left = np.nan_to_num(targets) @ trials.mixing
        ridge, weight = (
            trials.choices.ridge,
            trials.choices.similarity_weight if trials.choices.roughness else 0,
        )
        losses = {}
        for one in _RIDGES if ridge == "auto" else [ridge]:
            expected = self._left @ (trials.projected / (trials.spectrum + one)[..., None])
            for each in _SIMILARITY_WEIGHTS if weight == "auto" else [weight]:
                losses[one, each] = self.loss(self._smooth(expected, each, -1))
        self.ridge, self.weight = min(losses, key=losses.__getitem__)
        self.least_loss = min(losses.values())

    def loss(self, expected: Any) -> float:
        return float(np.sum((self._truth - expected) ** 2, where=self._observed))

    def predict(self, predictors: np.ndarray) -> np.ndarray:
        """The forecasts of the best coupling of full rank."""
        scaled = (self._trials.right @ predictors) / (self._trials.spectrum + self.ridge)[..., None]
        return self._smooth(self._left @ scaled, self.weight, -1)

    def rank_and_ridge(self) -> tuple[Any, float]:
        trials, (n_variables, n_locations, _) = self._trials, self._left.shape
        rank, shape = trials.choices.rank, (n_locations, n_variables, trials.right.shape[2])
        if rank == "full" or (rank != "auto" and trials.choices.ridge != "auto"):
            return rank, self.ridge
        ranks = [one for one in _RANKS if one < n_locations] if rank == "auto" else [rank]
        losses = (
            {(0, self.ridge): (1 - _LEAST_GAIN) * self.loss(0), ("full", self.ridge): self.least_loss}
            if rank == "auto"
            else {}
        )
        # A low rank shrinks too, so it may want less of the ridge.
        for ridge in self.ridge / 10 ** np.array([1, 0.5, 0] if trials.choices.ridge == "auto" else [0]):
            tensor = np.empty(shape, np.float32)
            for variable, left in enumerate(self._left):
                scaled = self._smooth(left / (trials.spectrum[variable] + ridge), self.weight, -0.5)
                tensor[:, variable] = scaled @ trials.right[variable]
            for candidate, expected in zip(ranks, self._truncations(tensor, ranks), strict=True):
                losses[candidate, ridge] = self.loss(self._smooth(expected, self.weight, -0.5))
        return min(losses, key=losses.__getitem__)

    def _smooth(self, values: np.ndarray, weight: float, exponent: float) -> np.ndarray:
        roughness = self._trials.choices.roughness
        return roughness.power(weight, exponent, values) if roughness and weight else values

    def _truncations(self, tensor: np.ndarray, ranks: list[Any]) -> Iterator[np.ndarray]:
        """Yield the forecasts of the later rows by the tensor's higher-order SVD, cut at each rank."""
        sizes = [mode_ranks(rank, tensor.shape) or tensor.shape for rank in ranks]
        locations, variables, lags = leading_factors(tensor, max(map(max, sizes)))
        core = np.einsum("pa,pmc,mb->bac", locations, tensor @ lags, variables, optimize=True)
        later = lags.T @ self._trials.later
        for first, middle, last in sizes:
            slabs = np.tensordot(variables[:, :middle], core[:middle, :first, :last], 1)
            yield locations[:, :first] @ (slabs @ later[:, :last])
