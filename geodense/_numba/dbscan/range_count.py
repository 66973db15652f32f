"""Batched range counting, by recursive bisection of the query points' bounding box.

A candidate within eps of every point of the box is *certain*, and counts for all its queries. One
within eps of no point of the box is pruned. The others are *uncertain*, and are passed on to both
halves of the box.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from geodense._numba.dbscan.candidate_ranges import START, STOP
from geodense._numba.dbscan.grid import Grid
from geodense._numba.dbscan.neighbor_predicate import (
    NeighborhoodParameters,
    add_weights,
    get_point,
    load_row,
    sum_neighbor_weights,
)
from geodense._numba.jit import jit_helper, jit_inline
from geodense._numba.memory import allocate_aligned_empty
from geodense._numba.simd import (
    LANES,
    compress_store,
    count_set_bits,
    load,
    make_prefix_mask,
    reduce_add,
    splat,
)
from geodense.typing import FloatArray, IntArray

#: A box with up to this many queries is not split.
_LEAF_SIZE = 32
_MAX_DEPTH = 32
_MAX_TABLE_ROWS = 5


class RangeCountWorkspace(NamedTuple):
    """The buffers of one thread."""

    #: The grid index of each query point.
    queries: IntArray
    #: The neighbor weight accumulated for each query.
    neighbor_weights: FloatArray
    #: A point table that holds a list of uncertain candidates for each box in `stack`.
    pool: FloatArray
    #: The minimum and the maximum of each table row over the current queries.
    box: FloatArray
    #: Pending boxes: the start and stop in `queries`, then the start and stop in `pool`.
    stack: IntArray
    #: Memory for a `CandidateFilter` of one range.
    single_range: IntArray


class CandidateFilter(NamedTuple):
    """Selects each point i in `ranges[:n_ranges]` for which `min_id <= ids[i] <= max_id`."""

    ranges: IntArray
    n_ranges: int
    ids: IntArray
    min_id: int
    max_id: int


def allocate_workspace(grid: Grid, max_queries: int) -> RangeCountWorkspace:
    pool_capacity = max(
        min(len(grid.order) // 2, 100_000), 4 * max_queries if max_queries > 25_000 else 0
    )
    return RangeCountWorkspace(
        np.empty(max_queries, np.int32),
        np.empty(max_queries),
        allocate_aligned_empty(
            (len(grid.table), (pool_capacity // LANES + 1) * LANES + 4096), float
        ),
        np.empty((2, len(grid.table))),
        np.empty((_MAX_DEPTH, 4), np.int64),
        np.empty((1, 2), np.int64),
    )


@jit_helper
def count_neighbors(
    params: NeighborhoodParameters,
    table: FloatArray,
    candidates: CandidateFilter,
    workspace: RangeCountWorkspace,
    query_count: int,
    min_weight: float,
    stop_at_first: bool,
) -> bool:
    """Find the queries whose neighbors in `candidates` weigh at least `min_weight`.

    The queries are `workspace.queries[:query_count]`, which is permuted. On return,
    `workspace.neighbor_weights` is a lower bound that is ≥ `min_weight` for exactly those queries.
    With `stop_at_first`, return True at the first such query; in all other cases return False.
    """
    for query in range(query_count):
        workspace.neighbor_weights[query] = 0.0
    # The smaller half is processed first, so the pool holds about log2(query_count) lists at most.
    list_capacity = workspace.pool.shape[1] // (int(math.log2(query_count)) + 2) - LANES
    k, start = 0, candidates.ranges[0, START]
    while k < candidates.n_ranges:
        _compute_query_box(params, table, workspace, 0, query_count)
        pool_size, certain_sums = 0, splat(0.0)
        while k < candidates.n_ranges and pool_size + LANES <= list_capacity:
            if start >= candidates.ranges[k, STOP]:
                k += 1
                start = candidates.ranges[min(k, candidates.n_ranges - 1), START]
                continue
            ids = load(candidates.ids, start)
            mask = (ids >= candidates.min_id) & (ids <= candidates.max_id)
            mask &= make_prefix_mask(candidates.ranges[k, STOP] - start)
            certain_mask, uncertain_mask = _classify_candidates(
                params, table, start, mask, workspace.box
            )
            pool_size = _append_to_pool(table, start, uncertain_mask, workspace.pool, pool_size)
            certain_sums = add_weights(params, table, start, certain_mask, certain_sums)
            start += LANES
        # While candidates remain unread, any query may still attain `min_weight`.
        unread_weight = math.inf if k < candidates.n_ranges else 0.0
        if _count_pool_neighbors(
            params,
            table,
            workspace,
            query_count,
            pool_size,
            reduce_add(certain_sums),
            unread_weight,
            min_weight,
            stop_at_first,
        ):
            return True
    return False


@jit_inline
def _count_pool_neighbors(
    params: NeighborhoodParameters,
    table: FloatArray,
    workspace: RangeCountWorkspace,
    query_count: int,
    pool_size: int,
    certain_weight: float,
    unread_weight: float,
    min_weight: float,
    stop_at_first: bool,
) -> bool:
    """Add `certain_weight` and the neighbors in the pool to each query, bisecting depth first."""
    stack, weights = workspace.stack, workspace.neighbor_weights
    depth = _push_box(stack, 0, 0, query_count, 0, pool_size)
    while depth:
        depth -= 1
        low, high = stack[depth, 0], stack[depth, 1]
        _compute_query_box(params, table, workspace, low, high)
        # Each list starts on a cache line.
        pool_start = pool_stop = (stack[depth - 1, 3] + LANES - 1) & -LANES if depth else 0
        certain_sums = uncertain_sums = splat(0.0)
        for start in range(stack[depth, 2], stack[depth, 3], LANES):
            mask = make_prefix_mask(stack[depth, 3] - start)
            certain_mask, uncertain_mask = _classify_candidates(
                params, workspace.pool, start, mask, workspace.box
            )
            certain_sums = add_weights(params, workspace.pool, start, certain_mask, certain_sums)
            uncertain_sums = add_weights(
                params, workspace.pool, start, uncertain_mask, uncertain_sums
            )
            pool_stop = _append_to_pool(
                workspace.pool, start, uncertain_mask, workspace.pool, pool_stop
            )
        certain_weight, uncertain_weight = (
            certain_weight + reduce_add(certain_sums),
            reduce_add(uncertain_sums),
        )
        is_leaf = high - low <= _LEAF_SIZE or pool_stop - pool_start <= LANES
        needs_split = False
        for query in range(low, high):
            weights[query] += certain_weight
            if (
                weights[query] < min_weight <= weights[query] + uncertain_weight + unread_weight
                and pool_start < pool_stop
            ):
                if is_leaf:
                    point = get_point(params, table, workspace.queries[query])
                    weights[query] += sum_neighbor_weights(
                        params, workspace.pool, pool_start, pool_stop, point
                    )
                needs_split = not is_leaf
            if stop_at_first and weights[query] >= min_weight:
                return True
        certain_weight = 0.0
        if needs_split:
            middle = _partition_queries(params, table, workspace, low, high)
            halves = (
                (low, middle, middle, high)
                if middle - low > high - middle
                else (middle, high, low, middle)
            )
            depth = _push_box(stack, depth, halves[0], halves[1], pool_start, pool_stop)
            depth = _push_box(stack, depth, halves[2], halves[3], pool_start, pool_stop)
    return False


@jit_inline
def _push_box(
    stack: IntArray, depth: int, low: int, high: int, pool_start: int, pool_stop: int
) -> int:
    stack[depth, 0], stack[depth, 1] = low, high
    stack[depth, 2], stack[depth, 3] = pool_start, pool_stop
    return depth + 1


@jit_helper
def _compute_query_box(
    params: NeighborhoodParameters,
    table: FloatArray,
    workspace: RangeCountWorkspace,
    low: int,
    high: int,
) -> None:
    """Set `workspace.box` to the bounding box of `workspace.queries[low:high]`."""
    for row in range(max(1, params.z_row, params.time_row) + 1):
        min_value, max_value = math.inf, -math.inf
        for query in range(low, high):
            value = table[row, workspace.queries[query]]
            min_value, max_value = min(min_value, value), max(max_value, value)
        workspace.box[0, row], workspace.box[1, row] = min_value, max_value


@jit_inline
def _compute_axis_distances(
    table: FloatArray, start: int, box: FloatArray, row: int
) -> tuple[Any, Any]:
    """Return the minimum and maximum distance to `box` along `row`, for `LANES` points."""
    values = load_row(table, row, start)
    from_max, from_min = values - box[1, row], values - box[0, row]
    return max(max(from_max, from_min * -1.0), 0.0), max(from_min, from_max * -1.0)


@jit_inline
def _classify_candidates(
    params: NeighborhoodParameters, table: FloatArray, start: int, mask: int, box: FloatArray
) -> tuple[int, int]:
    """Return the masks of the certain and of the uncertain candidates in `mask`."""
    min_dx, max_dx = _compute_axis_distances(table, start, box, 0)
    min_dy, max_dy = _compute_axis_distances(table, start, box, 1)
    min_squared, max_squared = min_dx * min_dx + min_dy * min_dy, max_dx * max_dx + max_dy * max_dy
    if params.z_row:
        min_dz, max_dz = _compute_axis_distances(table, start, box, params.z_row)
        min_squared, max_squared = min_squared + min_dz * min_dz, max_squared + max_dz * max_dz
    possible_mask = mask & (min_squared <= params.threshold)
    certain_mask = mask & (max_squared <= params.threshold)
    if params.time_row:
        min_dt, max_dt = _compute_axis_distances(table, start, box, params.time_row)
        possible_mask &= min_dt <= params.time_eps
        certain_mask &= max_dt <= params.time_eps
    return certain_mask, possible_mask & ~certain_mask


@jit_inline
def _append_to_pool(
    table: FloatArray, start: int, mask: int, pool: FloatArray, pool_size: int
) -> int:
    """Append the candidates in `mask` to `pool`, and return the new `pool_size`."""
    for row in range(_MAX_TABLE_ROWS):  # a constant trip count lets LLVM unroll the loop
        if row < 2 or row < len(table):
            compress_store(pool, row * pool.shape[1] + pool_size, load_row(table, row, start), mask)
    return pool_size + count_set_bits(mask)


@jit_helper
def _partition_queries(
    params: NeighborhoodParameters,
    table: FloatArray,
    workspace: RangeCountWorkspace,
    low: int,
    high: int,
) -> int:
    """Partition `queries[low:high]` at the midpoint of the longest axis; return the split index."""
    box, queries, weights = workspace.box, workspace.queries, workspace.neighbor_weights
    axis, max_extent = 0, -1.0
    for row in range(max(1, params.z_row, params.time_row) + 1):
        is_time = row and row == params.time_row
        axis_eps = max(params.time_eps, 1.0) if is_time else math.sqrt(params.threshold)
        if (box[1, row] - box[0, row]) / axis_eps > max_extent:
            axis, max_extent = row, (box[1, row] - box[0, row]) / axis_eps
    pivot = (box[0, axis] + box[1, axis]) / 2
    if pivot >= box[1, axis]:  # the minimum and the maximum are adjacent floats
        pivot = box[0, axis]
    middle = low
    for query in range(low, high):
        is_below = table[axis, queries[query]] <= pivot
        queries[query], queries[middle] = queries[middle], queries[query]
        weights[query], weights[middle] = weights[middle], weights[query]
        middle += is_below
    return middle
