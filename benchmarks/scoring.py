"""Errors of anyone's factors, computed with NumPy and SciPy alone."""

from collections.abc import Sequence
from functools import reduce

import numpy as np
import scipy.linalg
from scipy.optimize import nnls


def mode_products(samples: np.ndarray, matrices: Sequence[np.ndarray]) -> np.ndarray:
    for matrix in matrices:  # Each product moves its mode to the end.
        samples = np.tensordot(samples, matrix, (1, 1))
    return samples


def subspace_error(samples: np.ndarray, factors: Sequence[np.ndarray]) -> float:
    """The relative error of the best free cores."""
    samples = samples.astype(np.float64)
    cores = mode_products(samples, [np.linalg.qr(np.asarray(factor, np.float64)).Q.T for factor in factors])
    return float(np.sqrt(1 - np.sum(cores**2) / np.sum(samples**2)))


def nonnegative_error(samples: np.ndarray, atoms: np.ndarray) -> float:
    """The relative error of the best nonnegative codes on the columns of `atoms`."""
    flat = samples.reshape(len(samples), -1).astype(np.float64)
    basis, triangle = np.linalg.qr(np.asarray(atoms, np.float64))
    projected = flat @ basis
    inside = sum(nnls(triangle, row, maxiter=100 * len(row))[1] ** 2 for row in projected)
    return float(np.sqrt(1 + (inside - np.sum(projected**2)) / np.vdot(flat, flat)))


def cp_error(samples: np.ndarray, factors: Sequence[np.ndarray]) -> float:
    return nonnegative_error(samples, reduce(scipy.linalg.khatri_rao, factors))


def lasso_objective(
    samples: np.ndarray, cores: np.ndarray, factors: Sequence[np.ndarray], penalty: float
) -> float:
    """The mean over samples, skipping NaN."""
    residual = samples - mode_products(cores.astype(np.float64), factors)
    return float(np.nansum(residual**2) / 2 + penalty * np.abs(cores).sum(dtype=np.float64)) / len(samples)
