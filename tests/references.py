"""Slow, plain NumPy versions of what the package computes. Nothing here imports the package."""

from functools import reduce

import numpy as np
from scipy.optimize import linear_sum_assignment, nnls


def unfold(batch, mode):
    """The mode's fibres of all samples, as columns."""
    return np.moveaxis(batch, mode + 1, 0).reshape(batch.shape[mode + 1], -1)


def mode_products(batch, matrices, skip=None):
    batch = np.asarray(batch, np.float64)
    for mode, matrix in enumerate(matrices):
        if matrix is not None and mode != skip:
            batch = np.moveaxis(np.tensordot(matrix, batch, (1, mode + 1)), 0, mode + 1)
    return batch


def unit_columns(matrix):
    return matrix / np.linalg.norm(matrix, axis=0)


def tucker_dictionary(factors):
    """One flat atom in each column, in the C order of the core."""
    return reduce(np.kron, factors)


def cp_dictionary(factors):
    atoms = zip(*(factor.T for factor in factors), strict=True)
    return np.column_stack([reduce(np.kron, columns) for columns in atoms])


def objectives(samples, dictionary, codes, penalty=0.0):
    """Each sample's `|x - W h|^2 / 2 + penalty |h|_1`, over its known entries."""
    codes = np.asarray(codes, np.float64).reshape(len(samples), -1)
    residual = samples.reshape(len(samples), -1) - codes @ dictionary.T
    return np.nansum(residual**2, axis=1) / 2 + penalty * np.abs(codes).sum(axis=1)


def least_squares_codes(samples, dictionary, positive):
    codes = []
    for sample in np.asarray(samples, np.float64).reshape(len(samples), -1):
        design, target = dictionary[sample == sample], sample[sample == sample]
        codes.append(
            (nnls(design, target, maxiter=10_000) if positive else np.linalg.lstsq(design, target))[0]
        )
    return np.array(codes)


def fixed_point(step, start):
    for _ in range(200_000):
        start, previous = step(start), start
        if np.abs(start - previous).max() < 1e-12:
            return start
    raise AssertionError("The reference did not converge.")


def tucker_algorithm_1(samples, factors, penalty, positive=False):
    """Sparse coding by proximal gradient descent: Algorithm 1 of Traoré, Berar and Rakotomamonjy."""
    grams = [factor.T @ factor for factor in factors]
    eta = 1 / np.prod([np.linalg.norm(gram, 2) for gram in grams])
    projections = mode_products(samples, [factor.T for factor in factors])

    def step(cores):
        moved = cores - eta * (mode_products(cores, grams) - projections)
        return np.maximum(moved - eta * penalty, 0) + (
            0 if positive else np.minimum(moved + eta * penalty, 0)
        )

    return fixed_point(step, np.zeros_like(projections))


def tucker_statistics(samples, cores, factors, mode):
    """The same paper's P and Q, its equations 8 to 12, summed over the samples."""
    projected = unfold(mode_products(samples, [factor.T for factor in factors], skip=mode), mode)
    expanded = unfold(mode_products(cores, factors, skip=mode), mode)
    return projected @ unfold(cores, mode).T, expanded @ expanded.T


def tucker_algorithm_2(cross, gram, ridge=0.0, positive=False):
    """A factor by gradient descent from zero, projected if `positive` (its section 5.2)."""
    eta = 1 / (np.linalg.norm(gram, 2) + ridge)

    def step(factor):
        moved = factor - eta * (factor @ gram - cross + ridge * factor)
        return np.maximum(moved, 0) if positive else moved

    return fixed_point(step, np.zeros_like(cross))


def stiefel_descent(factor, cross, gram):
    """An orthogonal factor by projected gradients and the QR retraction (its section 5.3)."""
    eta = 0.5 / np.linalg.norm(cross, 2)

    def step(factor):
        gradient = factor @ gram - cross
        tangent = gradient - factor @ (factor.T @ gradient + gradient.T @ factor) / 2
        basis, triangle = np.linalg.qr(factor - eta * tangent)
        return basis * np.sign(np.diagonal(triangle))

    return fixed_point(step, factor)


def radius_step(old, cross, gram, radius):
    """The factor step of Lyu et al.: projected gradients on `U >= 0`, `|U - old| <= radius`."""
    eta = 1 / np.linalg.norm(gram, 2)

    def step(factor):
        move = factor - eta * (factor @ gram - cross) - old
        if np.linalg.norm(np.maximum(move, -old)) <= radius:
            return np.maximum(old + move, 0)
        # The projection on both sets is that on the orthant of a shortened move.
        low, high = 0.0, 1.0
        for _ in range(50):
            middle = (low + high) / 2
            inside = np.linalg.norm(np.maximum(middle * move, -old)) <= radius
            low, high = (middle, high) if inside else (low, middle)
        return np.maximum(old + low * move, 0)

    return fixed_point(step, old)


def batch_tucker_error(samples, ranks, sweeps=15):
    """The relative error of higher-order orthogonal iteration, with the sample axis left whole."""
    transposes = [None] * len(ranks)
    for _ in range(sweeps):
        for mode, rank in enumerate(ranks):
            fibres = unfold(mode_products(samples, transposes, skip=mode), mode)
            transposes[mode] = np.linalg.eigh(fibres @ fibres.T).eigenvectors[:, -rank:].T
    fitted = mode_products(samples, [transpose.T @ transpose for transpose in transposes])
    return np.linalg.norm(samples - fitted) / np.linalg.norm(samples)


def batch_cp_error(samples, factors, sweeps=30):
    """The relative error of exact alternating nonnegative least squares, started at `factors`."""
    samples, factors = np.asarray(samples, np.float64), [None, *factors]
    for mode in list(range(samples.ndim)) * sweeps:
        design = cp_dictionary(factors[:mode] + factors[mode + 1 :])
        basis, triangle = np.linalg.qr(design)
        targets = unfold(samples[None], mode) @ basis
        factors[mode] = np.linalg.lstsq(triangle, targets.T)[0].T
        for row in np.flatnonzero((factors[mode] < 0).any(axis=1)):
            factors[mode][row] = nnls(triangle, targets[row])[0]
    return np.linalg.norm(samples.ravel() - cp_dictionary(factors).sum(axis=1)) / np.linalg.norm(samples)


def matched_cosines(truth, found):
    """For each true column, its cosine with the column that the best one-to-one matching gives it."""
    cosines = np.abs(unit_columns(truth).T @ unit_columns(found))
    return cosines[linear_sum_assignment(cosines, maximize=True)]


def share_in_span(truth, found):
    """For each true column, the share of its length that lies in the span of `found`."""
    return np.linalg.norm(found @ np.linalg.lstsq(found, unit_columns(truth))[0], axis=0)
