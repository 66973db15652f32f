"""The stays, locations, trips and flows of a Parquet dataset equal those in memory."""

import geopandas
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from geopandas.testing import assert_geodataframe_equal

import geodense as gd
from tests.distributed.datasets import create_frame, read_dataset, write_dataset
from tests.mobility.simulated_tracks import START, create_track, simulate_tracks


def assert_stays_match(client, source, tile_points, **options):
    output, options = source.with_name("out"), {"time": "time", **options}
    result = gd.distributed.detect_stays(
        source, output=output, client=client, tile_points=tile_points, **options
    )
    expected = gd.detect_stays(source, **options)
    assert result.summary() == expected.summary()
    for actual_table, expected_table in [
        (geopandas.read_parquet(output / "stays.parquet"), expected.get_stays()),
        (geopandas.read_parquet(output / "flows.parquet"), expected.get_flows()),
        (read_dataset(output / "trips").reset_index(drop=True), expected.get_trips()),
    ]:
        if "track" in expected_table:
            assert list(actual_table.pop("track")) == list(expected_table.pop("track"))
        assert_geodataframe_equal(actual_table, expected_table)
    locations = geopandas.read_parquet(output / "locations.parquet")
    expected_locations = expected.get_locations()
    pd.testing.assert_frame_equal(locations.iloc[:, :-1], expected_locations.iloc[:, :-1])
    assert locations.normalize().geom_equals_exact(expected_locations.normalize(), 1e-7).all()
    return result.summary()


def test_stays_match_for_shuffled_rows_with_nulls(client, tmp_path):
    fixes = simulate_tracks(30, track_count=5).fixes.sample(frac=1, random_state=0)
    fixes = fixes.assign(track="v" + fixes["track"].astype(str)).reset_index(drop=True)
    fixes["time"] = fixes["time"].dt.tz_localize("Asia/Tokyo")
    for offset, name in enumerate(["track", "time", "lon"]):
        fixes.loc[offset::97, name] = None
    summary = assert_stays_match(client, write_dataset(fixes, tmp_path / "in"), 700, track="track")
    assert summary["trips"] > 20 and summary["missing"] > 100 and summary["gap_h"] > 0


@pytest.mark.parametrize("seed, step, radius", [(0, 3, 20), (1, 8, 25), (2, 1, 30), (3, 14, 20)])
def test_stays_match_for_random_walk_split_across_tasks(client, tmp_path, seed, step, radius):
    """In a random walk, the stays depend on where the scan starts."""
    rng = np.random.default_rng(seed)
    seconds = np.cumsum(rng.choice([0, 10, 30, 400], 4000, p=[0.1, 0.5, 0.39, 0.01]))
    xy = np.cumsum(rng.normal(0, step, (4000, 2)), axis=0) + np.array([500_000, 4_000_000])
    frame = create_frame(xy, 32618, time=START + seconds.astype("timedelta64[s]"))
    summary = assert_stays_match(client, write_dataset(frame, tmp_path / "in"), 300, radius=radius)
    assert summary["stays"] > 2


@pytest.mark.parametrize(
    "meters, stay_count",
    [
        (np.zeros(900), 1),
        (np.arange(900) * 500, 0),
        (np.clip(np.arange(900), 50, 850) * 500, 2),
        (np.full(900, np.nan), 0),
    ],
    ids=["one stay", "no stay", "one trip", "no position"],
)
def test_stays_match_if_one_interval_spans_all_tasks(client, tmp_path, meters, stay_count):
    source = write_dataset(create_track(meters, np.arange(900) * 60), tmp_path / "in")
    assert assert_stays_match(client, source, 200, track="track")["stays"] == stay_count


def test_stays_read_track_from_hive_partitions(client, tmp_path):
    table = pa.table(simulate_tracks(120, track_count=12, stays_per_track=2).fixes)
    pq.write_to_dataset(table, tmp_path / "in", ["track"])
    assert assert_stays_match(client, tmp_path / "in", 600, track="track")["tracks"] == 12


def test_stays_reject_invalid_tracks(client, tmp_path):
    fixes = simulate_tracks(120, track_count=4).fixes
    source = write_dataset(fixes.assign(date=fixes["time"].dt.normalize()), tmp_path / "in")
    for options, message in [
        ({"time": "time"}, "several vehicles"),
        ({"time": "date", "track": "track"}, "no speed or duration"),
        ({"time": "time", "track": fixes["track"]}, "name of a column"),
        ({"time": "time", "track": "vessel"}, "vessel"),
    ]:
        with pytest.raises(gd.InputError, match=message):
            gd.distributed.detect_stays(source, output=tmp_path / "out", client=client, **options)
    assert [path.name for path in tmp_path.iterdir()] == ["in"]
