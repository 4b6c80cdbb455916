"""Plug-in fits and predictions beside scikit-learn's, and posterior prediction beside ``log_prob`` per draw.

``--posterior`` runs only the last.
"""

import statistics
import sys
from functools import partial

import jax
import numpy as np
from bench import environment, gaussian_classes, parameters, peak_memory, seconds, show, spread
from numpyro import distributions as dist
from scipy import sparse
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from sklearn.naive_bayes import GaussianNB, MultinomialNB

from bayesnb import BayesianClassifier, PlugInClassifier
from bayesnb.model import accelerator


def documents(rows: int, words: int, classes: int, length: int = 50) -> tuple[sparse.csr_array, np.ndarray]:
    """Word frequencies that fall as 1 / rank, and a tenth of each document in its class's own order."""
    rng = np.random.default_rng(0)
    y = rng.integers(classes, size=rows)
    word = (words ** rng.random((rows, length), dtype=np.float32)).astype(np.int32) % words
    word[:, : length // 10] = (word[:, : length // 10] + y[:, None] * (words // classes)) % words
    X = sparse.csr_array(
        (np.ones(word.size), word.ravel(), np.arange(0, word.size + 1, length, np.int32)), (rows, words)
    )
    X.sum_duplicates()
    return X, y


def against(name: str, ours, peer, X, y) -> list[list]:
    rows = []
    for job, work in (("fit", lambda model: model.fit(X, y)), ("predict_proba", lambda model: model.predict_proba(X))):
        mine, theirs = (seconds(lambda model=model, work=work: work(model), 3) for model in (ours, peer))
        rows.append(
            [
                f"{name}, {job}",
                spread(mine),
                spread(theirs),
                f"{statistics.median(theirs) / statistics.median(mine):.1f}×",
            ]
        )
    return rows


def plug_in() -> None:
    X, y = gaussian_classes(1_000_000, 20, 5)
    rows = against("full", PlugInClassifier(), QuadraticDiscriminantAnalysis(solver="eigen"), X, y)
    rows += against("diagonal", PlugInClassifier(covariance="diagonal"), GaussianNB(), X, y)
    rows += against("multinomial", PlugInClassifier(smoothing=1), MultinomialNB(), *documents(200_000, 100_000, 20))
    show(["job", "bayesnb, s", "scikit-learn, s", "speed"], rows)


def per_draw(model: BayesianClassifier):
    """What a NumPyro user would write: ``log_prob`` for each draw, compiled, in float64."""
    weight, mean, scale, correlation = map(np.concatenate, parameters(model.idata_.posterior))
    root = scale[..., None] * np.linalg.cholesky(correlation)

    @jax.jit
    def predict(X, *draws):
        def add(total, draw):
            log_density = dist.MultivariateNormal(draw[1], scale_tril=draw[2]).log_prob(X[:, None])
            return total + jax.nn.softmax(log_density + jax.numpy.log(draw[0])), None

        return jax.lax.scan(add, np.zeros((len(X), weight.shape[1])), draws)[0] / len(weight)

    return lambda X: np.asarray(predict(X, weight, mean, root))


def posterior_prediction() -> None:
    square = np.ones((2000, 2000))
    peak, rows = 2 * 2000**3 / min(seconds(lambda: square @ square, 3)), []
    for features, count in ((4, 10_000), (30, 2_000)):
        X, y = gaussian_classes(count, features, 3)
        model = BayesianClassifier(prior="conjugate", random_state=0).fit(X, y)
        with jax.enable_x64(True):
            peer = per_draw(model)
            difference = np.abs(peer(X) - model.predict_proba(X)).max()  # Also compiles, and builds our tables.
            mine, theirs = (
                seconds(lambda model=model, X=X: model.predict_proba(X), 3),
                seconds(lambda peer=peer, X=X: peer(X)),
            )
        best = statistics.median(mine)
        flops = 2 * count * (3 - 1) * 4000 * (features + 1) * (features + 2) / 2 / best  # Odds against one class.
        rates = [spread([count / s for s in times]) for times in (mine, theirs)]
        rows.append([features, *rates, f"{theirs[0] / best:.1f}×", f"{flops / peak:.0%}", f"{difference:.0e}"])
    show(
        ["features", "rows / s", "log_prob, rows / s", "speed", f"of {peak / 1e9:.0f} GFLOP/s", "largest difference"],
        rows,
    )
    print("GPU:", accelerator.gpu() or "none")


def beyond_one_gaussian() -> None:
    """Pooled evidence, and rows of which a tenth of the cells are gaps, against complete rows under the model alone."""
    rows = []
    for features, count in ((4, 10_000), (30, 2_000)):
        X, y = gaussian_classes(count, features, 3)
        gaps = np.where(np.random.default_rng(0).random(X.shape) < 0.1, np.nan, X)[: count // 4]
        model, rates = BayesianClassifier(prior="conjugate", evidence="pooled", random_state=0).fit(X, y), []
        for evidence, new in (("model", X), ("pooled", X), ("model", gaps), ("pooled", gaps)):
            predict = partial(model.set_params(evidence=evidence).predict_proba, new)
            rates.append(spread([len(new) / s for s in seconds(predict, 4)[1:]]))
        rows.append([features, *rates])
    show(["features", "model alone, rows / s", "pooled", "model alone, with gaps", "pooled, with gaps"], rows)


def large_dictionary() -> None:
    """Run first, so that the process's peak memory is this job's."""
    X, y = documents(200_000, 100_000, 20)
    model = BayesianClassifier(random_state=0)
    times = seconds(lambda: model.fit(X, y)) + seconds(lambda: model.predict_interval(X[:1000]))
    show(["Bayesian fit, s", "intervals for 1,000 rows, s", "peak MB"], [[f"{v:.1f}" for v in (*times, peak_memory())]])


if __name__ == "__main__":
    if "--posterior" not in sys.argv:
        large_dictionary()
        plug_in()
    posterior_prediction()
    beyond_one_gaussian()
    print(environment())
