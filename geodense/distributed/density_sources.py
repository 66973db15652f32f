"""What a density on Dask sums: the points of the files, or the intervals of sorted tracks."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from geodense._numba.kdtree.kernel_functions import Kernel
from geodense.density.bandwidth import SAMPLE_SIZE
from geodense.density.density_rasters import warn_about_gaps
from geodense.density.grid_selection import resolve_raster_bandwidth
from geodense.density.segment_sampling import (
    compute_segment_extent_points,
    get_sample_quantiles,
    iterate_nodes,
    locate_weights,
)
from geodense.distributed.dataset import ParquetDataset, Partition
from geodense.distributed.records import to_point_set, to_records
from geodense.distributed.sorted_fixes import SortedFixes, validate_tracks
from geodense.distributed.statistics import DatasetStatistics
from geodense.distributed.storage import Records
from geodense.distributed.workers import TaskRunner
from geodense.geometry.metrics import Metric
from geodense.inputs.point_set import PointSet
from geodense.inputs.segments import (
    Segments,
    create_time_segments,
    create_time_tags,
    parse_max_gap,
)
from geodense.inputs.trajectories import Trajectories
from geodense.raster.grid import RasterGrid
from geodense.typing import BandwidthLike, DurationLike, FloatArray, RasterLike

#: A selector gets all points up to this number, and otherwise a random sample of about this size.
MAX_SELECTOR_POINTS = 8 * SAMPLE_SIZE

#: Yields batches of weighted points on a worker, given σ and the grid.
type BatchLoader = Callable[[float, RasterGrid], Iterator[PointSet]]


class DensitySource(NamedTuple):
    loaders: Sequence[BatchLoader]
    sigma: float
    #: Whether a selector chose `sigma`.
    is_selected: bool
    extent_points: FloatArray
    total_weight: float
    #: What the weights measure, if they are not points; see `Segments.quantity`.
    quantity: str
    tags: dict[str, Any]


class _ShardTotals(NamedTuple):
    total_weight: float
    hours: float
    gap_hours: float
    quantity: str


def create_point_source(
    runner: TaskRunner,
    dataset: ParquetDataset,
    statistics: DatasetStatistics,
    bandwidth: BandwidthLike | None,
    like: RasterLike | None,
) -> DensitySource:
    """Select σ for the points of `dataset`."""
    metric, partitions = dataset.metric, dataset.create_partitions()
    sigma, is_selected = resolve_empty_bandwidth(metric, bandwidth, like)
    if is_selected and statistics.point_count:
        fraction = min(MAX_SELECTOR_POINTS / statistics.point_count, 1)
        samples = runner.run_tasks("Sampling", partial(_sample_points, fraction), partitions)
        sample = to_point_set(np.concatenate(samples), metric)
        sigma, _ = resolve_raster_bandwidth(sample, bandwidth, like, fraction)
    loaders = [partial(_iter_points, partition) for partition in partitions]
    return DensitySource(
        loaders, sigma, is_selected, statistics.extent_points, statistics.total_weight, "", {}
    )


def create_track_source(
    runner: TaskRunner,
    fixes: SortedFixes,
    max_gap: DurationLike,
    bandwidth: BandwidthLike | None,
    like: RasterLike | None,
) -> DensitySource:
    """Measure the intervals of `fixes`, and select σ from the same sample as in memory."""
    if fixes.group_names is None:
        validate_tracks(runner, fixes, checks_speeds=True, checks_resolution=False)
    max_hours, shards = parse_max_gap(max_gap), fixes.shards
    totals = runner.run_tasks("Measuring the tracks", partial(_sum_shard, fixes, max_hours), shards)
    hours = sum(shard.hours for shard in totals)
    tags = create_time_tags(max_gap, hours, sum(shard.gap_hours for shard in totals))
    warn_about_gaps(tags)

    offsets = np.cumsum([0, *(shard.total_weight for shard in totals)])
    sigma, is_selected = resolve_empty_bandwidth(fixes.metric, bandwidth, like)
    if is_selected and offsets[-1]:
        targets = get_sample_quantiles(hours) * offsets[-1]
        parts = np.split(targets, targets.searchsorted(offsets[1:-1], "right"))
        samples = runner.run_tasks(
            "Sampling", partial(_sample_shard, fixes, max_hours), shards, parts, offsets[:-1]
        )
        sample = PointSet.from_coordinates(np.concatenate(samples), fixes.metric)
        sigma, _ = resolve_raster_bandwidth(sample, bandwidth, like)
    shards = [shard for shard, total in zip(shards, totals, strict=True) if total.hours]
    extents = runner.run_tasks(
        "Finding the extent", partial(_find_shard_extent, fixes, max_hours, sigma), shards
    )
    loaders = [partial(_iter_nodes, fixes, max_hours, shard) for shard in shards]
    total_weight, quantity = float(offsets[-1]), totals[0].quantity
    return DensitySource(
        loaders, sigma, is_selected, np.concatenate(extents), total_weight, quantity, tags
    )


def resolve_empty_bandwidth(
    metric: Metric, bandwidth: BandwidthLike | None, like: RasterLike | None
) -> tuple[float, bool]:
    """Validate `bandwidth`. Return σ for no points, and whether it is from a selector."""
    no_points = PointSet.from_coordinates(np.empty((0, 2)), metric)
    return resolve_raster_bandwidth(no_points, bandwidth, like)


def _sample_points(fraction: float, partition: Partition) -> Records:
    samples = []
    for rows, points in partition.iter_chunks():
        is_sampled = np.random.default_rng(rows.start).random(len(points)) < fraction
        samples.append(to_records(points.select_points(is_sampled), rows.start))
    return np.concatenate(samples)


def _iter_points(partition: Partition, _sigma: float, _grid: RasterGrid) -> Iterator[PointSet]:
    return (points for _, points in partition.iter_chunks())


def _load_trajectories(fixes: SortedFixes, shard: range) -> tuple[PointSet, Trajectories]:
    """Return the fixes of `shard`, and the next one, at which its last interval ends."""
    records = fixes.load_records(range(shard.start, min(shard.stop + 1, len(fixes))))
    points = to_point_set(records, fixes.metric)
    return replace(points, groups=None), Trajectories.from_points(points)


def _load_segments(fixes: SortedFixes, max_hours: float, shard: range) -> Segments:
    return create_time_segments(*_load_trajectories(fixes, shard), max_hours)[0]


def _sum_shard(fixes: SortedFixes, max_hours: float, shard: range) -> _ShardTotals:
    points, trajectories = _load_trajectories(fixes, shard)
    segments, hours, gap_hours = create_time_segments(points, trajectories, max_hours)
    return _ShardTotals(segments.total_weight, hours, gap_hours, segments.quantity)


def _sample_shard(
    fixes: SortedFixes, max_hours: float, shard: range, targets: FloatArray, weight_offset: float
) -> FloatArray:
    if not len(targets):
        return np.empty((0, 2))
    return locate_weights(_load_segments(fixes, max_hours, shard), targets - weight_offset)


def _find_shard_extent(
    fixes: SortedFixes, max_hours: float, sigma: float, shard: range
) -> FloatArray:
    return compute_segment_extent_points(_load_segments(fixes, max_hours, shard), sigma).xy


def _iter_nodes(
    fixes: SortedFixes, max_hours: float, shard: range, sigma: float, grid: RasterGrid
) -> Iterator[PointSet]:
    segments = _load_segments(fixes, max_hours, shard)
    return iterate_nodes(segments, sigma, Kernel.GAUSSIAN, math.prod(grid.shape) // 4)
