"""`bayesnb study iris wine breast-cancer`, from start to exit with an empty compilation cache.

    python study_job.py [FOLDER]             its time and peak memory; FOLDER keeps its report
    python study_job.py --same [FLAGS]       whether a kill and a resume, and a local Dask cluster, give the same scores

FLAGS replace the command's arguments, as in `--same iris --sizes 20,50`.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from bench import environment, show
from streaming import measure

TABLES = ["iris", "wine", "breast-cancer"]
ON_DASK = """
import sys, joblib, distributed
from bayesnb.cli import main
with distributed.Client(n_workers=2, threads_per_worker=1, dashboard_address=None), joblib.parallel_config("dask"):
    main(sys.argv[1:])
"""


def scores(folder):
    """By each fit's key."""
    lines = Path(folder, "fits.jsonl").read_text().split("\n")
    return {key: value for line in lines if line.endswith("]}") for key, value in json.loads(line).items()}


def timed(folder):
    with tempfile.TemporaryDirectory() as cache:
        os.environ.pop("JAX_COMPILATION_CACHE_DIR", None)
        os.environ["BAYESNB_CACHE"] = cache
        seconds, peak = measure("-m", "bayesnb", "study", *TABLES, "--quiet", "-o", folder or cache)
        show(["fits", "seconds", "peak MB"], [[len(scores(folder or cache)), f"{seconds:.0f}", f"{peak:.0f}"]])
    print(environment())


def same(arguments):
    with tempfile.TemporaryDirectory() as root:
        plain, resumed, dask = (Path(root, name) for name in ("plain", "resumed", "dask"))
        job = ["study", *arguments, "--quiet", "-o"]
        subprocess.run([sys.executable, "-m", "bayesnb", *job, plain], check=True, capture_output=True)
        expected = scores(plain)

        with subprocess.Popen([sys.executable, "-m", "bayesnb", *job, resumed]) as process:
            while not (resumed / "fits.jsonl").exists() or len(scores(resumed)) < len(expected) // 2:
                time.sleep(0.1)
            process.kill()
        kept = len(scores(resumed))
        subprocess.run([sys.executable, "-m", "bayesnb", *job, resumed], check=True, capture_output=True)
        subprocess.run([sys.executable, "-c", ON_DASK, *job, dask], check=True, capture_output=True)

        runs = {f"killed after {kept} fits, and resumed": resumed, "on a Dask cluster of two processes": dask}
        equal = {
            name: sum(scores(run).get(key) == each for key, each in expected.items()) for name, run in runs.items()
        }
        show(["run", f"identical fits, of {len(expected)}"], list(map(list, equal.items())))


if __name__ == "__main__":
    if sys.argv[1:2] == ["--same"]:
        same(sys.argv[2:] or TABLES)
    else:
        timed(sys.argv[1] if sys.argv[1:] else None)
