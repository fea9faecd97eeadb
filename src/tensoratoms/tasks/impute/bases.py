"""The orthonormal factor of one mode: cosines where the mode is smooth, or learned from the data."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
import scipy.fft

from tensoratoms.kernels.products import multi_mode_dot

# Along a longer mode no square matrix is formed: cosines go through the FFT, and learning is randomised.
LONG = 512


@dataclass(frozen=True)
class Basis:
    """The leading `rank` directions of a mode.

    `learned` holds orthonormal directions, strongest first, for the data divided by `scale` along the mode.
    Without it they are the cosines, lowest frequency first.
    """

    size: int
    rank: int
    learned: np.ndarray | None = None
    scale: np.ndarray | None = None

    def resized(self, rank: int) -> "Basis":
        return replace(self, rank=min(rank, self.size if self.learned is None else self.learned.shape[1]))

    def matrix(self, power: int) -> np.ndarray | None:
        """The directions times `scale ** power`; None for the cosines of a long mode."""
        if self.learned is None and self.size > LONG:
            return None
        columns = (_cosines(self.size) if self.learned is None else self.learned)[:, : self.rank]
        return columns if self.scale is None else columns * self.scale[:, None] ** power


@lru_cache(maxsize=16)
def _cosines(size: int) -> np.ndarray:
    return scipy.fft.idct(np.eye(size), norm="ortho", axis=0).astype(np.float32)


def project(tensor: np.ndarray, bases: Sequence[Basis], skip: int | None = None) -> np.ndarray:
    """The core of `tensor`. Mode `skip` is left as it is."""
    matrices = [None if mode == skip else basis.matrix(-1) for mode, basis in enumerate(bases)]
    core = multi_mode_dot(tensor[None], [None if matrix is None else matrix.T for matrix in matrices])[0]
    for mode, basis in enumerate(bases):
        if mode != skip and matrices[mode] is None:
            core = scipy.fft.dct(core, norm="ortho", axis=mode).take(range(basis.rank), mode)
    return core


def expand(core: np.ndarray, bases: Sequence[Basis]) -> np.ndarray:
    """The tensor that `core` stands for."""
    matrices = [basis.matrix(1) for basis in bases]
    for mode, basis in enumerate(bases):
        if matrices[mode] is None:
            core = scipy.fft.idct(core, n=basis.size, norm="ortho", axis=mode)
    return multi_mode_dot(core[None], matrices)[0]


def fibres_of(tensor: np.ndarray, mode: int) -> np.ndarray:
    """The fibres along `mode`, as rows."""
    return np.moveaxis(tensor, mode, -1).reshape(-1, tensor.shape[mode])


def principal_directions(fibres: np.ndarray, rank: int) -> tuple[np.ndarray, np.ndarray]:
    """The energies and directions of at least `rank` principal axes, or of all that there are."""
    count, size = fibres.shape
    if size <= min(LONG, 2 * count):
        energies, directions = np.linalg.eigh(_gram(fibres))
        return energies[::-1], directions[:, ::-1].astype(np.float32)
    if count > LONG:
        from sklearn.utils.extmath import randomized_range_finder

        span = randomized_range_finder(fibres, size=min(rank + 10, LONG), n_iter=2, random_state=0)
        fibres = span.T @ fibres
    directions, singular_values, _ = np.linalg.svd(fibres.T, full_matrices=False)
    return singular_values.astype(float) ** 2, directions


def _gram(fibres: np.ndarray) -> np.ndarray:
    return (fibres.T @ fibres).astype(float)


def band_edges(length: int) -> np.ndarray:
    """Cut the directions of a mode into bands that widen as the directions weaken."""
    edges = [0]
    while edges[-1] < length:
        edges.append(min(length, edges[-1] + max(1, int(0.3 * edges[-1]))))
    return np.array(edges)


def learning_gain(partial: np.ndarray, mode: int) -> float:
    """What learned directions save over cosines, in nats per entry of `partial`, on fibres they never saw.

    The fibres are halved along each other mode in turn and the worst case counts, since halves that
    repeat each other (one scene in two bands) flatter what is learned.
    """
    gains = []
    for other in range(partial.ndim):
        if other != mode and partial.shape[other] >= 4:
            halves = np.moveaxis(partial, other, 0)
            seen, unseen = (fibres_of(halves[start::2], mode + (mode < other)) for start in (0, 1))
            seen, unseen = (_thinned(fibres) for fibres in (seen, unseen))
            learned = np.square(unseen @ principal_directions(seen, 32)[1]).sum(0, dtype=float)
            cosine = np.square(scipy.fft.dct(unseen, norm="ortho")).sum(0, dtype=float)
            gains.append(_code_length(cosine, cosine) - _code_length(learned, cosine))
    return min(gains, default=0.0)


def _thinned(fibres: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(fibres[:: 1 + len(fibres) // 2048])


def _code_length(energies: np.ndarray, whole: np.ndarray) -> float:
    """Nats per entry for Gaussian coefficients. What `energies` leave of `whole` counts as white noise."""
    edges = band_edges(len(energies))
    sums = np.append(np.add.reduceat(energies, edges[:-1]), max(whole.sum() - energies.sum(), 0))
    counts = np.append(np.diff(edges), len(whole) - len(energies))
    return float(counts @ np.log(sums / np.maximum(counts, 1) + 1e-9 * whole.mean() + 1e-30)) / 2 / len(whole)
