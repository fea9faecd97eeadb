"""Large pieces are cast and centred inside CP's kernels, and a pass reuses what the start decoded."""

from collections import Counter

import numpy as np
import pytest
from estimators.planted import planted
from numpy.testing import assert_allclose

import tensoratoms as ta
from tensoratoms.sources import feed, gate
from tensoratoms.sources.base import Source


def results(samples, **settings):
    model = ta.OnlineCP(3, init="random", batch_size=40, max_epochs=2, random_state=0, **settings).fit(
        samples
    )
    outputs = [np.concatenate(list(model.stream(samples, what))) for what in ("codes", "errors", "imputed")]
    return [*model.factors_, *outputs]


@pytest.mark.parametrize(
    ("dtype", "center", "gaps"),
    [
        (np.uint16, False, False),
        (np.uint16, True, False),
        (np.float32, True, False),
        (np.float32, True, True),
    ],
)
def test_casting_in_the_kernels_gives_what_casting_first_does(monkeypatch, dtype, center, gaps):
    samples = (2000 * np.abs(planted((12, 10), 120, noise=0.2)[0])).astype(dtype)
    if gaps:
        samples[::7, 3, 4] = samples[40:77, 0, 0] = np.nan
    expected = results(samples, center=center)
    monkeypatch.setattr(gate, "_WORTH_A_KERNEL", 1)
    window = gate.Window(samples, np.arange(3), np.arange(3))
    mean = np.zeros(120) if center else None
    assert gate.admit(window, gate.Layout.merging((12, 10)), np.dtype("f4"), mean, True).offset is not None
    for ours, theirs in zip(results(samples, center=center), expected, strict=True):
        assert_allclose(ours, theirs, atol=1e-4 * np.abs(theirs).max())


def test_infinity_is_named_in_a_piece_that_is_not_centred_yet(monkeypatch):
    samples = planted((12, 10), 50)[0]
    model = ta.OnlineCP(3, center=True, random_state=0).fit(samples)
    monkeypatch.setattr(gate, "_WORTH_A_KERNEL", 1)
    samples[31, 2, 5] = np.inf
    with pytest.raises(ValueError, match=r"infinity at position \(31, 2, 5\)"):
        model.transform(samples)


class Counted(Source):
    def __init__(self, samples):
        super().__init__(samples.shape, samples.dtype)
        self.samples, self.reads = samples, Counter()

    def chunk_starts(self):
        return np.arange(0, len(self), 50)

    def read(self, start, stop):
        self.reads.update(range(start, stop))
        return self.samples[start:stop].copy()


def test_one_pass_decodes_each_sample_once(estimator, monkeypatch):
    monkeypatch.setattr(feed, "_KEPT_BYTES", 0)
    monkeypatch.setattr(feed, "_MIXING_BYTES", 1500 * 120 * 8)
    source = Counted(planted((12, 10), 9000, noise=0.1)[0])
    assert estimator(3, max_epochs=1, random_state=0).fit(source).score(source.samples) > 0.95
    assert source.reads == Counter(range(9000))
