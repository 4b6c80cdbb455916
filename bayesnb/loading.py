"""Open a model file as a fitted classifier."""

from os import PathLike
from typing import Any

from bayesnb.bayesian import BayesianClassifier
from bayesnb.estimator.classifier import holding
from bayesnb.families.interface import Tokenizer
from bayesnb.files import model_file, older
from bayesnb.plug_in import PlugInClassifier

_CLASSIFIERS = {kind._tag: kind for kind in (PlugInClassifier, BayesianClassifier)}


def load(path: str | PathLike[str], *, tokenizer: Tokenizer = None) -> Any:
    """The classifier that ``save`` wrote. If its tokenizer was a function, pass that function again."""
    with model_file.refusing_damage(path):
        contents = older.with_former_defaults(model_file.read(path, tokenizer, older.upgraded))
        older.warn_of_faults(contents)
        return holding(_CLASSIFIERS[contents.classifier](**contents.settings), contents.model)
