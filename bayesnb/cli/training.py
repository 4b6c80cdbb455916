"""What `fit` and `compare` share: training rows, read as the model's settings need."""

from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any

from bayesnb.cli.data import as_chosen, open_data

if TYPE_CHECKING:
    import pandas as pd

    from bayesnb.files.reading.table import OpenTable


def open_training(
    data: str,
    target: str,
    groups: str | None,
    settings: dict[str, Any],
    columns: dict[str, Any],
    reading: dict[str, Any],
) -> AbstractContextManager["OpenTable"]:
    if groups:  # Read as an identifier, since it is no feature.
        reading = reading | {"id": (*reading.get("id", ()), groups)}
    chosen = as_chosen(columns, settings.get("family"))
    return open_data(data, target=target, keep_unlabelled=settings.get("semi_supervised", False), **reading, **chosen)


def group_codes(rows: "pd.DataFrame", groups: str) -> Any:
    return rows.index.get_level_values(groups).factorize(use_na_sentinel=False)[0]
