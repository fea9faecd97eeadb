"""The vector autoregression that explains what each series' own regression leaves.

Its tensor has shape (location, variable, lag and location), and is float32: it holds small corrections.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from tensoratoms.kernels.threads import parallel_map
from tensoratoms.tasks.forecast.low_rank import LowRank
from tensoratoms.tasks.forecast.similarity import Roughness

# Variables are solved side by side while their scratch matrices fit in this.
_SCRATCH_BYTES = 1e9


def _scratch_bytes(n_locations: int, width: int) -> int:
    return 8 * width * (width + 2 * n_locations)


def coupling_bytes(n_variables: int, n_locations: int, lags: int) -> float:
    """The most memory that a coupling of this size takes while it learns."""
    width = n_locations * lags
    kept = n_variables * width * (8 * width + 16 * n_locations)
    return kept + min(
        n_variables * _scratch_bytes(n_locations, width),
        max(_SCRATCH_BYTES, _scratch_bytes(n_locations, width)),
    )


def stacked(lagged: np.ndarray, lags: int) -> np.ndarray:
    """From (variable, location, lag, n), the predictors (variable, lag and location, n)."""
    return lagged[:, :, :lags].swapaxes(1, 2).reshape(len(lagged), -1, lagged.shape[-1])


@dataclass
class Coupling:
    """Sums over the rows so far, and the tensor that follows from them. `low_rank` is None at full rank."""

    gram: np.ndarray
    cross: np.ndarray
    tensor: np.ndarray
    ridge: float
    low_rank: LowRank | None
    roughness: Roughness | None
    similarity_weight: float

    @classmethod
    def zeros(cls, n_variables: int, n_locations: int, lags: int, **settings: Any) -> "Coupling":
        width = n_locations * lags
        gram, cross = np.zeros((n_variables, width, width)), np.zeros((n_variables, n_locations, width))
        return cls(gram, cross, np.zeros((n_locations, n_variables, width), np.float32), **settings)

    def predict(self, predictors: np.ndarray) -> np.ndarray:
        return self.tensor.swapaxes(0, 1) @ predictors.astype(np.float32)

    def add(self, predictors: np.ndarray, residuals: np.ndarray, weights: np.ndarray, decay: float) -> None:
        """Fade the sums by `decay`, then add rows. A residual that is missing counts as zero."""
        roots = np.sqrt(weights)

        def add_variable(variable: int) -> None:
            rows = predictors[variable] * roots
            for total, left in ((self.gram, rows), (self.cross, np.nan_to_num(residuals[variable]) * roots)):
                if decay != 1:
                    total[variable] *= decay
                total[variable] += left @ rows.T

        self._for_each_variable(add_variable)

    def solve(self, afresh: bool = False) -> None:
        """Solve the ridge problem and lower its rank, both in the metric H^T H = I + weight * Laplacian."""

        def solve_variable(variable: int) -> None:
            system = self.gram[variable].copy()
            system.flat[:: len(system) + 1] += self.ridge
            factor = cho_factor(system.T, overwrite_a=True, check_finite=False)
            self.tensor[:, variable] = cho_solve(factor, self.cross[variable].T, check_finite=False).T

        self._for_each_variable(solve_variable)
        self._undo_metric()  # H W regresses the targets H^-T x.
        if self.low_rank is not None:
            self.tensor = np.ascontiguousarray(self.low_rank.project(self.tensor, afresh), np.float32)
        self._undo_metric()

    def _undo_metric(self) -> None:
        if self.roughness is not None:
            for matrix in self.tensor.swapaxes(0, 1):
                matrix[...] = self.roughness.power(self.similarity_weight, -0.5, matrix)

    def _for_each_variable(self, action: Any) -> None:
        n_variables, n_locations, width = self.cross.shape
        at_once = int(np.clip(_SCRATCH_BYTES // _scratch_bytes(n_locations, width), 1, n_variables))
        at_once = 1 if width < 64 else at_once  # Too little work to hand over.
        parallel_map(
            lambda first: [action(one) for one in range(first, n_variables, at_once)], range(at_once)
        )

    def content(self) -> dict[str, Any]:
        return vars(self) | {
            "low_rank": self.low_rank and self.low_rank.content(),
            "roughness": self.roughness and vars(self.roughness),
        }

    @classmethod
    def from_content(cls, content: dict[str, Any]) -> "Coupling":
        low_rank, roughness = content["low_rank"], content["roughness"]
        parts = {
            "low_rank": low_rank and LowRank.from_content(low_rank),
            "roughness": roughness and Roughness(**roughness),
        }
        return cls(**content | parts)
