"""Fits from files: memory against size, reading beside computing, and the time to start."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

import tensoratoms as ta
from benchmarks.race import Result, race, timed
from tensoratoms.io.writing import write_pieces
from tensoratoms.kernels.threads import thread_count, using_threads

FRAME = (256, 256)
FRAME_BYTES = 2 * FRAME[0] * FRAME[1]
COMMAND = (sys.executable, "-m", "tensoratoms")

# Linux's own high-water mark counts mapped pages and, unlike `ru_maxrss`, nothing of the parent process.
MEASURED = """
import sys
from tensoratoms.cli import main
try:
    main(sys.argv[1:])
finally:
    print(next(line for line in open("/proc/self/status") if line.startswith("VmHWM")).split()[1])
"""


def movie(n_frames: int) -> Iterator[np.ndarray]:
    """Pieces of a noisy 16-bit movie of 20 blobs that flicker."""
    generator = np.random.default_rng(0)
    rows, columns = (np.exp(-((np.arange(n) - generator.uniform(0, n, (20, 1))) ** 2) / 400) for n in FRAME)
    blobs = (rows[:, :, None] * columns[:, None, :]).reshape(20, -1).astype(np.float32)
    noise = generator.integers(32, size=(100, *FRAME), dtype=np.uint16)
    for start in range(0, n_frames, len(noise)):
        count = min(len(noise), n_frames - start)
        clean = generator.exponential(300, (count, 20)).astype(np.float32) @ blobs
        yield clean.reshape(count, *FRAME).astype(np.uint16) + np.roll(noise[:count], start, axis=2)


def save_movie(path: Path, n_frames: int, compression: str | None = None) -> None:
    import h5py
    import tifffile

    shape = (n_frames, *FRAME)
    if path.suffix == ".h5":
        with h5py.File(path, "w") as file:
            dataset = file.create_dataset("movie", shape, "u2", chunks=(20, 64, 64), compression=compression)
            for index, piece in enumerate(movie(n_frames)):
                dataset[100 * index : 100 * index + len(piece)] = piece
    elif compression:
        frames = (frame for piece in movie(n_frames) for frame in piece)
        tifffile.imwrite(path, frames, shape=shape, dtype="u2", compression=compression, bigtiff=True)
    else:
        write_pieces(path, movie(n_frames), shape)


def peak_megabytes(*arguments: object) -> float:
    finished = subprocess.run(
        [sys.executable, "-c", MEASURED, *map(str, arguments)], capture_output=True, text=True, check=True
    )
    return int(finished.stdout.split()[-1]) * 1024 / 1e6


@race("file-memory")
def memory(data: Path, gigabytes: tuple[float, float] = (1, 10)) -> Iterator[Result]:
    """One pass over each file, which is written to the temporary folder (set TMPDIR to choose it)."""
    models = {"CP": ("--cp", 20), "Tucker": ("--tucker", "20,20")}
    for suffix in (".npy", ".h5"):
        peaks = {}
        with tempfile.TemporaryDirectory() as folder:
            path, output = Path(folder, f"movie{suffix}"), Path(folder, "model.npz")
            for size in (0.3, *gigabytes):  # The first run compiles, which takes memory of its own.
                save_movie(path, int(size * 1e9 / FRAME_BYTES))
                for name, options in models.items():
                    peaks[name, size] = peak_megabytes("fit", path, *options, "--epochs", 1, "-o", output)
        for name in models:
            small, large = (peaks[name, size] for size in gigabytes)
            yield Result(
                f"peak memory, {name} from {gigabytes[1]} GB of {suffix}",
                f"the same from {gigabytes[0]} GB",
                our_quality=f"{large:.0f} MB",
                peer_quality=f"{small:.0f} MB",
                note=f"{large / small:.2f} times as much",
            )


def _read(open_source: partial) -> None:
    for _ in open_source().batches():
        pass


def _one_pass(open_data: partial) -> None:
    ta.OnlineCP(rank=20, max_epochs=1, random_state=0).fit(open_data())


@race("file-overlap")
def overlap(data: Path, n_frames: int = 8000) -> Iterator[Result]:
    """One pass of CP from a file, against the longer of reading it alone and fitting it in memory.

    With all threads, reading and computing compete for the cores. With one, the reader has a core of its own.
    """
    cases = [
        ("a.npy", None),
        ("a.tif", None),
        ("a.tif", "zlib"),
        ("a.h5", None),
        ("a.h5", "gzip"),
        (None, None),
    ]
    for name, compression in cases:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, name) if name else data / "brain" / "mouse_brain_activity.mp4"
            if name:
                save_movie(path, n_frames, compression)
            source = partial(ta.open, path, grey=not name)
            for threads in (thread_count(), 1):
                with using_threads(threads):
                    case = f"one pass from {path.suffix}{f' ({compression})' if compression else ''}"
                    yield _overlap(f"{case}, n_jobs={threads}", source)


def _overlap(case: str, source: partial) -> Result:
    reading, _ = timed(partial(_read, source))
    computing, _ = timed(partial(_one_pass, partial(np.asarray, np.asarray(source()))))
    fitting, _ = timed(partial(_one_pass, source))
    longer = max(reading, computing)
    note = f"{fitting / longer:.2f} times as long; read {reading:.2f} s, compute {computing:.2f} s"
    return Result(case, "the longer of reading and computing", fitting, longer, note=note)


@race("start-up")
def start_up(data: Path) -> Iterator[Result]:
    with tempfile.TemporaryDirectory() as folder:

        def run(*command: str, **environment: str) -> None:
            subprocess.run(command, cwd=folder, env=os.environ | environment, capture_output=True, check=True)

        def first_demo() -> None:
            run(*COMMAND, "demo", NUMBA_CACHE_DIR=tempfile.mkdtemp(dir=folder))

        np.save(Path(folder, "tiny.npy"), np.random.default_rng(0).random((50, 6, 5), np.float32))
        yardstick, _ = timed(partial(run, sys.executable, "-c", "import sklearn.decomposition"))
        for case, call, warm in [
            ("--help", partial(run, *COMMAND, "--help"), True),
            ("fit of a tiny file", partial(run, *COMMAND, "fit", "tiny.npy", "--tucker", "3"), True),
            ("the first demo, which compiles", first_demo, False),
        ]:
            seconds, _ = timed(call, warm)
            note = f"{seconds / yardstick:.2f} times as long"
            yield Result(case, "import sklearn.decomposition", seconds, yardstick, note=note)
