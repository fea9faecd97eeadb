"""What a series is regressed on: its own past, its seasons, and what was read beside it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import fft

# With more variables than this, a series is not regressed on the others at its location.
MOST_RELATED_VARIABLES = 24
_RELATED_LAGS = 2


@dataclass(frozen=True)
class Terms:
    """The regressors of every series, in this order:

    a constant; the last `lags` values; means over three longer spans; for each season, the values around
    one period ago and their mean over `cycles` periods; the last values of the variable's mean over all
    locations; and the last values of every variable at the same location.
    """

    lags: int
    seasons: tuple[int, ...]
    cycles: tuple[int, ...]

    @cached_property
    def _spans(self) -> list[tuple[range, int]]:
        """The lags that each of the own terms averages, and the term that stands in until they exist."""
        spans = [(range(lag, lag + 1), lag - 1) for lag in range(1, self.lags + 1)]
        for length in (self.lags, 2 * self.lags, 4 * self.lags):
            spans.append((range(length + 1, 2 * length + 1), len(spans) - 1))
        previous = 0
        for season, cycles in zip(self.seasons, self.cycles, strict=True):
            first = len(spans)
            groups = [range(season + shift, season + shift + 1) for shift in (-1, 0, 1, 2)]
            groups += [range(season + shift, season * cycles + shift + 1, season) for shift in (0, 1, 2, 3)]
            spans += [(lags, previous + place if previous else 0) for place, lags in enumerate(groups)]
            previous = first
        return spans

    @cached_property
    def used(self) -> np.ndarray:
        """The lags that are read, in increasing order. They start with 1 to `lags`."""
        return np.unique(np.concatenate([lags for lags, _ in self._spans]))

    @property
    def depth(self) -> int:
        return int(self.used[-1])

    @property
    def n_core(self) -> int:
        """How many terms a plain autoregression has; they come first."""
        return 1 + self.lags

    @cached_property
    def _members(self) -> np.ndarray:
        return np.array([np.isin(self.used, lags) for lags, _ in self._spans], float)

    @cached_property
    def _means(self) -> np.ndarray:
        return self._members / self._members.sum(axis=1, keepdims=True)

    def count(self, n_variables: int, several_locations: bool) -> int:
        related = _RELATED_LAGS * n_variables if 1 < n_variables <= MOST_RELATED_VARIABLES else 0
        return 1 + len(self._spans) + self.lags * several_locations + related

    def __call__(self, lagged: np.ndarray, means: np.ndarray | None, times: np.ndarray) -> np.ndarray:
        """From (variable, location, used lag, n) readings before `times`, the terms in place of the lags.

        These may be some of the locations. `means` (variable, 1, lag, n) is over all, if there are several.
        """
        n_variables, n_locations, _, n = lagged.shape
        terms = np.empty((n_variables, n_locations, self.count(n_variables, means is not None), n))
        terms[:, :, 0] = 1
        end = 1 + len(self._spans)
        own = terms[:, :, 1:end]
        if times.min() >= self.depth:
            np.matmul(self._means, lagged, out=own)
        else:  # Readings before the first are zeros, and must not count.
            present = self._members @ (self.used[:, None] <= times)
            np.divide(self._members @ lagged, np.maximum(present, 1), out=own)
            for place in np.flatnonzero((present == 0).any(axis=1)):
                early = present[place] == 0
                own[:, :, place, early] = own[:, :, self._spans[place][1], early]
        if means is not None:
            terms[:, :, end : end + self.lags] = means
            end += self.lags
        if end < terms.shape[2]:
            terms[:, :, end:] = lagged[:, :, :_RELATED_LAGS].transpose(1, 2, 0, 3).reshape(n_locations, -1, n)
        return terms


def terms_for(lags: int, seasons: tuple[int, ...], length: int) -> Terms:
    """Terms whose seasonal means reach no further back than a history of this length."""
    return Terms(lags, seasons, tuple(int(np.clip(length // season, 1, 8)) for season in seasons))


def find_seasons(readings: np.ndarray) -> tuple[int, ...]:
    """Up to two periods at which rises and falls repeat, such as a day and a week. NaN is allowed."""
    series = readings.reshape(-1, readings.shape[-1])[:, -20_000:]
    # The direction of a change is blind to units, trends and outliers.
    moves = np.nan_to_num(np.sign(np.diff(series[:: 1 + len(series) // 512])))
    moves -= moves.mean(axis=1, keepdims=True)
    length = moves.shape[1]
    size = fft.next_fast_len(2 * length, real=True)
    agreement = fft.irfft((np.abs(fft.rfft(moves, size)) ** 2).sum(axis=0), size)[:length]
    periods = np.arange(2, length // 3 + 1)
    if len(periods) == 0 or agreement[0] < 1e-9:
        return ()
    agreement /= agreement[0]
    at = agreement[periods]
    # A season is a peak that is gone half a period later; mere persistence is not.
    peaks = (at > agreement[periods - 1]) & (at >= agreement[periods + 1])
    strength = peaks * np.minimum(at, at - agreement[3 * periods // 2])
    # Series that move together are fewer witnesses than they seem.
    if strength.max() < 4 / np.sqrt(length * min(len(moves), 16)):
        return ()
    best = periods[np.argmax(strength)]
    first = int(periods[(best % periods == 0) & (strength >= 0.6 * strength.max())][0])
    multiples = np.arange(first, length // 2 + 1, first)[:12]
    repeats = agreement[multiples] / (length - multiples)
    second = int(multiples[np.argmax(repeats)])
    return (first, second) if second > 2 * first and repeats.max() > 1.1 * np.median(repeats) else (first,)
