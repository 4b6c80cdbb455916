"""A family written outside the package, with one line in the registry, gets all that the others have."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from bayesnb import BayesianClassifier, PlugInClassifier, assess, load
from bayesnb.core.arrays import placed
from bayesnb.core.records import saved
from bayesnb.families import FAMILIES
from bayesnb.families.interface import ConjugateFamily, Density, Evidence, Surprise, Variable


@saved("test.Waits")
@dataclass(frozen=True)
class Waits(ConjugateFamily):
    """Each column is exponential, with a Gamma prior on its rate. ``count`` and ``total`` are (K, d)."""

    columns: tuple
    count: np.ndarray
    total: np.ndarray

    @classmethod
    def summarise(cls, table, columns, labels, options):
        x, member = table.numbers(columns), np.eye(len(labels.classes))[labels.codes].T * labels.row_weights
        return cls(columns, member @ ~np.isnan(x), member @ np.nan_to_num(x))

    def merge(self, other):
        return replace(self, count=self.count + other.count, total=self.total + other.total)

    def relabel(self, position, classes):
        return replace(self, count=placed(self.count, position, classes), total=placed(self.total, position, classes))

    def estimate(self, estimation):
        return WaitsDensity(self.columns, (self.count / self.total)[None])

    def reference(self):
        return self.estimate(None)

    def posterior(self, strength, draws, seed):
        rate = np.random.default_rng(seed).gamma(self.count + 1, 1 / (self.total + 1), (draws, *self.count.shape))
        return WaitsDensity(self.columns, rate)


@saved("test.WaitsDensity")
@dataclass(frozen=True)
class WaitsDensity(Density):
    columns: tuple
    rate: np.ndarray  # (S, K, d)
    exact = True

    @property
    def draws(self):
        return len(self.rate)

    def encode(self, table):
        return table.numbers(self.columns)

    def log_density(self, data):
        by_class = self.rate.transpose(1, 2, 0)
        return ~np.isnan(data) @ np.log(by_class) - np.nan_to_num(data) @ by_class

    def evidence(self, data, first, second):
        (row, j), rate = np.nonzero(~np.isnan(data)), self.rate.mean(axis=0)
        one, other = (np.log(rate[k[row], j]) - rate[k[row], j] * data[row, j] for k in (first, second))
        return Evidence(row, np.array(self.columns, dtype=object)[j], one - other)

    def surprise(self, table):
        x = self.encode(table)
        return Surprise.of_tail(stats.gamma(np.sum(~np.isnan(x), axis=1)).logsf(self.rate[0] @ np.nan_to_num(x).T))

    def simulate(self, codes, draw, rng):
        return rng.exponential(1 / self.rate[draw, codes])

    def variables(self):
        log_prior = np.sum(np.log(self.rate) - self.rate, axis=(1, 2))
        return [Variable("rate", self.rate, list(self.columns), log_prior)]


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    monkeypatch.setitem(FAMILIES, "waits", Waits)


def rows(count, seed=0):
    rng, y = np.random.default_rng(seed), np.arange(count) % 2
    return pd.DataFrame({"wait": rng.exponential(1 + 4 * y), "size": rng.normal(y)}), y


def test_it_gives_the_known_predictive():
    X, y = rows(40)
    table = BayesianClassifier(family="waits", prior="conjugate", random_state=0).fit(X[["wait"]], y).bayes_table(X)
    lomax = stats.lomax(21, scale=X["wait"].groupby(y).sum().to_numpy() + 1)
    near = table["likelihood"] > 0.01
    assert_allclose(table["likelihood"][near], lomax.pdf(X[["wait"]]).ravel()[near], rtol=0.03)


@pytest.mark.parametrize(
    "model", [PlugInClassifier(), BayesianClassifier(prior="conjugate", draws=250, random_state=0)]
)
def test_it_is_fitted_streamed_saved_and_assessed_beside_a_family_of_ours(model, tmp_path):
    (X, y), (new, truth) = rows(120), rows(200, seed=1)
    probability = model.set_params(family={"wait": "waits"}).fit(X, y).predict_proba(new)
    assert model.families_ == {"wait": "waits", "size": "gaussian"}
    assert model.score(new, truth) > 0.75
    assert model.predict_table(new[:2].assign(wait=[1, 200]))["novel"].tolist() == [False, True]

    model.fit(X[:50], y[:50]).partial_fit(X[50:], y[50:]).save(tmp_path / "model.nc")
    assert_allclose(load(tmp_path / "model.nc").predict_proba(new), probability, atol=1e-10)

    assert assess(model, new, truth).summary()["outcomes"]["fit"] == "fits"
    assert assess(model, new.assign(wait=new["wait"] ** 0.2), truth).summary()["outcomes"]["fit"] == "misfit"
