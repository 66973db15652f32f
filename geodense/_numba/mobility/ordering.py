"""Sorting of fixes by track and time, and detection of rows that are already in that order."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from geodense._numba.jit import jit_kernel
from geodense._numba.mobility.tracks import MIN_CHUNK_SIZE
from geodense._numba.parallel import (
    get_thread_count,
    parallel_copy,
    parallel_for,
    parallel_map,
    parallel_reduce,
    parallel_take,
    split_range,
)
from geodense._numba.sorting import argsort_by_keys, convert_counts_to_offsets
from geodense._numba.sphere import lonlat_to_unit_vectors
from geodense.typing import FloatArray, IntArray

_MIN_CHUNK_SIZE = 125_000
_MIN_SAMPLE_SIZE = 4096


def find_track_offsets(
    times: FloatArray, groups: IntArray | None, group_count: int
) -> IntArray | None:
    """Return the offsets of the groups, or None unless each is contiguous and in time order.

    `group_count` only sets the size of the sample that is tested first.
    """

    def find_starts(start: int, stop: int) -> IntArray | None:
        current, previous = slice(start + 1, stop + 1), slice(start, stop)
        is_descent, starts = times[current] < times[previous], np.empty(0, np.int64)
        if groups is not None:
            starts = np.flatnonzero(groups[current] != groups[previous])
            is_descent[starts] = False
        return None if is_descent.any() else starts + (start + 1)

    if not len(times):
        return np.zeros(1, np.int64)
    # Rows in time order repeat a group within any sample that is larger than `group_count`.
    sample_size = min(len(times), _MIN_SAMPLE_SIZE + group_count)
    for size in dict.fromkeys([sample_size, len(times)]):
        chunk_starts = parallel_for(find_starts, size - 1, min_chunk_size=_MIN_CHUNK_SIZE)
        ordered_starts = [starts for starts in chunk_starts if starts is not None]
        if len(ordered_starts) < len(chunk_starts):
            return None
        offsets = np.concatenate([[0], *ordered_starts, [size]])
        if groups is not None:
            codes = np.sort(groups[offsets[:-1]])
            if (codes[1:] == codes[:-1]).any():
                return None
    return offsets


def sort_fixes(times: FloatArray, groups: IntArray | None) -> tuple[IntArray, FloatArray, IntArray]:
    """Sort stably by group and time. Return the order, the sorted `times` and the tracks' offsets.

    Rows in time order need only a counting sort by group.
    """
    size = len(times)
    groups = np.zeros(size, np.int64) if groups is None else groups
    if groups.dtype != np.int64 or not groups.flags.c_contiguous:
        groups = parallel_copy(groups, np.empty(size, np.int64))
    groups = groups.view()
    groups.flags.writeable = False  # one specialization, and no copy of a pandas column
    # One histogram per chunk. Their total size is at most `size`.
    group_count = parallel_reduce(np.maximum, groups) + 1
    chunk_count = min(get_thread_count(), max(size // group_count, 1))
    chunks = split_range(size, max(size // chunk_count, _MIN_CHUNK_SIZE))
    counts = np.zeros((len(chunks), group_count), np.int64)
    tasks = range(len(chunks))
    order: IntArray = np.empty(size, np.int32)

    def count_chunk(k: int) -> None:
        _count_groups(groups, counts[k], *chunks[k])
        order[slice(*chunks[k])] = 0  # or else the first task to scatter would fault in all pages

    parallel_map(count_chunk, tasks)
    sizes = counts.sum(axis=0)
    offsets = np.append(0, np.cumsum(sizes[sizes > 0]))
    convert_counts_to_offsets(counts)
    parallel_map(lambda k: _scatter_indices(groups, counts[k], order, *chunks[k]), tasks)
    sorted_times = np.empty(size)
    arguments = groups, times, order, sorted_times
    if not all(parallel_for(_gather_times, size, *arguments, min_chunk_size=MIN_CHUNK_SIZE)):
        del sorted_times, arguments
        order = argsort_by_keys(groups, (times - times.min()).astype(np.int64))
        sorted_times = parallel_take(times, order)
    return order, sorted_times, offsets


@jit_kernel
def gather_coordinates(
    xy: FloatArray, order: IntArray, coordinates: FloatArray, start: int, stop: int
) -> None:
    """Write the Cartesian coordinates of `xy[order]`, or of `xy` if `order` is empty.

    They are unit vectors if there are three axes.
    """
    for k in range(np.uint64(start), np.uint64(stop)):
        i = np.uint64(order[k]) if len(order) else k
        coordinates[0, k], coordinates[1, k] = xy[i, 0], xy[i, 1]
    if len(coordinates) == 3:
        lonlat_to_unit_vectors(coordinates[0], coordinates[1], coordinates[2], start, stop)


@jit_kernel
def scatter_values(
    values: NDArray[Any], indices: IntArray, output: NDArray[Any], start: int, stop: int
) -> None:
    """Set `output[indices] = values`. NumPy would first copy int32 `indices` to int64."""
    for k in range(np.uint64(start), np.uint64(stop)):
        output[np.uint64(indices[k])] = values[k]


@jit_kernel
def _count_groups(groups: IntArray, counts: IntArray, start: int, stop: int) -> None:
    for i in range(np.uint64(start), np.uint64(stop)):
        counts[np.uint64(groups[i])] += 1


@jit_kernel
def _scatter_indices(
    groups: IntArray, cursors: IntArray, order: IntArray, start: int, stop: int
) -> None:
    for i in range(np.uint64(start), np.uint64(stop)):
        group = np.uint64(groups[i])
        order[np.uint64(cursors[group])] = i
        cursors[group] += 1


@jit_kernel
def _gather_times(
    groups: IntArray,
    times: FloatArray,
    order: IntArray,
    sorted_times: FloatArray,
    start: int,
    stop: int,
) -> bool:
    """Gather `times[order]`, unless they descend within a group. Return whether they ascend."""
    previous_time = times[order[start - 1]] if start else -np.inf
    for k in range(start, stop):
        sorted_times[np.uint64(k)] = time = times[np.uint64(order[np.uint64(k)])]
        if time < previous_time and groups[order[k]] == groups[order[k - 1]]:
            return False
        previous_time = time
    return True
