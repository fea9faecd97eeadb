import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from PIL import Image

import tensoratoms as ta
from tensoratoms.sources.base import Source
from tensoratoms.tasks.select.selection import suggest
from tensoratoms.tasks.select.trials import Trial, subset

CP, TUCKER = ta.OnlineCP(random_state=0), ta.OnlineTucker(random_state=0)


def planted(n=200, noise=0.1):
    generator = np.random.default_rng(0)
    X = np.einsum("nr,ir,jr,kr->nijk", *[generator.random((size, 3)) for size in (n, 12, 10, 8)])
    return (X + noise * X.std() * generator.standard_normal(X.shape)).astype(np.float32)


@pytest.mark.parametrize(("estimator", "noise"), [(CP, 0), (CP, 0.1), (CP, 1), (TUCKER, 0.1)])
def test_the_planted_rank_is_suggested(estimator, noise):
    selection = ta.select_rank(estimator, planted(noise=noise), range(1, 7))
    assert selection.rank == 3
    # Nothing can predict the noise, and the right rank predicts all else.
    assert selection.table["error"][2] == pytest.approx(noise / np.hypot(1, noise), abs=0.02)
    assert estimator.rank is None and not hasattr(estimator, "factors_")


def test_few_samples_with_gaps():
    X = planted(12)
    X[np.random.default_rng(1).random(X.shape) < 0.2] = X[3] = X[:, 5] = np.nan
    before = X.copy()
    assert ta.select_rank(CP, X, [2, 3, 4], n_restarts=2).rank == 3
    np.testing.assert_array_equal(X, before)


@pytest.mark.parametrize("draw", ["standard_normal", "random"])
@pytest.mark.parametrize("estimator", [CP, TUCKER])
def test_noise_is_structureless(estimator, draw):
    selection = ta.select_rank(
        estimator, getattr(np.random.default_rng(0), draw)((200, 12, 10, 8), np.float32), [1, 3]
    )
    assert selection.rank is None
    assert "structureless" in str(selection)


def test_amino_acids_are_three(data, run, tmp_path):
    result = run(
        "select", data / "chemometrics/claus.mat", "--key", "X", "--cp", "1-4", "-o", tmp_path / "a.png"
    )
    assert "Suggested rank: 3. Rank 4 predicts better" in result.out


def test_units_and_repeats_change_nothing():
    first, again, scaled = (ta.select_rank(CP, planted() * unit, [2, 3]).table for unit in (1, 1, 1e-6))
    pd.testing.assert_frame_equal(first, again, check_exact=True)
    pd.testing.assert_frame_equal(first, scaled, rtol=1e-2)


@pytest.mark.parametrize(
    ("error", "stability", "consistency", "rank", "words"),
    [
        ([0.5, 0.1, 0.1], [1, 1, 1], [100, 100, 100], 2, "smallest"),
        ([0.5, 0.3, 0.1], [1, 1, 1], [100, 100, 100], 3, "try larger"),
        ([0.5, 0.3, 0.1], [1, 1, 0.5], [100, 100, 100], 2, "restarts disagree"),
        ([0.5, 0.3, 0.1], [1, 1, 1], [100, 10, np.nan], 1, "Rank 3 predicts better"),
        ([0.5, 0.1, 0.1], [0.5, 0.5, 0.5], [np.nan] * 3, 2, "do not read much"),
        ([1, 1, 0.999], [1, 1, 1], [100, 100, 100], None, "structureless"),
    ],
)
def test_the_rule(error, stability, consistency, rank, words):
    table = pd.DataFrame(
        {"rank": [1, 2, 3], "error": error, "stability": stability, "core_consistency": consistency}
    )
    suggested, reason = suggest(table)
    assert suggested == rank and words in reason


@pytest.mark.parametrize("n", [10, 100])
def test_a_fit_never_sees_the_hidden_entries(n):
    class Memorizer:
        def fit(self, X):
            self.seen = X
            return self

        def impute(self, X):
            self.asked = X
            return X

    X = np.arange(n * 30.0).reshape(n, 30)
    trial = Trial(X, np.random.default_rng(0))
    model = trial.fit(Memorizer())
    assert trial.error(model) == pytest.approx(1)
    hidden = X[(np.nanmax(model.asked, axis=1) // 30).astype(int)][np.isnan(model.asked)]
    assert len(hidden) > 30 and not np.isin(hidden, model.seen).any()


def test_only_a_bounded_subset_is_read():
    class Endless(Source):
        count = 0

        def read(self, start, stop):
            self.count += stop - start
            return np.arange(start, stop)[:, None] + np.zeros(100)

    source = Endless((10**12, 100), float)
    samples = subset(source, 80_000, np.random.default_rng(0))
    assert len(samples) == source.count == 100 and samples.max() > 5e11
    assert len(subset((np.ones((7, 100)) for _ in range(10**12)), 80_000, np.random.default_rng(0))) == 100


@pytest.mark.parametrize(
    ("X", "ranks", "message"),
    [
        (np.ones((20, 9)), 3, "must list"),
        (np.ones((20, 9)), [0, 1], "must list"),
        (np.ones((1, 90)), [1], "at least 2 samples"),
        (np.full((20, 9), np.nan), [1], "known values"),
        (np.where(np.arange(180).reshape(20, 9) == 67, np.inf, 1), [1], r"\(7, 4\)"),
    ],
)
def test_bad_input_is_named(X, ranks, message):
    with pytest.raises(ValueError, match=message):
        ta.select_rank(CP, X, ranks)


def test_the_plot_shows_the_table():
    selection = ta.select_rank(TUCKER, planted(), [(4, 4, 4), (3, 3, 3), (2, 3, 3)])
    error, _ = ta.plot.selection(selection).axes
    pyplot.close()
    assert selection.rank == (3, 3, 3)
    assert [label.get_text() for label in error.get_xticklabels()] == ["2,3,3", "3,3,3", "4,4,4"]
    np.testing.assert_array_equal(error.lines[0].get_ydata(), selection.table["error"])


def test_the_command(tmp_path, run):
    np.save(tmp_path / "data.npy", planted())
    result = run("select", tmp_path / "data.npy", "--tucker", "2-4,2-3,3", "-o", tmp_path / "ranks.png")
    assert [line.split()[0] for line in result.out.splitlines()[1:4]] == ["2,2,3", "3,3,3", "4,3,3"]
    assert "Suggested rank: 3,3,3." in result.out
    with Image.open(tmp_path / "ranks.png") as plot:
        assert plot.width > 1000
    for options, message in [
        ((), "--cp 1-6"),
        (("--cp", "6-1"), "rising range"),
        (("--cp", "1-999999"), "up to 200"),
    ]:
        result = run("select", tmp_path / "data.npy", *options)
        assert result.code == 1 and message in result.err
