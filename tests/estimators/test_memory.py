"""Memory does not grow with the stream. `tracemalloc` sees NumPy's arrays, and kernels allocate nothing."""

from collections import deque
from functools import partial

import numpy as np
import pytest
from estimators.planted import SHAPES, planted, with_gaps
from memory import peak_bytes

import tensoratoms as ta
from tensoratoms.sources import feed

MB = 1 << 20


class Lazy:
    """An array of any length that repeats a block, and refuses to be read whole."""

    def __init__(self, block, length):
        self.block, self.shape, self.dtype = block, (length, *block.shape[1:]), block.dtype

    def __getitem__(self, rows):
        numbers = np.arange(*rows.indices(self.shape[0]))
        assert len(numbers) < 10_000
        return self.block[numbers % len(self.block)]

    def __array__(self, *arguments, **options):
        raise AssertionError("converted as a whole")


def test_a_longer_stream_takes_no_more_memory_and_no_larger_file(estimator, order, tmp_path):
    batch = planted(SHAPES[order], 100, noise=0.1)[0].astype(np.float32)
    model, peaks, sizes = estimator(3, center=order == 2, tol=0.01, random_state=0, n_jobs=1), [], []

    def fit(count):
        model.fit(batch.copy() for _ in range(count // 100))

    for count in 1000, 20_000:
        peaks.append(peak_bytes(partial(fit, count), partial(fit, 1000)))
        model.save(tmp_path / "model.npz")
        sizes.append((tmp_path / "model.npz").stat().st_size)
    # One float for each sample would be 150 kB.
    assert peaks[1] < peaks[0] + 30_000
    assert abs(sizes[1] - sizes[0]) < 64  # The header spells its counters out.


@pytest.fixture(scope="module")
def block():
    return (1000 * np.abs(planted((64, 64), 64, noise=0.1)[0])).astype(np.uint16)


def test_a_lazy_array_is_cast_and_checked_batch_by_batch(estimator, block, monkeypatch):
    monkeypatch.setattr(feed, "_KEPT_BYTES", MB)  # A source below this fixed size is decoded once and kept.

    def fit_and_code(length):
        model.fit(Lazy(block, length))
        deque(model.stream(Lazy(block, length)), 0)

    model = estimator(3, max_epochs=1, center=True, tol=0.01, random_state=0, n_jobs=1)
    short, long = (
        peak_bytes(partial(fit_and_code, n), partial(fit_and_code, 2000)) for n in (16_384, 32_768)
    )
    assert long < short + 10 * MB < 200 * MB
    assert model.score(block) > 0.5


@pytest.mark.parametrize("dtype", [np.float16, np.uint16])
def test_a_memory_map_is_never_cast_whole(estimator, block, dtype, tmp_path):
    mapped = np.lib.format.open_memmap(tmp_path / "data.npy", "w+", dtype, (24_576, 64, 64))
    mapped.reshape(-1, *block.shape)[:] = block.astype(dtype)
    model = estimator(3, max_epochs=1, tol=0.01, random_state=0, n_jobs=1)
    assert peak_bytes(lambda: model.fit(mapped), lambda: model.fit(mapped[:2000])) < mapped.nbytes
    assert model.score(block) > 0.95


@pytest.mark.parametrize("kind", ["plain", "centred", "gaps", "fortran"])
def test_a_large_batch_is_split_inside(estimator, kind):
    rng = np.random.default_rng(0)
    batch = rng.random((400, 256, 1), np.float32) * rng.random((400, 1, 256), np.float32)
    batch[::2, 5, 5] = np.nan if kind == "gaps" else 0
    batch = np.asfortranarray(batch) if kind == "fortran" else batch
    options = {"center": kind == "centred", "tol": 0.1, "random_state": 0, "n_jobs": 1}
    assert peak_bytes(lambda: estimator(4, **options).partial_fit(batch)) < 0.7 * batch.nbytes


@pytest.mark.parametrize("shape", [(512, 3, 3, 512), (20, 100_000), (20, 2, 50_000)], ids=str)
def test_no_square_matrix_on_a_long_side(estimator, shape):
    samples = np.random.default_rng(0).random(shape, np.float32)
    model = estimator(4, alpha=0, max_epochs=1, tol=0.1, random_state=0, n_jobs=1)
    assert peak_bytes(lambda: model.fit(samples)) < 128 * MB


@pytest.mark.parametrize("missing", [0, 0.2])
def test_no_kronecker_product(missing):
    # The explicit dictionary would take 13,824 x 32,768 floats: 1.8 GB.
    samples = with_gaps(planted((24, 24, 24), 2, noise=0.1)[0], missing).astype(np.float32)
    model = ta.OnlineTucker(32, init="dct", alpha=1, n_jobs=1)
    assert peak_bytes(lambda: model.partial_fit(samples).transform(samples)) < 16 * MB
    assert model.atoms([0, 5]).shape == (2, 24, 24, 24)
    with pytest.raises(ValueError, match="Ask for fewer"):
        model.atoms()
