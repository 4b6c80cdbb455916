"""A posterior as ArviZ's ``DataTree``: ``inference_data`` gives the draws, and ``arviz_tree`` adds the other groups.

Users' column and class names are kept as coordinates, whose characters netCDF does not restrict.
"""

from collections.abc import Iterator
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy import sparse
from xarray.backends import BackendArray
from xarray.core import indexing

from bayesnb import __version__
from bayesnb.bayesian.exchange.prior_draws import prior_densities
from bayesnb.bayesian.exchange.user_draws import PAIR, UsersOwn, as_part
from bayesnb.bayesian.posteriors.factors import Projected
from bayesnb.bayesian.posteriors.posterior import Continuous, Posterior, posterior_of
from bayesnb.bayesian.posteriors.sampled import MOST_UNROUNDED
from bayesnb.core import limits
from bayesnb.core.arrays import Floats, Integers, positions, spans
from bayesnb.core.errors import InputError
from bayesnb.core.labels import label_codes
from bayesnb.core.table import Name, Table
from bayesnb.core.text import storable
from bayesnb.families import FAMILIES
from bayesnb.families.continuous.elliptical import ContinuousDensity, Simulator
from bayesnb.families.discrete.family import DiscreteDensity
from bayesnb.families.discrete.multinomial import MultinomialDensity
from bayesnb.model.fitted import FittedModel
from bayesnb.model.predictor import Scores

_SAMPLE = ("chain", "draw")
_MOST_PUBLISHED_ON_DEMAND = 1 << 21  # Numbers in a variable that has to be computed for a file.
PRIOR_DRAWS = 500  # The usual number for a prior predictive check.
MOST_COLUMNS = 200  # In the groups of observed and replicated rows, and in a factor model's parameters.
_MOST_CELLS = 1 << 22  # In a group of replicated rows. Its draws are thinned to fit.
_FEWEST_REPLICATES = 100  # Thinning leaves at least this many draws.
_MOST_NUMBERS = 100_000_000  # In all the groups of rows: 800 MB.


def inference_data(posterior: Posterior, features: list[Name], correlations: bool = True) -> dict[str, xr.Dataset]:
    """The groups of the tree. What the model fixes is left out, since ArviZ could not diagnose it."""
    shape = posterior.shape
    draws = xr.Dataset(coords={"chain": np.arange(shape[0]), "draw": np.arange(shape[1])})
    log_prior, stats = draws.copy(), draws.copy()
    draws.coords["class"] = _coordinate(posterior.classes.tolist())
    exact = []
    if len(posterior.class_weight) > 1:
        draws["class_weight"] = (*_SAMPLE, "class"), _by_chain(posterior.class_weight, shape)
        # On the scale of log weights, where a flat prior has concentration zero.
        log_weight = np.log(np.maximum(draws["class_weight"].data, np.finfo(float).tiny))
        log_prior["class_weight"] = _SAMPLE, posterior.prior.class_concentration * log_weight.sum(axis=-1)
        exact += [] if isinstance(posterior.prior, UsersOwn) else ["class_weight"]

    factors = _factors(posterior)
    if posterior.continuous:
        draws.coords["feature"] = _coordinate(features)
        draws.update(_means_and_scales(posterior, features, on_demand=bool(factors)))
    if correlations and not factors:
        draws.update(_correlations(posterior))
    for part in posterior.parts:
        if isinstance(part, Continuous):
            draws.update(_other_variables(posterior, part, correlations))
            for name, values in part.log_prior.items():
                log_prior[posterior.prefix(part) + name] = _SAMPLE, values.reshape(shape)
            exact += part.exact
            continue
        prefix = posterior.name_of(part)
        for variable in part.variables():
            name = f"{prefix}_{variable.name}"
            draws.coords[f"{prefix}_entry"] = _coordinate(variable.entries)
            draws[name] = (*_SAMPLE, "class", f"{prefix}_entry"), _by_chain(variable.values, shape)
            log_prior[name] = _SAMPLE, variable.log_prior.reshape(shape)
            exact.append(name)

    draws.attrs = {
        "inference_library": "bayesnb",
        "inference_library_version": __version__,
        "drawn_exactly": " ".join(dict.fromkeys(exact)),
        "thinning": max((part.thinning for part in posterior.sampled), default=1),
    }
    stats.update({name: (_SAMPLE, values) for name, values in posterior.sample_stats.items()})
    others = {"sample_stats": stats, "constant_data": factors}
    if all(posterior.prior.proper and part.log_prior for part in posterior.continuous):
        others["log_prior"] = log_prior
    return {"posterior": draws} | {name: group for name, group in others.items() if group.data_vars}


def published(model: FittedModel) -> dict[str, xr.Dataset]:
    """The groups that a model file shows to other programs: without large correlation matrices, and with fewer draws
    where the means and scales are made on demand."""
    columns = model.continuous_columns
    groups = inference_data(posterior_of(model), columns, correlations=len(columns) <= MOST_UNROUNDED)
    if "constant_data" in groups:
        kept = slice(None, None, -(-groups["posterior"]["mean"].size // _MOST_PUBLISHED_ON_DEMAND))
        groups = {name: group.isel(draw=kept, missing_dims="ignore").load() for name, group in groups.items()}
    return groups


def _means_and_scales(posterior: Posterior, features: list[Name], on_demand: bool) -> dict[str, xr.Variable]:
    """The means and scales, with the same dimensions under every form. With one block, they are not copied."""
    variables = {}
    for which, name in enumerate(("mean", "scale")):
        values: Any = indexing.LazilyIndexedArray(_OnDemand(posterior, features, which))
        if not on_demand and len(posterior.continuous) == 1:
            values = np.broadcast_to(
                _by_chain(getattr(posterior.continuous[0].density, name), posterior.shape), values.shape
            )
        variable = xr.Variable((*_SAMPLE, "class", "feature"), values)
        variables[name] = variable if on_demand else variable.load()
    return variables


def _correlations(posterior: Posterior) -> dict[str, xr.DataArray]:
    """The correlations within each block. Columns of different blocks are uncorrelated."""
    blocks = []
    for part in posterior.continuous:
        matrices = getattr(part.density, "correlation", None)
        if matrices is not None:
            by_class = np.broadcast_to(matrices, (len(matrices), len(posterior.classes), *matrices.shape[2:]))
            blocks.append(_pairs(_by_chain(by_class, posterior.shape), ("class", "pair"), part.axes))
    return {"correlation": xr.concat(blocks, "pair")} if blocks else {}


def _other_variables(posterior: Posterior, part: Continuous, correlations: bool) -> dict[str, xr.DataArray]:
    """A continuous block's hyperparameters, degrees of freedom and factors."""
    variables, names = posterior.variables_of(part)
    found = {}
    for name, variable in variables.items():
        if name.removeprefix(posterior.prefix(part)) in ("mean", "scale", "correlation"):
            continue
        if not variable.is_correlation:
            coords = {dim: _coordinate(list(names[dim])) for dim in variable.dims if dim != "class"}
            found[name] = xr.DataArray(variable.values, coords, (*_SAMPLE, *variable.dims))
        elif correlations:
            *outer, axis, _ = variable.dims
            pair = axis.replace("factor", "factor_pair").replace("feature", "pair")
            found[name] = _pairs(variable.values, (*outer, pair), names[axis])
    return found


def _pairs(matrices: Floats, dims: tuple[str, ...], names: tuple[Name, ...]) -> xr.DataArray:
    """The entries above the diagonal, row by row."""
    first, second = np.triu_indices(len(names), 1)
    pairs = _coordinate([PAIR.format(names[i], names[j]) for i, j in zip(first, second, strict=True)])
    return xr.DataArray(matrices[..., first, second], {dims[-1]: pairs}, (*_SAMPLE, *dims))


def _factors(posterior: Posterior) -> xr.Dataset:
    """The estimates that are shown in place of correlations under a factor covariance.

    Class k's covariance is loading (factor_covariance[k] − I) loadingᵀ + diag(remainder_scale²).
    """
    factors = xr.Dataset()
    for part in posterior.continuous:
        if isinstance(part, Projected):
            density = part.density
            prefix = posterior.prefix(part)
            feature, factor, other = (prefix + dim for dim in ("feature", "factor", "factor_2"))
            variables = {
                f"{prefix}loading": ((feature, factor), density.unit[:, None] * density.basis),
                f"{prefix}factor_covariance": (("class", factor, other), density.covariance),
                f"{prefix}remainder_scale": (feature, density.unit),
            }
            names = {"class": posterior.classes.tolist(), feature: density.columns, factor: part.axes, other: part.axes}
            factors.update(xr.Dataset(variables, {dim: _coordinate(list(along)) for dim, along in names.items()}))
    return factors


class _OnDemand(BackendArray):
    """The means (``which`` is 0) or the scales (1), (chain, draw, class, feature), made only as they are read."""

    def __init__(self, posterior: Posterior, features: list[Name], which: int) -> None:
        self.shape = (*posterior.shape, len(posterior.classes), len(features))
        self.dtype = np.dtype(float)
        self.which = which
        self.blocks: list[tuple[ContinuousDensity, Integers]] = [
            (part.density, positions(features, part.density.columns)) for part in posterior.continuous
        ]

    def __getitem__(self, key: indexing.ExplicitIndexer) -> Floats:
        return indexing.explicit_indexing_adapter(key, self.shape, indexing.IndexingSupport.OUTER, self._read)

    def _read(self, key: tuple[Any, ...]) -> Floats:
        wanted = [np.arange(length)[index] for length, index in zip(self.shape, key, strict=True)]
        chain, draw, label, feature = map(np.atleast_1d, wanted)
        draws = (chain[:, None] * self.shape[1] + draw).ravel()
        shape = [len(index) for index in wanted if index.ndim]
        limits.require_memory(np.prod(shape, dtype=float), "So many draws", "Select some features or draws first.")
        values = np.empty((len(draws), len(label), len(feature)))
        for density, position in self.blocks:
            own = np.flatnonzero(position[feature] >= 0)
            for span in spans(len(own), min((1 << 21) // max(len(draws) * self.shape[2], 1), 1024)):
                values[..., own[span]] = density.parameters(draws, position[feature[own[span]]])[self.which][:, label]
        return values.reshape(shape)


def _by_chain(values: Floats, shape: tuple[int, int]) -> Floats:
    """(S, …) as a read-only (chains, draws, …)."""
    by_chain = (*shape, *values.shape[1:])
    return np.broadcast_to(values.reshape(by_chain), by_chain)


def _coordinate(names: list[Any]) -> Any:
    """Names as they are if all are integers, floats or Booleans, and otherwise as text."""
    if len({type(name) for name in names}) == 1 and isinstance(names[0], int | float):
        return np.array(names)
    return np.array([storable(str(name)) for name in names], dtype=object)


def arviz_tree(model: FittedModel, X: Any = None, y: Any = None) -> xr.DataTree:
    """The groups of ``inference_data``, with draws from the prior and, given rows, their likelihood and replicates.

    The same model and rows always give the same tree.
    """
    if (X is None) != (y is None):
        raise InputError("The model's likelihood is of rows and their labels together. Pass both X and y, or neither.")
    posterior = posterior_of(model)
    columns = [column for column, family in model.families.items() if not FAMILIES[family].one_column][:MOST_COLUMNS]
    if X is not None:
        table = model.table(X)
        codes = label_codes(y, len(table), model.classes)
        _require_few_rows(len(table), len(columns), int(np.prod(posterior.shape)))

    rng = np.random.default_rng(0)
    groups = inference_data(posterior, model.continuous_columns)
    sources = {"posterior_predictive": posterior}
    if "constant_data" in groups:  # Factors are estimated, so no prior gives whole rows.
        for name in ("posterior", "constant_data"):
            first = {dim: slice(MOST_COLUMNS) for dim in groups[name].dims if str(dim).endswith("feature")}
            groups[name] = groups[name].isel(first).load()
    elif prior := _prior(model, rng):
        groups["prior"] = inference_data(prior, model.continuous_columns)["posterior"].drop_attrs()
        sources["prior_predictive"] = prior
    if X is not None:
        groups["log_likelihood"] = _log_likelihood(model, table, codes)
        groups |= _rows(model, table, columns, codes, sources, rng)
    return xr.DataTree.from_dict(groups)


def _require_few_rows(rows: int, columns: int, draws: int) -> None:
    """A row has a likelihood under each draw, and replicates in two groups."""
    most = _MOST_NUMBERS // (draws + 2 * _FEWEST_REPLICATES * (columns + 1))
    if rows > most:
        raise InputError(
            f"to_arviz holds each row's likelihood and replicates under many draws, so for this model it takes at most "
            f"{most:,} rows, and X has {rows:,}. Pass a random sample of the rows, or leave out X and y."
        )


def _prior(model: FittedModel, rng: np.random.Generator) -> Posterior | None:
    """Draws from the prior, in the form of a posterior; ``None`` if a block's is improper or unknown."""
    posterior = posterior_of(model)
    parts: list[Any] = []
    weight = posterior.class_weight
    continuous = iter(prior_densities(model, PRIOR_DRAWS, rng))
    if len(weight) > 1:
        weight = rng.dirichlet(np.full(len(model.classes), posterior.prior.class_concentration), PRIOR_DRAWS)
    for (family, _), part in zip(posterior.families, posterior.parts, strict=True):
        if isinstance(part, DiscreteDensity):
            parts.append(part.prior(PRIOR_DRAWS, int(rng.integers(1 << 62))))
        elif FAMILIES[family].continuous and (density := next(continuous, None)):
            parts.append(as_part(density))
        else:
            return None
    return replace(posterior, shape=(1, PRIOR_DRAWS), class_weight=weight, parts=tuple(parts))


def _log_likelihood(model: FittedModel, table: Table, codes: Integers) -> xr.Dataset:
    """log p(x, y | θ), which is log p(x | θ) for a row without a label."""
    chains, draws = posterior_of(model).shape
    values = np.empty((chains * draws, len(table)))

    def fill(scores: Scores) -> None:
        joint = scores.log_joint()
        known = codes[scores.span]
        own = joint[known, np.arange(len(known))]
        own[known < 0] = np.logaddexp.reduce(joint[:, known < 0], axis=0)
        values[:, scores.span] = own.T

    model.stated().map(table, fill)
    coords = {"chain": np.arange(chains), "draw": np.arange(draws), "row": np.arange(len(table))}
    return xr.Dataset({"joint": ((*_SAMPLE, "row"), values.reshape(chains, draws, -1))}, coords)


def _rows(
    model: FittedModel,
    table: Table,
    columns: list[Name],
    codes: Integers,
    sources: dict[str, Posterior],
    rng: np.random.Generator,
) -> dict[str, xr.Dataset]:
    """The observed columns, and their replicates from each source. A text has no one number, so it is left out."""
    cells = len(table) * (len(columns) + 1)
    replicates, steps = {}, {}
    for group, source in sources.items():
        chains, draws = source.shape
        kept = np.arange(0, draws, max(1, chains * draws // max(_MOST_CELLS // cells, _FEWEST_REPLICATES)))
        steps[group] = {"chain": np.arange(chains), "draw": kept}
        draw = draws * np.arange(chains)[:, None] + kept
        replicates[group] = dict(_replicated(source, draw, table, codes, set(columns), rng))

    groups = {"observed_data": xr.Dataset(), **{group: xr.Dataset(coords=steps[group]) for group in sources}}
    taken = {*_SAMPLE, "row", "sample"}
    for column in (None, *columns):
        simulated = [found[column] for found in replicates.values()]
        if column is None:
            observed = np.where(codes < 0, np.nan, codes)
            levels = [str(label) for label in model.classes]
        else:
            observed, simulated, levels = _as_numbers(table, column, simulated)
        name = _unused("y" if column is None else str(column), taken)
        seen = np.flatnonzero(~np.isnan(observed))
        if not len(seen):
            continue
        dim = "row" if len(seen) == len(table) else _unused(f"{name}_row", taken)
        attrs = {"levels": levels} if levels else {}
        groups["observed_data"][name] = xr.DataArray(observed[seen].astype(simulated[0].dtype), {dim: seen}, dim)
        groups["observed_data"][name].attrs = attrs
        for group, values in zip(sources, simulated, strict=True):
            groups[group][name] = xr.DataArray(values[..., seen], {dim: seen}, (*_SAMPLE, dim), attrs=attrs)
    return groups


def _replicated(
    source: Posterior, draw: Integers, table: Table, codes: Integers, columns: set[Name], rng: np.random.Generator
) -> Iterator[tuple[Name | None, Any]]:
    """Each column's (chains, draws, rows) values, given the rows' own classes; and under ``None``, labels alone."""
    weight = np.cumsum(source.class_weight[draw.ravel() % len(source.class_weight)], axis=1)
    labels = np.array([np.searchsorted(ends[:-1], rng.random(len(table)), side="right") for ends in weight])
    yield None, labels.reshape(*draw.shape, -1)
    classes = np.where(codes < 0, labels, codes)
    for density in source.predictor.densities:
        names = tuple(column for column in density.columns if column in columns)
        if not names:
            continue
        some = density.marginal(names) if isinstance(density, ContinuousDensity) else density
        wanted = positions(names, some.columns)
        pieces = []
        for span in spans(draw.size, _MOST_CELLS // (len(table) * len(some.columns))):
            values = _simulated(some, table, classes[span], draw.ravel()[span], rng)[:, wanted]
            pieces.append(values.toarray() if sparse.issparse(values) else values)
        for name, values in zip(names, np.concatenate(pieces).T, strict=True):
            yield name, values.reshape(*draw.shape, -1)


def _simulated(density: Simulator, table: Table, classes: Integers, draw: Integers, rng: np.random.Generator) -> Any:
    """(draws × rows, columns), from ``classes`` (draws, rows)."""
    if not isinstance(density, MultinomialDensity):
        return density.simulate(classes.ravel(), draw.repeat(len(table)), rng)
    lengths = np.tile(np.rint(density.encode(table).values.sum(axis=1)).astype(int), len(draw))
    return density.of_lengths(lengths, classes.ravel(), draw.repeat(len(table)), rng)


def _as_numbers(table: Table, column: Name, simulated: list[Any]) -> tuple[Floats, list[Any], list[str]]:
    """The observed column, with NaN for gaps, and its replicates. Categories become positions among their levels."""
    series = table.series(column)
    if simulated[0].dtype != object:
        observed = pd.to_numeric(series).to_numpy(dtype=np.float64, na_value=np.nan)
        if simulated[0].dtype == bool:
            return np.sign(observed), [values.astype(int) for values in simulated], []
        return observed, simulated, []
    values = np.array([None if pd.isna(value) else _level(value) for value in series.tolist()], dtype=object)
    found = {value for array in (values, *simulated) for value in pd.unique(array.ravel())}
    levels = sorted(found - {None}, key=lambda level: (isinstance(level, str), level))
    observed, *simulated = (positions(array.ravel(), levels).reshape(array.shape) for array in (values, *simulated))
    return np.where(observed < 0, np.nan, observed), simulated, [str(level) for level in levels]


def _level(value: Any) -> Any:
    return value if isinstance(value, Real | np.bool_) else str(value)


def _unused(name: str, taken: set[str]) -> str:
    """A name that netCDF accepts and that is not yet ``taken``. It is added to that set."""
    name = "".join(c if c.isprintable() and c != "/" else "_" for c in name).strip().lstrip(".") or "_"
    while name in taken:
        name += "_"
    taken.add(name)
    return name
