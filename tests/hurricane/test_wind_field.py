import geopandas
import numpy as np
import pandas as pd
import pyproj
import pytest
import shapely

from geodense import threads
from geodense._numba.wind.ranking import compute_ranked_winds
from geodense.hurricane import read_tracks, wind_field
from geodense.hurricane.fixes import resolve_fixes
from geodense.hurricane.land_reduction import LandReduction
from geodense.hurricane.wind_field import build_wind_field, find_storms_in_range
from geodense.inputs.land import read_land
from tests.brute_force.winds import compute_max_winds
from tests.hurricane.synthetic_tracks import create_storm

SPHERE = pyproj.Geod(a=6_371_008.8, b=6_371_008.8)
QUADRANT_AZIMUTHS = {"ne": 45, "se": 135, "sw": 225, "nw": 315}


def read_storms(*storms):
    return read_tracks(pd.concat(storms))


def compute_winds(tracks, lon_lat, ranks=(1,), step_scale=1.0):
    fixes = resolve_fixes(tracks)
    segments, _ = build_wind_field(fixes, np.arange(fixes.track_count))
    return compute_ranked_winds(segments, np.array(lon_lat, float), np.array(ranks), step_scale)


def offset_locations(center, azimuths, kilometers):
    arguments = np.broadcast_arrays(*center, azimuths, np.multiply(kilometers, 1000.0))
    return np.column_stack(SPHERE.fwd(*(np.array(a, float).ravel() for a in arguments))[:2])


@pytest.mark.parametrize("center", [(-80, 25), (179.5, 20), (-179.5, -18), (60, -30), (-40, 55)])
def test_ranked_winds_match_brute_force(center):
    rng = np.random.default_rng(abs(int(center[0])))
    storms = []
    for i, fix_count in enumerate([1, 2, 5, 6, 4]):
        steps = rng.normal(0, 1 + 2 * (i == 4), (fix_count, 2))
        steps[2:3] *= i != 3  # one storm stalls
        path = center + steps.cumsum(axis=0)
        path[:, 0] = (path[:, 0] + 180) % 360 - 180
        storms.append(create_storm(f"s{i}", 2000, path, rng.uniform(30, 160, fix_count)))
    lon_lat = offset_locations(center, rng.uniform(0, 360, 45), np.geomspace(5, 1600, 45))
    expected = np.sort([compute_max_winds(storm, lon_lat) for storm in storms], axis=0)[::-1]
    tracks = read_storms(*storms)
    np.testing.assert_allclose(compute_winds(tracks, lon_lat, range(1, 6)), expected, atol=0.6)
    np.testing.assert_allclose(compute_winds(tracks, lon_lat, [2])[0], expected[1], atol=0.6)
    assert not compute_winds(tracks, lon_lat, [6, 900]).any()


def test_pruning_and_other_locations_change_no_result(hurdat_path):
    tracks = read_tracks(hurdat_path)
    lon_lat = np.random.default_rng(0).uniform([-95, 15], [-60, 45], (12_000, 2))
    all_ranks = compute_winds(tracks, lon_lat[:300], range(1, 39))
    np.testing.assert_allclose(
        compute_winds(tracks, lon_lat, [1, 3])[:, :300], all_ranks[[0, 2]], atol=1e-3
    )


@pytest.mark.parametrize("thread_count", [1, 3, 16])
def test_chunks_of_storms_change_no_result(hurdat_path, monkeypatch, thread_count):
    tracks = read_tracks(hurdat_path)
    lon_lat = np.random.default_rng(2).uniform([-95, 15], [-60, 45], (300, 2))
    expected = compute_winds(tracks, lon_lat, range(1, 39))
    monkeypatch.setattr(wind_field, "_CHUNK_SIZE", 20)
    with threads(thread_count):
        np.testing.assert_allclose(
            compute_winds(tracks, lon_lat, range(1, 39)), expected, atol=1e-3
        )


def test_storms_out_of_range_have_no_wind(hurdat_path):
    fixes = resolve_fixes(read_tracks(hurdat_path))
    all_storms, excluded_count = np.arange(fixes.track_count), 0
    for lon_lat in np.random.default_rng(3).uniform([-110, 0], [0, 65], (40, 1, 2)):
        excluded = np.setdiff1d(all_storms, find_storms_in_range(fixes, all_storms, lon_lat))
        segments, _ = build_wind_field(fixes, excluded)
        assert not compute_ranked_winds(segments, lon_lat, np.array([1])).any()
        excluded_count += len(excluded)
    assert excluded_count > 20 * fixes.track_count


def test_storm_is_in_range_between_distant_fixes():
    """The arc's midpoint is 1,100 km from the location, and 380 km from its own chord."""
    fixes = resolve_fixes(read_storms(create_storm("a", 2000, [(160, 0.1), (-160, 0.1)], 120)))
    lon_lat, storms = np.array([[180.0, 10.0]]), np.array([0])
    assert compute_ranked_winds(build_wind_field(fixes, storms)[0], lon_lat, np.array([1])).any()
    assert find_storms_in_range(fixes, storms, lon_lat).tolist() == [0]


def test_halving_the_time_steps_moves_no_wind_by_one_knot(hurdat_path):
    rng = np.random.default_rng(1)
    for _, storm in read_tracks(hurdat_path).groupby("storm"):
        lon_lat = storm.get_coordinates().to_numpy().repeat(40, axis=0)
        lon_lat += rng.normal(size=lon_lat.shape) * rng.choice([0.2, 1, 4], (len(lon_lat), 1))
        change = compute_winds(storm, lon_lat) - compute_winds(storm, lon_lat, step_scale=0.5)
        assert np.abs(change).max() < 1


@pytest.mark.parametrize("hemisphere", [1, -1])
def test_peak_is_the_recorded_wind_on_the_poleward_side_of_a_westward_storm(hemisphere):
    path = [(lon, 20 * hemisphere) for lon in (152, 150, 148)]
    offsets = np.arange(-100, 100.0)
    lon_lat = offset_locations(path[1], 0, offsets * hemisphere)
    winds = compute_winds(read_storms(create_storm("a", 2000, path, 120)), lon_lat)[0]
    assert winds.max() == pytest.approx(120, abs=1)
    assert 15 < offsets[winds.argmax()] < 40
    assert winds[offsets == 50] > winds[offsets == -50] + 10


@pytest.mark.parametrize("lat", [25, -25])
def test_recorded_radii_are_reproduced_in_each_quadrant(lat):
    storm = create_storm("a", 2000, [(150, lat)], 110)
    radii = {34: [200, 150, 90, 120], 50: [110, 85, 55, 70], 64: [55, 48, 38, 42]}
    for wind, values in radii.items():
        storm[[f"r{wind}_{quadrant}" for quadrant in QUADRANT_AZIMUTHS]] = values
    tracks, azimuths = read_storms(storm).assign(rmw=15.0), list(QUADRANT_AZIMUTHS.values())
    for wind, values in [*radii.items(), (110, [15] * 4)]:
        lon_lat = offset_locations((150, lat), azimuths, np.multiply(values, 1.852))
        tolerance = 0.1 if wind in (34, 110) else 4
        np.testing.assert_allclose(compute_winds(tracks, lon_lat)[0], wind, atol=tolerance)


def test_missing_radii_are_interpolated_over_short_gaps_only():
    def compute_middle_wind(radii):
        path = [(-60 - 4 * i, 25) for i in range(len(radii))]
        storm = create_storm("a", 2000, path)
        storm = storm.assign(**{f"r34_{quadrant}": radii for quadrant in QUADRANT_AZIMUTHS})
        return compute_winds(read_storms(storm), [(path[len(path) // 2][0], 25.9)]).item()

    assert compute_middle_wind([60, np.nan, 80]) == pytest.approx(compute_middle_wind([60, 70, 80]))
    assert compute_middle_wind([60, *[np.nan] * 3, 60]) == compute_middle_wind([np.nan] * 5)


def test_fixes_minutes_apart_do_not_distort_the_forward_motion():
    storm = create_storm("a", 2000, [(-60, 25), (-61, 25), (-62, 25)])
    extra_fix = storm.iloc[[1]].assign(lon=-61.1, time=storm["time"][1] + pd.Timedelta("2min"))
    lon_lat = offset_locations((-61, 25), np.arange(0, 360, 30), 60)
    expected = compute_winds(read_storms(storm), lon_lat)
    np.testing.assert_allclose(
        compute_winds(read_storms(storm, extra_fix), lon_lat), expected, atol=1
    )


def test_land_mask_matches_shapely():
    lon_lat = np.random.default_rng(0).uniform([-180, -89], [180, 90], (5000, 2))
    land = shapely.multipolygons(shapely.get_parts(read_land().geometry.to_numpy()))
    shapely.prepare(land)
    mask = LandReduction.from_arguments(read_land(), 0.8).compute_mask(lon_lat)
    np.testing.assert_array_equal(mask, shapely.contains_xy(land, *lon_lat.T))


def test_packaged_land_extends_three_kilometers_beyond_its_coastline():
    lon_lat = np.random.default_rng(0).uniform([-82, 24.5], [-80, 26], (5000, 2))
    land = read_land().clip_by_rect(-84, 23, -79, 28).to_crs(32617).union_all()
    distances = geopandas.points_from_xy(*lon_lat.T, crs=4326).to_crs(32617).distance(land)
    mask = LandReduction.from_arguments(None, 0.8).compute_mask(lon_lat)
    assert mask[distances < 2950].all()
    assert not mask[distances > 3050].any()


def test_land_polygons_may_overlap_have_holes_and_pass_the_antimeridian():
    with_hole = shapely.box(170, 0, 190, 10).difference(shapely.box(172, 2, 174, 4))
    reduction = LandReduction.from_arguments(
        [with_hole, shapely.box(176, 0, 178, 9, ccw=False)], 0.7
    )
    lon_lat = np.array([(171, 1), (173, 3), (177, 5), (-175, 5), (185, 5), (-165, 5)], float)
    assert reduction.compute_factors(lon_lat).tolist() == [0.7, 1, 0.7, 0.7, 0.7, 1]
