import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tensoratoms.kernels.gemm import gemm
from tensoratoms.kernels.jit import kernel
from tensoratoms.kernels.simd import pointer

dtypes = pytest.mark.parametrize("dtype", [np.float32, np.float64])


@kernel
def _multiply(a, b, c, n, accumulate):
    (m, k), stride = a.shape, b.shape[2]
    right, result = (pointer(b, 0), stride, k * stride), (pointer(c, 0), stride, c.shape[1] * stride)
    gemm(len(b), m, n, k, (pointer(a, 0), k, 1), right, result, accumulate)


@dtypes
@pytest.mark.parametrize("accumulate", [0, 1])
@pytest.mark.parametrize(("count", "k"), [(1, 1), (3, 7), (9, 2), (2, 300)])
def test_every_tile_shape_is_exact_and_stays_in_its_bounds(dtype, accumulate, count, k):
    # Small integers make every order of summation exact, and NaN shows a read past a row's end.
    rng = np.random.default_rng(0)
    a, b, c = (
        rng.integers(-4, 5, shape).astype(dtype) for shape in [(17, k), (count, k, 140), (count, 18, 140)]
    )
    products = a @ b + accumulate * c[:, :17]
    for n in [*range(1, 19), 31, 32, 33, 47, 48, 49, 63, 64, 65, 81, 129]:
        guarded = np.where(np.arange(140) < n, b, dtype(np.nan))
        for m in range(1, 18):
            result, expected = c.copy(), c.copy()
            expected[:, :m, :n] = products[:, :m, :n]
            _multiply(a[:m], guarded, result, n, accumulate)
            assert np.array_equal(result, expected), (m, n)


@dtypes
def test_an_entry_does_not_depend_on_its_neighbours(dtype):
    rng = np.random.default_rng(0)
    a, b, whole = rng.random((13, 600), dtype), rng.random((2, 600, 70), dtype), np.empty((2, 13, 70), dtype)
    _multiply(a, b, whole, 70, 0)
    assert_allclose(whole, a.astype(float) @ b, rtol=20 * np.finfo(dtype).eps)
    alone = np.empty((1, 1, 1), dtype)
    _multiply(a[11:12], b[1:, :, 66:67].copy(), alone, 1, 0)
    assert_array_equal(alone.ravel(), whole[1, 11, 66])
