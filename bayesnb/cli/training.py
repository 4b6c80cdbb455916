from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any

from bayesnb.cli.data import open_data

if TYPE_CHECKING:
    from bayesnb.files.reading.table import OpenTable

NO_GROUPS = "none"
_READ_AS = {  # The reading option that each family needs.
    "numeric": ("gaussian", "student_t", "multinomial", "poisson"),
    "text": ("word_counts", "word_presence"),
}


def open_training(
    data: str,
    target: str,
    groups: str | None,
    settings: dict[str, Any],
    columns: dict[str, Any],
    reading: dict[str, Any],
    weights: str | None = None,
) -> AbstractContextManager["OpenTable"]:
    """Open training rows. A column that the ``settings`` give a family is kept, and is read as that family needs.

    ``groups`` is a column's name or "none". The frames record it, so it need not be passed to the library again.
    """
    options = reading | columns
    families = settings["family"] if isinstance(settings.get("family"), dict) else {}
    for option, needing in _READ_AS.items():
        options[option] = [*options.get(option, ()), *(column for column in families if families[column] in needing)]
    if groups and groups != NO_GROUPS:  # Read as an identifier, so that it is not a feature.
        options["id"] = [*options.get("id", ()), groups]
    return open_data(
        data,
        **options,
        target=target,
        kept=[column for column in families if families[column] != "auto"],
        groups=False if groups == NO_GROUPS else groups,
        weights=weights,
        keep_unlabelled=settings.get("semi_supervised", False),
    )
