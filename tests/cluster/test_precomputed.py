"""DBSCAN on a sparse matrix of distances."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.neighbors import kneighbors_graph, radius_neighbors_graph

import geodense as gd
from tests.brute_force import compute_distances
from tests.brute_force import dbscan as brute_force_dbscan


def cluster_matrix(matrix, eps=1, min_samples=2, **options):
    return gd.dbscan(matrix, eps, min_samples, metric="precomputed", **options)


@pytest.mark.parametrize("border", ["first", "nearest", "noise"])
@pytest.mark.parametrize("matrix_type", [sparse.csr_matrix, sparse.csc_array, sparse.coo_array])
def test_sparse_matrix_matches_brute_force(border, matrix_type):
    rng = np.random.default_rng(0)
    xy, weights = rng.uniform(0, 20, (600, 2)), rng.choice([0, 0.5, 2], 600)
    distances = compute_distances(xy, xy, "projected")
    labels, is_core = brute_force_dbscan.run_dbscan(distances, distances <= 1, 5, weights, border)
    matrix = matrix_type(radius_neighbors_graph(xy, 1.5, mode="distance"))
    result = cluster_matrix(matrix, 1, 5, weights=weights, border=border)
    assert result.n_clusters > 5
    assert_array_equal(result.labels, labels)
    assert_array_equal(result.is_core, is_core)


def test_absent_pair_is_out_of_range_and_stored_zero_is_not():
    matrix = sparse.csr_array(([0.0, 0.0], ([0, 2], [2, 0])), (3, 3))
    assert cluster_matrix(matrix).labels.tolist() == [0, -1, 0]
    assert cluster_matrix(sparse.csr_array((3, 3))).n_noise == 3


def test_long_chain_matches_on_any_thread_count():
    matrix = sparse.diags_array([np.ones(49_999)] * 2, offsets=[-1, 1], format="csr")
    with gd.threads(3):
        result = cluster_matrix(matrix, 1, 3)
    assert (result.n_clusters, result.is_core.sum(), result.n_noise) == (1, 49_998, 0)


def test_row_without_weight_is_missing_and_links_nothing():
    matrix = sparse.diags_array([np.ones(4)] * 2, offsets=[-1, 1], format="csr")
    result = cluster_matrix(matrix, weights=[1, 1, np.nan, 1, 1])
    assert (result.labels.tolist(), result.n_missing, result.n_noise) == ([0, 0, -1, 1, 1], 1, 0)


def test_asymmetry_within_rounding_is_accepted():
    matrix = sparse.csr_array([[0, 1.0], [1 + 1e-15, 0]])
    assert cluster_matrix(matrix).labels.tolist() == [0, 0]


@pytest.mark.parametrize(
    ("matrix", "message"),
    [
        (sparse.csr_array([[0, 0.5], [0, 0]]), r"\[0, 1\] is 0.5, but absent the other way"),
        (sparse.csr_array([[0, 3], [1, 0]]), r"\[1, 0\] is 1, but 3 the other way"),
        (kneighbors_graph([[0], [0.1], [0.3]], 1, mode="distance"), r"\[2, 1\] .* symmetric"),
        (sparse.csr_array([[0, -1], [-1, 0]]), r"\[0, 1\] is -1"),
        (sparse.csr_array([[0, 0], [np.nan, 0]]), r"\[1, 0\] is nan"),
        (sparse.coo_array(([1, 1, 1], ([0, 0, 1], [1, 1, 0]))), r"pair \[0, 1\] 2 times"),
        (sparse.csr_array((2, 3)), r"shape \(2, 3\)"),
    ],
)
def test_invalid_sparse_matrix_raises(matrix, message):
    with pytest.raises(gd.InputError, match=message):
        cluster_matrix(matrix)


@pytest.mark.parametrize("matrix_type", [sparse.bsr_array, sparse.dia_array])
def test_format_with_zero_padding_raises(matrix_type):
    with pytest.raises(gd.InputError, match="padded with zeros"):
        cluster_matrix(matrix_type(1 - np.eye(4)))


def test_masked_pair_is_out_of_range():
    matrix = np.ma.masked_equal([[0, 1, 0], [1, 0, 0], [0, 0, 0]], 0)
    assert_array_equal(cluster_matrix(matrix).labels, [0, 0, -1])
