"""Pictures of what was learned: `ta.plot`.

Each function but `report` returns a new pyplot figure, so `plt.show()`, `figure.savefig(...)` and notebooks
work as usual. The picture follows the meaning of each mode: images for space, curves for time and spectra,
labelled bars for categories.
"""

from typing import Any

from matplotlib import pyplot
from matplotlib.figure import Figure

from tensoratoms.files import PathLike
from tensoratoms.report import activity, figures
from tensoratoms.report.dictionary import Dictionary
from tensoratoms.report.model_page import write_report
from tensoratoms.report.selection import draw_selection
from tensoratoms.report.style import styled
from tensoratoms.tasks.select import RankSelection

__all__ = ["atoms", "codes", "factors", "learning_curve", "reconstructions", "report", "selection"]


@styled()
def atoms(model: Any, indices: Any = None) -> Figure:
    """Draw atoms, each with its number: its column in the result of `transform`.

    Parameters
    ----------
    model : OnlineTucker, OnlineCP or tuple
        A fitted estimator, or the pair that `cp` or `tucker` returns.
    indices : sequence of int, optional
        The atoms to draw. The default is the most used: up to 200 if an atom is one image, otherwise 12.
    """
    dictionary = Dictionary.of(model)
    chosen = dictionary.choose(indices, 200 if figures.fits_a_sheet(dictionary.atom_pictures(0)) else 12)
    pictures = [dictionary.atom_pictures(atom) for atom in chosen]
    return figures.draw_atom_sheet(pyplot.figure(), pictures, chosen)


@styled()
def factors(result: Any, max_columns: int = 24) -> Figure:
    """Draw the columns of every mode's factor.

    Parameters
    ----------
    result : OnlineTucker, OnlineCP or tuple
        A fitted estimator, or the pair that `cp` or `tucker` (ours or TensorLy's) returns.
    max_columns : int
        Of a wider factor, only this many columns are drawn, the most used.
    """
    if max_columns < 1:
        raise ValueError(f"max_columns must be at least 1; got {max_columns}.")
    dictionary = Dictionary.of(result)
    return figures.draw_factors(pyplot.figure(), dictionary, max_columns)


@styled()
def codes(model: Any, X: Any, indices: Any = None) -> Figure:
    """Draw each atom's codes over time or, if the samples are the pixels or patches of a plane, as a map.

    Parameters
    ----------
    model : OnlineTucker or OnlineCP
        A fitted estimator.
    X : array_like or Source of shape (n_samples, I1, ..., IN)
        The samples. They are read once, and memory does not grow with their number.
    indices : sequence of int, optional
        The atoms to draw. The default is the 20 most used.
    """
    chosen = Dictionary.of_model(model).choose(indices, 20)
    pictures = activity.code_pictures(model, activity.samples_for(model, X), chosen)
    return activity.draw_codes(pyplot.figure(), pictures, chosen)


@styled()
def reconstructions(model: Any, X: Any) -> Figure:
    """Draw four evenly spaced samples of `X` beside what the fitted `model` makes of them."""
    shape = Dictionary.of_model(model).shape
    if not (pictures := activity.reconstruction_pictures(model, activity.samples_for(model, X))):
        raise ValueError(f"A sample of shape {shape} is too large to draw. Try ta.plot.factors.")
    return activity.draw_reconstructions(pyplot.figure(), pictures)


@styled()
def learning_curve(model: Any) -> Figure:
    """Draw the training error of a fitted `model` against the samples that it has seen."""
    Dictionary.of_model(model)
    return figures.draw_learning_curve(pyplot.figure(), model.history_)


@styled()
def selection(result: RankSelection) -> Figure:
    """Draw the measures of `select_rank` against the rank, and mark the suggested one."""
    return draw_selection(pyplot.figure(), result)


def report(
    model: Any, path: PathLike, X: Any = None, *, title: str = "Learned atoms", max_atoms: int = 200
) -> None:
    """Write one self-contained HTML file that shows a model's atoms, factors, learning curve and settings.

    Parameters
    ----------
    model : OnlineTucker or OnlineCP
        A fitted estimator.
    path : path
        The file to write.
    X : array_like or Source, optional
        Samples. With them the report also shows each atom's codes, and some reconstructions.
    title : str
        The page's heading.
    max_atoms : int
        Of a larger dictionary, only this many atoms are shown, the most used.
    """
    write_report(path, model, X, title, max_atoms)
