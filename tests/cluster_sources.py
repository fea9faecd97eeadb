"""Sources for the cluster tests. They are in a module of their own so that workers can import them."""

import os
import signal
from pathlib import Path

import numpy as np

from tensoratoms.sources.base import Source


class Watched(Source):
    """A .npy file that refuses to be read by the process that made it, and logs who read which samples.

    The first worker to read the sample `fatal` after `arm()` kills itself, in the middle of its task.
    """

    def __init__(self, path, chunk=50, fatal=None):
        array = np.load(path, mmap_mode="r")
        super().__init__(array.shape, array.dtype)
        self.path, self.chunk, self.fatal, self.driver = Path(path), chunk, fatal, os.getpid()
        self.trigger = self.path.with_suffix(".armed")

    def arm(self):
        self.trigger.touch()

    def chunk_starts(self):
        return np.arange(0, len(self), self.chunk)

    def read(self, start, stop):
        assert os.getpid() != self.driver, "the driver read samples"
        if self.fatal is not None and start <= self.fatal < stop and self.trigger.exists():
            self.trigger.unlink()
            os.kill(os.getpid(), signal.SIGKILL)
        with self.path.with_suffix(f".{os.getpid()}.log").open("a") as log:
            log.write(f"{start} {stop}\n")
        return np.array(np.load(self.path, mmap_mode="r")[start:stop])

    def reads(self):
        """For each process, the samples that it read."""
        logs = self.path.parent.glob(f"{self.path.stem}.*.log")
        return [np.concatenate([np.arange(*run) for run in np.loadtxt(log, int, ndmin=2)]) for log in logs]
