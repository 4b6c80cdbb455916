"""Everything that is needed only to open model files of earlier formats. Only ``bayesnb.load`` imports this package.

A file is a tree of records, each with a tag and some fields. ``upgrades`` takes a record from each format to the next.
The other modules hold classes that old files need and that new fits do not make.
"""

from dataclasses import replace

from bayesnb.bayesian import BayesianClassifier
from bayesnb.bayesian.pooling.pool import Pool
from bayesnb.core.errors import warn
from bayesnb.core.records import Stored
from bayesnb.families.discrete.words import OfWords
from bayesnb.files.model_file import Contents
from bayesnb.files.older.format_3_pool import BootstrapPool
from bayesnb.files.older.upgrades import UPGRADES


def upgraded(format: int, record: Stored) -> tuple[str, Stored]:
    """Today's tag and fields for a record of that format. The records within it have been built already."""
    tag, fields = record["record"], record["fields"]
    if "sample" in record:  # Up to format 3, a closed form's draws stood beside its fields.
        fields = fields | {"sample": record["sample"]}
    for step, upgrades in UPGRADES.items():
        if step >= format and tag in upgrades:
            tag, fields = upgrades[tag](fields)
    return tag, fields


def with_former_defaults(contents: Contents) -> Contents:
    """State the defaults of formats 1 and 2 in the settings, so that new rows are treated as the old ones were."""
    settings, model = dict(contents.settings), contents.model
    if contents.classifier == BayesianClassifier._tag:
        settings.setdefault("evidence", "model")
    if any(isinstance(block, OfWords) and block.dictionary.rule == "letter_runs" for block in model.summary.blocks):
        settings["tokenizer"] = "letter_runs"
        model = replace(model, options=replace(model.options, tokenizer="letter_runs"))
    return Contents(contents.classifier, settings, model)


def warn_of_faults(contents: Contents) -> None:
    """Warn of faults in an old model that only a new fit can correct."""
    if isinstance(contents.model.pool, BootstrapPool):
        warn(
            "This model was fitted by bayesnb 0.1, whose pooled intervals are too narrow: one of 90% holds the truth "
            "about 70% of the time. Its file may also give training rows away. Fit it again."
        )
    if isinstance(contents.model.pool, Pool) and contents.model.pool.discloses:
        warn(
            "This model was fitted by bayesnb 0.2, and training rows can be read back from its file. It predicts as "
            "it did, but fit it again before you share it."
        )
