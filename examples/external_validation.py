"""Validate a risk model at hospitals other than its own, recalibrate it, and validate it again beside its scorecard.

    python examples/external_validation.py [DIRECTORY]

The patients are simulated. The model learns at a referral hospital, where readmission is common. At three district
hospitals the same findings carry about a quarter of the odds, so it ranks well there, and overstates risk.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

import bayesnb

rng = np.random.default_rng(0)


def patients(hospital, rows, baseline):
    """``baseline`` is the log odds of readmission for a typical patient."""
    frailty = rng.normal(size=rows)  # Unrecorded: it makes the findings go together.
    table = pd.DataFrame(
        {
            "age": np.round(68 + 6 * frailty + 9 * rng.normal(size=rows)),
            "creatinine": np.round(90 * np.exp(0.15 * frailty + 0.25 * rng.normal(size=rows))),
            "haemoglobin": np.round(13 - 0.6 * frailty + 1.4 * rng.normal(size=rows), 1),
            "sodium": np.round(138 + 3.5 * rng.normal(size=rows)),
            "diabetes": rng.random(rows) < expit(frailty - 1.2),
            "admission": rng.choice(["planned", "emergency", "transfer"], rows, p=[0.35, 0.5, 0.15]),
        }
    )
    log_odds = (
        baseline
        + 0.04 * (table["age"] - 68)
        + 2.0 * np.log(table["creatinine"] / 90)
        - 0.25 * (table["haemoglobin"] - 13)
        + 0.6 * table["diabetes"]
        + 0.7 * (table["admission"] != "planned")
    )
    table["readmitted"] = np.where(rng.random(rows) < expit(log_odds), "yes", "no")
    table.loc[rng.random(rows) < 0.1, "haemoglobin"] = np.nan
    return table.assign(hospital=hospital)


def split(table):
    return table.drop(columns=["readmitted", "hospital"]), table["readmitted"]


def validate(model, table, folder, **classifiers):
    assessment = bayesnb.assess(model, *split(table), by=table["hospital"], cutoff=0.1, classifiers=classifiers)
    assessment.source = "simulated district hospitals"
    print(assessment.verdict[0], f"Wrote {assessment.write(folder) / 'report.html'}.", sep="\n")


output = Path(sys.argv[1] if len(sys.argv) > 1 else "external-validation")
model = bayesnb.BayesianClassifier(random_state=0).fit(*split(patients("referral", 800, -2.2)))

sites = [("Eastfield", 800, -3.5), ("Northgate", 600, -3.7), ("Riverside", 500, -3.6)]
district = pd.concat([patients(*site) for site in sites]).sample(frac=1, random_state=0, ignore_index=True)
first, later = district[:400], district[400:]
validate(model, later, output)
updated = model.recalibrated(*split(first))
scorecard = updated.scorecard(split(first)[0])
validate(updated, later, output / "recalibrated", scorecard=scorecard)
scorecard.write(output / "calculator.html", cutoff=0.1)
