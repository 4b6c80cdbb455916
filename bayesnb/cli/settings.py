"""The classifiers' settings as flags of the same names."""

from typing import Any

import click

from bayesnb.cli.flags import Flag, flag_group, list_flag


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


def class_prior_flag(help: str) -> Flag:
    return list_flag("--class-prior", help, "uniform|LABEL=P,...", _class_prior)


def _choice(*names: str) -> dict[str, Any]:
    return {"type": click.Choice(names)}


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
    Flag("--covariance", "diagonal is naive Bayes.  [default: full]", **_choice("full", "diagonal", "tied")),
    class_prior_flag("Fix the class weights.  [default: learned]"),
    Flag("--tokenizer", "A regular expression that matches a word.", metavar="REGEX"),
    Flag("--smoothing", "Plug-in: added to every count.  [default: 0]", type=float, metavar="S"),
    Flag("--shrinkage", "Plug-in: from 0 to 1, towards a diagonal.  [default: 0]", type=float, metavar="S"),
    Flag(
        "--prior",
        "Bayesian.  [default: hierarchical]",
        **_choice("hierarchical", "independent", "conjugate", "jeffreys"),
    ),
    Flag("--predictive", "Bayesian: what is averaged over draws.  [default: mean]", **_choice("mean", "joint")),
    Flag("--chains", "Bayesian.  [default: 4]", type=int, metavar="N"),
    Flag("--warmup", "Bayesian: tuning steps in each chain.", type=int, metavar="N"),
    Flag("--draws", "Bayesian: draws kept from each chain.  [default: 1000]", type=int, metavar="N"),
    Flag("--device", "Bayesian.  [default: auto]", **_choice("auto", "cpu", "gpu")),
    seed_flag(),
)
