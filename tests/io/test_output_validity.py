"""Outputs checked against RFC 7946, the GeoParquet 1.1 schema, and GDAL's reading of them."""

import json
import re

import geopandas
import geoparquet_validator
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pyogrio
import pytest
import shapely
from pyproj import CRS, Transformer

import geodense as gd
from geodense import io

pytestmark = pytest.mark.filterwarnings("ignore::geodense.GeodenseWarning")


def create_frame(wkts, crs=4326):
    return geopandas.GeoDataFrame(
        {"id": range(len(wkts))}, geometry=shapely.from_wkt(wkts), crs=crs
    )


def read_lon_lat(path):
    """Read with GDAL, and assert the coordinate rules of RFC 7946."""
    if path.suffix == ".geojson":
        assert "crs" not in json.loads(path.read_text())
    frame = pyogrio.read_dataframe(path)
    assert frame.crs.to_2d().equals(CRS(4326), ignore_axis_order=True)
    assert (np.abs(shapely.get_coordinates(frame.geometry)) <= (180, 90)).all()
    for part in shapely.get_parts(frame.geometry):
        if isinstance(part, shapely.Polygon):
            assert part.is_valid and part.exterior.is_ccw
            assert not any(ring.is_ccw for ring in part.interiors)
    return frame.geometry


def read_geo_metadata(path):
    """Return the primary column's metadata, and assert the rules of GeoParquet 1.1."""
    # The validator of the GeoParquet project embeds the JSON schemas of GeoParquet and PROJJSON.
    outcomes = geoparquet_validator.check(str(path))["outcomes"]
    assert not [
        outcome
        for outcome in outcomes
        if outcome["status"] == "fail" and not outcome["id"].startswith("/conf/distribution/")
    ]
    assert any(outcome["status"] == "pass" for outcome in outcomes)
    table = pq.read_table(path)
    metadata = json.loads(pq.read_metadata(path).metadata[b"geo"])
    assert metadata["version"] == "1.1.0"
    for name, column in metadata["columns"].items():
        assert column["encoding"] == "WKB"
        assert column["crs"] is None or CRS.from_json_dict(column["crs"])
        assert len(set(column["geometry_types"])) == len(column["geometry_types"])
        for type_name in column["geometry_types"]:
            assert re.fullmatch(
                "(GeometryCollection|(Multi)?(Point|LineString|Polygon))( Z)?", type_name
            )
        for wkb in table[name].drop_null().to_pylist():
            geometry = shapely.from_wkb(wkb)
            assert not geometry.has_m and wkb == shapely.to_wkb(geometry, flavor="iso")
            assert geometry.geom_type + " Z" * geometry.has_z in column["geometry_types"]
    return metadata["columns"][metadata["primary_column"]]


@pytest.mark.parametrize("suffix", [".geojson", ".kml"])
def test_projected_hull_is_split_at_antimeridian(tmp_path, suffix):
    lon, lat = [179.99, -179.99, -179.99, 179.99], [-17, -17, -17.02, -17.02]
    xy = np.transpose(Transformer.from_crs(4326, 3460, always_xy=True).transform(lon, lat))
    gd.dbscan(xy, "5 km", 2, crs=3460).to_file(None, clusters=tmp_path / f"a{suffix}")
    (hull,) = read_lon_lat(tmp_path / f"a{suffix}")
    assert len(hull.geoms) == 2 and hull.area == pytest.approx(0.02**2, rel=1e-3)


@pytest.mark.parametrize("suffix", [".geojson", ".kml"])
@pytest.mark.parametrize("crs", [4326, 4269])
@pytest.mark.parametrize(
    ("wkt", "expected"),
    [
        ("POINT Z (190 5 7)", "POINT Z (-170 5 7)"),
        ("MULTILINESTRING ((181 0, 182 0), EMPTY)", "MULTILINESTRING ((-179 0, -178 0))"),
        ("POLYGON ((179 0, 180.00000000000003 0, 179 1, 179 0))", None),
        (
            "LINESTRING Z (170 0 0, 190 2 8)",
            "MULTILINESTRING Z ((170 0 0, 180 1 4), (-180 1 4, -170 2 8))",
        ),
        ("POLYGON ((-100 0, -100 9, 100 9, 100 0, -100 0), (1 1, 2 1, 2 2, 1 1))", None),
        ("POLYGON ((200 0, 200 9, 209 0, 200 0))", "POLYGON ((-160 0, -160 9, -151 0, -160 0))"),
        (
            "GEOMETRYCOLLECTION (POINT (181 0), LINESTRING (181 0, 182 0))",
            "GEOMETRYCOLLECTION (POINT (-179 0), LINESTRING (-179 0, -178 0))",
        ),
    ],
)
def test_longitudes_are_wrapped_and_rings_oriented(tmp_path, suffix, crs, wkt, expected):
    gd.write(create_frame([wkt], crs), tmp_path / f"a{suffix}")
    (geometry,) = read_lon_lat(tmp_path / f"a{suffix}")
    actual_vertices, expected_vertices = (
        shapely.get_coordinates(shapely.normalize(item), include_z="Z" in wkt)
        for item in (geometry, shapely.from_wkt(expected or wkt))
    )
    np.testing.assert_allclose(actual_vertices, expected_vertices, atol=1e-4)


@pytest.mark.parametrize(("crs", "pole"), [(3413, 90), (3031, -90)])
def test_polygon_around_pole_contains_it(tmp_path, crs, pole):
    gd.write(create_frame([shapely.box(-1e5, -1e5, 1e5, 1e5).wkt], crs), tmp_path / "a.geojson")
    (cap,) = read_lon_lat(tmp_path / "a.geojson")
    assert shapely.contains_xy(cap, [-179, 0, 179], pole * 0.999).all() and cap.area < 720


@pytest.mark.parametrize("suffix", [".geojson", ".kml", ".shp", ".fgb", ".gpkg"])
def test_empty_point_gets_no_position(tmp_path, suffix):
    gd.write(create_frame(["POINT (1 2)", "POINT EMPTY"]), tmp_path / f"a{suffix}")
    geometries = pyogrio.read_dataframe(tmp_path / f"a{suffix}").geometry
    assert len(geometries) == 2 and shapely.get_coordinates(geometries).tolist() == [[1, 2]]


def test_wide_mercator_polygon_is_not_split(tmp_path):
    frame = create_frame([shapely.box(-170, 0, 170, 10).wkt]).to_crs(3857)
    gd.write(frame, tmp_path / "a.geojson")
    assert read_lon_lat(tmp_path / "a.geojson")[0].area == pytest.approx(3400)


def test_geojson_rejects_invalid_latitude(tmp_path):
    with pytest.raises(gd.InputError, match="Row 1 has no latitude"):
        gd.write(create_frame(["POINT (0 0)", "POINT (0 91)"]), tmp_path / "a.geojson")


def test_geoparquet_stores_kind_as_text(tmp_path):
    gd.dbscan([[0, 0], [1, 0], [9, 0]], 1, 2).to_file(tmp_path / "a.parquet")
    kinds = pq.read_table(tmp_path / "a.parquet")["kind"]
    assert not pa.types.is_dictionary(kinds.type)
    assert kinds.to_pylist() == ["core", "core", "noise"]
    assert read_geo_metadata(tmp_path / "a.parquet")["crs"] is None


def test_geoparquet_keeps_epoch_and_edges(tmp_path):
    create_frame(["POINT (1 2)", "POINT (1 2)"]).to_parquet(tmp_path / "in.parquet")
    table = pq.read_table(tmp_path / "in.parquet")
    metadata = json.loads(table.schema.metadata[b"geo"])
    metadata["columns"]["geometry"] |= {"epoch": 2021.5, "edges": "spherical"}
    table = table.replace_schema_metadata({"geo": json.dumps(metadata)})
    pq.write_table(table, tmp_path / "in.parquet")
    gd.dbscan(tmp_path / "in.parquet", "1 m", 2).to_file(tmp_path / "out.parquet")
    column = read_geo_metadata(tmp_path / "out.parquet")
    assert (column["epoch"], column["edges"]) == (2021.5, "spherical")


@pytest.mark.parametrize("suffix", [".parquet", ".gpkg", ".csv", ".shp", ".fgb", ".geojson"])
@pytest.mark.parametrize("wkt", ["POINT M (1 2 4)", "POINT ZM (1 2 3 4)"])
def test_measures_become_a_column(tmp_path, suffix, wkt):
    with pytest.warns(gd.GeodenseWarning, match="M values"):
        gd.write(create_frame([wkt, None]), tmp_path / f"a{suffix}")
    frame = gd.read(tmp_path / f"a{suffix}")
    assert (frame.geometry[0].x, frame.geometry[0].y, frame["m"][0]) == (1, 2, 4)
    if suffix == ".parquet":
        read_geo_metadata(tmp_path / "a.parquet")


def test_line_measures_become_lists(tmp_path):
    gd.write(create_frame(["LINESTRING M (0 0 5, 1 1 6)"]), tmp_path / "a.parquet")
    assert read_geo_metadata(tmp_path / "a.parquet")["geometry_types"] == ["LineString"]
    assert pq.read_table(tmp_path / "a.parquet")["m"].to_pylist() == [[5, 6]]


@pytest.mark.parametrize("suffix", [".gpkg", ".shp", ".fgb", ".geojson", ".parquet"])
@pytest.mark.parametrize("byte_order", [0, 1])
def test_ewkb_is_written_as_iso_wkb(tmp_path, suffix, byte_order):
    points = shapely.set_srid(shapely.points([[1, 2], [3, 4]]), 4326)
    wkb = shapely.to_wkb(points, include_srid=True, byte_order=byte_order)
    layer = io.TableLayer(pa.table({"geometry": pa.array(wkb)}), "geometry", CRS(4326))
    gd.write(layer, tmp_path / f"a{suffix}")
    read_frame = geopandas.read_parquet if suffix == ".parquet" else pyogrio.read_dataframe
    assert read_frame(tmp_path / f"a{suffix}").geometry.tolist() == points.tolist()
    if suffix == ".parquet":
        read_geo_metadata(tmp_path / "a.parquet")


@pytest.mark.parametrize("empty", ["POINT EMPTY", "POINT Z EMPTY", None])
def test_csv_has_blank_cells_for_empty_point_among_3d_points(tmp_path, empty):
    gd.write(create_frame(["POINT Z (1 2 3)", empty]), tmp_path / "a.csv")
    values = pd.read_csv(tmp_path / "a.csv")[["lon", "lat", "z"]]
    np.testing.assert_array_equal(values, [[1, 2, 3], [np.nan] * 3])


@pytest.mark.parametrize("wkt", ["POINT (155 43)", "LINESTRING (155 43, 156 44)"])
@pytest.mark.parametrize("crs", [4326, 28992])
def test_csv_geometry_takes_precedence_over_lon_lat_attributes(tmp_path, wkt, crs):
    frame = create_frame([wkt], crs).assign(lon=5.4, lat=52.2)
    gd.write(frame, tmp_path / "a.csv")
    actual = gd.read(tmp_path / "a.csv")
    assert actual.crs == crs and actual.geometry[0] == frame.geometry[0]


def test_csv_in_custom_crs_is_not_read_as_degrees(tmp_path):
    crs = "+proj=utm +zone=31 +datum=WGS84 +units=km"
    frame = create_frame(["POINT (155 63)"], crs).assign(lon=5.4, lat=52.2)
    gd.write(frame, tmp_path / "a.csv")
    with pytest.raises(gd.InputError, match="crs"):
        gd.dbscan(tmp_path / "a.csv", "1 km")
    assert gd.read(tmp_path / "a.csv", crs=crs).geometry[0] == frame.geometry[0]
