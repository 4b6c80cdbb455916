"""Wide tables: time, memory, accuracy and file size, each job in a process of its own.

With ``--release``, the checkout that BAYESNB_RELEASE names runs the jobs that it can too, which takes ten minutes.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
from bench import environment, gaussian_classes, peak_memory, show
from scipy.special import expit

JOBS = [  # Rows, columns, classes, settings, and whether the release can.
    (20_000, 100, 10, {}, True),
    (20, 200, 2, {}, False),
    (500, 20, 50, {}, False),
    (200, 2_000, 3, {}, False),
    (200, 20_000, 3, {}, False),
    (2_000, 70, 3, {"prior": "conjugate"}, True),
    (600, 30, 3, {}, True),
]


def factor_classes(rows: int, columns: int, classes: int) -> tuple[np.ndarray, np.ndarray]:
    """Five factors that all classes share, and means that differ in fifty columns."""
    rng, y = np.random.default_rng(0), np.arange(rows) % classes
    X = rng.normal(size=(rows, columns))
    X += rng.normal(size=(rows, 5)) @ rng.normal(size=(5, columns))
    X[:, :50] += rng.normal(size=(classes, 50))[y]
    return X, y


def job(rows: int, columns: int, classes: int, settings: dict) -> list[str]:
    from bayesnb import BayesianClassifier

    X, y = (gaussian_classes if columns < 1000 else factor_classes)(rows + 200, columns, classes)
    start = time.perf_counter()
    model = BayesianClassifier(random_state=0, **settings).fit(X[:rows], y[:rows])
    seconds, memory = time.perf_counter() - start, peak_memory()
    accuracy = model.score(X[rows:], y[rows:])
    with tempfile.TemporaryDirectory() as folder:
        model.save(path := Path(folder, "model.nc"))
        return [f"{seconds:.1f}", f"{memory:,.0f}", f"{accuracy:.3f}", f"{path.stat().st_size / 1e6:,.0f}"]


def coverage(rows: int, columns: int, seed: int) -> float:
    """Of the model's 90% intervals, for two classes that share three factors and are three noise sds apart."""
    from bayesnb import BayesianClassifier

    rng, y = np.random.default_rng(seed), np.arange(rows + 200) % 2
    loading, noise = rng.normal(size=(3, columns)), rng.uniform(0.5, 2, columns)
    shift = rng.normal(size=columns) * noise * 3 / np.sqrt(columns)
    X = (y[:, None] - 0.5) * shift + rng.normal(size=(len(y), 3)) @ loading + noise * rng.normal(size=(len(y), columns))
    true = expit(X[rows:] @ np.linalg.solve(loading.T @ loading + np.diag(noise**2), shift))
    model = BayesianClassifier(evidence="model", draws=100, random_state=0).fit(X[:rows], y[:rows])
    lower, upper = model.predict_interval(X[rows:])[:, 1].T
    return float(np.mean((lower <= true) & (true <= upper)))


def apart(arguments: list, **variables: str) -> list[str]:
    command = [sys.executable, __file__, "--job", json.dumps(arguments)]
    return json.loads(subprocess.run(command, env=os.environ | variables, stdout=subprocess.PIPE, check=True).stdout)


if __name__ == "__main__":
    if "--job" in sys.argv:
        warnings.simplefilter("ignore")
        sys.exit(print(json.dumps(job(*json.loads(sys.argv[-1])))))
    shapes = [(3_000, 100), (600, 100), (400, 400), (400, 2_000)]
    covered = [[*shape, f"{np.mean([coverage(*shape, seed) for seed in range(3)]):.0%}"] for shape in shapes]
    show(["rows", "columns", "true probabilities in their 90% intervals"], covered)
    lines = []
    for *arguments, released in JOBS:
        name = "{:,} rows, {:,} columns, {} classes".format(*arguments) + "".join(
            f", {v}" for v in arguments[3].values()
        )
        lines.append([name, *apart(arguments)])
        if released and "--release" in sys.argv:
            lines.append(["the same, earlier release", *apart(arguments, PYTHONPATH=os.environ["BAYESNB_RELEASE"])])
    show(["table", "fit, s", "peak MB", "accuracy", "file, MB"], lines)
    print(environment())
