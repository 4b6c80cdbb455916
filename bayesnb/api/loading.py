"""From a model file to its classifier."""

from dataclasses import replace
from os import PathLike
from typing import Any

from bayesnb.bayesian import BayesianClassifier
from bayesnb.estimator.classifier import holding
from bayesnb.families.discrete.words import OfWords
from bayesnb.families.interface import Tokenizer
from bayesnb.files import model_file, older
from bayesnb.plug_in import PlugInClassifier

_CLASSIFIERS = {kind._tag: kind for kind in (PlugInClassifier, BayesianClassifier)}


def load(path: str | PathLike[str], *, tokenizer: Tokenizer = None) -> Any:
    """The classifier that ``save`` wrote. If its tokenizer was a function, pass that function again."""
    contents = model_file.read(path, tokenizer, older.upgraded)
    settings, model = contents.settings, contents.model
    if texts := [block for block in model.summary.blocks if isinstance(block, OfWords)]:
        # The default of the release that wrote the file may not be today's, and later rows must be split alike.
        settings["tokenizer"] = texts[0].dictionary.rule
        model = replace(model, options=replace(model.options, tokenizer=settings["tokenizer"]))
    if contents.classifier == BayesianClassifier._tag:
        settings.setdefault("evidence", "model")  # Formats 1 and 2 know no other.
    return holding(_CLASSIFIERS[contents.classifier](**settings), model)
