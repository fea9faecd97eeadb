"""The scikit-learn face that both estimators share."""

import sys
import warnings
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from numbers import Integral
from operator import is_, itemgetter
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state
from sklearn.utils.validation import validate_data

from tensoratoms import archive
from tensoratoms.estimators import storage
from tensoratoms.estimators.fitted import FittedDictionary
from tensoratoms.estimators.settings import PARAMETERS, resolve
from tensoratoms.files import PathLike
from tensoratoms.kernels.threads import using_threads
from tensoratoms.learning.loop import MOST_EPOCHS, learn, learn_once
from tensoratoms.learning.samples import Samples
from tensoratoms.learning.schedule import HalfLife, Power
from tensoratoms.learning.sparse import adapted
from tensoratoms.learning.start import pilot_length
from tensoratoms.learning.state import Settings, State
from tensoratoms.models.base import Dictionary
from tensoratoms.sources.arrays import as_source
from tensoratoms.sources.base import Source
from tensoratoms.sources.gate import check_samples
from tensoratoms.sources.sparse import SparseSource
from tensoratoms.sources.stream import batches_of

_parameters = itemgetter(*PARAMETERS)


@dataclass(frozen=True)
class Progress:
    """What a callback is given after each step. `fraction` is how much of this pass is done, if known."""

    model: Any
    epoch: int
    n_samples_seen: int
    fraction: float | None
    explained: float
    rmse: float


class OnlineDictionary(FittedDictionary, ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """An estimator that learns the dictionary `_model` with the one online loop."""

    _model: ClassVar[type[Dictionary]]

    def __init__(
        self,
        rank: Any = None,
        *,
        alpha: float | str = "auto",
        scale: float | str = "auto",
        constraint: Any = None,
        positive_code: bool | None = None,
        ridge: float | None = None,
        radius: float | None = 30.0,
        center: bool = False,
        sparsity: Any = 0.0,
        merge: Any = None,
        schedule: Power | HalfLife | None = None,
        init: Any = "auto",
        batch_size: int | str = "auto",
        max_epochs: int | None = None,
        tol: float | None = None,
        shuffle: bool = True,
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: int = 0,
        callback: Callable[[Progress], Any] | None = None,
    ) -> None:
        self.rank = rank
        self.alpha = alpha
        self.scale = scale
        self.constraint = constraint
        self.positive_code = positive_code
        self.ridge = ridge
        self.radius = radius
        self.center = center
        self.sparsity = sparsity
        self.merge = merge
        self.schedule = schedule
        self.init = init
        self.batch_size = batch_size
        self.max_epochs = max_epochs
        self.tol = tol
        self.shuffle = shuffle
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.callback = callback

    def fit(self, X: Any, y: Any = None, *, resume: bool = False, client: Any = None) -> Self:
        """Learn from an array, a source or an iterator of batches.

        With `resume`, a model that was stopped or saved during a fit on the same data goes on from there.
        With `client`, a `dask.distributed.Client`, its workers read and code the samples.
        """
        with using_threads(self.n_jobs):
            if isinstance(X, Iterator) and client is None:
                if resume:
                    raise ValueError("An iterator cannot be rewound, so it cannot resume. Use partial_fit.")
                finished = self._fit_stream(X)
            else:
                finished = self._fit_source(X, resume and self.__sklearn_is_fitted__(), client)
        if finished:
            self._warn_of_limits()
        return self

    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Learn from one more batch. If that fails, the model stays as it was."""
        fitted = self.__sklearn_is_fitted__()
        if fitted and isinstance(X, np.ndarray) and X.size <= self._settings.most_unthreaded:
            self._learn_from(X, fitted)
        elif not isinstance(X, list | tuple) or X:
            with using_threads(self.n_jobs):
                self._learn_from(X, fitted)
        return self

    def transform(self, X: Any, *, client: Any = None) -> np.ndarray:
        """Codes, as `(n_samples, n_atoms)`. With a Dask `client`, its workers read and code the samples."""
        return self._collect(X, "codes", client)

    def fit_transform(self, X: Any, y: Any = None, **options: Any) -> np.ndarray:
        """`fit`, then `transform`."""
        if isinstance(X, Iterator):
            raise ValueError(
                "fit_transform reads the data twice. Pass an array or a source, not an iterator."
            )
        return self.fit(X, y, **options).transform(X, client=options.get("client"))

    def save(self, path: PathLike) -> None:
        """Write the model, with all that it needs to go on learning. `tensoratoms.load` reads it."""
        archive.write(
            path, f"Online{self._model.__name__.removesuffix('Dictionary')}", storage.content_of(self)
        )

    @classmethod
    def from_content(cls, content: dict[str, Any]) -> Self:
        return storage.restored(cls, content)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.three_d_array = True
        tags.input_tags.sparse = not self.center
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _resolve(self, sample_shape: tuple[int, ...]) -> Settings:
        return resolve(self._model, self.__dict__, sample_shape)

    def _current_settings(self) -> Settings:
        """The settings for going on. They are resolved again only if a parameter was set."""
        old = self._settings
        if all(map(is_, _parameters(vars(self)), old.parameters.values())):
            return old
        new = self._resolve(self.sample_shape_)
        if (new.form.ranks, new.layout, new.center) != (old.form.ranks, old.layout, old.center):
            raise ValueError("rank, merge and center cannot change during learning. Call fit to start again.")
        return new

    def _blank(self) -> State:
        if isinstance(self.random_state, Integral) and 0 <= int(self.random_state) < 2**32:
            # Scrambled, or the start would repeat the draws of data that was made with the same seed.
            return State([], (int(self.random_state) + 1) * 2654435761 % 2**32)
        generator = isinstance(self.random_state, np.random.Generator)
        draw = self.random_state.integers if generator else check_random_state(self.random_state).randint
        return State([], int(draw(2**31 - 1)))

    def _first_source(self, X: Any) -> Source:
        source = as_source(X)
        check_samples(source)
        return source

    def _describe(self, X: Any, source: Source) -> None:
        self.__dict__.pop("feature_names_in_", None)
        if hasattr(X, "iloc"):
            validate_data(self, X, skip_check_array=True)
        self.n_features_in_, self.axes_, self.preprocessing_ = (
            source.shape[1],
            source.axes[1:],
            source.preprocessing,
        )

    def _learn_from(self, X: Any, fitted: bool) -> None:
        source = self._checked(X) if fitted else self._first_source(X)
        if source.shape[0]:
            settings = self._current_settings() if fitted else self._resolve(source.sample_shape)
            (state,) = deque(learn_once(settings, self._learned if fitted else self._blank(), source), 1)
            if not fitted:
                self._describe(X, source)
            self._settings, self._learned = settings, state

    def _fit_source(self, X: Any, resume: bool, client: Any) -> bool:
        source = self._first_source(X)
        if len(source) == 0:
            raise ValueError(f"There are no samples to learn from: the data has shape {source.shape}.")
        if resume and source.shape != (expected := (self._learned.length, *self.sample_shape_)):
            raise ValueError(
                f"Cannot resume: the fit was on data of shape {expected}, and this has shape {source.shape}."
                if expected[0]
                else "Cannot resume: this model learned from a stream. Use partial_fit, or fit afresh."
            )
        settings = self._current_settings() if resume else self._resolve(source.sample_shape)
        first = self._learned if resume else replace(self._blank(), length=len(source))
        if client is None:
            samples = Samples(adapted(settings, source), source)
        else:
            from tensoratoms.learning.cluster.samples import ClusterSamples

            samples = ClusterSamples(settings, source, client, self.n_jobs)
        with closing(learn(samples.settings, first, samples)) as states:
            for steps, state in enumerate(states):
                if steps == 0:
                    self._describe(X, source)
                if self._stepped(settings, state, state.position / len(source) or 1.0):
                    return False
        return True

    def _fit_stream(self, X: Iterator[Any]) -> bool:
        def wanted(source: Source) -> int:
            settings = self._resolve(source.sample_shape)
            warm = isinstance(settings.init, str) and settings.batch_size == "auto"
            count = 512 if isinstance(source, SparseSource) else pilot_length(settings)
            return min(count, 512) if warm else 0

        state = self._blank()
        for source in batches_of(X, wanted):
            settings = self._settings if state.factors else self._resolve(source.sample_shape)
            before = state
            try:
                for stepped in learn_once(settings, state, source, first=state.seen):
                    if not state.factors:
                        self._describe(None, source)
                    if self._stepped(settings, state := stepped, None):
                        return False
            except ValueError:
                if before.factors:  # A batch of several steps fails as a whole.
                    self._learned = before
                raise
        if not state.factors:
            raise ValueError("The iterator gave no samples. If it was used before, make a new one.")
        self._learned = replace(state, epoch=1)
        return True

    def _stepped(self, settings: Settings, state: State, fraction: float | None) -> bool:
        """Take on a new state, tell the user, and return whether to stop."""
        self._settings, self._learned = settings, state
        if self.verbose and (fraction == 1 or self.verbose > 1):
            summary = f"explained {self.explained_:.4%}, RMSE {self.rmse_:.5g}"
            print(f"pass {state.epoch}, {state.seen:,} samples: {summary}", file=sys.stderr)
        if self.callback is None:
            return False
        return bool(
            self.callback(Progress(self, state.epoch, state.seen, fraction, self.explained_, self.rmse_))
        )

    def _warn_of_limits(self) -> None:
        state, settings = self._learned, self._settings
        if not state.converged and settings.max_epochs is None and state.epoch >= MOST_EPOCHS:
            message = f"The error was still falling after {MOST_EPOCHS} passes. Raise max_epochs or tol."
            warnings.warn(message, ConvergenceWarning, stacklevel=3)
        if rows := sum(map(len, self.unobserved_)):
            message = (
                f"{rows:,} position(s) were never observed in any sample, so the atoms say nothing there."
            )
            warnings.warn(message, stacklevel=3)
        elif state.stats.totals.residual >= state.stats.totals.energy * (1 - 1e-9):
            message = (
                "The atoms explain nothing: the data is zero, or alpha or a constraint forbids all codes."
            )
            warnings.warn(message, stacklevel=3)
