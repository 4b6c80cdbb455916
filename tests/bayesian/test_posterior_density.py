"""The density that NUTS samples, against the models written out in SciPy, with Jacobians by autodiff."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpyro import distributions as dist
from scipy import stats
from scipy.special import multigammaln

from bayesnb import BayesianClassifier, Conjugate, Hierarchical, Independent, Jeffreys
from bayesnb.bayesian import chains
from bayesnb.bayesian.nuts.whitened import Whitened


class Captured(Exception):
    pass


@pytest.fixture
def target_of(monkeypatch):
    """The target that a fit would sample, in float64."""

    def stop(block, *_):
        raise Captured(block.prior.target(chains.data_of(block)))

    def capture(X, y, weights=None, **settings):
        with pytest.raises(Captured) as caught:
            BayesianClassifier(**settings).fit(X, y, weights)
        return caught.value.args[0]

    monkeypatch.setattr(chains, "sample", stop)
    with jax.enable_x64(True):
        yield capture


def variables(target, position):
    """The free numbers of the model, by name. Each covariance is log scales and a correlation's lower triangle."""
    free = {}
    for name, value in target.values(position).items():
        if name.startswith(("_", "log_prior.", "class_df", "class_scatter")):
            continue
        if name.endswith("covariance"):
            scale = jnp.sqrt(jnp.diagonal(value, axis1=-2, axis2=-1))
            below = np.tril_indices(scale.shape[-1], -1)
            free[f"{name}.scale"] = scale
            free[f"{name}.correlation"] = (value / scale[..., None] / scale[..., None, :])[..., *below]
        elif name == "row_weight":
            free[name] = value[np.asarray(target.data.rows.frequency) > 0]
        else:
            free[name] = value[:-1] if name in ("class_weight", "log_size") else value
    return free


def coordinates_of(target, wanted):
    shapes = target.layout.shapes
    names = np.repeat(list(shapes), [int(np.prod(shape)) for shape in shapes.values()])
    return np.flatnonzero(names == wanted)


def implied_log_densities(target, seed):
    """Three points of the model's space, and the density there that the target's own density implies.

    Extra coordinates, which the variables do not determine, are integrated out. Given the variables they are
    meant to be normal, so Laplace's method along them is exact; if they are not, the comparison fails.
    """
    extra = coordinates_of(target, "lkj.scale")
    if "row_weight" in target.layout.shapes:
        extra = np.r_[extra, coordinates_of(target, "row_weight")[np.ravel(target.data.rows.frequency == 0)]]

    def completed(position):
        return jnp.concatenate([*(v.ravel() for v in variables(target, position).values()), position[extra]])

    @jax.jit
    def measure(position):
        return (
            variables(target, position),
            completed(position),
            jax.jacrev(completed)(position),
            target.log_density(position),
        )

    def density_at(goal, position):
        for _ in range(30):  # Newton's method inverts the map.
            _, here, jacobian, density = measure(position)
            if np.abs(goal - here).max() < 1e-12:
                return density - np.linalg.slogdet(jacobian)[1]
            position = position + np.linalg.solve(jacobian, goal - here)
        raise AssertionError("the coordinates could not be inverted")

    for position in np.random.default_rng(seed).normal(size=(3, target.size)) * 0.7:
        free, point, _, _ = measure(position)
        density = centre = density_at(point, position)
        for step in 0.3 * np.eye(len(point))[len(point) - len(extra) :]:
            up, down = density_at(point + step, position), density_at(point - step, position)
            slope, curvature = (up - down) / 0.6, (2 * centre - up - down) / 0.09
            density += slope**2 / (2 * curvature) - np.log(curvature) / 2
        yield jax.tree.map(np.asarray, free), float(density)


def matrices(free, name):
    """Scales and correlations (G, B, b, b), and each group's d × d covariance."""
    scale = free[f"{name}.scale"]
    b = scale.shape[-1]
    correlation = np.zeros((*scale.shape, b))
    correlation[..., *np.tril_indices(b, -1)] = free[f"{name}.correlation"]
    correlation += correlation.mT + np.eye(b)
    return scale, correlation, correlation * scale[..., None] * scale[..., None, :]


def lkj_prior(free, name, concentration, median, sd):
    scale, correlation, _ = matrices(free, name)
    density, b = stats.lognorm(sd, scale=median).logpdf(scale).sum(), scale.shape[-1]
    if b > 1:  # NumPyro's density is that of the Cholesky factor.
        root = np.linalg.cholesky(correlation)
        density += dist.LKJCholesky(b, concentration).log_prob(root).sum()
        density -= np.sum(np.arange(b)[::-1] * np.log(np.diagonal(root, axis1=-2, axis2=-1)))
    return density


def on_scales_and_correlations(free, name):
    scale = free[f"{name}.scale"]
    return scale.shape[-1] * np.log(scale).sum()


def written_out(prior, free, X, y, weights, tied):
    classes, d = y.max() + 1, X.shape[1]
    mean, b = free["mean"].reshape(classes, d), free["mean"].shape[-1]
    class_weight = np.r_[free["class_weight"], 1 - free["class_weight"].sum()]
    density = stats.dirichlet(np.full(classes, prior.class_concentration)).logpdf(class_weight)
    density += weights @ np.log(class_weight)[y]
    df = np.full(classes, np.inf)
    if "tail" in free:
        density += stats.multivariate_normal(np.full(classes, np.log(7)), 1 + np.eye(classes) / 4).logpdf(free["tail"])
        df = 1 + np.exp(free["tail"])

    own = "covariance" if "covariance.scale" in free else "shared_covariance"
    blocks = np.broadcast_to(matrices(free, own)[2], (classes, d // b, b, b))
    distinct = matrices(free, own)[2].reshape(-1, b, b)
    if isinstance(prior, Independent):
        density += stats.norm(0, prior.mean_sd).logpdf(mean).sum() + lkj_prior(
            free, own, prior.concentration, 1, prior.scale_sd
        )
    elif isinstance(prior, Conjugate):
        wishart = stats.invwishart(b + 1 + prior.covariance_rows, prior.covariance_rows * np.eye(b))
        density += sum(map(wishart.logpdf, distinct)) + on_scales_and_correlations(free, own)
        pairs = zip(mean.reshape(-1, b), blocks.reshape(-1, b, b), strict=True)
        density += sum(stats.multivariate_normal(cov=c / prior.mean_rows).logpdf(m) for m, c in pairs)
    elif isinstance(prior, Jeffreys):
        density += -(b + 1) / 2 * np.linalg.slogdet(distinct)[1].sum() + on_scales_and_correlations(free, own)
    else:
        density += stats.lognorm(prior.doubt, scale=prior.mean_sd).logpdf(free["mean_sd"])
        if prior.separation:
            density += stats.lognorm(prior.doubt, scale=prior.separation).logpdf(free["separation"])
        for j, shared in enumerate(matrices(free, "shared_covariance")[2][0]):
            between = free["mean_sd"] ** 2 * np.eye(b) + free.get("separation", 0) ** 2 * shared
            density += stats.multivariate_normal(cov=between).logpdf(free["mean"][:, j]).sum()
        if b > 1:
            density += stats.lognorm(1.5 * prior.doubt, scale=prior.concentration * b).logpdf(
                free["concentration"] - 0.5
            )
        eta = free.get("concentration", 1.0)
        density += lkj_prior(free, "shared_covariance", eta, prior.scale, 0.7 * prior.doubt)
        if not tied:
            density += stats.lognorm(1.5 * prior.doubt, scale=prior.pooling * (b + 1)).logpdf(free["pooling"])
            log_size = np.r_[free["log_size"], -free["log_size"].sum()] if "tail" in free else np.zeros(classes)
            density -= (classes + 2) / 2 * np.log1p(log_size @ log_size / (3 * prior.size_sd**2))
            nu = b + 1 + free["pooling"]
            scatters = nu * np.exp(log_size)[:, None, None, None] * matrices(free, "shared_covariance")[2]
            if own == "shared_covariance":
                return density + integrated(free, X - mean[y], y, weights, nu, scatters, df)
            pairs = zip(scatters.reshape(-1, b, b), distinct, strict=True)
            density += sum(stats.invwishart(nu, s).logpdf(c) for s, c in pairs) + on_scales_and_correlations(free, own)

    for row, k, weight in zip(X, y, weights, strict=True):
        seen, covariance = ~np.isnan(row), blocks[k, 0] if b == d else np.diag(blocks[k].ravel())
        if seen.any():
            density += weight * stats.multivariate_t(mean[k, seen], covariance[np.ix_(seen, seen)], df[k]).logpdf(
                row[seen]
            )
    return density


def integrated(free, residual, y, weights, nu, scatters, df):
    """Rows around known means, with inverse-Wishart covariances integrated out: a matrix-variate t."""
    density, b, w = 0.0, scatters.shape[-1], np.ones(len(y))
    if "row_weight" in free:
        w[np.argsort(y, kind="stable")] = free["row_weight"]
        # Each of a row's f copies has its own weight. Their sum is Gamma, and their shares of it are Dirichlet.
        half, a = residual.shape[1] / 2, df[y] / 2
        density += stats.gamma(weights * a, scale=1 / (weights * a)).logpdf(w).sum() + half * weights @ np.log(w)
        moment = weights * multigammaln(a + half, 1) - multigammaln(weights * (a + half), 1)
        density += np.sum(moment - weights * multigammaln(a, 1) + multigammaln(weights * a, 1))
    for k, j in np.ndindex(scatters.shape[:2]):
        cells = residual[:, j * b : (j + 1) * b]
        rows = (y == k) & ~np.isnan(cells).any(axis=1)
        n, after = weights[rows].sum(), scatters[k, j] + (cells[rows].T * (w * weights)[rows]) @ cells[rows]
        density += multigammaln((nu + n) / 2, b) - multigammaln(nu / 2, b)
        density += nu / 2 * np.linalg.slogdet(scatters[k, j])[1] - (nu + n) / 2 * np.linalg.slogdet(after)[1]
    return density


UNITS = {"centre": 0, "spread": 1, "floor": 0}
INDEPENDENT, HIERARCHICAL = Independent(**UNITS), Hierarchical(**UNITS)


def largest_disagreement(target_of, gaussian_classes, prior, form, family, gaps):
    X, y = gaussian_classes(30, 3, gaps=gaps)
    weights = 1 + np.arange(30.0) % 2
    target = target_of(X, y, weights, prior=prior, covariance=form, family=family)
    points = implied_log_densities(target, seed=0)
    return np.ptp([density - written_out(prior, free, X, y, weights, form == "tied") for free, density in points])


@pytest.mark.parametrize(
    ("prior", "form", "family", "gaps"),
    [
        (INDEPENDENT, "full", "gaussian", 0),
        pytest.param(INDEPENDENT, "tied", "gaussian", 0.2, marks=pytest.mark.slow),
        pytest.param(INDEPENDENT, "diagonal", "student_t", 0.2, marks=pytest.mark.slow),
        pytest.param(Hierarchical(**UNITS, separation=None), "full", "gaussian", 0, marks=pytest.mark.slow),
        (HIERARCHICAL, "full", "student_t", 0),
        pytest.param(HIERARCHICAL, "full", "student_t", 0.2, marks=pytest.mark.slow),
        pytest.param(HIERARCHICAL, "tied", "gaussian", 0, marks=pytest.mark.slow),
        pytest.param(HIERARCHICAL, "diagonal", "gaussian", 0.2, marks=pytest.mark.slow),
        pytest.param(HIERARCHICAL, "diagonal", "student_t", 0, marks=pytest.mark.slow),
        pytest.param(Conjugate(**UNITS), "full", "gaussian", 0.2, marks=pytest.mark.slow),
        pytest.param(Jeffreys(**UNITS), "tied", "student_t", 0, marks=pytest.mark.slow),
    ],
    ids=lambda value: getattr(value, "name", value),
)
def test_differs_from_the_written_model_by_a_constant(target_of, gaussian_classes, prior, form, family, gaps):
    assert largest_disagreement(target_of, gaussian_classes, prior, form, family, gaps) < 1e-7


def test_a_wrong_jacobian_would_show(target_of, gaussian_classes, monkeypatch):
    right = Whitened.log_density
    monkeypatch.setattr(
        Whitened, "log_density", lambda self, u: right(self, u) + jnp.log(self.values(u)["covariance"]).sum() / 2
    )
    assert largest_disagreement(target_of, gaussian_classes, INDEPENDENT, "diagonal", "gaussian", 0) > 0.1


def test_the_ridge_between_the_two_terms_of_the_means_prior_is_straight(target_of, gaussian_classes):
    """Many means fix the terms' sum but neither term. Where that ridge bends, NUTS diverges."""
    target = target_of(*gaussian_classes(12_000, 2, classes=120), family="gaussian")
    along = np.zeros(target.size)
    along[coordinates_of(target, "separation")] = 1.0
    density = jax.jit(target.log_density)
    assert np.ptp([density(distance * along) for distance in (-8, 0, 8)]) < 15
