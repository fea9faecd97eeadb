"""The words that topics start from. Started at random, two often share one theme and miss another."""

import numpy as np
from scipy.sparse import csr_array

from tensoratoms.tasks.columns import unit
from tensoratoms.tasks.topics.events import Burst

_COMMON_WORDS = 600


def starting_words(
    rows: csr_array, bins: np.ndarray, n_topics: int, bursts: list[Burst], rng: np.random.Generator
) -> np.ndarray:
    """Unit columns: first the bursts with some of the words beside them, then groups of common words."""
    words = 0.01 * unit(rng.random((rows.shape[1], n_topics)))
    for topic, burst in enumerate(bursts):
        nearby = rows[np.flatnonzero((bins == burst.first) | (bins == burst.first + 1))]
        own = np.zeros(rows.shape[1])
        own[burst.words] = 1
        words[:, topic] = unit(unit(own) + unit(nearby.T @ (nearby @ own)))
    mean = rows.mean(0)
    common = np.argsort(-mean, kind="stable")[: max(_COMMON_WORDS, 2 * n_topics)]
    block = rows[:, common]
    excess = (block.T @ block).toarray() / rows.shape[0] - np.outer(mean[common], mean[common])
    np.fill_diagonal(excess, 0)
    np.maximum(excess, 0, out=excess)
    for topic in range(n_topics):
        if topic >= len(bursts):
            words[common, topic] += _strongest_group(excess)
        # Later topics look elsewhere: the more a word weighs here, the less its pairs count.
        weights = words[common, topic] / words[:, topic].max()
        excess *= 1 - weights
        excess *= (1 - weights)[:, None]
    return unit(words)


def _strongest_group(excess: np.ndarray) -> np.ndarray:
    """The word that occurs with others most, and those others: a few power iterations from its column."""
    group = np.zeros(len(excess))
    group[np.argmax(np.einsum("ij,ij->i", excess, excess))] = 1
    for _ in range(3):
        group = unit(group + unit(excess @ group))
    return group
