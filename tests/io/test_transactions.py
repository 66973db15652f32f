"""A call that fails, or is rejected, changes no file."""

import signal
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

import geodense as gd
from geodense import io
from geodense.cli import main
from geodense.io.vector import gdal_writing


@pytest.fixture
def result(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return gd.dbscan([[5, 50], [5.001, 50], [5, 50.001]], "1 km", 2, crs=4326)


def read_files():
    return {path.name: path.read_bytes() for path in Path().iterdir()}


@pytest.mark.parametrize(
    ("path", "clusters", "message"),
    [
        ("e.csv", "missing/e.gpkg", "does not exist"),
        ("e.csv", "corrupt.gpkg", "does not open as a GeoPackage"),
        ("e.csv", "./e.csv", "same file"),
        ("a.shp", "a.SHP", "same file"),
        ("b.shp", None, "b.prj"),
        ("e.csv", "b.SHP", "b.prj"),
        ("c.SHP", None, "c.shp"),
    ],
)
def test_failed_to_file_changes_nothing(result, path, clusters, message):
    for name in "e.csv", "b.prj", "c.shp", "corrupt.gpkg":
        Path(name).write_text("the user's own content")
    original = read_files()
    with pytest.raises(gd.GeodenseError, match=message):
        result.to_file(path, clusters=clusters)
    assert read_files() == original


@pytest.mark.parametrize(
    "options",
    ["-o a.shp --clusters a.SHP", "-o b.shp", "-o e.csv --clusters corrupt.gpkg --plot a.html"],
)
def test_failed_command_changes_nothing(result, options):
    result.to_file("input.parquet")
    for name in "e.csv", "b.prj", "corrupt.gpkg":
        Path(name).write_text("the user's own content")
    original = read_files()
    command = f"cluster input.parquet --eps 1km --min-samples 2 --overwrite {options}"
    outcome = CliRunner().invoke(main, command.split())
    assert outcome.exit_code and isinstance(outcome.exception, SystemExit)
    assert read_files() == original


@pytest.mark.filterwarnings("ignore::geodense.GeodenseWarning")
@pytest.mark.parametrize("failing_name", ["a.dbf", "a.shp", "b.geojson"])
def test_failed_rename_restores_previous_files(result, monkeypatch, failing_name):
    gd.write(result.points()[:1], "a.shp")
    Path("a.qix").write_text("an index of the previous Shapefile")
    original, replace, failures = read_files(), Path.replace, [PermissionError("in use")]

    def replace_or_fail(source, destination):
        if destination == Path(failing_name).resolve() and failures:
            raise failures.pop()
        return replace(source, destination)

    monkeypatch.setattr(Path, "replace", replace_or_fail)
    with pytest.raises(gd.FileError, match="in use"):
        result.to_file("a.shp", clusters="b.geojson")
    assert read_files() == original


@pytest.mark.parametrize("source", ["*.csv", "."])
def test_command_refuses_output_among_its_input_files(result, source):
    for name in "a.csv", "b.csv":
        result.to_file(name)
    original = read_files()
    command = f"cluster {source} --eps 1km -o b.csv --overwrite"
    assert "is the input" in CliRunner().invoke(main, command.split()).output
    assert read_files() == original


def test_outputs_with_one_stem_get_no_shared_style(result):
    result.to_file("a.parquet", clusters="a.geojson")
    assert sorted(read_files()) == ["a.geojson", "a.parquet"]


def test_transaction_publishes_at_its_end(result):
    with io.write_transaction("a.gpkg", None, "b.csv"):
        result.to_file("a.gpkg", clusters="b.csv")
        assert not Path("a.gpkg").exists()
    assert sorted(read_files()) == ["a.gpkg", "b.csv"]


@pytest.mark.parametrize("event_index", range(6))
@pytest.mark.usefixtures("default_sigint_handler")
def test_interrupt_in_gdal_callback_raises_keyboard_interrupt(result, monkeypatch, event_index):
    monkeypatch.setattr(gdal_writing, "_BATCH_ROWS", 1)
    events = []

    def interrupt_at_event(frame, event, _):
        if frame.f_code.co_name == "iter_batches" and event in ("call", "return"):
            events.append(event)
            if len(events) == event_index + 1:
                signal.raise_signal(signal.SIGINT)

    sys.setprofile(interrupt_at_event)
    try:
        with pytest.raises(KeyboardInterrupt):
            result.to_file("a.gpkg")
    finally:
        sys.setprofile(None)
    assert not read_files() and signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_raster_is_written_in_forked_child(tmp_path):
    script = """
import os, signal, numpy as np, rasterio
from geodense.io import geotiff
geotiff.get_thread_count = lambda: 2
arguments = np.ones((1200, 1200), "float32"), rasterio.Affine(2, 0, 0, 0, -2, 9), None
geotiff.write_raster("parent.tif", *arguments, unit="", tags={})
if not os.fork():
    signal.alarm(30)
    geotiff.write_raster("child.tif", *arguments, unit="", tags={})
    os._exit(0)
assert os.wait()[1] == 0
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    assert (tmp_path / "child.tif").read_bytes() == (tmp_path / "parent.tif").read_bytes()
