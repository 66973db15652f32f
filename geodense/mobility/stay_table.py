"""Conversion of the stay kernel's records to a table, with each stay's center and location."""

from typing import NamedTuple

import numpy as np

from geodense._numba.dbscan.sweeps import cluster_grid
from geodense._numba.mobility.stays import (
    CENTER,
    FIRST,
    MIN_RECORD_CHUNK_SIZE,
    SIZE,
    label_members,
)
from geodense._numba.mobility.tracks import TrackArrays
from geodense._numba.parallel import parallel_for
from geodense.cluster.grid_index import build_grid_index
from geodense.geometry.metrics import Metric
from geodense.inputs.point_set import PointSet
from geodense.inputs.trajectories import Trajectories
from geodense.mobility.visits import VisitTable, argsort_by_track_name
from geodense.typing import FloatArray, IntArray


class StayTable(NamedTuple):
    """Stays, ordered by track name and time."""

    records: FloatArray
    #: Working coordinates (n, 2).
    centers: FloatArray
    visits: VisitTable


def build_stay_table(tracks: Trajectories, records: FloatArray, eps: float) -> StayTable:
    """Sort `records`, which are in the order of the fixes, and cluster their centers by `eps`."""
    count, order = len(records), argsort_by_track_name(tracks, records[:, FIRST])
    sorted_records = records if order is None else np.empty_like(records)
    centers, integer_columns = np.empty((count, 2)), np.empty((3, count), np.int64)

    def convert_records(start: int, stop: int) -> None:
        chunk = sorted_records[start:stop]
        if order is not None:
            records.take(order[start:stop], axis=0, out=chunk, mode="clip")  # "raise" would buffer
        integer_columns[:, start:stop] = chunk[:, FIRST : SIZE + 1].T
        vectors = chunk[:, CENTER : CENTER + tracks.axis_count].T
        centers[start:stop] = tracks.metric.from_cartesian(vectors)

    parallel_for(convert_records, count, min_chunk_size=MIN_RECORD_CHUNK_SIZE // 2)
    firsts, lasts, sizes = integer_columns
    locations = _cluster_centers(centers, tracks.metric, eps)
    return StayTable(sorted_records, centers, VisitTable(tracks, firsts, lasts, sizes, locations))


def label_stay_rows(table: StayTable, radius: float) -> IntArray:
    """Return the stay of each input row, or −1 unless it is within `radius` of a stay's center."""
    tracks = table.visits.tracks
    labels = np.full(tracks.points.row_count, -1)
    max_rdist = float(tracks.metric.to_reduced_distance(radius))
    stay_order = np.argsort(table.visits.firsts, kind="stable")
    firsts, row_indices = table.visits.firsts[stay_order], tracks.row_indices

    def label_block(arrays: TrackArrays, start: int) -> None:
        stays = stay_order[slice(*firsts.searchsorted([start, start + len(arrays.times)]))]
        arguments = arrays, start, max_rdist, table.records, stays, row_indices, labels
        parallel_for(label_members, len(stays), *arguments, min_chunk_size=64)

    tracks.map_blocks(label_block)
    return labels


def _cluster_centers(centers: FloatArray, metric: Metric, eps: float) -> IntArray:
    if not len(centers):
        return np.empty(0, np.int64)
    grid = build_grid_index(PointSet.from_coordinates(centers, metric), eps)
    # With `min_samples` 1 every center is a core point, so the border phase has no work.
    return cluster_grid(grid, 1, "noise")[0]
