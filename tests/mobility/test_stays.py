"""Stays, and their locations, trips, flows, files and maps."""

import base64
import json
import re
import zlib

import geopandas
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pyogrio
import pytest
from click.testing import CliRunner

import geodense as gd
from geodense._numba.mobility.stays import StayRule, find_stays
from geodense._numba.mobility.tracks import TrackArrays
from geodense.cli import main
from tests import brute_force
from tests.mobility.simulated_tracks import START, create_track

OPTIONS = {"time": "time", "track": "track", "crs": 4326}
LAYER_COLUMNS = {
    "stays": "track location start end duration_h gap_h size",
    "locations": "location visits vehicles dwell_h gap_h",
    "trips": "track origin dest start end duration_h gap_h length_km",
    "flows": "origin dest trips vehicles median_h",
}


@pytest.fixture
def commuters():
    """Two tracks between locations 3 km apart. The first ends with a round trip."""
    meters = [0, 0, 1500, 3000, 3000, 0, 0, 500, 1000, 0, 0]
    return pd.concat(
        [
            create_track([10, 10, 3010, 3010], [0, 600, 7800, 8400], "second"),
            create_track(meters, 600 * np.arange(len(meters)), "first"),
        ]
    )


def decode_scene(web_map):
    """Return the JSON that a web map embeds, which is the first of its compressed blobs."""
    blob = re.search(r'\["(eA[\w+/=]+)"', web_map.get_root().render())[1]
    return zlib.decompress(base64.b64decode(blob)).decode()


def generate_random_walk(rng, size):
    """Return meters and seconds of a walk whose step length varies, with outliers and gaps."""
    scales = np.repeat(rng.choice([1, 10, 30, 100], size // 25), 25)[:, None]
    xy = np.cumsum(rng.normal(size=(size, 2)) * scales, axis=0)
    xy += 300 * (rng.random((size, 1)) < 0.03)
    return xy, np.cumsum(rng.choice([1, 30, 60, 90_000], size, p=[0.3, 0.4, 0.298, 0.002]))


@pytest.mark.parametrize(
    "origin", [None, (180, 10), (0, 89.99)], ids=["plane", "antimeridian", "pole"]
)
def test_stays_satisfy_their_definition(origin):
    xy, seconds = generate_random_walk(np.random.default_rng(0), 5000)
    metric, crs = "projected", None
    if origin:
        metric, crs = "haversine", 4326
        local_crs = f"+proj=aeqd +lon_0={origin[0]} +lat_0={origin[1]}"
        points = geopandas.GeoSeries.from_xy(*(xy - np.median(xy, axis=0)).T, crs=local_crs)
        xy = points.to_crs(4326).get_coordinates().to_numpy()
    times = START + seconds.astype("timedelta64[s]")
    result = gd.detect_stays(xy, 100, time=times, crs=crs)
    stays = result.get_stays()
    centers = stays.get_coordinates().to_numpy()
    assert len(stays) > 50
    assert (stays.start.to_numpy()[1:] > stays.end.to_numpy()[:-1]).all()
    for stay in stays.itertuples():
        rows = np.flatnonzero(result.labels == stay.Index)
        span = np.arange(rows[0], rows[-1] + 1)
        distances = brute_force.compute_distances(xy[span], centers[[stay.Index]], metric).ravel()
        assert span[distances <= 100].tolist() == rows.tolist()
        assert (stay.start, stay.end, stay.size) == (times[rows[0]], times[rows[-1]], len(rows))
        assert seconds[rows[-1]] - seconds[rows[0]] >= 300
        assert np.diff(seconds[span]).max() <= 86_400
        assert ((np.diff(rows) <= 2) | (np.diff(seconds[rows]) <= 120)).all()
        if origin is None:
            np.testing.assert_allclose(xy[rows].mean(axis=0), centers[stay.Index])
    assert stays.location.tolist() == gd.dbscan(centers, 100, 1, crs=crs).labels.tolist()
    for layer in result.get_locations(), result.get_trips(), result.get_flows():
        assert layer.is_valid.all()


@pytest.mark.parametrize("seed", range(20))
def test_chunks_do_not_change_stays(seed):
    rng = np.random.default_rng(seed)
    xy, seconds = generate_random_walk(rng, 3000)
    xy[1000 : 1000 + 50 * seed] = xy[1000]
    offsets = np.unique([0, *rng.integers(3000, size=seed**2), 3000])
    tracks = TrackArrays(np.ascontiguousarray(xy.T), seconds * 1e6, offsets)
    rule = StayRule(100.0**2, 300e6, 86_400e6)
    expected = find_stays(tracks, rule, 3000)
    assert len(expected) > 20
    for thread_count in 1, 3, 16:
        with gd.threads(thread_count):
            np.testing.assert_array_equal(find_stays(tracks, rule, 5), expected)


@pytest.mark.parametrize("thread_count", [1, 3, 16])
@pytest.mark.parametrize("row_order", ["track", "time", "random"])
def test_row_order_and_threads_do_not_change_stays(row_order, thread_count):
    """One long track and many short ones, against a separate call for each track."""
    rng, sizes = np.random.default_rng(4), [300_000, *[5000] * 20]
    names = rng.permutation([f"vehicle {i}" for i in range(len(sizes))])
    parts = {}
    for name, size in zip(names, sizes, strict=True):
        xy, seconds = generate_random_walk(rng, size)
        times = START + seconds.astype("timedelta64[s]")
        parts[name] = pd.DataFrame({"x": xy[:, 0], "y": xy[:, 1], "time": times, "track": name})
    fixes = pd.concat(parts.values(), ignore_index=True)
    if row_order != "track":
        fixes = (
            fixes.sort_values("time")
            if row_order == "time"
            else fixes.sample(frac=1, random_state=0)
        )

    def detect_stays(table):
        result = gd.detect_stays(table, 30, time="time", track="track", metric="projected")
        return result.get_stays().drop(columns="location")

    with gd.threads(1):
        expected = pd.concat([detect_stays(parts[n]) for n in sorted(names)], ignore_index=True)
    with gd.threads(thread_count):
        pd.testing.assert_frame_equal(detect_stays(fixes), expected, check_exact=True)


@pytest.mark.parametrize("seed", range(3))
def test_sleep_between_dense_fixes_is_a_stay(seed):
    """A walker reports at 1 Hz, and not at all during 200 stops of an hour."""
    rng = np.random.default_rng(seed)
    sleep_indices = np.cumsum(rng.integers(600, 900, 200))
    is_after_sleep = np.isin(np.arange(sleep_indices[-1] + 600), sleep_indices)
    meters = np.cumsum(np.where(is_after_sleep, 0, 1.3)) + rng.normal(0, 8, len(is_after_sleep))
    fixes = create_track(meters, np.cumsum(np.where(is_after_sleep, 3600, 1)))
    with gd.threads(4):
        result = gd.detect_stays(fixes, **OPTIONS)
    stays, times = result.get_stays(), fixes["time"].to_numpy()
    assert len(stays) == 200
    assert stays["duration_h"].between(1, 1.1).all()
    assert (stays["start"] <= times[sleep_indices - 1]).all()
    assert (stays["end"] >= times[sleep_indices]).all()
    with gd.threads(1):
        assert np.array_equal(gd.detect_stays(fixes, **OPTIONS).labels, result.labels)


def test_many_tracks_have_one_stay_each():
    tracks = np.tile(np.arange(70_000), 2)
    times = START + np.repeat([0, 600], 70_000).astype("timedelta64[s]")
    result = gd.detect_stays(np.column_stack([tracks, tracks]) * 9.0, 1, time=times, track=tracks)
    np.testing.assert_array_equal(result.labels, tracks)


def test_layers_of_known_tracks(commuters):
    result = gd.detect_stays(commuters, **OPTIONS)
    assert result.labels.tolist() == [4, 4, 5, 5, 0, 0, -1, 1, 1, 2, 2, -1, -1, 3, 3]
    assert result.get_stays().location.tolist() == [0, 1, 0, 0, 0, 1]
    locations, trips, flows = result.get_locations(), result.get_trips(), result.get_flows()
    np.testing.assert_allclose(locations.iloc[:, :-1], [[0, 4, 2, 4 / 6, 0], [1, 2, 2, 2 / 6, 0]])
    assert trips.track.tolist() == ["first"] * 3 + ["second"]
    np.testing.assert_allclose(
        trips[["origin", "dest", "duration_h", "gap_h", "length_km"]],
        [[0, 1, 1 / 3, 0, 3], [1, 0, 1 / 6, 0, 3], [0, 0, 0.5, 0, 2], [0, 1, 2, 2, 3]],
    )
    np.testing.assert_allclose(
        flows.iloc[:, :-1], [[0, 0, 1, 1, 0.5], [0, 1, 2, 2, 7 / 6], [1, 0, 1, 1, 1 / 6]]
    )
    assert flows.is_valid.all()
    assert result.get_fixes().index.equals(commuters.index)
    assert gd.detect_stays(commuters, eps="4 km", **OPTIONS).summary()["locations"] == 1


def test_trip_across_antimeridian_is_split():
    fixes = create_track([0] * 4, [0, 600, 1200, 1800]).assign(lon=[179.99] * 2 + [-179.99] * 2)
    result = gd.detect_stays(fixes, **OPTIONS)
    for lines in result.get_trips(), result.get_flows():
        assert lines.geometry[0].length == pytest.approx(0.02, rel=1e-3)


def test_missing_rows_time_zone_and_crs_in_feet(commuters):
    fixes = commuters.reset_index(drop=True)
    fixes["time"] = fixes["time"].dt.tz_localize("Asia/Tokyo")
    fixes.loc[0, "time"], fixes.loc[2, "track"] = pd.NaT, None
    points = geopandas.points_from_xy(fixes.lon, fixes.lat, crs=4326)
    layer = geopandas.GeoDataFrame(fixes, geometry=points).to_crs("+proj=utm +zone=32 +units=ft")
    result = gd.detect_stays(layer, time="time", track="track")
    assert result.labels[:6].tolist() == [-1, -1, -1, -1, 0, 0]
    assert result.summary()["missing"] == 2
    trips = result.get_trips()
    assert trips.crs == layer.crs
    assert trips.length_km.tolist() == pytest.approx([3, 3, 2], rel=2e-3)
    assert str(trips.start[0]) == "2024-03-01 00:10:00+09:00"


@pytest.mark.parametrize("row_count", [0, 1, 2, 15])
def test_every_output_has_its_columns_at_any_size(commuters, row_count, tmp_path):
    result = gd.detect_stays(commuters[:row_count], **OPTIONS)
    summary = result.summary()
    assert (summary["advice"] is None) == (row_count > 1)
    result.to_file(path := tmp_path / "stays.gpkg")
    for name, columns in LAYER_COLUMNS.items():
        layer = pyogrio.read_dataframe(path, layer=name)
        assert list(layer) == [*columns.split(), "geometry"]
        assert len(layer) == summary[name]
    styles = pyogrio.read_dataframe(path, layer="layer_styles")
    assert set(styles.f_table_name) == set(LAYER_COLUMNS)
    plt.close(result.plot().figure)
    assert "Locations" in decode_scene(result.explore(trips=True, fixes=True))


def test_web_map_embeds_tracks_only_on_request(commuters):
    result = gd.detect_stays(commuters.assign(track=commuters.track + "_person"), **OPTIONS)
    page = decode_scene(result.explore())
    assert "Flows" in page and "_person" not in page and "Fixes" not in page
    page = decode_scene(result.explore(trips=True, fixes=True))
    assert "first_person" in page and "Fixes" in page


def test_plot_ranks_and_sizes_locations_by_dwell():
    fixes = create_track([0, 0, 0, 0, 900, 900], [0, 600, 1200, 1800, 3600, 10800])
    ax = gd.detect_stays(fixes, **OPTIONS).plot()
    assert [text.get_text() for text in ax.get_legend().get_texts()][:2] == ["1: 2 h", "0: 0.5 h"]
    assert ax.collections[-1].get_sizes().tolist() == [576, 144]
    plt.close(ax.figure)


def test_several_vehicles_without_track_raise(ships):
    with pytest.raises(gd.InputError, match="several vehicles"):
        gd.detect_stays(ships, time="time")


@pytest.mark.parametrize(
    "options",
    [{"radius": 0}, {"min_duration": 5}, {"max_gap": "-1 h"}, {"eps": "1 kt"}, {"time": None}],
)
def test_invalid_argument_is_named(commuters, options):
    with pytest.raises(gd.InputError) as error:
        gd.detect_stays(commuters, **(OPTIONS | options))
    assert [error.value.parameter] == list(options)


def test_command_writes_every_output(commuters, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    commuters.to_csv("in.csv", index=False)
    arguments = "stays in.csv --time time --track track -o stays.parquet --flows flows.csv"
    result = CliRunner().invoke(main, f"{arguments} --fixes fixes.gpkg --plot map.html --json")
    summary = json.loads(result.stdout)
    assert (summary["stays"], summary["flows"], len(summary["outputs"])) == (6, 3, 4)
    assert len(gd.read("stays.parquet")) == 6
    assert pd.read_csv("flows.csv").trips.tolist() == [1, 2, 1]
    assert gd.read("fixes.gpkg").stay.max() == 5
    assert "6 stays at 2 locations" in CliRunner().invoke(main, f"{arguments} --overwrite").output
    assert "Give --time" in CliRunner().invoke(main, "stays in.csv").output
