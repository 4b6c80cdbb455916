"""From format 2, which held a covariance form as its name, and split texts into runs of letters by default."""

from dataclasses import dataclass, field
from functools import partial
from typing import Any

from bayesnb.bayesian.posteriors.closed_form import NormalInverseWishart
from bayesnb.core.records import Stored, Upgrade, saved
from bayesnb.families.continuous.forms import FORMS


@saved("NormalInverseWishart")
@dataclass(frozen=True)
class WithItsDraws(NormalInverseWishart):
    """A closed form with draws that its seed no longer gives."""

    sample: Any = field()


def _with_form(tag: str, fields: Stored) -> tuple[str, Stored]:
    return tag, fields | {"form": FORMS[fields["form"]]}


def _dictionary(fields: Stored) -> tuple[str, Stored]:
    return "Dictionary", {"words": fields["words"], "rule": fields["tokenizer"] or "letter_runs"}


UPGRADES: dict[str, Upgrade] = {
    "Gaussian": partial(_with_form, "Gaussian"),
    "StudentT": partial(_with_form, "StudentT"),
    "Dictionary": _dictionary,
    "Gammas": lambda fields: ("Gammas", fields | {"format_2": True}),
}
