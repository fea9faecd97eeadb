"""Time bins of about equal numbers of documents, and the bursts of words that start the event topics."""

import heapq
from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh
from scipy.sparse import csr_array

DOCUMENTS_PER_BIN = 30
MOST_BINS = 1024
_SEED_WORDS = 10
_CANDIDATE_WORDS = 150


def time_bins(times: np.ndarray) -> np.ndarray:
    """The bin of each document, in order of time. Documents of one date share a bin."""
    size = max(min(DOCUMENTS_PER_BIN, len(times) // 12), -(-len(times) // MOST_BINS), 1)
    _, places, counts = np.unique(times, return_inverse=True, return_counts=True)
    return np.unique((np.cumsum(counts) - counts / 2) // size, return_inverse=True)[1][places]


def membership(groups: np.ndarray) -> csr_array:
    """The matrix that sums rows by their group."""
    return csr_array((np.ones(len(groups)), (groups, np.arange(len(groups)))))


class Burst(NamedTuple):
    """Words that crowd together into the bins `first` and `first + 1`."""

    words: np.ndarray
    first: int


def find_bursts(rows: csr_array, bins: np.ndarray, most: int) -> list[Burst]:
    """The strongest bursts, with no word in two of them. Fewer than `most` if the rest could be chance."""
    present = csr_array((np.ones(rows.nnz), rows.indices, rows.indptr), rows.shape)
    counts = membership(bins) @ present
    n_windows = counts.shape[0] - 1
    if n_windows < 3:
        return []
    window, word, deviance, share = _crowded_words(counts)
    # About the largest deviance among so many words and windows, if dates and words were unrelated.
    chance = 0.8 * np.log(n_windows * rows.shape[1])
    # A word that is rare outside its window says more about an event than one that is merely commoner in it.
    weight = deviance * np.cbrt(share)
    starts = np.searchsorted(window, np.arange(n_windows + 1))
    present, edges = present[np.argsort(bins, kind="stable")], np.append(0, np.cumsum(np.bincount(bins)))
    taken = np.zeros(rows.shape[1], bool)

    def candidate(first: int) -> tuple[float, int, np.ndarray]:
        inside = np.arange(starts[first], starts[first + 1])
        inside = inside[~taken[word[inside]]][:_CANDIDATE_WORDS]
        if len(inside) == 0 or deviance[inside[0]] <= chance:
            return 0, first, inside[:0]
        score, chosen = _companions(present[edges[first] : edges[first + 2]][:, word[inside]], weight[inside])
        return -score, first, word[inside[chosen]]

    # Taking words away rarely raises a window's score, so only the best window is scored again.
    queue = [candidate(int(first)) for first in np.unique(window[deviance > chance])]
    heapq.heapify(queue)
    bursts: list[Burst] = []
    while queue and queue[0][0] < 0 and len(bursts) < most:
        _, first, words = queue[0]
        if not taken[words].any():
            bursts.append(Burst(words, first))
            taken[words] = True
        heapq.heapreplace(queue, candidate(first))
    return bursts


def _crowded_words(counts: csr_array) -> tuple[np.ndarray, ...]:
    """Each word that a two-bin window has too much of: window, word, Poisson deviance, share of all its uses.

    They come by window, the largest deviance first.
    """
    windows = (counts[:-1] + counts[1:]).tocoo()
    totals = counts.sum(0)[windows.col]
    expected = windows.sum(1)[windows.row] * totals / counts.sum()
    seen = windows.data
    deviance = seen * np.log(seen / expected) - (seen - expected)
    kept = np.flatnonzero((seen >= 4) & (seen > 1.001 * expected))
    kept = kept[np.lexsort((-deviance[kept], windows.row[kept]))]
    return windows.row[kept], windows.col[kept], deviance[kept], (seen / totals)[kept]


def _companions(present: csr_array, weight: np.ndarray) -> tuple[float, np.ndarray]:
    """A score, and the columns that share documents most: two events in one window must not start as one."""
    together = (present.T @ present).toarray()
    counts = np.diagonal(together)
    scale = np.sqrt(weight / counts)
    affinity = (together - np.outer(counts, counts) / present.shape[0]) * scale * scale[:, None]
    affinity[np.diag_indices_from(affinity)] /= 2  # A word on its own counts, but less than words together.
    loadings = eigh(affinity, subset_by_index=[len(counts) - 1] * 2)[1][:, 0]
    loadings *= np.sign(loadings[np.argmax(np.abs(loadings))])
    strongest = np.argsort(-loadings, kind="stable")[:_SEED_WORDS]
    strongest = strongest[loadings[strongest] > 0.2 * loadings.max()]
    part = loadings[strongest]
    return float(part @ affinity[np.ix_(strongest, strongest)] @ part / (part @ part)), strongest
