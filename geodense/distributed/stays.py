"""Stay detection on a Parquet dataset. The client holds a few numbers per stay, and no fixes."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from operator import call
from pathlib import Path

import geopandas
import numpy as np
import pandas as pd
from distributed import Client

from geodense import io
from geodense._numba.mobility.stays import FIRST, LAST, StayRule, label_members
from geodense.distributed.cluster_table import find_partial_hulls
from geodense.distributed.dataset import open_dataset
from geodense.distributed.output import resolve_output_directory
from geodense.distributed.point_options import PointOptions, TimeColumns
from geodense.distributed.publishing import replace_output
from geodense.distributed.sorted_fixes import SortedFixes, sort_dataset, validate_tracks
from geodense.distributed.statistics import compute_statistics
from geodense.distributed.stay_result import DatasetStays, EndpointStays
from geodense.distributed.stay_scan import find_dataset_stays
from geodense.distributed.storage import (
    STAGED_OUTPUT,
    Records,
    ShuffleStore,
    create_records,
    create_shuffle_store,
)
from geodense.distributed.workers import TaskRunner
from geodense.errors import InputError, Parameter
from geodense.geometry.groups import PointGroups
from geodense.io.tabular.times import parse_duration
from geodense.io.vector.geoparquet_writing import write_geoparquet
from geodense.mobility.stay_result import StayParameters
from geodense.mobility.trips import TripTable
from geodense.typing import (
    CRSLike,
    DateOrder,
    DistanceLike,
    DurationLike,
    FloatArray,
    IntArray,
    MetricName,
    StrPath,
)
from geodense.units import to_microseconds

_TRIPS_DIRECTORY = Path("trips")


def detect_stays(
    directory: StrPath,
    radius: DistanceLike = "100 m",
    min_duration: DurationLike = "5 min",
    *,
    time: TimeColumns,
    output: StrPath,
    client: Client,
    track: str | None = None,
    max_gap: DurationLike = "24 h",
    eps: DistanceLike | None = None,
    date_order: DateOrder | None = None,
    metric: MetricName = "auto",
    crs: CRSLike | None = None,
    x: str | None = None,
    y: str | None = None,
    keep_zeros: bool = False,
    tile_points: int | None = None,
    on_step: Callable[[str], None] | None = None,
) -> DatasetStays:
    """Run `geodense.detect_stays` on Dask, on the Parquet files in `directory`.

    The tables equal those of the files concatenated in name order.

    Args:
        directory: A directory of Parquet files, or one file, with the rows in any order.
        radius: The maximum distance of a stay's fixes from their mean.
        min_duration: The minimum time from a stay's first fix to its last.
        time: The column of times, or a date column and a time-of-day column.
        output: The directory to create. It gets `stays.parquet`, `locations.parquet`,
            `flows.parquet` and the directory `trips`. A previous result there is replaced, if its
            manifest lists every file in it.
        client: The Dask client to run on.
        track: The column or hive partition of vehicles. By default all fixes are one track.
        max_gap: A longer interval between two fixes ends a stay.
        eps: Stays whose centers are this close belong to one location. Defaults to `radius`.
        date_order: `"dmy"` or `"mdy"`, for dates such as 03/06/2024.
        metric: "haversine", "projected", or "auto" to select one from the CRS and the extent.
        crs: The CRS of files that declare none.
        x: The column of x or longitude, if it is not detected.
        y: The column of y or latitude, if it is not detected.
        keep_zeros: Treat rows at exactly 0°, 0° as positions; see `geodense.read`.
        tile_points: The number of fixes per task. By default, derived from the workers' memory.
        on_step: Called with the name of each step as it starts.

    Returns:
        The summary. The tables are in the files.

    Raises:
        InputError: An argument or a row is invalid, the files have incompatible schemas, or
            `output` overlaps the input or holds anything but a previous result.
        FileError: A file cannot be read or written.
        GeodenseError: A task was cancelled, or its workers died repeatedly.

    Examples:
        >>> from geodense.distributed import connect, detect_stays
        >>> ships = "data/ais-nyharbor-2020-12-week1.parquet"
        >>> with connect("local", n_workers=1) as client:
        ...     result = detect_stays(ships, time="time", track="vessel", output="s", client=client)
        >>> sorted(path.name for path in result.path.glob("*.parquet"))
        ['flows.parquet', 'locations.parquet', 'stays.parquet']
    """
    if time is None:
        raise InputError(t"Give {Parameter('time')}, the column of each fix's date and time.")
    min_microseconds = to_microseconds(parse_duration(min_duration, "min_duration"))
    max_gap_microseconds = to_microseconds(parse_duration(max_gap, "max_gap"))
    output_directory = resolve_output_directory(directory, output, None)
    runner = TaskRunner(client, on_step)
    options = PointOptions(
        x, y, crs, metric, None, keep_zeros or None, track=track, time=time, date_order=date_order
    )
    dataset = open_dataset(runner, directory, options, tile_points)
    distance = dataset.metric.parse_distance(radius, "radius")
    eps = distance if eps is None else dataset.metric.parse_distance(eps, "eps")
    dataset = replace(dataset, options=options.select_tracks())
    dataset, statistics = compute_statistics(runner, dataset)
    if dataset.group_names is not None:  # stays are numbered in the order of the track names
        dataset = replace(dataset, group_names=pd.factorize(dataset.group_names, sort=True)[1])
    max_rdist = float(dataset.metric.to_reduced_distance(distance))
    rule = StayRule(max_rdist, min_microseconds, max_gap_microseconds)

    with create_shuffle_store(output_directory) as store:
        fixes, index = sort_dataset(runner, store, dataset, statistics)
        validate_tracks(runner, fixes, checks_speeds=track is None)
        records = find_dataset_stays(runner, fixes, index.offsets, rule)
        parameters = StayParameters(distance, min_duration, max_gap, eps)
        stays = EndpointStays(dataset, fixes, index, records, parameters)
        hull_vertices = _collect_hull_vertices(runner, fixes, rule, records, stays.stay_locations)

        store.create_directory(STAGED_OUTPUT / _TRIPS_DIRECTORY)
        if not _stage_trips(runner, fixes, index.offsets, records, stays.stay_locations):
            _stage_table(store, _get_trip_file(0), stays.get_trips())
        _stage_table(store, "stays.parquet", stays.get_stays())
        _stage_table(store, "locations.parquet", stays.build_locations(hull_vertices))
        _stage_table(store, "flows.parquet", stays.get_flows())
        with io.write_transaction() as transaction:
            transaction.wrap_commit(replace_output(store, output_directory))
    return DatasetStays(output_directory, stays.settings, stays.summary())


def _collect_hull_vertices(
    runner: TaskRunner, fixes: SortedFixes, rule: StayRule, records: FloatArray, locations: IntArray
) -> Records:
    """Return the candidates for the vertices of each location's hull."""
    starts = records[:, LAST].searchsorted(fixes.shard_offsets[:-1])
    stops = records[:, FIRST].searchsorted(fixes.shard_offsets[1:])
    tasks = [
        partial(_find_shard_hulls, fixes, rule, shard, records[start:stop], locations[start:stop])
        for shard, start, stop in zip(fixes.shards, starts, stops, strict=True)
        if start < stop
    ]
    no_vertices = create_records(cluster=np.empty(0, np.int64), xy=np.empty((0, 2)))
    return np.concatenate([no_vertices, *runner.run_tasks("Computing the hulls", call, tasks)])


def _find_shard_hulls(
    fixes: SortedFixes, rule: StayRule, shard: range, records: FloatArray, locations: IntArray
) -> Records:
    """Return the partial hulls of the members of the stays `records` that are in `shard`."""
    records = records.copy()
    ends = records[:, FIRST : LAST + 1]
    ends[:] = ends.clip(shard[0], shard[-1]) - shard.start
    labels, row_indices = np.full(len(shard), -1), np.arange(len(shard), dtype=np.int32)
    arguments = rule.max_rdist, records, np.arange(len(records)), row_indices, labels
    label_members(fixes.load_arrays(shard), 0, *arguments, 0, len(records))
    xy, labels = fixes.load_records(shard)["xy"].copy(), np.append(locations, -1)[labels]
    return find_partial_hulls(PointGroups.from_labels(xy, labels, None, fixes.metric))


def _stage_trips(
    runner: TaskRunner,
    fixes: SortedFixes,
    track_offsets: IntArray,
    records: FloatArray,
    locations: IntArray,
) -> int:
    """Write one file for the trips that start in each shard, and return the number of files."""
    previous = np.flatnonzero(np.diff(track_offsets.searchsorted(records[:, FIRST], "right")) == 0)
    trips = create_records(
        first=records[previous, LAST].astype(np.int64),
        last=records[previous + 1, FIRST].astype(np.int64),
        origin=locations[previous],
        destination=locations[previous + 1],
    )
    parts = np.split(trips, trips["first"].searchsorted(fixes.shard_offsets[1:-1]))
    parts = [part for part in parts if len(part)]
    runner.run_tasks("Writing", partial(_stage_trip_file, fixes), range(len(parts)), parts)
    return len(parts)


def _stage_trip_file(fixes: SortedFixes, file_index: int, trips: Records) -> None:
    window = range(trips["first"][0], trips["last"][-1] + 1)
    tracks = fixes.create_tracks(fixes.load_records(window))
    firsts, lasts = trips["first"] - window.start, trips["last"] - window.start
    table = TripTable(tracks, firsts, lasts, trips["origin"], trips["destination"])
    columns, lines = table.list_trips()
    frame = geopandas.GeoDataFrame(columns, geometry=lines, crs=fixes.metric.crs)
    _stage_table(fixes.store, _get_trip_file(file_index), frame)


def _get_trip_file(file_index: int) -> Path:
    return _TRIPS_DIRECTORY / f"part-{file_index:06}.parquet"


def _stage_table(store: ShuffleStore, name: str | Path, frame: geopandas.GeoDataFrame) -> None:
    with store.write_atomically(STAGED_OUTPUT / name) as path:
        write_geoparquet(io.resolve_layer(frame).to_table(), path)
