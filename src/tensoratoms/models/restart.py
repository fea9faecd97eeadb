"""Giving a useless atom a new job: the rank-one part of what the others leave unexplained."""

from collections.abc import Iterator
from math import prod

import numpy as np

from tensoratoms.models.base import Dictionary
from tensoratoms.models.form import Form
from tensoratoms.models.sparse import SparseDictionary
from tensoratoms.models.sparse_atoms import residual_atoms
from tensoratoms.models.statistics import Statistics, change_basis
from tensoratoms.solvers.factor import column_norms
from tensoratoms.sources.gate import Piece

_MOST_ENTRIES, _MOST_SAMPLES = 1 << 18, 256


def rank_one(
    residual: np.ndarray, form: Form, dictionary: Dictionary | None = None
) -> tuple[list[np.ndarray], np.ndarray]:
    """Fit one atom to `(n, I1, ..., IN)`, from the worst sample. Return its columns and its codes."""
    flat = residual.reshape(len(residual), -1)
    wanted = np.maximum(flat, 0) if form.positive else flat
    target = wanted[np.argmax(np.einsum("ij,ij->i", wanted, wanted))].reshape(residual.shape[1:])
    peak = np.unravel_index(np.argmax(np.abs(target)), target.shape)
    seen = [np.eye(1, size, int(at))[0] for size, at in zip(target.shape, peak, strict=True)]
    columns = list(seen)
    for _ in range(3):
        for mode, constraint in enumerate(form.constraints):
            column = target
            for other in reversed(range(target.ndim)):
                column = column if other == mode else np.tensordot(column, seen[other], (other, 0))
            column = dictionary.whole(column, mode) if dictionary else column
            if dictionary is None or constraint == "nonnegative":
                clipped = np.maximum(column, 0) if form.positive or constraint == "nonnegative" else column
                column = clipped if clipped.any() else np.abs(column)
            columns[mode] = column / (np.linalg.norm(column) or 1.0)
            seen[mode] = dictionary.visible(columns[mode], mode) if dictionary else columns[mode]
        codes = flat @ _outer(seen)
        codes = np.maximum(codes, 0) if form.positive else codes
        target = (codes @ flat).reshape(target.shape) if codes.any() else target
    return columns, codes


def _outer(vectors: list[np.ndarray]) -> np.ndarray:
    atom = vectors[0]
    for vector in vectors[1:]:
        atom = np.multiply.outer(atom, vector)
    return atom.ravel()


def is_cp(dictionary: Dictionary) -> bool:
    """Whether an atom owns its column in every mode. With one mode, Tucker is CP."""
    return len(dictionary.code_shape(dictionary.form.ranks)) == 1


def spare_columns(dictionary: Dictionary, stats: Statistics) -> list[tuple[int, int]]:
    """(mode, column) of each column that no code has used, or that repeats another. A CP atom has mode 0."""
    usage = stats["usage"].reshape(dictionary.code_shape(dictionary.form.ranks))
    grams = [dictionary.atom_gram()] if is_cp(dictionary) else dictionary.grams
    spare = []
    for mode, gram in enumerate(grams):
        if mode in dictionary.form.learned or (is_cp(dictionary) and dictionary.form.learned):
            used = usage.reshape(prod(usage.shape[:mode]), len(gram), -1).sum(axis=(0, 2))
            if (anchor := stats.get(f"anchor {mode}")) is not None:
                used = used + anchor.diagonal()
            norms = np.sqrt(gram.diagonal())
            alike, idle = np.abs(gram) > (1 - 1e-9) * norms * norms[:, None], used <= 1e-13 * used.max()
            if np.count_nonzero(alike) > np.count_nonzero(norms):
                idle |= np.triu(alike, 1).any(axis=0)
            spare += [(mode, column) for column in idle.nonzero()[0].tolist()]
    return spare


def redundant_columns(dictionary: Dictionary, stats: Statistics) -> list[tuple[int, int]]:
    """`spare_columns`, and those that another could absorb, as their codes and other modes agree."""
    found = set(spare_columns(dictionary, stats))
    for mode in dictionary.form.learned:
        gram = dictionary.gram(stats, dictionary.factors, mode)
        gram = gram.mean(axis=0) if gram.ndim == 3 else gram
        sizes = np.sqrt(np.diagonal(gram))
        pairs = np.abs(np.triu(gram, 1)) > (1 - 1e-10) * sizes * sizes[:, None]
        pairs[[column for at, column in found if is_cp(dictionary) or at == mode]] = (
            False  # Those are leaving.
        )
        twins = pairs.any(axis=0)
        found |= {(0 if is_cp(dictionary) else mode, int(column)) for column in np.flatnonzero(twins)}
    return sorted(found)


def importance(dictionary: Dictionary, stats: Statistics) -> np.ndarray:
    """How much the residual per sample would grow without each CP atom, if the others made up for it."""
    gram, usage = dictionary.atom_gram(), stats["usage"]
    if (anchor := stats.get(f"anchor {dictionary.form.learned[0]}")) is not None:
        usage = np.maximum(usage, np.diagonal(anchor))
    return usage / np.diagonal(np.linalg.inv(gram + 1e-12 * np.eye(len(gram))))


def restarted(
    dictionary: Dictionary, stats: Statistics, piece: Piece, columns: list[tuple[int, int]], least_gain: float
) -> list[np.ndarray] | None:
    """Factors with `columns` fitted to the residual of a piece, while each gains more than `least_gain`.

    The statistics of those columns are cleared. None if there was nothing to gain.
    """
    form, factors, changed = dictionary.form, [factor.copy() for factor in dictionary.factors], False
    find = residual_atoms if isinstance(dictionary, SparseDictionary) else _residual_atoms
    atoms = find(dictionary, piece, len(columns), least_gain, 1e-11 * stats.totals.energy)
    for (mode, column), vectors in zip(columns, atoms, strict=False):
        kept, changed = np.arange(form.ranks[mode]) != column, True
        for other in form.learned if is_cp(dictionary) else [mode]:
            size = column_norms(factors[other]).max() if form.ridge else 1.0
            factors[other][:, column] = vectors[other] * size
            change_basis(stats, other, kept * 1.0)
            dictionary.rescale(stats, other, kept * 1.0)
    return dictionary.feasible(factors) if changed else None


def _residual_atoms(
    dictionary: Dictionary, piece: Piece, count: int, least_gain: float, least_each: float
) -> Iterator[list[np.ndarray]]:
    """The columns of up to `count` atoms that gain `least_gain` in all, and `least_each` a sample."""
    most = max(4, min(_MOST_SAMPLES, _MOST_ENTRIES // piece.layout.size))
    part = piece.part(slice(None, None, -(-len(piece.rows) // most)))
    values = np.nan_to_num(part.checked() - dictionary.reconstruct(dictionary.encode(part)), copy=False)
    residual = values.astype(np.float64).reshape(len(values), *piece.layout.shape)
    least_gain = max(least_gain * len(part.rows) / len(piece.rows), least_each * len(values))
    for _ in range(min(count, most)):
        vectors, codes = rank_one(residual, dictionary.form, dictionary)
        if not np.sum(np.maximum(np.abs(codes) - dictionary.penalty, 0) ** 2) > least_gain:
            break
        atom = _outer([dictionary.visible(vector, other) for other, vector in enumerate(vectors)])
        residual -= np.outer(codes, atom).reshape(residual.shape)
        yield vectors
