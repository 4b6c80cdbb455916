"""A posterior as ArviZ's ``DataTree``. Users' names are only ever coordinates, which netCDF does not restrict."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayesnb import __version__
from bayesnb.bayesian.posterior import Continuous, Posterior, posterior_of
from bayesnb.core.table import Name
from bayesnb.estimator.fitted import FittedModel
from bayesnb.sampling.diagnosis import Draws

_SAMPLE = ("chain", "draw")


def inference_data(posterior: Posterior, features: list[Name]) -> xr.DataTree:
    """The large arrays are views of the model's own, so this costs next to nothing."""
    shape, classes = posterior.shape, len(posterior.classes)
    coords: dict[str, Any] = {"label": _coordinate(posterior.classes.tolist())}
    variables = {"class_weight": Draws(_by_chain(posterior.class_weight, shape), ("label",))}
    exact = ["class_weight"] if len(posterior.class_weight) > 1 and not posterior.sampled else []
    log_prior = {}
    if len(posterior.class_weight) > 1:  # On the scale of log weights, where a flat prior has concentration zero.
        log_weight = np.log(np.maximum(posterior.class_weight, np.finfo(float).tiny))
        log_prior["class_weight"] = posterior.prior.class_concentration * log_weight.sum(axis=1)

    if posterior.continuous:
        coords |= dict.fromkeys(("feature", "feature_2"), _coordinate(features))
        variables |= _continuous(posterior, pd.Index(features), classes)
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
    return xr.DataTree.from_dict(groups)


def published(model: FittedModel) -> dict[str, xr.Dataset]:
    """The groups that a model file shows to other programs."""
    tree = inference_data(posterior_of(model), model.continuous_columns)
    groups = {name: node.to_dataset() for name, node in tree.children.items()}
    if model.options.covariance == "diagonal" and len(model.continuous_columns) > 10:  # Identities, and very large.
        groups["posterior"] = groups["posterior"].drop_vars("correlation")
    return groups


def _continuous(posterior: Posterior, features: pd.Index, classes: int) -> dict[str, Draws]:
    """Means, scales and correlations with the same dimensions under every form. Blocks are uncorrelated."""
    d, draws = len(features), int(np.prod(posterior.shape))
    first, *others = (part.density for part in posterior.continuous)
    mean, scale, correlation = first.mean, first.scale, first.correlation
    if others:
        mean, scale = np.empty((2, draws, classes, d))
        correlation = None
        if any(density.correlation is not None for density in (first, *others)):
            correlation = np.tile(np.eye(d), (draws, classes, 1, 1))
        for density in (first, *others):
            position = features.get_indexer(list(density.columns))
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
    return np.array([str(name) for name in names], dtype=object)
