"""Time and peak memory of `bayesnb compare`, from start to exit: with an empty compilation cache, and again.

    python main_job.py                           wine, and the suite's hepatitis
    python main_job.py DATA --target COLUMN      a table of your own

If BAYESNB_RELEASE names a checkout of an earlier release, that runs too, with an empty cache. The runs take turns, and
each ratio is within one round, since a machine's speed drifts. The memory is that of the largest process.
"""

import os
import sys
import tempfile
from pathlib import Path

from bench import environment, shared, show, spread
from streaming import measure

ROUNDS = 3
HERE = str(Path(__file__).resolve().parents[2])


def runs(checkout: str, table: list, count: int) -> list[tuple[float, float]]:
    with tempfile.TemporaryDirectory() as folder:
        os.environ |= {"BAYESNB_CACHE": folder, "PYTHONPATH": checkout}
        return [measure("-P", "-m", "bayesnb", "compare", *table, "--quiet", "-o", folder) for _ in range(count)]


def one_round(table: list) -> dict[str, tuple[float, float]]:
    release = os.environ.get("BAYESNB_RELEASE")
    found = {"release, empty cache": runs(release, table, 1)[0]} if release else {}
    return found | dict(zip(("empty cache", "cached"), runs(HERE, table, 2), strict=True))


def timed(table: list) -> None:
    rounds = [one_round(table) for _ in range(ROUNDS)]
    first, lines = next(iter(rounds[0])), []
    for run in rounds[0]:
        seconds, peaks = zip(*(each[run] for each in rounds), strict=True)
        ratios = [each[run][0] / each[first][0] for each in rounds]
        lines.append([run, spread(seconds), spread(ratios), f"{max(peaks):.0f}"])
    show([Path(table[0]).stem, "seconds", "over the first", "peak MB"], lines)


if __name__ == "__main__":
    os.environ.pop("JAX_COMPILATION_CACHE_DIR", None)
    timed(sys.argv[1:] or ["wine"])
    if not sys.argv[1:]:
        timed([shared("suite", "tables", "hepatitis.csv"), "--target", "class"])
    print(environment())
