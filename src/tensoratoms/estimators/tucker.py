"""Online Tucker dictionary learning."""

from tensoratoms.estimators.base import OnlineDictionary
from tensoratoms.models.tucker import TuckerDictionary


class OnlineTucker(OnlineDictionary):
    """Learn one factor per mode, so that each sample is near `core x_1 A1 ... x_N AN`.

    Data is `(n_samples, I1, ..., IN)`, with NaN for missing entries. The method is that of Traoré, Berar
    and Rakotomamonjy (2018).

    Parameters
    ----------
    rank : int or one int per mode, default 4 or the mode's size
        Columns of each factor. It may exceed the mode's size, unless the mode is orthogonal.
    alpha, scale : float or "auto"
        The l1 penalty on codes is `alpha * scale`. The automatic `alpha` is 0, or 0.1 if the dictionary is
        overcomplete; the automatic `scale` is the median RMS of the first 256 nonzero samples.
    constraint : None, "nonnegative", "orthogonal" or "fixed"; or one per mode
    positive_code : bool, default true if every learned factor is nonnegative
    ridge : float, optional
        Adds `ridge * scale**2 * |A|**2 / 2` per factor, in place of unit-norm columns. Needs `alpha > 0`.
    radius : float or None
        A step of weight `w` moves a factor by at most `radius * w`.
    center : bool
        Subtract each entry's mean.
    sparsity : float or one per mode
        The share of a column's peak that is taken off its entries, which makes atoms local.
    merge : list of tuples, optional
        Groups of sample axes that form one mode, such as `[(0, 1)]`.
    schedule : Power or HalfLife, optional
        The weight of a new batch.
    init : "auto", "random", "dct", "extreme" or a list of factors
        "extreme" takes the purest samples as fixed atoms, for unmixing.
    batch_size : int, "auto" or "full"
    max_epochs, tol : optional
        `fit` stops after so many passes, or when the objective has settled to this relative change.
    shuffle : bool
    random_state, n_jobs, verbose
        As in scikit-learn. `n_jobs=None` uses all usable cores, and never changes the result.
    callback : callable, optional
        Given a `Progress` after each step of `fit`. A true result stops the fit.

    Examples
    --------
    >>> import numpy as np, tensoratoms as ta
    >>> X = np.random.default_rng(0).random((100, 8, 8, 3))
    >>> ta.OnlineTucker(rank=(4, 4, 2)).fit(X).encode(X).shape
    (100, 4, 4, 2)
    """

    _model = TuckerDictionary
