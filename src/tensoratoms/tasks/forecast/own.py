"""One small regression per series, each drawn toward the regression that its variable shares."""

from dataclasses import dataclass

import numpy as np

# Penalties, as in `solve_own`, in units of the noise's variance. They are searched in steps of ten. The least
# are what a few rows need in order not to be fitted by an explosive recursion.
_LEAST, _START, _MOST = np.array([3.0, 30, 10, 30]), np.array([3.0, 300, 100, 3000]), 1e7
_TINY = 1e-6
_TUNED_SERIES = 384


@dataclass
class OwnSums:
    """Per series, the sums of `terms terms^T` and of `terms * target` over its observed rows."""

    gram: np.ndarray
    cross: np.ndarray

    @classmethod
    def zeros(cls, n_variables: int, n_locations: int, n_terms: int) -> "OwnSums":
        shape = (n_variables, n_locations, n_terms)
        return cls(np.zeros((*shape, n_terms)), np.zeros(shape))

    def at(self, places: slice) -> "OwnSums":
        """A view of some locations."""
        return OwnSums(self.gram[:, places], self.cross[:, places])

    def add(self, terms: np.ndarray, targets: np.ndarray, weights: np.ndarray, decay: float) -> None:
        """Fade the sums by `decay`, then add rows. `targets` is NaN where nothing was read."""
        weighted = terms * (weights * ~np.isnan(targets))[:, :, None]
        if decay != 1:
            self.gram *= decay
            self.cross *= decay
        self.gram += weighted @ terms.swapaxes(2, 3)
        self.cross += (weighted @ np.nan_to_num(targets)[..., None])[..., 0]


def solve_own(sums: OwnSums, penalties: np.ndarray, n_core: int, chosen: slice = slice(None)) -> np.ndarray:
    """The coefficients of the `chosen` locations.

    The four `penalties` pull the shared core terms and further terms toward zero, and a series' core terms
    and further terms toward the shared ones.
    """
    places = np.arange(sums.cross.shape[-1])
    core = places < n_core
    # After the constant, a core term's place is its lag, and older readings are expected to matter less.
    toward_zero = np.where(core, penalties[0] * np.maximum(places, 0.1) ** 2, penalties[1])
    toward_shared = np.where(core, penalties[2], penalties[3])
    toward_shared[0] = penalties[0]  # Levels drift apart, however alike the series are otherwise.
    shared = _ridge(sums.gram.sum(axis=1), sums.cross.sum(axis=1), toward_zero)[:, None]
    return _ridge(sums.gram[:, chosen], sums.cross[:, chosen] + toward_shared * shared, toward_shared)


def plain_autoregression(sums: OwnSums, n_core: int) -> np.ndarray:
    """The coefficients of least squares on each series' core terms alone."""
    coefficients = np.zeros_like(sums.cross)
    coefficients[..., :n_core] = _ridge(
        sums.gram[..., :n_core, :n_core], sums.cross[..., :n_core], np.array(_TINY)
    )
    return coefficients


def _ridge(gram: np.ndarray, cross: np.ndarray, penalty: np.ndarray) -> np.ndarray:
    return np.linalg.solve(gram + penalty[..., None] * np.eye(gram.shape[-1]), cross[..., None])[..., 0]


def tune_own(earlier: OwnSums, later: OwnSums, n_core: int, noise: float) -> np.ndarray:
    """The penalties with which the `earlier` rows best predict the `later`, by a search along each."""
    n_variables, n_locations, _ = earlier.cross.shape
    chosen = slice(None, None, 1 + n_variables * n_locations // _TUNED_SERIES)
    gram, cross = later.gram[:, chosen], later.cross[:, chosen]
    known: dict[tuple[float, ...], float] = {}

    def loss(trial: np.ndarray) -> float:
        if tuple(trial) not in known:
            weights = solve_own(earlier, max(noise, _TINY) * trial, n_core, chosen)
            known[tuple(trial)] = float(np.sum(weights * ((gram @ weights[..., None])[..., 0] - 2 * cross)))
        return known[tuple(trial)]

    best = _START
    for direction in 2 * [*np.eye(4)[:0:-1], *-np.eye(4)[:0:-1]]:
        while loss(trial := np.clip(best * 10**direction, _LEAST, _MOST)) < loss(best) - 1e-9:
            best = trial
    return max(noise, _TINY) * best
