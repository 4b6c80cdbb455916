"""The main job: the Bayesian classifier against the plug-in one and other rivals, on the same folds."""

from collections.abc import Callable, Iterable, Mapping
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone, is_classifier

from bayesnb.bayesian import BayesianClassifier
from bayesnb.core.errors import InputError, SamplingWarning, require_choice, warn
from bayesnb.evaluation import learning_curves as learning
from bayesnb.evaluation import verdict
from bayesnb.evaluation.assessment import Assessment, fit_table
from bayesnb.evaluation.calibration import calibration_error, reliability, risk_coverage
from bayesnb.evaluation.cross_validation import (
    BAYESIAN,
    GAUSSIAN,
    LOGISTIC,
    OTHER_PREDICTIVE,
    PLUG_IN,
    REGULARISED,
    CrossValidation,
    cross_validate,
)
from bayesnb.evaluation.dataset import Dataset
from bayesnb.evaluation.findings import Findings
from bayesnb.evaluation.folds import make_folds
from bayesnb.evaluation.notes import Noted
from bayesnb.evaluation.ranking import candidates, rank
from bayesnb.evaluation.rivals import Logistic, TunedPlugIn
from bayesnb.plug_in import PlugInClassifier
from bayesnb.sampling.diagnosis import Diagnosis

FOLD_DRAWS = 2_000  # In all chains: the fewest at which NUTS runs on until its diagnostics pass.


def compare(
    X: Any,
    y: Any,
    *,
    classifiers: Mapping[str, Any] | Iterable[Any] = (),
    cv: Any = 5,
    groups: Any = None,
    learning_curves: bool | Iterable[float] = False,
    ranking: bool | Mapping[str, list[Any]] = False,
    **settings: Any,
) -> "Comparison":
    """Cross-validate the Bayesian, plug-in, regularised plug-in and logistic classifiers, and check the first.

    Parameters
    ----------
    classifiers : {name: classifier}, or a list
        More scikit-learn classifiers for the same folds. One without a ``random_state`` gets the comparison's.
    cv, groups
        A number of stratified folds, or any scikit-learn splitter; and each row's group, which is kept whole.
    learning_curves : bool, or shares of the training rows
        Also cross-validate on parts of each fold's training rows.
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
    bayesian, plug_in, seed = _configured(settings)
    rivals = {PLUG_IN: plug_in, REGULARISED: TunedPlugIn(plug_in, seed), LOGISTIC: Logistic(plug_in)}
    guests = _named(classifiers, [BAYESIAN, GAUSSIAN, *OTHER_PREDICTIVE.values(), *rivals], seed)
    draws = settings.get("draws", -(-FOLD_DRAWS // bayesian.chains))
    in_folds = clone(bayesian).set_params(draws=draws, progress=False)
    shares, ranked = learning.training_shares(learning_curves), candidates(ranking, bayesian)

    notes: list[str] = []
    with Noted(notes):
        data = Dataset.for_training(X, y, groups)
        folds = make_folds(data, cv, seed, notes)
        assessment = Assessment(bayesian.fit(data.table, data.labels), data, True, seed, notes)
        run = partial(cross_validate, in_folds, rivals | guests, data, progress=bayesian.progress)
        whole = run(folds)
        smaller = learning.learning_runs(whole, shares, run, seed)
        order = rank(ranked, data, seed) if ranked else None
    used = {
        "smoothing": plug_in.smoothing,
        "shrinkage": plug_in.shrinkage,
        "classifiers": guests,
        "cv": cv if hasattr(cv, "split") else len(folds),
        "grouped": groups is not None,
        "fold_draws": draws,
    }
    comparison = Comparison(assessment, whole, smaller, order, used)
    if failed := int(np.sum(~comparison.fold_diagnostics["ok"])):
        warn(f"Sampling diagnostics failed in {failed} of the fits to folds. See fold_diagnostics.", SamplingWarning)
    return comparison


def _configured(settings: dict[str, Any]) -> tuple[BayesianClassifier, PlugInClassifier, int]:
    """Both classifiers, each with its share of the settings, and one whole-number seed for everything."""
    bayesian, plug_in = BayesianClassifier(), PlugInClassifier()
    for name in settings:
        require_choice("A setting of compare", name, bayesian.get_params() | plug_in.get_params())
    for model in (bayesian, plug_in):
        model.set_params(**{name: value for name, value in settings.items() if name in model.get_params()})
        model._check_settings()
    seed = settings.get("random_state", 0)
    if not isinstance(seed, int | np.integer) or seed >= 1 << 32:
        seed = np.random.default_rng(seed).integers(1 << 32)
    return bayesian.set_params(random_state=int(seed)), plug_in, int(seed)


def _named(classifiers: Any, taken: list[str], seed: int) -> dict[str, Any]:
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
        free = next(spelling for spelling in spellings if spelling not in (*taken, *named))
        named[free] = clone(classifier).set_params(**seeds)
    return named


class Comparison(Findings):
    """What ``compare`` found. Scores and probabilities are those of held-out rows.

    Attributes
    ----------
    model : the Bayesian classifier, fitted to all rows
    assessment : that model's checks, as from ``assess``
    failures : {classifier: why it could not be fitted}
    learning_curves, ranking : data frames if they were asked for, and otherwise ``None``
    """

    def __init__(
        self,
        assessment: Assessment,
        whole: CrossValidation,
        smaller: list[CrossValidation],
        ranking: pd.DataFrame | None,
        settings: dict[str, Any],
    ) -> None:
        self.model, self.assessment, self.failures = assessment.model, assessment, whole.failures
        self.learning_curves = learning.curves([*smaller, whole]) if smaller else None
        self.ranking = ranking
        self._whole, self._runs, self._settings = whole, [whole, *smaller], settings

    @property
    def ok(self) -> bool:
        ranked = self.ranking is None or self.ranking["sampling_ok"].dropna().all()
        return bool(self.assessment.ok and self.fold_diagnostics["ok"].all() and ranked)

    @cached_property
    def scores(self) -> pd.DataFrame:
        """Log loss, Brier score, accuracy and calibration error, indexed by classifier."""
        errors = {name: calibration_error(bins) for name, bins in self.reliability.groupby("classifier")}
        return self._whole.scores.assign(calibration_error=pd.Series(errors))

    @property
    def fold_scores(self) -> pd.DataFrame:
        """The scores of each classifier in each fold."""
        return self._whole.fold_scores.reset_index()

    def difference(self, first: str, second: str) -> pd.DataFrame:
        """``first`` less ``second`` in each measure, with a 95% interval, and the outcome for ``first``."""
        for name in (first, second):
            require_choice("A classifier to compare", name, self.scores.index)
        return self._whole.differences(first, second)

    @cached_property
    def differences(self) -> pd.DataFrame:
        """The Bayesian classifier's ``difference`` from each rival."""
        found = {rival: self.difference(BAYESIAN, rival) for rival in self.scores.index.drop(BAYESIAN)}
        return pd.concat(found, names=["rival"]).reset_index()

    @cached_property
    def reliability(self) -> pd.DataFrame:
        """Accuracy against confidence, in bins."""
        rows = self._whole.rows
        return self._for_each(partial(reliability, repeats=len(rows) / len(np.unique(rows))))

    @cached_property
    def risk_coverage(self) -> pd.DataFrame:
        """The error rate among the most confident rows, against their share."""
        return self._for_each(risk_coverage)

    def _for_each(self, tabulate: Callable[[Any, Any], pd.DataFrame]) -> pd.DataFrame:
        found = {name: tabulate(values, self._whole.codes) for name, values in self._whole.log_probability.items()}
        return pd.concat(found, names=["classifier"]).reset_index(0).reset_index(drop=True)

    @cached_property
    def probabilities(self) -> pd.DataFrame:
        """A row for each held-out row and class: each classifier's probability, and the Bayesian 90% interval."""
        whole, classes = self._whole, self._whole.data.classes
        rows = {"row": whole.data.row_names[whole.rows], "fold": whole.fold_of_row}
        table = pd.DataFrame(rows | {"label": classes[whole.codes]})
        table = table.loc[table.index.repeat(len(classes))].reset_index(drop=True)
        table["class"] = np.tile(classes, len(whole.rows))
        bounds = np.concatenate([result.interval for result in whole.results]).reshape(-1, 2)
        found = {name: np.exp(values).ravel() for name, values in whole.log_probability.items()}
        return pd.concat([table, pd.DataFrame(found), pd.DataFrame(bounds, columns=["lower", "upper"])], axis=1)

    @property
    def _plug_in(self) -> str | None:
        """The exact plug-in classifier or, where that does not exist, the regularised one."""
        return next((name for name in (PLUG_IN, REGULARISED) if name in self.scores.index), None)

    @cached_property
    def disagreements(self) -> pd.DataFrame:
        """Each row's class on which plug-in and Bayesian probabilities differ most, the largest gap first."""
        if self._plug_in is None:
            return pd.DataFrame()
        table, rows = self.probabilities, len(self._whole.rows)
        gaps = (table[self._plug_in] - table[BAYESIAN]).abs().to_numpy().reshape(rows, -1)
        # Two classes often differ by the same amount. The row's own is the more telling.
        gaps = gaps * np.where(np.arange(gaps.shape[1]) == self._whole.codes[:, None], 1.05, 1.0)
        widest = table.iloc[np.arange(rows) * gaps.shape[1] + gaps.argmax(axis=1)]
        widest = widest.assign(gap=(widest[self._plug_in] - widest[BAYESIAN]).abs())
        widest = widest.sort_values("gap", ascending=False, kind="stable", ignore_index=True)
        return widest[["row", "label", "class", self._plug_in, BAYESIAN, "lower", "upper", "gap"]]

    @cached_property
    def _diagnoses(self) -> dict[str, Diagnosis]:
        found: dict[str, Diagnosis] = {}
        for run in self._runs:
            for number, (fold, result) in enumerate(zip(run.folds, run.results, strict=True), start=1):
                place = f"fold {number}" if run is self._whole else f"{len(fold.train):,} rows of fold {number}"
                found |= {
                    place if name == BAYESIAN else f"{place} ({name})": each for name, each in result.diagnoses.items()
                }
        return found

    @cached_property
    def fold_diagnostics(self) -> pd.DataFrame:
        """The sampler's diagnostics of every Bayesian fit to a fold, those of learning curves included."""
        return fit_table(self._diagnoses)

    @property
    def _fits(self) -> pd.DataFrame:
        """The fit to all rows, and then those to folds, the failures first."""
        return pd.concat([self.assessment._fits, self.fold_diagnostics.sort_values("ok", kind="stable")])

    def tables(self) -> dict[str, pd.DataFrame]:
        names = ["fold_scores", "differences", "reliability", "risk_coverage", "probabilities", "disagreements"]
        names += ["fold_diagnostics", "learning_curves", "ranking"]
        own = {"scores": self.scores.reset_index()} | {name: getattr(self, name) for name in names}
        return self.assessment.tables() | {name: t for name, t in own.items() if t is not None and len(t)}

    def _judge(self) -> list[verdict.Finding]:
        assessment = self.assessment
        found = [
            verdict.on_sampling(assessment.diagnosis, list(self._diagnoses.values())),
            verdict.on_fit(assessment.fit, self.model),
            *verdict.on_rivals(self._whole),
            *verdict.on_prior(assessment.sensitivity, assessment.prior_check),
        ]
        return [*found, verdict.next_step(found)]

    def _figures_of_merit(self) -> dict[str, Any]:
        figures, whole, curves = self.assessment._figures_of_merit(), self._whole, self.learning_curves
        differences = {rival: self.difference(BAYESIAN, rival) for rival in self.scores.index.drop(BAYESIAN)}
        return figures | {
            "scored_on": "held-out rows",
            "folds": len(whole.folds),
            "scored_rows": len(whole.rows),
            "scores": self.scores.to_dict("index"),
            "differences": {rival: rows.to_dict("index") for rival, rows in differences.items()},
            "failures": self.failures,
            "disagreements": self.disagreements.head(10).to_dict("records"),
            "joint_monte_carlo_error": max(result.joint_error.max() for result in whole.results),
            "fold_diagnostics": self.fold_diagnostics.to_dict("records"),
            "learning_curves": None if curves is None else curves.to_dict("records"),
            "curves_meet_at": None if curves is None else learning.meeting_point(curves),
            "ranking": None if self.ranking is None else self.ranking.to_dict("records"),
            "settings": figures["settings"] | self._settings,
        }
