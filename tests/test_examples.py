"""The worked examples are run as the page prints them, and held to what it says of them."""

import re
import shlex
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from PIL import Image

import tensoratoms as ta

PAGE = (Path(__file__).parents[1] / "docs" / "examples.md").read_text(encoding="utf-8")
SECTIONS = {section.partition("\n")[0]: section for section in PAGE.split("\n## ")[1:]}


@pytest.fixture
def example(run, tmp_path, monkeypatch):
    """Run a section's code and its commands beside its file. Gives the variables, and what was printed."""
    monkeypatch.chdir(tmp_path)

    def worked(title, file=None):
        if file:
            Path(file.name).symlink_to(file)
        blocks = dict(re.findall(r"^```(\w+)\n(.*?)^```", SECTIONS[title], re.DOTALL | re.MULTILINE))
        printed = []
        variables = {"ta": ta, "print": lambda *words: printed.append(words)}
        exec(blocks["python"], variables)
        for line in blocks.get("sh", "").splitlines():
            result = run(*shlex.split(line)[1:])
            assert result.code == 0, (line, result.err)
        pictures = list(tmp_path.glob("*.png"))
        assert pictures and all(np.asarray(Image.open(path)).std() > 10 for path in pictures)
        return SimpleNamespace(**variables, printed=printed)

    yield worked
    pyplot.close("all")


def assert_same_model(path, model):
    for saved, own in zip(ta.load(path).factors_, model.factors_, strict=True):
        np.testing.assert_allclose(saved, own, atol=1e-6)


def test_every_example_has_a_test():
    assert len(SECTIONS) == 4


def test_cells(example, data):
    got = example("Cells in a calcium movie", data / "brain" / "thunder_mouse.npz")
    assert got.movie.shape == (500, 64, 64) and got.traces.shape == (500, 20)
    atoms = got.cells.factors_[0][:, np.argsort(-got.cells.usage_)]
    assert atoms.min() == 0
    # A cell covers about ten pixels.
    in_spots = np.sort(atoms**2, axis=0)[-100:].sum(axis=0) / (atoms**2).sum(axis=0)
    assert np.count_nonzero((in_spots > 0.9) & ((atoms == 0).mean(axis=0) > 0.9)) > 10
    assert in_spots[:8].min() < 0.7
    assert_same_model("cells.npz", got.cells)
    np.testing.assert_allclose(pd.read_csv("traces.csv", index_col=0), got.traces, rtol=1e-4, atol=1e-3)
    assert "cells.npz" in Path("cells.html").read_text(encoding="utf-8")


def test_unmixing(example, data):
    got = example("Unmixing a cube", data / "hyperspectral" / "Indian_pines_corrected.npy")
    assert got.endmembers.shape == (200, 4) and got.abundances.min() >= 0
    spectra = np.load("Indian_pines_corrected.npy").reshape(-1, 200).astype(float)
    np.testing.assert_allclose(np.linalg.norm(got.endmembers, axis=0), 1, rtol=1e-5)
    cosines = spectra @ got.endmembers / np.linalg.norm(spectra, axis=1, keepdims=True)
    assert cosines.max(axis=0).min() > 0.998  # Each is the mean of a few like pixels.
    error = np.linalg.norm(got.abundances.reshape(-1, 4) @ got.endmembers.T - spectra)
    assert error < 0.07 * np.linalg.norm(spectra)
    learned = ta.OnlineCP(4, init=got.mixture.factors_, random_state=0).fit(got.pixels)
    assert learned.score(got.pixels) > got.mixture.score(got.pixels)
    assert_same_model("cube.npz", got.mixture)


def test_space_by_time(example, data):
    got = example("Space x time atoms of a movie", data / "brain" / "mouse_brain_activity.mp4")
    courses, regions = got.patterns.factors_
    assert courses.shape == (25, 12) and regions.shape == (np.prod(got.clips.sample_shape[1:]), 12)
    regions = regions / np.linalg.norm(regions, axis=0)
    same_region = regions.T @ regions[:, got.patterns.usage_.argmax()] > 0.95
    peaks = np.sort(courses.argmax(axis=0)[same_region])
    assert 3 <= len(peaks) < 12 and np.diff(peaks).min() >= 2
    assert_same_model("patterns.npz", got.patterns)


def test_three_ways_to_see_a_patch(example):
    got = example("Three ways to see a colour patch")
    _, sizes, shares = zip(*got.printed, strict=True)
    assert [f"{size:,}" for size in sizes] == re.findall(r"\| ([0-9,]+) \|\n", PAGE)
    assert round(sizes[2] / sizes[0]) == 28
    shares = [float(share.rstrip("%")) for share in shares]
    assert min(shares) > 97 and max(shares) - min(shares) < 0.5
    # Slanted tiles are far from any row times a column.
    pictures = got.model.factors_[0].T.reshape(24, 20, 20, 3).mean(axis=-1)
    energies = np.linalg.svd(pictures, compute_uv=False) ** 2
    assert (energies[:, 0] / energies.sum(axis=1)).min() < 0.8
