"""The density that NUTS samples, against each prior's own program and the models written out in SciPy, with Jacobians
by autodiff."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.test_util import check_grads
from numpy.testing import assert_allclose
from numpyro import distributions as dist
from numpyro import handlers
from numpyro.infer.util import log_density
from scipy import special, stats
from scipy.linalg import block_diag

from bayesnb import BayesianClassifier, Conjugate, Hierarchical, Independent, Jeffreys
from bayesnb.bayesian.model import block_model
from bayesnb.bayesian.nuts import chains
from bayesnb.bayesian.nuts.densities import log_gamma
from bayesnb.bayesian.nuts.matrices import applied_to_many, deviance, log_det, strictly_lower, weighted_gram
from bayesnb.bayesian.nuts.target import Reparameterised
from bayesnb.bayesian.priors import PRIORS

briefly = partial(jax.jit, compiler_options={"xla_backend_optimization_level": 0})  # For what is called a few times.


class Captured(Exception):
    pass


@pytest.fixture
def target_of(monkeypatch):
    """The target that a fit would sample, in float64."""

    def stop(block, *_):
        raise Captured(chains.target_of(block))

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
    for name, value in target.evaluate(position)[1].items():
        if name == "_gaps":
            free["gaps"] = value.T[target.data.rows.gaps.real.T]
        if name == "_row_weight":
            free["row_weight"] = value[np.asarray(target.data.rows.frequency) > 0]
        if name.startswith(("_", "log_prior.", "class_df", "class_scatter")):
            continue
        if name.endswith("covariance"):
            scale = jnp.sqrt(jnp.diagonal(value, axis1=-2, axis2=-1))
            below = np.tril_indices(scale.shape[-1], -1)
            free[f"{name}.scale"] = scale
            free[f"{name}.correlation"] = (value / scale[..., None] / scale[..., None, :])[..., *below]
        else:
            free[name] = value[:-1] if name == "log_size" else value
    return free


def coordinates_of(target, wanted):
    shapes = target.shapes.all
    names = np.repeat(list(shapes), [int(np.prod(shape)) for shape in shapes.values()])
    return np.flatnonzero(names == wanted)


def implied_log_densities(target, seed):
    """Three points of the model's space, and the density there that the target's own density implies.

    Extra coordinates, which the variables do not determine, are integrated out. Given the variables they are
    meant to be normal, so Laplace's method along them is exact; if they are not, the comparison fails.
    """
    extra = coordinates_of(target, "lkj.scale")
    if "row_weight" in target.shapes.all:
        extra = np.r_[extra, coordinates_of(target, "row_weight")[np.ravel(target.data.rows.frequency == 0)]]
    if "gaps" in target.shapes.all:
        extra = np.r_[extra, coordinates_of(target, "gaps")[~target.data.rows.gaps.real.ravel()]]

    def completed(position):
        return jnp.concatenate([*(v.ravel() for v in variables(target, position).values()), position[extra]])

    @briefly
    def measure(position):
        return (
            variables(target, position),
            completed(position),
            jax.jacrev(completed)(position),
            *target.evaluate(position),
        )

    def density_at(goal, position):
        for _ in range(30):  # Newton's method inverts the map.
            _, here, jacobian, density, _ = measure(position)
            if np.abs(goal - here).max() < 1e-12:
                return density - np.linalg.slogdet(jacobian)[1]
            position = position + np.linalg.solve(jacobian, goal - here)
        raise AssertionError("the coordinates could not be inverted")

    for position in np.random.default_rng(seed).normal(size=(3, target.size)) * 0.7:
        free, point, _, _, values = measure(position)
        density = centre = density_at(point, position)
        for step in 0.3 * np.eye(len(point))[len(point) - len(extra) :]:
            up, down = density_at(point + step, position), density_at(point - step, position)
            slope, curvature = (up - down) / 0.6, (2 * centre - up - down) / 0.09
            density += slope**2 / (2 * curvature) - np.log(curvature) / 2
        yield *jax.tree.map(np.asarray, (free, values)), float(density)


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
    density = 0.0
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
            pairs = zip(scatters.reshape(-1, b, b), distinct, strict=True)
            density += sum(stats.invwishart(nu, s).logpdf(c) for s, c in pairs) + on_scales_and_correlations(free, own)

    for row, k, weight in zip(X, y, weights, strict=True):
        seen, covariance = ~np.isnan(row), blocks[k, 0] if b == d else np.diag(blocks[k].ravel())
        if seen.any():
            density += weight * stats.multivariate_t(mean[k, seen], covariance[np.ix_(seen, seen)], df[k]).logpdf(
                row[seen]
            )
    return density


def programmed(prior, data):
    """The density of the prior's own program, on the same scales and correlations."""
    evaluate = briefly(lambda sites: log_density(block_model, (prior, data), {}, sites)[0])

    def density(free):
        sites, jacobian = dict(free), 0.0
        sites |= {"concentration": free["concentration"] - 0.5} if "concentration" in free else {}
        for name in {"covariance", "shared_covariance"} & {key.partition(".")[0] for key in free}:
            (scale, correlation, sites[name]), prefix = matrices(free, name), name.removesuffix("covariance")
            sites[f"{prefix}scale"], sites[f"{prefix}correlation_root"] = scale, np.linalg.cholesky(correlation)
        with handlers.trace() as trace:
            jax.eval_shape(handlers.substitute(lambda: block_model(prior, data), sites))
        for name in trace:
            if name.endswith("covariance"):
                jacobian += on_scales_and_correlations(free, name)
            elif name.endswith("correlation_root"):
                pivots = np.diagonal(sites[name], axis1=-2, axis2=-1)
                jacobian -= np.sum(np.arange(pivots.shape[-1])[::-1] * np.log(pivots))
        return float(evaluate(sites)) + jacobian

    return density


def with_covariances(data, free, values, density):
    """Where NUTS has weights or gaps z in place of the covariances: p(θ, Σ) = p(θ, z) p(Σ | θ, z) / p(z | θ, Σ)."""
    if "class_df" not in values:
        return free, density
    df, scatter = values["class_df"], values["class_scatter"]
    covariance, b = scatter / df[..., None, None] + 0.1 * np.eye(scatter.shape[-1]), scatter.shape[-1]
    scale = np.sqrt(np.diagonal(covariance, axis1=-2, axis2=-1))
    correlation = (covariance / scale[..., None] / scale[..., None, :])[..., *np.tril_indices(b, -1)]
    free = free | {"covariance.scale": scale, "covariance.correlation": correlation}
    density += sum(stats.invwishart(df[i], scatter[i]).logpdf(covariance[i]) for i in np.ndindex(df.shape))
    density += on_scales_and_correlations(free, "covariance")
    weights, gaps = iter(free.get("row_weight", ())), iter(free.get("gaps", ()))
    for k, i in np.argwhere(data.rows.frequency > 0) if data.rows else ():
        precision, mean = np.linalg.inv(block_diag(*covariance[k])), free["mean"][k].ravel()
        residual, missing = data.rows.values[k, i] - mean, data.rows.observed[k, i] == 0
        if "row_weight" in free:
            f, tail = data.rows.frequency[k, i], 1 + np.exp(free["tail"][k])
            distance = residual @ precision @ residual + np.sum(precision * block_diag(*data.blur[k]))
            density -= stats.gamma(f * (tail + len(mean)) / 2, scale=2 / (f * (tail + distance))).logpdf(next(weights))
        elif missing.any():
            filled = data.statistics.mean[k, 0, missing] + [next(gaps) for _ in range(missing.sum())]
            spread = np.linalg.inv(precision[missing][:, missing])
            centre = mean[missing] - spread @ precision[missing][:, ~missing] @ residual[~missing]
            density -= stats.multivariate_normal(centre, spread).logpdf(filled)
    return free, density


def disagreements(target_of, gaussian_classes, prior, form, family, gaps):
    """How far the fast density is from the program, and from SciPy, beyond a constant. SciPy's has no floor."""
    X, y = gaussian_classes(30, 3, gaps=abs(gaps))
    weights = 1 + np.arange(30.0) % 2 if gaps >= 0 else np.ones(30)
    target = target_of(X, y, weights, prior=prior, covariance=form, family=family)
    assert ("gaps" in target.shapes.all) == (gaps < 0)
    points = [with_covariances(target.data, *point) for point in implied_log_densities(target, seed=0)]
    others = [programmed(prior, target.data)]
    others += [] if prior.floor else [lambda free: written_out(prior, free, X, y, weights, form == "tied")]
    return [np.ptp([density - other(free) for free, density in points]) for other in others]


UNITS = {"centre": 0, "spread": 1, "floor": 0}
INDEPENDENT, HIERARCHICAL = Independent(**UNITS), Hierarchical(**UNITS)
UNWEIGHTED_GAPS = -0.15


@pytest.mark.parametrize(
    ("prior", "form", "family", "gaps"),
    [
        (INDEPENDENT, "full", "gaussian", 0),
        (Hierarchical(), "full", "student_t", 0),
        *(
            pytest.param(*case, marks=pytest.mark.slow)
            for case in [
                *((prior(**UNITS), "full", "student_t", 0.2) for prior in PRIORS.values()),
                *((prior(**UNITS), "tied", "gaussian", 0.2) for prior in (Independent, Hierarchical, Jeffreys)),
                (INDEPENDENT, "diagonal", "student_t", 0.2),
                (Hierarchical(**UNITS, separation=None), "full", "gaussian", UNWEIGHTED_GAPS),
                (HIERARCHICAL, "diagonal", "student_t", 0),
            ]
        ),
    ],
    ids=lambda value: getattr(value, "name", value),
)
def test_differs_from_the_written_model_by_a_constant(target_of, gaussian_classes, prior, form, family, gaps):
    assert max(disagreements(target_of, gaussian_classes, prior, form, family, gaps)) < 1e-7


def test_a_wrong_jacobian_would_show(target_of, gaussian_classes, monkeypatch):
    def wrong(self, position, right=Reparameterised.evaluate):
        density, values = right(self, position)
        return density + jnp.log(values["covariance"]).sum() / 2, values

    monkeypatch.setattr(Reparameterised, "evaluate", wrong)
    assert min(disagreements(target_of, gaussian_classes, INDEPENDENT, "diagonal", "gaussian", 0)) > 0.1


def test_the_ridge_between_the_two_terms_of_the_means_prior_is_straight(target_of, gaussian_classes):
    """Many means fix the terms' sum but neither term. Where that ridge bends, NUTS diverges."""
    target = target_of(*gaussian_classes(12_000, 2, classes=120), family="gaussian")
    along = np.zeros(target.size)
    along[coordinates_of(target, "learned")[1]] = 1.0
    density = briefly(lambda position: target.evaluate(position)[0])
    assert np.ptp([density(distance * along) for distance in (-8, 0, 8)]) < 15


def test_hand_written_derivatives_are_those_of_their_functions():
    rng = np.random.default_rng(0)
    rows, x = rng.normal(size=(2, 9, 6)), np.geomspace(1e-3, 1e9, 25)
    with jax.enable_x64(True):
        value, slope = briefly(jax.vmap(jax.value_and_grad(log_gamma)))(x)

        def everything(rows, weight):
            lower = strictly_lower(rows[:, :3, :5].reshape(2, 15), 6)
            scatter = weighted_gram(rows, weight) + lower @ lower.mT
            spread = applied_to_many(np.arange(8.0).reshape(2, 2, 2), rows[:, 0, :2])
            return log_det(scatter) @ np.array([1.0, 2.0]) + deviance(scatter, rows.mT) + jnp.sin(spread).sum()

        check_grads(jax.jit(everything), (rows, rng.uniform(1, 2, (2, 9))), 1, ["rev"])
    assert_allclose([value, slope], [special.gammaln(x), special.digamma(x)], rtol=1e-11, atol=1e-11)
