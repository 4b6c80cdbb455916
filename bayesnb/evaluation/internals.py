"""Whether a model has been recalibrated on some rows. Scores on those rows would flatter it."""

from bayesnb.core.labels import Labels
from bayesnb.core.table import Table
from bayesnb.estimator.classifier import GenerativeClassifier, fitted
from bayesnb.model.recognising import fingerprint


def was_recalibrated_on(model: GenerativeClassifier, table: Table, labels: Labels) -> bool:
    found = fitted(model).recalibration
    if found is None or found.rows != len(table):
        return False
    return found.fingerprint == fingerprint(fitted(model), table, labels)
