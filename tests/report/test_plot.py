from functools import partial

import numpy as np
import pytest
from matplotlib import pyplot, rcParams
from memory import peak_bytes
from sklearn.exceptions import NotFittedError

import tensoratoms as ta
from tensoratoms.report import activity
from tensoratoms.sources.arrays import ArraySource
from tensoratoms.sources.base import Axis

X = np.random.default_rng(0).random((60, 12, 10, 8), np.float32)


@pytest.fixture(autouse=True)
def closing_figures():
    yield
    pyplot.close("all")


@pytest.fixture(scope="module")
def model():
    return ta.OnlineCP(3, max_epochs=2, random_state=0).fit(X)


def test_factors_of_a_model_are_its_columns(model):
    settings = dict(rcParams)
    figure = ta.plot.factors(model)
    figure.canvas.draw()
    for axes, factor in zip(figure.axes, model.factors_, strict=True):
        np.testing.assert_array_equal(np.transpose([line.get_ydata() for line in axes.lines]), factor)
    assert pyplot.gcf() is figure
    assert {**rcParams, "backend": None} == {**settings, "backend": None}


def test_factors_take_the_results_of_tensorly():
    tensorly = pytest.importorskip("tensorly")
    cp = tensorly.random.random_cp((9, 8, 7), 2, random_state=0)
    tucker = tensorly.random.random_tucker((9, 8, 7), (2, 3, 4), random_state=0)
    assert [len(axes.lines) for axes in ta.plot.factors(cp).axes] == [2, 2, 2]
    assert [len(axes.lines) for axes in ta.plot.factors((None, cp.factors)).axes] == [2, 2, 2]
    assert [len(axes.lines) for axes in ta.plot.factors(tucker, max_columns=3).axes] == [2, 3, 3]


def test_atoms_are_drawn_under_their_numbers(model):
    figure = ta.plot.atoms(model, [2, 0])
    assert [axes.get_title("left") for axes in figure.axes[::3]] == ["atom 2: axis 0", "atom 0: axis 0"]
    np.testing.assert_array_equal(figure.axes[1].lines[0].get_ydata(), model.factors_[1][:, 2])


def test_image_atoms_share_one_sheet():
    tucker = ta.OnlineTucker((6, 5), max_epochs=1, random_state=0).fit(X[..., 0])
    (axes,) = ta.plot.atoms(tucker).axes
    numbers = [int(text.get_text()) for text in axes.texts]
    assert sorted(numbers) == list(range(30))
    assert (np.diff(tucker.usage_[numbers]) <= 0).all()


def test_codes_follow_the_dates(model):
    dates = np.datetime64("2020-01-01") + np.arange(60)
    source = ArraySource(X, (Axis("day", "time", dates), *model.axes_))
    (line,) = ta.plot.codes(model, source, [1]).axes[0].lines
    np.testing.assert_array_equal(line.get_xdata(), dates)
    assert np.corrcoef(line.get_ydata(), model.transform(X)[:, 1])[0, 1] > 0.9999


def test_codes_of_a_long_stream_keep_a_spike_in_little_memory():
    model = ta.OnlineCP(1, random_state=0).fit(np.ones((10, 4), np.float32))

    def peak(length):
        samples = np.ones((length, 4), np.float32)
        samples[123_457] = 50
        draw = partial(activity.code_pictures, model, ArraySource(samples), np.array([0]))
        (picture,) = draw()
        assert picture.values.max() / picture.values.min() == pytest.approx(50, rel=1e-3)
        assert 0 <= 123_457 - picture.positions[picture.values.argmax()] < length / 1000
        return peak_bytes(draw)

    assert peak(600_000) > 0.7 * peak(2_400_000)


def test_codes_of_pixels_are_a_map(tmp_path):
    abundance = np.random.default_rng(0).random((20, 30), np.float32)
    np.save(tmp_path / "cube.npy", abundance[..., None] * np.arange(1, 9, dtype=np.float32))
    pixels = ta.open(tmp_path / "cube.npy", sample_axis=(0, 1))
    model = ta.OnlineCP(1, random_state=0).fit(pixels)
    (picture,) = activity.code_pictures(model, pixels, np.array([0]))
    assert np.corrcoef(picture.values.sum(axis=2).ravel(), abundance.ravel())[0, 1] > 0.98


def test_reconstructions_are_of_preprocessed_samples():
    curves = X[:, :, 0, 0] + 100
    model = ta.OnlineTucker(12, random_state=0).fit(ta.open(curves, standardize=True))
    data, fitted = ta.plot.reconstructions(model, ta.open(curves)).axes[0].lines
    np.testing.assert_allclose(data.get_ydata(), ((curves - curves.mean(0)) / curves.std(0))[7], atol=1e-2)
    np.testing.assert_allclose(fitted.get_ydata(), data.get_ydata(), atol=1e-2)


def test_the_learning_curve_is_the_history(model):
    for column, axes in enumerate(ta.plot.learning_curve(model).axes, 1):
        np.testing.assert_array_equal(axes.lines[0].get_xydata(), model.history_[:, [0, column]])


def test_bad_input_is_named_and_opens_no_figure(model):
    with pytest.raises(NotFittedError):
        ta.plot.atoms(ta.OnlineCP())
    for call, message in [
        (lambda: ta.plot.factors(X), "pair that ta.cp"),
        (lambda: ta.plot.factors((np.ones(2), model.factors_)), "pair that ta.cp"),
        (lambda: ta.plot.atoms(model, [3]), "numbered 0 to 2"),
        (lambda: ta.plot.atoms(model, []), "one or more atom numbers"),
        (lambda: ta.plot.codes(model, X[:0]), "no samples"),
        (lambda: ta.plot.codes(model, X[:, :5]), r"\(12, 10, 8\).*\(5, 10, 8\)"),
        (lambda: ta.plot.learning_curve((None, model.factors_)), "fitted OnlineTucker or OnlineCP"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
    assert pyplot.get_fignums() == []
