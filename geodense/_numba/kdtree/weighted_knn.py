"""The distance from every unique point of a k-d tree within which the weight reaches a minimum.

Weights are converted to fixed point, so that their sums are exact in any order.
"""

import math

import numpy as np

from geodense._numba.jit import jit_inline, jit_kernel
from geodense._numba.kdtree.capsules import (
    CAPSULE_DTYPE,
    compute_capsules,
    point_to_capsule_min_rdist,
)
from geodense._numba.kdtree.circles import CIRCLE_DTYPE, compute_circles, point_to_arc_min_rdist
from geodense._numba.kdtree.knn import MAX_INSERTION_SORT_K, find_kth_neighbor_rdist
from geodense._numba.kdtree.node_sums import compute_node_sums
from geodense._numba.kdtree.nodes import (
    RecordArray,
    compute_squared_diagonal,
    point_to_node_min_rdist,
)
from geodense._numba.kdtree.traversal import (
    Point,
    batch_to_point_rdist,
    find_group_root,
    get_point,
    load_point_batch,
    parallel_for_leaves,
    push_leaf_and_siblings,
    push_ordered_children,
)
from geodense._numba.kdtree.tree import KDTree
from geodense._numba.simd import count_trailing_zeros, store
from geodense._numba.simd_wide import WIDTH, make_prefix_mask
from geodense.typing import FloatArray, IntArray

_FRACTION_BITS = 40
_NEIGHBOR_DTYPE = np.dtype([("rdist", np.float64), ("weight", np.int64)])


def to_fixed_point(weights: FloatArray, threshold: float, max_sum: float) -> tuple[IntArray, int]:
    """Scale `weights` and `threshold` to integers, such that a sum of `max_sum` fits in int64.

    Both are rounded up, so three weights of 1/3 reach a threshold of 1.
    """
    exponent = min(_FRACTION_BITS, 61 - math.frexp(max_sum)[1])
    scaled_weights = np.ceil(np.ldexp(weights, exponent)).astype(np.int64)
    return scaled_weights, math.ceil(math.ldexp(threshold, exponent))


def find_core_rdists(tree: KDTree, weights: FloatArray | None, min_weight: float) -> FloatArray:
    """Return each unique point's minimum rdist within which its group has `min_weight`.

    Args:
        tree: The points.
        weights: The total weight at each unique point. Defaults to `tree.counts`.
        min_weight: The weight to reach, the point's own included. An integer without `weights`.

    Returns:
        The rdists, which are infinite in a group whose total weight is lower.
    """
    if weights is None:
        return find_kth_neighbor_rdist(tree, min(int(min_weight), int(tree.counts.sum()) + 1))
    weights = np.minimum(weights, min_weight)
    if min_weight <= MAX_INSERTION_SORT_K and min_weight % 1 == 0 and (weights >= 1).all():
        counts = weights.astype(np.int32)
        if (counts == weights).all():
            return find_kth_neighbor_rdist(tree._replace(counts=counts), int(min_weight))
    fixed_weights, threshold = to_fixed_point(weights, min_weight, 3 * min_weight)
    node_weights = compute_node_sums(tree, fixed_weights.astype(float))
    # Many points can be far from all their neighbors only if their own weights are 0.
    capsules, circles = np.empty(0, CAPSULE_DTYPE), np.empty(0, CIRCLE_DTYPE)
    if not weights.all():
        capsules = compute_capsules(tree)
        circles = compute_circles(tree, capsules)
    results = np.empty(len(weights))

    def search_chunk(_: KDTree, stack: IntArray, buffer: FloatArray, start: int, stop: int) -> None:
        heap = np.empty(len(weights), _NEIGHBOR_DTYPE)
        inputs = tree, capsules, circles, fixed_weights, node_weights, threshold
        _search_by_heap(*inputs, results, heap, stack, buffer, start, stop)

    parallel_for_leaves(search_chunk, tree, buffer_size=WIDTH, min_chunk_size=32)
    return results


@jit_kernel
def _search_by_heap(
    tree: KDTree,
    capsules: RecordArray,
    circles: RecordArray,
    weights: IntArray,
    node_weights: FloatArray,
    min_weight: int,
    results: FloatArray,
    heap: RecordArray,
    stack: IntArray,
    lane_buffer: FloatArray,
    start: int,
    stop: int,
) -> None:
    """Keep the fewest nearest neighbors that reach `min_weight` in a max-heap, for each point."""
    for leaf in tree.leaves[start:stop]:
        is_reachable = node_weights[find_group_root(tree, leaf)] >= min_weight
        for point in range(tree.nodes[leaf].start, tree.nodes[leaf].stop):
            query = get_point(tree, point)
            upper_bound, total_weight, size = np.inf, 0, 0
            top = push_leaf_and_siblings(tree, leaf, stack) if is_reachable else 0
            while top:
                top -= 1
                node = tree.nodes[stack[top]]
                if _compute_min_rdist(tree, capsules, circles, stack[top], query) >= upper_bound:
                    continue
                if not node_weights[stack[top]]:
                    continue
                if node.child:
                    left_rdist = _compute_min_rdist(tree, capsules, circles, node.child + 0, query)
                    right_rdist = _compute_min_rdist(tree, capsules, circles, node.child + 1, query)
                    top = push_ordered_children(node, right_rdist < left_rdist, stack, top)
                    continue
                rdists = batch_to_point_rdist(tree, load_point_batch(tree, node.start), point)
                store(lane_buffer, 0, rdists)
                mask = (rdists < upper_bound) & make_prefix_mask(node.stop - node.start)
                while mask:
                    lane, mask = count_trailing_zeros(mask), mask & (mask - 1)
                    rdist, weight = lane_buffer[lane], weights[node.start + lane]
                    if rdist >= upper_bound or not weight:
                        continue
                    _heapify_up(heap, size, rdist, weight)
                    total_weight, size = total_weight + weight, size + 1
                    while total_weight - heap[0].weight >= min_weight:
                        total_weight, size = total_weight - heap[0].weight, size - 1
                        _remove_root(heap, size)
                    if total_weight >= min_weight:
                        upper_bound = heap[0].rdist
            results[point] = upper_bound


@jit_inline
def _compute_min_rdist(
    tree: KDTree, capsules: RecordArray, circles: RecordArray, node_index: int, query: Point
) -> float:
    """Return a lower bound on the rdist to a node. `capsules` and `circles` may be empty."""
    node = tree.nodes[node_index]
    rdist = point_to_node_min_rdist(node, query[0], query[1], query[2])
    if len(capsules) and rdist > compute_squared_diagonal(node):  # else the box is good enough
        capsule, circle = capsules[node_index], circles[node_index]
        rdist = max(rdist, point_to_capsule_min_rdist(capsule, query))
        if circle.rdist:
            rdist = max(rdist, point_to_arc_min_rdist(circle, capsule, query))
    return rdist


@jit_inline
def _heapify_up(heap: RecordArray, slot: int, rdist: float, weight: int) -> None:
    while slot and heap[(slot - 1) >> 1].rdist < rdist:
        parent = heap[(slot - 1) >> 1]
        heap[slot].rdist, heap[slot].weight = parent.rdist, parent.weight
        slot = (slot - 1) >> 1
    heap[slot].rdist, heap[slot].weight = rdist, weight


@jit_inline
def _remove_root(heap: RecordArray, size: int) -> None:
    """Replace the root with `heap[size]`, which leaves a heap of `size` neighbors."""
    slot, child = 0, 1
    while child < size:
        child += heap[min(child + 1, size - 1)].rdist > heap[child].rdist
        heap[slot].rdist, heap[slot].weight = heap[child].rdist, heap[child].weight
        slot, child = child, 2 * child + 1
    _heapify_up(heap, slot, heap[size].rdist, heap[size].weight)
