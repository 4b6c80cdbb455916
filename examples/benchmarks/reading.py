"""Processor time and peak memory of `read_table`, beside the release in the folder named by BAYESNB_RELEASE.

BAYESNB_RELEASE=../release python examples/benchmarks/reading.py
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd

READ = """
import sys, time, warnings
import pandas
warnings.simplefilter("ignore")
start = time.process_time()
from bayesnb import read_table
read_table(sys.argv[1], "kind")
peak = next(line for line in open("/proc/self/status") if line.startswith("VmHWM")).split()[1]
print(f"{time.process_time() - start:.2f} s, {int(peak) / 1e3:,.0f} MB")
"""


def write_tables(folder):
    rng = np.random.default_rng(0)
    for name, shape in {"small": (150, 4), "long": (300_000, 10), "wide": (50, 20_000)}.items():
        table = pd.DataFrame(rng.normal(size=shape).round(4)).add_prefix("x").copy()
        table.assign(kind=rng.choice(["early", "late"], len(table))).to_csv(folder / f"{name}.csv", index=False)
    book = openpyxl.Workbook()
    for row in [["x", "kind"], *([i / 7, "ab"[i % 2]] for i in range(1000))]:
        book.active.append(row)
    book.active["XFD2"] = "stray"
    book.save(folder / "stray.xlsx")


if __name__ == "__main__":
    versions = {"this": Path(__file__).parents[2], "release": Path(os.environ["BAYESNB_RELEASE"])}
    with tempfile.TemporaryDirectory() as folder:
        write_tables(Path(folder))
        for path in sorted(Path(folder).iterdir()):
            for name, checkout in versions.items():
                command, there = [sys.executable, "-c", READ, path], {"PYTHONPATH": str(checkout.resolve())}
                run = subprocess.run(command, cwd=folder, env=os.environ | there, capture_output=True, text=True)
                print(f"{path.name:12}{name:9}{run.stdout.strip() or run.stderr.splitlines()[-1]}")
