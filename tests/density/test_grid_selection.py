"""Selection and validation of the grid and the bandwidth in `kde`."""

import numpy as np
import pytest

import geodense as gd
from geodense.inputs.points import resolve_points
from geodense.raster.extent import compute_extent, compute_extent_points
from geodense.raster.grid import RasterGrid
from tests.brute_force import scatter_around


def sample_city_points(lon=-74, lat=40.7, count=1000):
    return scatter_around(np.random.default_rng(0), lon, lat, 1000, count)


def test_grid_is_tight_across_antimeridian():
    west, _, east, _ = gd.kde(sample_city_points(180, -17), "200 m", crs=4326).grid.bounds
    assert 179.9 < west < 180 < east < 180.1


def test_bounds_cross_antimeridian_wrapped_or_unwrapped():
    rasters = [
        gd.kde(sample_city_points(180, 0), "500 m", bounds=(179.9, -0.1, east, 0.1), crs=4326)
        for east in (-179.9, 180.1)
    ]
    assert [raster.total() for raster in rasters] == pytest.approx([1000, 1000], rel=1e-4)


def test_pixels_are_square_at_middle_latitude():
    grid = gd.kde(sample_city_points(lat=60), "200 m", resolution="50 m", crs=4326).grid
    assert grid.pixel_height == pytest.approx(50 / 111_195, rel=1e-5)
    assert grid.pixel_width == pytest.approx(2 * grid.pixel_height, rel=1e-3)


@pytest.mark.parametrize("lon, sigma_meters", [(0, 1e3), (180, 1e3), (170, 2e6), (0, 1e8)])
def test_extent_points_of_partitions_give_full_extent(lon, sigma_meters):
    xy = scatter_around(np.random.default_rng(0), lon, 10, sigma_meters, 300)
    all_points = resolve_points(xy, crs=4326)
    extent_points = np.vstack(
        [
            compute_extent_points(resolve_points(partition, crs=4326))
            for partition in np.split(xy, 30)
        ]
    )
    assert compute_extent(extent_points, all_points.metric, 500) == compute_extent(
        compute_extent_points(all_points), all_points.metric, 500
    )


@pytest.mark.parametrize("as_file", [False, True])
def test_like_sets_grid_and_bandwidth(as_file, tmp_path):
    template = gd.kde(sample_city_points(), "150 m", crs=4326)
    template.to_file(tmp_path / "template.tif")
    like = tmp_path / "template.tif" if as_file else template
    raster = gd.kde(sample_city_points(count=100), like=like, crs=4326)
    assert (raster.transform, raster.crs, raster.bandwidth) == (
        template.transform,
        template.crs,
        150,
    )
    np.testing.assert_array_equal(
        gd.kde(sample_city_points(), like=like, crs=4326).values, template.values
    )
    assert gd.kde(sample_city_points(), "400 m", like=like, crs=4326).bandwidth == 400


@pytest.mark.parametrize("lon", [-74, 180])
def test_trim_excludes_outliers_and_reports_their_weight(lon):
    xy, weights = np.vstack([sample_city_points(lon), [[0, 0], [lon, 45]]]), [1] * 1000 + [2, 3]
    with pytest.warns(gd.GeodenseWarning, match=r"2 of 1,002 points.* 0\.5% of the weight"):
        raster = gd.kde(xy, "200 m", bounds="trim", weights=weights, crs=4326)
    assert raster.tags["trimmed_weight"] == 5
    assert raster.total() == pytest.approx(1000, rel=1e-4)


def test_trim_keeps_inliers_and_heavy_point():
    assert (
        gd.kde(sample_city_points(), "200 m", bounds="trim", crs=4326).tags["trimmed_weight"] == 0
    )
    xy, weights = np.vstack([sample_city_points(), [-73, 41]]), [1] * 1000 + [500]
    raster = gd.kde(xy, "200 m", bounds="trim", weights=weights, crs=4326)
    assert raster.total() == pytest.approx(1500, rel=1e-4)


def test_default_bandwidth_is_widened_for_distant_outlier():
    with pytest.warns(gd.GeodenseWarning, match="bounds='trim'"):
        raster = gd.kde(np.vstack([sample_city_points(), [0, 0]]), crs=4326)
    assert raster.total() == pytest.approx(1001, rel=1e-4)


@pytest.mark.parametrize("selector", ["auto", "scott"])
@pytest.mark.parametrize("xy", [[[5, 5]], [[5, 5]] * 9, [[0, 0], [180, 0]], [[0, 90], [0, -90]]])
def test_defaults_handle_degenerate_points(xy, selector):
    assert gd.kde(xy, selector, crs=4326).total() == pytest.approx(len(xy), rel=1e-3)


def test_defaults_handle_uber_data(reference):
    raster = gd.kde(reference / "uber-nyc-2014-04.parquet")
    assert 20 <= raster.bandwidth <= 200
    assert raster.total() == pytest.approx(564_516, rel=1e-4)


@pytest.mark.parametrize(
    "options, message",
    [
        ({"resolution": "300 m"}, "300 m .* 200 m"),
        ({"bandwidth": "10 cm"}, r"The extent \(-74.* pixels.*bounds='trim'"),
        ({"bandwidth": "3000 km"}, "3000 km .* 2500 km"),
        ({"bandwidth": "0.1 mm"}, "0.001 m to"),
        ({"bandwidth": 0.01}, "Write the unit"),
        ({"bounds": "tight"}, "bounds='tight'"),
        ({"bounds": (0, 1, 1, 0)}, "west, south, east, north"),
        ({"scale": "log"}, "intensity"),
        ({"scale": "probability", "weights": np.zeros(1000)}, "total weight"),
        ({"weights": np.full(1000, 1e300)}, "rescale"),
        ({"like": 3}, "Raster or a GeoTIFF"),
    ],
)
def test_kde_errors_give_value_and_remedy(options, message):
    with pytest.raises(gd.InputError, match=message):
        gd.kde(sample_city_points(), **{"bandwidth": "200 m", **options}, crs=4326)


def test_kde_rejects_incompatible_like():
    like = gd.kde(sample_city_points(), "200 m", resolution="100 m", crs=4326)
    with pytest.raises(gd.InputError, match="resolution cannot be given"):
        gd.kde(sample_city_points(), like=like, resolution="50 m", crs=4326)
    with pytest.raises(gd.InputError, match=r"100 m .* 60 m"):
        gd.kde(sample_city_points(), "60 m", like=like, crs=4326)
    with pytest.raises(gd.InputError, match="no CRS"):
        gd.kde(sample_city_points(), like=like)
    with pytest.raises(gd.InputError, match="not north up"):
        RasterGrid.from_transform((1, 0, 0, 0, 1, 0), (2, 2), None)


def test_kde_requires_bounds_for_empty_input():
    with pytest.raises(gd.InputError, match="give bounds"):
        gd.kde(np.empty((0, 2)), 1)
