"""CP on a pilot sample, which is swept many times and may be compressed along its long modes."""

from typing import Any

import numpy as np

from tensoratoms.models.cp import CPDictionary


class PilotCP(CPDictionary):
    """Samples and `B` are in the coordinates of orthonormal `bases`. Factors stay whole, and constrained."""

    def __init__(self, *arguments: Any, bases: list[np.ndarray | None], last: dict[int, np.ndarray]) -> None:
        super().__init__(*arguments)
        self.bases, self.last = bases, last

    def _solved(self, projections: np.ndarray, energies: np.ndarray) -> np.ndarray:
        """The codes of the sweep before are a good guess."""
        codes = self.coder.solve(projections, energies, self.last.get(len(energies)))
        self.last[len(energies)] = codes
        return codes

    def _spares_atoms(self) -> bool:
        return False  # Sweeps are worth an exact `B`.

    def visible(self, factor: np.ndarray, mode: int) -> np.ndarray:
        return factor if (basis := self.bases[mode]) is None else basis.T @ factor

    def whole(self, factor: np.ndarray, mode: int) -> np.ndarray:
        return factor if (basis := self.bases[mode]) is None else basis @ factor

    def _contracted(self, sums: np.ndarray, factors: list[np.ndarray], mode: int) -> np.ndarray:
        visible = [self.visible(factor, other) for other, factor in enumerate(factors)]
        return self.whole(super()._contracted(sums, visible, mode), mode)
