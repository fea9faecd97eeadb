"""The Tucker factor of the channel mode: principal components of colours or spectra."""

from math import prod

import numpy as np

_MOST_PIXELS = 50_000


def spread_over(shape: tuple[int, ...], most: int) -> tuple[np.ndarray, ...]:
    """Indices of all places in `shape`, or of `most` of them, the same in every call."""
    count = prod(shape)
    chosen = (
        np.arange(count) if count <= most else np.sort(np.random.default_rng(0).integers(count, size=most))
    )
    return np.unravel_index(chosen, shape)


def pixel_rows(values: np.ndarray) -> np.ndarray:
    """A sample of the pixels, as rows of channels."""
    rows, frames, _, columns = values.shape
    row, frame, column = spread_over((rows, frames, columns), _MOST_PIXELS)
    return values[row, frame, :, column]


def principal_channels(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Variances and orthonormal directions, as columns, from the largest down."""
    pixels = pixel_rows(values).astype(np.float64)
    pixels -= pixels.mean(axis=0)
    variances, directions = np.linalg.eigh(pixels.T @ pixels / len(pixels))
    return variances[::-1], directions[:, ::-1].astype(np.float32)
