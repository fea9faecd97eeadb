"""Declaring and parsing options, and the single ones that several commands share."""

import inspect
from collections.abc import Callable
from dataclasses import is_dataclass
from enum import StrEnum
from functools import wraps
from typing import Annotated, Any

import typer


def option(metavar: str, help: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=help)


Key = Annotated[str | None, option("NAME", "The array to read, if a file holds several.")]
Jobs = Annotated[int | None, option("COUNT", "Threads. Default: all usable cores.", "--jobs", "-j")]


class Quality(StrEnum):
    fast = "fast"
    balanced = "balanced"
    best = "best"


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Let a command take a dataclass of options as one parameter. Typer sees its fields."""
    own = inspect.signature(command).parameters
    groups: dict[str, Any] = {
        name: each.annotation for name, each in own.items() if is_dataclass(each.annotation)
    }
    fields = {name: inspect.signature(group).parameters for name, group in groups.items()}
    flat = [
        field.replace(kind=field.KEYWORD_ONLY)
        for name, each in own.items()
        for field in (fields[name].values() if name in groups else [each])
    ]

    @wraps(command)
    def gathered(**values: Any) -> None:
        for name, group in groups.items():
            values[name] = group(**{field: values.pop(field) for field in fields[name]})
        command(**values)

    vars(gathered)["__signature__"] = inspect.Signature(flat)
    gathered.__annotations__ = {field.name: field.annotation for field in flat}
    return gathered


def given(options: dict[str, Any]) -> dict[str, Any]:
    """The options that are not None."""
    return {name: value for name, value in options.items() if value is not None}


def flag_of(name: str) -> str:
    """How the option with this keyword is typed."""
    return "--missing-value" if name == "missing" else f"--{name.replace('_', '-')}"


def axis_of(text: str) -> int | str:
    """An axis by its number, or else by its name."""
    return int(text) if text.removeprefix("-").isdecimal() else text


def numbers(text: str | None, flag: str, kind: type = int) -> Any:
    """A number for 8, a tuple for 8,8,3 or 8x8x3, and None for None."""
    if text is None:
        return None
    try:
        values = tuple(kind(part) for part in text.replace("x", ",").split(","))
    except ValueError:
        wanted = "whole numbers, such as 8 or 8,8,3" if kind is int else "numbers, such as 0.05 or 0.05,0"
        raise ValueError(f"{flag} takes {wanted}; got {text!r}.") from None
    return values if len(values) > 1 else values[0]
