"""The reader's limits, so that a wrong file is refused in seconds and does not exhaust the memory."""

from bayesnb.core.errors import InputError
from bayesnb.core.limits import machine_memory

MOST_COLUMNS = 50_000
LONGEST_CELL = 1_000_000  # Characters.
LONGEST_LINE = 64_000_000  # Characters.
BLOCK_BYTES = 4_000_000  # Read at a time. The first block settles the layout and the column types.


def most_memory() -> int:
    """Bytes that a table may fill: a third of the machine's, since joining its chunks doubles it."""
    return machine_memory() // 3


def require_memory(name: str, estimate: float) -> None:
    """Refuse a table that is estimated not to fit."""
    if estimate > most_memory():
        raise InputError(
            f"{name} would fill about {estimate / 1e9:,.1f} GB of memory, and the limit on this machine is "
            f"{most_memory() / 1e9:,.1f} GB. Choose fewer columns with --columns, or take a sample of the "
            "rows. `bayesnb fit` and `bayesnb predict` can stream a CSV or Parquet file of any size."
        )


def require_width(name: str, columns: int) -> None:
    """Refuse a table of too many columns, which most often has its rows and columns exchanged."""
    if columns > MOST_COLUMNS:
        raise InputError(
            f"{name} has {columns:,} columns, and the limit is {MOST_COLUMNS:,}. Each row must be one case; "
            "transpose the table if it is not. In Python, `fit` takes wider data as a sparse matrix."
        )
