"""How often the predictive checks call a model a misfit: right models of each family, and log-normal columns.

python checks.py [--tables 100] [--rows 60] [--new 600] [--models plug-in conjugate hierarchical] [--cases gaussian]

All of it takes about ten minutes, and --tables 10 about one.
"""

import argparse
import warnings

import numpy as np
import pandas as pd
from bench import show
from scipy import stats

from bayesnb import BayesianClassifier, PlugInClassifier
from bayesnb.evaluation.checks.model_fit import check_fit
from bayesnb.evaluation.dataset import Dataset

D, WORDS = 4, 30


def correlated(rng, y):
    roots = np.linalg.cholesky(stats.wishart(D + 4, np.eye(D) / (D + 4)).rvs(2, random_state=rng))
    return np.einsum("nij,nj->ni", roots[y], rng.normal(size=(len(y), D)))


def centres(rng, y):
    return rng.normal(size=(2, D))[y]


def counts(rng, y):
    return rng.multinomial(20, rng.dirichlet(np.ones(WORDS), 2)[y])


def texts(table):
    return pd.DataFrame({"text": [" ".join(np.repeat([f"w{j}" for j in range(WORDS)], row)) for row in table]})


# The family that is fitted, and the rows.
CASES = {
    "gaussian": ("gaussian", lambda rng, y: centres(rng, y) + correlated(rng, y)),
    "student_t": (
        "student_t",
        lambda rng, y: centres(rng, y) + correlated(rng, y) / np.sqrt(rng.chisquare(5, (len(y), 1)) / 5),
    ),
    "bernoulli": ("bernoulli", lambda rng, y: rng.random((len(y), D)) < rng.random((2, D))[y]),
    "categorical": ("categorical", lambda rng, y: rng.multinomial(1, rng.dirichlet(np.ones(4), (2, D))[y]).argmax(-1)),
    "poisson": ("poisson", lambda rng, y: rng.poisson(rng.gamma(2, 2, (2, D))[y])),
    "multinomial": ("multinomial", counts),
    "word_counts": ("word_counts", lambda rng, y: texts(counts(rng, y))),
    "word_presence": ("word_presence", lambda rng, y: texts(rng.random((len(y), WORDS)) < rng.random((2, WORDS))[y])),
    "log-normal": ("gaussian", lambda rng, y: np.exp(centres(rng, y) + rng.normal(size=(len(y), D)))),
}


def classifier(name: str, family: str):
    if name == "plug-in":
        return PlugInClassifier(family=family, smoothing=1.0)
    return BayesianClassifier(family=family, prior=name, evidence="model", chains=2, draws=125, random_state=0)


def misfits(case: str, name: str, tables: int, rows: int, new: int) -> np.ndarray:
    """(2,): the tables called a misfit on their training rows, and on new ones."""
    (family, make), y, found = CASES[case], np.arange(rows + new) % 2, np.zeros(2, int)
    for seed in range(tables):
        X = pd.DataFrame(make(np.random.default_rng(seed), y))
        model = classifier(name, family).fit(X[:rows], y[:rows])
        for which, part in enumerate([slice(rows), slice(rows, None)]):
            data = Dataset.for_model(model, X[part], y[part], seed=seed)
            found[which] += check_fit(model, data).outcome == "misfit"
    return found


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for flag, default in (("--tables", 100), ("--rows", 60), ("--new", 600)):
        parser.add_argument(flag, type=int, default=default)
    parser.add_argument("--models", nargs="+", default=["plug-in", "conjugate"])
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    given = parser.parse_args()
    warnings.simplefilter("ignore")
    print(f"Misfits in {given.tables} tables: on {given.rows} training rows, and on {given.new} new ones\n")
    sizes = given.tables, given.rows, given.new
    lines = [[c, *("{}, {}".format(*misfits(c, name, *sizes)) for name in given.models)] for c in given.cases]
    show(["rows", *given.models], lines)
