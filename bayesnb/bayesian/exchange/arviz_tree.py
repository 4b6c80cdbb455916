"""The stated model as a ``DataTree`` that ArviZ's own functions accept. ``docs/arviz.md`` lists its groups."""

from collections.abc import Iterator
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy import sparse

from bayesnb.bayesian.exchange.inference_data import inference_data
from bayesnb.bayesian.exchange.prior_draws import prior_densities
from bayesnb.bayesian.exchange.user_draws import PAIR, as_part
from bayesnb.bayesian.posteriors.posterior import Posterior, posterior_of
from bayesnb.core import limits
from bayesnb.core.arrays import Floats, Integers, spans
from bayesnb.core.errors import InputError, listed
from bayesnb.core.labels import as_labels, positions
from bayesnb.core.table import Name, Table
from bayesnb.families import FAMILIES
from bayesnb.families.continuous.density import ContinuousDensity, Simulator
from bayesnb.families.discrete.gammas import DiscreteDensity
from bayesnb.families.discrete.multinomial import MultinomialDensity
from bayesnb.model.fitted import FittedModel
from bayesnb.prediction.predictor import Scores

PRIOR_DRAWS = 500
MOST_COLUMNS = 200  # In the groups of observed and replicated rows, and in a factor model's parameters.
_MOST_CELLS, _FEWEST_REPLICATES = 1 << 22, 100  # In a group of replicated rows, which is thinned to fit.
_SAMPLE = ("chain", "draw")


def arviz_tree(model: FittedModel, X: Any = None, y: Any = None) -> xr.DataTree:
    """The same model and rows always give the same tree."""
    if (X is None) != (y is None):
        raise InputError("The model's likelihood is of rows and their labels together. Pass both X and y, or neither.")
    posterior, rng = posterior_of(model), np.random.default_rng(0)
    tree = inference_data(posterior, model.continuous_columns)
    shown = {name: node.to_dataset() for name, node in tree.children.items()}
    if factors := "constant_data" in shown:  # The means and scales are then made as they are read.
        first = {dim: slice(MOST_COLUMNS) for dim in shown["constant_data"].dims if str(dim).endswith("feature")}
        shown["posterior"] = shown["posterior"].isel(feature=slice(MOST_COLUMNS)).load()
        shown["constant_data"] = shown["constant_data"].isel(first).rename(label="class")
    wanted = {
        "constant_data": factors,
        "sample_stats": posterior.sample_stats,
        "log_prior": all(part.log_prior and posterior.prior.proper for part in posterior.continuous),
    }
    groups = {"posterior": _free(shown["posterior"])} | {name: shown[name] for name in wanted if wanted[name]}
    sources = {"posterior_predictive": posterior}
    if not factors and (prior := _prior(model, rng)):  # Factors are estimated, so no prior gives whole rows.
        groups["prior"] = _free(inference_data(prior, model.continuous_columns)["posterior"].to_dataset()).drop_attrs()
        sources["prior_predictive"] = prior
    if X is not None:
        table = model.table(X)
        codes = _codes(y, table, model)
        groups["log_likelihood"] = _log_likelihood(model, table, codes)
        groups |= _rows(model, table, codes, sources, rng)
    return xr.DataTree.from_dict({name: group for name, group in groups.items() if group.data_vars})


def _free(draws: xr.Dataset) -> xr.Dataset:
    """Without the entries that never vary, whose R-hat is NaN, and the name ``label``, which ``summary`` needs."""
    variables = {}
    for name, variable in draws.data_vars.items():
        if variable.ndim > 3 and variable.dims[-1] == f"{variable.dims[-2]}_2":
            variable = _pairs(variable)
        elif np.all(variable.data[:, :2] == variable.data[:1, :1]) and not np.ptp(variable.data, axis=(0, 1)).any():
            continue
        if variable.size:
            variables[name] = variable.rename(label="class") if "label" in variable.dims else variable
    return xr.Dataset(variables, attrs=draws.attrs)


def _pairs(matrices: xr.DataArray) -> xr.DataArray:
    """A correlation matrix's entries above its diagonal, less those that the model fixes at zero."""
    *outer, feature, _ = matrices.dims
    first, second = np.nonzero(np.triu(matrices.data[(0,) * len(outer)], 1))
    names, pair = matrices[feature].to_numpy(), str(feature).replace("feature", "pair").replace("factor", "factor_pair")
    pairs = np.array([PAIR.format(names[i], names[j]) for i, j in zip(first, second, strict=True)], dtype=object)
    coords = {dim: matrices[dim].to_numpy() for dim in outer} | {pair: pairs}
    return xr.DataArray(matrices.data[..., first, second], coords, (*outer, pair))


def _prior(model: FittedModel, rng: np.random.Generator) -> Posterior | None:
    """Draws from the prior, in the form of a posterior; ``None`` if a block's is improper or unknown."""
    posterior = posterior_of(model)
    parts: list[Any] = []
    weight, continuous = posterior.class_weight, iter(prior_densities(model, PRIOR_DRAWS, rng))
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


def _codes(y: Any, table: Table, model: FittedModel) -> Integers:
    """Each row's class, and -1 where its label is missing."""
    labels = as_labels(y, len(table))
    codes = positions(labels, model.classes)
    if len(unknown := pd.unique(labels[(codes < 0) & ~pd.isna(labels)])):
        raise InputError(
            f"y holds {listed(unknown)}, but the model's classes are {listed(model.classes)}. Leave those rows out."
        )
    if not len(codes):
        raise InputError("X has no rows. Pass some, or call to_arviz() without X and y.")
    return codes


def _log_likelihood(model: FittedModel, table: Table, codes: Integers) -> xr.Dataset:
    """log p(x, y | θ), which is log p(x | θ) for a row without a label."""
    chains, draws = posterior_of(model).shape
    limits.require_memory(2 * len(table) * chains * draws, "Each row's likelihood in each draw", "Pass fewer rows.")

    def own_class(scores: Scores) -> Floats:
        joint, known = scores.log_joint(), codes[scores.span]
        values = joint[known, np.arange(len(known))]
        values[known < 0] = np.logaddexp.reduce(joint[:, known < 0], axis=0)
        return values

    values = np.broadcast_to(np.concatenate(model.stated().map(table, own_class)), (len(table), chains * draws))
    coords = {"chain": np.arange(chains), "draw": np.arange(draws), "row": np.arange(len(table))}
    return xr.Dataset({"joint": ((*_SAMPLE, "row"), values.T.reshape(chains, draws, -1))}, coords)


def _rows(
    model: FittedModel, table: Table, codes: Integers, sources: dict[str, Posterior], rng: np.random.Generator
) -> dict[str, xr.Dataset]:
    """The observed columns, and their replicates from each source. A text has no one number, so it is left out."""
    columns = [column for column, family in model.families.items() if not FAMILIES[family].one_column][:MOST_COLUMNS]
    cells = len(table) * (len(columns) + 1)
    limits.require_memory(4 * _FEWEST_REPLICATES * cells, "The replicated rows", "Pass fewer rows.")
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
            observed, levels = np.where(codes < 0, np.nan, codes), [str(label) for label in model.classes]
        else:
            observed, simulated, levels = _as_numbers(table, column, simulated)
        name, seen = _unused("y" if column is None else str(column), taken), np.flatnonzero(~np.isnan(observed))
        if not len(seen):
            continue
        dim, attrs = "row" if len(seen) == len(table) else _unused(f"{name}_row", taken), {}
        if levels:
            attrs["levels"] = levels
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
        if not (names := tuple(column for column in density.columns if column in columns)):
            continue
        some = density.marginal(names) if isinstance(density, ContinuousDensity) else density
        wanted, pieces = pd.Index(some.columns).get_indexer(list(names)), []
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
    values = [None if pd.isna(v) else v if isinstance(v, Real | np.bool_) else str(v) for v in series.tolist()]
    found = {value for array in (np.array(values, dtype=object), *simulated) for value in pd.unique(array.ravel())}
    levels = pd.Index(sorted(found - {None}, key=lambda level: (isinstance(level, str), level)), dtype=object)
    observed, *simulated = (
        levels.get_indexer(pd.Index(np.ravel(array), dtype=object)).reshape(np.shape(array))
        for array in (np.array(values, dtype=object), *simulated)
    )
    return np.where(observed < 0, np.nan, observed), simulated, [str(level) for level in levels]


def _unused(name: str, taken: set[str]) -> str:
    """A name that netCDF accepts, and that is then ``taken`` too."""
    name = "".join(c if c.isprintable() and c != "/" else "_" for c in name).strip().lstrip(".") or "_"
    while name in taken:
        name += "_"
    taken.add(name)
    return name
