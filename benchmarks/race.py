"""The rules of a race: warm runs, the median of three, and the peer at its best."""

import statistics
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Result:
    """One line of the table. Quality is free text, such as "error 0.0841"; a time may be absent."""

    case: str
    peer: str
    our_seconds: float | None = None
    peer_seconds: float | None = None
    our_quality: str = ""
    peer_quality: str = ""
    note: str = ""


Race = Callable[[Path], Iterator[Result]]
RACES: dict[str, Race] = {}


def race(name: str) -> Callable[[Race], Race]:
    """Register a generator of results, which is given the data folder, under `name`."""

    def register(function: Race) -> Race:
        RACES[name] = function
        return function

    return register


def timed(call: Callable[[], Any], warm: bool = True) -> tuple[float, Any]:
    """The median time of three calls, and the last result. A call of over five seconds is timed once."""
    time.sleep(0.2)  # BLAS threads spin for a while after their last call, which would slow whoever is next.
    if warm:
        call()
    seconds: list[float] = []
    while len(seconds) < 3 and max(seconds, default=0) < 5:
        start = time.perf_counter()
        result = call()
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds), result
