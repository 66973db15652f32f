import geopandas
import numpy as np
import pandas as pd
import pytest
from scipy.spatial import cKDTree

import geodense as gd
from tests.brute_force import RADIUS, compute_distances
from tests.brute_force.point_sets import KINDS, generate_point_set


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("min_samples", [2, 5, 17, 128, 129, 240])
def test_equals_brute_force(kind, min_samples):
    xy, metric = generate_point_set(kind, min_samples)
    nearest = np.sort(compute_distances(xy, xy, metric))[:, 1:min_samples]
    tolerance = 1e-8 if metric == "haversine" else 0
    for mean, expected in [(False, nearest[:, -1]), (True, nearest.mean(axis=1))]:
        curve = gd.k_distances(xy, min_samples, mean=mean, metric=metric)
        np.testing.assert_allclose(curve.by_row, expected, rtol=1e-10, atol=tolerance)
        np.testing.assert_array_equal(curve.distances, np.sort(curve.by_row))


@pytest.mark.parametrize("min_samples", [5, 150])
def test_equals_scipy_on_multiple_threads(min_samples):
    xy = np.random.default_rng(0).standard_t(2, (70_000, 2)).round(2)
    expected = cKDTree(xy).query(xy[::20], [min_samples])[0][:, 0]
    with gd.threads(3):
        np.testing.assert_allclose(gd.k_distances(xy, min_samples).by_row[::20], expected, 1e-14)


# DBSCAN rejects an eps as small, relative to the extent, as those of "many scales".
@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "many scales"])
def test_a_point_is_core_exactly_when_its_distance_is_within_eps(kind):
    xy, metric = generate_point_set(kind)
    distances = gd.k_distances(xy, 6, metric=metric).by_row
    distance_type = gd.Distance if metric == "haversine" else float
    for value in np.unique(distances[distances > 0])[::4]:
        for eps in (value, np.nextafter(value, 0)):
            is_core = gd.dbscan(xy, distance_type(eps), 6, metric=metric).is_core
            np.testing.assert_array_equal(is_core, distances <= eps)


def test_antipodes_are_core_at_their_distance():
    xy = [[20, 30], [-160, -30]]
    distances = gd.k_distances(xy, 2, crs=4326).distances
    assert distances == pytest.approx(np.pi * RADIUS)
    assert gd.dbscan(xy, distances[0], 2, crs=4326).is_core.all()
    assert not gd.dbscan(xy, np.nextafter(distances[0], 0), 2, crs=4326).is_core.any()


def test_crs_in_feet_returns_reusable_meters():
    xy = [[1_000_000, 200_000], [1_000_300, 200_000]]
    curve = gd.k_distances(xy, 2, crs=2263)
    assert curve.distances == pytest.approx(91.44, rel=1e-5)
    assert gd.dbscan(xy, curve.eps, 2, crs=2263).n_clusters == 1


def test_rows_without_location_are_nan():
    layer = geopandas.GeoSeries.from_wkt(
        ["POINT (0 0)", None, "POINT (3 4)", "POINT EMPTY", "POINT (3 5)"]
    )
    curve = gd.k_distances(layer, 2, metric="projected")
    np.testing.assert_allclose(curve.by_row, [5, np.nan, 1, np.nan, 1])
    assert len(curve.distances) == 3


def test_knee_of_multishapes_finds_the_five_shapes(reference):
    xy = pd.read_csv(reference / "multishapes.csv")[["x", "y"]].to_numpy()
    eps = gd.k_distances(xy, 5).eps
    assert 0.14 <= eps <= 0.16
    assert gd.dbscan(xy, eps, 5).n_clusters == 5


def assert_knee_ignores_outliers(path, min_samples):
    curve = gd.k_distances(path, min_samples)
    inliers = np.argsort(curve.by_row)[: -len(curve.by_row) // 1000]
    trimmed = gd.k_distances(curve.point_set.xy[inliers], min_samples, crs=4326)
    assert curve.eps > 0
    assert trimmed.eps == pytest.approx(curve.eps, rel=0.1)


@pytest.mark.parametrize("min_samples", [2, 5, 30])
def test_knee_of_ships_is_robust_to_outliers(ships, min_samples):
    assert_knee_ignores_outliers(ships, min_samples)


def test_knee_of_pickups_is_robust_to_outliers(reference):
    assert_knee_ignores_outliers(reference / "uber-nyc-2014-04.parquet", 5)


def test_knee_scales_with_the_data():
    xy, _ = generate_point_set("blobs")
    assert gd.k_distances(xy * 1000).eps == pytest.approx(gd.k_distances(xy).eps * 1000)


def test_knee_of_lattice_covers_spacing():
    xy = np.indices((30, 30)).reshape(2, -1).T * 0.1
    assert gd.dbscan(xy, gd.k_distances(xy, 3).eps, 3).n_clusters == 1


@pytest.mark.parametrize("location_count", [1, 3])
def test_knee_of_duplicate_points_separates_locations(location_count):
    xy = np.repeat([[0, 0], [0.001, 0], [5, 5]][:location_count], 50_000, axis=0)
    curve = gd.k_distances(xy, crs=4326)
    assert not curve.distances.any()
    for eps in (curve.eps, curve.eps_for_noise(0.1)):
        assert gd.dbscan(xy, eps, crs=4326).n_clusters == location_count


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "repeats"])
@pytest.mark.parametrize("fraction", [0, 0.05, 0.29])
def test_eps_for_noise_is_minimal(kind, fraction):
    xy, metric = generate_point_set(kind)
    eps = gd.k_distances(xy, 8, metric=metric).eps_for_noise(fraction)
    eps_below = type(eps)(np.nextafter(eps, 0))
    noise, noise_below = (
        gd.dbscan(xy, e, 8, metric=metric).n_noise / len(xy) for e in (eps, eps_below)
    )
    assert noise <= fraction < noise_below


@pytest.mark.parametrize("fraction", [-0.1, 1, 5, np.nan, "5%", True])
def test_invalid_noise_fraction_raises(fraction):
    with pytest.raises(gd.InputError, match="from 0 to below 1"):
        gd.k_distances(generate_point_set("blobs")[0]).eps_for_noise(fraction)


@pytest.mark.parametrize(
    ("min_samples", "message"), [(1, "2 or more"), (2.5, "whole"), (4, "more than the 3 located")]
)
def test_invalid_min_samples_raises(min_samples, message):
    with pytest.raises(gd.InputError, match=message):
        gd.k_distances([[0, 0], [1, 1], [2, 2]], min_samples)


def test_plot_and_repr_show_the_knee():
    curve = gd.k_distances(generate_point_set("date line")[0], crs=4326)
    knee = f"{curve.eps:.3g} m"
    assert knee in repr(curve)
    assert any(knee in text.get_text() for text in curve.plot().texts)
