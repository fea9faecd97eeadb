"""Files of format version 1 must open whole in every release. Never write them again: add new ones."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tensoratoms as ta

FOLDER = Path(__file__).parent / "model_files"


@pytest.fixture(scope="module")
def recorded():
    """Inputs, and what the models gave when they were saved."""
    with np.load(FOLDER / "v1-results.npz") as file:
        return dict(file)


@pytest.mark.parametrize("name", ["tucker", "cp"])
def test_dictionaries_code_as_before_and_go_on_learning(name, recorded):
    model, samples = ta.load(FOLDER / f"v1-{name}.npz"), recorded["samples"]
    assert_allclose(model.transform(samples), recorded[name], atol=1e-6)
    seen, score = model.n_samples_seen_, model.score(samples)
    assert model.partial_fit(samples).n_samples_seen_ == seen + len(samples)
    assert model.score(samples) > score - 0.01


def test_a_forecaster_predicts_as_before(recorded):
    assert_allclose(ta.load(FOLDER / "v1-forecaster.npz").predict(3), recorded["forecast"], atol=1e-6)


def test_topics_weigh_texts_as_before(recorded):
    model = ta.load(FOLDER / "v1-topics.npz")
    assert_allclose(model.transform(recorded["texts"].tolist()), recorded["topics"], atol=1e-5)
