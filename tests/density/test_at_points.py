import geopandas
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.neighbors import KernelDensity

import geodense as gd
from tests.brute_force import scatter_around
from tests.brute_force.denclue import compute_influence


def assert_matches_brute_force(xy, targets, sigma, metric="projected", **options):
    actual = gd.density_at(xy, targets, sigma, scale="influence", metric=metric, **options)
    expected = compute_influence(xy, xy if targets is None else targets, sigma, metric, **options)
    assert_allclose(actual, expected, rtol=1e-3, atol=1e-280)
    assert_allclose(actual, expected, atol=1e-5 * expected.max(), rtol=0)


def test_density_at_sums_influences():
    x = np.sqrt(-2 * np.log([0.04, 0.06, 0.08, 0.6]))
    actual = gd.density_at(np.column_stack([x, 0 * x]), [[0, 0]], 1, scale="influence")
    assert actual == pytest.approx([0.78], rel=1e-5)


@pytest.mark.parametrize("lat", [0, 60, 89, -90])
def test_density_at_single_point_has_analytic_peak(lat):
    assert gd.density_at([[20, lat]], None, "1 km", crs=4326) == pytest.approx([0.159155], rel=1e-5)


@pytest.mark.parametrize("sigma", [0.001, 0.01, 0.1, 1, 100])
def test_density_at_matches_brute_force_on_plane(sigma):
    rng = np.random.default_rng(0)
    xy, weights = rng.normal(size=(1500, 2)).round(2), rng.lognormal(0, 3, 1500)
    assert_matches_brute_force(xy, rng.normal(0, 2, (500, 2)), sigma, weights=weights)
    assert_matches_brute_force(xy[:700], None, sigma)
    assert_matches_brute_force(xy[:700], None, sigma, weights=weights[:700], leave_one_out=True)


@pytest.mark.parametrize("sigma", [2.0, 5000, 190_000, 200_000, 2_000_000])
@pytest.mark.parametrize("center", [(180, 10), (0, 90), (-74, -60)])
def test_density_at_matches_brute_force_on_sphere(sigma, center):
    rng, sigma = np.random.default_rng(0), gd.Distance(sigma)
    lon_lat = np.concatenate([scatter_around(rng, *center, k * sigma, 600) for k in (0.5, 20)])
    assert_matches_brute_force(
        lon_lat, scatter_around(rng, *center, 8 * sigma, 400), sigma, "haversine"
    )
    assert_matches_brute_force(lon_lat[::2], None, sigma, "haversine", leave_one_out=True)


@pytest.mark.parametrize("metric", ["projected", "haversine"])
def test_density_at_is_accurate_far_from_heavy_cluster(metric):
    rng = np.random.default_rng(0)
    cluster = rng.normal(0, 30, (3000, 2))
    distant_points = np.linspace(300, 3000, 200)[:, None] * [0.8, 0.6]
    xy = np.concatenate([cluster, distant_points[::40]]) / (1e5 if metric == "haversine" else 1)
    weights = np.append(np.full(3000, 1e4), np.ones(5))
    assert_matches_brute_force(
        xy, distant_points / (1e5 if metric == "haversine" else 1), 100, metric, weights=weights
    )


def test_density_at_handles_collinear_sources():
    xy = np.linspace(0, 1, 2000)[:, None] * [1, 0]
    assert_matches_brute_force(xy, np.linspace(6, 30, 300)[:, None] * [0.6, 0.8], 1)


def test_density_at_handles_extreme_extent():
    rng = np.random.default_rng(0)
    xy = rng.uniform(-1e12, 1e12, (50, 2)).repeat(10, axis=0) + rng.normal(size=(500, 2))
    assert_matches_brute_force(xy, None, 1)
    assert_matches_brute_force(np.concatenate([xy, [[1e149, -1e149]]]), None, 1, leave_one_out=True)


def test_density_at_matches_scikit_learn():
    xy, targets = np.random.default_rng(0).normal(size=(2, 500, 2))
    expected = np.exp(KernelDensity(bandwidth=0.3).fit(xy).score_samples(targets))
    assert_allclose(gd.density_at(xy, targets, 0.3, scale="probability"), expected, rtol=1e-4)


def test_leave_one_out_includes_duplicates_and_excludes_point_weight():
    xy, options = [[0, 0], [0, 0], [0, 0], [99, 0]], {"bandwidth": 1, "leave_one_out": True}
    actual = gd.density_at(xy, weights=[1e20, 1, 2, 4], scale="influence", **options)
    assert_allclose(actual, [3, 1e20, 1e20, 0])
    assert_allclose(gd.density_at(xy, scale="probability", **options)[0], 2 / 3 / (2 * np.pi))


def test_density_at_reprojects_targets_and_returns_nan_for_missing_rows():
    lon_lat = scatter_around(np.random.default_rng(0), 10, 50, 500, 100)
    layer = geopandas.GeoSeries.from_xy(*lon_lat.T, crs=4326)
    expected = gd.density_at(layer, bandwidth="200 m")
    layer = geopandas.GeoSeries([*layer, None], crs=4326)
    for targets in (None, layer.to_crs(3857)):
        assert_allclose(gd.density_at(layer, targets, "200 m"), [*expected, np.nan], rtol=1e-5)


def test_density_at_handles_empty_sources_and_targets():
    empty = np.empty((0, 2))
    assert gd.density_at(empty, [[0, 0]]).tolist() == [0]
    assert gd.density_at([[0, 0]], weights=[0]).tolist() == [0]
    assert gd.density_at([[0, 0]], empty).shape == (0,)
    assert gd.density_at(empty, leave_one_out=True).shape == (0,)


@pytest.mark.parametrize(("sigma", "metric"), [(0.1, "projected"), ("300 km", "haversine")])
def test_density_at_is_independent_of_thread_count(sigma, metric):
    xy = np.random.default_rng(0).normal(0, 10, (30_000, 2))
    options = {"bandwidth": sigma, "metric": metric, "leave_one_out": True}
    with gd.threads(1):
        expected = gd.density_at(xy, **options)
    with gd.threads(5):
        assert_array_equal(gd.density_at(xy, **options), expected)


@pytest.mark.parametrize(("sigma", "metric"), [(0.5, "projected"), (50_000, "haversine")])
def test_density_at_handles_duplicate_targets(sigma, metric):
    xy = np.random.default_rng(0).normal(size=(200, 2))
    assert_matches_brute_force(
        xy, np.repeat([[0, 0], [0.5, 1], [9, 0], [170, 0]], 100, axis=0), sigma, metric
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"scale": "log"}, "scale='log'"),
        ({"bandwidth": 0}, "above 0"),
        ({"bandwidth": 1e-200, "scale": "influence"}, "limits"),
        ({"targets": "200 m"}, "mean bandwidth='200 m'"),
        ({"targets": 0.5}, "mean bandwidth=0.5"),
        ({"weights": [1e305]}, r"sum of `weights` is 1e\+305"),
        (
            {"targets": [[0, 0]], "leave_one_out": True},
            "`leave_one_out` and `targets` are mutually exclusive",
        ),
        ({"scale": "probability", "leave_one_out": True}, "no weight remains"),
    ],
)
def test_density_at_rejects_invalid_arguments(options, message):
    with pytest.raises(gd.InputError, match=message):
        gd.density_at([[0, 0]], **options)


@pytest.mark.parametrize("metric", ["projected", "haversine"])
@pytest.mark.parametrize("thread_count", [1, 3, 16])
def test_density_at_in_shared_patches_matches_brute_force(metric, thread_count):
    rng = np.random.default_rng(0)
    hot_spots = [scatter_around(rng, lon, 10, 5000, 60_000) for lon in (0, 40)]
    xy = np.concatenate([*hot_spots, scatter_around(rng, 20, 0, 1e6, 2000)])
    sigma = 0.02 if metric == "projected" else 2000
    options = {"scale": "influence", "metric": metric}
    expected = compute_influence(xy, xy[::2000], sigma, metric)
    with gd.threads(thread_count):
        assert_allclose(gd.density_at(xy, None, sigma, **options)[::2000], expected, rtol=1e-4)
        assert_allclose(gd.density_at(xy, xy[::2000], sigma, **options), expected, rtol=1e-4)
