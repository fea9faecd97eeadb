"""Decoding pages, chunks or files on the pool, where they are large enough to gain."""

from collections.abc import Callable, Sequence

from tensoratoms.kernels.threads import Item, parallel_map

# Decoding less than this is mostly Python, so threads would only wait for each other.
WORTH_A_TASK_BYTES = 16 << 10


def decode_each(decode: Callable[[Item], None], items: Sequence[Item], item_bytes: int) -> None:
    """Call `decode` on every item, in any order and from any thread."""
    if item_bytes >= WORTH_A_TASK_BYTES:
        parallel_map(decode, items)
    else:
        for item in items:
            decode(item)
