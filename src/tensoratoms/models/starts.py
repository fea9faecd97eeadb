"""First factors, from some samples of shape `(n, I1, ..., IN)` without gaps."""

from collections.abc import Sequence
from math import prod

import numpy as np
import scipy.linalg

from tensoratoms.kernels.fibres import drawn_fibres
from tensoratoms.kernels.products import multi_mode_dot
from tensoratoms.models.form import Form
from tensoratoms.models.restart import rank_one
from tensoratoms.solvers.factor import column_norms
from tensoratoms.solvers.quadratic import solve_rows

METHODS = ("auto", "random", "dct", "extreme")
_EXTREME_SAMPLES, _EXTREME_SHARE = 1000, 0.03


def first_factors(
    init: str | Sequence[np.ndarray],
    form: Form,
    separable: bool,
    samples: np.ndarray,
    rng: np.random.Generator,
) -> list[np.ndarray]:
    """Factors that still have to be made feasible. `separable` is true for Tucker."""
    modes = list(zip(samples.shape[1:], form.ranks, form.constraints, strict=True))
    random = [_random(size, rank, constraint, rng) for size, rank, constraint in modes]
    if not isinstance(init, str):
        return [
            np.array(given, np.float64)
            if constraint == "fixed"
            else _repaired(given, spare, constraint, separable)
            for given, spare, (*_, constraint) in zip(init, random, modes, strict=True)
        ]
    if init == "dct":
        return [_cosines(size, rank, constraint) for size, rank, constraint in modes]
    if init == "extreme":
        return _extreme_factors(samples, form, separable, random, rng)
    if init == "random" or not samples.any():
        return random
    if len(modes) == 1 and (form.penalized or form.positive):
        chosen = samples[rng.permutation(len(samples))[: form.ranks[0]]].T.astype(np.float64)
        chosen /= column_norms(chosen) + 1e-300
        start = 0.1 * random[0] / column_norms(random[0])
        start[:, : chosen.shape[1]] += np.abs(chosen) if modes[0][2] == "nonnegative" else chosen
        return [start]
    if not separable:
        return random
    bases = leading_bases(samples, [rank if rank <= size else None for size, rank, _ in modes], rng)
    factors = []
    for mode, (basis, (size, rank, constraint)) in enumerate(zip(bases, modes, strict=True)):
        if constraint == "nonnegative":
            start = (
                _blocks(size, rank) if basis is None else _anchored(_fibres(samples, mode, 512, rng), basis)
            )
            factors.append(start + 0.01 * random[mode])
        else:
            factors.append(_cosines(size, rank, constraint) if basis is None else basis)
    return factors


def leading_bases(samples: np.ndarray, ranks: Sequence[int | None], rng: np.random.Generator) -> list:
    """A sequentially truncated higher-order SVD, estimated from some of each mode's fibres."""
    bases: list[np.ndarray | None] = [None] * len(ranks)
    for mode in sorted(range(len(ranks)), key=lambda mode: samples.shape[mode + 1]):
        if (rank := ranks[mode]) is not None:
            basis = bases[mode] = _leading_vectors(_fibres(samples, mode, 512 + 16 * rank, rng), rank, rng)
            if any(size is not None and done is None for size, done in zip(ranks, bases, strict=True)):
                samples = multi_mode_dot(
                    samples, [basis.T if other == mode else None for other in range(len(ranks))]
                )
    return bases


def _fibres(samples: np.ndarray, mode: int, most: int, rng: np.random.Generator) -> np.ndarray:
    """Up to `most` fibres as rows: all of them, or a draw that is weighted to keep their second moments."""
    stacked = samples.reshape(-1, samples.shape[mode + 1], prod(samples.shape[mode + 2 :]))
    if (count := len(stacked) * stacked.shape[2]) <= most:
        return stacked.transpose(0, 2, 1).reshape(count, -1)
    return drawn_fibres(stacked, rng.random(most))


def _leading_vectors(fibres: np.ndarray, rank: int, rng: np.random.Generator) -> np.ndarray:
    """The top right singular vectors. A long side is first narrowed by a randomised range finder."""
    size, width = fibres.shape[1], rank + 10
    basis = None
    if size > 2 * width:
        left = rng.standard_normal((len(fibres), width))
        for last in (False, True):
            basis = multi_mode_dot(fibres[None], [left.T, None])[0].T.astype(np.float64)
            basis = _orthonormal(basis, rng)
            left = multi_mode_dot(fibres, [basis.T]).astype(np.float64)
            left = left if last else _orthonormal(left, rng)
        fibres = left
    fibres = fibres.astype(np.float64, copy=False)
    vectors = np.linalg.eigh(fibres.T @ fibres).eigenvectors[:, : -rank - 1 : -1]
    vectors = vectors if basis is None else basis @ vectors
    return vectors * np.where((vectors * vectors * vectors).sum(axis=0) < 0, -1, 1)


def _orthonormal(tall: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A basis of the columns. Two rounds on the Gram matrix are several times as fast as QR."""
    if len(tall) < tall.shape[1]:
        return tall
    for _ in range(3):
        values, vectors = np.linalg.eigh(tall.T @ tall)
        lost = values <= 1e-14 * values[-1]
        tall = tall @ (vectors / np.sqrt(np.where(lost, np.inf, values)))
        if values[0] > 1e-4 * values[-1]:
            break
        tall[:, lost] = rng.standard_normal((len(tall), lost.sum())) / np.sqrt(len(tall))
    return tall


def _random(size: int, rank: int, constraint: str | None, rng: np.random.Generator) -> np.ndarray:
    factor = rng.random((size, rank)) if constraint == "nonnegative" else rng.standard_normal((size, rank))
    return factor / column_norms(factor)


def _cosines(size: int, rank: int, constraint: str | None) -> np.ndarray:
    """The lowest frequencies of the DCT; if overcomplete, finer steps with their means removed."""
    if rank <= size:
        waves = np.cos(np.pi * np.outer(np.arange(size) + 0.5, np.arange(rank)) / size)
    else:
        waves = np.cos(np.pi * np.outer(np.arange(size), np.arange(rank)) / rank)
        waves[:, 1:] -= waves[:, 1:].mean(axis=0) * (size > 1)
    if constraint == "nonnegative":
        waves = waves - np.minimum(waves.min(axis=0), 0)
    return waves / column_norms(waves)


def _blocks(size: int, rank: int) -> np.ndarray:
    """Runs of neighbouring entries: nonnegative, and yet nearly orthogonal."""
    edges, entries = np.arange(rank + 1) * (size / rank), np.arange(size)[:, None]
    overlap = np.maximum(np.minimum(edges[1:], entries + 1) - np.maximum(edges[:-1], entries), 0)
    return overlap / column_norms(overlap)


def _anchored(fibres: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """Each column owns one of a mode's most distinct rows. The other rows are nonnegative mixtures."""
    rows = basis @ np.linalg.qr(fibres @ basis).R.T
    anchors = rows[scipy.linalg.qr(rows.T, mode="r", pivoting=True)[1][: basis.shape[1]]]
    columns = solve_rows(anchors @ anchors.T, rows @ anchors.T, positive=True)
    return columns / np.maximum(column_norms(columns), 1e-300)


def _repaired(given: np.ndarray, spare: np.ndarray, constraint: str | None, separable: bool) -> np.ndarray:
    """Replace zero columns, and for Tucker repeated ones. A CP atom may share some of its columns."""
    factor = np.array(given, np.float64)
    factor = np.maximum(factor, 0) if constraint == "nonnegative" else factor
    unit = factor / np.maximum(column_norms(factor), 1e-300)
    broken = ~factor.any(axis=0)
    if separable:
        broken |= (np.abs(np.triu(unit.T @ unit, 1)) > 1 - 1e-12).any(axis=0)
    return np.where(broken, spare, factor)


def _extreme_factors(
    samples: np.ndarray, form: Form, separable: bool, spare: list[np.ndarray], rng: np.random.Generator
) -> list[np.ndarray]:
    if separable:
        fibres = (
            np.moveaxis(samples, mode + 1, -1).reshape(-1, len(factor)) for mode, factor in enumerate(spare)
        )
        factors = [_extremes(rows, rank, rng).T for rows, rank in zip(fibres, form.ranks, strict=True)]
    else:
        atoms = _extremes(samples.reshape(len(samples), -1), form.ranks[0], rng)
        vectors = [rank_one(atom.reshape(1, *samples.shape[1:]), form)[0] for atom in atoms]
        factors = [np.column_stack(columns) for columns in zip(*vectors, strict=True)]
    factors = [np.maximum(factor, 0) if form.positive else factor for factor in factors]
    factors = [
        np.where(factor.any(axis=0), factor, other) for factor, other in zip(factors, spare, strict=True)
    ]
    return [factor / column_norms(factor) for factor in factors]


def _extremes(rows: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """The corners of the cloud of rows, each the mean of the few that lie furthest along a direction."""
    rows = rows[np.sort(rng.permutation(len(rows))[:_EXTREME_SAMPLES])].astype(np.float64)
    residual = rows @ _leading_vectors(rows, min(count, rows.shape[1]), rng)
    corners = []
    for _ in range(count):
        along = residual @ residual[np.argmax(np.einsum("ij,ij->i", residual, residual))]
        furthest = np.argsort(along)[-max(1, round(_EXTREME_SHARE * len(rows))) :]
        corners.append(rows[furthest].mean(axis=0))
        direction = residual[furthest].mean(axis=0)
        residual -= np.outer(residual @ direction, direction / (direction @ direction or 1.0))
    return np.array(corners)
