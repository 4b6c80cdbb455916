"""Cross-validate the stated model and the views within the training rows, and learn from what that shows."""

import logging
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import log_softmax, softmax

from bayesnb.bayesian.pooling.folds import Folded, read_by_views
from bayesnb.bayesian.pooling.pool import Pool, deviations
from bayesnb.bayesian.pooling.stated import bounds_of, held_out_blocks
from bayesnb.bayesian.pooling.trust import doubt, log_odds_of_shapes
from bayesnb.bayesian.pooling.unlabelled import Unlabelled
from bayesnb.bayesian.pooling.views import SEMI_SUPERVISED, VIEWS
from bayesnb.bayesian.pooling.views.coding import Coding
from bayesnb.bayesian.pooling.views.interface import WORTH_A_THREAD, CodedRows, View
from bayesnb.bayesian.pooling.weights import WeightPosterior, diagnosed, draw_weights
from bayesnb.bayesian.posteriors.posterior import posterior_of
from bayesnb.core import hashing
from bayesnb.core.arrays import Floats, Integers, Mask
from bayesnb.core.errors import SamplingWarning, silenced, warn
from bayesnb.core.labels import Labels
from bayesnb.core.table import Name, Table
from bayesnb.core.threads import in_parallel, single_threaded_blas
from bayesnb.families import FAMILIES
from bayesnb.model.fitted import FittedModel, Pooling
from bayesnb.model.layout import Layout
from bayesnb.model.novel_rows import calibrate
from bayesnb.model.sample import Sample, keys_of, used_columns
from bayesnb.prediction.predictor import Scores
from bayesnb.prediction.sets import Misses

BOOTSTRAP = 32
_COUPLED_ROWS = 60
_UNUSED, _ODDS_OF_HELP = 0.01, -1.5  # Unlabelled rows' share if they do not help; the log odds that they do.


def cross_validated(model: FittedModel, pooled: bool, rng: np.random.Generator) -> FittedModel:
    """The model with what its sample of rows can add: the calibration of sets and of novelty, and if asked a pool."""
    assert model.summary.sample is not None
    with single_threaded_blas():
        study = _Study(model, Folded.of(model.summary.sample, _in_use(model), model.classes, model.summary.counts))
        misses, pool = {"model": study.misses(study.alone)}, None
        if pooled and study.stated:
            if len(study.rows.codes) * len(study.rows.columns) > WORTH_A_THREAD:
                logging.getLogger("bayesnb").info("Weighing the evidence.")
            pool = study.pool(rng)
            if not (diagnosis := diagnosed(pool.weights, pool.names, posterior_of(model).shape)).ok:
                warn(f"Sampling diagnostics failed. {diagnosis}", SamplingWarning)
            misses["pooled"] = study.misses(study.pooled(pool))
        with silenced():
            rows, unsampled = study.rows, replace(model, options=replace(model.options, sampled=False))
            calibration = calibrate(unsampled, rows.table, rows.codes, rows.weight, rows.fold % 5)
    return replace(model, pool=pool, misses=misses, calibration=calibration, unpooled=pooled and pool is None)


def held_out(model: FittedModel, table: Table, labels: Labels, groups: Integers | None = None) -> Floats:
    """(rows, K): log probabilities of a model's training rows, each as if its fold had not been seen.

    The weights are not learned again. Rows beyond the bounded sample are too few a part of the whole to matter.
    """
    sample = Sample.of(table, labels, used_columns(_in_use(model)), groups)
    with silenced(), single_threaded_blas():
        study = _Study(model, Folded.of(sample, _in_use(model), model.classes, model.summary.counts))
        found = log_softmax(study.pooled(model.pool) if model.pool and model.pooled else study.alone, axis=1)
    piece = np.unique(study.rows.row, return_index=True)[1]
    keys = keys_of(table, labels, used_columns(_in_use(model)))
    if groups is not None:
        keys = keys + hashing.mixed(hashing.of_values(groups))
    position = pd.Index(sample.key).get_indexer(keys)
    found = found[piece[position]]
    if (unsampled := position < 0).any():
        found[unsampled] = model.predictor().stack(table.take(unsampled), lambda scores: scores.log_probability("mean"))
    return found


def _in_use(model: FittedModel) -> Layout:
    """Without the columns that the fit left out, which new rows need not have."""
    return replace(model.layout, blocks=model.fit.families)


def block_names(model: FittedModel) -> list[str]:
    """The stated model's blocks, as views."""
    return [f"stated {name}" + f" ({columns[0]})" * FAMILIES[name].one_column for name, columns in model.fit.families]


@dataclass(frozen=True)
class _Study:
    """Each view's log densities (rows, K) of held-out rows, and what is made of them."""

    model: FittedModel
    rows: Folded

    @cached_property
    def stated(self) -> dict[str, Floats]:
        return dict(zip(block_names(self.model), held_out_blocks(self.model, self.rows), strict=True))

    @cached_property
    def _distinct(self) -> tuple[dict[Name, NDArray[Any]], Integers]:
        """The columns and classes of the labelled rows, each once."""
        once = np.unique(self.rows.row, return_index=True)[1]
        return {name: values[once] for name, values in self.rows.columns.items()}, self.rows.codes[once]

    @cached_property
    def _shapes(self) -> float:
        return log_odds_of_shapes(_in_use(self.model), *self._distinct)

    def _with_unlabelled(self, columns: dict[Name, NDArray[Any]], others: Sample) -> dict[Name, NDArray[Any]]:
        more = read_by_views(others.table, _in_use(self.model))
        return {name: np.append(values, more[name]) for name, values in columns.items()}

    @cached_property
    def coded(self) -> CodedRows | None:
        """Unlabelled rows widen the columns' ranges only for classes that may be Gaussian, which need all of them."""
        rows, others = self.rows, self.model.summary.unlabelled
        if others and self._shapes > 0:
            coding = Coding.learn(self._with_unlabelled(rows.columns, others), np.append(rows.weight, others.weight))
        else:
            coding = Coding.learn(rows.columns, rows.weight)
        if not len(coding.factor):
            return None
        entries = coding.entries(coding.encode(rows.table))
        return CodedRows(coding, entries, rows.codes, rows.weight, len(self.model.classes))

    @cached_property
    def _unlabelled(self) -> Unlabelled | None:
        if (sample := self.model.summary.unlabelled) is None or self.coded is None:
            return None
        coding = self.coded.coding
        return Unlabelled(self.coded, coding.entries(coding.encode(sample.table)), sample.weight)

    def _views(self, coded: CodedRows, known: Mask, bootstrap: Floats) -> dict[str, View]:
        """From the ``known`` labelled rows. The unlabelled rows keep their weights under the ``bootstrap``."""
        rows = coded.take(known)
        views = {name: kind.learn(rows, bootstrap) for name, kind in VIEWS.items()}
        if self._unlabelled:
            rows = self._unlabelled.beside(known)
            bootstrap = np.pad(bootstrap, ((0, 0), (0, len(rows.codes) - known.sum())), constant_values=1)
            views |= {name: kind.learn(rows, bootstrap) for name, kind in SEMI_SUPERVISED.items()}
        return {name: view for name, view in views.items() if view}

    @cached_property
    def evidence(self) -> dict[str, Floats]:
        coded, folds, found = self.coded, self.rows.held, dict(self.stated)
        if coded is None or len(folds) < 2:
            return found

        def without(held: Mask) -> dict[str, Floats]:
            views = self._views(coded, ~held, np.zeros((0, np.count_nonzero(~held))))
            return {name: view.log_density(coded.entries[held])[..., 0].T for name, view in views.items()}

        threads = 1 + coded.entries.size // WORTH_A_THREAD
        for held, scores in zip(folds, in_parallel(without, folds, most=threads), strict=True):
            for name, values in scores.items():
                found.setdefault(name, np.zeros((len(held), coded.classes)))[held] = values
        return found

    def _hypotheses(self, names: list[str]) -> list[tuple[float, WeightPosterior]]:
        """With their log odds: that no view is right, and that the stated model is. Unlabelled rows hurt a wrong
        model, so their views count only under hypotheses of their own, which take the second's place if all the
        rows look Gaussian."""
        rows, kinds = self.rows, VIEWS | SEMI_SUPERVISED
        share = np.array([kinds[name].share if name in kinds else 1.0 for name in names])
        everything = WeightPosterior(
            np.array([self.evidence[name] for name in names]), rows.codes, rows.importance, share
        )
        labelled = replace(everything, share=share * np.where([name in SEMI_SUPERVISED for name in names], _UNUSED, 1))
        odds = self._shapes - doubt(len(rows.columns), rows.weight.sum())
        hypotheses = [(0.0, labelled), (odds, replace(labelled, trusted=tuple(range(len(self.stated)))))]
        gaussian, others = next(iter(SEMI_SUPERVISED)), self.model.summary.unlabelled
        if gaussian in names and others and self._unlabelled:
            columns, codes = (
                self._with_unlabelled(self._distinct[0], others),
                np.append(self._distinct[1], self._unlabelled.guessed()),
            )
            if (odds := log_odds_of_shapes(_in_use(self.model), columns, codes) - doubt(len(columns), len(codes))) > 0:
                hypotheses[1] = odds, replace(everything, trusted=(names.index(gaussian),))
            hypotheses.append((_ODDS_OF_HELP, everything))
        return hypotheses

    def _log_loss(self, names: list[str]) -> float:
        """Of the held-out rows, under the likelier hypothesis."""
        return max(self._hypotheses(names), key=lambda each: each[0] + each[1].log_mass_by_laplace())[1].log_loss

    @property
    def _log_weight(self) -> Floats:
        with np.errstate(divide="ignore"):
            return np.log(self.model.stated().weights("joint")) + np.zeros((len(self.rows.codes), 1))

    @property
    def alone(self) -> Floats:
        """Logits under the stated model."""
        return self._log_weight + sum(self.stated.values())

    def pooled(self, pool: Pooling) -> Floats:
        weights = zip(pool.names, pool.weights.mean(axis=1), strict=True)
        return self._log_weight + sum(weight * self.evidence.get(name, 0.0) for name, weight in weights)

    def misses(self, logits: Floats) -> Misses:
        codes, weight = self.rows.codes, self.rows.weight
        weight = weight * self.model.summary.counts[codes] / np.bincount(codes, weight)[codes]
        return Misses.of(softmax(logits, axis=1), codes, weight)

    def pool(self, rng: np.random.Generator) -> Pool:
        rows, coded, shape = self.rows, self.coded, posterior_of(self.model).shape
        weights = draw_weights(self._hypotheses(list(self.evidence)), shape, rng)
        blocks = zip(self.model.fit.families, self.model.stated().densities, strict=True)
        bounds = tuple(
            bounds_of(density.encode(rows.table).astype(np.float64)) if FAMILIES[family].continuous else None
            for (family, _), density in blocks
        )
        if coded is None or len(self.evidence) == len(self.stated):
            return Pool(tuple(self.stated), bounds, None, (), weights, np.zeros((0, weights.shape[1])))
        views = tuple(self._views(coded, np.ones(len(rows.codes), dtype=bool), rows.bootstrap(BOOTSTRAP, rng)).values())
        multipliers = self._multipliers(coded, views, weights.mean(axis=1), rng)
        labelled = [name for name in self.evidence if name not in SEMI_SUPERVISED]
        gain = self._log_loss(labelled) - self._log_loss(list(self.evidence)) if self._unlabelled else None
        return Pool(tuple(self.evidence), bounds, coded.coding, views, weights, multipliers, gain)

    def _multipliers(
        self, coded: CodedRows, views: tuple[View, ...], weights: Floats, rng: np.random.Generator
    ) -> Floats:
        """(B, S), uncorrelated and of unit variance. Of all such, these move the views most nearly as each draw moves
        the stated model, on some of the rows: an orthogonal Procrustes problem."""
        some, blocks = slice(None, None, -(-len(coded.codes) // _COUPLED_ROWS)), len(self.stated)
        draws = int(np.prod(posterior_of(self.model).shape))

        def drawn(scores: Scores) -> Floats:
            total = sum(
                w * density.log_density(data) for w, (density, data) in zip(weights, scores.blocks, strict=False)
            )
            return np.broadcast_to(total, (*scores.shape[:2], draws))

        stated = self.model.stated().stack(self.rows.table.take(some), drawn)
        others = deviations([view.log_density(coded.entries[some]) for view in views], weights[blocks:]).swapaxes(0, 1)
        agreement = np.tensordot(_directions(others), _directions(stated), ((0, 1), (0, 1)))
        agreement += (
            1e-4 * (agreement.std() or 1) * rng.standard_normal(agreement.shape)
        )  # Decides what nothing else does.
        left, _, right = np.linalg.svd(agreement - agreement.mean(axis=1, keepdims=True), full_matrices=False)
        return left @ right * np.sqrt(draws)


def _directions(values: Floats) -> Floats:
    """(rows, K, draws), less their means over classes and over draws, with each row of unit length."""
    values = values - values.mean(axis=1, keepdims=True)
    values -= values.mean(axis=2, keepdims=True)
    return values / (np.linalg.norm(values, axis=(1, 2), keepdims=True) + 1e-300)
