import json

import numpy as np
import pytest
from click.testing import CliRunner

import geodense as gd
from geodense.cli import main


@pytest.fixture
def run_risk(data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "cities.csv").write_text(
        "name,lon,lat\nHouma,-90.72,29.6\nLisbon,-9.14,38.72\nManila,120.98,14.6\nNowhere,,\n"
    )
    tracks = str(data / "hurdat2-atlantic-2021-2022.txt.gz")
    return lambda options: CliRunner().invoke(
        main, ["risk", tracks, "cities.csv", *options.split()]
    )


def test_risk_error_names_columns_option(data, tmp_path):
    (tmp_path / "fixes.csv").write_text("storm,lon,lat,wind\n1,-60,25,90\n")
    cities_path = data / "ne_10m_populated_places_simple.zip"
    result = CliRunner().invoke(main, ["risk", str(tmp_path / "fixes.csv"), str(cities_path)])
    assert "Name it with --columns time=NAME." in result.stderr


def test_risk_writes_every_output(run_risk, tmp_path):
    result = run_risk("-o risk.gpkg --map m.tif --resolution 50km --strikes s.csv --plot risk.png")
    assert result.exit_code == 0, result.output
    assert gd.read("risk.gpkg")["storms"].fillna(-1).tolist() == [1, 0, -1, -1]
    strike_table = gd.read("s.csv")
    assert strike_table[["place", "place_name", "name"]].to_numpy().tolist() == [
        [0, "Houma", "IDA"]
    ]
    period = gd.Raster.from_file("m.tif").sample(np.array([[-90.72, 29.6]]))
    assert period[0] == pytest.approx(gd.read("risk.gpkg")["smooth_yr"][0], rel=0.05)
    assert (tmp_path / "risk.png").read_bytes().startswith(b"\x89PNG")


def test_risk_figure_title_has_criterion_and_seasons(run_risk, tmp_path):
    assert run_risk("--plot a.svg --bounds -95 25 -85 35 --resolution 50km").exit_code == 0
    figure = (tmp_path / "a.svg").read_text()
    assert "64 kt or more within 50 nmi" in figure
    assert "2021 to 2022, smoothed over 100 km" in figure


def test_risk_writes_web_map(run_risk, tmp_path):
    assert run_risk("--plot a.html --basin NA --resolution 50km").exit_code == 0
    assert "L.map(" in (tmp_path / "a.html").read_text()


def test_risk_prints_report(run_risk):
    result = run_risk("")
    assert "North Atlantic: 2021 to 2022, 2 seasons" in result.stdout
    assert "1 struck, 1 never struck, 1 not covered, 1 without a location" in result.stdout
    assert "Houma" in result.stdout and "not a forecast" in result.stdout
    assert "too short to rank" in result.stderr and "West Pacific" in result.stderr


def test_risk_prints_json_summary(run_risk):
    summary = json.loads(run_risk("--json --seasons 2021 --min-wind 100mph --radius 80km").stdout)
    assert (summary["storms"], summary["radius_m"]) == (21, 80_000)
    assert summary["most_struck"][0]["return_yr"] == 1
    assert len(summary["notes"]) == 3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--radius 50", "Write the unit"),
        ("--seasons recent", "1950-2020"),
        ("--seasons 1950-1960", "2021 to 2022"),
        ("--columns wind", "wind=VMAX"),
        ("--basin NA", "add --map"),
        ("--land land.shp", "add --plot"),
        ("-o risk.gpkg --map m.tif --basin WP", "do not cover"),
        ("-o risk.gpkg --map m.png", "m.png"),
        ("-o cities.csv --overwrite", "is the input"),
    ],
)
def test_risk_with_invalid_options_writes_nothing(run_risk, tmp_path, options, message):
    result = run_risk(options)
    assert result.exit_code != 0 and message in result.stderr
    assert [file.name for file in tmp_path.iterdir()] == ["cities.csv"]
