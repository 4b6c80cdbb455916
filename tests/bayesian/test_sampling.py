"""Fits by NUTS. Each new shape compiles for seconds, so most tests share two: 2 classes × 2 columns."""

import json
import subprocess
import sys

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

from bayesnb import (
    BayesianClassifier,
    Conjugate,
    DataWarning,
    Hierarchical,
    InputError,
    PlugInClassifier,
    SamplingWarning,
    load,
)
from bayesnb.bayesian.classifier import _Part, for_parts_of
from bayesnb.bayesian.diagnosis import Standard
from bayesnb.bayesian.nuts import chains, segment
from bayesnb.bayesian.posteriors.posterior import posterior_of
from bayesnb.estimator.classifier import fitted
from bayesnb.model import accelerator


def free(draws):
    """(draws, parameters) of a mapping with the four public variables."""
    correlation = np.asarray(draws["correlation"])
    if correlation.ndim == 5:
        correlation = correlation[..., *np.triu_indices(correlation.shape[-1], 1)]
    parts = [np.asarray(draws[name]) for name in ("class_weight", "mean", "scale")]
    parts.append(np.arctanh(correlation))
    return np.hstack([part.reshape(part.shape[0] * part.shape[1], -1) for part in parts])


def assert_same_posterior(ours, theirs):
    ours, theirs = free(ours), free(theirs)
    assert np.max(np.abs(ours.mean(axis=0) - theirs.mean(axis=0)) / theirs.std(axis=0)) < 0.1
    assert_allclose(ours.std(axis=0), theirs.std(axis=0), rtol=0.12)


@pytest.mark.slow
def test_same_posterior_as_the_textbook_model(shared, gaussian_classes, tmp_path):
    X, y = gaussian_classes(9, 2, classes=2)
    program = f"""
import sys; sys.path.insert(0, {str(shared / "baselines")!r})
import numpy as np, textbook_numpyro
draws = textbook_numpyro.fit(np.array({X.tolist()}), np.array({y.tolist()}), warmup=300, draws=3000)
np.savez({str(tmp_path / "draws.npz")!r}, **draws)
"""
    subprocess.run([sys.executable, "-c", program], check=True)
    model = BayesianClassifier(prior="independent", draws=2500, random_state=0).fit(X, y)
    assert_same_posterior(model.idata_.posterior, np.load(tmp_path / "draws.npz"))


def test_nuts_agrees_with_the_closed_form(gaussian_classes):
    X, y = gaussian_classes(14, 2, classes=2)
    exact, sampled = (
        BayesianClassifier(prior=Conjugate(exact=exact), predictive="joint", draws=2000, random_state=0).fit(X, y)
        for exact in (True, False)
    )
    assert_same_posterior(sampled.idata_.posterior, exact.idata_.posterior)
    error = sampled.predict_table(X)["monte_carlo_error"]
    assert np.all(np.abs(sampled.predict_proba(X) - exact.predict_proba(X))[:, 0] < 5 * error + 1e-3)
    assert 0 < error.max() < 0.02
    with pytest.warns(SamplingWarning, match="Monte Carlo error"):
        sampled.predict_proba(30 * X)


@pytest.mark.parametrize("prior", ["independent", "hierarchical"])
@pytest.mark.parametrize("name", ["constant_in_class", "base"])
@pytest.mark.filterwarnings("ignore::bayesnb.DataWarning")
def test_tiny_and_degenerate_classes(case, prior, name):
    X, y = case(name)
    rows = slice(3, None) if name == "base" else slice(None)  # Leaves class a one row.
    model = BayesianClassifier(prior=prior, random_state=0).fit(X[rows], y[rows])
    assert model.diagnose().ok
    assert model.predict([[5, 5]]).item() == "b"
    assert model.predict_proba(X[3:4])[0, 0] > model.class_weights_[0]


@pytest.mark.filterwarnings("ignore::bayesnb.DataWarning")
def test_a_flag_constant_in_a_few_rows_is_not_taken_for_certain():
    X = np.array([[0.1, 0], [-0.2, 0], [0.3, 0], [-0.1, 0], [0.0, 0], [3.0, 1], [3.2, 1], [2.9, 1]])
    y, flagged_but_typical_of_a = list("aaaaabbb"), [[0.0, 1]]
    assert (
        BayesianClassifier(evidence="model", random_state=0).fit(X, y).predict_proba(flagged_but_typical_of_a)[0, 0]
        > 0.5
    )
    unblurred = BayesianClassifier(prior=Hierarchical(blur=0), evidence="model", random_state=0).fit(X, y)
    assert unblurred.predict_proba(flagged_but_typical_of_a)[0, 0] < 0.3


def test_one_informative_column(case):
    with pytest.warns(DataWarning, match="redundant"):
        model = BayesianClassifier(prior="independent", random_state=0).fit(*case("collinear_2d"))
    assert model.diagnose().ok
    assert model.predict([[0, 0], [6, 12]]).tolist() == ["a", "b"]
    assert "correlation" not in model.idata_.posterior


def test_one_seed_one_answer_one_compilation_and_no_global_state(gaussian_classes):
    def fitted(rows, seed):
        return BayesianClassifier(random_state=seed, draws=600).fit(*gaussian_classes(rows, 2, classes=2))

    first, X = fitted(80, 1), gaussian_classes(5, 2)[0]
    compiled = [function._cache_size() for function in segment.compiled(False)]
    assert_array_equal(fitted(80, 1).predict_proba_draws(X), first.predict_proba_draws(X))
    assert not np.array_equal(fitted(80, 2).predict_proba(X), first.predict_proba(X))
    assert fitted(3000, 1).diagnose().ok
    assert [function._cache_size() for function in segment.compiled(False)] == compiled
    assert jax.numpy.zeros(1).dtype == np.float32


def test_parts_of_a_table_share_its_compiled_sampler(gaussian_classes):
    X, y = gaussian_classes(80, 2, classes=2)
    model = BayesianClassifier(family="student_t", evidence="model", draws=20, random_state=0)
    with pytest.warns(SamplingWarning):
        counts = model.fit(X, y).class_counts_
    compiled = segment.compiled(False)[0]._cache_size()
    with pytest.warns(SamplingWarning):
        clone(for_parts_of(model, counts)).fit(X[:40], y[:40])  # Alone, these would be padded to 32 rows, not 48.
    assert segment.compiled(False)[0]._cache_size() == compiled


def test_many_rows_give_the_plug_in_answer(gaussian_classes):
    X, y = gaussian_classes(100_000, 2, classes=2)
    model = BayesianClassifier(random_state=0).fit(X, y)
    assert model.diagnose().ok
    expected = PlugInClassifier().fit(X, y).predict_proba(X[:500])
    assert np.abs(model.predict_proba(X[:500]) - expected).mean() < 0.01  # The weights see only a sample.
    assert np.abs(model.set_params(evidence="model").predict_proba(X[:500]) - expected).mean() < 0.002


def test_hierarchical_fit_shows_what_was_sampled_and_what_was_integrated(gaussian_classes, tmp_path):
    X, y = gaussian_classes(40, 2, classes=2)
    model = BayesianClassifier(family="gaussian", random_state=0).fit(X, y)
    sampled = {"mean", "mean_sd", "separation", "pooling", "concentration", "shared_scale", "shared_correlation"}
    assert sampled < set(model.idata_.posterior) & set(model.diagnose().parameters["variable"])
    assert model.idata_.posterior.attrs["drawn_exactly"] == "class_weight scale correlation"

    # The joint predictive integrates the covariances out; the plain average over draws must agree with it.
    (density,) = fitted(model).stated().densities
    plain = np.exp(density.log_density(X[:8])).mean(axis=-1).T.ravel()
    assert_allclose(model.bayes_table(X[:8])["likelihood"], plain, rtol=0.1, atol=1e-3)

    model.save(tmp_path / "model.nc")
    assert load(tmp_path / "model.nc").diagnose().to_dict() == model.diagnose().to_dict()
    program = f"""
import json, sys, bayesnb
probability = bayesnb.load({str(tmp_path / "model.nc")!r}).predict_table({X[:3].tolist()})["probability_0"]
print(json.dumps([probability.tolist(), "jax" in sys.modules]))
"""
    output = subprocess.run([sys.executable, "-c", program], check=True, capture_output=True).stdout
    assert json.loads(output) == [model.predict_table(X[:3])["probability_0"].tolist(), False]


def test_numpyro_works_when_arviz_was_imported_first():
    program = "import arviz_base, bayesnb.bayesian.nuts.chains, numpyro; numpyro.factor('x', 0.0)"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


def test_partial_fit_samples_only_when_asked(gaussian_classes, monkeypatch):
    X, y = gaussian_classes(80, 2, classes=2)
    model, calls, sample = BayesianClassifier(random_state=0), [], chains.sample
    monkeypatch.setattr(chains, "sample", lambda *arguments: calls.append(1) or sample(*arguments))
    for rows in np.array_split(np.arange(80), 8):
        model.partial_fit(X[rows], y[rows])
    assert not calls
    probability, _ = model.predict_proba(X), model.predict_interval(X)
    assert len(calls) == 1
    assert_allclose(probability, BayesianClassifier(random_state=1).fit(X, y).predict_proba(X), atol=0.02)


def test_classes_are_gaussian_unless_heavy_tails_are_asked_for(gaussian_classes):
    X, y = gaussian_classes(64, 2, classes=2)
    X[:4] = [[25, -20], [-18, 22], [15, 30], [-20, -25]]
    default = BayesianClassifier(random_state=0).fit(X, y)
    assert set(default.families_.values()) == {"gaussian"}
    assert np.isinf(default.degrees_of_freedom_).all()
    model = BayesianClassifier(family="student_t", random_state=0).fit(X, y)
    assert model.degrees_of_freedom_.max() < 3
    assert_allclose(model.means_, [X[4:][y[4:] == k].mean(axis=0) for k in range(2)], atol=0.35)
    assert 64 not in model.idata_.posterior.sizes.values()  # Nothing is kept for each row.
    assert model.diagnose().ok


def test_too_few_draws_warn_in_plain_words(gaussian_classes):
    with pytest.warns(SamplingWarning, match="independent ones.*Raise draws"):
        model = BayesianClassifier(prior="independent", draws=20, random_state=0).fit(
            *gaussian_classes(40, 2, classes=2)
        )
    assert not model.diagnose().ok


def test_a_sampler_that_is_not_getting_there_stops_at_its_budget(gaussian_classes, monkeypatch):
    monkeypatch.setattr(BayesianClassifier, "_part", _Part(standard=Standard(1.01, 10**6, 2_000)))
    monkeypatch.setattr(chains, "STEPS_A_DRAW", 20)
    with pytest.warns(SamplingWarning, match="stopped at its budget"):
        model = BayesianClassifier(prior="independent", draws=501, random_state=0).fit(
            *gaussian_classes(40, 2, classes=2)
        )
    assert model.idata_.sample_stats["n_steps"].shape == (4, 501)
    assert 10 < model.idata_.sample_stats["n_steps"].mean() <= 20


def test_sampling_goes_on_until_the_diagnostics_pass(gaussian_classes, monkeypatch):
    monkeypatch.setattr(BayesianClassifier, "_part", _Part(standard=Standard(1.01, 1700, 2_000)))
    model = BayesianClassifier(prior="independent", draws=501, random_state=0).fit(*gaussian_classes(40, 2, classes=2))
    assert model.idata_.posterior.attrs["thinning"] > 1
    assert model.idata_.posterior.sizes["draw"] == 501
    assert model.diagnose().ess_bulk > 1700


@pytest.mark.slow
@pytest.mark.usefixtures("cpu_as_gpu")
def test_vectorised_chains_sample_the_same_posterior(gaussian_classes):
    X, y = gaussian_classes(14, 2, classes=2)
    threads, vectorised = (
        BayesianClassifier(prior="independent", device=device, chains=16, draws=500, random_state=0).fit(X, y)
        for device in ("cpu", "gpu")
    )
    assert_same_posterior(vectorised.idata_.posterior, threads.idata_.posterior)


@pytest.mark.usefixtures("cpu_as_gpu")
@pytest.mark.parametrize("form", ["full", "diagonal", "tied", "heavy tails"])
def test_device_prediction_equals_the_cpus(gaussian_classes, form, monkeypatch):
    monkeypatch.setattr("bayesnb.model.accelerator._BLOCK", 1 << 17)
    X, y = gaussian_classes(50, 2, classes=2)
    settings = {"family": "student_t"} if form == "heavy tails" else {"prior": "conjugate", "covariance": form}
    model = BayesianClassifier(device="cpu", evidence="model", random_state=0, **settings).fit(X, y)
    on_device = accelerator.probabilities("gpu", fitted(model).stated(), fitted(model).table(X))
    assert_allclose(on_device, model.predict_proba(X), atol=1e-12)
    X[0, 0] = np.nan
    assert_allclose(model.predict_proba(X), model.set_params(device="gpu").predict_proba(X))


@pytest.mark.slow
def test_exact_discrete_draws_agree_with_nuts():
    import numpyro
    from numpyro import distributions as dist

    rng = np.random.default_rng(0)
    y, X = np.arange(10) % 2, rng.poisson(1.5, (10, 5))
    X[:, 0], X[:, 1] = X[:, 0] > 1, np.arange(10) % 3

    def model():
        heads = numpyro.sample("bernoulli_probability", dist.Beta(2.0, 2.0).expand([2]))
        levels = numpyro.sample("categorical_probability", dist.Dirichlet(np.full((2, 3), 2.0)))
        rate = numpyro.sample("poisson_rate", dist.Gamma(2.0, 2 / ((X[:, 2].sum() + 0.5) / 10)).expand([2]))
        shares = numpyro.sample("multinomial_probability", dist.Dirichlet(np.full((2, 2), 2.0)))
        rows = dist.Bernoulli(heads[y]).log_prob(X[:, 0]) + dist.Categorical(levels[y]).log_prob(X[:, 1])
        rows += dist.Poisson(rate[y]).log_prob(X[:, 2]) + (X[:, 3:] * jax.numpy.log(shares[y])).sum(axis=1)
        numpyro.factor("rows", rows.sum())

    mcmc = numpyro.infer.MCMC(numpyro.infer.NUTS(model), num_warmup=300, num_samples=4000, progress_bar=False)
    mcmc.run(jax.random.key(0))
    family = dict(enumerate(["bernoulli", "categorical", "poisson", "multinomial", "multinomial"]))
    posterior = (
        BayesianClassifier(family=family, prior=Conjugate(strength=2), random_state=0).fit(X, y).idata_.posterior
    )
    for name, theirs in mcmc.get_samples().items():
        ours, theirs = posterior[name].to_numpy().reshape(4000, -1), np.reshape(theirs, (4000, -1))
        assert np.max(np.abs(ours.mean(axis=0) - theirs.mean(axis=0)) / theirs.std(axis=0)) < 0.1
        assert_allclose(ours.std(axis=0), theirs.std(axis=0), rtol=0.1)


def test_folds_with_gaps_take_the_padding_of_the_whole_fit(gaussian_classes):
    X, y = gaussian_classes(rows=150, features=3, classes=2, gaps=0.15)
    classifier = BayesianClassifier(evidence="model", chains=1, warmup=0, draws=2)
    whole = clone(classifier).fit(X, y)

    def padding(model):
        return posterior_of(fitted(model)).sampled[0].padding

    assert padding(clone(classifier).fit(X[:60], y[:60])) != padding(whole)
    assert padding(for_parts_of(classifier, np.bincount(y), whole).fit(X[:60], y[:60])) == padding(whole)


def test_too_many_classes_are_refused_with_advice_that_works():
    y = np.arange(6003) % 2001
    X = np.random.default_rng(0).normal(10.0 * y)[:, None]
    with pytest.raises(InputError, match=r"2,001 classes.*at most 2,000.*plug-in.*tied"):
        BayesianClassifier().fit(X, y)
    assert PlugInClassifier(covariance="tied").fit(X, y).score(X, y) > 0.99


@pytest.mark.parametrize(
    ("progress", "logged", "printed"), [(None, False, True), (False, False, False), (None, True, False)]
)
def test_long_sampling_says_how_far_it_is(gaussian_classes, monkeypatch, capsys, caplog, progress, logged, printed):
    monkeypatch.setattr(chains, "_REPORT_SECONDS", 0)
    caplog.set_level("INFO" if logged else "WARNING", logger="bayesnb")
    BayesianClassifier(prior="independent", progress=progress, random_state=0).fit(*gaussian_classes(40, 2, classes=2))
    line = "Sampling: 1,150 of 1,150 iterations."
    assert (line in capsys.readouterr().err, line in caplog.messages) == (printed, logged)


@pytest.mark.parametrize("prior", ["independent", "hierarchical"])
def test_paths_end_by_turning(gaussian_classes, prior):
    stats = BayesianClassifier(prior=prior, random_state=0).fit(*gaussian_classes(80, 2, classes=2)).idata_.sample_stats
    assert stats["step_size"].max() <= 0.5
    assert stats["n_steps"].median() == 7
    assert len(np.unique(stats["n_steps"])) > 1  # A cap would give every path one length.
    assert not stats["reached_max_treedepth"].any()
