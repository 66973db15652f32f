"""Reading JSON, KML, GPX, other GDAL formats, Arrow tables, several files and subsets."""

import gzip
import json
import shutil
from pathlib import Path

import geopandas
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import shapely
from click.testing import CliRunner

import geodense as gd
from geodense.cli.cluster import run_cluster
from geodense.inputs.points import resolve_points
from geodense.io import read_layer

STORED = Path(__file__).parent / "stored"


def make_points(row_count=3, crs=4326):
    xy = np.random.default_rng(0).uniform((-180, -60), (180, 60), (row_count, 2)).round(5)
    columns = {"a": np.arange(row_count), "b": "text"}
    return geopandas.GeoDataFrame(columns, geometry=shapely.points(xy), crs=crs)


def test_read_preserves_quotes_of_unquoted_file(cases, write_file):
    frame = gd.read(cases / "tab-file-bare-quotes-merge.csv")
    assert frame.geometry.y.tolist() == [52.1, 52.2, 52.3, 52.4]
    assert frame["locality"][0] == '"Heron marsh, east side'
    path = cases / "tab-file-leading-quote.csv"
    for source in (path, write_file(path.read_text().replace("\t", ","))):
        assert gd.read(source)["locality"][0] == '"Alder Wood" by the "Long Pond"'


def test_read_preserves_multiline_cell_with_delimiters(write_file):
    frame = gd.read(write_file('lon,lat,address\n1,2,"1 High St\nFlat 1, London, UK"\n'))
    assert frame["address"].tolist() == ["1 High St\nFlat 1, London, UK"]


def test_read_requires_names_for_table_without_header(cases):
    path = cases / "no-header.txt"
    for options in ({}, {"x": "116.40001", "y": "39.90001"}):
        with pytest.raises(gd.InputError, match=r"no header.*`names`"):
            gd.read(path, **options)
    frame = gd.read(path, names=["id", "time", "lon", "lat"])
    assert frame.geometry.x.tolist() == [116.40001, 116.40002, 116.40003]
    with pytest.raises(gd.InputError, match="has 3 names, but line 1 has 4 cells"):
        gd.read(path, names=["id", "lon", "lat"])


def test_read_preserves_text_cells_of_workbook(tmp_path):
    columns = {"a": ["+34 612 345 678", "123 456"], "b": ["1.1", "1.10"], "c": [1.234, 2.345]}
    pd.DataFrame(columns | {"lon": 4, "lat": 52}).to_excel(tmp_path / "a.xlsx", index=False)
    assert gd.read(tmp_path / "a.xlsx")[list(columns)].to_dict("list") == columns


def test_read_parses_json_records(cases, write_file):
    assert gd.read(cases / "json-rows.json").geometry.x.tolist() == [-122.33] * 2
    records = [{"id": 2**60 + 1, "at": {"lon": 4, "lat": 52.5}}, {"tags": [1], "at": None}]
    lines = "\n".join(map(json.dumps, records))
    for path in (
        write_file(lines, "a.ndjson"),
        write_file(lines, "a.json"),
        write_file(gzip.compress(json.dumps(records).encode()), "a.json.gz"),
    ):
        frame = gd.read(path)
        assert (frame["id"][0], frame["tags"][1]) == (2**60 + 1, "[1]")
        assert frame.geometry.tolist() == [shapely.Point(4, 52.5), None]


def test_read_distinguishes_unknown_json_from_corrupt_json(cases, write_file):
    with pytest.raises(gd.InputError, match="valid JSON, but neither GeoJSON nor a list"):
        gd.read(cases / "timeline.json")
    with pytest.raises(gd.FileError, match="truncated"):
        gd.read(write_file('[{"lon": 4, "la', "a.json"))


@pytest.mark.filterwarnings("error")
def test_read_parses_esri_json_without_warning(cases):
    assert list(gd.read(cases / "esri.json")) == ["OBJECTID", "geometry"]


def test_read_parses_kml_track_and_concatenates_layers(cases, tmp_path):
    shutil.copy(cases / "gx-track.kml", tmp_path / "doc.kml")
    archive = Path(shutil.make_archive(tmp_path / "a", "zip", tmp_path, "doc.kml"))
    for path in (cases / "gx-track.kml", archive.rename(tmp_path / "a.kmz")):
        fixes = gd.read(path)
        assert fixes.geometry.x.tolist() == [10.75, 10.75001, 10.75002]
        assert fixes["time"].tolist() == list(
            pd.date_range("2024-05-15 10:00Z", periods=3, freq="min")
        )
    places = gd.read(cases / "two-folders.kml")
    assert places[["Name", "folder"]].to_numpy().tolist() == [["a", "Cafes"], ["b", "Bars"]]
    assert gd.read(cases / "two-folders.kml", layer="Bars")["Name"].tolist() == ["b"]


def test_read_parses_gpx_extensions(cases):
    assert gd.read(cases / "gpx-extensions.gpx")["hr"].tolist() == [120, 121]


@pytest.mark.parametrize("name", ["a.gdb", "a.gml", "a.tab", "a.sqlite", "a.gmt"])
def test_read_opens_other_gdal_formats(tmp_path, name):
    points = make_points()[["b", "geometry"]]
    points.to_file(tmp_path / name, driver="OpenFileGDB" if name == "a.gdb" else None)
    paths = [tmp_path / name]
    if name == "a.gdb":
        paths.append(shutil.make_archive(tmp_path / "archive", "zip", tmp_path, name))
        paths.append(shutil.make_archive(tmp_path / "flat.gdb", "zip", tmp_path / name))
        paths.append(shutil.make_archive(tmp_path / "nested.gdb", "zip", tmp_path, name))
    for path in paths:
        np.testing.assert_allclose(gd.read(path).get_coordinates(), points.get_coordinates(), 1e-5)


def test_read_counts_generic_layer_of_points_as_point_layer(tmp_path):
    make_points().to_file(tmp_path / "a.gpkg", layer="first")
    make_points().to_file(tmp_path / "a.gpkg", layer="second", geometry_type="Unknown")
    with pytest.raises(gd.InputError, match="several layers: 'first', 'second'"):
        gd.read(tmp_path / "a.gpkg")


@pytest.mark.parametrize(
    ("name", "crs"),
    [
        ("crs-default", "OGC:CRS84"),
        ("crs-geography", "OGC:CRS84"),
        ("crs-srid", 5070),
        ("crs-projjson", 5070),
        ("crs-arbitrary-value", 5070),
    ],
)
def test_read_uses_crs_of_native_parquet_type(reference, name, crs):
    assert gd.read(reference / f"parquet-geospatial/{name}.parquet").crs == crs


@pytest.mark.parametrize("encoding", ["WKB", "geoarrow"])
def test_read_uses_crs_of_geoarrow_column(encoding):
    points = make_points(crs=3857).rename_geometry("place")
    table = points.to_arrow(geometry_encoding=encoding)
    for source in (table, pa.table(table)):
        frame = gd.read(source)
        assert frame.crs == 3857 and frame.geometry.tolist() == points.geometry.tolist()


def test_read_converts_ewkb_and_validates_srid(tmp_path):
    points = shapely.set_srid(shapely.points([[4, 52, 1], [5, 53, 2]]), 4326)
    pq.write_table(pa.table({"geom": shapely.to_wkb(points, include_srid=True)}), tmp_path / "a.pq")
    gd.write(tmp_path / "a.pq", tmp_path / "a.gpkg")
    frame = geopandas.read_file(tmp_path / "a.gpkg")
    assert frame.crs == 4326 and frame.geometry.tolist() == list(points)
    with pytest.raises(gd.InputError, match="differs"):
        gd.read(tmp_path / "a.pq", crs=3857)


def test_arrow_exporting_frames_are_read_by_column_name():
    polars, duckdb = pytest.importorskip("polars"), pytest.importorskip("duckdb")
    frame = polars.DataFrame({"lat": [40.7], "lon": [-74.0]})
    named = frame.with_columns(name=polars.lit("a"), kind=polars.lit("b", polars.Categorical))
    for source in (frame, named, duckdb.sql("SELECT 40.7 AS lat, -74.0 AS lon, 'a' AS name")):
        assert resolve_points(source, crs=4326).xy.tolist() == [[-74, 40.7]]
    assert resolve_points(named, by="kind").group_names.tolist() == ["b"]
    assert gd.read(named, x="lat", y="lon")["name"].tolist() == ["a"]


def test_read_names_coordinates_of_frame():
    table = pd.DataFrame({"n": [463e3, 464e3], "e": [155e3, 156e3], "v": [[1], "a"]}, [7, 3])
    frame = gd.read(table, x="e", y="n", crs=28992, columns=["v"], bbox=(155.5e3, 0, 1e6, 1e6))
    assert frame.to_dict("index") == {3: {"v": "a", "geometry": shapely.Point(156e3, 464e3)}}
    assert frame.crs == 28992 and list(table) == ["n", "e", "v"]


def test_read_concatenates_glob_list_and_directory(tmp_path, write_file):
    paths = [
        write_file("plot,id,lon,lat\n1.1,007,4,52\n", "a.csv"),
        write_file("lat,lon,id,plot,extra\n53,5.5,12,1.10,1\n", "b.csv"),
    ]
    for source in (paths, tmp_path, tmp_path / "*.csv", str(tmp_path / "**")):
        frame = gd.read(source)
        assert frame[["plot", "id"]].to_numpy().tolist() == [["1.1", "007"], ["1.10", "12"]]
        assert frame.geometry.x.tolist() == frame["lon"].tolist() == [4, 5.5]
        assert frame["extra"].isna().tolist() == [True, False]
    assert gd.read(paths, file_column="path")["path"].tolist() == list(map(str, paths))
    assert len(gd.dbscan(paths, "1 km").labels) == 2
    with pytest.raises(gd.FileError, match="No file matches"):
        gd.read(tmp_path / "*.gpx")


def test_read_concatenates_formats_and_validates_crs(tmp_path):
    for name in ("a.shp", "b.gpkg"):
        make_points().to_file(tmp_path / name)
    assert gd.read(tmp_path)["a"].tolist() == [0, 1, 2] * 2
    make_points(crs=3857).to_file(tmp_path / "c.fgb")
    with pytest.raises(gd.InputError, match=r"The CRS of .*c.fgb"):
        gd.read(tmp_path)


@pytest.mark.parametrize("bbox", [(-50, -20, 70, 30), (120, -50, -100, 50), (0, 80, 1, 81)])
@pytest.mark.parametrize(
    "name", ["a.gpkg", "a.shp", "a.fgb", "a.geojson", "a.csv", "a.parquet", "plain.pq", "directory"]
)
def test_read_subset_matches_filtered_frame(tmp_path, name, bbox):
    points, path = make_points(200), tmp_path / name
    points = points.iloc[np.argsort(points.geometry.x)].reset_index(drop=True)
    x, y = points.geometry.x, points.geometry.y
    if name == "plain.pq":
        points.assign(lon=x, lat=y).drop(columns="geometry").to_parquet(path, row_group_size=20)
    elif name in ("a.parquet", "directory"):
        file = path / "a.parquet" if name == "directory" else path
        file.parent.mkdir(exist_ok=True)
        points.to_parquet(file, write_covering_bbox=True, row_group_size=20)
    else:
        gd.write(points, path)
    mask = ((x - bbox[0]) % 360 <= (bbox[2] - bbox[0]) % 360) & y.between(bbox[1], bbox[3])
    subset = gd.read(path, columns=["A"], bbox=bbox)
    assert list(subset) == ["a", "geometry"] and subset["a"].tolist() == points["a"][mask].tolist()
    assert list(gd.read(path, bbox=bbox)) == list(gd.read(path))
    with pytest.raises(gd.InputError, match="no column 'c'"):
        gd.read(path, columns=["c"])


def test_read_skips_row_groups_outside_bbox(tmp_path, monkeypatch):
    table, requests = pa.table({"lon": np.arange(100.0), "lat": np.ones(100), "a": range(100)}), []
    pq.write_table(table, tmp_path / "a.parquet", row_group_size=10)
    read_row_groups = pq.ParquetFile.read_row_groups

    def record_request(file, *arguments):
        requests.append(arguments)
        return read_row_groups(file, *arguments)

    monkeypatch.setattr(pq.ParquetFile, "read_row_groups", record_request)
    assert len(gd.read(tmp_path / "a.parquet", bbox=(15, 0, 24, 2))) == 10
    assert requests == [([1, 2], None)]


def test_command_accepts_glob_and_reading_options(tmp_path, write_file):
    for name in ("a.txt", "b.txt"):
        write_file("x,2,0,0\ny,1,4,52\nz,1,-40,52\n", name)
    arguments = [str(tmp_path / "*.txt"), "-o", str(tmp_path / "out.parquet"), "--eps=100m"]
    arguments += ["--min-samples=2", "--names=id,w,lon,lat", "--bbox=-1,-1,9,60", "--keep-zeros"]
    result = CliRunner().invoke(run_cluster, [*arguments, "--columns=id", "--weights=w"])
    assert result.exit_code == 0, result.output
    frame = gd.read(tmp_path / "out.parquet")
    assert list(frame)[:3] == ["id", "w", "geometry"] and frame["cluster"].tolist() == [0, 1, 0, 1]


@pytest.mark.parametrize("suffix", ["csv", "parquet", "gpkg.gz", "geojson", "fgb", "kml"])
def test_read_opens_output_of_first_release(suffix):
    columns = read_layer(STORED / f"clustered.{suffix}").table.to_pydict()
    assert columns["code"] == ["007", "012", "NA"] and columns["cluster"] == [0, 0, -1]
    assert columns["note"] == ["=1+1", 'say "hi",\n1,2,3,4,5,6,7,8,9', "Москва"]
    assert columns["mass"][:2] == [1.2, 1e-7] and columns["flag"] == [True, False, True]
    assert int(columns["count"][2]) == 2**60 + 1
    assert shapely.from_wkb(columns["geometry"][2]) == shapely.Point(5.125, -0.5)


@pytest.mark.parametrize(
    ("name", "crs"), [("override-degrees", 4326), ("override-km", None), ("planar", None)]
)
def test_read_infers_no_crs_from_values_of_stored_csv(name, crs):
    layer = read_layer(STORED / f"{name}.csv")
    assert layer.crs == crs and layer.get_coordinates()[2].tolist() == [5.125, -0.5]
