"""Race tensoratoms against its peers, side by side, and print a table."""

import argparse
import pkgutil
from importlib import import_module
from pathlib import Path

import benchmarks
from benchmarks.race import RACES, Result


def _seconds(value: float | None) -> str:
    if value is None:
        return ""
    return f"{value:.3g} s" if value >= 1 else f"{value * 1e3:.3g} ms"


def _row(result: Result) -> str:
    both = result.our_seconds and result.peer_seconds
    cells = (
        result.case,
        ", ".join(filter(None, [_seconds(result.our_seconds), result.our_quality])),
        result.peer,
        ", ".join(filter(None, [_seconds(result.peer_seconds), result.peer_quality])),
        f"{result.peer_seconds / result.our_seconds:.1f}x" if both else "",
        result.note,
    )
    return f"| {' | '.join(cells)} |"


def main() -> None:
    for module in pkgutil.iter_modules(benchmarks.__path__):
        if module.name != "__main__":
            import_module(f"benchmarks.{module.name}")
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("races", nargs="*", metavar="RACE", help=f"default: all of {', '.join(RACES)}")
    parser.add_argument("--data", type=Path, required=True, help="the folder described in docs/benchmarks.md")
    arguments = parser.parse_args()
    if unknown := set(arguments.races) - set(RACES):
        parser.error(f"no race is named {', '.join(sorted(unknown))}")
    print("| case | tensoratoms | peer | peer's result | speed-up | note |\n|---|---|---|---|---|---|")
    for name in arguments.races or [name for name in RACES if name != "papers"]:  # It repeats others.
        for result in RACES[name](arguments.data):
            print(_row(result), flush=True)


if __name__ == "__main__":
    main()
