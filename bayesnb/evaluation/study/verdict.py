"""A study in words: its verdict, and its methods paragraph."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayesnb import __version__
from bayesnb.core.errors import counted
from bayesnb.evaluation.names import ALONE, BASE_RATE, BAYESIAN, COMPETITORS, LOGISTIC, PLUG_IN, REGULARISED
from bayesnb.evaluation.study.paired import EQUIVALENT, FAILURE
from bayesnb.evaluation.verdict.wording import in_words

if TYPE_CHECKING:
    from bayesnb.evaluation.study.results import Study

SURE = 0.95  # The probability from which one table at one size shows a gain by itself.
USUAL = 0.8  # The posterior "beats" the plug-in fit over a range of sizes if it wins this share of the comparisons.
MOST_NAMED = 3  # Tables, in one sentence.


def findings(study: "Study") -> dict[str, str]:
    """By topic. One with nothing to say is left out."""
    differences, guests = study.differences, [name for name in study.classifiers if name not in COMPETITORS]
    said = {
        "posterior": of_posterior(study.table_differences),
        "plug_in": _of_pair(differences, ALONE, PLUG_IN, "The stated model's log loss over the plug-in fit's"),
        "regularised": _of_pair(differences, ALONE, REGULARISED, "Over that of a regularised plug-in fit it"),
        "pooling": _of_pooling(study),
        "logistic": _of_pair(
            differences, BAYESIAN, LOGISTIC, "The Bayesian classifier's log loss over logistic regression's"
        ),
        "guests": " ".join(_of_pair(differences, BAYESIAN, name, f"Over that of {name} it") for name in guests),
        "more_rows": of_forecast(study.forecast),
        "failures": _of_failures(study.failures, study.diagnostics),
    }
    return {topic: sentence for topic, sentence in said.items() if sentence}


def headline_sizes(differences: pd.DataFrame) -> list[int]:
    """The smallest and the largest size that more than half of the tables reach."""
    tables = differences.groupby("rows")["tables"].max()
    shared = tables.index[tables > tables.max() / 2]
    return sorted({int(shared.min()), int(shared.max())})


def _against_plug_in(table_differences: pd.DataFrame) -> pd.DataFrame:
    cases = table_differences[(table_differences["classifier"] == ALONE) & (table_differences["rival"] == PLUG_IN)]
    return cases.assign(won=np.log(cases["ratio"]) < -EQUIVALENT, lost=np.log(cases["ratio"]) > EQUIVALENT)


def reach(table_differences: pd.DataFrame) -> float | None:
    """The rows for each class and column up to which the stated model usually beats the plug-in fit, if it does.

    That is where its wins, counted from the fewest rows upwards, lead the ``USUAL`` share by most. One must be sure.
    """
    cases = _against_plug_in(table_differences)
    lead = (cases["won"] - USUAL).groupby(cases["rows_per_class_and_column"]).sum().cumsum()
    within = cases[cases["rows_per_class_and_column"] <= lead.idxmax()]
    return float(lead.idxmax()) if lead.max() > 0 and within["better"].max() >= SURE else None


def of_posterior(table_differences: pd.DataFrame) -> str:
    cases, limit = _against_plug_in(table_differences), reach(table_differences)
    sizes = cases["rows_per_class_and_column"]
    if limit is None:
        span = f"{_count(sizes.min())} to {_count(sizes.max())}" if sizes.nunique() > 1 else _count(sizes.min())
        return (
            f"With {span} rows for each class and column, the posterior shows no clear and steady gain over the "
            f"plug-in fit: its log loss was {_tally(cases)}."
        )
    within, beyond = cases[sizes <= limit], cases[sizes > limit]
    rows = f" ({within['rows'].max():,} rows)" if cases["table"].nunique() == 1 else ""
    gain = (
        f"The posterior beats the plug-in fit with up to {_count(limit)} rows for each class and column{rows}: "
        f"its log loss was {_tally(within)}."
    )
    return f"{gain} With more rows it was {_tally(beyond)}." if len(beyond) else f"{gain} No more rows were tried."


def _tally(cases: pd.DataFrame) -> str:
    unit = "size" if cases["table"].nunique() == 1 else "table and size"
    counts = {
        "lower": cases["won"].sum(),
        "within 2%": (~cases["won"] & ~cases["lost"]).sum(),
        "higher": cases["lost"].sum(),
    }
    parts = [f"{outcome} in {count}" for outcome, count in counts.items() if count]
    return f"{in_words(parts)} of {counted(len(cases), 'comparison')}" + f", one for each {unit}" * (len(cases) > 1)


def _count(value: float) -> str:
    """
    >>> _count(0.0312), _count(5.55), _count(1234.5)
    ('0.031', '5.5', '1,234')
    """
    return f"{value:.2g}" if value < 10 else f"{value:,.0f}"


def ratio_text(value: float) -> str:
    """
    >>> ratio_text(0.0312), ratio_text(0.987), ratio_text(1.004), ratio_text(25.3)
    ('0.031', '0.99', '1.00', '25')
    """
    return f"{value:.2f}" if 0.1 <= value < 10 else _count(value)


def _chance(value: float) -> str:
    if value < 0.01:
        return "under 1%"
    return "over 99%" if value > 0.99 else f"{value:.0%}"


def _of_pair(differences: pd.DataFrame, classifier: str, rival: str, subject: str) -> str:
    own = differences[(differences["classifier"] == classifier) & (differences["rival"] == rival)].set_index("rows")
    shown = own.loc[headline_sizes(differences)]
    ratios = [
        f"{ratio_text(at.ratio)} ({ratio_text(at.lower)} to {ratio_text(at.upper)}) at {at.Index:,} rows"
        for at in shown.itertuples()
    ]
    chances = in_words(map(_chance, shown["better"]))
    where = "on a new table" if (shown["tables"] > 1).all() else "on this table"
    return f"{subject} is {in_words(ratios)}; the chance that it is over 2% better {where} is {chances}."


def _of_pooling(study: "Study") -> str:
    if not study.pooled:
        return "No evidence was pooled, so the Bayesian classifier is its stated model."
    return _of_pair(study.differences, BAYESIAN, ALONE, "With pooling, the log loss over the stated model's")


def of_forecast(forecast: pd.DataFrame) -> str:
    """Of four times the rows, which is the middle one of each table's forecasts."""
    fourfold = forecast[forecast.groupby("table").cumcount() == 1]
    if not len(fourfold):
        return ""
    lead = "Four times the rows should lower the Bayesian classifier's log loss by about"
    if len(fourfold) > MOST_NAMED:
        least, most = fourfold["gain"].min(), fourfold["gain"].max()
        return f"{lead} {fourfold['gain'].median():.0%} on the median table, and by {least:z.0%} to {most:z.0%} on all."
    gains = (
        f"{at.gain:z.0%} ({at.gain_lower:z.0%} to {at.gain_upper:z.0%})" + f" on {at.table}" * (len(fourfold) > 1)
        for at in fourfold.itertuples()
    )
    return f"{lead} {in_words(gains)}."


def _of_failures(failures: pd.DataFrame, diagnostics: pd.DataFrame) -> str:
    fits, sentences = failures["fits"].max(), []
    lost = failures.assign(lost=failures["failed"] + failures["infinite"]).query("lost > 0")
    if len(lost):
        counts = in_words(f"{each.lost:,} for {each.classifier}" for each in lost.itertuples())
        sentences.append(
            f"Of each classifier's {fits:,} fits, those that failed or had an infinite loss were {counts}; each "
            "counts as a defeat."
        )
    unconverged = failures[(failures["unconverged"] > 0) & (failures["classifier"] != ALONE)]
    if len(unconverged):
        counts = in_words(
            f"{each.unconverged:,} of {fits:,} for {each.classifier}" for each in unconverged.itertuples()
        )
        sentences.append(f"Fits that did not pass the sampler's diagnostics were {counts}; their scores are kept.")
    else:
        sentences.append("Every Bayesian fit passed the sampler's diagnostics.")
    if not diagnostics["ok"].all():
        sentences.append(f"Of the hierarchical models, {np.sum(~diagnostics['ok'])} did not pass: see diagnostics.")
    return " ".join(sentences)


def methods(study: "Study", settings: dict[str, Any]) -> Iterator[str]:
    data, sizes = study.data, sorted(study.scores["rows"].unique())
    guests = [name for name in study.classifiers if name not in COMPETITORS]
    prior = getattr(settings["prior"], "name", settings["prior"])
    rivals = [
        "its stated model without pooling",
        "the plug-in (maximum-likelihood) classifier",
        "a plug-in classifier with tuned regularisation",
        "ridge logistic regression with a tuned penalty",
        f"the {BASE_RATE}",
    ]
    yield (
        f"We compared a Bayesian generative classifier (bayesnb {__version__}; {prior} prior, "
        f"{counted(settings['chains'], 'chain')} of {settings['draws']:,} draws) with {in_words(rivals + guests)}, on "
        f"{counted(len(data), 'table')} ({', '.join(data['table'])})."
    )
    if settings["family"] == "auto" and prior == "hierarchical":
        yield "The Bayesian fits could choose Student-t classes for measurements, and the plug-in fits were Gaussian."
    whole = ", keeping each group of rows in one fold" * bool(data["grouped"].any())
    yield (
        f"Each of {settings['repeats']} repeats was a fold of stratified five-fold cross-validation{whole}. In it, all "
        f"classifiers were trained and tuned on the same nested samples of {in_words(f'{n:,}' for n in sizes)} rows, "
        "as far as a table allowed, and scored on the same held-out rows."
    )
    yield (
        "On each table, the log ratio of two mean log losses was estimated by a Bayesian correlated t-test (Nadeau and "
        f"Bengio, 2003; Corani and Benavoli, 2015). A fit that failed or had an infinite loss was charged {FAILURE:g} "
        "times the worst finite loss of the pair and the base rate at that size."
    )
    if len(diagnostics := study.diagnostics):
        yield (
            "Tables were combined at each size in a hierarchical Student-t model (Corani, Benavoli, Demšar, Mangili "
            f"and Zaffalon, 2017), sampled by NUTS; {diagnostics['ok'].sum()} of the {len(diagnostics)} models passed "
            f"convergence checks (largest R-hat {diagnostics['r_hat'].max():.3f}, smallest bulk effective sample size "
            f"{diagnostics['ess_bulk'].min():,.0f})."
        )
    yield "Losses within 2% were counted as equivalent, and all intervals are 90% credible intervals."
    yield "Learning curves were extended by a power law with an asymptote, under informative priors."
