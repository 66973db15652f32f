import gzip
import random
import warnings

import numpy as np
import pandas as pd
import pytest
from geopandas.testing import assert_geodataframe_equal

import geodense as gd
from geodense.hurricane import read_tracks, risk

RADII = ", -999" * 12
HURDAT_TEXT = f"""\
AL011975,            UNNAMED,      3,
19751231, 1800,  , TD, 20.0N,  99.0W, -99, -999{RADII},
19760101, 0000,  , TS, 21.5N,   0.0W,  45,  999{RADII},   15
19760101, 0135, L, EX, 22.0N,   2.5E,  99,  990{RADII}, -999
CP021975,               IOKE,      1,
19750801, 0600,  , HU,  5.0S, 190.5W, 100,  950{RADII}
"""


@pytest.fixture
def read_text(tmp_path):
    def write_and_read(text, name="storms.txt"):
        (tmp_path / name).write_bytes(text.encode() if isinstance(text, str) else text)
        return read_tracks(tmp_path / name)

    return write_and_read


def test_hurdat_parses_every_field(read_text):
    tracks = read_text(HURDAT_TEXT)
    assert tracks.crs == "EPSG:4326"
    assert tracks["storm"].tolist() == ["AL011975"] * 3 + ["CP021975"]
    assert tracks["name"].tolist() == ["UNNAMED"] * 3 + ["IOKE"]
    assert tracks["season"].tolist() == [1975] * 4
    assert tracks["basin"].tolist() == ["NA"] * 3 + ["EP"]
    assert tracks["time"][2] == pd.Timestamp("1976-01-01 01:35")
    assert tracks["status"].tolist() == ["TD", "TS", "EX", "HU"]
    assert tracks["record"].tolist() == [pd.NA, pd.NA, "L", pd.NA]
    assert tracks.geometry.x.tolist() == [-99, 0, 2.5, 169.5]
    assert tracks.geometry.y.tolist() == [20, 21.5, 22, -5]
    np.testing.assert_array_equal(tracks["wind"], [np.nan, 45, 99, 100])
    np.testing.assert_array_equal(tracks["pressure"], [np.nan, 999, 990, 950])


def test_hurdat_reads_complete_noaa_files(atlantic_tracks, pacific_tracks):
    assert (atlantic_tracks["storm"].nunique(), len(atlantic_tracks)) == (1991, 55_230)
    assert (pacific_tracks["storm"].nunique(), len(pacific_tracks)) == (1242, 31_539)
    assert (
        pacific_tracks.geometry.x.between(-180, 180).all() and (pacific_tracks.geometry.x > 0).any()
    )


@pytest.mark.parametrize(
    "variant",
    [
        HURDAT_TEXT.replace("\n", "\r\n"),
        HURDAT_TEXT.replace("\n", "\r"),
        HURDAT_TEXT.replace("\n", "\n\n"),
        HURDAT_TEXT.replace(",", ";").replace(".", ","),
        HURDAT_TEXT.replace(",", "\t"),
        HURDAT_TEXT.replace(" 0000,", " 0,").replace(" 0135,", " 135,"),
        "\ufeff" + HURDAT_TEXT.rstrip(),
        f"<html><pre>\n{HURDAT_TEXT}</pre></html>\n",
        HURDAT_TEXT.encode("utf-16"),
    ],
    ids=range(9),
)
def test_hurdat_accepts_delimiter_and_encoding_variants(read_text, variant):
    assert_geodataframe_equal(read_text(variant), read_text(HURDAT_TEXT))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("  45,", " 4x,", "line 3: .* not a complete HURDAT2 line"),
        ("21.5N", "91.5N", "line 3: lat is 91.5"),
        ("  45,", " 450,", "line 3: wind is 450"),
        ("19760101, 0135", "19760230, 0135", "line 4: .* invalid date or time"),
        ("0135", "0175", "line 4: .* invalid date or time"),
        ("      3,", "      4,", "line 1: .* declares 4 fixes, but 3 follow"),
        ("      3,", "      2,", "line 1: .* declares 2 fixes, but 3 follow"),
        ("AL011975,            UNNAMED,      3,\n", "", "line 1: "),
    ],
)
def test_hurdat_error_cites_malformed_line(read_text, old, new, message):
    with pytest.raises(gd.InputError, match=f"storms.txt, {message}"):
        read_text(HURDAT_TEXT.replace(old, new))


def test_hurdat_rejects_every_truncation_within_storm(read_text):
    for end in range(HURDAT_TEXT.index("CP02") + 1, len(HURDAT_TEXT) - 4):
        with pytest.raises(gd.InputError, match=r"line [56]"):
            read_text(HURDAT_TEXT[:end])


def test_hurdat_accepts_gzip_and_missing_suffix(read_text):
    compressed = gzip.compress(HURDAT_TEXT.encode())
    assert (
        len(read_text(compressed, "storms.txt.gz")) == len(read_text(HURDAT_TEXT, "hurdat2")) == 4
    )
    with pytest.raises(gd.GeodenseError, match="it is truncated"):
        read_text(compressed[:-20], "storms.txt.gz")


def test_hurdat_corruption_gives_result_or_input_error(read_text):
    rng, outcomes = random.Random(0), set()
    replacements = [
        b"",
        b",",
        b"\n",
        b"-",
        b"9",
        b"0",
        b"9999",
        b"W",
        b"S",
        b"\xff",
        b"\0",
        b'"',
        b".",
    ]
    for _ in range(300):
        corrupted = bytearray(HURDAT_TEXT.encode())
        for _ in range(rng.choice([1, 1, 2, 8])):
            start = rng.randrange(len(corrupted))
            corrupted[start : start + rng.choice([0, 1, 1, 4, 60])] = rng.choice(replacements)
        try:
            with warnings.catch_warnings(action="ignore", category=gd.GeodenseWarning):
                risk(read_text(bytes(corrupted)), np.array([[-50, 22]]), min_wind=0)
            outcomes.add("read")
        except gd.InputError as error:
            assert "storms.txt" in str(error)
            outcomes.add("rejected")
    assert outcomes == {"read", "rejected"}


def test_hurdat_repairs_position_without_comma(read_text):
    with pytest.warns(gd.GeodenseWarning, match="comma missing .* line 4"):
        tracks = read_text(HURDAT_TEXT.replace("22.0N,", "22.0N "))
    assert_geodataframe_equal(tracks, read_text(HURDAT_TEXT))


def test_hurdat_skips_position_without_hemisphere(read_text):
    with pytest.warns(gd.GeodenseWarning, match="skipped .* line 3"):
        tracks = read_text(HURDAT_TEXT.replace("21.5N", "38.83"))
    assert tracks.geometry.y.tolist() == [20, 22, -5]
    assert tracks["storm"].tolist() == ["AL011975"] * 2 + ["CP021975"]


def test_hurdat_keeps_recorded_radii(read_text):
    tracks = read_text(HURDAT_TEXT.replace("950, -999, -999", "950, 120, 0"))
    np.testing.assert_array_equal(tracks["rmw"], [np.nan, 15, np.nan, np.nan])
    assert tracks.loc[3, ["r34_ne", "r34_se"]].tolist() == [120, 0]
    assert "r64_ne" not in tracks
