"""Smallest effective sample size per second, beside the same posterior in NumPyro, Stan and PyMC.

Stan needs cmdstanpy and CmdStan (CMDSTAN names its folder), and PyMC needs pymc and nutpie. A peer that fails to
run is shown as absent.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
from pathlib import Path

from bench import BUILT_IN, environment, show, spread
from matplotlib.figure import Figure

ROWS = {  # Each row of the table: its sampler, and which of that sampler's fits.
    "bayesnb, compiled": ("ours", slice(1, None)),
    "bayesnb, first fit": ("ours", slice(1)),
    "bayesnb's default prior, compiled": ("default", slice(1, None)),
    "Stan, compiled": ("stan", slice(None)),
    "PyMC with nutpie, compiled": ("pymc", slice(None)),
    "textbook NumPyro, first fit": ("baseline", slice(None)),
}


def run(sampler: str, name: str, python: str) -> list:
    variables = {key: value for key, value in os.environ.items() if key != "JAX_COMPILATION_CACHE_DIR"}
    command = [python, Path(__file__).with_name("samplers.py"), sampler, name]
    result = subprocess.run(command, capture_output=True, text=True, env=variables)
    last = (result.stderr if result.returncode else result.stdout).strip().splitlines()[-1]
    print(sampler, name, last, file=sys.stderr, flush=True)
    return [] if result.returncode else json.loads(last)


def draw(rates: dict, path: Path) -> None:
    figure = Figure(figsize=(8, 3), layout="constrained")
    (axes,) = figure.subplots(1, len(rates), sharex=True, sharey=True, squeeze=False)
    for ax, (name, by_row) in zip(axes, rates.items(), strict=True):
        medians = [statistics.median(values) if values else float("nan") for values in by_row.values()]
        ax.scatter(medians, list(by_row), c=["#0072B2" if row.startswith("bayesnb") else "#999999" for row in by_row])
        ax.set(xscale="log", title=name.replace("_", " "), xlabel="smallest ESS per second")
        ax.grid(alpha=0.3)
    axes[0].invert_yaxis()
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", nargs="+", default=BUILT_IN)
    parser.add_argument("--figure", type=Path, default=Path("sampling.png"))
    parser.add_argument("--pymc-python", default=sys.executable, help="an interpreter that has PyMC, if not this one")
    options = parser.parse_args()
    rates, times = {}, {}
    for name in options.sets:
        samplers = dict.fromkeys(sampler for sampler, _ in ROWS.values())
        fits = {s: run(s, name, options.pymc_python if s == "pymc" else sys.executable) for s in samplers}
        rates[name] = {row: [ess / seconds for seconds, ess in fits[s][some]] for row, (s, some) in ROWS.items()}
        times[name] = {row: [seconds for seconds, _ in fits[s][some]] for row, (s, some) in ROWS.items()}
    for title, table in (("smallest ESS per second", rates), ("seconds", times)):
        cells = [
            [row, *(spread(by_row[row]) if by_row[row] else "absent" for by_row in table.values())] for row in ROWS
        ]
        show([title, *options.sets], cells)
    draw(rates, options.figure)
    print(environment())


if __name__ == "__main__":
    main()
