"""Finding files, choosing an array in them, and joining them."""

import numpy as np
import PIL.Image
import psutil
import pytest
import scipy.io
from numpy.testing import assert_array_equal

import tensoratoms as ta

T = np.random.default_rng(0).random((200, 12, 10, 8)).astype(np.float32)


def test_files_join_in_natural_order(tmp_path):
    for name, part in zip([1, 2, 10, 11], np.split(T, [3, 53, 54]), strict=True):
        np.save(tmp_path / f"{name}.npy", part)
    (tmp_path / "notes.txt").write_text("not data")
    (tmp_path / "._1.npy").write_text("left by a file manager")
    for given in (tmp_path, str(tmp_path / "*.npy")):
        joined = ta.open(given)
        assert_array_equal(joined, T)
        assert_array_equal(joined.take(np.array([199, 2, 53, 3])), T[[199, 2, 53, 3]])
    assert_array_equal(ta.open([tmp_path / "10.npy", tmp_path / "1.npy"]), T[[53, 0, 1, 2]])


def test_each_file_as_one_sample_and_few_files_open(tmp_path):
    for index, sample in enumerate(T):
        np.save(tmp_path / f"trial{index}.npy", sample)
    before = len(psutil.Process().open_files())
    trials = ta.open(tmp_path, sample_axis="file")
    assert_array_equal(trials, T)
    assert trials.axes[0].labels[10] == "trial10.npy"
    assert len(psutil.Process().open_files()) <= before + 2


def test_a_shuffled_pass_loads_each_matlab_file_once(tmp_path):
    for index in range(2):
        scipy.io.savemat(
            tmp_path / f"{index}.mat", {"x": np.ones((30, 1 << 18), np.uint8)}, do_compression=True
        )
    assert ta.open(tmp_path).chunk_starts().tolist() == [0, 30]


def test_a_name_with_brackets_is_not_a_pattern(tmp_path):
    np.save(tmp_path / "run[1].npy", T[:2])
    np.save(tmp_path / "run1.npy", T[2:5])
    assert len(ta.open(tmp_path / "run[1].npy")) == 2


def test_files_of_different_types_join_without_loss(tmp_path):
    np.save(tmp_path / "1.npy", np.array([[200]], np.uint8))
    np.save(tmp_path / "2.npy", np.array([[-0.5]], np.float32))
    assert_array_equal(ta.open(tmp_path), [[200], [-0.5]])


def test_pictures_of_different_sizes_give_patches_but_no_frames(tmp_path):
    pictures = [np.arange(side * side, dtype=np.uint8).reshape(side, side) for side in (6, 9)]
    for picture in pictures:
        PIL.Image.fromarray(picture).save(tmp_path / f"{len(picture)}.png")
    with pytest.raises(ValueError, match=r"9\.png have shape \(9, 9\).*6\.png have \(6, 6\)"):
        ta.open(tmp_path)
    expected = np.concatenate([ta.patches(picture, (4, 4)) for picture in pictures])
    assert_array_equal(ta.open(tmp_path, patch=(4, 4)), expected)
    assert len(ta.open(tmp_path, patch=(4, 4), n_patches=10, standardize=True)) == 10


def test_several_sample_axes(tmp_path):
    np.save(tmp_path / "cube.npy", T[:5])
    pixels = ta.open(tmp_path / "cube.npy", sample_axis=(2, 0))
    expected = T[:5].transpose(2, 0, 1, 3).reshape(50, 12, 8)
    assert_array_equal(pixels, expected)
    assert_array_equal(pixels.read(7, 23), expected[7:23])


def test_a_key_is_needed_only_when_no_array_stands_out(tmp_path):
    np.savez(tmp_path / "one.npz", movie=T[:3], times=np.arange(3))
    np.savez(tmp_path / "two.npz", red=T[:3], green=T[3:5])
    assert_array_equal(ta.open(tmp_path / "one.npz"), T[:3])
    assert_array_equal(ta.open(tmp_path / "two.npz", key="green"), T[3:5])
    with pytest.raises(ValueError, match=r"red \(3, 12, 10, 8\), green .*--key"):
        ta.open(tmp_path / "two.npz")
    with pytest.raises(ValueError, match=r"no numeric array 'blue'.*red"):
        ta.open(tmp_path / "two.npz", key="blue")


def test_a_long_table(tmp_path):
    (tmp_path / "t.csv").write_text("day,site,rain\n2020-01-01,a,1\n2020-01-01,b,-99\n2020-01-02,a,3\n")
    table = ta.open(tmp_path / "t.csv", index=["day", "site"], missing=["-99"])
    assert_array_equal(table, [[1, np.nan], [3, np.nan]])


@pytest.mark.parametrize(
    ("name", "options", "error", "message"),
    [
        ("absent.npy", {}, FileNotFoundError, "absent.npy"),
        ("*.h5", {}, FileNotFoundError, "No file matches"),
        ("", {}, ValueError, "mixes .npy, .png"),
        ("a.xyz", {}, ValueError, "Cannot tell the format"),
        ("a.npy", {"key": "x"}, ValueError, "holds one array"),
        ("a.npy", {"sample_axis": 4}, ValueError, "no sample axis 4"),
        ("a.npy", {"sample_axis": (0, 0)}, ValueError, "must differ"),
        ("a.npy", {"index": ["day"]}, ValueError, "It is for tables"),
        ("a.npy", {"gray": True}, TypeError, "gray"),
    ],
)
def test_mistakes(name, options, error, message, tmp_path):
    np.save(tmp_path / "a.npy", T[:2])
    (tmp_path / "a.xyz").touch()
    (tmp_path / "a.png").touch()
    with pytest.raises(error, match=message):
        ta.open(tmp_path / name, **options)
