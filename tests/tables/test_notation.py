"""A column is read by one notation, or a message names it. A new value is never taken for another."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import roc_auc_score

import bayesnb
from bayesnb import InputError, PlugInClassifier, compare, read_table
from bayesnb.model.layout import training_table

CASES = Path(__file__).parents[1] / "cases"
FIT = "--target y -o model.nc --method plug-in --smoothing 1"
COMMAS = str.maketrans(".,", ",.")

NUMBERS = [  # Each writes a number, and says by what factor the column's values then differ from the true ones.
    (lambda x: f"{x:.2f}", 1),
    (lambda x: f"{x:,.2f}", 1),
    (lambda x: f"{x:.2f}".translate(COMMAS), 1),
    (lambda x: f"{x:,.2f} €".translate(COMMAS), 1),
    (lambda x: f"{x:,.2f}".replace(",", " "), 1),
    (lambda x: f"{'-' * (x < 0)}${abs(x):,.2f}", 1),
    (lambda x: f"({-x:.2f})" if x < 0 else f"{x:.2f}", 1),
    (lambda x: f"{abs(x):.2f}{'-' * (x < 0)}", 1),
    (lambda x: f"{x:.8e}", 1),
    (lambda x: f"{100 * x:.0f}%", 1),
    (lambda x: f"{x:.2f} mW", 1),
    (lambda x: f"{x / 1e9:.11f} MW", 1e-9),
    (lambda x: f"{x / 1000:.5f}K", 1e-3),
]
DATES = [
    "%Y-%m-%d",
    "%d/%m/%Y",
    "%m/%d/%Y",
    "%d.%m.%Y",
    "%m.%d.%Y",
    "%y/%m/%d",
    "%d/%m/%y",
    "%m-%d-%y",
    "%d%b%Y",
    "%B %d, %Y",
]
CLOCKS = ["", " %H:%M", " %H:%M:%S", " %I:%M %p"]
DURATIONS = [
    lambda minutes: f"{minutes // 60}:{minutes % 60:02}",
    lambda minutes: f"{minutes // 60:02}:{minutes % 60:02}:00",
    lambda minutes: f"PT{minutes / 60:g}H",
    lambda minutes: f"PT{minutes // 60}H{minutes % 60}M",
    lambda minutes: f"{minutes // 60}h {minutes % 60}m",
]


def random_column(rng):
    """Cells in one notation or a mixture of two, and the values that they may be read as."""
    rows, kind = rng.integers(25, 60), rng.choice(["number", "date", "duration"])
    if kind == "number":
        values = np.round(rng.normal(rng.choice([0, 3]), 1, rows) * rng.choice([3, 900]), 2)
        truth, notations = values, NUMBERS
    elif kind == "date":
        clock, (months, days) = rng.choice(CLOCKS), rng.integers(1, [[13], [rng.choice([13, 29])]], (2, rows))
        hours = rng.integers(24, size=rows) * bool(clock)
        values = pd.to_datetime(pd.DataFrame({"year": 2024, "month": months, "day": days, "hour": hours}))
        truth = values.to_numpy().astype("datetime64[h]").astype(float) / 24
        notations = [(lambda moment, date=date: moment.strftime(date + clock), 1) for date in DATES]
    else:
        values = 15 * rng.integers(1, 90, rows)
        truth, notations = values / 1440, [(write, 1) for write in DURATIONS]
    first, second = (notations[i] for i in rng.choice(len(notations), 2, replace=False))
    is_mixed = rng.random() < 0.5
    cells = [(second if is_mixed and row % 3 == 1 else first)[0](value) for row, value in enumerate(values.tolist())]
    return cells, truth * first[1], is_mixed, kind


@pytest.mark.parametrize("route", ["frame", "comma", "semicolon"])
def test_random_notations_give_the_true_values_or_a_message(route, said):
    rng, read = np.random.default_rng(0), []
    for _ in range(150):
        cells, truth, is_mixed, kind = random_column(rng)
        frame = pd.DataFrame({"probe": cells, "other": np.arange(len(cells)) % 4})
        try:
            if route != "frame":
                frame = read_table(io.StringIO(frame.to_csv(index=False, sep=",;"[route == "semicolon"])))
            table = training_table(frame, {"probe": "gaussian"} if kind == "date" else "auto")
        except InputError as error:
            message = str(error)
        else:
            message = said()
            if "probe" in table.schema.features and table.schema["probe"].holds == "number":
                assert_allclose(table.series("probe"), truth, rtol=1e-7, atol=1e-12, err_msg=str(cells))
                read.append(is_mixed)
                continue
        assert "'probe'" in message, cells
        said()
    assert read.count(False) > 45  # Most of the 75 or so that are in one notation.


def one_column(cells, name="x", **options):
    return read_table(io.StringIO(pd.DataFrame({name: cells, "z": 1}).to_csv(index=False)), **options)


@pytest.mark.parametrize(
    "pair", [("{}", "{}.9K"), ("{}", "{}%"), ("{} mW", "{} MW"), ("14:{:02}", "09:15:{:02}"), ("{} day", "{} days")]
)
def test_two_notations_are_set_aside_and_shown(pair, said):
    cells = [pair[n % 2].format(n) for n in range(40)]
    table = one_column(cells)
    if pair[0] == "{} day":  # Durations in words are one format, and may have any units.
        assert table["x"].tolist() == list(range(40))
        return
    assert f"'x' is set aside: {cells[0]!r} and {cells[1]!r} are not written alike" in said()
    assert table["x"].tolist() == cells
    assert training_table(table, "auto").schema.features == ("z",)


@pytest.mark.parametrize(
    "cells", [[*"01234"] * 8 + ["5 or more"], ["1:20", "1:40", "1:80", "1:160"] * 9, ["1:20", "1:40"] * 9]
)
def test_few_values_in_several_notations_are_categories(cells, said):
    table = training_table(one_column(cells), "auto")
    assert (table.schema.kind("x"), table.series("x").tolist()) == ("category", cells)


@pytest.mark.parametrize("reader", [read_table, pd.read_csv])
@pytest.mark.parametrize(
    ("name", "kind", "words"),
    [
        ("select_all", "category", ""),
        ("infected_or_blank", "flag", ""),
        ("copy_number", "measurement", ""),
        ("blood_pressure", "mixed", "are not one number. Split it"),
        ("trailing_minus", "mixed", "'296.91-' and '1368.54'"),
        ("three_gap_codes", "measurement", "holds 997, 998, 999"),
        ("form_timestamp", "date", ""),
        ("sas_datetime", "date", ""),
    ],
)
def test_the_first_column_of_each_case(reader, name, kind, words, said):
    rows = reader(CASES / f"{name}.csv")
    table = training_table(rows.iloc[:, :-1], "auto")
    assert (table.schema.kind(rows.columns[0]), table.schema.group) == (kind, None)
    assert words in said()
    if name == "copy_number":
        assert roc_auc_score(rows["outcome"], table.series(name)) == pytest.approx(0.93, abs=0.01)


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("PT", np.random.default_rng(0).normal(14, 2.5, 120).round().astype(int)),
        ("sales_to_date", np.random.default_rng(0).integers(21_000, 79_000, 120)),
        (
            "city",
            [
                f"Santa {name}"
                for name in ["Ana", "Rosa", "Maria", "Elena", "Julia", "Sofia", "Clara", "Fe", "Cruz", "Monica"]
            ]
            * 6,
        ),
    ],
)
def test_a_name_alone_drops_nothing(name, cells):
    assert name in one_column(cells, name)
    assert name in training_table(pd.DataFrame({name: cells, "z": 1}), "auto").schema.features


@pytest.mark.parametrize(
    ("cells", "words", "format", "first"),
    [
        (["01.02.2024", "03.04.2024"], r"fits both '%d\.%m\.%Y' and '%m\.%d\.%Y'", "%d.%m.%Y", "2024-02-01"),
        (["24/01/05", "24/02/07"], "fits both '%d/%m/%y' and '%y/%m/%d'", "%y/%m/%d", "2024-01-05"),
        (["1st May 2024", "1st June 2024"], "does not fit", "%dst %B %Y", "2024-05-01"),
    ],
)
def test_a_doubtful_format_is_refused_until_it_is_given(cells, words, format, first):
    with pytest.raises(InputError, match=f"line [23], column 'x'.*{words}.*--date-format"):
        one_column(cells, numeric="x")
    assert one_column(cells, numeric="x", date_format=format)["x"][0] == np.datetime64(first).astype(int)


def test_one_format_holds_for_the_whole_column(monkeypatch):
    assert np.diff(one_column(["01.02.2024", "01.13.2024"], numeric="x")["x"]) == 11
    assert_allclose(one_column([f"PT{n / 2}H" for n in range(1, 4)])["x"] * 24, [0.5, 1, 1.5])
    assert_allclose(one_column(["59:10", "12:00"], date_format="%M:%S")["x"] * 86_400, [3550, 720], atol=1e-4)
    monkeypatch.setattr("bayesnb.tables.formats.limits.BLOCK_BYTES", 2000)
    with pytest.raises(InputError, match="line 302, column 'x': '01/13/2024' does not fit the column's format"):
        one_column(["13/01/2024"] * 300 + ["01/13/2024"], numeric="x")


@pytest.mark.parametrize(
    ("name", "format", "as_times"),
    [
        ("sas_datetime", None, lambda cells: pd.to_datetime(cells, format="%d%b%Y:%H:%M:%S")),
        ("form_timestamp", None, lambda cells: pd.to_datetime(cells.str[:-6], format="mixed")),
        ("quarters", "%YQ%q", lambda cells: pd.PeriodIndex(cells, freq="Q").to_timestamp()),
    ],
)
def test_a_column_that_was_read_can_be_the_time(name, format, as_times, said):
    rows = read_table(CASES / f"{name}.csv", "outcome", date_format=format)
    y, time = rows.pop("outcome"), rows.columns[0]
    settings = {"prior": "conjugate", "chains": 1, "draws": 50, "cv": 2}
    found = compare(rows, y, time=time, **settings)
    expected = compare(rows.drop(columns=time), y, time=np.asarray(as_times(rows[time])), **settings)
    pd.testing.assert_frame_equal(found.scores, expected.scores)


def test_the_command_line_takes_a_date_format(run):
    rows = pd.read_csv(CASES / "copy_number.csv")
    rows.assign(seen=[f"{n % 12 + 1:02}/{n // 12 + 1:02}/2024" for n in range(120)]).to_csv("rows.csv", index=False)
    line = "compare rows.csv --target outcome --time seen --prior conjugate --draws 50 --cv 2"
    assert "fits both '%d/%m/%Y' and '%m/%d/%Y'. Give the format with --date-format" in run(line, 2).stderr
    run(f"{line} --date-format %d/%m/%Y")


def every_route(run, new, **options):
    """The probabilities of a file's rows, or the refusal: by the command line, as a frame of text, and by
    read_table."""
    model = bayesnb.load("model.nc")
    frames = [
        lambda: pd.read_csv(io.StringIO(new), dtype=str, sep="\t"),
        lambda: read_table(io.StringIO(new), **options),
    ]
    found = []
    for frame in frames:
        try:
            found.append(model.predict_proba(frame()))
        except InputError as error:
            found.append(str(error))
    result = run("predict model.nc -", 2 * isinstance(found[0], str), input=new)
    return [result.stderr if result.exit_code else result.probabilities, *found]


def fit(run, cells, name="x"):
    rows = pd.DataFrame({name: cells, "z": np.arange(len(cells)) % 7, "y": np.arange(len(cells)) * 2 // len(cells)})
    run(f"fit - {FIT}", input=rows.to_csv(index=False, sep="\t"))


@pytest.mark.parametrize(
    ("name", "trained", "new", "words"),
    [
        ("x", ["positive", None] * 10, "negative", "'negative' is neither 'positive' nor blank"),
        ("x", ["Checked", None] * 10, "Unchecked", "'Unchecked' is neither"),
        ("x", ["no", None] * 10, "yes", "'yes' is neither"),
        ("Humidity (%)", [40 + n * n % 31 for n in range(20)], "55%", "is in '%', and the column without a unit"),
        ("x", [f"{40 + n * n % 31}%" for n in range(20)], "55", "is without a unit, and the column in '%'"),
        ("x", [f"{60 + n * n % 31} kg" for n in range(20)], "85 lb", "is in 'lb', and the column in 'kg'"),
    ],
)
def test_a_value_that_training_never_saw_is_refused_by_every_route(run, said, name, trained, new, words):
    fit(run, trained, name)
    for outcome in every_route(run, f"{name}\tz\n{new}\t3\n"):
        assert words in outcome


@pytest.mark.parametrize(
    ("trained", "new"),
    [
        ([f"{60 + n * n % 31} kg" for n in range(20)], ["85 kg", "70 kg"]),
        (["positive", None, None] * 7, ["", ""]),
        (["2", "4", "5more"] * 7, ["2", "4"]),
        ([f"{n * n % 31},5" for n in range(20)], ["", ""]),
        (["TRUE", "FALSE", "FALSE"] * 7, ["true", "false"]),
    ],
)
def test_every_route_gives_the_same_probabilities(run, said, trained, new):
    fit(run, trained)
    first, *others = every_route(run, "x\tz\n" + "".join(f"{cell}\t3\n" for cell in new))
    assert_allclose(others, [first, first])


def test_a_mark_that_read_table_assumed_does_not_override_the_models(run):
    fit(run, [f"{n * n * 7},5" for n in range(20)])
    by_command, by_frame, refusal = every_route(run, "x\tz\n1.850\t3\n")
    assert "decimal='comma'" in refusal
    assert_allclose(
        [by_command, by_frame, every_route(run, "x\tz\n1.850\t3\n", decimal="comma")[2]],
        [bayesnb.load("model.nc").predict_proba(pd.DataFrame({"x": [1850], "z": 3}))] * 3,
    )


def test_gap_codes_belong_to_the_columns_that_were_read():
    X = read_table(io.StringIO("dose\n" + "".join(f"{n % 6}\n" for n in range(24))), missing=0)
    X = X.assign(visits=np.arange(24) % 4, dose=X["dose"] - 1)
    model = PlugInClassifier(covariance="diagonal").fit(X, np.arange(24) // 12)
    assert_allclose(model.means_, [[2, 1.5], [2, 1.5]])
    read = bayesnb.estimator.classifier.fitted(model).table(pd.DataFrame({"dose": [0], "visits": [0]}))
    assert np.isnan(read.numbers(["dose", "visits"])).tolist() == [[True, False]]
