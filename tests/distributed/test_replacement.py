"""An output directory is replaced only if its manifest lists every file in it."""

import pandas as pd
import pytest

import geodense as gd
from geodense.distributed import dbscan
from geodense.io.manifest import MANIFEST_NAME

SOURCE = pd.DataFrame({"lon": [5, 5.0001, 6], "lat": [50.0, 50, 50]})


@pytest.fixture
def run_dbscan(client, tmp_path):
    SOURCE.to_parquet(tmp_path / "a.parquet")
    return lambda min_samples=2, **options: dbscan(
        tmp_path / "a.parquet",
        "1 km",
        min_samples,
        output=tmp_path / "out",
        client=client,
        **options,
    )


def read_tree(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def test_previous_result_is_replaced(run_dbscan, tmp_path):
    run_dbscan(1)
    run_dbscan(2)
    assert gd.read(tmp_path / "out")["kind"].tolist() == ["core", "core", "noise"]
    assert pd.read_parquet(tmp_path / "out")["cluster"].tolist() == [0, 0, -1]


@pytest.mark.parametrize("name", ["2023/a.parquet", "a.parquet"])
def test_users_saved_points_are_not_replaced(run_dbscan, tmp_path, name):
    run_dbscan()
    (tmp_path / "out/2023").mkdir()
    gd.dbscan(SOURCE, "1 m", 1).points().to_parquet(tmp_path / "out" / name)
    original = read_tree(tmp_path)
    with pytest.raises(gd.InputError, match=f"{name} is not from a previous result"):
        run_dbscan()
    assert read_tree(tmp_path) == original


def test_result_without_manifest_is_read_but_not_replaced(run_dbscan, tmp_path):
    run_dbscan()
    (tmp_path / "out" / MANIFEST_NAME).unlink()
    with pytest.raises(gd.InputError, match="not from a previous result"):
        run_dbscan(1)
    assert gd.read(tmp_path / "out")["cluster"].tolist() == [0, 0, -1]


def test_failed_clusters_file_leaves_previous_result(run_dbscan, tmp_path):
    run_dbscan()
    (tmp_path / "c.gpkg").write_text("not a GeoPackage")
    original = read_tree(tmp_path)
    with pytest.raises(gd.FileError):
        run_dbscan(1, clusters=tmp_path / "c.gpkg")
    assert read_tree(tmp_path) == original
