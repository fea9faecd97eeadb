"""The dense kernels against plain NumPy."""

from math import prod

import numpy as np
import pytest
import references
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from tensoratoms.kernels.contraction import contract
from tensoratoms.kernels.fibres import drawn_fibres
from tensoratoms.kernels.gaps import compare_rows, filled, known_by_column, known_by_row, normal_equations
from tensoratoms.kernels.panels import add_weighted_rows, project_rows
from tensoratoms.kernels.products import multi_mode_dot
from tensoratoms.kernels.rank_one import contract_atoms, khatri_rao

generators = st.integers(0, 2**32 - 1).map(np.random.default_rng)
dtypes = st.sampled_from([np.float32, np.float64])
orders = pytest.mark.parametrize("order", [1, 2, 3, 4])


def sizes(rng, order):
    """Around the vector widths, and now and then one long mode."""
    choices = [1, 2, 3, 7, 8, 9, 16, 17, 33, 70, 300]
    while prod(shape := rng.choice(choices, order).tolist()) > 6000:
        pass
    return tuple(shape)


def assert_close(actual, expected, dtype):
    assert actual.shape == expected.shape
    assert_allclose(
        actual, expected, rtol=0, atol=200 * np.finfo(dtype).eps * np.abs(expected).max(initial=1)
    )


@orders
@given(generators, dtypes, st.sampled_from([1, 5, 37]))
def test_mode_products(order, rng, dtype, count):
    shape = sizes(rng, order)
    batch = rng.standard_normal((count, *shape), dtype)
    matrices = [
        None if new * old > 1 and new > old and rng.random() < 0.3 else rng.standard_normal((new, old))
        for new, old in zip(sizes(rng, order), shape, strict=True)
    ]
    result = multi_mode_dot(batch, matrices)
    assert result.dtype == dtype and not np.shares_memory(result, batch)
    assert_close(result[-5:], references.mode_products(batch[-5:], matrices), dtype)
    assert_array_equal(multi_mode_dot(batch[-1:], matrices), result[-1:])


def test_mode_products_of_other_types_orders_and_lengths():
    batch, matrices = np.arange(120).reshape(6, 5, 4), [np.arange(15).reshape(5, 3).T, None]
    for view in batch[::-1], np.asfortranarray(batch, np.uint8), batch.astype(">f4"), batch[:0]:
        assert_array_equal(multi_mode_dot(view, matrices), references.mode_products(view, matrices))
    with pytest.raises(ValueError, match=r"\(5, 4\)"):
        multi_mode_dot(batch, matrices[::-1])


@orders
@given(generators, dtypes, st.sampled_from([1, 5, 37]), st.booleans())
def test_tucker_statistics(order, rng, dtype, count, project):
    shape, ranks = sizes(rng, order), tuple(rng.integers(1, [20, 10, 4, 3][:order]).tolist())
    data, rows = rng.standard_normal((40, prod(shape)), dtype), rng.permutation(40)[:count]
    factors = [rng.standard_normal(size) for size in zip(shape, ranks, strict=True)]
    samples, transposes = data[rows].reshape(count, *shape).astype(float), [factor.T for factor in factors]
    cores = references.mode_products(samples, transposes) if project else rng.random((count, *ranks), dtype)
    sums = contract(data, rows, factors, None if project else cores)
    for mode in range(order):
        codes = references.unfold(cores, mode).astype(float)
        projected = references.unfold(references.mode_products(samples, transposes, skip=mode), mode)
        assert_close(sums.crosses[mode], projected @ codes.T, dtype)
        assert_close(sums.grams[mode], codes @ codes.T * project, dtype)
    assert_close(sums.usage, np.square(cores, dtype=float).sum(axis=0).ravel(), dtype)
    assert sums.energy == pytest.approx(np.vdot(samples, samples), rel=1e-12)


@given(
    generators,
    st.sampled_from([("f4", "f4"), ("f8", "f8"), ("u2", "f4"), ("f4", "f8")]),
    st.sampled_from([1, 4, 63, 66, 400]),
    st.sampled_from([1, 70, 1025, 2100, 9001]),
    st.booleans(),
)
def test_the_products_of_a_cp_step(rng, types, count, size, centred):
    (stored, dtype), rank = map(np.dtype, types), rng.integers(1, 80)
    data, rows = (100 * rng.random((50, size))).astype(stored), rng.integers(50, size=count)
    atoms, codes = rng.random((rank, size), dtype), rng.random((count, rank))
    offset = 100 * rng.random(size * centred, dtype)
    samples = (data[rows].astype(dtype) - (offset if centred else 0)).astype(float)
    projections, energy = project_rows(data, rows, atoms, offset)
    assert_close(projections, samples @ atoms.T, dtype)
    assert_close(energy, (samples**2).sum(axis=1), float)
    sums = np.ones((rank, size))
    add_weighted_rows(sums, codes, data, rows, offset)
    assert_close(sums, 1 + codes.T @ samples, dtype)


@orders
@given(generators, st.integers(1, 9))
def test_rank_one_atoms(order, rng, rank):
    shape, mode = sizes(rng, order), rng.integers(order)
    factors, sums = [rng.standard_normal((size, rank)) for size in shape], rng.random((rank, prod(shape)))
    assert_close(khatri_rao(factors), references.cp_dictionary(factors), float)
    others = references.cp_dictionary([np.ones((1, rank)), *factors[:mode], *factors[mode + 1 :]])
    fibres = np.moveaxis(sums.reshape(rank, *shape), mode + 1, 1).reshape(rank, shape[mode], -1)
    assert_close(contract_atoms(sums, factors, mode), np.einsum("rij,jr->ir", fibres, others), float)


@given(generators, dtypes, st.integers(1, 12))
def test_normal_equations_and_residuals_skip_gaps(rng, dtype, rank):
    values = rng.standard_normal(sizes(rng, 3), dtype)
    design, fitted = rng.random((len(values), rank, values.shape[2]), dtype), rng.random(values.shape, dtype)
    values[rng.random(values.shape) < 0.4] = np.nan
    grams, linear = normal_equations(values, design)
    assert_close(grams, np.einsum("aib,ajb,akb->ijk", values == values, design, design, dtype=float), dtype)
    assert_close(linear, np.einsum("aib,ajb->ij", np.nan_to_num(values), design, dtype=float), dtype)
    flat, fitted = values.reshape(len(values), -1), fitted.reshape(len(values), -1)
    expected = np.nansum([flat**2, (flat - fitted) ** 2, flat == flat], axis=2)
    assert_close(compare_rows(flat, np.arange(len(flat)), fitted), expected, dtype)


@given(generators, dtypes)
def test_sums_of_known_entries_and_filling(rng, dtype):
    values, fillers = rng.standard_normal((2, *sizes(rng, 2)), dtype)
    values[rng.random(values.shape) < 0.4] = np.nan
    known = values == values
    assert_close(np.array(known_by_row(values)), np.nansum([values**2, known], axis=2), dtype)
    assert_close(np.array(known_by_column(values)), np.nansum([values, known], axis=1), dtype)
    for spare in fillers, fillers[0]:
        assert_array_equal(filled(values, spare), np.where(known, values, spare))


@given(generators, dtypes)
def test_fibres_are_drawn_by_their_sum_of_squares(rng, dtype):
    stacked = rng.standard_normal(sizes(rng, 3), dtype) ** 3
    fibres, offsets = stacked.transpose(0, 2, 1).reshape(-1, stacked.shape[1]).astype(float), rng.random(20)
    energy = np.sum(fibres**2, axis=1)
    chosen = np.searchsorted(np.cumsum(energy), (np.arange(20) + offsets) * energy.sum() / 20)
    assert_close(drawn_fibres(stacked, offsets), fibres[chosen] / np.sqrt(energy[chosen])[:, None], dtype)
    assert not drawn_fibres(0 * stacked, offsets).any()
