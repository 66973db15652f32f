import contextlib
import json
import os
import subprocess
import sys

import geopandas
import pytest
import shapely
from click.testing import CliRunner

import geodense as gd
from geodense.cli import main

INPUT_CSV = "id,lon,lat\n007,5,50\n008,5.05,50\n009,,\n010,12,50\n"


def run_cluster(*arguments):
    return CliRunner().invoke(main, ["cluster", *map(str, arguments)], catch_exceptions=False)


@pytest.fixture
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in.csv").write_text(INPUT_CSV)
    return tmp_path


def test_cluster_writes_points_and_hulls_to_geopackage(ships, working_directory):
    result = run_cluster(ships, "--eps", "100m", "--min-samples", 30, "-o", "harbor.gpkg", "--json")
    summary = json.loads(result.stdout)
    assert [summary[key] for key in ("clusters", "core", "noise")] == [141, 148_471, 16_592]
    points, hulls = (gd.read("harbor.gpkg", layer=name) for name in ("points", "clusters"))
    assert points.vessel.tolist() == gd.read(ships).vessel.tolist()
    assert hulls["size"].tolist() == points.cluster.value_counts().drop(-1).sort_index().tolist()


def test_cluster_with_max_speed_writes_visit_columns(ships, working_directory):
    stop_options = "--time", "time", "--track", "vessel", "--max-speed", "0.5kt"
    result = run_cluster(
        ships, "--eps", "100m", "--min-samples", 30, *stop_options, "--clusters", "places.geojson"
    )
    assert "moving" in result.stdout
    assert {"start", "visits", "vehicles", "dwell_h"} < set(gd.read("places.geojson"))


def test_cluster_writes_every_input_row(working_directory):
    outputs = "-o", "out.csv", "--clusters", "hulls.gpkg", "--plot", "map.png"
    result = run_cluster("in.csv", "--eps", "10km", "--min-samples", 2, "--threads", 1, *outputs)
    assert "1 cluster in 4 rows" in result.stdout
    assert "missing" in result.stdout
    actual = gd.read("out.csv")
    assert actual.id.tolist() == ["007", "008", "009", "010"]
    assert actual.kind.tolist() == ["core", "core", "missing", "noise"]
    assert len(gd.read("hulls.gpkg")) == 1
    assert (working_directory / "map.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("method", ["hdbscan", "denclue"])
def test_cluster_method_matches_library(ships, working_directory, method):
    sample = gd.read(ships)[::40]
    gd.write(sample, "sample.parquet")
    run_cluster("sample.parquet", "--method", method, "-o", "out.parquet")
    assert gd.read("out.parquet").cluster.tolist() == getattr(gd, method)(sample).labels.tolist()


@pytest.mark.parametrize(
    ("eps", "advice"), [("1m", "All points are noise"), ("900km", "One cluster holds 100%")]
)
def test_cluster_prints_advice_for_degenerate_result(working_directory, eps, advice):
    assert advice in run_cluster("in.csv", "--eps", eps, "--min-samples", 2).stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("in.csv", "Give --eps"),
        ("in.csv --eps 0.01", "'0.01 km'"),
        ("in.csv --eps wide", "'wide'"),
        ("in.csv --eps 1km -o out.xyz", ".gpkg"),
        ("in.csv --eps 1km --plot out.gif", ".png"),
        ("in.csv --eps 1km -o in.csv --overwrite", "is the input"),
        ("in.csv --eps 1km -o lines.gpkg", "--overwrite"),
        ("in.csv --eps 1km -o a.gpkg --clusters a.gpkg", "two outputs"),
        ("in.csv --eps 1km -o no/a.gpkg", "does not exist"),
        ("in.csv --eps 1km --weights mass", "mass"),
        ("in.csv --eps 1km --threads 0", "--threads 0 must"),
        ("in.csv --eps 1km --time-eps 1h", "--time-eps needs --time:"),
        ("in.csv --eps 1km --x lon", "with --x and --y;"),
        ("in.csv --eps 1km --by eps=1", "no column 'eps=1'"),
        ("eps=1.csv --eps 1km", "eps=1.csv does not exist"),
        ("in.csv --eps 1km --method hdbscan", "--eps does not apply"),
        ("absent.csv --eps 1km", "absent.csv"),
        ("lines.gpkg --method hdbscan", "LineString"),
    ],
)
def test_cluster_rejects_invalid_arguments_without_writing(working_directory, arguments, message):
    geopandas.GeoSeries([shapely.LineString([(0, 0), (1, 1)])], crs=4326).to_file("lines.gpkg")
    initial_content = {path: path.read_bytes() for path in working_directory.iterdir()}
    result = run_cluster(*arguments.split())
    assert result.exit_code != 0
    assert message in result.stderr
    assert {path: path.read_bytes() for path in working_directory.iterdir()} == initial_content


@pytest.mark.parametrize("command", [[], ["cluster"], ["density"], ["eps"], ["risk"]])
def test_help_imports_no_heavy_library(command):
    script = (
        "import sys; from geodense.cli import main; main(standalone_mode=False);"
        "assert not {'numpy', 'pandas', 'numba', 'rich'} & set(sys.modules)"
    )
    assert b"Usage" in subprocess.check_output([sys.executable, "-c", script, *command, "--help"])


def test_cluster_rejects_input_shapefile_with_uppercase_suffix_as_output(working_directory):
    gd.write(gd.read("in.csv"), "a.shp")
    initial_content = (working_directory / "a.dbf").read_bytes()
    assert "is the input" in run_cluster("a.shp", "--eps", "1km", "-o", "a.SHP").stderr
    assert (working_directory / "a.dbf").read_bytes() == initial_content


def test_cluster_shows_steps_on_terminal(working_directory):
    parent_fd, child_fd = pytest.importorskip("pty").openpty()
    command = [sys.executable, "-m", "geodense", "cluster", "in.csv", "--eps", "1km", "-o", "a.csv"]
    captured = b""
    with subprocess.Popen(command, stderr=child_fd, env={**os.environ, "TERM": "xterm"}):
        os.close(child_fd)
        with contextlib.suppress(OSError), os.fdopen(parent_fd, "rb", buffering=0) as stream:
            for chunk in iter(lambda: stream.read(4096), b""):
                captured += chunk
    assert all(step in captured for step in (b"Reading", b"Clustering", b"Writing"))


@pytest.mark.parametrize("option", ["--by", "--track"])
def test_cluster_rejects_second_group_column(working_directory, option):
    result = run_cluster("in.csv", "--eps", "1km", option, "id", option, "lat")
    assert result.exit_code == 2
    assert "one column, not id and lat" in result.stderr


def test_geoparquet_to_geoparquet_imports_no_unused_library(tmp_path):
    source, output = tmp_path / "in.parquet", tmp_path / "out.parquet"
    geopandas.GeoDataFrame(geometry=shapely.points([[5, 50], [5, 50]]), crs=4326).to_parquet(source)
    script = (
        "import sys; from geodense.cli import main; main(standalone_mode=False);"
        "assert not {'pandas', 'pyproj.sync', 'loky.process_executor'} & set(sys.modules);"
        "import loky; assert loky.ProcessPoolExecutor.__name__ == 'ProcessPoolExecutor'"
    )
    arguments = "cluster", source, "--eps", "1m", "--min-samples", "2", "-o", output
    subprocess.run([sys.executable, "-c", script, *arguments], check=True)
    assert gd.read(output)["kind"].tolist() == ["core", "core"]


@pytest.mark.parametrize(
    ("arguments", "expected_status"),
    [(["--help"], 0), (["absent.csv", "--eps", "1m"], 1), (["--unknown"], 2)],
)
def test_entry_point_preserves_exit_status_and_exit_handlers(arguments, expected_status):
    script = (
        "import atexit, geodense.__main__ as entry\n"
        "try: entry.run_cli()\n"
        "finally: atexit.register(print, 'handler ran', end='')"
    )
    command = [sys.executable, "-c", script, "cluster", *arguments]
    environment = os.environ | {"PYTHONUNBUFFERED": ""}
    process = subprocess.run(command, capture_output=True, text=True, env=environment, check=False)
    assert process.returncode == expected_status
    assert process.stdout.endswith("handler ran")
