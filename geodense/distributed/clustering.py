"""DBSCAN on a Parquet dataset. The client schedules the steps, and holds only per-cluster data."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain

import numpy as np
import pandas as pd
from distributed import Client
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from geodense import io
from geodense._numba.dbscan.sweeps import BORDER_RULES
from geodense.cluster.base import ClusterCounts
from geodense.cluster.parameters import DbscanParameters
from geodense.distributed.cluster_table import build_cluster_table, insert_columns
from geodense.distributed.dataset import ParquetDataset, open_dataset
from geodense.distributed.neighbor_queries import NeighborQueries
from geodense.distributed.output import (
    resolve_output_directory,
    stage_output,
    warn_about_renamed_columns,
)
from geodense.distributed.partitioning import plan_tiles
from geodense.distributed.point_options import PointOptions, TimeColumns
from geodense.distributed.publishing import replace_output
from geodense.distributed.result import DatasetClustering
from geodense.distributed.shuffle import Run, get_tile_slices, to_tile_offsets, write_runs
from geodense.distributed.sorted_fixes import sort_dataset, validate_tracks
from geodense.distributed.speed_limit import exclude_moving_rows
from geodense.distributed.statistics import DatasetStatistics, compute_statistics
from geodense.distributed.storage import ShuffleStore, create_shuffle_store
from geodense.distributed.tiles import Tile, find_halos
from geodense.distributed.visits import summarize_visits
from geodense.distributed.workers import TaskRunner
from geodense.errors import validate_choice
from geodense.inputs.gps_tracks import SPEED_OF_SOUND
from geodense.inputs.point_selection import validate_time_options
from geodense.inputs.speed_limit import parse_max_speed
from geodense.io.tabular.times import parse_duration
from geodense.plot.qgis_styles import create_hull_style
from geodense.typing import (
    BorderRule,
    CRSLike,
    DateOrder,
    DistanceLike,
    DurationLike,
    IntArray,
    MetricName,
    SpeedLike,
    StrPath,
)
from geodense.units import validate_integer


def dbscan(
    directory: StrPath,
    eps: DistanceLike,
    min_samples: int = 5,
    *,
    output: StrPath,
    client: Client,
    clusters: StrPath | None = None,
    weights: str | None = None,
    border: BorderRule = "first",
    by: str | None = None,
    time: TimeColumns | None = None,
    time_eps: DurationLike | None = None,
    max_speed: SpeedLike | None = None,
    track: str | None = None,
    max_gap: DurationLike = "24 h",
    date_order: DateOrder | None = None,
    metric: MetricName = "auto",
    crs: CRSLike | None = None,
    x: str | None = None,
    y: str | None = None,
    keep_zeros: bool = False,
    tile_points: int | None = None,
    on_step: Callable[[str], None] | None = None,
) -> DatasetClustering:
    """Run `geodense.dbscan` on Dask, on the Parquet files in `directory`.

    The labels equal those of the files concatenated in name order. The client and all workers
    must have access to `directory` and to the parent of `output` under the same paths, unless
    those are URLs such as s3://bucket/fixes.

    Args:
        directory: A directory of Parquet files, or one file.
        eps: The neighborhood radius, such as "100 m".
        min_samples: The minimum number, or total weight, of points within `eps` of a core point,
            including itself.
        output: The directory to create. It gets a copy of each input file with the columns
            `cluster` and `kind`. A previous result there is replaced, if its manifest lists
            every file in it.
        client: The Dask client to run on.
        clusters: A file to write the table of clusters to.
        weights: The name of a column of weights. Like `by` and `track`, it may be a hive partition.
        border: The rule that assigns border points: "first", "nearest" or "noise".
        by: The column of groups to cluster separately.
        time: The column of times, or a date column and a time-of-day column.
        time_eps: Neighbors must also be this close in time, such as "15 min".
        max_speed: Exclude faster fixes, such as "0.5 kt".
        track: The column of vehicles, for speeds and visits. Defaults to `by`.
        max_gap: A longer interval between two fixes ends a visit.
        date_order: "dmy" or "mdy", for dates such as 03/06/2024.
        metric: "haversine", "projected", or "auto" to select one from the CRS and the extent.
        crs: The CRS of files that declare none.
        x: The column of x or longitude, if it is not detected.
        y: The column of y or latitude, if it is not detected.
        keep_zeros: Treat rows at exactly 0°, 0° as positions; see `geodense.read`.
        tile_points: The number of points per task. By default, derived from the workers' memory.
        on_step: Called with the name of each step as it starts.

    Returns:
        The counts and the summary. The labels are in the files.

    Raises:
        InputError: An argument or a row is invalid, the files have incompatible schemas, or
            `output` overlaps the input or holds anything but a previous result.
        FileError: A file cannot be read or written.
        GeodenseError: A task was cancelled, or its workers died repeatedly.

    Examples:
        >>> from geodense.distributed import connect, dbscan
        >>> ships = "data/ais-nyharbor-2020-12-week1.parquet"
        >>> with connect("local", n_workers=1) as client:
        ...     dbscan(ships, "100 m", 30, output="clustered", client=client).n_clusters
        141
    """
    validate_choice("border", border, BORDER_RULES)
    min_samples = validate_integer(min_samples, "min_samples")
    max_gap_seconds = parse_duration(max_gap, "max_gap")
    validate_time_options(by, time, time_eps, max_speed, track)
    output_directory = resolve_output_directory(directory, output, clusters)
    runner = TaskRunner(client, on_step)
    options = PointOptions(
        x, y, crs, metric, weights, keep_zeros or None, by, track, time, date_order, time_eps
    )
    dataset = open_dataset(runner, directory, options, tile_points)
    distance = dataset.metric.parse_distance(eps, "eps")
    parameters = DbscanParameters(distance, min_samples, border, time_eps, max_speed)
    speed_limit = None if max_speed is None else parse_max_speed(max_speed, dataset.metric)
    warn_about_renamed_columns(dataset)
    has_tracks = max_speed is not None or (time is not None and (track or by) is not None)
    if has_tracks and (max_speed is not None or clusters is not None):
        dataset, track_dataset, track_statistics = _compute_track_statistics(runner, dataset)

    with create_shuffle_store(output_directory) as store:
        moving_count = 0
        if speed_limit is not None:
            fixes, index = sort_dataset(runner, store, track_dataset, track_statistics)
            checks_speeds = track is None and speed_limit < SPEED_OF_SOUND
            validate_tracks(runner, fixes, checks_speeds=checks_speeds)
            dataset, moving_count = exclude_moving_rows(runner, dataset, fixes, index, speed_limit)
            store.delete_arrays("fixes-*")
        dataset, statistics = compute_statistics(runner, dataset)
        queries = NeighborQueries(dataset.metric, parameters)
        tiles, partition_runs = _partition_points(runner, store, dataset, statistics, queries)
        runs = list(chain.from_iterable(partition_runs))
        sizes, core_sizes = _label_tiles(runner, store, tiles, runs, queries.search_radius)
        missing_count = dataset.row_count - statistics.point_count - moving_count
        counts = ClusterCounts(dataset.row_count, sizes, core_sizes, missing_count, moving_count)
        label_runs = list(to_tile_offsets(partition_runs))
        stage_output(runner, store, dataset, label_runs)
        with io.write_transaction() as transaction:
            if clusters is not None:
                is_weighted = weights is not None
                table = build_cluster_table(
                    runner, tiles, counts, dataset.metric, statistics, is_weighted=is_weighted
                )
                if has_tracks:
                    arguments = track_dataset, track_statistics, label_runs, distance
                    visits = summarize_visits(runner, store, *arguments, max_gap_seconds)
                    insert_columns(table, visits)
                styles = {"clusters": create_hull_style(len(table))}
                io.write_layers({"clusters": table}, clusters, styles=styles)
            transaction.wrap_commit(replace_output(store, output_directory))
    return DatasetClustering(output_directory, parameters, dataset.metric.name, counts)


def _compute_track_statistics(
    runner: TaskRunner, dataset: ParquetDataset
) -> tuple[ParquetDataset, ParquetDataset, DatasetStatistics]:
    """Return `dataset`, a view of all its fixes grouped by track, and that view's statistics.

    The fixes decide the metric of both, and whether rows at 0°, 0° are positions.
    """
    track_options = replace(dataset.options.select_tracks(), weights=None)
    track_dataset, statistics = compute_statistics(runner, replace(dataset, options=track_options))
    keep_zeros = track_dataset.options.keep_zeros is not False
    options = replace(dataset.options, metric=track_dataset.metric.name, keep_zeros=keep_zeros)
    return replace(dataset, options=options), track_dataset, statistics


def _partition_points(
    runner: TaskRunner,
    store: ShuffleStore,
    dataset: ParquetDataset,
    statistics: DatasetStatistics,
    queries: NeighborQueries,
) -> tuple[list[Tile], list[list[Run]]]:
    """Return the tiles (none if there are no points), and the saved runs of each partition."""
    sample, max_tiles = statistics.sample, math.ceil(statistics.point_count / dataset.tile_points)
    tiling = plan_tiles(dataset.metric.to_cartesian(sample["xy"]), sample["row"], max_tiles)
    partition_runs = runner.run_tasks(
        "Sorting into tiles", partial(write_runs, store, tiling), dataset.create_partitions()
    )
    tiles = [Tile(store, queries, index, box) for index, box in enumerate(tiling.tile_bounds)]
    return tiles if statistics.point_count else [], partition_runs


def _label_tiles(
    runner: TaskRunner,
    store: ShuffleStore,
    tiles: Sequence[Tile],
    runs: Sequence[Run],
    search_radius: float,
) -> tuple[IntArray, IntArray]:
    """Save the labels of `tiles`. Return the number of points and of core points per cluster."""
    if not tiles:
        return np.empty(0, np.int64), np.empty(0, np.int64)
    boundary_chunks = runner.run_tasks(
        "Assembling the tiles", Tile.assemble_points, tiles, get_tile_slices(runs)
    )
    store.delete_arrays("run-*")

    halos = find_halos(boundary_chunks, boundary_chunks, search_radius)
    components = runner.run_tasks("Finding core points", Tile.find_components, tiles, halos)
    store.delete_arrays("boundary-*")

    first_rows, core_chunks = zip(*components, strict=True)
    core_halos = find_halos(boundary_chunks, core_chunks, search_radius)
    component_offsets = [np.cumsum([0, *map(len, first_rows)])] * len(tiles)
    links = runner.run_tasks(
        "Linking the tiles", Tile.find_links, tiles, component_offsets, core_chunks, core_halos
    )
    component_labels = _merge_components(np.concatenate(first_rows), np.concatenate(links))
    store.save_array("component-labels", component_labels)

    sizes, core_sizes = np.zeros((2, component_labels.max(initial=-1) + 1), np.int64)
    for tile_counts in runner.iter_results(
        "Labelling", Tile.assign_labels, tiles, component_offsets, core_halos
    ):
        sizes[tile_counts.labels] += tile_counts.sizes
        core_sizes[tile_counts.labels] += tile_counts.core_sizes
    return sizes, core_sizes


def _merge_components(first_rows: IntArray, links: IntArray) -> IntArray:
    """Return each component's cluster. Clusters are numbered in order of their first core row."""
    component_count = len(first_rows)
    graph = coo_array((np.ones(len(links), bool), links.T), shape=(component_count,) * 2)
    unordered_labels = connected_components(graph, directed=False)[1]
    order = np.argsort(first_rows)
    labels = np.empty(component_count, np.int32)
    labels[order] = pd.factorize(unordered_labels[order])[0]
    return labels
