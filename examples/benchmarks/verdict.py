"""How often the verdict is right: on calibration, on patients whose labels are noise, and on wrong labels.

python verdict.py [calibration] [leaks] [labels] [--prior conjugate]

Each part takes a few minutes under the conjugate prior. The default prior adds a run of NUTS to every fit.
"""

import argparse
import warnings

import numpy as np
import pandas as pd
from bench import show

from bayesnb import BayesianClassifier, PlugInClassifier, assess, compare


def cohort(rng, rows, share):
    """Gaussian classes with an AUC of 0.8."""
    event = rng.random(rows) < share
    return rng.normal(size=(rows, 3)) + 0.69 * event[:, None], event


def calibration(settings):
    """A model of the right form, fitted anew each time, on 500 new rows. To make its risks three times too high, two
    events in three are undone."""
    for share, trained in [(0.21, 5000), (0.21, 500), (0.5, 5000), (0.09, 5000)]:
        verdicts = {"right": [], "too high": []}
        for seed in range(100):
            rng = np.random.default_rng(seed)
            model = PlugInClassifier(covariance="tied").fit(*cohort(rng, trained, share))
            X, y = cohort(rng, 500, share)
            for case, labels in [("right", y), ("too high", y & (rng.random(500) < 1 / 3))]:
                findings = assess(model, X, labels, positive=True).findings
                verdicts[case].append({finding.topic: finding.outcome for finding in findings})
        right, high = (pd.DataFrame(each) for each in verdicts.values())
        yield {
            "mean risk": share,
            "training rows": trained,
            "right: miscalibrated": (right["calibration"] == "miscalibrated").sum(),
            "right: use it": (right["use"] == "yes").sum(),
            "too high: miscalibrated": (high["calibration"] == "miscalibrated").sum(),
            "too high: use it": (high["use"] == "yes").sum(),
        }


def leaks(settings):
    """20 to 80 patients, each with a random label and 2 to 6 visits that resemble each other. No groups are given."""
    outcomes = []
    for seed in range(40):
        rng = np.random.default_rng(seed)
        patients, columns = rng.integers(20, 81), rng.integers(2, 9)
        patient = np.repeat(np.arange(patients), rng.integers(2, 7, patients))
        X = pd.DataFrame(rng.normal(size=(patients, columns))[patient] + 0.2 * rng.normal(size=(len(patient), columns)))
        X = X.add_prefix("x").assign(patient_id=1000 + patient)
        outcomes.append(compare(X, rng.integers(2, size=patients)[patient], **settings).summary()["outcomes"])
    yield {"tables": len(outcomes), "base rate beaten": sum(each["base_rate"] == "better" for each in outcomes)}


def labels(settings):
    """200 rows of classes 6 standard deviations apart, 20 of them mislabelled: how many are among the first 20?"""
    for columns in (4, 30):
        found = []
        for seed in range(10):
            rng = np.random.default_rng(seed)
            y = np.arange(200) % 2
            X = rng.normal(size=(200, columns)) + 6 / np.sqrt(columns) * y[:, None]
            flipped = rng.choice(200, 20, replace=False)
            y[flipped] = 1 - y[flipped]
            doubtful = assess(BayesianClassifier(**settings, random_state=0).fit(X, y), X, y).doubtful_rows
            found.append(doubtful["row"].head(20).isin(flipped).sum())
        yield {"columns": columns, "mean found, of 20": np.mean(found), "fewest": min(found)}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["calibration", "leaks", "labels"])
    parser.add_argument("--prior", default="hierarchical")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    for part in arguments.parts:
        simulate = {"calibration": calibration, "leaks": leaks, "labels": labels}[part]
        records = list(simulate({"prior": arguments.prior, "evidence": "pooled"}))
        show(list(records[0]), [list(record.values()) for record in records])
