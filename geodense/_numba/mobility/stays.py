"""Stay detection: a scan of each track for runs of fixes within a radius of their center.

From a *seed* fix, a run grows forward and then backward around its running mean. If it lasts long
enough, mean shift trims it until every member is within the radius of the members' mean.

A tracker that reports often while it moves, and not at all while it is parked, leaves a stay of two
fixes, which the running mean can pass. So a rejected run is searched for such an interval.

The scan only reads the tracks, and its state after a stay depends only on where that stay ends.
So chunks are scanned speculatively in parallel, even within one track, and each chunk's stays are
valid from the first one that the scan of the previous chunk also reaches.
"""

import math
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from geodense._numba.jit import jit_helper, jit_inline, jit_kernel
from geodense._numba.mobility.tracks import (
    MIN_CHUNK_SIZE,
    TrackArrays,
    Vector,
    can_skip_outliers,
    compute_rdist,
    find_track,
    get_offset_from,
    get_position,
    get_time,
)
from geodense._numba.parallel import get_thread_count, parallel_for, parallel_map, split_range
from geodense.typing import FloatArray, IntArray

#: The columns of a stay's record: its first and last fix, its member count, its center's x, y, z.
FIRST, LAST, SIZE, CENTER = range(4)
RECORD_SIZE = CENTER + 3
#: Copying this many records takes longer than waking a thread.
MIN_RECORD_CHUNK_SIZE = 8192
_BUFFER_CAPACITY = 2048
_ZERO = (0.0, 0.0, 0.0)
#: Mean shift with a flat kernel converges in finitely many steps; this bounds rounding cycles.
_MAX_ITERATIONS = 1000
#: The initial member count of a run whose running mean must remain at its origin.
_ANCHOR_WEIGHT = 1 << 40


class StayRule(NamedTuple):
    """The radius as a reduced distance, and the durations in microseconds."""

    max_rdist: float
    min_duration: float
    max_gap: float


class _Run(NamedTuple):
    """The first and last member, and the count and sum of the members' offsets from an origin."""

    first: int
    last: int
    size: int
    offset_sum: Vector


#: The next seed, and the first fix that no earlier stay covers.
type _ScanState = tuple[int, int]


def scan_range(
    tracks: TrackArrays, rule: StayRule, start: int, stop: int
) -> tuple[FloatArray, _ScanState]:
    """Return the records and the final state of a scan that reads only fixes `start` to `stop`."""
    blocks, state = [], (start, start)
    while True:
        buffer = np.empty((_BUFFER_CAPACITY, RECORD_SIZE))
        count, state = _scan_seeds(tracks, rule, buffer, state, stop, stop)
        blocks.append(buffer[:count])
        if count < _BUFFER_CAPACITY:
            return np.concatenate(blocks), state


def find_stays(
    tracks: TrackArrays, rule: StayRule, min_chunk_size: int = MIN_CHUNK_SIZE
) -> FloatArray:
    """Return one record per stay, in the order of the fixes. Chunking does not affect them."""
    size = len(tracks.times)
    chunks = split_range(size, min_chunk_size) if get_thread_count() > 1 else [(0, size)]
    (records, state), *speculations = parallel_map(
        lambda chunk: scan_range(tracks, rule, *chunk), chunks
    )
    blocks = [records]
    for (_, stop), (records, end_state) in zip(chunks[1:], speculations, strict=True):
        while state[0] < stop:
            record = np.empty((1, RECORD_SIZE))
            # The scans also agree from the start of the next track.
            track_stop = int(tracks.offsets[tracks.offsets.searchsorted(state[0], "right")])
            count, state = _scan_seeds(tracks, rule, record, state, min(stop, track_stop), size)
            blocks.append(record[:count])
            index = int(records[:, LAST].searchsorted(state[0] - 1))
            is_same_stay = count and index < len(records) and records[index, LAST] == state[0] - 1
            if is_same_stay or state[0] == track_stop <= end_state[0]:
                blocks.append(records[records[:, LAST].searchsorted(state[0]) :])
                state = end_state  # before `stop` if the chunk's last run is incomplete
                break
    return concatenate_records(blocks)


def concatenate_records(blocks: list[FloatArray]) -> FloatArray:
    """Concatenate any number of arrays of records, on all threads."""
    if len(blocks) == 1:
        return blocks[0]
    offsets = [0, *accumulate(map(len, blocks))]
    records = np.empty((offsets[-1], RECORD_SIZE))

    def copy_blocks(start: int, stop: int) -> None:
        np.concatenate(blocks[start:stop], out=records[offsets[start] : offsets[stop]])

    if len(records):
        min_block_count = MIN_RECORD_CHUNK_SIZE * len(blocks) // len(records) + 1
        parallel_for(copy_blocks, len(blocks), min_chunk_size=min_block_count)
    return records


@jit_kernel
def label_members(
    tracks: TrackArrays,
    first_fix: int,
    max_rdist: float,
    records: FloatArray,
    stay_indices: IntArray,
    row_indices: IntArray,
    labels: IntArray,
    start: int,
    stop: int,
) -> None:
    """Write each of `stay_indices` to `labels`, at the `row_indices` of that stay's members.

    `tracks` is the block that starts at fix `first_fix`, and contains those stays.
    """
    for k in stay_indices[start:stop]:
        center = records[k, CENTER], records[k, CENTER + 1], records[k, CENTER + 2]
        for i in range(int(records[k, FIRST]), int(records[k, LAST]) + 1):
            if compute_rdist(tracks, i - first_fix, center) <= max_rdist:
                labels[row_indices[i]] = k


@jit_kernel
def _scan_seeds(
    tracks: TrackArrays,
    rule: StayRule,
    records: FloatArray,
    state: _ScanState,
    stop: int,
    horizon: int,
) -> tuple[int, _ScanState]:
    """Try the seeds before `stop`, until `records` is full or a run needs fix `horizon`.

    Return the number of records, and the state to resume from.
    """
    (seed, floor), count = state, 0
    track = find_track(tracks, seed)
    while seed < stop and count < len(records):
        if seed == tracks.offsets[track + 1]:
            track += 1
        floor, track_stop = max(floor, tracks.offsets[track]), tracks.offsets[track + 1]
        origin, limit = get_position(tracks, seed), min(track_stop, horizon)
        while True:
            run, is_truncated = _grow_run(tracks, rule, origin, _Run(seed, seed, 1, _ZERO), limit)
            if is_truncated and limit == horizon < track_stop:
                return count, (seed, floor)
            run = _grow_run_backward(tracks, rule, origin, run, floor)
            stay, center = run, origin
            if _is_long_enough(tracks, rule, run.first, run.last):
                stay, center = _trim_run(tracks, rule, origin, run)
                if stay.first > seed and _is_long_enough(tracks, rule, run.first, stay.first - 1):
                    limit = stay.first  # the fixes that were trimmed off may be an earlier stay
                    continue
            if not _is_long_enough(tracks, rule, stay.first, stay.last):
                last = max(seed, stay.last)
                index = _find_long_interval(tracks, rule, max(seed - 1, floor), last)
                if index < 0:
                    seed = last + 1
                    break
                limit = min(track_stop, horizon)
                stay, center, is_truncated = _grow_interval(tracks, rule, index, floor, limit)
                if is_truncated and horizon < track_stop:
                    return count, (seed, floor)
            record = records[count]
            record[FIRST], record[LAST], record[SIZE] = stay.first, stay.last, stay.size
            record[CENTER], record[CENTER + 1], record[CENTER + 2] = center
            count += 1
            seed = floor = stay.last + 1
            break
    return count, (seed, floor)


@jit_inline
def _is_long_enough(tracks: TrackArrays, rule: StayRule, first: int, last: int) -> bool:
    return get_time(tracks, last) - get_time(tracks, first) >= rule.min_duration


@jit_inline
def _find_long_interval(tracks: TrackArrays, rule: StayRule, first: int, last: int) -> int:
    """Return the first fix of two consecutive ones that alone are a stay, or −1."""
    if _is_long_enough(tracks, rule, first, last):
        for i in range(first, last):
            interval = get_time(tracks, i + 1) - get_time(tracks, i)
            if (
                rule.min_duration <= interval <= rule.max_gap
                and compute_rdist(tracks, i + 1, get_position(tracks, i)) <= rule.max_rdist
            ):
                return i
    return -1


@jit_helper
def _grow_interval(
    tracks: TrackArrays, rule: StayRule, index: int, floor: int, limit: int
) -> tuple[_Run, Vector, bool]:
    """Return the stay around fixes `index` and `index + 1`, its center, and if `limit` ended it."""
    origin = get_position(tracks, index)
    pair = _Run(index, index + 1, 2, get_offset_from(tracks, index + 1, origin))
    anchor = _Run(index, index + 1, _ANCHOR_WEIGHT, _ZERO)
    run, is_truncated = _grow_run(tracks, rule, origin, anchor, limit)
    run = _grow_run_backward(tracks, rule, origin, run, floor)
    stay, center = _trim_run(tracks, rule, origin, run)
    if stay.first <= index < stay.last:
        return stay, center, is_truncated
    return pair, _compute_center(tracks, origin, pair), is_truncated


@jit_inline
def _add_vectors(vector: Vector, other: Vector) -> Vector:
    return vector[0] + other[0], vector[1] + other[1], vector[2] + other[2]


@jit_inline
def _is_near_mean(rule: StayRule, offset: Vector, size: int, offset_sum: Vector) -> bool:
    """Return whether `offset` is within the radius of `offset_sum / size`, without dividing."""
    scale = float(size)
    x, y = offset[0] * scale - offset_sum[0], offset[1] * scale - offset_sum[1]
    z = offset[2] * scale - offset_sum[2]
    return x * x + y * y + z * z <= rule.max_rdist * scale * scale


@jit_inline
def _grow_run(
    tracks: TrackArrays, rule: StayRule, origin: Vector, run: _Run, limit: int
) -> tuple[_Run, bool]:
    """Add the next fixes that are near the running mean. Also return whether `limit` ended it."""
    first, last, size, offset_sum = run
    for i in range(last + 1, limit):
        is_gap = get_time(tracks, i) - get_time(tracks, i - 1) > rule.max_gap
        if is_gap or not can_skip_outliers(tracks, last, i):
            return _Run(first, last, size, offset_sum), False
        offset = get_offset_from(tracks, i, origin)
        if _is_near_mean(rule, offset, size, offset_sum):
            last, size, offset_sum = i, size + 1, _add_vectors(offset_sum, offset)
    return _Run(first, last, size, offset_sum), True


@jit_inline
def _grow_run_backward(
    tracks: TrackArrays, rule: StayRule, origin: Vector, run: _Run, floor: int
) -> _Run:
    """Add the earlier fixes, from `floor` on, that are near the running mean."""
    first, last, size, offset_sum = run
    for i in range(first - 1, floor - 1, -1):
        is_gap = get_time(tracks, i + 1) - get_time(tracks, i) > rule.max_gap
        if is_gap or not can_skip_outliers(tracks, i, first):
            break
        offset = get_offset_from(tracks, i, origin)
        if _is_near_mean(rule, offset, size, offset_sum):
            first, size, offset_sum = i, size + 1, _add_vectors(offset_sum, offset)
    return _Run(first, last, size, offset_sum)


@jit_helper
def _trim_run(
    tracks: TrackArrays, rule: StayRule, origin: Vector, run: _Run
) -> tuple[_Run, Vector]:
    """Return the largest part of `run` that is within the radius of its own mean, and that mean."""
    center = _compute_center(tracks, origin, run)
    for _ in range(_MAX_ITERATIONS):
        run = _find_largest_run(tracks, rule, origin, center, run.first, run.last)
        if not run.size:
            break
        previous_center, center = center, _compute_center(tracks, origin, run)
        if center == previous_center:
            return run, center
    return _Run(run.first, run.first, 0, _ZERO), center


@jit_inline
def _find_largest_run(
    tracks: TrackArrays, rule: StayRule, origin: Vector, center: Vector, first: int, last: int
) -> _Run:
    """Return the run with the most fixes within the radius of `center`, from `first` to `last`."""
    largest = _Run(first, first, 0, _ZERO)
    run_first, run_last, size, offset_sum = largest
    for i in range(first, last + 1):
        if compute_rdist(tracks, i, center) > rule.max_rdist:
            continue
        if not size or not can_skip_outliers(tracks, run_last, i):
            if size > largest.size:
                largest = _Run(run_first, run_last, size, offset_sum)
            run_first, size, offset_sum = i, 0, _ZERO
        run_last, size, offset_sum = (
            i,
            size + 1,
            _add_vectors(offset_sum, get_offset_from(tracks, i, origin)),
        )
    return _Run(run_first, run_last, size, offset_sum) if size > largest.size else largest


@jit_inline
def _compute_center(tracks: TrackArrays, origin: Vector, run: _Run) -> Vector:
    x, y, z = run.offset_sum
    center = x, y, z = _add_vectors(origin, (x / run.size, y / run.size, z / run.size))
    norm = math.sqrt(x * x + y * y + z * z)
    if len(tracks.coordinates) == 2 or run.offset_sum == _ZERO or norm == 0:
        return center
    return x / norm, y / norm, z / norm
