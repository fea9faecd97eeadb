"""Model files: a JSON header and arrays in one `.npz`, with no pickle."""

import json
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from tensoratoms.files import PathLike, replacing

FORMAT = "tensoratoms"
VERSION = 1
_ARRAY, _TUPLE = "__array__", "__tuple__"


def write(path: PathLike, kind: str, content: dict[str, Any]) -> None:
    """Save a tree of dicts, lists, tuples, scalars and arrays, atomically. `kind` names its class."""
    arrays: dict[str, Any] = {}

    def flatten(node: Any, name: str) -> Any:
        if isinstance(node, np.ndarray):
            while name in arrays or name in ("header", "file", "allow_pickle"):
                name += "_"
            arrays[name] = np.array(node.tolist(), str) if node.dtype.kind in "OT" else node
            return {_ARRAY: name}
        if isinstance(node, dict):
            return {key: flatten(value, f"{name}.{key}".lstrip(".")) for key, value in node.items()}
        if isinstance(node, list | tuple):
            items = [flatten(value, f"{name}.{index}") for index, value in enumerate(node)]
            return {_TUPLE: items} if isinstance(node, tuple) else items
        return node.item() if isinstance(node, np.generic) else node

    header = json.dumps({"format": FORMAT, "version": VERSION, "kind": kind, "content": flatten(content, "")})
    with replacing(path) as scratch, scratch.open("wb") as file:
        np.savez(file, header=np.frombuffer(header.encode(), np.uint8), **arrays)


def read(path: PathLike) -> tuple[str, dict[str, Any]]:
    """Return the `kind` and the content that `write` was given."""
    with Path(path).open("rb") as file:
        try:
            with np.lib.npyio.NpzFile(file) as arrays:
                header = json.loads(arrays["header"].tobytes())
                if header["format"] != FORMAT:
                    raise KeyError(FORMAT)
                if header["version"] <= VERSION:
                    return header["kind"], _rebuild(header["content"], arrays)
        except (
            zipfile.BadZipFile,
            zlib.error,
            EOFError,
            LookupError,
            MemoryError,
            OSError,
            RuntimeError,
            TypeError,
            ValueError,
        ) as error:
            raise ValueError(
                f"{path} is not a tensoratoms model file, or it is damaged. Copy it again, or fit a new one."
            ) from error
    raise ValueError(
        f"{path} has format version {header['version']}, and this tensoratoms reads up to {VERSION}. "
        "Upgrade tensoratoms."
    )


def is_archive(path: PathLike) -> bool:
    """Whether a file is meant to be a model, as opposed to an `.npz` of data."""
    if not zipfile.is_zipfile(path):
        return False
    with zipfile.ZipFile(path) as members:
        if "header.npy" not in members.namelist():
            return False
        with members.open("header.npy") as header:
            return f'"format": "{FORMAT}"'.encode() in header.read(256)


def _rebuild(node: Any, arrays: Any) -> Any:
    if isinstance(node, list):
        return [_rebuild(value, arrays) for value in node]
    if not isinstance(node, dict):
        return node
    if _ARRAY in node:
        return arrays[node[_ARRAY]]
    if _TUPLE in node:
        return tuple(_rebuild(node[_TUPLE], arrays))
    return {key: _rebuild(value, arrays) for key, value in node.items()}
