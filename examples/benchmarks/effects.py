"""Do the 90% intervals of `effects` hold the true differences, where a logistic rule draws the labels?

    python effects.py [--tables N] [--conjugate]

Each table has five correlated measurements, a category and a flag, and its own coefficients: two strong, two weak and
one of zero. The truth is the rule's own mean probability over the same rows. "Right sign" is at the 5% and 95%
quantiles of the strong columns.
"""

import argparse
import warnings

import numpy as np
import pandas as pd
from bench import show
from scipy.special import expit

from bayesnb import BayesianClassifier

SLOPES = {"strong": 1.5, "also_strong": 1.0, "weak": 0.4, "also_weak": 0.2, "noise": 0.0}


def simulated(rows, rng):
    """X, y, and the rule."""
    X = pd.DataFrame(rng.normal(size=(rows, 5)) + 0.5 * rng.normal(size=(rows, 1)), columns=list(SLOPES))
    X["also_strong"] = np.exp(0.4 * X["also_strong"]) / 0.4  # Skewed, with about the same spread.
    X = X.assign(ward=rng.choice(list("abc"), rows, p=[0.5, 0.3, 0.2]), flag=rng.random(rows) < 0.3)
    slopes, centre = pd.Series(SLOPES) * rng.choice([-1, 1], 5), X[list(SLOPES)].mean()
    wards, flag, intercept = (
        dict(zip("abc", rng.normal(0, 0.5, 3), strict=True)),
        rng.normal(0, 0.7),
        rng.normal(0, 0.7),
    )

    def rule(X):
        return expit(intercept + (X[list(SLOPES)] - centre) @ slopes + X["ward"].map(wards) + flag * X["flag"])

    return X, rng.random(rows) < rule(X), rule


def checked(rows, seed, settings):
    X, y, rule = simulated(rows, np.random.default_rng([rows, seed]))
    found = BayesianClassifier(chains=2, random_state=0, **settings).fit(X, y).effects(X)
    found = found[found["class"]]
    found["true"] = [rule(X.assign(**{at.feature: at.value})).mean() for at in found.itertuples()]
    is_reference = found["difference"] == 0
    found["true_difference"] = found["true"] - found["feature"].map(found[is_reference].set_index("feature")["true"])
    is_end = ~found["feature"].duplicated() | ~found["feature"].duplicated(keep="last")
    return found.assign(strong_end=is_end & found["feature"].str.contains("strong"))[~is_reference]


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--tables", type=int, default=20)
    parser.add_argument("--conjugate", action="store_true", help="pool the conjugate model, which needs no NUTS")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    settings = {"prior": "conjugate", "evidence": "pooled"} if options.conjugate else {}
    lines = []
    for rows in (100, 400, 1_500):
        found = pd.concat(checked(rows, seed, settings) for seed in range(options.tables))
        held = found["true_difference"].between(found["difference_lower"], found["difference_upper"])
        strong, ends = found["feature"].str.contains("strong"), found[found["strong_end"]]
        shares = [
            held.mean(),
            held[strong].mean(),
            found["true"].between(found["lower"], found["upper"]).mean(),
            np.mean(np.sign(ends["difference"]) == np.sign(ends["true_difference"])),
        ]
        width = (found["difference_upper"] - found["difference_lower"]).mean()
        lines.append([rows, *(f"{share:.0%}" for share in shares), f"{width:.3f}"])
    show(["rows", "differences held", "of strong columns", "probabilities held", "right sign", "mean width"], lines)
