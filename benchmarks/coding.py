"""Lasso codes on overcomplete DCT dictionaries, against SPAMS on the explicit dictionary."""

from collections.abc import Iterator
from functools import partial, reduce
from pathlib import Path

import numpy as np

import tensoratoms as ta
from benchmarks import datasets
from benchmarks.race import Result, race, timed
from benchmarks.scoring import lasso_objective

CASES = [((8, 8), 16, 20_000), ((16, 16), 24, 2000), ((8, 8, 8), 12, 256)]
PENALTIES = (0.1, 0.02)


def _race(data: Path, missing: float) -> Iterator[Result]:
    import spams

    for shape, atoms, count in CASES:
        samples = datasets.grey_patches(data, shape, count)
        factors = [datasets.overcomplete_dct(size, atoms) for size in shape]
        # Every sample misses equally many entries, since SPAMS scales its penalty by the observed share.
        known = np.argsort(np.random.default_rng(0).random((count, samples[0].size)), axis=1)
        known = known >= missing * samples[0].size
        dictionary = np.asfortranarray(reduce(np.kron, factors), np.float32)
        columns = np.asfortranarray((samples.reshape(count, -1) * known).T)
        samples[~known.reshape(samples.shape)] = np.nan
        for penalty in PENALTIES:
            seconds, cores = timed(partial(ta.tucker_encode, samples, factors, penalty))
            if missing:
                peer = partial(spams.lassoMask, columns, dictionary, np.asfortranarray(known.T))
            else:
                peer = partial(spams.lasso, columns, dictionary)
            peer_seconds, codes = timed(partial(peer, lambda1=penalty / (1 - missing)))
            ours, exact = (
                lasso_objective(samples, each, factors, penalty)
                for each in (cores, codes.toarray().T.reshape(cores.shape))
            )
            sizes = "x".join(map(str, shape)), "x".join([str(atoms)] * len(shape))
            case = (
                f"Lasso: {count:,} of {sizes[0]} on {sizes[1]}, penalty {penalty}"
                + ", half missing" * bool(missing)
            )
            name = "SPAMS lassoMask" if missing else "SPAMS lasso"
            yield Result(case, name, seconds, peer_seconds, f"gap {ours / exact - 1:.1e}", "LARS")


@race("lasso")
def complete(data: Path) -> Iterator[Result]:
    yield from _race(data, 0.0)


@race("masked-lasso")
def masked(data: Path) -> Iterator[Result]:
    yield from _race(data, 0.5)
