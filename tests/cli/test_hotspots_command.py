import json
import shlex
from pathlib import Path

import geopandas
import numpy as np
import pandas as pd
import pytest
import shapely
from click.testing import CliRunner

from geodense.cli import main


@pytest.fixture(autouse=True)
def input_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    homes = rng.uniform((13, 52), (13.1, 52.1), (1000, 2))
    cases = np.vstack([homes[:200], rng.normal((13.03, 52.06), 0.003, (50, 2))])
    for name, xy in {"cases": cases, "controls": homes[200:]}.items():
        pd.DataFrame(xy, columns=["lon", "lat"]).assign(people=3).to_csv(f"{name}.csv", index=False)
    geopandas.GeoSeries([shapely.box(13, 52, 13.1, 52.1)], crs=4326).to_file("city.gpkg")


def run_hotspots(options):
    return CliRunner().invoke(main, shlex.split(f"hotspots --simulations 19 {options}"))


@pytest.mark.parametrize(
    ("options", "null"),
    [
        ("--within city.gpkg --plot map.png", "uniform"),
        ("--controls controls.csv --weights people --plot map.html", "random labeling"),
        ("--controls controls.csv --control-weights people --plot map.svg", "population"),
    ],
)
def test_hotspots_writes_regions_and_plot(options, null):
    result = run_hotspots(f"cases.csv --bandwidth 400m -o regions.gpkg --json {options}")
    summary, regions = json.loads(result.stdout), geopandas.read_file("regions.gpkg")
    assert summary["null"] == null and all(Path(path).exists() for path in summary["outputs"])
    assert [region["size"] for region in summary["regions"]] == regions["size"].tolist()
    assert regions.geometry[0].contains(shapely.Point(13.03, 52.06))


def test_hotspots_prints_result_and_assumed_window():
    assert "1 hot spot at p <= 0.05" in (text := run_hotspots("cases.csv").stdout)
    assert "convex hull" in text
    result = run_hotspots("controls.csv --within city.gpkg -o none.gpkg")
    assert "No hot spot" in result.stdout and geopandas.read_file("none.gpkg").empty


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--alpha 0.001", "--simulations 19"),
        ("--control-weights people", "--controls"),
        ("--controls controls.csv --control-weights age", "age"),
        ("--within city.gpkg -o city.gpkg --overwrite", "is the input"),
    ],
)
def test_hotspots_rejects_invalid_options(options, message):
    result = run_hotspots(f"cases.csv {options}")
    assert result.exit_code and message in result.stderr
