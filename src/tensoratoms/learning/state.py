"""The settings of a fit, and everything that it has learned so far."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from math import prod
from typing import Any

import numpy as np

from tensoratoms.learning.schedule import Harmonic, Schedule
from tensoratoms.models.base import Dictionary
from tensoratoms.models.form import Form
from tensoratoms.models.statistics import Statistics, Totals
from tensoratoms.sources.base import float_type
from tensoratoms.sources.gate import Layout, Piece, Window, admit

SCALE_SAMPLES = 256
HISTORY_ROWS = 256
_PIECE_ENTRIES = 1 << 22


@dataclass(frozen=True)
class Settings:
    """An estimator's settings, checked and resolved for one shape of sample."""

    model: Callable[..., Dictionary]
    form: Form
    layout: Layout
    code_shape: tuple[int, ...]
    schedule: Schedule
    alpha: float = 0.0
    scale: float | None = None
    radius: float = np.inf
    center: bool = False
    init: Any = "auto"
    batch_size: int | str = "auto"
    max_epochs: int | None = None
    tol: float | None = None
    shuffle: bool = True
    # The estimator's own parameters that these came from.
    parameters: dict[str, Any] = field(default_factory=dict)

    @cached_property
    def finds_subspaces(self) -> bool:
        """Whether the fit is a subspace iteration, which has no plateaus and starts near its end."""
        form = self.form
        free = all(constraint in (None, "orthogonal") for constraint in form.constraints)
        tucker = self.code_shape == form.ranks
        return tucker and free and not (form.penalized or form.positive or any(form.sparsity))

    @property
    def starts_warm(self) -> bool:
        return isinstance(self.init, str) and self.init == "auto" and not self.form.penalized

    @cached_property
    def most_unthreaded(self) -> int:
        """No thread, ours or BLAS's, joins a step on so few entries, and arranging them would show."""
        rank = max(self.form.ranks)
        if len(self.code_shape) > 1 or max(self.layout.shape) * rank**2 >= 1 << 16:
            return (1 << 16) // rank**2
        return min(8192, (1 << 16) // rank, self.layout.size * ((1 << 16) // rank**2))

    @cached_property
    def piece_length(self) -> int:
        """The samples that are worked on at once: a bounded amount, or as much as a CP model's `B`."""
        atoms = prod(self.code_shape)
        least = 2 * min(atoms, 32) if len(self.code_shape) == 1 else 2
        return max(least, _PIECE_ENTRIES // max(self.layout.size, 2 * atoms, 32))


@dataclass
class State:
    """A step makes a new state and changes no array of the old one, so a failed step leaves no trace."""

    factors: list[np.ndarray]
    seed: int
    stats: Statistics = field(default_factory=Statistics)
    seen: int = 0
    # The samples behind the statistics of a converged start, which new batches must not wipe out.
    head: int = 0
    # Samples processed, those of the warm start included, and rows of (that count, unexplained share, RMSE).
    work: int = 0
    history: tuple[tuple[float, float, float], ...] = ()
    # The RMS of the first nonzero samples, and their median.
    sizes: tuple[float, ...] = ()
    scale: float = 0.0
    # Flat, in the order of the modes. An entry that was never seen has weight 0 and mean NaN.
    mean: np.ndarray | None = None
    mean_weight: np.ndarray | None = None
    # Whether float32 samples are multiplied in float64, since the residual is near its rounding.
    precise: bool = False
    next_review: int = 0
    # Where `fit` stands, and what it keeps to judge convergence.
    length: int = 0
    epoch: int = 0
    position: int = 0
    lanes: int = 1
    converged: bool = False
    halfway: list[np.ndarray] | None = None
    search: dict[str, Any] | None = None

    def copy(self) -> "State":
        twin = object.__new__(State)  # Several times as fast as `copy.copy`, which shows with single samples.
        vars(twin).update(vars(self))
        return twin

    def for_coding(self) -> "State":
        """A copy without the large arrays that only a step needs, to be sent to a worker."""
        state = self.copy()
        state.stats = Statistics(
            {
                name: value
                for name, value in self.stats.items()
                if name.startswith(("totals", "usage", "seen"))
            }
        )
        state.history, state.mean_weight, state.halfway, state.search = (), None, None, None
        return state

    def penalty(self, settings: Settings) -> float:
        return settings.alpha * (self.scale if settings.scale is None else settings.scale)

    def ridge(self, settings: Settings) -> float:
        return settings.form.ridge * (self.scale if settings.scale is None else settings.scale) ** 2

    def clock(self, settings: Settings) -> int:
        """The `t` of the schedule."""
        schedule = settings.schedule
        return self.seen + self.head * (schedule.c if isinstance(schedule, Harmonic) else 1)

    def dtype(self, raw: Any) -> np.dtype:
        return np.dtype(np.float64) if self.precise else float_type(raw)

    def admit(self, settings: Settings, window: Window) -> Piece:
        lazily = getattr(settings.model, "casts_samples", False)
        return admit(window, settings.layout, self.dtype(window.raw.dtype), self.mean, lazily)

    def dictionary(self, settings: Settings, dtype: Any = np.float64, factors: Any = None) -> Dictionary:
        factors = self.factors if factors is None else factors
        return settings.model(settings.form, factors, dtype, self.penalty(settings), self.stats)

    def record(self, count: int, totals: Totals) -> None:
        """Add a row to the history, which thins out as it grows."""
        self.work += count
        if len(self.history) == HISTORY_ROWS:
            self.history = self.history[::2]
        if len(self.history) < HISTORY_ROWS // 4 or self.work >= self.history[-1][0] * (1 + 4 / HISTORY_ROWS):
            self.history = (*self.history, (self.work, *errors(totals)))


def errors(totals: Totals) -> tuple[float, float]:
    """The share of the sum of squares that is left unexplained, and the RMSE."""
    if totals.energy == 0:
        return 0.0, 0.0
    return totals.residual / totals.energy, (totals.residual / totals.entries) ** 0.5
