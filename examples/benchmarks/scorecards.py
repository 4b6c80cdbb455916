"""Scorecards beside their full models, on the suite's tables of up to 25 columns and 3 classes, on three splits of 400
rows.

python scorecards.py
"""

import sys
import time
import warnings

import numpy as np
import pandas as pd
from bench import shared

sys.path.append(str(shared("suite")))
import score
import truth


def is_small(table):
    return table.shape[1] <= 26 and table["class"].nunique() <= 3


def measured(table, seed):
    X, y, new, labels = score.split(table, 400, seed)
    model = score.default(y).fit(X, y)
    start = time.perf_counter()
    card = model.scorecard(X)
    seconds = time.perf_counter() - start
    own, full = card.predict_proba(new), model.predict_proba(new)
    ratio = (score.log_loss(own, labels) + 0.02) / (score.log_loss(full, labels) + 0.02)
    return {"ratio": ratio, "difference": np.abs(own - full).max(axis=1).mean(), "seconds": seconds, "far": card.is_far}


def intervals(X, y, new):
    return score.default(y).fit(X, y).scorecard(X).predict_interval(new)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    tables = {name: table for name, table in score.read_tables(False).items() if is_small(table)}
    splits = {(name, seed): measured(table, seed) for name, table in tables.items() for seed in range(3)}
    found = pd.DataFrame.from_dict(splits, orient="index")
    print(found.round(3), found.agg(["mean", "median"]).round(3), sep="\n")
    print(f"geometric mean of the ratios: {np.exp(np.log(found['ratio']).mean()):.3f}")
    print(truth.run(intervals, tables, [400], [0])[["covered", "width", "score"]].mean().round(3))
