"""Fits on a real cluster of two processes, against the same fits in this one."""

import logging
import os
import signal
import socket

import numpy as np
import pytest
from cluster_sources import Watched
from numpy.testing import assert_allclose, assert_array_equal

import tensoratoms as ta

distributed = pytest.importorskip("distributed")
da = pytest.importorskip("dask.array")


@pytest.fixture(scope="module")
def cluster():
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": logging.CRITICAL}
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, processes=True, **options) as local,
        distributed.Client(local, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def client(cluster):
    cluster.wait_for_workers(2, timeout=120)
    return cluster


@pytest.fixture(scope="module")
def X():
    """Noisy samples of three atoms, of which the last appears only in the second half."""
    rng = np.random.default_rng(0)
    codes = rng.random((3001, 3))
    codes[:1500, 2] = 0
    clean = np.einsum("nr,ir,jr->nij", codes, rng.random((12, 3)), rng.random((10, 3)))
    return (clean + 0.03 * rng.standard_normal(clean.shape)).astype(np.float32)


@pytest.fixture
def path(X, tmp_path):
    np.save(tmp_path / "samples.npy", X)
    return tmp_path / "samples.npy"


def error(model, X):
    return np.sqrt(1 - model.score(X))


def assert_same_bits(model, other):
    assert model.n_samples_seen_ == other.n_samples_seen_
    for ours, theirs in zip(model.factors_, other.factors_, strict=True):
        assert_array_equal(ours, theirs)
    assert_array_equal(model.usage_, other.usage_)


@pytest.mark.parametrize(
    "make",
    [
        lambda: ta.OnlineCP(3, random_state=0),
        lambda: ta.OnlineTucker(3, center=True, random_state=0),
        lambda: ta.OnlineTucker(3, init="random", random_state=0),
        lambda: ta.OnlineCP(3, alpha=0.1, random_state=0),
    ],
)
def test_a_fit_reaches_the_local_error_and_the_driver_reads_nothing(make, X, path, client):
    model, local = make().fit(Watched(path), client=client), make().fit(X)
    assert error(local, X) < 0.3
    assert error(model, X) < 1.01 * error(local, X)
    if model.center:
        assert_allclose(model.mean_, X.mean(axis=0, dtype=float), rtol=1e-10)


@pytest.mark.parametrize(
    "options",
    [
        {"batch_size": "full", "max_epochs": 5, "center": True},
        {"batch_size": 500, "max_epochs": 1, "shuffle": False, "center": True},
        {"batch_size": 750, "max_epochs": 1, "shuffle": False, "schedule": ta.HalfLife(400)},
    ],
)
def test_the_same_batches_give_the_same_steps(options, X, path, client):
    gappy = np.where(np.random.default_rng(0).random(X.shape) < 0.001, np.nan, X)
    np.save(path, gappy)
    make = lambda: ta.OnlineTucker(2, init="random", random_state=0, **options)  # noqa: E731
    model, local = make().fit(Watched(path), client=client), make().fit(gappy)
    assert model.n_samples_seen_ == local.n_samples_seen_
    for ours, theirs in zip(model.factors_, local.factors_, strict=True):
        assert_allclose(ours, theirs, atol=1e-4)


def test_each_worker_reads_its_own_half(X, path, client):
    source = Watched(path)
    # The start and the stopping test may read any sample, so this takes one step between them.
    model = ta.OnlineCP(3, batch_size=500, random_state=0, callback=lambda progress: True).fit(X)
    model.fit(source, resume=True, client=client)
    halves = sorted(source.reads(), key=min)
    assert_array_equal(np.concatenate(halves), np.arange(len(X)))
    assert [len(half) for half in halves] == [1501, 1500]


def test_workers_restart_a_repeated_atom(X, path, client):
    start = [np.ones((12, 3)), np.ones((10, 3))]
    model = ta.OnlineCP(3, init=start, batch_size="full").fit(Watched(path), client=client)
    assert error(model, X) < 1.01 * error(ta.OnlineCP(3, random_state=0).fit(X), X)


def test_a_saved_fit_goes_on_to_the_same_bits(path, client, tmp_path):
    make = lambda: ta.OnlineCP(3, batch_size=401, max_epochs=2, tol=0, random_state=0)  # noqa: E731
    stopped = make().set_params(callback=lambda progress: progress.n_samples_seen > 1000)
    stopped.fit(ta.open(path), client=client).save(tmp_path / "model.npz")
    resumed = ta.load(tmp_path / "model.npz").fit(ta.open(path), resume=True, client=client)
    assert_same_bits(resumed, make().fit(ta.open(path), client=client))
    # Alone, the order is another one, so the unfinished pass starts again and no sample is left out.
    assert ta.load(tmp_path / "model.npz").fit(ta.open(path), resume=True).n_samples_seen_ == 1203 + 2 * 3001


@pytest.mark.parametrize("what", ["codes", "errors", "imputed"])
def test_results_come_in_order(what, X, path, client):
    X = X.copy()
    X[::7, 3, 4] = np.nan
    np.save(path, X)
    model = ta.OnlineCP(3, center=True, random_state=0).fit(X)
    ours = np.concatenate(list(model.stream(Watched(path), what, client=client)))
    assert_allclose(ours, np.concatenate(list(model.stream(X, what))), rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("kind", ["array", "view of a memmap", "files", "lazy", "persisted", "xarray"])
def test_every_kind_of_data(kind, X, path, client, monkeypatch):
    if kind == "files":
        monkeypatch.chdir(path.parent)
        np.save("part1.npy", X[:1000])
        np.save("part2.npy", X[1000:])
    data = {
        "array": lambda: X,
        "view of a memmap": lambda: np.load(path, mmap_mode="r")[::-1][::-1, :, :],
        "files": lambda: ta.open("part*.npy"),
        "lazy": lambda: da.from_array(X, (700, 6, 10)) + 0,
        "persisted": lambda: client.persist(da.from_array(X, (700, 12, 10)) + 0),
        "xarray": lambda: pytest.importorskip("xarray").DataArray(X, dims=("t", "y", "x")).chunk(t=900),
    }[kind]()
    model = ta.OnlineTucker(3, random_state=0)
    codes = model.fit_transform(data, client=client)
    assert error(model, X) < 1.01 * error(ta.OnlineTucker(3, random_state=0).fit(X), X)
    assert_allclose(codes, model.transform(X), atol=1e-5)


def test_files_travel_as_their_paths(X, path):
    from tensoratoms.learning.cluster.shipping import recipe_of
    from tensoratoms.sources.arrays import as_source

    view = np.load(path, mmap_mode="r")[:100:-3, 2:]
    patches = ta.open(path, patch=(4, 4), n_patches=20)
    for source, values in [(as_source(view), view), (patches, np.asarray(patches))]:
        recipe = recipe_of(source)
        assert len(recipe.pickled) < 4000
        assert_array_equal(np.asarray(recipe.opened()), values)


def test_fewer_samples_than_workers(X, client):
    model = ta.OnlineTucker(3, random_state=0).fit(X[:1], client=client)
    assert_allclose(model.transform(X[:1], client=client), model.transform(X[:1]))
    assert model.transform(X[:0], client=client).shape == (0, 9)


def test_errors_say_what_is_wrong(X, path, client, tmp_path):
    model = ta.OnlineCP(3, random_state=0).fit(X)
    broken = X.copy()
    broken[2500, 1, 2] = np.inf
    for call in ta.OnlineCP(3, center=True).fit, model.transform:
        with pytest.raises(ValueError, match=r"infinity at position \(2500, 1, 2\)"):
            call(broken, client=client)
    with pytest.raises(ValueError, match="not an iterator"):
        model.fit(iter([X]), client=client)
    with pytest.raises(ValueError, match=r"must be a dask\.distributed\.Client"):
        model.fit(X, client="tcp://127.0.0.1:8786")
    source = ta.open(path)
    np.save(tmp_path / "shorter.npy", X[:10])
    (tmp_path / "shorter.npy").replace(path)
    with pytest.raises(ValueError, match="must not change"):
        model.fit(source, client=client)
    path.unlink()
    with pytest.raises(ValueError, match="same path"):
        model.fit(source, client=client)
    h5py = pytest.importorskip("h5py")
    with h5py.File(tmp_path / "open.h5", "w") as file, pytest.raises(ValueError, match=r"tensoratoms\.open"):
        model.fit(file.create_dataset("X", data=X), client=client)


def test_too_much_data_in_memory_is_refused(client):
    with pytest.raises(ValueError, match="pass a Dask array"):
        ta.OnlineCP(3).fit(np.broadcast_to(np.float32(1), (300_000, 32, 32)), client=client)


def test_the_commands(X, path, client, run, tmp_path):
    model, codes, address = tmp_path / "model.npz", tmp_path / "codes.npy", client.scheduler.address
    assert run("fit", path, "--cp", 3, "--seed", 0, "--scheduler", address, "-o", model).code == 0
    assert_same_bits(ta.load(model), ta.OnlineCP(3, random_state=0).fit(ta.open(path), client=client))
    assert run("transform", model, path, "--scheduler", address, "-o", codes).code == 0
    assert_allclose(np.load(codes), ta.load(model).transform(X), rtol=1e-4, atol=1e-5)


def test_a_scheduler_that_is_not_there(path, run, tmp_path, monkeypatch):
    monkeypatch.setattr("tensoratoms.cli.scheduler._CONNECT_SECONDS", 0.2)
    with socket.socket() as ours:  # A port that is ours, and on which nothing listens.
        ours.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{ours.getsockname()[1]}"
        result = run("fit", path, "--cp", 3, "--scheduler", address, "-o", tmp_path / "model.npz")
    assert result.code == 1
    assert f"Cannot reach a Dask scheduler at '{address}'" in result.err


@pytest.mark.parametrize("when", ["between steps", "within a task"])
def test_a_killed_worker_loses_no_sample_and_counts_none_twice(when, X, path, client):
    source, killed = Watched(path, fatal=1400), []
    ordered = when == "within a task"  # Ordered batches are read when their step comes.

    def kill(progress):
        if not killed:
            killed.extend(client.run(os.getpid).values())
            source.arm() if ordered else os.kill(killed[1], signal.SIGKILL)

    def make(**options):
        return ta.OnlineCP(3, batch_size=301, max_epochs=1, shuffle=not ordered, random_state=0, **options)

    unbroken = make().fit(source, client=client)
    model = make(callback=kill).fit(source, client=client)
    assert len(set(killed) - set(client.run(os.getpid).values())) == 1
    assert model.n_samples_seen_ == len(X)
    assert_same_bits(model, unbroken)


def test_every_sample_counts_once(X, path, client):
    """With fixed atoms and equal weights, `usage_` is the mean squared code of all samples."""
    atoms = ta.OnlineCP(3, random_state=0).fit(X).factors_
    options = {"constraint": "fixed", "schedule": ta.HalfLife(1e15), "batch_size": 333, "max_epochs": 1}
    model = ta.OnlineCP(init=atoms, **options).fit(Watched(path), client=client)
    assert_allclose(model.usage_, np.mean(model.transform(X).astype(float) ** 2, axis=0), rtol=1e-6)
