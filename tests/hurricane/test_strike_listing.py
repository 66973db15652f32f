import geopandas
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import geodense as gd
from geodense.hurricane import risk, strikes
from tests.hurricane.synthetic_tracks import create_random_walk_tracks, create_storm, create_tracks


def test_strikes_lists_known_storms_at_boston(atlantic_tracks):
    result = strikes(atlantic_tracks, np.array([(-71.0589, 42.3601)]), include_excluded=True)
    assert result["season"].tolist() == [1904, 1944, 1954, 1960, 1991]
    assert result["counted"].tolist() == [False, True, True, True, True]
    assert result["name"].tolist()[2:] == ["CAROL", "DONNA", "BOB"]


def test_strikes_reports_closest_point_and_maximum_wind():
    tracks = create_tracks(create_storm("a", 2000, [(-70, 19), (-70, 21)], [80, 120]))
    locations = geopandas.GeoSeries.from_xy([-50, -70.5], [20, 20], index=["far", "near"], crs=4326)
    (result,) = strikes(tracks, locations).itertuples()
    assert (result.place, result.storm) == ("near", "a")
    assert result.dist_km == pytest.approx(52.24, abs=0.01)
    assert result.wind == pytest.approx(100 + 20 * np.sqrt(92.6**2 - 52.24**2) / 111.2, abs=0.05)
    assert abs(result.time - pd.Timestamp("2000-08-01 03:00", tz=result.time.tz)).seconds < 20
    assert_allclose(result.geometry.coords[0], (-70, 20), atol=1e-3)


@pytest.mark.parametrize("center", [(-60, 20), (180, -15), (10, 90)])
def test_strikes_row_counts_match_risk(center):
    tracks, locations = create_random_walk_tracks(3, center)
    result = strikes(tracks, locations, include_excluded=True)
    assert not result["counted"].all()
    for rows, statuses in (result[result["counted"]], ["EX"]), (result, []):
        counts = risk(tracks, locations, exclude_status=statuses)["storms"]
        assert_array_equal(np.bincount(rows["place"], minlength=len(locations)), counts)
    assert result["dist_km"].max() <= 92.6 and result["wind"].min() >= 64


def test_strikes_warns_about_uncovered_locations():
    with pytest.warns(gd.GeodenseWarning, match="does not mean safe"):
        result = strikes(create_tracks(), np.array([(121, 14.6)]))
    assert result.empty and "dist_km" in result
