"""Small real pictures, and damage for them."""

import numpy as np
from skimage import data

GREY = data.camera()[90:154, 200:272]
COLOUR = data.astronaut()[80:128, 180:236]


def scattered(shape, share=0.5, seed=0):
    return np.random.default_rng(seed).random(shape) < share


def noisy(image, sigma):
    return image + sigma * np.random.default_rng(0).standard_normal(image.shape)


def rmse(image, truth):
    return np.sqrt(np.mean(np.square(np.subtract(image, truth, dtype=float))))


def panning(frames=5):
    """A video that moves by one pixel a frame."""
    return np.stack([GREY[:40, frame : frame + 40] for frame in range(frames)])


def cube(bands=40):
    """Three smooth spectra, mixed by the colours of a photo."""
    centres = np.linspace(0, bands, 3)[:, None]
    return COLOUR[:32, :32] @ np.exp(-(((np.arange(bands) - centres) / bands * 3) ** 2))
