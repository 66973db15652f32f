import base64
import json
import re
import sqlite3
import zlib
from contextlib import closing

import pytest
from click.testing import CliRunner

import geodense as gd
from geodense.cli import wind
from geodense.plot.wind import plot_winds


@pytest.fixture
def run_wind(data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "cities.csv").write_text(
        "name,lon,lat,people,note\nHouma,-90.72,29.6,33,private\nLisbon,-9.14,38.72,545,\n"
        "Manila,120.98,14.6,1800,\nNowhere,,,1,\n"
    )
    tracks = str(data / "hurdat2-atlantic-2021-2022.txt.gz")
    return lambda options: CliRunner().invoke(
        wind.run_wind, [tracks, "cities.csv", *options.split()]
    )


def test_wind_writes_every_output(run_wind, tmp_path):
    result = run_wind(
        "--return-periods 1,2,10 -o w.gpkg --map w.tif --bounds -92 28 -89 31 --resolution 3km "
        "--plot w.png --exposure e.csv --weights people --json"
    )
    assert result.exit_code == 0, result.output
    assert "10 years is longer than the record of 2" in result.stderr
    winds, summary = gd.read("w.gpkg"), json.loads(result.stdout)
    assert winds["wind2"].notna().tolist() == [True, True, False, False]
    assert winds["wind10"].isna().all()
    assert (summary["map_period"], summary["uncovered"], summary["missing"]) == (2, 1, 1)
    assert summary["strongest"][0]["place"] == "Houma"
    assert gd.Raster.from_file("w.tif").sample(winds)[0] == pytest.approx(winds["wind2"][0], abs=2)
    assert gd.read("e.csv").set_index("name")["weight64"]["IDA"] == 33
    assert (tmp_path / "w.png").read_bytes().startswith(b"\x89PNG")
    assert (tmp_path / "w.qml").exists()
    with closing(sqlite3.connect("w.gpkg")) as connection:
        assert "wind2" in connection.execute("SELECT styleQML FROM layer_styles").fetchone()[0]


def test_web_map_names_the_period_and_seasons_and_omits_other_columns(run_wind, tmp_path):
    result = run_wind("--return-periods 1,2 --map-period 1 --resolution 100km --plot w.html")
    assert "1-year wind (95% interval)" in result.stdout
    blobs = re.findall(r'"(eA[\w+/=]+)"', (tmp_path / "w.html").read_text("utf-8"))
    page = b"".join(zlib.decompress(base64.b64decode(blob)) for blob in blobs).decode("latin-1")
    assert "1-year wind, 2021 to 2022" in page
    assert "Houma" in page
    assert "private" not in page


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("--return-periods 10,x", "whole numbers of years"),
        ("--return-periods 0", "--return-periods 0 must be"),
        ("--map-period 7", "add it to --return-periods"),
        ("--land-factor 2", "--land-factor 2"),
        ("--weights people", "add --exposure"),
        ("--basin NA", "add --map"),
        ("--basin WP --map w.tif", "do not cover --basin 'WP'"),
    ],
)
def test_invalid_option_is_named(run_wind, options, expected):
    result = run_wind(options)
    assert result.exit_code != 0
    assert expected in result.stderr


def test_figure_names_the_period_and_seasons_and_draws_coasts(data):
    with pytest.warns(gd.GeodenseWarning, match="longer than the record"):
        winds = gd.hurricane.estimate_winds(data / "ibtracs-1980-2024.csv.gz", [(121, 14.6)])
    ax = plot_winds(winds)
    assert ax.get_title("left") == "10-year wind, 1980 to 2024"
    assert ax.collections[0].get_paths()
    assert plot_winds(winds, column="wind10_hi").get_title("left").startswith("10-year wind, upper")
    with pytest.raises(gd.InputError, match="estimate_winds"):
        plot_winds(winds[["geometry"]])
