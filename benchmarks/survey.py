"""A wide look at odd shapes, types and settings, each beside a plain NumPy version."""

from collections.abc import Iterator
from functools import partial, reduce
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import scipy.linalg

import tensoratoms as ta
from benchmarks.race import Result, race, timed
from benchmarks.scoring import mode_products, subspace_error

# The number of samples, their shape, and how they are stored.
INPUTS = [
    (200, (7, 13, 31), "f4"),
    (2000, (7, 13, 31), "f4"),
    (20_000, (7, 13, 31), "f4"),
    (2000, (7, 13, 31), "u1"),
    (2000, (7, 13, 31), "f8"),
    (2000, (7, 13, 31), "Fortran"),
    (20_000, (301,), "f4"),
    (300_000, (5, 7), "f4"),
    (500, (3, 9001), "f4"),
    (2000, (6, 7, 9, 11), "f4"),
    (2000, (5, 4, 6, 3, 7), "f4"),
]
RANK = 6


def _samples(length: int, shape: tuple[int, ...], storage: str) -> np.ndarray:
    """Atoms of falling strength, twice as many as are learned, and noise."""
    rng = np.random.default_rng(0)
    atoms = reduce(scipy.linalg.khatri_rao, [rng.random((size, 2 * RANK)) ** 3 for size in shape])
    flat = ((rng.random((length, 2 * RANK)) * 0.8 ** np.arange(2 * RANK)) @ atoms.T).astype(np.float32)
    flat += 0.1 * flat.std() * rng.random(flat.shape, np.float32)
    samples = (flat * (255 / flat.max())).reshape(length, *shape)
    return np.asfortranarray(samples) if storage == "Fortran" else samples.astype(storage)


def _floats(samples: np.ndarray) -> np.ndarray:
    return samples.astype(np.result_type(samples, np.float32), copy=False)


def _hosvd(samples: np.ndarray, ranks: tuple[int, ...]) -> list[np.ndarray]:
    factors, core = [], _floats(samples)
    for rank in ranks:
        fibres = np.moveaxis(core, 1, -1).reshape(-1, core.shape[1])
        if len(fibres) < fibres.shape[1]:
            factors.append(fibres.T @ np.linalg.eigh(fibres @ fibres.T).eigenvectors[:, -rank:])
            factors[-1] /= np.linalg.norm(factors[-1], axis=0)
        else:
            factors.append(np.linalg.eigh(fibres.T @ fibres).eigenvectors[:, -rank:])
        core = (fibres @ factors[-1]).reshape(len(core), *core.shape[2:], rank)
    return factors


def _hooi(samples: np.ndarray, ranks: tuple[int, ...], sweeps: int) -> list[np.ndarray]:
    """The higher-order SVD, and so many sweeps of orthogonal iteration after it."""
    factors = _hosvd(samples, ranks)
    for mode in sweeps * list(range(len(ranks))):
        part = _floats(samples)
        for other in reversed(range(len(ranks))):
            part = (
                part
                if other == mode
                else np.moveaxis(np.moveaxis(part, other + 1, -1) @ factors[other], -1, other + 1)
            )
        fibres = np.moveaxis(part, mode + 1, -1).reshape(-1, samples.shape[mode + 1])
        factors[mode] = _hosvd(fibres, ranks[mode : mode + 1])[0]
    return factors


def _sweeps_to_match(samples: np.ndarray, factors: list[np.ndarray]) -> int:
    """The fewest sweeps with which `_hooi` comes within 1% of the error of these factors."""
    ranks, target = tuple(factor.shape[1] for factor in factors), 1.01 * subspace_error(samples, factors)
    return next(
        (sweeps for sweeps in range(20) if subspace_error(samples, _hooi(samples, ranks, sweeps)) <= target),
        20,
    )


def _hals(samples: np.ndarray, residual: float) -> int:
    """Nonnegative CP by column-wise sweeps, until it is within 1% of this squared error or gives up."""
    flat = _floats(samples).reshape(len(samples), -1)
    energy, rng = float(np.einsum("ij,ij->", flat, flat, dtype=np.float64)), np.random.default_rng(0)
    factors = [rng.random((size, RANK)).astype(flat.dtype) for size in samples.shape]
    for sweep in count(1):
        for mode, factor in enumerate(factors):
            if mode == 0:
                cross = flat @ reduce(scipy.linalg.khatri_rao, factors[1:])
            else:
                sums = (factors[0].T @ flat).reshape(RANK, *samples.shape[1:]) if mode == 1 else sums  # noqa: F821
                others = [part for k in range(1, len(factors)) if k != mode for part in (factors[k], [k, 0])]
                cross = np.einsum(sums, range(len(factors)), *others, [mode, 0])
            gram = np.prod([each.T @ each for each in factors if each is not factor], axis=0)
            for atom in 3 * list(range(RANK)):
                step = (cross[:, atom] - factor @ gram[atom]) / gram[atom, atom]
                factor[:, atom] = np.maximum(factor[:, atom] + step, 1e-9)
        if energy - 2 * np.vdot(cross, factor) + np.vdot(gram, factor.T @ factor) < 1.02 * residual * energy:
            break
        if sweep == 100:
            break
    return sweep


def _line(case: str, ours: Any, plain: Any, name: str) -> Result:
    return Result(case, f"NumPy {name}", timed(ours)[0], timed(plain)[0])


@race("survey")
def survey(data: Path) -> Iterator[Result]:
    for length, shape, storage in INPUTS:
        yield from _one_input(_samples(length, shape, storage), f"{length:,} of {shape}, {storage}")


def _one_input(samples: np.ndarray, case: str) -> Iterator[Result]:
    ranks = tuple(min(RANK, (size + 1) // 2) for size in samples.shape[1:])
    tucker, cp = ta.OnlineTucker(ranks, random_state=0), ta.OnlineCP(RANK, random_state=0)
    sweeps = _sweeps_to_match(samples, tucker.fit(samples).factors_)
    plain = partial(_hooi, samples, ranks, sweeps)
    yield _line(f"Tucker fit: {case}", partial(tucker.fit, samples), plain, f"HOSVD and {sweeps} sweeps")
    cores = tucker.encode(samples)
    factors = [factor.astype(cores.dtype) for factor in tucker.factors_]

    def project() -> np.ndarray:
        return mode_products(_floats(samples), [factor.T for factor in factors])

    yield _line(f"Tucker transform: {case}", partial(tucker.transform, samples), project, "tensordot")
    ours, plain = partial(tucker.inverse_transform, cores), partial(mode_products, cores, factors)
    yield _line(f"Tucker inverse: {case}", ours, plain, "tensordot")
    residual = 1 - cp.fit(samples).score(samples)
    yield _line(f"CP fit: {case}", partial(cp.fit, samples), partial(_hals, samples, residual), "HALS")


def _filled_hosvd(samples: np.ndarray, ranks: tuple[int, ...], residual: float) -> None:
    """Fill the gaps with the reconstruction, again and again."""
    gaps = np.isnan(samples)
    filled = np.where(gaps, np.nanmean(samples), samples)
    energy = np.nansum(samples**2)
    for _ in range(100):
        factors = _hosvd(filled, ranks)
        fitted = mode_products(mode_products(filled, [factor.T for factor in factors]), factors)
        np.copyto(filled, fitted, where=gaps)
        if np.sum((filled - fitted) ** 2) < 1.02 * residual * energy:
            break


@race("survey-settings")
def settings(data: Path) -> Iterator[Result]:
    """What each setting costs, against the default fit; and gaps, against NumPy."""
    samples, ranks = _samples(2000, (7, 13, 31), "f4"), (4, 6, 6)
    gappy = np.where(np.random.default_rng(0).random(samples.shape) < 0.5, np.float32("nan"), samples)
    options: list[dict[str, Any]] = [
        {"constraint": "nonnegative"},
        {"constraint": None},
        {"alpha": 0.1},
        {"alpha": 0.1, "ridge": 0.01},
        {"center": True},
        {"sparsity": 0.05},
        {"batch_size": 1},
        {"batch_size": "full"},
    ]
    for estimator, rank in ((ta.OnlineTucker, ranks), (ta.OnlineCP, RANK)):
        plain = timed(partial(estimator(rank, random_state=0).fit, samples))[0]
        for option, values in [*((option, samples) for option in options), ({}, gappy)]:
            seconds, model = timed(partial(estimator(rank, random_state=0, **option).fit, values))
            case = f"{estimator.__name__}: {option or 'half missing'}"
            yield Result(case, "the default fit", seconds, plain, f"explains {model.score(values):.4f}")
    model = ta.OnlineTucker(ranks, random_state=0).fit(gappy)
    plain = partial(_filled_hosvd, gappy, ranks, 1 - model.score(gappy))
    yield _line("Tucker fit, half missing", partial(model.fit, gappy), plain, "HOSVD, refilled")
