"""Unpenalised Tucker codes: a projection, or ADMM where samples have gaps."""

from collections.abc import Sequence
from functools import cached_property
from math import prod

import numpy as np

from tensoratoms.kernels.products import multiply_rows
from tensoratoms.solvers.admm import KroneckerCoder


class ProjectionCoder:
    """Minimises `|X - G x A|^2`, with the shortest `G` if there are several."""

    def __init__(self, factors: Sequence[np.ndarray], orthonormal: bool, tol: float) -> None:
        self.factors, self.tol = factors, tol
        self.inverses = [factor.T if orthonormal else np.linalg.pinv(factor, 1e-10) for factor in factors]

    def project(self, data: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        cores, energy = multiply_rows(data, rows, tuple(map(len, self.factors)), self.inverses)
        return cores.reshape(len(rows), prod(cores.shape[1:])), energy

    def solve(self, projections: np.ndarray, energy: np.ndarray) -> np.ndarray:
        return projections

    def solve_gappy(self, samples: np.ndarray, prior: np.ndarray | None) -> np.ndarray:
        return self._iterative.solve_gappy(samples, prior)

    @cached_property
    def _iterative(self) -> KroneckerCoder:
        return KroneckerCoder(self.factors, 0.0, False, self.tol)
