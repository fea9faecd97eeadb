"""All that a fit asks of its samples. They are read here, or by the workers of `learning.cluster`."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import TypeVar

import numpy as np

from tensoratoms.learning.moments import add_to_mean
from tensoratoms.learning.state import Settings, State
from tensoratoms.learning.step import Batch, measure
from tensoratoms.sources.base import Source
from tensoratoms.sources.feed import Feed, kept_if_small, mixes_well
from tensoratoms.sources.remembering import Remembering, worth_remembering

Result = TypeVar("Result")
Seed = tuple[int, ...] | None
# Measures the next samples of a pass: `(state, count, factors, fresh)`, as in `step.measure`.
Measure = Callable[[State, int, list[np.ndarray] | None, bool], Batch]


class Samples:
    """The samples of a source, read by this process."""

    # A pass reads so many stretches of the source side by side. The shuffled order depends on it.
    lanes = 1

    def __init__(self, settings: Settings, source: Source) -> None:
        self.settings, self.source = settings, kept_if_small(source, settings.max_epochs != 1)
        if settings.shuffle and worth_remembering(self.source):
            self.source = Remembering(self.source)

    def __len__(self) -> int:
        return len(self.source)

    def mixes_well(self) -> bool:
        return mixes_well(self.source)

    def run(self, function: Callable[[Settings, State, Source], Result], state: State) -> Result:
        """Call a function that looks at a bounded number of samples, where they can be read."""
        if not isinstance(self.source, Remembering):
            return function(self.settings, state, self.source)
        with self.source.looking_ahead():
            return function(self.settings, state, self.source)

    def measure_mean(self, state: State) -> None:
        with closing(Feed(self.source, self.settings.piece_length)) as feed:
            for window in feed.take(len(self)):
                add_to_mean(self.settings, state, window)

    @contextmanager
    def one_pass(self, seed: Seed = None, position: int = 0) -> Iterator[Measure]:
        """A pass from `position` on: shuffled by `seed`, or in order."""
        if seed is None and isinstance(self.source, Remembering):
            self.source.forget()
        with closing(Feed(self.source, self.settings.piece_length, seed, position)) as feed:
            yield lambda state, count, factors, fresh: measure(
                self.settings, state, feed.take(count), factors, fresh
            )
