"""What a fitted estimator offers: its attributes, and coding new samples piece by piece."""

import warnings
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from math import prod
from typing import Any, Literal

import numpy as np
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import validate_data

from tensoratoms.kernels.rank_one import khatri_rao
from tensoratoms.kernels.threads import using_threads
from tensoratoms.learning.sparse import adapted
from tensoratoms.learning.state import Settings, State, errors
from tensoratoms.models.base import Dictionary
from tensoratoms.models.restart import redundant_columns
from tensoratoms.sources.arrays import as_source
from tensoratoms.sources.base import Axis, Source, float_type
from tensoratoms.sources.feed import Feed
from tensoratoms.sources.gate import Window, check_samples
from tensoratoms.sources.labels import require_lined_up
from tensoratoms.sources.preprocess import repeat
from tensoratoms.sources.sparse import SparseSource, dense_source, require_dense_fits

Output = Literal["codes", "reconstruction", "errors", "imputed"]
_MOST_ATOM_ENTRIES = 1 << 28


class FittedDictionary:
    """The part of the estimators that only reads the model."""

    n_jobs: int | None
    axes_: tuple[Axis, ...]
    preprocessing_: tuple[dict[str, Any], ...]
    _settings: Settings
    _learned: State

    def __sklearn_is_fitted__(self) -> bool:
        return "_learned" in vars(self)

    @property
    def _state(self) -> State:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(
                f"This {type(self).__name__} is not fitted yet. Call fit or partial_fit first."
            )
        return self._learned

    @property
    def _fitted_settings(self) -> Settings:
        _ = self._state
        return self._settings

    @property
    def factors_(self) -> list[np.ndarray]:
        """One `(mode size, rank)` array for each mode."""
        return list(self._state.factors)

    @property
    def sample_shape_(self) -> tuple[int, ...]:
        return self._fitted_settings.layout.sample_shape

    @property
    def mode_axes_(self) -> tuple[tuple[int, ...], ...]:
        """The axes of a sample that make up each mode."""
        return self._fitted_settings.layout.mode_axes

    @property
    def code_shape_(self) -> tuple[int, ...]:
        return self._fitted_settings.code_shape

    @property
    def _n_features_out(self) -> int:
        return prod(self.code_shape_)

    @property
    def mean_(self) -> np.ndarray | None:
        """Each entry's mean if the model centres, with NaN where it was never observed."""
        mean = self._state.mean
        return None if mean is None else self._settings.layout.restored(mean[None])[0]

    @property
    def penalty_(self) -> float:
        """The l1 penalty on codes, `alpha * scale`."""
        return self._state.penalty(self._settings)

    @property
    def n_samples_seen_(self) -> int:
        return self._state.seen

    @property
    def n_iter_(self) -> int:
        """The passes that `fit` has finished."""
        return self._state.epoch

    @property
    def converged_(self) -> bool:
        return self._state.converged

    @property
    def usage_(self) -> np.ndarray:
        """Each atom's mean squared code in training."""
        return self._state.stats["usage"].copy()

    @property
    def history_(self) -> np.ndarray:
        """Rows of: samples processed, share of the sum of squares left unexplained, RMSE."""
        return np.array(self._state.history).reshape(-1, 3)

    @property
    def explained_(self) -> float:
        """The share of the sum of squares that was explained late in training."""
        return 1 - errors(self._state.stats.totals)[0]

    @property
    def rmse_(self) -> float:
        return errors(self._state.stats.totals)[1]

    @property
    def spare_atoms_(self) -> np.ndarray:
        """The atoms with a column that the model could do without: a lower rank would fit as well."""
        dictionary, spare = self._state.dictionary(self._settings), np.zeros(self.code_shape_, bool)
        for mode, column in redundant_columns(dictionary, self._state.stats):
            np.moveaxis(spare, mode, 0)[column] = True
        return np.flatnonzero(spare)

    @property
    def unobserved_(self) -> list[np.ndarray]:
        """For each mode, the rows in which training saw no entry. Their factor rows mean nothing."""
        stats = self._state.stats
        return [
            np.flatnonzero(stats[f"seen {mode}"] == 0) if stats.totals.complete == 0 else np.empty(0, np.intp)
            for mode in range(len(self._state.factors))
        ]

    def atoms(self, indices: Any = None) -> np.ndarray:
        """The atoms as samples, `(n_atoms, I1, ..., IN)`: all of them, or those at `indices`."""
        dictionary = self._state.dictionary(self._settings)
        chosen = np.atleast_1d(np.arange(self._n_features_out)[slice(None) if indices is None else indices])
        if len(chosen) * self._settings.layout.size > _MOST_ATOM_ENTRIES:
            raise ValueError(
                f"{len(chosen):,} atoms of shape {self.sample_shape_} would take over 2 GB. "
                "Ask for fewer, such as atoms(range(16))."
            )
        columns = zip(dictionary.factors, dictionary.columns(chosen), strict=True)
        return self._settings.layout.restored(khatri_rao([factor[:, used] for factor, used in columns]).T)

    def encode(self, X: Any) -> np.ndarray:
        """Codes in their own shape: a core for each sample, for Tucker."""
        codes = self._collect(X, "codes")
        return codes.reshape(len(codes), *self.code_shape_)

    def inverse_transform(self, X: Any) -> np.ndarray:
        """Samples in their own shape and units, from the result of `transform` or `encode`."""
        codes, shapes = np.asarray(X), ((self._n_features_out,), self.code_shape_)
        if codes.shape[1:] not in shapes:
            raise ValueError(
                f"Expected codes of shape {' or '.join(map(str, set(shapes)))} each; got {codes.shape}."
            )
        require_dense_fits(self.sample_shape_)
        dtype, codes = float_type(codes.dtype), codes.reshape(len(codes), self._n_features_out)
        with using_threads(self.n_jobs):
            return self._restored(self._state.dictionary(self._settings, dtype).reconstruct(codes))

    def impute(self, X: Any) -> np.ndarray:
        """A copy with NaN filled in. What cannot be known stays NaN, with a warning."""
        result = self._collect(X, "imputed")
        if unknown := int(np.isnan(result).sum()):
            warnings.warn(
                f"{unknown:,} entries stay NaN: their whole sample is missing, or their row was never seen.",
                stacklevel=2,
            )
        return result

    def score(self, X: Any, y: Any = None) -> float:
        """The share of the observed sum of squares that is explained; about the mean, if centred."""
        totals = np.zeros(3)
        for source in self._sources(X):
            for dictionary, piece, _ in self._pieces(source):
                with using_threads(self.n_jobs):
                    totals += dictionary.errors(piece).sum(axis=1)
        energy, residual, entries = totals.tolist()
        return 1 - residual / energy if energy else 1.0 if entries else np.nan

    def stream(self, X: Any, what: Output = "codes", *, client: Any = None) -> Iterator[np.ndarray]:
        """Yield results piece by piece, in constant memory. `"errors"` is each sample's RMSE."""
        if what not in ("codes", "reconstruction", "errors", "imputed"):
            raise ValueError(f"what must be 'codes', 'reconstruction', 'errors' or 'imputed'; got {what!r}.")
        for source in self._sources(X):
            yield from self._results_from(client, source, what)

    def _results_from(self, client: Any, source: Source, what: Output) -> Iterator[np.ndarray]:
        """Results from this process or, with a client, from its workers."""
        if client is None or len(source) == 0:
            return self._results(source, what)
        from tensoratoms.learning.cluster.crew import Crew

        coder = FittedDictionary()
        coder.n_jobs, coder._settings, coder._learned = self.n_jobs, self._settings, self._state.for_coding()
        crew = Crew(client, source, self._settings.piece_length, self.n_jobs)
        return crew.stream(partial(coder._results, what=what))

    def _sources(self, X: Any) -> Iterator[Source]:
        for batch in X if isinstance(X, Iterator) else [X]:
            yield self._checked(batch)

    def _checked(self, X: Any) -> Source:
        """New samples, with the model's preprocessing if they come from a file, and of the model's shape."""
        expected = self.sample_shape_
        source = (
            repeat(X, self.preprocessing_) if isinstance(X, Source) and self.preprocessing_ else as_source(X)
        )
        check_samples(source)
        if isinstance(source, SparseSource):
            source = source.matching(expected, self.axes_)
        if hasattr(X, "iloc") or hasattr(self, "feature_names_in_"):
            validate_data(self, X, skip_check_array=True, reset=False)
        if source.sample_shape != expected:
            name = type(self).__name__
            features = (
                f" X has {source.shape[1]} features, but {name} is expecting {expected[0]} features as input."
            )
            raise ValueError(
                f"The model was fitted on samples of shape {expected}, but these are {source.sample_shape}."
                + (features if len(expected) == len(source.sample_shape) == 1 else "")
            )
        if type(X) is not np.ndarray and not isinstance(source, SparseSource):
            require_lined_up(self.axes_, source.axes[1:])
        return source

    def _pieces(self, source: Source, windows: Any = None) -> Iterator[tuple[Dictionary, Any, Window]]:
        """All samples of a source, or those in `windows`."""
        state, settings = self._state, adapted(self._settings, source)
        dictionary = state.dictionary(settings, state.dtype(source.dtype))
        with using_threads(self.n_jobs):
            feed = Feed(source, settings.piece_length)
        with closing(feed):
            for window in windows or feed.take(len(source)):
                with using_threads(self.n_jobs):
                    piece = state.admit(settings, window)
                yield dictionary, piece, window

    def _results(self, source: Source, what: Output, windows: Any = None) -> Iterator[np.ndarray]:
        dtype = float_type(source.dtype)
        source = dense_source(source) if what in ("reconstruction", "imputed") else source
        for dictionary, piece, window in self._pieces(source, windows):
            with using_threads(self.n_jobs):
                if what == "errors":
                    _, residual, entries = dictionary.errors(piece)
                    result = np.sqrt(residual / np.where(entries > 0, entries, np.nan))
                elif what == "imputed":
                    result = self._imputed(
                        dictionary, piece, window.raw[window.rows].astype(dtype, copy=False)
                    )
                else:
                    result = dictionary.encode(piece)
                    result = result if what == "codes" else self._restored(dictionary.reconstruct(result))
            yield result.astype(dtype, copy=False)

    def _imputed(self, dictionary: Dictionary, piece: Any, samples: np.ndarray) -> np.ndarray:
        gappy, values = piece.split_gaps()
        if gappy.any():
            fitted = dictionary.reconstruct(dictionary.encode(piece.part(gappy)))
            fitted[np.isnan(values).all(axis=1)] = np.nan
            for mode, rows in enumerate(self.unobserved_):
                np.moveaxis(fitted.reshape(len(fitted), *dictionary.shape), mode + 1, 0)[rows] = np.nan
            samples[gappy] = np.where(np.isnan(samples[gappy]), self._restored(fitted), samples[gappy])
        return samples

    def _restored(self, flat: np.ndarray) -> np.ndarray:
        if self._state.mean is not None:
            flat += self._state.mean.astype(flat.dtype)
        return self._settings.layout.restored(flat)

    def _collect(self, X: Any, what: Output, client: Any = None) -> np.ndarray:
        if isinstance(X, Iterator):
            parts = [self._collect(batch, what, client) for batch in X]
            return np.concatenate(parts) if parts else self._collect(np.empty((0, *self.sample_shape_)), what)
        source = self._checked(X)
        shape = (self._n_features_out,) if what == "codes" else self.sample_shape_
        if what != "codes":
            source = dense_source(source)
        if 0 < len(source) <= self._settings.piece_length and client is None:
            return list(self._results(source, what))[0]  # noqa: RUF015
        result, filled = np.empty((len(source), *shape), float_type(source.dtype)), 0
        for part in self._results_from(client, source, what):
            result[filled : filled + len(part)], filled = part, filled + len(part)
        return result
