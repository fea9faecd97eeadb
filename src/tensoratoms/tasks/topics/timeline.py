"""What fitted topics do over time: their shares of calendar periods, and which of them are events."""

from typing import Any

import numpy as np
import pandas as pd

from tensoratoms.tasks.topics.events import DOCUMENTS_PER_BIN, membership
from tensoratoms.tasks.topics.factorize import Factors

PERIODS = {"minute": "min", "hour": "h", "day": "D", "week": "W", "month": "M", "quarter": "Q", "year": "Y"}
_MOST_PERIODS = 200


def describe_topics(
    factors: Factors,
    codes: np.ndarray,
    bins: np.ndarray,
    dates: pd.DatetimeIndex,
    typical: list[np.ndarray],
    period: str | None,
) -> dict[str, Any]:
    """The topics in their final order, as plain arrays. `codes`, `bins` and `dates` go by document."""
    events = np.array([_is_event(activity, np.bincount(bins)) for activity in factors.activity.T])
    # Some words of an event are in use at other times too, which is not the event.
    active = factors.activity[:, events]
    codes[:, events] *= np.minimum(1, 4 * active / active.max(0))[bins]
    unit = PERIODS[period or _choose_period(dates)]
    periods = dates.to_period(unit)
    timeline, counts = _prevalence(codes, periods)
    peaks = _steadied(timeline, counts).to_numpy().argmax(0)
    shares = codes.sum(0) / max(codes.sum(), 1e-300)
    order = np.lexsort((-shares, np.where(events, peaks, -1)))
    rows = np.concatenate([typical[topic] for topic in order])
    return {
        "components": np.ascontiguousarray(factors.words.T[order]),
        "events": events[order],
        "peaks": peaks[order],
        "shares": shares[order],
        "unit": unit,
        "periods": pd.PeriodIndex(timeline.index).asi8,
        "timeline": timeline.to_numpy()[:, order],
        "counts": counts.to_numpy(),
        "typical": {
            "topic": np.repeat(np.arange(len(order)), [len(typical[topic]) for topic in order]),
            "row": rows,
            "date": dates[rows].to_numpy(),
        },
    }


def _choose_period(dates: pd.DatetimeIndex) -> str:
    """The finest unit that leaves enough documents in a period, and is no finer than the dates themselves."""
    most = np.clip(len(dates) // DOCUMENTS_PER_BIN, 24, _MOST_PERIODS)
    distinct = dates.unique()
    counts = {name: distinct.to_period(code).nunique() for name, code in PERIODS.items()}
    finest = max((count for count in counts.values() if count <= most), default=counts["year"])
    return [name for name, count in counts.items() if count == finest][-1]


def _prevalence(codes: np.ndarray, periods: pd.PeriodIndex) -> tuple[pd.DataFrame, pd.Series]:
    """Each topic's share of the codes in each period that has documents, and the number of these."""
    places, labels = periods.factorize(sort=True)
    labels = pd.PeriodIndex(labels, name="period")
    sums = membership(places) @ codes
    shares = pd.DataFrame(sums / np.maximum(sums.sum(1, keepdims=True), 1e-300), labels)
    return shares.rename_axis(columns="topic"), pd.Series(np.bincount(places), labels, name="documents")


def _steadied(timeline: pd.DataFrame, counts: pd.Series) -> pd.DataFrame:
    """Shares drawn toward their average, so that a period with three documents makes no peak."""
    average = timeline.mul(counts, axis=0).sum() / counts.sum()
    prior = min(DOCUMENTS_PER_BIN, counts.median())
    return (timeline.mul(counts, axis=0) + prior * average).div(counts + prior, axis=0)


def _is_event(activity: np.ndarray, sizes: np.ndarray) -> bool:
    """Whether half of a topic falls in one stretch of bins that holds at most a quarter of the documents."""
    mass, documents = (np.append(0, np.cumsum(each)) for each in (activity * sizes, sizes))
    stops = np.searchsorted(mass, mass + mass[-1] / 2)
    inside = stops < len(mass)
    return bool(mass[-1] > 0 and (documents[stops[inside]] - documents[inside]).min() <= documents[-1] / 4)
