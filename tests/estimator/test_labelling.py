"""Which rows to label next."""

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from sklearn.metrics import log_loss

from bayesnb import BayesianClassifier, InputError
from bayesnb.cli import main
from bayesnb.estimator.labelling import _NOISE, _chosen

pytestmark = pytest.mark.filterwarnings("ignore::bayesnb.SamplingWarning", "ignore::bayesnb.DataWarning")


def table(seed):
    X = pd.DataFrame(np.random.default_rng(seed).normal(size=(600, 3)), columns=[*"abc"])
    return X, X["a"] + X["b"] ** 2 > 0.8


def fitted_to(X, y):
    return BayesianClassifier(prior="conjugate", evidence="pooled", chains=1, draws=250, random_state=0).fit(X, y)


def test_the_gains_add_up_to_the_variance_that_gaussian_conditioning_removes():
    draws = np.random.default_rng(0).dirichlet([2, 3], (6, 40)).mT
    chosen, gains = _chosen(draws, np.ones(6), 3)
    covariance = np.cov((draws / np.sqrt(draws.mean(axis=-1, keepdims=True) + _NOISE)).reshape(12, -1), bias=True)
    seen = np.add.outer(2 * np.array(chosen), [0, 1]).ravel()
    removed = covariance[:, seen] @ np.linalg.solve(covariance[np.ix_(seen, seen)] + np.eye(6), covariance[seen])
    assert sum(gains) == pytest.approx(np.trace(removed) / np.trace(covariance), rel=1e-6)


def test_chosen_labels_are_worth_more_than_random_ones():
    ratios = []
    for seed in range(5):
        X, y = table(seed)
        chosen = [*range(24), *fitted_to(X[:24], y[:24]).next_labels(X[24:300], 30).index]
        losses = [
            log_loss(y[300:], fitted_to(X.loc[rows], y[rows]).predict_proba(X[300:])) for rows in (chosen, range(54))
        ]
        ratios.append(losses[0] / losses[1])
    assert np.mean(ratios) < 0.92


def test_a_batch_has_no_near_copies_and_no_outliers():
    X, y = table(0)
    near = pd.concat([X[30:130] + 1e-3 * copy for copy in range(5)] + [X[130:160] * 40])
    found = fitted_to(X[:30], y[:30]).next_labels(near, 20)
    assert len(found) == found.index.nunique() == 20
    assert found.index.max() < 130


def test_few_rows_are_all_given_and_a_bad_count_is_refused():
    X, y = table(0)
    model = fitted_to(X[:30], y[:30])
    assert sorted(model.next_labels(X[40:43]).index) == [40, 41, 42]
    for count, words in ((0, "1 or more"), (501, "the limit is 500")):
        with pytest.raises(InputError, match=words):
            model.next_labels(X, count)


def test_the_command_writes_unlabelled_rows_with_their_identifiers(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X, y = table(0)
    y = y.map({True: "ill", False: "well"})
    (model := fitted_to(X[:30], y[:30])).save("m.nc")
    X.assign(tag=[f"T{row}" for row in X.index], state=y[:30]).to_csv("rows.csv", index=False)
    result = CliRunner().invoke(main, ["next-labels", "m.nc", "rows.csv", "--id", "tag", "--count", "5", "-o", "o.csv"])
    found = pd.read_csv("o.csv")
    assert found["row"].tolist() == model.next_labels(X[30:], 5).index.tolist()
    assert found["tag"].tolist() == [f"T{row}" for row in found["row"]]
    assert "no fair sample" in result.stderr
