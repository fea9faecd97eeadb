"""Texts in any script as rows of weighted words."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.sparse import csr_array
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS, CountVectorizer
from sklearn.preprocessing import normalize

MOST_WORDS = 50_000

# scikit-learn's list has a few nouns that matter in news, and lacks what is left of contractions.
_NOUNS = {"bill", "fire", "interest", "mill", "system"}
_STUMPS = {"aren", "couldn", "didn", "doesn", "don", "hadn", "hasn", "haven", "isn", "ll", "shouldn", "ve"}
ENGLISH = (ENGLISH_STOP_WORDS - _NOUNS) | _STUMPS | {"wasn", "weren", "wouldn"}

_ASCII_WORD = re.compile("(?<![a-z0-9])[a-z][a-z0-9]+")
# Scripts without spaces between words: Thai, Lao, Myanmar, Khmer, kana and Han.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\U00020000-\U000323af"


@cache
def _patterns() -> tuple[re.Pattern[str], re.Pattern[str]]:
    """One for words and unspaced runs, and one for a letter with its marks."""
    # Python's \w leaves out combining marks, and so cuts Hindi or vowelled Arabic inside each word.
    marks = "".join(chr(code) for code in range(0x300, 0x10000) if unicodedata.category(chr(code))[0] == "M")
    letter = rf"[^\W\d_{_UNSPACED}]"
    word = rf"(?<![^\W_{_UNSPACED}]){letter}(?:[^\W_{_UNSPACED}]|[{marks}]|[\u200c\u200d](?={letter}))+"
    syllable = rf"(?=[^\W\d])[{_UNSPACED}][{marks}]*"
    return re.compile(rf"({word})|((?:{syllable})+)"), re.compile(syllable)


def split_words(text: str) -> list[str]:
    """Lower-case words of two characters or more that start with a letter.

    A script without spaces gives overlapping pairs of letters.
    """
    if text.isascii():
        return _ASCII_WORD.findall(text.lower())
    tokens, syllables = _patterns()
    words = []
    for word, run in tokens.findall(unicodedata.normalize("NFKC", text).replace("\u00ad", "").lower()):
        if word:
            words.append(word)
        else:
            letters = syllables.findall(run)
            words.extend(map(str.__add__, letters, letters[1:]))
    return words


@dataclass(frozen=True)
class Vocabulary:
    """The words that count, in order, and the inverse document frequency of each."""

    words: np.ndarray
    idf: np.ndarray

    def rows(self, texts: Iterable[str]) -> csr_array:
        counter = CountVectorizer(analyzer=split_words, vocabulary=self.words.tolist(), dtype=np.float64)
        return self.weigh(csr_array(counter.transform(texts)))

    def weigh(self, counts: csr_array) -> csr_array:
        """Sublinear tf-idf rows of unit length. A text with no known word is a row of zeros."""
        weights = (1 + np.log(counts.data)) * self.idf[counts.indices]
        rows = csr_array((weights, counts.indices, counts.indptr), counts.shape)
        return normalize(rows, copy=False) if rows.nnz else rows


def learn_vocabulary(
    texts: Sequence[str], stop_words: Collection[str], min_documents: int, max_share: float
) -> tuple[Vocabulary, csr_array]:
    """The vocabulary of `texts`, and their rows. Overlong "words", such as encoded blobs, are dropped."""
    if not any(map(split_words, texts)):
        raise ValueError(
            "None of the dated texts has a word in it. Check that they are the texts, not the dates."
        )
    counter = CountVectorizer(analyzer=split_words, dtype=np.float64)
    counts = csr_array(counter.fit_transform(texts))
    words = counter.get_feature_names_out()
    documents = np.bincount(counts.indices, minlength=len(words))
    n_texts = np.count_nonzero(np.diff(counts.indptr))
    usable = np.array([word not in stop_words and len(word) <= 60 for word in words])
    usable &= (documents >= min_documents) & (documents <= max_share * n_texts)
    kept = np.sort(np.argsort(-documents * usable, kind="stable")[: min(usable.sum(), MOST_WORDS)])
    if len(kept) < 2:
        raise ValueError(
            f"Apart from stop words, {len(kept)} words are in at least {min_documents} of {n_texts:,} texts "
            f"and in at most {max_share:.0%} of them. Give more texts, or loosen those limits."
        )
    vocabulary = Vocabulary(words[kept].astype(str), 1 + np.log((1 + n_texts) / (1 + documents[kept])))
    return vocabulary, vocabulary.weigh(counts[:, kept])
