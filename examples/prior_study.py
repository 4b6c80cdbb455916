"""How much does the prior matter as the training rows grow? Three priors and a model of our own, on five wine assays.

    python examples/prior_study.py [DIRECTORY]

Writes the held-out log loss as a table (CSV) and a figure (PDF and PNG). The wine data ship with scikit-learn.
"""

import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator
from numpyro.infer import MCMC, NUTS
from sklearn.datasets import load_wine
from sklearn.metrics import log_loss

from bayesnb import BayesianClassifier

SIZES, SPLITS = (8, 16, 32), 3  # Training rows a class. A paper would take more splits.
PRIORS = {"Jeffreys": "jeffreys", "Conjugate": "conjugate", "Hierarchical": "hierarchical"}
OURS = "Shared correlation"


def shared_correlation(X, y, used, centre, spread):
    """Each class has its own means and scales, and all have one correlation matrix. Sites are in the table's units."""
    shape = (3, X.shape[1])
    weight = numpyro.sample("class_weight", dist.Dirichlet(jnp.ones(3)))
    mean = numpyro.deterministic("mean", centre + spread * numpyro.sample("shift", dist.Normal().expand(shape)))
    scale = numpyro.deterministic("scale", spread * numpyro.sample("size", dist.LogNormal(-0.3, 0.3).expand(shape)))
    root = numpyro.sample("root", dist.LKJCholesky(X.shape[1], 2.0))
    numpyro.deterministic("correlation", root @ root.T)
    z = (X - mean[y]) / scale[y]
    log_joint = dist.MultivariateNormal(scale_tril=root).log_prob(z) + jnp.log(weight[y] / scale[y].prod(axis=1))
    numpyro.factor("rows", used @ log_joint)  # Masking the other rows keeps one shape, so this compiles once.


X, y = load_wine(return_X_y=True, as_frame=True)
X, y = X[["alcohol", "malic_acid", "flavanoids", "hue", "proline"]], y.to_numpy()
mcmc = MCMC(NUTS(shared_correlation), num_warmup=200, num_samples=400, progress_bar=False, jit_model_args=True)

records = []
for split in range(SPLITS):
    rank = pd.Series(np.random.default_rng(split).random(len(y))).groupby(y).rank().to_numpy()
    test = rank > max(SIZES)
    for size in SIZES:
        train, models = rank <= size, {}
        for name, prior in PRIORS.items():
            model = BayesianClassifier(family="gaussian", prior=prior, evidence="model", draws=500, random_state=split)
            models[name] = model.fit(X[train], y[train])
        mcmc.run(jax.random.key(split), X.to_numpy(), y, train * 1.0, X[train].mean().values, X[train].std().values)
        models[OURS] = models["Conjugate"].with_draws(mcmc.get_samples())
        records += [(name, size, log_loss(y[test], each.predict_proba(X[test]))) for name, each in models.items()]

losses = pd.DataFrame(records, columns=["model", "rows a class", "log loss"])
table = losses.groupby(["model", "rows a class"], sort=False)["log loss"].agg(["mean", "sem"])

figure = Figure(figsize=(3.5, 2.7), layout="constrained")  # One column of a journal's page.
axes = figure.subplots()
styles = zip(models, ["#777777", "#E69F00", "#0072B2", "#009E73"], "^sod", strict=True)
for place, (name, colour, marker) in enumerate(styles):
    curve = table.loc[name]
    sizes = curve.index * 1.03 ** (place - 1.5)  # Side by side, so that the bars do not hide each other.
    axes.errorbar(sizes, curve["mean"], curve["sem"], label=name, color=colour, marker=marker, ms=4, lw=1.2)
axes.set(xscale="log", ylim=(0, None), xlabel="Training rows in each class", ylabel="Held-out log loss (nats)")
axes.xaxis.set(ticks=SIZES, minor_locator=NullLocator(), major_formatter="{x:g}")
axes.spines[["top", "right"]].set_visible(False)
axes.legend(frameon=False, fontsize=8)

folder = Path(sys.argv[1] if len(sys.argv) > 1 else "prior-study")
folder.mkdir(parents=True, exist_ok=True)
table.to_csv(folder / "log_loss.csv")
for suffix in ("pdf", "png"):
    figure.savefig(folder / f"log_loss.{suffix}", dpi=300)
shown = table.apply(lambda row: f"{row['mean']:.3f} ± {row['sem']:.3f}", axis=1).unstack(sort=False)
print(f"Held-out log loss: mean ± standard error over {SPLITS} splits", shown.to_string(), sep="\n\n")
