"""Codes on a dictionary of few enough atoms to spell them out, solved on its Gram matrix."""

import numpy as np

from tensoratoms.kernels.gaps import normal_equations
from tensoratoms.kernels.panels import project_rows
from tensoratoms.kernels.threads import parallel_map, spans
from tensoratoms.solvers.quadratic import solve_rows


def code_damping(dtype: np.dtype, penalty: float, positive: bool) -> float:
    """Rounding in the projections must not be taken for a signal along nearly dependent atoms."""
    return 1e-12 if positive or penalty else 1.2e-10 if dtype.itemsize == 4 else 1e-13


class FlatCoder:
    """Minimises `|x - W h|^2 / 2 + penalty |h|_1` exactly. `atoms` is `W'`, in the type of products."""

    def __init__(self, atoms: np.ndarray, gram: np.ndarray, penalty: float, positive: bool) -> None:
        self.atoms, self.gram, self.penalty, self.positive = atoms, gram, penalty, positive
        self.damping = code_damping(atoms.dtype, penalty, positive)

    def project(
        self, data: np.ndarray, rows: np.ndarray, offset: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """What `solve` needs of the flat samples `data[rows]`, and their sums of squares."""
        return project_rows(data, rows, self.atoms, offset)

    def solve(self, projections: np.ndarray, energy: np.ndarray) -> np.ndarray:
        """Codes of complete samples."""
        return self.from_guess(projections)

    def from_guess(self, projections: np.ndarray, start: np.ndarray | None = None) -> np.ndarray:
        """The same. A `start` changes only the time that this takes."""
        return solve_rows(self.gram, projections, self.penalty, self.positive, start, damping=self.damping)

    def solve_gappy(self, samples: np.ndarray, prior: np.ndarray | None) -> np.ndarray:
        """Codes of flat samples with NaN. `prior` adds `sum(prior * h^2) / 2` to the objective."""
        rank, design = len(self.gram), self.atoms[None]

        def solve(span: slice) -> np.ndarray:
            grams, linear = normal_equations(samples[None, span], design)
            if prior is not None:
                grams[:, np.arange(rank), np.arange(rank)] += prior
            return solve_rows(grams, linear, self.penalty, self.positive)

        tasks = max(min(2, len(samples) // 16), len(samples) * rank**2 // 2**17)
        return np.concatenate(
            parallel_map(solve, spans(len(samples), max(self.atoms.size, 256) * rank, most=tasks))
        )
