import geopandas
import numpy as np
import pandas as pd
import pytest
import shapely
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import norm

import geodense as gd
from geodense.hurricane import read_tracks, risk
from tests.brute_force import RADIUS
from tests.brute_force import hurricanes as brute_force
from tests.hurricane.synthetic_tracks import create_random_walk_tracks, create_storm, create_tracks

CITIES = np.array(
    [
        (-80.1918, 25.7617),  # Miami
        (-90.0715, 29.9511),  # New Orleans
        (-94.7977, 29.3013),  # Galveston
        (-75.5288, 35.2505),  # Cape Hatteras
        (-70.0995, 41.2835),  # Nantucket
        (-71.0589, 42.3601),  # Boston
    ]
)
TARGET = np.array([[-70.0, 20.0]])
#: A segment through `TARGET`, with both fixes outside the radius.
CROSSING_PATH = [(-73, 20), (-67, 20)]
CENTERS = [(-60, 20), (180, -15), (10, 90), (100, 0), (-179, 70)]


def compute_risk_at_target(*storms, **options):
    return risk(create_tracks(*storms), TARGET, **options).iloc[0]


@pytest.mark.parametrize(
    ("min_wind", "expected_counts"), [(64, [28, 17, 19, 34, 8, 4]), (96, [13, 7, 6, 5, 1, 0])]
)
def test_risk_matches_known_atlantic_counts(atlantic_tracks, min_wind, expected_counts):
    result = risk(atlantic_tracks, CITIES, min_wind=min_wind)
    assert result["storms"].tolist() == expected_counts
    assert result["seasons"].tolist() == [125] * 6


def test_risk_statistics_for_five_strikes_in_century():
    result = compute_risk_at_target(
        *(create_storm(f"s{k}", 1950 + k, CROSSING_PATH) for k in range(5))
    )
    assert (result["storms"], result["seasons"], result["return_yr"]) == (5, 100, 20)
    assert_allclose([result["return_lo"], result["return_hi"]], [8.6, 61.6], atol=0.05)
    assert result["chance"] == pytest.approx(1 - np.exp(-30 / result["smooth_yr"]))
    assert result["smooth_yr"] == pytest.approx(100 / result["influence"])


def test_risk_without_strikes_has_null_period_and_positive_influence():
    result = compute_risk_at_target(create_storm("near", 2000, [(-73, 21.5), (-67, 21.5)]))
    assert result["storms"] == 0 < result["chance"]
    assert result[["return_yr", "return_hi", "max_wind"]].isna().all()
    assert result["return_lo"] == pytest.approx(100 / -np.log(0.025))
    assert 0.1 < result["influence"] < 0.4


@pytest.mark.parametrize(
    ("path", "wind", "status", "expected_count"),
    [
        (CROSSING_PATH, 100, "HU", 1),
        ([(-70, 20)] * 9, 100, "HU", 1),
        ([*CROSSING_PATH, *CROSSING_PATH, *CROSSING_PATH], 100, "HU", 1),
        ([(-70, 20)], 64, "HU", 1),
        ([(-70, 20)], 63.9, "TS", 0),
        (CROSSING_PATH, 100, ["HU", "EX"], 1),
        (CROSSING_PATH, 100, ["EX", "HU"], 0),
        (CROSSING_PATH, 100, "Extratropical cyclone", 0),
        (CROSSING_PATH, 100, None, 1),
        (CROSSING_PATH, [80, 30], "HU", 0),  # 62 kt on entering the circle
        (CROSSING_PATH, [85, 30], "HU", 1),
        ([(-73, 20), (-70, 20), (-67, 20)], [100, np.nan, 100], "HU", 1),
    ],
)
def test_risk_applies_strike_definition(path, wind, status, expected_count):
    assert (
        compute_risk_at_target(create_storm("a", 2000, path, wind, status))["storms"]
        == expected_count
    )


def test_risk_applies_options():
    weak_storm = create_storm("a", 2000, [(-73, 21), (-67, 21)], 50, "EX")
    options = {"radius": "120 km", "min_wind": "55 mph", "exclude_status": (), "horizon": 100}
    assert compute_risk_at_target(weak_storm, bandwidth=0, **options)["chance"] == pytest.approx(
        1 - np.exp(-1)
    )
    for override in {"radius": "60 nmi"}, {"min_wind": 51}, {"exclude_status": "ex"}:
        assert compute_risk_at_target(weak_storm, **options | override)["storms"] == 0


@pytest.mark.parametrize("center", CENTERS)
@pytest.mark.parametrize(("radius", "min_wind"), [(92_600, 64), (20_000, 0), (300_000, 96)])
def test_risk_counts_match_dense_sampling(center, radius, min_wind):
    tracks, locations = create_random_walk_tracks(radius, center)
    result = risk(tracks, locations, radius=radius, min_wind=min_wind, bandwidth=0)
    expected_counts, expected_winds = brute_force.count_strikes(
        tracks, locations, radius, min_wind, sample_count=2000
    )
    assert expected_counts.any()
    assert_array_equal(result["storms"], expected_counts)
    assert_allclose(result["max_wind"], expected_winds, atol=0.06)


@pytest.mark.parametrize("thread_count", [3, 16, 200])
@pytest.mark.parametrize("accumulators_per_location", [1, 5])
def test_risk_counts_are_independent_of_location_subsets(
    monkeypatch, thread_count, accumulators_per_location
):
    tracks, locations = create_random_walk_tracks(92_600, CENTERS[1])
    with gd.threads(1):
        expected = risk(tracks, locations, bandwidth=0)
    monkeypatch.setattr(
        "geodense._numba.arcs.strikes._MAX_ACCUMULATOR_COUNT",
        accumulators_per_location * len(locations),
    )
    with gd.threads(thread_count):
        result = risk(tracks, locations, bandwidth=0)
    assert expected["storms"].any()
    pd.testing.assert_frame_equal(result, expected, check_exact=True)


@pytest.mark.parametrize(
    ("center", "radius", "sigma"),
    [
        (CENTERS[0], 92_600, 100_000),
        (CENTERS[0], 20_000, 200_000),
        (CENTERS[1], 92_600, 10_000),
        (CENTERS[2], 92_600, 50_000),
        (CENTERS[3], 400_000, 30_000),
        ((-179, 78), 300_000, 500_000),
    ],
)
def test_influence_matches_monte_carlo(center, radius, sigma):
    tracks, locations = create_random_walk_tracks(sigma, center)
    result = risk(tracks, locations[:8], radius=radius, bandwidth=sigma)["influence"]
    expected = brute_force.estimate_influence(tracks, locations[:8], radius, 64, sigma)
    assert expected.max() > 0.1
    assert result.tolist() == pytest.approx(expected.tolist(), rel=0.02, abs=0.02)


def test_influence_matches_monte_carlo_on_real_storms(global_tracks):
    """At sea and on the coast, the filter is Gaussian."""
    tracks = global_tracks[global_tracks["basin"] == "NA"]
    nearby_tracks = tracks[
        tracks["storm"].isin(tracks[tracks["wind"] >= 64].cx[-101:-64, 19:48]["storm"])
    ]
    expected = brute_force.estimate_influence(
        nearby_tracks, CITIES, 92_600, 64, 100_000, draw_count=2**12, sample_count=40
    )
    result = risk(tracks, CITIES, bandwidth="100 km")["influence"]
    assert result.tolist() == pytest.approx(expected.tolist(), rel=0.02, abs=0.02)


@pytest.mark.parametrize("bearing", [0, 1, 30, 89, 90])
@pytest.mark.parametrize("radius", [2_000, 92_600])
def test_influence_matches_normal_cdf_for_straight_tracks(bearing, radius):
    """With 50 identical tracks, the absolute tolerance is negligible."""
    east, north = np.sin(np.radians(bearing)), np.cos(np.radians(bearing))
    path = [(80 + step * east, step * north) for step in range(-8, 9)]
    storms = [create_storm(f"s{k}", 1950 + k, path, month=6) for k in range(50)]
    offsets = np.linspace(0, 250_000, 11)
    locations = [80, 0] + np.degrees(offsets[:, None] / RADIUS) * [-north, east]
    result = risk(
        create_tracks(*storms, sentinel_location=(60, 20)),
        locations,
        radius=radius,
        bandwidth="100 km",
    )
    expected = 50 * (norm.cdf((offsets + radius) / 1e5) - norm.cdf((offsets - radius) / 1e5))
    assert result["influence"].tolist() == pytest.approx(expected.tolist(), rel=0.02, abs=0.02)


@pytest.mark.parametrize("bandwidth", [0, "1 m", "1e-9 m"])
def test_influence_converges_to_count_for_small_bandwidth(bandwidth):
    result = risk(*create_random_walk_tracks(1, CENTERS[0]), bandwidth=bandwidth)
    assert_allclose(result["influence"], result["storms"].astype(float), atol=1e-3)


def test_risk_is_independent_of_batch_order_crs_and_threads():
    tracks, locations = create_random_walk_tracks(2, CENTERS[1])
    batch_result = risk(tracks, locations).drop(columns="geometry")
    with gd.threads(1):
        single_result = risk(tracks.sample(frac=1, random_state=0).to_crs(3832), locations[7:8])
    assert_allclose(
        single_result[batch_result.columns].astype(float),
        batch_result[7:8].astype(float),
        rtol=1e-6,
    )


def test_risk_preserves_rows_index_and_crs():
    points = [shapely.Point(-70, 20), None, shapely.Point(-60, 30)]
    locations = geopandas.GeoDataFrame({"id": [3, 2, 1]}, list("cab"), geometry=points, crs=4326)
    locations = locations.to_crs(3857)
    with pytest.warns(gd.GeodenseWarning, match="1 of the places have no location"):
        result = risk(create_tracks(create_storm("a", 2000, CROSSING_PATH)), locations)
    pd.testing.assert_frame_equal(result[["id", "geometry"]], locations)
    assert result["storms"].tolist() == [1, pd.NA, 0]
    assert max(map(len, result.columns)) <= 10


def test_risk_accepts_empty_locations():
    assert risk(create_tracks(), np.empty((0, 2)))["storms"].tolist() == []


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"radius": 50}, "'50 km' or '50 nmi'"),
        ({"radius": "2000 km"}, "over the limit"),
        ({"radius": "-1 km"}, "above 0"),
        ({"bandwidth": 75}, "Write the unit"),
        ({"bandwidth": "600 km"}, "over the limit"),
        ({"min_wind": 900}, "over the limit of 250 kt"),
        ({"min_wind": 3}, "category"),
        ({"horizon": 0}, "years above 0"),
        ({"seasons": (2020, 2000)}, "first and the last"),
        ({"seasons": 2020}, "first and the last"),
        ({"seasons": (1800, 1850)}, "run from 1921 to 2020"),
        ({"exclude_status": [1]}, "Give statuses"),
        ({"metric": "projected"}, "haversine"),
    ],
)
def test_risk_rejects_invalid_options(options, message):
    with pytest.raises(gd.InputError, match=message):
        compute_risk_at_target(**options)


def test_risk_rejects_empty_tracks():
    tracks = read_tracks(create_storm("a", 2000, CROSSING_PATH))
    with pytest.raises(gd.InputError, match="no fixes"):
        risk(tracks[tracks["wind"] > 200], TARGET)
