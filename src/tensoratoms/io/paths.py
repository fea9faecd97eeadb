"""From what a user types, a path, a folder, a pattern or several, to files in natural order."""

import errno
import glob
import os
import re
from collections.abc import Sequence
from pathlib import Path

from tensoratoms import archive
from tensoratoms.files import PathLike
from tensoratoms.io.readers import READERS, format_of

Paths = PathLike | Sequence[PathLike]
PARQUET = (".parquet", ".pq")
JSON_LINES = (".jsonl", ".ndjson")
TABLES = (".csv", ".tsv", ".txt", *JSON_LINES, *PARQUET)


def find_files(paths: Paths) -> list[Path]:
    """The files that `paths` stands for. A list keeps its order; folders and patterns give natural order."""
    names = [paths] if isinstance(paths, str | os.PathLike) else paths
    return [file for name in names for file in _expanded(Path(name))]


def natural_key(text: str) -> tuple[list[int | str], str]:
    """A key that sorts numbers by their value, so that 2 comes before 10."""
    parts = re.split("([0-9]{1,18})", text)
    return [int(part) if place % 2 else part.casefold() for place, part in enumerate(parts)], text


def natural_order(paths: Sequence[Path]) -> list[Path]:
    return sorted(paths, key=lambda path: natural_key(str(path)))


def _expanded(path: Path) -> list[Path]:
    path = path.expanduser() if path.parts[:1] == ("~",) else path
    if path.is_dir() and format_of(path) is None:
        return _folder(path)
    if path.exists():
        return [path]
    if glob.escape(str(path)) == str(path):
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), str(path))
    # Unlike Path.glob, this takes absolute patterns and leaves out hidden files.
    matches = [Path(match) for match in glob.glob(str(path), recursive=True)]  # noqa: PTH207
    if files := [match for match in matches if match.is_file() or format_of(match)]:
        return natural_order(_without_models(files) or files)
    raise FileNotFoundError(f"No file matches {path}. Check the folder and the suffix.")


def _without_models(files: list[Path]) -> list[Path]:
    """A model or a checkpoint that was saved among the data is no part of it."""
    return [path for path in files if path.suffix != ".npz" or not archive.is_archive(path)]


def _folder(folder: Path) -> list[Path]:
    """The arrays in a folder. Notes, tables and hidden files beside them are passed over."""
    files = [path for path in folder.iterdir() if path.suffix.lower() in READERS and path.name[0] != "."]
    files = _without_models(files)
    if not files:
        raise FileNotFoundError(f"The folder {folder} holds no array, image or video. Name the files.")
    if len({READERS[path.suffix.lower()] for path in files}) > 1:
        suffixes = sorted({path.suffix for path in files})
        raise ValueError(
            f"The folder {folder} mixes {', '.join(suffixes)} files. "
            f"Choose with a pattern, such as '{folder / ('*' + suffixes[0])}'."
        )
    return natural_order(files)
