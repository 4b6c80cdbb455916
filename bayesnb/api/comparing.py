"""``compare`` and ``assess``: from the user's arguments to findings that can be reported."""

from collections.abc import Iterable, Mapping
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.exceptions import NotFittedError

from bayesnb.api.results import Assessment, Comparison
from bayesnb.bayesian import BayesianClassifier
from bayesnb.core.errors import InputError, SamplingWarning, require_choice, require_count, warn
from bayesnb.core.labels import fixed_class_weights
from bayesnb.estimator.classifier import GenerativeClassifier
from bayesnb.evaluation import internals
from bayesnb.evaluation.arguments import target_of, with_design, without_time
from bayesnb.evaluation.checks.checked import check
from bayesnb.evaluation.dataset import Dataset
from bayesnb.evaluation.folds.ranking import candidates, rank
from bayesnb.evaluation.folds.rivals import plug_in_form
from bayesnb.evaluation.folds.schedule import fit_and_cross_validate
from bayesnb.evaluation.folds.splits import make_folds, with_repeats_grouped
from bayesnb.evaluation.held_out import predict
from bayesnb.evaluation.names import COMPETITORS
from bayesnb.evaluation.notes import Noted, stage
from bayesnb.evaluation.study.of_comparison import study_of, training_shares
from bayesnb.plug_in import PlugInClassifier

FOLD_DRAWS = 2_000  # In all chains: the fewest at which NUTS runs on until its diagnostics pass.
FOLD_CHAINS = 2  # Fewer, longer chains need less warm-up, and their R-hat is less often too high by chance.


def compare(
    X: Any,
    y: Any,
    *,
    classifiers: Mapping[str, Any] | Iterable[Any] = (),
    cv: Any = 5,
    groups: Any = None,
    time: Any = None,
    by: Any = None,
    positive: Any = None,
    cutoff: float | None = None,
    learning_curves: bool | Iterable[float] = False,
    ranking: bool | Mapping[str, list[Any]] = False,
    **settings: Any,
) -> Comparison:
    """Cross-validate the Bayesian classifier beside plug-in ones, logistic regression and the base rate, and check it.

    Parameters
    ----------
    classifiers : {name: classifier}, or a list
        More scikit-learn classifiers for the same folds. One without a ``random_state`` gets the comparison's.
    cv
        A number of stratified folds, or any scikit-learn splitter.
    groups : each row's group, a column's name, or False
        No fold trains on a group that it scores. By default an identifier that repeats makes the groups.
    time : each row's date or number, or a column's name
        Each fold then trains on earlier rows, and scores later ones. A column so named is no feature.
    by : each row's site or subgroup, or a column's name
        Also give scores and calibration for each, in ``subgroups``.
    positive, cutoff
        Of two classes, the event, which is by default the rarer; and the risk from which it is called.
    learning_curves : bool, or shares of the training rows
        Also train on parts of each fold, to find up to how many rows the posterior helps, and whether more would.
    ranking : bool, or {setting: values}
        Also rank covariance forms and priors, or the given settings, by leave-one-out log loss.
    **settings
        Those of ``BayesianClassifier`` and ``PlugInClassifier``. ``random_state`` is 0 unless given.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> comparison = compare(*load_iris(return_X_y=True), prior="conjugate")
    >>> bool(comparison.scores.loc["Bayesian", "accuracy"] > 0.95)
    True
    """
    bayesian, plug_in, seed = configured(settings)
    guests = named_guests(classifiers, seed)
    in_folds = for_folds(bayesian, settings)
    shares = training_shares(learning_curves)
    ranked = candidates(ranking, bayesian)

    notes: list[str] = []
    with Noted(notes):
        data = Dataset.for_training(without_time(X, time), y, groups, bayesian.semi_supervised, bayesian.family)
        data = with_repeats_grouped(with_design(data, X, by, time), bayesian.family, notes)
        target = target_of(y, data.classes, data.counts, positive, cutoff)
        folds = make_folds(data, cv, seed, notes)
        checked, whole = fit_and_cross_validate(bayesian, in_folds, plug_in, guests, data, folds)
        form, own = plug_in_form(checked.model), internals.stated(checked.model).form.name
        if form != own:
            notes.append(f"A {own} covariance has no maximum-likelihood estimate, so the plug-in rivals are {form}.")
        plug_in.set_params(covariance=form)
        study = study_of(whole, shares, in_folds, plug_in, guests) if shares else None
        order = rank(ranked, data, seed) if ranked else None
    used = {
        "smoothing": plug_in.smoothing,
        "shrinkage": plug_in.shrinkage,
        "classifiers": guests,
        "cv": cv if hasattr(cv, "split") else len(folds),
        "stratified": isinstance(cv, Integral) and time is None,
        "forwards": time is not None,
        "grouped": data.groups is not None,
        "plug_in_covariance": plug_in.covariance,
        "fold_chains": in_folds.chains,
        "fold_draws": in_folds.draws,
    }
    comparison = Comparison(checked, target, notes, whole, study, order, used)
    failed = int(np.sum(~comparison.fold_diagnostics["ok"]))
    if failed:
        warn(f"Sampling diagnostics failed in {failed} of the fits to folds. See fold_diagnostics.", SamplingWarning)
    return comparison


def assess(
    model: GenerativeClassifier,
    X: Any,
    y: Any = None,
    *,
    groups: Any = None,
    by: Any = None,
    positive: Any = None,
    cutoff: float | None = None,
    class_prior: Any = None,
    random_state: int = 0,
) -> Assessment:
    """Check one fitted model, Bayesian or plug-in, against its training rows or against new ones.

    Rows without a label cannot be scored, but may still be found unlike every class. ``groups``, ``by``,
    ``positive`` and ``cutoff`` are as in ``compare``; by default the groups are those of the column that the model
    remembers, and the event is the rarer class in training. ``class_prior`` replaces the class weights.

    >>> from sklearn.datasets import load_iris
    >>> from bayesnb import PlugInClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> assessment = assess(PlugInClassifier().fit(X[::2], y[::2]), X[1::2], y[1::2])
    >>> assessment.summary()["scored_on"]
    'new rows'
    """
    if not isinstance(model, GenerativeClassifier):
        raise InputError(
            f"assess takes a BayesianClassifier or a PlugInClassifier, not {type(model).__name__}. To score another "
            "classifier, pass it to compare in classifiers."
        )
    if not model.__sklearn_is_fitted__():
        raise _NotFitted("The model is not fitted yet. Call its fit method first.")
    require_count("random_state", random_state, 0)
    fixed_class_weights(class_prior, model.classes_)
    notes: list[str] = []
    with Noted(notes):
        data = with_design(Dataset.for_model(model, X, y, groups), X, by)
        target = target_of(y, data.classes, model.class_counts_, positive, cutoff)
        trained_on = data.trained(model)
        if trained_on:
            data = with_repeats_grouped(data, model.family, notes)
        stage("Checking the model against the rows.")
        checked = check(model, data, trained_on, random_state)
        if checked.lacks_groups:
            warn("The model was fitted with groups, so holding its rows out needs them. Pass groups (--groups).")
        assessment = Assessment(checked, target, predict(checked, class_prior), notes, class_prior)
        assessment.predictions  # noqa: B018  What is odd about the rows is said now, and noted.
        return assessment


class _NotFitted(InputError, NotFittedError):
    """Caught by those who expect either bayesnb's error or scikit-learn's."""


def configured(settings: dict[str, Any]) -> tuple[BayesianClassifier, PlugInClassifier, int]:
    """Both classifiers, each with its share of the settings, and one whole-number seed for everything."""
    bayesian, plug_in = BayesianClassifier(), PlugInClassifier()
    for name in settings:
        require_choice("A setting", name, bayesian.get_params() | plug_in.get_params())
    for model in (bayesian, plug_in):
        model.set_params(**{name: value for name, value in settings.items() if name in model.get_params()})
    plug_in.set_params(covariance="full")  # Until the Bayesian fit has shown its form.
    for model in (bayesian, plug_in):
        model._check_settings()
    seed = settings.get("random_state", 0)
    if not isinstance(seed, int | np.integer) or seed >= 1 << 32:
        seed = np.random.default_rng(seed).integers(1 << 32)
    return bayesian.set_params(random_state=int(seed)), plug_in, int(seed)


def for_folds(bayesian: BayesianClassifier, settings: dict[str, Any]) -> BayesianClassifier:
    """A copy with fewer draws, for the many fits whose probabilities alone are wanted, unless the user chose them."""
    chains = settings.get("chains", bayesian.chains if "draws" in settings else FOLD_CHAINS)
    return clone(bayesian).set_params(chains=chains, draws=settings.get("draws", -(-FOLD_DRAWS // chains)))


def named_guests(classifiers: Any, seed: int) -> dict[str, Any]:
    """Seeded, so that the report can be made again and two copies of one classifier predict alike."""
    if isinstance(classifiers, Mapping):
        pairs = [(str(name), classifier) for name, classifier in classifiers.items()]
    else:
        several = isinstance(classifiers, Iterable) and not hasattr(classifiers, "fit")
        pairs = [(type(each).__name__, each) for each in (classifiers if several else [classifiers])]
    named: dict[str, Any] = {}
    for name, classifier in pairs:
        if isinstance(classifier, type) or not hasattr(classifier, "__sklearn_tags__") or not is_classifier(classifier):
            raise InputError(f"classifiers holds {classifier!r}. Pass scikit-learn classifiers, such as GaussianNB().")
        parameters = classifier.get_params()
        seeds = {key: seed for key, value in parameters.items() if key.endswith("random_state") and value is None}
        spellings = [name, *(f"{name} ({copy})" for copy in range(2, len(pairs) + 3))]
        free = next(spelling for spelling in spellings if spelling not in (*COMPETITORS, *named))
        named[free] = clone(classifier).set_params(**seeds)
    return named
