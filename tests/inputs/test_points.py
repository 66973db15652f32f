"""Weights, groups, times and query points: validation of user input."""

import datetime

import geopandas
import pandas as pd
import pytest

import geodense as gd

XY = [[5, 50], [5, 50], [5, 50]]
TIMES = pd.date_range("2024", periods=3)


def compute_labels(**options):
    return gd.dbscan(XY, "1 km", 2, crs=4326, **options).labels.tolist()


@pytest.mark.parametrize("combine", [list, pd.MultiIndex.from_tuples])
def test_by_accepts_tuples(combine):
    assert compute_labels(by=combine([("a", 1), ("a", 2), ("a", 1)])) == [0, -1, 0]


@pytest.mark.parametrize("duration", [datetime.timedelta.max, "1e300 days"])
def test_very_large_time_eps_does_not_overflow(duration):
    assert compute_labels(time=TIMES, time_eps=duration) == [0, 0, 0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"by": ["vessel", "day"]}, "ngroup"),
        ({"by": [[1], [1, 2], [3]]}, "names or numbers"),
        ({"track": [1], "time": TIMES}, "^`track` has shape"),
        ({"weights": TIMES - TIMES[0]}, "timedelta"),
    ],
)
def test_invalid_attributes_raise(options, message):
    with pytest.raises(gd.InputError, match=message):
        compute_labels(**options)


def test_point_outside_projection_is_predicted_as_noise():
    result = gd.dbscan(geopandas.GeoSeries.from_xy([5], [50], crs=4326).to_crs(32631), "1 km", 1)
    query_points = geopandas.GeoSeries.from_xy([100, 5], [0, 50], crs=4326)
    assert result.predict(query_points).tolist() == [-1, 0]


@pytest.mark.parametrize(
    "by", [[7] * 3, pd.Series([7] * 3, dtype="category"), [pd.Timestamp("2024-01-31").date()] * 3]
)
def test_predict_rejects_groups_of_incompatible_type(by):
    with pytest.raises(gd.InputError, match="text and the other is numbers"):
        gd.dbscan(XY, 1, 1, by=by).predict(XY, by=[str(name) for name in by])
