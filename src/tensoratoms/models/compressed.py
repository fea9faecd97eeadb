"""CP on samples that are compressed along their long modes, where a sweep costs almost nothing."""

from typing import Any

import numpy as np

from tensoratoms.models.cp import CPDictionary


class CompressedCP(CPDictionary):
    """Samples and `B` are in the coordinates of orthonormal `bases`. Factors stay whole, and constrained."""

    def __init__(self, *arguments: Any, bases: list[np.ndarray | None]) -> None:
        super().__init__(*arguments)
        self.bases = bases

    def visible(self, factor: np.ndarray, mode: int) -> np.ndarray:
        return factor if (basis := self.bases[mode]) is None else basis.T @ factor

    def whole(self, factor: np.ndarray, mode: int) -> np.ndarray:
        return factor if (basis := self.bases[mode]) is None else basis @ factor

    def _contracted(self, sums: np.ndarray, factors: list[np.ndarray], mode: int) -> np.ndarray:
        visible = [self.visible(factor, other) for other, factor in enumerate(factors)]
        return self.whole(super()._contracted(sums, visible, mode), mode)
