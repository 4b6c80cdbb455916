"""Run every benchmark of docs/performance.md, one at a time, and print its tables. Allow two hours.

BAYESNB_SHARED=FOLDER BAYESNB_RELEASE=CHECKOUT python examples/benchmarks/run.py
"""

import os
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent
FIGURE = HERE.parents[1] / "docs" / "sampling.png"
JOBS = [
    ["sampling", "--figure", FIGURE],
    ["main_job"],
    ["study_job"],
    ["first_fit", "--all"],
    ["first_fit", "--predict"],
    ["first_fit", "--shapes"],
    ["hard_tables", "--limit"],
    ["wide"],
    ["discrete"],
    ["diagnostics"],
    ["throughput"],
    ["growth"],
    ["streaming", "--gigabytes", "0.1"],
    ["streaming", "--gigabytes", "1"],
    ["gpu"],
]
# These two make some OpenBLAS builds use slower kernels, and a cache would hide the time that compiling takes.
UNSET = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "JAX_COMPILATION_CACHE_DIR")

if __name__ == "__main__":
    variables = {name: value for name, value in os.environ.items() if name not in UNSET}
    for script, *arguments in JOBS:
        print(f"\n## {script}\n", flush=True)
        subprocess.run([sys.executable, HERE / f"{script}.py", *arguments], env=variables, check=True)
