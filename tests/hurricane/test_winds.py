"""The public wind functions."""

import geopandas
import numpy as np
import pandas as pd
import pytest
import shapely

import geodense as gd
from geodense.hurricane import (
    compute_exposure,
    compute_footprint,
    compute_wind_map,
    estimate_winds,
    read_tracks,
)
from tests.brute_force.winds import compute_max_winds
from tests.hurricane.synthetic_tracks import create_storm

AT_SEA, NEW_ORLEANS, ORLANDO, GALVESTON = (
    (-50, 25.3),
    (-90.07, 29.95),
    (-81.38, 28.54),
    (-94.8, 29.3),
)
STORMS = [
    create_storm(f"s{i}", 1981 + 3 * i, [(-48, 25), (-50, 25), (-52, 25)], 140 - 10 * i)
    for i in range(10)
]
SEA_WINDS = [compute_max_winds(storm, np.array([AT_SEA])).item() for storm in STORMS]


def read_storms(storms=STORMS, **declaration):
    return read_tracks(pd.concat(storms), **(declaration or {"seasons": (1981, 2020)}))


@pytest.fixture(scope="module")
def tracks():
    return read_storms()


@pytest.fixture(scope="module")
def recent_tracks(hurdat_path):
    return read_tracks(hurdat_path)


def test_return_period_wind_is_the_wind_of_its_rank(tracks):
    row = estimate_winds(tracks, [AT_SEA], (40, 20, 10, 16, 2)).iloc[0]
    expected = [SEA_WINDS[0], SEA_WINDS[0], SEA_WINDS[1], SEA_WINDS[3], 0]
    actual = row[["peak_wind", "wind40", "wind20", "wind10", "wind2"]].tolist()
    assert actual == pytest.approx(expected, abs=0.5)
    assert SEA_WINDS[2] < row["wind16"] < SEA_WINDS[1]
    assert row["wind10_lo"] == pytest.approx(SEA_WINDS[8], abs=0.5)
    assert row["wind10_hi"] == row["peak_wind"] < row["wind40_hi"] <= 185
    assert (row["seasons"], row["on_land"]) == (40, False)


def test_return_period_longer_than_the_record_is_null_and_reported(tracks):
    with pytest.warns(gd.GeodenseWarning, match="41 years is longer than the record of 40"):
        winds = estimate_winds(tracks, [AT_SEA], (40, 41))
    assert winds.filter(like="wind41").isna().all(axis=None)
    assert winds.filter(like="wind40").notna().all(axis=None)
    with pytest.warns(gd.GeodenseWarning, match="100 years is longer"):
        assert np.isnan(compute_wind_map(tracks, 100, resolution="1 deg").values).all()


def test_seasons_and_catalog_years_set_the_record(tracks):
    selected = estimate_winds(tracks, [AT_SEA], 30, seasons=(1991, 2020)).iloc[0]
    assert (selected["seasons"], selected["wind30"]) == (30, pytest.approx(SEA_WINDS[4], abs=0.5))
    catalog = estimate_winds(read_storms(years=1000), [AT_SEA], 500).iloc[0]
    assert (catalog["seasons"], catalog["wind500"]) == (1000, pytest.approx(SEA_WINDS[1], abs=0.5))


def test_uncovered_and_missing_locations_are_null(tracks):
    with pytest.warns(gd.GeodenseWarning) as caught:
        winds = estimate_winds(tracks, [(121, 14.6), AT_SEA, (np.nan, np.nan), (-9, 39)], 10)
    assert winds["wind10"].isna().tolist() == [True, False, True, False]
    assert winds["wind10"][3] == 0
    assert ["do not cover" in str(w.message) for w in caught] == [True, False]


def test_filtered_tracks_raise_an_error(recent_tracks):
    with pytest.raises(gd.InputError, match="Rows were removed"):
        estimate_winds(recent_tracks[recent_tracks["status"] == "HU"], [NEW_ORLEANS], 1)


def test_land_factor_applies_inside_the_land(tracks):
    sea = estimate_winds(tracks, [AT_SEA], 10).iloc[0]
    island = shapely.box(-51, 25, -49, 26)
    land = estimate_winds(tracks, [AT_SEA], 10, land=island, land_factor=0.7).iloc[0]
    columns = ["wind10", "wind10_lo", "wind10_hi", "peak_wind"]
    assert land["on_land"]
    assert land[columns].tolist() == pytest.approx((0.7 * sea[columns]).tolist())


def test_projected_locations_keep_their_rows_and_crs(tracks):
    places = geopandas.GeoDataFrame(
        {"name": ["a"]}, ["x"], geometry=[shapely.Point(AT_SEA)], crs=4326
    )
    winds = estimate_winds(tracks, places.to_crs(3857), 10)
    assert (winds.crs, winds.index[0], winds["name"].item()) == (3857, "x", "a")
    assert winds["wind10"].item() == pytest.approx(SEA_WINDS[3], abs=0.5)


@pytest.mark.parametrize("function", [estimate_winds, compute_exposure])
@pytest.mark.parametrize("shape", [shapely.box(0, 0, 1, 1), shapely.LineString([(0, 0), (1, 1)])])
def test_polygons_and_lines_raise_an_error_with_a_remedy(tracks, function, shape):
    with pytest.raises(gd.InputError, match="centroids of polygons"):
        function(tracks, geopandas.GeoDataFrame(geometry=[shape], crs=4326))


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("return_periods", value) for value in (0, 2.5, (), "10", [10, np.nan], None, 10**9)),
        *(("land_factor", value) for value in (0, 80, np.nan, "0.8")),
    ],
)
def test_invalid_argument_is_named(tracks, name, value):
    with pytest.raises(gd.InputError) as caught:
        estimate_winds(tracks, [AT_SEA], **{name: value})
    assert caught.value.parameter == name


def test_map_equals_the_estimate_at_pixel_centers(global_tracks, tmp_path):
    raster = compute_wind_map(global_tracks, 10, bounds=(176, -20, -177, -15), resolution="0.5 deg")
    centers = np.stack(np.meshgrid(raster.grid.x_centers, raster.grid.y_centers), -1).reshape(-1, 2)
    winds = estimate_winds(global_tracks, centers, 10)
    assert 0 < winds["on_land"].sum() < len(winds)
    np.testing.assert_allclose(raster.values.ravel(), winds["wind10"], atol=1e-3)
    raster.to_file(tmp_path / "wind.tif")
    saved = gd.Raster.from_file(tmp_path / "wind.tif")
    assert (saved.unit, saved.tags["seasons"]) == ("kt", "1980 to 2024")


def test_footprint_finds_a_storm_by_id_name_or_name_and_season(recent_tracks):
    expected = compute_footprint(recent_tracks, "AL092022", resolution="20 km")
    assert expected.tags["title"] == "Maximum wind of Ian, 2022"
    for storm in "ian", "Ian  2022", "al092022":
        actual = compute_footprint(recent_tracks, storm, like=expected)
        np.testing.assert_array_equal(actual.values, expected.values)
    for storm in "Ian 2021", "", None:
        with pytest.raises(gd.InputError, match="is not in the tracks"):
            compute_footprint(recent_tracks, storm)


def test_footprint_rejects_an_ambiguous_name_and_a_storm_without_winds():
    named = [STORMS[0].assign(name="Ada"), STORMS[1].assign(name="Ada", wind_kt_1min=np.nan)]
    with pytest.raises(gd.InputError, match=r"matches 2 storms.*s0 \(1981\), s1 \(1984\)"):
        compute_footprint(read_storms(named), "Ada")
    with pytest.raises(gd.InputError, match="no recorded wind"):
        compute_footprint(read_storms(named), "Ada 1984")


def test_footprint_on_a_projected_grid_counts_extratropical_stages():
    tracks = read_storms([STORMS[0].assign(status="EX")])
    point = geopandas.GeoSeries([shapely.Point(AT_SEA)], crs=4326).to_crs(32622)
    footprint = compute_footprint(tracks, "s0", like=gd.kde(point, "1 km", resolution="500 m"))
    assert footprint.crs == 32622
    assert footprint.sample(point).item() == pytest.approx(SEA_WINDS[0], abs=0.6)


def test_exposure_matches_brute_force():
    rng = np.random.default_rng(0)
    lon_lat, weights = rng.normal(AT_SEA, 1.2, (70, 2)), rng.uniform(1, 9, 70)
    factors = np.where(lon_lat[:, 0] < -50, 0.8, 1)
    storms = [*STORMS[::4], STORMS[9].assign(wind_kt_1min=np.nan)]
    table = compute_exposure(
        read_storms(storms), lon_lat, weights=weights, land=shapely.box(-70, 0, -50, 50)
    )
    assert table["storm"].tolist() == ["s0", "s4", "s8", "s9"]
    winds = np.array([compute_max_winds(storm, lon_lat) for storm in storms[:3]]) * factors
    for threshold in 34, 64, 96:
        *totals, without_wind = table[f"weight{threshold}"]
        assert np.isnan(without_wind)
        assert (totals >= (winds >= threshold + 0.5) @ weights - 1e-9).all()
        assert (totals <= (winds >= threshold - 0.1) @ weights + 1e-9).all()
    assert table["weight96"][0] > 0


def test_exposure_counts_locations_in_the_selected_seasons(tracks):
    table = compute_exposure(tracks, [AT_SEA, AT_SEA, (0, 0)], seasons={1981, 1984})
    assert table[["storm", "weight96"]].to_numpy().tolist() == [["s0", 2], ["s1", 2]]


def test_exposure_and_footprint_reject_a_storm_with_removed_fixes(recent_tracks, tmp_path):
    filtered = recent_tracks[recent_tracks["status"] == "HU"]
    gd.write(filtered, tmp_path / "filtered.gpkg")
    for source in filtered, tmp_path / "filtered.gpkg":
        with pytest.raises(gd.InputError, match="fixes that were read"):
            compute_exposure(source, [ORLANDO])
        with pytest.raises(gd.InputError, match=r"AL092022 has \d+ of the 40 fixes"):
            compute_footprint(source, "Ian")
    declared = read_tracks(filtered, seasons=(2021, 2022), region="NA")
    assert len(compute_exposure(declared, [ORLANDO])) == filtered["storm"].nunique()


def test_exposure_rejects_a_truncated_table(atlantic_tracks):
    table = atlantic_tracks.query("status == 'HU' and season >= 2000").drop(columns="coverage")
    with pytest.raises(gd.InputError, match="cut off"):
        compute_exposure(table, [ORLANDO])


@pytest.mark.filterwarnings("ignore:.*also in an earlier file")
def test_exposure_accepts_selected_and_merged_storms(recent_tracks):
    expected = compute_exposure(recent_tracks, [ORLANDO]).query("name == 'IAN'")["weight34"].item()
    ian = recent_tracks[recent_tracks["name"] == "IAN"]
    table = ian.drop(columns=["coverage", "source"])
    synoptic = table[table["time"].dt.hour % 6 == 0]
    merged = read_tracks([synoptic[:-5], table], wind_unit="kt")
    for source in ian, merged:
        assert compute_exposure(source, [ORLANDO])["weight34"].item() == expected == 1


def test_no_locations_give_no_rows_and_no_exposure(tracks):
    places = geopandas.GeoDataFrame(geometry=[], crs=4326)
    assert "wind10" in estimate_winds(tracks, places, 10)
    assert not compute_exposure(tracks, places)["weight34"].any()


def test_atlantic_record_ranks_the_coast_above_inland(atlantic_tracks):
    orlando, galveston = estimate_winds(atlantic_tracks, [ORLANDO, GALVESTON], 100)["wind100"]
    assert galveston > orlando + 15
    katrina = compute_footprint(atlantic_tracks, "Katrina 2005", bounds=(-91, 29, -89, 31))
    assert 61 <= katrina.sample([NEW_ORLEANS]).item() <= 72  # 61 to 68 kt were observed
