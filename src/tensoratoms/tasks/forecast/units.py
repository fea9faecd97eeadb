"""The level, the scale and the plausible range of each series."""

from dataclasses import dataclass

import numpy as np


@dataclass
class Units:
    """Arrays of shape (variable, location, 1). All but `scale` are NaN for a series that was never read."""

    level: np.ndarray
    scale: np.ndarray
    lowest: np.ndarray
    highest: np.ndarray

    @classmethod
    def unknown(cls, n_variables: int, n_locations: int) -> "Units":
        level, lowest, highest = np.full((3, n_variables, n_locations, 1), np.nan)
        return cls(level, np.ones_like(level), lowest, highest)

    def including(self, readings: np.ndarray) -> "Units":
        """These units with wider ranges. A series keeps its level and scale from when it first varies."""
        lowest = np.fmin(self.lowest, np.fmin.reduce(readings, axis=-1, keepdims=True))
        highest = np.fmax(self.highest, np.fmax.reduce(readings, axis=-1, keepdims=True))
        level = np.where(
            np.isnan(self.level), np.clip(observed_mean(readings, -1), lowest, highest), self.level
        )
        wakes = (highest > lowest) & ~(self.highest > self.lowest)
        if not wakes.any():
            return Units(level, self.scale, lowest, highest)
        # Scaling by the range treats rare and common events alike, where the deviation inflates the rare.
        span = np.where(highest > lowest, highest - lowest, np.nan)
        spread = np.sqrt(observed_mean(observed_mean(((readings - level) / span) ** 2, -1), 1))
        scale = np.where(wakes, span * np.fmax(spread, 0.01), self.scale)
        typical = np.nan_to_num(observed_mean(np.where(highest > lowest, scale, np.nan), 1), nan=1)
        return Units(level, np.where(highest > lowest, scale, typical), lowest, highest)

    def before_each(self, readings: np.ndarray) -> "Units":
        """These units with a range for each row: what had been seen just before it."""
        lowest = np.fmin.accumulate(np.concatenate([self.lowest, readings], axis=-1), axis=-1)
        highest = np.fmax.accumulate(np.concatenate([self.highest, readings], axis=-1), axis=-1)
        return Units(self.level, self.scale, lowest[..., :-1], highest[..., :-1])

    def standardise(self, readings: np.ndarray) -> np.ndarray:
        return (readings - self.level) / self.scale

    def restore(self, standard: np.ndarray) -> np.ndarray:
        """Values in the series' own units, within their limits."""
        return np.clip(standard * self.scale + self.level, *self._limits())

    def standard_limits(self) -> tuple[np.ndarray, np.ndarray]:
        low, high = self._limits()
        return np.nan_to_num(self.standardise(low)), np.nan_to_num(self.standardise(high))

    def _limits(self) -> tuple[np.ndarray, np.ndarray]:
        """Three ranges beyond what was seen. A series whose lowest value is exactly zero is an amount."""
        margin = 3 * (self.highest - self.lowest)
        return np.where(self.lowest == 0, 0, self.lowest - margin), self.highest + margin


def observed_mean(values: np.ndarray, axis: int) -> np.ndarray:
    """The mean of what is not NaN, with the axis kept; NaN, and no warning, where nothing is."""
    counts = np.sum(~np.isnan(values), axis=axis, keepdims=True)
    return np.nansum(values, axis=axis, keepdims=True) / np.where(counts, counts, np.nan)


def held(readings: np.ndarray) -> np.ndarray:
    """Readings in which a gap keeps the last value before it, if there is one."""
    last_read = np.maximum.accumulate(np.where(np.isnan(readings), 0, np.arange(readings.shape[-1])), axis=-1)
    return np.take_along_axis(readings, last_read, axis=-1)
