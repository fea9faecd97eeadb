"""A direct CP decomposition by one eigenproblem (Leurgans, Ross and Abel), as a start.

It is exact for noise-free data, however nearly parallel the atoms are, which is where sweeps crawl.
"""

from math import prod

import numpy as np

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
    flat = samples.reshape(count, size).astype(np.float64)
    energies, mixtures = np.linalg.eigh(flat @ flat.T)
    if count > rank and not energies[-rank] > _GAP * abs(energies[-rank - 1]):
        return None
    span = mixtures[:, -rank:].T @ flat
    folded = span.reshape(rank, prod(shape[:cut]), -1)
    folded = folded if folded.shape[1] >= folded.shape[2] else folded.transpose(0, 2, 1)
    rows = folded.reshape(-1, folded.shape[2])
    first, second = np.moveaxis(folded @ np.linalg.eigh(rows.T @ rows).eigenvectors[:, :-3:-1], 2, 0)
    try:
        values, vectors = np.linalg.eig(np.linalg.lstsq(first.T, second.T, rcond=1e-12)[0])
    except np.linalg.LinAlgError:
        return None
    # Noise turns close eigenvalues into a complex pair, whose two parts span the same atoms.
    atoms = np.where(values.imag < 0, vectors.imag, vectors.real).T @ span
    return _columns(atoms.reshape(rank, *shape))


def _columns(atoms: np.ndarray) -> list[np.ndarray]:
    """The leading vector of each atom in each mode: a power step from its strongest fibre."""
    factors = []
    for mode, size in enumerate(atoms.shape[1:], 1):
        fibres = np.moveaxis(atoms, mode, 1).reshape(len(atoms), size, -1)
        strongest = np.einsum("rib,rib->rb", fibres, fibres).argmax(axis=1)
        start = fibres[np.arange(len(atoms)), None, :, strongest]
        factors.append((fibres @ (start @ fibres).transpose(0, 2, 1))[:, :, 0].T)
    return factors
