"""One view of a fitted model or a decomposition, from which its atoms and factors are drawn."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from tensoratoms.report.pictures import (
    MOST_PIXELS,
    Picture,
    color_axis,
    image_axes,
    picture_of,
    shrink,
    span_of,
)
from tensoratoms.sources.base import Axis, default_axes


@dataclass(frozen=True, eq=False)
class Dictionary:
    """Rank-one atoms, each the outer product of one column of every factor.

    `usage` has the shape of a code: one axis for CP, one per mode for Tucker.
    `mode_axes` lists, for each factor, which of `axes` (of sizes `shape`) it spans.
    """

    factors: Sequence[np.ndarray]
    usage: np.ndarray
    shape: tuple[int, ...]
    axes: tuple[Axis, ...]
    mode_axes: tuple[tuple[int, ...], ...]

    @classmethod
    def of_model(cls, model: Any) -> "Dictionary":
        """Read a fitted estimator."""
        if not isinstance(model, BaseEstimator) or not hasattr(model, "atoms"):
            raise ValueError(f"Expected a fitted OnlineTucker or OnlineCP; got a {type(model).__name__}.")
        check_is_fitted(model)
        usage = np.reshape(model.usage_, model.code_shape_)
        factors = list(model.factors_)
        for mode, rows in enumerate(model.unobserved_):
            if len(rows):
                factors[mode] = factors[mode].copy()
                factors[mode][rows] = np.nan
        return cls(factors, usage, model.sample_shape_, model.axes_, model.mode_axes_)

    @classmethod
    def of(cls, result: Any) -> "Dictionary":
        """Read a fitted estimator, a `(weights, factors)` pair or a `(core, factors)` pair."""
        if isinstance(result, BaseEstimator):
            return cls.of_model(result)
        try:
            weights, factors = result
            factors = [np.asarray(factor, float) for factor in factors]
            shape, ranks = zip(*(factor.shape for factor in factors), strict=True)
            weights = np.ones(ranks[0]) if weights is None else np.asarray(weights, float)
            if weights.shape != ranks and {weights.shape} != {(rank,) for rank in ranks}:
                raise ValueError(f"weights of shape {weights.shape} do not go with ranks {ranks}")
        except (TypeError, ValueError) as error:
            raise ValueError(
                "Expected a fitted OnlineTucker or OnlineCP, or the pair that ta.cp or ta.tucker returns; "
                f"got {type(result).__name__}."
            ) from error
        energies = [np.square(factor).sum(axis=0) for factor in factors]
        usage = weights**2 * reduce(np.multiply if weights.ndim == 1 else np.multiply.outer, energies)
        modes = tuple((mode,) for mode in range(len(shape)))
        return cls(factors, usage, shape, default_axes(len(shape))[1:], modes)

    @cached_property
    def signed(self) -> tuple[bool, ...]:
        """Whether each factor has negative entries."""
        return tuple(bool((factor < 0).any()) for factor in self.factors)

    def choose(self, indices: Any, most: int) -> np.ndarray:
        """The atoms that were asked for or, for None, the `most` with the highest usage."""
        if indices is None:
            if most < 1:
                raise ValueError(f"At least one atom must be shown; got {most}.")
            return np.argsort(-self.usage.ravel(), kind="stable")[:most]
        chosen = np.atleast_1d(indices)
        if chosen.dtype.kind not in "iu" or chosen.ndim > 1 or not chosen.size:
            raise ValueError(f"indices must be one or more atom numbers; got {indices!r}.")
        if chosen.min() < -self.usage.size or chosen.max() >= self.usage.size:
            raise ValueError(f"The atoms are numbered 0 to {self.usage.size - 1}; got {indices!r}.")
        return chosen % self.usage.size

    def choose_columns(self, mode: int, most: int) -> np.ndarray:
        """The `most` columns of a factor with the highest usage, in their own order."""
        others = tuple(axis for axis in range(self.usage.ndim) if axis != mode and self.usage.ndim > 1)
        return np.sort(np.argsort(-self.usage.sum(axis=others), kind="stable")[:most])

    def columns_of(self, atom: int) -> tuple[int, ...]:
        """Which column of each factor an atom is made of."""
        if self.usage.ndim == 1:
            return (int(atom),) * len(self.factors)
        return tuple(int(column) for column in np.unravel_index(atom, self.usage.shape))

    def column_picture(self, mode: int, column: int) -> Picture:
        """One column of one factor."""
        values = self._column(mode, column)
        axes = [self._named_axes[axis] for axis in self.mode_axes[mode]]
        return picture_of(values, axes, span_of(values, self.signed[mode]))

    def atom_pictures(self, atom: int) -> list[Picture]:
        """An atom as one image of any spatial and colour modes, and a picture for each other mode."""
        columns = self.columns_of(atom)
        joined = self._image_modes
        pictures = [self._joined_picture(joined, columns)] if joined else []
        rest = [mode for mode, factor in enumerate(self.factors) if mode not in joined and len(factor) > 1]
        pictures += [self.column_picture(mode, columns[mode]) for mode in rest]
        return pictures or [self.column_picture(0, columns[0])]

    @cached_property
    def _named_axes(self) -> list[Axis]:
        """The axes, with an unlabelled colour axis marked, so that it is known when seen alone."""
        color = color_axis(self.axes, self.shape)
        return [Axis(axis.name, "color") if index == color else axis for index, axis in enumerate(self.axes)]

    @cached_property
    def _image_modes(self) -> list[int]:
        spatial = image_axes(self.axes, self.shape)
        wanted = {*spatial, color_axis(self.axes, self.shape)} if spatial else set()
        modes = [mode for mode, axes in enumerate(self.mode_axes) if wanted.intersection(axes)]
        return modes if len(modes) > 1 else []

    def _column(self, mode: int, column: int) -> np.ndarray:
        return self.factors[mode][:, column].reshape([self.shape[axis] for axis in self.mode_axes[mode]])

    def _joined_picture(self, modes: list[int], columns: tuple[int, ...]) -> Picture:
        # Shrinking commutes with the outer product, so a large atom is never formed in full.
        spatial = image_axes(self.axes, self.shape)
        step = -(-sorted(self.shape[axis] for axis in spatial)[-2] // MOST_PIXELS)
        parts = []
        for mode in modes:
            along = [place for place, axis in enumerate(self.mode_axes[mode]) if axis in spatial]
            parts.append(shrink(self._column(mode, columns[mode]), along, step))
        order = [axis for mode in modes for axis in self.mode_axes[mode]]
        values = reduce(np.multiply.outer, parts).transpose(np.argsort(order))
        signed = any(self.signed[mode] for mode in modes)
        return picture_of(values, [self._named_axes[axis] for axis in sorted(order)], span_of(values, signed))
