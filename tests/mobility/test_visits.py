"""What stays and DBSCAN's visits have in common, and the options of `max_speed`."""

import geopandas
import numpy as np
import pandas as pd
import pytest

import geodense as gd
from tests.mobility.simulated_tracks import create_track, simulate_tracks

OPTIONS = {"time": "time", "track": "track", "crs": 4326}


def list_stays(fixes, **options):
    return gd.detect_stays(fixes, "100 m", "1 min", **OPTIONS, **options).get_stays()


def list_visits(fixes, min_samples=2, max_speed="1 kt", **options):
    result = gd.dbscan(fixes, "100 m", min_samples, max_speed=max_speed, **OPTIONS, **options)
    return result.get_visits()


parametrize_methods = pytest.mark.parametrize("list_rows", [list_stays, list_visits])


@parametrize_methods
@pytest.mark.parametrize(
    ("meters", "seconds", "expected_seconds", "expected_gap_hours"),
    [
        pytest.param([0, 1000, 1000, 2000], [0, 60, 28860, 28920], [28800], [8], id="sleep"),
        pytest.param([0, 5] * 1800, range(3600), [3599], [0], id="noise"),
        pytest.param([0] * 29 + [300] + [0] * 30, range(0, 3600, 60), [3540], [0], id="outlier"),
        pytest.param([0] * 4, [0, 60, 2592000, 2592060], [60, 60], [0, 0], id="long_gap"),
        pytest.param([0, 600, 5000, 5600], [0, 60, 86400, 86460], [], [], id="moving_after_gap"),
        pytest.param([0, 0, 0], [0, 3600, 90000], [90000], [24], id="intervals_at_limits"),
        pytest.param([0] * 99 + [400, 800] + [0] * 99, range(200), [199], [0], id="burst"),
        pytest.param([0, 0, 400, 800, 0, 0], range(0, 360, 60), [60, 60], [0, 0], id="round_trip"),
        pytest.param(
            [0, 0, 900, 900, 0, 0], [0, 600, 900, 900, 1200, 1800], [1800], [0], id="duplicate"
        ),
    ],
)
def test_durations_and_gaps(list_rows, meters, seconds, expected_seconds, expected_gap_hours):
    table = list_rows(create_track(meters, seconds))
    assert (table.duration_h * 3600).tolist() == pytest.approx(expected_seconds)
    assert table.gap_h.tolist() == pytest.approx(expected_gap_hours)


@parametrize_methods
def test_max_gap_ends_visit(list_rows):
    fixes = create_track([0] * 4, [0, 60, 7260, 7320])
    assert len(list_rows(fixes, max_gap="2 h")) == 1
    assert len(list_rows(fixes, max_gap="119 min")) == 2


@pytest.mark.parametrize("speed", [1.4, 10])
@pytest.mark.parametrize("interval", [1, 5, 30, 60, 300])
def test_simulated_stays_are_recovered(interval, speed):
    track_count = 20 if interval == 1 else 60
    fixes, count, dwell_hours = simulate_tracks(interval, track_count=track_count, speed=speed)
    stays = gd.detect_stays(fixes, **OPTIONS).get_stays()
    assert len(stays) == pytest.approx(count, rel=0.01)
    assert stays.duration_h.sum() == pytest.approx(dwell_hours, rel=0.03)
    visits = list_visits(fixes)
    assert len(visits) == pytest.approx(count, rel=0.05)
    assert visits.duration_h.sum() == pytest.approx(dwell_hours, rel=0.03)


@parametrize_methods
def test_row_order_and_thread_count_do_not_matter(list_rows):
    fixes = simulate_tracks(2, track_count=12).fixes
    fixes["track"] = "vehicle " + fixes["track"].astype(str)
    columns = ["track", "start", "end", "size"]
    with gd.threads(1):
        expected = list_rows(fixes)[columns]
    for rows in fixes, fixes.sort_values("time"), fixes.sample(frac=1, random_state=0):
        with gd.threads(7):
            pd.testing.assert_frame_equal(list_rows(rows)[columns], expected)


@parametrize_methods
@pytest.mark.parametrize("copy_count", [2, 4, 10])
def test_copies_of_an_outlier_do_not_end_visit(list_rows, copy_count):
    fixes = create_track([0, 0, 0, 900, 0, 0, 0], 300 * np.arange(7))
    rows = list_rows(pd.concat([fixes] * copy_count))
    assert rows["duration_h"].max() == 0.5


@parametrize_methods
def test_categorical_tracks_are_ordered_by_value(list_rows):
    fixes = pd.concat([create_track([0, 0], [0, 60], track) for track in "ba"])
    fixes["track"] = pd.Categorical(fixes["track"], ["b", "a"])
    points = geopandas.points_from_xy(fixes["lon"], fixes["lat"], crs=4326)
    assert list_rows(geopandas.GeoDataFrame(fixes, geometry=points))["track"].tolist() == ["a", "b"]


def test_fix_after_gap_is_not_a_stop():
    fixes = create_track([0, 600, 5000, 5600], [0, 60, 86400, 86460])
    assert list_visits(fixes, min_samples=1).empty


def test_sparse_track_keeps_its_average_speed():
    fixes = create_track(np.arange(5) * 1000, np.arange(5) * 3600)
    assert gd.dbscan(fixes, "100 m", 1, max_speed="1.1 km/h", **OPTIONS).n_moving == 0
    assert gd.dbscan(fixes, "100 m", 1, max_speed="0.9 km/h", **OPTIONS).n_moving == 5


@pytest.mark.parametrize(
    "meters",
    [[0, 0, 80, 80, 160, 160, 0, 0], [*np.repeat(range(0, 480, 80), 2), 320, 240, 160, 0, 0]],
)
def test_moving_within_cluster_is_one_visit(meters):
    visits = list_visits(create_track(meters, 60 * np.arange(len(meters))))
    assert (visits.duration_h * 60).tolist() == pytest.approx([len(meters) - 1])


def test_clusters_sum_their_visits(ships):
    result = gd.dbscan(ships, "100 m", 30, time="time", track="vessel", max_speed="0.5 kt")
    visits, clusters = result.get_visits(), result.clusters()
    assert list(visits) == ["track", "cluster", "start", "end", "duration_h", "gap_h", "size"]
    expected = visits.groupby("cluster").agg(
        visits=("size", "count"),
        vehicles=("track", "nunique"),
        dwell_h=("duration_h", "sum"),
        gap_h=("gap_h", "sum"),
        size=("size", "sum"),
    )
    np.testing.assert_allclose(clusters[expected.columns], expected)


def test_by_with_time_gives_visits():
    fixes = create_track([0, 0], [0, 1800])
    result = gd.dbscan(fixes, "100 m", 2, by="track", time="time", crs=4326)
    assert result.get_visits()[["track", "duration_h"]].to_numpy().tolist() == [["a", 0.5]]
    with pytest.raises(gd.InputError, match="Visits need tracks"):
        gd.dbscan(fixes, "100 m", 2, by="track", crs=4326).get_visits()


def test_dates_without_time_of_day_raise():
    fixes = create_track(np.arange(6) * 55, np.arange(6) * 5).assign(
        date="17/05/2022", clock=[f"08:00:{second:02}" for second in range(0, 30, 5)]
    )
    with pytest.raises(gd.InputError, match="time of day"):
        gd.dbscan(fixes, "100 m", 2, time="date", max_speed="1 m/s", crs=4326)
    with pytest.raises(gd.InputError, match="time of day"):
        gd.detect_stays(fixes, time="date", crs=4326)
    result = gd.dbscan(fixes, "100 m", 2, time=("date", "clock"), max_speed="1 m/s", crs=4326)
    assert result.n_moving == 6


def test_daily_fixes_accept_date_order():
    fixes = create_track([0, 0], [0, 0]).assign(time=["01/02/2024", "02/02/2024"])
    assert list_stays(fixes, date_order="dmy").duration_h.tolist() == [24]
    assert list_visits(fixes, date_order="dmy").duration_h.tolist() == [24]


def test_reported_speed_replaces_measured_speed():
    fixes = create_track([0, 0, 0, 0, 900], range(0, 300, 60))
    fixes["reported"] = [1.8, 1.9, None, 0, None]
    options = {"max_speed": "1 kt", "speed": "reported", "speed_unit": "km/h", "crs": 4326}
    timed = gd.dbscan(fixes, "100 m", 1, time="time", **options)
    assert timed.labels.tolist() == [0, -1, 0, 0, -1]
    assert gd.dbscan(fixes, "100 m", 1, **options).labels.tolist() == [0, -1, 0, 0, 1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_speed": "1 kt", "speed": [0, 0]}, "needs its `speed_unit`"),
        ({"max_speed": "1 kt", "speed": [0, 0], "speed_unit": "m"}, "not 'm'"),
        ({"max_speed": "1 kt", "speed": [0, -1], "speed_unit": "kt"}, "Row 1 has the speed"),
        ({"max_speed": "1 kt", "speed": ["n", 0], "speed_unit": "kt"}, "Row 0 has the speed"),
        ({"speed": [0, 0], "speed_unit": "kt"}, "needs `max_speed`"),
        ({"max_speed": "1 kt", "speed_unit": "kt"}, "needs `speed`"),
        ({"max_gap": 5}, "max_gap=5 needs a unit"),
    ],
)
def test_invalid_speed_options_raise(options, message):
    with pytest.raises(gd.InputError, match=message):
        gd.dbscan(create_track([0, 0], [0, 60]), "100 m", **OPTIONS, **options)


def test_speeds_accept_track():
    fixes = pd.concat([create_track([0, 60], [0, 60]), create_track([0, 120], [0, 60], "b")])
    np.testing.assert_allclose(gd.speeds(fixes, **OPTIONS), [1, 1, 2, 2])


def test_maps_of_stops_rank_clusters_by_dwell():
    fixes = create_track([0] * 5 + [5000] * 2, [0, 60, 120, 180, 240, 600, 7800])
    ax = gd.dbscan(fixes, "100 m", 2, max_speed="1 kt", **OPTIONS).plot()
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["1: 2 h", "0: 0.07 h"]


def test_group_precedes_time_columns():
    fixes = create_track([0, 0], [0, 60])
    table = gd.dbscan(fixes, "100 m", 2, by="track", time="time", crs=4326).clusters()
    assert table.columns[-9:-7].tolist() == ["group", "start"]


def test_visits_ignore_later_change_of_track_array():
    fixes = create_track([0] * 6, range(0, 360, 60))
    identifiers = np.array([1, 1, 1, 0, 0, 0])
    result = gd.dbscan(fixes, "100 m", 2, **OPTIONS | {"track": identifiers})
    identifiers[:] = 2
    assert result.get_visits()["track"].tolist() == [0, 1]
