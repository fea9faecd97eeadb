"""Reporting the share of a job that is done."""

from collections.abc import Callable

Progress = Callable[[float], object]


def silent(fraction: float) -> None:
    """The progress report that nobody reads."""


def share_of(progress: Progress, part: int, parts: int) -> Progress:
    """The report for one of several equal parts of a job."""
    return lambda fraction: progress((part + fraction) / parts)
