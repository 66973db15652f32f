"""Shuffle every point to its tile, and its label back to its row.

As in an external sort, a *run* is a range of input rows, saved sorted by tile. A tile concatenates
one slice of each run, so its points are in row order. Conversely, the labels of a run are one
slice of the labels of each tile.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from geodense._numba.sorting import argsort_by_keys
from geodense.cluster.base import KINDS, NOISE
from geodense.distributed.dataset import Partition
from geodense.distributed.partitioning import Tiling
from geodense.distributed.records import to_records
from geodense.distributed.storage import Records, ShuffleStore, create_records
from geodense.typing import IntArray


class Run(NamedTuple):
    rows: range
    #: The offset and the length of the slice for each tile.
    slice_starts: IntArray
    slice_sizes: IntArray


def write_runs(store: ShuffleStore, tiling: Tiling, partition: Partition) -> list[Run]:
    """Save each chunk of `partition` as a run, with slice offsets relative to the run."""
    runs = []
    for rows, points in partition.iter_chunks():
        records = to_records(points, rows.start)
        coordinates = points.metric.to_cartesian(points.xy)
        tile_indices = tiling.find_tile_indices(coordinates, records["row"].copy())
        runs.append(save_run(store, rows, records, tile_indices, len(tiling.tile_bounds)))
    return runs


def save_run(
    store: ShuffleStore, rows: range, records: Records, tile_indices: IntArray, tile_count: int
) -> Run:
    """Save the `records` of `rows`, sorted by `tile_indices`."""
    if rows:  # an empty file starts at the same row as the next, and would overwrite its run
        store.save_array(f"run-{rows.start}", records.take(argsort_by_keys(tile_indices)))
    sizes = np.bincount(tile_indices, minlength=tile_count)
    return Run(rows, np.cumsum(sizes) - sizes, sizes)


def get_tile_slices(runs: Sequence[Run]) -> IntArray:
    """Return the run's first row, the slice start and the slice size; shape (tiles, runs, 3)."""
    slices = [np.broadcast_arrays(r.rows.start, r.slice_starts, r.slice_sizes) for r in runs]
    return np.transpose(slices, (2, 0, 1))


def gather_points(store: ShuffleStore, slices: IntArray) -> Records:
    """Read the points of one tile, given its entry of `get_tile_slices`."""
    named_slices = [(f"run-{row}", start, size) for row, start, size in slices.tolist() if size]
    return np.concatenate(store.load_slices(named_slices))


def to_tile_offsets(partition_runs: Sequence[Sequence[Run]]) -> Iterator[list[Run]]:
    """Yield the runs of each partition, with slice offsets relative to the tiles."""
    tile_sizes: IntArray | int = 0
    for runs in partition_runs:
        converted_runs = []
        for run in runs:
            tile_sizes = tile_sizes + run.slice_sizes
            converted_runs.append(run._replace(slice_starts=tile_sizes - run.slice_sizes))
        yield converted_runs


def load_run_slices(store: ShuffleStore, prefix: str, run: Run) -> list[Records]:
    """Read the part of each tile's array that belongs to `run`, from `to_tile_offsets`."""
    return store.load_slices(
        [
            (f"{prefix}-{tile_index}", run.slice_starts[tile_index], run.slice_sizes[tile_index])
            for tile_index in np.flatnonzero(run.slice_sizes)
        ]
    )


def gather_labels(store: ShuffleStore, partition: Partition, run: Run) -> Records:
    """Read the `cluster` and `kind` of each row of `run`, which comes from `to_tile_offsets`."""
    labels = np.full(len(run.rows), NOISE, np.int64)
    kinds = np.full(len(run.rows), KINDS.index("missing"), np.int8)
    kinds[partition.load_moving_mask(run.rows)] = KINDS.index("moving")
    for records in load_run_slices(store, "labels", run):
        indices = records["row"] - run.rows.start
        labels[indices], kinds[indices] = records["cluster"], records["kind"]
    return create_records(cluster=labels, kind=kinds)
