"""The command line takes its names of priors and covariance forms from their registries."""

import pytest
from click.testing import CliRunner

from bayesnb import Conjugate, load
from bayesnb.bayesian.priors import PRIORS
from bayesnb.cli.fit import fit
from bayesnb.families.continuous.forms import FORMS


@pytest.mark.parametrize(("flag", "registry"), [("prior", PRIORS), ("covariance", FORMS)])
def test_the_help_and_the_refusal_list_every_name(flag, registry):
    (option,) = (each for each in fit.params if each.name == flag)
    refusal = CliRunner().invoke(fit, ["iris", f"--{flag}", "other"])
    assert refusal.exit_code == 2
    assert all(name in option.help and repr(name) in refusal.output for name in registry)


def test_a_line_in_the_registry_names_a_prior(monkeypatch, tmp_path):
    monkeypatch.setitem(PRIORS, "firm", Conjugate)
    result = CliRunner().invoke(fit, ["iris", "--prior", "firm", "--draws", "100", "-o", str(tmp_path / "model.nc")])
    assert result.exit_code == 0
    assert load(tmp_path / "model.nc").prior == "firm"
