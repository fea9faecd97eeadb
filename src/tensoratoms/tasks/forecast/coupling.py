"""The vector autoregression that explains what each series' own regression leaves.

Its tensor has shape (location, variable, lag and location), and is float32: it holds small corrections.
"""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from scipy.linalg import lapack

from tensoratoms.tasks.forecast.low_rank import LowRank
from tensoratoms.tasks.forecast.similarity import Roughness


def coupling_bytes(n_variables: int, n_locations: int, lags: int) -> float:
    """The most memory that a coupling of this size takes while it learns, scratch space included."""
    width = n_locations * lags
    return width * (4 * (n_variables + 2) * width + 24 * n_variables * n_locations)


@lru_cache(maxsize=4)
def _diagonal(width: int) -> np.ndarray:
    """Where the diagonal lies in a packed triangle."""
    marks, columns = np.zeros(width * (width + 1) // 2, np.float32), np.arange(width)
    marks[columns * (columns + 3) // 2] = 1
    return np.flatnonzero(lapack.stpttf(width, marks)[0])


def stacked(lagged: np.ndarray, lags: int) -> np.ndarray:
    """From (variable, location, lag, n), the predictors (variable, lag and location, n)."""
    return lagged[:, :, :lags].swapaxes(1, 2).reshape(len(lagged), -1, lagged.shape[-1])


@dataclass
class Coupling:
    """Sums over the rows so far, and the tensor that follows from them. `low_rank` is None at full rank.

    Each variable's `gram` is one triangle, in LAPACK's rectangular full packed format.
    """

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
        gram, cross = (
            np.zeros((n_variables, width * (width + 1) // 2)),
            np.zeros((n_variables, n_locations, width)),
        )
        return cls(gram, cross, np.zeros((n_locations, n_variables, width), np.float32), **settings)

    def predict(self, predictors: np.ndarray) -> np.ndarray:
        return self.tensor.swapaxes(0, 1) @ predictors.astype(np.float32)

    def add(self, predictors: np.ndarray, residuals: np.ndarray, weights: np.ndarray, decay: float) -> None:
        """Fade the sums by `decay`, then add rows. A residual that is missing counts as zero."""
        roots, (_, width, length) = np.sqrt(weights), predictors.shape
        for variable, (gram, cross) in enumerate(zip(self.gram, self.cross, strict=True)):
            rows = predictors[variable] * roots
            gram[:] = lapack.dsfrk(width, length, 1.0, rows.T, decay, gram, trans="T", overwrite_c=True)
            cross *= decay
            cross += (np.nan_to_num(residuals[variable]) * roots) @ rows.T

    def solve(self, afresh: bool = False) -> None:
        """Solve the ridge problem and lower its rank, both in the metric H^T H = I + weight * Laplacian."""
        width = self.tensor.shape[2]
        for variable, (gram, cross) in enumerate(zip(self.gram, self.cross, strict=True)):
            system = gram.copy()
            # The floor keeps the system positive definite in spite of rounding.
            system[_diagonal(width)] += max(self.ridge, 1e-10 * system[_diagonal(width)].max())
            factor, _ = lapack.dpftrf(width, system, overwrite_a=True)
            self.tensor[:, variable] = lapack.dpftrs(width, factor, cross.T)[0].T
        self._undo_metric()  # H W regresses the targets H^-T x.
        if self.low_rank is not None:
            self.tensor = np.ascontiguousarray(self.low_rank.project(self.tensor, afresh), np.float32)
        self._undo_metric()

    def _undo_metric(self) -> None:
        if self.roughness is not None:
            for matrix in self.tensor.swapaxes(0, 1):
                matrix[...] = self.roughness.power(self.similarity_weight, -0.5, matrix)

    def content(self) -> dict[str, Any]:
        return vars(self) | {
            "low_rank": self.low_rank and self.low_rank.content(),
            "roughness": self.roughness and vars(self.roughness),
        }

    @classmethod
    def from_content(cls, content: dict[str, Any]) -> "Coupling":
        low_rank, roughness = content["low_rank"], content["roughness"]
        parts: dict[str, Any] = {
            "low_rank": low_rank and LowRank.from_content(low_rank),
            "roughness": roughness and Roughness(**roughness),
        }
        return cls(**content | parts)
