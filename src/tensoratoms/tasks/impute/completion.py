"""`impute` and `complete`: any kind of array in, tile by tile through the search, and the same kind out."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np

from tensoratoms.kernels.threads import using_threads
from tensoratoms.tasks.impute.search import EFFORTS, Choice, Effort, Trial, guesswork, search
from tensoratoms.tasks.impute.tiles import TILE_ENTRIES, Levels, measure_levels, read_block, tiles
from tensoratoms.tasks.progress import Progress, share_of, silent

# The errors within one long gap are much alike, so it takes this many gaps to measure them.
_ENOUGH_GAPS = 500


@dataclass(frozen=True)
class Completion:
    """A filled tensor, and the reasons to trust it or not.

    Attributes
    ----------
    values
        The data with its gaps filled.
    rmse, naive_rmse : float, or ndarray with one entry per variable
        The error on held-out entries, in the data's units: of this fill, and of the best naive one.
        NaN if nothing was held out.
    n_filled, n_held_out : int
        The gaps that were filled, and the known entries that the errors were measured on.
    n_guessed : int
        Filled entries of slices that have no data, along an axis whose neighbours tell nothing.
        They hold an average, and `rmse` does not speak for them.
    n_left : int
        Entries that are still NaN: outside `where`, or of a variable that has no value at all.
    choices : list of Choice
        The ranks and factors that were chosen, for each tile and repeat.
    """

    values: Any
    rmse: Any
    naive_rmse: Any
    n_filled: int
    n_held_out: int
    n_guessed: int
    n_left: int
    choices: list[Choice]


def impute(X: Any, **options: Any) -> Any:
    """Return a copy of `X` with its NaN filled. Options are as in `complete`, which also gives errors."""
    result = complete(X, **options)
    if result.n_guessed:
        warnings.warn(
            f"{result.n_guessed:,} entries lie in slices that have no data and no telling neighbours. "
            "They hold an average. Pass where= to leave them missing.",
            stacklevel=2,
        )
    if result.n_left and options.get("where") is None:
        warnings.warn(
            f"{result.n_left:,} entries stay NaN: their variable has no value at all.", stacklevel=2
        )
    return result.values


def complete(
    X: Any,
    *,
    quality: str = "balanced",
    variable_axis: int | None = None,
    where: Any = None,
    out: np.ndarray | None = None,
    random_state: int | np.random.Generator | None = 0,
    n_jobs: int | None = None,
    progress: Progress | None = None,
) -> Completion:
    """Fill the gaps of a tensor, and measure the fill on known entries that were hidden from it.

    Parameters
    ----------
    X : array, masked array, memmap, DataArray, DataFrame or Series
        Of any order. NaN and masked entries are gaps. Known entries come back bit-identical.
    quality : {"fast", "balanced", "best"}
        How long to search.
    variable_axis : int, optional
        An axis whose slices are in different units. Each is standardised, and gets its own error.
        For a DataFrame it is the columns.
    where : array of bool, optional
        Fill only these gaps; it broadcasts against `X`. Others, such as land in a sea map, stay NaN.
    out : ndarray, optional
        Where to write the result: a memmap, if it is too large for memory. It cannot be `X` itself.
    random_state : int, Generator or None
        Chooses the held-out entries.
    n_jobs : int, optional
        Threads; by default all usable cores.
    progress : callable, optional
        Called now and then with the share of the work that is done.
    """
    if quality not in EFFORTS:
        raise ValueError(f"quality must be one of {', '.join(EFFORTS)}; got {quality!r}.")
    data = _as_array(X)
    if variable_axis is None and hasattr(X, "columns"):
        variable_axis = 1
    if variable_axis is not None:
        variable_axis = np.lib.array_utils.normalize_axis_index(variable_axis, data.ndim, "variable_axis")
    wanted = None if where is None else np.broadcast_to(np.asarray(where, bool), data.shape)
    out = _checked_output(out, data)
    blocks = tiles(data.shape, variable_axis)
    levels = measure_levels(data, blocks, variable_axis)
    if data.size and np.isnan(levels.mean).all():
        raise ValueError("Every entry is missing, so there is nothing to fill the gaps from.")
    filler = _Filler(levels, variable_axis, EFFORTS[quality], np.random.default_rng(random_state))
    with using_threads(n_jobs):
        for done, tile in enumerate(blocks):
            report = share_of(progress or silent, done, len(blocks))
            block = read_block(data, tile.outer)
            out[tile.target] = filler.fill(
                block, None if wanted is None else wanted[tile.outer], tile.inner, report
            )
            report(1)
    return filler.result(_like(X, out))


def _as_array(X: Any) -> Any:
    """Something that gives arrays when it is sliced. Memmaps and masked arrays stay what they are."""
    if hasattr(X, "iloc") and all(dtype.kind in "biuf" for dtype in np.atleast_1d(X.dtypes)):
        X = X.to_numpy(np.float32 if np.all(X.dtypes == np.float32) else float, na_value=np.nan)
    data = X if isinstance(X, np.ndarray) and not isinstance(X, np.matrix) else np.asarray(X)
    if data.dtype.kind not in "biuf" or data.ndim == 0:
        raise ValueError(
            f"Expected an array of real numbers, with NaN for gaps; got {data.dtype} of shape {data.shape}. "
            "In a DataFrame, move dates and labels to the index."
        )
    return data


def _checked_output(out: np.ndarray | None, data: np.ndarray) -> np.ndarray:
    dtype = np.result_type(data.dtype, np.float32)
    if out is None:
        return np.empty(data.shape, dtype)
    if out.shape != data.shape or not np.can_cast(dtype, out.dtype) or np.may_share_memory(out, data):
        raise ValueError(f"out must be a separate array of shape {data.shape} that holds {dtype}.")
    return out


def _standardised(block: np.ndarray, known: np.ndarray, levels: Levels) -> np.ndarray:
    values = np.where(known, block - levels.mean.astype(block.dtype), 0)
    values /= np.where(levels.spread > 0, levels.spread, 1).astype(block.dtype)
    return values.astype(np.float32, copy=False)


def _like(X: Any, values: np.ndarray) -> Any:
    """Give `values` the labels of `X`, if it has any."""
    if hasattr(X, "columns"):
        return type(X)(values, index=X.index, columns=X.columns)
    if hasattr(X, "iloc"):
        return type(X)(values, index=X.index, name=X.name)
    return X.copy(data=values) if hasattr(X, "coords") else values


class _Filler:
    """Fills one tile after another, and keeps the counts and the squared held-out errors of each variable."""

    def __init__(
        self, levels: Levels, variable_axis: int | None, effort: Effort, rng: np.random.Generator
    ) -> None:
        self.levels, self.axis, self.effort, self.rng = levels, variable_axis, effort, rng
        self.sums = np.zeros((3, levels.spread.size))
        self.choices: list[Choice] = []
        self.filled = self.guessed = self.left = 0

    def fill(
        self,
        block: np.ndarray,
        wanted: np.ndarray | None,
        inner: tuple[slice, ...],
        report: Progress,
    ) -> np.ndarray:
        """The `inner` part of `block`, with its wanted gaps filled."""
        levels, known = self.levels, ~np.isnan(block)
        gaps = ~known & ~np.isnan(levels.mean)
        if wanted is not None:
            gaps &= wanted
        filled = int(np.count_nonzero(gaps[inner]))
        self.filled += filled
        self.left += int(np.count_nonzero(~known[inner])) - filled
        if not filled:
            return block[inner]
        values = _standardised(block, known, levels)
        estimate, guessed = np.zeros_like(values), gaps
        if known.any():
            estimate = self._mean_of_searches(values, known, gaps, report)
            guessed = guesswork(estimate, known)
        self.guessed += int(np.count_nonzero(guessed[inner] & gaps[inner]))
        estimate = estimate * levels.spread.astype(block.dtype)
        estimate += levels.mean.astype(block.dtype)
        # Counts, prices and intensities stay nonnegative.
        np.maximum(estimate, np.where(levels.least >= 0, 0, -np.inf).astype(block.dtype), out=estimate)
        return np.where(gaps, estimate, block)[inner]

    def _mean_of_searches(
        self, values: np.ndarray, known: np.ndarray, gaps: np.ndarray, report: Progress
    ) -> np.ndarray:
        effort, total, done, n_gaps = self.effort, np.zeros_like(values), 0, 0.0
        # Further searches are for the error's sake, so together they cost no more than one whole tile.
        most = max(effort.repeats, min(effort.most_repeats, TILE_ENTRIES // values.size))
        while done < effort.repeats or (done < most and n_gaps < _ENOUGH_GAPS):
            shown = share_of(report, done, effort.repeats) if done < effort.repeats else silent
            trial = search(values, known, gaps, self.axis, effort, self.rng, shown)
            total += trial.estimate
            self._count(trial)
            done, n_gaps = done + 1, n_gaps + trial.n_gaps
        total /= done
        return total

    def _count(self, trial: Trial) -> None:
        variables = np.zeros_like(trial.held_out)
        if self.axis is not None:
            variables = np.unravel_index(trial.held_out, trial.estimate.shape)[self.axis]
        for row, weights in enumerate((None, trial.errors**2, trial.naive_errors**2)):
            self.sums[row] += np.bincount(variables, weights, self.sums.shape[1])
        self.choices.append(trial.choice)

    def result(self, values: Any) -> Completion:
        with np.errstate(invalid="ignore"):
            errors = np.sqrt(self.sums[1:] / self.sums[0]) * self.levels.spread.ravel()
        rmse, naive_rmse = errors[:, 0].tolist() if self.axis is None else errors
        held_out = int(self.sums[0].sum())
        return Completion(
            values, rmse, naive_rmse, self.filled, held_out, self.guessed, self.left, self.choices
        )
