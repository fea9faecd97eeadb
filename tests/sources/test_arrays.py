import h5py
import numpy as np
import pandas as pd
import pytest
import xarray as xr
import zarr
from numpy.testing import assert_array_equal

from tensoratoms.sources.arrays import as_source

ARRAY = np.arange(240, dtype=np.int16).reshape(20, 4, 3)


@pytest.fixture(params=["array", "list", "memory map", "xarray", "hdf5", "zarr"])
def wrapped(request, tmp_path):
    np.save(tmp_path / "array.npy", ARRAY)
    with h5py.File(tmp_path / "array.h5", "w") as file:
        yield {
            "array": lambda: ARRAY,
            "list": lambda: list(ARRAY),
            "memory map": lambda: np.load(tmp_path / "array.npy", mmap_mode="r"),
            "xarray": lambda: xr.DataArray(ARRAY),
            "hdf5": lambda: file.create_dataset("array", data=ARRAY, chunks=(6, 4, 3)),
            "zarr": lambda: zarr.array(ARRAY, chunks=(6, 4, 3)),
        }[request.param]()


def test_every_kind_of_array_reads_alike(wrapped):
    source = as_source(wrapped)
    assert (source.shape, source.dtype, len(source.axes)) == (ARRAY.shape, ARRAY.dtype, 3)
    assert type(source.read(3, 9)) is np.ndarray
    assert_array_equal(source.read(3, 9), ARRAY[3:9])
    assert_array_equal(np.concatenate(list(source.batches(7))), ARRAY)
    for indices in np.array([19, 0, 7, 7, 8, 3]), np.empty(0, int):
        assert_array_equal(source.take(indices), ARRAY[indices])


def test_chunks_are_followed():
    assert as_source(zarr.array(ARRAY, chunks=(6, 4, 3))).chunk_starts().tolist() == [0, 6, 12, 18]


@pytest.mark.parametrize("mode", ["r+", "c"])
def test_changes_to_a_memory_map_survive_reading(tmp_path, mode):
    np.save(tmp_path / "array.npy", ARRAY)
    mapped = np.load(tmp_path / "array.npy", mmap_mode=mode)
    mapped[5] = -1
    source = as_source(mapped[::-1])
    assert [source.read(14, 15).max() for _ in range(2)] == [-1, -1]


@pytest.mark.parametrize("listed", [False, True])
def test_masked_entries_read_as_nan(listed):
    masked = np.ma.masked_where(ARRAY % 50 == 7, ARRAY)
    source, expected = as_source(list(masked) if listed else masked), masked.astype("f4").filled(np.nan)
    assert_array_equal(np.asarray(source), expected, strict=True)
    assert_array_equal(source.take(np.array([1, 0])), expected[[1, 0]])
    assert_array_equal(source.read(1, 2), expected[1:2])


def test_a_lazy_array_that_gives_masked_slices():
    """A variable of the netCDF4 library does, wherever it holds its fill value."""

    class Variable:
        shape, dtype = ARRAY.shape, ARRAY.dtype

        def __getitem__(self, rows):
            return np.ma.masked_equal(ARRAY[rows], 7)

    assert_array_equal(
        as_source(Variable()).take(np.array([2, 0])), np.where(ARRAY == 7, np.nan, ARRAY)[[2, 0]]
    )


def test_none_and_the_missing_values_of_pandas_read_as_nan():
    table = pd.DataFrame({"a": pd.array([1, None], "Int64"), "b": [0.5, 2], "c": [True, False]})
    expected = [[1, 0.5, 1], [np.nan, 2, 0]]
    assert_array_equal(np.asarray(as_source(table)), expected)
    assert_array_equal(np.asarray(as_source([[1, 0.5, True], [None, 2, 0]])), expected)
    assert as_source(table).axes[1].labels.tolist() == ["a", "b", "c"]


def test_the_axes_of_xarray_keep_their_names_kinds_and_labels():
    axes = as_source(xr.DataArray(ARRAY, {"band": [4, 5, 6]}, ("time", "lat", "band"))).axes
    assert [(axis.name, axis.kind) for axis in axes] == [
        ("time", "time"),
        ("lat", "space"),
        ("band", "spectrum"),
    ]
    assert axes[2].labels.tolist() == [4, 5, 6]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (iter([ARRAY]), "read again"),
        (ARRAY.astype("M8[s]"), "real numbers"),
        (ARRAY * 1j, "Complex"),
        ([ARRAY[:2], ARRAY[2:]], r"\(2, 4, 3\), \(18, 4, 3\)"),
    ],
)
def test_mistakes(given, message):
    with pytest.raises(ValueError, match=message):
        as_source(given)
