"""Completing one tensor in memory: hide some entries, refine a model until they stop improving, refit."""

from dataclasses import dataclass
from itertools import islice
from math import prod
from typing import NamedTuple

import numpy as np

from tensoratoms.tasks.impute.holdout import gap_extent, gap_shape, like_gaps, scattered
from tensoratoms.tasks.impute.model import GaussianTucker, refine
from tensoratoms.tasks.impute.naive import NaiveFill, fill_slices, is_smooth, naive_fill
from tensoratoms.tasks.progress import Progress


class Effort(NamedTuple):
    """The search ends after `patience` rounds in a row that lower the error by less than the share `gain`.

    There are `repeats` searches, or up to `most_repeats` while only a few long gaps have been held out.
    """

    steps: int
    gain: float
    patience: int
    rounds: int
    repeats: int
    most_repeats: int


EFFORTS = {
    "fast": Effort(steps=1, gain=0.25, patience=1, rounds=20, repeats=1, most_repeats=1),
    "balanced": Effort(steps=2, gain=0.015, patience=1, rounds=60, repeats=1, most_repeats=4),
    "best": Effort(steps=5, gain=0.001, patience=3, rounds=200, repeats=4, most_repeats=16),
}
# With fewer known entries than this, hiding some says nothing.
FEWEST_KNOWN = 16


@dataclass(frozen=True)
class Choice:
    """What the held-out entries chose.

    Attributes
    ----------
    ranks, learned
        For each axis: how many directions the model keeps, and whether they are learned or cosines.
    model_weight
        The model's mean share of the fill. The rest is the naive fill's.
    naive
        The best of the naive rules.
    gap_shape
        The length of a typical gap along each axis.
    """

    ranks: tuple[int, ...]
    learned: tuple[bool, ...]
    model_weight: float
    naive: NaiveFill
    gap_shape: tuple[int, ...]


class Trial(NamedTuple):
    """An estimate of every entry, and the errors that it and the naive fill made on the `held_out` ones.

    `n_gaps` is about how many separate long gaps were held out; infinity if the gaps are scattered.
    """

    estimate: np.ndarray
    held_out: np.ndarray
    errors: np.ndarray
    naive_errors: np.ndarray
    n_gaps: float
    choice: Choice


def search(
    values: np.ndarray,
    known: np.ndarray,
    gaps: np.ndarray,
    variable_axis: int | None,
    effort: Effort,
    rng: np.random.Generator,
    report: Progress,
) -> Trial:
    """Estimate `values`, which is centred and zero where it is not `known`, for the sake of its `gaps`."""
    patch = gap_shape(gaps, known)
    if np.count_nonzero(known) < FEWEST_KNOWN:
        nothing = np.zeros(0, np.intp)
        filled, rule = naive_fill(values, known, nothing)
        choice = Choice((0,) * values.ndim, (False,) * values.ndim, 0.0, rule, patch)
        return Trial(filled, nothing, np.zeros(0), np.zeros(0), np.inf, choice)
    training = known.copy()
    extent = tuple(np.maximum(patch, gap_extent(gaps, known)).tolist())
    probes = held_out = like_gaps(gaps, known, extent, rng) if prod(extent) > 1 else scattered(known, rng)
    training.ravel()[held_out] = False
    n_gaps = np.inf
    if prod(extent) > 1:
        probes, n_gaps = scattered(training, rng), len(held_out) / prod(extent)
        training.ravel()[probes] = False
    start, rule = naive_fill(values, training, held_out)
    truth = values.ravel()[held_out].astype(float)
    naive_errors = start.ravel()[held_out] - truth
    # A gap's error is alike in all its entries, so it piles up in a few entries of the core.
    caution = 0.1 * (prod(patch) - 1) * float(np.mean(naive_errors**2))
    cautious_rounds = np.log2(prod(patch))
    naive_error = float(np.sqrt(np.mean(naive_errors**2)))
    rounds = islice(refine(values, training, probes, start, caution, effort.steps), effort.rounds)
    del start
    best, errors, lowest, idle = None, naive_errors, np.inf, 0
    for turn, (model, estimate) in enumerate(rounds, 1):
        missed = _bridged(estimate, model, training).ravel()[held_out] - truth
        error = float(np.sqrt(np.mean(missed**2)))
        idle = 0 if error < (1 - effort.gain) * lowest else idle + 1
        if best is None or error < lowest:
            best, errors, lowest = model, missed, error
        report(1 - 0.75**turn)
        # A model that has not left the naive fill behind may still be finding its first factors.
        warm = turn > cautious_rounds + (0 if lowest < 0.8 * naive_error else 4)
        if error < 1e-6 or (warm and idle >= effort.patience + _extra_patience(values)):
            break
    del rounds, estimate
    assert best is not None
    weights = _model_weights(errors, naive_errors, held_out, values.shape, variable_axis)
    estimate = _bridged(best.solved(values, known, effort.steps).reconstruct(), best, known)
    if weights.min() < 1:
        estimate *= weights
        estimate += (1 - weights) * naive_fill(values, known, held_out, rule)[0]
    weights = np.broadcast_to(weights, values.shape)[np.unravel_index(held_out, values.shape)]
    learned = tuple(basis.learned is not None for basis in best.bases)
    choice = Choice(best.core.shape, learned, float(weights.mean()), rule, patch)
    errors = weights * errors + (1 - weights) * naive_errors
    return Trial(estimate, held_out, errors, naive_errors, n_gaps, choice)


def _extra_patience(values: np.ndarray) -> int:
    """A small tensor has few entries to hold out, so its errors are noisy; and its rounds cost little."""
    return 4 if values.size < 100_000 else 1 if values.size < 1_000_000 else 0


def _model_weights(
    errors: np.ndarray,
    naive_errors: np.ndarray,
    entries: np.ndarray,
    shape: tuple[int, ...],
    axis: int | None,
) -> np.ndarray:
    """The model's share in the blend of least squared error, for each variable along `axis`."""
    difference = naive_errors - errors
    overall = (naive_errors @ difference + 1e-30) / (difference @ difference + 1e-30)
    weights = np.full([size if place == axis else 1 for place, size in enumerate(shape)], overall, np.float32)
    if axis is not None:
        variables = np.unravel_index(entries, shape)[axis]
        count, gain, spread = (
            np.bincount(variables, each, shape[axis])
            for each in (None, naive_errors * difference, difference**2)
        )
        own = np.clip((gain + 1e-30) / (spread + 1e-30), 0, 1)
        weights += (count / (count + 30) * (own - overall)).reshape(weights.shape)
    # A slight share for the naive fill is not worth a pass over the data.
    return np.where(weights > 0.9, 1, weights.clip(0))


def empty_slices(known: np.ndarray, axis: int) -> np.ndarray:
    return np.logical_not(known.any(tuple(other for other in range(known.ndim) if other != axis)))


def _bridged(estimate: np.ndarray, model: GaussianTucker, known: np.ndarray) -> np.ndarray:
    """A learned factor knows nothing of a slice without data, so the slices around it fill it. In place."""
    for axis, basis in enumerate(model.bases):
        if basis.learned is not None and (empty := empty_slices(known, axis)).any():
            fill_slices(estimate, axis, empty)
    return estimate


def guesswork(estimate: np.ndarray, known: np.ndarray) -> np.ndarray:
    """The entries of slices that have no data, along axes whose neighbours tell nothing either."""
    guessed = np.zeros((1,) * known.ndim, bool)
    # In a single series every gap is an empty slice, and the held-out error speaks for it.
    for axis in range(known.ndim if np.squeeze(known).ndim > 1 else 0):
        empty = empty_slices(known, axis)
        if empty.any() and not is_smooth(estimate.compress(~empty, axis), axis):
            guessed = guessed | empty.reshape(-1, *[1] * (known.ndim - 1 - axis))
    return np.broadcast_to(guessed, known.shape)
