"""Tables and calls that strain a fit, each in a process of its own: time, peak memory, and the size of the file.

python hard_tables.py              all but the limit of classes
python hard_tables.py --limit      that too
"""

import json
import subprocess
import sys
import tempfile
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from bench import environment, gaussian_classes, peak_memory, seconds, shared, show

from bayesnb import BayesianClassifier


def nearly_empty(with_column: bool) -> tuple:
    table = pd.read_csv(shared("cases", "nearly_empty_column.csv"))
    X = table.drop(columns="group")
    return (X if with_column else X.drop(columns=X.count().idxmin())), table["group"]


def small_classes() -> tuple:
    table = pd.read_csv(shared("data", "msleep.csv"))
    return table.drop(columns="order"), table["order"]


def heavy_tails() -> tuple:
    X, y = gaussian_classes(800, 8, 3)
    return X / np.sqrt(np.random.default_rng(0).chisquare(3, (len(X), 1)) / 3), y


def categories() -> tuple:
    rng, y = np.random.default_rng(0), np.arange(1000) % 3
    levels = np.where(rng.random((1000, 200)) < 0.1, y[:, None], rng.integers(5, size=(1000, 200)))
    return pd.DataFrame(levels).astype(str), y


def table_of_100(model, X) -> None:
    model.predict_table(X[:100])


def next_of_blank_rows(model, X) -> None:
    model.next_measurement(X[:5].mask(np.ones(X[:5].shape, dtype=bool)))


JOBS = {  # The table, the classifier's settings, and a call to time after the fit.
    "without the nearly empty column": (partial(nearly_empty, False), {}, table_of_100),
    **{
        f"with it, {prior} prior": (partial(nearly_empty, True), {"prior": prior}, table_of_100)
        for prior in ("hierarchical", "conjugate", "independent")
    },
    "800 × 8, heavy tails": (heavy_tails, {"family": "student_t"}, table_of_100),
    "msleep: 83 rows, 19 classes, gaps": (small_classes, {}, table_of_100),
    "1,000 × 200 categories": (categories, {}, next_of_blank_rows),
    "3,000 × 10, 30 classes": (partial(gaussian_classes, 3_000, 10, 30), {}, table_of_100),
    "3,000 × 10, 300 classes": (partial(gaussian_classes, 3_000, 10, 300), {}, table_of_100),
    "10,000 × 10, 2,000 classes": (
        partial(gaussian_classes, 10_000, 10, 2_000),
        {},
        lambda m, X: m.predict_table(X[:5]),
    ),
}


def job(name: str) -> list[str]:
    table, settings, call = JOBS[name]
    X, y = table()
    model = BayesianClassifier(random_state=0, **settings)
    times = seconds(lambda: model.fit(X, y)) + seconds(lambda: call(model, X))
    memory = peak_memory()
    with tempfile.TemporaryDirectory() as folder:
        model.save(path := Path(folder, "model.nc"))
        return [*(f"{s:.1f}" for s in times), f"{memory:,.0f}", f"{path.stat().st_size / 1e6:.2f}", model.diagnose().ok]


if __name__ == "__main__":
    if "--job" in sys.argv:
        warnings.simplefilter("ignore")
        sys.exit(print(json.dumps(job(sys.argv[-1]))))
    names = list(JOBS)[: None if "--limit" in sys.argv else -1]
    lines = [[name, *json.loads(subprocess.check_output([sys.executable, __file__, "--job", name]))] for name in names]
    show(["table", "first fit, s", "the call, s", "peak MB", "file, MB", "diagnostics pass"], lines)
    print(environment())
