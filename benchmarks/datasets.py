"""The inputs of the core races. docs/benchmarks.md says where each file comes from."""

from functools import cache
from pathlib import Path

import numpy as np
import scipy.io
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image


def random_patches(array: np.ndarray, shape: tuple[int, ...], count: int, seed: int = 0) -> np.ndarray:
    windows = sliding_window_view(array, shape)
    grid = windows.shape[: array.ndim]
    chosen = np.random.default_rng(seed).choice(np.prod(grid), count, replace=False)
    return np.ascontiguousarray(windows[np.unravel_index(chosen, grid)], np.float32)


def tucker_samples(count: int, size: int = 30, rank: int = 10, noise: float = 0.1) -> np.ndarray:
    """The Tucker paper's synthetic samples, with noise."""
    rng = np.random.default_rng(0)
    first, second, third = rng.normal(0, 0.1, (3, size, rank)).astype(np.float32)
    cores = rng.normal(0, 0.2, (count, rank, rank, rank)).astype(np.float32)
    samples = np.ascontiguousarray(
        np.einsum("nabc,ia,jb,kc->nijk", cores, first, second, third, optimize=True)
    )
    samples += noise * samples.std() * rng.standard_normal(samples.shape, np.float32)
    return samples


def pines_patches(data: Path, count: int) -> np.ndarray:
    return random_patches(np.load(data / "hyperspectral/Indian_pines_corrected.npy"), (8, 8, 200), count)


@cache
def mouse_movie(data: Path) -> np.ndarray:
    """Grey, every second pixel: 1501 x 180 x 213."""
    import av

    with av.open(data / "brain/mouse_brain_activity.mp4") as video:
        frames = [frame.to_ndarray(format="gray")[::2, ::2] for frame in video.decode(video=0)]
    return np.array(frames, np.float32) / 255


def picture(path: Path) -> np.ndarray:
    with Image.open(path) as image:
        return np.asarray(image, np.float32) / 255


def painting_patches(data: Path, count: int) -> np.ndarray:
    return random_patches(picture(data / "images/gogh_cafe.jpg"), (20, 20, 3), count)


def grey_patches(data: Path, shape: tuple[int, ...], count: int) -> np.ndarray:
    """Patches of a photo or, with three modes, of a movie; without their means, and scaled to mean norm 1."""
    whole = picture(data / "images/set12/09_barbara.png") if len(shape) == 2 else mouse_movie(data)[:200]
    patches = random_patches(whole, shape, count)
    patches -= patches.mean(axis=tuple(range(1, patches.ndim)), keepdims=True)
    return patches / np.linalg.norm(patches.reshape(count, -1), axis=1).mean()


def slides_tensor() -> np.ndarray:
    """The synthetic 100 x 100 x 100 tensor of nonnegative rank 5, with 1% noise."""
    rng = np.random.default_rng(0)
    tensor = np.einsum("ir,jr,kr->ijk", *rng.random((3, 100, 5)))
    return np.abs(tensor + 0.01 * tensor.mean() * rng.standard_normal(tensor.shape))


def amino_acids(data: Path) -> np.ndarray:
    return np.ascontiguousarray(scipy.io.loadmat(data / "chemometrics/claus.mat")["X"], np.float64)


def overcomplete_dct(size: int, atoms: int) -> np.ndarray:
    waves = np.cos(np.pi * np.outer(np.arange(size), np.arange(atoms)) / atoms)
    waves[:, 1:] -= waves[:, 1:].mean(axis=0)
    return waves / np.linalg.norm(waves, axis=0)
