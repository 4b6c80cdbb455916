"""Test log loss of the default classifier against regularised plug-in classifiers, on small training sets.

python accuracy.py                      ten sets, 10% and 50% for training, five splits
python accuracy.py --bda7               the five sets of Srivastava, Gupta and Frigyik's table 4, 20 trials
"""

import argparse
import json
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from bench import BUILT_IN, environment, load, show
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from bayesnb import BayesianClassifier

SETS = [*BUILT_IN, "new_thyroid", "sonar", "ionosphere", "glass", "vehicle", "seeds", "ecoli"]
BDA7 = {"iris": 6.2, "wine": 7.9, "new_thyroid": 7.9, "sonar": 31.2, "ionosphere": 12.5}  # JMLR 8 (2007), % error
PLUG_INS = {
    "naive Bayes": GaussianNB(),
    "LDA": LinearDiscriminantAnalysis(solver="lsqr", shrinkage="auto"),
    "QDA": QuadraticDiscriminantAnalysis(solver="eigen", shrinkage="auto", tol=1e-12),
}


def training_rows(y: np.ndarray, share: float, seed: int) -> np.ndarray:
    """That share of each class, and at least two rows."""
    rng, chosen = np.random.default_rng(seed), np.zeros(len(y), dtype=bool)
    for label in np.unique(y):
        rows = np.flatnonzero(y == label)
        chosen[rng.permutation(rows)[: max(2, round(share * len(rows)))]] = True
    return chosen


def trial(name: str, share: float, split: int, draws: int, chains: int = 4) -> dict:
    X, y = load(name)
    train = training_rows(y, share, split)

    def log_loss(probability: np.ndarray) -> float:
        return float(-np.log(np.clip(probability[np.arange(len(probability)), y[~train]], 1e-15, 1)).mean())

    result = {"set": name, "share": share, "split": split, "draws": draws}
    for peer, model in {**PLUG_INS, "logistic": LogisticRegression(max_iter=1000)}.items():
        try:
            fitted = make_pipeline(StandardScaler(), model).fit(X[train], y[train])
            result[peer] = log_loss(fitted.predict_proba(X[~train]))
        except np.linalg.LinAlgError:  # QDA refuses a class of two rows.
            result[peer] = np.inf
    start = time.perf_counter()
    model = BayesianClassifier(chains=chains, draws=draws, random_state=split).fit(X[train], y[train])
    result["seconds"] = time.perf_counter() - start
    probability, diagnosis = model.predict_proba(X[~train]), model.diagnose()
    result |= {"ours": log_loss(probability), "error": 100 * float(np.mean(probability.argmax(axis=1) != y[~train]))}
    result |= {"ok": diagnosis.ok, "divergences": diagnosis.divergences}
    return result | {"heavy": "student_t" in model.families_.values()}


def trials(wanted: list[tuple], chains: int, log: Path | None) -> pd.DataFrame:
    """Trials that the log already holds are not run again."""
    lines = log.read_text().splitlines() if log and log.exists() else []
    done = {tuple(result.values())[:4]: result for result in map(json.loads, lines)}
    for key in wanted:
        if key not in done:
            done[key] = trial(*key, chains)
            if log:
                with log.open("a") as file:
                    print(json.dumps(done[key]), file=file)
    return pd.DataFrame([done[key] for key in wanted])


def report_log_loss(results: pd.DataFrame) -> None:
    for share, part in results.groupby("share"):
        means = part.groupby("set", sort=False).mean()
        best = means[list(PLUG_INS)].min(axis=1)
        ratios = means[["ours", "logistic"]].div(best, axis=0)
        rows = [
            [name, f"{best[name]:.3f}", *(f"{r:.2f}" for r in ratios.loc[name]), f"{row.heavy:.0%}", f"{row.ok:.0%}"]
            for name, row in means.iterrows()
        ]
        rows.append(["geometric mean", "", *(f"{r:.3f}" for r in np.exp(np.log(ratios).mean())), "", ""])
        print(f"{share:.0%} for training; {part.divergences.sum()} divergences in {len(part)} fits\n")
        show(["set", "best plug-in", "ours / best", "logistic / best", "heavy tails", "diagnostics pass"], rows)


def report_error(results: pd.DataFrame) -> None:
    error = results.groupby("set", sort=False)["error"]
    rows = [[name, f"{e.mean():.1f} ± {e.sem():.1f}", BDA7[name]] for name, e in error]
    show(
        ["set", "our % error", "BDA7"],
        [*rows, ["mean", f"{error.mean().mean():.1f}", f"{np.mean([*BDA7.values()]):.1f}"]],
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--bda7", action="store_true")
    parser.add_argument("--sets", nargs="+")
    parser.add_argument("--shares", nargs="+", type=float, default=[0.1, 0.5])
    parser.add_argument("--splits", type=int)
    parser.add_argument("--draws", type=int, default=1000)
    parser.add_argument("--chains", type=int, default=4, help="use one log for each number of chains")
    parser.add_argument("--log", type=Path, help="a file of finished trials, so that a long run can resume")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    sets, shares, splits = (BDA7, [0.1], 20) if options.bda7 else (SETS, options.shares, 5)
    wanted = [
        (name, share, split, options.draws)
        for share in shares
        for name in options.sets or sets
        for split in range(options.splits or splits)
    ]
    (report_error if options.bda7 else report_log_loss)(trials(wanted, options.chains, options.log))
    print(environment())


if __name__ == "__main__":
    main()
