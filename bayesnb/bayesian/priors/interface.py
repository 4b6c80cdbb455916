"""What a prior is: settings and a NumPyro program. All else is optional."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, fields
from numbers import Real
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayesnb.bayesian.priors import degrees_of_freedom
from bayesnb.bayesian.priors.shape import Shape
from bayesnb.core.arrays import Floats, Mask
from bayesnb.core.errors import InputError, listed, suggestion, warn
from bayesnb.core.table import Name
from bayesnb.families.continuous.moments import Moments

Line = tuple[str, str]  # A formula in plain text, in which _k is a subscript, and what it means.


class Conjugacy(NamedTuple):
    """Σ ~ InverseWishart(df, scatter) and mean | Σ ~ Normal(location, Σ / rows), after the data."""

    location: Floats  # (K, B, b)
    rows: Floats  # (K, B)
    df: Floats  # (G, B)
    scatter: Floats  # (G, B, b, b)
    prior_rows: tuple[float, float]  # What the prior alone is worth to the mean and to Σ.


@dataclass(frozen=True, kw_only=True)
class Prior(ABC):
    """What all priors share. Continuous columns are first put in standard units, (x − centre) / spread.

    centre, spread
        One number, one for each column, or ``{column: number}``. The default is the column's mean and
        standard deviation over all training rows. ``centre={label: values}`` gives each class a prior mean of its
        own, its values in any of those three forms.
    class_concentration
        Class weights ~ Dirichlet(class_concentration).
    strength
        The pseudo-count of the Beta, Dirichlet and Gamma priors of discrete families. The default is the one
        that best explains the training counts.
    floor
        The variance, in standard units, given to a direction in which a class's rows do not vary. 0 turns it off.
    """

    name: ClassVar[str]
    proper: ClassVar[bool] = True
    adaptive: ClassVar[bool] = False  # Whether it learns hyperparameters. ``evidence="auto"`` pools under such a prior.
    may_be_zero: ClassVar[tuple[str, ...]] = ("floor",)
    dimensions: ClassVar[dict[str, tuple[str, ...]]] = {}  # Of its own variables in ``idata_``, where they have names.

    centre: Any = None
    spread: Any = None
    class_concentration: float = 1.0
    strength: float | None = None
    floor: float = 1e-3

    def __post_init__(self) -> None:
        for name, value in self.numbers().items():
            least = 0.0 if name in self.may_be_zero else np.finfo(float).tiny
            if not isinstance(value, Real) or not least <= float(value) < np.inf:
                bound = "a positive number" if least else "a number, 0 or more"
                raise InputError(f"{type(self).__name__}'s {name} must be {bound}, not {value!r}.")

    @abstractmethod
    def program(self, shape: Shape) -> tuple[Any, Any]:
        """The NumPyro program of the means and covariances, in standard units."""

    def closed_form(self, moments: Moments, scatter: Floats, shape: Shape) -> Conjugacy | None:
        """The exact posterior of complete Gaussian rows, if it has one. ``scatter`` is pooled, and has the floor."""
        return None

    def require_rows(self, classes: NDArray[Any], count: Floats, shape: Shape) -> None:
        """Refuse classes whose ``count`` (K, d) of observed cells is too small to give a posterior."""
        return None

    def noise(self, within: Floats, constant: Mask, count: Floats) -> Floats:
        """(G, d): a variance by which every row is uncertain, given each column's variance ``within`` classes,
        whether it is ``constant`` in each, and their ``count`` of rows."""
        return np.zeros(constant.shape)

    @property
    def title(self) -> str:
        return self.name

    def lines(self, *, tied: bool, correlated: bool, heavy_tails: bool) -> list[Line]:
        """The prior of the continuous columns, for a report. LogNormal(m, s) has median m."""
        own = self.formulas("" if tied else "_k", correlated, heavy_tails)
        return [*own, degrees_of_freedom.LINE] if heavy_tails else own

    def formulas(self, k: str, correlated: bool, heavy_tails: bool) -> list[Line]:
        """The program as mathematics. ``k`` is a covariance's subscript, and is empty if they are tied."""
        return []

    def asides(self) -> list[str]:
        """Sentences on what the lines leave out."""
        floor = f"A direction in which a class’s rows do not vary at all is given the variance {self.floor:g}."
        return [floor] if self.floor else []

    def numbers(self) -> dict[str, Any]:
        """The fields declared as ``float``, and those declared as ``float | None`` that are set."""
        found = {}
        for field in fields(self):
            value = getattr(self, field.name)
            if field.type in (float, "float") or (field.type in (float | None, "float | None") and value is not None):
                found[field.name] = value
        return found

    def units(self, columns: tuple[Name, ...], names: tuple[Name, ...], *observed: Floats) -> tuple[Floats, Floats]:
        """The centre and spread of ``columns``, among a table's ``names``, given the ``observed`` ones."""
        shared = None if self._by_class(names) else self.centre
        centre = _by_column("centre", shared, columns, names, observed[0])
        spread = _by_column("spread", self.spread, columns, names, observed[1])
        if np.any(spread <= 0):
            raise InputError(_FINITE)
        return centre, spread

    def class_centres(
        self, classes: NDArray[Any], columns: tuple[Name, ...], names: tuple[Name, ...], centre: Floats
    ) -> Floats | None:
        """(K, d): each class's own prior mean, if any has one. The others have the shared ``centre``."""
        if not self._by_class(names):
            return None
        labels = classes.tolist()
        known = {str(label): label for label in labels} | {label: label for label in labels}  # JSON's keys are text.
        given = {known[key]: values for key, values in self.centre.items() if key in known}
        if stray := [key for key in self.centre if key not in known]:
            problem = f"The prior's centre names no column or class: {listed(stray)}."
            if not given:
                raise InputError(problem + suggestion(stray[0], [*labels, *names]))
            warn(f"{problem} It is ignored.{suggestion(stray[0], labels)}")  # A fold or a chunk may lack a class.
        return np.array([_by_column("centre", given.get(label), columns, names, centre) for label in labels])

    def _by_class(self, names: tuple[Name, ...]) -> bool:
        """Keys that could be columns or classes, such as 0 and 1, are columns if each has one number."""
        if not isinstance(self.centre, Mapping) or not self.centre:
            return False
        several = any(isinstance(value, Mapping) or np.iterable(value) for value in self.centre.values())
        return several or not any(key in names for key in self.centre)


_FINITE = "The prior's centre must be finite, and its spread finite and positive."


def _by_column(setting: str, given: Any, columns: tuple[Name, ...], names: tuple[Name, ...], default: Floats) -> Floats:
    if given is None:
        return default
    stray = [name for name in dict(given) if name not in names] if isinstance(given, Mapping | pd.Series) else []
    if stray:
        raise InputError(f"The prior's {setting} names no column: {listed(stray)}.{suggestion(stray[0], names)}")
    try:
        if isinstance(given, Mapping | pd.Series):
            given = [given.get(column, value) for column, value in zip(columns, default, strict=True)]
        elif np.shape(given) == (len(names),):
            given = np.asarray(given, dtype=np.float64)[pd.Index(names).get_indexer(list(columns))]
        values = np.broadcast_to(np.asarray(given, dtype=np.float64), default.shape).copy()
    except (TypeError, ValueError):
        raise InputError(
            f"The prior's {setting} must be one number, {len(names)} numbers, or {{column: number}}, not {given!r}."
        ) from None
    if not np.isfinite(values).all():
        raise InputError(_FINITE)
    return values
