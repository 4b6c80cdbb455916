"""The family that each column gets by default."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import cross_val_score

from bayesnb import DataWarning, InputError, PlugInClassifier
from bayesnb.core.table import Table
from bayesnb.core.text import tokenize
from bayesnb.model.layout import lay_out

pytestmark = pytest.mark.filterwarnings("error")


def read(name):
    table = pd.read_csv(Path(__file__).parents[1] / "cases" / f"{name}.csv")
    return table.iloc[:, :-1], table.iloc[:, -1]


def test_the_order_of_the_rows_changes_no_family():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "note": ["none"] * 2500 + [f"call back about order {i}" for i in range(2500)],
            "ward": [f"W{i}" for i in range(250)] * 20,
            "tag": [f"T{i}" for i in range(5000)],
            "mixed": [f"M{i}" if i % 3 else f"one two three four {i}" for i in range(2500)] * 2,
        }
    )
    first, *others = (lay_out(Table.of(X.iloc[rows]), "auto") for rows in (slice(None), rng.permutation(5000)))
    assert [first] == others
    assert (first.blocks[0], first.blocks[1][1][0], list(first.left_out)) == (
        ("word_counts", ("note",)),
        "ward",
        ["tag"],
    )


def test_row_numbers_are_found_in_any_order():
    X = pd.DataFrame({"n": np.random.default_rng(0).permutation(3000), "age": np.arange(3000) % 90})
    assert list(lay_out(Table.of(X), "auto").left_out) == ["n"]


@pytest.mark.parametrize("name", ["thai", "titles"])
def test_unspaced_text_and_short_phrases_are_words(name):
    assert cross_val_score(PlugInClassifier(smoothing=1), *read(name)).mean() >= 0.95


@pytest.mark.parametrize("word", ["ອາຫານ", "អាហារ", "အစားအစာ", "อาหาร"])
def test_a_word_is_found_inside_an_unspaced_run(word):
    assert len(tokenize(word)) == len(word) - 1
    assert set(tokenize(word)) < set(tokenize(word[-2:] + word + word[:2] + " ok"))


@pytest.mark.parametrize(
    "levels",
    [
        ["strongly agree", "agree", "no view", "disagree", "strongly disagree"],
        [f"Ward {number}" for number in range(15)],
        ["เชียงใหม่", "ภูเก็ต", "กรุงเทพ"],
    ],
)
def test_names_of_categories_stay_categories(levels):
    assert lay_out(Table.of(pd.DataFrame({"x": levels * 6})), "auto").blocks == (("categorical", ("x",)),)


def test_the_tokenizer_cannot_change_between_chunks():
    model = PlugInClassifier(family="word_counts").partial_fit(["a-b c", "d e-f"], [0, 1])
    with pytest.raises(InputError, match="tokenizer=None"):
        model.set_params(tokenizer=r"\S+").partial_fit(["a-b"], [0])


def test_codes_get_a_hint_unless_their_family_is_named():
    with pytest.warns(DataWarning, match="family={'region_code': 'categorical'}"):
        PlugInClassifier().fit(*read("codes"))
    PlugInClassifier(family="gaussian").fit(*read("codes"))


@pytest.mark.parametrize("rows", [100, 20_000])
def test_counts_and_ratings_get_no_hint(rows):
    rng, y = np.random.default_rng(0), np.arange(rows) % 3
    X = {
        "visits": rng.poisson(1 + 2 * y),
        "claims": rng.geometric(0.6 - 0.2 * y) * (rng.random(rows) < 0.5),
        "rating": np.clip(np.round(rng.normal(2 + y, 1)), 1, 5),
        "noise": rng.integers(8, size=rows),
    }
    PlugInClassifier().fit(X, y)
