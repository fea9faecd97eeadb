"""Choosing a rank: held-out trials, diagnostics of the fits, and the suggestion that follows from them."""

from tensoratoms.tasks.select.selection import (
    MIN_CONSISTENCY,
    MIN_STABILITY,
    RankSelection,
    select_rank,
    spelled,
)

__all__ = ["MIN_CONSISTENCY", "MIN_STABILITY", "RankSelection", "select_rank", "spelled"]
