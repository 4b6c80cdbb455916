"""The report as a reader meets it: in a browser, in a notebook, and as exported files."""

import base64
import csv
import json
import re
import warnings
from dataclasses import replace
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from sklearn.metrics import confusion_matrix

from bayesnb import BayesianClassifier, Conjugate, InputError, PlugInClassifier, assess, compare
from bayesnb.bayesian.posteriors.posterior import posterior_of
from bayesnb.bayesian.posteriors.sampled import Sampled
from bayesnb.core.wording import on_page
from bayesnb.estimator.classifier import fitted, holding
from bayesnb.report.tables import latex

LABELS = ["<script>alert(1)</script>", "$x^$", "中文", "=1+1"]
COLUMNS = ["a/b", "$\\frac{$ & <img src=x>", "_" + "long" * 40]
SECTIONS = ["verdict", "comparison", "sampler", "scores", "columns", "rows", "fit", "data", "methods"]


def classes(rows, features, count):
    rng, codes = np.random.default_rng(0), np.arange(rows) % count
    return rng.normal(size=(rows, features)) + 1.5 * rng.normal(size=(count, features))[codes], codes


@pytest.fixture(scope="module")
def hostile():
    X, codes = classes(80, 3, 4)
    X = pd.DataFrame(X, columns=COLUMNS, index=[f"<b>{row}\x01" for row in range(80)])
    X["<i>"] = np.where(np.arange(80) % 3, "$a$", "</svg>")
    prior = Conjugate(mean_rows=0.25)
    return compare(X, np.array(LABELS)[codes], prior=prior, cv=3, learning_curves=[0.5], ranking={"prior": [prior]})


@pytest.fixture(scope="module")
def folder(hostile, tmp_path_factory):
    """The report, and with it the proof that drawing leaves Matplotlib and the warning filters as they were."""

    def state():
        return dict(dict.items(matplotlib.rcParams)), list(warnings.filters), pyplot.get_fignums()

    before = state()
    folder = hostile.write(tmp_path_factory.mktemp("report"))
    assert state() == before
    return folder


@pytest.fixture(scope="module")
def html(folder):
    return (folder / "report.html").read_text(encoding="utf-8")


def drawn_text(html):
    """All text in the page's figures, which also shows that each is well-formed XML."""
    images = [base64.b64decode(code) for code in re.findall(r"data:image/svg\+xml;base64,([^\"]+)", html)]
    return {text.text for image in images for text in ElementTree.fromstring(image).findall(".//{*}text")}


def test_it_has_every_section_and_the_numbers_of_the_summary(hostile, folder, html):
    summary = json.loads((folder / "summary.json").read_text(), parse_constant=pytest.fail)
    assert re.findall(r'<section id="(\w+)"', html) == SECTIONS
    assert summary == hostile.summary()
    assert summary["data"]["sha256"] in html
    shown = re.search('Bayesian</th><td class="number">([\\d.]+)<', html)[1]
    assert shown == f"{summary['scores']['Bayesian']['log_loss']:.{len(shown) - 2}f}"
    assert "Σ_k / 0.25" in html
    assert "exact and independent" in html


def test_names_stay_text_in_the_page_and_its_figures(html):
    assert "&lt;script&gt;alert(1)&lt;/script&gt;" in html
    assert not re.search("<script|<img src=x|<b>\\d+ <", html)
    assert {"$x^$", "中文", "a/b"} <= drawn_text(html)


def test_chromium_shows_every_figure_offline_and_fits_a_phone(folder, browser):
    page = browser(folder / "report.html")
    words = len(page.inner_text("body").split())
    page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
    images = page.evaluate("[...document.images].map(image => [image.naturalWidth, image.width, image.alt])")
    width = page.evaluate("document.documentElement.scrollWidth")
    broken_links = page.evaluate("[...document.links].filter(link => !document.querySelector(link.hash)).length")
    captions = page.locator("figure figcaption").count(), page.locator("figure").count()
    page.set_viewport_size({"width": 1280, "height": 800})
    first_screen = [
        page.locator(part).bounding_box()
        for part in (".use", ".tiles", "#verdict .verdict", ".glance table", ".glance img")
    ]
    assert all(box["y"] + box["height"] < 800 for box in first_screen)
    assert words < 1500
    assert len(images) >= 12
    assert all(natural > 0 and shown > 300 and text for natural, shown, text in images)
    assert width <= 400
    assert broken_links == 0
    assert captions[0] == captions[1]


def test_a_notebook_shows_the_verdict_and_scores(hostile):
    shown = hostile._repr_html_()
    assert "Use the model" in shown
    assert "logistic regression" in shown
    assert "<script" not in shown
    assert repr(hostile).splitlines() == hostile.verdict


def test_latex_escapes_names_and_spells_out_infinity():
    table = pd.DataFrame({"label": ["$x^$", "[<a_b>] 5% & \\ #{}~"], "log_loss": [0.12345, np.inf]})
    assert latex(table).splitlines()[2:6] == [
        r"class & log loss \\",
        r"\midrule",
        r"\$x\textasciicircum{}\$ & 0.123 \\",
        r"{[}\textless{}a\_b\textgreater{}{]} 5\% \& \textbackslash{} \#\{\}\textasciitilde{} & infinite \\",
    ]


def test_control_characters_break_neither_the_page_nor_the_exports(tmp_path):
    X, codes = classes(40, 2, 2)
    X, y = pd.DataFrame(X, columns=["a\x0cb", "c\x7f"]), np.array(["bell\x07", "nul\x00x"], dtype=object)[codes]
    assessment = assess(PlugInClassifier().fit(X, y), X, y)
    assessment.export(assessment.write(tmp_path))
    texts = {
        path.name: path.read_text("utf-8") for path in tmp_path.iterdir() if path.suffix in (".tex", ".html", ".svg")
    }
    assert [name for name, text in texts.items() if re.search("[\x00-\x08\x0b-\x1f\x7f]", text)] == []
    assert "nul x" in texts["confusion.tex"]
    assert "a b" in texts["importance.tex"]


def test_two_classes_get_a_heading_and_the_figures_of_an_event(tmp_path):
    X, codes = classes(90, 2, 3)
    X[:9, 0] = np.nan
    y = pd.Series(np.where(codes == 0, "ill", "well"), name="<status>")
    assessment = assess(PlugInClassifier(covariance="diagonal").fit(X, y), X, y)
    assessment.source = "ward.csv"
    html = assessment.report(tmp_path / "report.html").read_text("utf-8")
    assert "<title>Predicting &lt;status&gt; in ward.csv</title>" in html
    assert {"predicted risk of ill", "net benefit", "1 − specificity", "treat none"} <= drawn_text(html)
    assert ">10.0%<" in html  # The first column's gaps.
    matrix = re.findall(r"<td [^>]*>(\d+)</td", html.partition('class="matrix"')[2].partition("</table")[0])
    assert list(map(int, matrix)) == confusion_matrix(y, assessment.predictions["prediction"]).ravel().tolist()


@pytest.mark.filterwarnings("ignore::bayesnb.SamplingWarning")
def test_a_pooled_model_shows_its_weights_and_has_one_name_for_the_posterior(tmp_path):
    X, y = classes(60, 2, 2)
    comparison = compare(np.exp(X / 2), y, prior="conjugate", evidence="pooled", draws=50, cv=2)
    html = comparison.report(tmp_path / "report.html").read_text("utf-8")
    weights = html.partition('id="evidence"')[2].partition("</table")[0]
    shown = {
        view: float(weight) for view, weight in re.findall(r'"row">([^<]+)</th><td class="number">([\d.]+)', weights)
    }
    assert shown == pytest.approx(comparison.model.evidence_weights_["weight"].rename(on_page).to_dict(), abs=0.06)
    assert ">posterior</th>" in html.partition("</section")[0]
    assert not re.search("stated|model alone", " ".join([re.sub(r"base64,[^\"]+", "", html), *drawn_text(html)]))
    assert "Prediction sets" in html
    assert "though not from their weights" in comparison.assessment.report(tmp_path / "report.html").read_text("utf-8")


def test_no_figure_cuts_off_its_labels_or_its_curves(hostile):
    for name, figure in hostile.figures().items():
        with warnings.catch_warnings(action="ignore"):  # Of glyphs that the font lacks.
            drawn = figure.get_tightbbox()
        assert figure.bbox_inches.padded(0.03).contains(*drawn.min), name
        assert figure.bbox_inches.padded(0.03).contains(*drawn.max), name
        if name in ("risk_coverage", "reliability", "roc", "precision_recall"):
            (ax,) = figure.axes
            curves = [line.get_xydata() for line in ax.lines if len(line.get_xdata()) > 2]
            assert all(ax.viewLim.contains(*point) for point in np.concatenate(curves)), name


def test_export_writes_each_table_and_figure_twice(tmp_path):
    X, codes = classes(40, 1, 2)
    y = np.array(["=1+1", "$x^$"])[codes]
    assessment = assess(PlugInClassifier().fit(X, y), X, y)
    assessment.export(tmp_path)
    names = {suffix: {path.stem for path in tmp_path.glob(f"*.{suffix}")} for suffix in ("csv", "tex", "svg", "pdf")}
    assert names["csv"] == names["tex"] == set(assessment.tables())
    assert names["svg"] == names["pdf"] >= {"reliability", "explanation", "predictive_check_1"}
    paper = {path.name for path in (tmp_path / "paper").iterdir()}
    assert paper == {"methods.txt", "performance.tex", "calibration.pdf", "roc.pdf", "decision_curve.pdf"}
    assert (tmp_path / "reliability.pdf").read_bytes().startswith(b"%PDF")
    with (tmp_path / "predictions.csv").open() as stream:
        assert {row["label"] for row in csv.DictReader(stream)} == {"'=1+1", "$x^$"}


def test_a_plug_in_model_on_unlabelled_rows_has_a_short_report_that_is_the_same_each_time(tmp_path):
    X, y = classes(40, 2, 2)
    assessment = assess(PlugInClassifier(shrinkage=0.1).fit(X, y), X)
    first, second = (assessment.report(tmp_path / name).read_text(encoding="utf-8") for name in ("a.html", "b.html"))
    assert first == second
    assert re.findall(r'<section id="(\w+)"', first) == [
        "verdict",
        "sampler",
        "columns",
        "rows",
        "data",
        "methods",
    ]
    with pytest.raises(InputError, match="Create its folder"):
        assessment.report(tmp_path / "absent" / "report.html")


def test_a_broken_sampler_is_drawn_and_explained(tmp_path):
    X, y = classes(14, 1, 2)
    model = BayesianClassifier(prior="conjugate", covariance="tied", draws=20, random_state=0).fit(X, y)
    posterior, (exact,) = posterior_of(fitted(model)), posterior_of(fitted(model)).parts
    exact.density.scale[:] = 1.0
    stats = {"diverging": np.eye(4, 20, dtype=bool), "energy": np.random.default_rng(0).normal(size=(4, 20))}
    chains = Sampled(exact.density, exact.integrated, {}, ("scale",), {}, stats, 3)
    holding(model, replace(fitted(model), fit=replace(posterior, parts=(chains,))))
    html = assess(model, X, y).report(tmp_path / "report.html").read_text(encoding="utf-8")
    for words in ("4 of 80 draws diverged", "never moves", "one in 3 was kept"):
        assert words in html
    assert {"scale[0]", "one step"} <= drawn_text(html)


@pytest.mark.slow
@pytest.mark.parametrize(("rows", "features", "count", "form"), [(600, 100, 3, "diagonal"), (600, 4, 30, "full")])
def test_it_stays_small_with_many_features_or_classes(rows, features, count, form, tmp_path):
    X, y = classes(rows, features, count)
    X += 3 * np.random.default_rng(1).normal(size=X.shape)  # Overlapping classes leave the most to draw.
    path = compare(X, y, prior="conjugate", covariance=form).report(tmp_path / "report.html")
    assert path.stat().st_size < 5e6
    assert path.read_text(encoding="utf-8").count("<img") <= 50
