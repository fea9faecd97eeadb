"""Giving an iterative peer its best: its fastest variant, stopped as soon as it is as good as we are."""

import hashlib
import json
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.race import Result, timed

_SEARCHES = Path(__file__).parent / "results" / "searches"


@dataclass(frozen=True)
class Peer:
    """`solve(cap)` gives factors after so many iterations, and `trace(cap)` the training error after each."""

    name: str
    solve: Callable[[int], Any]
    caps: Iterable[int] | int
    trace: Callable[[int], Iterable[float]] | None = None


def _search(case: str, peer: Peer, score: Callable[[Any], float]) -> dict[str, Any]:
    """The peer's error at each cap. It is slow and has no part in a timing, so it is kept between runs."""
    path = _SEARCHES / f"{hashlib.sha256(f'{case} {peer.name} {peer.caps}'.encode()).hexdigest()[:16]}.json"
    if not path.exists():
        if isinstance(peer.caps, int) and peer.trace:
            start = time.process_time()
            errors = list(map(float, peer.trace(peer.caps)))
            each = (time.process_time() - start) / len(errors)
            curve = [(cap, error, cap * each) for cap, error in enumerate(errors, 1)]
        else:
            curve = []
            for cap in peer.caps:
                start = time.process_time()
                factors = peer.solve(cap)
                seconds = time.process_time() - start
                curve.append((cap, score(factors), seconds))
        _SEARCHES.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps({"case": case, "peer": peer.name, "curve": curve}))
    return json.loads(path.read_text())["curve"]


def contest(
    case: str,
    ours: Callable[[int], Any],
    peers: list[Peer],
    score: Callable[[Any], float],
    training_score: Callable[[Any], float] | None = None,
) -> Iterator[Result]:
    """Race `ours(seed)`, at the median seed of three, against the fastest peer that reaches its error."""
    error, seed = sorted((score(ours(seed)), seed) for seed in range(3))[1]
    seconds, factors = timed(lambda: ours(seed))
    target = training_score(factors) if training_score else error
    curves = [(peer, _search(case, peer, score)) for peer in peers]
    converged = min(row[1] for _, curve in curves for row in curve)
    # Peers get a tenth of a percent of grace. Where we beat them all, they need only come near their best.
    enough = max(target * 1.001, converged * (1.01 if target < converged else 1))
    reached = [(peer, next((row for row in curve if row[1] <= enough), None)) for peer, curve in curves]
    finishers = sorted(((row[2], row[0], peer) for peer, row in reached if row), key=lambda entry: entry[0])
    runs = [
        (*timed(lambda: peer.solve(cap), warm=cost < 3), cap, peer)  # noqa: B023
        for cost, cap, peer in finishers[:2]
        if cost < 1.5 * finishers[0][0]
    ]
    peer_seconds, peer_factors, cap, peer = min(runs, key=lambda run: run[0])
    note = f"{target / converged - 1:+.2%} against the peers' lowest error"
    qualities = f"error {error:.5g}", f"error {score(peer_factors):.5g}"
    yield Result(case, f"{peer.name}, {cap} iterations", seconds, peer_seconds, *qualities, note)
