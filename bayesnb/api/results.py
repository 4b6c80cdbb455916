"""What ``compare`` and ``assess`` return: findings that can also be drawn and written."""

import json
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from bayesnb import evaluation
from bayesnb.evaluation.findings import Findings
from bayesnb.evaluation.notes import stage
from bayesnb.files.outputs import atomic, make_folder
from bayesnb.files.writing import write_csv

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Reported(Findings):
    """The drawing code is imported only by the methods that draw."""

    def report(self, path: str | PathLike[str]) -> Path:
        """Write one HTML file that needs no network."""
        return _write_text(path, self._page())

    def write(self, directory: str | PathLike[str]) -> Path:
        """Write ``report.html`` and ``summary.json``."""
        return self._write(make_folder(directory), self._page())

    def _page(self) -> str:
        stage("Drawing the report.")
        from bayesnb.report import page

        return page(self)

    def _write(self, folder: Path, report: str) -> Path:
        _write_text(folder / "report.html", report)
        _write_text(folder / "summary.json", json.dumps(self.summary(), indent=2, allow_nan=False) + "\n")
        return folder

    def figures(self) -> dict[str, "Figure"]:
        """The report's figures, by name. They are not pyplot's, so none needs closing."""
        from bayesnb.report import figures

        return figures(self)

    def export(self, directory: str | PathLike[str]) -> Path:
        """Write each table as CSV and LaTeX, each figure as SVG and PDF, the methods paragraph and, of a Bayesian
        model, ArviZ's tree."""
        stage("Exporting the tables and figures.")
        from bayesnb.report import latex, save_figure

        folder = make_folder(directory)
        for name, table in self.tables().items():
            write_csv(table, folder / f"{name}.csv")
            _write_text(folder / f"{name}.tex", latex(table))
        for name, figure in self.figures().items():
            save_figure(figure, folder / f"{name}.svg")
            save_figure(figure, folder / f"{name}.pdf")
        _write_text(folder / "methods.txt", self.methods + "\n")
        if (tree := self._arviz_tree()) is not None:
            with atomic(folder / "arviz.nc") as draft:
                tree.to_netcdf(draft, engine="h5netcdf")
        return folder

    def _repr_html_(self) -> str:
        from bayesnb.report import notebook

        return notebook(self)


class Assessment(evaluation.Assessment, Reported):
    __doc__ = evaluation.Assessment.__doc__


class Comparison(evaluation.Comparison, Reported):
    __doc__ = evaluation.Comparison.__doc__


def _write_text(path: str | PathLike[str], text: str) -> Path:
    with atomic(path) as draft:
        draft.write_text(text, encoding="utf-8", errors="replace")
    return Path(path)
