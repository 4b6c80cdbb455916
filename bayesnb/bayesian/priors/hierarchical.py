"""The default prior: classes vary around a shared LKJ covariance.

    π  ~ Dirichlet(α)                                the class weights, which ``bayesian/program.py`` adds
    R  ~ LKJ(½ + η)        sⱼ ~ LogNormal            P = diag(s) R diag(s), the shared covariance
    μₖ ~ Normal(0, τ² I + κ² P)
    Σₖ ~ InverseWishart(ν, ν cₖ P)                   ν = d + 1 + m

How strongly P is correlated (η), how closely the classes follow it (m), and how far apart their means lie (τ, κ) are
all learned. ``program`` is the model. ``nuts/hierarchical.py`` is the same density, arranged for speed.
"""

from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from bayesnb.bayesian.priors.deferred import dist, jnp, numpyro, sample
from bayesnb.bayesian.priors.interface import Line, Prior
from bayesnb.bayesian.priors.shape import Shape
from bayesnb.core.arrays import Floats, Mask
from bayesnb.core.records import saved

# These constants and the fields' defaults are judgements, not estimates. docs/accuracy.md measures the result.
_SCALE_DOUBT = 0.7  # The sd of a log scale, in units of ``doubt``: 95% of scales lie within a factor of 4.
_STRENGTH_DOUBT = 1.5  # The same for η and m, which then span a factor of 20 each way.
SIZE_DF = 3  # Of the Student-t prior of the classes' log sizes: the fewest that have a variance.
_BLUR_ROWS = 100  # At this many rows in a class, its blur has halved.
_BLUR_OF_CONSTANTS = 1.5  # Times the overall variance.


class LogNormal(NamedTuple):
    median: Any
    log_sd: Any


@saved("Hierarchical")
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
    adaptive: ClassVar[bool] = True
    may_be_zero: ClassVar[tuple[str, ...]] = ("floor", "blur")
    dimensions: ClassVar[dict[str, tuple[str, ...]]] = {"log_size": ("class",)}

    mean_sd: float = 0.6
    separation: float | None = 0.6
    scale: float = 0.7
    concentration: float = 0.5
    pooling: float = 2.0
    doubt: float = 1.0
    size_sd: float = 0.2
    blur: float = 0.02

    def program(self, shape: Shape) -> tuple[Any, Any]:
        classes, sets, d = shape.means
        learned = {
            name: numpyro.sample(name, dist.LogNormal(np.log(median), sd))
            for name, (median, sd) in self.hyperpriors(d, shape.tied).items()
        }
        scale = sample("shared_scale", dist.LogNormal(np.log(self.scale), self.scale_sd), (1, sets, d))
        root = scale[..., None]
        if d > 1:
            root = root * sample(
                "shared_correlation_root", dist.LKJCholesky(d, 0.5 + learned["concentration"]), (1, sets)
            )
        shared = root @ root.mT

        # Class means differ in every direction alike, and also along the directions in which rows vary. Without the
        # second part, correlated columns allow a rival mode in which the means coincide and the covariances swell.
        between = learned["mean_sd"] ** 2 * np.eye(d) + learned.get("separation", 0.0) ** 2 * shared
        mean = sample("mean", dist.MultivariateNormal(0.0, between), (classes, sets))
        if shape.tied:
            return mean, shared

        size = jnp.ones(classes)
        if shape.heavy_tails:  # The logs sum to zero, and are spherical in that plane.
            plane = self.size_sd * np.linalg.cholesky(np.eye(classes - 1) - 1 / classes)
            log_size = numpyro.sample("log_size", dist.MultivariateStudentT(SIZE_DF, np.zeros(classes - 1), plane))
            size = jnp.exp(jnp.append(log_size, -log_size.sum()))
        df = d + 1 + learned["pooling"]
        scatter = df * size[:, None, None, None] * shared
        return mean, sample("covariance", dist.InverseWishart(df, scatter), (classes, sets))

    def hyperpriors(self, d: int, tied: bool) -> dict[str, LogNormal]:
        """Of those among τ, κ, η and m that a model of d correlated columns has, in that order."""
        priors = {"mean_sd": LogNormal(self.mean_sd, self.doubt)}
        if self.separation is not None:
            priors["separation"] = LogNormal(self.separation, self.doubt)
        if d > 1:
            priors["concentration"] = LogNormal(self.concentration * d, _STRENGTH_DOUBT * self.doubt)
        if not tied:
            priors["pooling"] = LogNormal(self.pooling * (d + 1), _STRENGTH_DOUBT * self.doubt)
        return priors

    @property
    def scale_sd(self) -> float:
        """Of the logarithm of each shared scale."""
        return _SCALE_DOUBT * self.doubt

    def noise(self, within: Floats, constant: Mask, count: Floats) -> Floats:
        """A column that is constant in a class is usually a rare flag or a count that is mostly zero. A few rows do
        not show that it never varies, so it is blurred more."""
        blur = self.blur if self.floor else 0.0
        return blur * (within + _BLUR_OF_CONSTANTS * constant) * _BLUR_ROWS / (_BLUR_ROWS + count)

    # For the report

    def formulas(self, k: str, correlated: bool, heavy_tails: bool) -> list[Line]:
        shared = "P" if k else "Σ"
        size = "c_k " if heavy_tails else ""
        wide = f"{_STRENGTH_DOUBT * self.doubt:g}"
        along_rows = f" + κ² {shared}" if self.separation else ""
        lines = {
            f"μ_k ~ Normal(0, τ² I{along_rows})": "class means",
            f"τ ~ LogNormal({self.mean_sd:g}, {self.doubt:g})": "how far apart they lie, in any direction (mean_sd)",
        }
        if self.separation:
            meaning = "and along the directions in which rows vary (separation)"
            lines[f"κ ~ LogNormal({self.separation:g}, {self.doubt:g})"] = meaning
        lines[f"{shared} = diag(s){' R diag(s)' if correlated else '²'}"] = "the shared covariance"
        lines[f"s_j ~ LogNormal({self.scale:g}, {self.scale_sd:g})"] = "its scales"
        if correlated:
            lines["R ~ LKJ(½ + η)"] = "its correlations"
            lines[f"η ~ LogNormal({self.concentration:g} d, {wide})"] = "how weak they are (concentration)"
        if k:
            meaning = "each class’s covariance, around the shared one"
            lines[f"Σ_k ~ InverseWishart(d + 1 + m, (d + 1 + m) {size}P)"] = meaning
            meaning = "the rows that the shared one is worth (pooling)"
            lines[f"m ~ LogNormal({self.pooling:g} (d + 1), {wide})"] = meaning
        if k and heavy_tails:
            meaning = "each class’s overall spread; the logs sum to zero (log_size)"
            lines[f"log c ~ StudentT({SIZE_DF}, 0, {self.size_sd:g})"] = meaning
        return list(lines.items())

    def asides(self) -> list[str]:
        blur = [
            f"Each row is also taken to be uncertain by {self.blur:g} of each column’s variance within classes, an "
            "amount that fades as its class grows, so that no nearly exact relation among a few rows decides a class "
            "alone.",
            "A column that is constant in a class is blurred more there.",
        ]
        return super().asides() + (blur if self.floor and self.blur else [])
