"""Importance and the next measurement, beside what one would do without them.

    python examples/benchmarks/questions.py [--tables 5] [--prior conjugate]

With BAYESNB_SHARED set, cells are also revealed in tables of its suite.
"""

import argparse
import os
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.datasets import load_wine
from sklearn.inspection import permutation_importance
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split

from bayesnb import BayesianClassifier

REVEALED = 3
SUITE = ("heart", "dermatology", "vertebrae", "cars")


def ranking(settings, tables, rows, columns):
    """Five columns differ by one standard deviation between two classes."""
    ours, theirs, seconds = [], [], []
    for seed in range(tables):
        rng, y = np.random.default_rng(seed), np.arange(rows) % 2
        informative = rng.choice(columns, 5, replace=False)
        X = rng.normal(size=(rows, columns)) + np.outer(y, np.isin(np.arange(columns), informative))
        model, start = BayesianClassifier(**settings).fit(X, y), time.process_time()
        ours.append(np.isin(model.importance(X, y).index[:5], informative).sum())
        seconds.append(time.process_time() - start)
        if columns <= 100:
            found = permutation_importance(LogisticRegression().fit(X, y), X, y, scoring="neg_log_loss", random_state=0)
            theirs.append(np.isin(np.argsort(-found.importances_mean)[:5], informative).sum())
    peer = f"; permuting for logistic regression finds {np.mean(theirs):.1f}" if theirs else ""
    print(f"{rows} × {columns:,}: {np.mean(ours):.1f} of 5 come first, in {np.median(seconds):.1f} CPU s{peer}")


def revealing(settings, X, y):
    """The log loss of new rows that start empty, and get a few cells each."""
    X, new, y, truth = train_test_split(X, y, train_size=min(300, len(X) // 2), stratify=y, random_state=0)
    model, new, truth = BayesianClassifier(**settings).fit(X, y), new[:80], truth[:80]
    ranks, rng = model.importance(X, y)["importance"][X.columns].to_numpy(), np.random.default_rng(0)

    def loss(worth):
        hidden = np.ones(new.shape, dtype=bool)
        for _ in range(REVEALED):
            best = np.where(hidden, np.nan_to_num(worth(new.mask(hidden))), -np.inf).argmax(axis=1)
            hidden[np.arange(len(new)), best] = False
        return log_loss(truth, model.predict_proba(new.mask(hidden)), labels=model.classes_)

    random = np.mean([loss(lambda known: rng.random(known.shape)) for _ in range(5)])
    return {"next_measurement": loss(model.next_measurement), "importance": loss(lambda _: ranks), "random": random}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", type=int, default=5)
    parser.add_argument("--prior", default="conjugate")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    settings = {"prior": arguments.prior, "evidence": "pooled", "chains": 2, "draws": 250, "random_state": 0}

    tables = {"wine": load_wine(return_X_y=True, as_frame=True)}
    for name in SUITE if "BAYESNB_SHARED" in os.environ else ():
        table = pd.read_csv(Path(os.environ["BAYESNB_SHARED"], "suite", "tables", f"{name}.csv"))
        tables[name] = table.drop(columns="class"), table["class"]
    losses = pd.DataFrame({name: revealing(settings, *table) for name, table in tables.items()}).T
    print(f"Log loss after {REVEALED} cells:\n{losses.round(3)}")
    ranking(settings, arguments.tables, 300, 100)
    ranking(settings, 1, 150, 20_000)
