"""Similarity between locations, as a penalty on forecasts that differ between similar ones."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

# A location resembles about this many of its nearest.
_NEIGHBOURS = 4


@dataclass(frozen=True)
class Roughness:
    """The eigenvalues and eigenvectors of a graph Laplacian L whose mean degree is one."""

    values: np.ndarray
    vectors: np.ndarray


def smoothed(rough: Roughness | None, weight: float, exponent: float, matrix: np.ndarray) -> np.ndarray:
    """`(I + weight L) ** exponent`, times a matrix or a stack of them."""
    if rough is None or not weight:
        return matrix
    return rough.vectors @ (((1 + weight * rough.values) ** exponent)[:, None] * (rough.vectors.T @ matrix))


def roughness(similarity: np.ndarray) -> Roughness:
    """Decompose the Laplacian of a matrix of similarities, whose diagonal does not matter."""
    links = (similarity + similarity.T) / 2
    np.fill_diagonal(links, 0)
    laplacian = np.diag(links.sum(axis=1)) - links
    values, vectors = np.linalg.eigh(laplacian / (np.trace(laplacian) / len(links) or 1))
    return Roughness(np.maximum(values, 0), vectors)


def checked_similarity(similarity: Any, n_locations: int) -> np.ndarray:
    matrix = np.array(similarity.toarray() if hasattr(similarity, "toarray") else similarity, float)
    if matrix.shape != (n_locations, n_locations):
        raise ValueError(
            f"similarity must have a row and a column for each of the {n_locations} locations; "
            f"got shape {matrix.shape}."
        )
    if not (np.isfinite(matrix) & (matrix >= 0)).all():
        raise ValueError(
            "similarity must be finite and not negative, and larger for locations that are alike."
        )
    return matrix


def similarity_from_coordinates(coordinates: Any, n_locations: int, degrees: bool) -> np.ndarray:
    """A Gaussian of the distance between points, which are (latitude, longitude) if `degrees`."""
    points = np.array(coordinates, float)
    points = points[:, None] if points.ndim == 1 else points
    if points.ndim != 2 or len(points) != n_locations or not np.isfinite(points).all():
        raise ValueError(
            f"coordinates must be one row of finite numbers for each of the {n_locations} locations; "
            f"got shape {points.shape}."
        )
    if degrees:
        if np.abs(points[:, 0]).max() > 90:
            raise ValueError("A latitude is beyond 90 degrees. Are latitude and longitude swapped?")
        north, east = np.radians(points).T
        points = np.column_stack([np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)])
    distances = cdist(points, points)
    nearest = min(_NEIGHBOURS, n_locations - 1)
    reach = np.median(np.partition(distances, nearest, axis=1)[:, nearest]) or distances.max() or 1
    return np.exp(-((distances / reach) ** 2))
