"""Cluster labels from DBSCAN's linked runs, numbered in the input order of the first core points.

The *provisional* label of a cluster is the minimum input index of its core points.
"""

from itertools import accumulate

import numpy as np

from geodense._numba.cpu_hints import PREFETCH_DISTANCE, prefetch_item, select_scalar
from geodense._numba.dbscan.state import NONE, PointState, flip_label, store_block
from geodense._numba.jit import jit_kernel
from geodense._numba.parallel import parallel_for, parallel_map, split_range
from geodense._numba.simd import (
    LANES,
    count_trailing_zeros,
    load,
    make_prefix_mask,
    select_lanes,
    splat,
)
from geodense._numba.union_find import find_root
from geodense.typing import BoolArray, IntArray

_MIN_CHUNK_SIZE = 40_000
_SCAN_MIN_CHUNK_SIZE = 150_000


def assign_provisional_labels(state: PointState, point_count: int) -> IntArray:
    """Label the core points in `state.core_id`, and return the final label of each provisional one.

    The result reuses the memory of `state.rank`.
    """
    is_used = np.zeros(point_count, bool)
    parallel_for(_label_core_points, point_count, state, is_used, min_chunk_size=_MIN_CHUNK_SIZE)
    chunks = [slice(*chunk) for chunk in split_range(point_count, _SCAN_MIN_CHUNK_SIZE)]
    counts = parallel_map(lambda chunk: int(np.count_nonzero(is_used[chunk])), chunks[:-1])
    offsets = list(accumulate(counts, initial=0))
    parallel_map(
        lambda k: _fill_prefix_sums(is_used[chunks[k]], offsets[k], state.rank[chunks[k]]),
        range(len(chunks)),
    )
    return state.rank


def collect_labels(
    state: PointState, order: IntArray, label_map: IntArray
) -> tuple[IntArray, BoolArray]:
    """Return the final labels and the core mask, in input order."""
    # One random write of four bytes per point is faster than one to each of the two results.
    ids, size = state.parent, len(order)
    arguments = state.core_id, order, label_map, ids
    parallel_for(_scatter_ids, size, *arguments, min_chunk_size=_MIN_CHUNK_SIZE)
    labels, is_core = np.empty(size, np.int64), np.empty(size, bool)
    parallel_for(_decode_ids, size, ids, labels, is_core, min_chunk_size=_SCAN_MIN_CHUNK_SIZE)
    return labels, is_core


@jit_kernel
def _label_core_points(state: PointState, is_used: BoolArray, start: int, stop: int) -> None:
    core_id = state.core_id
    for first in range(start, stop, LANES):
        runs = load(core_id, first)
        pending_mask = (runs >= 0) & make_prefix_mask(stop - first)
        labels = runs
        while pending_mask:
            run = core_id[np.uint64(first + count_trailing_zeros(pending_mask))]
            label = state.rank[np.uint64(find_root(state.parent, run))]
            if not is_used[np.uint64(label)]:  # a needless write would evict other cores' copies
                is_used[np.uint64(label)] = True
            labels = select_lanes(runs == run, splat(label), labels)
            pending_mask &= runs != run
        store_block(core_id, first, min(first + LANES, stop), labels)


@jit_kernel
def _fill_prefix_sums(flags: BoolArray, total: int, sums: IntArray) -> None:
    for i in range(len(flags)):
        sums[i] = total
        total += flags[i]


@jit_kernel
def _scatter_ids(
    core_id: IntArray, order: IntArray, label_map: IntArray, ids: IntArray, start: int, stop: int
) -> None:
    for i in range(start, stop):
        prefetch_item(ids, order[np.uint64(min(i + PREFETCH_DISTANCE, stop - 1))])
        old_id = core_id[np.uint64(i)]
        label = label_map[np.uint64(max(old_id, flip_label(old_id), 0))]
        new_id = select_scalar(old_id < 0, flip_label(label), label)
        ids[np.uint64(order[np.uint64(i)])] = select_scalar(old_id == NONE, NONE, new_id)


@jit_kernel
def _decode_ids(ids: IntArray, labels: IntArray, is_core: BoolArray, start: int, stop: int) -> None:
    for i in range(np.uint64(start), np.uint64(stop)):
        labels[i], is_core[i] = max(ids[i], flip_label(ids[i])), ids[i] >= 0
