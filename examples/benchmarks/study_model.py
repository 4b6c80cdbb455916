"""Is a study's hierarchical model calibrated, and does it agree with baycomp?

python study_model.py              simulated differences with a known mean
python study_model.py --baycomp    needs `pip install baycomp pystan`, and a C++ compiler
"""

import contextlib
import io
import sys
import tempfile

import numpy as np
import pandas as pd
from bench import show

from bayesnb.evaluation.study.hierarchy import across_tables
from bayesnb.evaluation.study.paired import EQUIVALENT, LogRatio

FOLDS, TRIALS = 5, 100


def differences(rng, tables, repeats, mean, spread, noise=0.1):
    """(tables, repeats): Student-t true differences, and errors of unequal size whose correlation is 1 / FOLDS."""
    true = mean + spread * rng.standard_t(4, (tables, 1))
    errors = rng.normal(size=(tables, 1)) + np.sqrt(FOLDS - 1) * rng.normal(size=(tables, repeats))
    return true + noise * rng.lognormal(0, 0.5, (tables, 1)) * errors / np.sqrt(FOLDS)


def posterior(found):
    tables = [LogRatio.of(row, 1 / (FOLDS - 1)) for row in found]
    return across_tables(tables, 0) if len(tables) > 1 else tables[0]


def calibration():
    """Half of the trials have a true mean of −0.2, and half have none."""
    lines = []
    for tables, spread in [(1, 0.0), (3, 0.0), (3, 0.5), (8, 0.1), (30, 0.1)]:
        rng, means = np.random.default_rng([tables, 1]), np.repeat([-0.2, 0.0], TRIALS)
        models = [posterior(differences(rng, tables, FOLDS, mean, spread)) for mean in means]
        found = pd.DataFrame([model.to_dict() for model in models])
        covered = (found["lower"] < np.exp(means)) & (np.exp(means) < found["upper"])
        false_claims = np.sum(found["better"][means == 0] > 0.95)
        unconverged = sum(not model.diagnosis.ok for model in models) if tables > 1 else ""
        lines.append([tables, spread, f"{covered.mean():.1%}", false_claims, unconverged])
    show(["tables", "their spread", "mean covered", f"false 'better' in {TRIALS}", "not converged"], lines)


def agreement():
    """baycomp's draws hold each outcome's probability on a new table, and ours are the means of those."""
    import baycomp

    rng, lines = np.random.default_rng(0), []
    for tables, mean, spread in [(1, -0.05, 0), (5, -0.1, 0.1), (10, -0.05, 0.05), (20, 0, 0.01), (30, -0.2, 0.2)]:
        found = differences(rng, tables, 2 * FOLDS, mean, spread, noise=0.05)
        ours = [posterior(found).to_dict()[outcome] for outcome in ("better", "equivalent", "worse")]
        if tables == 1:
            theirs = baycomp.two_on_single(0 * found[0], found[0], EQUIVALENT, runs=2)
        else:
            with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):  # It leaves a file behind.
                with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
                    draws = baycomp.HierarchicalTest.sample(0 * found, found, EQUIVALENT, runs=2, nsamples=2_000)
                theirs = draws.mean(axis=0)
        lines.append([tables, *(" / ".join(f"{p:.3f}" for p in each) for each in (ours, theirs))])
    show(["tables", "better / equivalent / worse", "baycomp"], lines)


if __name__ == "__main__":
    agreement() if "--baycomp" in sys.argv else calibration()
