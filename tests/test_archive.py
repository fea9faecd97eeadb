import errno
import json
import os
import stat

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import tensoratoms as ta
from tensoratoms import archive

CONTENT = {"factors": [np.arange(6.0).reshape(3, 2)], "shape": (3,), "name": "é"}
_types = st.sampled_from(["?", "u1", ">i2", "f4", "f8", "U3", "M8[s]"])
_leaves = st.none() | st.booleans() | st.integers() | st.floats() | st.text() | arrays(_types, (2, 1))
_keys = st.text("ab.", max_size=3)
trees = st.recursive(
    _leaves, lambda node: st.lists(node) | st.tuples(node, node) | st.dictionaries(_keys, node)
)


@pytest.fixture
def path(tmp_path):
    archive.write(tmp_path / "model.npz", "Kind", CONTENT)
    return tmp_path / "model.npz"


def described(node):
    """A tree that compares by types and bits."""
    if isinstance(node, np.ndarray):
        return node.dtype.str, node.shape, node.tobytes()
    if isinstance(node, dict):
        return {key: described(value) for key, value in node.items()}
    return type(node)(map(described, node)) if isinstance(node, list | tuple) else repr(node)


@given(content=st.dictionaries(_keys, trees, max_size=4))
@example(content={"a.b": np.ones(1), "a": {"b": np.zeros(1)}})
@example(content={"header": np.ones(1), "file": np.zeros(1)})
def test_a_tree_comes_back_as_it_was(path, content):
    archive.write(path, "Kind", content)
    assert described(archive.read(path)) == described(("Kind", content))


@pytest.mark.parametrize("dtype", [object, np.dtypes.StringDType()], ids=["object", "StringDType"])
def test_texts_need_no_pickle(path, dtype):
    archive.write(path, "Kind", {"labels": np.array(["007", "दिल्ली"], dtype)})
    assert archive.read(path)[1]["labels"].tolist() == ["007", "दिल्ली"]


def test_a_cut_or_a_changed_byte_anywhere_is_refused_or_harmless(path):
    whole = path.read_bytes()
    for at in range(0, len(whole), 3):
        for damaged in whole[:at], whole[:at] + bytes([whole[at] ^ 0x11]) + whole[at + 1 :]:
            path.write_bytes(damaged)
            try:
                result = archive.read(path)
            except ValueError as error:
                assert f"{path} is not a tensoratoms model file, or it is damaged" in str(error)
            else:
                assert described(result) == described(("Kind", CONTENT))


def test_other_files_are_not_models(path, tmp_path):
    np.savez(tmp_path / "data.npz", header=np.ones(3))
    np.save(tmp_path / "data.npy", np.ones(3))
    assert archive.is_archive(path)
    for other in tmp_path / "data.npz", tmp_path / "data.npy":
        assert not archive.is_archive(other)
        with pytest.raises(ValueError, match="not a tensoratoms model"):
            ta.load(other)
    with pytest.raises(FileNotFoundError):
        ta.load(tmp_path / "absent.npz")


def test_a_pickled_array_is_never_loaded(path, tmp_path):
    class Marker:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "unpickled"),)

    with np.load(path) as members:
        changed = {name: members[name] if name == "header" else np.array([Marker()]) for name in members}
    np.savez(path, **changed)
    with pytest.raises(ValueError, match="damaged"):
        archive.read(path)
    assert not (tmp_path / "unpickled").exists()


def test_a_newer_version_or_an_unknown_kind_asks_for_an_upgrade(path):
    with pytest.raises(ValueError, match=r"'Kind'.*Upgrade"):
        ta.load(path)
    header = json.dumps({"format": "tensoratoms", "version": archive.VERSION + 1})
    np.savez(path, header=np.frombuffer(header.encode(), np.uint8))
    with pytest.raises(ValueError, match=f"version {archive.VERSION + 1}.*Upgrade"):
        ta.load(path)


@pytest.mark.parametrize(
    "error", [OSError(errno.ENOSPC, "No space left on device"), KeyboardInterrupt()], ids=repr
)
def test_a_failed_write_leaves_the_old_file_and_nothing_else(path, monkeypatch, error):
    def fail(file, *arguments, **options):
        file.write(b"half")
        raise error

    before = path.read_bytes()
    monkeypatch.setattr(np.lib.format, "write_array", fail)
    with pytest.raises(type(error)):
        archive.write(path, "Other", CONTENT)
    assert path.read_bytes() == before and list(path.parent.iterdir()) == [path]


@pytest.mark.skipif(os.name != "posix", reason="needs links and file modes")
def test_a_write_keeps_the_name_a_link_and_the_mode(path, tmp_path):
    path.chmod(0o600)
    (link := tmp_path / "latest").symlink_to(path)
    archive.write(link, "Other", {})
    assert link.is_symlink() and archive.read(path)[0] == "Other"
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


def test_a_path_that_cannot_be_written_is_named(tmp_path):
    with pytest.raises(OSError, match=r"absent.* does not exist"):
        archive.write(tmp_path / "absent" / "model.npz", "Kind", {})
    with pytest.raises(OSError, match="folder"):
        archive.write(tmp_path, "Kind", {})
