import numpy as np
import pytest
import shapely
from numpy.testing import assert_allclose, assert_array_equal

import geodense as gd
from geodense.cluster.parameters import HdbscanParameters
from geodense.inputs.points import resolve_points
from tests import brute_force
from tests.brute_force import shapes
from tests.brute_force.shapes import TEST_LOCATIONS, create_point_layer


def summarize_labels(points, labels=None, hull="convex", ratio=0.3, **options):
    point_set = resolve_points(points, **options)
    labels = np.zeros(len(point_set), int) if labels is None else labels
    result = gd.Clustering(point_set, labels, HdbscanParameters(2, 2))
    return result.clusters(hull=hull, ratio=ratio)


def assert_hulls_contain(table, layer, labels=0, tolerance=0.0):
    assert table.is_valid.all() and not table.is_empty.any()
    assert set(table.geom_type) <= {"Polygon", "MultiPolygon"}
    hulls = table.geometry.to_numpy()[labels]
    assert shapely.distance(hulls, layer.geometry.to_numpy()).max() <= tolerance


@pytest.mark.parametrize("seed", range(6))
def test_planar_columns_match_per_cluster_computation(seed):
    rng = np.random.default_rng(seed)
    xy = rng.normal(size=(1500, 2)) * 3
    xy = xy.round() if seed % 2 else xy + 1e6  # rounding gives duplicate and collinear points
    labels, weights = rng.geometric(0.03, 1500) - 2, rng.random(1500)
    table = summarize_labels(xy, labels, weights=weights)
    assert_array_equal(table["cluster"], np.unique(labels)[1:])
    for row in table.to_dict("records"):
        rows = np.flatnonzero(labels == row["cluster"])
        center = np.average(xy[rows], axis=0, weights=weights[rows])
        distances, hull = np.hypot(*(xy - center).T), shapely.MultiPoint(xy[rows]).convex_hull
        assert row["size"] == len(rows) and row["rep_row"] in rows
        assert_allclose(
            [row["centre_x"], row["centre_y"], row["weight"], row["radius"], row["area"]],
            [*center, weights[rows].sum(), distances[rows].max(), hull.area],
            atol=1e-8,
        )
        assert distances[row["rep_row"]] <= distances[rows].min() + 1e-8
        assert row["geometry"].is_valid and row["geometry"].geom_type == "Polygon"
        assert row["geometry"].equals(hull) if row["area"] else row["geometry"].covers(hull)


@pytest.mark.parametrize("location", TEST_LOCATIONS)
@pytest.mark.parametrize("meters", [20, 2000, 200_000, 1_000_000])
def test_spherical_columns_match_geodesics(location, meters):
    lon_lat = brute_force.scatter_around(np.random.default_rng(meters), *location, meters, 400)
    labels = np.arange(400) % 8
    table = summarize_labels(lon_lat, labels, crs=4326)
    for k, row in table.iterrows():
        members, actual_center = lon_lat[labels == k], np.array([[row.centre_x, row.centre_y]])
        center = shapes.compute_center(members)
        distances = brute_force.compute_distances(center[None], members, "haversine")[0]
        assert brute_force.compute_distances(center[None], actual_center, "haversine") < 1e-6
        assert row.rep_row == k + 8 * distances.argmin()
        assert row.radius_m == pytest.approx(distances.max())
        assert row.area_km2 == pytest.approx(shapes.compute_hull_area(members, center), rel=1e-4)
    assert_hulls_contain(table, create_point_layer(lon_lat), labels, tolerance=1e-12)
    assert np.abs(table.total_bounds[::2]).max() <= 180
    assert_allclose(shapes.compute_polygon_areas(table), table.area_km2, rtol=2e-3)


@pytest.mark.parametrize("hull", ["convex", "concave"])
@pytest.mark.parametrize(
    ("crs", "location"),
    [
        (3857, (20, 60)),
        (3857, (180, -17)),
        (3832, (-30, 10)),  # Pacific Mercator has its antimeridian at 30° west
        (3413, (0, 90)),
        (3031, (180, -75)),
        (4807, (2, 48)),  # grads from Paris
        (4807, (-177.663, 45)),  # opposite Paris, on a shifted datum
        (4813, (-73.192, 40.7)),  # opposite Jakarta
        ("+proj=longlat +datum=WGS84 +pm=paris", (-177.6628, 0)),
        (8857, (180, 50)),
        (2263, (-74, 40.7)),
    ],
)
@pytest.mark.parametrize("meters", [300, 30_000])
def test_hulls_contain_their_points_in_any_crs(crs, location, meters, hull):
    lon_lat = brute_force.scatter_around(np.random.default_rng(1), *location, meters, 200)
    layer = create_point_layer(lon_lat, crs)
    table = summarize_labels(layer, hull=hull, ratio=0.999, metric="haversine")
    assert table.crs == layer.crs
    round_trip = layer.to_crs(4326).to_crs(crs).get_coordinates() - layer.get_coordinates()
    assert_hulls_contain(table, layer, tolerance=1e-7 + np.hypot(round_trip.x, round_trip.y).max())
    area = shapes.compute_hull_area(lon_lat, shapes.compute_center(lon_lat))
    assert table.area_km2[0] == pytest.approx(area, rel=2e-3 if hull == "convex" else 0.1)
    assert_allclose(shapes.compute_polygon_areas(table), table.area_km2, rtol=5e-3)


def test_feet_are_reported_as_meters():
    table = summarize_labels(
        np.array([[0, 0], [6, 0], [6, 8], [0, 8]]) * 100 + [1e6, 2e5], crs=2263
    )
    assert table.radius_m[0] == pytest.approx(500 * 1200 / 3937)
    assert table.area_km2[0] == pytest.approx(0.48 * (1200 / 3937) ** 2)


def test_small_polar_triangle_has_positive_area():
    corners = [[10.2024, -89.9900822], [10.3796, -89.990061], [10.336, -89.9900766]]
    table = gd.dbscan(corners, "20 m", 1, crs=4326).clusters()
    assert table["area_km2"].item() == pytest.approx(1.9e-6, rel=0.05)


def test_cluster_across_antimeridian_has_small_centered_hull():
    lon_lat = np.array([[179.9995, 0], [-179.9995, 0], [180.0005, 0]])
    (row,) = gd.dbscan(lon_lat, "200 m", 3, crs=4326).clusters().itertuples()
    assert abs(row.centre_x) == pytest.approx(180, abs=1e-3)
    assert (row.size, row.core, row.area_km2) == (3, 3, 0)
    assert row.geometry.is_valid and 0 < row.geometry.length < 0.01


def test_hulls_follow_0_to_360_longitude_convention():
    lon_lat = brute_force.scatter_around(np.random.default_rng(0), 180, 10, 5000, 50) % 360
    table = summarize_labels(lon_lat, crs=4326)
    assert_hulls_contain(table, create_point_layer(lon_lat))
    assert table.geom_type[0] == "Polygon" and 179 < table.centre_x[0] < 181


@pytest.mark.parametrize("hull", ["convex", "concave"])
@pytest.mark.parametrize(
    "lon_lat",
    [
        [(5, 50)],
        [(180, 0), (-180, 0)],
        [(0, 90), (77, 90)],
        [(0, 89.9995), (180, 89.9995)],
        [(0, -90), (10, -89)],
        [(5, 50), (5, 50.001), (5, 50.002)],
        [(0, 0), (40, 0), (100, 0)],
        [(170, 50), (-150, 60)],
    ],
)
def test_degenerate_clusters_have_zero_area_and_valid_polygon(lon_lat, hull):
    layer = create_point_layer(lon_lat)
    table = summarize_labels(layer, hull=hull)
    assert_hulls_contain(table, layer)
    assert table.area_km2[0] == 0
    assert shapes.compute_polygon_areas(table)[0] < 1e-7 + 1e-4 * (table.radius_m[0] / 100) ** 2


@pytest.mark.parametrize("location", TEST_LOCATIONS)
@pytest.mark.parametrize("meters", [500, 500_000])
def test_concave_hull_matches_horseshoe_area(location, meters):
    rng = np.random.default_rng(3)
    radius, angle = np.sqrt(rng.uniform(0.5, 1, 2000)) * meters, rng.uniform(0.8, 5.5, 2000)
    lon_lat = shapes.from_tangent_plane(
        location, radius[:, None] * np.column_stack([np.cos(angle), np.sin(angle)])
    )
    table = summarize_labels(lon_lat, hull="concave", ratio=0.1, crs=4326)
    assert_hulls_contain(table, create_point_layer(lon_lat), tolerance=1e-12)
    assert table.area_km2[0] == pytest.approx(4.7 / 4 * (meters / 1000) ** 2, rel=0.1)
    assert_allclose(shapes.compute_polygon_areas(table), table.area_km2, rtol=2e-3)


@pytest.mark.parametrize("crs", [4326, 32618])
def test_concave_hulls_of_rounded_coordinates_are_valid_and_no_larger(crs):
    rng = np.random.default_rng(5)
    layer = create_point_layer(
        (rng.normal(0, 2e-4, (3000, 2)) + np.array([-74, 40.7])).round(4), crs
    )
    labels = rng.integers(0, 200, 3000)
    concave, convex = (summarize_labels(layer, labels, hull, 0.1) for hull in ("concave", "convex"))
    assert_hulls_contain(concave, layer, labels, tolerance=1e-8)
    assert (concave.area_km2 <= convex.area_km2 * (1 + 1e-5)).all()
    assert concave.area_km2.sum() < 0.8 * convex.area_km2.sum()


@pytest.mark.parametrize("location", TEST_LOCATIONS)
@pytest.mark.parametrize("count", [60, 500])
def test_convex_hull_is_globe_when_no_hemisphere_contains_cluster(location, count):
    layer = create_point_layer(
        brute_force.scatter_around(np.random.default_rng(0), *location, 8e6, count)
    )
    convex, concave = summarize_labels(layer), summarize_labels(layer, hull="concave")
    assert convex.area_km2[0] == pytest.approx(4 * np.pi * brute_force.RADIUS**2 / 1e6)
    assert convex.geometry[0].equals(shapely.box(-180, -90, 180, 90))
    assert_hulls_contain(concave, layer, tolerance=1e-9)
    assert_allclose(shapes.compute_polygon_areas(concave), concave.area_km2, rtol=2e-3)


def test_skewed_cluster_within_hemisphere_has_finite_hull():
    lon_lat = np.array([[0, 0]] * 50 + [[150, 20], [150, -20]], float)
    table = summarize_labels(lon_lat, crs=4326)
    assert table.area_km2[0] == pytest.approx(shapes.compute_hull_area(lon_lat, [75, 0]))


def test_rep_row_indexes_input_rows_and_core_excludes_border():
    xy = np.array([[np.nan, 0], [0, 0], [1, 0], [2, 0], [50, 0]])
    table = gd.dbscan(xy, 1, 3).clusters()
    assert table[["cluster", "size", "core", "rep_row"]].to_numpy().tolist() == [[0, 3, 1, 2]]


@pytest.mark.parametrize("hull", ["convex", "concave"])
@pytest.mark.parametrize("crs", [None, 4326, 3857])
@pytest.mark.parametrize("count", [0, 3])
def test_no_clusters_give_an_empty_layer_with_the_same_columns(count, crs, hull):
    empty = summarize_labels(np.ones((count, 2)), np.full(count, -1), hull, crs=crs)
    assert empty.empty
    assert empty.dtypes.equals(summarize_labels(np.ones((3, 2)), crs=crs).dtypes)


@pytest.mark.parametrize("options", [{"hull": "alpha"}, {"ratio": 2}, {"ratio": "tight"}])
def test_invalid_options_raise(options):
    with pytest.raises(gd.InputError, match=next(iter(options))):
        summarize_labels(np.ones((3, 2)), **options)


def test_clusters_are_unaffected_by_later_changes_to_the_weights():
    weights = np.ones(3)
    result = gd.dbscan([[0, 0], [1, 0], [2, 0]], 1, 2, weights=weights)
    weights *= 2
    assert result.clusters()["weight"].tolist() == [3]
