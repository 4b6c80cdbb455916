"""Model files. Those under ``models/`` were written by released formats, and must open for ever: never remake them."""

import datetime
import hashlib
import re
import warnings
from decimal import Decimal
from pathlib import Path

import arviz_base
import h5netcdf
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose

from bayesnb import BayesianClassifier, Conjugate, DataWarning, InputError, PlugInClassifier, load
from bayesnb.bayesian.posteriors.posterior import posterior_of
from bayesnb.core.records import BY_TAG
from bayesnb.estimator.classifier import fitted
from bayesnb.families import FAMILIES
from bayesnb.families.continuous.degeneracy import fingerprints

RELEASED = sorted((Path(__file__).parents[1] / "models").glob("format-*/*.nc"))


@pytest.mark.parametrize("path", RELEASED, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_released_files_open_whole(path):
    model, rows = load(path), pd.read_csv(path.parent / "rows.csv")
    expected, table = pd.read_csv(path.with_suffix(".csv")), model.predict_table(rows)
    assert path.parent.name >= "format-3" or getattr(model, "evidence", "model") == "model"
    assert table["prediction"].tolist() == expected["prediction"].tolist()
    numbers = expected.drop(columns=["reason", "tail_probability"]).select_dtypes("float").columns
    for name in expected.filter(regex="^median_").columns.str.removeprefix("median_"):  # An interval holds its mean.
        expected[f"lower_{name}"] = expected[[f"lower_{name}", f"probability_{name}"]].min(axis=1)
        expected[f"upper_{name}"] = expected[[f"upper_{name}", f"probability_{name}"]].max(axis=1)
    # Novelty may be corrected.
    assert_allclose(table[numbers], expected[numbers], rtol=0, atol=1e-9)
    if not any(word in path.stem for word in ("heavy", "sampled", "gaps", "factor", "users", "unlabelled", "recal")):
        assert model.partial_fit(rows, rows["label"]).class_counts_.sum() == 2 * len(rows)
        assert model.predict_proba(rows).shape == (len(rows), 2)


@pytest.mark.parametrize("name", ["format-1/dictionary", "format-2/conjugate-full"])
def test_an_older_model_that_is_saved_again_keeps_its_draws(name, tmp_path):
    path = Path(__file__).parents[1] / "models" / f"{name}.nc"
    model, rows = load(path), pd.read_csv(path.parent / "rows.csv")
    model.save(tmp_path / "again.nc")
    assert np.array_equal(load(tmp_path / "again.nc").predict_proba_draws(rows), model.predict_proba_draws(rows))


@pytest.mark.parametrize(("format", "separation"), [(1, None), (2, 0.4)])
def test_a_file_describes_the_prior_that_was_fitted(format, separation):
    model = load(Path(__file__).parents[1] / "models" / f"format-{format}" / "sampled.nc")
    assert posterior_of(fitted(model)).prior.separation == separation
    assert ("separation" in model.idata_.posterior) == (separation is not None)


@pytest.mark.slow
def test_released_files_hold_every_tag():
    def tags(path):
        with xr.open_datatree(path, engine="h5netcdf", decode_cf=False) as tree:
            return set(re.findall(r'"record": "(\w+)"', tree["model/document"].to_numpy().tobytes().decode()))

    load(RELEASED[0])  # Which imports all that can be saved.
    ours = {tag for tag, record in BY_TAG.items() if record.kind.__module__.startswith("bayesnb.")}
    assert set().union(*map(tags, RELEASED)) >= ours


@pytest.mark.slow
def test_released_files_cover_every_prior_family_and_covariance():
    released = list(map(load, RELEASED))
    settings = [model.get_params() for model in released]
    pairs = {(str(each.get("prior")), each["covariance"]) for each in settings}
    priors = ["None", "hierarchical", "independent", "conjugate", "jeffreys"]
    assert pairs >= {(prior, form) for prior in priors for form in ("full", "diagonal", "tied")}
    for kind in (PlugInClassifier, BayesianClassifier):
        models = [model for model in released if isinstance(model, kind)]
        assert {family for model in models for family in model.families_.values()} == set(FAMILIES)


@pytest.fixture
def saved(gaussian_classes, tmp_path):
    X, y = gaussian_classes()
    frame, labels = pd.DataFrame(X, columns=["a/b", "<i>", "中文"]), np.array(["NA", "01", ""])[y]
    prior = Conjugate(centre={"a/b": 1.0}, spread=[1, 2, 3])
    model = BayesianClassifier(prior=prior, draws=20, class_prior=[0.2, 0.3, 0.5], random_state=0).fit(
        frame[:40], labels[:40]
    )
    model.save(tmp_path / "model.nc")
    return model, tmp_path / "model.nc", frame, labels


def test_a_loaded_model_goes_on_learning(saved):
    model, path, X, y = saved
    loaded = load(path)
    assert loaded.get_params() == model.get_params()
    assert np.array_equal(
        loaded.partial_fit(X[40:], y[40:]).predict_proba(X), model.partial_fit(X[40:], y[40:]).predict_proba(X)
    )


def test_xarray_and_arviz_open_the_file(saved):
    model, path, *_ = saved
    with xr.open_datatree(path) as tree:
        assert tree.attrs["bayesnb_format"] == 5
        assert_allclose(tree.posterior["correlation"], model.idata_.posterior["correlation"])
        assert arviz_base.extract(tree, var_names="mean").sizes["sample"] == 80


@pytest.mark.parametrize("family", ["gaussian", "student_t"])
def test_a_file_holds_no_rows(gaussian_classes, tmp_path, family):
    X, y = gaussian_classes(90, gaps=0.1)
    PlugInClassifier(family=family).fit(X, y).save(tmp_path / "model.nc")
    content = (tmp_path / "model.nc").read_bytes()
    assert not any(value.tobytes() in content for value in X[~np.isnan(X)])
    assert not any(str(each).encode() in content for each in fingerprints(X[~np.isnan(X).any(axis=1)], 4))
    with pytest.raises(InputError, match="Call fit"):
        load(tmp_path / "model.nc").partial_fit(X, y)


def test_a_tokenizer_function_is_passed_again(tmp_path):
    texts, path = ["a-b c", "d e-f"], tmp_path / "model.nc"
    PlugInClassifier(family="word_counts", tokenizer=r"\S+").fit(texts, [0, 1]).save(path)
    assert load(path).predict(["e-f"]).item() == 1
    PlugInClassifier(family="word_counts", tokenizer=str.split).fit(texts, [0, 1]).save(path)
    assert load(path, tokenizer=str.split).predict(["e-f"]).item() == 1
    with pytest.raises(InputError, match="tokenizer=that_function"):
        load(path)


def test_truncated_files_are_refused(saved):
    _, path, *_ = saved
    content = path.read_bytes()
    for length in [0, 1, 8, *np.linspace(9, len(content) - 1, 60).astype(int)]:
        path.write_bytes(content[:length])
        with pytest.raises(InputError, match=r"truncated|not a bayesnb model"):
            load(path)


def test_flipped_bits_and_zeroed_blocks_are_refused(saved):
    _, path, *_ = saved
    content, rng = path.read_bytes(), np.random.default_rng(0)
    assert content[-64:].decode() == hashlib.sha256(content[:-80]).hexdigest()
    places = [*rng.integers(len(content), size=260), *range(0, 200, 10), *range(len(content) - 100, len(content), 5)]
    for trial, place in enumerate(places):
        damaged = bytearray(content)
        if trial % 2:
            damaged[place] ^= 1 << rng.integers(8)
        else:
            block = slice(place, place + rng.choice([16, 512, 4096, len(content)]))
            damaged[block] = bytes(len(damaged[block]))
        if damaged != content:
            path.write_bytes(damaged)
            with pytest.raises(InputError, match=r"damaged|not a bayesnb model file"):
                load(path)


@pytest.mark.parametrize(
    "pair",
    [
        pd.cut([1, 9], [0, 2.5, 10]),
        pd.cut(pd.to_datetime(["2020-01-01", "2024-01-01"]), 2),
        pd.period_range("2024Q1", periods=2, freq="Q"),
        pd.date_range("2024", periods=2, tz="Europe/Paris"),
        (datetime.date(2024, 1, 1), datetime.date(2024, 2, 1)),
        (datetime.timedelta(1), datetime.timedelta(2)),
        (Decimal("0.10"), Decimal(2)),
        (b"a", b"\xff"),
        ("a", "a\0"),
        ("a\0b", "a\0c"),
        ("a", "\udc80"),
    ],
    ids=lambda pair: type(pair[1]).__name__,
)
def test_labels_of_any_usual_type_are_saved(pair, tmp_path):
    X, y = [[0.0], [1], [8], [9]], [pair[0], pair[0], pair[1], pair[1]]
    BayesianClassifier(prior="conjugate", draws=5).fit(X, pd.Series(y, dtype=object)).save(tmp_path / "model.nc")
    assert load(tmp_path / "model.nc").predict(X).tolist() == y


@pytest.mark.parametrize("odd", ["\0", "\udc80"])
def test_names_and_categories_may_hold_any_character(odd, tmp_path):
    X = pd.DataFrame({0: [0.0, 1, 8, 9], 1: pd.Series([f"a{odd}1", f"a{odd}1", f"a{odd}2", "b"], dtype=object)})
    X.columns = pd.Index(["x\0", "c"], dtype=object)
    model = BayesianClassifier(prior="conjugate", draws=5).fit(X, [0, 0, 1, 1])
    model.save(tmp_path / "model.nc")
    assert np.array_equal(load(tmp_path / "model.nc").predict_proba(X), model.predict_proba(X))


def test_a_released_model_keeps_its_tokenizer():
    path = Path(__file__).parents[1] / "models" / "format-2" / "conjugate-full.nc"
    model, rows = load(path), pd.read_csv(path.parent / "rows.csv")
    texts = [column for column, family in model.families_.items() if family.startswith("word")]
    thai = rows.assign(**dict.fromkeys(texts, "อาหาร"))
    assert texts
    assert model.tokenizer == "letter_runs"
    assert set(model.predict_table(thai)["unseen"]) == {len(texts)}  # One unknown word, and not four pairs.
    assert set(model.partial_fit(thai, rows["label"]).predict_table(thai)["unseen"]) == {0}


def test_foreign_newer_and_absent_files_are_refused(saved, tmp_path):
    _, path, *_ = saved
    with h5netcdf.File(path, "a") as file:
        file.attrs["bayesnb_format"] = 99
    xr.Dataset({"x": ("n", [1.0])}).to_netcdf(tmp_path / "other.nc", engine="h5netcdf")
    for name, message in [
        ("model.nc", "format 99.*upgrade"),
        ("other.nc", "not a bayesnb model"),
        ("no.nc", "No such file"),
    ]:
        with pytest.raises(InputError, match=message):
            load(tmp_path / name)


def test_a_pool_of_format_3_warns_once_and_keeps_its_sets():
    folder = Path(__file__).parents[1] / "models" / "format-3"
    rows = pd.read_csv(folder / "rows.csv")
    with pytest.warns(DataWarning, match="intervals are too narrow") as said:
        model = load(folder / "pooled-sampled.nc")
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "This model")
        model.predict_interval(rows)
        marginal = model.predict_set(rows, by_class=False)
    assert len(said) == 1
    with pytest.warns(DataWarning, match="not in each class"):
        assert np.array_equal(model.predict_set(rows), marginal)
    with pytest.raises(InputError, match="Fit it again"):
        model.predict_set(rows, class_prior="uniform")


def test_damage_to_a_file_with_no_checksum_is_refused_or_passes_unnoticed(tmp_path):
    """Only ``InputError`` may be raised. The places include the heap of text, on which HDF5 can loop for ever."""
    content = (Path(__file__).parents[1] / "models" / "format-1" / "plug-in.nc").read_bytes()
    heap, path, refused = content.index(b"GCOL"), tmp_path / "model.nc", 0
    for place in [*range(heap, heap + 64, 16), *range(8, len(content), 997)]:
        for damage in (bytes(64), bytes([content[place] ^ 1])):
            path.write_bytes(content[:place] + damage + content[place + len(damage) :])
            try:
                assert isinstance(load(path), PlugInClassifier)
            except InputError:
                refused += 1
    assert refused > 50


def test_a_model_of_format_4_keeps_the_order_of_its_dates_and_its_gap_codes():
    folder = Path(__file__).parents[1] / "models" / "format-4"
    row = pd.read_csv(folder / "rows.csv")[:1].assign(seen="01.02.2024", visits=3)
    seen, visits = fitted(load(folder / "notations.nc")).table(row).numbers(["seen", "visits"])[0]
    assert seen == np.datetime64("2024-02-01").astype(int)
    assert np.isnan(visits)
