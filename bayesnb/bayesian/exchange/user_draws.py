"""A fitted model whose continuous parameters are draws from a model of the user's own."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NoReturn

import numpy as np
import pandas as pd

from bayesnb.bayesian.posteriors.posterior import Posterior, form_of, posterior_of
from bayesnb.bayesian.posteriors.sampled import Sampled
from bayesnb.bayesian.priors import Prior
from bayesnb.core.arrays import Floats, diagonal
from bayesnb.core.errors import InputError, listed
from bayesnb.core.records import saved
from bayesnb.families import FAMILIES
from bayesnb.families.continuous.elliptical import Elliptical
from bayesnb.families.interface import ConjugateFamily
from bayesnb.model.fitted import FittedModel

PAIR = "{} ~ {}"  # The name of a correlation, in ``idata_``.
_ROUNDING = 1e-4  # JAX samples in single precision unless told otherwise.
_STATISTICS = ("diverging", "energy")


@saved("UsersOwn")
@dataclass(frozen=True, kw_only=True)
class UsersOwn(Prior):
    """Stands for the prior behind a user's draws. That prior is unknown, so the checks of a prior are skipped."""

    name: ClassVar[str] = "user’s own"
    proper: ClassVar[bool] = False
    floor: float = 0.0

    def program(self, shape: Any) -> NoReturn:
        raise InputError("This model holds draws given to with_draws. Ask the model that with_draws was called on.")

    def lines(self, **shape: bool) -> list[tuple[str, str]]:
        return [("μ_k, Σ_k ~ the user’s own model", "only its draws were given")]


def as_part(density: Any, sample_stats: dict[str, Any] | None = None) -> Sampled:
    """A continuous block's posterior, from draws that our sampler did not make."""
    return Sampled(density, density, {}, (), {}, sample_stats or {}, 1)


def with_draws(model: FittedModel, draws: Any) -> FittedModel:
    """The ``model``'s columns, classes and statistics, under the given ``draws``. Discrete blocks are independent of
    the continuous ones, so they keep their exact posteriors, drawn as often as the user's."""
    columns = tuple(model.continuous_columns)
    posterior = posterior_of(model)
    if not columns:
        raise InputError("with_draws takes the parameters of Gaussian or Student-t columns, and this model has none.")
    given = _Given(draws, model.classes.tolist(), columns)
    count = int(np.prod(given.shape))
    rng = np.random.default_rng(0)
    if "class_weight" in given.values:
        weight = given.class_weight()
        mean_weight = weight.mean(axis=0)
    elif len(posterior.class_weight) > 1:
        weight = rng.dirichlet(model.summary.counts + posterior.prior.class_concentration, count)
        mean_weight = posterior.exact_weight
    else:
        weight = posterior.class_weight
        mean_weight = weight[0]

    statistics = {kept.columns: kept for kept, _ in (block.informative() for block in model.summary.blocks)}
    blocks: list[tuple[tuple[str, Any], Any]] = []
    for (family, names), part in zip(posterior.families, posterior.parts, strict=True):
        if not FAMILIES[family].continuous:
            block = statistics.get(names)
            if given.shape != posterior.shape and isinstance(block, ConjugateFamily):
                part = block.posterior(posterior.prior.strength, count, int(rng.integers(1 << 62)))
            blocks.append(((family, names), part))
    density = given.density(correlated=form_of(model).correlated and len(columns) > 1)
    family = "gaussian" if density.degrees_of_freedom is None else "student_t"
    blocks.append(((family, columns), as_part(density, given.sample_stats)))

    families, parts = zip(*blocks, strict=True)
    prior = UsersOwn(class_concentration=posterior.prior.class_concentration, strength=posterior.prior.strength)
    fit = Posterior(families, posterior.dropped, posterior.classes, prior, given.shape, weight, mean_weight, parts)
    options = replace(model.options, covariance="full") if form_of(model).plug_in is None else model.options
    return FittedModel(
        model.layout,
        options,
        model.summary,
        fit,
        model.predictive,
        calibration=model.calibration,
        relations=model.relations,
    )


class _Given:
    """A user's draws, checked. Their leading axes are (chains, draws) or (draws,), as those of ``mean`` show."""

    def __init__(self, draws: Any, classes: list[Any], columns: tuple[Any, ...]) -> None:
        groups = getattr(draws, "children", {})
        self.values = groups["posterior"] if "posterior" in groups else getattr(draws, "posterior", draws)
        self.values = self.values.to_dataset() if hasattr(self.values, "children") else self.values
        if not isinstance(self.values, Mapping):
            raise InputError(
                f"with_draws takes a dictionary of arrays, a Dataset or a DataTree, not a {type(draws).__name__}. "
                "From NumPyro, pass mcmc.get_samples(group_by_chain=True)."
            )
        if stray := [name for name in self.values if str(name).endswith("_degrees_of_freedom")]:
            raise InputError(f"with_draws makes one block of all continuous columns, so it cannot use {listed(stray)}.")
        self.classes = classes
        self.columns = columns
        shape = self._array("mean").shape
        self.leading = shape[:-2]
        if shape[-2:] != (len(classes), len(columns)) or len(shape) not in (3, 4) or np.prod(self.leading) < 2:
            raise InputError(
                f"mean has shape {shape}, but must be (chains, draws, {len(classes)}, {len(columns)}), or the same "
                "without chains: at least two draws, then classes_, then continuous_columns_."
            )
        self.shape = (int(np.prod(self.leading[:-1])), self.leading[-1])
        stats = groups.get("sample_stats", {})
        usable = all(name in stats and stats[name].shape == self.shape for name in _STATISTICS)
        usable = usable and bool(np.isfinite(stats["energy"]).all())
        self.sample_stats = {name: stats[name].to_numpy() for name in _STATISTICS} if usable else {}

    def density(self, correlated: bool) -> Elliptical:
        K, d = len(self.classes), len(self.columns)
        mean = self._flat("mean", (K, d))
        scale = self._flat("scale", (K, d), (1, d), (d,), positive=True)
        correlation = self._correlation() if correlated or "correlation" in self.values else None
        df = None
        if "degrees_of_freedom" in self.values:
            df = np.broadcast_to(self._flat("degrees_of_freedom", (K,), (1,), (), positive=True), (len(mean), K)).copy()
        if correlation is not None and correlation.shape[1] != scale.shape[1]:
            scale = np.broadcast_to(scale, mean.shape).copy()
            correlation = np.broadcast_to(correlation, (*mean.shape, d)).copy()
        return Elliptical(self.columns, mean, scale, correlation, df)

    def class_weight(self) -> Floats:
        weight = self._flat("class_weight", (len(self.classes),))
        total = weight.sum(axis=1, keepdims=True)
        if weight.min() < 0 or np.abs(total - 1).max() > _ROUNDING:
            raise InputError("Each draw of class_weight must be probabilities that sum to 1.")
        return weight[:1] / total[0] if np.all(weight == weight[0]) else weight / total

    def _correlation(self) -> Floats | None:
        K, d = len(self.classes), len(self.columns)
        pairs = self._array("correlation")
        if self._in_pairs(pairs):
            i, j = np.triu_indices(d, 1)
            values = np.tile(np.eye(d), (*pairs.shape[:-1], 1, 1))
            values[..., i, j] = values[..., j, i] = pairs
            self.values = {**self.values, "correlation": values}
        matrices = self._flat("correlation", (K, d, d), (1, d, d), (d, d))
        if max(np.abs(diagonal(matrices) - 1).max(), np.abs(matrices - matrices.mT).max()) > _ROUNDING:
            raise InputError(
                "correlation must be symmetric, with ones on its diagonal. From a Cholesky factor L, pass L @ L.mT."
            )
        matrices = np.where(np.eye(d), 1.0, (matrices + matrices.mT) / 2)
        try:
            np.linalg.cholesky(matrices)
        except np.linalg.LinAlgError:
            raise InputError("A draw of correlation is not positive definite. Sample in double precision.") from None
        return matrices if np.any(matrices != np.eye(d)) else None

    def _in_pairs(self, correlation: Floats) -> bool:
        """Whether the correlations are listed by pair, as in ``idata_``. With three classes and three columns that has
        the shape of one matrix, so the diagonal decides."""
        K, d = len(self.classes), len(self.columns)
        if correlation.shape != (*self.leading, K, d * (d - 1) // 2):
            return False
        return not K == d == 3 or np.abs(diagonal(correlation) - 1).max() > _ROUNDING

    def _flat(self, name: str, *shapes: tuple[int, ...], positive: bool = False) -> Floats:
        """(S, K, …), or (S, 1, …) if the classes share it. The first of its allowed ``shapes`` is the full one."""
        values = self._array(name)
        allowed = [(*self.leading, *shape) for shape in shapes]
        if values.shape not in allowed:
            shared = f", or {allowed[-1]} if the classes share it" if len(shapes) > 1 else ""
            raise InputError(f"{name} has shape {values.shape}, but beside mean it must be {allowed[0]}{shared}.")
        if not np.isfinite(values).all() or (positive and values.min() <= 0):
            raise InputError(f"Every draw of {name} must be finite{' and positive' * positive}.")
        return values.reshape(int(np.prod(self.leading)), -1, *shapes[0][1:])

    def _array(self, name: str) -> Floats:
        """A copy of one variable. Dimensions named as in ``idata_`` are put in the model's order by their labels."""
        if name not in self.values:
            raise InputError(f"The draws have no {name!r}, only {listed(self.values)}. Add it, in the table's units.")
        values = self.values[name]
        dims = getattr(values, "dims", ())
        known = {"class": self.classes, "label": self.classes}  # Model files of formats 1 to 3 show the second.
        known |= {"feature": list(self.columns), "feature_2": list(self.columns)}
        if "pair" in dims:
            known["pair"] = [PAIR.format(a, b) for i, a in enumerate(self.columns) for b in self.columns[i + 1 :]]
            if "pair" in values.coords and set(values["pair"].to_numpy()) < set(known["pair"]):
                values = values.reindex(
                    pair=known["pair"], fill_value=0.0
                )  # Columns of different blocks are uncorrelated.
        for dim in (dim for dim in known if dim in dims and dim in values.coords):
            labels = pd.Index(map(str, values[dim].to_numpy().tolist()))
            wanted = pd.Index(map(str, known[dim]))
            if labels.is_unique and wanted.isin(labels).all():
                values = values.isel({dim: labels.get_indexer(wanted)})
            elif values[dim].to_numpy().tolist() != list(range(len(labels))):  # ArviZ numbers unnamed entries.
                raise InputError(f"{name}'s {dim} holds {listed(labels)}, but the model's are {listed(known[dim])}.")
        if dims:
            values = values.transpose("chain", "draw", ..., *known, missing_dims="ignore")
        try:
            return np.array(values, dtype=np.float64, order="C")
        except (TypeError, ValueError):
            raise InputError(f"{name} must be an array of numbers.") from None
