"""The kernels on processors other than this one."""

import os
import platform
import subprocess
import sys

import numpy as np
import pytest
import references
from numba.core.codegen import get_host_cpu_features
from numpy.testing import assert_allclose

import tensoratoms as ta

# Between them, these use the matrix tile, the ADMM iteration, the pivoting solver and masked vectors.
SCRIPT = """
import sys, numpy as np, tensoratoms as ta
from tensoratoms.kernels.products import multi_mode_dot
from tensoratoms.kernels.simd import VECTOR_BYTES
samples, *factors = np.load(sys.argv[1]).values()
results = {"products": multi_mode_dot(samples, [factor.T for factor in factors]), "bytes": VECTOR_BYTES}
if sys.argv[3] == "solvers":
    from tensoratoms.solvers.quadratic import solve_rows
    results["cores"] = ta.tucker_encode(samples, factors, 0.1, tol=1e-6)
    results["rows"] = solve_rows(factors[0].T @ factors[0], samples[:, :, 0] @ factors[0], 0.0, True)
    model = ta.OnlineCP(init=[abs(factor[:, :5]) for factor in factors], radius=None)
    results["stepped"] = model.partial_fit(abs(samples[:3])).factors_[0]
    results["gappy"] = model.transform(np.where(samples > 1, np.nan, abs(samples)))
np.savez(sys.argv[2], **results)
"""


@pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="these are x86 targets")
@pytest.mark.parametrize(
    ("name", "features", "width", "extent"),
    [("haswell", "+avx,+avx2,+fma", 32, "solvers"), ("generic", "", 16, "products")],
)
def test_a_processor_without_avx512(tmp_path, name, features, width, extent):
    if features and "+avx2" not in get_host_cpu_features():
        pytest.skip("this processor cannot run AVX2")
    rng = np.random.default_rng(0)
    samples = rng.standard_normal((21, 37, 19), np.float32)
    factors = [references.unit_columns(rng.standard_normal(shape)) for shape in [(37, 11), (19, 5)]]
    np.savez(tmp_path / "problem.npz", samples, *factors)
    subprocess.run(
        [sys.executable, "-c", SCRIPT, tmp_path / "problem.npz", tmp_path / "results.npz", extent],
        env=os.environ | {"NUMBA_CPU_NAME": name, "NUMBA_CPU_FEATURES": features},
        check=True,
    )
    with np.load(tmp_path / "results.npz") as results:
        assert results["bytes"] == width
        expected = references.mode_products(samples, [factor.T for factor in factors])
        assert_allclose(results["products"], expected, atol=1e-5)
        if extent == "solvers":
            assert_allclose(results["cores"], references.tucker_algorithm_1(samples, factors, 0.1), atol=0.02)
            expected = references.least_squares_codes(samples[:, :, 0], factors[0], True)
            assert_allclose(results["rows"], expected, atol=1e-9)
            model = ta.OnlineCP(init=[abs(factor[:, :5]) for factor in factors], radius=None)
            assert_allclose(results["stepped"], model.partial_fit(abs(samples[:3])).factors_[0], atol=1e-3)
            expected = model.transform(np.where(samples > 1, np.nan, abs(samples)))
            assert_allclose(results["gappy"], expected, atol=0.01)
