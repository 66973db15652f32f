"""Runs of core points, which are the items that DBSCAN's union-find links."""

import numpy as np

from geodense._numba.cpu_hints import select_scalar
from geodense._numba.dbscan.state import INT32_MAX, NONE, PointState
from geodense._numba.jit import jit_helper, jit_inline
from geodense._numba.simd import (
    LANES,
    load,
    make_prefix_mask,
    reduce_min,
    select_lanes,
    splat,
    store,
)
from geodense.typing import IntArray

_ALL_LANES = (1 << LANES) - 1


@jit_helper
def create_runs(
    columns: IntArray, order: IntArray, state: PointState, start: int, stop: int, cell_width: int
) -> None:
    """Split the core points in `range(start, stop)` of a strip into runs, each in its own set.

    The scan goes backward, so that it reaches the last point of a run, which is its ID, first.
    """
    core_id = state.core_id
    run, rank, next_column = stop - 1, INT32_MAX, columns[np.uint64(stop - 1)] + cell_width
    while stop > start:
        first = max(stop - LANES, start)
        core_mask = (load(core_id, first) >= 0) & make_prefix_mask(stop - first)
        if core_mask == _ALL_LANES and not _has_gap(columns, first, next_column, cell_width):
            store(core_id, first, splat(np.int32(run)))
            rank = state.rank[np.uint64(run)] = min(rank, reduce_min(load(order, first)))
            next_column = columns[np.uint64(first)]
        elif core_mask:
            for i in range(stop - 1, first - 1, -1):
                j = np.uint64(i)
                is_core = core_id[j] != NONE
                is_last = is_core & (next_column - columns[j] >= cell_width)
                next_column = select_scalar(is_core, columns[j], next_column)
                run = select_scalar(is_last, i, run)
                rank = select_scalar(is_last, INT32_MAX, rank)
                rank = select_scalar(is_core & (order[j] < rank), order[j], rank)
                core_id[j] |= run
                state.parent[j], state.rank[np.uint64(run)] = i, rank
        stop = first


@jit_inline
def _has_gap(columns: IntArray, start: int, next_column: int, cell_width: int) -> bool:
    """Return whether `LANES` columns, followed by `next_column`, have a gap of `cell_width`."""
    successors = select_lanes(_ALL_LANES >> 1, load(columns, start + 1), next_column)
    return bool(successors - load(columns, start) >= cell_width)
