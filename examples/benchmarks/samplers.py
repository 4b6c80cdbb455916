"""One timed fit of the independent prior by one sampler, in a process of its own: samplers.py SAMPLER SET.

Prints seconds and the smallest bulk ESS over class weights, means, scales and correlations, as JSON.
"""

import json
import shutil
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
from bench import load, parameters, shared


def smallest_ess(class_weight, mean, scale, correlation) -> float:
    from arviz_stats.base import array_stats  # After the sampler, whose own import of NumPyro it would disturb.

    below = np.tril_indices(mean.shape[-1], -1)
    parts = [class_weight, mean, scale, correlation[..., *below]]
    free = np.concatenate([part.reshape(*part.shape[:2], -1) for part in parts], axis=-1)
    return float(array_stats.ess(np.moveaxis(free, -1, 0)).min())


def effort(X: np.ndarray) -> tuple[int, int]:
    """The peers' warm-up and draws, on two chains. On wide data they take minutes, so both are cut in proportion."""
    return (500, 1000) if X.shape[1] < 20 else (150, 300)


def statistics(X: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, ...]:
    rows = [((X - X.mean(axis=0)) / X.std(axis=0))[y == k] for k in np.unique(y)]
    roots = [np.linalg.cholesky(len(r) * np.cov(r.T, ddof=0)) for r in rows]
    return np.bincount(y).astype(float), np.array([r.mean(axis=0) for r in rows]), np.array(roots)


def ours(X, y, prior: str = "independent", fits: int = 4):
    """The first fit compiles. Its time, like the others', covers all of ``fit``, diagnostics too."""
    from bayesnb import BayesianClassifier

    for seed in range(fits):
        start = time.perf_counter()
        model = BayesianClassifier(prior=prior, random_state=seed).fit(X, y)
        seconds, posterior = time.perf_counter() - start, model.idata_.posterior
        yield seconds, parameters(posterior)


def default(X, y):
    return ours(X, y, "hierarchical", fits=2)


def baseline(X, y):
    """Its time includes compilation, which it repeats on every fit."""
    sys.path.insert(0, str(shared("baselines")))
    import textbook_numpyro

    start, (warmup, draws) = time.perf_counter(), effort(X)
    result = textbook_numpyro.fit(X, y, warmup=warmup, draws=draws)
    yield time.perf_counter() - start, list(result.values())


def stan(X, y):
    """Compilation is left out, and so is reading the draws."""
    from cmdstanpy import CmdStanModel

    folder = Path(tempfile.gettempdir(), "bayesnb-stan")
    if not folder.exists():
        folder.mkdir()
        shutil.copy(Path(__file__).with_name("independent.stan"), folder)
    model = CmdStanModel(stan_file=folder / "independent.stan", stanc_options={"O1": True})
    (n, centre, root), (warmup, draws) = statistics(X, y), effort(X)
    data = {"K": len(n), "d": X.shape[1], "n": n, "centre": centre, "scatter_root": root}
    for seed in range(3 if X.shape[1] < 20 else 1):
        start = time.perf_counter()
        fit = model.sample(
            data,
            chains=2,
            parallel_chains=2,
            seed=seed,
            inits=0.1,
            iter_warmup=warmup,
            iter_sampling=draws,
            show_progress=False,
        )
        seconds = time.perf_counter() - start
        *others, root = (
            (values := fit.stan_variable(name)).reshape(2, draws, *values.shape[1:])
            for name in ("class_weight", "mu", "sigma", "root")
        )
        yield seconds, [*others, root @ root.mT]


def pymc(X, y):
    """With nutpie and sufficient statistics. Compilation is left out."""
    import nutpie
    import pymc as pm
    import pytensor.tensor as pt

    (n, centre, root), (warmup, draws), d = statistics(X, y), effort(X), X.shape[1]
    with pm.Model() as model:
        pm.Potential("labels", n @ pt.log(pm.Dirichlet("class_weight", np.ones(len(n)))))
        mean = pm.Normal("mean", 0, 2.5, shape=centre.shape)
        for k in range(len(n)):
            packed = pm.LKJCholeskyCov(
                f"root_{k}", n=d, eta=2, sd_dist=pm.LogNormal.dist(0, 1, shape=d), compute_corr=False
            )
            lower = pm.expand_packed_triangular(d, packed)
            deviations = pt.concatenate([root[k], np.sqrt(n[k]) * (mean[k] - centre[k])[:, None]], axis=1)
            distance = pt.sum(pt.linalg.solve_triangular(lower, deviations, lower=True) ** 2)
            pm.Potential(f"rows_{k}", -n[k] * pt.log(pt.diag(lower)).sum() - distance / 2)
    compiled = nutpie.compile_pymc_model(model)
    start = time.perf_counter()
    posterior = nutpie.sample(compiled, chains=2, tune=warmup, draws=draws, seed=0, progress_bar=False).posterior
    seconds, lower = time.perf_counter() - start, np.zeros((2, draws, len(n), d, d))
    lower[..., *np.tril_indices(d)] = np.stack([posterior[f"root_{k}"] for k in range(len(n))], axis=2)
    scale = np.linalg.norm(lower, axis=-1)
    lower /= scale[..., None]
    yield seconds, [posterior["class_weight"].to_numpy(), posterior["mean"].to_numpy(), scale, lower @ lower.mT]


SAMPLERS = {sampler.__name__: sampler for sampler in (ours, default, baseline, stan, pymc)}

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    fits = [(seconds, smallest_ess(*draws)) for seconds, draws in SAMPLERS[sys.argv[1]](*load(sys.argv[2]))]
    print(json.dumps(fits))
