import json

import geopandas
import numpy as np
import pytest
from click.testing import CliRunner

import geodense as gd
from geodense.cli import main
from tests.distributed.datasets import (
    create_frame,
    generate_blobs,
    offset_lon_lat,
    read_dataset,
    write_dataset,
)
from tests.mobility.simulated_tracks import simulate_tracks

FRAME = create_frame(offset_lon_lat(5, 50, generate_blobs(1000)))
CLUSTER_COMMAND = "cluster in --eps 4km"


@pytest.fixture
def run_command(tmp_path, monkeypatch):
    write_dataset(FRAME, tmp_path / "in")
    monkeypatch.chdir(tmp_path)
    return lambda command_line: CliRunner().invoke(main, command_line.split())


def test_cluster_command_runs_on_local_scheduler(run_command, tmp_path):
    result = run_command(
        f"{CLUSTER_COMMAND} -o out/ --clusters places.gpkg --scheduler local --threads 2 --json"
    )
    summary, expected = (
        json.loads(result.stdout),
        json.loads(run_command(f"{CLUSTER_COMMAND} --json").stdout),
    )
    assert summary == {**expected, "outputs": ["out", "places.gpkg"]}
    np.testing.assert_array_equal(
        read_dataset(tmp_path / "out")["cluster"], gd.dbscan(FRAME, "4km").labels
    )
    assert len(geopandas.read_file("places.gpkg", layer="clusters")) == summary["clusters"]


def test_cluster_command_replaces_output_only_with_overwrite(run_command, client):
    command_line = f"{CLUSTER_COMMAND} -o out --scheduler {client.scheduler.address}"
    assert "Wrote out." in run_command(command_line).stdout
    assert "add --overwrite" in run_command(command_line).stderr
    assert run_command(f"{command_line} --overwrite").exit_code == 0


def test_density_command_matches_in_memory(run_command, client):
    command_line = "density in --bandwidth 3km --resolution 1km --json"
    summary = json.loads(
        run_command(f"{command_line} -o d.tif --scheduler {client.scheduler.address}").stdout
    )
    expected = json.loads(run_command(command_line).stdout)
    assert summary.pop("maximum") == pytest.approx(expected.pop("maximum"), rel=1e-5)
    assert summary == {**expected, "outputs": ["d.tif"]}
    assert gd.Raster.from_file("d.tif").total() == pytest.approx(1000, rel=1e-3)


@pytest.mark.parametrize(
    "command_line, message",
    [
        (CLUSTER_COMMAND, "requires -o DIRECTORY"),
        (f"{CLUSTER_COMMAND} -o out --speed sog", "--speed is not supported"),
        (f"{CLUSTER_COMMAND} -o out --plot map.png", "--plot is not supported"),
        (f"{CLUSTER_COMMAND} -o out --hull concave", "--hull concave is not supported"),
        ("cluster in -o out --method hdbscan", "--method hdbscan is not supported"),
        ("density in --bandwidth 1km --layer a", "--layer is not supported"),
        ("density in --adaptive", "--adaptive is not supported"),
        ("density in --kernel quartic", "--kernel is not supported"),
        ("stays in --time t", "requires -o DIRECTORY"),
        ("stays in --time t -o out --fixes f.csv", "--fixes is not supported"),
        ("stays in --time t -o out --bbox 0,0,1,1", "--bbox is not supported"),
    ],
)
def test_scheduler_rejects_in_memory_options(run_command, command_line, message):
    result = run_command(f"{command_line} --scheduler local")
    assert result.exit_code == 2 and message in result.stderr


def test_stays_command_matches_in_memory(run_command, client, tmp_path):
    write_dataset(simulate_tracks(120, track_count=3).fixes, tmp_path / "fixes")
    command_line = "stays fixes --time time --track track --keep-zeros --json"
    result = run_command(f"{command_line} -o out --scheduler {client.scheduler.address}")
    expected = json.loads(run_command(command_line).stdout)
    assert json.loads(result.stdout) == {**expected, "outputs": ["out"]}
    assert len(gd.read("out/trips")) == expected["trips"]
