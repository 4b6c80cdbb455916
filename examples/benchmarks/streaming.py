"""Time and peak memory of `bayesnb fit` and `bayesnb predict` on files larger than memory.

    python examples/benchmarks/streaming.py                   # 5 GB of CSV, then 5 GB of Parquet
    python examples/benchmarks/streaming.py --gigabytes 0.3

The yardstick is one pass over the same file by pandas or PyArrow that computes nothing. The rows are
20 Gaussian features of 5 classes. Needs the `parquet` extra, a POSIX system, and free space for one
file and its predictions, about twice the size asked for.
"""

import argparse
import os
import platform
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path
from typing import Any

FEATURES, CLASSES, ROWS_AT_ONCE = 20, 5, 100_000
BARE_PASS = {
    "csv": "import sys, pandas\nfor _ in pandas.read_csv(sys.argv[1], chunksize=100_000): pass",
    "parquet": "import sys, pyarrow.parquet as pq\n"
    "for _ in pq.ParquetFile(sys.argv[1], pre_buffer=False).iter_batches(): pass",
}


def batches() -> Iterator[Any]:
    import numpy as np
    import pyarrow as pa

    rng = np.random.default_rng(0)
    means = rng.normal(scale=0.3, size=(CLASSES, FEATURES))
    mixing = np.eye(FEATURES) + rng.normal(scale=0.1, size=(FEATURES, FEATURES))
    while True:
        labels = rng.integers(CLASSES, size=ROWS_AT_ONCE)
        X = (means[labels] + rng.normal(size=(ROWS_AT_ONCE, FEATURES)) @ mixing).round(6)
        yield pa.table({f"x{j}": X[:, j] for j in range(FEATURES)} | {"label": np.array(list("abcde"))[labels]})


def generate(path: Path, size: float) -> None:
    """Write rows until the file has this many bytes, and print how many that took."""
    import pyarrow.csv
    import pyarrow.parquet

    rows = batches()
    open_writer = pyarrow.csv.CSVWriter if path.suffix == ".csv" else pyarrow.parquet.ParquetWriter
    count = 0
    with open_writer(path, next(rows).schema) as writer:
        while path.stat().st_size < size:
            writer.write_table(next(rows))
            count += ROWS_AT_ONCE
    print(count)


def measure(*arguments: object) -> tuple[float, float]:
    """Seconds and peak resident megabytes of a fresh Python process."""
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if code := os.waitstatus_to_exitcode(status):
        sys.exit(f"{arguments} ended with code {code}.")
    return time.perf_counter() - start, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6


def benchmark(format: str, gigabytes: float, folder: Path) -> None:
    data, model = folder / f"rows.{format}", folder / "model.nc"
    # A child's peak memory starts from its parent's, so the parent does no work of its own.
    generator = [sys.executable, __file__, "--generate", str(data), "--gigabytes", str(gigabytes)]
    rows, size = int(subprocess.check_output(generator)), data.stat().st_size
    fit = ["-m", "bayesnb", "fit", data, "--target", "label", "--quiet", "--stream", "-o"]
    jobs = {
        "one bare pass": ["-c", BARE_PASS[format], data],
        "fit, plug-in": [*fit, model, "--method", "plug-in"],
        "fit, Bayesian": [*fit, folder / "bayesian.nc"],
        "predict, plug-in": ["-m", "bayesnb", "predict", model, data, "--quiet", "-o", folder / "out.csv"],
    }
    for job, arguments in jobs.items():
        seconds, peak = measure(*arguments)
        file = f"{format}, {size / 1e9:.1f} GB, {rows:,} rows"
        print(f"| {file} | {job} | {seconds:.1f} | {size / 1e6 / seconds:.0f} | {peak:.0f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--gigabytes", type=float, default=5.0, help="the size of each file")
    parser.add_argument("--formats", nargs="+", choices=list(BARE_PASS), default=list(BARE_PASS))
    parser.add_argument("--folder", help="where to put the temporary files")
    parser.add_argument("--generate", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.generate:
        return generate(options.generate, options.gigabytes * 1e9)

    versions = ", ".join(f"{name} {version(name)}" for name in ("bayesnb", "pandas", "pyarrow"))
    print(f"Python {platform.python_version()}, {versions}; {os.cpu_count()} cores\n")
    print("| file | job | seconds | MB a second | peak MB |\n|---|---|---:|---:|---:|", flush=True)
    for format in options.formats:
        with tempfile.TemporaryDirectory(dir=options.folder) as folder:
            benchmark(format, options.gigabytes, Path(folder))


if __name__ == "__main__":
    main()
