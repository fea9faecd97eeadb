"""Online CP dictionary learning."""

from collections.abc import Callable
from typing import Any

from tensoratoms.estimators.base import OnlineDictionary, Progress
from tensoratoms.learning.schedule import HalfLife, Power
from tensoratoms.models.cp import CPDictionary


class OnlineCP(OnlineDictionary):
    """Learn rank-one atoms, so that each sample is near a combination of them.

    Data is `(n_samples, I1, ..., IN)`, with NaN for missing entries. With one mode this is online NMF. The
    method is that of Lyu, Strohmeier and Needell (2022).

    Parameters
    ----------
    rank : int, default 4 or the size of a sample
        The number of atoms.
    constraint : "nonnegative", None or "fixed"; or one per mode

    All other parameters mean what they do in `OnlineTucker`.

    Examples
    --------
    >>> import numpy as np, tensoratoms as ta
    >>> X = np.random.default_rng(0).random((100, 8, 8, 3))
    >>> ta.OnlineCP(rank=5, merge=[(0, 1)]).fit(X).atoms().shape
    (5, 8, 8, 3)
    """

    _model = CPDictionary

    def __init__(
        self,
        rank: int | None = None,
        *,
        alpha: float | str = "auto",
        scale: float | str = "auto",
        constraint: Any = "nonnegative",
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
        # scikit-learn reads defaults from this signature, and only that of `constraint` differs.
        super().__init__(
            **{name: value for name, value in locals().items() if name not in ("self", "__class__")}
        )
