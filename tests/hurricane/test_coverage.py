import numpy as np
import pandas as pd
import pytest

import geodense as gd
from geodense.hurricane import read_tracks, risk
from geodense.hurricane.basins import get_basin_codes, get_basin_masks
from tests.hurricane.synthetic_tracks import create_storm, create_tracks

MIAMI, MANILA, ACAPULCO = (-80.19, 25.76), (120.98, 14.6), (-99.91, 16.85)
TORRES = (-49.73, -29.34)


def get_season_counts(tracks, *locations, **options):
    return risk(tracks, np.array(locations), bandwidth=0, **options)["seasons"].tolist()


@pytest.mark.parametrize(
    ("location", "basins"),
    [
        (MIAMI, ["NA"]),
        ((-96.13, 19.17), ["NA"]),  # Veracruz
        ((-83.76, 12.01), ["NA"]),  # Bluefields
        ((-79.9, 9.36), ["NA"]),  # Colón
        ((-79.53, 8.97), ["EP"]),  # Panama City
        ((-95.2, 16.18), ["EP"]),  # Salina Cruz
        (ACAPULCO, ["EP"]),
        ((-157.86, 21.31), ["EP"]),  # Honolulu
        ((-99.13, 19.43), ["NA", "EP"]),  # Mexico City
        (MANILA, ["WP"]),
        ((91.8, 22.3), ["NI"]),  # Chattogram
        ((34.8, -19.8), ["SI"]),  # Beira
        ((178.4, -18.1), ["SP"]),  # Suva
        ((188.2, -13.8), ["SP"]),  # Apia
        (TORRES, ["SA"]),
    ],
)
def test_get_basin_masks_assigns_cities_to_basins(location, basins):
    assert get_basin_codes(get_basin_masks(np.array([location]))[0]) == basins


def test_coverage_includes_seasons_without_storms(global_tracks):
    result = risk(global_tracks, np.array([TORRES])).iloc[0]
    assert (result["storms"], result["seasons"], result["return_yr"]) == (1, 45, 45)


def test_coverage_of_sample_includes_every_city(global_tracks, data):
    result = risk(global_tracks, data / "ne_10m_populated_places_simple.zip", bandwidth=0)
    assert set(result["seasons"]) == {45}


def test_coverage_starts_in_1900_by_default():
    assert get_season_counts(create_tracks(span=(1851, 1999)), MIAMI) == [100]
    assert get_season_counts(create_tracks(span=(1851, 1999)), MIAMI, seasons=(1851, 1900)) == [50]
    assert get_season_counts(create_tracks(span=(1800, 1849)), MIAMI) == [50]


def test_seasons_range_is_inclusive_and_clipped_to_source():
    tracks = create_tracks(
        *(create_storm(f"s{year}", year, [MIAMI]) for year in (1949, 1950, 1999, 2000))
    )
    result = risk(tracks, np.array([MIAMI]), seasons=(1950, 1999)).iloc[0]
    assert (result["storms"], result["seasons"]) == (2, 50)
    assert get_season_counts(tracks, MIAMI, seasons=(1700, 2100)) == [100]


def test_coverage_excludes_seasons_without_winds_per_basin():
    storms_without_wind = [
        create_storm(f"s{year}", year, [MIAMI], np.nan) for year in (1950, 1951, 1952)
    ]
    tracks = create_tracks(
        *storms_without_wind,
        create_storm("measured", 1952, [MIAMI]),
        create_storm("typhoon", 1950, [MANILA]),
    )
    assert get_season_counts(tracks, MIAMI, MANILA) == [98, 100]


def test_coverage_excludes_gap_before_active_basin_starts():
    late_storms = [
        create_storm(f"{year}-{k}", year, [MANILA]) for year in range(1981, 2021) for k in range(4)
    ]
    with pytest.warns(gd.GeodenseWarning, match="West Pacific .* 60 seasons between 1921 and 1980"):
        assert get_season_counts(create_tracks(*late_storms), MIAMI, MANILA) == [100, 40]


def test_coverage_excludes_northern_season_after_source_ends():
    southern_storm = create_storm("s", 2021, [TORRES], month=3)
    assert get_season_counts(create_tracks(southern_storm), MIAMI, TORRES) == [100, 101]


def test_risk_warns_about_short_record(hurdat_path):
    with pytest.warns(gd.GeodenseWarning, match="2 seasons is too short to rank"):
        assert get_season_counts(hurdat_path, MIAMI) == [2]


def test_risk_is_null_in_uncovered_basin_despite_cross_basin_storm():
    tracks = create_tracks(create_storm("crossover", 2000, [(-82, 12), (-90, 12), ACAPULCO]))
    with pytest.warns(gd.GeodenseWarning, match=r"2 of 3 places.*East Pacific, West Pacific"):
        result = risk(tracks, np.array([MANILA, ACAPULCO, MIAMI])).drop(columns="geometry")
    assert result[:2].isna().all(axis=None)
    assert result["storms"][2] == 0


@pytest.mark.parametrize("with_basins", [True, False])
def test_coverage_of_hurdat_file_is_its_primary_basin(atlantic_tracks, pacific_tracks, with_basins):
    for tracks, expected in (
        (atlantic_tracks, [125, pd.NA, pd.NA]),
        (pacific_tracks, [pd.NA, 76, pd.NA]),
    ):
        tracks = (
            tracks
            if with_basins
            else read_tracks(
                tracks[["storm", "time", "wind", "geometry"]], wind_unit="kt", wind_period=1
            )
        )
        with pytest.warns(gd.GeodenseWarning, match="2 of 3 places"):
            assert get_season_counts(tracks, MIAMI, ACAPULCO, MANILA) == expected


@pytest.mark.parametrize("basin", ["NA", "EP", "WP", "NI", "SI", "SP"])
def test_coverage_of_single_basin_extract_excludes_other_basins(global_tracks, basin):
    """NOAA's file for a basin contains the complete track of each storm that enters it."""
    basin_locations = {"NA": MIAMI, "EP": ACAPULCO, "WP": MANILA, "NI": (88, 21), "SI": (57, -20)}
    basin_locations["SP"] = (178, -18)
    tracks = global_tracks[
        global_tracks["storm"].isin(global_tracks["storm"][global_tracks["basin"] == basin])
    ]
    with pytest.warns(gd.GeodenseWarning, match="5 of 6 places"):
        seasons = get_season_counts(tracks, *basin_locations.values())
    assert seasons == [45 if code == basin else pd.NA for code in basin_locations]


def test_coverage_spans_are_per_source(reference):
    with pytest.warns(gd.GeodenseWarning, match="also in an earlier file"):
        tracks = read_tracks(sorted(reference.glob("hurdat2*")))
    assert get_season_counts(tracks, MIAMI, ACAPULCO, (-99.13, 19.43)) == [125, 76, 76]


def test_coverage_excludes_seasons_between_sources():
    spans = [(1901, 1920), (1981, 2000)]
    tables = [pd.concat(create_storm(f"s{year}", year, [MIAMI]) for year in span) for span in spans]
    assert get_season_counts(read_tracks(tables), MIAMI) == [40]


def test_seasons_set_selects_only_its_members():
    path = [(-81, 25.7), (-79, 25.7)]
    tracks = create_tracks(
        *(create_storm(f"s{season}", season, path) for season in (1950, 1951, 1952))
    )
    result = risk(tracks, np.array([MIAMI]), seasons=set(range(1900, 2100, 2))).iloc[0]
    assert (result["storms"], result["seasons"]) == (2, 50)


def test_risk_counts_storm_in_concatenated_layers_once(hurdat_path, global_tracks, tmp_path):
    concatenated = pd.concat([global_tracks, read_tracks(hurdat_path)])
    gd.write(concatenated, tmp_path / "joined.parquet")
    fort_myers = np.array([(-81.87, 26.64)])  # struck by Ian, which is in both
    expected = risk(global_tracks, fort_myers)["storms"].item()
    for tracks in (concatenated, tmp_path / "joined.parquet"):
        with pytest.warns(gd.GeodenseWarning, match="Each counts once"):
            assert risk(tracks, fort_myers)["storms"].item() == expected


def test_risk_rejects_unsigned_west_longitudes(data):
    tracks = read_tracks(data / "hurdat2-atlantic-2021-2022.txt.gz")
    table = pd.DataFrame(tracks.drop(columns=["geometry", "coverage"])).assign(
        lon=tracks.geometry.x.abs(), lat=tracks.geometry.y
    )
    with pytest.raises(gd.InputError, match="longitudes west as negative"):
        risk(table, np.array([MIAMI]))
