"""The visits of tracks to clusters, from the fixes and their labels, sorted by track and time.

No visit continues across a *break*: the start of a track, a gap, or a change of cluster. Each task
takes the fixes from the first break in its shard up to the first break after that shard.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from geodense.cluster.base import NOISE
from geodense.distributed.dataset import ParquetDataset
from geodense.distributed.shuffle import Run, load_run_slices
from geodense.distributed.sorted_fixes import SortedFixes, get_tracks, sort_dataset
from geodense.distributed.statistics import DatasetStatistics
from geodense.distributed.storage import ShuffleStore
from geodense.distributed.workers import TaskRunner
from geodense.mobility.visits import find_cluster_visits
from geodense.typing import IntArray
from geodense.units import to_microseconds

#: The number of fixes that are read at a time in the search for a break.
_SEARCH_SIZE = 65_536


def summarize_visits(
    runner: TaskRunner,
    store: ShuffleStore,
    dataset: ParquetDataset,
    statistics: DatasetStatistics,
    label_runs: Sequence[Sequence[Run]],
    eps: float,
    max_gap_seconds: float,
) -> dict[str, Any]:
    """Return the columns of `VisitTable.summarize_locations`. `dataset` is grouped by track."""
    loaders = [partial(_load_labels, store, runs) for runs in label_runs]
    fixes, _ = sort_dataset(runner, store, dataset, statistics, loaders)
    task = partial(_sum_visits, fixes, eps, max_gap_seconds)
    no_visits = pd.DataFrame(
        {"cluster": 0, "track": 0, "visits": 0, "dwell_h": 0.0, "gap_h": 0.0}, []
    )
    totals = pd.concat([no_visits, *runner.run_tasks("Finding visits", task, fixes.shards)])
    table = totals.groupby("cluster").agg(
        visits=("visits", "sum"),
        vehicles=("track", "nunique"),
        dwell_h=("dwell_h", "sum"),
        gap_h=("gap_h", "sum"),
    )
    return {name: column.to_numpy() for name, column in table.items()}


def _load_labels(store: ShuffleStore, runs: Sequence[Run], rows: range) -> IntArray:
    labels = np.full(len(rows), NOISE, np.int32)
    for records in load_run_slices(store, "labels", next(run for run in runs if run.rows == rows)):
        labels[records["row"] - rows.start] = records["cluster"]
    return labels


def _sum_visits(
    fixes: SortedFixes, eps: float, max_gap_seconds: float, shard: range
) -> pd.DataFrame | None:
    """Return the totals per cluster and track, or None if `shard` has no break."""
    max_gap = to_microseconds(max_gap_seconds)
    start = _find_break(fixes, max_gap, shard)
    if start == shard.stop:
        return None
    stop = shard.stop
    for next_shard in fixes.shards:
        # Search each shard as its own task does, so that both find the same break.
        if next_shard.start == stop:
            stop = _find_break(fixes, max_gap, next_shard)
    records = fixes.load_records(range(start, stop))
    labels = records["cluster"].astype(np.int64)
    visits = find_cluster_visits(fixes.create_tracks(records), labels, eps, max_gap_seconds)
    columns = {
        "cluster": visits.locations,
        "track": get_tracks(records)[visits.firsts],
        "visits": 1,
        "dwell_h": visits.duration_hours,
        "gap_h": visits.gap_hours,
    }
    return pd.DataFrame(columns).groupby(["cluster", "track"], as_index=False).sum()


def _find_break(fixes: SortedFixes, max_gap: float, indices: range) -> int:
    """Return the first break among the fixes at `indices`, or else `indices.stop`."""
    if not indices.start:
        return 0
    previous_label = np.empty(0, np.int32)
    for start in indices[::_SEARCH_SIZE]:
        records = fixes.load_records(range(start - 1, min(start + _SEARCH_SIZE, indices.stop)))
        is_break = (np.diff(get_tracks(records)) != 0) | (np.diff(records["time"]) > max_gap)
        members = np.flatnonzero(records["cluster"][1:] != NOISE)
        labels = np.append(previous_label, records["cluster"][1:][members])
        is_break[members[1 - len(previous_label) :][np.diff(labels) != 0]] = True
        if is_break.any():
            return start + int(is_break.argmax())
        previous_label = labels[-1:]
    return indices.stop
