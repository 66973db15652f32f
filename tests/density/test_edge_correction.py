"""Study areas and edge correction."""

import geopandas
import numpy as np
import pytest
import shapely

import geodense as gd
from geodense.errors import GeodenseWarning, InputError
from geodense.geometry.metrics import EARTH_RADIUS
from tests.density.oracles import KERNELS, get_pixel_centers, sum_directly

#: Rectangles (west, south, east, north) that form a part with a hole, and an island.
TILES = np.array([[0, 0, 6, 2], [0, 2, 2, 4], [3, 2, 6, 4], [0, 4, 6, 5], [6.5, 1, 8, 3]])
#: The origin and unit of `TILES`, σ and the CRS.
PLACEMENTS = {
    "plane": ([5e5, 4e6], [100, 100], 60, None),
    "city": ([-74, 40.7], [0.01, 0.01], 500, 4326),
    "antimeridian": ([177.5, -17], [1, 1], 60_000, 4326),
    "pole": ([-60, 80], [20, 2], 150_000, 4326),
    "continent": ([-100, -40], [30, 20], 1_200_000, 4326),
}


def integrate_over_tiles(tiles, targets, sigma, kernel, is_spherical):
    """Return the kernel's mass inside `tiles` by Gauss-Legendre quadrature over their area."""
    nodes, weights = np.polynomial.legendre.leggauss(100)
    masses = np.zeros(len(targets))
    for west, south, east, north in tiles:
        axes = np.interp(nodes, [-1, 1], [west, east]), np.interp(nodes, [-1, 1], [south, north])
        xy = np.stack(np.meshgrid(*axes), -1).reshape(-1, 2)
        areas = np.outer(weights, weights).ravel() * (east - west) * (north - south) / 4
        if is_spherical:
            areas *= np.cos(np.radians(xy[:, 1])) * np.radians(EARTH_RADIUS / 1000) ** 2
        masses += sum_directly(xy, areas, sigma, targets, kernel, is_spherical)
    return masses


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("placement", PLACEMENTS)
def test_corrections_match_quadrature_over_the_area(kernel, placement):
    origin, unit, sigma, crs = PLACEMENTS[placement]
    tiles = (origin + TILES.reshape(-1, 2) * unit).reshape(-1, 4)
    rng, is_spherical = np.random.default_rng(0), crs is not None
    xy = np.vstack(
        [rng.uniform(tiles[:, :2], tiles[:, 2:], (3, 5, 2)).reshape(-1, 2), tiles[:, :2]]
    )
    weights, window = rng.uniform(1, 3, len(xy)), shapely.box(*tiles.T)
    options = {"within": window, "weights": weights, "kernel": kernel, "crs": crs}
    for edge in ("uniform", "diggle"):
        raster = gd.kde(xy, sigma, edge=edge, resolution=sigma / 12, **options)
        centers, values = get_pixel_centers(raster), raster.values.ravel()
        is_inside = shapely.intersects_xy(shapely.union_all(window), centers)
        np.testing.assert_array_equal(np.isfinite(values), is_inside)
        indices = rng.choice(np.flatnonzero(is_inside), 20)
        targets = centers[indices]
        if edge == "uniform":
            expected = sum_directly(xy, weights, sigma, targets, kernel, is_spherical)
            expected /= integrate_over_tiles(tiles, targets, sigma, kernel, is_spherical)
        else:
            masses = integrate_over_tiles(tiles, xy, sigma, kernel, is_spherical)
            expected = sum_directly(xy, weights / masses, sigma, targets, kernel, is_spherical)
        at_targets = gd.density_at(xy, targets, sigma, edge=edge, **options)
        for actual in (values[indices], at_targets):
            np.testing.assert_allclose(actual, expected, rtol=0, atol=5e-4 * expected.max())


@pytest.mark.parametrize("adaptive", [False, True])
def test_uniform_points_are_level_up_to_the_corners(adaptive):
    xy = np.random.default_rng(0).random((100_000, 2))
    raster = gd.kde(xy, 0.05, within=shapely.box(0, 0, 1, 1), adaptive=adaptive, resolution=0.005)
    # In a corner, the standard deviation of the estimate is 3.6%.
    np.testing.assert_allclose(raster.values[np.isfinite(raster.values)], 100_000, rtol=0.11)


def test_diggle_correction_conserves_the_weight():
    xy = np.random.default_rng(0).random((50_000, 2)) ** 2
    raster = gd.kde(xy, 0.05, within=shapely.box(0, 0, 1, 1), edge="diggle")
    assert raster.total() == pytest.approx(len(xy), rel=2e-4)


def test_targets_on_edges_and_vertices_are_inside():
    window, targets = (
        shapely.box(0, 0, 10, 10),
        [[0, 0], [5, 0], [10, 10], [10, 5], [5, 5], [11, 5]],
    )
    ratios = gd.density_at(targets[:5], targets, 1, within=window) / gd.density_at(
        targets[:5], targets, 1
    )
    np.testing.assert_allclose(ratios, [4, 2, 4, 2, 1, np.nan], rtol=1e-4)


def test_points_outside_are_left_out_and_reported():
    xy, window = [[1, 1], [2, 2], [3.1, 2]], shapely.box(0, 0, 3, 3)
    with pytest.warns(GeodenseWarning, match="1 of 3 points are outside"):
        raster = gd.kde(xy, 1, within=window)
    np.testing.assert_array_equal(raster.values, gd.kde(xy[:2], 1, within=window).values)
    assert (raster.tags["points"], raster.tags["outside"], raster.tags["missing"]) == (2, 1, 0)
    with pytest.warns(GeodenseWarning):
        assert np.isnan(gd.density_at(xy, bandwidth=1, within=window)).tolist() == [0, 0, 1]


@pytest.mark.parametrize(("crs", "center"), [(3413, [0, 90]), (3031, [0, -90]), (32660, [180, 10])])
def test_projected_window_may_contain_a_pole_or_cross_180_degrees(crs, center):
    point = geopandas.GeoSeries([shapely.Point(center)], crs=4326)
    disk = point.to_crs(crs).buffer(100_000, 64)
    radius = (
        np.radians(EARTH_RADIUS)
        * disk.to_crs(4326).get_coordinates()["y"].sub(center[1]).abs().max()
    )
    ratio = gd.density_at(point, point, "80 km", within=disk) / gd.density_at(point, point, "80 km")
    assert 1 / ratio[0] == pytest.approx(1 - np.exp(-((radius / 80_000) ** 2) / 2), rel=5e-3)
    raster = gd.kde(point, "80 km", within=disk, edge="diggle")
    assert raster.total() == pytest.approx(1, rel=5e-3)


def test_global_window_needs_no_correction():
    xy = [[180, 0], [-179, 50], [0, 90], [10, -89]]
    raster = gd.kde(xy, "500 km", within=shapely.box(-180, -90, 180, 90), crs=4326)
    expected = gd.kde(xy, like=raster, crs=4326).values
    np.testing.assert_allclose(raster.values, expected, rtol=1e-4, atol=1e-12)


def test_template_in_another_crs_is_masked_and_corrected():
    points = geopandas.GeoSeries.from_xy([-74.0, -73.99], [40.7, 40.705], crs=4326)
    window = shapely.box(-74.002, 40.698, -73.98, 40.71)
    template = gd.kde(points.to_crs(32618), "300 m", resolution="100 m")
    raster = gd.kde(points, like=template, within=window, kernel="quartic")
    targets = geopandas.GeoSeries.from_xy(*get_pixel_centers(raster).T, crs=32618)
    expected = gd.density_at(points, targets, "300 m", within=window, kernel="quartic")
    np.testing.assert_allclose(raster.values.ravel(), expected, rtol=1e-3)


def test_self_intersecting_window_is_repaired():
    bow_tie = shapely.Polygon([[0, 0], [4, 4], [4, 0], [0, 4]])
    raster = gd.kde([[0.5, 2], [3.5, 2]], 1, within=bow_tie, edge="diggle")
    assert raster.total() == pytest.approx(2, rel=5e-3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"within": shapely.box(5, 5, 6, 6)}, "None of the 2 points"),
        ({"within": shapely.Polygon()}, "no polygon with an area"),
        ({"within": []}, "no polygon with an area"),
        ({"within": shapely.Point(0, 0)}, "is a Point"),
        ({"within": shapely.box(0, 0, 1, 1), "bounds": "trim"}, "defines the extent"),
        ({"within": geopandas.GeoSeries([shapely.box(0, 0, 1, 1)], crs=4326)}, "no CRS"),
    ],
)
def test_invalid_windows_are_rejected(options, message):
    with pytest.raises(InputError, match=message):
        gd.kde([[0, 0], [1, 1]], 1, **options)
