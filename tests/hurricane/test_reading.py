import numpy as np
import pandas as pd
import pytest
from geopandas.testing import assert_geodataframe_equal

import geodense as gd
from geodense.hurricane import read_tracks, risk
from tests.hurricane.synthetic_tracks import create_storm

IBTRACS_CSV = """\
SID,SEASON,BASIN,NAME,ISO_TIME,NATURE,LAT,LON,WMO_WIND,TRACK_TYPE,USA_LAT,USA_LON,USA_STATUS,USA_WIND,TOKYO_WIND
 ,Year, , , , ,degrees_north,degrees_east,kts, ,degrees_north,degrees_east, ,kts,kts
2005236N23285,2005,NA,KATRINA,2005-08-25 18:00:00,TS,26.2,-79.6,60,main,26.2,-79.6,TS,60,\x20
2005236N23285,2005,NA,KATRINA,2005-08-25 22:30:00,TS,26.0,-80.1,70,main,26.0,-80.1, ,70,\x20
2005237N23286,2005,NA,KATRINA,2005-08-25 18:00:00,TS,26.0,-80.0,90,spur-merge,26.0,-80.0,HU,90,\x20
2005238N23287,2005,NA,KATRINA,2005-08-25 18:00:00,TS,26.0,-80.0,90,PROVISIONAL_spur, , , ,90,\x20
2005300S13182,2006,SP,RAE,2005-10-27 12:00:00,NR,-13.0,182.5,50,PROVISIONAL, , , , ,55
"""
CANONICAL_CSV = """\
storm,time,lat,lon,wind
7,2020-08-01 00:00,20.5,-70.5,100
7,2020-08-01 00:30,20.6,-70.6,
7,2020-08-01 18:00,21.5,-72.5,50
"""


@pytest.fixture
def read_text(tmp_path):
    def write_and_read(text, **options):
        (tmp_path / "storms.csv").write_text(text)
        return read_tracks(tmp_path / "storms.csv", **{"wind_unit": "kt", **options})

    return write_and_read


def test_ibtracs_parses_main_tracks(read_text):
    tracks = read_text(IBTRACS_CSV)
    assert tracks["storm"].tolist() == ["2005236N23285"] * 2 + ["2005300S13182"]
    assert tracks["basin"].tolist() == ["NA", "NA", "SP"]
    assert tracks["season"].tolist() == [2005, 2005, 2006]
    assert tracks["status"].tolist() == ["TS", pd.NA, pd.NA]
    assert tracks.geometry.x.tolist() == [-79.6, -80.1, -177.5]
    np.testing.assert_array_equal(tracks["wind"], [60, 70, np.nan])


def test_ibtracs_reads_original_noaa_files(reference):
    active = read_tracks(reference / "ibtracs.ACTIVE.list.v04r01.csv")
    assert (len(active), active["storm"].nunique(), active["wind"].max()) == (252, 6, 115)
    with pytest.warns(gd.GeodenseWarning, match="8 seasons is too short"):
        result = risk(reference / "ibtracs.SA.list.v04r00.csv", np.array([(-49.73, -29.34)]))
    assert result["storms"].tolist() == [1]


def test_ibtracs_sample_has_expected_counts(global_tracks):
    assert (global_tracks["storm"].nunique(), len(global_tracks)) == (4350, 127_252)
    assert global_tracks["basin"].nunique() == 7 and global_tracks["basin"].notna().all()


def test_ibtracs_uses_wmo_wind_only_if_requested(read_text):
    text = IBTRACS_CSV.replace("USA_WIND", "OTHER")
    with pytest.raises(gd.InputError, match="one-minute"):
        read_text(text)
    with pytest.raises(gd.InputError, match="wind_period"):
        read_text(text, columns={"wind": "wmo_wind"})
    assert read_text(text, columns={"wind": "wmo_wind"}, wind_period=1)["wind"].tolist() == [
        60,
        70,
        50,
    ]


@pytest.mark.parametrize(
    ("header", "times"),
    [
        ("Storm ID,Date,Time", ["7,20200801,0", "7,20200801,30", "7,20200801,1800"]),
        ("track_id,date,time", ["7,2020-08-01,0000", "7,2020-08-01,0030", "7,2020-08-01,1800"]),
        ("id,date,time", ["7,2020-08-01,12:00 AM", "7,2020-08-01,0:30", "7,2020-08-01,6:00:00 PM"]),
        ("ID,year,month,day,hour,minute", ["7,2020,8,1,0,0", "7,2020,8,1,0,30", "7,2020,8,1,18,"]),
        (
            "sid,datetime",
            [f"7,2020-08-01T{time_of_day}+02:00" for time_of_day in ("02:00", "02:30", "20:00")],
        ),
    ],
)
def test_table_accepts_header_and_time_variants(read_text, header, times):
    other_fields = ["20.5,289.5,100", "20.6,289.4,-999", "21.5,287.5,50"]
    rows = [f"{time},{fields}\n" for time, fields in zip(times, other_fields, strict=True)]
    result = read_text(f"{header},Latitude,Longitude,Max Wind (kt)\n{''.join(reversed(rows))}")
    assert_geodataframe_equal(result, read_text(CANONICAL_CSV))


def test_table_applies_column_mapping(read_text):
    columns = {"storm": "a", "time": "b", "lat": "c", "lon": "d", "wind": "e"}
    result = read_text(
        CANONICAL_CSV.replace("storm,time,lat,lon,wind", "a,b,c,d,e"), columns=columns
    )
    assert_geodataframe_equal(result, read_text(CANONICAL_CSV))


@pytest.mark.parametrize(
    ("header", "unit", "knots"),
    [
        ("wind_mph", None, 86.9),
        ("Wind (km/h)", None, 54),
        ("wind_kmph", None, 54),
        ("wind", "m/s", 194.4),
        ("wind_kt", "km/h", 100),
        ("windmph", None, 86.9),
        ("wind (km/hr)", None, 54),
    ],
)
def test_table_converts_wind_units(read_text, header, unit, knots):
    result = read_text(CANONICAL_CSV.replace("wind", header), wind_unit=unit)
    assert result["wind"][0] == pytest.approx(knots, abs=0.05)


def test_table_does_not_guess_wind_unit(read_text):
    rms_tracks = read_text(CANONICAL_CSV.replace("wind", "wind_rms"), columns={"wind": "wind_rms"})
    assert rms_tracks["wind"][0] == 100
    unknown = CANONICAL_CSV.replace("wind", "wind\n,,,,(Bft)")
    with pytest.raises(gd.InputError, match=r"unit '\(Bft\)' below 'wind'"):
        read_text(unknown, wind_unit=None)
    assert read_text(unknown, wind_unit="kt")["wind"][0] == 100


@pytest.mark.parametrize("header", ["wind_mph_1min", "Max wind (mph) 1-min", "V, miles per hour"])
def test_table_finds_wind_unit_inside_header(read_text, header):
    result = read_text(CANONICAL_CSV.replace("wind", f'"{header}"'), columns={"wind": header})
    assert result["wind"][0] == pytest.approx(86.9, abs=0.05)


@pytest.mark.parametrize(
    ("units", "knots"), [(",,degrees_north,degrees_east,mph", 86.9), (",,,,(m s-1)", 194.4)]
)
def test_table_finds_wind_unit_in_units_row(read_text, units, knots):
    result = read_text(CANONICAL_CSV.replace("wind", f"wind\n{units}"))
    assert result["wind"][0] == pytest.approx(knots, abs=0.05)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("21.5", "21°75'N", "Line 6.*21°75'N"),
        ("21.5", "121.5", "Line 6.*beyond 90"),
        (",50", ",strong", "Line 6.*strong"),
        (",50", ",500", "line 6: wind is 500"),
        ("2020-08-01 18:00", "soon", "Line 6.*soon"),
        ("18:00", "00:00", "line 6: .*two positions at one time"),
        (",-72.5,50\n", ",-7", "line 6"),
        ("storm,", "number,", "columns={'storm': 'NAME'}"),
        ("storm,time", "vmax,time", "'vmax', 'wind' could each be the wind"),
    ],
)
def test_table_error_cites_file_and_line(read_text, old, new, message):
    text = "My storms\n" + CANONICAL_CSV.replace(",\n", ",\n\n")
    with pytest.raises(gd.InputError, match=f"storms.csv.*{message}"):
        read_text(text.replace(old, new))


def test_ibtracs_rejects_truncated_line(read_text):
    start = IBTRACS_CSV.index("2005300S")
    for end in range(start + 1, IBTRACS_CSV.rindex(",")):
        with pytest.raises(gd.InputError, match="Line 7"):
            read_text(IBTRACS_CSV[:end])


def test_read_tracks_warns_about_fixes_without_position(read_text):
    with pytest.warns(gd.GeodenseWarning, match="dropped 1 of 3 fixes.* line 3"):
        assert len(read_text(CANONICAL_CSV.replace("20.6", ""))) == 2


def test_read_tracks_splits_storms_with_reused_name():
    table = pd.concat(create_storm("ANA", year, [(-70, 20), (-71, 20)]) for year in (2003, 2009))
    tracks = read_tracks(table.rename(columns={"storm": "name"}))
    assert tracks["storm"].unique().tolist() == ["ANA-20030801", "ANA-20090801"]


def test_read_tracks_starts_southern_seasons_in_july():
    table = pd.concat(create_storm(f"s{month}", 2000, [(60, -15)], month=month) for month in (6, 7))
    assert read_tracks(table)["season"].tolist() == [2000, 2001]


@pytest.mark.parametrize("suffix", [".gpkg", ".parquet", ".csv", ".geojson"])
def test_read_tracks_round_trips_saved_tracks(hurdat_path, tmp_path, suffix):
    tracks = read_tracks(hurdat_path)
    gd.write(tracks, tmp_path / f"tracks{suffix}")
    assert_geodataframe_equal(
        read_tracks(tmp_path / f"tracks{suffix}"), tracks, check_less_precise=True
    )


def test_read_tracks_merges_storm_in_two_sources(hurdat_path, global_tracks):
    recent = global_tracks[global_tracks["season"].isin([2021, 2022])]
    with pytest.warns(gd.GeodenseWarning, match="37 of its storms are also in an earlier file"):
        merged = read_tracks([recent, hurdat_path])
    assert merged["storm"].nunique() == recent["storm"].nunique()


def test_read_tracks_keeps_distinct_storms_with_same_id_separate():
    tables = [create_storm(1, 2000, [(lon, 20), (lon - 1, 20)]) for lon in (-60, 140)]
    assert read_tracks(tables).groupby("storm").size().tolist() == [2, 2]


@pytest.mark.parametrize("source", [[], 5, "nowhere.txt"])
def test_read_tracks_rejects_invalid_source(source):
    with pytest.raises(gd.GeodenseError, match=r"empty|not a source of tracks|does not exist"):
        read_tracks(source)


def test_table_requires_wind_unit(read_text):
    with pytest.raises(gd.InputError, match=r"'wind' names no unit.*wind_unit='kt'"):
        read_text(CANONICAL_CSV, wind_unit=None)


def test_table_requires_wind_period_outside_atlantic_and_east_pacific(read_text):
    typhoon = CANONICAL_CSV.replace("-7", "13")
    with pytest.raises(gd.InputError, match=r"West Pacific.*wind_period"):
        read_text(typhoon)
    assert read_text(typhoon, wind_period="1 min")["wind"][0] == 100
    with pytest.raises(gd.InputError, match="1, 2, 3 or 10"):
        read_text(typhoon, wind_period=5)
    for text, period in (typhoon, 10), (typhoon.replace("wind", "wind_10min"), None):
        with pytest.warns(gd.GeodenseWarning, match=r"10-minute winds.*0\.93"):
            tracks = read_text(text, wind_period=period)
        assert tracks["wind"][0] == pytest.approx(100 / 0.93)
        assert read_tracks(tracks, wind_period=10)["wind"][0] == tracks["wind"][0]


def test_wind_unit_is_ignored_for_ibtracs(read_text):
    assert read_text(IBTRACS_CSV, wind_unit="m/s")["wind"].max() == 70


def test_wind_unit_is_ignored_for_saved_tracks_but_not_similar_table(hurdat_path):
    saved = read_tracks(hurdat_path)
    assert read_tracks(saved, wind_unit="m/s")["wind"].max() == 140
    table = saved.drop(columns=["pressure", "record", "coverage"]).assign(
        wind=saved["wind"] * 1852 / 3600
    )
    assert read_tracks(table, wind_unit="m/s")["wind"].max() == pytest.approx(140)
    with pytest.raises(gd.InputError, match="wind_unit"):
        read_tracks(table, wind_unit="")
