import os
import signal
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tensoratoms as ta
from tensoratoms.cli.checkpoints import Checkpoints

_GENERATOR = np.random.default_rng(0)
MOVIE = np.einsum("nr,ir,jr->nij", *(_GENERATOR.random((size, 3)) for size in (200, 12, 10)))
MOVIE = (MOVIE + 0.05 * _GENERATOR.random(MOVIE.shape)).astype(np.float32)
LONG_FIT = (
    "fit",
    "movie.npy",
    "--cp",
    "3",
    "--batch-size",
    "16",
    "--epochs",
    "3",
    "--tol",
    "0",
    "--standardize",
)

# The command, killed without warning at its twentieth step.
KILLED = """
import itertools, os, signal, sys
from tensoratoms.cli import checkpoints, main
steps, after_step = itertools.count(1), checkpoints.Checkpoints.after_step
checkpoints.Checkpoints.after_step = lambda *arguments: (
    os.kill(os.getpid(), signal.SIGKILL) if next(steps) == 20 else after_step(*arguments)
)
main(sys.argv[1:])
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("movie.npy", MOVIE)
    return tmp_path


def assert_same_model(path, expected):
    model = ta.load(path)
    assert model.n_samples_seen_ == expected.n_samples_seen_
    for ours, theirs in zip(model.factors_, expected.factors_, strict=True):
        assert_array_equal(ours, theirs)


@pytest.mark.parametrize(
    ("options", "estimator", "opening"),
    [
        ("--cp 3 --merge 0,1 --center", {"rank": 3, "merge": [(0, 1)], "center": True}, {}),
        ("--cp 2 --constraint none,nonnegative", {"rank": 2, "constraint": (None, "nonnegative")}, {}),
        (
            "--tucker 3,2 --crop 2:,:8 --downsample 2",
            {"rank": (3, 2)},
            {"crop": [(2, 12), (0, 8)], "downsample": 2},
        ),
        ("--tucker 2 --patch 4x4 --n-patches 99", {"rank": 2}, {"patch": (4, 4), "n_patches": 99}),
    ],
)
def test_the_command_equals_the_library(options, estimator, opening, run):
    result = run("fit", "movie.npy", *options.split(), "--epochs", 2, "--seed", 4)
    kind = ta.OnlineCP if "--cp" in options else ta.OnlineTucker
    expected = kind(**estimator, max_epochs=2, random_state=4).fit(ta.open("movie.npy", **opening))
    assert_same_model("model.npz", expected)
    assert f"{expected.explained_:.2%}" in result.out and f"{expected.rmse_:.4g}" in result.out
    assert "model.npz" in result.out and result.err == ""


def test_names_that_a_shell_expanded_join_in_natural_order(run):
    for name, part in zip([1, 2, 10], np.split(MOVIE, [3, 53]), strict=True):
        np.save(f"{name}.npy", part)
    run("fit", "1.npy", "10.npy", "2.npy", "--tucker", 2, "--in-order", "--batch-size", 32, "--epochs", 1)
    settings = {"shuffle": False, "batch_size": 32, "max_epochs": 1, "random_state": 0}
    assert_same_model("model.npz", ta.OnlineTucker(2, **settings).fit(MOVIE))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_fit_saves_and_goes_on_to_the_same_model(number, run, folder, monkeypatch):
    run(*LONG_FIT)
    unbroken, earlier = ta.load("model.npz"), (folder / "model.npz").read_bytes()
    after_step = Checkpoints.after_step

    def interrupting(checkpoints, model):
        if model.n_samples_seen_ > 250:
            signal.raise_signal(number)
        return after_step(checkpoints, model)

    with monkeypatch.context() as patched:
        patched.setattr(Checkpoints, "after_step", interrupting)
        result = run(*LONG_FIT)
    assert result.code == 128 + number and "--resume" in result.err
    assert (folder / "model.npz").read_bytes() == earlier

    assert "Add --resume" in run(*LONG_FIT).err
    assert "other options or data" in run(*LONG_FIT, "--center", "--resume").err
    np.save("movie.npy", MOVIE[::-1])
    assert "other options or data" in run(*LONG_FIT, "--resume").err
    np.save("movie.npy", MOVIE)
    assert "Going on" in run(*LONG_FIT, "--resume", "--jobs", 2).err
    assert_same_model("model.npz", unbroken)
    assert sorted(path.name for path in folder.iterdir()) == ["model.npz", "movie.npy"]
    assert "is a finished fit" in run(*LONG_FIT, "--resume").err


@pytest.mark.skipif(os.name != "posix", reason="needs SIGKILL")
def test_a_killed_fit_goes_on_to_the_same_model(run):
    assert "starts from the beginning" in run(*LONG_FIT, "-o", "unbroken.npz", "--resume").err
    killed = subprocess.run([sys.executable, "-c", KILLED, *LONG_FIT, "--checkpoint-every", "0"], check=False)
    assert killed.returncode == -signal.SIGKILL
    assert "Going on" in run(*LONG_FIT, "--resume").err
    assert_same_model("model.npz", ta.load("unbroken.npz"))


def test_a_model_among_the_data_is_not_data(run):
    assert [run("fit", ".", "--cp", 2, "--epochs", 1).code for _ in range(2)] == [0, 0]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("movie.npy", "Choose one kind"),
        ("movie.npy --cp 2 --tucker 2", "Choose one kind"),
        ("absent.npy --cp 2", "absent.npy: No such file"),
        ("movie.npy --tucker 2,x", "--tucker takes whole numbers"),
        ("movie.npy --cp 2 --crop 5", "--crop takes start:stop"),
        ("movie.npy --cp 2 --patch 20,20", "does not fit"),
        ("movie.npy --cp 2 --constraint positive", "nonnegative"),
        ("data.npz --cp 2 -o data.npz", "is also an input"),
        ("movie.npy --cp 2 -o data.npz", "is not a model, so it is kept"),
        ("movie.npy --cp 2 -o other.npy", "saved as .npz"),
        ("movie.npy --cp 2 -o nowhere/model.npz", "does not exist"),
        ("data.npz --cp 2", "nfinit"),
    ],
)
def test_a_mistake_gives_one_message_and_changes_no_file(arguments, message, run, folder):
    np.savez("data.npz", movie=np.where(MOVIE.max() == MOVIE, np.inf, MOVIE))
    before = {path: path.read_bytes() for path in folder.iterdir()}
    result = run("fit", *arguments.split())
    assert result.code == 1 and message in result.err and result.err.count("\n") == 1
    assert {path: path.read_bytes() for path in folder.iterdir()} == before
