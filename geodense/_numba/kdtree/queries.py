"""k-nearest-neighbor queries on the k-d tree, for arbitrary query points.

Neighbors are indices of the tree's unique points, in tree order. Each unique point is one
neighbor, whatever its `tree.counts`. To get input indices, build the tree with
`merge_duplicates=False` and look the neighbors up in `invert_permutation(inverse_indices)`.

The queries are put in a tree of their own, so that consecutive queries visit the same nodes.
"""

from typing import NamedTuple

import numpy as np

from geodense._numba.jit import jit_inline, jit_kernel
from geodense._numba.kdtree.nodes import point_to_node_min_rdist
from geodense._numba.kdtree.traversal import (
    batch_to_point_rdist,
    get_point,
    load_point_batch,
    push_children,
)
from geodense._numba.kdtree.tree import KDTree, build_tree, invert_permutation
from geodense._numba.parallel import parallel_for
from geodense._numba.simd import count_trailing_zeros, store
from geodense._numba.simd_wide import WIDTH, make_prefix_mask
from geodense.typing import FloatArray, IntArray


class NearestNeighbors(NamedTuple):
    """Arrays of shape (query count, k). Each row is sorted by increasing rdist."""

    indices: IntArray
    rdists: FloatArray


def query_nearest(tree: KDTree, coordinates: FloatArray, k: int) -> NearestNeighbors:
    """Find the `k` unique points nearest to each query point.

    Ties are broken arbitrarily, but independently of the other queries and the thread count.

    Args:
        tree: A tree with one group.
        coordinates: Finite query points: shape (2, m) on the plane, or (3, m) for unit vectors.
        k: The number of neighbors per query.

    Raises:
        ValueError: `k` is not between 1 and the number of unique points, `tree` has several
            groups, or `coordinates` has the wrong number of axes.
    """
    _validate_query(tree, coordinates)
    if not 1 <= k <= len(tree.counts):
        raise ValueError(f"k={k} must be between 1 and the unique point count {len(tree.counts)}.")
    shape = coordinates.shape[1], k
    result = NearestNeighbors(np.empty(shape, np.int32), np.empty(shape))
    if not coordinates.size:
        return result
    queries, inverse_indices = build_tree(coordinates, merge_duplicates=False)
    rows = invert_permutation(inverse_indices)

    def process_chunk(start: int, stop: int) -> None:
        stack = np.empty(tree.depth + 1, np.int64)
        _search_nearest(tree, queries, rows, result, stack, np.empty(WIDTH), start, stop)

    parallel_for(process_chunk, len(rows), min_chunk_size=256)
    return result


def _validate_query(tree: KDTree, coordinates: FloatArray) -> None:
    if tree.root_count > 1:
        raise ValueError("tree has several groups; build it with groups=None.")
    axis_count = 3 if tree.is_spherical else 2
    if coordinates.ndim != 2 or len(coordinates) != axis_count:
        raise ValueError(f"coordinates must have shape ({axis_count}, m); got {coordinates.shape}.")


@jit_kernel
def _search_nearest(
    tree: KDTree,
    queries: KDTree,
    rows: IntArray,
    result: NearestNeighbors,
    stack: IntArray,
    lane_buffer: FloatArray,
    start: int,
    stop: int,
) -> None:
    """Search one query at a time, nearer child first, with its output row as a max-heap."""
    k = result.indices.shape[1]
    for query in range(start, stop):
        x, y, z = get_point(queries, query)
        indices, rdists = result.indices[rows[query]], result.rdists[rows[query]]
        for i in range(k):
            indices[i], rdists[i] = -1, np.inf
        stack[0], top = 0, 1
        while top:
            top -= 1
            node = tree.nodes[stack[top]]
            if point_to_node_min_rdist(node, x, y, z) >= rdists[0]:
                continue
            if node.child:
                top = push_children(tree, stack[top], (x, y, z), stack, top)
                continue
            for first in range(node.start, node.stop, WIDTH):
                batch_rdists = batch_to_point_rdist(queries, load_point_batch(tree, first), query)
                store(lane_buffer, 0, batch_rdists)
                mask = (batch_rdists < rdists[0]) & make_prefix_mask(node.stop - first)
                while mask:
                    lane, mask = count_trailing_zeros(mask), mask & (mask - 1)
                    if lane_buffer[lane] < rdists[0]:
                        _replace_heap_root(indices, rdists, k, first + lane, lane_buffer[lane])
        for size in range(k - 1, 0, -1):  # heapsort
            index, rdist = indices[size], rdists[size]
            indices[size], rdists[size] = indices[0], rdists[0]
            _replace_heap_root(indices, rdists, size, index, rdist)


@jit_inline
def _replace_heap_root(
    indices: IntArray, rdists: FloatArray, size: int, index: int, rdist: float
) -> None:
    """Replace the root of the max-heap `rdists[:size]` with (`index`, `rdist`) and sift it down."""
    parent, child = 0, 1
    while child < size:
        child += rdists[np.uint64(min(child + 1, size - 1))] > rdists[np.uint64(child)]
        source, destination = np.uint64(child), np.uint64(parent)
        if rdists[source] <= rdist:
            break
        indices[destination], rdists[destination] = indices[source], rdists[source]
        parent, child = child, 2 * child + 1
    indices[parent], rdists[parent] = index, rdist
