"""The samples of a fit, read by workers. Each step's statistics are summed in the order of the lanes."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property, partial
from itertools import pairwise
from typing import Any

import numpy as np

from tensoratoms.learning.cluster.crew import Crew
from tensoratoms.learning.cluster.lane import Lane, Share
from tensoratoms.learning.moments import add_to_mean, add_to_scale, merge_mean, needs_scale
from tensoratoms.learning.samples import Measure, Result, Samples, Seed
from tensoratoms.learning.state import Settings, State
from tensoratoms.learning.step import Batch, measure
from tensoratoms.models.base import Dictionary
from tensoratoms.models.restart import restarted
from tensoratoms.models.statistics import Statistics
from tensoratoms.sources.base import Source
from tensoratoms.sources.feed import mixes_well


class ClusterSamples(Samples):
    """A shuffled batch has an equal share of every lane's stretch. An ordered one is cut among the lanes."""

    def __init__(self, settings: Settings, source: Source, client: Any, n_jobs: int | None) -> None:
        self.settings, self.source = settings, source
        self.crew = Crew(client, source, settings.piece_length, n_jobs)
        self.lanes = len(self.crew.spans)
        # Given factors can be large, and only the start needs them.
        self._light = replace(settings, init="random")

    def mixes_well(self) -> bool:
        return self._mixes_well

    @cached_property
    def _mixes_well(self) -> bool:
        return all(list(self.crew.results((lane, _mixes_well) for lane in range(self.lanes))))

    def run(self, function: Callable[[Settings, State, Source], Result], state: State) -> Result:
        return self._on_lane(0, partial(_run, function, self.settings, state))

    def measure_mean(self, state: State) -> None:
        self._add_to_mean(state, self._shares(None, 0, len(self)))

    @contextmanager
    def one_pass(self, seed: Seed = None, position: int = 0) -> Iterator[Measure]:
        def measure_next(state: State, count: int, factors: list[np.ndarray] | None, fresh: bool) -> Batch:
            nonlocal position
            start, position = position, position + count
            shares = self._shares(seed, start, position)
            if fresh and self.settings.center:
                self._add_to_mean(state, shares)
            if fresh and needs_scale(self.settings, state):
                scaling = partial(_scale, self._light, state.for_coding(), Share(start, position, own=False))
                state.sizes, state.scale = self._on_lane(0, scaling)
            return self._measure(replace(state.for_coding(), factors=factors or state.factors), shares)

        yield measure_next

    def _shares(self, seed: Seed, start: int, stop: int) -> dict[int, Share]:
        """Each lane's part of positions `start` to `stop - 1` of a pass."""
        if seed is None and stop - start < len(self):
            cuts = [start + (stop - start) * lane // self.lanes for lane in range(self.lanes + 1)]
            shares = [Share(*pair, own=False) for pair in pairwise(cuts)]
        else:  # Positions are dealt out like cards.
            shares = [
                Share(len(range(lane, start, self.lanes)), len(range(lane, stop, self.lanes)), seed)
                for lane in range(self.lanes)
            ]
        return {lane: share for lane, share in enumerate(shares) if share.start < share.stop}

    def _on_lane(self, lane: int, task: Callable[[Lane], Result]) -> Result:
        (result,) = self.crew.results([(lane, task)])
        return result

    def _on_shares(self, shares: dict[int, Share], task: Callable[..., Any], state: State) -> Iterator[Any]:
        return self.crew.results(
            (lane, partial(task, self._light, state, share)) for lane, share in shares.items()
        )

    def _add_to_mean(self, state: State, shares: dict[int, Share]) -> None:
        results = self._on_shares(shares, _mean, State([], state.seed))
        for share, (mean, weight) in zip(shares.values(), results, strict=True):
            merge_mean(self.settings, state, np.nan_to_num(mean) * weight, weight, share.stop - share.start)

    def _measure(self, state: State, shares: dict[int, Share]) -> Batch:
        total, residuals = Statistics(), {}
        for lane, stats in zip(shares, self._on_shares(shares, _measure, state), strict=True):
            residuals[lane] = stats.totals.residual
            total.add_all(stats)
        worst = max(residuals, key=residuals.__getitem__)
        last = shares[worst]._replace(start=max(shares[worst].start, shares[worst].stop - self.crew.piece))

        def restart(*arguments: Any) -> tuple[list[np.ndarray] | None, Statistics]:
            return self._on_lane(worst, partial(_restart, self._light, state, last, arguments))

        return _Summed(total, state.dictionary(self.settings, state.dtype(self.source.dtype)), restart)


class _Summed(Batch):
    """A batch whose samples stayed on the workers. The one with the largest residual restarts atoms."""

    def __init__(self, stats: Statistics, dictionary: Dictionary, restart: Callable[..., Any]) -> None:
        self.stats, self.dictionary, self._restart = stats, dictionary, restart

    def restarted(
        self, dictionary: Dictionary, stats: Statistics, columns: list[tuple[int, int]], least_gain: float
    ) -> list[np.ndarray] | None:
        factors, cleared = self._restart(dictionary, stats, columns, least_gain)
        stats.update({name: np.array(value) for name, value in cleared.items()})
        return factors


def _mixes_well(lane: Lane) -> bool:
    return mixes_well(lane.stretch)


def _run(function: Callable[..., Any], settings: Settings, state: State, lane: Lane) -> Any:
    return function(settings, state, lane.whole())


def _measure(settings: Settings, state: State, share: Share, lane: Lane) -> Statistics:
    return measure(settings, state, lane.windows(share)).stats


def _mean(settings: Settings, state: State, share: Share, lane: Lane) -> tuple[Any, Any]:
    state = state.copy()
    for window in lane.windows(share):
        add_to_mean(settings, state, window)
    return state.mean, state.mean_weight


def _scale(settings: Settings, state: State, share: Share, lane: Lane) -> tuple[tuple[float, ...], float]:
    state, windows = state.copy(), lane.windows(share)
    while needs_scale(settings, state) and (window := next(windows, None)):
        add_to_scale(settings, state, window)
    return state.sizes, state.scale


def _restart(
    settings: Settings, state: State, share: Share, arguments: tuple[Any, ...], lane: Lane
) -> tuple[list[np.ndarray] | None, Statistics]:
    dictionary, given, columns, least_gain = arguments
    stats = Statistics({name: value.copy() for name, value in given.items()})
    piece = state.admit(settings, max(lane.windows(share), key=lambda window: len(window.rows)))
    factors = restarted(dictionary, stats, piece, columns, least_gain)
    return factors, stats if factors else Statistics()
