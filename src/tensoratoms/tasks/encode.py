"""Codes on a given dictionary."""

from collections.abc import Sequence
from contextlib import closing
from math import prod
from typing import Any

import numpy as np

from tensoratoms.kernels.threads import using_threads
from tensoratoms.learning.schedule import Power
from tensoratoms.learning.sparse import adapted
from tensoratoms.learning.state import Settings
from tensoratoms.models.base import Dictionary
from tensoratoms.models.cp import CPDictionary
from tensoratoms.models.form import Form
from tensoratoms.models.tucker import TuckerDictionary
from tensoratoms.solvers.admm import TOLERANCE
from tensoratoms.sources.arrays import as_source
from tensoratoms.sources.base import float_type
from tensoratoms.sources.feed import Feed
from tensoratoms.sources.gate import Layout, admit, check_samples


def tucker_encode(
    X: Any,
    factors: Sequence[Any],
    penalty: float = 0.0,
    positive: bool = False,
    *,
    tol: float = TOLERANCE,
    n_jobs: int | None = None,
) -> np.ndarray:
    """The cores that minimise `|X - G x_1 A1 ... x_N AN|^2 / 2 + penalty |G|_1`, skipping NaN.

    Parameters
    ----------
    X : (n_samples, I1, ..., IN)
    factors : one (Ik, Jk) array per mode
    positive
        Keep the cores nonnegative.
    tol
        About how far the objective may stay above its minimum, as a share of it.

    Returns
    -------
    (n_samples, J1, ..., JN)
    """
    if not 0 < tol < 1:
        raise ValueError(f"tol must be between 0 and 1; got {tol!r}.")
    return _encode(TuckerDictionary, X, factors, penalty, positive, tol, n_jobs)


def cp_encode(
    X: Any, factors: Sequence[Any], penalty: float = 0.0, positive: bool = True, *, n_jobs: int | None = None
) -> np.ndarray:
    """The exact `(n_samples, R)` codes on the rank-one atoms of `(Ik, R)` factors. See `tucker_encode`."""
    if len({np.shape(factor)[1:] for factor in factors}) > 1:
        raise ValueError(
            f"CP factors need equally many columns; got shapes {[np.shape(f) for f in factors]}."
        )
    return _encode(CPDictionary, X, factors, penalty, positive, TOLERANCE, n_jobs)


def _encode(
    model: type[Dictionary],
    X: Any,
    given: Sequence[Any],
    penalty: float,
    positive: bool,
    tol: float,
    n_jobs: Any,
) -> np.ndarray:
    source, factors = as_source(X), [np.array(factor, np.float64, order="C") for factor in given]
    check_samples(source)
    shapes = [factor.shape for factor in factors]
    if [shape[:-1] for shape in shapes] != [(size,) for size in source.sample_shape] or not all(
        map(prod, shapes)
    ):
        raise ValueError(
            f"Samples of shape {source.sample_shape} need a (size, rank) factor per mode; got {shapes}. "
            "The first axis of X counts the samples."
        )
    if not all(np.isfinite(factor).all() for factor in factors) or not 0 <= penalty < np.inf:
        raise ValueError("The factors must be finite, and the penalty a number >= 0.")
    ranks, layout, dtype = (
        tuple(shape[1] for shape in shapes),
        Layout.merging(source.sample_shape),
        source.dtype,
    )
    form = Form(ranks, ("fixed",) * len(ranks), (0.0,) * len(ranks), positive, penalty > 0, tol=tol)
    settings = adapted(Settings(model, form, layout, model.code_shape(ranks), Power()), source)
    codes = np.empty((len(source), prod(settings.code_shape)), float_type(dtype))
    with using_threads(n_jobs), closing(Feed(source, settings.piece_length)) as feed:
        dictionary = settings.model(form, factors, np.float64 if tol < 1e-7 else codes.dtype, float(penalty))
        for window in feed.take(len(source)):
            part = slice(window.numbers[0], window.numbers[-1] + 1)
            codes[part] = dictionary.encode(
                admit(window, layout, dictionary.dtype, lazily=model.casts_samples)
            )
    return codes.reshape(len(source), *settings.code_shape)
