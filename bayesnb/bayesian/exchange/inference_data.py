"""A posterior as ArviZ's ``DataTree``. Users' names are only ever coordinates, which netCDF does not restrict."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from xarray.backends import BackendArray
from xarray.core import indexing

from bayesnb import __version__
from bayesnb.bayesian.exchange.user_draws import UsersOwn
from bayesnb.bayesian.posteriors.posterior import Continuous, Posterior, posterior_of
from bayesnb.bayesian.posteriors.projected import Projected
from bayesnb.bayesian.posteriors.sampled import MOST_UNROUNDED
from bayesnb.core import limits
from bayesnb.core.arrays import Floats, Integers, spans
from bayesnb.core.table import Name
from bayesnb.core.text import storable
from bayesnb.families.continuous.density import ContinuousDensity
from bayesnb.model.fitted import FittedModel
from bayesnb.sampling.diagnosis import Draws

_SAMPLE = ("chain", "draw")
_MOST_PUBLISHED_ON_DEMAND = 1 << 21  # Numbers in a variable that has to be computed for a file.


def inference_data(posterior: Posterior, features: list[Name]) -> xr.DataTree:
    """The large arrays are views of the model's own, or are made when read, so this costs next to nothing."""
    shape, classes = posterior.shape, len(posterior.classes)
    coords: dict[str, Any] = {"label": _coordinate(posterior.classes.tolist())}
    variables = {"class_weight": Draws(_by_chain(posterior.class_weight, shape), ("label",))}
    exact = ["class_weight"] if len(posterior.class_weight) > 1 and not isinstance(posterior.prior, UsersOwn) else []
    log_prior = {}
    if len(posterior.class_weight) > 1:  # On the scale of log weights, where a flat prior has concentration zero.
        log_weight = np.log(np.maximum(posterior.class_weight, np.finfo(float).tiny))
        log_prior["class_weight"] = posterior.prior.class_concentration * log_weight.sum(axis=1)

    if factors := _factors(posterior):
        coords["feature"] = _coordinate(features)
        for which, name in enumerate(("mean", "scale")):
            lazy: Any = indexing.LazilyIndexedArray(_OnDemand(posterior, pd.Index(features, dtype=object), which))
            variables[name] = Draws(lazy, ("label", "feature"))
    elif posterior.continuous:
        coords |= dict.fromkeys(("feature", "feature_2"), _coordinate(features))
        variables |= _continuous(posterior, pd.Index(features, dtype=object), classes)
    for position, ((family, _), part) in enumerate(zip(posterior.families, posterior.parts, strict=True)):
        if isinstance(part, Continuous):
            own, own_coords = posterior.variables_of(part)
            prefix = posterior.prefix(part)
            variables |= {
                n: v for n, v in own.items() if n.removeprefix(prefix) not in ("mean", "scale", "correlation")
            }
            coords |= {dim: _coordinate(list(names)) for dim, names in own_coords.items() if dim not in coords}
            log_prior |= {prefix + name: values for name, values in part.log_prior.items() if name != "class_weight"}
            exact += part.exact
            continue
        repeats = sum(name == family for name, _ in posterior.families[:position])
        prefix = f"{family}_{repeats + 1}" if repeats else family
        for variable in part.variables():
            name = f"{prefix}_{variable.name}"
            variables[name] = Draws(_by_chain(variable.values, shape), ("label", f"{prefix}_entry"))
            coords[f"{prefix}_entry"], log_prior[name] = _coordinate(variable.entries), variable.log_prior
            exact.append(name)

    steps = {"chain": np.arange(shape[0]), "draw": np.arange(shape[1])}
    attributes = {
        "inference_library": "bayesnb",
        "inference_library_version": __version__,
        "drawn_exactly": " ".join(dict.fromkeys(exact)),
        "thinning": max((part.thinning for part in posterior.sampled), default=1),
    }
    stats = posterior.sample_stats or {"diverging": np.zeros(shape, dtype=bool), "energy": np.full(shape, np.nan)}
    groups = {
        "posterior": xr.Dataset(
            {name: ((*_SAMPLE, *v.dims), v.values) for name, v in variables.items()}, steps | coords, attributes
        ),
        "sample_stats": xr.Dataset({name: (_SAMPLE, values) for name, values in stats.items()}, steps),
        "log_prior": xr.Dataset({name: (_SAMPLE, values.reshape(shape)) for name, values in log_prior.items()}, steps),
    }
    return xr.DataTree.from_dict(groups | ({"constant_data": factors} if factors else {}))


def published(model: FittedModel) -> dict[str, xr.Dataset]:
    """The groups that a model file shows to other programs: without large correlation matrices, and with fewer draws
    where the means and scales are made on demand."""
    posterior, columns = posterior_of(model), model.continuous_columns
    groups = {name: node.to_dataset() for name, node in inference_data(posterior, columns).children.items()}
    if "constant_data" in groups:
        kept = slice(None, None, -(-groups["posterior"]["mean"].size // _MOST_PUBLISHED_ON_DEMAND))
        groups = {name: group.isel(draw=kept, missing_dims="ignore").load() for name, group in groups.items()}
    if len(columns) > MOST_UNROUNDED:
        large = [name for name in groups["posterior"].data_vars if str(name).endswith("correlation")]
        groups["posterior"] = groups["posterior"].drop_vars(large)
    return groups


def _factors(posterior: Posterior) -> xr.Dataset:
    """What stands for the correlations of blocks with factors. Class k's covariance is

    loading (factor_covariance[k] − I) loadingᵀ + diag(remainder_scale²).
    """
    factors = xr.Dataset()
    for part in posterior.continuous:
        if isinstance(part, Projected):
            density, prefix = part.density, posterior.prefix(part)
            feature, factor, other = (prefix + dim for dim in ("feature", "factor", "factor_2"))
            variables = {
                f"{prefix}loading": ((feature, factor), density.unit[:, None] * density.basis),
                f"{prefix}factor_covariance": (("label", factor, other), density.covariance),
                f"{prefix}remainder_scale": (feature, density.unit),
            }
            names = {"label": posterior.classes.tolist(), feature: density.columns, factor: part.axes, other: part.axes}
            factors.update(xr.Dataset(variables, {dim: _coordinate(list(along)) for dim, along in names.items()}))
    return factors


class _OnDemand(BackendArray):
    """The means (``which`` is 0) or the scales (1), (chain, draw, label, feature), made only as they are read."""

    def __init__(self, posterior: Posterior, features: pd.Index, which: int) -> None:
        self.shape, self.dtype = (*posterior.shape, len(posterior.classes), len(features)), np.dtype(float)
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


def _continuous(posterior: Posterior, features: pd.Index, classes: int) -> dict[str, Draws]:
    """Means, scales and correlations with the same dimensions under every form. Blocks are uncorrelated."""
    d, draws = len(features), int(np.prod(posterior.shape))
    first, *others = (part.density for part in posterior.continuous if not isinstance(part, Projected))
    mean, scale, correlation = first.mean, first.scale, first.correlation
    if others:
        mean, scale = np.empty((2, draws, classes, d))
        correlation = None
        if any(density.correlation is not None for density in (first, *others)):
            correlation = np.tile(np.eye(d), (draws, classes, 1, 1))
        for density in (first, *others):
            position = features.get_indexer(pd.Index(density.columns, dtype=object))
            mean[..., position], scale[..., position] = density.mean, density.scale
            if density.correlation is not None and correlation is not None:
                correlation[..., position[:, None], position] = density.correlation
    correlation = np.eye(d)[None, None] if correlation is None else correlation
    dims = ("label", "feature", "feature_2")
    arrays = {"mean": mean, "scale": scale, "correlation": correlation}
    return {
        name: Draws(_by_chain(np.broadcast_to(v, (len(v), classes, *v.shape[2:])), posterior.shape), dims[: v.ndim - 1])
        for name, v in arrays.items()
    }


def _by_chain(values: Any, shape: tuple[int, int]) -> Any:
    """(S, …), or (1, …) for a constant, as a read-only (chains, draws, …)."""
    by_chain = values[None] if len(values) == 1 else values.reshape(*shape, *values.shape[1:])
    return np.broadcast_to(by_chain, (*shape, *values.shape[1:]))


def _coordinate(names: list[Any]) -> Any:
    """Names as they are if all are integers, floats or Booleans, and otherwise as text."""
    if len({type(name) for name in names}) == 1 and isinstance(names[0], int | float):
        return np.array(names)
    return np.array([storable(str(name)) for name in names], dtype=object)
