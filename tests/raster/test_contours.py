"""Contours of speckled rasters, which have every kind of saddle, tie and missing pixel."""

import contourpy
import numpy as np
import pytest
import shapely
from numpy.testing import assert_allclose, assert_array_equal
from pyproj import CRS
from scipy import ndimage

import geodense as gd
from geodense.inputs.points import resolve_points
from geodense.raster.grid import RasterGrid
from geodense.raster.value_kind import ValueKind

SHAPE = 30, 40
#: West, north, pixel width and height, in degrees.
GRIDS = {
    "one window": (10, 50, 0.1, 0.1),
    "cut on a pixel edge": (178, 5, 0.1, 0.1),
    "cut on a pixel center": (178.05, 5, 0.1, 0.1),
    "cut west of a center": (178.08, 5, 0.1, 0.1),
    "cut east of a center": (-181.98, 5, 0.1, 0.1),
    "millimeter pixels": (180 - 2.03e-7, 5, 1e-8, 1e-8),
    "global": (-180, 60, 9, 4),
    "global from 0": (0, 60, 9, 4),
    "global, cut inside a pixel": (2, 60, 9, 4),
    "global, centered on 180": (-184.5, 60, 9, 4),
}


def create_raster(values, grid, value_kind=ValueKind.DENSITY):
    metric = resolve_points([[0, 0]], crs=grid.crs).metric
    return gd.Raster(values, grid, metric, "", value_kind=value_kind)


def get_wrapped_centers(grid):
    x, y = np.meshgrid(grid.x_centers, grid.y_centers)
    return np.where(np.abs(x) > 180, x - np.copysign(360, x), x), y


@pytest.mark.parametrize("value_kind", [ValueKind.DENSITY, ValueKind.COUNT])
@pytest.mark.parametrize("missing_fraction", [0, 0.25])
@pytest.mark.parametrize("level", [2, 3.5, 5])
@pytest.mark.parametrize("grid_name", GRIDS)
def test_speckled_contours_are_valid_and_separate_pixels(
    grid_name, level, missing_fraction, value_kind
):
    rng, grid = np.random.default_rng(0), RasterGrid(*GRIDS[grid_name], SHAPE, CRS(4326))
    values = np.where(rng.random(SHAPE) < missing_fraction, np.nan, rng.integers(0, 8, SHAPE))
    raster = create_raster(values, grid, value_kind)
    (row,) = raster.contours(level).itertuples()
    assert row.geometry.is_valid, shapely.is_valid_reason(row.geometry)
    assert -180 <= row.geometry.bounds[0] < row.geometry.bounds[2] <= 180
    is_inside = shapely.intersects_xy(row.geometry, *get_wrapped_centers(grid))
    assert is_inside[values > level].all() and not is_inside[~(values >= level)].any()
    components = raster.contours(level, explode=True)
    assert components.is_valid.all()
    assert components.area_km2.sum() == pytest.approx(row.area_km2)
    if value_kind is ValueKind.COUNT or level % 1:
        assert components.share.sum() == pytest.approx(row.share)


@pytest.mark.parametrize("grid_name", [name for name in GRIDS if "global" not in name])
def test_exploded_counts_match_connected_components(grid_name):
    values = np.random.default_rng(1).integers(0, 9, SHAPE)
    grid = RasterGrid(*GRIDS[grid_name], SHAPE, CRS(4326))
    components = create_raster(values, grid, ValueKind.COUNT).contours(4, explode=True)
    labels, count = ndimage.label(values >= 4)
    assert len(components) == count
    for row in components.itertuples():
        is_inside = shapely.intersects_xy(row.geometry, *get_wrapped_centers(grid))
        assert_array_equal(is_inside, labels == labels[is_inside][0])
        assert row.share == pytest.approx(values[is_inside].sum() / values.sum())


@pytest.mark.parametrize("thread_count", [1, 3])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_contours_match_contourpy(dtype, thread_count):
    noise = np.random.default_rng(2).random((700, 900))
    values = np.pad(ndimage.gaussian_filter(noise, 4), 1).astype(dtype)
    grid = RasterGrid(0, 0, 1, 1, values.shape, None)
    with gd.threads(thread_count):
        polygons = create_raster(values, grid).contours(0.495, explode=True).geometry
    generator = contourpy.contour_generator(grid.x_centers, grid.y_centers, values)
    expected = [
        shapely.Polygon(xy[: offsets[1]], np.split(xy, offsets[1:-1])[1:])
        for xy, offsets in zip(*generator.filled(0.495, np.inf), strict=True)
    ]
    assert_allclose(np.sort(polygons.area), np.sort(shapely.area(expected)), atol=1e-5)


def test_contours_of_a_grid_wider_than_360_degrees_are_valid():
    grid = RasterGrid(-185, 20, 10, 10, (4, 37), CRS(4326))
    (region,) = create_raster(np.ones(grid.shape), grid).contours(0.5).geometry
    assert region.is_valid and region.equals(shapely.box(-180, -20, 180, 20))


def test_contours_interpolate_infinite_values():
    values = np.array([[0, 0, 0, 0], [0, np.inf, -np.inf, 0], [0, 0, np.inf, 0], [0, 0, 0, 0]])
    raster = create_raster(values, RasterGrid(0, 4, 1, 1, (4, 4), None), ValueKind.RATIO)
    (region,) = raster.contours(2).geometry
    assert region.is_valid
    assert shapely.contains_xy(region, [1.5, 2.5, 2.5], [2.5, 2.5, 1.5]).tolist() == [1, 0, 1]


@pytest.mark.parametrize("quarter_turns", range(4))
@pytest.mark.parametrize("ridge_value", [1.0, 2.0])
def test_ridge_along_a_diagonal_mask_is_one_polygon(ridge_value, quarter_turns):
    values = np.where(np.tri(6, k=-1), np.nan, 0.0) + ridge_value * np.eye(6)
    template = gd.counts([[1, 1]], 1, bounds=(0, 0, 6, 6))
    values = np.rot90(values, quarter_turns)
    raster = gd.Raster(values, template.grid, template.metric, "")
    (polygon,) = raster.contours(levels=1, explode=True).geometry
    x, y = np.meshgrid(raster.grid.x_centers, raster.grid.y_centers)
    missing_pixels = shapely.box(x - 0.5, y - 0.5, x + 0.5, y + 0.5)[np.isnan(values)]
    assert polygon.is_valid and shapely.intersects_xy(polygon, x, y).sum() == 6
    assert not shapely.area(shapely.intersection(polygon, missing_pixels)).any()
