"""The priors, as settings. ``model`` is their NumPyro program, and ``docs/models.md`` their mathematics."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from numbers import Real
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from bayesnb.core.arrays import Floats
from bayesnb.core.errors import InputError, listed, require_choice, suggestion
from bayesnb.core.records import saved
from bayesnb.core.table import Name


@dataclass(frozen=True, kw_only=True)
class Prior:
    """What all priors share. Continuous columns are first put in standard units, (x − centre) / spread.

    centre, spread
        One number, one for each column, or ``{column: number}``. The default is the column's mean and
        standard deviation over all training rows.
    class_concentration
        Class weights ~ Dirichlet(class_concentration).
    strength
        The pseudo-count of the Beta, Dirichlet and Gamma priors of discrete families. The default is the one
        that best explains the training counts.
    floor
        The variance, in standard units, given to a direction in which a class's rows do not vary. 0 turns it off.
    """

    name: ClassVar[str]
    _may_be_zero: ClassVar[tuple[str, ...]] = ("floor", "blur")
    _may_be_none: ClassVar[tuple[str, ...]] = ("strength", "separation")

    centre: Any = None
    spread: Any = None
    class_concentration: float = 1.0
    strength: float | None = None
    floor: float = 1e-3

    def __post_init__(self) -> None:
        for name, value in self.numbers().items():
            least = 0.0 if name in self._may_be_zero else np.finfo(float).tiny
            if not isinstance(value, Real) or not least <= float(value) < np.inf:
                bound = "a positive number" if least else "a number, 0 or more"
                raise InputError(f"{type(self).__name__}'s {name} must be {bound}, not {value!r}.")

    def numbers(self) -> dict[str, Any]:
        """The fields that are single numbers, and are set."""
        values = {f.name: getattr(self, f.name) for f in fields(self) if f.name not in ("centre", "spread", "exact")}
        return {name: value for name, value in values.items() if name not in self._may_be_none or value is not None}

    def units(self, columns: tuple[Name, ...], names: tuple[Name, ...], *observed: Floats) -> tuple[Floats, Floats]:
        """The centre and spread of ``columns``, among a table's ``names``, given the ``observed`` ones."""
        centre, spread = (
            _by_column(setting, getattr(self, setting), columns, names, default)
            for setting, default in zip(("centre", "spread"), observed, strict=True)
        )
        if not np.isfinite([centre, spread]).all() or np.any(spread <= 0):
            raise InputError("The prior's centre must be finite, and its spread finite and positive.")
        return centre, spread


@saved("Independent")
@dataclass(frozen=True, kw_only=True)
class Independent(Prior):
    """Each class on its own: mean ~ Normal(0, mean_sd), scale ~ LogNormal(0, scale_sd), and
    correlation ~ LKJ(concentration)."""

    name: ClassVar[str] = "independent"
    mean_sd: float = 2.5
    scale_sd: float = 1.0
    concentration: float = 2.0


@saved("Hierarchical", upgrade=lambda fields: {"separation": None} | fields)
@dataclass(frozen=True, kw_only=True)
class Hierarchical(Prior):
    """Classes borrow from a shared covariance, whose LKJ concentration is learned, to a learned degree.

    Each field below is the median of a log-normal prior whose width is in proportion to ``doubt``.

    mean_sd
        Of the class means around the centre, in every direction alike.
    separation
        A further sd of the class means, in units of the shared covariance. ``None`` leaves it out.
    scale
        Of each column, within a class.
    concentration
        The LKJ concentration beyond ½, for each column.
    pooling
        The rows that the shared covariance is worth to each class, for each column.

    ``size_sd`` is the typical difference among the classes' log variances, under heavy tails. Each row is taken to
    be uncertain by ``blur`` times each column's variance within classes, fading as 100 / (100 + its class's rows),
    so that no nearly exact relation among a few rows decides a class alone. A column that is constant in a class
    gets a further 1.5 · ``blur`` of its overall variance there. ``floor=0`` turns the blur off too.
    """

    name: ClassVar[str] = "hierarchical"
    mean_sd: float = 0.6
    separation: float | None = 0.6
    scale: float = 0.7
    concentration: float = 0.5
    pooling: float = 2.0
    doubt: float = 1.0
    size_sd: float = 0.2
    blur: float = 0.02


@saved("Conjugate")
@dataclass(frozen=True, kw_only=True)
class Conjugate(Prior):
    """Normal-inverse-Wishart: Σ ~ InverseWishart(d + 1 + covariance_rows, covariance_rows · I), whose mean is I,
    and mean | Σ ~ Normal(0, Σ / mean_rows). ``exact=False`` samples the same posterior with NUTS."""

    name: ClassVar[str] = "conjugate"
    mean_rows: float = 0.1
    covariance_rows: float = 1.0
    exact: bool = True


@saved("Jeffreys")
@dataclass(frozen=True, kw_only=True)
class Jeffreys(Prior):
    """p(mean, Σ) ∝ |Σ|^(−(d + 1) / 2). It is improper, so each class needs more rows than there are columns."""

    name: ClassVar[str] = "jeffreys"
    class_concentration: float = 0.5
    strength: float | None = 0.5


PRIORS = {prior.name: prior for prior in (Hierarchical, Independent, Conjugate, Jeffreys)}


def as_prior(setting: Any) -> Prior:
    """The prior that a name is short for."""
    if isinstance(setting, Hierarchical | Independent | Conjugate | Jeffreys):
        return setting
    require_choice("prior", setting, PRIORS)
    return PRIORS[setting]()


def _by_column(setting: str, given: Any, columns: tuple[Name, ...], names: tuple[Name, ...], default: Floats) -> Floats:
    if given is None:
        return default
    try:
        if isinstance(given, Mapping | pd.Series):
            if stray := [name for name in dict(given) if name not in names]:
                raise InputError(
                    f"The prior's {setting} names no column: {listed(stray)}.{suggestion(stray[0], names)}"
                )
            return np.array([given.get(c, value) for c, value in zip(columns, default, strict=True)], dtype=float)
        values = np.asarray(given, dtype=np.float64)
        if values.shape == (len(names),):
            return values[pd.Index(names).get_indexer(list(columns))]
        return np.broadcast_to(values, default.shape).copy()
    except InputError:
        raise
    except (TypeError, ValueError):
        raise InputError(
            f"The prior's {setting} must be one number, {len(names)} numbers, or {{column: number}}, not {given!r}."
        ) from None
