"""Dynamic topics against scikit-learn's NMF and LDA: planted events, coherence, and time.

Every model gets the same words. An event is planted by adding a few of ten rare, real words to each of some
real documents that are neighbours in time. It counts as found if one topic has six of them in its top ten.
"""

import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.decomposition import NMF, LatentDirichletAllocation
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer

import tensoratoms as ta
from benchmarks.race import Result, race, timed
from tensoratoms.tasks.topics.words import ENGLISH, split_words

CORPORA = {
    "headlines": ("nyt_epu_headlines.csv", "headline", "ref_date"),
    "speeches": ("sotu.csv", "text", "year"),
}
RUNS, EVENTS_PER_RUN, EVENT_WORDS = 6, 5, 10
TopWords = list[list[str]]


def load(data: Path, name: str) -> tuple[list[str], list[str]]:
    file, text, date = CORPORA[name]
    table = pd.read_csv(data / "text" / file, dtype=str).fillna("").sort_values(date, kind="stable")
    return table[text].tolist(), table[date].tolist()


def count_words(texts: list[str]) -> tuple[np.ndarray, np.ndarray]:
    counter = CountVectorizer(
        analyzer=lambda text: [word for word in split_words(text) if word not in ENGLISH],
        min_df=5,
        max_df=0.5,
    )
    return counter.fit_transform(texts), counter.get_feature_names_out()


def plant(texts: list[str], size: int, seed: int) -> tuple[list[str], list[set[str]]]:
    """Texts, in order of time, with events that each touch `size` of `2 * size` neighbouring ones."""
    rng = np.random.default_rng(seed)
    counts, words = count_words(texts)
    frequency = np.bincount(counts.indices)
    events = rng.choice(words[frequency <= 20], (EVENTS_PER_RUN, EVENT_WORDS), replace=False)
    # A headline takes four of the words, and a paragraph six.
    added = 4 if counts.nnz < 10 * len(texts) else 6
    texts = list(texts)
    for event in events:
        start = rng.integers(len(texts) - 2 * size)
        for row in start + rng.choice(2 * size, size, replace=False):
            texts[row] += " " + " ".join(rng.choice(event, added, replace=False))
    return texts, [set(event) for event in events]


def found(topics: TopWords, events: list[set[str]]) -> int:
    return sum(any(len(event & set(topic)) >= 6 for topic in topics) for event in events)


def coherence(topics: TopWords, texts: list[str]) -> float:
    """The mean NPMI of each topic's pairs of top words, over documents. A pair that never meets scores -1."""
    counts, words = count_words(texts)
    present, place = (counts > 0).astype(float).tocsc(), {word: index for index, word in enumerate(words)}
    scores = []
    for topic in topics:
        columns = present[:, [place[word] for word in topic]]
        joint = (columns.T @ columns).toarray() / len(texts)
        first, second = np.triu_indices(len(topic), 1)
        both, apart = joint[first, second], joint[first, first] * joint[second, second]
        met = both > 0
        # Pairs that a topic lacks, having under ten words, count as never meeting.
        scores.append((np.sum(np.log(both[met] / apart[met]) / -np.log(both[met])) - (45 - met.sum())) / 45)
    return float(np.mean(scores))


def ours(
    texts: list[str], dates: list[str], n_topics: int, seed: int, method: str = "cooccurrence"
) -> TopWords:
    model = ta.DynamicTopics(n_topics, method=method, random_state=seed).fit(texts, dates)
    return [words.split(", ") for words in model.topics_["words"]]


def _top(components: np.ndarray, words: np.ndarray) -> TopWords:
    return words[np.argsort(-components, axis=1)[:, :10]].tolist()


def nmf(texts: list[str], dates: list[str], n_topics: int, seed: int) -> TopWords:
    counts, words = count_words(texts)
    rows = TfidfTransformer(sublinear_tf=True).fit_transform(counts).astype(np.float32)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        return _top(NMF(n_topics, init="nndsvda", random_state=seed).fit(rows).components_, words)


def lda(texts: list[str], dates: list[str], n_topics: int, seed: int) -> TopWords:
    counts, words = count_words(texts)
    model = LatentDirichletAllocation(n_topics, max_iter=20, random_state=seed, n_jobs=-1)
    return _top(model.fit(counts).components_, words)


Model = Callable[[list[str], list[str], int, int], TopWords]
PEERS: dict[str, Model] = {"scikit-learn NMF": nmf, "scikit-learn LDA": lda}


def recovered(model: Model, texts: list[str], dates: list[str], size: int) -> str:
    runs = (plant(texts, size, 100 + seed) for seed in range(RUNS))
    total = sum(found(model(planted, dates, 20, seed), events) for seed, (planted, events) in enumerate(runs))
    return f"{total} of {RUNS * EVENTS_PER_RUN} found"


@race("topic-events")
def planted_events(data: Path) -> Iterator[Result]:
    for name in CORPORA:
        texts, dates = load(data, name)
        for size in (30, 15):
            quality = recovered(ours, texts, dates, size)
            note = f'method="documents": {recovered(partial(ours, method="documents"), texts, dates, size)}'
            for peer, model in PEERS.items():
                case = f"{name}, events of {size} documents"
                yield Result(case, peer, None, None, quality, recovered(model, texts, dates, size), note)


@race("topic-coherence")
def topic_coherence(data: Path) -> Iterator[Result]:
    for name in CORPORA:
        texts, dates = load(data, name)
        for n_topics in (5, 10, 20, 50):
            seconds, topics = timed(partial(ours, texts, dates, n_topics, 0))
            for peer, model in PEERS.items():
                peer_seconds, theirs = timed(partial(model, texts, dates, n_topics, 0), warm=False)
                qualities = (f"NPMI {coherence(each, texts):.3f}" for each in (topics, theirs))
                yield Result(f"{name}, {n_topics} topics", peer, seconds, peer_seconds, *qualities)


@race("topic-scaling")
def topic_scaling(data: Path) -> Iterator[Result]:
    """Each document ten times over, with a tenth of its words dropped at random from each copy."""
    rng = np.random.default_rng(0)
    for name in CORPORA:
        texts, dates = load(data, name)
        copies = [" ".join(word for word in text.split() if rng.random() > 0.1) for text in texts * 10]
        small, _ = timed(partial(ours, copies[: len(texts)], dates, 20, 0))
        large, _ = timed(partial(ours, copies, dates * 10, 20, 0))
        note = f"{large / small:.1f} times as long as {len(texts):,} documents"
        yield Result(f"{name}, {len(copies):,} documents", "", large, note=note)
