"""Every experiment of the papers under one name. The plots go to `benchmarks/results`."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.race import RACES, Result, race


@race("papers")
def papers(data: Path) -> Iterator[Result]:
    for name, experiment in RACES.items():
        if name.startswith("paper-"):
            yield from experiment(data)
