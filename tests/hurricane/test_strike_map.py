import numpy as np
import pytest
from numpy.testing import assert_allclose

import geodense as gd
from geodense.hurricane import risk, risk_map
from tests.hurricane.synthetic_tracks import create_random_walk_tracks, create_storm, create_tracks

CROSSING_PATH = [(-73, 20), (-67, 20)]


def get_pixel_centers(raster):
    return np.stack(np.meshgrid(raster.grid.x_centers, raster.grid.y_centers), axis=-1).reshape(
        -1, 2
    )


@pytest.mark.parametrize("bandwidth", ["auto", 0])
@pytest.mark.parametrize(
    ("center", "bounds"), [((-60, 20), (-64, 16, -56, 24)), ((180, -15), (176, -19, -176, -11))]
)
def test_risk_map_matches_risk_at_pixel_centers(center, bounds, bandwidth):
    tracks, _ = create_random_walk_tracks(0, center)
    options = {"bounds": bounds, "resolution": "40 km", "bandwidth": bandwidth}
    periods, rates = risk_map(tracks, **options), risk_map(tracks, value="rate", **options)
    result = risk(tracks, get_pixel_centers(rates), bandwidth=bandwidth)
    assert result["influence"].max() > 1
    assert_allclose(rates.values.ravel(), result["influence"] / 71, rtol=1e-5)
    assert_allclose(periods.values.ravel(), result["smooth_yr"].fillna(np.inf), rtol=1e-5)
    assert (periods.unit, rates.unit) == ("years", "storms per year")


def test_risk_map_smoothing_preserves_swath_area():
    rates = risk_map(create_tracks(create_storm("a", 2000, [(-50, 17), (-50, 23)])), value="rate")
    swath_area = 2 * 92.6 * 6 * 111.195 + np.pi * 92.6**2
    assert rates.total() * 100 == pytest.approx(swath_area, rel=0.005)
    assert rates.grid.pixel_height == pytest.approx(0.1)


def test_risk_map_is_null_if_uncovered_and_zero_without_strikes():
    options = {"bounds": (-180, -90, 180, 90), "resolution": "200 km", "value": "rate"}
    rates = risk_map(create_tracks(create_storm("a", 2000, CROSSING_PATH)), **options)
    manila, acapulco, lisbon = rates.sample(np.array([(121, 14.6), (-102, 15), (-9, 39)]))
    assert np.isnan(manila) and np.isnan(acapulco) and lisbon == 0


def test_risk_map_warns_if_entirely_uncovered():
    with pytest.warns(gd.GeodenseWarning, match="no part of the map"):
        assert np.isnan(risk_map(create_tracks(), bounds=(120, 10, 125, 15)).values).all()


def test_risk_map_default_extent_follows_tracks_and_basin(global_tracks):
    west, _, east, _ = risk_map(global_tracks, resolution="200 km").grid.bounds
    assert east - west > 330
    west, _, east, north = risk_map(global_tracks, resolution="200 km", basin="SP").grid.bounds
    assert 120 < west < 140 and 200 < east < 260 and north < 5


def test_risk_map_accepts_projected_template_grid():
    tracks = create_tracks(create_storm("a", 2000, CROSSING_PATH))
    corners = np.array([(300e3, 2100e3), (500e3, 2300e3)])
    grid = gd.counts(corners, "20 km", crs=32619)
    periods = risk_map(tracks, like=grid)
    assert periods.grid == grid.grid
    expected = risk(tracks, get_pixel_centers(grid), crs=32619)["smooth_yr"]
    assert_allclose(periods.values.ravel(), expected, rtol=1e-5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"basin": "WP"}, "do not cover basin='WP'"),
        ({"basin": "Atlantic"}, "NA, EP"),
        ({"basin": "NA", "bounds": (0, 0, 1, 1)}, "drop one"),
        ({"value": "years"}, "return_period, rate"),
        ({"resolution": 0.1}, "Write the unit"),
        ({"resolution": "1 m"}, "limit"),
    ],
)
def test_risk_map_rejects_invalid_options(options, message):
    with pytest.raises(gd.InputError, match=message):
        risk_map(create_tracks(create_storm("a", 2000, CROSSING_PATH)), **options)


@pytest.mark.parametrize("resolution", ["0.25°", "0.25 deg", "0.25degrees"])
def test_risk_map_accepts_resolution_in_degrees(resolution):
    raster = risk_map(create_tracks(create_storm("a", 2000, CROSSING_PATH)), resolution=resolution)
    assert raster.grid.pixel_height == pytest.approx(0.25)
