"""The vector autoregression that explains what each series' own regression leaves.

Its tensor has shape (location, variable, lag and location), and is float32: it holds small corrections.
"""

from dataclasses import dataclass, fields
from functools import partial
from typing import Any

import numpy as np

from tensoratoms.kernels.threads import parallel_map, spans
from tensoratoms.tasks.forecast.low_rank import LowRank
from tensoratoms.tasks.forecast.ridge import MOST_AT_ONCE, Rows, Sums, for_each_variable
from tensoratoms.tasks.forecast.similarity import Roughness, smoothed


def coupling_bytes(n_variables: int, n_locations: int, lags: int) -> float:
    """The most memory that a coupling of this size takes while it learns, scratch space included."""
    width = n_locations * lags
    sums, tensor = width * (4 * width + 8 * n_locations), 4 * width * n_locations
    return (n_variables + min(n_variables, MOST_AT_ONCE)) * sums + 3 * n_variables * tensor


def products(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """`left @ right` for two stacks of matrices, one per variable, on the pool."""
    result = np.empty((*left.shape[:2], right.shape[2]), np.result_type(left, right))
    # A product with a few columns costs what it takes to read the other matrix.
    parts = spans(left.shape[1], len(left) * left.shape[2] * max(right.shape[2], 8), multiple=64)
    parallel_map(lambda rows: np.matmul(left[:, rows], right, out=result[:, rows]), parts)
    return result


@dataclass
class Coupling:
    """What is `known` of the rows so far, and the tensor that follows. `low_rank` is None at full rank."""

    known: Rows | Sums
    tensor: np.ndarray
    ridge: float
    low_rank: LowRank | None
    roughness: Roughness | None
    similarity_weight: float

    @classmethod
    def zeros(cls, n_variables: int, n_locations: int, lags: int, **settings: Any) -> "Coupling":
        width = n_locations * lags
        known = Rows(np.empty((n_variables, width, 0)), np.empty((n_variables, n_locations, 0)))
        return cls(known, np.zeros((n_locations, n_variables, width), np.float32), **settings)

    def predict(self, predictors: np.ndarray) -> np.ndarray:
        return products(self.tensor.swapaxes(0, 1), predictors.astype(np.float32))

    def add(self, predictors: np.ndarray, residuals: np.ndarray, weights: np.ndarray, decay: float) -> None:
        """Fade what is known by `decay`, then add rows. A residual that is missing counts as zero."""
        roots = np.sqrt(weights)
        self.known = self.known.added(predictors * roots, np.nan_to_num(residuals) * roots, decay)

    def solve(self, afresh: bool = False) -> None:
        """Solve the ridge problem and lower its rank, both in the metric H^T H = I + weight * Laplacian."""
        n_locations, n_variables, width = self.tensor.shape
        # H W regresses the targets H^-T x. At full rank, H is undone in the same product.
        exponent = -1 if self.low_rank is None else -0.5
        mix = partial(smoothed, self.roughness, self.similarity_weight, exponent)

        def solve_one(variable: int) -> None:
            self.known.solve(variable, self.ridge, mix, self.tensor[:, variable])

        for_each_variable(solve_one, n_variables, n_locations * width * width)
        if self.low_rank is not None:
            self.tensor = np.ascontiguousarray(self.low_rank.project(self.tensor, mix, afresh), np.float32)

    def content(self) -> dict[str, Any]:
        own = {name: value for name, value in vars(self).items() if name != "known"}
        parts = {
            "low_rank": self.low_rank and self.low_rank.content(),
            "roughness": self.roughness and vars(self.roughness),
        }
        return vars(self.known) | own | parts

    @classmethod
    def from_content(cls, content: dict[str, Any]) -> "Coupling":
        kind = Sums if "gram" in content else Rows
        low_rank, roughness = content["low_rank"], content["roughness"]
        return cls(
            kind(*(content[field.name] for field in fields(kind))),
            content["tensor"],
            content["ridge"],
            low_rank and LowRank.from_content(low_rank),
            roughness and Roughness(**roughness),
            content["similarity_weight"],
        )
