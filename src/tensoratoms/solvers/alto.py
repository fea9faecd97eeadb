"""ALTO: following the Tucker factors of a changing tensor through random augmentation.

Yu, Cheng and Liu, "Accelerated online low-rank tensor learning for multivariate spatio-temporal streams",
ICML 2015.
"""

from collections.abc import Sequence

import numpy as np

from tensoratoms.kernels.products import multi_mode_dot


def alto_step(
    tensor: np.ndarray, factors: Sequence[np.ndarray], rng: np.random.Generator, extra: int = 5
) -> tuple[np.ndarray, list[np.ndarray]]:
    """The core and the orthonormal factors of `tensor`, sought among `factors` and `extra` random columns."""
    bases = [np.linalg.qr(np.hstack([old, rng.standard_normal((len(old), extra))]))[0] for old in factors]
    wide_core = multi_mode_dot(tensor[None], [basis.T for basis in bases])[0]
    rotations = []
    for mode, old in enumerate(factors):
        unfolded = np.moveaxis(wide_core, mode, 0).reshape(wide_core.shape[mode], -1).astype(float)
        rotations.append(np.linalg.eigh(unfolded @ unfolded.T)[1][:, ::-1][:, : old.shape[1]])
    core = multi_mode_dot(wide_core[None], [rotation.T for rotation in rotations])[0]
    return core, [basis @ rotation for basis, rotation in zip(bases, rotations, strict=True)]
