import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from tensoratoms.sources.base import float_type
from tensoratoms.sources.gate import Layout, Window, admit

FLOAT32 = np.dtype(np.float32)


def window(samples, rows):
    return Window(samples, np.array(rows), np.array(rows) + 100)


@st.composite
def layouts(draw):
    shape = tuple(draw(st.lists(st.integers(1, 4), min_size=1, max_size=4)))
    axes, cut = draw(st.permutations(range(len(shape)))), draw(st.integers(1, len(shape)))
    return Layout.merging(shape, [group for group in (axes[:cut], axes[cut : cut + 2]) if group])


@pytest.mark.parametrize(
    ("merge", "modes"),
    [(None, (2, 3, 5, 7)), ([(0, 1)], (6, 5, 7)), ([(3, 1)], (2, 21, 5)), ([(1, 2), (0, -1)], (14, 15))],
)
def test_a_merged_mode_takes_the_place_of_its_first_axis(merge, modes):
    assert Layout.merging((2, 3, 5, 7), merge).shape == modes


@given(layouts(), st.sampled_from(["u1", ">i2", "f2", "f4", ">f4"]), st.sampled_from("CF"), st.booleans())
def test_samples_are_flattened_cast_and_centred_reversibly(layout, dtype, order, centred):
    samples = np.random.default_rng(0).integers(100, size=(6, *layout.sample_shape)).astype(dtype, order)
    samples.setflags(write=False)
    mean = np.arange(layout.size, dtype=float) if centred else None
    piece = admit(window(samples, [4, 1, 2]), layout, FLOAT32, mean)
    assert piece.data.dtype == FLOAT32 and piece.data.flags.c_contiguous
    assert_array_equal(layout.restored(piece.checked() + (mean if centred else 0)), samples[[4, 1, 2]])


def test_ready_samples_are_not_copied_unless_they_are_misaligned():
    samples, layout = np.ones((6, 4, 3), np.float32), Layout.merging((4, 3))
    assert np.shares_memory(admit(window(samples, [4, 1]), layout, FLOAT32).data, samples)
    shifted = np.frombuffer(b"x" + samples.tobytes(), np.float32, offset=1).reshape(samples.shape)
    assert admit(window(shifted, [4, 1]), layout, FLOAT32).data.flags.aligned


@given(layouts(), st.data())
def test_infinity_is_named_in_the_samples_own_axes(layout, draws):
    samples = np.full((6, *layout.sample_shape), np.nan, np.float32)
    position = draws.draw(st.tuples(*(st.integers(0, size - 1) for size in layout.sample_shape)))
    samples[(2, *position)] = samples[5] = -np.inf
    with pytest.raises(ValueError, match="infinity") as caught:
        admit(window(samples, [5, 0, 2]), layout, FLOAT32).checked()
    assert str((102, *position)) in str(caught.value)


def test_samples_with_gaps_are_split_off():
    samples = np.array([[1, 2], [np.nan, 4], [5, 6], [np.nan, np.nan]], np.float32)
    gappy, values = admit(window(samples, [3, 2, 1]), Layout.merging((2,)), FLOAT32).split_gaps()
    assert gappy.tolist() == [True, False, True]
    assert_array_equal(values, samples[[3, 1]])


def test_float32_serves_the_types_that_it_holds_exactly():
    assert {float_type(dtype) for dtype in ("?", "u1", "i1", "u2", ">i2", "f2", ">f4")} == {FLOAT32}
    assert {float_type(dtype) for dtype in ("i4", "u4", "i8", ">f8", np.longdouble)} == {np.dtype(float)}
