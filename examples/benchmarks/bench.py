"""What the benchmarks share: the public data, timing, and Markdown tables."""

import os
import platform
import statistics
import sys
import time
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn import datasets

BUILT_IN = ("iris", "wine", "breast_cancer")


def shared(*parts: str) -> Path:
    """A file among the public data sets and baselines, which are not ours to distribute."""
    if not os.environ.get("BAYESNB_SHARED"):
        sys.exit("Skipped: set BAYESNB_SHARED to the folder that holds data/ and baselines/.")
    return Path(os.environ["BAYESNB_SHARED"], *parts)


def load(name: str) -> tuple[np.ndarray, np.ndarray]:
    """Features, and classes numbered from 0."""
    if name in BUILT_IN:
        return getattr(datasets, f"load_{name}")(return_X_y=True)
    table = pd.read_csv(shared("data", f"{name}.csv"), sep=None, engine="python")
    return table.iloc[:, :-1].to_numpy(float), np.unique(table.iloc[:, -1], return_inverse=True)[1]


def gaussian_classes(rows: int, features: int, classes: int, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Overlapping classes with their own means and correlations, which do not depend on ``rows``."""
    rng = np.random.default_rng(seed)
    means = rng.normal(size=(classes, features)) * 2 / np.sqrt(features)
    roots = np.eye(features) + rng.normal(size=(classes, features, features)) * 0.4 / np.sqrt(features)
    y = rng.permutation(rows) % classes
    X = rng.normal(size=(rows, features))
    for k in range(classes):
        X[y == k] = means[k] + X[y == k] @ roots[k]
    return X, y


def correlation_matrices(posterior) -> np.ndarray:
    """(…, classes, d, d), from the pairs in the posterior group of a model that has one block of measurements."""
    mean = posterior["mean"]
    matrices = np.tile(np.eye(mean.shape[-1]), (*mean.shape[:-1], 1, 1))
    if "correlation" in posterior:
        i, j = np.triu_indices(mean.shape[-1], 1)
        matrices[..., i, j] = matrices[..., j, i] = posterior["correlation"]
    return matrices


def parameters(posterior) -> list[np.ndarray]:
    """The draws of the class weights, means, scales and correlation matrices."""
    named = [posterior[name].to_numpy() for name in ("class_weight", "mean", "scale")]
    return [*named, correlation_matrices(posterior)]


def seconds(work, repeats: int = 1) -> list[float]:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return times


def spread(values: list[float]) -> str:
    """The median, and the range if there is more than one value."""

    def short(value: float) -> str:
        return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"

    median = short(statistics.median(values))
    return median if len(values) == 1 else f"{median} ({short(min(values))}–{short(max(values))})"


def peak_memory() -> float:
    """This process's greatest resident memory so far, in MB. Linux only."""
    return _status("VmHWM")


def memory() -> float:
    """This process's resident memory, in MB. Linux only."""
    return _status("VmRSS")


def _status(field: str) -> float:
    line = next(line for line in Path("/proc/self/status").read_text().splitlines() if line.startswith(field))
    return int(line.split()[1]) / 1000


def show(header: list[str], rows: list[list]) -> None:
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, row)) + " |")
    print(flush=True)


def environment() -> str:
    found = []
    for name in ("numpy", "scipy", "scikit-learn", "jax", "numpyro", "cmdstanpy", "pymc", "nutpie"):
        try:
            found.append(f"{name} {version(name)}")
        except PackageNotFoundError:
            continue
    return f"{os.cpu_count()} {platform.machine()} cores, Python {platform.python_version()}, {', '.join(found)}"
