"""Published results, real files, and faults that users report in other tools."""

import geopandas
import numpy as np
import pandas as pd
import pytest
import shapely
from pyproj import CRS
from scipy.spatial.distance import squareform
from sklearn.datasets import load_iris

import geodense as gd


def create_layer(lon_lat, crs=4326):
    return geopandas.GeoDataFrame(geometry=shapely.points(lon_lat), crs=4326).to_crs(crs)


def create_collinear_points(*xs):
    return np.column_stack([xs, np.zeros(len(xs))])


def test_iris_matches_fpc_table():
    table = gd.dbscan(load_iris().data[:, 2:], 0.15, 3).table()
    assert (table.total - table.core).tolist() == [20, 2, 5, 0, 3, 2, 1]
    assert table.core.tolist() == [0, 46, 54, 3, 9, 1, 4]
    assert table.border.tolist() == [0, 2, 5, 0, 3, 2, 1]


def test_precomputed_matrix_gives_labels_without_layers():
    matrix = squareform([1, 2, 4, 6, 7, 3, 8, 9, 10, 11, 12, 13, 14, 15, 16])
    result = gd.dbscan(matrix, 5, 3, metric="precomputed")
    assert result.labels.tolist() == [0, 0, 0, 0, -1, -1]
    assert result.is_core.tolist() == [True] * 3 + [False] * 3
    assert result.metric == "precomputed"
    for method in "points", "clusters", "to_file", "plot", "explore", "predict":
        assert not hasattr(result, method)


def test_multishapes_matches_published_counts(reference):
    table = gd.dbscan(pd.read_csv(reference / "multishapes.csv")[["x", "y"]].values, 0.15).table()
    assert table.total.tolist() == [31, 410, 405, 104, 99, 51]
    assert table.core.tolist() == [0, 386, 404, 99, 92, 50]


def test_summer_travel_matches_published_cluster_count(reference):
    assert gd.dbscan(reference / "summer-travel-gps.csv", "1.5 km", 1).n_clusters == 138


def test_ships_match_reference_counts(ships):
    result = gd.dbscan(ships, "100 m", 30)
    assert (result.n_clusters, result.is_core.sum(), result.n_noise) == (141, 148_471, 16_592)


@pytest.mark.parametrize(
    ("name", "eps", "min_samples", "expected"),
    [
        ("uber-nyc-2014-04.parquet", "50 m", 20, (502, 505_682, 46_538)),
        ("earthquakes-23k.csv.gz", "100 km", 10, (161, 19_465, 2_622)),
    ],
)
def test_reference_files_match_reference_counts(reference, name, eps, min_samples, expected):
    result = gd.dbscan(reference / name, eps, min_samples)
    assert (result.n_clusters, result.is_core.sum(), result.n_noise) == expected


@pytest.mark.parametrize(
    ("lon_lat", "eps", "min_samples", "expected"),
    [
        ([(5, 50), (5.05, 50), (8, 50), (8, 50.05), (12, 50)], "10 km", 2, [0, 0, 1, 1, -1]),
        ([(10, 60), (10.001, 60), (10, 60.001)], "60 m", 2, [0, 0, -1]),
        ([(179.9995, 0), (-179.9995, 0), (180.0005, 0)], "200 m", 3, [0, 0, 0]),
        ([(0, 89.9995), (180, 89.9995)], "200 m", 2, [0, 0]),
        ([(3, 4)] * 50_000, "10 m", 5, [0] * 50_000),
        ([(3, 4)], "10 m", 1, [0]),
        ([(3, 4)], "10 m", 2, [-1]),
    ],
    ids=["degrees", "axis order", "180", "pole", "identical", "one core", "one noise"],
)
def test_labels_on_geographic_coordinates(lon_lat, eps, min_samples, expected):
    assert gd.dbscan(create_layer(lon_lat), eps, min_samples).labels.tolist() == expected


def test_cluster_across_antimeridian_has_small_centered_hull():
    points = create_layer([(179.9995, 0), (-179.9995, 0), (180.0005, 0.0003)])
    (row,) = gd.dbscan(points, "200 m", 3).clusters().itertuples()
    assert abs(row.centre_x) == pytest.approx(180, abs=1e-3)
    assert row.geometry.length < 0.01


def test_empty_input_gives_empty_result(tmp_path):
    result = gd.dbscan(create_layer(np.empty((0, 2))), "10 m")
    assert (result.n_clusters, len(result.labels), len(result.clusters())) == (0, 0, 0)
    assert result.predict([[0, 0]]).tolist() == [-1]
    result.to_file(tmp_path / "empty.gpkg")
    assert gd.read(tmp_path / "empty.gpkg", layer="points").empty


def test_eps_is_converted_to_crs_in_feet():
    xy = [(1_000_000, 200_000), (1_000_300, 200_000)]
    points = geopandas.GeoSeries(shapely.points(xy), crs=2263)
    assert gd.dbscan(points, "100 m", 2).n_clusters == 1
    assert gd.dbscan(points, "299 ft", 2).n_clusters == 0
    assert gd.dbscan(points, "100 m", 2).metric == "projected"


@pytest.mark.parametrize(
    "crs",
    [3857, 4807, 4802, CRS("+proj=longlat +ellps=WGS84 +pm=100"), 3031, 32634],
    ids=["Web Mercator", "grads from Paris", "from Bogota", "from 100E", "outside its area", "UTM"],
)
def test_distances_are_true_on_any_crs(crs):
    points = create_layer([(20, 60), (20, 60.0003)], crs)  # 33.4 m apart
    assert gd.dbscan(points, "34 m", 2).n_clusters == 1
    assert gd.dbscan(points, "33 m", 2).n_clusters == 0


def test_non_earth_crs_uses_ellipsoid_radius():
    points = geopandas.GeoSeries(shapely.points([(0, 0), (1, 0)]), crs="IAU_2015:49900")
    assert [gd.dbscan(points, eps, 2).n_clusters for eps in ("59 km", "60 km")] == [0, 1]


def test_border_rules_assign_shared_border_point():
    xy = create_collinear_points(-0.9, -0.6, -0.3, 0, 1, 1.9, 2.2, 2.5, 2.8)
    assert gd.dbscan(xy, 1.05, 4).labels.tolist() == [0, 0, 0, 0, 0, 1, 1, 1, 1]
    assert gd.dbscan(xy, 1.05, 4, border="nearest").labels.tolist() == [0] * 4 + [1] * 5
    assert gd.dbscan(xy[::-1], 1.05, 4, border="nearest").labels.tolist() == [0] * 5 + [1] * 4
    assert gd.dbscan(xy, 1.05, 4, border="noise").labels[4] == -1


def test_clusters_do_not_expand_through_border_points():
    assert gd.dbscan(create_collinear_points(0, 1, 2, 3, 4), 1, 3).labels.tolist() == [0] * 5
    assert gd.dbscan(create_collinear_points(0, 1, 2, 3, 4), 1, 4).labels.tolist() == [-1] * 5


def test_weight_sum_tolerates_rounding():
    assert gd.dbscan(np.zeros((10, 2)), 1, 1, weights=np.full(10, 0.1)).n_clusters == 1


def test_rows_without_location_are_marked_missing():
    valid_points = list(shapely.points([(5, 50), (5.05, 50), (12, 50)]))
    rows = [
        None,
        valid_points[0],
        shapely.Point(),
        valid_points[1],
        shapely.Point(np.nan, 1),
        valid_points[2],
    ]
    frame = geopandas.GeoDataFrame({"id": range(6)}, list("abcdef"), geometry=rows, crs=4326)
    original = frame.copy()
    result = gd.dbscan(frame, "10 km", 2)
    points = result.points()
    assert points.cluster.tolist() == [-1, 0, -1, 0, -1, -1]
    assert points.kind.tolist() == ["missing", "core", "missing", "core", "missing", "noise"]
    assert points.index.equals(frame.index)
    assert (result.n_missing, result.n_noise, result.clusters().rep_row[0] in (1, 3)) == (
        3,
        1,
        True,
    )
    assert "3 missing" in repr(result)
    assert list(frame) == list(original)


@pytest.mark.parametrize(
    ("points", "options", "message"),
    [
        (create_layer([(0, 0)]), {"eps": 0.01}, "'0.01 m' or '0.01 km'"),
        (create_layer([(-74, 41)], 2263), {"eps": 100}, "'100 m' or '100 ft'"),
        ([[0, 0]], {"eps": "5 m"}, "no CRS"),
        ([[0, 0]], {"eps": -1}, "eps=-1"),
        ([[0, 0]], {"eps": np.nan}, "eps=nan"),
        ([[0, 0]], {"eps": "5 parsecs"}, "parsecs"),
        ([[0, 0], [1e15, 0]], {}, "drop the outliers"),
        ([[0, 0]], {"eps": 1e-200}, "too small"),
        ([[0, 0]], {"min_samples": 2.5}, "whole number"),
        ([[0, 0]], {"min_samples": 0}, "1 or more"),
        ([[0, 0]], {"border": "last"}, "first, nearest, noise"),
        ([[0, 0]], {"metric": "manhattan"}, "haversine"),
        ([[0, 0]], {"weights": [-1]}, "Row 0 has the weight '-1'"),
        ([[0, 0]], {"weights": [1, 2]}, "each of the 1 rows"),
        ([[40, 120]], {"crs": 4326}, "swapped"),
        ([[583_000, 4_507_000]], {"crs": 4326}, "metres"),
        (create_layer([(0, 0)]), {"metric": "projected"}, "degrees"),
        (create_layer([(0, 0)]), {"crs": 3857}, "differs"),
        (geopandas.GeoSeries(shapely.points([(0, 0)])), {}, "no CRS"),
        ([[0, 0]], {"time_eps": "1 h"}, "needs `time`"),
        ([[0, 0]], {"time": ["2020-01-01"]}, "Add `time_eps`"),
        ([[0, 1, 2]], {"metric": "precomputed"}, "square"),
        ([[0, 1], [2, 0]], {"metric": "precomputed"}, "symmetric"),
        ([[0, np.nan], [np.nan, 0]], {"metric": "precomputed"}, r"\[0, 1\] is nan"),
    ],
)
def test_invalid_input_error_names_value_and_remedy(points, options, message):
    with pytest.raises(gd.InputError, match=message):
        gd.dbscan(points, **{"eps": 20, **options})
