import geopandas
import numpy as np
import pytest
from sklearn.cluster import HDBSCAN
from sklearn.metrics import adjusted_rand_score

import geodense as gd
from tests.brute_force import compute_distances, hierarchy
from tests.brute_force.point_sets import KINDS, generate_point_set


def compute_symmetric_distances(xy, metric):
    """Return exactly symmetric distances that preserve ties on a lattice."""
    if metric == "projected":
        return np.sqrt(((xy[:, None] - xy) ** 2).sum(axis=2))
    upper = np.triu(compute_distances(xy, xy, metric), 1)
    return upper + upper.T


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("size", "samples"), [(2, 1), (5, 5), (15, 4), (6, 20), (30, 130)])
def test_labels_match_brute_force(kind, size, samples):
    xy, metric = generate_point_set(kind, size)
    labels, strength = hierarchy.run_hdbscan(compute_symmetric_distances(xy, metric), size, samples)
    result = gd.hdbscan(xy, size, samples, metric=metric)
    np.testing.assert_array_equal(result.labels, labels)
    np.testing.assert_allclose(result.strength, strength, rtol=1e-7)


def fit_sklearn(xy, metric, *sizes):
    if metric == "haversine":
        return HDBSCAN(*sizes, metric=metric, copy=True).fit(np.radians(xy[:, ::-1]))
    return HDBSCAN(*sizes, copy=True).fit(xy)


@pytest.mark.parametrize("kind", ["blobs", "line", "date line", "poles", "globe"])
def test_equals_scikit_learn_when_no_edges_tie(kind):
    xy, metric = generate_point_set(kind)
    result, peer = gd.hdbscan(xy, 10, 1, metric=metric), fit_sklearn(xy, metric, 10, 1)
    assert adjusted_rand_score(result.labels, peer.labels_) == 1
    np.testing.assert_allclose(result.strength, peer.probabilities_, rtol=1e-7)


@pytest.mark.parametrize("kind", ["blobs", "date line", "poles", "globe"])
def test_agrees_with_scikit_learn_up_to_ties(kind):
    xy, metric = generate_point_set(kind)
    result = gd.hdbscan(xy, metric=metric)
    assert result.n_clusters > 1
    assert adjusted_rand_score(result.labels, fit_sklearn(xy, metric, 15).labels_) > 0.97


def test_separates_densities_that_no_single_eps_does():
    rng = np.random.default_rng(0)
    expected = np.repeat([0, 1, 2], 200)
    centers, spreads = np.array([[0, 0], [1, 0], [30, 0]]), np.array([[0.05], [0.05], [4]])
    xy = centers[expected] + rng.normal(size=(600, 2)) * spreads[expected]
    np.testing.assert_array_equal(gd.hdbscan(xy).labels, expected)
    for eps in np.geomspace(0.01, 30, 40):
        labels = gd.dbscan(xy, eps, 15).labels
        assert (labels == expected).mean() < 0.8


def test_result_is_independent_of_row_order_and_threads():
    rng = np.random.default_rng(0)
    xy, order = rng.standard_t(2, (60_000, 2)).round(2), rng.permutation(60_000)
    with gd.threads(1):
        first = gd.hdbscan(xy)
    with gd.threads(4):
        second = gd.hdbscan(xy[order])
    assert first.n_clusters > 10
    assert adjusted_rand_score(first.labels[order], second.labels) == 1
    np.testing.assert_array_equal(first.strength[order], second.strength)


def test_many_duplicate_points_form_clusters():
    result = gd.hdbscan(np.tile([[180, 0], [0, 90], [-180, 0], [45, 90]], (50_000, 1)), crs=4326)
    np.testing.assert_array_equal(result.labels, np.tile([0, 1], 100_000))
    assert (result.strength == 1).all()


@pytest.mark.parametrize("count", [0, 1, 29, 50_000])
def test_points_that_cannot_split_are_noise(count):
    result = gd.hdbscan(np.zeros((count, 2)))
    assert (result.n_clusters, result.n_noise, result.strength.sum()) == (0, count, 0)


def test_output_has_strength_and_keeps_missing_rows(tmp_path):
    xy, _ = generate_point_set("date line")
    expected = gd.hdbscan(xy, crs=4326)
    layer = geopandas.GeoSeries([None, *geopandas.points_from_xy(*xy.T)], crs=4326)
    gd.hdbscan(layer).to_file(tmp_path / "out.gpkg")
    written = geopandas.read_file(tmp_path / "out.gpkg", layer="points")
    np.testing.assert_array_equal(written["cluster"], [-1, *expected.labels])
    np.testing.assert_array_equal(written["strength"], [np.nan, *expected.strength])
    assert list(written["kind"]) == ["missing", *np.where(expected.labels < 0, "noise", "member")]


@pytest.mark.parametrize(
    "options", [{"min_cluster_size": 1}, {"min_cluster_size": 2.5}, {"min_samples": 0}]
)
def test_invalid_sizes_raise(options):
    with pytest.raises(gd.InputError, match=next(iter(options))):
        gd.hdbscan([[0, 0]], **options)


@pytest.mark.parametrize("kind", ["blobs", "repeats", "lattice", "date line"])
@pytest.mark.parametrize(("size", "samples"), [(4, 3), (30, 12), (40, 140)])
@pytest.mark.parametrize("divisor", [1, 4, 3])
def test_weights_equal_repeated_rows(kind, size, samples, divisor):
    xy, metric = generate_point_set(kind)
    counts = np.random.default_rng(0).integers(1, 7, len(xy))
    expected = gd.hdbscan(xy.repeat(counts, 0), size * divisor, samples * divisor, metric=metric)
    result = gd.hdbscan(xy, size, samples, weights=counts / divisor, metric=metric)
    np.testing.assert_array_equal(result.labels.repeat(counts), expected.labels)
    np.testing.assert_allclose(result.strength.repeat(counts), expected.strength)


def test_zero_weights_join_clusters_but_form_none():
    xy = np.random.default_rng(0).normal(size=(300, 2)) + np.repeat([0, 50, 500], 100)[:, None]
    weights = np.repeat([1.0, 1, 0], 100)
    weights[:10] = 0
    labels = gd.hdbscan(xy, 40, 5, weights=weights).labels
    np.testing.assert_array_equal(labels, np.repeat([0, 1, -1], 100))
    assert gd.hdbscan(xy, weights=np.zeros(300)).n_noise == 300
    with pytest.raises(gd.InputError, match="Rescale"):
        gd.hdbscan(xy, weights=weights * 1e300)


@pytest.mark.parametrize("samples", [4, 140])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_groups_equal_separate_calls(samples, is_weighted):
    rng = np.random.default_rng(0)
    xy = (rng.normal(size=(3000, 2)) + 9 * rng.integers(2, size=(3000, 1))).round(1)
    groups, weights = rng.zipf(1.5, 3000) % 40, rng.uniform(0, 2, 3000) if is_weighted else None
    result = gd.hdbscan(xy, 5, samples, by=groups, weights=weights)
    for group in np.unique(groups):
        rows = groups == group
        expected = gd.hdbscan(xy[rows], 5, samples, weights=weights[rows] if is_weighted else None)
        assert adjusted_rand_score(result.labels[rows], expected.labels) == 1
        np.testing.assert_array_equal(result.strength[rows], expected.strength)
    clusters = result.clusters()
    assert clusters["group"].nunique() > 1
    np.testing.assert_array_equal(clusters["group"], groups[clusters["rep_row"]])
