"""The arrays of sorted tracks, and the rules that stays and visits share."""

from typing import NamedTuple

import numpy as np

from geodense._numba.jit import jit_inline, jit_kernel
from geodense.typing import FloatArray, IntArray

type Vector = tuple[float, float, float]

#: Processing this many fixes takes longer than waking a thread.
MIN_CHUNK_SIZE = 32_768
#: The maximum number of consecutive outliers, and the microseconds within which they must end.
MAX_OUTLIER_COUNT, MAX_OUTLIER_BURST = 3, 120e6
#: The maximum number of copies of one outlier. It keeps the scan linear if many times are equal.
_MAX_DUPLICATE_COUNT = 32
#: A longer interval between two fixes, in microseconds, counts toward `gap_h`.
MIN_REPORTED_GAP = 3.6e9


class TrackArrays(NamedTuple):
    """Whole tracks, with their fixes sorted by track and then by time."""

    #: Cartesian coordinates: shape (2, n) on the plane, or (3, n) for unit vectors.
    coordinates: FloatArray
    #: Microseconds.
    times: FloatArray
    #: Track k is the index range from `offsets[k]` to `offsets[k + 1]`; none is empty.
    offsets: IntArray


@jit_inline
def get_time(tracks: TrackArrays, index: int) -> float:
    return tracks.times[np.uint64(index)]


@jit_inline
def get_offset_from(tracks: TrackArrays, index: int, origin: Vector) -> Vector:
    """Return the vector from `origin` to fix `index`. On the plane, z is 0."""
    coordinates, i = tracks.coordinates, np.uint64(index)
    z = coordinates[2, i] - origin[2] if len(coordinates) == 3 else 0.0
    return coordinates[0, i] - origin[0], coordinates[1, i] - origin[1], z


@jit_inline
def get_position(tracks: TrackArrays, index: int) -> Vector:
    return get_offset_from(tracks, index, (0.0, 0.0, 0.0))


@jit_inline
def compute_rdist(tracks: TrackArrays, index: int, position: Vector) -> float:
    """Return the reduced distance from fix `index` to `position`."""
    x, y, z = get_offset_from(tracks, index, position)
    return x * x + y * y + z * z


@jit_inline
def find_track(tracks: TrackArrays, index: int) -> int:
    """Return the track of fix `index`, by binary search."""
    low, high = 0, len(tracks.offsets) - 1
    while high - low > 1:
        middle = (low + high) // 2
        if tracks.offsets[middle] <= index:
            low = middle
        else:
            high = middle
    return low


@jit_inline
def can_skip_outliers(tracks: TrackArrays, before: int, after: int) -> bool:
    """Return whether the fixes between `before` and `after` may be outliers, not a departure.

    They may be if they have one timestamp, or are a brief burst.
    """
    if after - before <= 2:
        return True
    count = after - before - 1
    return (
        count <= MAX_OUTLIER_COUNT
        and get_time(tracks, after) - get_time(tracks, before) <= MAX_OUTLIER_BURST
    ) or (
        count <= _MAX_DUPLICATE_COUNT
        and get_time(tracks, after - 1) == get_time(tracks, before + 1)
    )


@jit_kernel
def sum_gaps(
    times: FloatArray, firsts: IntArray, lasts: IntArray, gaps: FloatArray, start: int, stop: int
) -> None:
    """Sum the intervals over `MIN_REPORTED_GAP` between fixes `firsts[k]` and `lasts[k]`."""
    for k in range(start, stop):
        total = 0.0
        if times[lasts[k]] - times[firsts[k]] > MIN_REPORTED_GAP:
            for i in range(np.uint64(firsts[k]), np.uint64(lasts[k])):
                interval = times[i + np.uint64(1)] - times[i]
                if interval > MIN_REPORTED_GAP:
                    total += interval
        gaps[k] = total
