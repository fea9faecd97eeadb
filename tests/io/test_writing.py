"""Streamed results, read back by each format's own library."""

import errno

import numpy as np
import pandas as pd
import pytest
import tifffile
import xarray as xr
from numpy.testing import assert_array_equal

from tensoratoms.io.writing import write_array, write_pieces
from tensoratoms.sources.base import Axis

READERS = {
    ".npy": np.load,
    ".tif": tifffile.imread,
    ".nc": lambda path: xr.load_dataarray(path).to_numpy(),
    ".csv": lambda path: pd.read_csv(path, dtype="f4").filter(regex="values|axis . ").to_numpy(),
}
DAYS = np.array(["2020-01-01", "2020-01-02T06"], "M8[us]")
AXES = (
    Axis("day", "time", DAYS),
    Axis("site", "category", np.array(["=1+1", "b,c"])),
    Axis("variable", "category", np.array(["@rain", "wind"])),
)


@pytest.mark.parametrize("suffix", READERS)
@pytest.mark.parametrize("shape", [(7,), (7, 3), (7, 4, 3), (7, 2, 4, 3)])
def test_pieces_make_the_array(suffix, shape, tmp_path):
    array = np.asfortranarray(np.random.default_rng(0).normal(size=shape).astype(np.float32))
    array[3] = np.nan
    write_pieces(tmp_path / f"a{suffix}", np.split(array, [1, 1, 5]), shape)
    back = READERS[suffix](tmp_path / f"a{suffix}")
    assert_array_equal(back.reshape(shape) if suffix == ".csv" or shape == (7,) else back, array, strict=True)


def test_labels_reach_netcdf(tmp_path):
    write_array(tmp_path / "a.nc", np.arange(8.0).reshape(2, 2, 2), AXES, "filled")
    assert xr.load_dataset(tmp_path / "a.nc")["filled"].sel(day=DAYS[1], site="b,c", variable="wind") == 7


def test_labels_stay_text_in_a_spreadsheet(tmp_path):
    write_pieces(tmp_path / "a.csv", np.arange(8).reshape(2, 1, 2, 2), (2, 2, 2), AXES)
    assert (tmp_path / "a.csv").read_text().splitlines()[:3] == [
        "day,site,'@rain,wind",
        "2020-01-01 00:00:00,'=1+1,0,1",
        '2020-01-01 00:00:00,"b,c",2,3',
    ]


@pytest.mark.parametrize("suffix", READERS)
def test_a_failure_leaves_what_was_there(suffix, tmp_path):
    def fills_the_disk():
        yield np.ones((2, 3))
        raise OSError(errno.ENOSPC, "No space left on device")

    path = tmp_path / f"a{suffix}"
    path.write_text("earlier")
    with pytest.raises(OSError, match=r"Cannot write .* No space left"):
        write_pieces(path, fills_the_disk(), (4, 3))
    with pytest.raises(ValueError, match="Only 2 of 4"):
        write_pieces(path, [np.ones((2, 3))], (4, 3))
    assert list(tmp_path.iterdir()) == [path] and path.read_text() == "earlier"
