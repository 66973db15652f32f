import math
import tracemalloc

import geopandas
import numpy as np
import pandas as pd
import pytest
from pyproj import Transformer

import geodense as gd
from geodense._numba.grid_kde import direct_sum
from geodense.density.influence import compute_influence_grid
from geodense.inputs.points import resolve_points
from geodense.raster.grid import RasterGrid
from tests.brute_force import RADIUS, compute_distances, scatter_around

PEAK_AT_SIGMA_1_KM = 1 / (2 * math.pi)


@pytest.fixture(params=[0, math.inf], ids=["direct_sum", "convolution"])
def spherical_algorithm(request, monkeypatch):
    """Force each of the two spherical algorithms, by overriding the cost estimate."""
    estimate_cost = direct_sum.estimate_direct_sum_cost
    monkeypatch.setattr(
        "geodense._numba.grid_kde.influence.estimate_direct_sum_cost",
        lambda *args: math.inf if estimate_cost(*args) == math.inf else request.param,
    )


def compute_relative_error(raster, xy, weights=None, to_points_crs=None, meters_per_unit=1.0):
    """Return the maximum error at sampled pixels, relative to the maximum exact influence."""
    rng, (rows, columns) = np.random.default_rng(0), raster.values.shape
    significant_pixels = np.flatnonzero(raster.values > 1e-3 * raster.values.max())
    edge_pixels = np.r_[
        0:columns:7, (rows - 1) * columns : rows * columns : 7, 0 : rows * columns : columns
    ]
    pixel_indices = np.r_[
        rng.choice(significant_pixels, 1500), rng.integers(0, rows * columns, 500), edge_pixels
    ]
    row, column = np.divmod(pixel_indices, columns)
    centers = np.column_stack([raster.grid.x_centers[column], raster.grid.y_centers[row]])
    if to_points_crs:
        centers = np.column_stack(to_points_crs.transform(*centers.T))
    distances = (
        compute_distances(np.vstack([centers, xy]), xy, raster.metric.name) * meters_per_unit
    )
    expected = np.exp(-0.5 * (distances / raster.bandwidth) ** 2) @ (
        np.ones(len(xy)) if weights is None else weights
    )
    assert raster.values.min() >= 0
    return (
        np.abs(expected[: len(pixel_indices)] - raster.values[row, column]).max() / expected.max()
    )


@pytest.mark.parametrize("seed", range(30))
def test_kde_matches_brute_force_in_random_planar_bounds(seed):
    rng = np.random.default_rng(seed)
    sigma, count = 10 ** rng.uniform(-3, 5), rng.choice([1, 3, 200])
    pixel_size = sigma * rng.choice([1, 0.7, 0.3, 0.02])
    corner, sides = rng.normal(0, 1000 * sigma, 2), pixel_size * rng.choice([1, 17, 130, 700], 2)
    xy = corner + rng.uniform(-2 * sigma, sides + 2 * sigma, (count, 2))
    weights = rng.lognormal(0, 2, count) if seed % 2 else None
    bounds = (*corner, *(corner + sides))
    raster = gd.kde(
        xy, sigma, resolution=pixel_size, bounds=bounds, weights=weights, scale="influence"
    )
    assert compute_relative_error(raster, xy, weights) < 1e-5


@pytest.mark.parametrize("sigma", [2, 1000, 150_000, 630_000, 2_000_000, 2_500_000])
@pytest.mark.parametrize("lon, lat", [(0, 0), (180, 45), (-74, -70), (10, 89), (0, 90), (77, -90)])
@pytest.mark.usefixtures("spherical_algorithm")
def test_kde_matches_brute_force_on_sphere(lon, lat, sigma):
    rng = np.random.default_rng([sigma, lat + 90])
    for count, spread in [(1, 1), (1, 4), (60, 15)]:
        xy = scatter_around(rng, lon, lat, spread * sigma, count)
        pixel_size = sigma * rng.uniform(0.2, 1)
        raster = gd.kde(xy, f"{sigma} m", resolution=f"{pixel_size} m", scale="influence", crs=4326)
        assert compute_relative_error(raster, xy) < 1e-5


@pytest.mark.parametrize("seed", range(30))
@pytest.mark.usefixtures("spherical_algorithm")
def test_kde_matches_brute_force_in_random_spherical_bounds(seed):
    rng = np.random.default_rng(seed)
    degrees = 10 ** rng.uniform(-2, 1)
    pixel_size = degrees * rng.choice([1, 0.45, 0.1])
    height = min(pixel_size * rng.choice([1, 20, 300]), 180)
    south = rng.choice([-90, 90 - height, rng.uniform(-90, 90 - height)])
    width = min(
        pixel_size * rng.choice([1, 50, 600]) / math.cos(math.radians(south + height / 2)), 360
    )
    west = rng.uniform(-180, 180)
    locations = rng.uniform([west, south], [west + width, south + height], (rng.choice([1, 40]), 2))
    sigma = math.radians(degrees) * RADIUS
    xy = np.vstack([scatter_around(rng, *location, sigma, 1) for location in locations])
    weights = rng.uniform(0.1, 9, len(xy))
    options = {"bounds": (west, south, west + width, min(south + height, 90)), "weights": weights}
    resolution = f"{sigma * pixel_size / degrees} m"
    raster = gd.kde(xy, f"{sigma} m", resolution=resolution, scale="influence", crs=4326, **options)
    assert compute_relative_error(raster, xy, weights) < 1e-5


@pytest.mark.parametrize("resolution", ["60 km", "25 km"])
@pytest.mark.usefixtures("spherical_algorithm")
def test_kde_global_raster_is_continuous_at_antimeridian_and_poles(resolution):
    meridian = np.column_stack([np.tile([179.9, -180, 360, 20], 91), np.linspace(-90, 90, 364)])
    raster = gd.kde(meridian, "60 km", resolution=resolution, scale="influence", crs=4326)
    assert raster.grid.bounds == pytest.approx((-180, -90, 180, 90))
    assert compute_relative_error(raster, meridian) < 1e-5


@pytest.mark.usefixtures("spherical_algorithm")
def test_kde_is_accurate_for_ring_near_cutoff_radius():
    angles = np.linspace(0, 2 * math.pi, 400, endpoint=False)
    for radius in (4.4, 4.8, 5.2, 5.41):
        ring = radius * np.column_stack([np.cos(angles), np.sin(angles)])
        assert (
            compute_relative_error(gd.kde(ring, 1, resolution=0.2, scale="influence"), ring) < 1e-5
        )
        ring = np.degrees(ring * 1000 / RADIUS)
        raster = gd.kde(ring, "1 km", resolution="200 m", scale="influence", crs=4326)
        assert compute_relative_error(raster, ring) < 1e-5


@pytest.mark.parametrize("thread_count", [1, 5])
@pytest.mark.parametrize("spread", [1, 40, 400])
@pytest.mark.parametrize("crs", [None, 4326])
@pytest.mark.usefixtures("spherical_algorithm")
def test_kde_keeps_precision_with_many_duplicates(crs, spread, thread_count):
    rng = np.random.default_rng(spread)
    unique_points = rng.uniform(-spread, spread, (20, 2)) * (0.01 if crs else 1)
    inverse_indices, weights = rng.integers(0, 20, 400_000), rng.random(400_000)
    sigma = "1 km" if crs else 1
    with gd.threads(thread_count):
        raster = gd.kde(
            unique_points[inverse_indices],
            sigma,
            resolution=sigma,
            weights=weights,
            scale="influence",
            crs=crs,
        )
    assert (
        compute_relative_error(raster, unique_points, np.bincount(inverse_indices, weights)) < 1e-5
    )


def test_kde_is_north_up_with_values_at_pixel_centers():
    values = gd.kde([[1250, 750]], 150, bounds=(0, 0, 2000, 1000), resolution=100).values
    assert values.shape == (10, 20)
    assert np.unravel_index(values.argmax(), values.shape) == (2, 12)
    assert values[[1, 3, 2, 2], [12, 12, 11, 13]] == pytest.approx(values[1, 12], rel=1e-5)


@pytest.mark.parametrize("lat", [0, 60, 89])
def test_kde_single_point_has_analytic_peak_and_total(lat):
    raster = gd.kde([[20, lat]], "1 km", crs=4326)
    assert raster.values.max() == pytest.approx(PEAK_AT_SIGMA_1_KM, rel=5e-5)
    assert raster.total() == pytest.approx(1, rel=1e-4)
    assert raster.unit == "points per km²"


@pytest.mark.parametrize("sigma", [5, 20_000, 2_000_000])
@pytest.mark.parametrize("lat, tolerance", [(0, 1e-4), (-65, 1e-4), (90, 0.01)])
def test_kde_total_equals_total_weight(lat, tolerance, sigma):
    rng = np.random.default_rng(1)
    xy, weights = scatter_around(rng, 180, lat, 30 * sigma, 50), rng.uniform(0, 5, 50)
    raster = gd.kde(xy, f"{sigma} m", weights=weights, crs=4326)
    assert raster.total() == pytest.approx(weights.sum(), rel=tolerance)


def test_kde_total_is_accurate_at_coarsest_default_resolution():
    raster = gd.kde([[0, 0.5], [60, 70]], "1 km", weights=[1, 1e-9], crs=4326)
    assert raster.grid.pixel_height > np.degrees(900 / RADIUS)
    assert raster.total() == pytest.approx(1, rel=1e-4)


def test_kde_scales_differ_by_constant_factors():
    layer = geopandas.GeoDataFrame(
        {"tons": [2, 6]}, geometry=geopandas.points_from_xy([5e5, 5.01e5], [4e6, 4e6]), crs=32618
    )
    influence, intensity, probability = (
        gd.kde(layer, "1 km", weights="tons", scale=scale)
        for scale in ("influence", "intensity", "probability")
    )
    assert influence.crs == layer.crs
    assert intensity.unit == "weight per km²"
    np.testing.assert_allclose(intensity.values, influence.values * PEAK_AT_SIGMA_1_KM, rtol=1e-5)
    np.testing.assert_allclose(probability.values, intensity.values / 8, rtol=1e-5)


def test_kde_in_feet_crs_keeps_grid_and_reports_per_km2():
    xy = np.array([[987_000.0, 210_000], [989_000, 211_000]])
    assert (
        compute_relative_error(
            gd.kde(xy, "300 m", scale="influence", crs=2263), xy, meters_per_unit=1200 / 3937
        )
        < 1e-5
    )
    assert gd.kde(xy, "300 m", crs=2263).total() == pytest.approx(2, rel=1e-4)


def test_kde_in_web_mercator_uses_haversine_with_projected_bounds():
    x, y = Transformer.from_crs(4326, 3857, always_xy=True).transform(20, 60)
    raster = gd.kde([[x, y]], "1 km", bounds=(x - 2e4, y - 2e4, x + 2e4, y + 2e4), crs=3857)
    assert raster.crs.is_geographic
    assert raster.total() == pytest.approx(1, rel=1e-4)


@pytest.mark.parametrize("weight", [1e-200, 1e-30, 1e45, 1e200])
def test_kde_supports_weights_outside_float32_range(weight):
    raster = gd.kde([[0, 0], [1, 1]], 1, weights=[weight, weight])
    assert raster.total() / weight == pytest.approx(2, rel=1e-4)


def test_kde_ignores_missing_rows():
    xy = np.random.default_rng(0).normal(size=(30, 2))
    with_missing_rows = gd.kde(
        np.vstack([[np.nan, 0], xy, [5, 5]]), 0.3, weights=[1] * 31 + [np.nan]
    )
    np.testing.assert_array_equal(
        with_missing_rows.values, gd.kde(xy, 0.3, weights=[1] * 30).values
    )


@pytest.mark.parametrize(
    "xy, weights", [(np.empty((0, 2)), None), ([[1, 1]], [0]), ([[99, 1]], None)]
)
@pytest.mark.parametrize("crs", [None, 4326])
@pytest.mark.filterwarnings("ignore:No point is near")
def test_kde_is_zero_without_nearby_weight(xy, weights, crs):
    raster = gd.kde(xy, "9 km" if crs else 1, bounds=(0, 0, 2, 2), weights=weights, crs=crs)
    assert not raster.values.any()


def test_influence_grid_is_additive_over_partitions():
    xy = scatter_around(np.random.default_rng(0), 180, 50, 3000, 500)
    expected = gd.kde(xy, "400 m", scale="influence", crs=4326)
    partial_grids = [
        compute_influence_grid(resolve_points(partition, crs=4326), expected.grid, 400)
        for partition in np.split(xy, 4)
    ]
    np.testing.assert_allclose(sum(partial_grids), expected.values, atol=1e-5)


@pytest.mark.parametrize(
    "points_crs, grid_crs, west, north, pixel_size, sigma",
    [
        (4326, 32618, 575_000, 4_515_000, 100, 300),
        (32618, 4326, -74.1, 40.8, 0.001, 300),
        (4326, 3413, -1e6, 1e6, 10_000, 60_000),
        (4326, 3857, -2e7, 2e7, 200_000, 2_000_000),
    ],
)
def test_kde_accepts_like_in_any_crs(points_crs, grid_crs, west, north, pixel_size, sigma):
    to_points_crs = Transformer.from_crs(grid_crs, points_crs, always_xy=True)
    locations = [west, north] + np.random.default_rng(0).uniform(0, 200, (50, 2)) * [
        pixel_size,
        -pixel_size,
    ]
    xy = np.column_stack(to_points_crs.transform(*locations.T))
    metric = resolve_points(locations, crs=grid_crs).metric
    grid = RasterGrid(west, north, pixel_size, pixel_size, (200, 200), metric.crs)
    like = gd.Raster(np.zeros(grid.shape), grid, metric, "")
    raster = gd.kde(xy, f"{sigma} m", like=like, scale="influence", crs=points_crs)
    assert raster.grid == grid
    assert compute_relative_error(raster, xy, to_points_crs=to_points_crs) < 1e-5


def test_kde_matches_brute_force_on_ship_data(ships):
    xy = pd.read_parquet(ships)[["lon", "lat"]].to_numpy()
    raster = gd.kde(ships, "200 m", scale="influence")
    row, column = np.divmod(
        np.argsort(raster.values, None)[::-1][:60_000:2000], raster.grid.shape[1]
    )
    centers = np.column_stack([raster.grid.x_centers[column], raster.grid.y_centers[row]])
    expected = np.exp(-0.5 * (compute_distances(centers, xy, "haversine") / 200) ** 2).sum(axis=1)
    assert np.abs(raster.values[row, column] - expected).max() < 1e-5 * expected.max()


@pytest.mark.parametrize("thread_count", [1, 16])
@pytest.mark.parametrize("crs", [None, 4326])
@pytest.mark.parametrize(
    "count, side, sigma",
    [(1000, 2000, 1), (1000, 2000, 2), (500_000, 300, 1), (10_000, 181, 2), (10_000, 181, 3)],
)
def test_kde_memory_is_below_80_bytes_per_point_plus_four_rasters(
    count, side, sigma, crs, thread_count
):
    xy = np.random.default_rng(0).uniform([-180, -90], [180, 90], (count, 2))
    pixel_size = math.radians(180 / side) * RADIUS if crs else 180 / side
    options = {"resolution": pixel_size, "bounds": (-180, -90, 180, 90), "crs": crs}
    with gd.threads(thread_count):
        gd.kde(xy, sigma * pixel_size, **options)
        tracemalloc.start()
        raster = gd.kde(xy, sigma * pixel_size, **options)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 80 * count + 4 * raster.values.nbytes
