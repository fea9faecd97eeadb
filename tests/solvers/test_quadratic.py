import numpy as np
import pytest
import references
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import Lasso

from tensoratoms.solvers.quadratic import solve_rows

seeds = st.integers(0, 2**32 - 1)
# On both sides of each vector width, and of the switch from pivoting to the active set.
atom_counts = st.sampled_from([1, 2, 5, 8, 17, 48, 49, 70])


def problem(seed, entries, atoms, count=11):
    rng = np.random.default_rng(seed)
    dictionary = references.unit_columns(rng.standard_normal((entries, atoms)) + rng.choice([0, 2]))
    return dictionary, rng.standard_normal((count, entries)) + 0.5


def solve(dictionary, samples, *rules, **options):
    return solve_rows(dictionary.T @ dictionary, samples @ dictionary, *rules, **options)


@given(seeds, atom_counts, st.booleans(), st.sampled_from([1, 9, 300]))
def test_against_least_squares_and_nnls(seed, atoms, positive, count):
    dictionary, samples = problem(seed, atoms + 5, atoms, count)
    expected = references.least_squares_codes(samples[-9:], dictionary, positive)
    assert_allclose(solve(dictionary, samples, 0.0, positive)[-9:], expected, atol=1e-6)


@given(seeds, atom_counts, st.booleans(), st.sampled_from([0.05, 0.5]), st.sampled_from([12, 80]))
def test_against_scikit_learns_lasso(seed, atoms, positive, penalty, entries):
    dictionary, samples = problem(seed, entries, atoms, 4)
    lasso = Lasso(penalty / entries, fit_intercept=False, positive=positive, tol=1e-11, max_iter=10**6)
    expected = lasso.fit(dictionary, samples.T).coef_.reshape(4, atoms)
    assert_allclose(solve(dictionary, samples, penalty, positive), expected, atol=1e-5)


@given(seeds, atom_counts, st.sampled_from([(0.0, False), (0.0, True), (0.1, False), (0.1, True)]))
def test_a_gram_matrix_for_each_row_and_a_start_change_nothing(seed, atoms, rules):
    dictionaries, samples = zip(*(problem(seed + row, atoms + 5, atoms, 1) for row in range(11)), strict=True)
    expected = np.vstack([solve(*pair, *rules) for pair in zip(dictionaries, samples, strict=True)])
    grams, linear = np.matrix_transpose(dictionaries) @ dictionaries, (samples @ np.array(dictionaries))[:, 0]
    start = np.random.default_rng(seed).standard_normal(linear.shape)
    given_bits = [array.tobytes() for array in (grams, linear, start)]
    assert_allclose(solve_rows(grams, linear, *rules), expected, atol=1e-7)
    assert_allclose(solve_rows(grams, linear, *rules, start), expected, atol=1e-6)
    assert [array.tobytes() for array in (grams, linear, start)] == given_bits


@pytest.mark.parametrize("atoms", [6, 30, 60])
@pytest.mark.parametrize("kind", ["offset", "repeated", "zero", "wide", "uneven"])
@pytest.mark.parametrize(("penalty", "positive"), [(0, False), (0, True), (0.1, False), (0.1, True)])
def test_degenerate_dictionaries_reach_the_minimum(atoms, kind, penalty, positive):
    dictionary, samples = problem(atoms, 4 if kind == "wide" else 70, atoms, 20)
    if kind == "offset":
        dictionary, samples = references.unit_columns(dictionary + 30), samples + 300
    elif kind == "uneven":
        dictionary = dictionary * np.geomspace(1e-3, 1e3, atoms)
    elif kind != "wide":
        dictionary[:, 1::3] = dictionary[:, ::3] * (kind == "repeated")
    codes = solve(dictionary, samples, penalty, positive)
    pull, slack = (samples - codes @ dictionary.T) @ dictionary, 1e-8 * np.abs(samples @ dictionary).max()
    assert codes.any() and (codes.min() >= 0 or not positive)
    assert (pull if positive else np.abs(pull)).max() < penalty + slack
    assert_allclose(pull[codes != 0], penalty * np.sign(codes[codes != 0]), atol=slack)


@pytest.mark.parametrize("positive", [False, True])
def test_what_the_data_does_not_determine_stays_at_the_start(positive):
    codes = solve_rows(np.diag([2.0, 0.0]), np.array([[4.0, 0.0]]), 0.0, positive, np.array([[5.0, 7.0]]))
    assert_allclose(codes, [[2, 7]])
    assert_array_equal(solve_rows(np.zeros((3, 3)), np.zeros((2, 3)), 0.0, positive), np.zeros((2, 3)))


def test_no_rows():
    assert solve_rows(np.eye(3), np.empty((0, 3))).shape == (0, 3)
