"""Sparse, nonnegative or gappy codes on a Tucker dictionary, without forming it.

The dictionary is a Kronecker product, so the factors' own SVDs diagonalise it, and an exact ADMM step
costs two chains of mode products. Missing entries add a second split, on the reconstruction.
"""

from collections.abc import Sequence
from functools import reduce
from math import prod
from typing import Any

import numpy as np

from tensoratoms.kernels.gaps import known_by_row
from tensoratoms.kernels.plans import chain_plan, pack
from tensoratoms.kernels.products import multiply_rows, plan_work
from tensoratoms.kernels.rows import frozen, row_energies
from tensoratoms.kernels.simd import lanes_of
from tensoratoms.kernels.threads import parallel_map, spans
from tensoratoms.kernels.workspace import aligned_zeros
from tensoratoms.solvers.admm_kernel import iterate, work_size

TOLERANCE = 1e-3
# Larger samples fill the vectors alone, and a tile of them would not fit in the cache.
_MOST_ENTRIES_FOR_LANES = 4096
_MOST_STEPS = 2000
# Measured on photos and cubes at many penalties: the best over-relaxation, and the squared size of a step,
# as a share of the objective, at which the true gap is about a third of the tolerance.
_RELAXATION, _STEP_SHARE = 1.8, 0.015


class KroneckerCoder:
    """Minimises `|X - G x A|^2 / 2 + penalty |G|_1` over cores `G`, which are >= 0 if `positive`."""

    def __init__(self, factors: Sequence[np.ndarray], penalty: float, positive: bool, tol: float) -> None:
        self.penalty, self.positive, self.tol = penalty, positive, tol
        self.shape, self.ranks = (tuple(factor.shape[side] for factor in factors) for side in (0, 1))
        parts = [np.linalg.svd(factor, full_matrices=False) for factor in factors]
        self.left, self.right = [part.U for part in parts], [part.Vh for part in parts]
        self.inner = tuple(len(part.S) for part in parts)
        self.spectrum = reduce(np.multiply.outer, [part.S for part in parts]).ravel()
        # The geometric mean of the Gram matrix's eigenvalues, and the mean squared norm of an atom.
        self.typical = prod(np.exp(2 * np.log(np.maximum(p.S, 1e-3 * p.S[0] + 1e-30)).mean()) for p in parts)
        self.atom_energy = max(float(self.spectrum @ self.spectrum) / prod(self.ranks), 1e-30)

    def project(self, data: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """What `solve` needs of the flat samples `data[rows]`, and their sums of squares."""
        projections, energy = multiply_rows(data, rows, self.shape, [left.T for left in self.left])
        return projections.reshape(len(rows), len(self.spectrum)), energy

    def solve(self, projections: np.ndarray, energy: np.ndarray) -> np.ndarray:
        """Flat cores of complete samples."""
        inside = row_energies(projections)
        rho = self._step_parameter(energy / prod(self.shape))
        return self._run(projections, energy, np.maximum(energy - inside, 0), rho, None, None)

    def solve_gappy(self, samples: np.ndarray, prior: np.ndarray | None) -> np.ndarray:
        """Flat cores of flat samples with NaN. `prior` adds `sum(prior * G^2) / 2` to the objective."""
        energy, count = known_by_row(samples)
        share = np.maximum(count, 1) / samples.shape[1]
        rho = self._step_parameter(energy / np.maximum(count, 1)) * share * (3 if self.penalty else 1)
        return self._run(samples, energy, 0 * energy, rho, share * 0.4, prior)

    def _step_parameter(self, mean_square: np.ndarray) -> np.ndarray:
        if self.penalty == 0:
            return np.full(len(mean_square), self.typical)
        # A stronger penalty leaves fewer atoms, whose own Gram matrix is better conditioned.
        strength = self.penalty / np.sqrt(self.atom_energy * mean_square + 1e-300)
        rho = self.atom_energy * np.minimum(strength, 2.0) ** 0.75
        return np.maximum(rho, self.typical) if self.inner == self.ranks else rho

    def _run(
        self,
        data: np.ndarray,
        energy: np.ndarray,
        rest: np.ndarray,
        rho: np.ndarray,
        data_rho: Any,
        prior: Any,
    ) -> np.ndarray:
        dtype, gappy = data.dtype, data_rho is not None
        atoms, entries = prod(self.ranks), prod(self.shape) if gappy else 0
        lanes = lanes_of(dtype) if max(atoms, entries) <= _MOST_ENTRIES_FOR_LANES else 1
        sides = [(self.ranks, self.right), (self.inner, [right.T for right in self.right])]
        if gappy:
            sides += [(self.shape, [left.T for left in self.left]), (self.inner, self.left)]
        plans = [chain_plan(shape, tuple(map(len, matrices)), lanes) for shape, matrices in sides]
        steps = np.stack([plan.steps for plan in plans])
        packed = [pack(matrices, dtype) for _, matrices in sides]
        offsets = np.cumsum([0, *map(len, packed)])
        steps[:, :, 6] += offsets[:-1, None]
        matrices = np.concatenate(packed)
        # Samples are solved at unit norm, so neither their size nor their type's range matters.
        norm = np.sqrt(np.where(energy > 0, energy, 1.0))
        floor = 1e4 * np.finfo(dtype).eps ** 2 / self.tol + 1e-6 * self.tol
        settings = np.column_stack(
            [norm, rho, data_rho if gappy else np.ones_like(rho), self.penalty / norm, rest / norm**2 + floor]
        )
        prior = np.zeros(atoms) if prior is None else prior
        cores = np.empty((len(data), atoms), dtype)
        size = work_size(atoms, len(self.spectrum), entries, lanes) + max(plan.work for plan in plans)
        rules = (
            self.positive,
            self.tol * _STEP_SHARE,
            _MOST_STEPS + int(1 / self.tol),
            _RELAXATION,
        )

        def run(span: slice) -> None:
            problem = (
                frozen(data[span]),
                settings[span],
                self.spectrum,
                prior,
                steps,
                matrices,
                lanes,
                rules,
            )
            iterate(*problem, cores[span], np.empty((2, lanes), np.intp), aligned_zeros(size, dtype))

        work_each = 30 * sum(map(plan_work, plans)) / lanes
        tasks = max(min(2, len(data) // (2 * lanes)), len(data) // (24 * lanes))
        parallel_map(run, spans(len(data), work_each, lanes, tasks))
        return cores
