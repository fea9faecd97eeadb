"""What commands share: the progress bar and the guard on outputs."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from tensoratoms.files import PathLike


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[..., None]]:
    """Yield `show(fraction, note="")`, which draws on a terminal and is silent elsewhere."""
    if not sys.stderr.isatty():
        yield lambda fraction, note="": None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    note_column = TextColumn("{task.fields[note]}", markup=False)
    columns = TextColumn(label, markup=False), BarColumn(), TaskProgressColumn(), TimeElapsedColumn()
    with Progress(*columns, note_column, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task(label, total=None, note="")
        yield lambda fraction, note="": bar.update(task, total=1, completed=fraction, note=note)


def check_output(output: PathLike, inputs: Iterable[PathLike | None]) -> None:
    """Refuse, before any work, an output that would replace an input or that has nowhere to go."""
    target = Path(output).resolve()
    if not target.parent.is_dir():
        raise ValueError(f"Cannot write {output}: the folder {target.parent} does not exist.")
    for path in (Path(path) for path in inputs if path is not None):
        if target.exists() and path.exists() and target.samefile(path):
            raise ValueError(f"The output {output} is also an input. Choose another name with -o.")
