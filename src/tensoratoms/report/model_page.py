"""The HTML report of a fitted dictionary."""

from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from tensoratoms.files import PathLike
from tensoratoms.report import activity, figures
from tensoratoms.report.cards import card_part
from tensoratoms.report.dictionary import Dictionary
from tensoratoms.report.page import write_page
from tensoratoms.report.style import styled
from tensoratoms.sources.preprocess import describe

_MOST_COLUMNS = 24  # Of each factor.
_TIMES = " \N{MULTIPLICATION SIGN} "


@styled()
def write_report(
    path: PathLike,
    model: Any,
    X: Any,
    title: str,
    max_atoms: int,
    progress: Callable[[float], None] = lambda fraction: None,
) -> None:
    """Write the page that `plot.report` describes. `progress` hears how much of `X` has been coded."""
    dictionary = Dictionary.of_model(model)
    atoms = dictionary.choose(None, max_atoms)
    pictures = [dictionary.atom_pictures(atom) for atom in atoms]
    reconstructions = None
    if X is not None:
        source = activity.samples_for(model, X)
        for own, codes in zip(pictures, activity.code_pictures(model, source, atoms, progress), strict=True):
            own.append(codes)
        if examples := activity.reconstruction_pictures(model, source):
            reconstructions = activity.draw_reconstructions(Figure(), examples)
    shares = dictionary.usage.ravel() / (dictionary.usage.sum() or 1)
    tucker = dictionary.usage.ndim > 1
    cards = [
        {
            "number": atom,
            "columns": dictionary.columns_of(atom) if tucker else None,
            "share": _percent(shares[atom]),
            "parts": [card_part(picture) for picture in own],
        }
        for atom, own in zip(atoms.tolist(), pictures, strict=True)
    ]
    # The cards of a CP model with a single image mode are its factor already.
    repeats_cards = len(dictionary.factors) == 1 and pictures[0][0].kind != "curve"
    write_page(
        path,
        "model.html",
        title=title,
        kind=type(model).__name__,
        facts=_facts(model, dictionary),
        notes=_notes(model, dictionary),
        cards=cards,
        n_atoms=dictionary.usage.size,
        has_data=X is not None,
        factors=None if repeats_cards else figures.draw_factors(Figure(), dictionary, _MOST_COLUMNS),
        reconstructions=reconstructions,
        learning=figures.draw_learning_curve(Figure(), model.history_) if len(model.history_) > 1 else None,
        settings=_settings(model),
    )


def _percent(share: float) -> str:
    return "<0.01%" if 0 < share < 1e-4 else f"{share:.2%}" if share < 0.01 else f"{share:.1%}"


def _facts(model: Any, dictionary: Dictionary) -> dict[str, str]:
    ranks = f" ({_TIMES.join(map(str, dictionary.usage.shape))})" if dictionary.usage.ndim > 1 else ""
    return {
        "Atoms": f"{dictionary.usage.size:,}{ranks}",
        f"Sample ({', '.join(axis.name for axis in dictionary.axes)})": _TIMES.join(
            map(str, dictionary.shape)
        ),
        "Sum of squares explained": f"{model.explained_:.2%}",
        "RMSE": f"{model.rmse_:.4g}",
        "Samples seen": f"{model.n_samples_seen_:,}",
    }


def _notes(model: Any, dictionary: Dictionary) -> list[str]:
    notes = []
    if model.n_iter_ and not model.converged_:
        notes.append("The fit stopped before it had converged. More passes may improve the atoms.")
    if spare := len(model.spare_atoms_):
        notes.append(f"Unused or repeated atoms: {spare:,} of {dictionary.usage.size:,}. Try a smaller rank.")
    if unobserved := sum(map(len, model.unobserved_)):
        notes.append(
            f"Positions that no sample had a value for: {unobserved:,}. They are drawn grey or empty."
        )
    return notes


def _settings(model: Any) -> list[tuple[str, str]]:
    """The rank, what differs from the defaults, and the preprocessing."""
    defaults = type(model)().get_params()
    rows = []
    for name, value in model.get_params().items():
        given = isinstance(value, list | tuple) and any(isinstance(item, np.ndarray) for item in value)
        if name == "rank" or (name != "callback" and repr(value) != repr(defaults[name])):
            rows.append((name, "given factors" if given else str(value)))
    return rows + [("preprocessing", describe(step)) for step in model.preprocessing_]
