"""The state of a forecaster, and how it predicts and learns. Readings here are standardised."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tensoratoms.tasks.forecast.coupling import Coupling, stacked
from tensoratoms.tasks.forecast.own import OwnSums, solve_own
from tensoratoms.tasks.forecast.terms import Terms
from tensoratoms.tasks.forecast.units import Units

# Rows are handled in blocks whose lags and terms hold about this many numbers.
BLOCK_VALUES = 8_000_000


@dataclass
class Model:
    """`recent` holds the last `terms.depth` rows with their gaps filled, `was_read` which were no gaps,
    and `errors` the last one-step errors.

    A `past` is `recent` followed by newer filled rows: its column `depth + k` is the row `n_rows + k`.
    """

    terms: Terms
    units: Units
    sums: OwnSums
    penalties: np.ndarray
    coefficients: np.ndarray
    coupling: Coupling | None
    recent: np.ndarray
    was_read: np.ndarray
    errors: np.ndarray
    n_rows: int
    warm_up: int
    decay: float

    def blocks(
        self, past: np.ndarray, start: int = 0, stop: int | None = None
    ) -> Iterator[tuple[slice, np.ndarray]]:
        """Yield runs of the newer rows of `past`, with their (variable, location, used lag, n) readings."""
        depth, size = self.terms.depth, self.block_length()
        stop = past.shape[-1] - depth if stop is None else stop
        for first in range(start, stop, size):
            rows = slice(first, min(first + size, stop))
            windows = sliding_window_view(past[..., first : depth + rows.stop], rows.stop - first, axis=-1)
            yield rows, windows[:, :, depth - self.terms.used]

    def block_length(self) -> int:
        n_series = self.recent[..., 0].size
        return max(8, BLOCK_VALUES // (n_series * len(self.terms.used) + self.coefficients.size))

    def terms_of(self, rows: slice, lagged: np.ndarray) -> np.ndarray:
        return self.terms(lagged, self.n_rows + np.arange(rows.start, rows.stop))

    def own_part(self, terms: np.ndarray) -> np.ndarray:
        return (self.coefficients[:, :, None] @ terms)[:, :, 0]

    def expect(self, lagged: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """The forecasts of these newer rows, from the readings before each."""
        expected = self.own_part(self.terms(lagged, self.n_rows + rows))
        if self.coupling is not None:
            expected += self.coupling.predict(stacked(lagged, self.terms.lags))
        return expected

    def filled(self, readings: np.ndarray) -> np.ndarray:
        """The past that ends with `readings`. Each gap takes the forecast made just before it."""
        past, gaps = np.concatenate([self.recent, readings], axis=-1), np.isnan(readings)
        never_read = np.isnan(self.units.level)
        past[never_read[..., 0]] = 0
        depth, (low, high) = self.terms.depth, self.units.standard_limits()
        for row in np.flatnonzero((gaps & ~never_read).any(axis=(0, 1))):
            expected = self.expect(past[:, :, depth + row - self.terms.used, None], np.array([row]))
            np.copyto(
                past[..., depth + row],
                np.minimum(np.maximum(expected, low), high)[..., 0],
                where=gaps[..., row],
            )
        return np.nan_to_num(past, copy=False)

    def one_step(self, past: np.ndarray) -> np.ndarray:
        """The forecast of each newer row of `past`, from the rows before it."""
        expected = np.empty_like(past[..., self.terms.depth :])
        for rows, lagged in self.blocks(past):
            expected[..., rows] = self.expect(lagged, np.arange(rows.start, rows.stop))
        return expected

    def roll(
        self, past: np.ndarray, origins: np.ndarray, horizon: int, shocks: Any = None
    ) -> Iterator[np.ndarray]:
        """Yield (variable, location, origin) forecasts step by step; origin k knows the newer rows before k.

        With `shocks(step)`, yield instead how far those errors, fed back step after step, move a forecast.
        """
        used, depth, limits = self.terms.used, self.terms.depth, self.units.standard_limits()
        ahead = np.zeros((*past.shape[:2], min(horizon, depth), len(origins)))
        for step in range(horizon):
            lagged = np.zeros((*past.shape[:2], len(used), len(origins)))
            own = int(np.searchsorted(used, step, side="right"))
            lagged[:, :, :own] = ahead[:, :, (step - used[:own]) % depth]
            if shocks is None:
                lagged[:, :, own:] = past[:, :, depth + step + origins - used[own:, None]]
                values = np.clip(self.expect(lagged, origins + step), *limits)
            else:
                values = self.expect(lagged, origins + step) - self.coefficients[:, :, :1] + shocks(step)
                values = np.clip(values, limits[0] - limits[1], limits[1] - limits[0])
            ahead[:, :, step % depth] = values
            yield values

    def add_rows(self, sums: OwnSums, past: np.ndarray, readings: np.ndarray, start: int, stop: int) -> None:
        """Add the newer rows `start` to `stop - 1` to `sums`."""
        for rows, lagged in self.blocks(past, max(start, self.warm_up - self.n_rows), stop):
            sums.add(self.terms_of(rows, lagged), readings[..., rows], *self.fading(rows))

    def fading(self, rows: slice) -> tuple[np.ndarray, float]:
        """The weight of each row of a run, and the factor by which the run fades what came before."""
        length = rows.stop - rows.start
        return self.decay ** np.arange(length - 1, -1, -1.0), max(self.decay**length, 1e-100)

    def learn(self, past: np.ndarray, readings: np.ndarray, afresh: bool = False) -> None:
        """Take in the newer rows of `past`, which are `readings` with the gaps filled.

        Each of the two parts learns what the other leaves unexplained.
        """
        targets = readings if self.coupling is None else readings - self.across(past, self.coupling.predict)
        self.add_rows(self.sums, past, targets, 0, readings.shape[-1])
        self.coefficients = solve_own(self.sums, self.penalties, self.terms.n_core)
        self.learn_coupling(past, readings, afresh)

    def across(self, past: np.ndarray, predict: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """What a coupling, given by its `predict`, makes of each newer row."""
        parts = [predict(stacked(lagged, self.terms.lags)) for _, lagged in self.blocks(past)]
        return np.concatenate(parts, axis=-1)

    def learn_coupling(self, past: np.ndarray, readings: np.ndarray, afresh: bool) -> None:
        """The second half of `learn`. Rows are gathered first, since each addition visits a square matrix."""
        if self.coupling is not None:
            start, stop = max(0, self.warm_up - self.n_rows), readings.shape[-1]
            size = max(256, BLOCK_VALUES // (self.recent[..., 0].size * self.terms.lags))
            for first in range(start, stop, size):
                rows = slice(first, min(first + size, stop))
                self.coupling.add(*self.coupling_rows(past, readings, rows), *self.fading(rows))
            self.coupling.solve(afresh)
        self.recent = past[..., -self.terms.depth :].copy()
        self.was_read = np.concatenate([self.was_read, ~np.isnan(readings)], axis=-1)[
            ..., -self.terms.depth :
        ].copy()
        self.n_rows += readings.shape[-1]

    def coupling_rows(
        self, past: np.ndarray, readings: np.ndarray, rows: slice
    ) -> tuple[np.ndarray, np.ndarray]:
        """The coupling's predictors for these newer rows, and what the own regressions leave of them."""
        predictors, residuals = [], []
        for part, lagged in self.blocks(past, rows.start, rows.stop):
            predictors.append(stacked(lagged, self.terms.lags).copy())
            residuals.append(readings[..., part] - self.own_part(self.terms_of(part, lagged)))
        return np.concatenate(predictors, axis=-1), np.concatenate(residuals, axis=-1)

    def update(self, readings: np.ndarray, afresh: bool = False) -> None:
        """Forecast new rows, note the errors, then learn from them."""
        past = self.filled(readings)
        self.keep_errors(self.errors, self.errors_on(past, readings))
        self.learn(past, readings, afresh)

    def errors_on(self, past: np.ndarray, readings: np.ndarray) -> np.ndarray:
        """The one-step errors of the rows that have any reading."""
        errors = (readings - np.clip(self.one_step(past), *self.units.standard_limits())).astype(np.float32)
        return errors[..., ~np.isnan(errors).all(axis=(0, 1))]

    def keep_errors(self, *runs: np.ndarray) -> None:
        kept = int(np.clip(BLOCK_VALUES // (4 * self.recent[..., 0].size), 64, 10_000))
        self.errors = np.concatenate(runs, axis=-1)[..., -kept:].copy()

    def revise(self, readings: np.ndarray, first: int) -> None:
        """Put late or corrected readings of the rows from `first` on among the recent ones."""
        columns = self.terms.depth - self.n_rows + first + np.arange(readings.shape[-1])
        kept = (columns >= 0) & (columns >= self.terms.depth - self.n_rows)
        readings, columns = readings[..., kept], columns[kept]
        self.recent[..., columns] = np.where(np.isnan(readings), self.recent[..., columns], readings)
        self.was_read[..., columns] |= ~np.isnan(readings)

    def content(self) -> dict[str, Any]:
        return vars(self) | {
            "terms": (self.terms.lags, self.terms.seasons, self.terms.cycles),
            "units": vars(self.units),
            "sums": vars(self.sums),
            "coupling": self.coupling and self.coupling.content(),
        }

    @classmethod
    def from_content(cls, content: dict[str, Any]) -> "Model":
        parts: dict[str, Any] = {
            "terms": Terms(*content["terms"]),
            "units": Units(**content["units"]),
            "sums": OwnSums(**content["sums"]),
            "coupling": content["coupling"] and Coupling.from_content(content["coupling"]),
        }
        return cls(**content | parts)
