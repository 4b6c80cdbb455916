"""The three-class example."""

from os import PathLike
from pathlib import Path

from bayesnb.comparison import compare
from bayesnb.datasets import three_classes


def write_demo(directory: str | PathLike[str], random_state: int = 0) -> Path:
    """Write the example's report into a folder."""
    table = three_classes(random_state)
    return compare(table[["x1", "x2"]], table["class"], random_state=random_state).write(directory)
