"""The look that all figures share, and users' text made safe to draw."""

import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib
from matplotlib.rcsetup import cycler

# Okabe and Ito's colours, which stay apart under the common kinds of colour blindness.
COLORS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#555555")
INK, MUTED, RULE = "#1c2430", "#667080", "#d5dae1"

_SETTINGS: dict[Any, Any] = {
    "axes.edgecolor": RULE,
    "axes.labelcolor": MUTED,
    "axes.prop_cycle": cycler(color=COLORS),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 10,
    "date.converter": "concise",
    "font.size": 9,
    "legend.frameon": False,
    "lines.linewidth": 1.4,
    "text.color": INK,
    "text.parse_math": True,
    "text.usetex": False,
    "xtick.color": RULE,
    "xtick.labelcolor": MUTED,
    "ytick.color": RULE,
    "ytick.labelcolor": MUTED,
}


@contextmanager
def styled() -> Iterator[None]:
    """Draw in the house style, and leave the caller's Matplotlib settings alone. Also a decorator."""
    with matplotlib.rc_context(_SETTINGS):
        yield


def literal(text: object, width: int = 60) -> str:
    """Text that Matplotlib draws as it is, never as mathematics, on one line of at most `width` letters."""
    line = "".join(" " if unicodedata.category(c) in ("Cc", "Cs", "Cn") else c for c in str(text))
    if len(line) > width:
        line = line[: width - 1] + "…"
    return line.replace("$", r"\$")
