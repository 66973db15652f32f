"""Round trips through each vector format."""

import datetime
import json
import sqlite3
import warnings
import zipfile
from contextlib import closing

import geopandas
import numpy as np
import pandas as pd
import pyarrow as pa
import pyogrio
import pytest
import rasterio
import shapely
from geopandas.testing import assert_geodataframe_equal

import geodense as gd
from geodense.io import read_layer, write_layers

SUFFIXES = [".gpkg", ".parquet", ".csv", ".shp", ".zip", ".geojson", ".fgb", ".kml"]
STYLE = '<qgis version="3"><a/></qgis>'


def make_layer(crs=4326, **columns):
    row_count = len(next(iter(columns.values())))
    points = shapely.points([(9.5 - i, 40.25 + i) for i in range(row_count)])
    return geopandas.GeoDataFrame(columns, geometry=points, crs=crs)


def round_trip(layer, path, **options):
    gd.write(layer, path)
    return gd.read(path, **options)


def to_nullable_list(column):
    return [None if pd.isna(value) else value for value in column]


@pytest.mark.parametrize("suffix", [*SUFFIXES, ".GPKG", ".SHP"])
def test_round_trip_preserves_rows_and_attributes(tmp_path, suffix):
    layer = make_layer(
        code=["007", "NA", None],
        fid=[9, 3, 3],
        geom=["Zürich", "東京", 'a "b", c'],
        id=pd.array([5, None, 1], "Int64"),
        depth=[1.5, np.nan, -2.25],
    )
    layer.loc[1, "geometry"] = None
    result = round_trip(layer, tmp_path / f"unusual name (é){suffix}")
    assert {name: to_nullable_list(result[name]) for name in layer} == {
        name: to_nullable_list(layer[name]) for name in layer
    }
    assert set(result) - set(layer) == ({"lon", "lat"} if suffix == ".csv" else set())
    assert result.crs.equals(layer.crs, ignore_axis_order=True)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_round_trip_accepts_url_characters_in_path(tmp_path, suffix):
    (directory := tmp_path / "yes!").mkdir()
    for row_count in (1, 2):
        assert (
            len(round_trip(make_layer(a=range(row_count)), directory / f"a;b!c#d?e{suffix}"))
            == row_count
        )


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_round_trip_accepts_empty_layer(tmp_path, suffix):
    assert len(round_trip(make_layer(a=[1])[:0], tmp_path / f"a{suffix}")) == 0


@pytest.mark.parametrize("suffix", [s for s in SUFFIXES if s != ".csv"])
def test_round_trip_preserves_z_and_polygons(tmp_path, suffix):
    points_3d = geopandas.GeoSeries([shapely.Point(1, 2, 3)], crs=4326)
    assert round_trip(points_3d, tmp_path / f"a{suffix}").geometry.z.tolist() == [3]
    box = shapely.box(0, 0, 1, 1)
    polygons = geopandas.GeoSeries([box, box | shapely.box(2, 2, 3, 3)], crs=4326)
    assert round_trip(polygons, tmp_path / f"b{suffix}").geom_equals(polygons).all()


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_round_trip_preserves_rows_with_empty_points(tmp_path, suffix):
    layer = make_layer(a=[1, 2, 3])
    layer.loc[0, "geometry"] = shapely.Point()
    gd.write(layer, tmp_path / f"a{suffix}")
    xy = read_layer(tmp_path / f"a{suffix}").get_coordinates()
    np.testing.assert_array_equal(xy, [[np.nan, np.nan], [8.5, 41.25], [7.5, 42.25]])


@pytest.mark.parametrize("suffix", [".gpkg", ".parquet", ".geojson"])
def test_round_trip_preserves_datetimes_and_extreme_numbers(tmp_path, suffix):
    times = pd.to_datetime(["2020-01-01 10:00:00.125", None, "1900-07-01 00:00:00.000"])
    layer = make_layer(
        naive=times,
        aware=times.tz_localize("America/New_York"),
        day=[datetime.date(1850, 1, 2), None, datetime.date(2020, 3, 4)],
        long=pd.array([2**62 + 1, None, 1], "Int64"),
        tiny=[1e-20, 1e30, 0.0],
        flag=pd.array([True, None, False], "boolean"),
    )
    result = round_trip(layer, tmp_path / f"a{suffix}")
    assert {name: to_nullable_list(result[name]) for name in result} == {
        name: to_nullable_list(layer[name]) for name in layer
    }


@pytest.mark.parametrize(
    "index",
    [
        pd.Index([7, 3]),
        pd.Index(["a", "b"], name="key"),
        pd.RangeIndex(5, 7, name="key"),
        pd.MultiIndex.from_tuples([(1, "a"), (1, "b")], names=["key", "part"]),
    ],
)
def test_round_trip_preserves_index(tmp_path, index):
    layer = make_layer(a=[1, 2]).set_axis(index)
    assert_geodataframe_equal(round_trip(layer, tmp_path / "a.parquet"), layer)
    assert_geodataframe_equal(geopandas.read_parquet(tmp_path / "a.parquet"), layer)
    assert_geodataframe_equal(round_trip(layer, tmp_path / "a.gpkg"), layer.reset_index())
    assert round_trip(layer[["geometry"]], tmp_path / "b.parquet").index.equals(index)


@pytest.mark.parametrize(
    "options", [{}, {"geometry_encoding": "geoarrow"}, {"write_covering_bbox": True}]
)
def test_geoparquet_interoperates_with_geopandas(tmp_path, options):
    layer = make_layer(crs=2263, a=pd.Categorical(["x", "y"])).rename_geometry("location")
    layer.loc[0, "location"] = None
    layer["buffer_zone"] = layer.buffer(1).to_crs(4326)
    layer.to_parquet(tmp_path / "a.parquet", **options)
    assert_geodataframe_equal(gd.read(tmp_path / "a.parquet"), layer)
    gd.write(read_layer(tmp_path / "a.parquet"), tmp_path / "b.parquet")
    assert_geodataframe_equal(geopandas.read_parquet(tmp_path / "b.parquet"), layer)


@pytest.mark.parametrize("suffix", [".gpkg", ".parquet", ".shp", ".fgb", ".csv"])
def test_round_trip_preserves_missing_crs(tmp_path, suffix):
    path = tmp_path / f"a{suffix}"
    gd.write(make_layer(a=[1]), path)
    assert round_trip(make_layer(crs=None, a=[1]), path).crs is None
    assert gd.read(path, crs=2263).crs.to_epsg() == 2263


@pytest.mark.parametrize("suffix", [".geojson", ".kml"])
def test_write_reprojects_geojson_and_kml_to_lon_lat(tmp_path, suffix):
    layer = make_layer(a=[1, 2])
    with pytest.warns(gd.GeodenseWarning, match="reprojected"):
        result = round_trip(layer.to_crs(32632), tmp_path / f"a{suffix}")
    np.testing.assert_allclose(result.get_coordinates(), layer.get_coordinates(), atol=1e-9)
    for crs in (None, "IAU_2015:49900"):
        with pytest.raises(gd.InputError, match="no CRS"):
            gd.write(make_layer(crs=crs, a=[1]), tmp_path / f"b{suffix}")


def test_write_shapefile_warns_of_changed_columns(tmp_path):
    layer = make_layer(population_1990=[1], population=[2], tiny=[1e-20], long_text=["é" * 200])
    with pytest.warns(gd.GeodenseWarning) as caught:
        result = round_trip(layer, tmp_path / "a.shp")
    assert result.iloc[0, :3].to_dict() == {"populati_1": 1, "population": 2, "tiny": "1e-20"}
    messages = " ".join(str(record.message) for record in caught)
    assert all(name in messages for name in ("populati_1", "tiny", "long_text"))


def test_write_geopackage_renames_case_insensitive_duplicates(tmp_path):
    with pytest.warns(gd.GeodenseWarning, match="'name' is now 'name_1'"):
        result = round_trip(make_layer(Name=["a"], name=["b"]), tmp_path / "a.gpkg")
    assert result.iloc[0, :2].to_dict() == {"Name": "a", "name_1": "b"}


def test_write_converts_unsupported_types_to_text(tmp_path):
    layer = make_layer(mixed=[1, "a"], lists=[[1], [2, 3]], nanoseconds=pd.to_datetime([1, 2]))
    with pytest.warns(gd.GeodenseWarning, match="text"):
        result = round_trip(layer, tmp_path / "a.gpkg")
    assert result.iloc[1, :3].tolist() == ["a", "[2, 3]", "1970-01-01T00:00:00.000000002"]


@pytest.mark.parametrize("suffix", [".gpkg", ".csv", ".kml"])
def test_write_converts_intervals_and_periods_to_text(tmp_path, suffix):
    layer = make_layer(bins=pd.cut([1], [0, 2]), month=pd.PeriodIndex(["2020-01"], freq="M"))
    with pytest.warns(gd.GeodenseWarning, match="text"):
        result = round_trip(layer, tmp_path / f"a{suffix}")
    assert result.iloc[0, :2].tolist() == ["(0, 2]", "2020-01"]


def test_write_csv_escapes_formulas(tmp_path):
    texts = ["=1+1", "@A1", "+44 20", "-a", "-5", "plain"]
    with pytest.warns(gd.GeodenseWarning, match="formula"):
        result = round_trip(make_layer(**{"=b": texts}), tmp_path / "a.csv")
    written = pd.read_csv(tmp_path / "a.csv")["'=b"].tolist()
    assert written == ["'=1+1", "'@A1", "'+44 20", "'-a", "-5", "plain"]
    assert result.iloc[:, 0].tolist() == texts


def test_write_csv_adds_geometry_columns_only_if_needed(tmp_path):
    path = tmp_path / "a.csv"
    assert list(round_trip(make_layer(LAT=[40.25], LON=[9.5]), path)) == ["LAT", "LON", "geometry"]
    with pytest.warns(gd.GeodenseWarning, match="differ from the geometry"):
        overridden = round_trip(make_layer(lat=[0.0], lon=[0.0]), path)
    assert overridden.geometry[0] == shapely.Point(9.5, 40.25)
    assert overridden.crs == 4326 and overridden["lat"][0] == 0
    with pytest.warns(gd.GeodenseWarning, match="EPSG:2263"):
        result = round_trip(geopandas.GeoSeries([shapely.Point(1, 2, 3)], crs=2263), path)
    assert result.iloc[0, :3].to_dict() == {"x": 1, "y": 2, "z": 3}


def test_write_geopackage_preserves_other_layers(tmp_path):
    path = tmp_path / "a.gpkg"
    transform = rasterio.Affine(1, 0, 5, 0, -1, 9)
    with rasterio.open(path, "w", "GPKG", 2, 2, 1, "EPSG:4326", transform, "uint8") as tiles:
        tiles.write(np.full((1, 2, 2), 7, "uint8"))
    gd.write(make_layer(a=[1]), path, layer="mine")
    for row_count in (2, 3):
        gd.write(make_layer(a=range(row_count)), path, layer="points")
    assert [len(gd.read(path, layer=name)) for name in ("mine", "POINTS")] == [1, 3]
    with rasterio.open(path) as tiles:
        assert tiles.read(1)[0, 0] == 7
    with pytest.raises(gd.InputError, match="several layers: 'mine', 'points'"):
        gd.read(path)
    with pytest.raises(gd.InputError, match="no layer 'other'"):
        gd.read(path, layer="other")


def test_write_layers_stores_styles_in_geopackage(tmp_path):
    path, points = tmp_path / "a.gpkg", make_layer(geom=[1])
    layers = {"points": points, "hulls": points.set_geometry(points.envelope.convex_hull.boundary)}
    for style in ("<old/>", STYLE):
        write_layers(layers, path, styles={"points": style})
    styles = pyogrio.read_dataframe(path, layer="layer_styles")
    keys = ["f_table_schema", "f_table_name", "f_geometry_column", "styleQML", "useAsDefault"]
    assert styles[keys].to_numpy().tolist() == [["", "points", "geom_1", STYLE, True]]
    assert list(gd.read(path)) == ["geom", "geometry"]


def test_write_layers_preserves_user_styles(tmp_path):
    layers, styles = {"points": make_layer(a=[1])}, {"points": STYLE}
    write_layers(layers, tmp_path / "a.parquet", styles=styles)
    assert (tmp_path / "a.qml").read_text() == STYLE
    (tmp_path / "a.qml").write_text("<!DOCTYPE qgis>")
    write_layers(layers, tmp_path / "a.parquet", styles=styles)
    assert (tmp_path / "a.qml").read_text() == "<!DOCTYPE qgis>"

    write_layers(layers, tmp_path / "a.gpkg", styles=styles)
    with closing(sqlite3.connect(tmp_path / "a.gpkg")) as database, database:
        database.execute("UPDATE layer_styles SET styleName = 'mine'")
    write_layers(layers, tmp_path / "a.gpkg", styles=styles)
    stored_styles = pyogrio.read_dataframe(tmp_path / "a.gpkg", layer="layer_styles")
    assert stored_styles.set_index("styleName")["useAsDefault"].to_dict() == {
        "mine": 1,
        "geodense": 0,
    }


def test_read_preserves_user_feature_ids(tmp_path):
    make_layer(fid=[4, 9]).to_file(tmp_path / "a.gpkg")
    assert gd.read(tmp_path / "a.gpkg")["fid"].tolist() == [4, 9]
    point = {"type": "Point", "coordinates": [1, 2]}
    features = [{"type": "Feature", "id": i, "geometry": point, "properties": {}} for i in (9, 4)]
    path = tmp_path / "a.geojson"
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    assert gd.read(path)["id"].tolist() == [9, 4]
    path.write_text(path.read_text().replace('"Feature"', '"feature"', 1))
    with pytest.raises(gd.InputError, match="Only 1 of the 2"):
        gd.read(path)


def test_read_selects_shapefile_in_zip_subdirectory(tmp_path):
    for name, row_count in (("a", 1), ("b", 2)):
        gd.write(make_layer(n=range(row_count)), tmp_path / f"{name}.shp")
    components = list(tmp_path.iterdir())
    with zipfile.ZipFile(tmp_path / "all.zip", "w") as archive:
        archive.writestr("__MACOSX/._c.shp", "")
        for component in components:
            archive.write(component, f"export/{component.name}")
    assert len(gd.read(tmp_path / "all.zip", layer="b")) == 2
    with pytest.raises(gd.InputError, match=r"several layers: '[ab]', '[ab]'\."):
        gd.read(tmp_path / "all.zip")


def test_read_shapefile_uses_encoding(tmp_path):
    make_layer(name=["Москва"]).to_file(tmp_path / "a.shp", encoding="cp1251")
    (tmp_path / "a.cpg").unlink()
    assert gd.read(tmp_path / "a.shp", encoding="cp1251")["name"][0] == "Москва"
    with pytest.raises(gd.InputError, match="encoding"):
        gd.read(tmp_path / "a.shp")


def test_read_rejects_crs_that_differs_from_file(tmp_path):
    gd.write(make_layer(a=[1]), tmp_path / "a.gpkg")
    with pytest.raises(gd.InputError, match="differs"):
        gd.read(tmp_path / "a.gpkg", crs=3857)


def test_read_gpx_selects_point_layer(reference):
    assert len(gd.read(reference / "gpx/route.gpx")) == 55
    track = gd.read(reference / "gpx/Mojstrovka.gpx")
    assert (len(track), track["time"][0]) == (184, pd.Timestamp("1901-12-13T20:45:52.207Z"))
    multilayer_path = reference / "gpx/korita-zbevnica.gpx"
    assert [
        len(gd.read(multilayer_path, layer=name)) for name in ("track_points", "waypoints")
    ] == [871, 2]
    with pytest.raises(gd.InputError, match="'waypoints', 'track_points'"):
        gd.read(multilayer_path)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_round_trip_preserves_natural_earth_cities(data, tmp_path, suffix):
    source = data / "ne_10m_populated_places_simple.zip"
    cities = gd.read(source)
    assert_geodataframe_equal(cities, geopandas.read_file(source), check_dtype=False)
    cities = cities[["nameascii", "adm1name", "pop_max", "geometry"]][:500]
    with warnings.catch_warnings(action="error"):
        result = round_trip(cities, tmp_path / f"a{suffix}")
    assert_geodataframe_equal(
        result[list(cities)], cities, check_dtype=False, check_crs=False, check_less_precise=True
    )


@pytest.mark.parametrize("suffix", [".gpkg", ".geojson", ".shp", ".fgb", ".csv"])
def test_write_replaces_nul_characters(tmp_path, suffix):
    layer = geopandas.GeoDataFrame({"note": ["a\0b"]}, geometry=[shapely.Point(1, 2)], crs=4326)
    with pytest.warns(gd.GeodenseWarning, match="NUL"):
        gd.write(layer, tmp_path / f"out{suffix}")
    assert gd.read(tmp_path / f"out{suffix}")["note"].tolist() == ["a␀b"]


@pytest.mark.parametrize("thread_count", [1, 3, 16])
def test_blocks_of_a_large_file_keep_their_order(tmp_path, thread_count):
    xy = np.random.default_rng(0).uniform(-80, 80, (260_000, 2)).round(4)
    xy[[5, 255_000]] = np.nan
    table = pa.table({"row": np.arange(len(xy)), "lon": xy[:, 0], "lat": xy[:, 1]})
    with gd.threads(thread_count):
        gd.write(table, tmp_path / "a.parquet")
        gd.write(tmp_path / "a.parquet", tmp_path / "a.csv")
        for name in ("a.parquet", "a.csv"):
            layer = read_layer(tmp_path / name)
            np.testing.assert_array_equal(layer.table["row"], table["row"])
            np.testing.assert_array_equal(layer.get_coordinates(), xy)
