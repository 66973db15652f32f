"""An external sort of a dataset's fixes by track and time.

The sorted fixes are stored in *shards* of about equal size, so a long track spans several. A *fix
index* counts through all shards, and a task can read any range of them.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import tzinfo
from functools import partial
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from geodense._numba.mobility.ordering import gather_coordinates, sort_fixes
from geodense._numba.mobility.tracks import TrackArrays
from geodense.distributed.dataset import ParquetDataset, Partition
from geodense.distributed.records import get_field, to_point_set, to_records
from geodense.distributed.shuffle import Run, gather_points, get_tile_slices, save_run
from geodense.distributed.statistics import DatasetStatistics
from geodense.distributed.storage import Records, ShuffleStore
from geodense.distributed.workers import TaskRunner
from geodense.geometry.metrics import Metric, Sphere
from geodense.inputs.gps_tracks import (
    count_steps,
    count_supersonic_fixes,
    has_dates_only,
    validate_step_counts,
    validate_supersonic_fraction,
)
from geodense.inputs.trajectories import Trajectories
from geodense.typing import Bounds, IntArray

#: Returns the label of each row of a chunk.
type LabelLoader = Callable[[range], IntArray]
#: NumPy orders complex numbers by their real part, the track, and then by the imaginary, the time.
type _SortKeys = NDArray[np.complex128]


@dataclass(frozen=True)
class SortedFixes:
    """The stored fixes, with the fields of `to_records`. `group` is the track."""

    store: ShuffleStore
    metric: Metric
    bounds: Bounds
    time_zone: tzinfo | None
    group_names: pd.Index | None
    #: The first fix index of each shard, and the number of fixes.
    shard_offsets: IntArray

    def __len__(self) -> int:
        return int(self.shard_offsets[-1])

    @property
    def shards(self) -> list[range]:
        return [range(*ends) for ends in pairwise(self.shard_offsets.tolist())]

    def load_records(self, indices: range) -> Records:
        """Read the fixes at `indices`, which must not be empty."""
        slices = [
            (f"fixes-{shard_index}", part.start - self.shard_offsets[shard_index], len(part))
            for shard_index, part in self._split_by_shard(indices)
        ]
        parts = self.store.load_slices(slices)
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def create_tracks(self, records: Records) -> Trajectories:
        """Return consecutive sorted `records` as tracks, in which a row is an index of them."""
        points = to_point_set(
            records, self.metric, group_names=self.group_names, time_zone=self.time_zone
        )
        return Trajectories.from_points(replace(points, bounds=self.bounds))

    def load_arrays(self, indices: range) -> TrackArrays:
        """Return the kernels' input for `indices`. It reads one shard at a time, to save memory."""
        size = len(indices)
        coordinates = np.empty((3 if isinstance(self.metric, Sphere) else 2, size))
        times, is_first = np.empty(size), np.ones(size + 1, bool)
        previous_track = -1
        for _, part in self._split_by_shard(indices):
            records = self.load_records(part)
            target = slice(part.start - indices.start, part.stop - indices.start)
            block, order = np.empty((len(coordinates), len(part))), np.arange(len(part))
            gather_coordinates(records["xy"].copy(), order.astype(np.int32), block, 0, len(part))
            coordinates[:, target], times[target] = block, records["time"]
            tracks = get_tracks(records)
            is_first[target] = np.diff(tracks, prepend=previous_track) != 0
            previous_track = tracks[-1]
        return TrackArrays(coordinates, times, np.flatnonzero(is_first))

    def _split_by_shard(self, indices: range) -> list[tuple[int, range]]:
        offsets = self.shard_offsets
        first, last = offsets.searchsorted([indices[0], indices[-1]], "right") - 1
        return [
            (i, range(max(indices.start, offsets[i]), min(indices.stop, offsets[i + 1])))
            for i in range(first, last + 1)
        ]


class TrackIndex(NamedTuple):
    """What the client knows about the sorted fixes, besides `SortedFixes`."""

    #: The first fix index of each non-empty track, and the number of fixes.
    offsets: IntArray
    #: The user's identifier of each of those tracks.
    names: pd.Index
    #: The runs of each partition, whose tiles are the shards.
    partition_runs: list[list[Run]]


class _StepCounts(NamedTuple):
    timed_count: int
    instant_count: int
    supersonic_count: int
    has_dates_only: bool


def sort_dataset(
    runner: TaskRunner,
    store: ShuffleStore,
    dataset: ParquetDataset,
    statistics: DatasetStatistics,
    label_loaders: Sequence[LabelLoader] | None = None,
) -> tuple[SortedFixes, TrackIndex]:
    """Sort the fixes by their index in `dataset.group_names`, then by time, then by row.

    With `label_loaders`, one per partition, the fixes also have the field `cluster`.
    """
    splitters, partitions = _select_splitters(dataset, statistics), dataset.create_partitions()
    partition_runs = runner.run_tasks(
        "Sorting into tracks",
        partial(_write_runs, store, splitters),
        partitions,
        label_loaders or [None] * len(partitions),
    )
    slices = get_tile_slices(list(chain.from_iterable(partition_runs)))
    slices = slices if statistics.point_count else slices[:0]
    shard_tracks = runner.run_tasks(
        "Sorting by time", partial(_sort_shard, store), range(len(slices)), slices
    )
    store.delete_arrays("run-*")

    names = pd.RangeIndex(1) if dataset.group_names is None else dataset.group_names
    track_sizes = np.zeros(len(names), np.int64)
    for tracks, sizes in shard_tracks:
        track_sizes[tracks] += sizes
    shard_offsets = np.append(0, np.cumsum(slices[:, :, 2].sum(axis=1)))
    fixes = SortedFixes(
        store,
        dataset.metric,
        statistics.bounds,
        statistics.time_zone,
        dataset.group_names,
        shard_offsets,
    )
    track_offsets = np.append(0, np.cumsum(track_sizes[track_sizes > 0]))
    return fixes, TrackIndex(track_offsets, names[track_sizes > 0], partition_runs)


def validate_tracks(
    runner: TaskRunner, fixes: SortedFixes, *, checks_speeds: bool, checks_resolution: bool = True
) -> None:
    """Raise the errors of `validate_single_vehicle` and `validate_time_resolution`, if enabled."""
    counts = runner.run_tasks(
        "Checking the tracks", partial(_count_steps, fixes, checks_speeds), fixes.shards
    )
    if checks_resolution:
        validate_step_counts(
            sum(shard.timed_count for shard in counts),
            sum(shard.instant_count for shard in counts),
            has_dates_only=all(shard.has_dates_only for shard in counts),
        )
    fraction = sum(shard.supersonic_count for shard in counts) / max(len(fixes), 1)
    validate_supersonic_fraction(fraction, is_grouped=fixes.group_names is not None)


def get_tracks(records: Records) -> IntArray:
    """Return the track of each of `records`; 0 if the fixes have no groups."""
    tracks = get_field(records, "group")
    return np.zeros(len(records), np.int64) if tracks is None else tracks


def _select_splitters(dataset: ParquetDataset, statistics: DatasetStatistics) -> _SortKeys:
    """Return the first key of each shard but the first. No shard is empty."""
    tracks = get_tracks(statistics.sample)
    if dataset.group_names is not None:
        tracks = dataset.group_names.get_indexer(statistics.group_names)[tracks]
    keys = np.sort(tracks + 1j * statistics.sample["time"])
    shard_count = max(math.ceil(statistics.point_count / dataset.tile_points), 1)
    return np.setdiff1d(keys[np.arange(1, shard_count) * len(keys) // shard_count], keys[:1])


def _write_runs(
    store: ShuffleStore,
    splitters: _SortKeys,
    partition: Partition,
    load_labels: LabelLoader | None,
) -> list[Run]:
    runs = []
    for rows, points in partition.iter_chunks():
        labels = None if load_labels is None else points.from_rows(load_labels(rows))
        records = to_records(points, rows.start, cluster=labels)
        shard_indices = splitters.searchsorted(get_tracks(records) + 1j * records["time"], "right")
        runs.append(save_run(store, rows, records, shard_indices, len(splitters) + 1))
    return runs


def _sort_shard(
    store: ShuffleStore, shard_index: int, slices: IntArray
) -> tuple[IntArray, IntArray]:
    """Save a shard. Return its tracks, and its number of fixes of each."""
    records = gather_points(store, slices)
    tracks = get_tracks(records)
    order, _, offsets = sort_fixes(records["time"].copy(), tracks)
    store.save_array(f"fixes-{shard_index}", records.take(order))
    return tracks[order[offsets[:-1]]], np.diff(offsets)


def _count_steps(fixes: SortedFixes, checks_speeds: bool, shard: range) -> _StepCounts:
    tracks = fixes.create_tracks(fixes.load_records(range(max(shard.start - 1, 0), shard.stop)))
    supersonic_count = count_supersonic_fixes(tracks) if checks_speeds else 0
    return _StepCounts(*count_steps(tracks), supersonic_count, has_dates_only(tracks))
