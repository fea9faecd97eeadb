"""The level of white noise in an image, from the directions in which it holds nothing else."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.fft import dctn

from tensoratoms.tasks.restoration.channels import pixel_rows, spread_over

_SIDE = 7
_MOST_PATCHES = 100_000
_MANY_BANDS = 16
_SAMPLES_PER_ENTRY = 10


def noise_levels(values: np.ndarray, missing: np.ndarray) -> np.ndarray:
    """The noise's standard deviation in each channel."""
    bands = values.shape[2]
    if bands >= _MANY_BANDS:
        pixels = pixel_rows(values)[~pixel_rows(missing).any(axis=1)].astype(np.float64)
        if len(pixels) >= _SAMPLES_PER_ENTRY * bands:
            return _unexplained_by_other_bands(pixels)
    missing = np.broadcast_to(missing, values.shape)
    return np.array(
        [_level(_whole_patches(values[:, :, band], missing[:, :, band])) for band in range(bands)]
    )


def _unexplained_by_other_bands(pixels: np.ndarray) -> np.ndarray:
    """The residual of each band's regression on all the others."""
    levels, spread = np.zeros(pixels.shape[1]), pixels.std(axis=0)
    live = np.ptp(pixels, axis=0) > 0
    standard = (pixels[:, live] - pixels[:, live].mean(axis=0)) / spread[live]
    gram = standard.T @ standard + 1e-12 * len(pixels) * np.eye(live.sum())
    levels[live] = spread[live] / np.sqrt(np.diag(np.linalg.inv(gram)) * (len(pixels) - live.sum()))
    return levels


def _whole_patches(channel: np.ndarray, missing: np.ndarray) -> np.ndarray:
    """Patches without gaps: the largest of which there are enough."""
    for side in range(_SIDE, 1, -1):
        shape = min(side, channel.shape[0]), min(side, channel.shape[2])
        windows, gaps = (sliding_window_view(array, shape, axis=(0, 2)) for array in (channel, missing))
        chosen = spread_over(windows.shape[:3], _MOST_PATCHES)
        patches = windows[chosen][~gaps[chosen].any(axis=(1, 2))]
        if len(patches) >= _SAMPLES_PER_ENTRY * side * side:
            return patches.astype(np.float64)
    raise ValueError("There are too few known pixels side by side to estimate the noise from. Give sigma.")


def _level(patches: np.ndarray) -> float:
    low, high = patches.min(axis=(1, 2)), patches.max(axis=(1, 2))
    enough = _SAMPLES_PER_ENTRY * patches[0].size
    intact = (
        (low < high) & (low > low.min()) & (high < high.max())
    )  # Borders and clipped parts lost their noise.
    if intact.sum() >= max(len(patches) // 20, enough):
        patches = patches[intact]
    # Low frequencies choose the calm patches and high ones measure them: the two share none of their noise.
    spectra = dctn(patches, axes=(1, 2), norm="ortho").reshape(len(patches), -1)
    frequency = np.indices(patches.shape[1:]).sum(axis=0).ravel()
    fine = frequency >= 0.6 * frequency.max()
    activity = np.square(spectra[:, ~fine & (frequency > 0)]).sum(axis=1)
    calm = spectra[np.argsort(activity)[: max(len(spectra) // 3, enough)]][:, fine]
    # The eigenvalues of noise lie evenly around its variance. Larger ones belong to a texture.
    eigenvalues = np.linalg.eigvalsh(calm.T @ calm / len(calm)).clip(0)
    while len(eigenvalues) > 2 and eigenvalues.mean() > 1.02 * np.median(eigenvalues):
        eigenvalues = eigenvalues[:-1]
    return float(np.sqrt(eigenvalues.mean()))
