"""Trying out a coupling's ridge, rank and similarity weight, from one eigendecomposition."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.utils.extmath import randomized_svd

from tensoratoms.kernels.threads import parallel_map, spans
from tensoratoms.tasks.forecast.coupling import products
from tensoratoms.tasks.forecast.low_rank import mode_ranks
from tensoratoms.tasks.forecast.similarity import Roughness, smoothed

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
        (n_variables, width, length), roots = earlier.shape, np.sqrt(weights)[:, None]
        # Series were centred on all rows, so the sum of the earlier ones gives away that of the later.
        # A coupling with more predictors than rows would find that out, and seem to forecast pure noise.
        self.centre = earlier @ weights[:, None] / (weights.sum() or 1)
        earlier, later, size = earlier - self.centre, later - self.centre, min(width, length)
        self.spectrum = np.empty((n_variables, size))
        self.mixing, self.right = np.empty((n_variables, length, size)), np.empty((n_variables, size, width))

        def decompose(some: slice) -> None:
            rows = earlier[some].swapaxes(1, 2) * roots
            if width <= length:  # Whichever Gram matrix is smaller will do.
                self.spectrum[some], basis = np.linalg.eigh(rows.swapaxes(1, 2) @ rows)
                self.mixing[some], self.right[some] = roots * (rows @ basis), basis.swapaxes(1, 2)
            else:
                self.spectrum[some], basis = np.linalg.eigh(rows @ rows.swapaxes(1, 2))
                self.mixing[some], self.right[some] = roots * basis, basis.swapaxes(1, 2) @ rows

        parallel_map(decompose, spans(n_variables, width * length * size))
        self.later, self.projected, self.choices = later, products(self.right, later), choices

    def on(self, targets: np.ndarray, truth: np.ndarray) -> "Trial":
        return Trial(self, targets, truth)


class Trial:
    """Couplings that explain `targets`, scored on `truth`. `ridge` and `weight` are the best at full rank."""

    def __init__(self, trials: Trials, targets: np.ndarray, truth: np.ndarray) -> None:
        self._trials, self._truth, self._observed = trials, np.nan_to_num(truth), ~np.isnan(truth)
        self._left = products(np.nan_to_num(targets), trials.mixing)
        ridge, weight = (
            trials.choices.ridge,
            trials.choices.similarity_weight if trials.choices.roughness else 0,
        )

        def losses_at(ridge: float) -> dict[tuple[float, float], float]:
            expected = self._left @ (trials.projected / (trials.spectrum + ridge)[..., None])
            weights = _SIMILARITY_WEIGHTS if weight == "auto" else [weight]
            return {(ridge, each): self.loss(self._smooth(expected, each, -1)) for each in weights}

        losses = self._gathered(losses_at, list(_RIDGES) if ridge == "auto" else [ridge])
        self.ridge, self.weight = min(losses, key=losses.__getitem__)
        self.least_loss = min(losses.values())

    def loss(self, expected: Any) -> float:
        return float(np.sum((self._truth - expected) ** 2, where=self._observed))

    def predict(self, predictors: np.ndarray) -> np.ndarray:
        """The forecasts of the best coupling of full rank."""
        trials = self._trials
        scaled = (
            products(trials.right, predictors - trials.centre) / (trials.spectrum + self.ridge)[..., None]
        )
        return self._smooth(products(self._left, scaled), self.weight, -1)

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

        def losses_at(ridge: float) -> dict[tuple[Any, float], float]:
            forecasts = self._truncations(ridge, [mode_ranks(each, shape) or shape for each in ranks])
            return {
                (each, ridge): self.loss(expected) for each, expected in zip(ranks, forecasts, strict=True)
            }

        # A low rank shrinks too, so it may want less of the ridge.
        lessening = 10 ** np.array([1, 0.5, 0] if trials.choices.ridge == "auto" else [0])
        losses |= self._gathered(losses_at, list(self.ridge / lessening))
        return min(losses, key=losses.__getitem__)

    def _gathered(self, losses_at: Callable[[float], dict], ridges: list[float]) -> dict:
        """The losses at all these ridges, which a few threads share."""
        groups = spans(len(ridges), self._left.size * self._truth.shape[2], most=4)
        found = parallel_map(lambda some: [losses_at(ridge) for ridge in ridges[some]], groups)
        return {key: loss for group in found for losses in group for key, loss in losses.items()}

    def _smooth(self, values: np.ndarray, weight: float, exponent: float) -> np.ndarray:
        return smoothed(self._trials.choices.roughness, weight, exponent, values)

    def _truncations(self, ridge: float, sizes: list[tuple[int, ...]]) -> Iterator[np.ndarray]:
        """Yield the forecasts of the later rows by the solution's higher-order SVD, cut at each size.

        The tensor is never formed: each variable's slab is `left @ right`, and `right` has orthogonal rows.
        """
        right, most = self._trials.right, max(map(max, sizes))
        left = self._smooth(self._left / (self._trials.spectrum + ridge)[:, None], self.weight, -0.5)
        locations = _leading(np.hstack(list(left * np.linalg.norm(right, axis=2)[:, None])), most)
        slabs = (locations.T @ left) @ right
        flat = slabs.reshape(len(slabs), -1)
        variables = np.linalg.eigh(flat @ flat.T)[1][:, ::-1]
        lags = _leading(slabs.reshape(-1, slabs.shape[2]).T, most)
        core, later = np.tensordot(variables.T, slabs @ lags, 1), lags.T @ self._trials.later
        locations = self._smooth(locations, self.weight, -0.5)
        for first, middle, last in sizes:
            kept = np.tensordot(variables[:, :middle], core[:middle, :first, :last], 1)
            yield locations[:, :first] @ (kept @ later[:, :last])


def _leading(matrix: np.ndarray, rank: int) -> np.ndarray:
    """The leading left singular vectors: exact if they are short, and otherwise randomised."""
    if len(matrix) <= 2 * _RANKS[-1]:
        return np.linalg.eigh(matrix @ matrix.T)[1][:, ::-1][:, : min(rank, matrix.shape[1])]
    return randomized_svd(matrix.astype(np.float32), rank, n_iter=3, random_state=0)[0]
