import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tensoratoms.report.cards import card_part
from tensoratoms.report.dictionary import Dictionary
from tensoratoms.report.pictures import MOST_PIXELS, envelope, paint, picture_of, span_of
from tensoratoms.sources.base import Axis

Y, X, COLOR = Axis("y", "space"), Axis("x", "space"), Axis("color", "color")
TIME, BAND, PLAIN = Axis("lag", "time"), Axis("band", "spectrum"), Axis("axis")


def dictionary(shape, axes, mode_axes, rank=2):
    generator = np.random.default_rng(0)
    factors = [generator.random((np.prod([shape[axis] for axis in mode]), rank)) for mode in mode_axes]
    return Dictionary(factors, np.ones(rank), shape, axes, mode_axes)


@pytest.mark.parametrize(
    ("shape", "axes", "mode_axes", "kinds"),
    [
        ((9, 8), (Y, X), ((0, 1),), ["image"]),
        ((9, 8), (PLAIN, PLAIN), ((0,), (1,)), ["image"]),
        ((9, 8, 3), (PLAIN,) * 3, ((0,), (1,), (2,)), ["image"]),
        ((9, 8, 3), (Y, X, COLOR), ((0, 1), (2,)), ["image"]),
        ((12, 10, 8), (PLAIN,) * 3, ((0,), (1,), (2,)), ["curve"] * 3),
        ((5, 9, 8), (TIME, Y, X), ((0,), (1, 2)), ["curve", "image"]),
        ((9, 8, 3), (Y, X, BAND), ((0,), (1,), (2,)), ["image", "curve"]),
        ((40, 1, 24), (Axis("station", "category"), PLAIN, TIME), ((0,), (1,), (2,)), ["bars", "curve"]),
    ],
)
def test_each_mode_gets_the_picture_of_its_meaning(shape, axes, mode_axes, kinds):
    assert [picture.kind for picture in dictionary(shape, axes, mode_axes).atom_pictures(1)] == kinds


def test_an_atom_is_the_outer_product_in_the_order_of_the_sample():
    atoms = dictionary((4, 5, 3), (Y, X, COLOR), ((0, 2), (1,)))
    expected = np.einsum("yc,x->yxc", atoms.factors[0][:, 1].reshape(4, 3), atoms.factors[1][:, 1])
    (picture,) = atoms.atom_pictures(1)
    np.testing.assert_allclose(picture.values, 255 * expected / expected.max(), atol=0.51)


def test_a_huge_separable_atom_is_never_formed():
    (picture,) = dictionary((200_000, 100_000), (Y, X), ((0,), (1,))).atom_pictures(0)
    assert max(picture.values.shape) <= MOST_PIXELS
    assert picture.aspect == pytest.approx(0.5, rel=0.01)


def test_tucker_atoms_are_ordered_by_their_energy():
    core = np.array([[1.0, 0, 0], [0, -3, 2]])
    atoms = Dictionary.of((core, [np.eye(5, 2), np.eye(6, 3) * [1, 1, 10]]))
    assert atoms.choose(None, 3).tolist() == [5, 4, 0]
    assert atoms.columns_of(5) == (1, 2)
    assert atoms.choose_columns(1, 2).tolist() == [1, 2]


def test_many_categories_show_the_largest_with_their_labels():
    values = np.arange(30.0) * (-1) ** np.arange(30)
    picture = picture_of(values, [Axis("id", "category", np.array([f"{n:03}" for n in range(30)]))])
    assert picture.positions[:2].tolist() == ["029", "028"]
    assert [(bar["left"], bar["width"]) for bar in card_part(picture)["bars"][:2]] == [
        (0, 50.9),
        (50.9, 49.1),
    ]


def test_merged_categories_keep_both_labels():
    axes = [
        Axis("shop", "category", np.array(["a", "b"])),
        Axis("item", "category", np.array(["x", "y", "z"])),
    ]
    values = np.arange(6.0).reshape(2, 3)
    bars, table = picture_of(values, axes), picture_of(values, axes, in_order=True)
    assert dict(zip(bars.positions, bars.values, strict=True))["b, x"] == 3
    assert [names.tolist() for names in table.ticks] == [["a", "b"], ["x", "y", "z"]]


def test_a_curve_follows_its_dates():
    dates = np.array(["2020-01-01", "2020-01-02", "2020-01-05"], "M8[ns]")
    part = card_part(picture_of(np.array([0.0, 2, 1]), [Axis("day", "time", dates)]))
    assert (part["points"], part["first"], part["last"]) == (
        "0 100 250 0 1000 50",
        "2020-01-01",
        "2020-01-05",
    )


def test_north_is_up():
    values, latitudes = np.array([[0.0, 0], [1, 1]]), np.array([-5.0, 5])
    rising = picture_of(values, [Axis("latitude", "space", latitudes), X])
    falling = picture_of(values[::-1], [Axis("latitude", "space", latitudes[::-1]), X])
    np.testing.assert_array_equal(rising.values, falling.values)
    assert rising.values[0].sum() > rising.values[1].sum()


def test_signs_and_gaps_have_their_own_colours():
    values = np.array([[-1.0, 0, 1, np.nan]])
    negative, zero, positive, missing = paint(values, span_of(values))[0].tolist()
    assert negative[2] > negative[0] and positive[0] > positive[2] and min(zero) > 240
    assert missing == [205] * 3


@given(st.integers(2, 5000), st.data())
def test_a_thinned_curve_keeps_a_single_spike(length, data):
    values = np.zeros(length)
    values[data.draw(st.integers(0, length - 1))] = -7
    positions, heights = envelope(picture_of(values, [TIME]), 100)
    assert len(positions) == len(heights) <= 100
    assert (heights.min(), heights.max()) == (-7, 0)


@given(
    st.lists(st.tuples(st.integers(1, 8), st.sampled_from([Y, COLOR, TIME, PLAIN])), min_size=1, max_size=5)
)
def test_every_layout_has_a_picture(layout):
    shape, axes = zip(*layout, strict=True)
    apart, merged = tuple((axis,) for axis in range(len(shape))), (tuple(range(len(shape))),)
    for mode_axes in (apart, merged):
        parts = [card_part(picture) for picture in dictionary(shape, axes, mode_axes).atom_pictures(0)]
        assert parts and all("nan" not in part.get("points", "") for part in parts)
