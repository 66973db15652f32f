"""`max_speed` on sorted shards. Each shard is tested with the fixes that its windows reach."""

from dataclasses import replace
from functools import partial

import numpy as np

from geodense.distributed.dataset import ParquetDataset, Partition
from geodense.distributed.shuffle import Run, load_run_slices, to_tile_offsets
from geodense.distributed.sorted_fixes import SortedFixes, TrackIndex, get_tracks
from geodense.distributed.storage import ShuffleStore, create_records
from geodense.distributed.workers import TaskRunner
from geodense.inputs.speed_limit import MAX_LONG_WINDOW, find_moving_rows
from geodense.inputs.trajectories import MICROSECONDS_PER_SECOND


def exclude_moving_rows(
    runner: TaskRunner, dataset: ParquetDataset, fixes: SortedFixes, index: TrackIndex, limit: float
) -> tuple[ParquetDataset, int]:
    """Return `dataset` without the points that are faster than `limit`, and their number."""
    shards = fixes.shards
    runner.run_tasks(
        "Measuring speeds", partial(_flag_shard, fixes, limit), range(len(shards)), shards
    )
    moving_counts = runner.run_tasks(
        "Excluding moving rows",
        partial(_save_moving_masks, fixes.store),
        dataset.create_partitions(),
        to_tile_offsets(index.partition_runs),
    )
    return replace(dataset, moving_store=fixes.store), sum(moving_counts)


def _flag_shard(fixes: SortedFixes, limit: float, shard_index: int, shard: range) -> None:
    """Save whether each fix of `shard` is moving, in row order."""
    start, last = _find_window_end(fixes, shard[0], -1), _find_window_end(fixes, shard[-1], 1)
    records = fixes.load_records(range(start, last + 1))
    is_moving = find_moving_rows(fixes.create_tracks(records), limit)
    flags = create_records(row=records["row"], is_moving=is_moving)[shard.start - start :]
    fixes.store.save_array(f"flags-{shard_index}", flags.take(flags["row"][: len(shard)].argsort()))


def _find_window_end(fixes: SortedFixes, index: int, step: int) -> int:
    """Return a fix in direction `step` beyond the track or the longest window of fix `index`."""
    while True:
        end = min(max(index + step, 0), len(fixes) - 1)
        records = fixes.load_records(range(min(index, end), max(index, end) + 1))[[0, -1]]
        elapsed_seconds = np.ptp(records["time"]) / MICROSECONDS_PER_SECOND
        if end != index + step or np.ptp(get_tracks(records)) or elapsed_seconds > MAX_LONG_WINDOW:
            return end
        step *= 8


def _save_moving_masks(store: ShuffleStore, partition: Partition, runs: list[Run]) -> int:
    """Save a mask of the moving points for each chunk, and return their number."""
    moving_count = 0
    for (rows, points), run in zip(partition.iter_chunks(), runs, strict=True):
        is_moving = np.zeros(len(rows), bool)
        for flags in load_run_slices(store, "flags", run):
            is_moving[flags["row"] - rows.start] = flags["is_moving"]
        # A fix without a weight or a group counts for speeds, but is reported as missing.
        is_moving = points.to_rows(points.from_rows(is_moving), False)
        moving_count += int(is_moving.sum())
        if rows:
            store.save_array(f"moving-rows-{rows.start}", is_moving)
    return moving_count
