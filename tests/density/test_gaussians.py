import numpy as np
import pytest
from numpy.testing import assert_allclose
from pyproj import CRS, Transformer

import geodense as gd
from geodense.raster.grid import RasterGrid
from tests import brute_force
from tests.brute_force import shapes
from tests.brute_force.shapes import TEST_LOCATIONS, create_point_layer


def sample_anisotropic_gaussian(count, scale, seed=0):
    return np.random.default_rng(seed).normal(size=(count, 2)) @ [[0.8, 0.6], [-0.2, 0.3]] * scale


def assert_principal_axes(actual, covariance):
    variances, directions = np.linalg.eigh(covariance)
    bearing = np.degrees(np.arctan2(*directions[:, 1])) % 180
    assert_allclose(actual, [*np.sqrt(variances[::-1]), bearing], rtol=1e-6)


def test_fit_gaussians_matches_weighted_mean_and_covariance_on_plane():
    rng = np.random.default_rng(0)
    xy, weights, by = (
        sample_anisotropic_gaussian(900, 5) + 1e6,
        rng.random(900),
        rng.choice(["c", "a", "b"], 900),
    )
    gaussians = gd.fit_gaussians(xy, by=by, weights=weights)
    table, raster = gaussians.ellipses(), gaussians.raster()
    assert table["group"].tolist() == ["a", "b", "c"]
    expected = 0
    for row in table.itertuples():
        in_group = by == row.group
        center = np.average(xy[in_group], axis=0, weights=weights[in_group])
        covariance = np.cov(xy[in_group].T, aweights=weights[in_group], ddof=0)
        assert_allclose([row.centre_x, row.centre_y], center, rtol=1e-13)
        assert_principal_axes([row.major, row.minor, row.bearing], covariance)
        assert row.area == pytest.approx(row.geometry.area, rel=1e-3)
        expected += row.weight * shapes.compute_normal_density(
            shapes.get_pixel_centers(raster.grid) - center, covariance
        )
    assert np.abs(raster.values.ravel() - expected).max() < 1e-7 * expected.max()
    assert raster.total() == pytest.approx(weights.sum(), rel=1e-4)
    assert raster.unit == "weight per square unit"


@pytest.mark.parametrize("origin", TEST_LOCATIONS)
@pytest.mark.parametrize("sigma_meters", [50, 50_000, 3_000_000])
def test_fit_gaussians_matches_geodesics_on_sphere(origin, sigma_meters):
    lon_lat = shapes.from_tangent_plane(origin, sample_anisotropic_gaussian(2000, sigma_meters))
    gaussians = gd.fit_gaussians(lon_lat, crs=4326)
    table = gaussians.ellipses(share=0.9)
    (row,), (standard,) = table.itertuples(), gaussians.ellipses().itertuples()
    center = np.array([row.centre_x, row.centre_y])
    assert (
        brute_force.compute_distances(
            center[None], shapes.compute_center(lon_lat)[None], "haversine"
        )
        < 1e-6
    )
    covariance = shapes.compute_covariance(shapes.to_tangent_plane(center, lon_lat))
    assert_principal_axes([standard.major_m, standard.minor_m, standard.bearing], covariance)
    assert row.geometry.is_valid and np.abs(table.total_bounds).max() <= 180
    assert create_point_layer(lon_lat).within(row.geometry).mean() == pytest.approx(0.9, abs=0.02)
    assert_allclose(shapes.compute_polygon_areas(table), row.area_km2, rtol=2e-3)

    raster = gaussians.raster(f"{sigma_meters / 40} m")
    pixel_centers = shapes.get_pixel_centers(raster.grid)[::37]
    expected = 2000e6 * shapes.compute_normal_density(
        shapes.to_tangent_plane(center, pixel_centers), covariance
    )
    actual = raster.values.ravel()[::37]
    assert np.abs(actual / actual.max() - expected / expected.max()).max() < 1e-5
    assert raster.total() == pytest.approx(2000, rel=1e-4)


@pytest.mark.parametrize(
    ("crs", "origin"), [(3857, (180, 60)), (2263, (-74, 40.7)), (3413, (0, 90)), (4807, (2, 48))]
)
def test_ellipses_are_independent_of_crs(crs, origin):
    lon_lat = shapes.from_tangent_plane(origin, sample_anisotropic_gaussian(500, 2000))
    layer, expected = (
        create_point_layer(lon_lat, crs),
        gd.fit_gaussians(lon_lat, crs=4326).ellipses(2),
    )
    gaussians = gd.fit_gaussians(layer)
    table = gaussians.ellipses(2)
    columns = ["major_m", "minor_m", "area_km2"]
    assert table.crs == layer.crs
    assert_allclose(table[columns], expected[columns], rtol=5e-3)
    assert_allclose(shapes.compute_polygon_areas(table), table.area_km2, rtol=5e-3)
    assert layer.within(table.geometry[0]).mean() == pytest.approx(table.share[0], abs=0.04)
    assert gaussians.raster(scale="probability").total() == pytest.approx(1, rel=1e-4)


def test_raster_accepts_like_in_another_crs():
    lon_lat = shapes.from_tangent_plane((0, 90), sample_anisotropic_gaussian(500, 50_000))
    gaussians = gd.fit_gaussians(lon_lat, crs=4326)
    grid = RasterGrid(-3e5, 3e5, 2e3, 2e3, (300, 301), CRS(3413))
    raster = gaussians.raster(
        like=gd.Raster(np.zeros(grid.shape), grid, gaussians.point_set.metric, "")
    )
    pixel_centers = Transformer.from_crs(3413, 4326, always_xy=True).transform(
        *shapes.get_pixel_centers(grid).T
    )
    center = shapes.compute_center(lon_lat)
    covariance = shapes.compute_covariance(shapes.to_tangent_plane(center, lon_lat))
    expected = 500e6 * shapes.compute_normal_density(
        shapes.to_tangent_plane(center, np.column_stack(pixel_centers)), covariance
    )
    assert np.abs(raster.values.ravel() - expected).max() < 1e-4 * expected.max()
    assert raster.total() == pytest.approx(500, rel=1e-4)


def test_global_gaussian_preserves_mass_and_area():
    lon_lat = brute_force.scatter_around(np.random.default_rng(0), 100, 10, 2e7, 1000)
    gaussians = gd.fit_gaussians(lon_lat, crs=4326)
    assert gaussians.raster().total() == pytest.approx(1000, rel=1e-4)
    for sigmas in (1, 2, 5):
        table = gaussians.ellipses(sigmas)
        assert table.is_valid.all()
        assert_allclose(shapes.compute_polygon_areas(table), table.area_km2, rtol=2e-3)


def test_fit_gaussians_by_clustering_excludes_noise():
    xy = np.vstack(
        [
            [np.nan, 0],
            sample_anisotropic_gaussian(100, 1),
            [500, 500],
            sample_anisotropic_gaussian(50, 1) + 40,
        ]
    )
    clusters = gd.dbscan(xy, 3)
    gaussians = gd.fit_gaussians(xy, by=clusters)
    assert gaussians.ellipses()[["cluster", "size"]].to_numpy().tolist() == [[0, 100], [1, 50]]
    assert repr(gaussians) == "<2 Gaussians fitted to 150 points, projected>"
    with pytest.raises(gd.InputError, match="152 rows, but there are 9"):
        gd.fit_gaussians(xy[:9], by=clusters)


def test_ellipses_keep_group_column_name_unless_it_conflicts():
    layer = create_point_layer(
        sample_anisotropic_gaussian(4, 1), ship=["b", None, "a", "b"], Size=[1, "x", 1, "x"]
    )
    table = gd.fit_gaussians(layer, by="ship").ellipses()
    assert table[["ship", "size"]].to_numpy().tolist() == [["a", 1], ["b", 2]]
    assert gd.fit_gaussians(layer, by="Size").ellipses()["group"].tolist() == [1, "x"]


@pytest.mark.parametrize("crs", [None, 4326, 3857])
@pytest.mark.parametrize("xy", [[(5, 50)], [(0, 0)] * 3, [(5, 50), (5, 51)], [(180, 90)]])
def test_degenerate_gaussian_is_widened_and_preserves_mass(xy, crs):
    gaussians = gd.fit_gaussians(np.array(xy, float), crs=crs)
    table = gaussians.ellipses()
    assert table.is_valid.all() and (table.geometry.to_numpy()[0].area > 0)
    assert table.filter(like="minor").iloc[0, 0] < 1e-3
    with pytest.warns(gd.GeodenseWarning, match="1 of 1 Gaussians"):
        raster = gaussians.raster()
    assert raster.total() == pytest.approx(len(xy), rel=0.01 if xy[0][1] == 90 else 1e-4)


def test_raster_includes_all_subpixel_gaussians():
    rng = np.random.default_rng(0)
    lon_lat = np.repeat(
        rng.uniform([170, 50], [190, 70], (500, 2)), 4, axis=0
    ) + sample_anisotropic_gaussian(2000, 0.02)
    with pytest.warns(gd.GeodenseWarning, match="widened"):
        raster = gd.fit_gaussians(lon_lat, by=np.arange(2000) // 4, crs=4326).raster()
    assert raster.total() == pytest.approx(2000, rel=1e-5)
    assert raster.grid.bounds[2] - raster.grid.bounds[0] < 25


@pytest.mark.parametrize("crs", [None, 4326])
def test_empty_input_gives_no_ellipses_and_zero_raster(crs):
    gaussians = gd.fit_gaussians(np.empty((0, 2)), crs=crs)
    assert gaussians.ellipses().empty
    assert not gaussians.raster(bounds=(0, 0, 1, 1)).values.any()
    with pytest.raises(gd.InputError, match="bounds"):
        gaussians.raster()
    with pytest.raises(gd.InputError, match="weight is 0"):
        gaussians.raster(bounds=(0, 0, 1, 1), scale="probability")


@pytest.mark.parametrize(
    "options", [{"sigmas": 0}, {"sigmas": "2"}, {"share": 95}, {"sigmas": 1, "share": 0.5}]
)
def test_ellipses_rejects_invalid_size(options):
    with pytest.raises(gd.InputError, match=next(iter(options))):
        gd.fit_gaussians(sample_anisotropic_gaussian(9, 1)).ellipses(**options)
