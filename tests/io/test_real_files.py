"""Real files give the values that their format's own library gives, and fit from the command line."""

import av
import h5py
import imagecodecs
import netCDF4
import numpy as np
import PIL.Image
import PIL.ImageOps
import pytest
import scipy.io
import tifffile
from numpy.testing import assert_array_equal

import tensoratoms as ta
from tensoratoms.io.opening import read_array


def picture(path):
    with PIL.Image.open(path) as file:
        return np.asarray(PIL.ImageOps.exif_transpose(file))


def png(path):
    return imagecodecs.png_decode(path.read_bytes())


def hdf5(name):
    def read(path):
        with h5py.File(path) as file:
            return file[name][()].T if path.suffix == ".mat" else file[name][()]

    return read


def matlab(name):
    def read(path):
        value = scipy.io.loadmat(path)[name]
        return np.stack(value[:, 0]) if value.dtype == object else value

    return read


def netcdf(path):
    with netCDF4.Dataset(path) as file:
        return file["surface_temperature"][:].filled(np.nan)


def npz(path):
    with np.load(path) as file:
        return file["movie"]


PATCHES = "--tucker 2 --patch 4,4 --n-patches 300"
# A pattern, the key if one is needed, the reference reader, and the options of a quick fit.
FILES = [
    ("images/**/*.png", None, png, PATCHES),
    ("formats/**/*.png", None, png, PATCHES),
    ("*/*.jpg", None, picture, PATCHES),
    ("*/*.tif", None, tifffile.imread, "--cp 2"),
    (
        "formats/thunder_fish_tifs",
        None,
        lambda p: np.vstack([*map(tifffile.imread, sorted(p.iterdir()))]),
        "--cp 2",
    ),
    ("hyperspectral/*.npy", None, np.load, "--tucker 2 --patch 4,4,200 --stride 8"),
    ("brain/*.npz", None, npz, "--cp 2 --merge 0,1 --center"),
    ("formats/*.h5", None, hdf5("imaging"), "--cp 2 --sample-axis -1"),
    ("spatiotemporal/*.nc", None, netcdf, "--tucker 2"),
    ("formats/mat73_testfile1.mat", "data.arr_two_three", hdf5("data/arr_two_three"), "--cp 1"),
    ("formats/mat73_testfile14.mat", None, hdf5("data"), "--cp 1"),
    ("formats/mat73_testfile15.mat", "x_10_1_1_10", hdf5("x_10_1_1_10"), "--cp 1"),
    ("chemometrics/claus.mat", None, matlab("X"), "--cp 3"),
    ("hyperspectral/samson_1.mat", None, matlab("V"), "--cp 3 --sample-axis 1"),
    ("hyperspectral/samson_end3.mat", "M", matlab("M"), "--cp 2"),
    ("spatiotemporal/foursquare.mat", None, matlab("series_obs"), "--tucker 2 --sample-axis 2"),
    ("spatiotemporal/USHCN.mat", None, matlab("data_series"), "--tucker 2 --sample-axis 2"),
    ("spatiotemporal/hangzhou_tensor.mat", None, matlab("tensor"), "--cp 2 --sample-axis 1"),
]
OTHERS = [
    ("*/*.mp4", None, None, "--cp 2 --crop 0:32,0:32 --grey"),
    ("*/*.gif", None, None, "--cp 2 --downsample 4"),
    ("spatiotemporal/*.csv", None, None, "--tucker 2 --index time_hour,origin --values temp,dewp,humid"),
]


def matches(data, pattern):
    paths = sorted(data.glob(pattern))
    assert paths
    return paths


@pytest.mark.parametrize(("pattern", "key", "reference", "options"), FILES, ids=[row[0] for row in FILES])
def test_values(pattern, key, reference, options, data):
    for path in matches(data, pattern):
        expected, source = reference(path), ta.open(path, key=key)
        assert_array_equal(read_array(path, key)[0], expected, strict=True)
        assert_array_equal(source, expected[None] if len(source) == 1 else expected, strict=True)


@pytest.mark.parametrize("pattern", ["*/*.mp4", "*/*.gif"])
def test_video_frames(pattern, data):
    for path in matches(data, pattern):
        source = ta.open(path)
        with av.open(str(path)) as container:
            frames = container.decode(video=0)
            some = [
                frame.to_ndarray(format="rgb24") if k % 29 == 0 else None for k, frame in enumerate(frames)
            ]
        assert len(source) == len(some)
        for index in range(0, len(source), 29)[::-3]:
            assert_array_equal(source.read(index, index + 1)[0], some[index])


@pytest.mark.filterwarnings("ignore:.*never observed")  # Some longitudes are all land.
@pytest.mark.parametrize(
    ("pattern", "key", "_", "options"), FILES + OTHERS, ids=[r[0] for r in FILES + OTHERS]
)
def test_fit(pattern, key, _, options, data, run, tmp_path):
    for path in matches(data, pattern):
        chosen = ["--key", key] if key else []
        result = run("fit", path, *chosen, *options.split(), "--epochs", 1, "-o", tmp_path / "m.npz")
        assert result.code == 0, result.err
        assert 0 < ta.load(tmp_path / "m.npz").explained_ <= 1
