"""The time of a default fit in a new process with an empty cache, beside an earlier release, and of a refit of the
same shape, beside CatBoost's default. The clock covers ``fit`` alone, which loads JAX.

python first_fit.py                 five of the suite's tables at 400 rows, evenly spaced in size
python first_fit.py --all           all thirty, in about half an hour
python first_fit.py --predict       also predict_table on 10,000 rows, drawn from the training rows
python first_fit.py --shapes        generated tables of awkward shapes, without the peers
python first_fit.py --diagnostics   whether the defaults pass on all thirty at 50 and 400 rows, in one process
"""

import argparse
import json
import os
import subprocess
import sys
import time
import warnings
from importlib.util import find_spec

import numpy as np
import pandas as pd
from bench import environment, gaussian_classes, peak_memory, seconds, shared, show

SHAPES = {  # Rows, columns, classes, and the share of cells missing.
    "200 × 20, 3 classes": (200, 20, 3, 0),
    "the same, 30% missing": (200, 20, 3, 0.3),
    "500 × 20, 50 classes": (500, 20, 50, 0),
    "20 × 200, 2 classes": (20, 200, 2, 0),
    "20,000 × 100, 10 classes": (20_000, 100, 10, 0),
}


def training_rows(name: str, rows: int = 400) -> tuple:
    if name in SHAPES:
        X, y = gaussian_classes(*SHAPES[name][:3])
        return np.where(np.random.default_rng(0).random(X.shape) < SHAPES[name][3], np.nan, X), y
    sys.path.append(str(shared("suite")))
    from score import split

    return split(pd.read_csv(shared("suite", "tables", f"{name}.csv")), rows, 0)[:2]


def timed(model, X, y) -> list[float]:
    wall, processor = time.perf_counter(), time.process_time()
    model.fit(X, y)
    return [time.perf_counter() - wall, time.process_time() - processor]


def measure(who: str, name: str, predict: bool) -> dict:
    X, y = training_rows(name)
    if who == "catboost":
        from score import catboost

        model = catboost(y)
        model[-1].set_params(thread_count=-1)
        return {"first": timed(model, X, y)}
    from bayesnb import BayesianClassifier

    model = BayesianClassifier(random_state=0)
    found = {"first": timed(model, X, y), "ok": model.diagnose().ok, "peak": peak_memory()}
    if predict:
        rows = X.sample(10_000, replace=True, random_state=0, ignore_index=True)
        found["predict"] = seconds(lambda: model.predict_table(rows))[0]
    return found | ({"again": timed(BayesianClassifier(random_state=1), X, y)} if who == "twice" else {})


def in_new_process(who: str, name: str, predict: bool = False) -> dict:
    variables = {key: value for key, value in os.environ.items() if key != "JAX_COMPILATION_CACHE_DIR"}
    if who == "release":
        variables["PYTHONPATH"] = os.environ["BAYESNB_RELEASE"]
    command = [sys.executable, __file__, "--measure", who, name, *["--predict"] * predict]
    return json.loads(subprocess.run(command, env=variables, check=True, stdout=subprocess.PIPE).stdout)


def against_peers(names: list[str], predict: bool) -> None:
    if "BAYESNB_RELEASE" not in os.environ:
        sys.exit("Skipped: set BAYESNB_RELEASE to a checkout of an earlier release.")
    rows = []
    for name in names:
        ours, release = in_new_process("twice", name, predict), in_new_process("release", name, predict)
        peer = in_new_process("catboost", name)["first"][0] if find_spec("catboost") else np.nan
        (first, work), (old, old_work), again = ours["first"], release["first"], ours["again"][0]
        rows.append([first, old, first / old, work / old_work, again, peer, again / peer])
        if predict:
            rows[-1] += [ours["predict"], release["predict"], release["predict"] / ours["predict"]]
        print(name, np.round(rows[-1], 2), "" if ours["ok"] else "diagnostics failed", file=sys.stderr, flush=True)
    header = ["table", "first fit, s", "release, s", "ratio", "of processor time", "refit, s", "CatBoost, s", "ratio"]
    header += ["predict_table, s", "release, s", "speed"] * predict
    lines = zip([*names, "**median**"], [*rows, np.median(rows, axis=0)], strict=True)
    show(header, [[name, *(f"{figure:.2f}" for figure in row)] for name, row in lines])


def diagnostics(names: list[str]) -> None:
    from bayesnb import BayesianClassifier

    lines = []
    for name, rows in ((name, rows) for name in names for rows in (50, 400)):
        found = BayesianClassifier(random_state=0).fit(*training_rows(name, rows)).diagnose()
        lines.append([name, rows, "pass" if found.ok else "fail", found.thinning, found.discarded_divergences])
        print(*lines[-1], file=sys.stderr, flush=True)
    show(["table", "rows", "diagnostics", "thinning", "divergences before a restart"], lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for flag in ("--all", "--predict", "--shapes", "--diagnostics"):
        parser.add_argument(flag, action="store_true")
    parser.add_argument("--measure", nargs=2, help=argparse.SUPPRESS)
    parser.add_argument("tables", nargs="*")
    given = parser.parse_args()
    warnings.simplefilter("ignore")
    if given.measure:
        print(json.dumps(measure(*given.measure, given.predict)))
        return
    if given.shapes:
        found = {name: in_new_process("once", name) for name in SHAPES}
        lines = [[name, f"{one['first'][0]:.1f}", f"{one['peak']:,.0f}", one["ok"]] for name, one in found.items()]
        show(["table", "first fit, s", "peak MB", "diagnostics pass"], lines)
    else:
        paths = shared("suite", "tables").iterdir()
        widths = {path.stem: pd.read_csv(path).select_dtypes("number").shape[1] for path in paths}
        names = sorted(widths, key=lambda name: (widths[name], name))
        if given.diagnostics:
            diagnostics(given.tables or names)
        else:
            against_peers(given.tables or (names if given.all else names[3::6]), given.predict)
    print(environment())


if __name__ == "__main__":
    main()
