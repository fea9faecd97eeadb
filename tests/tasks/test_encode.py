"""Codes against the paper's iteration, and against scikit-learn and SciPy on the explicit dictionary."""

import numpy as np
import pytest
import references
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import Lasso

import tensoratoms as ta

few = settings(max_examples=5)
seeds = st.integers(0, 2**32 - 1)
orders = pytest.mark.parametrize("order", [1, 2, 3, 4])
RULES = [(0.0, False), (0.0, True), (0.2, False), (0.2, True)]


def problem(seed, order, tucker, overcomplete=False, missing=0.0):
    rng = np.random.default_rng([seed, order])
    shape = rng.integers(*{1: (20, 70), 2: (5, 9), 3: (3, 6), 4: (2, 5)}[order], order)
    ranks = shape + rng.integers(2, size=order) if overcomplete else rng.integers(1, (shape + 1) // 2 + 1)
    ranks = ranks if tucker else [rng.integers(1, 7)] * order
    factors = [references.unit_columns(rng.normal(0.3, 1, size)) for size in zip(shape, ranks, strict=True)]
    dictionary = (references.tucker_dictionary if tucker else references.cp_dictionary)(factors)
    codes = rng.normal(1, 1, (5, dictionary.shape[1])) * (rng.random((5, dictionary.shape[1])) < 0.4)
    codes[:, 0] = 3
    samples = rng.normal(codes @ dictionary.T, 0.1).reshape(5, *shape)
    return np.where(rng.random(samples.shape) < missing, np.nan, samples), factors, dictionary


def explicit_codes(samples, dictionary, penalty, positive):
    if not penalty:
        return references.least_squares_codes(samples, dictionary, positive)
    codes = []
    for sample in samples.reshape(len(samples), -1):
        known = sample == sample
        lasso = Lasso(penalty / known.sum(), fit_intercept=False, positive=positive, tol=1e-9, max_iter=10**6)
        codes.append(lasso.fit(dictionary[known], sample[known]).coef_)
    return np.array(codes)


def assert_optimal(codes, samples, dictionary, penalty, positive, gap):
    expected = explicit_codes(samples, dictionary, penalty, positive)
    ours, best = (references.objectives(samples, dictionary, each, penalty) for each in (codes, expected))
    assert expected.any() and (codes.min() >= 0 or not positive)
    assert ours.sum() <= best.sum() * (1 + gap) + 1e-6 * gap * np.nansum(samples**2)


@orders
@pytest.mark.parametrize(("penalty", "positive"), RULES)
@few
@given(seeds, st.sampled_from([0.3, 0.0]), st.sampled_from(["f4", "f8"]), st.booleans())
def test_tucker_codes_are_within_the_tolerance(order, penalty, positive, seed, missing, dtype, overcomplete):
    samples, factors, dictionary = problem(seed, order, True, overcomplete and penalty, missing)
    cores = ta.tucker_encode(samples.astype(dtype), factors, penalty, positive)
    assert cores.dtype == dtype and cores.shape == (5, *(factor.shape[1] for factor in factors))
    assert_optimal(cores, samples, dictionary, penalty, positive, 2e-3)


@orders
@pytest.mark.parametrize(("penalty", "positive"), RULES)
@few
@given(seeds, st.sampled_from([0.3, 0.0]), st.sampled_from(["f4", "f8"]))
def test_cp_codes_are_exact(order, penalty, positive, seed, missing, dtype):
    samples, factors, dictionary = problem(seed, order, False, missing=missing)
    codes = ta.cp_encode(samples.astype(dtype), factors, penalty, positive)
    assert codes.dtype == dtype and codes.shape == (5, dictionary.shape[1])
    assert_optimal(codes, samples, dictionary, penalty, positive, 1e-5 if dtype == "f4" else 1e-9)


@orders
@pytest.mark.parametrize(("penalty", "positive"), RULES)
def test_tucker_codes_against_algorithm_1(order, penalty, positive):
    samples, factors, _ = problem(0, order, True)
    expected = references.tucker_algorithm_1(samples, factors, penalty, positive)
    cores = ta.tucker_encode(samples, factors, penalty, positive, tol=1e-12)
    assert_allclose(cores, expected, atol=1e-5)
    assert_array_equal(cores == 0, expected == 0)


@pytest.mark.parametrize("missing", [0, 0.3])
def test_a_sample_too_large_for_a_tile(missing):
    rng = np.random.default_rng(0)
    factors = [references.unit_columns(rng.standard_normal(size)) for size in [(70, 4), (65, 3)]]
    samples = rng.normal(references.mode_products(rng.standard_normal((3, 4, 3)), factors), 0.01)
    samples[rng.random(samples.shape) < missing] = np.nan
    cores = ta.tucker_encode(samples, factors, 0.2)
    assert_optimal(cores, samples, references.tucker_dictionary(factors), 0.2, False, 2e-3)


def test_a_core_too_large_for_a_tile():
    rng = np.random.default_rng(0)
    factors = [np.linalg.qr(rng.standard_normal((size, size))).Q for size in (67, 65)]
    cores = rng.standard_normal((3, 67, 65))
    found = ta.tucker_encode(references.mode_products(cores, factors), factors, 0.5, tol=1e-10)
    assert_allclose(found, cores - cores.clip(-0.5, 0.5), atol=1e-4)


@pytest.mark.parametrize("encode", [ta.tucker_encode, ta.cp_encode])
class TestBoth:
    samples, factors, _ = problem(3, 2, False)

    @pytest.mark.parametrize(("penalty", "positive"), RULES)
    def test_nothing_to_explain_gives_zero_codes(self, encode, penalty, positive):
        for samples in 0 * self.samples, np.nan * self.samples, self.samples[:0]:
            assert not encode(samples, self.factors, penalty, positive).any()
        assert not encode(self.samples, [0 * factor for factor in self.factors], penalty, positive).any()

    def test_a_penalty_above_every_correlation_gives_zero_codes(self, encode):
        assert not encode(self.samples, self.factors, 100.0).any()

    @pytest.mark.parametrize("missing", [0, 0.3])
    @pytest.mark.parametrize("unit", [1e-4, 1e4])
    def test_factors_need_no_unit_norm(self, encode, unit, missing):
        samples, factors, dictionary = problem(3, 2, encode is ta.tucker_encode, missing=missing)
        codes = encode(samples, [factors[0] * unit, factors[1]], 0.2 * unit, False)
        assert_optimal(codes * unit, samples, dictionary, 0.2, False, 2e-3)

    def test_mistakes(self, encode):
        with pytest.raises(ValueError, match="first axis of X counts the samples"):
            encode(self.samples[0], self.factors)
        with pytest.raises(ValueError, match="factor per mode"):
            encode(self.samples[:, 1:], self.factors)
        with pytest.raises(ValueError, match="penalty"):
            encode(self.samples, self.factors, -1)
        with pytest.raises(ValueError, match="finite"):
            encode(self.samples, [np.nan * factor for factor in self.factors])
        samples = self.samples.copy()
        samples[3, 1, 2] = np.inf
        with pytest.raises(ValueError, match=r"infinity at position \(3, 1, 2\)"):
            encode(samples, self.factors, 0.1)


def test_cp_factors_of_different_ranks():
    with pytest.raises(ValueError, match="equally many columns"):
        ta.cp_encode(np.ones((2, 3, 4)), [np.ones((3, 2)), np.ones((4, 3))])
