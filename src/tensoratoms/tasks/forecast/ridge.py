"""What a ridge regression per variable must remember: its rows while they are few, and then their sums."""

import ctypes
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from numba.extending import get_cython_function_address

from tensoratoms.kernels.threads import parallel_map, spans

# Each variable in progress holds a copy of its sums, so only this many are worked on at once.
MOST_AT_ONCE = 4
# The least ridge, as a share of the largest diagonal entry. It keeps a system definite in spite of rounding.
_FLOOR = 1e-10
# Locations that are handled together: enough for full speed, and little to copy.
_LOCATIONS = 512

Mixing = Callable[[np.ndarray], np.ndarray]


def for_each_variable(work: Callable[[int], None], n_variables: int, cost: float) -> None:
    """Call `work` with each variable, on several threads if `cost` multiply-adds each are worth it."""

    def run(span: slice) -> None:
        for variable in range(n_variables)[span]:
            work(variable)

    parallel_map(run, spans(n_variables, cost, most=MOST_AT_ONCE))


@dataclass
class Rows:
    """Weighted `predictors` (variable, width, n) and `targets` (variable, location, n).

    With far fewer rows than predictors, the system on the rows is much the smaller one.
    """

    predictors: np.ndarray
    targets: np.ndarray

    def added(self, predictors: np.ndarray, targets: np.ndarray, decay: float) -> "Rows | Sums":
        """Fade what is known by `decay`, then add rows."""
        n_variables, width, length = self.predictors.shape
        if 4 * (length + predictors.shape[2]) > width:
            gram = np.zeros((n_variables, width * (width + 1) // 2))
            sums = Sums(gram, np.zeros((*targets.shape[:2], width)))
            if length:
                sums.added(self.predictors, self.targets, 1)
            return sums.added(predictors, targets, decay)
        rows = Rows(np.dstack([self.predictors, predictors]), np.dstack([self.targets, targets]))
        for values in (rows.predictors, rows.targets):
            values[..., :length] *= np.sqrt(decay)
        return rows

    def solve(self, variable: int, ridge: float, mix: Mixing, out: np.ndarray) -> None:
        """Write the (location, width) coefficients for the targets that `mix` makes of this variable's."""
        predictors = self.predictors[variable]
        system = predictors.T @ predictors
        system[np.diag_indices_from(system)] += max(ridge, _FLOOR * system.max(initial=0))
        inverse = (np.linalg.inv(system) @ predictors.T).astype(np.float32)
        np.matmul(mix(self.targets[variable]).astype(np.float32), inverse, out=out)


@dataclass
class Sums:
    """`cross` sums targets times predictors, and `gram` predictors times predictors.

    Each variable's `gram` is one triangle, in LAPACK's rectangular full packed format.
    """

    gram: np.ndarray
    cross: np.ndarray

    def added(self, predictors: np.ndarray, targets: np.ndarray, decay: float) -> "Sums":
        n_variables, width, length = predictors.shape
        self._check(width)

        def add(variable: int) -> None:
            rows, gram = np.ascontiguousarray(predictors[variable], float), self.gram[variable]
            _lapack("dsfrk", b"N", b"U", b"T", width, length, 1.0, rows, length, float(decay), gram)
            for first in range(0, targets.shape[1], _LOCATIONS):
                cross = self.cross[variable, first : first + _LOCATIONS]
                cross *= decay
                cross += targets[variable, first : first + _LOCATIONS] @ rows.T

        for_each_variable(add, n_variables, width * width * length)
        return self

    def solve(self, variable: int, ridge: float, mix: Mixing, out: np.ndarray) -> None:
        self._check(self.cross.shape[2])
        system, cross = self.gram[variable].copy(), mix(self.cross[variable])
        width, diagonal = cross.shape[1], _diagonal(cross.shape[1])
        system[diagonal] += max(ridge, _FLOOR * system[diagonal].max())
        _lapack("dpftrf", b"N", b"U", width, system, 0)
        for first in range(0, len(cross), _LOCATIONS):
            sides = np.array(cross[first : first + _LOCATIONS], float, order="C")
            _lapack("dpftrs", b"N", b"U", width, len(sides), system, sides, width, 0)
            out[first : first + _LOCATIONS] = sides

    def _check(self, width: int) -> None:
        """LAPACK is given bare addresses, and the sums may come from a damaged file."""
        if self.gram.shape[1:] != (width * (width + 1) // 2,) or self.gram.dtype != float:
            raise ValueError(f"Sums of shape {self.gram.shape} do not belong to {width} predictors.")
        self.gram = np.ascontiguousarray(self.gram)


def _diagonal(width: int) -> np.ndarray:
    """Where the diagonal lies in a packed triangle. Its first half is folded under the second."""
    half, height, places = width // 2, width | 1, np.arange(width)
    return places + np.where(places < half, half + 1 + places * height, (places - half) * height)


def _lapack(name: str, *arguments: Any) -> None:
    """Call a LAPACK routine in place, on contiguous float64 arrays. SciPy's wrappers would hold the GIL."""
    boxes: dict[type, Any] = {bytes: ctypes.c_char, int: ctypes.c_int, float: ctypes.c_double}
    pointers = [
        one.ctypes.data if isinstance(one, np.ndarray) else ctypes.byref(boxes[type(one)](one))
        for one in arguments
    ]
    _routine(name, len(pointers))(*pointers)


@cache
def _routine(name: str, n_arguments: int) -> Any:
    address = get_cython_function_address("scipy.linalg.cython_lapack", name)
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * n_arguments)(address)
