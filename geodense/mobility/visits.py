"""Visits of tracks to locations: their table, and its totals per location."""

from dataclasses import dataclass
from datetime import tzinfo
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from geodense._numba.mobility.tracks import MIN_CHUNK_SIZE, TrackArrays, sum_gaps
from geodense._numba.mobility.visits import find_visits
from geodense._numba.parallel import parallel_for
from geodense.inputs.point_set import PointSet
from geodense.inputs.trajectories import MICROSECONDS_PER_HOUR, Trajectories
from geodense.typing import FloatArray, IntArray
from geodense.units import to_microseconds


@dataclass(frozen=True, eq=False)
class TrackIntervals:
    """Time intervals, each from one fix to a later fix of the same track."""

    tracks: Trajectories
    firsts: IntArray
    lasts: IntArray

    def __len__(self) -> int:
        return len(self.firsts)

    @cached_property
    def track_indices(self) -> IntArray:
        return self.tracks.find_tracks(self.firsts)

    @property
    def track_names(self) -> pd.Index:
        return self.tracks.names[self.track_indices]

    @property
    def duration_hours(self) -> FloatArray:
        times = self.tracks.times
        return (times[self.lasts] - times[self.firsts]) / MICROSECONDS_PER_HOUR

    @cached_property
    def gap_hours(self) -> FloatArray:
        """The part of each duration that consists of intervals over one hour."""
        gaps = np.empty(len(self))
        arguments = self.tracks.times, self.firsts, self.lasts, gaps
        min_chunk_size = 16 * MIN_CHUNK_SIZE * len(self) // max(len(self.tracks), 1) + 1
        parallel_for(sum_gaps, len(self), *arguments, min_chunk_size=min_chunk_size)
        return gaps / MICROSECONDS_PER_HOUR

    def get_time_columns(self) -> dict[str, Any]:
        """Return the columns `start`, `end`, `duration_h` and `gap_h`."""
        times, time_zone = self.tracks.times, self.tracks.points.time_zone
        columns = _create_time_columns(times[self.firsts], times[self.lasts], time_zone)
        return columns | {"gap_h": self.gap_hours}

    def count_vehicles(self, labels: IntArray, label_count: int) -> IntArray:
        """Return the number of distinct tracks among the intervals of each label."""
        pairs = pd.unique(self.track_indices * label_count + labels)
        return np.bincount(pairs % max(label_count, 1), minlength=label_count)


@dataclass(frozen=True, eq=False)
class VisitTable(TrackIntervals):
    """Stays, or visits to clusters, ordered by track name and time."""

    #: The number of fixes, and the location, of each visit.
    sizes: IntArray
    locations: IntArray

    def to_columns(self, location_column: str) -> dict[str, Any]:
        """Return the columns of the table with one row per visit."""
        return {
            "track": self.track_names,
            location_column: self.locations,
            **self.get_time_columns(),
            "size": self.sizes,
        }

    def compute_time_ranges(self, location_count: int) -> dict[str, Any]:
        """Return the columns `start`, `end` and `duration_h`, with one row per location."""
        times, time_zone = self.tracks.times, self.tracks.points.time_zone
        ranges = _reduce_ranges(
            times[self.firsts], times[self.lasts], self.locations, location_count
        )
        return _create_time_columns(*ranges, time_zone)

    def summarize_locations(self, location_count: int) -> dict[str, Any]:
        """Return the columns `visits`, `vehicles`, `dwell_h` and `gap_h`, one row per location."""
        locations = self.locations
        return {
            "visits": np.bincount(locations, minlength=location_count),
            "vehicles": self.count_vehicles(locations, location_count),
            "dwell_h": np.bincount(locations, self.duration_hours, location_count).astype(float),
            "gap_h": np.bincount(locations, self.gap_hours, location_count).astype(float),
        }


def find_cluster_visits(
    tracks: Trajectories, row_labels: IntArray, eps: float, max_gap_seconds: float
) -> VisitTable:
    """Return the visits of `tracks` to clusters, given the cluster of each input row."""
    max_rdist = float(tracks.metric.to_reduced_distance(eps))
    max_gap = to_microseconds(max_gap_seconds)

    def find_block_visits(arrays: TrackArrays, start: int) -> IntArray:
        labels = tracks.from_rows(row_labels, slice(start, start + len(arrays.times)))
        visits = find_visits(arrays, labels, max_rdist, max_gap)
        return np.array(
            [visits.firsts + start, visits.lasts + start, visits.sizes, labels[visits.firsts]]
        )

    visits = np.hstack([np.empty((4, 0), np.int64), *tracks.map_blocks(find_block_visits)])
    if (order := argsort_by_track_name(tracks, visits[0])) is not None:
        visits = visits.take(order, axis=1)
    return VisitTable(tracks, *visits)


def argsort_by_track_name(
    tracks: Trajectories, fix_indices: IntArray | FloatArray
) -> IntArray | None:
    """Return the stable order by track name of the ascending `fix_indices`; None if unchanged.

    The order of the input rows does not affect the order of the names.
    """
    names = tracks.names
    if isinstance(names, pd.CategoricalIndex):  # the order of categories can follow that of rows
        names = names.astype(names.categories.dtype)
    if names.is_monotonic_increasing:
        return None
    ranks, _ = pd.factorize(names, sort=True)  # unlike argsort, it accepts mixed types
    track_order = np.argsort(ranks, kind="stable")
    offsets = fix_indices.searchsorted(tracks.offsets)
    return concatenate_ranges(offsets[track_order], np.diff(offsets)[track_order])


def concatenate_ranges(starts: IntArray, sizes: IntArray) -> IntArray:
    """Return the integers of all ranges `starts[k]` to `starts[k] + sizes[k]`, in order."""
    indices = np.repeat(starts - (np.cumsum(sizes) - sizes), sizes)
    indices += np.arange(len(indices))
    return indices


def compute_time_ranges(points: PointSet, labels: IntArray, cluster_count: int) -> dict[str, Any]:
    """Return the columns `start`, `end` and `duration_h`, with one row per cluster."""
    assert points.times is not None
    ranges = _reduce_ranges(points.times, points.times, labels, cluster_count)
    return _create_time_columns(*ranges, points.time_zone)


def _reduce_ranges(
    starts: FloatArray, ends: FloatArray, labels: IntArray, label_count: int
) -> tuple[FloatArray, FloatArray]:
    """Return the minimum of `starts` and the maximum of `ends` for each label."""
    minima, maxima = np.full(label_count + 1, np.inf), np.full(label_count + 1, -np.inf)
    np.minimum.at(minima, labels, starts)  # noise, −1, indexes the extra last element
    np.maximum.at(maxima, labels, ends)
    return minima[:-1], maxima[:-1]


def _create_time_columns(
    starts: FloatArray, ends: FloatArray, time_zone: tzinfo | None
) -> dict[str, Any]:
    def to_datetimes(microseconds: FloatArray) -> pd.DatetimeIndex:
        index = pd.DatetimeIndex(microseconds.astype(np.int64).view("datetime64[us]"))
        return index.tz_localize("UTC").tz_convert(time_zone) if time_zone else index

    durations = (ends - starts) / MICROSECONDS_PER_HOUR
    return {"start": to_datetimes(starts), "end": to_datetimes(ends), "duration_h": durations}
