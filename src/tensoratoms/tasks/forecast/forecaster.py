"""The public face of forecasting."""

from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from tensoratoms import archive
from tensoratoms.files import PathLike
from tensoratoms.kernels.threads import using_threads
from tensoratoms.sources.base import Source
from tensoratoms.tasks.forecast.backtest import score
from tensoratoms.tasks.forecast.intervals import margins, unrest, unrest_after
from tensoratoms.tasks.forecast.labelled import labelled
from tensoratoms.tasks.forecast.layout import Layout
from tensoratoms.tasks.forecast.model import Model
from tensoratoms.tasks.forecast.settings import (
    check_horizon,
    check_settings,
    choices_for,
    place_settings,
    seasons_for,
    warn_of_oddities,
)
from tensoratoms.tasks.forecast.terms import terms_for
from tensoratoms.tasks.forecast.tuning import first_model


class Forecaster(BaseEstimator):
    """Forecast many locations and variables at once, and keep learning as rows arrive.

    Each series has its own seasonal autoregression. What that leaves is explained by the last `lags` readings
    at all locations, through a tensor of low Tucker rank. Whatever is "auto" is chosen in `fit`, by
    predicting the last fifth of the history from the rest.

    Parameters
    ----------
    lags : int
        How many past steps of every location the tensor sees.
    rank : int, tuple, "full" or "auto"
        The tensor's Tucker rank: one number, or (locations, lagged locations, variables). 0 leaves it out.
    method : {"otl", "alto", "batch"}
        How `partial_fit` keeps the rank low: a step of online Tucker or of ALTO, or a full decomposition.
    ridge : float or "auto"
        The penalty on the tensor's squared entries, for series of about unit variance.
    similarity : array or DataFrame of shape (n_locations, n_locations), optional
        Not negative, and larger for locations whose forecasts should be alike.
    coordinates : array or DataFrame of shape (n_locations, n_dimensions), optional
        In place of `similarity`. Columns named latitude and longitude (or lat, lon) are degrees on the globe.
    similarity_weight : float or "auto"
        The strength of the penalty on differences between similar locations.
    seasons : int, tuple of int, None or "auto"
        Periods, in steps. "auto" takes them from the calendar, or else from the data.
    half_life : float, optional
        The number of steps after which a row counts half. By default nothing is forgotten.
    max_memory : float
        The gigabytes that the tensor and its sums may take.
    random_state : int
    n_jobs : int, optional
        Threads; all usable cores by default.

    Attributes
    ----------
    rank_ : tuple, "full" or 0
    ridge_, similarity_weight_ : float
    seasons_ : tuple of int
    coefficients_ : array of shape (n_locations, lags * n_locations, n_variables), or None at rank 0
        For standardised series. Along the second axis come all locations at lag 1, then at lag 2, and so on.
    n_steps_seen_ : int
    preprocessing_ : list
        How the history's files were read, so that `tensoratoms.open(path, like=forecaster)` can repeat it.
    """

    def __init__(
        self,
        lags: int = 3,
        *,
        rank: int | tuple[int, int, int] | str = "auto",
        method: str = "otl",
        ridge: float | str = "auto",
        similarity: Any = None,
        coordinates: Any = None,
        similarity_weight: float | str = "auto",
        seasons: int | tuple[int, ...] | str | None = "auto",
        half_life: float | None = None,
        max_memory: float = 8.0,
        random_state: int = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.lags = lags
        self.rank = rank
        self.method = method
        self.ridge = ridge
        self.similarity = similarity
        self.coordinates = coordinates
        self.similarity_weight = similarity_weight
        self.seasons = seasons
        self.half_life = half_life
        self.max_memory = max_memory
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, history: Any, y: None = None) -> Self:
        """Choose the settings and learn, from scratch.

        Parameters
        ----------
        history : array, xarray or pandas object, or a source from `tensoratoms.open`
            Of shape (time,), (time, location) or (time, location, variable). NaN and skipped times are
            missing. A DataFrame is wide, indexed by time, or long, indexed by (time, location).
        """
        layout, readings = self._read(history)
        warn_of_oddities(readings, layout)
        self.model_, self.layout_ = self._first_model(readings, layout), layout
        self.preprocessing_ = list(history.preprocessing) if isinstance(history, Source) else []
        return self

    def _read(self, history: Any) -> tuple[Layout, np.ndarray]:
        check_settings(self)
        data = labelled(history)
        layout = Layout.of(data)
        return layout, layout.readings(data, 0)[1]

    def _first_model(self, readings: np.ndarray, layout: Layout) -> Model:
        with using_threads(self.n_jobs):
            terms = terms_for(self.lags, seasons_for(self, readings, layout), readings.shape[-1])
            decay = 1.0 if self.half_life is None else 0.5 ** (1 / self.half_life)
            return first_model(readings, terms, decay, choices_for(self, readings, layout))

    def partial_fit(self, rows: Any, y: None = None) -> Self:
        """Learn from the rows that follow, at a cost that stays bounded however many came before.

        Labels are matched by name. A time that was already seen is not learned again, though its values
        replace the old ones as a starting point for forecasts. The first call is `fit`.
        """
        if not hasattr(self, "model_"):
            return self.fit(rows)
        model = self.model_
        first, readings = self.layout_.readings(labelled(rows), model.n_rows)
        if readings.shape[-1] == 0:
            return self
        n_old = model.n_rows - first
        with using_threads(self.n_jobs):
            model.revise(model.units.standardise(readings[..., :n_old]), first)
            if readings.shape[-1] > n_old:
                model.units = model.units.including(readings[..., n_old:])
                model.update(model.units.standardise(readings[..., n_old:]))
        return self

    def predict(self, horizon: int = 1) -> Any:
        """The next `horizon` steps, in the form and with the labels of the history."""
        columns = self.paths(horizon, None)
        return self.layout_.dressed(columns["forecast"], self.n_steps_seen_)

    def predict_interval(self, horizon: int = 1, level: float = 0.9) -> tuple[Any, Any]:
        """The lower and upper ends of ranges that should each hold their reading with probability `level`."""
        columns = self.paths(horizon, level)
        lower, upper = (self.layout_.dressed(columns[end], self.n_steps_seen_) for end in ("lower", "upper"))
        return lower, upper

    def predict_table(self, horizon: int = 1, level: float = 0.9) -> pd.DataFrame:
        """A long table: the time, the labels of the series, and the columns forecast, lower and upper."""
        columns = self.paths(horizon, level)
        return self.layout_.table(self.n_steps_seen_, columns)

    def one_step_ahead(self, continuation: Any) -> Any:
        """Forecast each row of what follows the history from the rows before it, without learning."""
        check_is_fitted(self)
        model = self.model_
        first, readings = self.layout_.readings(labelled(continuation), model.n_rows)
        if first < model.n_rows:
            start, end = self.layout_.times(first, model.n_rows)[[0, -1]]
            raise ValueError(f"The rows must follow the history, which ends at {end}; they start at {start}.")
        with using_threads(self.n_jobs):
            expected = model.one_step(model.filled(model.units.standardise(readings)))
        return self.layout_.dressed(model.units.before_each(readings).restore(expected), first)

    def backtest(
        self, history: Any, horizon: int = 1, level: float = 0.9, share: float = 0.1
    ) -> pd.DataFrame:
        """Fit these settings on the early rows, and forecast the last `share` of them. Nothing is kept.

        Returns
        -------
        DataFrame
            Indexed by (step, variable): the RMSE of the "forecaster", the "last value", the "seasonal naive"
            forecast if there is a season, and an "autoregression" per series; the "coverage" of the
            intervals; and the "count" of readings that were forecast.
        """
        if not 0 < share < 1:
            raise ValueError(f"share must lie between 0 and 1; got {share!r}.")
        layout, readings = self._read(history)
        check_horizon(horizon, level, readings[..., 0].size)
        model = self._first_model(readings[..., : int((1 - share) * readings.shape[-1])], layout)
        with using_threads(self.n_jobs):
            scores = score(model, readings, horizon, level, by_location=layout.columns_are_series)
        return scores.rename(layout.group_names().__getitem__, level="variable")

    def paths(self, horizon: int, level: float | None) -> dict[str, np.ndarray]:
        """The "forecast" and, given a level, "lower" and "upper", as (variable, location, step) arrays."""
        check_is_fitted(self)
        model = self.model_
        check_horizon(horizon, level, model.recent[..., 0].size)
        with using_threads(self.n_jobs):
            path = np.concatenate(list(model.roll(model.recent, np.zeros(1, int), horizon)), axis=-1)
            paths = {"forecast": path}
            if level is not None:
                now = unrest_after(unrest(model)[..., -1:], np.arange(horizon))
                paths["lower"], paths["upper"] = path + now * margins(model, horizon, level)
        return {name: model.units.restore(values) for name, values in paths.items()}

    @property
    def n_steps_seen_(self) -> int:
        return self.model_.n_rows

    @property
    def seasons_(self) -> tuple[int, ...]:
        return self.model_.terms.seasons

    @property
    def rank_(self) -> tuple[int, int, int] | str | int:
        coupling = self.model_.coupling
        if coupling is None or coupling.low_rank is None:
            return 0 if coupling is None else "full"
        locations, variables, lagged = coupling.low_rank.ranks
        return locations, lagged, variables

    @property
    def ridge_(self) -> float:
        return np.inf if self.model_.coupling is None else self.model_.coupling.ridge

    @property
    def similarity_weight_(self) -> float:
        return 0.0 if self.model_.coupling is None else self.model_.coupling.similarity_weight

    @property
    def coefficients_(self) -> np.ndarray | None:
        return None if self.model_.coupling is None else self.model_.coupling.tensor.swapaxes(1, 2).copy()

    def save(self, path: PathLike) -> None:
        """Write all that is needed to go on, which includes the last rows. `tensoratoms.load` reads it."""
        check_is_fitted(self)
        settings = self.get_params() | place_settings(self, self.layout_)
        content = {"settings": settings, "layout": self.layout_.content(), "model": self.model_.content()}
        archive.write(path, "Forecaster", content | {"preprocessing": self.preprocessing_})

    @classmethod
    def from_content(cls, content: dict[str, Any]) -> Self:
        forecaster = cls(**content["settings"])
        forecaster.layout_ = Layout.from_content(content["layout"])
        forecaster.model_ = Model.from_content(content["model"])
        forecaster.preprocessing_ = content["preprocessing"]
        return forecaster
