"""The names, parameters and flags that a released manual shows must keep working.

``interface.json`` lists them, and each release adds what its manual adds. A callable's entry is the part of its
signature that the manual shows. A parameter whose name starts with ``_`` is promised by position only.
"""

import inspect
import json
import re
from pathlib import Path

import pytest
from sklearn.datasets import load_iris

import bayesnb
from bayesnb import plots
from bayesnb.cli import main

ROOT = Path(__file__).parents[1]
RELEASED = json.loads((ROOT / "tests" / "interface.json").read_text())
CALLS = {
    name: inspect.signature(eval(f"lambda {parameters}: None")).parameters.values()
    for name, parameters in RELEASED["python"].items()
    if parameters is not None
}


@pytest.fixture(scope="module")
def owner_of():
    """A function from a dotted name to the object that should have its last part."""
    X, y = load_iris(return_X_y=True)
    comparison = bayesnb.compare(X, y, prior="conjugate", cv=2)
    owners = {
        "": bayesnb,
        "plots": plots,
        "PlugInClassifier": bayesnb.PlugInClassifier().fit(X, y),
        "BayesianClassifier": comparison.model,
        "Diagnosis": comparison.model.diagnose(),
        "Comparison": comparison,
        "Assessment": comparison.assessment,
        "Study": bayesnb.study({"iris": (X, y)}, sizes=[25], repeats=2, prior="conjugate"),
    }
    return lambda name: owners[name.rpartition(".")[0]]


def member(name):
    return name.rpartition(".")[2]


def test_no_released_name_is_gone(owner_of):
    unlisted = [name for name in RELEASED["python"] if member(name) not in dir(owner_of(name))]  # dir computes nothing.
    assert [name for name in unlisted if not hasattr(owner_of(name), member(name))] == []


@pytest.mark.parametrize("name", CALLS)
def test_a_released_call_still_binds(name, owner_of):
    today = inspect.signature(getattr(owner_of(name), member(name)))
    positional = [p.name for p in CALLS[name] if p.kind != p.KEYWORD_ONLY]
    keywords = {p.name: p.name for p in CALLS[name] if p.kind == p.KEYWORD_ONLY}
    today.bind(*(p.name for p in CALLS[name] if p.default is p.empty))  # Nothing more has become required.
    bound = today.bind(*positional, **keywords).arguments
    assert [each for each in positional if not each.startswith("_") and bound.get(each) != each] == []


@pytest.mark.parametrize(("command", "flags"), RELEASED["commands"].items(), ids=RELEASED["commands"])
def test_no_released_flag_is_gone(command, flags):
    today = {flag for option in main.commands[command].params for flag in (*option.opts, *option.secondary_opts)}
    assert set(flags.split()) - today == set()


def test_the_manual_shows_everything_that_is_pinned():
    pages = [ROOT / "README.md", *(page for page in ROOT.glob("docs/*.md") if page.name != "developing.md")]
    code = " ".join(span for page in pages for span in re.findall(r"```.*?```|`[^`]+`", page.read_text(), re.DOTALL))
    shown = {*re.findall(r"[\w-]+", code), *re.findall(r"\w+", code)}
    shown |= {flag.lstrip("-").replace("-", "_") for flag in shown}  # A flag for reading is a keyword of read_table.
    pinned = {*map(member, RELEASED["python"]), *RELEASED["commands"], *" ".join(RELEASED["commands"].values()).split()}
    pinned |= {p.name for parameters in CALLS.values() for p in parameters if not p.name.startswith("_")}
    assert pinned - shown == set()
