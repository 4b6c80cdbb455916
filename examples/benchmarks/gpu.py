"""Prediction and sampling on a GPU, beside ``log_prob`` on the same card and the same jobs on the machine's cores."""

import statistics
import sys
import warnings

import jax
import numpy as np
from bench import environment, load, seconds, show, spread
from throughput import per_draw

from bayesnb import BayesianClassifier
from bayesnb.model import accelerator


def prediction(rows: int = 1_000_000) -> None:
    """Two classes, 30 features and 4,000 draws. Times run from a NumPy array to a NumPy array."""
    X, y = load("breast_cancer")
    model = BayesianClassifier(prior="conjugate", random_state=0, device="cpu").fit(X, y)
    X = X[np.random.default_rng(0).integers(len(X), size=rows)]
    some, table = X[: rows // 10], []
    exact = model.predict_proba(some)
    with jax.enable_x64(True):
        for name, predict, data in (
            ("bayesnb, GPU", lambda X: model.set_params(device="gpu").predict_proba(X), X),
            ("bayesnb, CPU", lambda X: model.set_params(device="cpu").predict_proba(X), some),
            ("log_prob, GPU", per_draw(model), some),
        ):
            (first,) = seconds(lambda predict=predict, data=data: predict(data))
            rates = [len(data) / s for s in seconds(lambda predict=predict, data=data: predict(data), 3)]
            table.append([name, spread(rates), f"{first:.1f}", f"{np.abs(predict(some) - exact).max():.0e}"])
    show(["prediction", "rows / s", "first call, s", "largest difference from the CPU"], table)


def sampling(name: str, prior: str, chains: int) -> list[list]:
    """Times cover all of ``fit``, diagnostics included."""
    (X, y), rows = load(name), []
    for device in ("gpu", "cpu"):
        model = BayesianClassifier(prior=prior, chains=chains, device=device, random_state=0)
        first, *later = seconds(lambda model=model: model.fit(X, y), 3)
        diagnosis = model.diagnose()
        rate = diagnosis.ess_bulk / statistics.median(later)
        rows.append([name, prior, chains, device, f"{first:.1f}", spread(later), f"{rate:,.0f}", diagnosis.ok])
    return rows


if __name__ == "__main__":
    if accelerator.gpu() is None:
        print("Skipped: JAX finds no GPU.")
        sys.exit()
    warnings.simplefilter("ignore")
    prediction()
    jobs = [("breast_cancer", "independent", 64), ("breast_cancer", "independent", 4)]
    header = ["set", "prior", "chains", "device", "first fit, s", "compiled, s", "ESS / s", "diagnostics pass"]
    show(header, [row for job in jobs for row in sampling(*job)])
    print(accelerator.gpu().device_kind, environment())
