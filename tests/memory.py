"""Measuring memory so that the result does not depend on how threads happen to interleave."""

import gc
import tracemalloc
from concurrent.futures import Executor, Future
from unittest.mock import patch

from tensoratoms.kernels.threads import using_threads
from tensoratoms.sources import feed


class InstantReader(Executor):
    """A reader that is always as far ahead as it may be, which holds the most memory."""

    def __init__(self, *arguments, **options):
        pass

    def submit(self, function, *arguments):
        future = Future()
        future.set_result(function(*arguments))
        return future


def peak_bytes(function, rehearsal=None):
    """The most memory that a call holds. A rehearsal, by default the same call, does the compiling."""
    with using_threads(1), patch.object(feed, "ThreadPoolExecutor", InstantReader):
        (rehearsal or function)()
        gc.collect()
        tracemalloc.start()
        try:
            function()
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
