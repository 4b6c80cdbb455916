"""The methods paragraph: what was fitted and how it was judged, read from the fit itself."""

from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from bayesnb import __version__
from bayesnb.bayesian.diagnosis import Diagnosis
from bayesnb.bayesian.pooling.folds import FOLDS
from bayesnb.bayesian.pooling.views import SEMI_SUPERVISED, VIEWS
from bayesnb.bayesian.pooling.weights import PRIOR_IN_WORDS
from bayesnb.bayesian.posteriors.posterior import form_of, posterior_of
from bayesnb.core.errors import counted, listed
from bayesnb.core.labels import fixed_class_weights
from bayesnb.core.wording import BASE_RATE, LOGISTIC, PLUG_IN, REGULARISED, in_words, on_page
from bayesnb.estimator.classifier import fitted
from bayesnb.evaluation.checks.prior import has_users_draws
from bayesnb.evaluation.dataset import Dataset
from bayesnb.evaluation.predicted import (
    HELD_OUT,
    Predicted,
)
from bayesnb.evaluation.results import versions
from bayesnb.evaluation.scores.performance import ScoredRows
from bayesnb.evaluation.splits import Splits

if TYPE_CHECKING:
    from bayesnb.evaluation.assessment import Assessment

_COVARIANCES = {
    "full": "a full covariance matrix for each class",
    "factor": "a covariance matrix of a few factors and a diagonal remainder",
    "tied": "one covariance matrix for all classes",
    "diagonal": "a diagonal covariance matrix for each class",
}
_DISCRETE_PRIORS = {
    **dict.fromkeys(("categorical", "multinomial", "word_counts"), "Dirichlet"),
    **dict.fromkeys(("bernoulli", "word_presence"), "Beta"),
    "poisson": "Gamma",
}
RIVALS_IN_WORDS = {
    PLUG_IN: "the plug-in classifier",
    REGULARISED: "a plug-in classifier with tuned regularisation",
    LOGISTIC: "ridge logistic regression with a tuned penalty",
    BASE_RATE: "the classes' base rates",
}


def of_model(assessment: "Assessment", data: Dataset, class_prior: Any) -> Iterator[str]:
    """``class_prior`` is one that replaced the model's own, if any."""
    model, outcome, diagnosis = assessment.model, assessment.outcome, assessment.diagnosis
    yield (
        f"We fitted a {'Bayesian' if diagnosis else 'plug-in'} generative classifier (bayesnb {__version__}) "
        f"to {model.class_counts_.sum():,.0f} labelled rows, to predict {repr(outcome) if outcome else 'the class'} "
        f"({len(model.classes_):,} classes) from {counted(len(model.families_), 'column')}."
    )
    if order := fitted(model).order:
        yield f"The classes were ordered: {' < '.join(map(str, model.classes_[order]))}."
    if model.families_:
        families = Counter(model.families_.values())
        blocks = in_words(f"{_spelt(family)} for {counted(count, 'column')}" for family, count in families.items())
        name = form_of(fitted(model)).name
        form = (
            f", with {_COVARIANCES.get(name, f'a {name} covariance matrix')}"
            if len(model.continuous_columns_) > 1
            else ""
        )
        yield f"Within a class the distribution was {blocks}{form}; any missing values were marginalised, not imputed."
    if diagnosis is None:
        changes = [f"{name} {getattr(model, name):g}" for name in ("shrinkage", "smoothing") if getattr(model, name)]
        yield "Parameters were estimated by maximum likelihood" + (f", with {in_words(changes)}." if changes else ".")
    else:
        yield from _posterior(model, diagnosis)
    if pool := fitted(model).pool_in_use:
        kinds = VIEWS | SEMI_SUPERVISED
        views = "; ".join(
            f"{name}, {kinds[name].description} (share {kinds[name].share:g})" for name in pool.names if name in kinds
        )
        weights = ", ".join(f"{on_page(name)} {weight:.2f}" for name, weight in pool.mean_weights().items())
        yield (
            f"The posterior predictive density (share 1 for each family) was pooled with those of other views "
            f"({views}), as p(k | x) ∝ p(k) "
            "∏ p_v(x | k)^w_v. The weights w were drawn by Metropolis–Hastings, with the likelihood of the training "
            f"labels under {FOLDS}-fold cross-validation. {PRIOR_IN_WORDS}. Their means were: {weights}. Intervals for "
            "probabilities are approximate, and include the pool's own error, as a Gaussian process on the log odds."
        )
    if getattr(model, "unlabelled_gain_", None) is not None:
        unlabelled = data.unlabelled_rows
        rows = counted(unlabelled, "unlabelled row") if data.trained_on and unlabelled else "unlabelled rows"
        yield f"The fit also learned from {rows}, weighted by held-out labelled rows."
    if model.recalibration_:
        yield (
            f"The model was then recalibrated on {counted(model.recalibration_['rows'], 'labelled row')} of the target "
            "population, by a logistic regression on its log odds that was shrunk towards no change (slope "
            f"{model.recalibration_['slope']:.2f})."
        )
    fixed = fixed_class_weights(model.class_prior if class_prior is None else class_prior, model.classes_)
    if fixed is not None:
        shares = in_words(
            f"{weight:.3g} for {listed([label])}" for label, weight in zip(model.classes_, fixed, strict=True)
        )
        yield f"The class weights were fixed at {shares}."


def _posterior(model: Any, found: Diagnosis) -> Iterator[str]:
    draws, posterior = found.chains * found.draws, posterior_of(fitted(model))
    if has_users_draws(model):
        yield f"The posterior was represented by {draws:,} draws from a model of our own."
    else:
        yield from _priors(model, posterior.prior)
        exact = f"The posterior had a closed form, from which {draws:,} draws were made."
        yield _sampling(found, posterior.sampled[0].run.warmup) if posterior.sampled else exact
    averaged = "Class probabilities" if model.predictive == "mean" else "Joint densities"
    yield f"{averaged} were averaged over the posterior."


def _priors(model: Any, prior: Any) -> Iterator[str]:
    form, families = form_of(fitted(model)), set(model.families_.values())
    if model.class_prior is None:
        yield f"The class weights had a Dirichlet({prior.class_concentration:g}) prior."
    if model.continuous_columns_:
        correlated = form.correlated and len(model.continuous_columns_) > 1
        lines = prior.lines(tied=form.tied, correlated=correlated, heavy_tails="student_t" in families)
        formulas = "".join(f"; {formula} ({meaning})" for formula, meaning in lines).replace(";", ":", 1)
        size = "d factors" if form.name == "factor" else "the d columns" if correlated else "each column (d = 1)"
        units = "their mean and standard deviation"
        if prior.centre is not None or prior.spread is not None:
            units = f"the centre {prior.centre} and the spread {prior.spread}, where None stands for their own"
        yield f"Numeric columns were standardised by {units}."
        yield f"Means and covariances of {size} had the {_spelt(prior.name)} prior{formulas}."
        yield from ["A scalar normal is written with its standard deviation."] * bool(lines) + prior.asides()
    discrete = sorted({_DISCRETE_PRIORS[family] for family in families if family in _DISCRETE_PRIORS})
    if discrete:
        count = "the pseudo-count that best explained the training counts, under a LogNormal(0, 1) prior"
        if prior.strength is not None:
            count = f"a pseudo-count of {prior.strength:g}"
        yield f"Discrete columns had {in_words(discrete)} priors, with {count}."


def _sampling(found: Diagnosis, warmup: int | None) -> str:
    divergences = counted(found.divergences, "divergence")
    run = f", thinned by {found.thinning}" * (found.thinning > 1) + f" after {warmup} of warm-up" * (warmup is not None)
    if found.discarded_divergences:
        divergences += f", after a restart that discarded {found.discarded_divergences:,}"
    return (
        f"The posterior was sampled by NUTS (NumPyro {versions()['numpyro']}), in whitened coordinates, with its "
        "leapfrog changed to kick by 2 tan(h / 2) and drift by sin h, which is exact for a standard normal. It ran "
        f"{counted(found.chains, 'chain')} of {found.draws:,} draws{run}, which {'passed' if found.ok else 'failed'} "
        f"convergence checks (largest R-hat {found.r_hat_text}, smallest effective sample size "
        f"{min(found.ess_bulk, found.ess_tail):,.0f}, {divergences})."
    )


def _spelt(name: str) -> str:
    """Write a family's or a prior's name as it stands in prose, such as "Student-t" for ``student_t``."""
    people = {"gaussian", "student", "bernoulli", "poisson", "jeffreys"}
    first, *rest = name.split("_")
    return "-".join([first.capitalize() if first in people else first, *rest])


def of_scoring(predicted: Predicted, data: Dataset) -> str:
    how = predicted.in_words
    if predicted.basis == HELD_OUT:
        how += _kept_whole(data)
    elif data.group_count:
        how += f", with intervals that allow for their {counted(data.group_count, 'group')}"
    return f"Performance was measured {how} (n = {len(predicted.rows):,})."


def of_folds(splits: Splits, settings: dict[str, Any], rivals: list[str]) -> str:
    data, folds = splits.data, len(splits.folds)
    if data.time is not None:
        design = f"forward validation in {folds} periods, each predicted from the rows before it"
    elif settings["stratified"]:
        design = f"stratified {folds}-fold cross-validation"
    else:
        splitter = "as given" if isinstance(settings["cv"], int) else type(settings["cv"]).__name__
        design = f"cross-validation in {folds} folds ({splitter})"
    return (
        f"Performance was estimated by {design}{_kept_whole(data)}, with all fitting and tuning repeated within each "
        f"fold ({counted(settings['fold_chains'], 'chain')} of {settings['fold_draws']:,} draws), and compared on the "
        f"same folds with {in_words(RIVALS_IN_WORDS.get(name, name) for name in rivals)}. "
        "Differences have 95% intervals corrected for the overlap of training sets (Nadeau and Bengio, 2003)."
    )


def _kept_whole(data: Dataset) -> str:
    if not data.group_count:
        return ""
    if data.copies:
        return ", never training on a copy of a scored row"
    return f", never training on the group of a scored row ({counted(data.group_count, 'group')})"


def of_measures(scored: ScoredRows, subgroups: int) -> Iterator[str]:
    response = scored.response
    if response.event is not None:
        rule = "exceeded one half" if response.cutoff is None else f"reached {response.cutoff:g}"
        yield f"The event was {listed([response.positive])}, predicted where its probability {rule}."
    within = ", which ranks rows within their folds" if scored.ranks_within_folds else ""
    yield f"Proportions have 95% Wilson intervals, as has the AUC{within}, with DeLong's variance."
    each = "the event's" if response.event is not None else "each class's"
    also = f", in all rows and in each of {counted(subgroups, 'subgroup')}" if subgroups else ""
    yield f"Calibration was judged by the intercept and slope of a logistic regression on {each} log odds{also}."
