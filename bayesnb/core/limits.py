"""Sizes past which a fit is refused at once, rather than left to exhaust the machine."""

import os
from contextlib import suppress
from pathlib import Path

from bayesnb.core.errors import InputError

# docs/large-data.md gives the cost of a fit at each of the next four limits.
CLASSES = 10_000
BAYESIAN_CLASSES = 2_000  # With more, the held-out rows grow with the classes, and their cost with its square.
CORRELATED_COLUMNS = 5_000
SAMPLED_CORRELATED_COLUMNS = 150
MEMORY_SHARE = 0.75  # The rest is for the user's own data and other programs.

FACTOR = "Use the Bayesian classifier with covariance='factor' (--covariance factor), which takes any width."
DIAGONAL = "Use the plug-in classifier with covariance='diagonal' (--covariance diagonal), which needs least memory."


def machine_memory() -> int:
    """Bytes of memory that the machine, or its container, has; 16 GiB where the system does not tell."""
    memory = 16 << 30
    with suppress(AttributeError, OSError, ValueError):
        memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    with suppress(OSError, ValueError):
        memory = min(memory, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return memory


def require_memory(numbers: float, purpose: str, remedy: str) -> None:
    """Refuse a job whose float64 ``numbers`` would take more than ``MEMORY_SHARE`` of the machine's memory."""
    needed = 8 * numbers
    if needed < 1 << 26:  # Any machine has this much, so the system need not be asked.
        return
    allowed = MEMORY_SHARE * machine_memory()
    if needed > allowed:
        raise InputError(
            f"{purpose} would need about {needed / 1e9:,.1f} GB of memory, and the limit on this machine is "
            f"{allowed / 1e9:,.1f} GB. {remedy}"
        )


def require_rows_held(cells: int) -> None:
    """Refuse to keep so many cells of rows if a fit, which needs about six numbers for each, would run out of memory.

    Rows are kept in place of their moments when a table is wide or has gaps.
    """
    require_memory(6 * cells, "The rows, which this covariance has to keep,", f"Train on fewer rows. Or: {DIAGONAL}")


def require_columns(columns: int, most: int, purpose: str) -> None:
    """Refuse a full covariance over more than ``most`` columns."""
    if columns > most:
        raise InputError(f"{purpose} takes at most {most:,} numeric columns, and this table has {columns:,}. {FACTOR}")
