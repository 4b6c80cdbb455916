"""All that is only needed to open model files of earlier formats. Nothing imports this package but ``bayesnb.load``.

A file is a tree of records, each a tag and some fields. The module ``format_n`` holds ``UPGRADES``, which take a
record of format n to format n + 1, and the classes that today's fits no longer make.
"""

from dataclasses import replace

from bayesnb.bayesian import BayesianClassifier
from bayesnb.core.errors import warn
from bayesnb.core.records import Stored
from bayesnb.families.discrete.words import OfWords
from bayesnb.files.model_file import Contents
from bayesnb.files.older import format_1, format_2, format_3
from bayesnb.files.older.format_3_pool import BootstrapPool

_UPGRADES = {1: format_1.UPGRADES, 2: format_2.UPGRADES, 3: format_3.UPGRADES}


def has_checksum(format: int) -> bool:
    return format >= 3


def upgraded(format: int, record: Stored) -> tuple[str, Stored]:
    """Today's tag and fields for a record of that format. The records within it have been built already."""
    tag, fields = record["record"], record["fields"]
    if "sample" in record:  # Up to format 3, a closed form's draws stood beside its fields.
        fields = fields | {"sample": record["sample"]}
    for step, upgrades in _UPGRADES.items():
        if step >= format and tag in upgrades:
            tag, fields = upgrades[tag](fields)
    return tag, fields


def with_former_defaults(contents: Contents) -> Contents:
    """With settings that say outright what formats 1 and 2 did by default, so that later rows are treated alike."""
    settings, model = dict(contents.settings), contents.model
    if contents.classifier == BayesianClassifier._tag:
        settings.setdefault("evidence", "model")
    if any(isinstance(block, OfWords) and block.dictionary.rule == "letter_runs" for block in model.summary.blocks):
        settings["tokenizer"] = "letter_runs"
        model = replace(model, options=replace(model.options, tokenizer="letter_runs"))
    return Contents(contents.classifier, settings, model)


def warn_of_faults(contents: Contents) -> None:
    """Of those that only a new fit can mend."""
    if isinstance(contents.model.pool, BootstrapPool):
        warn(
            "This model was fitted by bayesnb 0.1, whose pooled intervals are too narrow: one of 90% holds the truth "
            "about 70% of the time. Its file may also give training rows away. Fit it again."
        )
