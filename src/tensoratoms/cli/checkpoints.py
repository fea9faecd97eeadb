"""Saving a fit as it runs and when it is interrupted, so that it can go on."""

import glob
import hashlib
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

_SUFFIX = ".checkpoint.npz"


class Checkpoints:
    """The checkpoint of one fit. It lies beside the output, which stays as it was until the fit is complete.

    Its name holds a digest of the settings and the data, so no other fit resumes from it or replaces it.
    """

    def __init__(self, output: Path, estimator: Any, source: Any, files: list[Path], seconds: float) -> None:
        from tensoratoms.sources.preprocess import describe

        settings = {name: value for name, value in estimator.get_params().items() if name != "n_jobs"}
        steps = [describe(step) for step in source.preprocessing]
        facts = type(estimator).__name__, settings, steps, source.shape, [file.name for file in files]
        first = source.samples.values[:4096] if hasattr(source, "nnz") else source.read(0, 1)
        digest = hashlib.sha256(repr(facts).encode() + first.tobytes()).hexdigest()[:8]
        self.output, self.path = output, output.with_name(f"{output.stem}.{digest}{_SUFFIX}")
        self.seconds, self.saved_at = seconds, time.monotonic()
        self.signal: int | None = None
        self.stopped = False

    def found(self, resume: bool) -> bool:
        """Whether to go on from the checkpoint. A request that would throw work away is refused."""
        if self.path.exists() and not resume:
            raise ValueError(
                f"This fit was interrupted, and {self.path} holds its progress. "
                "Add --resume to go on, or delete that file to start again."
            )
        if resume and not self.path.exists():
            for other in self.path.parent.glob(f"{glob.escape(self.output.stem)}.{'?' * 8}{_SUFFIX}"):
                raise ValueError(
                    f"{other} is of a fit with other options or data. Repeat that command with --resume "
                    f"(`tensoratoms info {other}` shows its settings), or leave out --resume to start anew."
                )
            if self.output.exists():
                raise ValueError(
                    f"There is no checkpoint to resume, and {self.output} is a finished fit. "
                    "Leave out --resume to replace it."
                )
        return self.path.exists()

    def after_step(self, model: Any) -> bool:
        """Save if that is due, and say whether to stop."""
        self.stopped = self.signal is not None
        if self.stopped or time.monotonic() - self.saved_at >= self.seconds:
            model.save(self.path)
            self.saved_at = time.monotonic()
        return self.stopped

    @contextmanager
    def catching_signals(self) -> Iterator[None]:
        """Ctrl-C or a scheduler's SIGTERM ends the fit after its step. A second one ends it at once."""

        def note(number: int, _: Any) -> None:
            if self.signal is not None:
                raise KeyboardInterrupt
            self.signal = number

        caught = (
            (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
        )
        earlier = {number: signal.signal(number, note) for number in caught}
        try:
            yield
        finally:
            for number, handler in earlier.items():
                signal.signal(number, handler)
