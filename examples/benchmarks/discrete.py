"""Prediction from discrete tables too large to hold their draws, beside the release that BAYESNB_RELEASE names."""

import os
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
from bench import environment, show
from throughput import documents

TIMED = """
import pickle, sys, time, warnings
from bayesnb import BayesianClassifier
warnings.simplefilter("ignore")
settings, X, y, method, rows = pickle.load(sys.stdin.buffer)
work = getattr(BayesianClassifier(random_state=0, **settings).fit(X, y), method)
start = time.process_time()
work(rows)
print(time.process_time() - start)
"""


def timed(settings: dict, job: tuple, **variables: str) -> float:
    """CPU seconds of the first call after a fit, in a new process."""
    command, given = [sys.executable, "-P", "-c", TIMED], pickle.dumps((settings, *job))
    return float(subprocess.check_output(command, input=given, env=os.environ | variables))


def categories(levels: int, classes: int) -> tuple[str, tuple]:
    X = pd.DataFrame(np.random.default_rng(0).integers(levels, size=(1100, 200))).astype(str)
    title = f"predict_table, 100 rows of 200 columns of {levels} levels, {classes} classes"
    return title, (X[:1000], np.arange(1000) % classes, "predict_table", X[1000:])


def words() -> tuple[str, tuple]:
    X, y = documents(200_000, 100_000, 20)
    return "predict_interval, 1,000 rows of 100,000 words, 20 classes", (X, y, "predict_interval", X[:1000])


if __name__ == "__main__":
    release, rows = os.environ.get("BAYESNB_RELEASE"), []
    for title, job in (categories(5, 3), categories(20, 5), words()):
        before = timed({}, job, PYTHONPATH=release) if release else np.nan
        now = [timed(settings, job) for settings in ({"evidence": "model"}, {})]
        rows.append([title, f"{before:.1f}", *(f"{seconds:.2f} ({before / seconds:.0f}×)" for seconds in now)])
    show(["CPU seconds", "release", "the model alone", "pooled"], rows)
    print(environment())
