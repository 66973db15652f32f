"""DBSCAN with groups, times and tracks on Dask equals DBSCAN in memory."""

import numpy as np
import pyarrow as pa
import pyarrow.dataset
import pyarrow.parquet as pq
import pytest

import geodense as gd
from tests.distributed.datasets import (
    assert_matches_in_memory,
    create_frame,
    generate_blobs,
    offset_lon_lat,
    read_dataset,
)
from tests.mobility.simulated_tracks import START, simulate_tracks


@pytest.mark.parametrize(
    "options",
    [
        {"by": "group", "weights": "w"},
        {"time": "time", "time_eps": "5 h", "border": "nearest"},
        {"by": "group", "time": "time", "time_eps": "9 h", "max_gap": "1 min"},
    ],
)
def test_groups_and_times_match_in_memory(client, tmp_path, options):
    rng = np.random.default_rng(0)
    frame = create_frame(
        offset_lon_lat(180, 10, generate_blobs(3000)),
        group=rng.choice(["b", "a", "c", None], 3000),
        time=START + rng.integers(86_400, size=3000).astype("timedelta64[s]"),
        w=rng.choice([0.5, 1, 2, np.nan], 3000),
    )
    result = assert_matches_in_memory(client, frame, tmp_path, "3km", 5, tile_points=600, **options)
    assert result.n_clusters > 5


@pytest.mark.parametrize(
    "track_count, options",
    [
        (3, {"track": "track", "by": "group", "weights": "w", "max_speed": "0.5 kt"}),
        (1, {"max_speed": "0.1 kt", "max_gap": "3 h"}),
        (3, {"track": "track"}),
        (3, {"by": "track", "max_speed": "1e-9 m/s"}),
    ],
)
def test_speeds_and_visits_match_in_memory(client, tmp_path, track_count, options):
    fixes = simulate_tracks(20, track_count=track_count).fixes.sample(frac=1, random_state=0)
    rng = np.random.default_rng(0)
    frame = create_frame(
        fixes[["lon", "lat"]].to_numpy(),
        time=fixes["time"].to_numpy(),
        track=fixes["track"].to_numpy(),
        group=rng.choice([1, 2, np.nan], len(fixes), p=[0.5, 0.45, 0.05]),
        w=rng.choice([1, np.nan], len(fixes), p=[0.9, 0.1]),
    )
    result = assert_matches_in_memory(
        client, frame, tmp_path, "30 m", 10, tile_points=len(frame) // 7, time="time", **options
    )
    assert (result.summary()["moving"] > 0) == ("max_speed" in options)


def test_groups_and_weights_come_from_hive_partitions(client, tmp_path):
    rng = np.random.default_rng(0)
    lon, lat = offset_lon_lat(5, 50, generate_blobs(1500)).T
    fleets = pa.array(rng.choice(["a/b", "c d", None], 1500))
    table = pa.table({"lon": lon, "lat": lat, "fleet": fleets, "w": rng.integers(1, 3, 1500)})
    pq.write_to_dataset(table, tmp_path / "in", ["fleet", "w"])
    arguments, options = (tmp_path / "in", "3 km", 6), {"by": "fleet", "weights": "w"}
    result = gd.distributed.dbscan(*arguments, output=tmp_path / "out", client=client, **options)
    rows = pyarrow.dataset.dataset(tmp_path / "in", partitioning="hive").to_table()
    expected = gd.dbscan(rows.to_pandas(), *arguments[1:], **options)
    assert result.summary() == expected.summary()
    np.testing.assert_array_equal(read_dataset(tmp_path / "out")["cluster"], expected.labels)
