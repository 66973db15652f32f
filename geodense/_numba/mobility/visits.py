"""Visits: the runs of a track's fixes that have one cluster label."""

from typing import NamedTuple

import numpy as np

from geodense._numba.jit import jit_helper, jit_kernel
from geodense._numba.mobility.tracks import (
    MIN_CHUNK_SIZE,
    TrackArrays,
    can_skip_outliers,
    compute_rdist,
    find_track,
    get_position,
    get_time,
)
from geodense._numba.parallel import parallel_for
from geodense.typing import BoolArray, IntArray


class Visits(NamedTuple):
    """The indices of each visit's first and last fix, and its number of labeled fixes."""

    firsts: IntArray
    lasts: IntArray
    sizes: IntArray


def find_visits(tracks: TrackArrays, labels: IntArray, max_rdist: float, max_gap: float) -> Visits:
    """Return the visits of `tracks`, given each fix's label, or −1 if it is in no cluster.

    A visit ends at a fix in another cluster, at an interval over `max_gap` microseconds, or when
    the track departs: unlabeled fixes that are not outliers go beyond `max_rdist` from the visit.
    """
    size = len(labels)
    is_first = np.zeros(size, bool)
    parallel_for(
        _flag_run_starts,
        size,
        *(tracks, labels, max_rdist, max_gap, is_first),
        min_chunk_size=MIN_CHUNK_SIZE,
    )
    firsts = np.flatnonzero(is_first)
    runs = Visits(firsts, np.empty_like(firsts), np.empty_like(firsts))
    min_chunk_size = MIN_CHUNK_SIZE * len(firsts) // max(size, 1) + 1
    parallel_for(_measure_runs, len(firsts), labels, runs, min_chunk_size=min_chunk_size)
    continues = np.zeros(len(firsts), bool)
    parallel_for(
        _flag_continuations,
        len(firsts),
        *(tracks, labels, max_rdist, max_gap, runs, continues),
        min_chunk_size=min_chunk_size,
    )
    if not continues.any():
        return runs
    first_runs = np.flatnonzero(~continues)
    lasts = np.maximum.reduceat(runs.lasts, first_runs)
    return Visits(firsts[first_runs], lasts, np.add.reduceat(runs.sizes, first_runs))


@jit_kernel
def _flag_run_starts(
    tracks: TrackArrays,
    labels: IntArray,
    max_rdist: float,
    max_gap: float,
    is_first: BoolArray,
    start: int,
    stop: int,
) -> None:
    """Flag each labeled fix that does not continue the run of the previous labeled fix."""
    track = find_track(tracks, start)
    for i in range(start, stop):
        if i == tracks.offsets[track + 1]:
            track += 1
        if labels[i] < 0:
            continue
        previous = _find_previous_member(tracks, labels, max_gap, tracks.offsets[track], i)
        is_first[i] = previous < 0 or (
            i - previous > 1 and _find_departure(tracks, max_rdist, previous, i) >= 0
        )


@jit_kernel
def _measure_runs(labels: IntArray, runs: Visits, start: int, stop: int) -> None:
    firsts, lasts, sizes = runs
    for k in range(start, stop):
        last = size = 0
        for i in range(firsts[k], firsts[k + 1] if k + 1 < len(firsts) else len(labels)):
            if labels[i] >= 0:
                last, size = i, size + 1
        lasts[k], sizes[k] = last, size


@jit_kernel
def _flag_continuations(
    tracks: TrackArrays,
    labels: IntArray,
    max_rdist: float,
    max_gap: float,
    runs: Visits,
    continues: BoolArray,
    start: int,
    stop: int,
) -> None:
    """Flag each run that follows a move within its cluster, not a departure from it."""
    for k in range(start, stop):
        first = runs.firsts[k]
        track_start = tracks.offsets[find_track(tracks, first)]
        previous = _find_previous_member(tracks, labels, max_gap, track_start, first)
        if previous < 0:
            continue
        farthest = get_position(tracks, _find_departure(tracks, max_rdist, previous, first))
        for i in range(runs.firsts[k - 1], runs.lasts[k] + 1):
            if labels[i] >= 0 and compute_rdist(tracks, i, farthest) <= max_rdist:
                continues[k] = True
                break


@jit_helper
def _find_previous_member(
    tracks: TrackArrays, labels: IntArray, max_gap: float, track_start: int, index: int
) -> int:
    """Return the last labeled fix before `index`; −1 if its label differs or a gap intervenes."""
    for i in range(index - 1, track_start - 1, -1):
        if get_time(tracks, i + 1) - get_time(tracks, i) > max_gap:
            break
        if labels[i] >= 0:
            return i if labels[i] == labels[index] else -1
    return -1


@jit_helper
def _find_departure(tracks: TrackArrays, max_rdist: float, before: int, after: int) -> int:
    """Return the fix between `before` and `after` that is farthest from both; −1 if none departs.

    A fix departs if it is beyond `max_rdist` from both, and is not an outlier.
    """
    origin, destination = get_position(tracks, before), get_position(tracks, after)
    farthest, farthest_rdist, last_near, has_departed = -1, 0.0, before, False
    for i in range(before + 1, after):
        rdist = min(compute_rdist(tracks, i, origin), compute_rdist(tracks, i, destination))
        if rdist <= max_rdist:
            last_near = i
            continue
        has_departed = has_departed or not can_skip_outliers(tracks, last_near, i + 1)
        if rdist > farthest_rdist:
            farthest, farthest_rdist = i, rdist
    return farthest if has_departed else -1
