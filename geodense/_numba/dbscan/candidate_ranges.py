"""Sliding windows over adjacent strips: the index ranges that contain a batch's neighbors.

A sweep processes the points of a strip in column order, so each range only moves forward.
"""

import numpy as np

from geodense._numba.cpu_hints import select_scalar
from geodense._numba.dbscan.grid import ROW_RADIUS, SEARCH_BLOCK_SIZE, Grid
from geodense._numba.jit import jit_helper, jit_inline
from geodense._numba.simd import LANES, count_trailing_zeros
from geodense._numba.simd_wide import load
from geodense.typing import IntArray

# Columns of a `ranges` array: the current range, then the limits between which it slides.
START, STOP, _MIN_START, _MAX_STOP = range(4)

#: A range of up to this many points does not slide: testing them all is faster than a search.
_MAX_FIXED_RANGE_SIZE = 2 * LANES
_SEARCH_STRIDE = 4 * SEARCH_BLOCK_SIZE


def allocate_cursors() -> IntArray:
    return np.empty(2 * ROW_RADIUS + 3, np.int64)


def allocate_ranges() -> IntArray:
    """Allocate for 3 time bins per row, each with 2 extra ranges across the antimeridian."""
    return np.empty(((2 * ROW_RADIUS + 1) * 3 * 3, 4), np.int64)


@jit_inline
def find_lower_bound(values: IntArray, start: int, stop: int, target: int) -> int:
    """Return the first index in the sorted `values[start:stop]` with a value ≥ `target`.

    Return `stop` if there is none. The result is usually near `start`, so the search is linear in
    strides, and branch-free within the last one.
    """
    while start + _SEARCH_STRIDE < stop and values[np.uint64(start + _SEARCH_STRIDE)] < target:
        start += _SEARCH_STRIDE
    for step in (2 * SEARCH_BLOCK_SIZE, SEARCH_BLOCK_SIZE):
        middle = start + step
        is_below = (middle < stop) & (values[np.uint64(middle)] < target)
        start = select_scalar(is_below, middle, start)
    return min(start + count_trailing_zeros(~(load(values, start) < target)), stop)


@jit_helper
def initialize_ranges(
    grid: Grid, strip: int, cursors: IntArray, ranges: IntArray, skip_northern_rows: bool
) -> int:
    """Fill `ranges` for the strips that may hold neighbors of `strip`, and return their number.

    `cursors` holds the strip indices at which the previous call's searches ended: one per row,
    then the stop and the start of all the rows together.
    """
    n_strips, bin_radius = len(grid.starts) - 1, 1 if grid.params.time_row else 0
    key_radius = ROW_RADIUS * grid.row_stride + bin_radius
    strip_start = cursors[-1] = find_lower_bound(
        grid.keys, cursors[-1], n_strips, grid.keys[strip] - key_radius
    )
    strip_stop = cursors[-2] = find_lower_bound(
        grid.keys, cursors[-2], n_strips, grid.keys[strip] + key_radius + 1
    )
    if grid.starts[strip_stop] - grid.starts[strip_start] <= _MAX_FIXED_RANGE_SIZE:
        return _append_range(ranges, 0, grid.starts[strip_start], grid.starts[strip_stop])
    n_ranges = 0
    for k in range(2 * ROW_RADIUS + 1):
        if skip_northern_rows and k and not k % 2:
            continue
        # Row offsets 0, −1, 1, −2, 2: with the nearest rows first, most queries exit early.
        key = grid.keys[strip] + grid.row_stride * (-(k + 1) // 2 if k % 2 else k // 2)
        low = cursors[k] = find_lower_bound(
            grid.keys, max(cursors[k], strip_start), strip_stop, key - bin_radius
        )
        high = find_lower_bound(grid.keys, low, strip_stop, key + bin_radius + 1)
        if low < high and grid.starts[high] - grid.starts[low] <= _MAX_FIXED_RANGE_SIZE:
            n_ranges = _append_range(ranges, n_ranges, grid.starts[low], grid.starts[high])
        else:
            for j in range(low, high):
                n_ranges = _append_range(ranges, n_ranges, grid.starts[j], grid.starts[j + 1])
    return n_ranges


@jit_inline
def _append_range(ranges: IntArray, n_ranges: int, start: int, stop: int) -> int:
    ranges[n_ranges, START] = ranges[n_ranges, _MIN_START] = start
    ranges[n_ranges, STOP] = stop if stop - start <= _MAX_FIXED_RANGE_SIZE else start
    ranges[n_ranges, _MAX_STOP] = stop
    return n_ranges + 1


@jit_inline
def slide_ranges(
    grid: Grid, ranges: IntArray, initial_count: int, min_column: int, max_column: int
) -> int:
    """Advance the first `initial_count` ranges to cover `min_column` to `max_column`, inclusive.

    Return the number of ranges, including those appended for columns that wrap around the globe.
    """
    columns, n_ranges = grid.columns, initial_count
    for k in range(initial_count):
        min_start, max_stop = ranges[k, _MIN_START], ranges[k, _MAX_STOP]
        if max_stop - min_start <= _MAX_FIXED_RANGE_SIZE:
            continue
        start = ranges[k, START] = find_lower_bound(columns, ranges[k, START], max_stop, min_column)
        stop = ranges[k, STOP] = find_lower_bound(
            columns, ranges[k, STOP], max_stop, max_column + 1
        )
        if min_column < 0 and columns[max_stop - 1] >= min_column + grid.column_period:
            ranges[n_ranges, START] = find_lower_bound(
                columns, stop, max_stop, min_column + grid.column_period
            )
            ranges[n_ranges, STOP] = max_stop
            n_ranges += 1
        if max_column >= grid.column_period:
            ranges[n_ranges, START] = min_start
            ranges[n_ranges, STOP] = find_lower_bound(
                columns, min_start, start, max_column + 1 - grid.column_period
            )
            n_ranges += 1
    return n_ranges
