"""The commands' flags. Each group of them has a heading in `--help`, and reaches its command as one dictionary."""

import csv
import json
import re
from collections.abc import Callable
from dataclasses import fields
from functools import wraps
from importlib import import_module
from typing import Any

import click

from bayesnb.core.errors import require_choice


class Flag(click.Option):
    """A flag of a group. It has no default of its own, so the library's default applies unless it is given."""

    heading: str

    def __init__(self, names: str, help: str, metavar: str | None = None, **details: Any) -> None:
        super().__init__(names.split(), help=help, metavar=metavar, default=None, **details)


class Command(click.Command):
    """A command whose `--help` lists each group of flags under its own heading."""

    def format_options(self, context: click.Context, formatter: click.HelpFormatter) -> None:
        sections: dict[str, list[tuple[str, str]]] = {"Options": []}
        for flag in self.get_params(context):
            if isinstance(flag, click.Option) and (record := flag.get_help_record(context)):
                sections.setdefault(getattr(flag, "heading", "Options"), []).append(record)
        for heading, records in sections.items():
            with formatter.section(heading):
                formatter.write_dl(records, col_max=26)


def flag_group(keyword: str, heading: str, *flags: Flag) -> Callable[[click.Command], click.Command]:
    """Add flags to a command. Its function receives the values that were given, as the dictionary `keyword`."""

    def attach(command: click.Command) -> click.Command:
        function: Any = command.callback

        @wraps(function)
        def gathered(**arguments: Any) -> Any:
            values = {flag.name: arguments.pop(str(flag.name)) for flag in flags}
            given = {name: value for name, value in values.items() if value not in (None, ())}
            return function(**arguments, **{keyword: given})

        for flag in flags:
            flag.heading = heading
        command.callback = gathered
        command.params += flags
        return command

    return attach


def items(values: tuple[str, ...]) -> tuple[str, ...]:
    """Split each value of a repeated flag at its commas, except at those within double quotes.

    >>> items(("a, b", '"mass, kg"'))
    ('a', 'b', 'mass, kg')
    """
    rows = csv.reader((" ".join(value.splitlines()) for value in values), skipinitialspace=True)
    return tuple(item.strip() for row in rows for item in row if item.strip())


def list_flag(names: str, help: str, metavar: str, parse: Callable[[tuple[str, ...]], Any] = tuple) -> Flag:
    """A flag that takes a comma-separated list, and may be repeated. ``parse`` receives all its items."""
    return Flag(
        names,
        help,
        metavar,
        multiple=True,
        callback=lambda context, flag, values: parse(items(values)) if values else None,
    )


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
    """The settings, with the prior replaced by an instance that has the values of --prior-field."""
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
    words = "Hold out together the rows that share a value of this column.  [default: an identifier that repeats]"
    return Flag("--groups", words, "COLUMN|none")


def positive_flag() -> Flag:
    return Flag("--positive", "Which of two classes is the event.  [default: 1, true or yes; else the rarer]", "LABEL")


def cutoff_flag() -> Flag:
    return Flag("--cutoff", "The risk from which the event is predicted.  [default: 0.5]", "RISK", type=float)


def class_prior_flag(help: str) -> Flag:
    return list_flag("--class-prior", help, "uniform|LABEL=P,...", _class_prior)


def _registered(module: str, registry: str) -> Callable[..., Any]:
    """A callback that accepts only a registry's names. It imports the registry late, so that --help stays quick."""

    def check(context: click.Context, flag: click.Parameter, name: str | None) -> Any:
        return name and click.Choice(list(getattr(import_module(module), registry))).convert(name, flag, context)

    return check


def seed_flag() -> Flag:
    words = "The random seed. The same seed gives the same answer.  [default: 0]"
    return Flag("--seed --random-state random_state", words, "N", type=click.IntRange(0, 2**32 - 1))


model_flags = flag_group(
    "settings",
    "The model",
    list_flag(
        "--family",
        "The distribution of all columns, or of each named one: gaussian, student_t, bernoulli, categorical, "
        "multinomial, poisson, word_counts or word_presence. auto goes by a column's type, and makes numbers "
        "gaussian.  [default: auto]",
        "NAME|COLUMN=NAME,...",
        _family,
    ),
    Flag(
        "--covariance",
        "The form of the classes' covariances: full, diagonal (naive Bayes), tied or factor. auto is full, or a "
        "simpler form where the table calls for one.  [default: auto]",
        "NAME",
        callback=_registered("bayesnb.families.continuous.forms", "FORMS"),
    ),
    class_prior_flag("Fix the classes' prior probabilities.  [default: learned from the rows]"),
    list_flag("--order", "The classes from lowest to highest, if they are grades or stages.", "A,B,C", list),
    Flag("--tokenizer", "A regular expression that matches one word of a text.", "REGEX"),
    Flag("--smoothing", "Plug-in: a pseudo-count that is added to every count.  [default: 0]", "S", type=float),
    Flag("--shrinkage", "Plug-in: shrink covariances towards a diagonal, from 0 to 1.  [default: 0]", "S", type=float),
    Flag(
        "--prior",
        "Bayesian: hierarchical, independent, conjugate or jeffreys.  [default: hierarchical]",
        "NAME",
        callback=_registered("bayesnb.bayesian.priors", "PRIORS"),
    ),
    Flag(
        "--prior-field",
        "Bayesian: set a hyperparameter of the prior. May be repeated.",
        "NAME=VALUE",
        multiple=True,
        callback=_prior_fields,
    ),
    Flag(
        "--evidence",
        "Bayesian: pool the posterior with other simple models, or use it by itself.  [default: auto]",
        type=click.Choice(["auto", "pooled", "model"]),
    ),
    Flag("--semi-supervised", "Bayesian: also learn from rows with no label.", is_flag=True),
    Flag(
        "--predictive",
        "Bayesian: average the draws' class probabilities (mean) or their joint densities (joint).  [default: mean]",
        type=click.Choice(["mean", "joint"]),
    ),
    Flag("--chains", "Bayesian: the number of chains.  [default: 4]", "N", type=int),
    Flag("--warmup", "Bayesian: warm-up iterations in each chain.  [default: what the model needs]", "N", type=int),
    Flag("--draws", "Bayesian: draws kept from each chain.  [default: 1000]", "N", type=int),
    Flag("--device", "Bayesian: where to sample.  [default: auto]", type=click.Choice(["auto", "cpu", "gpu"])),
    seed_flag(),
)
