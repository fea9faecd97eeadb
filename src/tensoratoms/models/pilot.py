"""CP on a pilot sample, which is swept many times and may be compressed along its long modes."""

from typing import Any

import numpy as np

from tensoratoms.models.cp import CPDictionary
from tensoratoms.models.statistics import Statistics
from tensoratoms.sources.gate import Piece

# Past this rank, a few sweeps of coordinate descent serve a factor as well as an exact solve does.
_MOST_EXACT_RANK, _DESCENTS = 8, 4


class Coordinates:
    """An orthonormal basis for each mode that is compressed, and None for the others."""

    def __init__(self, bases: list[np.ndarray | None]) -> None:
        self.bases = bases
        given = [basis.ravel() for basis in bases if basis is not None]
        self.end_to_end = np.concatenate(given) if given else None
        # The last codes of each run of samples: a good guess for the next sweep.
        self.codes: dict[tuple[int, int], np.ndarray] = {}


class PilotCP(CPDictionary):
    """Samples and `B` are in `coordinates`. Factors stay whole, and constrained."""

    def __init__(self, *arguments: Any, coordinates: Coordinates) -> None:
        super().__init__(*arguments)
        self.coordinates, self.bases = coordinates, coordinates.bases

    def _solved(self, piece: Piece, projections: np.ndarray) -> np.ndarray:
        last, run = self.coordinates.codes, (int(piece.rows[0]), len(piece.rows))
        last[run] = self.coder.from_guess(projections, last.get(run))
        return last[run]

    def _spares_atoms(self, count: int) -> bool:
        return False  # Sweeps are worth an exact `B`.

    def _add_few(self, stats: Statistics, piece: Piece) -> bool:
        return self.coordinates.end_to_end is None and super()._add_few(stats, piece)

    def _coordinates(self) -> tuple[tuple[int, ...], np.ndarray | None, int]:
        seen = tuple(
            size if basis is None else basis.shape[1]
            for size, basis in zip(self.shape, self.bases, strict=True)
        )
        return seen, self.coordinates.end_to_end, _DESCENTS if self.form.ranks[0] > _MOST_EXACT_RANK else 0

    def visible(self, factor: np.ndarray, mode: int) -> np.ndarray:
        return factor if (basis := self.bases[mode]) is None else basis.T @ factor

    def whole(self, factor: np.ndarray, mode: int) -> np.ndarray:
        return factor if (basis := self.bases[mode]) is None else basis @ factor

    def _contracted(self, sums: np.ndarray, factors: list[np.ndarray], mode: int) -> np.ndarray:
        visible = [self.visible(factor, other) for other, factor in enumerate(factors)]
        return self.whole(super()._contracted(sums, visible, mode), mode)
