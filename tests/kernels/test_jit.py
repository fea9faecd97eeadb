"""A compile cache that is damaged, read-only or raced costs time, and never a result."""

import importlib.util
import os
import subprocess
import sys
from pathlib import Path

import numba
import numpy as np
import pytest

from tensoratoms.kernels import jit

MODULE = """
from tensoratoms.kernels.jit import kernel

@kernel
def scaled(value):
    return {factor} * value if value == value else -1.0
"""


@pytest.fixture
def source(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    path = tmp_path / "tiny.py"
    path.write_text(MODULE.format(factor=2))
    return path


def run_afresh(source):
    """Import the module as a new process would. Returns its result, and whether that came from the cache."""
    jit._source_digest.cache_clear()
    module = importlib.util.module_from_spec(importlib.util.spec_from_file_location("tiny", source))
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(sys.modules, "tiny", module)
        exec(compile(source.read_text(), source, "exec"), vars(module))
        assert module.scaled(np.nan) == -1, "fast math must keep the tests for NaN"
        return module.scaled(21.0), bool(module.scaled.stats.cache_hits)


def entries(source):
    return [path for path in (source.parent / "cache").rglob("*") if path.is_file()]


def test_the_second_run_compiles_nothing(source):
    assert [run_afresh(source), run_afresh(source)] == [(42, False), (42, True)]


def test_an_edit_that_keeps_size_and_time_is_seen(source):
    run_afresh(source)
    before = source.stat()
    source.write_text(MODULE.format(factor=3))
    os.utime(source, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert run_afresh(source) == (63, False)


def test_an_edit_of_a_callee_in_another_file_is_seen(source, monkeypatch):
    monkeypatch.setattr(jit, "_PACKAGE", source.parent)
    callee = source.parent / "kernels" / "jit.py"
    callee.parent.mkdir()
    callee.write_text("first")
    run_afresh(source)
    callee.write_text("second")
    assert [run_afresh(source), run_afresh(source)] == [(42, False), (42, True)]


@pytest.mark.parametrize(
    "damage",
    [lambda _: b"", lambda data: data[: len(data) // 2], lambda data: data[:999] + bytes(64) + data[1063:]],
    ids=["empty", "cut off", "overwritten"],
)
def test_a_damaged_entry_is_compiled_again_and_mended(source, damage):
    run_afresh(source)
    for path in entries(source):
        path.write_bytes(damage(path.read_bytes()))
    assert [run_afresh(source), run_afresh(source)] == [(42, False), (42, True)]


def refuse(*arguments, **options):
    raise PermissionError(13, "Read-only file system")


def test_no_folder_is_writable(source, monkeypatch):
    # File modes would not stop root.
    monkeypatch.setattr(os, "makedirs", refuse)
    assert run_afresh(source) == (42, False)
    assert not entries(source)


def test_the_folder_turns_read_only_after_the_import(source, monkeypatch):
    run_afresh(source)
    source.write_text(MODULE.format(factor=3))
    decorate = jit.kernel

    def decorate_then_lock(function):
        compiled = decorate(function)
        monkeypatch.setattr(os, "makedirs", refuse)
        return compiled

    monkeypatch.setattr(jit, "kernel", decorate_then_lock)
    assert run_afresh(source) == (63, False)


def test_a_full_disk_leaves_no_scraps(source, monkeypatch):
    def fill(path, data):
        path.touch()
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", fill)
    assert run_afresh(source) == (42, False)
    assert not entries(source)


def test_first_runs_may_race(source):
    script = "import tiny; print(flush=True); input(); assert tiny.scaled(21.0) == tiny.scaled(21) == 42"
    options = {"cwd": source.parent, "stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    environment = os.environ | {"NUMBA_CACHE_DIR": str(source.parent / "cache")}
    with (
        subprocess.Popen([sys.executable, "-c", script], env=environment, **options) as first,
        subprocess.Popen([sys.executable, "-c", script], env=environment, **options) as second,
    ):
        for process in first, second:
            process.stdout.readline()
        for process in first, second:
            process.stdin.write(b"\n")
            process.stdin.close()
    assert first.returncode == second.returncode == 0
    assert run_afresh(source) == (42, True)
