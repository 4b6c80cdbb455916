"""What `fit` and `compare` share: training rows, read as the model's settings need."""

from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any

from bayesnb.cli.data import as_chosen, open_data

if TYPE_CHECKING:
    from bayesnb.files.reading.table import OpenTable

NO_GROUPS = "none"


def open_training(
    data: str,
    target: str,
    groups: str | None,
    settings: dict[str, Any],
    columns: dict[str, Any],
    reading: dict[str, Any],
    weights: str | None = None,
) -> AbstractContextManager["OpenTable"]:
    """The frames record `groups`, a column's name or "none", so the library need not be told of it."""
    hints: dict[str, Any] = {"keep_unlabelled": settings.get("semi_supervised", False), "weights": weights}
    if groups == NO_GROUPS:
        hints["groups"] = False
    elif groups:  # Read as an identifier, since it is no feature.
        hints["groups"] = groups
        reading = reading | {"id": (*reading.get("id", ()), groups)}
    return open_data(data, target=target, **hints, **reading, **as_chosen(columns, settings.get("family")))
