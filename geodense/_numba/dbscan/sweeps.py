"""Exact DBSCAN in three sweeps over a grid: mark core points, link them, and label border points.

A cell that weighs `min_samples` is marked core without computing a distance, sets are merged run
by run, and neighbor lists are never stored.
"""

import threading
from bisect import bisect_right
from typing import NamedTuple

import numpy as np

from geodense._numba.dbscan.borders import label_border_points
from geodense._numba.dbscan.candidate_lists import LIST_STEP_SIZE, allocate_candidate_lists
from geodense._numba.dbscan.candidate_ranges import (
    allocate_cursors,
    allocate_ranges,
    find_lower_bound,
    initialize_ranges,
    slide_ranges,
)
from geodense._numba.dbscan.cores import mark_core_points, mark_dense_cell
from geodense._numba.dbscan.grid import Grid
from geodense._numba.dbscan.labels import assign_provisional_labels, collect_labels
from geodense._numba.dbscan.links import link_batch
from geodense._numba.dbscan.range_count import RangeCountWorkspace, allocate_workspace
from geodense._numba.dbscan.runs import create_runs
from geodense._numba.dbscan.state import CORE_MASK_WIDTH, PointState, QueryBatch, get_core_mask
from geodense._numba.jit import jit_inline, jit_kernel
from geodense._numba.parallel import parallel_map, split_range
from geodense._numba.simd import LANES, count_trailing_zeros
from geodense.typing import BoolArray, IntArray

#: The absolute tolerance on `min_samples`, so that ten weights of 0.1 count as 1.
WEIGHT_TOLERANCE = 1e-9
BORDER_RULES = ("first", "nearest", "noise")

_CORE_PHASE, _LINK_PHASE, _FIRST_BORDER_PHASE, _NEAREST_BORDER_PHASE = range(4)
_BORDER_PHASES = {"first": _FIRST_BORDER_PHASE, "nearest": _NEAREST_BORDER_PHASE}
#: A cell of up to this many points is processed in blocks; a larger one is a single batch.
_MAX_BLOCKWISE_CELL_SIZE = 128
#: A long run is linked in batches of this many points, or of one cell if that is larger.
_RUN_BATCH_SIZE = 128
_SWEEP_MIN_CHUNK_SIZE = 10_000


class _SweepBuffers(NamedTuple):
    """The buffers of one thread."""

    cursors: IntArray
    ranges: IntArray
    lists: IntArray
    workspace: RangeCountWorkspace


def cluster_grid(grid: Grid, min_samples: int, border: str) -> tuple[IntArray, BoolArray]:
    """Return the labels and the core mask, in input order.

    Clusters are numbered in the input order of their first core points.
    """
    point_count = len(grid.order)
    state = PointState(*np.empty((3, point_count + LIST_STEP_SIZE), np.int32))
    _run_sweep(_CORE_PHASE, grid, state, min_samples - WEIGHT_TOLERANCE)
    _run_sweep(_LINK_PHASE, grid, state)
    label_map = assign_provisional_labels(state, point_count)
    if border != "noise":
        _run_sweep(_BORDER_PHASES[border], grid, state)
    return collect_labels(state, grid.order, label_map)


def assign_border_labels(grid: Grid, core_labels: IntArray, border: str) -> IntArray:
    """Return a copy of `core_labels` with its non-core points (−1) labeled by rule `border`."""
    state = PointState(*np.empty((3, len(core_labels) + LIST_STEP_SIZE), np.int32))
    state.core_id[:-LIST_STEP_SIZE] = core_labels[grid.order]
    _run_sweep(_BORDER_PHASES[border], grid, state)
    return collect_labels(state, grid.order, np.arange(core_labels.max(initial=0) + 1))[0]


def _run_sweep(phase: int, grid: Grid, state: PointState, min_weight: float = 0.0) -> None:
    min_chunk_size = _SWEEP_MIN_CHUNK_SIZE * (1 if phase == _CORE_PHASE else 2)
    chunks = split_range(len(grid.order), min_chunk_size)
    buffers_by_thread: dict[int, _SweepBuffers] = {}

    def sweep_chunk(chunk: tuple[int, int]) -> None:
        thread_id = threading.get_ident()
        if thread_id not in buffers_by_thread:
            buffers_by_thread[thread_id] = _SweepBuffers(
                allocate_cursors(),
                allocate_ranges(),
                allocate_candidate_lists(),
                allocate_workspace(grid, -(-len(grid.order) // len(chunks))),
            )
        buffers, strip = buffers_by_thread[thread_id], bisect_right(grid.starts, chunk[0]) - 1
        _sweep_strips(phase, grid, state, min_weight, buffers, strip, *chunk)

    parallel_map(sweep_chunk, chunks)


@jit_kernel
def _sweep_strips(
    phase: int,
    grid: Grid,
    state: PointState,
    min_weight: float,
    buffers: _SweepBuffers,
    strip: int,
    start: int,
    stop: int,
) -> None:
    """Run `phase` on points `start` to `stop`, of which the first is in `strip`."""
    cursors, ranges, lists, workspace = buffers
    for k in range(len(cursors)):
        cursors[k] = 0
    while start < stop:
        strip_start, strip_stop, initial_count = start, min(grid.starts[strip + 1], stop), 0
        cell_width, search_radius = int(grid.cell_widths[strip]), int(grid.search_radii[strip])
        while start < strip_stop:
            batch_start, start = _find_next_batch(
                phase, grid, state, min_weight, start, strip_stop, cell_width
            )
            if batch_start == start:
                continue
            initial_count = initial_count or initialize_ranges(
                grid, strip, cursors, ranges, phase == _LINK_PHASE
            )
            min_column = grid.columns[batch_start] - search_radius
            max_column = grid.columns[start - 1] + search_radius
            n_ranges = slide_ranges(grid, ranges, initial_count, min_column, max_column)
            batch = QueryBatch(batch_start, start, ranges, n_ranges)
            if phase == _CORE_PHASE:
                mark_core_points(grid, state, batch, workspace, min_weight)
            elif phase == _LINK_PHASE:
                link_batch(grid, state, batch, workspace, lists)
            else:
                label_border_points(
                    grid, state, batch, workspace, lists[0], phase == _NEAREST_BORDER_PHASE
                )
        if phase == _CORE_PHASE:
            create_runs(grid.columns, grid.order, state, strip_start, strip_stop, cell_width)
        strip += 1


@jit_inline
def _find_next_point(core_id: IntArray, start: int, stop: int, is_core: bool) -> int:
    """Return the index of the first core or non-core point from `start`, or else `stop`."""
    inversion = 0 if is_core else (1 << CORE_MASK_WIDTH) - 1
    while start < stop:
        mask = get_core_mask(core_id, start, stop) ^ inversion
        if mask:
            return start + count_trailing_zeros(mask)
        start += CORE_MASK_WIDTH
    return stop


@jit_inline
def _find_next_batch(
    phase: int,
    grid: Grid,
    state: PointState,
    min_weight: float,
    start: int,
    stop: int,
    cell_width: int,
) -> tuple[int, int]:
    """Return the next range of points from `start` that need a neighbor search in `phase`.

    An empty range gives the index at which to continue, after points that need none.
    """
    if phase == _CORE_PHASE:
        column_stop = grid.columns[np.uint64(start)] + cell_width
        marked_stop = mark_dense_cell(grid, state, start, stop, column_stop, min_weight)
        if marked_stop > start:
            return marked_stop, marked_stop
    else:
        start = _find_next_point(state.core_id, start, stop, phase == _LINK_PHASE)
        if start == stop:
            return stop, stop
        column_stop = grid.columns[np.uint64(start)] + cell_width
    block_stop = min(start + LANES, stop)
    if phase == _LINK_PHASE:
        run_stop = min(state.core_id[np.uint64(start)] + 1, stop)
        if run_stop <= block_stop:
            return start, block_stop
        min_stop = min(start + _RUN_BATCH_SIZE, run_stop)
        return start, find_lower_bound(grid.columns, min_stop, run_stop, column_stop)
    min_stop = start + _MAX_BLOCKWISE_CELL_SIZE
    if min_stop < stop and grid.columns[np.uint64(min_stop)] < column_stop:
        return start, find_lower_bound(grid.columns, min_stop, stop, column_stop)
    return start, block_stop
