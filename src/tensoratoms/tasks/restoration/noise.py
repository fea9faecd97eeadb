"""The level of white noise in an image, from the directions in which it holds nothing else."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tensoratoms.tasks.restoration.channels import pixel_rows

_SIDE = 7
_MOST_PATCHES = 60_000
_MANY_BANDS = 16
_SAMPLES_PER_ENTRY = 10


def noise_levels(values: np.ndarray) -> np.ndarray:
    """The noise's standard deviation in each channel."""
    if values.shape[2] >= _MANY_BANDS:
        pixels = pixel_rows(values)
        if len(pixels) >= _SAMPLES_PER_ENTRY * values.shape[2]:
            return _unexplained_by_other_bands(pixels)
    return np.array([_flat_end_of_spectrum(values[:, :, channel]) for channel in range(values.shape[2])])


def _unexplained_by_other_bands(pixels: np.ndarray) -> np.ndarray:
    """The residual of each band's regression on all the others."""
    levels, spread = np.zeros(pixels.shape[1]), pixels.std(axis=0)
    live = np.ptp(pixels, axis=0) > 0
    standard = (pixels[:, live] - pixels[:, live].mean(axis=0)) / spread[live]
    gram = standard.T @ standard + 1e-12 * len(pixels) * np.eye(live.sum())
    levels[live] = spread[live] / np.sqrt(np.diag(np.linalg.inv(gram)) * (len(pixels) - live.sum()))
    return levels


def _flat_end_of_spectrum(channel: np.ndarray) -> float:
    """The mean of the most small eigenvalues of the patches' covariance that lie evenly around their mean."""
    if channel.size < 2 * _SAMPLES_PER_ENTRY * 4:
        raise ValueError(f"{channel.size} pixels are too few to estimate the noise from. Give sigma.")
    side = int(np.clip(np.sqrt(channel.size / (2 * _SAMPLES_PER_ENTRY)), 2, _SIDE))
    rows = min(side, channel.shape[0])
    windows = sliding_window_view(channel, (rows, min(side * side // rows, channel.shape[2])), axis=(0, 2))
    count = int(np.prod(windows.shape[:3]))
    chosen = np.linspace(0, count - 1, min(count, _MOST_PATCHES)).astype(np.intp)
    patches = windows[np.unravel_index(chosen, windows.shape[:3])].reshape(len(chosen), -1).astype(np.float64)
    # Black borders and clipped highlights have lost their noise.
    intact = (patches.min(axis=1) > patches.min()) & (patches.max(axis=1) < patches.max())
    intact &= np.ptp(patches, axis=1) > 0
    if intact.sum() >= max(len(patches) // 20, _SAMPLES_PER_ENTRY * patches.shape[1]):
        patches = patches[intact]
    patches -= patches.mean(axis=0)
    eigenvalues = np.linalg.eigvalsh(patches.T @ patches / len(patches)).clip(0)
    while len(eigenvalues) > 2 and eigenvalues.mean() > np.median(eigenvalues):
        eigenvalues = eigenvalues[:-1]
    return float(np.sqrt(eigenvalues.mean()))
