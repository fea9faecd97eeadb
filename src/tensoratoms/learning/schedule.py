"""How much a new batch weighs against all that came before."""

from dataclasses import dataclass
from math import expm1, log, log1p

import numpy as np


@dataclass(frozen=True)
class Power:
    """The papers' schedule: sample number `t` weighs `t ** -beta`. `Power(1)` is the plain mean."""

    beta: float = 1.0

    def __post_init__(self) -> None:
        if not 0 < self.beta <= 1:
            raise ValueError(f"Power needs 0 < beta <= 1; got {self.beta!r}.")

    def weight(self, seen: int, count: int) -> float:
        if seen == 0:
            return 1.0
        numbers = np.arange(seen + 1, seen + count + 1, dtype=np.float64)
        return -expm1(np.log1p(-(numbers**-self.beta)).sum())

    def memory(self, seen: int) -> float:
        """About how many samples the statistics rest on."""
        return float(seen**self.beta)


@dataclass(frozen=True)
class HalfLife:
    """For streams that drift: a sample's weight halves with every `samples` that follow it."""

    samples: float

    def __post_init__(self) -> None:
        if not 0 < self.samples < np.inf:
            raise ValueError(f"HalfLife needs a positive number of samples; got {self.samples!r}.")

    def weight(self, seen: int, count: int) -> float:
        rate = log(2) / self.samples
        return expm1(-rate * count) / expm1(-rate * (seen + count))

    def memory(self, seen: int) -> float:
        return min(seen, self.samples)


@dataclass(frozen=True)
class Harmonic:
    """The default: sample `t` weighs `c / (t + c - 1)`, which forgets what early, poor atoms said."""

    c: int

    def weight(self, seen: int, count: int) -> float:
        if seen == 0:
            return 1.0
        if count == 1:
            return self.c / (seen + self.c)
        # The product over the batch telescopes to c terms.
        return -expm1(-sum([log1p(count / (seen + term)) for term in range(self.c)]))

    def memory(self, seen: int) -> float:
        return seen / self.c


Schedule = Power | HalfLife | Harmonic
