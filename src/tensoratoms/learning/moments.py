"""What is measured on the samples themselves: each entry's mean, and the scale of the penalty."""

from statistics import median

import numpy as np

from tensoratoms.kernels.gaps import known_by_column, known_by_row
from tensoratoms.learning.schedule import HalfLife
from tensoratoms.learning.state import SCALE_SAMPLES, Settings, State
from tensoratoms.sources.base import float_type
from tensoratoms.sources.gate import Piece, Window, admit
from tensoratoms.sources.sparse import SparseSamples


def add_to_mean(settings: Settings, state: State, window: Window) -> None:
    piece = admit(window, settings.layout, float_type(window.raw.dtype))
    sums, weight = known_by_column(piece.values())
    if not np.abs(sums).max() < 1e100:
        piece.checked()
    merge_mean(settings, state, sums, weight, len(piece.rows))


def merge_mean(settings: Settings, state: State, sums: np.ndarray, weight: np.ndarray, count: int) -> None:
    """Take in `count` later samples, from each entry's sum and number of known values."""
    if state.mean is not None and state.mean_weight is not None:
        kept = state.mean_weight
        if isinstance(settings.schedule, HalfLife):
            kept = np.where(weight > 0, kept * 0.5 ** (count / settings.schedule.samples), kept)
        sums, weight = sums + np.where(kept > 0, state.mean, 0) * kept, weight + kept
    state.mean, state.mean_weight = sums / np.where(weight > 0, weight, np.nan), weight


def needs_scale(settings: Settings, state: State) -> bool:
    return settings.form.penalized and settings.scale is None and len(state.sizes) < SCALE_SAMPLES


def _root_mean_squares(piece: Piece) -> np.ndarray:
    if isinstance(piece.data, SparseSamples):
        return piece.data[piece.rows].root_mean_squares()
    energy, count = known_by_row(piece.checked())
    return np.sqrt(energy / np.maximum(count, 1))


def add_to_scale(settings: Settings, state: State, window: Window) -> None:
    for start in range(0, len(window.rows), SCALE_SAMPLES):
        if not needs_scale(settings, state):
            return
        sizes = _root_mean_squares(state.admit(settings, window.part(slice(start, start + SCALE_SAMPLES))))
        state.sizes = (*state.sizes, *sizes[sizes > 0].tolist())[:SCALE_SAMPLES]
        state.scale = median(state.sizes) if state.sizes else 0.0
