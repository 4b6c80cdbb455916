"""Whether default fits of whole data sets pass their diagnostics, and their time beside the independent prior's."""

import sys
import warnings

from accuracy import SETS
from bench import environment, load, seconds, show

from bayesnb import BayesianClassifier


def measured(name: str) -> list:
    (X, y), row = load(name), [name]
    for prior in ("independent", "hierarchical"):
        model = BayesianClassifier(prior=prior, random_state=0)
        (time,) = seconds(lambda model=model: model.fit(X, y))
        thinning = model.idata_.posterior.attrs["thinning"]
        row += [f"{time:.0f}", "pass" if model.diagnose().ok else "fail", thinning]
    print(row, model.diagnose().to_dict(), set(model.families_.values()), file=sys.stderr, flush=True)
    return [*row, "student_t" in model.families_.values()]


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    columns = ["diagnostics", "thinning"]
    show(
        ["set", "independent, s", *columns, "default, s", *columns, "heavy tails"],
        list(map(measured, sys.argv[1:] or SETS)),
    )
    print(environment())
