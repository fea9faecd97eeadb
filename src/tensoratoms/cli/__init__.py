"""The command line: one file per command, each of which parses, calls and prints."""

import sys
import warnings
from importlib import import_module
from io import TextIOWrapper
from typing import Annotated, Any

import typer

from tensoratoms import __version__

# Each names a module here and the function in it. They import heavy libraries only when called.
COMMANDS = (
    "demo",
    "info",
    "fit",
    "transform",
    "select",
    "report",
    "inpaint",
    "denoise",
    "impute",
    "forecast",
    "topics",
)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"tensoratoms {__version__}")
        raise typer.Exit


def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Learn Tucker and CP dictionaries from streams of tensors.

    Example: tensoratoms fit movie.npy --cp 20 -o model.npz
    """


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    print(f"Warning: {message}", file=sys.stderr)


def main(arguments: list[str] | None = None) -> None:
    """Run one command and exit. A failure prints one message and no traceback."""
    arguments = sys.argv[1:] if arguments is None else arguments
    if isinstance(sys.stdout, TextIOWrapper):  # A label in another script must not end a command.
        sys.stdout.reconfigure(errors="backslashreplace")
    app = typer.Typer(
        add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None
    )
    app.callback()(_options)
    for name in [name for name in arguments[:1] if name in COMMANDS] or COMMANDS:
        app.command()(getattr(import_module(f"{__name__}.{name}"), name))
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            app(arguments, prog_name="tensoratoms")
    except (ValueError, OSError, ImportError, MemoryError) as error:
        print(f"Error: {_describe(error)}", file=sys.stderr)
        sys.exit(1)


def _describe(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}."
    return str(error) or "Out of memory. Try a smaller rank, or crop or downsample the data."
