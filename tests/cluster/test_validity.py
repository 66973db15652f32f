import geopandas
import numpy as np
import pytest
import shapely

import geodense as gd
from geodense._numba.kdtree.all_points_core_distance import MAX_EXACT_GROUP_SIZE
from tests.brute_force import compute_distances, hierarchy, scatter_around
from tests.brute_force.point_sets import generate_point_set


def compute_brute_force_score(xy, metric, clustering):
    return hierarchy.compute_dbcv(compute_distances(xy, xy, metric), clustering.labels)


# On a lattice or a line, several spanning trees are equally short, and the score is not unique.
@pytest.mark.parametrize(
    "kind", ["blobs", "repeats", "far from the origin", "date line", "poles", "globe"]
)
@pytest.mark.parametrize("min_samples", [1, 2, 5])
def test_score_matches_brute_force(kind, min_samples):
    xy, metric = generate_point_set(kind, min_samples)
    eps = gd.k_distances(xy, 4, metric=metric).eps_for_noise(0.2)
    for clustering in (
        gd.dbscan(xy, eps, min_samples, metric=metric),
        gd.hdbscan(xy, 8, min_samples, metric=metric),
    ):
        assert clustering.n_clusters > 1
        assert gd.dbcv(clustering) == pytest.approx(
            compute_brute_force_score(xy, metric, clustering), abs=1e-7
        )


@pytest.mark.parametrize("metric", ["projected", "haversine"])
def test_large_cluster_score_approximates_brute_force(metric):
    rng = np.random.default_rng(0)
    large = scatter_around(rng, 0, 0, 3e5, MAX_EXACT_GROUP_SIZE + 300)
    xy = np.concatenate([large, scatter_around(rng, 20, 0, 1e5, 100)])
    clustering = gd.hdbscan(xy, 50, metric=metric)
    assert clustering.table()["total"].max() > MAX_EXACT_GROUP_SIZE
    assert gd.dbcv(clustering) == pytest.approx(
        compute_brute_force_score(xy, metric, clustering), abs=1e-4
    )


def test_true_clusters_score_high_and_interleaved_ones_low():
    rng = np.random.default_rng(0)
    xy = rng.normal(size=(100_000, 2)) + np.repeat([[0, 0], [100, 0]], 50_000, axis=0)
    assert gd.dbcv(gd.dbscan(xy, 3)) > 0.95
    days = np.datetime64("2026-01-01") + 9 * rng.integers(2, size=len(xy))
    assert gd.dbcv(gd.dbscan(xy, 3, time=days, time_eps="1 d")) < -0.9


def test_clusters_are_compared_within_their_group():
    xy = generate_point_set("blobs")[0]
    expected = gd.dbcv(gd.hdbscan(xy, 8))
    grouped = gd.hdbscan(np.tile(xy, (2, 1)), 8, by=np.repeat(["a", "b"], len(xy)))
    assert expected > 0.1
    assert gd.dbcv(grouped) == pytest.approx(expected)


@pytest.mark.parametrize("eps", [1e-9, 1e9])
def test_fewer_than_two_clusters_score_0(eps):
    assert gd.dbcv(gd.dbscan(generate_point_set("blobs")[0], eps)) == 0


def test_noise_counts_against_the_score_but_missing_rows_do_not():
    duplicates = [[0, 0]] * 5 + [[9, 9]] * 5
    assert gd.dbcv(gd.dbscan([*duplicates, [np.nan, 0]], 1)) == 1
    assert gd.dbcv(gd.dbscan([*duplicates, [50, 0]], 1)) == pytest.approx(10 / 11)


def test_input_without_coordinates_raises():
    with pytest.raises(gd.InputError, match="result of dbscan"):
        gd.dbcv(np.zeros(3))
    with pytest.raises(gd.InputError, match="needs locations"):
        gd.dbcv(gd.dbscan(1 - np.eye(3), 1, 2, metric="precomputed"))
    polygons = geopandas.GeoSeries(shapely.box([0, 2], 0, [1, 3], 1), crs=32631)
    with pytest.raises(gd.InputError, match="dbcv needs points"):
        gd.dbcv(gd.dbscan(polygons, "5 m", 2))
