"""Checking an estimator's parameters, and resolving them for one shape of sample."""

from collections.abc import Callable
from math import prod
from numbers import Integral, Real
from typing import Any

import numpy as np

from tensoratoms.learning.schedule import HalfLife, Harmonic, Power
from tensoratoms.learning.state import Settings
from tensoratoms.models.base import Dictionary
from tensoratoms.models.form import Form
from tensoratoms.models.starts import METHODS
from tensoratoms.models.tucker import TuckerDictionary
from tensoratoms.sources.gate import Layout

# The parameters that define what is learned. `n_jobs`, `verbose` and `callback` belong to a run.
PARAMETERS = (
    "rank",
    "alpha",
    "scale",
    "constraint",
    "positive_code",
    "ridge",
    "radius",
    "center",
    "sparsity",
    "merge",
    "schedule",
    "init",
    "batch_size",
    "max_epochs",
    "tol",
    "shuffle",
)
_DEFAULT_RANK = 4
_OVERCOMPLETE_ALPHA = 0.1
# Past this, one sample's codes or one Gram matrix would take gigabytes.
MOST_ATOMS, MOST_COLUMNS = 1 << 27, 1 << 14


def _require(name: str, value: Any, valid: bool, expected: str) -> Any:
    if not valid:
        raise ValueError(f"{name} must be {expected}; got {value!r}.")
    return value


def _is_count(value: Any) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool) and int(value) > 0


def _is_amount(value: Any) -> bool:
    return isinstance(value, Real) and 0 <= float(value) < np.inf


def _is(value: Any, *words: str | None) -> bool:
    return (value is None or isinstance(value, str)) and value in words


def _per_mode(name: str, value: Any, layout: Layout, valid: Callable[[Any], bool], expected: str) -> tuple:
    order = len(layout.shape)
    values = tuple(value) if isinstance(value, list | tuple) or np.ndim(value) else (value,) * order
    if len(values) != order:
        raise ValueError(
            f"{name} has {len(values)} entries, but samples have {order} mode(s), of sizes {layout.shape}. "
            "Give one for each mode, or one for all. The first axis of the data counts the samples."
        )
    _require(name, value, all(map(valid, values)), expected)
    return values


def _ranks(rank: Any, init: Any, layout: Layout, tucker: bool) -> tuple[int, ...]:
    if rank is None and not isinstance(init, str):
        ranks = tuple(np.shape(factor)[-1] for factor in init)
        rank = ranks if tucker else ranks[0]
    elif rank is None:
        rank = (
            [min(_DEFAULT_RANK, size) for size in layout.shape] if tucker else min(_DEFAULT_RANK, layout.size)
        )
    _require("rank", rank, tucker or _is_count(rank), "one positive integer, the number of atoms")
    ranks = tuple(
        map(int, _per_mode("rank", rank, layout, _is_count, "a positive integer, or one for each mode"))
    )
    small = max(ranks) <= MOST_COLUMNS and (not tucker or prod(ranks) <= MOST_ATOMS)
    _require("rank", rank, small, f"at most {MOST_COLUMNS:,} a mode and {MOST_ATOMS:,} atoms in all")
    return ranks


def _check_init(init: Any, layout: Layout, ranks: tuple[int, ...]) -> None:
    shapes, wanted = [np.shape(factor) for factor in init], list(zip(layout.shape, ranks, strict=True))
    _require("The shapes of init", shapes, shapes == wanted, f"{wanted}, each (mode size, rank)")
    if not all(np.isfinite(factor).all() for factor in init):
        raise ValueError("init holds NaN or infinity. Its factors must be finite.")


def resolve(model: type[Dictionary], given: dict[str, Any], sample_shape: tuple[int, ...]) -> Settings:
    """Turn the parameters of an estimator into `Settings`, or say what is wrong with them."""
    tucker, layout = model is TuckerDictionary, Layout.merging(sample_shape, given["merge"])
    init = given["init"]
    valid = _is(init, *METHODS) or (
        isinstance(init, list | tuple) and len(init) > 0 and all(map(np.ndim, init))
    )
    _require("init", init, valid, f"one of {METHODS}, or a list of factors")
    if not isinstance(init, str) and len(init) != len(layout.shape):
        raise ValueError(f"init has {len(init)} factor(s), but samples have the modes {layout.shape}.")
    ranks = _ranks(given["rank"], init, layout, tucker)
    if not isinstance(init, str):
        _check_init(init, layout, ranks)

    known = (None, "nonnegative", "fixed", *(["orthogonal"] if tucker else []))
    constraints = _per_mode(
        "constraint", given["constraint"], layout, lambda c: _is(c, *known), f"one of {known}"
    )
    sparsity = _per_mode(
        "sparsity", given["sparsity"], layout, lambda s: _is_amount(s) and s < 1, "in [0, 1)"
    )
    for mode, (size, rank, constraint) in enumerate(zip(layout.shape, ranks, constraints, strict=True)):
        if constraint == "orthogonal" and (rank > size or sparsity[mode]):
            raise ValueError(
                f"Mode {mode} is orthogonal, so it takes no sparsity and a rank of at most its size, {size}; "
                f"got rank {rank} and sparsity {sparsity[mode]}."
            )
    if "fixed" in constraints and _is(init, "auto"):
        raise ValueError("A fixed mode needs its factor: pass init='dct' or a list of factors.")
    positive = given["positive_code"]
    _require(
        "positive_code", positive, _is(positive, None) or positive in (True, False), "True, False or None"
    )
    if positive is None:
        learned = [constraint for constraint in constraints if constraint != "fixed"]
        given_positive = (
            not tucker and not isinstance(init, str) and all(np.min(factor) >= 0 for factor in init)
        )
        positive = all(constraint == "nonnegative" for constraint in learned) if learned else given_positive
    if _is(init, "extreme"):
        constraints = ("fixed",) * len(ranks)

    alpha, scale, ridge, radius = (given[name] for name in ("alpha", "scale", "ridge", "radius"))
    _require("alpha", alpha, _is(alpha, "auto") or _is_amount(alpha), "'auto' or a number >= 0")
    _require(
        "scale", scale, _is(scale, "auto") or (_is_amount(scale) and scale > 0), "'auto' or a positive number"
    )
    _require("ridge", ridge, ridge is None or _is_amount(ridge), "a number >= 0")
    _require(
        "radius",
        radius,
        radius is None or (isinstance(radius, Real) and float(radius) > 0),
        "positive or None",
    )
    if _is(alpha, "auto"):
        overcomplete = any(np.greater(ranks, layout.shape)) if tucker else ranks[0] > layout.size
        alpha = _OVERCOMPLETE_ALPHA if overcomplete else 0.0
    if ridge and not alpha:
        raise ValueError("ridge needs alpha > 0: with free codes, the factors would only shrink toward zero.")

    schedule, size, epochs, tol = (given[name] for name in ("schedule", "batch_size", "max_epochs", "tol"))
    valid = schedule is None or isinstance(schedule, Power | HalfLife)
    _require("schedule", schedule, valid, "None, Power(beta) or HalfLife(samples)")
    valid = _is(size, "auto", "full", None) or _is_count(size)
    _require("batch_size", size, valid, "'auto', 'full' or a positive integer")
    _require("max_epochs", epochs, epochs is None or _is_count(epochs), "None or a positive integer")
    _require("tol", tol, tol is None or _is_amount(tol), "None or a number >= 0")
    for name in ("center", "shuffle"):
        _require(name, given[name], isinstance(given[name], bool | np.bool_), "True or False")
    _require(
        "callback", given["callback"], given["callback"] is None or callable(given["callback"]), "callable"
    )
    return Settings(
        model=model,
        form=Form(
            ranks, constraints, tuple(map(float, sparsity)), bool(positive), alpha > 0, float(ridge or 0)
        ),
        layout=layout,
        code_shape=model.code_shape(ranks),
        schedule=schedule or Harmonic(model.forgetting),
        alpha=float(alpha),
        scale=None if _is(scale, "auto") else float(scale),
        radius=np.inf if radius is None else float(radius),
        center=bool(given["center"]),
        init=init,
        batch_size=int(size) if _is_count(size) else size or "auto",
        max_epochs=epochs,
        tol=tol,
        shuffle=bool(given["shuffle"]),
        parameters={name: given[name] for name in PARAMETERS},
    )
