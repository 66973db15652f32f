"""The steps that the searches of the k-d tree share.

A search processes one query leaf at a time, with one point per SIMD lane, and starts at that leaf:

    top = push_leaf_and_siblings(tree, leaf, stack)
    while top:
        top -= 1
        node_index = stack[top]
        ...  # prune the node, or scan it if it is a leaf, or else:
        top = push_children(tree, node_index, query, stack, top)
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from geodense._numba.jit import jit_inline
from geodense._numba.kdtree.nodes import Record, point_to_node_min_rdist
from geodense._numba.kdtree.tree import KDTree
from geodense._numba.memory import allocate_aligned_empty
from geodense._numba.parallel import parallel_for
from geodense._numba.simd import multiply_add, square_root
from geodense._numba.simd_wide import WIDTH, Vector, load, splat
from geodense.typing import FloatArray, IntArray

#: The x, y and z coordinates of one point.
type Point = tuple[float, float, float]
#: The x, y and z coordinates of `WIDTH` points, one point per SIMD lane.
type PointBatch = tuple[Vector, Vector, Vector]

#: Taylor coefficients of arc² / chord² in chord², highest degree first.
_SQUARED_ARC_COEFFICIENTS = tuple(2 / (n * n * math.comb(2 * n, n)) for n in range(12, 0, -1))
#: Below this squared chord, 64 km on Earth, the last `_SHORT_SERIES_LENGTH` coefficients suffice.
_MAX_SHORT_SERIES_RDIST, _SHORT_SERIES_LENGTH = 1e-4, 4


def pad_for_simd(values: FloatArray | IntArray) -> FloatArray:
    """Return `values` as floats, followed by `WIDTH` zeros like `KDTree.x`."""
    return np.concatenate([values, np.zeros(WIDTH)])


def parallel_for_leaves(
    function: Callable[..., None],
    tree: KDTree,
    *args: Any,
    buffer_size: int = 0,
    min_chunk_size: int = 128,
) -> None:
    """Call `function(tree, *args, stack, buffer, start, stop)` on chunks of `tree.leaves`.

    Each call gets a traversal `stack` and an uninitialized `buffer` of `buffer_size` floats.
    """

    def process_chunk(start: int, stop: int) -> None:
        stack = np.empty(4 * tree.depth + 2 + WIDTH, np.int64)
        function(tree, *args, stack, allocate_aligned_empty((buffer_size,), float), start, stop)

    parallel_for(process_chunk, len(tree.leaves), min_chunk_size=min_chunk_size)


@jit_inline
def find_group_root(tree: KDTree, node_index: int) -> int:
    """Return the root above a node. Its index is the number of the node's group."""
    while tree.nodes[node_index].parent >= 0:
        node_index = tree.nodes[node_index].parent
    return node_index


@jit_inline
def push_leaf_and_siblings(tree: KDTree, leaf: int, stack: IntArray) -> int:
    """Initialize `stack` with subtrees that cover the group of `leaf`, and return its size.

    `leaf` is on top, followed by its sibling and then the sibling of each ancestor.
    """
    top, node_index = tree.depth + 1, np.int64(leaf)
    stack[top] = leaf
    while tree.nodes[node_index].parent >= 0:
        top, parent = top - 1, tree.nodes[node_index].parent
        stack[top] = 2 * tree.nodes[parent].child + 1 - node_index
        node_index = np.int64(parent)
    for i in range(top, tree.depth + 2):
        stack[i - top] = stack[i]
    return tree.depth + 2 - top


@jit_inline
def push_children(tree: KDTree, node_index: int, query: Point, stack: IntArray, top: int) -> int:
    """Push a node's children, the one nearer to `query` last, and return the new stack size."""
    left = tree.nodes[node_index].child
    x, y, z = query
    is_right_nearer = point_to_node_min_rdist(
        tree.nodes[left + 1], x, y, z
    ) < point_to_node_min_rdist(tree.nodes[left], x, y, z)
    return push_ordered_children(tree.nodes[node_index], is_right_nearer, stack, top)


@jit_inline
def push_ordered_children(node: Record, is_right_nearer: bool, stack: IntArray, top: int) -> int:
    """Push the children of `node`, the nearer one last, and return the new stack size."""
    stack[top], stack[top + 1] = node.child + 1 - is_right_nearer, node.child + is_right_nearer
    return top + 2


@jit_inline
def get_point(tree: KDTree, index: int) -> Point:
    """Return the coordinates of the unique point at `index`."""
    return tree.x[index], tree.y[index], tree.z[index]


@jit_inline
def load_point_batch(tree: KDTree, start: int) -> PointBatch:
    """Load the coordinates of `WIDTH` unique points from index `start`."""
    return load(tree.x, start), load(tree.y, start), load(tree.z, start)


@jit_inline
def batch_to_point_rdist(tree: KDTree, batch: PointBatch, point: int) -> Vector:
    """Return the rdist from each lane of `batch` to `point`, with the same rounding as DBSCAN."""
    dx, dy, dz = batch[0] - tree.x[point], batch[1] - tree.y[point], batch[2] - tree.z[point]
    return (dx * dx + dy * dy) + dz * dz


@jit_inline
def batch_to_node_min_rdist(node: Record, batch: PointBatch) -> Vector:
    """Return the rdist from each lane of `batch` to the bounding box of `node`.

    It is a lower bound on `batch_to_point_rdist` for the node's points, even after rounding.
    """
    x, y, z = batch
    dx = x - min(max(x, node.x0), node.x1)
    dy = y - min(max(y, node.y0), node.y1)
    dz = z - min(max(z, node.z0), node.z1)
    return (dx * dx + dy * dy) + dz * dz


@jit_inline
def chord_to_squared_arc(squared_chord: Vector) -> Vector:
    """Convert squared chords of the unit sphere to squared arcs, to full precision."""
    if not squared_chord >= _MAX_SHORT_SERIES_RDIST:
        return _evaluate_arc_series(squared_chord, _SHORT_SERIES_LENGTH)
    # Argument reduction: halve all arcs while any lane is outside the range of the series.
    reduced, factor = min(squared_chord, 4.0), 1.0
    while reduced >= 0.25:
        reduced, factor = reduced / (square_root(splat(4.0) - reduced) + 2.0), 4 * factor
    return _evaluate_arc_series(reduced, len(_SQUARED_ARC_COEFFICIENTS)) * factor


@jit_inline
def _evaluate_arc_series(squared_chord: Vector, term_count: int) -> Vector:
    first = len(_SQUARED_ARC_COEFFICIENTS) - term_count
    series = splat(_SQUARED_ARC_COEFFICIENTS[first])
    for k in range(first + 1, len(_SQUARED_ARC_COEFFICIENTS)):
        series = multiply_add(series, squared_chord, splat(_SQUARED_ARC_COEFFICIENTS[k]))
    return series * squared_chord
