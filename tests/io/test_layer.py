import geopandas
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import shapely
from geopandas.testing import assert_geodataframe_equal

import geodense as gd
from geodense.io import ArrayLayer, resolve_layer
from geodense.io.geometry_encoding import wkb_to_coordinates

MISSING_XY = [np.nan, np.nan]
LAYER_FACTORIES = [resolve_layer, lambda frame: resolve_layer(frame).to_table()]


def make_frame(*wkts, **columns):
    return geopandas.GeoDataFrame(columns, geometry=shapely.from_wkt(wkts), crs=4326)


@pytest.mark.parametrize("create_layer", LAYER_FACTORIES)
def test_get_coordinates_preserves_row_alignment(create_layer):
    frame = make_frame(None, "POINT (1 2)", "POINT EMPTY", "MULTIPOINT (3 4)", "POINT Z (5 6 7)")
    expected = [MISSING_XY, [1, 2], MISSING_XY, [3, 4], [5, 6]]
    np.testing.assert_array_equal(create_layer(frame).get_coordinates(), expected)
    assert_geodataframe_equal(create_layer(frame).to_frame(), frame)


@pytest.mark.parametrize("create_layer", LAYER_FACTORIES)
@pytest.mark.parametrize("wkt", ["LINESTRING (0 0, 0 0)", "MULTIPOINT (0 0, 1 1)"])
def test_get_coordinates_rejects_non_point_geometry(create_layer, wkt):
    with pytest.raises(gd.InputError, match="Row 1: the geometry is a"):
        create_layer(make_frame("POINT (1 2)", wkt)).get_coordinates()


@pytest.mark.parametrize("data_type", [pa.binary(), pa.large_binary()])
@pytest.mark.parametrize("dimension_count", [2, 3])
@pytest.mark.parametrize("byte_orders", [[0], [1], [0, 1]])
def test_wkb_to_coordinates_matches_shapely(data_type, dimension_count, byte_orders):
    rng = np.random.default_rng(0)
    points = shapely.points(rng.normal(size=(100, dimension_count)))
    points[rng.random(100) < 0.2] = None
    wkb = [
        shapely.to_wkb(point, byte_order=rng.choice(byte_orders), flavor="iso") for point in points
    ]
    array = pa.array(wkb, data_type)
    column = pa.chunked_array([array[3:40], array[:0], array[40:]])
    np.testing.assert_array_equal(wkb_to_coordinates(column), shapely.bounds(points[3:])[:, :2])


@pytest.mark.parametrize("create_layer", LAYER_FACTORIES)
def test_with_columns_renames_conflicting_columns(create_layer):
    frame = make_frame("POINT (1 2)", Cluster=["a"], kind=pd.array([1], "Int8"), kind_1=[2])
    frame.index = [7]
    original = frame.copy()
    with pytest.warns(gd.GeodenseWarning, match="is kept as"):
        layer = create_layer(frame).with_columns(
            {"cluster": pd.Series([5]), "kind": pd.Categorical(["x"])}
        )
    expected = {"Cluster_1": "a", "kind_2": 1, "kind_1": 2, "cluster": 5, "kind": "x"}
    assert layer.to_frame().drop(columns="geometry").to_dict("index") == {7: expected}
    assert_geodataframe_equal(frame, original)


@pytest.mark.parametrize("create_layer", LAYER_FACTORIES)
def test_get_column_is_case_insensitive_and_lists_names(create_layer):
    layer = create_layer(make_frame("POINT (1 2)", Speed=[3]))
    assert layer.get_column("speed").tolist() == [3]
    with pytest.raises(gd.InputError, match="no column 'sped'; the columns are: 'Speed'"):
        layer.get_column("sped")


@pytest.mark.parametrize(
    "source",
    [
        [(1, 2), (None, None)],
        np.float32([[1, 2], MISSING_XY]),
        np.ma.masked_equal([[1, 2], [0, 0]], 0),
        [shapely.Point(1, 2), None],
        geopandas.GeoSeries([shapely.Point(1, 2), None], name="location"),
        pd.DataFrame({"a": [1, None], "b": [2, None]}),
        pd.DataFrame({"y": [2, None], "x": [1, None]}),
        pd.DataFrame({"lat": [2, None], "lon": [1, None], "n": "a"}),
        pa.table({"lat": [2, None], "lon": [1, None]}),
    ],
)
def test_resolve_layer_accepts_supported_types(source):
    np.testing.assert_array_equal(resolve_layer(source).get_coordinates(), [[1, 2], MISSING_XY])


@pytest.mark.parametrize(
    "source", [None, 5, [1, 2], np.zeros((2, 3)), [["a", "b"]], [[1, 2], [3]], {"x": 1}]
)
def test_resolve_layer_rejects_unsupported_input(source):
    with pytest.raises(gd.InputError, match=r"an \(n, 2\) array"):
        resolve_layer(source)


def test_array_layer_converts_to_frame():
    frame = ArrayLayer(np.array([[1.0, 2], MISSING_XY])).with_columns({"a": [1, 2]}).to_frame()
    assert frame.to_dict("list") == {"geometry": [shapely.Point(1, 2), None], "a": [1, 2]}
    assert len(resolve_layer([]).with_columns({"a": np.empty(0)}).to_frame()) == 0


@pytest.mark.parametrize("create_layer", LAYER_FACTORIES)
def test_get_attributes_selects_rows(create_layer):
    layer = create_layer(make_frame("POINT (1 2)", None, "POINT (3 4)", name=list("abc")))
    assert layer.get_attributes(np.array([2, 0])).to_dict("list") == {"name": ["c", "a"]}


def test_with_columns_preserves_frame_metadata():
    frame = make_frame("POINT (1 2)", "POINT (3 4)").rename_geometry("location")
    frame = frame.assign(area=frame.to_crs(3857).buffer(1)).set_axis([7, 7])
    frame.attrs, frame.columns.name = {"source": "survey"}, "field"
    result = resolve_layer(frame).with_columns({"n": np.array([1, 2])}).to_frame()
    assert_geodataframe_equal(result, frame.assign(n=[1, 2]))
    assert (result.attrs, result.columns.name) == (frame.attrs, "field")


def test_resolve_layer_is_isolated_from_later_mutation():
    frame = make_frame("POINT (1 2)", "POINT (3 4)", name=["a", "b"])
    layer = resolve_layer(frame)
    frame.index = [8, 9]
    frame["name"] = ["b", "a"]
    assert layer.to_frame()["name"].to_dict() == {0: "a", 1: "b"}


@pytest.mark.parametrize(
    "columns",
    [
        {"x": [1], "y": [2]},
        {"a": [1], "b": [2]},
        {"id": ["007"], "location": [shapely.Point(1, 2)]},
        {"id": ["007"], "lon": [9], "lat": [9], "geometry": geopandas.points_from_xy([1], [2])},
        {"id": ["007"], "wkt": ["POINT (1 2)"]},
    ],
)
def test_resolve_layer_preserves_dataframe_index_and_columns(columns):
    layer = resolve_layer(pd.DataFrame(columns, index=[7]))
    for frame in (layer.with_columns({"n": [0]}).to_frame(), layer.to_table().to_frame()):
        assert frame.geometry.to_dict() == {7: shapely.Point(1, 2)}
        assert set(frame) >= set(columns) - {"wkt"}


def test_resolve_layer_preserves_series_index():
    assert resolve_layer(pd.Series([shapely.Point(1, 2)], [7])).to_frame().index.tolist() == [7]


@pytest.mark.parametrize(
    "values",
    [
        [pd.Timestamp("2024-01-01").date(), pd.Timestamp("2024-01-01 12:00").to_pydatetime()],
        [pd.Timestamp("2024-01-01", tz="Asia/Tokyo"), pd.Timestamp("2024-01-01")],
        [1, "a"],
    ],
)
def test_to_table_converts_mixed_types_to_text(values):
    frame = make_frame(None, None, time=values).set_axis(pd.Index(values, dtype=object))
    with pytest.warns(gd.GeodenseWarning, match="now text"):
        result = resolve_layer(frame).to_table().to_frame()
    assert result["time"].tolist() == result.index.tolist() == list(map(str, values))


def test_to_table_deduplicates_column_names():
    frame = make_frame("POINT (1 2)", a=[1], b=[2]).set_axis(pd.Index(["k"], name="geometry"))
    with pytest.warns(gd.GeodenseWarning, match="'a', 'a_1'"):
        result = resolve_layer(frame.rename(columns={"b": "a"})).to_table().to_frame()
    assert result.to_dict("index") == {"k": {"a": 1, "a_1": 2, "geometry": shapely.Point(1, 2)}}


def test_resolve_layer_flattens_multiindex_columns():
    frame = make_frame("POINT (1 2)", a=[1])
    frame.columns = pd.MultiIndex.from_tuples([("speed", "max"), ("geometry", "")])
    with pytest.warns(gd.GeodenseWarning, match="underscores"):
        table = resolve_layer(frame).with_columns({"n": [0]}).to_table().table
    assert (table.column_names, frame.columns.nlevels) == (["speed_max", "geometry", "n"], 2)


def test_to_table_rejects_surrogate_characters():
    with pytest.raises(gd.InputError, match="'name' holds text that is not Unicode"):
        resolve_layer(make_frame(None, name=pd.Series(["\udce9"], dtype=object))).to_table()
