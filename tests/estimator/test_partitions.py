"""Dask collections, on a cluster of two worker processes on this machine."""

import os
import signal

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose

from bayesnb import BayesianClassifier, InputError, PlugInClassifier
from bayesnb.estimator.classifier import fitted


@pytest.fixture(scope="module")
def client():
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(**options) as cluster, Client(cluster) as client:
        yield client


@pytest.fixture(scope="module")
def table(gaussian_classes):
    """Sorted by class, so that partitions differ in their classes and categories."""
    X, y = gaussian_classes(3000, 3, gaps=0.01)
    frame = pd.DataFrame(X + 1000, columns=list("abc")).assign(side=np.where(X[:, 0] + y > 1, "left", "right"), y=y)
    return frame.sort_values("y", ignore_index=True)


def assert_same_statistics(model, table):
    expected = PlugInClassifier().fit(table.drop(columns="y"), table["y"])
    (gaussian, categorical), (right, counted) = fitted(model).summary.blocks, fitted(expected).summary.blocks
    for name in ("count", "mean", "scatter"):
        assert_allclose(getattr(gaussian.joint, name), getattr(right.joint, name), rtol=1e-10)
    assert_allclose(categorical.total, counted.total)
    assert_allclose(model.covariances_, expected.covariances_, atol=1e-9)


@pytest.mark.usefixtures("client")
def test_frames_fit_and_predict_lazily(table):
    frame = dd.from_pandas(table, npartitions=11)
    model = PlugInClassifier().fit(frame.drop(columns="y"), frame["y"])
    assert_same_statistics(model, table)
    lazy = model.predict_table(frame)
    assert isinstance(lazy, dd.DataFrame)
    assert_allclose(lazy.compute()["probability_1"], model.predict_proba(table)[:, 1])
    assert np.array_equal(model.predict(frame).compute(), model.predict(table))


def test_a_worker_dies_mid_fit(client, table, tmp_path):
    def die_once(part, partition_info=None):
        if partition_info and partition_info["number"] == 7 and not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return part

    frame = dd.from_pandas(table, npartitions=11)
    frame = frame.map_partitions(die_once, meta=frame._meta)
    assert_same_statistics(PlugInClassifier().fit(frame.drop(columns="y"), frame["y"]), table)
    assert (tmp_path / "died").exists()


@pytest.mark.usefixtures("client")
def test_arrays(gaussian_classes):
    X, y = gaussian_classes(500, 4)
    weights, chunked = 1.0 + y, da.from_array(X, chunks=(70, 2))
    model, expected = (BayesianClassifier(prior="conjugate", draws=50, random_state=0) for _ in range(2))
    model.fit(chunked, da.from_array(y, chunks=123), weights)
    assert_allclose(
        model.predict_interval(chunked).compute(), expected.fit(X, y, weights).predict_interval(X), atol=1e-10
    )
    with pytest.raises(InputError, match="needs all rows at once"):
        PlugInClassifier(family="student_t").fit(chunked, y)


def test_a_frame_read_from_small_files(table, tmp_path):
    dd.from_pandas(table, npartitions=8).to_parquet(tmp_path)
    frame = dd.read_parquet(tmp_path)
    model = PlugInClassifier().fit(frame.drop(columns="y"), frame["y"])
    assert_same_statistics(model, table)
    assert model.score(frame, frame["y"]) == model.score(table, table["y"])
