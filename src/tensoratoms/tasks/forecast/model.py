"""The state of a forecaster, and how it predicts and learns. Readings here are standardised."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tensoratoms.kernels.threads import parallel_map, spans
from tensoratoms.tasks.forecast.coupling import Coupling
from tensoratoms.tasks.forecast.own import OwnSums, solve_own
from tensoratoms.tasks.forecast.terms import Terms
from tensoratoms.tasks.forecast.units import Units

# Rows are handled in blocks whose lags and terms hold about this many numbers.
BLOCK_VALUES = 8_000_000
# A tile of terms, for a few locations, holds about this many, so that it stays in the cache.
_TILE_VALUES = 60_000


@dataclass
class Model:
    """`recent` holds the last `terms.depth` rows with their gaps filled, `was_read` which were no gaps,
    and `errors` the last one-step errors. `stretch` widens the later steps' intervals after a short history.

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
    stretch: np.ndarray | None = None

    def visit_terms(
        self, past: np.ndarray, rows: slice, visit: Callable[[slice, slice, np.ndarray], None]
    ) -> None:
        """Call `visit(locations, rows, terms)` on tiles that cover these newer rows of `past`.

        Threads share the locations. The rows of a location come in order.
        """
        n_variables, n_locations, n_terms = self.coefficients.shape
        depth, used, n_rows = self.terms.depth, self.terms.used, max(1, rows.stop - rows.start)
        length = min(n_rows, max(64, _TILE_VALUES // (n_variables * n_terms)))
        breadth = max(1, _TILE_VALUES // (n_variables * n_terms * length))
        means = past[..., rows.start : depth + rows.stop].mean(axis=1, keepdims=True)

        def visit_some(span: slice) -> None:
            for run in _runs(rows, length):
                size, times = run.stop - run.start, self.n_rows + np.arange(run.start, run.stop)
                windows = sliding_window_view(past[..., run.start : depth + run.stop], size, axis=-1)
                shared = sliding_window_view(means[..., run.start - rows.start :], size, axis=-1)
                shared = shared[:, :, depth - used[: self.terms.lags]]
                for places in _runs(span, breadth):
                    lagged = windows[:, places, depth - used]
                    visit(places, run, self.terms(lagged, shared if n_locations > 1 else None, times))

        parallel_map(visit_some, spans(n_locations, n_variables * n_terms * len(used) * n_rows))

    def block_length(self) -> int:
        n_series = self.recent[..., 0].size
        return max(8, BLOCK_VALUES // (n_series * len(self.terms.used) + self.coefficients.size))

    def own_part(self, past: np.ndarray, rows: slice) -> np.ndarray:
        """What the own regressions make of these newer rows."""
        expected = np.empty((*past.shape[:2], rows.stop - rows.start))

        def visit(places: slice, run: slice, terms: np.ndarray) -> None:
            columns = slice(run.start - rows.start, run.stop - rows.start)
            expected[:, places, columns] = (self.coefficients[:, places, None] @ terms)[:, :, 0]

        self.visit_terms(past, rows, visit)
        return expected

    def predictors(self, past: np.ndarray, rows: slice) -> np.ndarray:
        """The coupling's predictors of these newer rows: (variable, lag and location, n)."""
        shifts = self.terms.depth - self.terms.used[: self.terms.lags]
        return np.concatenate([past[..., shift + rows.start : shift + rows.stop] for shift in shifts], axis=1)

    def coupling_runs(self, start: int, stop: int) -> list[slice]:
        """Runs of many rows, since the coupling visits a large matrix for each run."""
        return _runs(
            slice(start, stop), max(256, BLOCK_VALUES // (self.recent[..., 0].size * self.terms.lags))
        )

    def expect(self, lagged: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """The forecasts of these newer rows, from their (variable, location, used lag, n) readings."""
        newest = lagged[:, :, : self.terms.lags]
        means = newest.sum(axis=1, keepdims=True) / lagged.shape[1] if lagged.shape[1] > 1 else None
        expected = (self.coefficients[:, :, None] @ self.terms(lagged, means, self.n_rows + rows))[:, :, 0]
        if self.coupling is not None:
            expected += self.coupling.predict(newest.swapaxes(1, 2).reshape(len(lagged), -1, len(rows)))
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
        expected = self.own_part(past, slice(0, past.shape[-1] - self.terms.depth))
        return expected if self.coupling is None else expected + self.across(past, self.coupling.predict)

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

        def visit(places: slice, run: slice, terms: np.ndarray) -> None:
            sums.at(places).add(terms, readings[:, places, run], *self.fading(run))

        if (start := max(start, self.warm_up - self.n_rows)) < stop:
            self.visit_terms(past, slice(start, stop), visit)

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
        runs = self.coupling_runs(0, past.shape[-1] - self.terms.depth)
        return np.dstack([past[..., :0], *(predict(self.predictors(past, rows)) for rows in runs)])

    def learn_coupling(self, past: np.ndarray, readings: np.ndarray, afresh: bool) -> None:
        """The second half of `learn`."""
        if self.coupling is not None:
            for rows in self.coupling_runs(max(0, self.warm_up - self.n_rows), readings.shape[-1]):
                residuals = readings[..., rows] - self.own_part(past, rows)
                self.coupling.add(self.predictors(past, rows), residuals, *self.fading(rows))
            self.coupling.solve(afresh)
        self.recent = past[..., -self.terms.depth :].copy()
        self.was_read = np.concatenate([self.was_read, ~np.isnan(readings)], axis=-1)[
            ..., -self.terms.depth :
        ].copy()
        self.n_rows += readings.shape[-1]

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


def _runs(whole: slice, length: int) -> list[slice]:
    return [slice(first, min(first + length, whole.stop)) for first in range(whole.start, whole.stop, length)]
