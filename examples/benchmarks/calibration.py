"""Simulation-based calibration: the rank of a prior draw among its own posterior's draws must be uniform.

Centre, spread and family are fixed and there is no floor, because a prior set from the data fails calibration
even with a right sampler. Ranks are judged by ArviZ's simultaneous ECDF bands.
"""

import argparse
import warnings

import numpy as np
from arviz_stats.ecdf_utils import ecdf_pit
from bench import environment, show

from bayesnb import BayesianClassifier, Conjugate, Hierarchical, Independent
from bayesnb.bayesian.exchange.prior_draws import draw_prior
from bayesnb.bayesian.prior_interface import Shape
from bayesnb.estimator.classifier import fitted

FIXED = {"centre": 0, "spread": 1, "floor": 0}
MODELS = {
    "independent": (Independent(**FIXED), "gaussian"),
    "hierarchical": (Hierarchical(**FIXED), "gaussian"),
    "conjugate": (Conjugate(**FIXED), "gaussian"),
    "hierarchical, Student-t": (Hierarchical(**FIXED), "student_t"),
}
CLASSES, COLUMNS, ROWS = 2, 2, 10


def quantities(density, class_weight: np.ndarray) -> dict[str, np.ndarray]:
    """For each draw. The determinant is a function of many parameters, and so shows errors that none shows alone."""
    correlation, scale = density.correlation[..., 1, 0], density.scale
    values = {
        "class weight": class_weight[:, 0],
        "mean": density.mean[:, 0, 0],
        "scale": scale[:, 1, 1],
        "correlation": correlation[:, 0],
        "determinant": np.sum(np.log(1 - correlation**2) + 2 * np.log(scale).sum(axis=-1), axis=1),
    }
    return values if density.degrees_of_freedom is None else values | {"tails": density.degrees_of_freedom[:, 0]}


def ranks(prior, family: str, simulations: int, **settings) -> dict[str, np.ndarray]:
    """Each quantity's rank in each simulation, spread evenly over (0, 1)."""
    rng, found = np.random.default_rng(0), []
    units = np.zeros(COLUMNS), np.ones(COLUMNS)
    while len(found) < simulations:
        truth = draw_prior(prior, (0, 1), units, Shape(CLASSES, 1, COLUMNS, False, family == "student_t"), 1, rng)
        class_weight = rng.dirichlet(np.ones(CLASSES))
        y = rng.choice(CLASSES, ROWS, p=class_weight)
        if len(set(y)) < CLASSES:  # Selecting on the data alone leaves the posterior as it is.
            continue
        model = BayesianClassifier(prior=prior, family=family, random_state=len(found), **settings)
        with warnings.catch_warnings(action="ignore"):  # So few draws fail the diagnostics.
            predictor = fitted(model.fit(truth.simulate(y, np.zeros(ROWS, int), rng), y)).stated()
        true, drawn = quantities(truth, class_weight[None]), quantities(*predictor.densities, predictor.class_weight.T)
        found.append({name: (np.sum(drawn[name] < true[name]) + rng.random()) / (predictor.draws + 1) for name in true})
    return {name: np.array([one[name] for one in found]) for name in found[0]}


def not_uniform(ranked: dict[str, np.ndarray], level: float = 0.99) -> list[str]:
    """The quantities whose ECDF leaves ArviZ's band, which holds a uniform sample with probability ``level``."""
    failed = []
    for name, values in ranked.items():
        _, ecdf, lower, upper = ecdf_pit(values, level, 1000)
        failed += [name] if np.any((ecdf < lower) | (ecdf > upper)) else []
    return failed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--simulations", type=int, default=200)
    simulations, rows = parser.parse_args().simulations, []
    for name, (prior, family) in MODELS.items():
        ranked = ranks(prior, family, simulations, chains=1, warmup=100, draws=125)
        rows.append([name, simulations, len(ranked), ", ".join(not_uniform(ranked)) or "none"])
    show(["model", "simulations", "quantities", "outside the 99% band"], rows)
    print(environment())


if __name__ == "__main__":
    main()
