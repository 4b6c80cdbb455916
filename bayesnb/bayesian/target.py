"""A model, its data and its coordinates together: the density that NUTS samples."""

import threading
from dataclasses import dataclass, replace
from math import prod
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpyro import handlers

from bayesnb.bayesian import coordinates
from bayesnb.bayesian.coordinates import Information
from bayesnb.bayesian.distributions import Covariance, InverseWishart, LKJCovariance
from bayesnb.bayesian.likelihood import Data, static, updated
from bayesnb.bayesian.matrices import applied, gram
from bayesnb.bayesian.model import MODELS
from bayesnb.bayesian.reference import Reference, hierarchical_reference
from bayesnb.core.arrays import Floats

_HYPERPARAMETER_WIDTH = 0.3  # A first guess at the posterior sd of a hyperparameter's logarithm.
_MOST_COUPLED = 400
_LOWER_LEVEL = ("mean", "covariance", "shared_correlation", "row_weight")  # Their priors are themselves learned.
_TRACING = threading.Lock()  # NumPyro keeps one stack of handlers for all threads.
Sites = dict[str, Any]


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Whitened:
    """Implements ``sampling.segment.Target``."""

    data: Data
    prior: dict[str, Any]
    reference: Reference
    model: str = static()

    @property
    def integrated(self) -> bool:
        """Whether the model leaves the class covariances to be drawn afterwards."""
        return self.model == "hierarchical" and not self.data.tied and not self.data.has_gaps

    @property
    def provisional(self) -> bool:
        return self.model == "hierarchical"

    def _layout(self) -> list[dict[str, tuple[int, ...]]]:
        """The coordinates' shapes in three groups: hyperparameters, sizes of covariances, and all the rest."""
        data, hierarchical = self.data, self.model == "hierarchical"
        classes, blocks, b = data.statistics.mean.shape
        few: dict[str, tuple[int, ...]] = {"class_weight": (classes - 1,)}
        sizes: dict[str, tuple[int, ...]] = {}
        rest: dict[str, tuple[int, ...]] = {"mean": (classes, blocks, b)}
        if data.heavy_tails:
            few["tail"] = (classes,)
        if hierarchical:
            few |= {name: () for name in ("mean_sd", "separation") if name in self.prior}
            few |= ({"concentration": ()} if b > 1 else {}) | ({} if data.tied else {"pooling": ()})
            if data.heavy_tails and not data.tied:
                few["log_size"] = (classes - 1,)
        covariances = {}
        if self.model in ("independent", "hierarchical"):
            covariances["lkj"] = 1 if hierarchical or data.tied else classes
        if self.model in ("conjugate", "jeffreys") or (hierarchical and data.has_gaps and not data.tied):
            covariances["wishart"] = 1 if data.tied else classes
        for kind, count in covariances.items():
            sizes[f"{kind}.diagonal"] = (count, blocks, b)
            if b > 1:
                rest[f"{kind}.lower"] = (count, blocks, b * (b - 1) // 2)
                sizes |= {"lkj.scale": (count, blocks, b)} if kind == "lkj" else {}
        if self.integrated and data.rows is not None:
            rest["row_weight"] = data.rows.frequency.shape
        return [few, sizes, rest]

    @property
    def size(self) -> int:
        return sum(prod(shape) for group in self._layout() for shape in group.values())

    @property
    def coupled(self) -> int:
        if self.model != "hierarchical" and not self.data.heavy_tails:
            return 0
        few, sizes, _ = (sum(map(prod, group.values())) for group in self._layout())
        return few + sizes if few + sizes <= _MOST_COUPLED else min(few, _MOST_COUPLED)

    def sites(self, position: Array) -> tuple[Sites, Array]:
        """The model's variables at a position, and the log Jacobian of that map."""
        shapes = {name: shape for group in self._layout() for name, shape in group.items()}
        pieces = jnp.split(position, np.cumsum([prod(shape) for shape in shapes.values()])[:-1])
        u = {name: piece.reshape(shape) for (name, shape), piece in zip(shapes.items(), pieces, strict=True)}
        walk = _Walk(self, u)
        getattr(walk, self.model)()
        return walk.sites, walk.log_jacobian

    def _trace(self, sites: Sites) -> dict[str, Any]:
        with _TRACING:
            trace = handlers.trace(handlers.substitute(MODELS[self.model], sites)).get_trace(self.data, self.prior)
        return {name: site for name, site in trace.items() if site["type"] == "sample"}

    def log_density(self, position: Array) -> Array:
        sites, log_jacobian = self.sites(position)
        return log_jacobian + sum(site["fn"].log_prob(site["value"]).sum() for site in self._trace(sites).values())

    def values(self, position: Array) -> dict[str, Array]:
        """The variables as arrays, with ``log_prior.<name>`` for those whose priors are fixed.

        Where the class covariances are integrated out, their conditional posterior stands in for them.
        """
        sites, _ = self.sites(position)
        values = {name: value.matrix if isinstance(value, Covariance) else value for name, value in sites.items()}
        if self.integrated:
            moments = self.data.moments(sites.get("row_weight"))
            values["class_df"], values["class_scatter"] = updated(moments, sites["mean"], self.class_prior(sites))
        terms: dict[str, Array] = {}
        for name, site in self._trace(sites).items():
            if isinstance(site["fn"], LKJCovariance):
                parts = site["fn"].terms(site["value"])
                terms |= {name.replace("covariance", part): parts[part] for part in ("scale", "correlation")}
            elif not site["is_observed"]:
                terms[name] = site["fn"].log_prob(site["value"])
        learned = _LOWER_LEVEL if self.model == "hierarchical" else ()
        return values | {f"log_prior.{name}": term.sum() for name, term in terms.items() if name not in learned}

    def class_prior(self, sites: Sites) -> InverseWishart:
        df, log_size = self.data.block_size + 1 + sites["pooling"], sites.get("log_size", jnp.zeros(self.data.classes))
        return InverseWishart.around(sites["shared_covariance"], df, log_size)

    def refined(self, values: dict[str, Floats]) -> Self:
        centres = dict(self.reference.centres)
        for name in centres.keys() & values.keys():
            centres[name] = np.mean(values[name] if name in ("tail", "log_size") else np.log(values[name]), axis=0)
        row_weight = values["row_weight"].mean(axis=0) if "row_weight" in values else None
        shared = values["shared_covariance"].mean(axis=0)
        return replace(self, reference=hierarchical_reference(self.data, centres, shared, row_weight))


class _Walk:
    """One pass from coordinates ``u`` to variables, in an order in which each can lean on those before it."""

    def __init__(self, target: Whitened, u: dict[str, Array]) -> None:
        self.target, self.u = target, u
        self.data, self.prior, self.reference = target.data, target.prior, target.reference
        self.sites: Sites = {}
        self.log_jacobian = jnp.zeros(())
        concentration = self.data.labels + self.prior["class_concentration"]
        self._put("class_weight", *coordinates.simplex(u["class_weight"], concentration))
        if target.model == "hierarchical":
            for name, log_value in self._hyperparameters().items():
                self._put(name, jnp.exp(log_value), log_value)
        if "tail" in u:
            self.sites["tail"] = self.reference.centres["tail"] + _HYPERPARAMETER_WIDTH * u["tail"]

    def _hyperparameters(self) -> dict[str, Array]:
        """Their logarithms. The map has a constant Jacobian."""
        data, centres = self.data, self.reference.centres
        information: dict[str, Any] = {"mean_sd": 2.0 * data.classes * data.columns}  # The most that data can hold.
        if "pooling" in self.u:
            count, b = data.statistics.count, data.block_size
            own_share = count / (count + b + 1 + jnp.exp(centres["pooling"]))
            information["pooling"] = b * (b + 1) / 4 * jnp.sum(own_share**2)
        logs = {}
        for name in sorted(self.u.keys() & {"mean_sd", "separation", "concentration", "pooling"}):
            width = jnp.minimum(_HYPERPARAMETER_WIDTH, 3 * jax.lax.rsqrt(information.get(name, 1.0)))
            logs[name] = centres[name] + width * self.u[name]
        if "separation" in logs:
            # Many means fix τ² + κ² P far better than either term. One coordinate is that sum and the other κ / τ,
            # which straightens what would be a narrow, bent ridge.
            def excess(log_ratio: Array) -> Array:
                return jnp.log1p(jnp.exp(2 * log_ratio) * self.reference.shared_variance).mean() / 2

            log_ratio = logs["separation"] - centres["mean_sd"]
            logs["mean_sd"] += excess(centres["separation"] - centres["mean_sd"]) - excess(log_ratio)
            logs["separation"] = logs["mean_sd"] + log_ratio
        return logs

    def _put(self, name: str, value: Any, log_jacobian: Array) -> Any:
        self.sites[name] = value
        self.log_jacobian += log_jacobian
        return value

    def _group(self, kind: str) -> dict[str, Array]:
        return {name.split(".")[1]: value for name, value in self.u.items() if name.startswith(kind)}

    def independent(self) -> None:
        prior = self.prior
        covariance = self._lkj("covariance", self._own_rows(), prior["concentration"], prior["scale_sd"])
        self._mean_given(covariance, prior["mean_sd"])

    def conjugate(self) -> None:
        rows, b = self.prior["covariance_rows"], self.data.block_size
        covariance = self._wishart(b + 1 + rows, rows * jnp.eye(b))
        self._mean_given(covariance, jnp.inf, self.prior["mean_rows"])

    def jeffreys(self) -> None:
        self._mean_given(self._wishart(0.0, 0.0), jnp.inf)

    def hierarchical(self) -> None:
        data, sites, reference = self.data, self.sites, self.reference
        lkj = 0.5 + sites.get("concentration", 0.5), 0.7 * self.prior["doubt"]
        mean_sd = jnp.sqrt(sites["mean_sd"] ** 2 + sites.get("separation", 0.0) ** 2 * reference.shared_variance)
        if data.tied:
            self._mean_given(self._lkj("shared_covariance", self._own_rows(), *lkj), mean_sd)
            return
        df, resize = data.block_size + 1 + sites["pooling"], jnp.zeros(data.classes)
        if "log_size" in self.u:
            resize = 0.1 * coordinates.zero_sum(self.u["log_size"])
            sites["log_size"] = reference.centres["log_size"] + resize
        shared = self._lkj("shared_covariance", self._through_classes(df), *lkj)
        if data.has_gaps:
            self._mean_given(self._wishart(df, self.target.class_prior(sites).scatter), mean_sd)
            return
        assert reference.frame is not None
        growth = resize[:, None] + (shared.log_det - reference.frame.log_det) / data.block_size  # In logs: (K, B).
        shift = self._row_weights(df, growth.mean(axis=1)) if data.heavy_tails else jnp.zeros(data.classes)

        # With Σ integrated out, a class's mean is Student-t, and this is about its scale along the class's axes.
        count, weight, centre, _ = data.moments(sites.get("row_weight"))
        usual_df = data.block_size + 1 + jnp.exp(reference.centres["pooling"])
        borrowed = (1 - reference.own_share) * (df / usual_df * jnp.exp(growth))[..., None]
        spread = reference.variance * (borrowed + reference.own_share * jnp.exp(shift)[:, None, None])
        variance = spread * ((usual_df + count) / (df + count - data.block_size + 1))[..., None]
        noise = jnp.sqrt(variance) * self.u["mean"]
        mean, log_jacobian = coordinates.class_mean(noise, reference.axes, variance, centre, weight, mean_sd)
        self._put("mean", mean, log_jacobian + jnp.log(variance).sum() / 2)

    def _pooled_count(self) -> Array:
        count = self.data.statistics.count
        return count.sum(axis=0, keepdims=True) if self.data.tied else count

    def _own_rows(self) -> Information:
        """What rows say of their own covariance."""
        scatter, count = applied(self.reference.overlap, self.reference.spectrum), self.data.statistics.count
        rows = jnp.maximum(count - 1, 0.0)
        rows = rows.sum(axis=0, keepdims=True) if self.data.tied else rows
        curvature = jnp.broadcast_to(scatter[..., None, :], self.reference.overlap.shape)
        return Information(rows, curvature, scatter - rows[..., None])

    def _through_classes(self, df: Array) -> Information:
        """What rows say of the shared covariance, through class covariances of ``df`` degrees of freedom."""
        spectrum, count = self.reference.spectrum, jnp.maximum(self.data.statistics.count - 1, 0.0)
        own = applied(self.reference.overlap, spectrum / (df + spectrum))  # The rows' share of each direction.
        total = (df + count)[..., None]
        curvature = jnp.sum((total * (1 - own))[..., :, None] * own[..., None, :], axis=0, keepdims=True)
        rows = jnp.sum(df * count / (df + count), axis=0, keepdims=True)
        return Information(rows, curvature, jnp.sum(total * own - count[..., None], axis=0, keepdims=True))

    def _lkj(self, name: str, information: Information, concentration: Any, scale_sd: Any) -> Covariance:
        assert self.reference.frame is not None
        u, of_rows = self._group("lkj"), self.data.tied or name == "covariance"
        walked = coordinates.lkj_covariance(u, self.reference.frame, information, concentration, scale_sd, of_rows)
        return self._put(name, *walked)

    def _wishart(self, df: Any, scatter: Any) -> Covariance:
        scatter = scatter + gram(self.data.scatter_root)
        walked = coordinates.inverse_wishart_covariance(self._group("wishart"), df + self._pooled_count(), scatter)
        return self._put("covariance", *walked)

    def _mean_given(self, covariance: Covariance, prior_sd: Any, prior_rows: Any = 0.0) -> None:
        count, _, centre, _ = self.data.statistics
        axes, rows = self.reference.axes, count + prior_rows
        noise = applied(axes.mT, applied(covariance.root, self.u["mean"]))
        centre = centre * (count / (rows + 1e-100))[..., None]
        mean, log_jacobian = coordinates.class_mean(noise, axes, self.reference.variance, centre, rows, prior_sd)
        self._put("mean", mean, log_jacobian + jnp.broadcast_to(covariance.log_det, count.shape).sum() / 2)

    def _row_weights(self, df: Array, log_growth: Array) -> Array:
        """If a class's covariance and all its rows' weights grow together, the rows cannot tell. The weights
        follow the covariance's prior as far as it holds them more tightly than their own prior does."""
        data, reference = self.data, self.reference
        assert data.rows is not None
        tail = 1 + jnp.exp(self.sites["tail"])
        held = data.columns * df / (df + data.statistics.count[:, 0])
        shift = held / (held + tail) * log_growth
        arguments = data.rows.frequency, tail, reference.row_columns, reference.row_distance, shift
        self._put("row_weight", *coordinates.row_weights(self.u["row_weight"], *arguments))
        return shift
