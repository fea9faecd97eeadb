"""What defines a model, before anything is learned."""

from dataclasses import dataclass
from functools import cached_property

from tensoratoms.solvers.admm import TOLERANCE


@dataclass(frozen=True)
class Form:
    """The definition of a model, apart from its penalty. Each tuple has one entry per mode."""

    ranks: tuple[int, ...]
    constraints: tuple[str | None, ...]
    sparsity: tuple[float, ...]
    positive: bool
    penalized: bool = False
    ridge: float = 0.0
    tol: float = TOLERANCE

    @cached_property
    def learned(self) -> list[int]:
        return [mode for mode, constraint in enumerate(self.constraints) if constraint != "fixed"]

    @cached_property
    def nonnegative(self) -> tuple[bool, ...]:
        return tuple(constraint == "nonnegative" for constraint in self.constraints)

    @cached_property
    def plain(self) -> bool:
        """Whether every factor is learned by least squares, with at most its sign constrained."""
        simple = all(constraint in (None, "nonnegative") for constraint in self.constraints)
        return simple and not (self.penalized or any(self.sparsity))
