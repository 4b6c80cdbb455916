"""A scorecard: a small additive copy of a model, which a paper can print and a page can compute.

    log odds of class k = intercept + the sum, over the columns, of the points of each column's value

``terms`` reads the columns, and ``projection`` fits the points to the model's own probabilities.
"""

from itertools import filterfalse
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.spatial.distance import cdist
from scipy.special import softmax

from bayesnb.core.arrays import Floats, spans
from bayesnb.core.disclosure import FEWEST_INDIVIDUALS, individuals_of
from bayesnb.core.errors import InputError, listed, silenced, warn
from bayesnb.core.table import Name, Table
from bayesnb.estimator.effects import ENDS, chosen_columns
from bayesnb.estimator.importance import importance
from bayesnb.estimator.scorecard import projection
from bayesnb.estimator.scorecard.terms import BLANK, Term
from bayesnb.families import FAMILIES
from bayesnb.files.outputs import write_text
from bayesnb.model.decisions import event_of, holding, quantiles, require_probability
from bayesnb.model.fitted import FittedModel
from bayesnb.tables.builder import row_groups
from bayesnb.tables.schema import TypedTable

INTERCEPT = "(intercept)"
MOST_CLASSES = 30  # More fit neither a table nor a screen.
MOST_COLUMNS = 15  # Unless the user names them. More would not be typed in.
FEWEST_ROWS = 2 * FEWEST_INDIVIDUALS  # With fewer, the knots would be the rows themselves.
_CANDIDATES = 40  # In a wider table, only the most important columns are tried.
_MOST_POINTS = 1_500  # Values times classes. A fit takes the cube of their number.
_ROWS, _MOST_REAL = 3_000, 1_000  # The rows that the points are fitted to, and the most of them that are real.
# The shares of a copy's cells that come from one of the row's nearest neighbours, and that are made blank. On the suite
# of real tables, cells from any other row gave a log loss 2% higher, and anything from 0.15 to 0.3 gave about the same.
_SWAPPED, _BLANKED, _NEIGHBOURS = 0.25, 0.005, 10
_DRAWS = 200
_FAR = {"mean": 0.05, "p95": 0.2}  # Differences in a probability that would alter many decisions.


class Scorecard:
    """What ``scorecard`` gives. It predicts as a fitted classifier does.

    Attributes
    ----------
    classes_ : the labels, sorted
    columns : the columns that it keeps
    fidelity : on rows that the points were not fitted to, the ``mean`` and the 95th percentile, ``p95``, of a row's
    largest difference from the model's probabilities
    """

    def __init__(self, model: FittedModel, table: TypedTable, columns: Any = None) -> None:
        if len(model.classes) > MOST_CLASSES or table.container == "sparse" or len(table) < FEWEST_ROWS:
            raise InputError(
                f"A scorecard needs {FEWEST_ROWS} rows or more of a table that is not sparse, and at most "
                f"{MOST_CLASSES} classes. Pass rows like the training rows; merge rare classes, or use explain."
            )
        self.classes_, self._model, real = model.classes, model, table.sample(_MOST_REAL)
        with silenced():
            self._terms = _candidates(model, real, columns)
            rows = _with_copies(real, self._terms)
            predictor = model.predictor()
            target = predictor.probability(rows, model.predictive or "mean")
            draws = predictor.thinned(_DRAWS).draw_probabilities(rows)
        if columns is None:
            kept = projection.needed(self._design(rows), target, self._owner, MOST_COLUMNS)
            self._terms = [self._terms[place] for place in kept]
        design = self._design(rows)
        points, inverse = projection.fit(design, target)
        drawn = points[..., None] + projection.deviations(design, points, inverse, draws)
        # The points are rounded as they are printed, so that the table is the whole model.
        self._points, self._draws = (self._as_printed(each) for each in (points, drawn))
        unseen = projection.held_out(design, target, np.arange(_ROWS) % len(real), points)
        difference = _differences(design[: len(real)], unseen, target[: len(real)])
        self.fidelity = {"mean": float(difference.mean()), "p95": float(np.quantile(difference, 0.95))}
        # The other columns' points cannot make up for a blank one, as the model's do, so that is measured apart.
        turn = np.random.default_rng(0).integers(max(len(self._terms), 1), size=len(real))
        blanked = real.with_columns({name: real.series(name).mask(turn == j) for j, name in enumerate(self.columns)})
        with silenced():
            full = predictor.probability(blanked, model.predictive or "mean")
        self._with_blank = float(_differences(self._design(blanked), unseen, full).mean())
        if self.is_far:
            warn(self.verdict)

    @property
    def columns(self) -> list[Name]:
        return [term.column for term in self._terms]

    @property
    def _owner(self) -> Any:
        """The term that each column of the design belongs to. The first is the intercept's, which is −1."""
        return np.repeat(np.arange(len(self._terms) + 1) - 1, [1, *(len(term.values) + 1 for term in self._terms)])

    def _design(self, table: Table) -> Floats:
        return np.hstack([np.ones((len(table), 1)), *(term.basis(table) for term in self._terms)])

    @property
    def reference(self) -> int:
        """The position of the class that has no points: of two, the one that is not the event."""
        model, event = self._model, event_of(self.classes_, self._model.summary.counts, None, None)
        return [*model.order, int(model.summary.counts.argmax())][0] if event is None else 1 - event

    def _as_printed(self, points: Floats) -> Floats:
        """The same log odds, with no points for the reference class, or for each column's usual value."""
        points = points - points[:, [self.reference]]
        for place, term in enumerate(self._terms):
            usual = points[self._owner == place][term.usual]
            points[self._owner == place] -= usual
            points[0] += usual
        return points.round(2) + 0.0

    @property
    def points(self) -> pd.DataFrame:
        """The whole model: a row for each ``feature``, ``value`` and ``class``, with its ``log_odds``, and for a
        Bayesian model their 90% interval. A number between two values has points in proportion, and beyond them the
        nearest's."""
        names = [(INTERCEPT, None), *((term.column, value) for term in self._terms for value in [*term.values, BLANK])]
        order = self._model.order or list(range(len(self.classes_)))
        table = pd.DataFrame(
            [(*name, self.classes_[k]) for name in names for k in order],
            columns=["feature", "value", "class"],
            dtype=object,
        )
        table["log_odds"] = self._points[:, order].ravel()
        if self._model.predictive:
            table[["lower", "upper"]] = holding(quantiles(self._draws, ENDS), self._points)[:, order].reshape(-1, 2)
        return table.infer_objects()

    @property
    def is_far(self) -> bool:
        return any(self.fidelity[name] > limit for name, limit in _FAR.items())

    @property
    def verdict(self) -> str:
        """How near it comes to the full model, in words."""
        opening = (
            "is far from the full model, so validate it before you use it"
            if self.is_far
            else "is close to the full model"
        )
        return (
            f"The scorecard, of {len(self.columns)} of {len(self._model.families):,} columns, {opening}: its "
            f"probabilities differ by {100 * self.fidelity['mean']:.1f} percentage points on average, and by over "
            f"{100 * self.fidelity['p95']:.0f} in one row of twenty. With a field left blank, the average is "
            f"{100 * self._with_blank:.1f}."
        )

    def __repr__(self) -> str:
        return self.verdict

    def _read(self, X: Any) -> Floats:
        model = self._model
        return self._design(model.layout.schema.read(X, self.columns, model.absent_as_gaps, "the scorecard"))

    def predict_proba(self, X: Any) -> Floats:
        """(rows, classes). X needs only the scorecard's ``columns``."""
        return softmax(self._read(X) @ self._points, axis=1)

    def predict(self, X: Any) -> NDArray[Any]:
        return self.classes_[self.predict_proba(X).argmax(axis=1)]

    def predict_interval(self, X: Any, prob: float = 0.9) -> Floats:
        """(rows, classes, 2). It allows for the model's uncertainty, and for what the scorecard misses of the model."""
        require_probability("prob", prob, closed=False)
        if not self._model.predictive:
            raise InputError("A plug-in model's scorecard has no intervals. Make it from a Bayesian classifier.")
        design, levels = self._read(X), [(1 - prob) / 2, (1 + prob) / 2]
        pieces = (design[span] for span in spans(len(design), _MOST_REAL) or [slice(0)])
        ends = np.concatenate(
            [quantiles(softmax(np.tensordot(each, self._draws, 1), axis=1), levels) for each in pieces]
        )
        return holding(ends, softmax(design @ self._points, axis=1))

    def write(self, path: str | PathLike[str], cutoff: float | None = None, positive: Any = None) -> Path:
        """Write the calculator: one page that works offline. ``cutoff`` and ``positive`` are as in
        ``predict_table``."""
        from bayesnb.files import pages  # Loads Jinja.

        model = self._model
        event = event_of(self.classes_, model.summary.counts, positive, cutoff)
        numbers: dict[str, Any] = {
            "points": self._points.tolist(),
            "draws": self._draws.tolist() if model.predictive else None,
        }
        subjects = {"card": self, "model": model, "terms": self._terms, "numbers": numbers}
        # With more blank fields than this, the page calls its result rough.
        numbers["blanks"] = 0 if self._with_blank > _FAR["mean"] else len(self._terms) // 2
        decision = {"event": event, "cutoff": cutoff and float(cutoff)}
        return write_text(path, pages.filled(pages.environment(), "calculator.html", subjects | decision))


def _differences(design: Floats, points: Floats, full: Floats) -> Floats:
    """Each row's largest difference from the ``full`` model's probabilities, under its own ``points`` (rows, P, K)."""
    return np.abs(softmax(np.einsum("rp,rpk->rk", design, points), axis=1) - full).max(axis=1)


def _candidates(model: FittedModel, table: TypedTable, columns: Any) -> list[Term]:
    """The terms of the columns that the user named, or else of all that can be typed in, as far as they are
    affordable."""
    if columns is not None:
        names = list(chosen_columns(model, table, columns))
    else:
        names = [name for name, family in model.families.items() if not FAMILIES[family].one_column]
        names = list(filterfalse(table.is_private, names))
        if len(names) > _CANDIDATES or 8 * len(names) * len(model.classes) > _MOST_POINTS:
            names = list(filter(set(names).__contains__, importance(model, table).index))[:_CANDIDATES]
        names = [name for name in names if table.series(name).notna().any()]
    groups = row_groups(table)
    individual = individuals_of(np.arange(len(table)) if groups is None else pd.factorize(groups)[0])
    terms = [Term.of(model, table.series(name), individual, name) for name in names]
    affordable = np.sum(np.cumsum([len(term.values) + 1 for term in terms]) * len(model.classes) <= _MOST_POINTS)
    if columns is not None and affordable < len(terms):
        raise InputError(f"A scorecard holds at most {_MOST_POINTS:,} points. Leave out {listed(names[affordable:])}.")
    return terms[:affordable]


def _with_copies(table: Table, terms: list[Term]) -> Table:
    """The rows, and then copies in which some cells are those of a near row, or blank.

    The copies resemble new rows, as in the MUNGE method of Buciluă, Caruana and Niculescu-Mizil (2006).
    """
    rng, source = np.random.default_rng(0), np.arange(_ROWS) % len(table)
    places = np.hstack([np.zeros((len(table), 1)), *(term.place(table) for term in terms)])
    nearest = cdist(places, places).argsort(axis=1, kind="stable")
    neighbour = nearest[source, rng.integers(1, _NEIGHBOURS + 1, _ROWS) % len(table)]
    cells = {}
    for term in terms:
        chance = np.where(np.arange(_ROWS) < len(table), 1, rng.random(_ROWS))
        taken = np.select([chance < _BLANKED, chance < _BLANKED + _SWAPPED], [-1, neighbour], source)
        cells[term.column] = table.series(term.column).reset_index(drop=True).reindex(taken).array
    return table.take(source).with_columns(cells)
