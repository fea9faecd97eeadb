"""The aligned lines in which `fit` and `info` describe data and models."""

import shlex
from math import prod
from typing import Any


def print_facts(facts: dict[str, Any]) -> None:
    """One line per fact, or per item of a list. Names come from files, so control characters are escaped."""
    width = max(map(len, facts))
    for name, value in facts.items():
        for place, item in enumerate(value if isinstance(value, list) else [value]):
            text = "".join(char if char.isprintable() else ascii(char)[1:-1] for char in str(item))
            print(f"{'' if place else name:{width}}  {text}")


def quoted(word: Any) -> str:
    """A word that can be pasted into a shell."""
    return shlex.quote(str(word))


def counted(number: int, noun: str) -> str:
    """A number with its noun, which is plural unless the number is 1."""
    return f"{number:,} {noun}{'' if number == 1 else 'es' if noun.endswith('s') else 's'}"


def dictionary_facts(model: Any) -> dict[str, Any]:
    """What was learned, and how well it fits."""
    kind = type(model).__name__.removeprefix("Online")
    factors = ", ".join(" x ".join(map(str, factor.shape)) for factor in model.factors_)
    work = f"{counted(model.n_iter_, 'pass')}, {counted(model.n_samples_seen_, 'sample')} in all"
    ending = "converged" if model.converged_ else "not converged"
    return {
        "model": f"{kind}, {counted(prod(model.code_shape_), 'atom')}; factors of {factors}",
        "explained": f"{model.explained_:.2%} of the sum of squares{' about the mean' * bool(model.center)}",
        "RMSE": f"{model.rmse_:.4g}",
        "training": f"{work}, {ending}",
    }


def axis_lines(axes: Any, sizes: tuple[int, ...], numbered: bool = True) -> list[str]:
    """Each axis with its number, size, name, kind and range of labels."""
    lines = []
    for number, (axis, size) in enumerate(zip(axes, sizes, strict=True)):
        name = "" if axis.name.partition(" ")[0] in ("axis", "sample") else f" along {axis.name}"
        kind = "" if axis.kind in ("index", axis.name) else f" ({axis.kind})"
        ends = [] if axis.labels is None else dict.fromkeys(map(_label, axis.labels[[0, -1]]))
        lines.append(f"{number}: " * numbered + f"{size:,}{name}{kind}{', ' * bool(ends)}{' to '.join(ends)}")
    return lines


def _label(value: Any) -> str:
    if value.dtype.kind == "M":
        return str(value.astype("M8[s]")).replace("T", " ").removesuffix(" 00:00:00")
    return f"{value:.6g}" if value.dtype.kind == "f" else str(value)
