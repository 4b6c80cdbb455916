"""The processor time of R-hat and both effective sample sizes, for 4 chains of 1,000 draws, beside arviz_stats'."""

import time

import numpy as np
from arviz_stats.base import array_stats
from bench import environment, show
from scipy.signal import lfilter

from bayesnb.bayesian.convergence import summarised


def library(draws: np.ndarray) -> tuple:
    return array_stats.rhat(draws), array_stats.ess(draws), array_stats.ess(draws, method="tail", prob=(0.05, 0.95))


if __name__ == "__main__":
    pieces, rows = lfilter([1], [1, -0.3], np.random.default_rng(0).normal(size=(16, 32, 4, 1000))), []
    for name, measure in {"bayesnb": summarised, "arviz_stats": library}.items():
        start = time.process_time()
        for piece in pieces:
            measure(piece)
        rows.append([name, f"{(time.process_time() - start) / (16 * 32) * 1000:.2f}"])
    show(["", "ms for each parameter"], rows)
    print(environment())
