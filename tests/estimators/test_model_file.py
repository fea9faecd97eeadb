"""A model file is data, and holds all that is needed to go on."""

import json
import zipfile

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from estimators.planted import fingerprint, planted, with_gaps
from numpy.testing import assert_array_equal

import tensoratoms as ta
from tensoratoms import archive

SAMPLES = planted((6, 5), 60, noise=0.1)[0]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.npz"


def test_it_is_a_json_header_and_plain_arrays_without_samples(estimator, path):
    estimator(2, center=True, alpha=0.1, callback=lambda _: None).fit(SAMPLES).save(path)
    with np.load(path, allow_pickle=False) as members:
        header = json.loads(members["header"].tobytes(), parse_constant=pytest.fail)
        values = np.concatenate([members[name].ravel() for name in members])
    assert (header["version"], header["kind"]) == (1, estimator.__name__)
    assert not np.isin(SAMPLES, values).any()


def test_axis_labels_survive(estimator, path):
    coordinates = {"day": pd.date_range("2020-01-01", periods=6), "station": ["007", "é", "=1", "", "e"]}
    estimator(2).fit(xr.DataArray(SAMPLES, coordinates, ("run", "day", "station"))).save(path)
    days, stations = ta.load(path).axes_
    assert (days.name, days.kind, stations.name, stations.kind) == ("day", "time", "station", "category")
    assert_array_equal(days.labels, coordinates["day"])
    assert stations.labels.tolist() == coordinates["station"]


def test_column_names_survive(estimator, path):
    table = pd.DataFrame(SAMPLES[:, 0], columns=list("abcde"))
    estimator(2).fit(table).save(path)
    with pytest.raises(ValueError, match="same order"):
        ta.load(path).transform(table.iloc[:, ::-1])


def test_preprocessing_is_repeated(estimator, path):
    model = estimator(2).fit(ta.open(SAMPLES, standardize=True, crop=[slice(4)]))
    model.save(path)
    codes = ta.load(path).transform(ta.open(SAMPLES))
    assert codes.any()
    assert_array_equal(codes, model.transform(ta.open(SAMPLES)))


@pytest.mark.parametrize(
    "options",
    [
        {"rank": np.int64(2), "alpha": np.float32(0.5), "center": np.True_, "random_state": np.int32(1)},
        {"rank": 2, "sparsity": np.array([0.1, 0]), "constraint": np.array(["nonnegative", "nonnegative"])},
        {"rank": 2, "merge": [range(2)], "radius": np.inf, "schedule": ta.HalfLife(np.int64(9))},
        {"rank": 2, "merge": np.array([[1, 0]]), "random_state": np.random.default_rng(0)},
        {"init": (np.eye(6, 2, dtype=int).tolist(), np.eye(5, 2, dtype="f4", order="F"))},
        {"rank": 2, "init": "extreme"},
    ],
    ids=",".join,
)
def test_settings_of_any_accepted_type_are_saved(estimator, path, options):
    model = estimator(**options).partial_fit(with_gaps(SAMPLES, 0.1))
    model.save(path)
    assert fingerprint(ta.load(path).partial_fit(SAMPLES)) == fingerprint(model.partial_fit(SAMPLES))


@pytest.mark.parametrize("change", [{"rank": 3}, {"alpha": 0.9}, {"positive_code": True}], ids=str)
def test_a_setting_that_was_changed_after_the_fit_does_not_spoil_the_file(estimator, path, change):
    model = estimator(2, alpha=0.1, constraint=None).fit(SAMPLES).set_params(**change)
    model.save(path)
    assert_array_equal(ta.load(path).transform(-SAMPLES), model.transform(-SAMPLES))


def test_an_unfitted_model_does_not_replace_a_file(estimator, path):
    path.write_text("precious")
    with pytest.raises(ValueError, match="not fitted"):
        estimator().save(path)
    assert path.read_text() == "precious"


def test_arrays_that_do_not_fit_the_header_are_refused(estimator, path):
    estimator(2).fit(SAMPLES).save(path)
    kind, content = archive.read(path)
    archive.write(path, kind, content | {"sample_shape": (6, 500)})
    with pytest.raises(ValueError, match="damaged"):
        ta.load(path)


def test_a_missing_array_is_refused(estimator, path, tmp_path):
    estimator(2, center=True).fit(SAMPLES).save(path)
    with zipfile.ZipFile(path) as whole:
        for lost in whole.namelist():
            with zipfile.ZipFile(tmp_path / "part.npz", "w") as part:
                for name in set(whole.namelist()) - {lost}:
                    part.writestr(name, whole.read(name))
            with pytest.raises(ValueError, match="damaged"):
                ta.load(tmp_path / "part.npz")


@pytest.mark.parametrize("mapped", [False, True])
def test_an_interrupted_long_fit_resumes_from_every_step(estimator, tmp_path, mapped):
    """Long enough for a warm start, automatic batches and a shuffle that follows the chunks."""
    samples, paths = planted((24, 20), 5000, rank=5, noise=0.3)[0].astype(np.float32), []
    if mapped:
        np.save(tmp_path / "data.npy", samples)
        samples = np.load(tmp_path / "data.npy", mmap_mode="r")

    def checkpoint(progress):
        paths.append(tmp_path / f"{len(paths)}.npz")
        progress.model.save(paths[-1])

    unbroken = estimator(3, center=True, max_epochs=2, tol=1e-4, random_state=0, callback=checkpoint).fit(
        samples
    )
    assert len(paths) > 2
    for path in paths[:: -(-len(paths) // 5)]:
        assert fingerprint(ta.load(path).fit(samples, resume=True)) == fingerprint(unbroken)
