"""What the first screen must say truly: whose evidence it is, which classes were scored, and what the event is."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from bayesnb import BayesianClassifier, InputError, PlugInClassifier, assess
from bayesnb.cli import main

DIED = Path(__file__).parents[2] / "cases" / "event_is_commoner.csv"
pytestmark = pytest.mark.filterwarnings("ignore::bayesnb.SamplingWarning")


def patients():
    X = pd.read_csv(DIED)
    return X, X.pop("died")


def test_the_posteriors_share_is_its_part_in_the_variance_of_the_log_odds():
    X, y = patients()
    model = BayesianClassifier(prior="conjugate", evidence="pooled", draws=250, random_state=0).fit(X, y)
    found = assess(model, X, y)
    own = model.evidence_weights_["weight"].iloc[0] * np.diff(model.predict_joint_log_proba(X)).ravel()
    pooled = np.diff(model.predict_log_proba(X)).ravel()
    share = found.summary()["posterior_share"]
    assert share == pytest.approx(np.cov(own, pooled)[0, 1] / pooled.var(), abs=0.05)
    assert any(f"The posterior gives {share:.0%} of the evidence" in sentence for sentence in found.headline)
    assert "leave_one_out" not in vars(found)  # It is computed only when it is asked for.
    assert assess(model.set_params(evidence="model"), X, y).summary()["posterior_share"] == 1


@pytest.mark.parametrize(("evidence", "says"), [("auto", True), ("model", False), ("pooled", False)])
def test_a_prior_that_switches_pooling_off_says_so(evidence, says, caplog):
    X, y = patients()
    model = BayesianClassifier(prior="conjugate", evidence=evidence, draws=100).fit(X, y)
    assert ("No evidence is pooled" in caplog.text) == says
    assert ("No evidence is pooled" in " ".join(assess(model, X, y).headline)) == says


def test_classes_that_were_not_scored_or_predicted_are_counted():
    rng, y = np.random.default_rng(0), np.arange(4).repeat([200, 200, 12, 12])
    X = rng.normal(size=(len(y), 1)) + 3 * (y == 1)[:, None]
    found = assess(PlugInClassifier(covariance="tied").fit(X, y), rng.normal(X[:412]), y[:412])
    assert found.headline[1] == "Of the 4 classes, 1 had no scored row (3) and 2 got no prediction (2, 3)."


@pytest.mark.parametrize("labels", [(0, 1), (0.0, 1.0), (False, True), ("No", "Yes"), ("FALSE", "TRUE")])
def test_the_event_is_the_class_that_says_yes_even_if_it_is_the_commoner(labels):
    X, died = patients()
    y = died.map(dict(enumerate(labels)))
    assert died.mean() > 0.5
    assert assess(PlugInClassifier().fit(X, y), X, y).positive == labels[1]


def test_a_validated_cutoff_can_be_used(tmp_path):
    X, y = patients()
    model = PlugInClassifier().fit(X, y)
    table = model.predict_table(X, cutoff=0.2)
    assert table["prediction"].tolist() == (table["probability_1"] >= 0.2).tolist() != model.predict(X).tolist()
    assert model.predict_table(X, cutoff=0.2, positive=0)["prediction"].eq(0).equals(table["probability_0"] >= 0.2)
    model.save(tmp_path / "m.nc")
    CliRunner().invoke(main, ["predict", str(tmp_path / "m.nc"), str(DIED), "--cutoff", "0.2", "-o", tmp_path / "p"])
    assert pd.read_csv(tmp_path / "p")["prediction"].tolist() == table["prediction"].tolist()
    with pytest.raises(InputError, match="Pass one of them"):
        model.predict_table(X, cutoff=0.2, costs=[[0, 1], [1, 0]])


def test_a_measurement_makes_four_subgroups_and_a_category_keeps_its_own(tmp_path):
    X, y = patients()
    model = PlugInClassifier().fit(X, y)
    found = assess(model, X, y, by="age")
    assert found.subgroups["rows"].tolist() == pd.qcut(X["age"], 4).value_counts(sort=False).tolist()
    assert found.subgroups.index[0].startswith(f"{X['age'].min()} to ")
    assert len(assess(model, X, y, by=pd.Categorical(np.arange(len(X)) % 20)).subgroups) == 20
    model.save(tmp_path / "m.nc")
    run = CliRunner().invoke(
        main, ["report", str(tmp_path / "m.nc"), str(DIED), "--by", "age", "-o", tmp_path, "--export"]
    )
    assert "Among 4 subgroups" in run.stdout
    assert (tmp_path / "export" / "paper" / "subgroups.tex").read_text().splitlines()[2].count("&") < 7
