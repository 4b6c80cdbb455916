"""A study in words: its verdict, and its methods paragraph."""

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayesnb import __version__
from bayesnb.core.errors import counted
from bayesnb.core.wording import ALONE, BAYESIAN, LOGISTIC, PLUG_IN, REGULARISED, in_words, on_page, ratio_text, roughly
from bayesnb.evaluation.study.paired import CEILING, EQUIVALENT
from bayesnb.evaluation.verdict import Finding
from bayesnb.evaluation.verdict.methods import RIVALS_IN_WORDS

if TYPE_CHECKING:
    from bayesnb.evaluation.study import Study

SURE = 0.95  # One table at one size shows a gain by itself if the gain has this probability.
USUAL = 0.8  # The posterior "beats" the plug-in fit over a range of sizes if it wins this share of the comparisons.
MOST_NAMED = 3  # The most tables that one sentence names.
_SUBJECTS = {BAYESIAN: "The Bayesian classifier", ALONE: "The posterior"}
_RIVALS = {ALONE: "the posterior", PLUG_IN: "the plug-in fit", REGULARISED: "a regularised plug-in fit"}


def findings(study: "Study") -> dict[str, str]:
    """The verdict's sentences by topic, without the topics that have nothing to say."""
    differences = study.differences[study.differences["rows"].isin(study.shared_sizes)]
    unpooled = "No evidence was pooled, so the Bayesian classifier is its posterior."
    said = {
        "posterior": of_posterior(study.table_differences),
        "plug_in": _of_pair(differences, ALONE, PLUG_IN),
        "regularised": _of_pair(differences, ALONE, REGULARISED),
        "pooling": _of_pair(differences, BAYESIAN, ALONE) if study.pooled else unpooled,
        "logistic": _of_pair(differences, BAYESIAN, LOGISTIC),
        "guests": " ".join(_of_pair(differences, BAYESIAN, name) for name in study.guests),
        "more_rows": of_forecast(study.forecast),
        "failures": " ".join(_of_failures(study.failures, study.diagnostics)),
    }
    return {topic: sentence for topic, sentence in said.items() if sentence}


def on_learning_curves(study: "Study") -> list[Finding]:
    """What a comparison's learning curves add to its verdict: up to how many rows the posterior helps, and whether
    more rows would."""
    few_rows = of_posterior(study.table_differences)
    if unconverged := study.failures.set_index("classifier").loc[BAYESIAN, "unconverged"]:
        few_rows += f" Of the fits behind these curves, {unconverged} did not pass the sampler's diagnostics."
    found = [Finding("few_rows", "better" if reach(study.table_differences) else "no gain", few_rows)]
    if len(study.forecast):
        outcome = "would help" if study.forecast["gain_lower"].iloc[1] > 0 else "unsure"
        found.append(Finding("more_rows", outcome, of_forecast(study.forecast)))
    return found


def _cases(differences: pd.DataFrame, classifier: str = ALONE, rival: str = PLUG_IN) -> pd.DataFrame:
    """One pair's rows of a table of differences, with whether the ratio is outside the range of equivalence.

    A case in which either could not be fitted has no ratio, and is neither.
    """
    cases = differences[(differences["classifier"] == classifier) & (differences["rival"] == rival)]
    return cases.assign(won=np.log(cases["ratio"]) < -EQUIVALENT, lost=np.log(cases["ratio"]) > EQUIVALENT)


def reach(table_differences: pd.DataFrame) -> float | None:
    """The rows for each class and column up to which the stated model usually beats the plug-in fit, if it does.

    A case is one table at one size, and is won if the stated model's log loss is over 2% lower. The cases are sorted
    by their rows for each class and column. For each leading run of them, count the wins and subtract ``USUAL`` times
    the number of cases, and take the run for which that is greatest. The limit is the size of the last win in that run
    whose probability is ``SURE``.
    """
    cases = _cases(table_differences).dropna(subset="ratio")
    if not len(cases):
        return None
    sizes = cases["rows_per_class_and_column"]
    lead = (cases["won"] - USUAL).groupby(sizes).sum().cumsum()
    sure = sizes[(sizes <= lead.idxmax()) & (cases["better"] >= SURE)]
    return float(sure.max()) if lead.max() > 0 and len(sure) else None


def of_posterior(table_differences: pd.DataFrame) -> str:
    """The headline: the posterior against the plug-in fit where that exists, and against the regularised one."""
    cases, limit = _cases(table_differences), reach(table_differences)
    is_one_table = cases["table"].nunique() == 1
    tally = partial(_tally, is_one_table=is_one_table)
    regularised = (
        f"Against a regularised plug-in fit, its log loss was {tally(_cases(table_differences, rival=REGULARISED))}."
    )
    if limit is None:
        opening = "shows no clear and steady gain over" if cases["ratio"].notna().any() else "cannot be compared with"
        return f"The posterior {opening} the plug-in fit: its log loss was {tally(cases)}. {regularised}"
    is_within = cases["rows_per_class_and_column"] <= limit
    rows = f" ({cases['rows'][is_within].max():,} rows)" if is_one_table else ""
    beyond = "No more rows were tried."
    if not is_within.all():
        beyond = f"With more rows, any gain is unsure or unsteady: it was {tally(cases[~is_within])}."
    return (
        f"The posterior beats the plug-in fit with up to {roughly(limit)} rows for each class and column{rows}: "
        f"its log loss was {tally(cases[is_within])}. {beyond} {regularised}"
    )


def _tally(cases: pd.DataFrame, is_one_table: bool) -> str:
    unfitted = cases["ratio"].isna()
    counts = {
        "lower": cases["won"].sum(),
        "within 2%": (~cases["won"] & ~cases["lost"] & ~unfitted).sum(),
        "higher": cases["lost"].sum(),
    }
    preposition, noun = ("at", "size") if is_one_table else ("in", "table-and-size case")
    parts = [f"{outcome} {preposition} {count}" for outcome, count in counts.items() if count]
    if unfitted.all():
        return "not compared, since at no size could both be fitted"
    apart = f"; {preposition} {unfitted.sum()} more, one of the two could not be fitted" * bool(unfitted.any())
    return f"{in_words(parts)} of {counted((~unfitted).sum(), noun)}{apart}"


def _chance(value: float) -> str:
    if value < 0.01:
        return "under 1%"
    return "over 99%" if value > 0.99 else f"{value:.0%}"


def _of_pair(differences: pd.DataFrame, classifier: str, rival: str) -> str:
    """Name the sizes at which the interval shows a difference, and give the figures of the smallest and largest."""
    own = _cases(differences, classifier, rival).dropna(subset="ratio").set_index("rows")
    first = "Pooling" if rival == ALONE else _SUBJECTS[classifier]
    second = _RIVALS.get(rival, rival)
    if not len(own):
        return f"{first} cannot be compared with {second}, since at no size could both be fitted."
    gains = own.index[(own["upper"] < 1) & own["won"]]
    losses = own.index[(own["lower"] > 1) & own["lost"]]
    claims = [
        f"{verb} {second} at {in_words(f'{rows:,}' for rows in sizes)} rows"
        for verb, sizes in (("beats", gains), ("loses to", losses))
        if len(sizes)
    ]
    claim = ", and ".join(claims) or f"shows no clear difference from {second}"

    ends = own.iloc[sorted({0, len(own) - 1})]
    ratios = (
        f"{ratio_text(at.ratio)} ({ratio_text(at.lower)} to {ratio_text(at.upper)}) at {at.Index:,} rows"
        + f" on {counted(at.tables, 'table')}" * bool(differences["tables"].max() > 1)
        for at in ends.itertuples()
    )
    typical, new = (" on a typical table", " on a new table") if (ends["tables"] > 1).all() else ("", "")
    return (
        f"{first} {claim}{typical}. The ratio of their log losses is {in_words(ratios)}, and the chance of a "
        f"gain{new} is {in_words(map(_chance, ends['better']))}."
    )


def of_forecast(forecast: pd.DataFrame) -> str:
    """Give the forecast for four times the rows, which is the middle one of each table's three."""
    fourfold = forecast[forecast.groupby("table").cumcount() == 1]
    if not len(fourfold):
        return ""
    lead = "Four times the rows should lower the Bayesian classifier's log loss by about"
    if len(fourfold) > MOST_NAMED:
        least, most = fourfold["gain"].min(), fourfold["gain"].max()
        median = fourfold["gain"].median()
        return f"{lead} {median:.0%} on the median table; tables range from {least:z.0%} to {most:z.0%}."
    gains = (
        f"{at.gain:z.0%} ({at.gain_lower:z.0%} to {at.gain_upper:z.0%})" + f" on {at.table}" * (len(fourfold) > 1)
        for at in fourfold.itertuples()
    )
    return f"{lead} {in_words(gains)}."


def _of_failures(failures: pd.DataFrame, diagnostics: pd.DataFrame) -> Iterator[str]:
    counts = failures.set_index("classifier")

    def tally(faults: pd.Series) -> str:
        return in_words(f"{on_page(name)} in {n:,} of {counts['fits'].max():,} fits" for name, n in faults.items() if n)

    if counts["failed"].any():
        yield f"These could not be fitted, which is not counted as a defeat: {tally(counts['failed'])}."
    if counts["infinite"].any():
        yield f"These had an infinite loss, which is counted as a defeat: {tally(counts['infinite'])}."
    if (unconverged := counts["unconverged"].drop(ALONE)).any():
        yield f"These did not pass the sampler's diagnostics, and their scores are kept: {tally(unconverged)}."
    else:
        yield "Every Bayesian fit passed the sampler's diagnostics."
    if failed := diagnostics["ok"].eq(False).sum():
        yield f"Of the hierarchical models, {failed} did not pass: see diagnostics."


def methods(study: "Study", settings: dict[str, Any]) -> Iterator[str]:
    data, sizes = study.data, sorted(study.scores["rows"].unique())
    prior = getattr(settings["prior"], "name", settings["prior"])
    rivals = ["its posterior without pooling", *RIVALS_IN_WORDS.values(), *study.guests]
    yield (
        f"We compared a Bayesian generative classifier (bayesnb {__version__}; {prior} prior, "
        f"{counted(settings['chains'], 'chain')} of {settings['draws']:,} draws) with "
        f"{in_words(rivals)}, on {counted(len(data), 'table')} ({', '.join(data['table'])})."
    )
    whole = ", keeping each group of rows in one fold" * bool(data["grouped"].any())
    yield (
        f"Each of {settings['repeats']} repeats was a fold of {settings['folds']}{whole}. In it, all "
        f"classifiers were trained and tuned on the same nested samples of {in_words(f'{n:,}' for n in sizes)} rows, "
        "as far as a table allowed, and scored on the same held-out rows."
    )
    yield (
        "On each table, the log ratio of two mean log losses was estimated by a Bayesian correlated t-test (Nadeau and "
        f"Bengio, 2003; Corani and Benavoli, 2015). There, a fit's loss was capped at {CEILING:g} times the base "
        "rate's, and repeats in which either could not be fitted were left out and counted."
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
