"""Input formats, output files, and the protection of existing files."""

import json

import geopandas
import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
import shapely
from geopandas.testing import assert_geodataframe_equal

import geodense as gd
from tests.distributed.datasets import (
    create_frame,
    generate_blobs,
    offset_lon_lat,
    read_dataset,
    write_dataset,
)

XY = offset_lon_lat(5, 50, generate_blobs(1200))


@pytest.fixture
def run_dbscan(client, tmp_path):
    def run_with_defaults(source=tmp_path / "in", output=tmp_path / "out", **options):
        options = {"client": client, "tile_points": 300, **options}
        return gd.distributed.dbscan(source, "4 km", 6, output=output, **options)

    return run_with_defaults


def list_outputs(directory):
    names = list_names(directory)
    names.remove("_geodense_manifest.json")
    return names


def list_names(directory):
    return sorted(path.name for path in directory.iterdir())


def test_output_preserves_file_names_rows_index_and_columns(run_dbscan, tmp_path):
    frame = create_frame(
        XY,
        code=[f"{i:05}" for i in range(1200)],
        count=pd.array([None, *range(1199)], "Int64"),
        timestamp=pd.date_range("2020-01-01", periods=1200, freq="min", tz="Europe/Paris"),
        flag=pd.Categorical(["NL", "BE"] * 600),
    ).set_axis(pd.Index(np.arange(1200)[::-1] ** 2, name="fix"))
    write_dataset(frame, tmp_path / "in", file_count=3, row_group_size=70)
    frame[:0].to_parquet(tmp_path / "in" / "part-00a.parquet")
    assert "clusters in 1,200 rows" in repr(run_dbscan())
    assert list_names(tmp_path) == ["in", "out"] and list_outputs(tmp_path / "out") == list_names(
        tmp_path / "in"
    )
    for path in (tmp_path / "in").iterdir():
        actual = geopandas.read_parquet(tmp_path / "out" / path.name)
        expected_frame = geopandas.read_parquet(path)
        assert list(actual) == [*expected_frame, "cluster", "kind"]
        assert_geodataframe_equal(actual[list(expected_frame)], expected_frame)


def test_dbscan_handles_empty_files_between_large_files(run_dbscan, tmp_path):
    directory = tmp_path / "in"
    directory.mkdir()
    for start in range(0, 1200, 200):
        for name, count in (("a", 0), ("b", 200)):
            create_frame(XY[start:][:count]).to_parquet(directory / f"{start:04}{name}.parquet")
    run_dbscan(tile_points=150)
    assert list_outputs(tmp_path / "out") == list_names(directory)
    expected = gd.dbscan(create_frame(XY), "4 km", 6).labels
    np.testing.assert_array_equal(read_dataset(tmp_path / "out")["cluster"], expected)


@pytest.mark.parametrize(
    "columns, options",
    [
        ({"LON": XY[:, 0], "LAT": XY[:, 1]}, {}),
        ({"a": XY[:, 0], "b": XY[:, 1]}, {"x": "a", "y": "b", "crs": 4326}),
        ({"location": shapely.to_wkt(shapely.points(XY), rounding_precision=-1)}, {"crs": 4326}),
    ],
)
def test_dbscan_reads_parquet_without_geo_metadata(run_dbscan, tmp_path, columns, options):
    write_dataset(pd.DataFrame(columns), tmp_path / "in")
    run_dbscan(**options)
    actual = read_dataset(tmp_path / "out")
    assert actual.crs == 4326
    np.testing.assert_array_equal(actual["cluster"], gd.dbscan(create_frame(XY), "4 km", 6).labels)


def test_dbscan_preserves_subdirectories_and_skips_hidden_files(run_dbscan, tmp_path):
    write_dataset(create_frame(XY[:600]), tmp_path / "in" / "month=1", geometry_encoding="geoarrow")
    (tmp_path / "in" / "month=2").symlink_to(
        write_dataset(create_frame(XY[600:]), tmp_path / "elsewhere")
    )
    write_dataset(create_frame(XY), tmp_path / "in" / "_temporary")
    (tmp_path / "in" / "_SUCCESS").touch()
    (tmp_path / "in" / "extra.csv").touch()
    with pytest.warns(gd.GeodenseWarning, match="left out: 1, such as .*extra.csv"):
        run_dbscan()
    assert list_outputs(tmp_path / "out") == ["month=1", "month=2"]
    expected = gd.dbscan(create_frame(XY), "4 km", 6).labels
    np.testing.assert_array_equal(read_dataset(tmp_path / "out")["cluster"], expected)


def test_output_declares_geometry_types_of_later_batches(run_dbscan, tmp_path):
    frame = create_frame(XY)
    frame.loc[1000:, "geometry"] = frame.geometry[1000:].force_3d(7)
    frame.to_parquet(tmp_path / "all.parquet")
    run_dbscan(tmp_path / "all.parquet")
    geo_metadata = json.loads(pq.read_schema(tmp_path / "out" / "all.parquet").metadata[b"geo"])
    assert geo_metadata["columns"]["geometry"]["geometry_types"] == ["Point", "Point Z"]
    assert read_dataset(tmp_path / "out").has_z.sum() == 200


def test_output_renames_existing_cluster_column(run_dbscan, tmp_path):
    write_dataset(create_frame(XY, Cluster="old"), tmp_path / "in")
    with pytest.warns(gd.GeodenseWarning, match="'Cluster' is kept as"):
        run_dbscan()
    assert (read_dataset(tmp_path / "out").iloc[:, 0] == "old").all()


@pytest.mark.parametrize(
    "corrupt_frame, message",
    [
        (lambda frame: frame.to_crs(3857), "The CRS of .*z.parquet is WGS 84 / Pseudo"),
        (lambda frame: frame.set_crs(None, allow_override=True), "z.parquet is missing"),
        (lambda frame: frame.assign(speed=1), "z.parquet and .* only one has speed"),
        (lambda frame: frame.assign(w=-1.0), "z.parquet: Row 0 has the weight"),
        (lambda frame: frame.set_geometry(frame.translate(0, 60)), "z.parquet: Row 0 .* beyond 90"),
    ],
)
def test_dbscan_rejects_incompatible_or_invalid_file(run_dbscan, tmp_path, corrupt_frame, message):
    frame = create_frame(XY, w=1.0)
    corrupt_frame(frame[:10]).to_parquet(write_dataset(frame, tmp_path / "in") / "z.parquet")
    with pytest.raises(gd.InputError, match=message):
        run_dbscan(weights="w")
    assert list_names(tmp_path) == ["in"]


def test_input_error_reports_row_index_in_its_file(run_dbscan, tmp_path):
    frame = create_frame(XY, w=1.0)
    directory = write_dataset(frame, tmp_path / "in")
    frame.loc[1000, "w"] = -1  # in the fourth batch of its file
    frame.to_parquet(directory / "z.parquet")
    with pytest.raises(gd.InputError, match=r"z\.parquet: Row 1000 has the weight") as error:
        run_dbscan(weights="w")
    assert (error.value.row, error.value.parameter) == (1000, "weights")


def test_dbscan_rejects_unreadable_input(run_dbscan, tmp_path):
    with pytest.raises(gd.FileError, match="does not exist"):
        run_dbscan()
    (tmp_path / "in").mkdir()
    with pytest.raises(gd.InputError, match="has no Parquet files"):
        run_dbscan()
    last_file = write_dataset(create_frame(XY), tmp_path / "in" / "day") / "part-03.parquet"
    last_file.write_bytes(last_file.read_bytes()[:-100])
    with pytest.raises(gd.FileError, match=r"part-03\.parquet cannot be read"):
        run_dbscan()
    with pytest.raises(gd.InputError, match="give the path"):
        run_dbscan(create_frame(XY))


def test_write_failure_preserves_previous_result(run_dbscan, tmp_path):
    directory = write_dataset(create_frame(XY), tmp_path / "in")
    run_dbscan()
    previous_files = {path: path.read_bytes() for path in (tmp_path / "out").iterdir()}

    def truncate_input(step):
        if step == "Writing":
            create_frame(XY[:5]).to_parquet(directory / "part-03.parquet")

    with pytest.raises(gd.FileError, match="changed while it was being read"):
        run_dbscan(border="noise", on_step=truncate_input)
    assert list_names(tmp_path) == ["in", "out"]
    assert {path: path.read_bytes() for path in (tmp_path / "out").iterdir()} == previous_files

    (directory / "part-03.parquet").unlink()
    run_dbscan()
    assert list_outputs(tmp_path / "out") == list_names(directory)


@pytest.mark.parametrize(
    "paths, message",
    [
        ({"output": "in"}, "overlaps the input"),
        ({"output": "in/out"}, "overlaps the input"),
        ({"output": "."}, "overlaps the input"),
        ({"output": "other"}, "not from a previous result"),
        ({"output": "other/part-00.parquet"}, "names a file"),
        ({"output": "out.gpkg"}, "names a file"),
        ({"output": "nowhere/out"}, "create it first"),
        ({"clusters": "in/part-00.parquet"}, "outside the input and output directories"),
        ({"clusters": "out/clusters.gpkg"}, "outside the input and output directories"),
    ],
)
def test_dbscan_rejects_unsafe_output_paths(run_dbscan, tmp_path, paths, message):
    for name in ("in", "other"):
        write_dataset(create_frame(XY), tmp_path / name)
    initial_paths = sorted(tmp_path.rglob("*"))
    with pytest.raises(gd.GeodenseError, match=message):
        run_dbscan(**{name: tmp_path / path for name, path in paths.items()})
    assert sorted(tmp_path.rglob("*")) == initial_paths
