"""Labels that differ only in case or punctuation, such as "St. Louis" and "st louis"."""

import re
import warnings
from unicodedata import normalize

import numpy as np
import pandas as pd

# Other signs tell labels apart, as in C++ and C#, A+ and A-, or 1-11 and 11-1.
_PUNCTUATION = re.compile(r"""(?:[\s\0_.,;:!?'"\u2018\u2019\u201c\u201d]|(?<=[^\W\d])-(?=\w))+""")
# In generated keys such as aX3bQ, every character counts.
_GENERATED = re.compile(r"[\w-]*[a-z][0-9]*[A-Z][\w-]*")


def settle_spellings(
    column: pd.Series,
    positions: np.ndarray,
    labels: pd.Index,
    rule: str,
    others: list[np.ndarray] | None,
) -> tuple[np.ndarray, pd.Index]:
    """The rows' positions and the labels, after the `rule` "warn", "merge" or "keep".

    `others` has the rows' positions on the other axes, if each combination should have one row. Labels that
    mostly have a row each there are different things, and need no warning.
    """
    if rule not in ("warn", "merge", "keep"):
        raise ValueError(f"spellings must be warn, merge or keep; got {rule!r}.")
    if rule == "keep" or labels.dtype.kind != "O":
        return positions, labels
    texts = labels.tolist()
    keys = [_PUNCTUATION.sub(" ", normalize("NFKC", text)).strip().casefold() or text for text in texts]
    if len(set(keys)) == len(keys):
        return positions, labels
    groups = pd.factorize(np.array(keys, object))[0]
    counts = pd.Series(np.bincount(positions, minlength=len(texts)))
    commonest = counts.groupby(groups).idxmax().to_numpy()
    if rule == "merge":
        return groups[positions], labels[commonest]
    if 2 * sum(bool(_GENERATED.fullmatch(text)) for text in texts) > len(texts) > 100:
        return positions, labels
    unusual = commonest[groups] != np.arange(len(texts))
    if others is not None:
        shared = pd.DataFrame(dict(enumerate([groups[positions], *others]))).duplicated(keep=False)
        unusual &= 2 * np.bincount(positions, shared, len(texts)) <= counts.to_numpy()
    if len(odd := np.flatnonzero(unusual)):
        pair = " and ".join(
            f"{texts[place][:60]!r} (row {column.index[positions == place][0]})"
            for place in (int(commonest[groups[odd[0]]]), int(odd[0]))
        )
        warnings.warn(
            f"In the column {column.name!r}, {pair} differ only in case or punctuation, and are kept apart "
            f"({len(odd):,} in all). Add --spellings merge if they mean the same, or else --spellings keep.",
            stacklevel=2,
        )
    return positions, labels
