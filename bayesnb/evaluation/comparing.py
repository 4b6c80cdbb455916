"""``compare`` and ``assess``: from the user's arguments to results that can be reported.

In a comparison, this process loads JAX, compiles NUTS and samples, while worker processes do everything else. From
left to right in time:

    this process    the fit to all rows     NUTS on each fold                      the jobs that are left
    workers         the rivals              the checks, then the rest of each fold
"""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.exceptions import NotFittedError
from tqdm import tqdm

from bayesnb.bayesian import BayesianClassifier
from bayesnb.bayesian.classifier import completed, for_parts_of, until_sampled
from bayesnb.bayesian.posteriors.posterior import form_of
from bayesnb.core.errors import InputError, SamplingWarning, note, noted, quietly, require_count, stage, warn
from bayesnb.core.labels import fixed_class_weights, name_of
from bayesnb.core.threads import cores, in_parallel
from bayesnb.core.wording import BAYESIAN, LABELLED_ONLY, OTHER_PREDICTIVE, PLUG_IN
from bayesnb.core.workers import Job, Workers, spare_cores
from bayesnb.estimator.classifier import GenerativeClassifier, fitted
from bayesnb.evaluation.assessment import Assessment
from bayesnb.evaluation.checks import check, lacks_groups
from bayesnb.evaluation.checks.leave_one_out import candidates, rank
from bayesnb.evaluation.comparison import Comparison
from bayesnb.evaluation.dataset import Dataset, natural_order, without_time
from bayesnb.evaluation.rivals import Lineup, fitted_rivals, in_all_classes
from bayesnb.evaluation.runner import CrossValidation, FoldResult, FoldResults, bayesian_results, start_folds
from bayesnb.evaluation.scores.performance import COVERAGE, Response
from bayesnb.evaluation.splits import Splits, make_folds
from bayesnb.evaluation.study.fits import learning_curves_of, training_shares
from bayesnb.model.decisions import event_of

CREDIBLE = 0.9  # The mass of the intervals of held-out probabilities.
# Larger tables get no workers. Their time goes to NumPy and NUTS, which use every core, and each worker's copy of the
# rows and draws would take too much memory.
_MOST_CELLS = 100_000
_MOST_ENTRIES = 3_000  # Classes × continuous columns². The draws of so many covariances take 100 MB.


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
        Each fold then trains on earlier rows, and scores later ones. The column is not used as a feature.
    by : each row's site or subgroup, or a column's name
        Also give scores and calibration for each, in ``subgroups``.
    positive, cutoff
        For two classes: the event, and the risk from which it is predicted. By default the event is 1, true or yes,
        or else the rarer class.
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
    lineup = Lineup(settings, classifiers)
    shares = training_shares(learning_curves)
    ranked = candidates(ranking, lineup.bayesian)
    with noted() as notes:
        data = lineup.read(without_time(X, time), y, groups).with_design(X, by, time)
        response = _response(y, data, data.counts, positive, cutoff)
        splits = Splits(data, make_folds(data, cv))
        entries = len(data.classes) * data.continuous_columns**2
        is_small = len(data) * len(data.table.names) <= _MOST_CELLS and entries <= _MOST_ENTRIES
        with spare_cores(__name__, wanted=is_small) as workers:
            expected = lineup.expected_form(data)
            rivals = start_folds(lineup.rivals(expected), splits, workers)
            workers.load("arviz_stats.base")
            stage(f"Fitting the Bayesian classifier to all {len(data):,} rows.")
            model = data.fit(lineup.bayesian)
            if (form := form_of(fitted(model))).name != expected.name:
                rivals = start_folds(lineup.rivals(form), splits, workers)
            guests = start_folds(lineup.guests, splits, Workers())  # The user's classifiers stay in this process.

            stage("Checking the model against the rows.")
            checking = workers.start(check, model, data)
            if not checking.is_shared:
                checking.result()
            in_folds = for_parts_of(lineup.in_folds, data.counts, model)
            others = [rivals, guests] if lineup.guests else [rivals]
            bayesian = _start_bayesian_folds(in_folds, splits, others, workers)
            workers.finish()
            validation, checks = CrossValidation.of(splits, bayesian, *others), checking.result()
        covariance = lineup.rivals(form)[PLUG_IN].covariance
        if covariance != form.name:
            note(
                f"A {form.name} covariance has no maximum-likelihood estimate, so the plug-in rivals are {covariance}."
            )
        study = learning_curves_of(validation, shares, lineup, form) if shares else None
        order = rank(ranked, data) if ranked else None
    used = lineup.settings | {
        "cv": cv if hasattr(cv, "split") else len(splits.folds),
        "stratified": isinstance(cv, Integral) and time is None,
        "forwards": time is not None,
        "grouped": data.groups is not None,
        "plug_in_covariance": covariance,
        "fold_chains": in_folds.chains,
        "fold_draws": in_folds.draws,
    }
    comparison = Comparison(model, validation, response, checks, notes, study, order, used)
    if failed := np.sum(~comparison.fold_diagnostics["ok"]):
        warn(f"Sampling diagnostics failed in {failed} of the fits to folds. See fold_diagnostics.", SamplingWarning)
    return comparison


def _start_bayesian_folds(
    classifier: BayesianClassifier, splits: Splits, others: list[list[Job[FoldResults]]], workers: Workers
) -> list[Job[FoldResults]]:
    """Run NUTS on each fold in this process, which has compiled it, and start a job for the rest of that fit.

    Any job of a fold that no worker can take, among these and the ``others``, is done before the next fold. So the
    fits to a large table do not pile up in memory, and the progress bar counts all the work.
    """
    first_step = until_sampled(classifier).set_params(progress=False)
    count = len(splits.folds)

    def start(number: int) -> Job[FoldResults]:
        train, test = map(splits.data.take, splits.folds[number])
        stage(f"Cross-validating: fold {number + 1} of {count}, with {len(train):,} training rows.")
        with _on_fold(len(train)):
            sampled = {BAYESIAN: train.fit(first_step)}
            if splits.data.unlabelled_rows:
                sampled[LABELLED_ONLY] = train.labelled.fit(first_step)
        job = workers.start(_complete_fold, sampled, len(train), test)
        for each in (job, *(jobs[number] for jobs in others)):
            if not each.is_shared:
                each.result()
        bar.update()
        return job

    # Only NUTS gains from threads, and the user's own classifiers may not be thread-safe.
    threads = cores() // classifier.chains if all(jobs[0].is_shared for jobs in others) else 1
    hidden = None if classifier.progress is None else not classifier.progress
    with tqdm(desc="Cross-validating", total=count, unit="fold", leave=False, disable=hidden) as bar:
        return in_parallel(start, range(count), most=threads) if threads > 1 else list(map(start, range(count)))


@contextmanager
def _on_fold(training_rows: int) -> Iterator[None]:
    """A comparison cannot go on without its Bayesian classifier, so an error is raised, and says where it arose."""
    try:
        with quietly():
            yield
    except InputError as error:
        raise type(error)(f"On a fold's {training_rows:,} training rows: {error}") from error


def _complete_fold(sampled: dict[str, BayesianClassifier], training_rows: int, test: Dataset) -> FoldResults:
    """Finish the fits that NUTS began, and add the intervals, the sets and the other predictive."""
    with _on_fold(training_rows):
        model = completed(sampled[BAYESIAN])
        table, classes = fitted(model).table(test.table), model.classes_
        predictive = "joint" if model.predictive == "mean" else "mean"
        other = fitted(model).stated().log_probability(table, predictive)
        found = bayesian_results(BAYESIAN, model, test)
        found[BAYESIAN] = found[BAYESIAN]._replace(
            interval=in_all_classes(test, classes, model.predict_interval(table, CREDIBLE), absent=0.0),
            sets=in_all_classes(test, classes, model.predict_set(table, COVERAGE), absent=False),
        )
        found[OTHER_PREDICTIVE[model.predictive]] = FoldResult(in_all_classes(test, classes, other))
        if LABELLED_ONLY in sampled:
            found |= bayesian_results(LABELLED_ONLY, completed(sampled[LABELLED_ONLY]), test)
    return found


def assess(
    model: GenerativeClassifier,
    X: Any,
    y: Any = None,
    *,
    classifiers: Mapping[str, Any] | None = None,
    groups: Any = None,
    by: Any = None,
    positive: Any = None,
    cutoff: float | None = None,
    class_prior: Any = None,
    random_state: int = 0,
) -> Assessment:
    """Check one fitted model, Bayesian or plug-in, against its training rows or against new ones.

    Rows without a label cannot be scored, but may still be found unlike every class. ``groups``, ``by``,
    ``positive`` and ``cutoff`` are as in ``compare``. By default the groups are those of the column that the model
    remembers, and "rarer" means in training. ``class_prior`` replaces the class weights.
    ``classifiers`` are fitted ones by name, such as a scorecard, and are scored beside the model on the same rows.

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
            "classifier, pass it in classifiers."
        )
    if not model.__sklearn_is_fitted__():
        raise _NotFitted("The model is not fitted yet. Call its fit method first.")
    require_count("random_state", random_state, 0)
    fixed_class_weights(class_prior, model.classes_)
    with noted() as notes:
        data = Dataset.for_model(model, X, y, groups, random_state).with_design(X, by)
        response = _response(y, data, model.class_counts_, positive, cutoff)
        stage("Checking the model against the rows.")
        if lacks_groups(model, data):
            warn("The model was fitted with groups, so holding its rows out needs them. Pass groups (--groups).")
        rivals = fitted_rivals(classifiers, X, data)
        assessment = Assessment(model, data, response, check(model, data), notes, class_prior, rivals)
        assessment.predictions  # noqa: B018  Predict now, so that any warning about the rows is among the notes.
        return assessment


class _NotFitted(InputError, NotFittedError):
    """Caught by code that expects either bayesnb's error or scikit-learn's."""


def _response(y: Any, data: Dataset, counts: Any, positive: Any, cutoff: Any) -> Response:
    classes, event = data.classes, event_of(data.classes, counts, positive, cutoff)
    return Response(
        classes, natural_order(classes, data.order), event, cutoff and float(cutoff), name_of(y), bool(data.order)
    )
