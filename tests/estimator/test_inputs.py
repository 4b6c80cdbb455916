"""Containers, column types, labels, and the errors that bad input gets."""

import subprocess
import sys
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from bayesnb import BayesianClassifier, DataWarning, Hierarchical, Independent, InputError, PlugInClassifier, load
from bayesnb.estimator.classifier import fitted

RNG = np.random.default_rng(0)
Y = np.arange(40) % 2
COLUMNS = {
    "mass": [None, *(RNG.normal(size=39) + Y[1:])],
    "count": RNG.integers(9, size=40).tolist(),
    "flag": [*(RNG.random(39) < 0.5).tolist(), None],
    "island": [None, *RNG.choice(["Dream", "Biscoe Point"], 39).tolist()],
    "note": [" ".join(RNG.choice(list("abcdefgh"), 5)) for _ in Y],
}
CHOICE = {"mass": "gaussian", "count": "gaussian", "flag": "bernoulli", "island": "categorical", "note": "word_counts"}


def arrow(columns):
    stored = {
        "island": pa.array(columns["island"]).dictionary_encode(),
        "note": pa.array(columns["note"], "string_view"),
    }
    return pa.table(columns | stored | {"count": [Decimal(count) for count in columns["count"]]})


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "frame",
    [
        pl.DataFrame,
        lambda columns: pl.LazyFrame(columns, schema_overrides={"count": pl.Int128}),
        arrow,
        lambda columns: arrow(columns).to_pandas(types_mapper=pd.ArrowDtype),
        lambda columns: pd.DataFrame(columns).convert_dtypes(),
    ],
)
def test_every_kind_of_frame_gives_one_model(frame):
    expected = PlugInClassifier(smoothing=1).fit(pd.DataFrame(COLUMNS), Y)
    model = PlugInClassifier(smoothing=1).fit(frame(COLUMNS), pl.Series(Y))
    assert model.families_ == expected.families_ == CHOICE
    assert_allclose(model.predict_proba(frame(COLUMNS)), expected.predict_proba(pd.DataFrame(COLUMNS)))


@pytest.mark.parametrize("convert", [pa.table, lambda columns: pa.table(columns).to_pandas(types_mapper=pd.ArrowDtype)])
def test_decimals_are_measurements_and_nulls_are_empty(convert):
    prices = [Decimal(f"{value:.6f}") for value in np.linspace(1, 2, 40) + Y]
    with pytest.warns(DataWarning, match="'nothing': it is empty") as caught:
        model = PlugInClassifier().fit(convert({"price": prices, "nothing": pa.nulls(40)}), Y)
    assert len(caught) == 1
    assert_allclose(model.means_[:, 0], [float(sum(prices[k::2])) / 20 for k in (0, 1)])


def test_names_on_one_side_only_get_scikit_learns_warnings():
    X = pd.DataFrame({"x": Y + np.linspace(0, 1, 40)})
    with pytest.warns(UserWarning, match="X does not have valid feature names, but PlugInClassifier was fitted with"):
        PlugInClassifier().fit(X, Y).predict(X.to_numpy())
    with pytest.warns(UserWarning, match="X has feature names, but PlugInClassifier was fitted without"):
        PlugInClassifier().fit(X.to_numpy(), Y).predict(X)


def test_a_target_of_names_gets_a_warning():
    with pytest.warns(DataWarning, match="38 different values in 40 rows"):
        PlugInClassifier(family="bernoulli", smoothing=1).fit(Y[:, None], [f"plant {i % 38}" for i in range(40)])


def test_columns_are_matched_by_name():
    X = pd.DataFrame(COLUMNS, index=np.arange(40) + 100)
    model = PlugInClassifier(smoothing=1, family={"count": "poisson"}).fit(X, Y)
    assert model.families_ == CHOICE | {"count": "poisson"}
    pd.testing.assert_frame_equal(model.predict_table(X.iloc[:, ::-1].assign(extra=1)), model.predict_table(X))
    assert model.predict_table(X).index.equals(X.index)
    with pytest.raises(InputError, match=r"'mass'.*Did you mean 'Mass'"):
        model.predict(X.rename(columns={"mass": "Mass"}))


def test_identifiers_and_dates_get_warnings():
    X = pd.DataFrame({"x": RNG.normal(size=40), "row": range(40), "tag": [f"N-{i}" for i in range(40)]})
    with pytest.warns(DataWarning) as caught:
        model = PlugInClassifier().fit(X.assign(day=pd.date_range("2020", periods=40)), Y)
    assert [("identifier" in str(w.message), "date" in str(w.message)) for w in caught] == [
        (True, False),
        (False, True),
    ]
    assert model.dropped_columns_ == ["row", "tag", "day"]


@pytest.mark.parametrize("pair", [(False, True), (0.5, 1.5), ("01", "1"), (1, "one"), ("NA", "None"), (-7, 2**40)])
def test_labels_come_back_as_given(pair):
    y = [pair[k] for k in Y]
    model = PlugInClassifier().fit(RNG.normal(size=(40, 1)) + 50 * Y[:, None], y)
    predicted = model.predict([[0], [50]]).tolist()
    assert [(label, type(label)) for label in predicted] == [(label, type(label)) for label in pair]
    assert model.predict_table([[0]]).filter(like="probability_").shape == (1, 2)


def test_a_sparse_matrix_is_never_made_dense():
    X = sparse.csr_array((np.ones(50_000), (np.arange(50_000), 20 * np.arange(50_000))), shape=(50_000, 1_000_000))
    y = np.arange(50_000) % 2  # Dense, X would take 400 GB.
    for family in ("auto", "bernoulli"):
        assert PlugInClassifier(family=family, smoothing=1).fit(X, y).score(X, y) == 1
    with pytest.raises(InputError, match="never made dense"):
        PlugInClassifier(family="gaussian").fit(X[:, :5], y)


X3 = RNG.normal(size=(40, 3))


@pytest.mark.parametrize("classifier", [PlugInClassifier, BayesianClassifier])
@pytest.mark.parametrize(
    ("settings", "arguments", "message"),
    [
        ({}, (np.where(np.eye(40, 3, -5), np.inf, X3), Y), "Column 0 is infinite.*row 5"),
        ({"covariance": "diagonal"}, (X3 * 1e200, Y), "overflow"),
        ({}, (X3, np.zeros(40)), "one class"),
        ({}, (X3[:0], Y[:0]), "no rows"),
        ({}, (X3, Y[:5]), "one label for each row"),
        ({}, (X3, [None, *Y[1:]]), "labels are missing"),
        ({}, (X3, X3[:, 0]), "continuous"),
        ({}, (X3, Y, np.r_[-1, np.ones(39)]), "sample_weight is -1"),
        ({}, (pd.DataFrame(X3, columns=list("aab")), Y), "named 'a'"),
        ({}, (pd.DataFrame({"x": [*range(39), "tall"]}), Y), "'x', row 39: 'tall' is not a number"),
        ({}, (pd.DataFrame({"x": [1, "tall"] * 20}), Y), "'x' mixes types"),
        ({"covariance": "full"}, (np.zeros((40, 5001)), Y), "--covariance factor"),
        ({"class_prior": [1.0]}, (X3, Y), "length 1"),
        ({"class_prior": [1.5, -0.5]}, (X3, Y), "negative"),
        ({"class_prior": [0.5, 0.6]}, (X3, Y), "sum to 1"),
        ({"covariance": "diag"}, (X3, Y), "Did you mean 'diagonal'"),
        ({"family": "gausian"}, (X3, Y), "Did you mean 'gaussian'"),
        ({"family": {7: "poisson"}}, (X3, Y), "names the column 7"),
        ({"tokenizer": "("}, (X3, Y), "regular expression"),
    ],
)
def test_bad_input_is_named(classifier, settings, arguments, message):
    with pytest.raises(InputError, match=message):
        classifier(**settings).fit(*arguments)


@pytest.mark.parametrize(
    "settings",
    [
        {"prior": "flat"},
        {"predictive": "median"},
        {"draws": 0},
        {"chains": 1.5},
        {"warmup": -1},
        {"random_state": "x"},
        {"device": "tpu"},
    ],
)
def test_bad_bayesian_settings_are_named(settings):
    with pytest.raises(InputError, match=next(iter(settings))):
        BayesianClassifier(**settings).fit(X3, Y)


def test_bad_priors_and_sizes_are_refused_before_sampling():
    with pytest.raises(InputError, match="mean_sd must be a positive number"):
        Independent(mean_sd=0)
    with pytest.raises(InputError, match="spread must be one number, 3 numbers"):
        BayesianClassifier(prior=Hierarchical(spread=[1, 2])).fit(X3, Y)
    with pytest.raises(InputError, match=r"GB of memory.*fewer draws"):
        BayesianClassifier(covariance="full", draws=10**6).fit(RNG.normal(size=(40, 280)), Y)


def test_a_refused_chunk_loses_nothing():
    model = PlugInClassifier().partial_fit(X3, Y, classes=[0, 1, 2])
    expected = np.c_[PlugInClassifier().fit(X3, Y).predict_proba(X3), np.zeros(40)]
    with pytest.raises(InputError, match="infinite"):
        model.partial_fit(np.full((1, 3), np.inf), [0])
    assert_allclose(model.predict_proba(X3), expected)
    with pytest.raises(InputError, match=r"needs all rows at once.*family='gaussian'"):
        PlugInClassifier(family="student_t").partial_fit(X3, Y)


@pytest.mark.parametrize("form", ["full", "diagonal"])
def test_chunks_with_gaps_merge(gaussian_classes, form):
    X, y = gaussian_classes(600, 3, gaps=0.2)
    model = PlugInClassifier(covariance=form)
    for rows in np.array_split(np.arange(600), 13):
        model.partial_fit(X[rows], y[rows])
    assert_allclose(model.covariances_, PlugInClassifier(covariance=form).fit(X, y).covariances_, atol=1e-8)
    assert len(fitted(model).summary.blocks[0].rows) <= 3 * 6 * 6  # Classes × patterns × 2d, however many rows.


def test_plug_in_and_closed_forms_load_no_heavy_library():
    program = """
import sys, bayesnb
assert "numpy" not in sys.modules
for model in bayesnb.PlugInClassifier(), bayesnb.BayesianClassifier(prior="conjugate"):
    model.fit([[0], [1], [5], [7]], [0, 0, 1, 1]).predict_table([[2]])
print({"jax", "arviz", "arviz_base", "matplotlib"} & set(sys.modules))
"""
    assert (
        subprocess.run([sys.executable, "-c", program], check=True, capture_output=True, text=True).stdout == "set()\n"
    )


def test_a_legacy_random_state_seeds_a_fit():
    models = [BayesianClassifier(prior="conjugate", draws=5, random_state=np.random.RandomState(s)) for s in (1, 1, 2)]
    first, same, other = (model.fit(X3, Y).sample(3)[0] for model in models)
    assert np.array_equal(first, same)
    assert not np.array_equal(first, other)


def test_a_saved_model_whose_classes_are_student_t_takes_no_more_rows():
    """Its setting is ``family="auto"``, under which the release that saved it chose Student-t classes."""
    folder = Path(__file__).parents[1] / "models" / "format-4"
    model, rows = load(folder / "pooled-chosen-heavy.nc"), pd.read_csv(folder / "rows.csv")
    with pytest.raises(InputError, match=r"student_t family.*needs all rows at once"):
        model.partial_fit(rows, rows["label"])
    assert "student_t" in model.families_.values()
