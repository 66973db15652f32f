"""Reading a directory of Parquet files as one layer."""

import geopandas
import pandas as pd
import pytest

import geodense as gd


def make_point_frame(crs=4326, **columns):
    return geopandas.GeoDataFrame(columns, geometry=geopandas.points_from_xy([5], [50]), crs=crs)


def write_dataset(root, *frames):
    for index, frame in enumerate(frames):
        frame.to_parquet(root / f"part-{index}.parquet")
    return root


def test_read_concatenates_files_in_name_order(tmp_path):
    frames = (
        make_point_frame(a=[1])[:0],
        make_point_frame(a=[2]),
        make_point_frame("OGC:CRS84", a=[3]).set_axis(["x"]),
    )
    result = gd.read(write_dataset(tmp_path, *frames))
    assert list(result) == ["a", "geometry"] and result["a"].tolist() == [2, 3]


def test_read_adds_partition_column_and_ignores_other_files(tmp_path):
    root = tmp_path / "eps=100"
    for name in ("month=1", "month=2", "_temporary"):
        (root / name).mkdir(parents=True)
        write_dataset(root / name, make_point_frame())
    (root / "part-0.qml").write_text("<qgis/>")
    with pytest.warns(gd.GeodenseWarning, match="left out: 1, such as .*qml"):
        result = gd.read(root)
    assert list(result) == ["geometry", "month"] and result["month"].tolist() == [1, 2]


def test_read_accepts_partition_key_that_is_also_a_column(tmp_path):
    (tmp_path / "month=1").mkdir()
    write_dataset(tmp_path / "month=1", make_point_frame(month=[1]))
    assert gd.read(tmp_path)["month"].tolist() == [1]


def test_read_promotes_column_types_across_files(tmp_path):
    narrow = pd.DataFrame({"lon": [5], "lat": pd.array([50], "float32"), "note": [None]})
    wide = pd.DataFrame({"lon": [5.5], "lat": [50.123456789], "note": ["a"]})
    result = gd.read(write_dataset(tmp_path, narrow, wide))
    assert result.iloc[1, :3].tolist() == [5.5, 50.123456789, "a"]


@pytest.mark.parametrize(
    "incompatible_frame, message",
    [
        (make_point_frame(4269, a=[1]), "The CRS of .*part-1.parquet is NAD83"),
        (make_point_frame(None, a=[1]), "part-1.parquet is missing"),
        (make_point_frame(a=[1], speed=[2]), "part-1.parquet and .* only one has speed"),
        (make_point_frame(a=["one"]), "part-1.parquet has a different type .*Field a"),
    ],
)
def test_read_rejects_incompatible_file(tmp_path, incompatible_frame, message):
    with pytest.raises(gd.InputError, match=message):
        gd.read(write_dataset(tmp_path, make_point_frame(a=[1]), incompatible_frame))


def test_read_rejects_directory_without_parquet_files(tmp_path):
    with pytest.raises(gd.InputError, match="has no Parquet files"):
        gd.read(tmp_path)


def test_null_hive_partition_is_a_missing_group(tmp_path):
    for value in ("a", "__HIVE_DEFAULT_PARTITION__"):
        (directory := tmp_path / f"fleet={value}").mkdir()
        pd.DataFrame({"lon": [5.0], "lat": [50.0]}).to_parquet(directory / "0.parquet")
    assert gd.dbscan(tmp_path, "1 km", 1, by="fleet").labels.tolist() == [-1, 0]
