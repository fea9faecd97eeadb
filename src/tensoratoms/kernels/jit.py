"""The one decorator that compiles a kernel, and a disk cache that can cost time but never a result."""

import hashlib
import pickle
import re
import secrets
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache
from numba.extending import register_jitable

# `fastmath=True` would also assume away NaN, which marks missing values.
_FAST_MATH = {"reassoc", "contract", "nsz"}
_PACKAGE = Path(__file__).parents[1]
_IMPORT = re.compile(r"^from tensoratoms\.([\w.]+) import (\w+)?", re.MULTILINE)


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function that Python calls: lazily, without the GIL, and cached on disk."""
    compiled = numba.njit(
        function, nogil=True, fastmath=_FAST_MATH, error_model="numpy", no_cfunc_wrapper=True
    )
    with suppress(RuntimeError):  # No folder is writable: compile in every run.
        compiled._cache = _CheckedCache(function)
    return compiled


def inner(function: Callable[..., Any]) -> Any:
    """Compile a function for kernels to call, as part of which it is cached. Python calls it uncompiled.

    Under `njit`, it would compile anew for every constant that a caller passes.
    """
    return register_jitable(fastmath=_FAST_MATH, error_model="numpy")(function)


@cache
def _source_digest(path: Path) -> str:
    """A digest of a file and of all that it imports from the package, since callees are compiled in."""
    text = path.read_text(encoding="utf-8")
    digest = hashlib.sha256(text.encode())
    for module, name in _IMPORT.findall(text):
        home = _PACKAGE.joinpath(*module.split("."))
        for imported in (home.with_suffix(".py"), home / f"{name}.py"):
            if imported.is_file():
                digest.update(_source_digest(imported).encode())
    return digest.hexdigest()


class _CheckedCache(FunctionCache):
    """Numba's cache with one checksummed file per signature, in place of an index that runs race on."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file = _Entries(
            Path(self._cache_path), self._impl.filename_base, Path(function.__code__.co_filename)
        )

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError):
            super().save_overload(sig, data)

    def _index_key(self, sig: Any, codegen: Any) -> Any:
        return str(sig), codegen.magic_tuple(), numba.__version__


class _Entries:
    def __init__(self, folder: Path, stem: str, source: Path) -> None:
        self.folder, self.stem, self.source = folder, stem, source

    def _path(self, key: Any) -> Path:
        name = hashlib.sha256(repr((key, _source_digest(self.source))).encode()).hexdigest()[:20]
        return self.folder / f"{self.stem}.{name}.nbc"

    def load(self, key: Any) -> Any:
        with suppress(OSError):
            stored = self._path(key).read_bytes()
            if hashlib.sha256(stored[32:]).digest() == stored[:32]:
                return pickle.loads(stored[32:])
        return None

    def save(self, key: Any, data: Any) -> None:
        payload = numba.core.serialize.dumps(data)
        scratch = self.folder / f"{secrets.token_hex(8)}.tmp"
        try:
            scratch.write_bytes(hashlib.sha256(payload).digest() + payload)
            scratch.replace(self._path(key))
        finally:
            scratch.unlink(missing_ok=True)
