"""The methods paragraph: what was fitted and how it was judged, read from the fit itself."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from bayesnb import __version__
from bayesnb.core.errors import counted, listed
from bayesnb.evaluation import internals
from bayesnb.evaluation.names import BASE_RATE, LOGISTIC, PLUG_IN, REGULARISED
from bayesnb.evaluation.verdict.provenance import versions
from bayesnb.evaluation.verdict.wording import in_words
from bayesnb.sampling.diagnosis import Diagnosis

_COVARIANCES = {
    "full": "a full covariance matrix for each class",
    "factor": "a covariance matrix of a few factors and a diagonal remainder",
    "tied": "one covariance matrix for all classes",
    "diagonal": "a diagonal covariance matrix for each class",
}
_RIVALS = {
    PLUG_IN: "the plug-in classifier",
    REGULARISED: "a plug-in classifier with tuned regularisation",
    LOGISTIC: "ridge logistic regression with a tuned penalty",
    BASE_RATE: "the classes' base rates",
}
_BASES = {
    "held-out rows": "on the training rows, held out in folds from each view but not from the views' weights",
    "leave-one-out": "on the training rows, each held out from the fit that predicted it",
    "training rows": "on the training rows themselves, which flatters it",
    "new rows": "on rows other than the training table",
}


def of_model(model: Any, outcome: str | None, diagnosis: Diagnosis | None, views: list[str]) -> Iterator[str]:
    """``diagnosis`` is ``None`` for a plug-in model, and ``views`` are those that are pooled, if any."""
    stated, kind = internals.stated(model), "Bayesian" if diagnosis else "plug-in"
    yield (
        f"We fitted a {kind} generative classifier (bayesnb {__version__}) to {model.class_counts_.sum():,.0f} "
        f"labelled rows, to predict {repr(outcome) if outcome else 'the class'} ({len(model.classes_):,} classes) "
        f"from {counted(len(model.families_), 'column')}."
    )
    if families := Counter(model.families_.values()):
        blocks = in_words(f"{_spelt(family)} for {counted(count, 'column')}" for family, count in families.items())
        form = _COVARIANCES.get(name := stated.form.name, f"a {name} covariance matrix")
        form = f", with {form}" if len(model.continuous_columns_) > 1 else ""
        yield f"Within a class the distribution was {blocks}{form}; any missing values were marginalised, not imputed."
    if diagnosis is None:
        changes = [f"{name} {value:g}" for name in ("shrinkage", "smoothing") if (value := getattr(model, name))]
        yield "Parameters were estimated by maximum likelihood" + (f", with {in_words(changes)}." if changes else ".")
        return
    yield _inference(stated, diagnosis)
    averaged = "Class probabilities" if model.predictive == "mean" else "Joint densities"
    yield f"{averaged} were averaged over the posterior."
    if views:
        yield (
            f"The evidence of {len(views)} generative views of the columns ({', '.join(views)}) was pooled "
            "log-linearly, with weights learned from held-out training rows, so credible intervals are approximate."
        )


def _inference(stated: internals.Stated, found: Diagnosis) -> str:
    prior, draws = _spelt(stated.prior.name), found.chains * found.draws
    if stated.own_draws:
        return f"The posterior was represented by {draws:,} draws from a model of our own."
    if not stated.sampled:
        return f"Under the {prior} prior, the posterior had a closed form, from which {draws:,} draws were made."
    restarts = f", after a restart that discarded {found.discarded_divergences:,}" * bool(found.discarded_divergences)
    return (
        f"Under the {prior} prior, the posterior was sampled by NUTS (NumPyro {versions()['numpyro']}) in "
        f"{counted(found.chains, 'chain')} of {found.draws:,} draws, which {'passed' if found.ok else 'failed'} "
        f"convergence checks (largest R-hat {found.r_hat_text}, smallest effective sample size "
        f"{min(found.ess_bulk, found.ess_tail):,.0f}, {counted(found.divergences, 'divergence')}{restarts})."
    )


def _spelt(name: str) -> str:
    """A registry's name as prose writes it."""
    people = {"gaussian", "student", "bernoulli", "poisson", "jeffreys"}
    first, *rest = name.split("_")
    return "-".join([first.capitalize() if first in people else first, *rest])


def of_unlabelled(rows: int) -> Iterator[str]:
    if rows:
        yield f"The fit also learned from {counted(rows, 'unlabelled row')}, weighted by held-out labelled rows."


def of_scoring(basis: str, rows: int) -> str:
    return f"Performance was measured {_BASES[basis]} (n = {rows:,})."


def of_folds(folds: int, splitter: str | None, grouped: bool, rivals: list[str]) -> Iterator[str]:
    """``splitter`` names the user's own, if there is one."""
    design = (
        f"cross-validation in {folds} folds ({splitter})" if splitter else f"stratified {folds}-fold cross-validation"
    )
    whole = ", keeping each group of rows in one fold" * grouped
    yield (
        f"Performance was estimated by {design}{whole}, with all fitting and tuning repeated within each fold, and "
        f"compared on the same folds with {in_words(_RIVALS.get(name, name) for name in rivals)}."
    )
    yield "Differences have 95% intervals corrected for the overlap of training sets (Nadeau and Bengio, 2003)."


def of_intervals(positive: Any) -> Iterator[str]:
    if positive is not None:
        yield f"The event was {listed([positive])}, predicted where its probability exceeded one half."
    yield "Proportions have 95% Wilson intervals, as has the AUC, with DeLong's variance."
