"""A model's factors, and their update from statistics under its constraints."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from math import prod
from typing import Any

import numpy as np

from tensoratoms.models.form import Form
from tensoratoms.models.statistics import Statistics, change_basis
from tensoratoms.solvers.factor import column_norms, divide_columns, polar, update_factor


class Factors(ABC):
    """They never change: an update gives new arrays. Statistics were multiplied in the type `dtype`."""

    def __init__(self, form: Form, factors: Sequence[np.ndarray], dtype: Any) -> None:
        self.form, self.factors, self.dtype = form, list(factors), np.dtype(dtype)
        self.shape = tuple(map(len, factors))
        self.factor_damping = 1e-7 if self.dtype.itemsize == 4 else 1e-13

    @cached_property
    def grams(self) -> list[np.ndarray]:
        return [factor.T @ factor for factor in self.factors]

    @abstractmethod
    def rescale(self, stats: Statistics, mode: int, scales: np.ndarray) -> None:
        """Adjust the model's own statistics when the columns of one factor have been divided by `scales`."""

    @abstractmethod
    def balancing(self, norms: list[np.ndarray]) -> list[np.ndarray]:
        """Column scales that leave every atom as it is, and minimise the ridge, from the columns' norms."""

    def atom_gram(self) -> np.ndarray:
        """The Gram matrix of atoms that own their column in every mode, as CP's do."""
        return prod(self.grams[1:], start=self.grams[0])

    def visible(self, factor: np.ndarray, mode: int) -> np.ndarray:
        """A factor in the coordinates of the samples."""
        return factor

    def whole(self, factor: np.ndarray, mode: int) -> np.ndarray:
        """The way back from `visible`."""
        return factor

    def spans_only(self, mode: int) -> bool:
        """Whether only the span of a factor matters, so that it is kept orthonormal at no loss."""
        return False

    def matched(self, old: Statistics, new: Statistics) -> Statistics:
        """Running statistics in the form of a new batch's, so that no costly part outlives its use."""
        return old

    def gram(self, stats: Statistics, factors: list[np.ndarray], mode: int) -> np.ndarray:
        """`Q` of one mode: `(J, J)`, or `(I, J, J)` after samples with gaps."""
        if (gram := stats.get(f"gram {mode}")) is None:
            gram = np.zeros((self.form.ranks[mode],) * 2)
        return gram + stats[f"rows {mode}"] if f"rows {mode}" in stats else gram

    def cross(self, stats: Statistics, factors: list[np.ndarray], mode: int) -> np.ndarray:
        """`P` of one mode."""
        return stats[f"cross {mode}"] if f"cross {mode}" in stats else np.zeros(factors[mode].shape)

    def updated(self, stats: Statistics, radius: float, ridge: float, sweeps: int = 1) -> list[np.ndarray]:
        """Factors that lower the surrogate. `stats`, per sample, is changed to match their new scales."""
        form, factors = self.form, list(self.factors)
        sweeps = sweeps if "atoms" in stats and len(form.learned) > 1 else 1
        for mode in form.learned * sweeps:
            factors[mode] = self.updated_factor(stats, factors, mode, radius / sweeps, ridge)
        self._fix_scales(stats, factors, ridge)
        return factors

    def updated_factor(
        self, stats: Statistics, factors: list[np.ndarray], mode: int, radius: float, ridge: float
    ) -> np.ndarray:
        form = self.form
        cross, gram = self.cross(stats, factors, mode), self.gram(stats, factors, mode)
        constraint = None if gram.ndim == 3 and self.spans_only(mode) else form.constraints[mode]
        gram = gram + ridge * np.eye(form.ranks[mode]) if ridge else gram
        return update_factor(
            factors[mode],
            cross,
            gram,
            constraint,
            unit=form.penalized and not ridge,
            sparsity=form.sparsity[mode],
            radius=radius,
            damping=self.factor_damping,
        )

    def _fix_scales(self, stats: Statistics, factors: list[np.ndarray], ridge: float) -> None:
        """Make atoms unit-norm, or balance the factors under a ridge, without changing the fit."""
        modes = [mode for mode in self.form.learned if self.form.constraints[mode] != "orthogonal"]
        if not self.form.penalized:
            for mode in self.form.learned:
                if self.spans_only(mode):
                    if mode in modes or f"rows {mode}" in stats:
                        old, factors[mode] = factors[mode], polar(factors[mode])
                        change_basis(stats, mode, factors[mode].T @ old)
                elif mode in modes:
                    self._divide(stats, factors, mode, None)
        elif ridge and modes:
            norms = [column_norms(factors[mode]) for mode in modes]
            balanced = self.balancing(norms)
            # Larger factors need smaller codes. Alternating would take hundreds of steps to trade them off.
            paid = ridge * sum(
                np.sum((each / scales) ** 2) for each, scales in zip(norms, balanced, strict=True)
            )
            spent = len(modes) * stats.totals.penalty
            growth = (spent / paid) ** (1 / (len(modes) + 2)) if spent and paid else 1.0
            for mode, scales in zip(modes, balanced, strict=True):
                self._divide(stats, factors, mode, scales / growth)
            stats["totals"][5] /= growth ** len(modes)

    def _divide(
        self, stats: Statistics, factors: list[np.ndarray], mode: int, scales: np.ndarray | None
    ) -> None:
        """Divide a new factor's columns by `scales`, or by their norms."""
        scales = divide_columns(factors[mode], self.factors[mode], scales)
        change_basis(stats, mode, scales)
        self.rescale(stats, mode, scales)

    def feasible(self, factors: list[np.ndarray]) -> list[np.ndarray]:
        """The nearest factors that keep the constraints. A column that vanishes is taken from ours."""
        result = list(factors)
        for mode in self.form.learned:
            factor, constraint = factors[mode], self.form.constraints[mode]
            if constraint == "orthogonal" or self.spans_only(mode):
                result[mode] = polar(factor)
                continue
            result[mode] = np.maximum(factor, 0, order="C") if constraint == "nonnegative" else factor.copy()
            alive = np.where(result[mode].any(axis=0), 1.0, 0.0) if self.form.ridge else None
            divide_columns(result[mode], self.factors[mode], alive)
        return result
