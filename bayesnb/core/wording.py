"""The names and number formats that the verdict, the pages and the plots share.

A number is written with no more digits than its interval supports.
"""

import re
from collections.abc import Iterable

import numpy as np

# The classifiers of a comparison.
BAYESIAN = "Bayesian"
ALONE = "Bayesian, model alone"
LABELLED_ONLY = "Bayesian, labelled rows only"
OTHER_PREDICTIVE = {"mean": "Bayesian, joint predictive", "joint": "Bayesian, mean predictive"}
PLUG_IN, REGULARISED, LOGISTIC, BASE_RATE = RIVALS = (
    "plug-in",
    "regularised plug-in",
    "logistic regression",
    "base rate",
)
VARIANTS = (BAYESIAN, ALONE, *OTHER_PREDICTIVE.values(), LABELLED_ONLY)

NOT_POOLED = "No evidence is pooled, since this prior or covariance switches that off."
TRY_POOLING = "Pooling can halve the log loss: set evidence='pooled' (--evidence pooled)."

MODEL = "model"  # The one classifier of an assessment.
TREAT_ALL, TREAT_NONE = "treat all", "treat none"  # The policies with which a decision curve compares a classifier.
RANKED = "ranked_probability_score"  # Only ordered classes have it.
MEASURES = {"log_loss": "log loss", "brier": "Brier score", "accuracy": "accuracy", RANKED: "ranked probability score"}
# The measures that are written as percentages, and the values of others that mean no effect or no fault.
SHARES = (
    *("accuracy", "balanced_accuracy", "sensitivity", "specificity", "coverage", "share", "observed"),
    *("positive_predictive_value", "negative_predictive_value"),
)
NULL_VALUES = {"auc": 0.5, "calibration_slope": 1.0, "calibration_intercept": 0.0, "log_loss": 0.0, "brier": 0.0}

_MOST_PLACES = 6


def on_page(name: str) -> str:
    """A classifier's or a view's name for readers, who know the stated model as the posterior.

    >>> on_page(ALONE), on_page("stated gaussian"), on_page(PLUG_IN)
    ('posterior', 'posterior: gaussian', 'plug-in')
    """
    return "posterior" if name == ALONE else re.sub("^stated ", "posterior: ", name)


def figure(value: float) -> str:
    """Write a number whose error is not known.

    >>> [figure(value) for value in (0.04567, -0.000012, 123.4, np.inf)]
    ['0.046', '0.000', '123', 'infinite']
    """
    if not np.isfinite(value):
        return str(value).replace("inf", "infinite").replace("nan", "undefined")
    if abs(value) >= 100:
        return f"{value:,.0f}"
    return f"{value:z.3f}" if abs(value) < 1 else f"{value:.2f}"


def decimals(margin: float) -> int:
    """The decimal places, at most four, that show a margin of error to one digit, or two if it starts with 1 or 2."""
    return int(np.clip(np.ceil(-np.log10(margin / 3)), 0, 4)) if 0 < margin < np.inf else 3


def supported(value: float, lower: float, upper: float, null: float | None, percent: bool = False) -> list[str]:
    """Write a value and the ends of its interval to the digits that it supports, and enough that neither end rounds
    to the ``null`` value.

    >>> supported(0.12345, 0.11, 0.14, None), supported(0.9712, 0.92, 0.99, None, percent=True)
    (['0.123', '0.110', '0.140'], ['97%', '92%', '99%'])
    >>> supported(-0.5, -1.1, -0.004, null=0)
    ['-0.500', '-1.100', '-0.004']
    """
    places = decimals((upper - lower) / 2)
    while places < _MOST_PLACES and any(end != null and round(end, places) == null for end in (lower, upper)):
        places += 1
    form = f"z.{max(places - 2, 0)}%" if percent else f"z,.{places}f"
    return [format(each, form) if np.isfinite(each) else figure(each) for each in (value, lower, upper)]


def with_interval(value: float, lower: float, upper: float, null: float) -> str:
    """Write a value with its interval in brackets, if the interval is finite.

    >>> with_interval(0.12345, 0.0812, 0.1689, null=0)
    '0.12 (0.08 to 0.17)'
    """
    middle, low, high = supported(value, lower, upper, null)
    return f"{middle} ({low} to {high})" if np.isfinite(upper - lower) else middle


def percentages(*shares: float) -> list[str]:
    """Write shares with the same decimal places: none, unless a share would then round to about 0% or 100%.

    >>> percentages(0.214, 0.07), percentages(0.031, 0.012), percentages(0.997, 0.5)
    (['21%', '7%'], ['3.1%', '1.2%'], ['99.7%', '50.0%'])
    """
    nearest = min((min(share, 1 - share) for share in shares if 0 < share < 1), default=0.5)
    places = int(np.digitize(nearest, [0.03, 0.001]))
    return [f"{share:.{places}%}" for share in shares]


def ratio_text(value: float) -> str:
    """Write a ratio to about two significant digits, or three near 1.

    >>> [ratio_text(value) for value in (0.0312, 0.987, 1.004, 25.3)]
    ['0.031', '0.99', '1.00', '25']
    """
    return f"{value:.2f}" if 0.1 <= value < 10 else roughly(value)


def roughly(value: float) -> str:
    """Write a positive number to two significant digits, or as a whole number from 10 up.

    >>> [roughly(value) for value in (0.0312, 5.55, 1234.5)]
    ['0.031', '5.5', '1,234']
    """
    return f"{value:.2g}" if value < 10 else f"{value:,.0f}"


def in_words(items: Iterable[object]) -> str:
    """Join items as a sentence lists them.

    >>> in_words("abc"), in_words("a")
    ('a, b and c', 'a')
    """
    *others, last = map(str, items)
    return f"{', '.join(others)} and {last}" if others else last
