import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal

import tensoratoms as ta
from tensoratoms.sources import patches as module

IMAGE = np.random.default_rng(0).random((30, 17, 3))


@st.composite
def cases(draw):
    shape = draw(st.lists(st.integers(1, 7), min_size=2, max_size=4))
    patch = [draw(st.integers(1, size)) for size in shape]
    stride = [draw(st.integers(1, size)) for size in patch]
    values = np.random.default_rng(0).random(shape) * 200
    return (
        values.astype(draw(st.sampled_from(["u1", ">i2", "f4", "f8"])), draw(st.sampled_from("CF"))),
        patch,
        stride,
    )


@given(cases(), st.sampled_from([1, 1 << 20]))
def test_the_grid_reaches_the_edges_and_reassembles_exactly(case, band_bytes):
    array, patch, stride = case
    with pytest.MonkeyPatch.context() as patched:
        patched.setattr(module, "WHOLE_BYTES", band_bytes)
        patched.setattr(module, "BAND_BYTES", band_bytes)
        cut = ta.patches(array, patch, stride=stride)
    windows = sliding_window_view(array, patch)
    starts = [sorted({*range(0, n, step), n - 1}) for n, step in zip(windows.shape, stride, strict=False)]
    expected = windows[np.ix_(*starts)].reshape(-1, *patch)
    assert_array_equal(cut, expected)
    assert_array_equal(cut.take(np.arange(len(cut))[::-2]), expected[::-2])
    assert_array_equal(cut.reassemble(expected), array)
    assert_array_equal(cut.reassemble(cut.batches(3)), array)


def test_a_narrow_image_with_stride_three():
    cut = ta.patches(IMAGE[:8, :, 0], (8, 8), stride=3)
    assert cut.corners().tolist() == [[0, 0], [0, 3], [0, 6], [0, 9]]
    assert_array_equal(cut.reassemble(cut), IMAGE[:8, :, 0])


def test_overlaps_are_averaged_and_what_no_patch_covers_is_missing():
    assert_array_equal(ta.patches(np.zeros((1, 3)), (1, 2)).reassemble([[[1, 2]], [[4, 8]]]), [[1, 3, 8]])
    assert_array_equal(
        ta.patches(np.zeros((3, 1)), 1, stride=2).reassemble([[[1]], [[2]]]), [[1], [np.nan], [2]]
    )


@pytest.mark.parametrize("order", ["grid", "random", "walk"])
@pytest.mark.parametrize("array", [IMAGE, np.asfortranarray(IMAGE)])
def test_drawn_patches_are_seeded_and_lie_at_their_corners(order, array, monkeypatch):
    monkeypatch.setattr(module, "WHOLE_BYTES", 0)
    monkeypatch.setattr(module, "BAND_BYTES", 0)
    cut = ta.patches(array, (4, 5), 50, order=order, random_state=1)
    assert_array_equal(cut, [IMAGE[y : y + 4, x : x + 5] for y, x, _ in cut.corners()])
    assert_array_equal(cut, ta.patches(array, (4, 5), 50, order=order, random_state=1))
    assert cut.shape == (50, 4, 5, 3) and len(np.unique(cut.corners(), axis=0)) > 10


@pytest.mark.parametrize("order", ["random", "walk"])
def test_every_position_is_equally_likely(order):
    corners = ta.patches(IMAGE[:6, :5], (3, 3), 60_000, order=order, random_state=0).corners()
    assert_allclose(np.bincount(corners[:, 0] * 3 + corners[:, 1]), 5000, rtol=0.1)
    assert (np.abs(np.diff(corners, axis=0)).sum(axis=1).max() == 1) == (order == "walk")


def test_a_shuffled_pass_decodes_a_compressed_file_in_one_run(tmp_path, monkeypatch):
    monkeypatch.setattr(module, "WHOLE_BYTES", 0)
    monkeypatch.setattr(module, "BAND_BYTES", 0)
    np.savez_compressed(tmp_path / "a.npz", IMAGE)
    assert ta.open(tmp_path / "a.npz", window=3).chunk_starts().tolist() == [0]
    assert ta.patches(np.asfortranarray(IMAGE), 3).chunk_starts().tolist() == [0, 8, 16, 24]


def test_masked_values_are_missing():
    cut = ta.patches(np.ma.masked_equal([[1.0, 2.0, 3.0]], 2), (1, 2))
    assert_array_equal(cut, [[[1, np.nan]], [[np.nan, 3]]])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"shape": (8, 18)}, r"\(8, 18\) does not fit in \(30, 17, 3\)"),
        ({"shape": (2, 2, 2, 2)}, "does not fit"),
        ({"shape": (8, 0)}, "positive integers"),
        ({"shape": (8, 8), "stride": (1, 1, 1)}, "one stride"),
        ({"shape": (8, 8), "order": "spiral"}, "order must be"),
        ({"shape": (8, 8), "n": 10**12}, "At most"),
    ],
)
def test_mistakes(arguments, message):
    with pytest.raises(ValueError, match=message):
        ta.patches(IMAGE, **arguments)
