"""The option that runs a command on a Dask cluster."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any

import typer

_CONNECT_SECONDS = 10

Scheduler = Annotated[
    str | None,
    typer.Option(
        metavar="ADDRESS",
        help="A Dask scheduler, such as tcp://127.0.0.1:8786. Its workers read the files, at the same paths.",
    ),
]


@contextmanager
def connected(address: str | None) -> Iterator[Any]:
    """A client of the scheduler at `address`, or None without one."""
    if address is None:
        yield None
        return
    from tensoratoms.learning.cluster.crew import Client

    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ValueError(
            f"Cannot reach a Dask scheduler at {address!r}: {error}. Give the address that `dask scheduler` "
            "printed, such as tcp://127.0.0.1:8786."
        ) from error
    with client:
        yield client
