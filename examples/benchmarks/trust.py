"""Whether the default classifier's intervals cover the truth, and whether it notices a class it never saw."""

import warnings

import numpy as np
from bench import environment, load, show
from scipy import stats
from scipy.special import softmax

from bayesnb import BayesianClassifier


def coverage(simulations: int, **settings) -> float:
    """The share of true class probabilities inside their 90% intervals: 60 rows of two Gaussian classes in 3-d."""
    covered = []
    for seed in range(simulations):
        rng = np.random.default_rng(seed)
        covariances = stats.wishart(12, np.eye(3) / 12).rvs(2, random_state=rng)
        classes = [stats.multivariate_normal(rng.normal(size=3), covariance) for covariance in covariances]
        y = rng.integers(2, size=70)
        X = np.array([classes[k].rvs(random_state=rng) for k in y])
        truth = softmax([density.logpdf(X[60:]) for density in classes], axis=0)[0]
        model = BayesianClassifier(random_state=seed, **settings).fit(X[:60], y[:60])
        lower, upper = model.predict_interval(X[60:])[:, 0].T
        covered.append((lower <= truth) & (truth <= upper))
    return float(np.mean(covered))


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
    print(f"90% intervals cover {coverage(60, chains=2, draws=250):.1%} of 600 true probabilities\n", flush=True)
    show(["left out", "its rows flagged", "known rows flagged"], [novelty("iris", 0), novelty("wine", 2)])
    print(environment())
