import json
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from geodense.cli import main
from tests.brute_force.point_sets import generate_point_set


@pytest.fixture(autouse=True)
def fixes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = pd.DataFrame(generate_point_set("date line")[0], columns=["lon", "lat"])
    table.to_csv("fixes.csv", index=False)
    return table


def run_command(*arguments):
    return CliRunner().invoke(main, arguments, catch_exceptions=False)


def assert_printed_command_matches_suggestion(*arguments):
    best = json.loads(run_command("eps", "--json", *arguments).stdout)["suggested"]
    program, *suggested_arguments = shlex.split(
        run_command("eps", *arguments).stdout.splitlines()[-1]
    )
    summary = json.loads(run_command(*suggested_arguments, "--json").stdout)
    assert program == "geodense"
    assert summary["clusters"] == best["clusters"] > 1
    assert summary.get("noise", 0) / summary["rows"] == best["noise"]
    assert Path(suggested_arguments[-1]).exists()


@pytest.mark.parametrize("name", ["fixes.csv", "-my 'ships' $HOME & `x` *.csv"])
def test_eps_prints_shell_quoted_cluster_command(name):
    Path("fixes.csv").rename(name)
    assert_printed_command_matches_suggestion("--", name)


def test_printed_command_includes_read_options(fixes):
    fixes.set_axis(["é; $1", "-n"], axis=1).to_csv("special.csv", index=False, encoding="cp1252")
    read_options = "--x", "é; $1", "--y", "-n", "--crs", "EPSG:4326", "--encoding", "cp1252"
    assert_printed_command_matches_suggestion("special.csv", *read_options)


@pytest.mark.parametrize("options", [("--metric", "projected"), ("--crs", "EPSG:2263")])
def test_printed_command_uses_unit_of_metric(options):
    xy = generate_point_set("blobs")[0] + [1e6, 2e5]
    pd.DataFrame(xy, columns=["x", "y"]).to_csv("plane.csv", index=False)
    assert_printed_command_matches_suggestion("plane.csv", *options)


def test_eps_evaluates_explicit_parameters():
    options = "--eps", "50m", "--eps", "0.1km", "--min-samples", "7", "--noise", "0.02"
    summary = json.loads(run_command("eps", "fixes.csv", *options, "--json").stdout)
    assert [row["eps"] for row in summary["sweep"]] == [50, 100, summary["suggested"]["eps"]]
    assert summary["suggested"]["min_samples"] == 7
    assert summary["suggested"]["noise"] <= 0.02


def test_mean_option_lowers_knee():
    kth_output, mean_output = (
        run_command("eps", "fixes.csv", "--json", *flag).stdout for flag in ([], ["--mean"])
    )
    assert json.loads(mean_output)["knees"][0]["eps"] < json.loads(kth_output)["knees"][0]["eps"]


def test_eps_writes_table_and_figure():
    stdout = run_command(
        "eps", "fixes.csv", "-o", "sweep.csv", "--plot", "eps.png", "--json"
    ).stdout
    actual = pd.read_csv("sweep.csv")
    pd.testing.assert_frame_equal(actual, pd.DataFrame(json.loads(stdout)["sweep"]))
    assert Path("eps.png").read_bytes().startswith(b"\x89PNG")
    assert "--overwrite" in run_command("eps", "fixes.csv", "-o", "sweep.csv").stderr


def test_eps_counts_rows_without_location(fixes):
    fixes.loc[:2, "lat"] = None
    fixes.to_csv("fixes.csv", index=False)
    assert (
        "237 points, haversine; 3 more without a location" in run_command("eps", "fixes.csv").stdout
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["-o", "fixes.csv", "--overwrite"], "is the input"),
        (["-o", "sweep.gpkg"], "end the name in .csv"),
        (["--plot", "eps.html"], "use .png"),
        (["--plot", "eps.txt"], "Cannot draw"),
        (["--noise", "5"], "0.05 for 5%"),
        (["--eps", "0.001"], "Write the unit"),
        (["--min-samples", "999"], "--min-samples 999 is more than the 240"),
    ],
)
def test_eps_rejects_invalid_options_without_writing(options, message):
    result = run_command("eps", "fixes.csv", *options)
    assert result.exit_code == 1
    assert message in result.stderr
    assert [path.name for path in Path().iterdir()] == ["fixes.csv"]


def test_printed_command_includes_groups_and_weights(fixes):
    fixes.assign(kind=fixes.index % 2, mass=fixes.index % 3 + 0.5).to_csv("fixes.csv", index=False)
    assert_printed_command_matches_suggestion("fixes.csv", "--by", "kind", "--weights", "mass")


def test_printed_command_includes_track_options(fixes):
    times = pd.date_range("2024-06-03", periods=len(fixes), freq="min")
    columns = {"day": times.strftime("%d/%m/%Y"), "clock": times.strftime("%H:%M")}
    fixes.assign(**columns, ship=1, sog=fixes.index % 4).to_csv("fixes.csv", index=False)
    options = "--time day --time clock --date-order dmy --track ship --max-speed 2.5kt --speed sog"
    stdout = run_command("eps", "fixes.csv", *options.split(), "--speed-unit", "kt").stdout
    assert "180 points, haversine; 60 more are moving" in stdout
    summary = json.loads(run_command(*shlex.split(stdout.splitlines()[-1])[1:], "--json").stdout)
    assert summary["moving"] == 60
    assert f"for {summary['clusters']} clusters" in stdout


def test_eps_prints_no_command_for_uniform_points():
    xy = np.random.default_rng(0).random((2000, 2))
    pd.DataFrame(xy, columns=["lon", "lat"]).to_csv("fixes.csv", index=False)
    stdout = run_command("eps", "fixes.csv", "--plot", "eps.png").stdout
    assert "show no clustering" in stdout
    assert "geodense cluster" not in stdout
    summary = json.loads(run_command("eps", "fixes.csv", "--json").stdout)
    assert (summary["clustered"], summary["suggested"], summary["command"]) == (False, None, None)


def test_printed_command_keeps_glob_and_bbox(fixes):
    fixes.to_csv("fixes2.csv", index=False)
    assert_printed_command_matches_suggestion("fixes*.csv", "--bbox=-180,-1,-179,1")
    assert Path("fixes-clusters.gpkg").exists()
