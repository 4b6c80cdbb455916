"""The Bayesian model, as one NumPyro program. There are K classes and d columns, in standard units.

    π  ~ Dirichlet(α)                                the class weights
    R  ~ LKJ(½ + η)        sⱼ ~ LogNormal            P = diag(s) R diag(s), the shared covariance
    μₖ ~ Normal(0, τ² I + κ² P)                      the class means
    Σₖ ~ InverseWishart(ν, ν P),  ν = d + 1 + m      the class covariances
    y  ~ Categorical(π)    x | y = k ~ Normal(μₖ, Σₖ)

The hyperparameters have log-normal priors: η says how weakly the columns are correlated, m how closely the classes
follow P, and τ and κ how far apart their means lie. The log likelihood is averaged over a little noise in each row,
which is called the blur.

``stated_model`` is the program, and ``Hierarchical.program`` is the part of it that ``prior=`` replaces.

A fit does not run this program. The posterior factorises, so π is drawn exactly from Dirichlet(α + counts), and NUTS
samples the rest through ``nuts/hierarchical.py``, which is an equal density that is faster to sample. The test
``test_differs_from_the_written_model_by_a_constant``, in ``tests/bayesian/test_model.py``, holds the two equal.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np

from bayesnb.bayesian.prior_interface import Line, Prior, Shape, dist, jnp, numpyro, sample, tail_prior
from bayesnb.core.arrays import Floats, Mask
from bayesnb.core.records import saved

if TYPE_CHECKING:
    from bayesnb.bayesian.nuts.likelihood import Data

# These constants and the defaults of ``Hierarchical`` are judgements. docs/accuracy.md measures the result.
_LOG_SCALE_SD = 0.7  # 95% of the shared scales lie within a factor of 4 of their median.
_LOG_STRENGTH_SD = 1.5  # 95% of the priors of η and m lie within a factor of 20 of their medians.
SIZE_DF = 3  # The degrees of freedom of the prior on Student-t classes' log sizes: the fewest that give a variance.
_BLUR_ROWS = 100  # A class of this many rows has half the blur of a very small one.
_BLUR_OF_CONSTANTS = 1.5  # For a column that is constant in a class, as a multiple of its overall variance.


def stated_model(
    prior: Prior, counts: Floats, blocks: dict[str, "Data"], fixed_weight: Floats | None
) -> dict[str, Any]:
    """The whole model, given the classes' ``counts`` of rows and each block of continuous columns.

    It returns each block's parameters. Their sites carry the block's name, as in ``gaussian.mean``.
    """
    if fixed_weight is None:
        weight = numpyro.sample("class_weight", dist.Dirichlet(np.full(len(counts), prior.class_concentration)))
        numpyro.factor("labels", counts @ jnp.log(weight))
    else:
        numpyro.deterministic("class_weight", fixed_weight)
    return {name: numpyro.handlers.scope(block_model, name, ".")(prior, data) for name, data in blocks.items()}


def block_model(prior: Prior, data: "Data") -> dict[str, Any]:
    """The prior of one block's means and covariances, and the likelihood of its rows, up to a constant."""
    mean, covariance = prior.program(data.shape)
    parameters = {"mean": mean, "covariance": covariance}
    factors = data.factorised(covariance)

    if data.rows is None:
        # Complete Gaussian rows enter through each class's count n, mean x̄ and scatter S:
        #     Σᵢ log Normal(xᵢ | μ, Σ) = n log Normal(x̄ | μ, Σ) − ½ tr(Σ⁻¹ S).
        # Averaging each term over noise of covariance B, the blur, adds −½ tr(Σ⁻¹ B) for each row.
        count, _, row_mean, scatter = data.statistics
        precision = factors.whitener.mT @ factors.whitener
        numpyro.factor("rows", jnp.sum(count * factors.normal(row_mean - mean)) - jnp.sum(precision * scatter) / 2)
        numpyro.factor("blur", -jnp.sum(count[..., None, None] * precision * data.blur) / 2)
        return parameters

    # With gaps, or with family="student_t", the likelihood is a sum over the rows' observed cells, with the same blur.
    df = None
    if data.shape.heavy_tails:
        parameters["tail"] = numpyro.sample("tail", dist.MultivariateNormal(*tail_prior(data.shape.classes)))
        df = 1 + jnp.exp(parameters["tail"])
    numpyro.factor("rows", data.log_likelihood(mean, factors, df))
    return parameters


class LogNormal(NamedTuple):
    median: Any
    log_sd: Any


@saved("Hierarchical")
@dataclass(frozen=True, kw_only=True)
class Hierarchical(Prior):
    """The default prior: class covariances vary around a shared one, whose correlations have an LKJ prior.

    mean_sd
        The median of τ, the standard deviation of the class means around the centre, in every direction alike.
    separation
        The median of κ, a further standard deviation of the class means, in units of the shared covariance.
        ``None`` leaves it out.
    scale
        The median of each column's standard deviation within a class.
    concentration
        The median of η, the LKJ concentration beyond ½, divided by d.
    pooling
        The median of m, the number of rows that the shared covariance is worth to each class, divided by d + 1.
    doubt
        Multiplies the standard deviations of the logarithms of those five.
    size_sd
        For Student-t classes, the typical difference among their log variances.
    blur
        The variance of the noise in each row, as a share of each column's variance within classes. It keeps a nearly
        exact relation among a few rows from deciding a class alone. ``floor=0`` turns it off too.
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
        """The class means and covariances. A full covariance has one set of d columns: see ``Shape``."""
        classes, sets, d = shape.means
        learned = {
            name: numpyro.sample(name, dist.LogNormal(np.log(median), sd))
            for name, (median, sd) in self.hyperpriors(d, shape.tied).items()
        }

        # The shared covariance, P = diag(s) R diag(s).
        root = sample("shared_scale", dist.LogNormal(np.log(self.scale), self.scale_sd), (1, sets, d))[..., None]
        if d > 1:
            correlation = dist.LKJCholesky(d, 0.5 + learned["concentration"])
            root = root * sample("shared_correlation_root", correlation, (1, sets))
        shared = root @ root.mT

        # Class means differ in every direction alike, and also along the directions in which rows vary. Without the
        # second part, correlated columns allow a second mode, in which the means coincide and the covariances grow.
        between = learned["mean_sd"] ** 2 * np.eye(d) + learned.get("separation", 0.0) ** 2 * shared
        mean = sample("mean", dist.MultivariateNormal(0.0, between), (classes, sets))
        if shape.tied:
            return mean, shared

        # Student-t classes also differ in overall size. The log sizes sum to zero, and are spherical in that plane.
        size = jnp.ones(classes)
        if shape.heavy_tails:
            plane = self.size_sd * np.linalg.cholesky(np.eye(classes - 1) - 1 / classes)
            log_size = numpyro.sample("log_size", dist.MultivariateStudentT(SIZE_DF, np.zeros(classes - 1), plane))
            size = jnp.exp(jnp.append(log_size, -log_size.sum()))

        df = d + 1 + learned["pooling"]
        scatter = df * size[:, None, None, None] * shared
        return mean, sample("covariance", dist.InverseWishart(df, scatter), (classes, sets))

    def hyperpriors(self, d: int, tied: bool) -> dict[str, LogNormal]:
        """The priors of τ, κ, η and m, in that order, less any that a model of d correlated columns lacks."""
        priors = {"mean_sd": LogNormal(self.mean_sd, self.doubt)}
        if self.separation is not None:
            priors["separation"] = LogNormal(self.separation, self.doubt)
        if d > 1:
            priors["concentration"] = LogNormal(self.concentration * d, _LOG_STRENGTH_SD * self.doubt)
        if not tied:
            priors["pooling"] = LogNormal(self.pooling * (d + 1), _LOG_STRENGTH_SD * self.doubt)
        return priors

    @property
    def scale_sd(self) -> float:
        """The prior standard deviation of the logarithm of each shared scale."""
        return _LOG_SCALE_SD * self.doubt

    def blur_variance(self, within: Floats, constant: Mask, count: Floats) -> Floats:
        """The diagonal of B for each class: ``blur`` times the variance ``within`` classes, less as the class grows.

        A column that is ``constant`` in a class is usually a rare flag, or a count that is mostly zero. A few rows do
        not show that it never varies, so it is blurred more.
        """
        blur = self.blur if self.floor else 0.0
        return blur * (within + _BLUR_OF_CONSTANTS * constant) * _BLUR_ROWS / (_BLUR_ROWS + count)

    # The same prior in words, for the report.

    def formulas(self, k: str, correlated: bool, heavy_tails: bool) -> list[Line]:
        shared, size = "P" if k else "Σ", "c_k " if heavy_tails else ""
        along_rows = f" + κ² {shared}" if self.separation else ""
        lines = [
            (f"μ_k ~ Normal(0, τ² I{along_rows})", "class means"),
            (f"{shared} = diag(s){' R diag(s)' if correlated else '²'}", "the shared covariance"),
            (f"log s_j ~ Normal(log {self.scale:g}, {self.scale_sd:g})", "its scales"),
            *[("R ~ LKJ(½ + η)", "its correlations")] * correlated,
        ]
        if k:
            lines.append((f"Σ_k ~ InverseWishart(d + 1 + m, (d + 1 + m) {size}P)", "class covariances"))
        if k and heavy_tails:
            lines.append((f"log c ~ StudentT({SIZE_DF}, 0, {self.size_sd:g})", "class sizes, whose logs sum to zero"))
        symbols = {"mean_sd": "τ", "separation": "κ", "concentration": "η", "pooling": "m"}
        medians = {"concentration": "({:g} d)", "pooling": "({:g} (d + 1))"}
        for name, (_, sd) in self.hyperpriors(1 + correlated, not k).items():
            median = medians.get(name, " {:g}").format(getattr(self, name))
            lines.append((f"log {symbols[name]} ~ Normal(log{median}, {sd:g})", name))
        return lines

    def asides(self) -> list[str]:
        blur = (
            "Each row's log likelihood was averaged over a blur: normal noise whose variance in a column was "
            f"{self.blur:g} (v + {_BLUR_OF_CONSTANTS} z) {_BLUR_ROWS} / ({_BLUR_ROWS} + n), where v is the variance "
            "within classes, z is 1 if the column is constant in the class and otherwise 0, and n is the class's rows."
        )
        return super().asides() + [blur] * bool(self.floor and self.blur)
