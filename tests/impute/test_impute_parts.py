from itertools import islice

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tensoratoms.tasks.impute import tiles
from tensoratoms.tasks.impute.bases import LONG, Basis, expand, project
from tensoratoms.tasks.impute.holdout import gap_extent, gap_shape, like_gaps
from tensoratoms.tasks.impute.model import GaussianTucker, refine
from tensoratoms.tasks.impute.naive import NaiveFill, naive_fill

rng = np.random.default_rng


def cosines(size, rank):
    columns = np.cos(np.pi * np.outer(np.arange(size) + 0.5, np.arange(rank)) / size)
    return columns / np.linalg.norm(columns, axis=0)


@pytest.mark.parametrize("size", [9, LONG + 5])
def test_the_core_is_the_posterior_mean_of_the_explicit_model(size):
    learned = np.linalg.qr(rng(0).normal(size=(6, 3)))[0].astype(np.float32)
    scale = rng(1).uniform(0.5, 2, 6).astype(np.float32)
    bases = Basis(size, 4), Basis(6, 3, learned, scale)
    values = rng(2).normal(size=(size, 6)).astype(np.float32)
    known, variance = rng(3).random((size, 6)) < 0.6, rng(4).uniform(0.1, 3, (4, 3)).astype(np.float32)
    model = GaussianTucker(bases, np.zeros((4, 3), np.float32), variance, 0.5).solved(values, known, 30)
    design = np.kron(cosines(size, 4), learned)[known.ravel()]
    expected = np.linalg.solve(
        design.T @ design + np.diag(0.5 / variance.ravel()), design.T @ (values / scale)[known]
    )
    np.testing.assert_allclose(model.core.ravel(), expected, atol=1e-4)
    np.testing.assert_allclose(project(expand(model.core, bases), bases), model.core, atol=1e-4)


@pytest.mark.parametrize("axis", [0, 1])
def test_naive_fills_match_pandas(axis):
    values, known = rng(0).normal(size=(15, 12)).astype(np.float32), rng(1).random((15, 12)) < 0.6
    frame = pd.DataFrame(np.moveaxis(np.where(known, values, np.nan), axis, 0))
    for linear, expected in (
        (True, frame.interpolate(limit_direction="both")),
        (False, frame.fillna(frame.mean())),
    ):
        filled, _ = naive_fill(values, known, np.zeros(0, int), NaiveFill(axis, linear))
        np.testing.assert_allclose(np.moveaxis(filled, axis, 0), expected, atol=1e-6)


def test_held_out_entries_look_like_the_gaps():
    gaps = np.repeat(rng(0).random((200, 1)) < 0.1, 10, axis=0) & (np.arange(6) < 4)
    shape = gap_shape(gaps, ~gaps)
    assert shape[0] == pytest.approx(10, abs=2)
    hidden = np.zeros(gaps.shape, bool)
    hidden.flat[like_gaps(gaps, ~gaps, shape, rng(1))] = True
    assert not (hidden & gaps).any()
    assert not hidden[:, 4:].any()
    assert gap_shape(hidden, ~hidden)[0] >= 6
    for share in (0.05, 0.8):
        scattered = rng(2).random((40, 40, 40)) < share
        assert gap_shape(scattered, ~scattered) == (1, 1, 1)


@pytest.mark.parametrize("share", [0.001, 0.05, 0.5, 0.8, 0.98])
def test_long_gaps_are_seen_among_scattered_ones_and_only_there(share):
    gaps = rng(0).random((60, 50, 48)) < share
    assert gap_extent(gaps, ~gaps) == (1, 1, 1)
    if share < 0.8:
        gaps |= rng(1).random((60, 50, 1)) < 0.05
        assert gap_extent(gaps, ~gaps)[2] == pytest.approx(48, abs=3)


def test_an_outage_is_moved_whole():
    gaps = np.zeros((4000, 3), bool)
    for start in range(7, 3900, 311):
        gaps[start : start + 40] = True
    for seed in range(5):
        hidden = np.zeros(gaps.shape, bool)
        hidden.flat[like_gaps(gaps, ~gaps, (40, 3), rng(seed))] = True
        # A moved outage is shorter only where it meets a real one.
        edges = np.flatnonzero(np.diff((hidden | gaps)[:, 0], prepend=False, append=False)).reshape(-1, 2)
        inside = edges[(edges[:, 0] > 0) & (edges[:, 1] < len(gaps))]
        assert hidden.any()
        assert np.diff(inside).min() >= 40


@given(
    shape=st.lists(st.integers(1, 40), min_size=1, max_size=3).map(tuple), whole=st.sampled_from([None, 0])
)
def test_tiles_cover_every_entry_once(shape, whole):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tiles, "TILE_ENTRIES", 300)
        blocks = tiles.tiles(shape, whole)
    numbers, covered = np.arange(np.prod(shape)).reshape(shape), np.zeros(shape, int)
    for tile in blocks:
        covered[tile.target] += 1
        assert np.array_equal(numbers[tile.outer][tile.inner], numbers[tile.target])
        assert numbers[tile.target].size <= 300
        assert whole is None or len(numbers[tile.target]) == shape[0]
    assert (covered == 1).all()


def test_a_cycle_is_found_after_a_very_cautious_start():
    cycle = np.sin(np.arange(1200) * 2 * np.pi / 24)
    values = (rng(0).normal(size=(20, 1)) * cycle + 0.1 * rng(1).normal(size=(20, 1200))).astype(np.float32)
    known = rng(2).random(values.shape) < 0.8
    rounds = refine(values, known, np.flatnonzero(~known), values * known, caution=1e5, steps=2)
    estimate = list(islice(rounds, 24))[-1][1]
    assert np.std((estimate - values)[~known]) < 0.15
