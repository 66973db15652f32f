import geopandas
import numpy as np
import pyproj
import pytest
import shapely
from numpy.testing import assert_allclose, assert_array_equal

import geodense as gd
from tests import brute_force
from tests.brute_force import shapes
from tests.brute_force.shapes import TEST_LOCATIONS, create_point_layer


def test_counts_matches_histogram():
    rng = np.random.default_rng(0)
    xy, weights = rng.normal(0, 8, (5000, 2)), rng.random(5000)
    raster = gd.counts(xy, 2, bounds=(-10, -6, 20, 8), weights=weights)
    expected = np.histogram2d(*xy.T[::-1], (7, 15), [(-6, 8), (-10, 20)], weights=weights)[0]
    assert_allclose(raster.values, expected[::-1])
    assert raster.total() == pytest.approx(expected.sum())
    assert raster.unit == "weight per cell"


@pytest.mark.parametrize("thread_count", [1, 3, 16])
@pytest.mark.parametrize("side", [20, 400, 2500])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_counts_on_any_thread_count_matches_histogram(thread_count, side, is_weighted):
    rng = np.random.default_rng(side)
    xy = rng.normal(side / 2, side / 3, (400_000, 2))
    weights = rng.random(len(xy)) if is_weighted else None
    with gd.threads(thread_count):
        raster = gd.counts(xy, 1, bounds=(0, 0, side, side), weights=weights)
    cells = (side - 1 - xy[:, 1] // 1) * side + xy[:, 0] // 1
    is_inside = ((xy >= 0) & (xy < side)).all(axis=1)
    expected = np.bincount(
        cells[is_inside].astype(int), weights[is_inside] if is_weighted else None, side**2
    )
    assert np.abs(raster.values.ravel() - expected).max() < 1e-9


def test_counts_assigns_boundary_point_east_or_south_within_grid():
    raster = gd.counts(np.array([[1, 1], [0, 2], [2, 0], [2, 2], [3, 1]]), 1, bounds=(0, 0, 2, 2))
    assert raster.values.tolist() == [[1, 1], [0, 2]]


@pytest.mark.parametrize("center", TEST_LOCATIONS)
@pytest.mark.parametrize("sigma_meters", [100, 3_000_000])
def test_counts_and_sample_use_same_cell(center, sigma_meters):
    lon_lat = brute_force.scatter_around(np.random.default_rng(0), *center, sigma_meters, 2000)
    raster = gd.counts(lon_lat, f"{sigma_meters / 3} m", crs=4326)
    grid = raster.grid
    x, y = pyproj.Transformer.from_crs(4326, grid.crs, always_xy=True).transform(*lon_lat.T)
    x_offsets = (x - grid.west) % 360 if grid.crs.is_geographic else x - grid.west
    columns, rows = x_offsets // grid.pixel_width, (grid.north - y) // grid.pixel_height
    _, cell_indices, sizes = np.unique(rows + 1j * columns, return_inverse=True, return_counts=True)
    assert_array_equal(raster.sample(lon_lat), sizes[cell_indices])
    assert raster.total() == 2000 and raster.values.size < 5000


@pytest.mark.parametrize("crs", [None, 4326, 3857])
@pytest.mark.parametrize("seed", range(4))
def test_counts_and_sample_agree_on_cell_boundaries(seed, crs):
    xy = np.random.default_rng(seed).uniform(-3, 3, (300, 2)).round(1)
    raster = gd.counts(xy, "11119.508023353 m" if crs == 4326 else 0.1, crs=crs)
    assert raster.total() == 300 and raster.sample(xy).min() >= 1


@pytest.mark.parametrize("resolution", ["1 mm", "20 cm", "7 km"])
def test_counts_includes_points_at_pole(resolution):
    lon_lat = np.array([[-170, -90], [-50, -90], [60, -90], [179, -90]], float)
    raster = gd.counts(lon_lat, resolution, crs=4326)
    assert raster.total() == 4 and raster.sample(lon_lat).min() >= 1


@pytest.mark.parametrize(
    ("bounds", "resolution"),
    [
        ((-10, 36, 30, 70), "300 km"),
        ((160, -70, 200, -36), "300 km"),
        ((-180, -90, 180, 90), "1500 km"),
    ],
)
def test_counts_of_uniform_points_have_no_gradient(tmp_path, bounds, resolution):
    west, south, east, north = bounds
    lower, upper = (west, np.sin(np.radians(south))), (east, np.sin(np.radians(north)))
    lon, sines = np.random.default_rng(0).uniform(lower, upper, (400_000, 2)).T
    lon_lat = np.column_stack([lon, np.degrees(np.arcsin(sines))])
    for raster in (gd.counts(lon_lat, resolution, bounds=b, crs=4326) for b in (None, bounds)):
        interior = raster.values[1:-1, 1:-1]
        assert_allclose(interior.mean(axis=1), interior.mean(), rtol=0.03)
        assert raster.total() == len(lon_lat)
    raster.to_file(tmp_path / "counts.tif")
    assert_array_equal(
        gd.counts(lon_lat, like=tmp_path / "counts.tif", crs=4326).values, raster.values
    )
    assert (raster - gd.Raster.from_file(tmp_path / "counts.tif")).total() == 0


def test_counts_uses_grid_of_template():
    density = gd.kde([[0, 0], [5, 5]], 1, resolution=1)
    raster = gd.counts([[0.5, 0.5], [0.6, 0.6], [90, 90]], like=density)
    assert raster.grid == density.grid and raster.total() == raster.sample([[0.5, 0.5]]) == 2
    for options in {}, {"resolution": 1, "like": density}:
        with pytest.raises(gd.InputError, match="resolution"):
            gd.counts([[0, 0]], **options)


def create_random_polygons(rng, count):
    """Return overlapping multipolygons with holes and integer coordinates."""
    rings = shapely.polygons(
        rng.integers(0, 12, (count, 7, 2)) + rng.integers(0, 20, (count, 1, 2))
    )
    return shapely.set_precision(
        shapely.make_valid(rings, method="structure", keep_collapsed=False), 1
    )


@pytest.mark.parametrize("seed", range(6))
def test_count_in_matches_shapely(seed):
    rng = np.random.default_rng(seed)
    xy, weights, polygons = (
        rng.uniform(0, 30, (3000, 2)),
        rng.random(3000),
        create_random_polygons(rng, 25),
    )
    xy = xy.round() if seed % 2 else xy
    inside = shapely.contains_xy(polygons[:, None], *xy.T)
    on_edge = shapely.intersects_xy(polygons[:, None], *xy.T) & ~inside
    counted = inside | (on_edge & (on_edge.cumsum(axis=0) == 1))
    table = gd.count_in(xy, polygons, weights=weights)
    assert_array_equal(table["count"], counted.sum(axis=1))
    assert_allclose(table["weight"], counted @ weights)
    assert_allclose(table["area"], shapely.area(polygons))
    nonempty = table[table["area"] > 0]
    assert_allclose(nonempty["density"], nonempty["weight"] / nonempty["area"])


def test_count_in_counts_each_point_once_in_tessellation():
    rng = np.random.default_rng(0)
    corners = np.vstack([rng.random((60, 2)), [[-1, -1], [2, -1], [2, 2], [-1, 2]]])
    triangles = shapely.get_parts(shapely.delaunay_triangles(shapely.multipoints(corners)))
    on_edges = shapely.line_interpolate_point(
        shapely.boundary(triangles)[:, None], rng.random(20) / 20
    )
    xy = np.vstack([corners, shapely.get_coordinates(on_edges)])
    assert gd.count_in(xy, triangles)["count"].sum() == len(xy)


@pytest.mark.parametrize("crs", [4326, 3857, 3832])
@pytest.mark.parametrize(
    "zone",
    [
        shapely.box(179, -1, 181, 1),
        shapely.box(-181, -1, -179, 1),
        shapely.box(179, -1, 180, 1) | shapely.box(-180, -1, -179, 1),
    ],
)
def test_count_in_accepts_split_or_unwrapped_antimeridian_polygon(zone, crs):
    layer = create_point_layer(
        [(179.5, 0), (-179.5, 0), (180.5, 0), (180, 0), (0, 0), (178, 0)], crs
    )
    table = gd.count_in(layer, geopandas.GeoSeries([zone], crs=4326))
    assert table["count"].tolist() == [4]
    assert table.area_km2[0] == pytest.approx(np.radians(4) * np.sin(np.radians(1)) * 6371.0088**2)


@pytest.mark.parametrize(
    ("crs", "zone"),
    [(4326, shapely.box(-180, 88, 180, 90)), (3413, shapely.Point(0, 0).buffer(216_676, 90))],
)
def test_count_in_handles_polygon_around_pole(crs, zone):
    lon_lat = brute_force.scatter_around(np.random.default_rng(0), 0, 90, 150_000, 500)
    lon_lat[0] = 33, 90
    table = gd.count_in(lon_lat, geopandas.GeoSeries([zone], crs=crs), crs=4326)
    assert table["count"][0] == (lon_lat[:, 1] > 88).sum()
    cap_area = 2 * np.pi * (1 - np.cos(np.radians(2))) * 6371.0088**2
    assert table.area_km2[0] == pytest.approx(cap_area, rel=1e-4)


@pytest.mark.parametrize("limit", [180, 180.00000000000006, 200])
def test_count_in_counts_each_point_once_in_polygon_that_spans_all_longitudes(limit):
    lon_lat = [[180, 0], [-180, 0], [170, 0], [-170, 0], [0, 0], [180, 10], [180, 11]]
    zone = shapely.box(-limit, -10, limit, 10)
    assert gd.count_in(lon_lat, zone, crs=4326)["count"].tolist() == [6]


def test_count_in_with_polygon_file_matches_spatial_join(data):
    cities, land = (data / f"ne_{name}.zip" for name in ("10m_populated_places_simple", "50m_land"))
    table = gd.count_in(geopandas.read_file(cities), land)
    joined = geopandas.read_file(land).sjoin(geopandas.read_file(cities), predicate="contains")
    assert_array_equal(table["count"], np.bincount(joined.index, minlength=len(table)))
    assert table.area_km2.sum() == pytest.approx(146e6, rel=0.01)
    assert_allclose(table.area_km2[:100], shapes.compute_polygon_areas(table[:100]), rtol=1e-5)


def test_count_in_preserves_rows_and_columns_without_mutating_input():
    bow_tie = shapely.Polygon([(0, 0), (2, 2), (2, 0), (0, 2)])
    geometry = [None, shapely.Polygon(), bow_tie]
    zones = geopandas.GeoDataFrame({"Count": [7, 8, 9]}, geometry=geometry, index=[5, 5, 1])
    original = zones.copy()
    with pytest.warns(gd.GeodenseWarning, match="Count"):
        table = gd.count_in(np.array([[0.2, 1], [1.8, 1], [1, 0.2], [np.nan, 0]]), zones)
    assert zones.equals(original) and table.geometry.equals(zones.geometry)
    assert table["count"].tolist() == [0, 0, 2] and table["area"].tolist() == [0, 0, 2]
    assert table.iloc[:, 0].tolist() == [7, 8, 9]


@pytest.mark.parametrize("crs", [None, 4326, 3857])
def test_count_in_handles_empty_points_and_polygons(crs):
    box = shapely.box(0, 0, 1, 1)
    assert gd.count_in(np.empty((0, 2)), box, crs=crs)["count"].tolist() == [0]
    assert gd.count_in(np.ones((1, 2)), [], crs=crs).empty
    assert gd.count_in(np.ones((1, 2)), [None], crs=crs)["count"].tolist() == [0]


@pytest.mark.parametrize(
    ("polygons", "message"),
    [
        ([shapely.Point(0, 0)], "Row 0 of `polygons` is a Point"),
        (np.ones((3, 2)), "ndarray"),
        (geopandas.GeoSeries([shapely.box(0, 0, 1, 1)]), "`polygons` has no CRS"),
        (shapely.box(5e5, 4e6, 6e5, 5e6), "beyond"),
    ],
)
def test_count_in_rejects_invalid_polygons(polygons, message):
    with pytest.raises(gd.InputError, match=message):
        gd.count_in(np.ones((1, 2)), polygons, crs=4326)


def test_count_in_computes_areas_at_projection_domain_boundary(data):
    land = gd.read(data / "ne_50m_land.zip").to_crs("ESRI:54009")  # equal-area
    expected = land.area / 1e6 * (brute_force.RADIUS / land.crs.ellipsoid.semi_major_metre) ** 2
    areas = gd.count_in([[10, 50]], land, crs=4326)["area_km2"]
    assert_allclose(areas, expected, rtol=1e-3, atol=1)


@pytest.mark.parametrize("estimator", [gd.kde, gd.counts])
def test_estimators_warn_if_bounds_contain_no_points(estimator):
    with pytest.warns(gd.GeodenseWarning, match="No point is near .* UTM zone 18N"):
        estimator([[580_000, 4_500_000]], "200 m", bounds=(-74.2, 40.5, -73.8, 40.8), crs=32618)


@pytest.mark.parametrize(
    "crs", ["ESRI:54030", "ESRI:54009", 8859, 3857, 3413, "+proj=aeqd +lat_0=40", 4807, 4326]
)
def test_counts_filters_by_bounds_that_exceed_projection_domain(crs):
    rng = np.random.default_rng(0)
    layer = create_point_layer(rng.uniform([-180, -85], [180, 85], (5000, 2)), crs)
    xy = layer.get_coordinates().to_numpy()
    # In a cylindrical projection x is periodic, so wider bounds would wrap around.
    max_xy = np.abs(xy).max(axis=0) * (1 if crs in (3857, 4807, 4326) else 1.05)
    for fractions in [[-1, -1], [1, 1]], [[0, -1], [1, 1]], [[-0.9, 0.1], [-0.1, 0.9]]:
        lower, upper = max_xy * fractions
        expected = ((lower <= xy) & (xy <= upper)).all(axis=1).sum()
        assert gd.counts(layer, "300 km", bounds=[*lower, *upper]).total() == expected > 0


@pytest.mark.parametrize("bounds", [(170, -5, -170, 5), (170, -5, 190, 5), (-190, -5, -170, 5)])
def test_counts_accepts_bounds_across_antimeridian(bounds):
    lon_lat = [[170, 0], [180, 0], [-175, 5], [190, 0], [-169.9, 0], [169.9, 0]]
    assert gd.counts(lon_lat, "300 km", bounds=bounds, crs=4326).total() == 4


def test_counts_includes_point_on_bounds_edge_beyond_180():
    raster = gd.counts([[170.1, 1], [-170.3, 1]], "100 km", bounds=(170.1, 0, 189.7, 3), crs=4326)
    assert raster.total() == 2


def test_counts_trims_outliers():
    lon_lat = brute_force.scatter_around(np.random.default_rng(0), -74, 40, 1000, 500)
    with pytest.warns(gd.GeodenseWarning, match="left 1 of 501"):
        raster = gd.counts(np.vstack([lon_lat, [0, 0]]), "50 m", bounds="trim", crs=4326)
    assert (raster.total(), raster.tags["trimmed_weight"]) == (500, 1)
