"""Data with known atoms, Hypothesis strategies, and comparisons that the estimators' tests share."""

from dataclasses import dataclass
from math import prod

import numpy as np
import references
from hypothesis import settings
from hypothesis import strategies as st

import tensoratoms as ta

# Each property runs on two estimators at four orders, so a few examples apiece are many in all.
few = settings(max_examples=4)
SHAPES = {1: (40,), 2: (12, 10), 3: (12, 10, 8), 4: (6, 5, 4, 5)}


def planted(shape=SHAPES[3], count=200, rank=3, noise=0.0, seed=0, codes=None):
    """Samples made of nonnegative rank-one atoms, and the factors of those. `noise` is a share of the RMS."""
    rng = np.random.default_rng(seed)
    factors = [references.unit_columns(rng.random((size, rank)) ** 3) for size in shape]
    codes = rng.random((count, rank)) ** 2 if codes is None else codes
    samples = (codes @ references.cp_dictionary(factors).T).reshape(len(codes), *shape)
    return samples + noise * np.sqrt(np.mean(samples**2)) * rng.standard_normal(samples.shape), factors


def with_gaps(samples, share, seed=0):
    return np.where(np.random.default_rng(seed).random(samples.shape) < share, np.nan, samples)


def in_batches(samples, size):
    return (samples[start : start + size] for start in range(0, len(samples), size))


def dictionary_of(model):
    explicit = references.cp_dictionary if isinstance(model, ta.OnlineCP) else references.tucker_dictionary
    return explicit(model.factors_)


def relative_error(model, samples, truth=None):
    truth = np.asarray(samples if truth is None else truth, np.float64)
    return np.linalg.norm(model.inverse_transform(model.transform(samples)) - truth) / np.linalg.norm(truth)


def recovery(model, factors):
    """The worst planted atom's cosine with its match; for Tucker, with the span of the atoms."""
    truth, found = references.cp_dictionary(factors), dictionary_of(model)
    identifiable = isinstance(model, ta.OnlineCP) and len(factors) > 1
    return (references.matched_cosines if identifiable else references.share_in_span)(truth, found).min()


def fingerprint(model):
    """The bits of all that a model shows of itself."""
    names = ("usage_", "mean_", "penalty_", "n_samples_seen_", "rmse_", "history_")
    values = {name: getattr(model, name) for name in names} | dict(enumerate(model.factors_))
    return {name: None if value is None else np.asarray(value).tobytes() for name, value in values.items()}


@dataclass(repr=False)
class Case:
    """Samples, and settings that suit them."""

    estimator: type
    shape: tuple
    count: int
    missing: float
    seed: int
    settings: dict

    @property
    def samples(self):
        return with_gaps(planted(self.shape, self.count, 4, 0.1, self.seed)[0], self.missing, self.seed)

    def model(self, **changes):
        return self.estimator(
            **{"random_state": self.seed, "tol": 0.02, "max_epochs": 3} | self.settings | changes
        )

    def first_factors(self):
        rng, ranks = np.random.default_rng(self.seed), np.broadcast_to(self.settings["rank"], len(self.modes))
        return [rng.random(shape) for shape in zip(self.modes, ranks, strict=True)]

    @property
    def modes(self):
        return _modes(self.shape, "merge" in self.settings)

    def __repr__(self):
        return f"Case(ta.{self.estimator.__name__}, {', '.join(map(repr, list(vars(self).values())[1:]))})"


def _modes(shape, merged):
    return (shape[0] * shape[-1], *shape[1:-1]) if merged else shape


_VARIANTS = [
    {},
    {"alpha": 0.1},
    {"center": True},
    {"constraint": "nonnegative"},
    {"constraint": None},
    {"constraint": "orthogonal"},
    {"alpha": 0.1, "constraint": "nonnegative", "center": True},
    {"alpha": 0.1, "ridge": 0.01},
    {"sparsity": 0.05},
    {"merge": [(0, -1)], "center": True},
    {"schedule": ta.Power(0.8)},
    {"schedule": ta.HalfLife(20), "center": True},
    {"init": "random", "batch_size": 7},
    {"init": "dct", "batch_size": "full"},
]


@st.composite
def cases(draw, estimator, order, missing=(0.0, 0.2)):
    # Drawn through one seed: in so few examples, Hypothesis would stay near the simplest case.
    seed = draw(st.integers(0, 2**31 - 1))
    rng = np.random.default_rng([seed, order, draw(st.randoms(use_true_random=False)).getrandbits(8)])
    shape = tuple(rng.integers(*{1: (8, 40), 2: (3, 13), 3: (2, 8), 4: (1, 6)}[order], order).tolist())
    shape = shape if prod(shape) >= 8 else (8, *shape[1:])
    chosen, tucker = dict(_VARIANTS[rng.integers(len(_VARIANTS))]), estimator is ta.OnlineTucker
    if order == 1:
        chosen.pop("merge", None)
    if not tucker and chosen.get("constraint") == "orthogonal":
        chosen["constraint"] = ["nonnegative"] + [None] * (order - 1)
    ranks = [int(rng.integers(1, min(size, 3) + 1)) for size in _modes(shape, "merge" in chosen)]
    chosen["rank"] = tuple(ranks) if tucker else int(rng.integers(1, 5))
    return Case(estimator, shape, int(rng.integers(20, 50)), float(rng.choice(missing)), seed, chosen)


def splits(count):
    """Cuts into batches that may be empty, single or uneven."""
    return st.lists(st.integers(0, count), max_size=5).map(sorted)
