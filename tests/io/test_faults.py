"""A full disk, a killed process, a lock or a truncated input loses no data and raises an error."""

import gzip
import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager
from contextvars import ContextVar

import geopandas
import numpy as np
import pytest
import rasterio
import shapely

import geodense as gd
from geodense.geometry.crs import LON_LAT
from geodense.io import resolve_layer
from geodense.io.geotiff import write_raster

SUFFIXES = [".gpkg", ".parquet", ".csv", ".shp", ".zip", ".geojson", ".fgb", ".kml"]


def make_points(row_count):
    rng = np.random.default_rng(0)
    geometry = shapely.points(rng.random((row_count, 2)))
    return geopandas.GeoDataFrame(
        {"a": rng.random(row_count), "b": "x" * 20}, geometry=geometry, crs=4326
    )


def read_directory(directory):
    return {file.name: file.read_bytes() for file in directory.iterdir()}


@contextmanager
def limit_file_size(max_bytes):
    """Make writes beyond `max_bytes` fail, as they do on a full disk."""
    resource = pytest.importorskip("resource")
    original_limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (int(max_bytes), original_limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, original_limits)


def write_random_file(row_count, path):
    if path.suffix != ".tif":
        return gd.write(make_points(row_count), path)
    values = np.random.default_rng(0).random((row_count, 3))
    return write_raster(path, values, rasterio.Affine(1, 0, 5, 0, -1, 9), None, unit="", tags={})


@pytest.mark.parametrize("suffix", [*SUFFIXES, ".tif"])
def test_write_to_full_disk_preserves_existing_file(tmp_path, suffix):
    path = tmp_path / f"a{suffix}"
    write_random_file(2000, path)
    required_bytes = max(map(len, read_directory(tmp_path).values()))
    for file in tmp_path.iterdir():
        file.unlink()
    write_random_file(3, path)
    original = read_directory(tmp_path)
    for size in (0, *np.linspace(0.1, 0.98, 9) * required_bytes, required_bytes - 2):
        with pytest.raises(gd.FileError, match="was not written"), limit_file_size(size):
            write_random_file(2000, path)
        assert read_directory(tmp_path) == original


def test_write_killed_midway_preserves_existing_file(tmp_path):
    path = tmp_path / "a.gpkg"
    gd.write(make_points(3), path)
    original = path.read_bytes()
    script = f"""
import os, geodense, geodense.io.vector.geopackage as geopackage
geopackage._set_styles = lambda *_: os._exit(9)
geodense.write([[1, 2]], {str(path)!r})
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 9
    assert path.read_bytes() == original
    gd.write(make_points(5), path)
    assert len(gd.read(path)) == 5


@pytest.mark.parametrize(
    "lock_statement", ["BEGIN IMMEDIATE", "BEGIN EXCLUSIVE", "PRAGMA journal_mode=WAL"]
)
def test_write_rejects_locked_geopackage(tmp_path, lock_statement):
    path = tmp_path / "a.gpkg"
    gd.write(make_points(3), path)
    with closing(sqlite3.connect(path, isolation_level=None)) as connection:
        connection.execute(lock_statement)
        connection.execute("SELECT count(*) FROM a").fetchall()
        with pytest.raises(gd.FileError, match="locked"):
            gd.write(make_points(5), path)
    assert len(gd.read(path)) == 3
    gd.write(make_points(5), path)
    assert len(gd.read(path)) == 5


def test_write_preserves_existing_file_that_is_not_geopackage(tmp_path):
    (tmp_path / "a.gpkg").write_text("my notes")
    with pytest.raises(gd.FileError, match="does not open as a GeoPackage"):
        gd.write(make_points(3), tmp_path / "a.gpkg")
    assert read_directory(tmp_path) == {"a.gpkg": b"my notes"}


@pytest.mark.parametrize("fraction", [0.02, 0.3, 0.7, 0.97])
@pytest.mark.parametrize("suffix", [*(s for s in SUFFIXES if s != ".csv"), ".dbf", ".shx", ".xlsx"])
def test_read_rejects_truncated_file(tmp_path, suffix, fraction):
    path = tmp_path / ("a.shp" if suffix in (".dbf", ".shx") else f"a{suffix}")
    if suffix == ".xlsx":
        make_points(50).to_excel(path)
    else:
        gd.write(make_points(500), path)
    content = path.with_suffix(suffix).read_bytes()
    path.with_suffix(suffix).write_bytes(content[: int(fraction * len(content))])
    with pytest.raises(gd.FileError, match="truncated"):
        gd.read(path)


def test_read_rejects_truncated_gzip_and_gpx(tmp_path):
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(b"lon,lat\n1,2\n")[:-9])
    fixes = '<trkpt lat="1" lon="2"></trkpt>' * 5000
    (tmp_path / "a.gpx").write_text(f'<?xml version="1.0"?><gpx version="1.1"><trk><trkseg>{fixes}')
    for path in tmp_path.iterdir():
        with pytest.raises(gd.FileError, match="truncated"):
            gd.read(path)


def test_read_and_write_reject_invalid_paths(tmp_path):
    with pytest.raises(gd.FileError, match="does not exist"):
        gd.read(tmp_path / "a.csv")
    with pytest.raises(gd.FileError, match="create it first"):
        gd.write(make_points(1), tmp_path / "no" / "a.csv")
    with pytest.raises(gd.InputError, match="unknown suffix"):
        gd.write(make_points(1), tmp_path / "a.gpx")
    (tmp_path / "a.doc").write_text("x")
    with pytest.raises(gd.InputError, match="unknown suffix"):
        gd.read(tmp_path / "a.doc")


def test_write_preserves_symlink_and_permissions(tmp_path):
    target, link = tmp_path / "target.csv", tmp_path / "link.csv"
    target.touch(0o600)
    link.symlink_to(target)
    gd.write(make_points(2), link)
    assert (link.is_symlink(), target.stat().st_mode & 0o777, len(gd.read(target))) == (
        True,
        0o600,
        2,
    )


@pytest.mark.parametrize("name", ["~draft.csv", "file:a.gpkg", "file:a.parquet"])
def test_file_names_are_not_parsed_as_home_directory_or_url(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for _ in range(2):
        gd.dbscan([[5, 50]], "1 km", crs=4326).to_file(name)
    assert gd.read(name)["cluster"].tolist() == [-1]


def test_style_sidecar_is_removed_if_another_layer_has_same_stem(tmp_path):
    result = gd.dbscan([[5, 50]], "1 km", 1, crs=4326)
    result.to_file(tmp_path / "a.parquet")
    assert (tmp_path / "a.qml").exists()
    result.to_file(tmp_path / "a.parquet", clusters=tmp_path / "a.geojson")
    assert not (tmp_path / "a.qml").exists()


@pytest.mark.parametrize("name", ["a.gpkg", "a.shp", "a.geojson"])
def test_write_propagates_keyboard_interrupt_from_gdal(name, tmp_path, monkeypatch):
    def raise_interrupt(completed, total):
        progress_calls.append((completed, total))
        raise KeyboardInterrupt

    layer, progress_calls = resolve_layer([[5, 50]] * 3).with_crs(LON_LAT).to_table(), []
    monkeypatch.setattr("geodense.io.vector.gdal_writing._BATCH_ROWS", 1)
    monkeypatch.setattr(
        "geodense.io.vector.gdal_writing.progress_callback",
        ContextVar("progress", default=raise_interrupt),
    )
    with pytest.raises(KeyboardInterrupt):
        gd.write(layer, tmp_path / name)
    assert (progress_calls, list(tmp_path.iterdir())) == ([(1, 3)], [])
