"""From 100 rows of each real table that has 440 or more, forecast the log loss with 400, and then measure it.

    BAYESNB_SHARED=FOLDER python forecast.py [--seed N] [--conjugate] [--folder DIR]

The sizes and the forecast are those of `study`, without the rivals' fits. The measured loss is the mean over two
random sets of 400 training rows, each scored on all the other rows.
"""

import argparse
import warnings

import numpy as np
import pandas as pd
from bench import shared, show

import bayesnb
from bayesnb.bayesian.classifier import for_parts_of
from bayesnb.core.wording import BAYESIAN
from bayesnb.evaluation.dataset import Dataset
from bayesnb.evaluation.splits import STUDY_FOLDS, Fold, NestedSplits
from bayesnb.evaluation.study.fits import Journal, LearningCurve, default_sizes, run
from bayesnb.evaluation.study.paired import forecast

KNOWN, AHEAD, FEWEST = 100, 400, 440


def losses(splits, sizes, classifier, journal):
    curve = LearningCurve("table", splits, sizes, {BAYESIAN: for_parts_of(classifier, splits.data.counts)})
    scores = pd.DataFrame(run([curve], journal, False))
    return scores[scores["classifier"] == BAYESIAN].pivot(index="rows", columns="repeat", values="log_loss")


def one_table(X, y, classifier, journal, rng):
    known = rng.permutation(len(y))[:KNOWN]
    nested = NestedSplits.repeated(Dataset.for_training(X.iloc[known], y.iloc[known]), STUDY_FOLDS)
    curve = losses(nested, [n for n in default_sizes([nested.sizes]) if n in nested.sizes], classifier, journal)
    ahead = forecast(curve, KNOWN, nested.overlap).set_index("rows").loc[AHEAD]

    splits = [Fold(*np.split(rng.permutation(len(y)), [AHEAD])) for _ in range(2)]
    measured = losses(NestedSplits(Dataset.for_training(X, y), splits), [AHEAD], classifier, journal).mean(axis=None)
    return {"now": curve.iloc[-1].mean(), **ahead[["log_loss", "lower", "upper"]], "measured": measured}


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--conjugate", action="store_true", help="pool the conjugate model, which needs no NUTS")
    parser.add_argument("--folder", help="keeps the fits")
    options = parser.parse_args()
    warnings.simplefilter("ignore")

    settings = {"prior": "conjugate", "evidence": "pooled"} if options.conjugate else {}
    classifier = bayesnb.BayesianClassifier(chains=2, random_state=0, progress=False, **settings)
    journal, rng, found = Journal(options.folder), np.random.default_rng(options.seed), {}
    for path in sorted(shared("suite", "tables").glob("*.csv")):
        X = bayesnb.read_table(path)
        if len(X) >= FEWEST:
            found[path.stem] = one_table(X.drop(columns="class"), X["class"], classifier, journal, rng)
            print(path.stem, {name: round(float(value), 3) for name, value in found[path.stem].items()}, flush=True)

    table = pd.DataFrame(found).T
    figures = {
        "tables": len(table),
        "held by the 90% interval": table["measured"].between(table["lower"], table["upper"]).sum(),
        "median error": f"{(table['log_loss'] - table['measured']).abs().median():.3f}",
        "that of assuming no gain": f"{(table['now'] - table['measured']).abs().median():.3f}",
        "median width": f"{(table['upper'] - table['lower']).median():.2f}",
        "upper over lower": f"{(table['upper'] / table['lower']).median():.1f}",
    }
    show(list(figures), [list(figures.values())])
