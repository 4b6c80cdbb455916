"""What an assessment, a comparison and a study share: a verdict and tables, which can be drawn and written."""

import json
import platform
from abc import ABC, abstractmethod
from collections.abc import Mapping
from functools import cache
from importlib.metadata import version
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayesnb import __version__
from bayesnb.core.errors import stage
from bayesnb.files.outputs import export, make_folder, write_text

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_PACKAGES = ("numpy", "scipy", "pandas", "scikit-learn", "jax", "numpyro", "arviz-stats", "matplotlib")


class Results(ABC):
    """``bayesnb.report`` loads Matplotlib, so only the methods that draw import it."""

    kind: str  # "assessment", "comparison" or "study", which decides the page and its figures.
    source: str | None = None  # The name of the data, for the report's heading. The user may set it.
    _TABLES: tuple[str, ...]  # The attributes that ``tables`` gives.

    @property
    @abstractmethod
    def verdict(self) -> list[str]:
        """A few plain sentences, the most important first."""

    @property
    def headline(self) -> list[str]:
        """Those of the verdict's sentences that are on the report's first screen."""
        return self.verdict

    @property
    @abstractmethod
    def methods(self) -> str:
        """A paragraph for a paper, on what was fitted and how it was judged."""

    @abstractmethod
    def summary(self) -> dict[str, Any]:
        """Every headline number, as strict JSON: an infinite number is ``"inf"``, and an undefined one ``None``."""

    @abstractmethod
    def _arviz_tree(self) -> Any:
        """The draws to export, or ``None`` if there are none."""

    def _more_tables(self) -> dict[str, Any]:
        """The tables that are not plain attributes."""
        return {}

    def tables(self) -> dict[str, pd.DataFrame]:
        """Every result as a data frame, by the name that ``export`` gives its files."""
        tables = {name: getattr(self, name) for name in self._TABLES} | self._more_tables()
        return {name: table for name, table in tables.items() if table is not None and len(table)}

    def figures(self) -> dict[str, "Figure"]:
        """Every figure, by name. They are not pyplot's, so none needs closing."""
        from bayesnb.report import figures

        return figures(self)

    def _page(self, **example: Any) -> str:
        from bayesnb.report import page

        stage("Drawing the report.")
        return page(self, **example)

    def __repr__(self) -> str:
        return "\n".join(self.verdict)

    def report(self, path: str | PathLike[str]) -> Path:
        """Write one HTML file that needs no network."""
        return write_text(path, self._page())

    def write(self, directory: str | PathLike[str]) -> Path:
        """Write ``report.html`` and ``summary.json``."""
        return self._write(make_folder(directory), self._page())

    def _write(self, folder: Path, page: str) -> Path:
        write_text(folder / "report.html", page)
        write_text(folder / "summary.json", json.dumps(self.summary(), indent=2, allow_nan=False) + "\n")
        return folder

    def export(self, directory: str | PathLike[str]) -> Path:
        """Write each table as CSV and LaTeX, each figure as SVG and PDF, the methods paragraph and, for a Bayesian
        model, ArviZ's tree. The subfolder ``paper`` has the few that a paper needs. They replace the last export."""
        from bayesnb.report.exports import files

        stage("Exporting the tables and figures.")
        return export(directory, files(self, self._arviz_tree()))


@cache
def versions() -> dict[str, str]:
    return {"bayesnb": __version__, "python": platform.python_version()} | {name: version(name) for name in _PACKAGES}


def strict(value: Any) -> Any:
    """Convert ``value`` to JSON's own types. A frame becomes a list of records, NaN null, and infinity a string.

    >>> strict({"loss": np.float64("inf"), 3: (float("nan"), np.True_)})
    {'loss': 'inf', '3': [None, True]}
    """
    if hasattr(value, "to_dict"):
        value = value.to_dict("records") if isinstance(value, pd.DataFrame) else value.to_dict()
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): strict(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [strict(each) for each in value]
    if isinstance(value, float) and not np.isfinite(value):
        return None if np.isnan(value) else str(value)
    if value is None or isinstance(value, bool | int | float | str):
        return value
    # The text of a generator or a function holds a memory address, which would differ from run to run.
    if isinstance(value, np.random.Generator | np.random.RandomState):
        return type(value).__name__
    return getattr(value, "__qualname__", None) or " ".join(str(value).split())
