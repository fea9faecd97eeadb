"""`DynamicTopics`: dated texts in, tables out."""

from collections.abc import Collection, Iterable
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from tensoratoms import archive
from tensoratoms.files import PathLike
from tensoratoms.io.dates import parse_dates
from tensoratoms.kernels.threads import using_threads
from tensoratoms.solvers.quadratic import solve_rows
from tensoratoms.tasks.progress import Progress, silent
from tensoratoms.tasks.topics.events import find_bursts, time_bins
from tensoratoms.tasks.topics.factorize import METHODS, Factors, pair_strength
from tensoratoms.tasks.topics.timeline import PERIODS, describe_topics
from tensoratoms.tasks.topics.words import ENGLISH, Vocabulary, learn_vocabulary, split_words

MOST_TOPICS = 500
_TYPICAL_DOCUMENTS = 5


class DynamicTopics(TransformerMixin, BaseEstimator):
    """Find lasting topics and short events in dated texts, by a nonnegative CP decomposition.

    Parameters
    ----------
    n_topics : int
        Up to half of them are events; fewer if the texts have fewer bursts.
    method : {"cooccurrence", "documents"}
        Factorise time x word x word, or time x word x document.
    stop_words : collection of str
        Words to ignore, in any case. A phrase stands for each of its words.
    english_stop_words : bool
        Also ignore common English words.
    min_documents : int, optional
        Ignore words that are in fewer texts. The default is 5, and down to 2 for small collections.
    max_share : float
        Ignore words that are in a larger share of the texts.
    period : {"minute", "hour", "day", "week", "month", "quarter", "year"}, optional
        The unit of `timeline_`. It does not change the topics. By default it suits the dates.
    random_state : int or None
    n_jobs : int, optional
        Threads; by default all usable cores.

    Attributes
    ----------
    topics_ : DataFrame
        One row per topic: `kind` ("lasting" or "event"), the top ten `words`, the `peak` period, and its
        `share` of all topics. Lasting topics come first, by share, then events, by date.
    timeline_ : DataFrame of shape (n_periods, n_topics)
        Each topic's share of each period that has documents. An event counts only while it is active.
    counts_ : Series of shape (n_periods,)
        The documents in each period.
    typical_ : DataFrame
        Up to five of the clearest documents of each `topic`: their position `row` in the input, and `date`.
    components_ : ndarray of shape (n_topics, n_words)
        Nonnegative weights of `words_`; each row has unit length.
    words_ : ndarray of shape (n_words,)
    skipped_ : dict
        How many rows had "no text", "no date" or "no usable word". Each counts under the first that applies.
    """

    def __init__(
        self,
        n_topics: int = 20,
        *,
        method: str = "cooccurrence",
        stop_words: Collection[str] = (),
        english_stop_words: bool = True,
        min_documents: int | None = None,
        max_share: float = 0.5,
        period: str | None = None,
        random_state: int | None = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.n_topics = n_topics
        self.method = method
        self.stop_words = stop_words
        self.english_stop_words = english_stop_words
        self.min_documents = min_documents
        self.max_share = max_share
        self.period = period
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(
        self, texts: Iterable[str | None], dates: Any, *, progress: Progress | None = None
    ) -> "DynamicTopics":
        """Learn topics. `dates` holds one date, date text or plain year per text, in any order."""
        self._check_settings()
        documents = _as_texts(texts)
        if not documents:
            raise ValueError("There are no texts to learn from.")
        when = parse_dates(dates if hasattr(dates, "__len__") else list(dates)).tz_localize(None)
        if len(when) != len(documents):
            raise ValueError(
                f"There are {len(documents):,} texts and {len(when):,} dates. Give one for each."
            )
        written = np.array([bool(text) and not text.isspace() for text in documents], bool)
        dated = np.flatnonzero(written & when.notna())
        stop_words = {word for entry in self.stop_words for word in split_words(str(entry))}
        vocabulary, rows = learn_vocabulary(
            [documents[row] for row in dated],
            stop_words | ENGLISH if self.english_stop_words else stop_words,
            self.min_documents or int(np.clip(len(dated) // 100, 2, 5)),
            self.max_share,
        )
        if rows.shape[1] < self.n_topics:
            raise ValueError(
                f"The texts have only {rows.shape[1]} usable words. Ask for fewer topics than that."
            )
        usable = np.diff(rows.indptr) > 0
        used, rows = dated[usable], rows[usable]
        rng = np.random.default_rng(self.random_state)
        bins = time_bins(when.asi8[used])
        with using_threads(self.n_jobs):
            # Copies of one story on one date would pass for an event, so they count once in learning.
            fingerprints = pd.DataFrame({"words": rows @ rng.random(rows.shape[1]), "date": when[used]})
            first = np.flatnonzero(~fingerprints.duplicated())
            corpus = rows[first], bins[first]
            bursts = find_bursts(*corpus, self.n_topics // 2)
            factors = METHODS[self.method](*corpus, self.n_topics, bursts, rng, progress or silent)
            typical = [first[clearest] for clearest in _clearest(*corpus, factors)]
            codes = _encode(rows, factors.words)
        state = describe_topics(factors, codes, bins, when[used], typical, self.period)
        state["typical"]["row"] = used[state["typical"]["row"]]
        skipped = {
            "no text": int((~written).sum()),
            "no date": int(written.sum()) - len(dated),
            "no usable word": len(dated) - len(used),
        }
        self._restore(state | {"words": vocabulary.words, "idf": vocabulary.idf, "skipped": skipped})
        return self

    def transform(self, texts: Iterable[str | None]) -> np.ndarray:
        """The nonnegative weight of each topic in each text, of shape (n_texts, n_topics).

        A text that is empty, or has no known word, keeps its row, with zeros.
        """
        check_is_fitted(self)
        with using_threads(self.n_jobs):
            rows = Vocabulary(self.words_, self._state["idf"]).rows(_as_texts(texts))
            return _encode(rows, self.components_.T)

    def top_words(self, topic: int, count: int = 10) -> pd.Series:
        """The heaviest words of a topic, with their weights."""
        check_is_fitted(self)
        weights = self.components_[topic]
        heaviest = np.argsort(-weights, kind="stable")[: min(count, np.count_nonzero(weights))]
        return pd.Series(weights[heaviest], self.words_[heaviest], name=topic)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        check_is_fitted(self)
        return np.array([f"topic {topic}" for topic in range(len(self.components_))], object)

    def save(self, path: PathLike) -> None:
        """Write the model, without any text, for `tensoratoms.load`."""
        check_is_fitted(self)
        settings = self.get_params() | {"stop_words": sorted(map(str, self.stop_words))}
        archive.write(path, "DynamicTopics", {"settings": settings, "state": self._state})

    @classmethod
    def from_content(cls, content: dict[str, Any]) -> "DynamicTopics":
        """Rebuild a model from what `save` wrote."""
        model = cls(**content["settings"])
        model._restore(content["state"])
        return model

    def _restore(self, state: dict[str, Any]) -> None:
        """Set every fitted attribute from plain arrays."""
        self._state, self.words_, self.components_ = state, state["words"], state["components"]
        topics = pd.RangeIndex(len(self.components_), name="topic")
        periods = pd.PeriodIndex.from_ordinals(state["periods"], freq=state["unit"], name="period")
        self.timeline_ = pd.DataFrame(state["timeline"], periods, topics)
        self.counts_ = pd.Series(state["counts"], periods, name="documents")
        self.typical_, self.skipped_ = pd.DataFrame(state["typical"]), state["skipped"]
        columns = {
            "kind": np.where(state["events"], "event", "lasting"),
            "words": [", ".join(self.top_words(topic).index) for topic in topics],
            "peak": periods[state["peaks"]],
            "share": state["shares"],
        }
        self.topics_ = pd.DataFrame(columns, topics)

    def _check_settings(self) -> None:
        if not isinstance(self.n_topics, Integral) or not 1 <= self.n_topics <= MOST_TOPICS:
            raise ValueError(f"The number of topics must be from 1 to {MOST_TOPICS}; got {self.n_topics!r}.")
        if self.method not in METHODS:
            raise ValueError(f"method must be {' or '.join(METHODS)}; got {self.method!r}.")
        if self.period not in (None, *PERIODS):
            raise ValueError(f"period must be one of {', '.join(PERIODS)}; got {self.period!r}.")
        if isinstance(self.stop_words, str) or not isinstance(self.stop_words, Collection):
            raise ValueError(
                f"stop_words must be a list of your own words; got {self.stop_words!r}. "
                "Common English words are ignored already, unless english_stop_words=False."
            )
        if not 0 < self.max_share <= 1 or not (self.min_documents is None or self.min_documents >= 1):
            raise ValueError("max_share must be above 0 and at most 1, and min_documents at least 1.")


def _as_texts(texts: Iterable[str | None]) -> list[str]:
    if isinstance(texts, str | bytes) or getattr(texts, "ndim", 1) != 1:
        raise ValueError("Expected a list or a column of texts. Put a single text in a list.")
    documents = pd.Series(list(texts), dtype=object).fillna("")
    if any(isinstance(text, bytes | list | dict) for text in documents):
        raise ValueError("Each text must be one string. Decode bytes, and join lists of words with spaces.")
    return [str(text) for text in documents]


def _encode(rows: csr_array, words: np.ndarray) -> np.ndarray:
    return np.abs(solve_rows(words.T @ words, rows @ words, positive=True))  # No -0.0 in tables.


def _clearest(rows: csr_array, bins: np.ndarray, factors: Factors) -> list[np.ndarray]:
    """For each topic, the documents that use most of its words together while it is active."""
    scores = pair_strength(rows, rows.power(2), factors.words)[0] * factors.activity[bins]
    clearest = []
    for score in scores.T:
        best = np.argpartition(-score, min(len(score) - 1, 100))[:100]
        # Equal scores are one text on different days.
        values, places = np.unique(-score[best].astype(np.float32), return_index=True)
        clearest.append(best[places[values < -1e-6 * abs(values[0])]][:_TYPICAL_DOCUMENTS])
    return clearest
