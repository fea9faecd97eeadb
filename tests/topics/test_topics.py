import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import nnls
from scipy.sparse import csr_array
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import TfidfVectorizer

import tensoratoms as ta
from tensoratoms.tasks.topics import factorize
from tensoratoms.tasks.topics.events import Burst
from tensoratoms.tasks.topics.words import split_words


@pytest.fixture(scope="module")
def model(news):
    return ta.DynamicTopics(5).fit(news.texts, news.dates)


def leading(model, kind):
    topics = model.topics_[model.topics_["kind"] == kind]
    return [frozenset(model.top_words(topic, 6).index) for topic in topics.index]


@pytest.mark.parametrize("method", ["cooccurrence", "documents"])
def test_events_are_recovered_with_their_dates(news, method):
    model = ta.DynamicTopics(5, method=method).fit(news.texts, news.dates)
    assert frozenset().union(*leading(model, "lasting")) <= set(" ".join(news.themes).split())
    assert leading(model, "event") == [frozenset(words.split()) for words in news.events.values()]
    assert model.topics_["peak"].astype(str).tolist()[3:] == list(news.events)


@pytest.mark.parametrize("seed", range(3))
def test_each_theme_gets_one_topic(news, seed):
    model = ta.DynamicTopics(5, random_state=seed).fit(news.texts, news.dates)
    assert set(leading(model, "lasting")) == {frozenset(words.split()) for words in news.themes}


def test_the_timeline_holds_the_shares_of_each_period(model, news):
    assert model.counts_.to_dict() == news.dates.dt.to_period("M").value_counts().to_dict()
    np.testing.assert_allclose(model.timeline_.sum(axis=1), 1)
    assert model.timeline_.loc["2020-06"].tolist() == pytest.approx([1 / 3] * 3 + [0, 0], abs=0.05)
    assert model.timeline_.loc["2021-03", 3] == model.timeline_[3].max() > 20 / 51


def test_typical_documents_are_about_their_topic(model, news):
    assert model.typical_["topic"].value_counts().tolist() == [5] * 5
    for topic, row, date in model.typical_.itertuples(index=False):
        assert len(set(news.texts[row].split()) & set(model.top_words(topic, 6).index)) == 4
        assert date == news.dates[row]


def test_transform_is_nonnegative_least_squares_on_tf_idf(model, news):
    rows = TfidfVectorizer(vocabulary=model.words_, sublinear_tf=True).fit(news.texts)
    texts = ["Lava, lava and the STOCK market", "", "the and of", None, news.texts[0]]
    expected = [
        nnls(model.components_.T, row)[0] for row in rows.transform([t or "" for t in texts]).toarray()
    ]
    codes = model.transform(texts)
    np.testing.assert_allclose(codes, expected, atol=1e-8)
    assert codes.any(axis=1).tolist() == [True, False, False, False, True]
    assert model.transform([]).shape == (0, 5)


def test_the_time_factor_fits_the_explicit_tensor(monkeypatch):
    monkeypatch.setattr(factorize, "_SWEEPS", 300)
    monkeypatch.setattr(factorize, "_ANCHOR", 0)
    rng = np.random.default_rng(0)
    bins, X = np.repeat(np.arange(10), 20), rng.random((200, 8)) * (rng.random((200, 8)) < 0.2)
    X[80:100, :3] += 1
    X[::3, 4:] += 1
    factors = factorize.cooccurrence(csr_array(X), bins, 2, [Burst(np.arange(3), 4)], rng, lambda _: None)
    kernel = np.exp(-0.5 * (np.arange(10)[:, None] - bins) ** 2)
    pairs = np.einsum("di,dj->dij", X, X) * (1 - np.eye(8)) - np.outer(X.mean(0), X.mean(0))
    roots = np.sqrt(kernel.sum(1))[:, None]
    tensor = np.tensordot(kernel / roots, pairs, 1)
    times, words = factors.activity * roots, factors.words
    residual = tensor - np.einsum("tr,ir,jr->tij", times, words, words)
    # At a constrained minimum the gradient vanishes where a factor is positive, and points outward elsewhere.
    slopes = np.einsum("tij,ir,jr->tr", residual, words, words)
    for factor, slope in (
        (times[:, 0], slopes[:, 0]),
        (words, np.einsum("tij,tr,jr->ir", residual, times, words)),
    ):
        assert factor.max() > 0.1
        np.testing.assert_allclose(np.where(factor > 1e-6, slope, slope.clip(0)), 0, atol=0.02)
    assert roots[:, 0] @ slopes[:, 1] == pytest.approx(0, abs=0.02)


def test_skipped_rows_are_counted_and_change_nothing(model, news):
    texts = ["", None, "  ", "the and of", "stock market", *news.texts]
    dates = [*["2020-05-01"] * 4, None, *news.dates.astype(str)]
    padded = ta.DynamicTopics(5).fit(texts, dates)
    assert padded.skipped_ == {"no text": 3, "no date": 1, "no usable word": 1}
    assert leading(padded, "event") == leading(model, "event")
    assert all(texts[row] in set(news.texts) for row in padded.typical_["row"])
    assert padded.counts_.sum() == len(news.texts)


def test_shuffled_dates_give_no_events(news):
    dates = news.dates.sample(frac=1, random_state=1)
    assert set(ta.DynamicTopics(6).fit(news.texts, dates).topics_["kind"]) == {"lasting"}


def test_copies_of_one_story_are_no_event(news):
    texts, dates = [*news.texts, *["wire copy sent again"] * 30], [*news.dates, *[news.dates[0]] * 30]
    assert len(leading(ta.DynamicTopics(8).fit(texts, dates), "event")) == 2


def test_own_stop_words_in_any_case(news):
    model = ta.DynamicTopics(5, stop_words=["VOLCANO", "Stock market"]).fit(news.texts, news.dates)
    assert {"volcano", "stock", "market", "the", "lava"} & set(model.words_) == {"lava"}
    assert (
        "the" in ta.DynamicTopics(2, english_stop_words=False, max_share=1).fit(news.texts, news.dates).words_
    )


@pytest.mark.parametrize(
    ("convert", "first"),
    [
        (lambda dates: dates.dt.year, "2020"),
        (lambda dates: dates.dt.year.astype(float).tolist(), "2020"),
        (lambda dates: dates.dt.strftime("%d/%m/%Y"), "2020-01"),
        (lambda dates: dates.dt.tz_localize("Asia/Tokyo"), "2020-01"),
        (lambda dates: dates.dt.year - 1000, "1020"),
        (lambda dates: ["2020-02-03"] * len(dates), "2020"),
    ],
)
def test_dates_of_many_kinds(news, convert, first):
    assert str(ta.DynamicTopics(3).fit(news.texts, convert(news.dates)).timeline_.index[0]) == first


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("भारत की राजधानी दिल्ली", ["भारत", "की", "राजधानी", "दिल्ली"]),
        ("Cafe\u0301 CAFÉ l\u2019été", ["café", "café", "été"]),
        ("Привет, мир", ["привет", "мир"]),
        ("مَرْحَبًا بكم", ["مَرْحَبًا", "بكم"]),
        ("東京大学のAI研究。", ["東京", "京大", "大学", "学の", "ai", "研究"]),
        ("The 21st COVID-19 co2 a_b", ["the", "covid", "co2"]),
    ],
)
def test_words_stay_whole(text, words):
    assert split_words(text) == words


@given(st.text(st.characters(max_codepoint=127), max_size=40))
def test_plain_text_splits_the_same_beside_other_scripts(text):
    assert split_words(f"{text} éé") == [*split_words(text), "éé"]


@given(
    texts=st.lists(
        st.lists(st.sampled_from(["aa", "bb", "cc", "dd", "ee"]), max_size=3).map(" ".join), max_size=30
    ),
    n_topics=st.integers(1, 4),
    method=st.sampled_from(["cooccurrence", "documents"]),
)
def test_tiny_collections_give_finite_topics(texts, n_topics, method):
    texts = [*texts, "aa", "bb", "cc", "dd"]
    model = ta.DynamicTopics(n_topics, method=method, min_documents=1, max_share=1)
    codes = model.fit_transform(texts, range(1990, 1990 + len(texts)))
    assert codes.shape == (len(texts), n_topics)
    assert np.isfinite(codes).all()
    assert np.isfinite(model.timeline_).all(axis=None)


def test_a_saved_model_is_the_same_and_holds_no_text(model, news, tmp_path):
    model.save(tmp_path / "topics.npz")
    loaded = ta.load(tmp_path / "topics.npz")
    for name in ("topics_", "timeline_", "typical_"):
        pd.testing.assert_frame_equal(getattr(loaded, name), getattr(model, name))
    assert np.array_equal(loaded.transform(news.texts), model.transform(news.texts))
    with np.load(tmp_path / "topics.npz") as arrays:
        assert not any(
            " " in word for name in arrays if arrays[name].dtype.kind == "U" for word in arrays[name]
        )


def test_a_seed_gives_the_same_bits_on_any_threads(model, news):
    again = clone(model).set_params(n_jobs=2).fit(news.texts, news.dates)
    assert np.array_equal(again.components_, model.components_)


@pytest.mark.parametrize(
    ("settings", "texts", "dates", "message"),
    [
        ({}, ["aa bb", "cc"], [2020], "2 texts and 1 dates"),
        ({}, "one text", [2020], "in a list"),
        ({}, [["aa", "bb"]], [2020], "join lists"),
        ({}, [], [], "no texts"),
        ({}, ["", "12"], [2020, 2021], "has a word"),
        ({}, ["the and of"] * 9, [2020] * 9, "Apart from stop words, 0 words"),
        ({}, ["aa bb", "cc dd"] * 9, [2020] * 18, "only 4 usable words"),
        ({}, ["aa", "bb"], ["soon", "later"], "not a date"),
        ({"n_topics": 0}, ["aa"], [2020], "from 1 to 500"),
        ({"method": "lda"}, ["aa"], [2020], "cooccurrence or documents"),
        ({"stop_words": "english"}, ["aa"], [2020], "ignored already"),
        ({"period": "decade"}, ["aa"], [2020], "quarter, year"),
    ],
)
def test_bad_input_is_named(settings, texts, dates, message):
    model = ta.DynamicTopics(**settings)
    with pytest.raises(ValueError, match=message):
        model.fit(texts, dates)
    with pytest.raises(NotFittedError):
        model.transform(["aa"])


def test_the_speeches_have_their_known_events(data):
    table = pd.read_csv(data / "text" / "sotu.csv")
    topics = ta.DynamicTopics().fit(table["text"], table["year"]).topics_
    for word, years in ("afghanistan", (1980, 1981)), ("vietnam", (1966, 1967)):
        found = topics[topics["words"].str.contains(word)].iloc[0]
        assert (found["kind"], found["peak"].year in years) == ("event", True)
