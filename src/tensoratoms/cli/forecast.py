"""`tensoratoms forecast`: the next steps of many series, with a backtest and a plot."""

import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

from tensoratoms.cli.console import check_output, progress_bar
from tensoratoms.cli.options import Key, axis_of, flag_of, given, numbers, option, with_groups
from tensoratoms.cli.reading import input_files
from tensoratoms.cli.summary import counted
from tensoratoms.cli.table_options import TableOptions

_MOST_LINES = 20


@dataclass(frozen=True)
class _Layout:
    time: Annotated[str | None, option("COLUMN", "The column of dates, or an array's time axis.")] = None
    location: Annotated[str | None, option("COLUMN", "The column of places. Leave out for a wide table.")] = (
        None
    )
    variable: Annotated[str | None, option("COLUMN", "A column that says what each row measures.")] = None
    key: Key = None


@dataclass(frozen=True)
class Columns(TableOptions, _Layout):
    """Where the readings are in the files."""

    def open(self, files: list[Path], like: Any) -> Any:
        from tensoratoms.io.opening import open as open_data
        from tensoratoms.io.paths import TABLES

        options = self.keywords()
        index = [options.pop(name) for name in ("time", "location", "variable") if name in options]
        if files[0].suffix.lower() not in TABLES:
            if self.location or self.variable:
                raise ValueError(
                    "--location and --variable are for tables. An array is (time, location, variable)."
                )
            options["sample_axis"] = axis_of(self.time) if self.time else None
        elif self.time:
            options["index"] = index
        elif like is None or index:
            raise ValueError(
                "Name the column of dates, and that of places if any: --time date --location station"
            )
        return open_data(files, like=like, **options)


@dataclass(frozen=True)
class Settings:
    """The settings of a new forecaster. One that is not given keeps its default."""

    lags: Annotated[int | None, option("N", "Past steps of every location to use. Default: 3.")] = None
    rank: Annotated[str | None, option("N|full", "The Tucker rank. Default: chosen on the history.")] = None
    method: Annotated[
        str | None, option("otl|alto|batch", "How updates keep the rank low. Default: otl.")
    ] = None
    seasons: Annotated[str | None, option("STEPS", "Periods, such as 24,168, or none. Default: found.")] = (
        None
    )
    half_life: Annotated[float | None, option("STEPS", "Forget: a row this old counts half.")] = None
    coordinates: Annotated[
        Path | None, option("FILE", "A table of locations, with lat and lon or x and y.")
    ] = None
    similarity: Annotated[
        Path | None, option("FILE", "A square table or array: how alike locations are.")
    ] = None
    max_memory: Annotated[float | None, option("GB", "For linking locations. Default: 8.")] = None

    def forecaster(self, location: str | None) -> Any:
        from tensoratoms.io.places import read_coordinates, read_similarity
        from tensoratoms.tasks.forecast import Forecaster

        settings = given(vars(self))
        if self.rank not in (None, "full", "auto"):
            settings["rank"] = numbers(self.rank, "--rank")
        if self.seasons not in (None, "auto"):
            settings["seasons"] = None if self.seasons == "none" else numbers(self.seasons, "--seasons")
        if self.coordinates:
            settings["coordinates"] = read_coordinates(self.coordinates, location)
        if self.similarity:
            settings["similarity"] = read_similarity(self.similarity)
        return Forecaster(**settings)


@with_groups
def forecast(
    data: Annotated[
        list[str] | None, typer.Argument(help="Tables, NetCDF files or arrays.", show_default=False)
    ] = None,
    *,
    output: Annotated[Path, option("FILE", "The table of forecasts.", "--output", "-o")] = Path(
        "forecast.csv"
    ),
    horizon: Annotated[int, option("STEPS", "How far to forecast.")] = 7,
    level: Annotated[float, option("SHARE", "The probability that an interval holds its reading.")] = 0.9,
    plot: Annotated[Path | None, option("FILE", "The picture. Default: the table's name, with .png.")] = None,
    backtest: Annotated[
        bool, typer.Option(help="First try the method on the last tenth of the rows.")
    ] = True,
    save: Annotated[Path | None, option("FILE", "Keep the forecaster, as .npz.")] = None,
    model: Annotated[
        Path | None, option("FILE", "Go on from a kept forecaster; DATA is its new rows.")
    ] = None,
    columns: Columns,
    settings: Settings,
) -> None:
    """Forecast readings by time, place and variable, with intervals and a backtest.

    \b
    Example: tensoratoms forecast weather.csv --time date --location station --horizon 7 --save model.npz
    Next day: tensoratoms forecast today.csv --model model.npz --save model.npz
    """
    from tensoratoms.io.table_writing import check_table_suffix, write_table
    from tensoratoms.report.forecast import draw_forecast
    from tensoratoms.report.saving import check_plot_suffix, save_plot
    from tensoratoms.tasks.forecast.settings import check_horizon

    if not data and model is None:
        raise ValueError("Name a file of readings, or a saved forecaster with --model.")
    files, plot = input_files(data) if data else [], plot or output.with_suffix(".png")
    check_table_suffix(output)
    check_plot_suffix(plot)
    check_horizon(horizon, level, 1)
    if save is not None and save.suffix != ".npz":
        raise ValueError(f"A forecaster is saved as .npz; got --save {save}.")
    for target in filter(None, (output, plot, save)):
        check_output(
            target, [*files, settings.coordinates, settings.similarity, None if target is save else model]
        )

    if model is None:
        forecaster, history = settings.forecaster(columns.location), columns.open(files, None)
        with progress_bar("Learning") as show:
            show(None)
            forecaster.fit(history)
        _describe(forecaster)
        if backtest:
            _backtest(forecaster, history, horizon, level)
    else:
        forecaster = _updated(model, files, columns, settings)
    forecasts = forecaster.predict_table(horizon, level)
    known = forecasts.iloc[:, -1].notna()
    if not known.all():
        print(f"Left out {(~known).sum() // horizon:,} series that have no reading at all.")
    write_table(forecasts[known], output)
    save_plot(plot, draw_forecast, forecaster, horizon, level)
    if save is not None:
        forecaster.save(save)
    times = forecasts.iloc[:, 0]
    print(
        f"Wrote {output} and {plot}: {_span(times.iloc[0], times.iloc[-1])}, with {level * 100:g}% intervals."
    )
    if save is not None:
        print(f"Saved {save}. Give it new rows with: tensoratoms forecast NEW --model {save} --save {save}")


def _updated(path: Path, files: list[Path], columns: Columns, settings: Settings) -> Any:
    from tensoratoms.loading import load
    from tensoratoms.tasks.forecast import Forecaster

    if stray := list(given(vars(settings))):
        raise ValueError(f"A saved forecaster keeps its settings. Leave out {flag_of(stray[0])}, or --model.")
    forecaster = load(path)
    if not isinstance(forecaster, Forecaster):
        raise ValueError(f"{path} holds a model of type {type(forecaster).__name__}, not a forecaster.")
    if files:
        before = forecaster.n_steps_seen_
        added = forecaster.partial_fit(columns.open(files, forecaster)).n_steps_seen_ - before
        print(f"Learned {counted(added, 'new step')}, after {before:,}.")
    return forecaster


def _short(number: float) -> str:
    return f"{number:.4g}" if number < 1000 else f"{number:,.0f}"


def _span(*times: Any) -> str:
    return " to ".join(dict.fromkeys(str(time).removesuffix(" 00:00:00") for time in times))


def _describe(forecaster: Any) -> None:
    layout, length = forecaster.layout_, forecaster.n_steps_seen_
    names = [str(name) for name in layout.group_names()]
    times = "" if layout.grid is None else f" of {layout.grid} ({_span(*layout.times(0, length)[[0, -1]])})"
    print(f"Read {length:,} steps{times} of {layout.series_names().size:,} series: ", end="")
    print(", ".join(names[:_MOST_LINES]) + (", ..." if len(names) > _MOST_LINES else "."))
    seasons = " and ".join(map(str, forecaster.seasons_))
    links = "none" if forecaster.rank_ == 0 else f"rank {forecaster.rank_}, ridge {forecaster.ridge_:.3g}"
    if forecaster.similarity_weight_:
        links += f", similarity weight {forecaster.similarity_weight_:g}"
    print(f"Seasons: {f'{seasons} steps' if seasons else 'none'}. Tensor between locations: {links}.")


def _backtest(forecaster: Any, history: Any, horizon: int, level: float) -> None:
    from tensoratoms.tasks.forecast.backtest import pooled

    try:
        with progress_bar("Backtest") as show, warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)  # The fit has just said the same.
            show(None)
            scores = forecaster.backtest(history, horizon, level)
    except ValueError as error:
        print(f"No backtest, since the rows before the last tenth are too few. {error}")
        return
    steps = scores.index.get_level_values("step").max()
    views = {"1 step": scores.loc[1]} | ({f"1 to {steps} steps": pooled(scores)} if steps > 1 else {})
    for reach, view in views.items():
        view = view[view["count"] > 0].drop(columns="count").rename_axis(None)
        print(
            f"\nBacktest on the last tenth, {reach} ahead: RMSE, and coverage of {level * 100:g}% intervals"
        )
        formats = {"coverage": "{:.0%}".format}
        print(view.to_string(float_format=_short, formatters=formats, max_rows=_MOST_LINES))
    print()
