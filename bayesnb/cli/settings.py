"""The classifiers' settings as flags of the same names."""

import json
import re
from dataclasses import fields
from importlib import import_module
from typing import Any

import click

from bayesnb.cli.flags import Flag, flag_group, list_flag
from bayesnb.core.errors import require_choice


def _family(given: tuple[str, ...]) -> str | dict[str, str]:
    if len(given) == 1 and "=" not in given[0]:
        return given[0]
    return _pairs(given, "Give one family for all columns, or COLUMN=FAMILY for each that needs one.")


def _class_prior(given: tuple[str, ...]) -> Any:
    if given == ("uniform",):
        return "uniform"
    advice = "Give 'uniform', LABEL=P for every class, or one probability a class in the order of the labels."
    try:
        if any("=" in item for item in given):
            return {label: float(value) for label, value in _pairs(given, advice).items()}
        return [float(item) for item in given]
    except ValueError:
        raise click.BadParameter(advice) from None


def _pairs(given: tuple[str, ...], advice: str) -> dict[str, str]:
    if not all("=" in item for item in given):
        raise click.BadParameter(advice)
    return {key.strip(): value.strip() for key, _, value in (item.rpartition("=") for item in given)}


def _prior_fields(context: click.Context, flag: click.Parameter, given: tuple[str, ...]) -> dict[str, Any] | None:
    advice = 'Give NAME=VALUE, where VALUE is a number, a list of them, true, false, none, or JSON such as {"x": 1}.'
    found = {}
    for item in (item for each in given for item in re.split(r",\s*(?=[\w-]+=)", each)):
        name, _, text = (part.strip() for part in item.partition("="))
        text = {"none": "null", "true": "true", "false": "false"}.get(text.lower(), text)
        try:
            values = json.loads(f"[{text}]") if text[:1] in "[{ntf" else list(map(float, text.split(",")))
            found[name.replace("-", "_")] = values if len(values) > 1 else values[0]
        except (ValueError, IndexError):
            raise click.BadParameter(f"{item!r} cannot be read. {advice}") from None
    return found or None


def with_prior_fields(settings: dict[str, Any]) -> dict[str, Any]:
    """The settings, with those of --prior-field inside the prior."""
    settings = dict(settings)
    if given := settings.pop("prior_field", None):
        from bayesnb.bayesian.priors import PRIORS

        name = settings.get("prior", "hierarchical")
        prior = PRIORS[name]
        for field in given:
            require_choice(f"A field of the {name} prior", field, [each.name for each in fields(prior)])
        settings["prior"] = prior(**given)
    return settings


def groups_flag() -> Flag:
    words = "Rows that share a value of this column are held out together.  [default: an identifier that repeats]"
    return Flag("--groups", words, metavar="COLUMN|none")


def positive_flag() -> Flag:
    return Flag("--positive", "Of two classes, the event.  [default: the rarer]", metavar="LABEL")


def class_prior_flag(help: str) -> Flag:
    return list_flag("--class-prior", help, "uniform|LABEL=P,...", _class_prior)


def _choice(*names: str) -> dict[str, Any]:
    return {"type": click.Choice(names)}


def _registered(module: str, registry: str) -> dict[str, Any]:
    """A choice among a registry's names. It is imported only when the flag is given, so that --help stays quick."""

    def check(context: click.Context, flag: click.Parameter, name: str | None) -> Any:
        return name and click.Choice(list(getattr(import_module(module), registry))).convert(name, flag, context)

    return {"callback": check, "metavar": "NAME"}


def seed_flag() -> Flag:
    words = "The same seed gives the same answer.  [default: 0]"
    return Flag("--seed --random-state random_state", words, type=click.IntRange(0, 2**32 - 1), metavar="N")


model_flags = flag_group(
    "settings",
    "The model",
    list_flag(
        "--family",
        "auto (the default), gaussian, student_t, bernoulli, categorical, multinomial, poisson, "
        "word_counts or word_presence.",
        "NAME|COLUMN=NAME,...",
        _family,
    ),
    Flag(
        "--covariance",
        "full, diagonal (naive Bayes), tied or factor. auto is full, or factor for a wide table.  [default: auto]",
        **_registered("bayesnb.families.continuous.forms", "FORMS"),
    ),
    class_prior_flag("Fix the class weights.  [default: learned]"),
    Flag("--tokenizer", "A regular expression that matches a word.", metavar="REGEX"),
    Flag("--smoothing", "Plug-in: added to every count.  [default: 0]", type=float, metavar="S"),
    Flag("--shrinkage", "Plug-in: from 0 to 1, towards a diagonal.  [default: 0]", type=float, metavar="S"),
    Flag(
        "--prior",
        "Bayesian: hierarchical, independent, conjugate or jeffreys.  [default: hierarchical]",
        **_registered("bayesnb.bayesian.priors", "PRIORS"),
    ),
    Flag(
        "--prior-field",
        "Bayesian: a field of the prior. May be repeated.",
        metavar="NAME=VALUE",
        multiple=True,
        callback=_prior_fields,
    ),
    Flag(
        "--evidence",
        "Bayesian: weigh several views of the rows, or use the one model.  [default: auto]",
        **_choice("auto", "pooled", "model"),
    ),
    Flag("--semi-supervised", "Bayesian: also learn from rows with no label.", is_flag=True),
    Flag("--predictive", "Bayesian: what is averaged over draws.  [default: mean]", **_choice("mean", "joint")),
    Flag("--chains", "Bayesian.  [default: 4]", type=int, metavar="N"),
    Flag("--warmup", "Bayesian: tuning steps in each chain.", type=int, metavar="N"),
    Flag("--draws", "Bayesian: draws kept from each chain.  [default: 1000]", type=int, metavar="N"),
    Flag("--device", "Bayesian.  [default: auto]", **_choice("auto", "cpu", "gpu")),
    seed_flag(),
)
