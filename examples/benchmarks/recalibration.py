"""What `recalibrated` does for a model whose risks are three times too high at a new site.

    python recalibration.py

The default classifier is trained where 24% of patients are ill. At the new site 8% are, and illness shows less clearly.
Each line is over 100 samples of labelled rows from there, and is measured on 2,000 other rows.
"""

import warnings

import numpy as np
import pandas as pd
from bench import show
from scipy.special import expit, logit
from sklearn.metrics import log_loss

from bayesnb import BayesianClassifier

SHIFT = np.array([1.0, 0.7, 0.4, 0.0])


def site(rows, share, clarity, rng):
    """X, y and each row's true risk."""
    ill, shift = rng.random(rows) < share, clarity * SHIFT
    X = rng.normal(np.outer(ill, shift))
    return pd.DataFrame(X, columns=list("abcd")), ill, expit(logit(share) + X @ shift - shift @ shift / 2)


def measures(model, X, y, risk):
    probability, (lower, upper) = model.predict_proba(X)[:, 1], model.predict_interval(X[:200])[:, 1].T
    sets = model.predict_set(X)
    return {
        "mean risk": probability.mean(),
        "its error": abs(probability.mean() - risk.mean()),
        "log loss": log_loss(y, probability),
        "true risks held": np.mean((lower < risk[:200]) & (risk[:200] < upper)),
        "sets hold the ill": sets[y, 1].mean(),
        "the well": sets[~y, 0].mean(),
    }


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    rng = np.random.default_rng(0)
    model = BayesianClassifier(chains=2, random_state=0).fit(*site(400, 0.24, 1.0, rng)[:2])
    test = site(2_000, 0.08, 0.8, rng)
    found = {0: pd.Series(measures(model, *test))}
    for rows in (30, 200):
        each = [measures(model.recalibrated(*site(rows, 0.08, 0.8, rng)[:2]), *test) for _ in range(100)]
        found[rows] = pd.DataFrame(each).mean()
    show(["labelled rows", *found[0].index], [[rows, *map("{:.3f}".format, line)] for rows, line in found.items()])
    print(f"The true mean risk is {test[2].mean():.3f}, and the true risks' log loss {log_loss(*test[1:]):.3f}.")
