"""`bayesnb demo`."""

from bayesnb.cli.compare import Destination, report_command
from bayesnb.cli.exits import DiagnosticsFailed
from bayesnb.cli.flags import flag_group
from bayesnb.cli.settings import seed_flag


@flag_group("settings", "Options", seed_flag())
@report_command("Work through an example with three classes.", "bayesnb-demo")
def demo(to: Destination, settings: dict[str, int]) -> None:
    """Work through an example with three classes and two features.

    Prints Bayes' rule for three points, and writes the density contours, the decision maps and a report.

    \b
    Examples:
      bayesnb demo
      bayesnb demo -o example --seed 1
    """
    folder, console = to.prepare(), to.console
    from bayesnb.evaluation.demo import write_demo

    comparison, table = write_demo(folder, progress=console.shows_progress, **settings)
    text = table.to_string(index=False, float_format="{:.4f}".format, na_rep="")
    console.result([text, "", *comparison.verdict], comparison.summary())
    console.say(f"Wrote {folder / 'report.html'}, with its table and pictures beside it.")
    if console.strict and not comparison.ok:
        raise DiagnosticsFailed
