"""DBSCAN on lines and polygons, against scikit-learn on the full distance matrix."""

import geopandas
import matplotlib.pyplot as plt
import numpy as np
import pytest
import shapely
from matplotlib.colors import to_hex
from numpy.testing import assert_array_equal
from pyproj import Geod
from sklearn.cluster import DBSCAN

import geodense as gd
from geodense.plot import colors
from tests import brute_force
from tests.brute_force import dbscan as brute_force_dbscan

GEOD = Geod(a=brute_force.RADIUS, f=0)


def generate_shapes(seed, count=250):
    """Return a mix of all geometry types, from much smaller than 1 to large enough to nest."""
    rng = np.random.default_rng(seed)

    def generate_shape(kind):
        center, size = rng.uniform(0, 100, 2), rng.lognormal(0, 0.9)
        walk = center + size * rng.normal(0, 0.5, (rng.integers(3, 30), 2)).cumsum(axis=0)
        disc = shapely.Point(center).buffer(size, quad_segs=rng.integers(1, 8))
        return [
            shapely.Point(center),
            shapely.MultiPoint(walk[:4]),
            shapely.LineString(walk),
            shapely.MultiPoint(walk[:5]).convex_hull,
            disc,
            disc - shapely.Point(center).buffer(0.9 * size),
            disc | shapely.Point(rng.uniform(0, 100, 2)).buffer(size / 2),
            shapely.GeometryCollection([shapely.MultiPoint(walk[-2:]), shapely.Point(), disc]),
        ][kind]

    return np.array([generate_shape(kind) for kind in rng.integers(8, size=count)])


def cluster_planar(shapes, eps, min_samples, **options):
    return gd.dbscan(geopandas.GeoSeries(shapes), eps, min_samples, metric="projected", **options)


def are_neighbors(shapes, meters, crs=4326):
    layer = geopandas.GeoSeries(shapes, crs=crs)
    return gd.dbscan(layer, gd.Distance(meters), 2, metric="haversine").n_clusters == 1


@pytest.mark.parametrize("seed", range(8))
def test_labels_equal_sklearn_on_full_distance_matrix(seed):
    shapes = generate_shapes(seed)
    distances = shapely.distance(shapes[:, None], shapes)
    for eps, min_samples in (1e-6, 1), (0.3, 2), (1, 4), (4, 9):
        expected = DBSCAN(eps, min_samples=min_samples, metric="precomputed").fit(distances)
        result = cluster_planar(shapes, eps, min_samples)
        assert_array_equal(result.labels, expected.labels_)
        assert_array_equal(np.flatnonzero(result.is_core), expected.core_sample_indices_)


@pytest.mark.parametrize("border", ["first", "nearest", "noise"])
@pytest.mark.parametrize("seed", range(3))
def test_weights_groups_time_and_borders_match_brute_force(seed, border):
    shapes, rng = generate_shapes(seed, 500), np.random.default_rng(seed)
    weights, by, seconds = (
        rng.choice([0, 0.5, 2], 500),
        rng.integers(2, size=500),
        rng.integers(100, size=500),
    )
    distances = shapely.distance(shapes[:, None], shapes)
    is_neighbor = brute_force_dbscan.find_neighbors(distances, 3, (by, by), (seconds, seconds), 60)
    labels, is_core = brute_force_dbscan.run_dbscan(distances, is_neighbor, 5, weights, border)
    times = {"time": seconds.astype("datetime64[s]"), "time_eps": "1 min"}
    result = cluster_planar(shapes, 3, 5, weights=weights, by=by, border=border, **times)
    assert_array_equal(result.is_core, is_core)
    is_tied = ((distances == 0) & is_neighbor & is_core).sum(axis=1) > 1
    is_unique = is_core | ~is_tied | (border != "nearest")
    assert_array_equal(result.labels[is_unique], labels[is_unique])


def test_footprints_match_on_any_thread_count():
    rng = np.random.default_rng(0)
    x, y = rng.integers(0, 1500, (2, 4000))
    boxes = shapely.box(x, y, x + rng.integers(3, 15, 4000), y + rng.integers(3, 15, 4000))
    distances = np.full((4000, 4000), 99.0)
    pairs = shapely.STRtree(boxes).query(boxes, "dwithin", 11)
    distances[*pairs] = shapely.distance(*boxes[pairs]).round(9)  # many are exactly eps
    expected = DBSCAN(10, min_samples=4, metric="precomputed").fit_predict(distances)
    for thread_count in 1, 5:
        with gd.threads(thread_count):
            assert_array_equal(cluster_planar(boxes, 10, 4).labels, expected)


def test_shape_inside_polygon_is_neighbor_but_not_inside_its_hole():
    frame = shapely.box(0, 0, 100, 100) - shapely.box(40, 40, 60, 60)
    shapes = [frame, shapely.box(20, 20, 21, 21), shapely.box(49, 49, 51, 51)]
    assert cluster_planar(shapes, 1, 2).labels.tolist() == [0, 0, -1]


@pytest.mark.parametrize("meters", [2, 300, 80_000])
@pytest.mark.parametrize(("lon", "lat"), [(0, 0), (-74, 40.7), (179.9, -60), (20, 84)])
def test_geographic_distance_is_within_a_thousandth(lon, lat, meters):
    parallel = shapely.LineString([(lon - 3, lat), (lon + 2, lat)])  # not a great circle
    for azimuth in 0, 180:
        x, y, _ = GEOD.fwd(lon + 0.3, lat, azimuth, meters)
        tip = shapely.LineString([(x, y), GEOD.fwd(x, y, azimuth, 500)[:2]])
        assert are_neighbors([parallel, tip], 1.001 * meters)
        assert not are_neighbors([parallel, tip], 0.999 * meters)


def test_distance_in_distorting_projection_is_true():
    boxes = [shapely.box(20, 60, 20.01, 60.01), shapely.box(20, 60.011, 20.01, 60.02)]
    layer = geopandas.GeoSeries(boxes, crs=4326).to_crs(3857)  # 111.2 m apart
    assert [gd.dbscan(layer, eps, 2).n_clusters for eps in ("111.1 m", "111.3 m")] == [0, 1]


@pytest.mark.parametrize(
    "shapes",
    [
        [shapely.box(179, 0, 180, 1), shapely.box(-180, 0, -179, 1)],
        [shapely.box(170, 0, 190, 20), shapely.Point(-175, 10)],
        [shapely.box(-180, -90, 180, -60), shapely.box(10, -80, 11, -79)],
        [shapely.box(-180, -90, 180, 90), shapely.Point(0, 0)],
        [shapely.box(-40, -40, 40, 40), shapely.Point(0, 0)],
        [shapely.LineString([(0, -5), (0.1, 5)]), shapely.LineString([(-5, 0), (5, 0.1)])],
    ],
    ids=["touch at 180", "past 180", "polar cap", "globe", "bulging interior", "crossing"],
)
def test_intersecting_shapes_on_globe_are_neighbors(shapes):
    assert are_neighbors(shapes, 50)


@pytest.mark.parametrize("hull", ["convex", "concave"])
@pytest.mark.parametrize(("crs", "scale"), [(32618, 100), (4326, 1e-3), (4326, 0.3), (3857, 5e3)])
def test_hulls_enclose_shapes(crs, scale, hull):
    offset = [5e5, 4e6] if crs != 4326 else [10, 40]
    shapes = shapely.transform(generate_shapes(1), lambda xy: xy * scale + offset)
    eps = gd.Distance(scale * (30_000 if crs == 4326 else 0.3))
    result = gd.dbscan(geopandas.GeoSeries(shapes, crs=crs), eps, 2)
    table, is_member = result.clusters(hull=hull), result.labels >= 0
    assert len(table) > 5 and table.is_valid.all()
    assert set(table.geom_type) <= {"Polygon", "MultiPolygon"}
    hulls = shapely.buffer(table.geometry.to_numpy(), 1e-9 * scale)[result.labels[is_member]]
    assert all(
        shapely.covers(
            hull, shapely.get_parts(shape)[~shapely.is_empty(shapely.get_parts(shape))]
        ).all()
        for hull, shape in zip(hulls, shapes[is_member], strict=True)
    )
    assert_array_equal(table["size"], np.bincount(result.labels[is_member]))


def test_cluster_table_measures_shapes_not_their_centers():
    (row,) = (
        cluster_planar([shapely.box(0, 0, 2, 6), shapely.box(6, 0, 8, 6)], 4, 2)
        .clusters()
        .itertuples()
    )
    assert (row.centre_x, row.centre_y, row.radius, row.area) == (4, 3, 5, 48)


def test_output_keeps_geometry_and_marks_missing_rows(tmp_path):
    shapes = [
        shapely.box(0, 0, 1, 1),
        None,
        shapely.box(1, 0, 2, 1),
        shapely.Polygon(),
        shapely.box(9, 9, 10, 10),
    ]
    geopandas.GeoDataFrame({"id": list("abcde")}, geometry=shapes, crs=4326).to_parquet(
        tmp_path / "in.parquet"
    )
    gd.dbscan(tmp_path / "in.parquet", "100 m", 2).to_file(tmp_path / "out.gpkg")
    written = geopandas.read_file(tmp_path / "out.gpkg", layer="points")
    assert written["kind"].tolist() == ["core", "missing", "core", "missing", "noise"]
    assert (
        written.geometry[[0, 2, 4]]
        .geom_equals(geopandas.GeoSeries(shapes, crs=4326)[[0, 2, 4]])
        .all()
    )


@pytest.mark.parametrize("crs", [4326, 3857, 32631])
def test_plot_fills_shapes_in_cluster_colors(crs):
    boxes = [shapely.box(x, 50, x + 0.1, 50.1) for x in (3, 3.1, 3.4, 3.5, 3.8)]
    result = gd.dbscan(geopandas.GeoSeries(boxes, crs=4326).to_crs(crs), "100 m", 2)
    collections = [c for c in result.plot().collections if c.get_zorder() == 2]
    edge_colors = [to_hex(collection.get_edgecolor()[0]) for collection in collections]
    assert edge_colors == [colors.NOISE, *colors.CLUSTER_PALETTE[:2]]
    assert [len(collection.get_paths()[0]) for collection in collections] == [5, 10, 10]
    assert "Shapes" in result.explore().get_root().render()
    plt.close("all")


def test_predict_takes_points_and_shapes():
    result = cluster_planar([shapely.box(0, 0, 10, 10), shapely.box(20, 0, 30, 10)], 3, 1)
    assert result.predict([[5, 5], [18, 5], [15, 5], [np.nan, 0]]).tolist() == [0, 1, -1, -1]
    line = geopandas.GeoSeries([shapely.LineString([(12.5, 5), (19, 5)])])
    assert result.predict(line).tolist() == [1]
    assert gd.dbscan([[20, 5]], 3, 1).predict(line).tolist() == [0]


@pytest.mark.parametrize(
    ("shape", "crs", "options", "message"),
    [
        (shapely.box(0, 0, 1, 1), None, {}, "no CRS"),
        (shapely.box(5e5, 4e6, 6e5, 5e6), 4326, {}, "Row 0 extends to x=500000"),
        (shapely.LineString([(179, 0), (-179, 0)]), 4326, {}, "179 to -179, over 180° wide"),
        (shapely.box(-85, -80, 85, 80), 4326, {"eps": "0.1 mm"}, "limit is 50,000,000"),
        (
            shapely.box(0, 0, 1, 1),
            4326,
            {"time": ["2020-01-01 12:00"], "max_speed": "1 kt"},
            "max_speed.* needs points",
        ),
    ],
)
def test_invalid_shapes_raise(shape, crs, options, message):
    with pytest.raises(gd.InputError, match=message):
        gd.dbscan(geopandas.GeoSeries([shape], crs=crs), **{"eps": "100 m", **options})


@pytest.mark.parametrize("thread_count", [1, 4])
def test_dense_crossing_lines_equal_sklearn(thread_count):
    """Most tree nodes end up in one set, which the link sweep then skips."""
    rng = np.random.default_rng(0)
    origins = rng.normal(0, 1, (1200, 1, 2)) + rng.integers(3, size=(1200, 1, 1)) * 4.5
    lines = shapely.linestrings(origins + rng.normal(0, 0.2, (1200, 3, 2)).cumsum(axis=1))
    distances = shapely.distance(lines[:, None], lines)
    for eps, min_samples in (0.05, 3), (0.3, 40):
        expected = DBSCAN(eps, min_samples=min_samples, metric="precomputed").fit_predict(distances)
        with gd.threads(thread_count):
            assert_array_equal(cluster_planar(lines, eps, min_samples).labels, expected)
