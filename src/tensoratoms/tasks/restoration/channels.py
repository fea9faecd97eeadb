"""The Tucker factor of the channel mode: principal components of colours or spectra."""

import numpy as np

_MOST_PIXELS = 50_000


def pixel_rows(values: np.ndarray) -> np.ndarray:
    """An evenly spread sample of the pixels, as float64 rows of channels."""
    rows, frames, _, columns = values.shape
    count = rows * frames * columns
    chosen = np.linspace(0, count - 1, min(count, _MOST_PIXELS)).astype(np.intp)
    row, frame, column = np.unravel_index(chosen, (rows, frames, columns))
    return values[row, frame, :, column].astype(np.float64)


def principal_channels(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Variances and orthonormal directions, as columns, from the largest down."""
    pixels = pixel_rows(values)
    pixels -= pixels.mean(axis=0)
    variances, directions = np.linalg.eigh(pixels.T @ pixels / len(pixels))
    return variances[::-1], directions[:, ::-1].astype(np.float32)
