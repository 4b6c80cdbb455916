"""``study``: from the user's tables to a study that can be reported."""

from collections.abc import Iterable, Mapping
from os import PathLike
from typing import TYPE_CHECKING, Any

from sklearn.base import clone

from bayesnb.api.comparing import configured, for_folds, named_guests
from bayesnb.api.results import Results
from bayesnb.bayesian import BayesianClassifier
from bayesnb.core.errors import InputError, SamplingWarning, listed, require_count, warn
from bayesnb.evaluation import internals
from bayesnb.evaluation.dataset import Dataset
from bayesnb.evaluation.folds.splits import with_repeats_grouped
from bayesnb.evaluation.notes import Noted
from bayesnb.evaluation.study import fits, results
from bayesnb.evaluation.study.journal import Journal
from bayesnb.evaluation.study.ladder import FOLDS, Ladder, default_sizes
from bayesnb.evaluation.study.tables import Described

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Study(results.Study, Results):
    __doc__ = results.Study.__doc__

    def figures(self) -> dict[str, "Figure"]:
        """The report's figures, by name. They are not pyplot's, so none needs closing."""
        from bayesnb.report import study

        return study.figures(self)

    def _page(self) -> str:
        from bayesnb.report import study

        return study.page(self)

    def _repr_html_(self) -> None:
        """A notebook shows the verdict."""


def study(
    tables: Mapping[Any, tuple[Any, ...]],
    sizes: Iterable[int] | None = None,
    repeats: int | None = None,
    classifiers: Mapping[str, Any] | Iterable[Any] | None = None,
    folder: str | PathLike[str] | None = None,
    **settings: Any,
) -> Study:
    """Train the classifiers of ``compare`` on more and more rows of each table, and combine the results.

    Parameters
    ----------
    tables : {name: (X, y)}, or {name: (X, y, groups)}
    sizes : numbers of training rows
        Each table takes those up to four fifths of its rows. By default 20, 50, 100, 200, 500 and so on, or for a
        single table, halvings of the most that it allows.
    repeats : int
        Splits of each table; by default 5, which hold each row out once.
    classifiers : {name: classifier}, or a list
        More scikit-learn classifiers for the same splits, such as a ``BayesianClassifier`` with another prior.
    folder : a path
        Keeps each finished fit's scores, so that the same call resumes a run that was stopped.
    **settings
        Those of ``BayesianClassifier`` and ``PlugInClassifier``. ``random_state`` is 0 unless given.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> found = study({"iris": load_iris(return_X_y=True)}, sizes=[15], repeats=2, prior="conjugate")
    >>> pairs = found.differences.set_index(["classifier", "rival"])
    >>> bool(pairs.loc[("Bayesian", "plug-in"), "ratio"] < 0.5)
    True
    """
    bayesian, plug_in, seed = configured(settings)
    bayesian = for_folds(bayesian, settings)
    guests = named_guests(() if classifiers is None else classifiers, seed)
    repeats = FOLDS if repeats is None else repeats
    require_count("repeats", repeats, 2)
    sizes = None if sizes is None else _checked_sizes(sizes)

    notes: list[str] = []
    ladders = {name: _ladder(name, table, bayesian, repeats, seed, notes) for name, table in _named(tables).items()}
    sizes = sizes or default_sizes(list(ladders.values()))
    plans, described = {}, {}
    for name, ladder in ladders.items():
        form = internals.plug_in_form_for(bayesian, ladder.data.table, ladder.data.counts)
        rival = clone(plug_in).set_params(covariance=form)
        plans[name] = fits.Plan(ladder, _sizes_of(name, ladder, sizes), fits.entries_of(bayesian, rival, guests, seed))
        described[name] = Described.of(ladder, rival)
    used = sorted({rows for plan in plans.values() for rows in plan.sizes})

    with Noted(notes):
        if unused := sorted(set(sizes) - set(used)):
            warn(f"No table can train on {listed(unused)} rows: each takes from two a class to four fifths of its own.")
        scores = fits.run(plans, Journal(folder), bayesian.progress)
    design = {
        "sizes": used,
        "repeats": repeats,
        "folds": "stratified five-fold cross-validation",
        "classifiers": guests,
    }
    design |= {"smoothing": plug_in.smoothing, "shrinkage": plug_in.shrinkage}
    found = Study(scores, described, design | bayesian.get_params(), notes)
    if not found.ok:
        warn("Sampling diagnostics failed in some fits. See the study's failures and diagnostics.", SamplingWarning)
    return found


def _named(tables: Any) -> dict[str, Any]:
    if not isinstance(tables, Mapping) or not tables:
        raise InputError("tables must be a dictionary with an entry for each table, such as {'wine': (X, y)}.")
    named = {str(name): table for name, table in tables.items()}
    if len(named) < len(tables):
        raise InputError(f"Two of the tables {listed(tables)} have names that read alike. Give each its own.")
    return named


def _checked_sizes(sizes: Any) -> list[int]:
    sizes = list(sizes) if isinstance(sizes, Iterable) and not isinstance(sizes, str) else [sizes]
    for rows in sizes:
        require_count("Each of sizes, a number of training rows,", rows, 4)
    if not sizes:
        raise InputError("sizes is empty. Give numbers of training rows, such as [20, 50, 100], or leave it out.")
    return sorted(set(map(int, sizes)))


def _ladder(name: str, table: Any, bayesian: BayesianClassifier, repeats: int, seed: int, notes: list[str]) -> Ladder:
    """Whatever is wrong or odd in a table is found here, before any fit, and said under the table's name."""
    if not isinstance(table, tuple | list) or len(table) not in (2, 3):
        raise InputError(f"Table {name!r} must be (X, y) or (X, y, groups), not a {type(table).__name__}.")
    X, y, groups = (*table, None)[:3]
    own: list[str] = []
    try:
        with Noted(own, about=f"Table {name!r}: "):
            data = Dataset.for_training(X, y, groups, bayesian.semi_supervised, bayesian.family)
            data = with_repeats_grouped(data, bayesian.family, own)
            internals.check_columns(bayesian, data.labelled.table, data.labelled.labels)
            ladder = Ladder.repeated(data, repeats, seed, own)
    except InputError as error:
        raise type(error)(f"Table {name!r}: {error}") from error
    notes += [f"{name}: {note}" for note in own]
    return ladder


def _sizes_of(name: str, ladder: Ladder, sizes: list[int]) -> list[int]:
    own = [rows for rows in sizes if ladder.smallest <= rows <= ladder.largest]
    if ladder.largest < ladder.smallest:
        raise InputError(f"Table {name!r} has too few rows to train on two of each class. Leave it out.")
    if not own:
        raise InputError(
            f"Table {name!r} can train on {ladder.smallest:,} to {ladder.largest:,} rows, and sizes has no such "
            "number. Add one, or leave the table out."
        )
    return own
