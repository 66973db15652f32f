"""The first pass over a dataset: its metric, its extent and a random sample of its points."""

from dataclasses import replace
from datetime import tzinfo
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from geodense.distributed.batch_merging import merge_group_names, merge_time_zones
from geodense.distributed.dataset import ParquetDataset, Partition
from geodense.distributed.storage import Records, create_records
from geodense.distributed.workers import TaskRunner
from geodense.errors import Parameter, emit_warning
from geodense.geometry.crs import is_scale_accurate, sample_per_grid_cell, select_metric
from geodense.geometry.metrics import Plane
from geodense.inputs.point_set import compute_bounds
from geodense.io import placeholders
from geodense.raster.extent import compute_extent_points
from geodense.typing import Bounds, FloatArray

#: Balances the tile sizes to within a few percent.
_SAMPLES_PER_TILE = 2000
_MAX_SAMPLE_FRACTION = 0.1


class DatasetStatistics(NamedTuple):
    """Aggregates of the valid points, in working coordinates."""

    point_count: int
    total_weight: float
    #: A few points with the same extent as the dataset; see `compute_extent_points`.
    extent_points: FloatArray
    #: Fields `xy` and `row`, and any of `group` and `time`.
    sample: Records
    #: The number of points at 0°, 0°, and at or near it.
    zero_count: int
    near_zero_count: int
    #: The names that the sample's groups index, in order of first occurrence.
    group_names: pd.Index | None
    time_zone: tzinfo | None

    @property
    def bounds(self) -> Bounds:
        return compute_bounds(self.extent_points)


def compute_statistics(
    runner: TaskRunner, dataset: ParquetDataset
) -> tuple[ParquetDataset, DatasetStatistics]:
    """Return `dataset` with its groups and its metric "auto" resolved, and its statistics."""
    partitions = dataset.create_partitions()
    statistics = _merge_statistics(
        runner.run_tasks("Computing statistics", _compute_partition_statistics, partitions)
    )
    dataset = replace(dataset, group_names=statistics.group_names)
    crs, bounds = dataset.metric.crs, statistics.bounds
    if (
        dataset.options.keep_zeros is None
        and crs is not None
        and crs.is_geographic
        and placeholders.are_zeros_placeholders(
            statistics.zero_count, statistics.near_zero_count, statistics.point_count
        )
    ):
        emit_warning(
            t"{statistics.zero_count:,} rows at exactly 0°, 0°, far from all other points, are "
            t"counted as missing. If they are positions, add {Parameter('keep_zeros', True)}."
        )
        options = replace(dataset.options, keep_zeros=False)
        return compute_statistics(runner, replace(dataset, options=options))
    is_provisional = dataset.options.metric == "auto" and isinstance(dataset.metric, Plane)
    if not is_provisional or crs is None or not crs.is_projected or is_scale_accurate(crs, bounds):
        return dataset, statistics
    samples = runner.run_tasks(
        "Checking the projection", partial(_sample_partition, bounds), partitions
    )
    metric = select_metric("auto", crs, np.concatenate(samples), bounds)
    if isinstance(metric, Plane):
        return dataset, statistics
    options = replace(dataset.options, metric=metric.name)
    return compute_statistics(runner, replace(dataset, options=options))


def _compute_partition_statistics(partition: Partition) -> DatasetStatistics:
    sample_fraction = min(_SAMPLES_PER_TILE / partition.tile_points, _MAX_SAMPLE_FRACTION)
    chunk_statistics = []
    for rows, points in partition.iter_chunks():
        sample_size = int(np.ceil(len(points) * sample_fraction))
        indices = np.random.default_rng(rows.start).choice(len(points), sample_size, replace=False)
        sample = create_records(
            xy=points.xy[indices],
            row=rows.start + points.row_indices[indices],
            group=None if points.groups is None else points.groups[indices],
            time=None if points.times is None else points.times[indices],
        )
        extent_points = compute_extent_points(points)
        near_count = placeholders.count_near_zero(points.xy)
        zero_count = near_count and int(placeholders.find_zeros(points.xy).sum())
        chunk_statistics.append(
            DatasetStatistics(
                len(points),
                points.total_weight,
                extent_points,
                sample,
                zero_count,
                near_count,
                points.group_names,
                points.time_zone,
            )
        )
    return _merge_statistics(chunk_statistics)


def _merge_statistics(parts: list[DatasetStatistics]) -> DatasetStatistics:
    group_names = merge_group_names([part.group_names for part in parts])
    sample = np.concatenate([part.sample for part in parts])
    if group_names is not None:
        sample["group"] = np.concatenate(
            [group_names.get_indexer(part.group_names)[part.sample["group"]] for part in parts]
        )
    return DatasetStatistics(
        sum(part.point_count for part in parts),
        sum(part.total_weight for part in parts),
        np.concatenate([part.extent_points for part in parts]),
        sample,
        sum(part.zero_count for part in parts),
        sum(part.near_zero_count for part in parts),
        group_names,
        merge_time_zones(part.time_zone for part in parts if part.point_count),
    )


def _sample_partition(bounds: Bounds, partition: Partition) -> FloatArray:
    """Return one point per grid cell of `bounds`, at which to measure the scale error."""
    samples = [sample_per_grid_cell(points.xy, bounds) for _, points in partition.iter_chunks()]
    return sample_per_grid_cell(np.concatenate(samples), bounds)
