"""DBSCAN phase 3: label the border points.

A non-core point takes the minimum label of its core neighbors or, with `use_nearest`, the label of
the nearest one.
"""

import math

import numpy as np

from geodense._numba.dbscan.candidate_lists import list_core_candidates
from geodense._numba.dbscan.candidate_ranges import START, STOP
from geodense._numba.dbscan.grid import Grid
from geodense._numba.dbscan.neighbor_predicate import (
    NeighborhoodParameters,
    compute_squared_distance,
    get_neighbor_mask,
    get_point,
    jit_per_table_layout,
    to_unweighted,
)
from geodense._numba.dbscan.range_count import (
    CandidateFilter,
    RangeCountWorkspace,
    count_neighbors,
)
from geodense._numba.dbscan.state import (
    INT32_MAX,
    NONE,
    PointState,
    QueryBatch,
    flip_label,
    store_block,
)
from geodense._numba.jit import jit_inline
from geodense._numba.simd import (
    LANES,
    count_set_bits,
    count_trailing_zeros,
    load,
    make_prefix_mask,
    reduce_max,
    select_lanes,
    splat,
)
from geodense.typing import FloatArray, IntArray

#: For up to this many queries in a batch, testing each one is faster than a range count.
_MAX_BRUTE_FORCE_QUERIES = 16


@jit_inline
def label_border_points(
    grid: Grid,
    state: PointState,
    batch: QueryBatch,
    workspace: RangeCountWorkspace,
    indices: IntArray,
    use_nearest: bool,
) -> None:
    """Label the non-core points of `batch`: together where possible, the others one by one."""
    query_count = 0
    if batch.stop - batch.start <= LANES:
        mask = (load(state.core_id, batch.start) < 0) & make_prefix_mask(batch.stop - batch.start)
        if count_set_bits(mask) > 1:
            mask = _label_block(
                grid.params, grid.table, state.core_id, batch, mask, indices, use_nearest
            )
        while mask:
            workspace.queries[np.uint64(query_count)] = batch.start + count_trailing_zeros(mask)
            query_count, mask = query_count + 1, mask & mask - 1
    else:
        for i in range(np.uint64(batch.start), np.uint64(batch.stop)):
            workspace.queries[np.uint64(query_count)] = i
            query_count += state.core_id[i] == NONE
        if query_count > _MAX_BRUTE_FORCE_QUERIES:
            query_count = _label_cell(grid, state, batch, workspace, query_count, use_nearest)
    for query in range(query_count):
        _label_point(grid, state, batch, workspace.queries[query], use_nearest)


@jit_per_table_layout
def _label_block(
    params: NeighborhoodParameters,
    table: FloatArray,
    core_id: IntArray,
    block: QueryBatch,
    query_mask: int,
    indices: IntArray,
    use_nearest: bool,
) -> int:
    """Label the points of `block` in `query_mask`, and return the mask of the ambiguous ones.

    With `use_nearest`, a point that borders several clusters is ambiguous.
    """
    min_labels = select_lanes(query_mask, splat(np.int32(INT32_MAX)), NONE)
    max_labels = splat(np.int32(NONE))
    k, start = 0, block.ranges[0, START]
    while k < block.n_ranges:
        max_label = INT32_MAX if use_nearest else reduce_max(min_labels) - 1
        count, k, start = list_core_candidates(
            core_id, block, k, start, INT32_MAX, max_label, indices
        )
        for i in range(count):
            j = np.uint32(indices[i])
            mask = get_neighbor_mask(params, table, block.start, get_point(params, table, j))
            labels = select_lanes(mask, splat(core_id[j]), NONE)
            min_labels, max_labels = (
                min(min_labels, select_lanes(mask, labels, INT32_MAX)),
                max(max_labels, labels),
            )
    min_labels = min(min_labels, max_labels)
    flipped_labels = splat(np.int32(flip_label(0))) - min_labels
    store_block(
        core_id,
        block.start,
        block.stop,
        select_lanes(query_mask, flipped_labels, load(core_id, block.start)),
    )
    return query_mask & (min_labels != max_labels) if use_nearest else 0


@jit_inline
def _label_cell(
    grid: Grid,
    state: PointState,
    cell: QueryBatch,
    workspace: RangeCountWorkspace,
    query_count: int,
    use_nearest: bool,
) -> int:
    """Label the queries of `cell` by one range count per candidate cluster, in label order.

    Return the number of ambiguous queries, which move to the front of `workspace.queries`.
    """
    ambiguous, label = -INT32_MAX - 1, NONE
    while True:
        previous_label, label = label, INT32_MAX
        for k in range(cell.n_ranges):
            for j in range(np.uint64(cell.ranges[k, START]), np.uint64(cell.ranges[k, STOP])):
                label = min(
                    label, state.core_id[j] if state.core_id[j] > previous_label else INT32_MAX
                )
        if label == INT32_MAX:
            break
        members = CandidateFilter(cell.ranges, cell.n_ranges, state.core_id, label, label)
        count_neighbors(
            to_unweighted(grid.params), grid.table, members, workspace, query_count, 1.0, False
        )
        for query in range(query_count):
            i = workspace.queries[query]
            if workspace.neighbor_weights[query] and (use_nearest or state.core_id[i] == NONE):
                state.core_id[i] = flip_label(label) if state.core_id[i] == NONE else ambiguous
    ambiguous_count = 0
    for query in range(query_count):
        workspace.queries[ambiguous_count] = workspace.queries[query]
        ambiguous_count += state.core_id[workspace.queries[query]] == ambiguous
    return ambiguous_count


@jit_inline
def _label_point(
    grid: Grid, state: PointState, batch: QueryBatch, i: int, use_nearest: bool
) -> None:
    """Label point `i` from the core neighbor with the minimum squared distance or label."""
    point, best_index, min_score = get_point(grid.params, grid.table, i), NONE, math.inf
    for k in range(batch.n_ranges):
        stop = batch.ranges[k, STOP]
        for start in range(batch.ranges[k, START], stop, LANES):
            labels = load(state.core_id, start)
            mask = (labels >= 0) & make_prefix_mask(stop - start)
            mask &= get_neighbor_mask(grid.params, grid.table, start, point)
            if not use_nearest:
                mask &= labels < min(min_score, INT32_MAX)
            while mask:
                j = start + count_trailing_zeros(mask)
                mask &= mask - 1
                score = (
                    compute_squared_distance(grid.params, grid.table, i, j)
                    if use_nearest
                    else state.core_id[j]
                )
                if score < min_score or (
                    use_nearest and score == min_score and _is_ordered_before(grid, j, best_index)
                ):
                    best_index, min_score = j, score
    state.core_id[i] = NONE if best_index == NONE else flip_label(state.core_id[best_index])


@jit_inline
def _is_ordered_before(grid: Grid, i: int, j: int) -> bool:
    """Compare points `i` and `j` lexicographically, so that ties do not depend on input order."""
    for row in range(len(grid.table)):
        if grid.table[row, i] != grid.table[row, j]:
            return bool(grid.table[row, i] < grid.table[row, j])
    return False
