"""What pooling costs where the stated model is right, whether its intervals cover, and how it takes awkward tables."""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from bench import environment, shared, show
from scipy import stats
from scipy.special import logsumexp, softmax
from sklearn.metrics import log_loss
from sklearn.model_selection import StratifiedKFold, cross_val_predict, train_test_split

from bayesnb import BayesianClassifier


def simulated(kind: str, rows: int, d: int, seed: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Rows of two classes, their labels, and their true class probabilities."""
    rng, clusters = np.random.default_rng(seed), 2 if kind == "two clusters" else 1
    parts = [
        stats.multivariate_normal(rng.normal(size=d) * np.sqrt(3 / d) * clusters, covariance)
        for covariance in stats.wishart(4 * d, np.eye(d) / (4 * d)).rvs(2 * clusters, random_state=rng)
    ]
    part = rng.integers(len(parts), size=rows)
    X = np.array([each.rvs(rows, random_state=rng) for each in parts])[part, np.arange(rows)]
    truth = softmax(logsumexp(np.reshape([each.logpdf(X) for each in parts], (2, clusters, rows)), axis=1), axis=0).T
    return np.exp(X) if kind == "log-normal" else X, part // clusters, truth


def against_the_truth(kind: str, rows: int, d: int, tables: int, settings: dict) -> list[str]:
    """Expected log loss, and the coverage and score of 90% intervals as the suite judges them, pooled and alone."""
    found = []
    for seed in range(tables):
        X, y, truth = simulated(kind, rows + 200, d, seed)
        model, new, truth = BayesianClassifier(**settings).fit(X[:rows], y[:rows]), X[rows:], truth[rows:]
        for evidence in ("pooled", "model"):
            lower, upper = model.set_params(evidence=evidence).predict_interval(new)[:, 0].T
            miss = np.maximum(np.maximum(lower - truth[:, 0], truth[:, 0] - upper), 0)
            loss = -np.sum(truth * model.predict_log_proba(new), axis=1).mean()
            found.append([loss, np.mean(upper - lower + 20 * miss), np.mean(miss <= 0.01), np.mean(miss == 0)])
    pooled, alone = np.reshape(found, (-1, 2, 4)).mean(axis=0)
    ratios = [f"{ratio:.3f}" for ratio in pooled[:2] / alone[:2]]
    return [kind, rows, d, *ratios, *(f"{each[2]:.0%} ({each[3]:.0%})" for each in (pooled, alone))]


def awkward(name: str, settings: dict) -> list[str]:
    """Log loss with 150 training rows: as they are, and spoilt in three ways."""
    table = pd.read_csv(shared("suite", "tables", f"{name}.csv"))
    column = table.drop(columns="class").select_dtypes(exclude="number").columns[0]
    copied = table.assign(**{f"copy {j}": table[column] for j in range(50)})

    def loss(table: pd.DataFrame, repeats: int = 1, shuffled: int = 0) -> float:
        train, test = train_test_split(table, train_size=150, stratify=table["class"], random_state=0)
        train = train.iloc[np.repeat(np.arange(150), repeats)]
        y = np.random.default_rng(shuffled).permutation(train["class"]) if shuffled else train["class"]
        return log_loss(
            test["class"],
            BayesianClassifier(**settings).fit(train.iloc[:, table.columns != "class"], y).predict_proba(test),
        )

    base_rate = stats.entropy(table["class"].value_counts())
    plain, shuffled = loss(table), np.mean([loss(table, shuffled=seed) for seed in (1, 2, 3)])
    ratios = loss(copied) / plain, loss(table, repeats=20) / plain, shuffled / base_rate
    return [name, f"{plain:.3f}", *(f"{ratio:.3f}" for ratio in ratios)]


def flags_and_codes(settings: dict) -> None:
    def held_out(name: str, kind: type) -> tuple[np.ndarray, np.ndarray]:
        table = pd.read_csv(Path(__file__).parents[2] / "tests" / "cases" / f"{name}.csv")
        X, y, folds = (
            table.iloc[:, :-1].astype(kind),
            pd.factorize(table.iloc[:, -1])[0],
            StratifiedKFold(5, shuffle=True, random_state=0),
        )
        return y, cross_val_predict(BayesianClassifier(**settings), X, y, cv=folds, method="predict_proba")

    y, probability = held_out("codes", int)
    numbers, booleans = (log_loss(*held_out("flags", kind)) for kind in (int, bool))
    print(f"flags: log loss {numbers:.3f}, and {booleans:.3f} as Booleans")
    print(f"codes: accuracy {np.mean(probability.argmax(axis=1) == y):.2f}\n")


def unlabelled(classes: int, d: int, tables: int, settings: dict) -> list[str]:
    """20 labelled rows and 500 others, of spherical classes whose means are four standard deviations apart."""
    losses, y = [], np.arange(1520) % classes
    for seed in range(tables):
        rng = np.random.default_rng(seed)
        X = rng.normal((np.linalg.qr(rng.normal(size=(d, classes))).Q.T * 4 / np.sqrt(2))[y])
        alone = BayesianClassifier(**settings).fit(X[:20], y[:20])
        both = BayesianClassifier(semi_supervised=True, **settings).fit(
            X[:520], np.where(np.arange(520) < 20, y[:520], np.nan)
        )
        losses.append([log_loss(y[520:], model.predict_proba(X[520:])) for model in (alone, both)])
    alone, both = np.mean(losses, axis=0)
    return [classes, d, f"{alone:.3f}", f"{both:.3f}", f"{1 - both / alone:.0%}"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["truth", "awkward", "unlabelled"])
    parser.add_argument("--tables", type=int, default=30, help="simulated for each line")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    settings = {"chains": 2, "draws": 125, "random_state": 0}
    if "truth" in options.parts:
        cases = [
            ("Gaussian", 60, 3),
            ("Gaussian", 400, 3),
            ("Gaussian", 100, 10),
            ("log-normal", 60, 3),
            ("two clusters", 60, 3),
        ]
        header = ["classes", "rows", "columns", "log loss", "interval score", "coverage (exactly)", "the model's"]
        show(header, [against_the_truth(*case, options.tables, settings) for case in cases])
    if "awkward" in options.parts:
        header = ["table", "log loss", "50 copies of a column", "rows × 20", "shuffled, over the base rate"]
        show(header, [awkward(name, settings) for name in ("heart", "german_credit", "cars")])
        flags_and_codes(settings)
    if "unlabelled" in options.parts:
        rows = [unlabelled(*shape, options.tables // 3, settings) for shape in ((2, 3), (3, 5), (2, 10))]
        show(["classes", "columns", "20 labelled rows", "and 500 unlabelled", "fall"], rows)
    print(environment())
