"""DBSCAN phase 2: find the connected components of the core points, by union-find over runs."""

import numpy as np

from geodense._numba.cpu_hints import select_scalar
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
    CORE_MASK_WIDTH,
    INT32_MAX,
    NONE,
    PointState,
    QueryBatch,
    get_core_mask,
)
from geodense._numba.jit import jit_inline
from geodense._numba.simd import LANES, count_trailing_zeros, load, make_prefix_mask, select_lanes
from geodense._numba.union_find import find_root, union_sets
from geodense.typing import FloatArray, IntArray

#: Two ranges with up to this many pairs of points are compared pair by pair.
_MAX_BRUTE_FORCE_PAIRS = 8192


@jit_inline
def link_batch(
    grid: Grid,
    state: PointState,
    batch: QueryBatch,
    workspace: RangeCountWorkspace,
    lists: IntArray,
) -> None:
    """Merge each run of `batch` with each earlier run that has a point within eps of it."""
    if batch.stop - batch.start <= LANES:
        _link_block(grid, state, batch, lists)
        return
    root = find_root(state.parent, state.core_id[np.uint64(batch.start)])
    for k in range(batch.n_ranges):
        start, stop = batch.ranges[k, START], min(batch.ranges[k, STOP], batch.start)
        while start < stop:
            core_mask = get_core_mask(state.core_id, start, stop)
            if not core_mask:
                start += CORE_MASK_WIDTH
                continue
            start += count_trailing_zeros(core_mask)
            other_run = state.core_id[np.uint64(start)]
            other_stop = min(other_run + 1, stop)
            if find_root(state.parent, other_run) != root and _are_ranges_connected(
                grid, state, batch.start, batch.stop, start, other_stop, workspace
            ):
                root = union_sets(state.parent, state.rank, root, other_run)
            start = other_stop


@jit_inline
def _link_block(grid: Grid, state: PointState, block: QueryBatch, lists: IntArray) -> None:
    candidates, masks, edge_runs, edge_masks = lists[0], lists[1], lists[2], lists[3]
    block_mask = make_prefix_mask(block.stop - block.start)
    runs = select_lanes(block_mask, load(state.core_id, block.start), NONE)
    k, start = 0, block.ranges[0, START]
    while k < block.n_ranges:
        count, k, start = list_core_candidates(
            state.core_id, block, k, start, block.stop - 1, INT32_MAX, candidates
        )
        _fill_neighbor_masks(grid.params, grid.table, block.start, candidates[:count], masks)

        # Without a branch, list each earlier run with the mask of its neighbors, if it has any.
        edge_count, previous_run, run_mask = 0, NONE, 0
        for i in range(count):
            other_run = state.core_id[np.uint32(candidates[i])]
            is_new_run = other_run != previous_run
            edge_count += is_new_run & (run_mask != 0)
            run_mask = select_scalar(is_new_run, 0, run_mask) | masks[i] & (runs > other_run)
            edge_runs[np.uint64(edge_count)] = previous_run = other_run
            edge_masks[np.uint64(edge_count)] = run_mask

        for edge in range(edge_count + (run_mask != 0)):
            mask = edge_masks[edge]
            while mask:
                run = state.core_id[np.uint64(block.start + count_trailing_zeros(mask))]
                union_sets(state.parent, state.rank, run, edge_runs[edge])
                mask &= runs != run


@jit_per_table_layout
def _fill_neighbor_masks(
    params: NeighborhoodParameters,
    table: FloatArray,
    block_start: int,
    candidates: IntArray,
    masks: IntArray,
) -> None:
    for i in range(len(candidates)):
        point = get_point(params, table, np.uint32(candidates[i]))
        masks[i] = get_neighbor_mask(params, table, block_start, point)


@jit_inline
def _are_ranges_connected(
    grid: Grid,
    state: PointState,
    start: int,
    stop: int,
    other_start: int,
    other_stop: int,
    workspace: RangeCountWorkspace,
) -> bool:
    """Return whether a core point in one index range has a core neighbor in the other."""
    are_large = (stop - start) * (other_stop - other_start) > _MAX_BRUTE_FORCE_PAIRS
    # The first two points of the range that starts further east usually show a connection.
    is_east = grid.columns[np.uint64(start)] >= grid.columns[np.uint64(other_start)]
    east_start, east_stop = (start, stop) if is_east else (other_start, other_stop)
    west_start, west_stop = (other_start, other_stop) if is_east else (start, stop)
    for i in range(east_start, min(east_start + 2, east_stop) if are_large else east_stop):
        if state.core_id[np.uint64(i)] == NONE:
            continue
        point = get_point(grid.params, grid.table, i)
        for j in range(west_start, west_stop, LANES):
            core_mask = (load(state.core_id, j) >= 0) & make_prefix_mask(west_stop - j)
            if core_mask & get_neighbor_mask(grid.params, grid.table, j, point):
                return True
    return are_large and _are_large_ranges_connected(
        grid, state, start, stop, other_start, other_stop, workspace
    )


@jit_inline
def _are_large_ranges_connected(
    grid: Grid,
    state: PointState,
    start: int,
    stop: int,
    other_start: int,
    other_stop: int,
    workspace: RangeCountWorkspace,
) -> bool:
    # Query from the more compact range: the bounding box of duplicate points needs no splitting.
    if other_stop - other_start <= len(workspace.queries) and _estimate_dispersion(
        grid, other_start, other_stop
    ) < _estimate_dispersion(grid, start, stop):
        start, stop, other_start, other_stop = other_start, other_stop, start, stop
    query_count = 0
    for i in range(start, stop):
        workspace.queries[query_count] = i
        query_count += state.core_id[i] != NONE
    ranges = workspace.single_range
    ranges[0, START], ranges[0, STOP] = other_start, other_stop
    core_points = CandidateFilter(ranges, 1, state.core_id, 0, INT32_MAX)
    return count_neighbors(
        to_unweighted(grid.params), grid.table, core_points, workspace, query_count, 1.0, True
    )


@jit_inline
def _estimate_dispersion(grid: Grid, start: int, stop: int) -> float:
    """Sum the squared distances from point `start` to three others in `range(start, stop)`."""
    total = 0.0
    for quartile in range(1, 4):
        total += compute_squared_distance(
            grid.params, grid.table, start, start + (stop - start) * quartile // 4
        )
    return total
