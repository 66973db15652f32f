import json
import shlex
from pathlib import Path

import geopandas
import numpy as np
import pandas as pd
import pytest
import shapely
from click.testing import CliRunner

import geodense as gd
from geodense.cli import main
from tests.brute_force import scatter_around


@pytest.fixture(autouse=True)
def fixes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    xy = np.vstack([scatter_around(rng, lon, 40.7, 200, 300) for lon in (-74, -73.97)])
    table = pd.DataFrame({"lon": xy[:, 0], "lat": xy[:, 1], "tons": 2})
    table.loc[600] = [None, None, 2]
    table["ship"] = table.index // 300
    table["time"] = pd.Timestamp("2024-05-01") + pd.to_timedelta(table.index, "min")
    table.to_csv("fixes.csv", index=False)


def run_density(options):
    return CliRunner().invoke(main, ["density", "fixes.csv", *shlex.split(options)])


def get_summary(options):
    result = run_density(f"{options} --json")
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def test_density_writes_every_output():
    summary = get_summary("--bandwidth 200m -o d.tif --contours c.gpkg --peaks p.gpkg --plot d.png")
    assert (summary["points"], summary["missing"], summary["bandwidth"]) == (600, 1, 200)
    assert summary["outputs"] == ["d.tif", "c.gpkg", "p.gpkg", "d.png"]
    raster = gd.Raster.from_file("d.tif")
    np.testing.assert_array_equal(raster.values, gd.kde("fixes.csv", "200 m").values)
    assert summary["maximum"] == raster.values.max()
    assert gd.read("c.gpkg")["share"].tolist() == [0.5, 0.95]
    assert sorted(gd.read("p.gpkg").geometry.x) == pytest.approx([-74, -73.97], abs=1e-3)
    assert Path("d.png").read_bytes().startswith(b"\x89PNG")


def test_density_reports_estimated_bandwidth():
    assert (
        f"bandwidth {gd.kde('fixes.csv').bandwidth} (estimated from the points)"
        in run_density("").stdout
    )


@pytest.mark.parametrize(
    "options",
    [
        " -74.1 40.6 -73.9 40.8",
        " -74.1,40.6,-73.9,40.8",
        "=-74.1,40.6,-73.9,40.8",
        " '-74.1 40.6 -73.9 40.8'",
    ],
)
def test_bounds_accept_spaces_or_commas(options):
    summary = get_summary(f"--bounds{options} --bandwidth 200m --resolution 100m")
    assert summary["bounds"] == pytest.approx([-74.1, 40.6, -73.9, 40.8], abs=2e-3)
    assert summary["resolution"] == pytest.approx(100)


def test_trim_reports_excluded_weight():
    with Path("fixes.csv").open("a") as file:
        file.write("0,0,3\n")
    summary = get_summary("--bounds trim --weights tons --bandwidth 200m")
    assert summary["trimmed_weight"] == 3
    assert "1 of 601 points" in summary["notes"][0]


def test_density_applies_like_scale_and_weights():
    first = get_summary("--bandwidth 150m -o first.tif")
    second = get_summary("--like first.tif --weights tons -o second.tif")
    assert (second["bounds"], second["bandwidth"]) == (first["bounds"], 150)
    assert gd.Raster.from_file("second.tif").total() == pytest.approx(1200, rel=1e-4)
    assert get_summary("--like first.tif --scale probability")["unit"] == "probability per km²"


def test_density_applies_levels_shares_and_top():
    get_summary("--bandwidth 200m --contours a.gpkg --levels 10,100 --peaks p.csv --top 1")
    get_summary("--bandwidth 200m --contours b.gpkg --shares 0.8")
    assert gd.read("a.gpkg")["level"].tolist() == [10, 100]
    assert gd.read("b.gpkg")["share"].tolist() == [0.8]
    assert len(pd.read_csv("p.csv")) == 1


def test_density_applies_the_study_area_kernel_and_groups():
    window = geopandas.GeoSeries([shapely.box(-74.002, 40.69, -73.95, 40.71)], crs=4326)
    window.to_file("city.gpkg")
    summary = get_summary(
        "--bandwidth 200m --within city.gpkg --edge diggle --kernel quartic --adaptive --by ship "
        "--resolution 20m -o d.tif --contours c.gpkg --explode --plot d.png --vmax 500 --cmap magma"
    )
    assert summary["outside"] > 0 and summary["points"] + summary["outside"] == 600
    assert (summary["kernel"], summary["edge"], summary["adaptive"]) == ("quartic", "diggle", True)
    totals = [raster.total() for raster in gd.RasterStack.from_file("d.tif").values()]
    assert totals == pytest.approx([300 - summary["outside"], 300], rel=2e-2)
    contours = gd.read("c.gpkg")
    assert set(contours["ship"]) == {0, 1} and set(contours.geom_type) == {"Polygon"}
    assert (
        "is the input" in run_density("--within city.gpkg --contours city.gpkg --overwrite").stderr
    )


def test_density_maps_the_risk_relative_to_controls():
    pd.read_csv("fixes.csv")[150:].to_csv("controls.csv", index=False)
    summary = get_summary(
        "--controls controls.csv --control-weights tons --bandwidth 200m -o r.tif --plot r.png"
    )
    expected = gd.estimate_relative_risk(
        "fixes.csv", "controls.csv", "200 m", control_weights="tons"
    )
    np.testing.assert_array_equal(gd.Raster.from_file("r.tif").values, expected.values)
    assert (summary["points"], summary["controls"]) == (600, 450)


def test_density_maps_hours():
    summary = get_summary("--time time --track ship --max-gap 5min --bandwidth 200m")
    assert (summary["unit"], summary["gap_h"]) == ("hours per km²", 0)
    assert [summary["duration_h"], summary["total"]] == pytest.approx([598 / 60] * 2, rel=1e-4)


def test_density_selects_a_bandwidth_with_explicit_auto_and_like():
    get_summary("--bandwidth 50m -o first.tif")
    assert (
        get_summary("--like first.tif --bandwidth auto")["bandwidth"]
        == gd.kde("fixes.csv").bandwidth
    )


def test_density_warns_about_swapped_bounds():
    assert "No point is near" in run_density("--bandwidth 200m --bounds 40 -75 41 -73").stderr


@pytest.mark.parametrize(
    "options, message",
    [
        ("--bandwidth 100m --resolution 1km", "coarser than the bandwidth"),
        ("--bounds 1 2 3", "four numbers"),
        ("--bounds tight", "W S E N|trim"),
        ("--levels 5", "need --contours"),
        ("--edge diggle", "need --within"),
        ("--track ship", "need --time"),
        ("--by ship --peaks p.gpkg", "--peaks is not supported with --by"),
        ("--controls fixes.csv --adaptive", "--adaptive is not supported with --controls"),
        ("--kernel quartic --scheduler local", "--kernel is not supported with --scheduler"),
        ("--within absent.gpkg", "absent.gpkg"),
        ("--contours c.gpkg --shares 95", "between 0 and 1"),
        ("--plot d.xyz", "d.xyz"),
        ("--like absent.tif", "absent.tif"),
        ("--weights depth", "depth"),
    ],
)
def test_density_rejects_invalid_options_without_writing(options, message):
    result = run_density(f"-o d.tif {options}")
    assert result.exit_code != 0
    assert message in result.stderr
    assert [path.name for path in Path().iterdir()] == ["fixes.csv"]


def test_density_preserves_existing_files():
    get_summary("--bandwidth 200m -o d.tif")
    initial_content = Path("d.tif").read_bytes()
    assert "--overwrite" in run_density("-o d.tif").stderr
    assert "is the input" in run_density("-o d.tif --like d.tif --overwrite").stderr
    assert Path("d.tif").read_bytes() == initial_content
