import numpy as np
import pytest
import references
import tensorly
from numpy.testing import assert_allclose, assert_array_equal

import tensoratoms as ta

shapes = pytest.mark.parametrize("shape", [(30, 20), (12, 10, 8), (5, 90, 6), (6, 5, 7, 4)], ids=str)


def low_rank(shape, signed=False, noise=0.05):
    rng = np.random.default_rng(0)
    factors = [rng.standard_normal((size, 3)) if signed else rng.random((size, 3)) ** 3 for size in shape]
    clean = references.cp_dictionary(factors).sum(axis=1).reshape(shape)
    return rng.normal(clean, noise * np.sqrt(np.mean(clean**2))), clean, factors


def error(tensor, fitted):
    return np.linalg.norm(tensor - fitted) / np.linalg.norm(tensor)


@shapes
def test_cp_is_as_good_as_a_batch_solver_and_tensorly_accepts_it(shape):
    tensor, _, truth = low_rank(shape)
    weights, factors = result = ta.cp(tensor, 3, random_state=0)
    assert error(tensor, tensorly.cp_to_tensor(result)) < 1.01 * references.batch_cp_error(tensor, truth[1:])
    assert min(factor.min() for factor in factors) >= 0 and (np.diff(weights) <= 0).all()
    assert_allclose([np.linalg.norm(factor, axis=0) for factor in factors], 1)


@pytest.mark.parametrize("shape", [(12, 10, 8), (5, 90, 6), (6, 5, 7, 4)], ids=str)
def test_signed_cp_finds_the_planted_factors(shape):
    tensor, _, truth = low_rank(shape, signed=True)
    _, factors = ta.cp(tensor, 3, nonnegative=False, random_state=0)
    assert np.min(list(map(references.matched_cosines, truth, factors))) > 0.99


@shapes
def test_tucker_is_as_good_as_orthogonal_iteration_and_tensorly_accepts_it(shape):
    tensor, ranks = low_rank(shape, signed=True, noise=0.3)[0], (2, 2, 3, 2)[: len(shape)]
    core, factors = result = ta.tucker(tensor, ranks, random_state=0)
    assert core.shape == ranks
    assert error(tensor, tensorly.tucker_to_tensor(result)) < 1.01 * references.batch_tucker_error(
        tensor[None], ranks
    )
    for factor in factors:
        assert_allclose(factor.T @ factor, np.eye(factor.shape[1]), atol=1e-12)


def test_a_full_rank_tucker_is_exact():
    tensor = np.random.default_rng(0).random((4, 9, 3))
    core, _ = result = ta.tucker(tensor, 20)
    assert core.shape == tensor.shape
    assert_allclose(tensorly.tucker_to_tensor(result), tensor)


def test_nonnegative_tucker():
    tensor, clean, _ = low_rank((12, 10, 8))
    core, factors = result = ta.tucker(tensor, 3, nonnegative=True, random_state=0)
    assert min(array.min() for array in (core, *factors)) >= 0
    assert error(tensor, tensorly.tucker_to_tensor(result)) < error(tensor, clean)


@pytest.mark.parametrize(
    ("decompose", "rebuild"), [(ta.cp, tensorly.cp_to_tensor), (ta.tucker, tensorly.tucker_to_tensor)]
)
class TestBoth:
    def test_gaps_are_skipped(self, decompose, rebuild):
        tensor, clean, _ = low_rank((12, 10, 8))
        masked = np.ma.array(tensor, mask=np.random.default_rng(1).random(tensor.shape) < 0.3)
        fitted = rebuild(decompose(masked.filled(np.nan), 3, random_state=0))
        assert error(clean, fitted) < 0.04
        assert_array_equal(rebuild(decompose(masked, 3, random_state=0)), fitted)

    @pytest.mark.parametrize(("given", "returned"), [("u1", "f4"), ("f4", "f4"), ("i8", "f8")])
    def test_types(self, decompose, rebuild, given, returned):
        tensor = np.multiply.outer(np.outer([1, 2, 3], [4, 5]), [1, 0, 7]).astype(given)
        first, factors = result = decompose(tensor, 1)
        assert {array.dtype for array in (first, *factors)} == {np.dtype(returned)}
        assert_allclose(rebuild(result), tensor, atol=1e-3)

    def test_zeros(self, decompose, rebuild):
        with pytest.warns(UserWarning, match="explain nothing"):
            assert not rebuild(decompose(np.zeros((4, 5, 6)), 2)).any()

    def test_infinity_is_named_by_its_position_in_the_tensor(self, decompose, rebuild):
        tensor = np.ones((3, 100, 4))
        tensor[1, 50, 2] = np.inf
        with pytest.raises(ValueError, match=r"infinity at position \(1, 50, 2\)"):
            decompose(tensor, 2)

    def test_mistakes(self, decompose, rebuild):
        with pytest.raises(ValueError, match="two or more modes"):
            decompose(np.ones(5), 1)
        with pytest.raises(ValueError, match="no place for center"):
            decompose(np.ones((5, 4)), 1, center=True)
        for rank in 0, 2.5, "2", (1, 1, 1):
            with pytest.raises(ValueError, match="rank"):
                decompose(np.ones((5, 4)), rank)
