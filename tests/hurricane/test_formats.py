import gzip

import numpy as np
import pandas as pd
import pytest

import geodense as gd
from geodense.hurricane import read_tracks, risk

pytestmark = pytest.mark.filterwarnings("ignore:.*(converted its|too short to rank)")

ATCF_TEXT = """\
SH, 05, 2019123018,   , BEST,   0, 123S, 1795E,  30, 1000
SH, 05, 2019123100, 30, BEST,   0, 130S, 1799W,  55,  990, TS,  34, NEQ,  60,  50,  40,  30, 1004, 150, 25,
SH, 05, 2019123100, 30, BEST,   0, 130S, 1799W,  55,  990, TS,  50, AAA,  20,   0,   0,   0, 1004, 150, 25,
"""  # noqa: E501
JMA_TEXT = """\
66666 9901  002 0001 9901 0 6             EXAMPLE               20000217
98123118 002 2 087 1429 1006     000
99010100 002 6 086 1817  960     093     90100 0100 90300 0300         #
"""
STORM_TEXT = """\
  0.0,  9.0,  0.0,  0.0,  1.0, 25.7,280.8,950.0, 44.0,18.52,  2.0,  0.0,70.0
  0.0,  9.0,  0.0,  1.0,  1.0, 25.7,278.8,950.0, 44.0,18.52,  2.0,  1.0,0.0
 49.0,  8.0,  0.0,  0.0,  1.0, 15.0,320.0,999.0, 20.0,37.04,  0.0,  0.0,900.0
"""
MIAMI = (-80.19, 25.76)


@pytest.fixture
def write_text(tmp_path):
    def write(text, name="tracks.txt"):
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return write


def test_atcf_joins_lines_of_one_fix(write_text):
    tracks = read_tracks(write_text(ATCF_TEXT))
    assert tracks["storm"].tolist() == ["SH052020"] * 2
    assert tracks["time"][1] == pd.Timestamp("2019-12-31 00:30")
    assert tracks.get_coordinates().to_numpy().tolist() == [[179.5, -12.3], [-179.9, -13]]
    assert tracks.loc[1, ["r34_ne", "r34_nw", "r50_sw", "rmw"]].tolist() == [60, 30, 20, 25]


def test_atcf_matches_hurdat_for_ian(reference, atlantic_tracks):
    tracks = read_tracks(reference / "tracks/bal092022.dat")
    assert set(tracks["name"]) == {"IAN"}
    pairs = tracks.merge(atlantic_tracks, on=["storm", "time"])
    assert len(pairs) >= 0.9 * len(tracks)
    for column in "wind", "r34_ne", "r64_sw", "rmw":
        assert (pairs[f"{column}_x"] - pairs[f"{column}_y"]).abs().median() == 0


def test_jma_converts_ten_minute_winds(write_text):
    with pytest.warns(gd.GeodenseWarning, match="10-minute winds"):
        tracks = read_tracks(write_text(JMA_TEXT))
    assert tracks["time"].dt.year.tolist() == [1998, 1999]
    assert tracks.loc[1, ["name", "season", "status", "record"]].tolist() == [
        *("EXAMPLE", 1999, "EX", "L")
    ]
    assert tracks.geometry.x.tolist() == [142.9, -178.3]
    np.testing.assert_allclose(tracks["wind"], [np.nan, 100])


def test_jma_reads_original_file(reference):
    path = reference / "tracks/jma-best-track.txt.gz"
    assert read_tracks(path)["storm"].nunique() == gzip.decompress(path.read_bytes()).count(
        b"66666"
    )


def test_storm_catalog_converts_units_and_counts_years(write_text):
    tracks = read_tracks(write_text(STORM_TEXT))
    assert tracks["wind"][0] == pytest.approx(44 / 0.88 * 3600 / 1852)
    assert tracks["rmw"].tolist() == pytest.approx([10, 10, 20])
    assert risk(tracks, [MIAMI]).loc[0, ["storms", "seasons"]].tolist() == [1, 50]


def test_storm_catalog_files_need_total_years(write_text):
    paths = [
        write_text(STORM_TEXT, "a.txt"),
        write_text(STORM_TEXT.replace("25.7", "25.8"), "b.txt"),
    ]
    with pytest.raises(gd.InputError, match="years"):
        risk(paths, [MIAMI])
    result = risk(read_tracks(paths, years=100), [MIAMI])
    assert result.loc[0, ["storms", "seasons"]].tolist() == [2, 100]


@pytest.mark.parametrize(
    ("name", "basin", "season_count"),
    [("storm-na-10-years.txt.gz", "NA", 10), ("storm-original-layout.txt", "EP", 3)],
)
def test_storm_catalog_reads_both_layouts(reference, name, basin, season_count):
    tracks = read_tracks(reference / "tracks" / name)
    assert (tracks["basin"].mode().item(), tracks["season"].nunique()) == (basin, season_count)


def test_netcdf_matches_ibtracs_sample(reference, global_tracks):
    pytest.importorskip("netCDF4")
    tracks = read_tracks(reference / "tracks/ibtracs-2-storms.nc")
    assert tracks["storm"].nunique() == 2
    pairs = tracks.merge(global_tracks, on=["storm", "time"])
    assert (pairs["wind_x"] - pairs["wind_y"]).abs().median() == 0
    assert pairs["geometry_x"].x.sub(pairs["geometry_y"].x).abs().median() < 0.1


def test_flat_table_matches_hurdat(reference, atlantic_tracks):
    tracks = read_tracks(reference / "tracks/atlantic-flat-2010s.csv.gz", wind_unit="kt")
    pairs = tracks.merge(atlantic_tracks, on=["storm", "time"])
    assert len(pairs) > 0.99 * len(tracks)
    assert (pairs["geometry_x"] == pairs["geometry_y"]).mean() > 0.99
    assert (pairs["r34_ne_x"] == pairs["r34_ne_y"]).mean() > 0.95


@pytest.mark.parametrize(
    ("text", "line_number"),
    [
        (ATCF_TEXT.replace("130S", "13.0"), 2),
        (ATCF_TEXT.replace("2019123018", "2019133018"), 1),
        (ATCF_TEXT.replace("BEST", "OFCL"), 1),
        (JMA_TEXT.replace(" 002 0001", " 003 0001"), 1),
        (JMA_TEXT[:-48], 3),
        (STORM_TEXT[:-20], 3),
        (STORM_TEXT * 2, 4),
    ],
    ids=range(7),
)
def test_malformed_text_error_cites_line(write_text, text, line_number):
    with pytest.raises(gd.InputError, match=f"tracks.txt: Line {line_number}"):
        read_tracks(write_text(text))


@pytest.mark.parametrize("text", [ATCF_TEXT, JMA_TEXT, STORM_TEXT])
def test_read_tracks_skips_title_and_keeps_line_numbers(write_text, text):
    expected = read_tracks(write_text(text))
    assert expected["wind"].dtype == np.float64
    title = "Best tracks, 2024 release,,\r\n\r\n"
    pd.testing.assert_frame_equal(read_tracks(write_text(title + text)), expected)
    with pytest.raises(gd.InputError, match="Line 6"):
        read_tracks(write_text(title + text + "truncated"))


def test_table_with_header_is_not_storm_catalog(write_text):
    header = "year,month,day,hour,storm,lat,lon,pressure,wind_kt,a,b,c,d\n"
    tracks = read_tracks(write_text(header + "2005,8,25,6,1,25.7,-80.2,950,44,1,1,1,1\n"))
    assert tracks["wind"].tolist() == [44]


def test_read_tracks_names_formats_for_file_without_header(write_text):
    with pytest.raises(gd.InputError, match=r"neither a header nor .* STORM"):
        read_tracks(write_text(STORM_TEXT.replace(",", ";")))
