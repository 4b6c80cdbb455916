import os
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest


@pytest.fixture(scope="session", autouse=True)
def no_spare_cores():
    """The tests themselves fill the cores, so a comparison starts workers only under ``one_worker``."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("bayesnb.core.workers.MOST_WORKERS", 0)
        yield


@pytest.fixture
def one_worker(monkeypatch):
    monkeypatch.setattr("bayesnb.core.workers.MOST_WORKERS", 1)
    monkeypatch.setattr("bayesnb.core.workers.cores", lambda: 2)


@pytest.fixture(scope="session")
def shared():
    """The folder of public data sets and baselines, which are not ours to distribute."""
    folder = os.environ.get("BAYESNB_SHARED")
    if not folder:
        pytest.skip("set BAYESNB_SHARED to the folder that holds data/ and baselines/")
    return Path(folder)


@pytest.fixture(scope="session")
def case():
    """Read one of the tiny inputs that break other classifiers, as (X, y)."""

    def read(name):
        table = pd.read_csv(Path(__file__).parent / "cases" / f"{name}.csv")
        return table.drop(columns="label"), table["label"]

    return read


@pytest.fixture(scope="session")
def gaussian_classes():
    """Make (X, y): overlapping Gaussian classes, each with its own correlations, and optionally gaps."""

    def make(rows=60, features=3, classes=3, seed=0, gaps=0.0):
        rng = np.random.default_rng(seed)
        means = rng.normal(size=(classes, features))
        roots = np.eye(features) + 0.4 * rng.normal(size=(classes, features, features)) / np.sqrt(features)
        y = np.arange(rows) % classes
        X = means[y] + np.einsum("nij,nj->ni", roots[y], rng.normal(size=(rows, features)))
        X[rng.random(X.shape) < gaps] = np.nan
        return X, y

    return make


@pytest.fixture
def cpu_as_gpu(monkeypatch):
    """Run the device's code on the CPU."""
    import jax

    monkeypatch.setattr("bayesnb.model.accelerator.gpu", lambda: jax.devices("cpu")[0])


@pytest.fixture(scope="session")
def central():
    def interval(draws, prob):
        """(…, 2): the central interval of the draws along the first axis, extended to hold their mean."""
        low, high = np.quantile(draws, [(1 - prob) / 2, (1 + prob) / 2], axis=0)
        return np.stack([np.minimum(low, draws.mean(axis=0)), np.maximum(high, draws.mean(axis=0))], axis=-1)

    return interval


@pytest.fixture
def browser():
    """Opens a file in Chromium, as wide as a phone. The test fails if the page fetches anything, or has an error."""
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("there is no chromium on the PATH")
    offline = "--disable-background-networking --disable-component-update --disable-sync --disable-quic --no-first-run"
    opened, requests, complaints = [], [], []

    def open_page(path):
        page = launched.new_page(viewport={"width": 400, "height": 800})
        page.on("request", lambda request: requests.append(request.url))
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda complaint: complaints.append(complaint))
        opened.append(path.as_uri())
        page.goto(path.as_uri())
        return page

    with playwright.sync_playwright() as driver:
        # Chromium refuses to sandbox as root, and only then is the sandbox off.
        launched = driver.chromium.launch(
            executable_path=chromium, args=offline.split(), chromium_sandbox=os.geteuid() != 0
        )
        yield open_page
        launched.close()
    assert complaints == []
    assert [url for url in requests if not url.startswith("data:")] == opened
