"""The two compiled calls of a small CP step, against NumPy and SciPy on explicit atoms."""

from math import prod

import numpy as np
import pytest
import references
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from tensoratoms.models.base import Dictionary
from tensoratoms.models.cp import CPDictionary
from tensoratoms.models.form import Form
from tensoratoms.models.pilot import Coordinates, PilotCP
from tensoratoms.models.statistics import Statistics
from tensoratoms.solvers.cp_few import MOST_SAMPLES, FewSamples

generators = st.integers(0, 2**32 - 1).map(np.random.default_rng)
orders = pytest.mark.parametrize("order", [1, 2, 3, 4])


def problem(rng, order, most_rank):
    """Factors whose sizes lie around the vector widths, with room for independent atoms."""
    rank = int(rng.integers(1, most_rank + 1))
    while not 3 * rank <= prod(shape := tuple(rng.choice([2, 3, 8, 9, 17, 70], order).tolist())) <= 5000:
        pass
    return shape, rank, [references.unit_columns(rng.random((size, rank)) ** 4) for size in shape]


def design_of(codes, factors, mode):
    return references.cp_dictionary([codes, *factors[:mode], *factors[mode + 1 :]])


@orders
@given(generators, st.sampled_from([np.float32, np.float64]), st.booleans(), st.booleans())
def test_few_samples_are_coded_and_summed(order, rng, dtype, positive, by_mode):
    shape, rank, factors = problem(rng, order, 18)
    data = rng.random((12, prod(shape))).astype(dtype)
    rows = rng.permutation(12)[: rng.integers(1, MOST_SAMPLES + 1)]
    samples, atoms = data[rows].astype(float), references.cp_dictionary(factors)
    found = FewSamples(shape, rank)(data, rows, np.concatenate(factors), (0.0, positive, 1e-13), by_mode)
    sums, stack, totals = found

    codes = references.least_squares_codes(samples, atoms, positive)
    expected = [np.sum(codes**2, axis=0, keepdims=True), codes.T @ codes]
    if by_mode:
        designs = [design_of(codes, factors, mode) for mode in range(order)]
        folded = samples.reshape(-1, *shape)
        expected += [references.unfold(folded, mode) @ design for mode, design in enumerate(designs)]
        expected += [design.T @ design for design in designs]
    expected, share = np.concatenate(expected), 2e-3 if dtype == np.float32 else 1e-7
    assert_allclose(stack, expected, atol=share * np.abs(expected).max())
    if not by_mode:
        assert_allclose(sums, codes.T @ samples, atol=share * np.abs(codes.T @ samples).max())
    residual = 2 * references.objectives(samples, atoms, codes).sum()
    assert_allclose(totals, [len(rows), len(rows), samples.size, np.sum(samples**2), residual, 0], rtol=1e-4)


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_sample_that_is_not_finite_is_left_to_the_caller(value):
    data = np.ones((2, 12))
    data[1, 5] = value
    measure, rules = FewSamples((3, 4), 1), (0.0, True, 1e-12)
    assert measure(data, np.array([0]), np.ones((7, 1)), rules, False) is not None
    assert measure(data, np.array([0, 1]), np.ones((7, 1)), rules, False) is None


def statistics_of(rng, seen, factors, kinds):
    rank, stats = factors[0].shape[1], Statistics()
    codes = rng.random((4 * rank, rank)) ** 3
    stats["usage"] = np.sum(codes**2, axis=0)
    if "exact" in kinds:
        stats.update(atoms=codes.T @ rng.random((len(codes), prod(seen))), codes=codes.T @ codes)
    for mode, factor in enumerate(factors):
        if "by mode" in kinds:
            stats.update({f"cross {mode}": 3 * rng.random(factor.shape), f"gram {mode}": codes.T @ codes})
        if "anchors" in kinds:
            stats[f"anchor {mode}"] = codes.T @ codes * (mode + 1)
    return stats


@orders
@given(
    generators,
    st.sampled_from(["exact", "by mode", "exact, anchors", "by mode, anchors", "exact, by mode, anchors"]),
    st.booleans(),
)
def test_one_call_updates_as_the_modes_would_one_by_one(order, rng, kinds, compressed):
    shape, rank, factors = problem(rng, order, 8 if compressed else 18)
    constraints = tuple(rng.choice([None, "nonnegative"]) for _ in shape)
    form, seen = Form((rank,) * order, constraints, (0.0,) * order, True), shape
    dictionary = CPDictionary(form, factors, np.float64)
    if compressed:
        bases = [np.linalg.qr(rng.random((size, 11))).Q if size > 11 else None for size in shape]
        dictionary = PilotCP(form, factors, np.float64, coordinates=Coordinates(bases))
        seen = tuple(min(size, 11) for size in shape)
    stats = statistics_of(rng, seen, factors, kinds)
    reference = Statistics({name: value.copy() for name, value in stats.items()})
    expected = Dictionary.updated(dictionary, reference, np.inf, 0.0, 2)

    untouched = {name: value.copy() for name, value in stats.items()}
    assert dictionary._updated_at_once(stats, 1e-9, 2) is None
    for name, value in untouched.items():
        assert_array_equal(stats[name], value)

    for ours, theirs in zip(dictionary._updated_at_once(stats, np.inf, 2), expected, strict=True):
        assert_allclose(ours, theirs, atol=1e-6)
    assert stats.keys() == reference.keys()
    for name, value in reference.items():
        assert_allclose(stats[name], value, atol=1e-6 * np.abs(value).max())
