"""What ``compare``, ``assess`` and ``study`` return: a verdict and tables, which can be drawn and written."""

import json
from abc import ABC, abstractmethod
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from bayesnb import evaluation
from bayesnb.evaluation.held_out import predict
from bayesnb.evaluation.notes import stage
from bayesnb.files.outputs import atomic, expanded, exporting, make_folder
from bayesnb.files.writing import write_csv

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Results(ABC):
    """``bayesnb.evaluation`` computes the abstract members, and ``bayesnb.report`` draws them.

    The drawing code is imported only by the methods that draw.
    """

    source: str | None = None  # Where the rows came from, for the report's heading; yours to set.

    @property
    @abstractmethod
    def ok(self) -> bool:
        """Whether every fit passed the sampler's diagnostics."""

    @property
    @abstractmethod
    def verdict(self) -> list[str]:
        """A few plain sentences, the most important first."""

    @property
    @abstractmethod
    def methods(self) -> str:
        """A paragraph for a paper, on what was fitted and how it was judged."""

    @abstractmethod
    def summary(self) -> dict[str, Any]:
        """Every headline number, as strict JSON."""

    @abstractmethod
    def tables(self) -> dict[str, pd.DataFrame]:
        """Every result as a data frame, by the name that ``export`` gives its files."""

    def figures(self) -> dict[str, "Figure"]:
        """The report's figures, by name. They are not pyplot's, so none needs closing."""
        from bayesnb.report import figures

        return figures(self)

    def _page(self) -> str:
        from bayesnb.report import page

        return page(self)

    def _repr_html_(self) -> str | None:
        from bayesnb.report import notebook

        return notebook(self)

    def _arviz_tree(self) -> Any:
        """The draws to export, if there are any."""
        return None

    def __repr__(self) -> str:
        return "\n".join(self.verdict)

    def report(self, path: str | PathLike[str]) -> Path:
        """Write one HTML file that needs no network."""
        stage("Drawing the report.")
        return _write_text(path, self._page())

    def write(self, directory: str | PathLike[str]) -> Path:
        """Write ``report.html`` and ``summary.json``."""
        folder = make_folder(directory)
        stage("Drawing the report.")
        return self._write(folder, self._page())

    def _write(self, folder: Path, page: str) -> Path:
        _write_text(folder / "report.html", page)
        _write_text(folder / "summary.json", json.dumps(self.summary(), indent=2, allow_nan=False) + "\n")
        return folder

    def export(self, directory: str | PathLike[str]) -> Path:
        """Write each table as CSV and LaTeX, each figure as SVG and PDF, the methods paragraph and, of a Bayesian
        model, ArviZ's tree. They take the place of the folder's last export."""
        stage("Exporting the tables and figures.")
        from bayesnb.report import latex, save_figure

        with exporting(directory) as folder:
            for name, table in self.tables().items():
                write_csv(table, folder / f"{name}.csv")
                _write_text(folder / f"{name}.tex", latex(table))
            for name, figure in self.figures().items():
                save_figure(figure, folder / f"{name}.svg")
                save_figure(figure, folder / f"{name}.pdf")
            _write_text(folder / "methods.txt", self.methods + "\n")
            tree = self._arviz_tree()
            if tree is not None:
                with atomic(folder / "arviz.nc") as draft:
                    tree.to_netcdf(draft, engine="h5netcdf")
        return expanded(directory)


class Assessment(evaluation.Assessment, Results):
    __doc__ = evaluation.Assessment.__doc__


class Comparison(evaluation.Comparison, Results):
    __doc__ = evaluation.Comparison.__doc__

    @cached_property
    def assessment(self) -> Assessment:
        """The classifier that was fitted to all rows, as ``assess`` finds it on those."""
        return Assessment(self._checked, self._target, predict(self._checked, None), self.notes)


def _write_text(path: str | PathLike[str], text: str) -> Path:
    with atomic(path) as draft:
        draft.write_text(text, encoding="utf-8", errors="replace")
    return expanded(path)
