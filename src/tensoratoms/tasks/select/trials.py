"""Cross-validation for a dictionary: hide some entries, fit without them, and predict them.

Held-out samples alone would not do. Their codes are fitted to them, so their error falls with every atom.
"""

from collections.abc import Iterator
from math import prod
from typing import Any

import numpy as np

from tensoratoms.sources.arrays import as_source
from tensoratoms.sources.base import float_type

MIN_SAMPLES = 16  # However large they are.
MOST_SAMPLE_ENTRIES = 1 << 25
HIDDEN_SHARE = 0.2
# With this many samples some can be spared whole, and the fit takes the fast path for complete data.
_ENOUGH_TO_SPARE = 50


def subset(X: Any, max_bytes: int, generator: np.random.Generator) -> np.ndarray:
    """About `max_bytes` of samples, as floats: drawn at random or, from an iterator, the first."""
    pieces: list[np.ndarray] = []
    for source in map(as_source, X if isinstance(X, Iterator) else [X]):
        entries, dtype = prod(source.sample_shape), float_type(source.dtype)
        if entries > MOST_SAMPLE_ENTRIES:
            raise ValueError(
                f"Choosing a rank takes samples of up to {MOST_SAMPLE_ENTRIES:,} entries, and these have "
                f"shape {source.sample_shape}. Crop or downsample them."
            )
        room = max(MIN_SAMPLES, max_bytes // max(1, entries * dtype.itemsize)) - sum(map(len, pieces))
        chosen = np.sort(generator.choice(len(source), min(room, len(source)), replace=False))
        pieces.append(np.asarray(source.take(chosen), dtype))
        if np.isinf(pieces[-1]).any():
            sample, *entry = np.argwhere(np.isinf(pieces[-1]))[0].tolist()
            position = (sum(map(len, pieces[:-1])) + int(chosen[sample]), *entry)
            raise ValueError(f"The data holds infinity at {position}. Write NaN for a value that is unknown.")
        if len(source) >= room:
            break
    samples = pieces[0] if len(pieces) == 1 else np.concatenate(pieces or [np.empty(0)])
    if len(samples) < 2 or samples[0].size < 2 or np.count_nonzero(~np.isnan(samples)) < 50:
        raise ValueError(
            "Choosing a rank needs at least 2 samples of 2 entries, and 50 known values in all; "
            f"the data has shape {samples.shape}."
        )
    return samples


class Trial:
    """One random choice of hidden entries, which every rank is tested on."""

    def __init__(self, samples: np.ndarray, generator: np.random.Generator) -> None:
        self.samples, self.seed = samples, int(generator.integers(1 << 31))
        order = generator.permutation(len(samples))
        spared = len(samples) // 5 if len(samples) >= _ENOUGH_TO_SPARE else 0
        self._training = np.sort(order[spared:]) if spared else None
        self._tested = np.sort(order[: spared or None])
        tested = samples[self._tested]
        self._hidden = (generator.random(tested.shape, np.float32) < HIDDEN_SHARE) & ~np.isnan(tested)
        self._truth = tested[self._hidden]
        if not self._truth.size:
            raise ValueError("Too few values are known to hide any. Leave out the samples that are empty.")
        self._baseline = float(np.std(self._truth, dtype=float))

    def _with_holes(self) -> np.ndarray:
        tested = self.samples[self._tested]
        tested[self._hidden] = np.nan
        return tested

    def fit(self, estimator: Any) -> Any:
        """Fit on data that lacks the hidden entries."""
        return estimator.fit(self._with_holes() if self._training is None else self.samples[self._training])

    def error(self, model: Any) -> float:
        """The RMSE on the hidden entries over that of their mean, which fills in where the model cannot."""
        if not self._baseline:
            return 1.0
        predicted = model.impute(self._with_holes())[self._hidden]
        misses = np.nan_to_num(predicted, nan=self._truth.mean()) - self._truth
        return float(np.sqrt(np.mean(np.square(misses, dtype=float))) / self._baseline)
