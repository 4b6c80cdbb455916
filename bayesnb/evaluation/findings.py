"""What a comparison and an assessment share: a verdict, tables, and the ways to hand them on."""

import json
from abc import ABC, abstractmethod
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from bayesnb.evaluation.provenance import strict, versions
from bayesnb.evaluation.verdict import Finding
from bayesnb.files.writing import atomic, make_folder, write_csv

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Findings(ABC):
    """The drawing code is imported only by the methods that draw."""

    @property
    @abstractmethod
    def ok(self) -> bool:
        """Whether every fit passed the sampler's diagnostics."""

    @abstractmethod
    def tables(self) -> dict[str, pd.DataFrame]:
        """Every result as a data frame, by the name that ``export`` gives its files."""

    @abstractmethod
    def _judge(self) -> list[Finding]: ...

    @abstractmethod
    def _figures_of_merit(self) -> dict[str, Any]: ...

    @cached_property
    def _findings(self) -> list[Finding]:
        return self._judge()

    @property
    def verdict(self) -> list[str]:
        """A few plain sentences: did sampling work, does the model fit, how well it predicts, what to do next."""
        return [finding.sentence for finding in self._findings]

    def summary(self) -> dict[str, Any]:
        """Every headline number, as strict JSON: an infinite number is ``"inf"``, and an undefined one ``None``."""
        outcomes = {finding.topic: finding.outcome for finding in self._findings if finding.outcome}
        opening = {"ok": self.ok, "verdict": self.verdict, "outcomes": outcomes}
        return dict(strict(opening | self._figures_of_merit() | {"versions": versions()}))

    def report(self, path: str | PathLike[str]) -> Path:
        """Write one HTML file that needs no network."""
        from bayesnb.report import page

        return _write_text(path, page(self))

    def write(self, directory: str | PathLike[str]) -> Path:
        """Write ``report.html`` and ``summary.json``."""
        from bayesnb.report import page

        return self._write(make_folder(directory), page(self))

    def _write(self, folder: Path, report: str) -> Path:
        _write_text(folder / "report.html", report)
        _write_text(folder / "summary.json", json.dumps(self.summary(), indent=2, allow_nan=False) + "\n")
        return folder

    def figures(self) -> dict[str, "Figure"]:
        """The report's figures, by name. They are not pyplot's, so none needs closing."""
        from bayesnb.report import figures

        return figures(self)

    def export(self, directory: str | PathLike[str]) -> Path:
        """Write each table as CSV and LaTeX, and each figure as SVG and PDF."""
        from bayesnb.report import latex, save_figure

        folder = make_folder(directory)
        for name, table in self.tables().items():
            write_csv(table, folder / f"{name}.csv")
            _write_text(folder / f"{name}.tex", latex(table))
        for name, figure in self.figures().items():
            save_figure(figure, folder / f"{name}.svg")
            save_figure(figure, folder / f"{name}.pdf")
        return folder

    def __repr__(self) -> str:
        return "\n".join(self.verdict)

    def _repr_html_(self) -> str:
        from bayesnb.report import notebook

        return notebook(self)


def _write_text(path: str | PathLike[str], text: str) -> Path:
    with atomic(path) as draft:
        draft.write_text(text, encoding="utf-8", errors="replace")
    return Path(path)
