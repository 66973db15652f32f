from dataclasses import replace

import folium
import matplotlib.pyplot as plt
import numpy as np
import pytest
import rasterio
import shapely
from numpy.testing import assert_allclose, assert_array_equal
from pyproj import CRS, Transformer
from scipy import ndimage

import geodense as gd
from geodense.inputs.points import resolve_points
from geodense.raster.grid import RasterGrid
from geodense.raster.value_kind import ValueKind
from tests import brute_force
from tests.brute_force import shapes
from tests.brute_force.shapes import create_point_layer

SIGMA = 100_000
#: A Gaussian's center, and a grid around it: west, north, pixel width, height, shape, CRS.
GAUSSIAN_CASES = {
    "mid-latitude": ((5, 50), (-5, 56, 0.06, 0.04, (300, 330), 4326)),
    "across 180": ((-179.9, 0), (174, 6, 0.04, 0.04, (300, 300), 4326)),
    "world": ((179.95, -20), (-180, -13, 0.125, 0.125, (110, 2880), 4326)),
    "0 to 360": ((0.2, 0), (0, 7, 0.125, 0.125, (110, 2880), 4326)),
    "near a pole": ((100, 89), (-180, 90, 1, 0.025, (280, 360), 4326)),
    "polar map": ((30, -89.5), (-7e5, 7e5, 5e3, 5e3, (280, 280), 3031)),
    "mercator": ((20, 60), (1e6, 9.8e6, 8e3, 8e3, (330, 300), 3857)),
    "mercator across 180": ((-179.9, 0), (19.4e6, 6e5, 5e3, 5e3, (240, 260), 3857)),
    "grads": ((2.3372, 45), (-10, 57, 0.05, 0.05, (280, 400), 4807)),
}


def evaluate_gaussian(lon_lat, center):
    distances = brute_force.compute_distances(np.array([center], float), lon_lat, "haversine")[0]
    return np.exp(-0.5 * (distances / SIGMA) ** 2) / (2 * np.pi * (SIGMA / 1000) ** 2)


@pytest.fixture(scope="module", params=GAUSSIAN_CASES)
def gaussian_case(request):
    center, (*grid_fields, crs) = GAUSSIAN_CASES[request.param]
    grid = RasterGrid(*grid_fields, CRS(crs))
    pixel_xy = Transformer.from_crs(crs, 4326, always_xy=True).transform(
        *shapes.get_pixel_centers(grid).T
    )
    values = evaluate_gaussian(np.column_stack(pixel_xy), center).reshape(grid.shape)
    metric = resolve_points(create_point_layer([center], crs), metric="haversine").metric
    return gd.Raster(values, grid, metric, "probability per km²", metric.attach_unit(SIGMA)), center


def create_raster(values, unit="influence", **fields):
    values = np.asarray(values, float)
    grid = RasterGrid(0, len(values), 1, 1, values.shape, None)
    return gd.Raster(values, grid, resolve_points(np.ones((1, 2))).metric, unit, **fields)


def create_smooth_field(seed, shape=(300, 530)):
    return ndimage.gaussian_filter(np.random.default_rng(seed).random(shape) ** 30, 4)


def test_total_uses_true_areas(gaussian_case):
    assert gaussian_case[0].total() == pytest.approx(1, rel=2e-4)


def test_sample_interpolates_and_keeps_row_order(gaussian_case):
    raster, center = gaussian_case
    lon_lat = brute_force.scatter_around(np.random.default_rng(0), *center, SIGMA, 300)
    lon_lat[:2] = [np.nan, 0], [center[0] + 90, -center[1] / 2 + 30]
    samples = raster.sample(lon_lat, crs=4326)
    assert np.isnan(samples[:2]).all()
    assert_allclose(
        samples[2:], evaluate_gaussian(lon_lat[2:], center), atol=0.01 * raster.values.max()
    )
    assert_allclose(raster.sample(create_point_layer(lon_lat[2:], 4087)), samples[2:])


def test_peaks_locates_gaussian_center(gaussian_case):
    raster, center = gaussian_case
    peaks = raster.peaks()
    assert peaks.crs == raster.crs
    assert peaks[["rank", "value"]].to_numpy().tolist() == [[1, raster.values.max()]]
    peak_lon_lat = shapely.get_coordinates(peaks.to_crs(4326).geometry)
    assert brute_force.compute_distances(peak_lon_lat, np.array([center]), "haversine") < 100


def test_contours_by_share_match_gaussian_disks(gaussian_case):
    raster, center = gaussian_case
    regions = raster.contours()
    assert regions.share.tolist() == [0.5, 0.95] and regions.is_valid.all()
    disk_areas = -2 * np.pi * (SIGMA / 1000) ** 2 * np.log(1 - regions.share)
    assert_allclose(regions.area_km2, disk_areas, rtol=0.02)
    assert_allclose(shapes.compute_polygon_areas(regions), regions.area_km2, rtol=1e-4)
    assert regions.intersects(raster.peaks().geometry[0]).all()
    assert regions.geometry[1].covers(regions.geometry[0])
    assert_allclose(raster.contours(regions.level).share, regions.share, atol=5e-3)
    if raster.crs == 4326:
        assert np.abs(regions.total_bounds).max() <= 180
        assert regions.intersects(shapely.Point(center)).all()


def test_file_round_trip_preserves_raster(gaussian_case, tmp_path):
    raster = replace(gaussian_case[0], tags={"scale": "probability"})
    raster.to_file(path := tmp_path / "density.tif")
    with rasterio.open(path) as file:
        assert file.tags(ns="IMAGE_STRUCTURE")["LAYOUT"] == "COG"
        assert file.tags()["metric"] == "haversine" and file.units == (raster.unit,)
    loaded = gd.Raster.from_file(path)
    assert_allclose(loaded.values, raster.values, rtol=1e-6, atol=1e-30)
    assert (loaded.transform, loaded.crs) == (raster.transform, raster.crs)
    assert (repr(loaded), loaded.tags["scale"]) == (repr(raster), "probability")
    assert loaded.total() == pytest.approx(raster.total())


def test_file_round_trip_preserves_count_total(tmp_path):
    gd.counts(np.array([[0, 0], [5, 5], [5, 5]]), 2).to_file(tmp_path / "counts.tif")
    assert gd.Raster.from_file(tmp_path / "counts.tif").total() == 3


@pytest.mark.parametrize(
    ("unit", "value_kind", "count_tag"),
    [
        ("storms per year", ValueKind.DENSITY, None),
        ("points per cell", ValueKind.COUNT, "True"),
        ("years", ValueKind.RETURN_PERIOD, None),
    ],
)
def test_file_round_trip_preserves_value_kind(tmp_path, unit, value_kind, count_tag):
    create_raster([[1, 2]], unit, value_kind=value_kind).to_file(path := tmp_path / "raster.tif")
    with rasterio.open(path) as file:
        assert (file.units[0], file.tags().get("per_cell")) == (unit, count_tag)
    assert gd.Raster.from_file(path).value_kind is value_kind


@pytest.mark.parametrize("seed", range(3))
def test_peaks_returns_sorted_local_maxima(seed):
    values = create_smooth_field(seed)
    local_maxima = values[values == ndimage.maximum_filter(values, 3, mode="nearest")]
    assert_array_equal(create_raster(values).peaks(None).value, np.sort(local_maxima)[::-1])
    assert_array_equal(create_raster(values).peaks(5).value, np.sort(local_maxima)[::-1][:5])


def test_peaks_merges_plateau_and_excludes_shoulder():
    peaks = create_raster([[0, 2, 2, 2, 0, 1, 1, 1, 3, np.nan]], value_kind=ValueKind.COUNT).peaks()
    assert peaks.value.tolist() == [3, 2]
    assert peaks.geometry.x.tolist() == [8.5, 1.5]


@pytest.mark.parametrize("value_kind", [ValueKind.DENSITY, ValueKind.COUNT])
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.filterwarnings("error")
def test_contours_contain_exactly_pixels_above_level(seed, value_kind):
    values = create_smooth_field(seed)
    values = (values * 100).round() if seed else values  # Integers can equal a level exactly.
    raster = create_raster(values, value_kind=value_kind)
    pixel_xy = shapes.get_pixel_centers(raster.grid).T
    regions = raster.contours(shares=(shares := [0.1, 0.7]))
    for share, row in zip(shares, regions.itertuples(), strict=True):
        assert row.geometry.is_valid
        shapely.prepare(row.geometry)
        is_inside = shapely.intersects_xy(row.geometry, *pixel_xy).reshape(values.shape)
        assert is_inside[values > row.level].all() and not is_inside[values < row.level].any()
        assert values[values >= row.level].sum() >= share * values.sum()
        assert values[values > row.level * 1.0003].sum() < share * values.sum()
        if value_kind is ValueKind.COUNT:
            assert row.area == (values >= row.level).sum() == is_inside.sum()
            assert row.share == pytest.approx(values[is_inside].sum() / values.sum())


def test_contours_of_real_density_match_samples(ships):
    layer = gd.read(ships)
    raster = gd.kde(layer, "200 m")
    assert raster.total() == pytest.approx(len(layer), rel=1e-4)
    samples, xy = raster.sample(layer), layer.get_coordinates().to_numpy()
    for row in raster.contours().itertuples():
        is_inside = shapely.contains_xy(row.geometry, xy)
        assert row.geometry.is_valid and is_inside.mean() >= row.share
        assert (
            samples[is_inside].min() > 0.95 * row.level
            and samples[~is_inside].max() < 1.05 * row.level
        )


def test_contours_merge_across_tile_boundaries():
    ((region,),) = create_raster(np.ones((600, 600))).contours(0.5)[["geometry"]].to_numpy()
    assert len(region.geoms) == 1 and region.equals(shapely.box(0, 0, 600, 600))


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        ([3, 1, 2], (1, 3, 0)),
        ([np.nan, -np.inf, 2], (2, 2, 2)),
        ([np.nan, np.inf], (None, None, 2)),
    ],
)
def test_summary_range_excludes_values_that_are_not_finite(row, expected):
    summary = create_raster([row, row], value_kind=ValueKind.RATIO).summary()
    assert (summary["min"], summary["max"], summary["missing"]) == expected


def test_return_period_hot_spots_are_minima():
    raster = create_raster(
        np.tile([np.nan, np.inf, 50, 20, 5, 20, 50], (3, 1)),
        "years",
        value_kind=ValueKind.RETURN_PERIOD,
    )
    assert raster.peaks().value.tolist() == [5]
    assert_allclose(raster.contours(20).total_bounds, [3.5, 0, 5.5, 3])
    assert raster.sample(np.array([[3.5, 1.5]])) == pytest.approx(20)
    with pytest.raises(gd.InputError, match="cannot be summed"):
        raster.total()


@pytest.mark.parametrize("value", [0, np.nan])
def test_empty_raster_has_no_peaks_or_contours(value):
    raster = create_raster(np.full((4, 4), value))
    assert raster.total() == 0
    assert raster.peaks().empty and raster.contours().empty and raster.contours(1).empty


@pytest.mark.parametrize(
    "options",
    [{"shares": 95}, {"shares": "half"}, {"levels": [1, 0]}, {"levels": 1, "shares": 0.5}],
)
def test_contours_rejects_invalid_levels_and_shares(options):
    with pytest.raises(gd.InputError, match=next(iter(options))):
        create_raster([[1]]).contours(**options)


def test_sample_rejects_layer_with_crs_if_raster_has_none():
    with pytest.raises(gd.InputError, match="CRS"):
        create_raster([[1]]).sample(create_point_layer([(0, 0)]))


def test_plot_shows_unit_and_bandwidth_and_explore_returns_map():
    lon_lat = brute_force.scatter_around(np.random.default_rng(0), 180, 0, 1000, 100)
    raster = gd.counts(lon_lat, "500 m", crs=4326)
    figure = replace(raster, bandwidth=1234.5).plot().figure
    texts = " ".join(text.get_text() for text in figure.findobj(plt.Text))
    assert "points per cell" in texts and "Bandwidth 1.23 km" in texts
    plt.close(figure)
    assert isinstance(raster.explore(), folium.Map)
