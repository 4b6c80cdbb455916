"""The demo's files. Its Bayesian model is in closed form here, since the sampler has tests of its own."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.image import imread
from scipy.stats import multivariate_normal

from bayesnb.core.datasets import THREE_POINTS, three_classes
from bayesnb.evaluation.demo import write_demo

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    write_demo(folder, random_state=1, prior="conjugate", chains=2, draws=500)
    return folder


def test_the_table_is_bayes_rule_on_the_generated_rows(folder):
    table = pd.read_csv(folder / "bayes_table.csv").set_index("classifier")
    classes = [rows[["x1", "x2"]] for _, rows in three_classes(1).groupby("class")]
    likelihood = np.transpose([multivariate_normal(c.mean(), c.cov(ddof=0)).pdf(THREE_POINTS) for c in classes])
    joint = likelihood * np.array([70, 100, 150]) / 320
    posterior = (joint / joint.sum(axis=1, keepdims=True)).ravel()
    np.testing.assert_allclose(table.loc["plug-in", "likelihood"], likelihood.ravel())
    np.testing.assert_allclose(table.loc["plug-in", "posterior"], posterior)
    likely = table.loc["Bayesian"].assign(plug_in=posterior).query("plug_in > 0.5")
    assert likely["point"].tolist() == [1, 2, 3]
    assert ((likely["lower"] < likely["posterior"]) & (likely["posterior"] < likely["upper"] + 1e-3)).all()


def test_the_pictures_and_the_report_are_there_and_small(folder):
    assert {path.stem for path in folder.glob("*.png")} == {"classes", "densities", "decisions", "probabilities"}
    assert all(imread(path)[..., :3].std() > 0.05 for path in folder.glob("*.png"))
    assert sum(path.stat().st_size for path in folder.iterdir()) < 3e6
    example = (
        (folder / "report.html").read_text(encoding="utf-8").partition('id="example"')[2].partition("</section")[0]
    )
    assert example.count("<img") == 2 * (3 + 3) + 1
