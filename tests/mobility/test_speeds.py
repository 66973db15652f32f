"""Speeds, stopping locations, and what time and groups add to the clusters table."""

import geopandas
import numpy as np
import pandas as pd
import pytest

import geodense as gd
from tests import brute_force

DEGREES_PER_METER = 1 / np.radians(brute_force.RADIUS)


def create_fixes(**tracks):
    """Return a layer on the equator, from each vehicle's (minute, meters east) pairs."""
    rows = [(name, *fix) for name, track in tracks.items() for fix in track]
    table = pd.DataFrame(rows, columns=["vehicle", "minute", "east"])
    table["time"] = pd.Timestamp("2024-03-01", tz="Europe/Oslo") + table.minute * pd.Timedelta(
        "1min"
    )
    points = geopandas.points_from_xy(table.east * DEGREES_PER_METER, 0 * table.east)
    return geopandas.GeoDataFrame(table, geometry=points, crs=4326)


def create_stay(first, last, east):
    return [(minute, east) for minute in range(first, last + 1, 10)]


def test_speeds_match_brute_force():
    rng = np.random.default_rng(0)
    xy = brute_force.scatter_around(rng, 180, 89.9, 5000, 300)
    seconds, by = rng.permutation(5000)[:300], rng.integers(40, size=300)
    expected = np.full(300, np.nan)
    for group in set(by):
        rows = sorted(np.flatnonzero(by == group), key=seconds.__getitem__)
        for row, other in zip(rows, rows[1:2] + rows, strict=False) if len(rows) > 1 else ():
            meters = brute_force.compute_distances(xy[[row]], xy[[other]], "haversine").item()
            expected[row] = meters / abs(seconds[row] - seconds[other])
    actual = gd.speeds(xy, seconds.astype("datetime64[s]"), by=by, crs=4326)
    np.testing.assert_allclose(actual, expected, rtol=1e-9)


def test_speeds_handle_repeated_and_missing_times():
    layer = create_fixes(
        a=[(0, 0), (0, 0), (1, 60), (1, 60), (2, 240), (np.nan, 0)], b=[(0, 5), (0, 9)]
    )
    expected = [1, 1, 1, 1, 3, np.nan, np.nan, np.nan]
    np.testing.assert_allclose(gd.speeds(layer, "time", by="vehicle"), expected)
    assert gd.speeds(layer[:0], "time", by="vehicle").shape == (0,)


def test_dwell_is_sum_of_visit_durations():
    jitter = (31, 90)  # fast, but still at the berth
    layer = create_fixes(
        a=[
            *create_stay(0, 60, 0),
            jitter,
            (70, 3000),
            *create_stay(80, 130, 6000),
            *create_stay(600, 660, 0),
        ],
        b=[*create_stay(0, 30, 10), (38, 900), (42, 1400), *create_stay(50, 90, 10)],
    ).sample(frac=1, random_state=0)
    result = gd.dbscan(layer, "100 m", 4, time="time", track="vehicle", max_speed="0.1 m/s")
    berth, other = result.clusters().sort_values("centre_x").itertuples()
    assert (berth.visits, berth.vehicles, berth.duration_h) == (4, 2, 11)
    assert berth.dwell_h == pytest.approx((60 + 60 + 30 + 40) / 60)
    assert (other.visits, other.vehicles, other.dwell_h) == (1, 1, pytest.approx(50 / 60))
    assert str(other.start) == "2024-03-01 01:20:00+01:00"
    moving = result.points().query("kind == 'moving'")
    assert sorted(moving.minute) == [31, 38, 42, 70]
    assert (result.n_moving, result.n_missing, set(moving.cluster)) == (4, 0, {-1})


def test_ship_stops_form_compact_clusters(ships):
    result = gd.dbscan(ships, "100 m", 30, time="time", track="vessel", max_speed="0.5 kt")
    clusters = result.clusters()
    assert 150 <= len(clusters) <= 170
    assert clusters.radius_m.max() < 500
    assert clusters.duration_h.median() == pytest.approx(80, abs=5)
    assert clusters.dwell_h.median() == pytest.approx(5, abs=1)


def test_multiple_vehicles_without_track_raise(ships):
    ships = gd.read(ships)
    for by in None, ships["vessel"] % 20, ships["time"].dt.date:
        with pytest.raises(gd.InputError, match="several vehicles"):
            gd.dbscan(ships, "100 m", 30, time="time", max_speed="0.5 kt", by=by)
    assert gd.dbscan(ships, "100 m", 30, time="time", max_speed="0.5 kt", by="vessel").n_clusters


def test_max_speed_without_unit_raises():
    with pytest.raises(gd.InputError, match=r"'0\.5 kt'"):
        gd.dbscan(create_fixes(a=create_stay(0, 60, 0)), "100 m", time="time", max_speed=0.5)


def test_all_moving_fixes_give_advice():
    layer = create_fixes(a=[(minute, minute * 500) for minute in range(9)])
    result = gd.dbscan(layer, "100 m", time="time", max_speed="1 kt")
    assert result.clusters().empty
    assert "faster than max_speed" in result.summary()["advice"]


def test_groups_and_time_apply_to_clusters_and_predict():
    layer = create_fixes(
        a=[*create_stay(0, 30, 0), *create_stay(300, 330, 0)], b=create_stay(0, 30, 0)
    )
    result = gd.dbscan(layer, "50 m", 2, by="vehicle", time="time", time_eps="10 min")
    table = result.clusters()
    assert table.group.tolist() == ["a", "a", "b"]
    assert table.duration_h.tolist() == [0.5] * 3
    assert (table.end - table.start == pd.Timedelta("30min")).all()

    new = create_fixes(c=[(0, 0)], b=[(35, 40), (300, 0)], a=[(340, 0), (341, 0), (0, 51)])
    assert result.predict(new).tolist() == [-1, 2, -1, 1, -1, -1]
    in_utc = new.to_crs(3857).assign(time=new.time.dt.tz_convert("UTC"))
    assert result.predict(in_utc).tolist() == [-1, 2, -1, 1, -1, -1]
    with pytest.raises(gd.InputError, match="time zone"):
        result.predict(new, time=new.time.dt.tz_localize(None))


def test_predict_requires_same_options_as_fit():
    xy = np.zeros((3, 2))
    with pytest.raises(gd.InputError, match="found with `by`"):
        gd.dbscan(xy, 1, 2, by=[1, 1, 2]).predict(xy)
    with pytest.raises(gd.InputError, match="found without `by`"):
        gd.dbscan(xy, 1, 2).predict(xy, by=[1, 1, 2])
    assert gd.dbscan(xy, 1, 2).predict([[1e99, 0], [np.nan, 0], [0, 1]]).tolist() == [-1, -1, 0]
