"""Scaling the columns of a factor."""

import numpy as np


def unit(columns: np.ndarray) -> np.ndarray:
    """Float64 columns of length one. A column of zeros stays as it is."""
    columns = np.asarray(columns, float)
    return columns / np.maximum(np.linalg.norm(columns, axis=0), 1e-300)
