"""The default classifier on real tables, as ``read_table`` reads them."""

import numpy as np
import pytest
from sklearn.datasets import load_wine
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.metrics import log_loss
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline

from bayesnb import BayesianClassifier, read_table

FOLDS = StratifiedKFold(5, shuffle=True, random_state=0)
pytestmark = pytest.mark.filterwarnings("ignore::bayesnb.DataWarning")


def held_out(model, X, y):
    return cross_val_predict(model, X, y.to_numpy(), cv=FOLDS, method="predict_proba")


@pytest.mark.parametrize(
    ("file", "target", "least"),
    [pytest.param("penguins.csv", "species", 0.97, marks=pytest.mark.slow), ("house_votes_84.csv", "Class", 0.89)],
)
def test_mixed_tables_with_gaps(shared, file, target, least):
    table = read_table(shared / "data" / file, target=target)
    X, y = table.drop(columns=target), table[target]
    assert np.mean(np.unique(y)[held_out(BayesianClassifier(random_state=0), X, y).argmax(axis=1)] == y) >= least


def test_spam(shared):
    table = read_table(shared / "data" / "sms_spam.tsv", target="label")
    X, y = table[["text"]], table["label"]
    probability = held_out(BayesianClassifier(random_state=0), X, y)
    assert np.mean((probability[:, 1] > 0.5) == (y == "spam")) >= 0.98
    assert log_loss(y, probability) <= log_loss(
        y, held_out(make_pipeline(CountVectorizer(), MultinomialNB()), X["text"], y)
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "every"),
    [
        ("ionosphere", 1),  # Classes so unlike that the shared covariance is poorly pinned down.
        ("seeds", 10),  # Class means far apart along the direction in which rows vary most.
    ],
)
def test_awkward_tables_pass_the_diagnostics(shared, name, every):
    rows = read_table(shared / "data" / f"{name}.csv")[::every]
    model = BayesianClassifier(random_state=0).fit(rows.iloc[:, :-1].astype(float), rows.iloc[:, -1])
    assert model.diagnose().ok
    assert model.idata_.posterior.attrs["thinning"] <= 2


@pytest.mark.slow
def test_marginalising_gaps_beats_filling_them():
    X, y = load_wine(return_X_y=True)
    X[np.random.default_rng(0).random(X.shape) < 0.2] = np.nan
    train = np.arange(len(y)) % 2 == 0
    filled = np.where(np.isnan(X), np.nanmean(X[train], axis=0), X)
    ours, imputed = (BayesianClassifier(random_state=0).fit(Z[train], y[train]) for Z in (X, filled))
    assert ours.diagnose().ok
    assert log_loss(y[~train], ours.predict_proba(X[~train])) < log_loss(
        y[~train], imputed.predict_proba(filled[~train])
    )
