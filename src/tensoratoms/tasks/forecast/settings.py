"""Checking a forecaster's settings, and what they mean for one history."""

import warnings
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd

from tensoratoms.io.places import degree_columns
from tensoratoms.tasks.forecast.coupling import coupling_bytes
from tensoratoms.tasks.forecast.layout import Layout
from tensoratoms.tasks.forecast.low_rank import METHODS
from tensoratoms.tasks.forecast.similarity import checked_similarity, roughness, similarity_from_coordinates
from tensoratoms.tasks.forecast.terms import find_seasons
from tensoratoms.tasks.forecast.trials import Choices
from tensoratoms.tasks.forecast.units import observed_mean

# A history needs this many rows beyond the lags: some to learn from, and some to choose settings on.
SPARE_ROWS = 4
MOST_LAGS = 200
MOST_STEPS = 100_000
MOST_FORECASTS = 50_000_000


def _whole(value: Any, least: int) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool) and int(value) >= least


def _positive(value: Any) -> bool:
    return isinstance(value, Real) and 0 < float(value) < np.inf


def check_settings(settings: Any) -> None:
    rank, seasons, weight = settings.rank, settings.seasons, settings.similarity_weight
    three_ranks = isinstance(rank, tuple) and len(rank) == 3 and all(_whole(one, 1) for one in rank)
    periods = seasons if isinstance(seasons, tuple | list) else [seasons]
    rules = {
        "lags": (
            _whole(settings.lags, 1) and settings.lags <= MOST_LAGS,
            f"a whole number from 1 to {MOST_LAGS}",
        ),
        "rank": (
            three_ranks or _whole(rank, 0) or rank in ("auto", "full"),
            "a number, three of them, 'full' or 'auto'",
        ),
        "method": (settings.method in METHODS, "'otl', 'alto' or 'batch'"),
        "ridge": (settings.ridge == "auto" or _positive(settings.ridge), "above zero, or 'auto'"),
        "similarity_weight": (weight in ("auto", 0) or _positive(weight), "zero or more, or 'auto'"),
        "seasons": (
            seasons in ("auto", None) or all(_whole(one, 2) for one in periods),
            "periods of 2 steps or more, None or 'auto'",
        ),
        "half_life": (
            settings.half_life is None or _positive(settings.half_life),
            "a number of steps, or None",
        ),
        "max_memory": (_positive(settings.max_memory), "a number of gigabytes"),
        "random_state": (_whole(settings.random_state, 0), "a whole number"),
    }
    for name, (valid, expected) in rules.items():
        if not valid:
            raise ValueError(f"{name} must be {expected}; got {getattr(settings, name)!r}.")
    if settings.similarity is not None and settings.coordinates is not None:
        raise ValueError("Give either a similarity or coordinates, not both.")


def check_horizon(horizon: Any, level: Any, n_series: int) -> None:
    most = min(MOST_STEPS, MOST_FORECASTS // n_series)
    if not _whole(horizon, 1) or horizon > most:
        raise ValueError(f"The horizon must be a whole number of steps from 1 to {most:,}; got {horizon!r}.")
    if level is not None and not (_positive(level) and level < 1):
        raise ValueError(f"The level of an interval must lie between 0 and 1, such as 0.9; got {level!r}.")


def rows_read(readings: np.ndarray) -> int:
    return int(np.sum(~np.isnan(readings).all(axis=(0, 1))))


def seasons_for(settings: Any, readings: np.ndarray, layout: Layout) -> tuple[int, ...]:
    """The periods to use, each of which the history holds at least twice."""
    length, needed = rows_read(readings), settings.lags + SPARE_ROWS
    if length < needed:
        raise ValueError(
            f"The history has too few times with readings: {length}, where {settings.lags} "
            f"lags need at least {needed}. Give more rows, or use fewer lags."
        )
    if settings.seasons is None:
        return ()
    if settings.seasons == "auto":
        calendar = () if layout.grid is None else layout.grid.seasons()
        return tuple(
            season for season in calendar if max(2 * season, season + SPARE_ROWS) <= length
        ) or find_seasons(readings)
    seasons = tuple(sorted({int(season) for season in np.atleast_1d(settings.seasons)}))
    if seasons and max(2 * seasons[-1], seasons[0] + SPARE_ROWS) > length:
        raise ValueError(
            f"A season of {seasons[-1]} steps needs two whole periods of history; there are {length} rows."
        )
    return seasons


def place_settings(settings: Any, layout: Layout) -> dict[str, np.ndarray | None]:
    """`similarity` and `coordinates` as a plain matrix of similarities, in the order of the locations."""
    n_locations = layout.n_locations
    similarity, coordinates, degrees = settings.similarity, settings.coordinates, False
    if isinstance(similarity, pd.DataFrame):
        similarity = _by_location(_by_location(similarity, layout).T, layout).T
    if isinstance(coordinates, pd.DataFrame):
        coordinates = _by_location(coordinates, layout)
        if degrees := bool(names := degree_columns(coordinates)):
            coordinates = coordinates[names]
    if coordinates is not None:
        similarity = similarity_from_coordinates(coordinates, n_locations, degrees)
    return {
        "similarity": None if similarity is None else checked_similarity(similarity, n_locations),
        "coordinates": None,
    }


def _by_location(frame: pd.DataFrame, layout: Layout) -> pd.DataFrame:
    known = [labels for axis, labels in enumerate(layout.labels) if axis != layout.variable_axis]
    if len(known) != 1 or known[0] is None or isinstance(frame.index, pd.RangeIndex):
        return frame  # Without labels on both sides, the order is what matches them.
    if frame.index.has_duplicates:
        raise ValueError(f"The location {frame.index[frame.index.duplicated()][0]!r} is listed twice.")
    places = frame.index.astype(str).get_indexer(known[0].astype(str))
    if (places < 0).any():
        raise ValueError(f"The location {known[0][places < 0][0]!r} has no coordinates or similarities.")
    return frame.iloc[places]


def choices_for(settings: Any, readings: np.ndarray, layout: Layout) -> Choices:
    """What is left to choose about the coupling, once it is known to fit in memory."""
    n_variables, n_locations, _ = readings.shape
    rank, gigabytes = settings.rank, coupling_bytes(n_variables, n_locations, settings.lags) / 1e9
    if rank != 0 and gigabytes > settings.max_memory:
        problem = (
            f"Linking {n_locations:,} locations over {settings.lags} lags takes {gigabytes:,.1f} GB, and "
            f"max_memory is {settings.max_memory:g}. Raise it, use fewer lags, or set the rank to 0."
        )
        if rank != "auto":
            raise ValueError(problem)
        warnings.warn(f"{problem} Going on at rank 0.", stacklevel=3)
        rank = 0
    if rank == "auto" and n_locations == 1:
        rank = 0
    similarity = None if rank == 0 and n_locations > 1 else place_settings(settings, layout)["similarity"]
    rough = None if similarity is None else roughness(similarity)
    return Choices(
        settings.method, int(settings.random_state), rough, rank, settings.ridge, settings.similarity_weight
    )


def warn_of_oddities(readings: np.ndarray, layout: Layout) -> None:
    """Name any reading that is so far from all others of its variable that it would spoil the fit."""
    for variable, values in enumerate(readings):
        distances = np.nan_to_num(np.abs(values - observed_mean(values, -1)))
        location, row = divmod(int(np.argmax(distances)), distances.shape[1])
        odd = values[location, row]
        others = values[(values != odd) & ~np.isnan(values)]
        if len(np.unique(others[:: 1 + len(others) // 1000])) >= 10 and np.abs(
            odd - np.median(others)
        ) > 10 * np.ptp(others):
            warnings.warn(
                f"{layout.series_names()[variable, location]} reads {odd:.10g} at "
                f"{layout.times(row, row + 1)[0]}, far from all other values ({others.min():.4g} to "
                f"{others.max():.4g}). If it is a fault, make it NaN, or list it with --missing-value.",
                stacklevel=3,
            )
