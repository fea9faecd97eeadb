"""The three ways to keep a changing tensor at a low Tucker rank."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tensoratoms.estimators.storage import content_of
from tensoratoms.estimators.tucker import OnlineTucker
from tensoratoms.kernels.products import multi_mode_dot
from tensoratoms.learning.schedule import HalfLife
from tensoratoms.solvers.alto import alto_step
from tensoratoms.tasks.decompose import tucker
from tensoratoms.tasks.forecast.ridge import Mixing

METHODS = ("otl", "alto", "batch")


@dataclass
class LowRank:
    """Follows one tensor. Every method starts from a full decomposition, and differs in how it goes on."""

    method: str
    ranks: tuple[int, ...]
    seed: int
    steps: int = 0
    factors: list[np.ndarray] | None = None
    learner: OnlineTucker | None = None

    def project(self, tensor: np.ndarray, mix: Mixing, afresh: bool = False) -> np.ndarray:
        """Update the factors with the tensor's newest value, and return its part that they span.

        `mix` is then applied along the first mode, where it costs least: to the factor.
        """
        if not tensor.any():
            return tensor
        if afresh or self.factors is None or self.method == "batch":
            self.factors, self.learner = list(tucker(tensor, self.ranks, random_state=self.seed)[1]), None
        elif self.method == "alto":
            self.factors = alto_step(tensor, self.factors, np.random.default_rng([self.seed, self.steps]))[1]
        else:
            # Each value of the tensor already sums up the whole history, so older ones are soon forgotten.
            self.learner = self.learner or OnlineTucker(
                self.ranks,
                constraint="orthogonal",
                init=self.factors,
                schedule=HalfLife(1),
                random_state=self.seed,
            )
            self.factors = self.learner.partial_fit(tensor[None]).factors_
        self.steps += 1
        core = multi_mode_dot(tensor[None], [factor.T for factor in self.factors])
        return multi_mode_dot(core, [mix(self.factors[0]), *self.factors[1:]])[0]

    def content(self) -> dict[str, Any]:
        return vars(self) | {"learner": self.learner and content_of(self.learner)}

    @classmethod
    def from_content(cls, content: dict[str, Any]) -> "LowRank":
        return cls(
            **content | {"learner": content["learner"] and OnlineTucker.from_content(content["learner"])}
        )


def mode_ranks(rank: Any, shape: tuple[int, int, int]) -> Any:
    """The ranks of the coupling's three modes, or None if they constrain nothing."""
    if rank == "full":
        return None
    asked = (rank[0], rank[2], rank[1]) if isinstance(rank, tuple) else (rank,) * 3
    ranks = [min(size, int(one)) for size, one in zip(shape, asked, strict=True)]
    if tuple(ranks) == shape:
        return None
    # No mode's rank can exceed the product of the others'.
    return tuple(min(one, int(np.prod(ranks)) // one) for one in ranks)
