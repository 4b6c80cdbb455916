"""Time and peak memory of `bayesnb compare`, from start to exit: with an empty compilation cache, and again.

    python main_job.py [DATA --target COLUMN]      wine, unless a table is named

If BAYESNB_RELEASE names a checkout of an earlier release, that runs first, with an empty cache.
"""

import os
import sys
import tempfile
from pathlib import Path

from bench import environment, show
from streaming import measure


def runs(checkout: str, count: int) -> list[tuple[float, float]]:
    with tempfile.TemporaryDirectory() as folder:
        os.environ |= {"BAYESNB_CACHE": folder, "PYTHONPATH": checkout}
        job = ["-P", "-m", "bayesnb", "compare", *(sys.argv[1:] or ["wine"]), "--quiet", "-o", folder]
        return [measure(*job) for _ in range(count)]


if __name__ == "__main__":
    os.environ.pop("JAX_COMPILATION_CACHE_DIR", None)
    found = {"release, empty cache": runs(release, 1)[0]} if (release := os.environ.get("BAYESNB_RELEASE")) else {}
    found |= dict(zip(("empty cache", "cached"), runs(str(Path(__file__).resolve().parents[2]), 2), strict=True))
    first = next(iter(found.values()))[0]
    lines = [[job, f"{seconds:.1f}", f"{seconds / first:.2f}", f"{peak:.0f}"] for job, (seconds, peak) in found.items()]
    show(["run", "seconds", "over the first", "peak MB"], lines)
    print(environment())
