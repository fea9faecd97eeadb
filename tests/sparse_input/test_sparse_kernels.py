"""The sparse products against explicit dense ones."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import coo_array

from tensoratoms.kernels import sparse
from tensoratoms.kernels.sparse import FactorTable, Runs, atom_cross, project_on_atoms
from tensoratoms.kernels.sparse_cores import core_crosses, project_on_cores
from tensoratoms.sources.sparse import SparseSource, grouped

shapes = st.lists(st.integers(1, 6), min_size=2, max_size=4).map(tuple)
seeds = st.integers(0, 2**16)


def drawn(shape, rng):
    """Some samples in a random order, as runs and as a dense array."""
    dense = rng.standard_normal(shape) * (rng.random(shape) < rng.random())
    rows = rng.integers(shape[0], size=shape[0])
    return Runs(SparseSource.of(coo_array(dense)).take(rows)), dense[rows]


@pytest.fixture(autouse=True, params=[3, 1 << 15], ids=["cut", "whole"])
def run_length(request, monkeypatch):
    monkeypatch.setattr(sparse, "_RUN", request.param)


@given(shapes, st.integers(1, 20), seeds)
def test_rank_one_products(shape, rank, seed):
    rng = np.random.default_rng(seed)
    runs, dense = drawn(shape, rng)
    codes, *factors = every = [rng.standard_normal((size, rank)) for size in shape]
    table = FactorTable(factors)
    projections, energy = project_on_atoms(runs, table)
    results = [projections, *(atom_cross(runs, table, FactorTable([codes]), m) for m in range(len(factors)))]
    for axis, result in enumerate(results):
        others = [item for at, factor in enumerate(every) if at != axis for item in (factor, [at, 9])]
        np.testing.assert_allclose(
            result, np.einsum(dense, range(dense.ndim), *others, [axis, 9]), atol=1e-11
        )
    np.testing.assert_allclose(energy, (dense**2).reshape(len(dense), -1).sum(axis=1))


@given(shapes, seeds)
def test_tucker_products(shape, seed):
    rng = np.random.default_rng(seed)
    runs, dense = drawn(shape, rng)
    factors = [rng.standard_normal((size, rng.integers(1, 11))) for size in shape[1:]]
    cores = rng.standard_normal((len(dense), *(factor.shape[1] for factor in factors)))
    modes, table = range(1, dense.ndim), FactorTable(factors)
    core_axes = [0, *(10 + mode for mode in modes)]

    def contracted(skipped, *rest):
        others = [item for at in modes if at != skipped for item in (factors[at - 1], [at, 10 + at])]
        return np.einsum(dense, range(dense.ndim), *others, *rest, optimize=True)

    projections = project_on_cores(runs, table)[0]
    np.testing.assert_allclose(projections.reshape(cores.shape), contracted(None, core_axes), atol=1e-10)
    for mode, cross in zip(modes, core_crosses(runs, table, cores.reshape(len(cores), -1)), strict=True):
        np.testing.assert_allclose(cross, contracted(mode, cores, core_axes, [mode, 10 + mode]), atol=1e-10)


def test_entries_are_drawn_by_their_squares():
    runs = Runs(SparseSource.of(coo_array(np.array([[1.0, 0, -2], [0, 0, 0], [0, 1, 2]]))).samples)
    drawn = runs.draw((np.arange(100) + 0.5) / 100)
    assert np.bincount(drawn[:, 1]).tolist() == [10, 40, 10, 40]
    assert np.bincount(drawn[:, 0]).tolist() == [50, 0, 50]


@pytest.mark.parametrize("order", [2, 4, 6], ids=["short keys", "long keys", "beyond 64 bits"])
def test_entries_are_sorted_and_repeats_add_up(order):
    rng, size = np.random.default_rng(0), 2**15
    indices = rng.choice([0, 77, size - 1], (order, 500))
    array = grouped(list(indices), np.ones(500, np.uint8), (size,) * order)
    positions, counts = np.unique(indices, axis=1, return_counts=True)
    np.testing.assert_array_equal([array.entries()[0], *array.coordinates.T], positions)
    np.testing.assert_array_equal(array.values, counts)
