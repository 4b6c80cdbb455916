"""What every prior provides: its settings and a NumPyro program. The other methods are optional.

Programs are written with this module's ``numpyro``, ``dist`` and ``jnp``, which import JAX when they are first used.
So making a prior, loading a model, or a fit in closed form never imports it.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, fields
from importlib import import_module
from numbers import Real
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayesnb.core.arrays import Floats, Mask, positions
from bayesnb.core.errors import InputError, listed, suggestion, warn
from bayesnb.core.table import Name
from bayesnb.families.continuous.moments import Moments


class _Deferred:
    """Stands for a module, which it imports when one of its names is first read."""

    def __init__(self, module: str) -> None:
        self._module = module

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):  # Tools that inspect a module ask its members for such names.
            raise AttributeError(name)
        import_module("bayesnb.bayesian.nuts")
        return getattr(import_module(self._module), name)


if TYPE_CHECKING:
    import jax.numpy as jnp
    import numpyro
    import numpyro.distributions as dist
else:
    jnp, numpyro, dist = map(_Deferred, ("jax.numpy", "numpyro", "numpyro.distributions"))


def sample(name: str, distribution: Any, batch: tuple[int, ...]) -> Any:
    """``numpyro.sample`` of a ``batch`` of independent values."""
    return numpyro.sample(name, distribution.expand(batch).to_event())


class Shape(NamedTuple):
    """The sizes of a block of continuous columns: K classes, and B independent sets of b columns.

    A full covariance is one set of d columns, and a diagonal one is d sets of one. Means are (K, B, b). Covariances
    are (G, B, b, b), where G is 1 if they are ``tied`` and K otherwise. NUTS is compiled once for each shape.
    """

    classes: int
    sets: int
    size: int
    tied: bool
    heavy_tails: bool

    @property
    def means(self) -> tuple[int, int, int]:
        return self.classes, self.sets, self.size

    @property
    def covariances(self) -> tuple[int, int]:
        """(G, B)."""
        return 1 if self.tied else self.classes, self.sets


# Under every prior, a Student-t class has 1 + exp(tail) degrees of freedom, for a normal ``tail``. With these three
# constants, 95% of the prior lies between 2 and 64 degrees of freedom: from very heavy tails to nearly Gaussian ones.
_TAIL_MEDIAN = 7.0
_TAIL_SHARED_SD = 1.0
_TAIL_OWN_SD = 0.5  # Smaller than the shared sd, because one class seldom has the rows to show tails of its own.
_TAIL_LINE = (
    f"log(ν_k − 1) ~ Normal(t, {_TAIL_OWN_SD:g}), t ~ Normal(log {_TAIL_MEDIAN:g}, {_TAIL_SHARED_SD:g})",
    "degrees of freedom, mostly shared among the classes",
)


def tail_prior(classes: int) -> tuple[Floats, Floats]:
    """The prior mean and covariance of the classes' log(degrees of freedom − 1)."""
    return np.full(classes, np.log(_TAIL_MEDIAN)), _TAIL_SHARED_SD**2 + _TAIL_OWN_SD**2 * np.eye(classes)


Line = tuple[str, str]  # A formula in plain text, in which _k is a subscript, and what it means.


class Conjugacy(NamedTuple):
    """A closed-form posterior: Σ ~ InverseWishart(df, scatter) and mean | Σ ~ Normal(location, Σ / rows)."""

    location: Floats  # (K, B, b)
    rows: Floats  # (K, B)
    df: Floats  # (G, B)
    scatter: Floats  # (G, B, b, b)
    prior_rows: tuple[float, float]  # The prior's sample sizes for the mean and for Σ.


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
    dimensions: ClassVar[dict[str, tuple[str, ...]]] = {}  # The dimensions of its own variables in ``idata_``.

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
        """The exact posterior of complete Gaussian rows, if it has one. ``scatter`` includes the floor."""
        return None

    def require_rows(self, classes: NDArray[Any], count: Floats, shape: Shape) -> None:
        """Refuse classes whose ``count`` (K, d) of observed cells is too small to give a posterior."""
        return None

    def blur_variance(self, within: Floats, constant: Mask, count: Floats) -> Floats:
        """(G, d): the variance of the noise that every row is taken to have. The arguments are each column's variance
        ``within`` classes, whether it is ``constant`` in each class, and each class's ``count`` of values."""
        return np.zeros(constant.shape)

    @property
    def title(self) -> str:
        return self.name

    def lines(self, *, tied: bool, correlated: bool, heavy_tails: bool) -> list[Line]:
        """The prior of the continuous columns, for a report. A normal's second parameter is its standard deviation, or
        for a vector its covariance."""
        own = self.formulas("" if tied else "_k", correlated, heavy_tails)
        return [*own, _TAIL_LINE] if heavy_tails else own

    def formulas(self, k: str, correlated: bool, heavy_tails: bool) -> list[Line]:
        """The program as mathematics. ``k`` is a covariance's subscript, and is empty if they are tied."""
        return []

    def asides(self) -> list[str]:
        """Sentences for a report, on the parts of the prior that the formulas do not show."""
        floor = f"A direction in which a class's rows do not vary at all was given the variance {self.floor:g}."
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
        """The centre and spread of ``columns``. ``names`` are all the table's columns, and ``observed`` are the means
        and standard deviations, which are the defaults."""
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
        """Whether ``centre`` is keyed by class. Keys that could name either, such as 0 and 1, are taken as columns if
        each has one number."""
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
            given = np.asarray(given, dtype=np.float64)[positions(columns, names)]
        values = np.broadcast_to(np.asarray(given, dtype=np.float64), default.shape).copy()
    except (TypeError, ValueError):
        raise InputError(
            f"The prior's {setting} must be one number, {len(names)} numbers, or {{column: number}}, not {given!r}."
        ) from None
    if not np.isfinite(values).all():
        raise InputError(_FINITE)
    return values
