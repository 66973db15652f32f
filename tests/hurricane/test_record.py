import numpy as np
import pandas as pd
import pytest
import shapely

import geodense as gd
from geodense.hurricane import read_tracks, risk, risk_map
from geodense.hurricane.record import RECORD_COLUMNS
from tests.hurricane.synthetic_tracks import create_storm, create_tracks

MIAMI, NEW_ORLEANS, HALIFAX = (-80.1918, 25.7617), (-90.07, 29.95), (-63.57, 44.65)
MANILA, SUVA, CAIRNS, TORRES = (120.98, 14.6), (178.4, -18.1), (145.77, -16.92), (-49.73, -29.34)
GULF, FLORIDA = (-98, 18, -80, 36), (-88, 24, -79, 31)
REMOVED_ROWS = r"Rows were removed.*seasons.*min_wind.*region"


def get_counts(tracks, location, **options):
    result = risk(tracks, [location], bandwidth=0, **options)
    return result["storms"].item(), result["seasons"].item()


def to_plain_table(tracks):
    table = pd.DataFrame(tracks[["storm", "time", "wind", "status"]])
    return table.assign(lon=tracks.geometry.x, lat=tracks.geometry.y)


@pytest.mark.parametrize(
    "select",
    [
        lambda tracks: tracks[tracks["status"] == "HU"],
        lambda tracks: tracks[tracks["wind"] >= 64],
        lambda tracks: tracks.cx[-88:-79, 24:31],
        lambda tracks: tracks[tracks["name"] != "ANDREW"],
        lambda tracks: tracks.drop(tracks.index[-500]),
        lambda tracks: read_tracks(tracks[tracks["time"].dt.month == 9]),
    ],
)
def test_risk_rejects_removed_rows(atlantic_tracks, select):
    with pytest.raises(gd.InputError, match=REMOVED_ROWS):
        get_counts(select(atlantic_tracks), MIAMI)


def test_risk_uses_remaining_complete_seasons(atlantic_tracks):
    seasons = atlantic_tracks["season"]
    assert get_counts(atlantic_tracks[seasons % 3 == 0], MIAMI) == (11, 41)
    assert get_counts(atlantic_tracks[seasons >= 1950], MIAMI) == (11, 75)
    halves = [atlantic_tracks[seasons >= 1950], atlantic_tracks[seasons < 1960]]
    assert get_counts(pd.concat(halves), MIAMI) == (28, 125)


def test_risk_ignores_rows_removed_from_other_seasons(atlantic_tracks):
    tracks = atlantic_tracks[atlantic_tracks["storm"] != "AL041926"]
    assert get_counts(tracks, MIAMI, seasons=(1950, 2024)) == (11, 75)


def test_risk_keeps_empty_seasons_after_filter(global_tracks):
    assert get_counts(global_tracks[global_tracks["basin"] == "SA"], TORRES) == (1, 45)
    assert get_counts(global_tracks[global_tracks["season"] >= 1990], TORRES) == (1, 35)


def test_risk_rejects_removed_storm_of_sparse_record():
    tracks = create_tracks(create_storm("a", 2000, [MIAMI]))
    with pytest.raises(gd.InputError, match=REMOVED_ROWS):
        get_counts(tracks[tracks["wind"] >= 64], MIAMI)


@pytest.mark.parametrize("suffix", [".gpkg", ".parquet", ".csv", ".geojson"])
def test_record_survives_saved_file(tmp_path, suffix):
    tracks = read_tracks(create_storm("a", 2000, [MIAMI] * 3), seasons=(1971, 2020), region=GULF)
    gd.write(tracks, tmp_path / f"whole{suffix}")
    gd.write(tracks[1:], tmp_path / f"part{suffix}")
    assert get_counts(tmp_path / f"whole{suffix}", NEW_ORLEANS) == (0, 50)
    with pytest.raises(gd.InputError, match=REMOVED_ROWS):
        get_counts(tmp_path / f"part{suffix}", NEW_ORLEANS)


@pytest.mark.parametrize("suffix", [".gpkg", ".parquet", ".csv"])
def test_saved_tracks_without_record_are_complete(tmp_path, suffix):
    tracks = create_tracks(create_storm("a", 2000, [MANILA]))
    gd.write(tracks.drop(columns=RECORD_COLUMNS), tmp_path / f"old{suffix}")
    assert get_counts(tmp_path / f"old{suffix}", MANILA) == (1, 100)


@pytest.mark.filterwarnings("ignore:.*Each counts once")
def test_merge_keeps_evidence_of_removed_rows(global_tracks, hurdat_path):
    recent = global_tracks[global_tracks["season"] >= 2020]
    with pytest.raises(gd.InputError, match=REMOVED_ROWS):
        get_counts(read_tracks([hurdat_path, recent[recent["wind"] > 30]]), MIAMI)
    merged = read_tracks([hurdat_path, recent])
    with pytest.raises(gd.InputError, match="A source was removed"):
        get_counts(merged[merged["source"] != hurdat_path.name], MIAMI)


@pytest.mark.parametrize(
    ("region", "area", "inside", "outside"),
    [
        (GULF, shapely.box(*GULF), NEW_ORLEANS, HALIFAX),
        (GULF, shapely.box(*GULF), NEW_ORLEANS, (-81, 25.76)),
        (shapely.Point(MANILA).buffer(6, 64), shapely.Point(MANILA).buffer(6), MANILA, (128, 14)),
        (
            (170, -26, -172, -10),
            shapely.box(170, -26, 180, -10) | shapely.box(-180, -26, -172, -10),
            SUVA,
            CAIRNS,
        ),
    ],
)
def test_risk_is_null_outside_region(global_tracks, region, area, inside, outside):
    cropped = global_tracks[global_tracks.intersects(area)]
    tracks = read_tracks(cropped, seasons=(1980, 2024), region=region)
    with pytest.warns(gd.GeodenseWarning, match="1 of 2 places are outside the region"):
        result = risk(tracks, [inside, outside], bandwidth=0)
    assert (result["storms"][0], result["seasons"][0]) == get_counts(global_tracks, inside)
    assert result.drop(columns="geometry").iloc[1].isna().all()


def test_risk_map_is_null_outside_region(global_tracks):
    with pytest.warns(gd.GeodenseWarning, match="null outside it"):
        rates = risk_map(read_tracks(global_tracks, region=GULF), bounds=(-100, 10, -60, 50))
    assert np.isnan(rates.sample(np.array([NEW_ORLEANS, HALIFAX]))).tolist() == [False, True]


def test_region_declares_basin_without_storms():
    tracks = read_tracks(create_storm("a", 2000, [MIAMI]), seasons=(1971, 2020), region="NA,WP")
    assert get_counts(tracks, MANILA) == (0, 50)


def test_years_states_length_of_perturbed_copies(atlantic_tracks):
    base = atlantic_tracks[atlantic_tracks["season"] >= 1975]
    copies = [
        base.assign(storm=base["storm"] + f"-{k}", geometry=base.translate(k * 1e-5))
        for k in range(10)
    ]
    with pytest.raises(gd.InputError, match="years"):
        get_counts(pd.concat(copies), MIAMI)
    expected = 10 * get_counts(base, MIAMI)[0], 500
    assert get_counts(read_tracks(pd.concat(copies), years=500), MIAMI) == expected
    assert get_counts(read_tracks(copies, years=500), MIAMI) == expected


@pytest.mark.parametrize("years", [None, 2000])
def test_synthetic_years_are_all_used(years):
    table = pd.DataFrame({"year": np.arange(1, 2001), "month": 9, "day": 1, "hour": 0})
    table = table.assign(storm=table["year"], lon=MIAMI[0], lat=MIAMI[1], wind_kt=100)
    assert get_counts(read_tracks(table, years=years), MIAMI) == (2000, 2000)


@pytest.mark.parametrize("wind_period", [None, 1])
def test_read_tracks_rejects_west_positive_longitudes(atlantic_tracks, wind_period):
    table = to_plain_table(atlantic_tracks)
    with pytest.raises(gd.InputError, match="longitudes west as negative"):
        read_tracks(table.assign(lon=-table["lon"]), wind_unit="kt", wind_period=wind_period)


@pytest.mark.parametrize(
    "options",
    [{"years": 0}, {"years": 2.5}, {"region": "Gulf"}, {"region": (0, 5, 1, 2)}, {"seasons": 5}],
)
def test_read_tracks_rejects_invalid_declaration(options):
    with pytest.raises(gd.InputError) as error:
        read_tracks(create_storm("a", 2000, [MIAMI]), **options)
    assert [error.value.parameter] == list(options)


def test_risk_requires_seasons_of_table_with_many_empty_seasons(atlantic_tracks):
    table = to_plain_table(atlantic_tracks[atlantic_tracks["season"] % 3 == 0])
    seasons = set(range(1902, 2025, 3))
    with pytest.raises(gd.InputError, match=r"no storm in 82 of the seasons.*--record-seasons"):
        get_counts(read_tracks(table, wind_unit="kt"), MIAMI)
    assert get_counts(read_tracks(table, wind_unit="kt"), MIAMI, seasons=seasons) == (11, 41)
    assert get_counts(read_tracks(table, wind_unit="kt", seasons=seasons), MIAMI) == (11, 41)
    declared_tracks = read_tracks(table, wind_unit="kt", seasons=(1900, 2024))
    assert get_counts(declared_tracks, MIAMI) == (11, 125)


def test_risk_accepts_table_with_plausible_empty_seasons(atlantic_tracks):
    is_major = atlantic_tracks.groupby("storm")["wind"].transform("max") >= 96
    tracks = read_tracks(to_plain_table(atlantic_tracks[is_major]), wind_unit="kt")
    assert get_counts(tracks, MIAMI, min_wind=96) == get_counts(atlantic_tracks, MIAMI, min_wind=96)


def test_removed_rows_error_names_only_parameters_of_estimate_winds(global_tracks):
    with pytest.raises(gd.InputError, match="Rows were removed") as error:
        gd.hurricane.estimate_winds(global_tracks[global_tracks["wind"] >= 64], [MIAMI])
    assert "min_wind" not in str(error.value)


@pytest.mark.parametrize(
    "select",
    [
        lambda tracks: tracks.cx[-88:-79, 24:31],
        lambda tracks: tracks[tracks["season"] > 2014].cx[-88:-79, 24:31],
        lambda tracks: tracks.cx[:, :50],
        lambda tracks: tracks.cx[:-30, :],
        lambda tracks: tracks[tracks.intersects(shapely.Point(MIAMI).buffer(15))],
        lambda tracks: tracks[tracks["status"] == "HU"],
        lambda tracks: tracks[tracks["wind"] >= 96],
    ],
)
def test_risk_requires_region_of_truncated_table(atlantic_tracks, select):
    tracks = read_tracks(to_plain_table(select(atlantic_tracks)), wind_unit="kt")
    assert len(gd.hurricane.lines(tracks)) > 20
    with pytest.raises(gd.InputError, match=r"cut off \(North Atlantic\)") as error:
        get_counts(tracks, MIAMI)
    assert error.value.parameter == "region"


def test_truncated_table_is_right_with_region(global_tracks, tmp_path):
    table = to_plain_table(global_tracks.cx[-98:-80, 18:36])
    gd.write(read_tracks(table, wind_unit="kt"), tmp_path / "gulf.gpkg")
    with pytest.raises(gd.InputError, match="cut off"):
        gd.hurricane.estimate_winds(tmp_path / "gulf.gpkg", [NEW_ORLEANS], 10)
    tracks = read_tracks(tmp_path / "gulf.gpkg", seasons=(1980, 2024), region=GULF)
    assert get_counts(tracks, NEW_ORLEANS) == get_counts(global_tracks, NEW_ORLEANS)


def test_risk_requires_region_of_truncated_catalog(global_tracks):
    table = to_plain_table(global_tracks.cx[-88:-79, 24:31])
    with pytest.raises(gd.InputError, match="cut off"):
        get_counts(read_tracks(table, wind_unit="kt", years=500), MIAMI)


def test_risk_rejects_truncated_basin_across_antimeridian(global_tracks):
    x, y = global_tracks.geometry.x % 360, global_tracks.geometry.y
    table = to_plain_table(global_tracks[(y > 0) | x.between(170, 188)])
    with pytest.raises(gd.InputError, match=r"cut off \(South Pacific\)"):
        get_counts(read_tracks(table, wind_unit="kt", wind_period=1), SUVA)


def test_simulated_storms_may_form_on_one_meridian():
    rng, storms = np.random.default_rng(0), []
    for index, length in enumerate(rng.integers(15, 40, 60)):
        origin = np.array([-50, rng.uniform(10, 20)])
        path = origin + np.outer(range(length), rng.normal((-0.9, 0.4), 0.15))
        winds = 30 + rng.uniform(20, 100) * np.sin(np.linspace(0, np.pi, length))
        storms.append(create_storm(f"s{index}", 1980 + index // 2, path, winds))
    assert get_counts(read_tracks(pd.concat(storms)), MIAMI)[1] == 30


def test_region_covers_only_its_basins(global_tracks):
    tracks = read_tracks(global_tracks.cx[-88:-79, 24:31], seasons=(1980, 2024), region=FLORIDA)
    with pytest.warns(gd.GeodenseWarning, match="only a region"):
        assert risk_map(tracks, resolution="1 deg").tags["seasons"] == "NA 1980-2024"
    with pytest.raises(gd.InputError, match=r"do not cover.*but only NA\."):
        risk_map(tracks, basin="WP")


def test_complete_seasons_are_not_truncated(global_tracks, atlantic_tracks):
    for tracks in global_tracks, atlantic_tracks:
        for _, rows in tracks.groupby(tracks["season"] // 5):
            table = read_tracks(to_plain_table(rows), wind_unit="kt", wind_period=1)
            assert "truncated" not in table["coverage"][0]


def test_risk_requires_seasons_of_table_without_one_season(atlantic_tracks):
    table = to_plain_table(atlantic_tracks[atlantic_tracks["season"] != 1992])
    with pytest.raises(gd.InputError, match=r"no storm in 1 of the seasons.*--record-seasons"):
        get_counts(read_tracks(table, wind_unit="kt"), MIAMI)
