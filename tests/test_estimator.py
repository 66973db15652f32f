import pickle
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import cluster
from sklearn.base import clone
from sklearn.datasets import make_blobs
from sklearn.metrics import pairwise_distances
from sklearn.neighbors import kneighbors_graph, radius_neighbors_graph
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from geodense.estimator import DBSCAN

XY = make_blobs(900, centers=8, random_state=0)[0]
WEIGHTS = np.random.default_rng(0).integers(0, 4, len(XY))
SKLEARN_PLUGIN = """
import sklearn.cluster
from geodense.estimator import DBSCAN

sklearn.cluster.DBSCAN = sklearn.cluster._dbscan.DBSCAN = DBSCAN
"""
#: The others use ten columns, a callable metric or the Manhattan metric.
SUPPORTED_SKLEARN_TESTS = "not (minkowski or no_core_samples or callable or metric_params)"


@pytest.mark.parametrize("weights", [None, WEIGHTS, 2, np.where(WEIGHTS, WEIGHTS, -1)])
@pytest.mark.parametrize(
    ("samples", "options"),
    [
        (XY, {}),
        (XY.astype(np.float32), {"n_jobs": 1}),
        (XY[:, :1], {"eps": 0.02}),
        (XY.round().astype(int), {"eps": 1.2, "min_samples": 40}),
        (pd.DataFrame(XY, columns=["a", "b"]), {"metric": "minkowski", "p": 2}),
        (XY / 8 + [0, 3], {"eps": 0.04, "metric": "haversine", "algorithm": "ball_tree"}),
        (XY / 1e7 + [0.7, -1], {"eps": 3e-8, "metric": "haversine"}),
        (pairwise_distances(XY), {"metric": "precomputed"}),
        (radius_neighbors_graph(XY, 0.7, mode="distance"), {"metric": "precomputed"}),
        (kneighbors_graph(XY, 6, mode="distance"), {"metric": "precomputed"}),
        (sparse.lil_array(XY), {}),
    ],
)
def test_results_equal_sklearn(samples, options, weights):
    actual = DBSCAN(**options).fit(samples, sample_weight=weights)
    expected = cluster.DBSCAN(**options).fit(samples, sample_weight=weights)
    assert expected.labels_.max() > 0
    for name in "labels_", "core_sample_indices_", "components_", "n_features_in_":
        values = [getattr(estimator, name) for estimator in (actual, expected)]
        np.testing.assert_array_equal(*(v.toarray() if sparse.issparse(v) else v for v in values))


def test_passes_sklearn_test_suite(tmp_path):
    (tmp_path / "use_geodense.py").write_text(SKLEARN_PLUGIN)
    command = [sys.executable, "-m", "pytest", "-q", "-p", "use_geodense", "-p", "no:cacheprovider"]
    command += ["--pyargs", "sklearn.cluster.tests.test_dbscan", "-k", SUPPORTED_SKLEARN_TESTS]
    process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert process.returncode == 0, process.stdout
    assert int(re.search(r"(\d+) passed", process.stdout)[1]) >= 25


def test_supports_clone_pipeline_and_pickle():
    assert DBSCAN().get_params() == cluster.DBSCAN().get_params()
    actual, expected = (
        make_pipeline(StandardScaler(), estimator_class(0.1))
        for estimator_class in (DBSCAN, cluster.DBSCAN)
    )
    actual = clone(actual)
    labels = actual.fit_predict(XY, dbscan__sample_weight=WEIGHTS)
    np.testing.assert_array_equal(labels, expected.fit_predict(XY, dbscan__sample_weight=WEIGHTS))
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(actual))[-1].labels_, labels)


@pytest.mark.parametrize(
    ("samples", "options", "message"),
    [
        (np.zeros((4, 3)), {}, "3 columns"),
        ([[40.7, -74.0]], {"metric": "haversine"}, "radians"),
        ([[0, np.nan]], {}, "NaN"),
        (XY, {"metric": "cosine"}, "euclidean"),
        (XY, {"metric": "minkowski", "p": 1}, "not Euclidean"),
        (XY, {"eps": "5 m"}, "number"),
    ],
)
def test_unsupported_input_raises(samples, options, message):
    with pytest.raises(ValueError, match=message):
        DBSCAN(**options).fit(samples)
