"""A posterior as ArviZ's ``DataTree``. Users' names are only ever coordinates, which netCDF does not restrict."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from xarray.backends import BackendArray
from xarray.core import indexing

from bayesnb import __version__
from bayesnb.bayesian.exchange.user_draws import PAIR, UsersOwn
from bayesnb.bayesian.posteriors.posterior import Continuous, Posterior, posterior_of
from bayesnb.bayesian.posteriors.projected import Projected
from bayesnb.bayesian.posteriors.sampled import MOST_UNROUNDED
from bayesnb.core import limits
from bayesnb.core.arrays import Floats, Integers, spans
from bayesnb.core.table import Name
from bayesnb.core.text import storable
from bayesnb.families.continuous.density import ContinuousDensity
from bayesnb.model.fitted import FittedModel

_SAMPLE = ("chain", "draw")
_MOST_PUBLISHED_ON_DEMAND = 1 << 21  # Numbers in a variable that has to be computed for a file.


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
        draws.update(_means_and_scales(posterior, pd.Index(features, dtype=object), on_demand=bool(factors)))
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


def _means_and_scales(posterior: Posterior, features: pd.Index, on_demand: bool) -> dict[str, xr.Variable]:
    """With the same dimensions under every form. Those of a lone block are views of the model's own arrays."""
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
    """Those within each block. Blocks are uncorrelated."""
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
    """What stands for the correlations of blocks with factors. Class k's covariance is

    loading (factor_covariance[k] − I) loadingᵀ + diag(remainder_scale²).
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

    def __init__(self, posterior: Posterior, features: pd.Index, which: int) -> None:
        self.shape = (*posterior.shape, len(posterior.classes), len(features))
        self.dtype = np.dtype(float)
        self.which = which
        self.blocks: list[tuple[ContinuousDensity, Integers]] = [
            (part.density, pd.Index(part.density.columns, dtype=object).get_indexer(features))
            for part in posterior.continuous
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
