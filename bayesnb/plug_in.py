"""The plug-in classifier: Bayes' rule with every parameter at its maximum-likelihood estimate.

Of N training rows, Nₖ are in class k. Beside each formula is the one function that computes it.

Bayes' rule
    p(k | x) = p(k) p(x | k) / Σⱼ p(j) p(x | j)             ``Scores.log_joint`` and ``Scores.probability``
                                                            in model/predictor.py
Class weights
    p(k) = Nₖ / N                                           ``class_weights``, below

Gaussian classes, with a full covariance                    in families/continuous/
    μₖ = Σₙ xₙ / Nₖ                                         ``Gaussian.estimate`` in gaussian.py
    Σₖ = Σₙ (xₙ − μₖ)(xₙ − μₖ)ᵀ / Nₖ                        ``Gaussian.covariance`` in gaussian.py
    p(x | k) = Normal(x | μₖ, Σₖ)                           ``Distances.gaussian_log_density`` in distances.py

Gaussian naive Bayes, ``covariance="diagonal"``
    p(x | k) = Πⱼ Normal(xⱼ | μₖⱼ, σₖⱼ²)                    the same functions, with σₖⱼ² the diagonal of Σₖ

Bernoulli naive Bayes, in which Nₖᵥ rows of class k have the flag or word v
    θₖᵥ = (Nₖᵥ + s) / (Nₖ + 2s)                             ``BernoulliDensity.log_estimate``
    p(x | k) = Πᵥ θₖᵥ^xᵥ (1 − θₖᵥ)^(1 − xᵥ)                 in families/discrete/bernoulli.py

Multinomial naive Bayes, in which word v, of V, occurs Nₖᵥ times in class k
    θₖᵥ = (Nₖᵥ + s) / (Σᵤ Nₖᵤ + s V)                        ``MultinomialDensity.log_estimate``
    p(x | k) ∝ Πᵥ θₖᵥ^xᵥ                                    in families/discrete/multinomial.py

The sums over n run over the rows of class k. The ``smoothing`` s is 0 by default, which is maximum likelihood. In a
table with several kinds of column, p(x | k) is the product of the densities of its blocks of columns.
"""

from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from bayesnb.core.arrays import Floats
from bayesnb.core.errors import InputError, listed, require_choice
from bayesnb.core.labels import fixed_class_weights
from bayesnb.core.records import saved
from bayesnb.core.table import Name
from bayesnb.estimator.classifier import GenerativeClassifier
from bayesnb.families import family_of
from bayesnb.families.continuous.forms import FORMS
from bayesnb.families.interface import Density, Estimation, SummaryOptions, Tokenizer
from bayesnb.model.decisions import require_probability
from bayesnb.model.fitted import Fit
from bayesnb.model.layout import Blocks
from bayesnb.model.predictor import Predictor
from bayesnb.model.summary import Summary


def class_weights(summary: Summary, class_prior: Any) -> Floats:
    """p(k) = Nₖ / N, unless the user's ``class_prior`` replaces it."""
    weights = fixed_class_weights(class_prior, summary.classes)
    if weights is None:
        return summary.counts / summary.counts.sum()
    if len(rowless := summary.classes[(summary.counts == 0) & (weights > 0)]):
        raise InputError(f"Class {listed(rowless)} has no rows yet, but class_prior gives it weight. Add its rows.")
    return weights


@saved("Estimate")
@dataclass(frozen=True)
class Estimate(Fit):
    """The estimated class weights p(k), and each block's density p(x | k) at its estimated parameters."""

    families: Blocks
    dropped: tuple[Name, ...]
    class_weight: Floats
    densities: tuple[Density, ...]

    @classmethod
    def of(cls, summary: Summary, dropped: tuple[Name, ...], class_prior: Any, estimation: Estimation) -> "Estimate":
        weights = class_weights(summary, class_prior)
        families = tuple((family_of(block), block.columns) for block in summary.blocks)
        return cls(families, dropped, weights, tuple(block.estimate(estimation) for block in summary.blocks))

    @property
    def predictor(self) -> Predictor:
        return Predictor(self.class_weight[:, None], self.densities)


class PlugInClassifier(GenerativeClassifier):
    """p(k | x) ∝ (Nₖ / N) p(x | θ̂ₖ), with θ̂ₖ the maximum-likelihood estimate from the rows of class k.

    Parameters
    ----------
    family : "auto", a family's name, or {column: name}
        ``gaussian``, ``student_t``, ``bernoulli``, ``categorical``, ``multinomial``, ``poisson``,
        ``word_counts`` or ``word_presence``. ``"auto"`` chooses by each column's type.
    covariance : "full", "diagonal" or "tied"
        The covariance of the continuous columns: a matrix for each class, a diagonal one for each (naive Bayes), or one
        matrix for all classes. ``"auto"`` is full.
    class_prior : None, "uniform" or probabilities
        ``None`` uses the classes' shares of the training rows.
    order : None, or the labels from lowest to highest
        For ordered classes, such as grades. An ordered categorical ``y`` says the same.
    smoothing : float
        A pseudo-count added to every count of the discrete families.
    shrinkage : float from 0 to 1
        s replaces Σ with (1 − s) Σ + s · diag(each column's variance over all training rows).
    tokenizer : None, "letter_runs", a regular expression for one word, or a function from a text to its words
    absent_as_gaps : bool
        Whether to predict without a column that new rows lack, instead of refusing them. It may be set after a fit.

    Examples
    --------
    >>> X = [[0, 0], [1, 2], [2, 1], [1, 0], [3, 3], [4, 5], [5, 3], [2, 4], [4, 2], [6, 6]]
    >>> PlugInClassifier().fit(X, list("aaaabbbbbb")).predict_proba([[2, 2]]).round(4)
    array([[0.6785, 0.3215]])
    """

    _tag = "PlugInClassifier"

    def __init__(
        self,
        *,
        family: Any = "auto",
        covariance: str = "full",
        class_prior: Any = None,
        order: Any = None,
        smoothing: float = 0.0,
        shrinkage: float = 0.0,
        tokenizer: Tokenizer = None,
        absent_as_gaps: bool = False,
    ) -> None:
        self.family = family
        self.covariance = covariance
        self.class_prior = class_prior
        self.order = order
        self.smoothing = smoothing
        self.shrinkage = shrinkage
        self.tokenizer = tokenizer
        self.absent_as_gaps = absent_as_gaps

    def _check_settings(self) -> None:
        require_choice("covariance", self.covariance, [name for name, form in FORMS.items() if form.plug_in])
        super()._check_settings()
        require_probability("shrinkage", self.shrinkage)
        if not isinstance(self.smoothing, Real) or not 0 <= float(self.smoothing) < np.inf:
            raise InputError(f"smoothing must be a number, 0 or more, not {self.smoothing!r}.")

    def _summary_options(self) -> SummaryOptions:
        form = FORMS[self.covariance].plug_in
        assert form is not None
        return SummaryOptions(form.name, self.tokenizer)

    def _learn(self, summary: Summary, dropped: tuple[Name, ...], names: tuple[Name, ...]) -> Estimate:
        estimation = Estimation(summary.classes, summary.counts, float(self.smoothing), float(self.shrinkage))
        return Estimate.of(summary, dropped, self.class_prior, estimation)
