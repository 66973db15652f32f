"""Speeds between consecutive fixes, and the windowed test of a speed limit."""

import math
from typing import NamedTuple

import numpy as np

from geodense._numba.jit import jit_helper, jit_inline, jit_kernel
from geodense._numba.mobility.tracks import (
    TrackArrays,
    compute_rdist,
    find_track,
    get_position,
    get_time,
)
from geodense.typing import BoolArray, FloatArray

#: Silence is no evidence of a stop. So the time over which a speed is averaged is capped at this
#: many microseconds or, for sparse tracks, at a multiple of the time on the fix's other side.
_MAX_AVERAGING_TIME, _MAX_AVERAGING_RATIO = 300e6, 4.0

#: Below this chord, 2.5 km on Earth, two terms of the arcsine's series are exact to rounding.
_MAX_SERIES_CHORD = 4e-4


class SpeedLimit(NamedTuple):
    """Distances are in Cartesian units (radians on the sphere), and times in microseconds."""

    speed: float
    short_window: float
    long_window: float


@jit_kernel
def compute_step_speeds(
    tracks: TrackArrays, scale: float, speeds: FloatArray, start: int, stop: int
) -> None:
    """Write `scale` × the speed of fixes `start` to `stop`, from index 0 of `speeds` on.

    The speed is from the last fix of the track with an earlier time. The first fixes of a track
    use the next later one. NaN if the track has only one time.
    """
    times, track, reference = tracks.times, find_track(tracks, start), -1
    for i in range(start, stop):
        if i == tracks.offsets[track + 1]:
            track += 1
        first, end = tracks.offsets[track], tracks.offsets[track + 1]
        if i in (start, first):
            step = 1 if times[i] == times[first] else -1
            reference = i
            while first <= reference < end and times[reference] == times[i]:
                reference += step
        elif get_time(tracks, i) != get_time(tracks, i - 1):
            reference = i - 1
        speed = np.nan
        if reference < end:
            distance = math.sqrt(compute_rdist(tracks, reference, get_position(tracks, i)))
            if len(tracks.coordinates) == 3:
                distance = _convert_chord_to_arc(distance)
            speed = distance / abs(get_time(tracks, i) - get_time(tracks, reference)) * scale
        speeds[np.uint64(i - start)] = speed


@jit_inline
def _convert_chord_to_arc(chord: float) -> float:
    if chord < _MAX_SERIES_CHORD:
        return chord + chord * chord * chord * (1 / 24)
    return 2 * math.asin(min(chord / 2, 1.0))


@jit_kernel
def count_steps(tracks: TrackArrays, start: int, stop: int) -> tuple[int, int]:
    """Count the segments that take time, and those that change position in no time."""
    track, timed_count, instant_count = find_track(tracks, start), 0, 0
    for i in range(start, stop):
        if i + 1 == tracks.offsets[track + 1]:
            track += 1
        elif get_time(tracks, i + 1) > get_time(tracks, i):
            timed_count += 1
        elif compute_rdist(tracks, i + 1, get_position(tracks, i)) > 0:
            instant_count += 1
    return timed_count, instant_count


@jit_kernel
def flag_moving_fixes(
    tracks: TrackArrays, limit: SpeedLimit, is_moving: BoolArray, start: int, stop: int
) -> None:
    """Flag the fixes that exceed `limit` in both directions, over both windows.

    A fix that is far from both adjacent fixes is moving too. One without a speed is not.
    """
    track = find_track(tracks, start)
    while start < stop:
        first, last = tracks.offsets[track], tracks.offsets[track + 1] - 1
        track_stop = min(stop, last + 1)
        if get_time(tracks, first) == get_time(tracks, last):
            for i in range(start, track_stop):
                is_moving[i] = False
        else:
            _flag_track(tracks, limit, first, last, is_moving, start, track_stop)
        start, track = track_stop, track + 1


@jit_helper
def _flag_track(
    tracks: TrackArrays,
    limit: SpeedLimit,
    first: int,
    last: int,
    is_moving: BoolArray,
    start: int,
    stop: int,
) -> None:
    short_window, long_window = limit.short_window, limit.long_window
    long_start = start
    while long_start > first and tracks.times[start] - tracks.times[long_start] < long_window:
        long_start -= 1
    short_start, short_end, long_end = long_start, start, start
    for i in range(start, stop):
        is_moving[i] = True
        if not (
            (i > first and _is_step_slow(tracks, limit, i - 1))
            or (i < last and _is_step_slow(tracks, limit, i))
        ):
            continue
        short_start, short_end = _move_window(tracks, i, short_window, short_start, short_end, last)
        if _is_slow(tracks, limit, i, short_start, short_end):
            is_moving[i] = False
        elif long_window > short_window:
            long_start, long_end = _move_window(tracks, i, long_window, long_start, long_end, last)
            is_moving[i] = not _is_slow(tracks, limit, i, long_start, long_end)


@jit_inline
def _move_window(
    tracks: TrackArrays, index: int, window: float, before: int, after: int, last: int
) -> tuple[int, int]:
    """Advance to the nearest fixes at least `window` from fix `index`, or to the track's ends."""
    time = get_time(tracks, index)
    while before < index and time - get_time(tracks, before + 1) >= window:
        before += 1
    while after < last and get_time(tracks, after) - time < window:
        after += 1
    return before, after


@jit_inline
def _is_step_slow(tracks: TrackArrays, limit: SpeedLimit, index: int) -> bool:
    """Return whether the segment from fix `index` is within the limit, allowing for noise."""
    elapsed = get_time(tracks, index + 1) - get_time(tracks, index) + 2 * limit.long_window
    return _is_within(tracks, index, index + 1, limit.speed * elapsed)


@jit_inline
def _is_slow(tracks: TrackArrays, limit: SpeedLimit, index: int, before: int, after: int) -> bool:
    time = get_time(tracks, index)
    backward, forward = time - get_time(tracks, before), get_time(tracks, after) - time
    max_elapsed = math.inf
    if backward > 0 and forward > 0:
        max_elapsed = _MAX_AVERAGING_RATIO * min(backward, forward)
        max_elapsed = max(max_elapsed, _MAX_AVERAGING_TIME, limit.long_window)
    return (
        backward > 0 and _is_within(tracks, index, before, limit.speed * min(backward, max_elapsed))
    ) or (forward > 0 and _is_within(tracks, index, after, limit.speed * min(forward, max_elapsed)))


@jit_inline
def _is_within(tracks: TrackArrays, index: int, other: int, distance: float) -> bool:
    if distance > 1e-4 and len(tracks.coordinates) == 3:  # a shorter arc equals its chord
        distance = 2 * math.sin(distance / 2) if distance < math.pi else math.inf
    return compute_rdist(tracks, other, get_position(tracks, index)) <= distance * distance
