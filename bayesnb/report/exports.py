"""The files of an export: every table and figure, and the few that a paper needs in a folder of their own."""

import io
from collections.abc import Iterator
from typing import Any

from bayesnb.files.outputs import write_csv
from bayesnb.report import estimates, figures
from bayesnb.report.canvas import rendered
from bayesnb.report.tables import latex

_PAPER_FIGURES = (
    "probabilities",
    "calibration",
    "roc",
    "decision_curve",
    "importance",
    "gain_plug_in",
    "gain_regularised",
)


def files(results: Any, arviz_tree: Any) -> Iterator[tuple[str, bytes]]:
    """Each file's path and content. They are made in memory, so that only plain writes can meet a full disk."""
    for_paper = estimates.for_paper(results)
    texts = dict.fromkeys(["methods.txt", "paper/methods.txt"], results.methods + "\n")
    for name, table in results.tables().items():
        write_csv(table, stream := io.StringIO())
        texts |= {f"{name}.csv": stream.getvalue(), f"{name}.tex": latex(for_paper.get(name, table))}
    texts |= {f"paper/{name}.tex": latex(table) for name, table in for_paper.items()}
    for name, text in texts.items():
        yield name, text.encode(errors="replace")
    for name, figure in figures(results).items():
        yield f"{name}.svg", rendered(figure, ".svg")
        yield f"{name}.pdf", (pdf := rendered(figure, ".pdf"))
        if name in _PAPER_FIGURES:
            yield f"paper/{name}.pdf", pdf
    if arviz_tree is not None:
        yield "arviz.nc", arviz_tree.to_netcdf(engine="h5netcdf")
