"""When pandas may parse a column of whole numbers. It would lose the zeros of 007 without a word."""

import re
from collections.abc import Sequence
from itertools import compress
from pathlib import Path

import numpy as np
import pandas as pd

from tensoratoms.io.cells import all_match

_BLOCK_BYTES = 1 << 18
_WHOLE = re.compile("-?[0-9]{1,15}")


def starts_whole(cells: Sequence[str], gaps: set[str]) -> bool:
    """Whether a column's first cells are whole numbers, gaps aside."""
    given = (cell for cell in cells if cell not in gaps)
    return bool(_WHOLE.fullmatch(next(given, ""))) and all_match(_WHOLE.pattern, list(given))


def has_plain_numbers(path: Path, encoding: str, separator: str, points: bool) -> bool:
    """Whether no word of a file is like 007 or, unless `points` are understood, like 1.234."""
    if not encoding.startswith("utf-8"):
        return False
    with path.open("rb") as file:
        while block := file.read(_BLOCK_BYTES) + file.readline(_BLOCK_BYTES):
            if not block.endswith(b"\n") and file.peek(1):
                return False
            text = np.frombuffer(b"\n" + block + b"\n\n", np.uint8)
            before, first, second, after = text[:-3], text[1:-2], text[2:-1], text[3:]
            digit = (second >= ord("0")) & (second <= ord("9"))
            # Line ends, spaces and the quote come first in ASCII.
            starts = (before <= ord('"')) | (before == ord(separator))
            in_date = (after == ord(":")) | ((after >= ord("-")) & (after <= ord("/")))
            if (digit & starts & (first == ord("0")) & ~in_date).any():
                return False
            if not points and b"." in block and (digit & (first == ord("."))).any():
                return False
    return True


def has_long_identifiers(columns: pd.DataFrame) -> bool:
    """Whether a number has 16 digits or more."""
    return bool((np.abs(columns.to_numpy(float)) >= 1e15).any())


def without_empty_rows(frame: pd.DataFrame, whole: list[int]) -> pd.DataFrame:
    """Empty rows turn the `whole` columns into floats. Drop them, and turn those back."""
    if not whole or not frame[whole[0]].hasnans or (filled := frame.notna().any(axis=1)).all():
        return frame
    frame = frame[filled]
    values = frame[whole].to_numpy(float)
    return frame.astype(dict.fromkeys(compress(whole, (values == values.round()).all(axis=0)), np.int64))
