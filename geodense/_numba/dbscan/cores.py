"""DBSCAN phase 1: mark the core points, whose neighbors weigh at least `min_weight`."""

import math

import numpy as np

from geodense._numba.dbscan.candidate_ranges import START, STOP, find_lower_bound
from geodense._numba.dbscan.grid import Grid
from geodense._numba.dbscan.neighbor_predicate import (
    NeighborhoodParameters,
    get_neighbor_mask,
    get_point,
    jit_per_table_layout,
)
from geodense._numba.dbscan.range_count import CandidateFilter, RangeCountWorkspace, count_neighbors
from geodense._numba.dbscan.state import INT32_MAX, NONE, PointState, QueryBatch, store_block
from geodense._numba.jit import jit_inline
from geodense._numba.simd import LANES, make_prefix_mask, select_lanes, splat
from geodense.typing import FloatArray

#: The number of candidates between two tests of whether a block's result is already certain.
_EXIT_TEST_INTERVAL = 16


@jit_inline
def mark_dense_cell(
    grid: Grid, state: PointState, start: int, stop: int, column_stop: int, min_weight: float
) -> int:
    """If the cell from `start` to `column_stop` alone weighs `min_weight`, mark its points core.

    Return the index after the marked points, which is at most `stop`.
    """
    weight_row, last = grid.params.weight_row, start + int(min_weight)
    if not weight_row and (last >= stop or grid.columns[np.uint64(last)] >= column_stop):
        return start
    stop = find_lower_bound(grid.columns, start, stop, column_stop)
    weight = 0.0 if weight_row else float(stop - start)
    for i in range(np.uint64(start), np.uint64(stop if weight_row else start)):
        weight += grid.table[weight_row, i]
    if weight < min_weight:
        return start
    for i in range(np.uint64(start), np.uint64(stop)):
        state.core_id[i] = 0
    return stop


@jit_inline
def mark_core_points(
    grid: Grid,
    state: PointState,
    batch: QueryBatch,
    workspace: RangeCountWorkspace,
    min_weight: float,
) -> None:
    """Set `state.core_id` to 0 for the core points of `batch`, and to `NONE` for the others."""
    query_count = batch.stop - batch.start
    if query_count <= LANES:
        non_core_mask = _get_non_core_mask(grid.params, grid.table, batch, min_weight)
        store_block(
            state.core_id,
            batch.start,
            batch.stop,
            select_lanes(non_core_mask, splat(np.int32(NONE)), 0),
        )
        return
    for query in range(query_count):
        workspace.queries[query] = batch.start + query
    all_points = CandidateFilter(
        batch.ranges, batch.n_ranges, state.core_id, -INT32_MAX - 1, INT32_MAX
    )
    count_neighbors(grid.params, grid.table, all_points, workspace, query_count, min_weight, False)
    for query in range(query_count):
        state.core_id[workspace.queries[query]] = (
            0 if workspace.neighbor_weights[query] >= min_weight else NONE
        )


@jit_per_table_layout
def _get_non_core_mask(
    params: NeighborhoodParameters, table: FloatArray, block: QueryBatch, min_weight: float
) -> int:
    """Return a mask in which bit k is set if point `block.start + k` is not a core point."""
    block_mask = make_prefix_mask(block.stop - block.start)
    deficits = select_lanes(block_mask, splat(min_weight), 0.0)
    unread_count = 0
    for k in range(block.n_ranges):
        unread_count += block.ranges[k, STOP] - block.ranges[k, START]
    for k in range(block.n_ranges):
        start, stop = block.ranges[k, START], block.ranges[k, STOP]
        while start < stop:
            non_core_mask: int = deficits > 0.0
            if not non_core_mask & (deficits <= (math.inf if params.weight_row else unread_count)):
                return non_core_mask
            count = min(stop - start, _EXIT_TEST_INTERVAL)
            for j in range(np.uint64(start), np.uint64(start + count)):
                weight = table[params.weight_row, j] if params.weight_row else 1.0
                mask = get_neighbor_mask(params, table, block.start, get_point(params, table, j))
                deficits = deficits - select_lanes(mask, splat(weight), 0.0)
            start, unread_count = start + count, unread_count - count
    return deficits > 0.0
