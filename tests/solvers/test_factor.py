"""The factor update against the papers' own iterations, run to convergence."""

import numpy as np
import pytest
import references
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from tensoratoms.solvers.factor import update_factor

few = settings(max_examples=10)


@st.composite
def surrogates(draw):
    """A present factor, and the P and Q of one mode of some Tucker samples."""
    rng, order = np.random.default_rng(draw(st.integers(0, 2**32 - 1))), draw(st.integers(1, 4))
    shapes = [(size, rng.integers(1, min(size, 4) + 1)) for size in rng.integers(2, [20, 8, 6, 4][:order])]
    factors = [references.unit_columns(rng.random(shape) ** 2) for shape in shapes]
    cores = rng.standard_normal((30, *(rank for _, rank in shapes)))
    samples = references.mode_products(cores, [rng.normal(factor, 0.3) for factor in factors])
    samples += 0.1 * rng.standard_normal(samples.shape)
    cross, gram = references.tucker_statistics(samples, cores, factors, 0)
    return factors[0], cross / np.trace(gram), gram / np.trace(gram)


@given(surrogates(), st.sampled_from([None, "nonnegative"]), st.sampled_from([0, 0.3]))
def test_against_algorithm_2(surrogate, constraint, ridge):
    factor, cross, gram = surrogate
    expected = references.tucker_algorithm_2(cross, gram, ridge, constraint is not None)
    assert_allclose(
        update_factor(factor, cross, gram + ridge * np.eye(len(gram)), constraint), expected, atol=1e-8
    )


@few
@given(surrogates())
def test_orthogonal_factors_against_descent_on_the_stiefel_manifold(surrogate):
    factor, cross, gram = surrogate
    start = np.linalg.qr(cross).Q
    start *= np.sign(np.diagonal(start.T @ cross))
    expected = references.stiefel_descent(start, cross, gram)
    assert_allclose(update_factor(np.linalg.qr(factor).Q, cross, gram, "orthogonal"), expected, atol=1e-7)


@few
@given(surrogates(), st.sampled_from([0.01, 0.3, 50]))
def test_against_the_radius_step(surrogate, radius):
    factor, cross, gram = surrogate
    result = update_factor(factor, cross, gram, "nonnegative", radius=radius)
    assert_allclose(result, references.radius_step(factor, cross, gram, radius), atol=2e-4 * min(radius, 1))
    assert result.min() >= 0 and np.linalg.norm(result - factor) <= radius * (1 + 1e-12)


@few
@given(surrogates(), st.sampled_from([None, "nonnegative"]))
def test_unit_columns_against_projected_gradient_descent(surrogate, constraint):
    factor, cross, gram = surrogate
    cross = factor @ gram + 0.2 * cross  # Near the present factor, so that both reach the same local minimum.

    def step(factor):
        moved = factor - 0.5 * (factor @ gram - cross)
        return references.unit_columns(np.maximum(moved, 0) if constraint else moved)

    result = update_factor(factor, cross, gram, constraint, unit=True, sweeps=200)
    assert_allclose(result, references.fixed_point(step, factor), atol=1e-7)


@pytest.mark.parametrize("constraint", [None, "nonnegative"])
def test_a_gram_matrix_for_each_row_is_regression_on_the_known_entries(constraint):
    rng = np.random.default_rng(0)
    codes, rows = rng.random((40, 3)), np.where(rng.random((9, 40)) < 0.4, np.nan, rng.random((9, 40)) ** 4)
    grams = np.einsum("in,nr,ns->irs", rows == rows, codes, codes)
    result = update_factor(np.ones((9, 3)), np.nan_to_num(rows) @ codes, grams, constraint)
    assert_allclose(result, references.least_squares_codes(rows, codes, constraint), atol=1e-9)


def test_sparsity_takes_a_share_of_the_peak_off_each_entry():
    column = np.array([[1.0], [-0.5], [0.15], [0.0]])
    result = update_factor(column, column, np.eye(1), unit=True, sparsity=0.2)
    assert_allclose(result, references.unit_columns(np.array([[0.8], [-0.3], [0], [0]])))


@pytest.mark.parametrize("constraint", [None, "nonnegative", "orthogonal"])
@pytest.mark.parametrize("unit", [False, True])
def test_without_statistics_the_factor_stays(constraint, unit):
    factor = np.kron(np.eye(3), [[0.6], [0.8]])
    result = update_factor(factor, 0 * factor, np.zeros((3, 3)), constraint, unit=unit, radius=1.0)
    assert_allclose(result, factor, atol=1e-12)
