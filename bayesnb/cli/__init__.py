"""The command line: arguments and exit codes. The library does the work.

Modules here import the library inside their functions, so that `--help` needs nothing but click.
"""

import click

from bayesnb import __version__
from bayesnb.cli.compare import compare, demo, report
from bayesnb.cli.console import console_flags
from bayesnb.cli.exits import Program
from bayesnb.cli.fit import fit, recalibrate
from bayesnb.cli.predict import (
    discriminant_coordinates,
    effects,
    importance,
    next_labels,
    next_measurement,
    predict,
    scorecard,
)
from bayesnb.cli.study import study

__all__ = ["main"]


@click.group(
    "bayesnb",
    cls=Program,
    commands=[
        compare,
        study,
        fit,
        predict,
        report,
        recalibrate,
        importance,
        effects,
        discriminant_coordinates,
        next_measurement,
        next_labels,
        scorecard,
        demo,
    ],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, message="bayesnb %(version)s")
@console_flags
def main() -> None:
    """Classify the rows of a table, and see how far to trust the answers.

    \b
    Examples:
      bayesnb compare wine
      bayesnb compare penguins.csv --target species -o results
      bayesnb study iris wine breast-cancer
      bayesnb fit penguins.csv --target species -o penguins.nc
      bayesnb predict penguins.nc new.csv -o predictions.csv
      bayesnb report penguins.nc penguins.csv

    Exit codes: 0 done, 2 bad input or usage, 3 diagnostics failed under --strict.
    """
