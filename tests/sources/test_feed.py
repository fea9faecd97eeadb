from contextlib import closing

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from tensoratoms.kernels.threads import thread_count, using_threads
from tensoratoms.sources import feed
from tensoratoms.sources.arrays import as_source
from tensoratoms.sources.base import Source
from tensoratoms.sources.feed import Feed


class Numbered(Source):
    """Each sample holds its own number. Reads are recorded."""

    def __init__(self, length, chunk=None, broken_at=None):
        super().__init__((length, 2), np.float64)
        self.chunk, self.broken_at, self.reads = chunk, broken_at, []

    def read(self, start, stop):
        if self.broken_at in range(start, stop):
            raise OSError("unreadable")
        self.reads.append(range(start, stop))
        return np.arange(start, stop, dtype=float)[:, None].repeat(2, axis=1)

    def chunk_starts(self):
        return self.chunk and np.arange(0, len(self), self.chunk)


def order_of(source, piece=50, seed=None, start=0, batch=10**9):
    numbers = []
    with closing(Feed(source, piece, seed, start)) as cursor:
        while (position := cursor.position) < len(source):
            for window in cursor.take(batch):
                assert 0 < len(window.rows) <= piece
                assert_array_equal(window.raw[window.rows, 0], window.numbers)
                numbers += window.numbers.tolist()
            assert cursor.position == min(position + batch, len(source))
    return numbers


@settings(max_examples=60)
@given(
    st.integers(1, 300),
    st.sampled_from(["array", None, 1, 7, 1000]),
    st.integers(1, 70),
    st.sampled_from([None, (0, 1)]),
    st.integers(1, 100),
    st.floats(0, 1),
)
def test_a_pass_gives_every_sample_once_and_resumes_anywhere(length, chunk, piece, seed, batch, done):
    source = as_source(np.asarray(Numbered(length))) if chunk == "array" else Numbered(length, chunk)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(feed, "_MIXING_BYTES", 40 * 16)
        whole, start = order_of(source, piece, seed), int(done * length)
        assert (sorted(whole) if seed else whole) == list(range(length))
        assert order_of(source, piece, seed, start, batch) == whole[start:]


@pytest.mark.parametrize(("length", "chunk"), [(2000, None), (2000, 10), (70_001, None)])
def test_the_shuffle_is_thorough_and_follows_its_seed(length, chunk):
    source = Numbered(length, chunk) if chunk else as_source(np.asarray(Numbered(length)))
    first, again, other = (order_of(source, 5000, seed) for seed in [(0, 1), (0, 1), (0, 2)])
    assert first == again and sorted(first) == list(range(length))
    for left, right in (first, range(length)), (first, other), (first[1:], first[:-1]):
        assert abs(np.corrcoef(left, right)[0, 1]) < 4 / np.sqrt(length)


def test_a_shuffled_pass_reads_each_sample_of_a_chunked_source_once(monkeypatch):
    monkeypatch.setattr(feed, "_MIXING_BYTES", 200 * 16)
    source = Numbered(1000, 40)
    assert len({number // 40 for number in order_of(source, seed=(0,))[:50]}) == 5
    assert sorted(source.reads, key=min) == [range(start, start + 40) for start in range(0, 1000, 40)]


def test_a_huge_source_is_shuffled_without_a_table():
    with closing(Feed(Numbered(10**12), 100, (0,), start=300)) as cursor:
        (window,) = cursor.take(100)
    assert (
        len(set(window.numbers)) == 100 and 0 <= window.numbers.min() < 10**11 < window.numbers.max() < 10**12
    )


def test_reading_ahead_is_bounded():
    source = Numbered(1000)
    with closing(Feed(source, 10)) as cursor:
        list(cursor.take(10))
    assert len(source.reads) <= 3


def test_a_read_error_comes_after_the_samples_before_it():
    with closing(Feed(Numbered(100, broken_at=35), 10)) as cursor:
        assert len(list(cursor.take(30))) == 3
        with pytest.raises(OSError, match="unreadable"):
            list(cursor.take(10))


@given(st.integers(1, 5000), st.integers(0, 100))
def test_the_cipher_is_a_permutation_at_any_length(length, seed):
    keys = np.random.default_rng(seed).integers(2**63, size=4, dtype=np.uint64)
    assert_array_equal(np.sort(feed.permuted(np.arange(length), length, keys)), np.arange(length))


def test_the_reader_decodes_with_the_callers_threads():
    source, counts = Numbered(20), []
    read = source.read
    source.read = lambda *ends: counts.append(thread_count()) or read(*ends)
    with using_threads(7):
        cursor = Feed(source, 10)
    with closing(cursor):
        list(cursor.take(20))
    assert counts == [7, 7]
