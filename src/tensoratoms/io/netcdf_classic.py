"""The length that a classic NetCDF file must have. Its library reads past the end without a word."""

from math import prod
from pathlib import Path
from typing import BinaryIO

from tensoratoms.io.stored import check_length, damaged

# The bytes of a count and of an offset, in the classic, 64-bit offset and 64-bit data formats.
_WIDTHS = {b"CDF\x01": (4, 4), b"CDF\x02": (4, 8), b"CDF\x05": (8, 8)}
_TYPE_BYTES = {1: 1, 2: 1, 3: 2, 4: 4, 5: 4, 6: 8, 7: 1, 8: 2, 9: 4, 10: 8, 11: 8}


def check_complete(path: Path) -> None:
    """Refuse a classic file that ends before its last value. Any other file passes."""
    with path.open("rb") as file:
        if widths := _WIDTHS.get(file.read(4)):
            check_length(path, _Header(path, file, *widths).end_of_values())


class _Header:
    """Walks through the header, since no library tells where a variable begins."""

    def __init__(self, path: Path, file: BinaryIO, count_bytes: int, offset_bytes: int) -> None:
        self.path, self.file, self.count_bytes, self.offset_bytes = path, file, count_bytes, offset_bytes

    def end_of_values(self) -> int:
        records = self._count()
        lengths = [self._dimension() for _ in self._list()]
        self._skip_attributes()
        variables = [self._variable(lengths) for _ in self._list()]
        # A record holds a slice of each variable on the unlimited dimension, padded if there are several.
        slices = [size for _, size, by_record in variables if by_record]
        record_bytes = sum(map(_padded, slices)) if len(slices) > 1 else sum(slices)
        ends = [
            begin + size + by_record * (records - 1) * record_bytes
            for begin, size, by_record in variables
            if records or not by_record
        ]
        return max(ends, default=0)

    def _dimension(self) -> int:
        self._skip_name()
        return self._count()

    def _variable(self, lengths: list[int]) -> tuple[int, int, bool]:
        """Where it begins, its bytes (in one record), and whether it lies on the unlimited dimension."""
        self._skip_name()
        shape = [lengths[self._count()] for _ in range(min(self._count(), 1024))]  # The library's limit.
        self._skip_attributes()
        size = _TYPE_BYTES[self._number(4)] * prod(filter(None, shape))
        self._count()  # The size as stored, which overflows for a large variable.
        return self._number(self.offset_bytes), size, 0 in shape

    def _skip_attributes(self) -> None:
        for _ in self._list():
            self._skip_name()
            self.file.seek(_padded(_TYPE_BYTES[self._number(4)] * self._count()), 1)

    def _skip_name(self) -> None:
        if not (length := self._count()):
            raise damaged(self.path, "its header has an empty name")
        self.file.seek(_padded(length), 1)

    def _list(self) -> range:
        self._number(4)  # The tag that says what is listed.
        return range(self._count())

    def _count(self) -> int:
        return self._number(self.count_bytes)

    def _number(self, width: int) -> int:
        if len(raw := self.file.read(width)) < width:
            raise damaged(self.path, "it ends within its header")
        return int.from_bytes(raw)


def _padded(size: int) -> int:
    return size + -size % 4
