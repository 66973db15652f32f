"""The candidate ranges of a block, flattened into one list of point indices.

One loop over the list has one unpredictable exit, where loops over the ranges have one per range.
"""

import numpy as np

from geodense._numba.dbscan.candidate_ranges import START, STOP
from geodense._numba.dbscan.state import QueryBatch
from geodense._numba.jit import jit_inline
from geodense._numba.simd import LANES, count_set_bits, load, store
from geodense.typing import IntArray

#: The number of points that each step reads, and so the padding that `core_id` needs.
LIST_STEP_SIZE = 3 * LANES
_LIST_CAPACITY = 64
#: Row m starts with the indices of the set bits of m.
_SET_BIT_INDICES = np.argsort(
    ~np.arange(1 << LANES)[:, None] >> np.arange(LANES) & 1, kind="stable"
).astype(np.int32)


def allocate_candidate_lists() -> IntArray:
    """Allocate four lists: one of candidates, and three for values derived from it."""
    return np.empty((4, _LIST_CAPACITY + LIST_STEP_SIZE), np.int32)


@jit_inline
def list_core_candidates(
    core_id: IntArray,
    block: QueryBatch,
    k: int,
    start: int,
    max_stop: int,
    max_id: int,
    indices: IntArray,
) -> tuple[int, int, int]:
    """Fill `indices` with core points, from point `start` of range `k` on.

    Only those before `max_stop` whose `core_id` is at most `max_id` are listed. Return their
    number, and the `k` and `start` at which to continue if `k < block.n_ranges`.
    """
    count = 0
    while k < block.n_ranges:
        stop = min(block.ranges[np.uint64(k), STOP], max_stop)
        while True:
            range_mask = (1 << min(max(stop - start, 0), LIST_STEP_SIZE)) - 1
            for _ in range(LIST_STEP_SIZE // LANES):
                ids = load(core_id, start)
                mask = (ids >= 0) & (ids <= max_id) & range_mask
                store(indices, count, load(_SET_BIT_INDICES, LANES * mask) + start)
                count, start, range_mask = (
                    count + count_set_bits(mask),
                    start + LANES,
                    range_mask >> LANES,
                )
            if start >= stop or count >= _LIST_CAPACITY:
                break
        if start >= stop:
            k += 1
            start = block.ranges[np.uint64(min(k, block.n_ranges - 1)), START]
        if count >= _LIST_CAPACITY:
            break
    return count, k, start
