"""Nonnegative CP of the two tensors that dated documents make. Neither tensor is ever formed."""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.sparse import csr_array

from tensoratoms.solvers.quadratic import solve_rows
from tensoratoms.tasks.columns import unit
from tensoratoms.tasks.progress import Progress
from tensoratoms.tasks.topics.events import Burst, membership
from tensoratoms.tasks.topics.start import starting_words

_SWEEPS = 30
# The least share of an event's squared weights that lies on the words of its burst.
_ANCHOR = 0.75


class Factors(NamedTuple):
    """`words` is (words, topics) with columns of unit length; `activity` is (bins, topics), per document."""

    words: np.ndarray
    activity: np.ndarray


def _anchor(words: np.ndarray, bursts: list[Burst]) -> None:
    """Keep most of each event's weight on its burst. Left free, a small event drifts into its era's theme."""
    for topic, burst in enumerate(bursts):
        own = words[burst.words, topic].copy()
        share = own @ own
        if 0 < share < _ANCHOR:
            words[:, topic] *= np.sqrt((1 - _ANCHOR) / (1 - share))
            words[burst.words, topic] = own * np.sqrt(_ANCHOR / share)


def _improve(gram: np.ndarray, linear: np.ndarray, start: np.ndarray) -> np.ndarray:
    return solve_rows(gram, linear, positive=True, start=start, sweeps=3)


def _smooth(binned: np.ndarray) -> np.ndarray:
    return gaussian_filter1d(binned, 1.0, axis=0, mode="constant") * np.sqrt(2 * np.pi)


def pair_strength(rows: csr_array, squares: csr_array, words: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each document x and topic w: `w (x x' - diag(x^2)) w`, which takes two shared words, and `x w`."""
    projections = rows @ words
    return projections**2 - squares @ words**2, projections


def cooccurrence(
    rows: csr_array,
    bins: np.ndarray,
    n_topics: int,
    bursts: list[Burst],
    rng: np.random.Generator,
    report: Progress,
) -> Factors:
    """Symmetric CP of time x word x word.

    Slice t sums `x x' - diag(x^2) - m m'` over the documents x near bin t, where m is the mean document,
    and is divided by the root of their number, which evens out the noise. Bursts get a free time factor;
    the other topics are held to a constant rate.
    """
    gather, mean, sizes = membership(bins), rows.mean(0), np.bincount(bins).astype(float)
    # The diagonal is linear in the documents, so each bin's is summed once.
    squares = gather @ rows.power(2)
    rows_by_word, squares_by_word = rows.T, squares.T
    roots = np.sqrt(_smooth(sizes))[:, None]
    words = starting_words(rows, bins, n_topics, bursts, rng)
    times = np.zeros((len(roots), n_topics))
    for sweep in range(_SWEEPS):
        projections, overlap, baseline = rows @ words, words.T @ words, mean @ words
        strength = gather @ projections**2 - squares @ words**2
        linear = _smooth(strength - np.outer(sizes, baseline**2)) / roots
        _update_times(times, overlap**2, linear, roots, len(bursts))
        weights = _smooth(times / roots)
        linear = (
            rows_by_word @ (weights.take(bins, axis=0) * projections)
            - (squares_by_word @ weights) * words
            - np.outer(mean, baseline * (sizes @ weights))
        )
        # Both word modes move at once, so a full step would overshoot.
        words = unit(words + _improve(times.T @ times * overlap, linear, words))
        _anchor(words, bursts)
        report((sweep + 1) / _SWEEPS)
    return Factors(words, times / roots)


def _update_times(
    times: np.ndarray, gram: np.ndarray, linear: np.ndarray, roots: np.ndarray, n_free: int
) -> None:
    """Update the first `n_free` columns freely, and the others as multiples of `roots`. In place."""
    free, steady = slice(n_free), slice(n_free, None)
    if n_free:
        rest = linear[:, free] - times[:, steady] @ gram[steady, free]
        times[:, free] = _improve(gram[free, free], rest, times[:, free])
    profile = unit(roots)
    rest = profile.T @ (linear[:, steady] - times[:, free] @ gram[free, steady])
    rates = solve_rows(gram[steady, steady], rest, positive=True)
    # At a rate of zero a topic's words would never move again.
    times[:, steady] = profile * np.maximum(rates, 1e-3 * rates.max() + 1e-9)


def documents(
    rows: csr_array,
    bins: np.ndarray,
    n_topics: int,
    bursts: list[Burst],
    rng: np.random.Generator,
    report: Progress,
) -> Factors:
    """CP of time x word x document, whose slice k holds the k-th document, in random order, of every bin."""
    order = np.lexsort((rng.random(len(bins)), bins))
    slots = np.empty_like(bins)
    slots[order] = np.arange(len(bins)) - np.searchsorted(bins[order], bins[order])
    by_bin, by_slot = membership(bins), membership(slots)
    words = starting_words(rows, bins, n_topics, bursts, rng)
    times, codes = np.zeros((by_bin.shape[0], n_topics)), unit(np.ones((by_slot.shape[0], n_topics)))
    for sweep in range(_SWEEPS):
        projections, overlap = rows @ words, words.T @ words
        times = _improve(overlap * (codes.T @ codes), by_bin @ (projections * codes[slots]), times)
        codes = _improve(overlap * (times.T @ times), by_slot @ (projections * times[bins]), codes)
        updated = _improve(times.T @ times * (codes.T @ codes), rows.T @ (times[bins] * codes[slots]), words)
        times *= np.linalg.norm(updated, axis=0) * np.linalg.norm(codes, axis=0)
        words, codes = unit(updated), unit(codes)
        report((sweep + 1) / _SWEEPS)
    return Factors(words, by_bin @ (times[bins] * codes[slots]) / np.bincount(bins)[:, None])


METHODS = {"cooccurrence": cooccurrence, "documents": documents}
