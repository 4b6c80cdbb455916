"""What every prior promises, a prior from outside the package, and priors in the researcher's hands."""

import re
import subprocess
import sys
from dataclasses import dataclass, replace
from typing import ClassVar

import jax
import numpy as np
import numpyro
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from numpyro import distributions as dist
from numpyro.infer import HMC, MCMC, Predictive
from numpyro.infer.inspect import get_model_relations
from scipy import stats

from bayesnb import BayesianClassifier, Conjugate, DataWarning, Hierarchical, InputError, assess, load
from bayesnb.bayesian.exchange.prior_draws import _IN_NUMPY, of_program, prior_densities
from bayesnb.bayesian.priors import PRIORS, Prior, Shape
from bayesnb.core.records import BY_TAG, saved
from bayesnb.estimator.classifier import fitted

PROPER = [name for name, prior in PRIORS.items() if prior.proper]


@saved("OutsidePrior")
@dataclass(frozen=True, kw_only=True)
class Spherical(Prior):
    """All columns of all classes have one variance."""

    name: ClassVar[str] = "spherical"
    rows: float = 1.0

    def program(self, shape):
        variance = numpyro.sample("variance", dist.InverseGamma(3.0, 2.0))
        mean = numpyro.sample("mean", dist.Normal(0, (variance / self.rows) ** 0.5).expand(shape.means).to_event())
        return mean, variance * np.tile(np.eye(shape.size), (*shape.covariances, 1, 1))


def test_a_prior_from_outside_needs_only_its_program(gaussian_classes, tmp_path):
    X, y = gaussian_classes(20, 2, classes=2)
    model = BayesianClassifier(prior=Spherical(centre=0, spread=1), random_state=0).fit(X, y)
    means = np.array([X[y == k].sum(axis=0) / 11 for k in range(2)])  # The posterior is normal-inverse-gamma.
    variance = stats.invgamma(3 + X.size / 2, scale=2 + (np.sum(X**2) - 11 * np.sum(means**2)) / 2)
    assert model.diagnose().ok
    assert_allclose(model.means_, means, atol=0.03)
    drawn = model.idata_.posterior["variance"].to_numpy()
    assert_allclose([drawn.mean(), drawn.std()], [variance.mean(), variance.std()], rtol=0.06)
    model.save(tmp_path / "model.nc")
    assert_allclose(load(tmp_path / "model.nc").predict_proba(X), model.predict_proba(X))
    assert assess(model, X, y).diagnosis.ok
    (density,) = prior_densities(fitted(model), 2000, np.random.default_rng(0))
    assert stats.kstest(density.scale[:, 0, 0] ** 2, stats.invgamma(3, scale=2).cdf).pvalue > 0.001


def test_a_file_whose_prior_was_not_imported_is_not_called_damaged(gaussian_classes, tmp_path, monkeypatch):
    BayesianClassifier(prior="conjugate").fit(*gaussian_classes(20, 2, classes=2)).save(tmp_path / "model.nc")
    monkeypatch.delitem(BY_TAG, "Conjugate")
    with pytest.raises(InputError, match=r"holds a 'Conjugate'.*Import its class first"):
        load(tmp_path / "model.nc")


@pytest.mark.slow
@pytest.mark.parametrize("name", PROPER)
def test_forward_draws_are_those_of_the_program(name):
    prior, shape, rng = PRIORS[name](), Shape(3, 1, 2, tied=False, heavy_tails=True), np.random.default_rng(0)

    def figures(mean, covariance):
        determinant = np.linalg.det(covariance[:, :, 0])
        return mean[:, 0, 0, 0], *covariance[:, 0, 0, 0].T, determinant[:, 0], determinant[:, 0] / determinant[:, 2]

    quick, programmed = (
        figures(*draw(prior, shape, 4000, rng)) for draw in (_IN_NUMPY[type(prior).program], of_program)
    )
    assert stats.ks_2samp(quick, programmed, axis=1).pvalue.min() > 0.001


@pytest.mark.parametrize("name", PRIORS)
def test_every_number_of_the_density_is_printed(name):
    def printed(prior):
        return prior.lines(tied=False, correlated=True, heavy_tails=True), prior.asides()

    prior = PRIORS[name]()
    for field in prior.numbers().keys() - {"class_concentration", "strength"}:
        assert "0.123" in str(printed(replace(prior, **{field: 0.123}))), field


@pytest.mark.parametrize("prior", [PRIORS["hierarchical"](doubt=0.8), PRIORS["independent"](scale_sd=0.4)])
def test_printed_log_normals_are_those_of_the_program(prior):
    import numpyro

    d, lines = 3, prior.lines(tied=False, correlated=True, heavy_tails=False)
    sites = numpyro.handlers.trace(numpyro.handlers.seed(prior.program, 0)).get_trace(Shape(2, 1, d, False, False))
    programmed = []
    for site in sites.values():
        each = site["fn"]
        while isinstance(each, numpyro.distributions.Independent | numpyro.distributions.ExpandedDistribution):
            each = each.base_dist
        if isinstance(each, numpyro.distributions.LogNormal):
            programmed.append((float(np.exp(each.loc)), float(each.scale)))
    printed = []
    for mean, sd in re.findall(r"^log \S+ ~ Normal\((.*), (.*)\)$", "\n".join(text for text, _ in lines), re.MULTILINE):
        factors = re.findall(r"[\d.]+|d", mean.replace("d + 1", str(d + 1)).replace("d", str(d)))
        printed.append(
            (np.prod(np.array(factors, float)) if mean.startswith("log") else np.exp(float(mean)), float(sd))
        )
    np.testing.assert_allclose(sorted(printed), sorted(programmed), rtol=1e-5)


def test_priors_and_closed_forms_need_no_jax():
    program = """
import sys, bayesnb
bayesnb.Hierarchical().lines(tied=False, correlated=True, heavy_tails=True), bayesnb.Independent()
for prior in ("conjugate", "jeffreys"):
    bayesnb.BayesianClassifier(prior=prior).fit([[0], [1], [3], [5], [6], [9]], list("aaabbb")).predict([[2]])
sys.exit("jax" in sys.modules)
"""
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


@pytest.fixture
def labelled(gaussian_classes):
    X, y = gaussian_classes(14, 2, classes=2)
    return pd.DataFrame(X, columns=["u", "v"]), np.array(["a", "b"])[y]


@pytest.mark.parametrize("centre", [{"a": [5, -5], "b": 2}, {"b": {"u": 2, "v": 2}, "a": pd.Series({"v": -5, "u": 5})}])
def test_a_centre_for_each_class_is_its_prior_mean(labelled, centre, tmp_path):
    (X, y), wanted = labelled, np.array([[5, -5], [2, 2]])
    model = BayesianClassifier(prior=Conjugate(centre=centre, mean_rows=3), random_state=0).fit(X, y)
    assert_allclose(model.means_, (X.groupby(y).sum() + 3 * wanted) / 10)
    (density,) = prior_densities(fitted(model), 4000, np.random.default_rng(0))
    assert_allclose(np.median(density.mean, axis=0), wanted, atol=0.05)
    model.save(tmp_path / "model.nc")
    assert_allclose(load(tmp_path / "model.nc").fit(X, y).means_, model.means_)


@pytest.mark.parametrize("family", ["gaussian", pytest.param("student_t", marks=pytest.mark.slow)])
def test_under_nuts_a_class_and_its_centre_move_together(labelled, family):
    (X, y), move = labelled, np.array([[8.0, -8.0], [0.0, 0.0]])

    def means(X, centre):
        prior = Hierarchical(centre=centre, spread=1)
        return BayesianClassifier(prior=prior, family=family, evidence="model", random_state=0).fit(X, y).means_

    assert_allclose(means(X + move[(y == "b") * 1], {"a": move[0], "b": 0}), means(X, 0) + move, atol=0.05)


@pytest.mark.parametrize(
    ("centre", "words"),
    [({"c": [1, 2]}, "no column or class: 'c'"), ({"a": [1, 2, 3]}, "2 numbers"), ({"a": [1, np.nan]}, "finite")],
)
def test_a_wrong_centre_is_named(labelled, centre, words):
    with pytest.raises(InputError, match=words):
        BayesianClassifier(prior=Conjugate(centre=centre)).fit(*labelled)


def test_a_centre_for_a_class_that_is_absent_is_ignored_with_a_warning(labelled):
    with pytest.warns(DataWarning, match="'c'. It is ignored"):
        model = BayesianClassifier(prior=Conjugate(centre={"a": 4, "c": 1}, mean_rows=1e9)).fit(*labelled)
    assert_allclose(model.means_, [[4, 4], labelled[0].mean()], atol=1e-6)


@pytest.mark.slow
def test_the_program_works_with_numpyros_tools(labelled):
    X, y = labelled
    model = BayesianClassifier(prior=Conjugate(centre={"a": [1, 0]}, mean_rows=2), random_state=0).fit(3 * X, y)
    program, args = model.numpyro_program()
    assert "gaussian.covariance" in get_model_relations(program, args)["sample_sample"]["gaussian.mean"]
    assert_allclose(
        np.median(jax.jit(Predictive(program, num_samples=999))(jax.random.key(0), *args)["mean"][:, 0], 0),
        [1, 0],
        atol=0.3,
    )
    mcmc = MCMC(HMC(program, trajectory_length=2.0), num_warmup=300, num_samples=3000, progress_bar=False)
    mcmc.run(jax.random.key(0), *args)
    assert_allclose(model.with_draws(mcmc.get_samples()).predict_proba(3 * X), model.predict_proba(3 * X), atol=0.03)
