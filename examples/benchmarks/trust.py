"""Whether the default classifier notices a class that it never saw."""

import warnings

import numpy as np
from bench import environment, load, show

from bayesnb import BayesianClassifier


def novelty(name: str, unknown: int) -> list[str]:
    """Trained on two thirds of the other classes."""
    X, y = load(name)
    train = (y != unknown) & (np.arange(len(y)) % 3 > 0)
    novel = BayesianClassifier(draws=250, random_state=0).fit(X[train], y[train]).predict_table(X)["novel"]
    return [
        f"{name}, class {unknown}",
        f"{novel[y == unknown].mean():.0%}",
        f"{novel[~train & (y != unknown)].mean():.0%}",
    ]


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    show(["left out", "its rows flagged", "known rows flagged"], [novelty("iris", 0), novelty("wine", 2)])
    print(environment())
