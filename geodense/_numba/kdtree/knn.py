"""Distances from every unique point of a k-d tree to its k nearest neighbors.

Duplicates count as separate neighbors, and each point is its own first neighbor. No neighbor
indices are tracked, so the candidates can be sorted with SIMD minima and maxima. For indices, or
for other query points, see `queries`.
"""

import math

import numpy as np

from geodense._numba.jit import jit_helper, jit_inline, jit_kernel
from geodense._numba.kdtree.nodes import point_to_node_min_rdist
from geodense._numba.kdtree.traversal import (
    batch_to_node_min_rdist,
    batch_to_point_rdist,
    chord_to_squared_arc,
    find_group_root,
    get_point,
    load_point_batch,
    parallel_for_leaves,
    push_children,
    push_leaf_and_siblings,
)
from geodense._numba.kdtree.tree import KDTree
from geodense._numba.simd import reduce_add, select_lanes, square_root, store
from geodense._numba.simd_wide import WIDTH, Vector, load, make_prefix_mask, splat
from geodense.typing import FloatArray, IntArray

#: Insertion sort costs O(k²) per point; for a larger k, quickselect is faster.
MAX_INSERTION_SORT_K = 128
#: A relative margin far above the rounding error of a distance.
_RELATIVE_TOLERANCE = 1e-12


def find_kth_neighbor_rdist(tree: KDTree, k: int, max_rdist: float = np.inf) -> FloatArray:
    """Return each unique point's rdist to its `k`-th neighbor.

    It is infinite in a smaller group, and above `max_rdist`, which limits the search.
    """
    rdists = _search_neighbors(tree, k, math.nextafter(max_rdist, np.inf), sum_distances=False)
    return rdists if max_rdist == np.inf else np.where(rdists > max_rdist, np.inf, rdists)


def sum_neighbor_distances(tree: KDTree, k: int) -> FloatArray:
    """Return each unique point's total distance to its `k` neighbors; radians on the sphere."""
    return _search_neighbors(tree, k, np.inf, sum_distances=True)


def _search_neighbors(tree: KDTree, k: int, rdist_limit: float, sum_distances: bool) -> FloatArray:
    results = np.empty(len(tree.counts))
    if k <= MAX_INSERTION_SORT_K:
        parallel_for_leaves(
            _search_by_insertion_sort,
            tree,
            k,
            rdist_limit,
            sum_distances,
            results,
            buffer_size=k * WIDTH,
        )
    else:
        cumulative_counts = np.concatenate([[0], np.cumsum(tree.counts)])
        parallel_for_leaves(
            _search_by_quickselect,
            tree,
            k,
            sum_distances,
            results,
            cumulative_counts,
            buffer_size=3 * k + WIDTH,
            min_chunk_size=8,
        )
    return results


@jit_kernel
def _search_by_insertion_sort(
    tree: KDTree,
    k: int,
    rdist_limit: float,
    sum_distances: bool,
    results: FloatArray,
    stack: IntArray,
    sorted_rdists: FloatArray,
    start: int,
    stop: int,
) -> None:
    """Search one leaf at a time. Vector i of `sorted_rdists` is each lane's i-th smallest rdist."""
    for leaf in tree.leaves[start:stop]:
        first, size = tree.nodes[leaf].start, tree.nodes[leaf].stop - tree.nodes[leaf].start
        batch = load_point_batch(tree, first)
        upper_bound = select_lanes(make_prefix_mask(size), splat(rdist_limit), 0.0)
        for rank in range(k):
            store(sorted_rdists, rank * WIDTH, upper_bound)
        top = push_leaf_and_siblings(tree, leaf, stack)
        while top:
            top -= 1
            node = tree.nodes[stack[top]]
            if not batch_to_node_min_rdist(node, batch) < upper_bound:
                continue
            if node.child:
                top = push_children(tree, stack[top], get_point(tree, first), stack, top)
                continue
            # Collect candidates above the stack top, to avoid an unpredictable branch per point.
            candidates_stop = top
            for point in range(np.uint64(node.start), np.uint64(node.stop)):
                stack[candidates_stop] = point
                candidates_stop += bool(batch_to_point_rdist(tree, batch, point) < upper_bound)
            for candidate in stack[top:candidates_stop]:
                rdist = batch_to_point_rdist(tree, batch, candidate)
                _insert_sorted(sorted_rdists, k, rdist, tree.counts[candidate])
            upper_bound = load(sorted_rdists, (k - 1) * WIDTH)
        result = _sum_true_distances(tree, sorted_rdists, k) if sum_distances else upper_bound
        store(sorted_rdists, 0, result)
        for lane in range(size):
            results[first + lane] = sorted_rdists[lane]


@jit_inline
def _insert_sorted(sorted_rdists: FloatArray, k: int, rdist: Vector, copy_count: int) -> None:
    """Insert `copy_count` copies of `rdist` into each lane's list, without branching on values."""
    if copy_count == 1:
        carry = rdist
        for rank in range(k):
            current = load(sorted_rdists, rank * WIDTH)
            store(sorted_rdists, rank * WIDTH, min(current, carry))
            carry = max(current, rdist)
        return
    for rank in range(k - 1, copy_count - 1, -1):
        shifted = max(load(sorted_rdists, (rank - copy_count) * WIDTH), rdist)
        store(sorted_rdists, rank * WIDTH, min(load(sorted_rdists, rank * WIDTH), shifted))
    for rank in range(min(copy_count, k)):
        store(sorted_rdists, rank * WIDTH, min(load(sorted_rdists, rank * WIDTH), rdist))


@jit_inline
def _sum_true_distances(tree: KDTree, rdists: FloatArray, vector_count: int) -> Vector:
    """Convert the first `vector_count` vectors of `rdists` to distances, and sum them by lane."""
    sums = splat(0.0)
    for i in range(vector_count):
        rdist = load(rdists, i * WIDTH)
        sums = sums + square_root(chord_to_squared_arc(rdist) if tree.is_spherical else rdist)
    return sums


@jit_kernel
def _search_by_quickselect(
    tree: KDTree,
    k: int,
    sum_distances: bool,
    results: FloatArray,
    cumulative_counts: IntArray,
    stack: IntArray,
    candidates: FloatArray,
    start: int,
    stop: int,
) -> None:
    """Search one point at a time, within an annulus derived from the previous point's result.

    By the triangle inequality, the k-th distances of two points differ by at most the distance
    between them. Points nearer than `lower_bound` are only counted, by node where possible.
    """
    previous_point, radius = 0, np.inf
    for leaf in tree.leaves[start:stop]:
        root = tree.nodes[find_group_root(tree, leaf)]
        for point in range(tree.nodes[leaf].start, tree.nodes[leaf].stop):
            if cumulative_counts[root.stop] - cumulative_counts[root.start] < k:
                results[point] = np.inf
                continue
            if previous_point < root.start:  # it is in another group
                radius = np.inf
            step = math.sqrt(_point_to_point_rdist(tree, point, previous_point))
            step += _RELATIVE_TOLERANCE * (radius + step) + 1e-150
            lower_bound = (radius - step) ** 2 if step < radius and not sum_distances else 0.0
            upper_bound, remaining_count, candidate_count = (radius + step) ** 2, k, 0
            x, y, z = get_point(tree, point)
            top = push_leaf_and_siblings(tree, leaf, stack)
            while top:
                top -= 1
                node = tree.nodes[stack[top]]
                if point_to_node_min_rdist(node, x, y, z) >= upper_bound:
                    continue
                dx, dy = max(x - node.x0, node.x1 - x), max(y - node.y0, node.y1 - y)
                dz = max(z - node.z0, node.z1 - z)
                if (dx * dx + dy * dy) + dz * dz < lower_bound:
                    remaining_count -= cumulative_counts[node.stop] - cumulative_counts[node.start]
                elif node.child:
                    top = push_children(tree, stack[top], (x, y, z), stack, top)
                else:
                    for neighbor in range(node.start, node.stop):
                        rdist = _point_to_point_rdist(tree, point, neighbor)
                        copy_count = tree.counts[neighbor]
                        remaining_count -= copy_count * (rdist < lower_bound)
                        candidates[candidate_count] = rdist
                        is_in_annulus = (lower_bound <= rdist) & (rdist < upper_bound)
                        copy_count = min(copy_count, k) * is_in_annulus
                        for copy in range(1, copy_count):
                            candidates[candidate_count + copy] = rdist
                        candidate_count += copy_count
                        if candidate_count >= 2 * k:
                            upper_bound = _select_kth(candidates, candidate_count, remaining_count)
                            candidate_count = remaining_count
            results[point] = _select_kth(candidates, candidate_count, remaining_count)
            previous_point, radius = point, math.sqrt(results[point])
            if sum_distances:
                store(candidates, k, splat(0.0))
                vector_count = (k + WIDTH - 1) // WIDTH
                results[point] = reduce_add(_sum_true_distances(tree, candidates, vector_count))


@jit_inline
def _point_to_point_rdist(tree: KDTree, i: int, j: int) -> float:
    dx, dy, dz = tree.x[i] - tree.x[j], tree.y[i] - tree.y[j], tree.z[i] - tree.z[j]
    return (dx * dx + dy * dy) + dz * dz


@jit_helper
def _select_kth(values: FloatArray, size: int, k: int) -> float:
    """Quickselect: move the `k` smallest of `values[:size]` to the front; return the `k`-th."""
    low, high = 0, size
    while True:
        pivot = values[(low + high) // 2]
        split = _partition_values(values, low, high, pivot, False)
        if k <= split:
            high = split
            continue
        # Separating the values equal to `pivot` takes a second pass: only if none was smaller.
        low = split if split > low else _partition_values(values, low, high, pivot, True)
        if k <= low:
            return pivot


@jit_inline
def _partition_values(
    values: FloatArray, start: int, stop: int, pivot: float, inclusive: bool
) -> int:
    """Move values below `pivot` (or equal, if `inclusive`) to the front; return their end index."""
    for i in range(start, stop):
        value = values[i]
        values[i], values[start] = values[start], value
        start += value <= pivot if inclusive else value < pivot
    return start
