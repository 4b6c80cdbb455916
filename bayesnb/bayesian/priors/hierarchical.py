"""The default prior: classes vary around a shared LKJ covariance. How strongly it is correlated, how closely they
follow it, and how far apart their means lie are all learned."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from bayesnb.bayesian.priors import degrees_of_freedom
from bayesnb.bayesian.priors.deferred import coordinates, densities, dist, jnp, numpyro, reference, whitened
from bayesnb.bayesian.priors.interface import Line
from bayesnb.bayesian.priors.matrices import draw_inverse_wishart, draw_lkj, draw_normal, lkj_covariance, sample
from bayesnb.bayesian.priors.shape import Shape
from bayesnb.bayesian.priors.whitened import WhitenedPrior
from bayesnb.core.arrays import Floats, Mask, outer
from bayesnb.core.records import saved

if TYPE_CHECKING:
    from jax import Array

    from bayesnb.bayesian.nuts.likelihood import Data
    from bayesnb.bayesian.nuts.reference import Information, Reference
    from bayesnb.bayesian.nuts.whitened import Layout, Walk


_SCALE_DOUBT = 0.7  # The sd of a log scale, in units of ``doubt``.
_SIZE_DF = 3  # Of the Student-t prior of the classes' log sizes.
_BLUR_ROWS = 100  # At this many rows in a class, its blur has halved.
_BLUR_OF_CONSTANTS = 1.5  # Times the overall variance.


@saved("Hierarchical")
@dataclass(frozen=True, kw_only=True)
class Hierarchical(WhitenedPrior):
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
    adaptive: ClassVar[bool] = True
    provisional: ClassVar[bool] = True
    may_be_zero: ClassVar[tuple[str, ...]] = ("floor", "blur")
    dimensions: ClassVar[dict[str, tuple[str, ...]]] = {"log_size": ("label",)}

    mean_sd: float = 0.6
    separation: float | None = 0.6
    scale: float = 0.7
    concentration: float = 0.5
    pooling: float = 2.0
    doubt: float = 1.0
    size_sd: float = 0.2
    blur: float = 0.02

    def hyperpriors(self, b: int, tied: bool) -> dict[str, tuple[Any, Any]]:
        """The median and log sd of each log-normal hyperparameter that a model of this shape has."""
        every = {
            "mean_sd": (self.mean_sd, self.doubt),
            "separation": (self.separation, self.doubt),
            "concentration": (self.concentration * b if b > 1 else None, 1.5 * self.doubt),
            "pooling": (None if tied else self.pooling * (b + 1), 1.5 * self.doubt),
        }
        return {name: prior for name, prior in every.items() if prior[0] is not None}

    def program(self, shape: Shape) -> tuple[Array, Array]:
        classes, sets, b = shape.means
        learned = {
            name: numpyro.sample(name, dist.LogNormal(np.log(median), sd))
            for name, (median, sd) in self.hyperpriors(b, shape.tied).items()
        }
        scale = dist.LogNormal(np.log(self.scale), _SCALE_DOUBT * self.doubt)
        shared = lkj_covariance("shared_", 0.5 + learned.get("concentration", 0.5), scale, (1, sets), b)

        # Class means differ in every direction alike, and also along the directions in which rows vary. Without the
        # second part, correlated columns allow a rival mode in which the means coincide and the covariances swell.
        between = learned["mean_sd"] ** 2 * np.eye(b) + learned.get("separation", 0.0) ** 2 * shared
        mean = sample("mean", dist.MultivariateNormal(0.0, between), (classes, sets))
        if shape.tied:
            return mean, shared

        size = jnp.ones(classes)
        if shape.heavy_tails:  # The logs sum to zero, and are spherical in that plane.
            root = self.size_sd * np.linalg.cholesky(np.eye(classes - 1) - 1 / classes)
            log_size = numpyro.sample("log_size", dist.MultivariateStudentT(_SIZE_DF, np.zeros(classes - 1), root))
            size = jnp.exp(jnp.append(log_size, -log_size.sum()))
        df = b + 1 + learned["pooling"]
        return mean, sample(
            "covariance", dist.InverseWishart(df, df * size[:, None, None, None] * shared), (classes, sets)
        )

    def noise(self, within: Floats, constant: Mask, count: Floats) -> Floats:
        """A column that is constant in a class is usually a rare flag or a count that is mostly zero. A few rows do
        not show that it never varies, so it is blurred more."""
        blur = self.blur if self.floor else 0.0
        return blur * (within + _BLUR_OF_CONSTANTS * constant) * _BLUR_ROWS / (_BLUR_ROWS + count)

    def formulas(self, k: str, correlated: bool, heavy_tails: bool) -> list[Line]:
        shared, size = "P" if k else "Σ", "c_k " if heavy_tails else ""
        sd = {name: f"{sd:g}" for name, (_, sd) in self.hyperpriors(2, tied=False).items()}
        lines = [
            (f"μ_k ~ Normal(0, τ² I{f' + κ² {shared}' if self.separation else ''})", "class means"),
            (f"τ ~ LogNormal({self.mean_sd:g}, {sd['mean_sd']})", "how far apart they lie, in any direction (mean_sd)"),
        ]
        if self.separation:
            meaning = "and along the directions in which rows vary (separation)"
            lines += [(f"κ ~ LogNormal({self.separation:g}, {sd['separation']})", meaning)]
        lines += [
            (f"{shared} = diag(s){' R diag(s)' if correlated else '²'}", "the shared covariance"),
            (f"s_j ~ LogNormal({self.scale:g}, {_SCALE_DOUBT * self.doubt:g})", "its scales"),
        ]
        if correlated:
            lines += [
                ("R ~ LKJ(½ + η)", "its correlations"),
                (
                    f"η ~ LogNormal({self.concentration:g} d, {sd['concentration']})",
                    "how weak they are (concentration)",
                ),
            ]
        if k:
            meaning = "the rows that the shared one is worth (pooling)"
            lines += [
                (
                    f"Σ_k ~ InverseWishart(d + 1 + m, (d + 1 + m) {size}P)",
                    "each class’s covariance, around the shared one",
                ),
                (f"m ~ LogNormal({self.pooling:g} (d + 1), {sd['pooling']})", meaning),
            ]
        if k and heavy_tails:
            meaning = "each class’s overall spread; the logs sum to zero (log_size)"
            lines += [(f"log c ~ StudentT({_SIZE_DF}, 0, {self.size_sd:g})", meaning)]
        return lines

    def asides(self) -> list[str]:
        blur = [
            f"Each row is also taken to be uncertain by {self.blur:g} of each column’s variance within classes, an "
            "amount that fades as its class grows, so that no nearly exact relation among a few rows decides a class "
            "alone.",
            "A column that is constant in a class is blurred more there.",
        ]
        return super().asides() + (blur if self.floor and self.blur else [])

    def draw(self, shape: Shape, draws: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
        (classes, sets, b), means = shape.means, (draws, *shape.means)
        learned = {
            name: rng.lognormal(np.log(median), sd, (draws, 1, 1))
            for name, (median, sd) in self.hyperpriors(b, shape.tied).items()
        }
        scale = rng.lognormal(np.log(self.scale), _SCALE_DOUBT * self.doubt, (draws, 1, sets, b))
        shared = draw_lkj(0.5 + learned.get("concentration", np.ones((draws, 1, 1))), b, rng) * outer(scale)
        mean = learned["mean_sd"][..., None] * rng.standard_normal(means)
        if self.separation:
            mean += learned["separation"][..., None] * draw_normal(shared, means, rng)
        if shape.tied:
            return mean, shared
        df, size = np.broadcast_to(b + 1 + learned["pooling"], means[:3]), np.ones((draws, classes))
        if shape.heavy_tails:
            log_size = rng.standard_normal(size.shape) / np.sqrt(rng.chisquare(_SIZE_DF, (draws, 1)) / _SIZE_DF)
            size = np.exp(self.size_sd * (log_size - log_size.mean(axis=1, keepdims=True)))
        return mean, draw_inverse_wishart(df, (df * size[..., None])[..., None, None] * shared, rng)

    # The same density for NUTS. Each class's covariance is conjugate, so it is integrated out, and drawn exactly
    # afterwards. To that end a Student-t row is a Gaussian one whose precision has a random weight, and gaps are
    # sampled. Where they cannot be, the covariances are.

    def layout(self, data: Data) -> Layout:
        shape = data.shape
        few: dict[str, tuple[int, ...]] = {"learned": (len(self.hyperpriors(shape.size, shape.tied)),)}
        if shape.heavy_tails and not shape.tied:
            few["log_size"] = (shape.classes - 1,)
        layout = whitened.Layout(few, rest={"mean": shape.means}).with_lkj((1, shape.sets), shape.size)
        if shape.tied or data.rows is None:
            return layout
        if data.fillable:
            assert data.rows.gaps is not None
            return replace(layout, rest=layout.rest | {"gaps": data.rows.gaps.real.shape})
        if data.has_gaps:
            return layout.with_wishart(shape.covariances, shape.size)
        return replace(layout, rest=layout.rest | {"row_weight": data.rows.frequency.shape})

    def reference(self, data: Data) -> Reference:
        (classes, _, b), scatter, row_weight = data.shape.means, data.scatter, None
        medians = [median for median, _ in self.hyperpriors(b, data.shape.tied).values()]
        centres = {"learned": np.log(medians), "tail": data.tail, "log_size": np.zeros(classes)}
        if "row_weight" in self.layout(data).rest:
            # The rows' weights start equal. A rough fit's own weights can be far off with few rows.
            assert data.rows is not None
            row_weight, centres["tail"] = np.ones(data.rows.frequency.shape), degrees_of_freedom.normal(classes)[0]
            scatter = data.unweighted_scatter()
        total, freedom = scatter.sum(axis=0, keepdims=True), data.freedom.sum(axis=0, keepdims=True)
        shared = reference.lkj_mode(total, freedom, self.concentration * b, self.scale, self.doubt)
        return self._around(data, centres, shared, scatter, row_weight)

    def refined(self, data: Data, last: Reference, values: dict[str, Floats]) -> Reference:
        mean = {name: drawn.mean(axis=0) for name, drawn in values.items()}
        centres = {name: mean.get(f"_{name}", centre) for name, centre in last.centres.items()}
        return self._around(
            data, centres, mean["shared_covariance"], mean.get("_scatter", data.scatter), mean.get("row_weight")
        )

    def walk(self, walk: Walk) -> Array:
        data, guess = walk.data, walk.reference
        (classes, _, b), tied = data.shape.means, data.shape.tied
        learned, offset = self._hyperparameters(walk)
        concentration, separation = 0.5 + learned.get("concentration", 0.5), learned.get("separation", 0.0)
        walk.values |= learned | ({"concentration": concentration} if b > 1 else {})
        df, tuning = b + 1 + learned.get("pooling", 0.0), reference.interpolated(guess.tuning, offset)
        shared, of_correlation = walk.lkj("shared_", tuning, concentration, self.scale, _SCALE_DOUBT * self.doubt)
        walk.add(of_correlation)
        between = learned["mean_sd"] ** 2 * np.eye(b) + separation**2 * shared.matrix
        mean_sd = jnp.sqrt(learned["mean_sd"] ** 2 + separation**2 * guess.shared_variance)

        def mean_prior(mean: Array) -> Array:
            walk.add(densities.centred_normal(mean, between))
            return mean

        if tied:
            return data.log_likelihood(mean_prior(walk.mean_given(shared, mean_sd)), shared, walk.tail_df)

        resize: Any = np.zeros(classes)
        log_size = resize
        if data.shape.heavy_tails:
            resize = 0.1 * coordinates.zero_sum(walk.u["log_size"])
            log_size = walk.values["log_size"] = walk.values["_log_size"] = guess.centres["log_size"] + resize
            walk.fixed_prior("log_size", densities.zero_sum_student_t(log_size, _SIZE_DF, self.size_sd))
        wishart = densities.InverseWishart.around(shared, df, log_size)
        if "wishart.diagonal" in walk.u:
            covariance = walk.wishart(df, wishart.scatter)
            walk.add(wishart.log_density(covariance))
            return data.log_likelihood(mean_prior(walk.mean_given(covariance, mean_sd)), covariance, walk.tail_df)

        assert guess.frame is not None
        growth = resize[:, None] + (shared.log_det - guess.frame.log_det) / b  # In logs: (K, B).
        shift = _row_weights(walk, df, growth.mean(axis=1)) if data.shape.heavy_tails else np.zeros(classes)

        gaps = None
        if data.fillable:
            assert data.rows is not None and data.rows.gaps is not None  # noqa: PT018
            gaps = walk.put("_gaps", *coordinates.gaps(walk.u["gaps"], data.rows.gaps.real, *guess.gaps))
        count, weight, centre, scatter = moments = data.moments(walk.values.get("row_weight"), gaps)
        walk.values |= {"_scatter": scatter} if data.rows is not None else {}

        # With Σ integrated out, a class's mean is Student-t, and this is about its scale along the class's axes.
        usual_df = b + 1 + jnp.exp(guess.centres["learned"][-1])
        borrowed = (1 - guess.own_share) * (df / usual_df * jnp.exp(growth))[..., None]
        spread = guess.variance * (borrowed + guess.own_share * jnp.exp(shift)[:, None, None])
        variance = spread * ((usual_df + count) / (df + count - b + 1))[..., None]
        noise = jnp.sqrt(variance) * walk.u["mean"]
        mean, log_jacobian = coordinates.class_mean(noise, guess.axes, variance, centre, weight, mean_sd)
        after = wishart.updated(moments, mean_prior(walk.put("mean", mean, log_jacobian + jnp.log(variance).sum() / 2)))
        walk.values |= {"class_df": after.df, "class_scatter": after.scatter}
        return jnp.sum(wishart.log_constant - after.log_constant)

    def _hyperparameters(self, walk: Walk) -> tuple[dict[str, Array], Array]:
        """Their values, and how far the logs of the concentration and the pooling are from their centres."""
        names, guess = list(self.hyperpriors(walk.data.shape.size, walk.data.shape.tied)), walk.reference
        mixing, log_median, sd, usual_excess = guess.hyperparameters
        offset = jnp.sum(mixing * walk.u["learned"], axis=-1)
        logs = guess.centres["learned"] + offset
        if "separation" in names:
            # Many means fix τ² + κ² P far better than either term. One coordinate is that sum and the other κ / τ,
            # which straightens what would be a narrow, bent ridge.
            excess = jnp.log1p(jnp.exp(2 * (logs[1] - logs[0])) * guess.shared_variance).mean() / 2
            logs += (np.arange(len(names)) < 2) * (usual_excess - excess)
        values, log_prior = jnp.exp(logs), densities.normal(logs, log_median, sd)
        walk.put("_learned", logs, log_prior)
        walk.values |= {f"log_prior.{name}": term for name, term in zip(names, log_prior - logs, strict=True)}
        return dict(zip(names, values, strict=True)), jnp.sum(_chosen(names) * offset, axis=-1)

    def _around(
        self, data: Data, centres: dict[str, Any], shared: Floats, scatter: Floats, row_weight: Floats | None
    ) -> Reference:
        """Given values of the hyperparameters, the shared covariance, the classes' scatter and the rows' weights."""
        b, count, scale_sd = data.shape.size, data.statistics.count, _SCALE_DOUBT * self.doubt
        priors = self.hyperpriors(b, data.shape.tied)
        usual = _chosen(list(priors)) @ centres["learned"]
        concentrations, poolings = np.exp(usual[:, None, None, None] + reference.NODES)
        df, size = b + 1 + np.exp(usual[1]), np.exp(centres["log_size"])[:, None, None, None]
        if data.shape.tied:
            guess = reference.around(data, shared, lkj=(0.5 + concentrations, scale_sd))
            guess = guess._replace(shared_variance=guess.variance)
        else:
            own = (size * df * shared + scatter) / (df + count)[..., None, None]
            # However far a class's rows spread, they pull on the shared covariance only through the class's own.
            typical = np.sum((df / (df + count))[..., None, None] * shared @ np.linalg.solve(own, scatter), 0)[None]
            frame = reference.frame_of(shared, typical, np.sum(df * count / (df + count), axis=0, keepdims=True))
            information = _through_classes(count, *reference.spectrum(frame, scatter / size), b + 1 + poolings)
            axes, variance = reference.principal(own)
            own_share = np.sum(axes * (scatter @ axes), axis=-2) / (variance * (df + count)[..., None])
            guess = reference.Reference({}, axes, variance, frame)._replace(
                tuning=reference.tuning(frame, information, 0.5 + concentrations, scale_sd),
                own_share=np.clip(own_share, 0, 1),
                shared_variance=np.sum(axes * (shared @ axes), axis=-2),
                gaps=reference.of_gaps(data.rows, own[:, 0]) if data.rows is not None and data.fillable else None,
            )
        if row_weight is not None:
            # A row pulls its class's covariance towards itself, so it tells less of its weight than d columns would.
            columns, tail = data.columns * (1 - b / (df + count[:, 0])), 1 + np.exp(centres["tail"])[:, None]
            distance = np.maximum((tail + columns[:, None]) / row_weight - tail, 0.01 * columns[:, None])
            guess = guess._replace(row_columns=columns, row_distance=distance)

        most = {
            "mean_sd": 2.0 * data.statistics.mean.size,
            "pooling": b * (b + 1) / 4 * np.sum((count / (count + df)) ** 2),
        }
        mixing = np.diag([min(whitened.HYPERPARAMETER_WIDTH, 3 / np.sqrt(most.get(name, 1.0))) for name in priors])
        if self.separation:  # The most information that data can hold sets each width, and κ moves with τ.
            mixing[1, 0] = mixing[0, 0]
        excess = np.log1p(np.exp(2 * np.diff(centres["learned"][:2]).sum()) * guess.shared_variance).mean() / 2
        median, sd = np.array(list(priors.values())).T
        return guess._replace(
            centres=centres,
            tuning=reference.coefficients(guess.tuning),
            hyperparameters=(mixing, np.log(median), sd, excess),
        )


def _chosen(names: list[str]) -> Floats:
    """What picks the concentration and the pooling from the learned hyperparameters, or zero for one that is absent."""
    return np.array([[name == wanted for name in names] for wanted in ("concentration", "pooling")], dtype=float)


def _through_classes(count: Floats, spectrum: Floats, overlap: Floats, df: Floats) -> Information:
    """What rows say of the shared covariance, through class covariances of each of (G, 1, 1) degrees of freedom.
    Each class's scatter has this ``spectrum`` in the frame, and its eigenvectors this ``overlap`` with the frame's."""
    count = np.maximum(count - 1, 0.0)
    own = np.einsum("kcij,gkcj->gkci", overlap, spectrum / (df[..., None] + spectrum))  # The rows' share.
    total = (df + count)[..., None]
    curvature = np.einsum("gkci,gkcj->gcij", total * (1 - own), own)
    rows = np.sum(df * count / (df + count), axis=1)
    return reference.Information(rows, curvature, np.sum(total * own - count[..., None], axis=1))


def _row_weights(walk: Walk, df: Any, log_growth: Array) -> Array:
    """If a class's covariance and all its rows' weights grow together, the rows cannot tell. The weights
    follow the covariance's prior as far as it holds them more tightly than their own prior does."""
    data, guess, tail = walk.data, walk.reference, walk.tail_df
    assert data.rows is not None
    held = data.columns * df / (df + data.statistics.count[:, 0])
    shift = held / (held + tail) * log_growth
    arguments = data.rows.frequency, tail, guess.row_columns, guess.row_distance, shift
    log_weight, log_jacobian = coordinates.row_weights(walk.u["row_weight"], *arguments)
    walk.put("row_weight", jnp.exp(log_weight), log_jacobian)
    walk.add(densities.row_weight(log_weight, data.rows.frequency, tail, data.columns, data.weighted))
    return shift
