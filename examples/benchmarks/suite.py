"""The default classifier on the thirty tables of the suite: all that ``suite/score.py`` does not measure.

python suite.py                  diagnostics, prediction sets, novelty, and each view's worth
python suite.py --part mapie     MAPIE's cross-conformal sets around tuned logistic regression (pip install mapie)
python suite.py --part semi      50 labelled rows, with and without up to 500 others
python suite.py --part none      only print what --log holds
"""

import argparse
import json
import sys
import warnings
from copy import copy
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
from bench import environment, shared

from bayesnb import BayesianClassifier
from bayesnb.bayesian.pooling import cross_validated
from bayesnb.bayesian.pooling.views import VIEWS
from bayesnb.estimator.classifier import fitted, holding

sys.path.append(str(shared("suite")))
import score

QUICK = {"chains": 2, "draws": 125, "random_state": 0}


def sets_of(name: str, sets: np.ndarray, y: np.ndarray) -> dict:
    held = sets[np.arange(len(y)), y]
    worst = min((held[y == k].mean() for k in np.unique(y) if np.sum(y == k) >= 15), default=np.nan)
    return {f"{name} coverage": held.mean(), f"{name} worst class": worst, f"{name} size": sets.sum(axis=1).mean()}


def default(X, y, new, truth) -> dict:
    model = BayesianClassifier(random_state=0).fit(X, y)
    return {"ok": model.diagnose().ok, "novel": model.predict_table(new[:300])["novel"].mean()}


def sets(X, y, new, truth) -> dict:
    model = BayesianClassifier(**QUICK).fit(X, y)
    found = sets_of("by class:", model.predict_set(new), truth)
    return found | sets_of("marginal:", model.predict_set(new, by_class=False), truth)


def views(X, y, new, truth) -> dict:
    """The pool is learned again without each view, around the same posterior."""
    model = BayesianClassifier(**QUICK).fit(X, y)
    found = {"all views": score.log_loss(model.predict_proba(new), truth)}
    found["without pooling"] = score.log_loss(copy(model).set_params(evidence="model").predict_proba(new), truth)
    for name in list(VIEWS):
        with patch.dict(VIEWS):
            del VIEWS[name]
            fewer = holding(copy(model), cross_validated(fitted(model), True, np.random.default_rng(0)))
        found[f"without {name}"] = score.log_loss(fewer.predict_proba(new), truth)
    return found


def mapie(X, y, new, truth) -> dict:
    from mapie.classification import CrossConformalClassifier
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import StratifiedKFold

    encoder, tuned = (pipeline := score.logistic(y).fit(X, y))[0], pipeline[-1]
    fixed = LogisticRegression(C=np.ravel(tuned.C_)[0], max_iter=300)
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    peer = CrossConformalClassifier(fixed, confidence_level=0.9, conformity_score="lac", cv=folds)
    likeliest, sets = peer.fit_conformalize(encoder.transform(X), y).predict_set(encoder.transform(new))
    sets = sets[..., 0]
    sets[~sets.any(axis=1), likeliest[~sets.any(axis=1)]] = True
    return sets_of("MAPIE's", sets, truth)


def semi(X, y, new, truth) -> dict:
    """Up to 500 of the other rows are unlabelled, and all are scored."""
    others, labels = pd.concat([X, new[:500]]), np.append(y, np.full(len(new[:500]), np.nan))
    models = (
        BayesianClassifier(**QUICK).fit(X, y),
        BayesianClassifier(semi_supervised=True, **QUICK).fit(others, labels),
    )
    labelled, both = (score.log_loss(model.predict_proba(new), truth) for model in models)
    return {"with unlabelled over without": both / labelled}


PARTS = {"default": default, "sets": sets, "views": views, "mapie": mapie, "semi": semi}


def summarise(results: pd.DataFrame) -> None:
    for rows, part in results.groupby(["rows", "table"]).first().groupby("rows"):
        print(f"\n{rows} rows")
        for name, values in part.drop(columns="part").dropna(axis=1, how="all").items():
            values = values.dropna().astype(float).droplevel("rows")
            if name.startswith("without"):
                values = (values + 0.02) / (part["all views"].droplevel("rows") + 0.02)
            geometric = np.exp(np.log(values + 1e-12).mean())
            print(
                f"{name}: {len(values)} tables, mean {values.mean():.3f}, geometric {geometric:.3f}, median "
                f"{values.median():.3f}, from {values.min():.3f} ({values.idxmin()}) to {values.max():.3f} "
                f"({values.idxmax()}), {np.sum(values > 1.05)} over 1.05"
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--part", nargs="+", default=["default", "sets", "views"], choices=[*PARTS, "none"])
    parser.add_argument("--rows", nargs="+", type=int, default=[50, 400])
    parser.add_argument("--wide", action="store_true", help="the five wide tables instead; give it its own log")
    parser.add_argument("--split", type=int, default=0)
    parser.add_argument("--log", type=Path, default=Path("suite.jsonl"), help="finished fits, so that a run can resume")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    options.log.touch()
    done = {tuple(json.loads(line).values())[:3] for line in options.log.read_text().splitlines()}
    for name, table in score.read_tables(options.wide).items():
        for key in [(part, name, rows) for rows in options.rows for part in options.part if part in PARTS]:
            if key not in done and (key[0] != "semi" or key[2] == 50):
                found = PARTS[key[0]](*score.split(table, key[2], options.split))
                with options.log.open("a") as log:
                    print(json.dumps(dict(zip(["part", "table", "rows"], key, strict=True)) | found), file=log)
    summarise(pd.read_json(options.log, lines=True))
    print(environment())
