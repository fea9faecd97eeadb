"""A direct CP decomposition by one eigenproblem (Leurgans, Ross and Abel), as a start.

It is exact for noise-free data, however nearly parallel the atoms are, which is where sweeps crawl.
"""

from math import prod

import numpy as np

from tensoratoms.kernels.rank_one import contract_atoms
from tensoratoms.kernels.rows import row_energies
from tensoratoms.solvers.factor import divide_columns

# The data has the rank if its spectrum falls by this much there. On other data, a random start ends better.
_GAP = 2.0


def algebraic_factors(samples: np.ndarray, rank: int) -> list[np.ndarray] | None:
    """Factors of arbitrary sign and scale, or None if the data does not clearly have this rank."""
    count, *shape = samples.shape
    size = prod(shape)
    # A sample is folded into a matrix whose long side can hold `rank` independent columns.
    cuts = [cut for cut in range(1, len(shape)) if 1 < prod(shape[:cut]) < size]
    sides = {cut: max(prod(shape[:cut]), prod(shape[cut:])) for cut in cuts}
    cut = min((cut for cut in cuts if sides[cut] >= rank), key=sides.__getitem__, default=None)
    if cut is None or count < rank or rank < 2:
        return None
    flat = samples.reshape(count, size).astype(np.float64, copy=False)
    # BLAS is several times slower on so few rows than their dot products are.
    energies, mixtures = np.linalg.eigh(np.vecdot(flat[:, None], flat) if count <= 8 else flat @ flat.T)
    if count > rank and not energies[-rank] > _GAP * abs(energies[-rank - 1]):
        return None
    span = mixtures[:, -rank:].T @ flat
    folded = span.reshape(rank, prod(shape[:cut]), -1)
    folded = folded if folded.shape[1] >= folded.shape[2] else folded.transpose(0, 2, 1)
    rows = folded.reshape(-1, folded.shape[2])
    first, second = (rows @ _strong_directions(rows)).T.reshape(2, rank, -1)
    try:
        values, vectors = np.linalg.eig(np.linalg.lstsq(first.T, second.T, rcond=1e-12)[0])
    except np.linalg.LinAlgError:
        return None
    # Noise turns close eigenvalues into a complex pair, whose two parts span the same atoms.
    atoms = np.where(values.imag < 0, vectors.imag, vectors.real).T @ span
    return _columns(atoms, shape)


def _strong_directions(rows: np.ndarray) -> np.ndarray:
    """Two that are near the leading singular vectors. Any would do without noise."""
    directions, energy = np.zeros((2, rows.shape[1])), row_energies(rows)
    for direction in directions:
        found = rows[energy.argmax()]
        for _ in range(2):
            found = found - directions.T @ (directions @ found)
            found = (rows @ (found / (np.sqrt(found @ found) or 1.0))) @ rows
        found -= directions.T @ (directions @ found)
        direction[:] = found / (np.sqrt(found @ found) or 1.0)
        energy -= (rows @ direction) ** 2
    return directions.T


def _columns(atoms: np.ndarray, shape: list[int]) -> list[np.ndarray]:
    """The leading vector of each flat atom in each mode: two power steps from its largest entry."""
    peaks = np.unravel_index(np.abs(atoms).argmax(axis=1), shape)
    factors = [1.0 * (np.arange(size)[:, None] == peak) for size, peak in zip(shape, peaks, strict=True)]
    for mode in 2 * list(range(len(shape))):
        factors[mode] = contract_atoms(atoms, factors, mode)
        divide_columns(factors[mode], factors[mode])
    return factors
