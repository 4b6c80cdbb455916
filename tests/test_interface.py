"""The released names, signatures and flags. ``interface.json`` only ever grows: a release adds what it exported."""

import inspect
import json
from pathlib import Path

import click
import pytest
from sklearn.datasets import load_iris

import bayesnb
from bayesnb import plots
from bayesnb.cli import main

RELEASED = json.loads(Path(__file__).with_name("interface.json").read_text())


def parameters(function):
    found = inspect.signature(function).parameters.values()
    return [[p.name, p.kind.name, p.default is p.empty] for p in found if p.name != "self"]


def interface():
    """{dotted name: its parameters as [name, kind, required], or None if it is not called}."""
    X, y = load_iris(return_X_y=True)
    comparison = bayesnb.compare(X, y, prior="conjugate", cv=2)
    results = {"Comparison": comparison, "Assessment": comparison.assessment, "Diagnosis": comparison.model.diagnose()}
    owners = {name: getattr(bayesnb, name) for name in bayesnb.__all__ if not name.endswith(("Error", "Warning"))}
    found = dict.fromkeys(bayesnb.__all__) | {name: parameters(owner) for name, owner in owners.items()}
    found |= {f"plots.{name}": parameters(getattr(plots, name)) for name in plots.__all__}
    for title, owner in (owners | results).items():
        for name in dir(owner):
            member = inspect.getattr_static(owner, name)
            if not name.startswith("_") and not (name.startswith("set_") and name.endswith("_request")):
                found[f"{title}.{name}"] = parameters(member) if inspect.isfunction(member) else None
    for name in main.list_commands(click.Context(main)):
        command = main.get_command(click.Context(main), name)
        found |= {f"{name} {flag}": None for p in command.params for flag in (*p.opts, *p.secondary_opts)}
    return found


@pytest.fixture(scope="module")
def today():
    return interface()


def test_no_released_name_is_gone(today):
    assert not RELEASED.keys() - today.keys()


def test_every_released_call_still_binds(today):
    for name, released in RELEASED.items():
        if released is None:
            continue
        now = {
            parameter: (position, kind, required) for position, (parameter, kind, required) in enumerate(today[name])
        }
        for position, (parameter, kind, required) in enumerate(released):
            assert parameter in now, f"{name} lost {parameter}"
            assert now[parameter][2] <= required, f"{name} now requires {parameter}"
            if kind == "POSITIONAL_OR_KEYWORD":
                assert now[parameter][:2] == (position, kind), f"{name} moved {parameter}"
        added = now.keys() - {parameter for parameter, *_ in released}
        assert not [p for p in added if now[p][2] and not now[p][1].startswith("VAR")], f"{name} requires more"
