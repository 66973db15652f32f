"""Sums of inverse squared distances, for DBCV's all-points core distance (Moulavi et al., 2014).

Small groups are summed exactly, and large groups by the Barnes-Hut algorithm with second moments.
"""

import numpy as np

from geodense._numba.jit import jit_inline, jit_kernel
from geodense._numba.kdtree.node_sums import parallel_for_nodes
from geodense._numba.kdtree.nodes import Record, RecordArray, compute_squared_diagonal
from geodense._numba.kdtree.traversal import (
    PointBatch,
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
from geodense._numba.simd import select_lanes, store
from geodense._numba.simd_wide import WIDTH, Vector, make_prefix_mask, splat
from geodense.typing import FloatArray, IntArray

#: In a group with more unique points than this, distant nodes are approximated by their moments.
MAX_EXACT_GROUP_SIZE = 2000
#: A node is approximated if its distance is at least this multiple of its diagonal.
_MIN_SEPARATION_RATIO = 2.0
#: A nearer node is approximated too if its maximum contribution times (diagonal / distance)⁴ is
#: below this fraction of the sum so far. Otherwise every scale of the points would add equal work.
_NODE_TOLERANCE = 1e-3

#: A node's point count, its centroid, and the sums of products of offsets from the centroid.
_MOMENTS_DTYPE = np.dtype(
    [(name, np.float64) for name in ("count", "x", "y", "z", "xx", "yy", "zz", "xy", "xz", "yz")]
)


def sum_inverse_squared_distances(tree: KDTree) -> FloatArray:
    """Return, for each unique point, Σ 1/d² over the points of its group at a distance d > 0.

    On the sphere, d is in radians.
    """
    moments, sums = np.zeros(len(tree.nodes), _MOMENTS_DTYPE), np.empty(len(tree.counts))
    parallel_for_nodes(_compute_node_moments, tree, moments)
    parallel_for_leaves(_sum_for_leaves, tree, moments, sums, buffer_size=WIDTH, min_chunk_size=32)
    return sums


@jit_kernel
def _compute_node_moments(tree: KDTree, moments: RecordArray, start: int, stop: int) -> None:
    for node_index in range(stop - 1, start - 1, -1):
        node, total = tree.nodes[node_index], moments[node_index]
        if not node.child:
            for i in range(node.start, node.stop):
                _add_point_mass(total, tree.counts[i], tree.x[i], tree.y[i], tree.z[i])
            continue
        for child in moments[node.child : node.child + 2]:
            _add_point_mass(total, child.count, child.x, child.y, child.z)
            _add_second_moments(total, child)


@jit_inline
def _add_point_mass(moments: Record, count: float, x: float, y: float, z: float) -> None:
    """Add `count` points at (`x`, `y`, `z`) by Welford's numerically stable update."""
    dx, dy, dz = x - moments.x, y - moments.y, z - moments.z
    fraction = count / (moments.count + count)
    weight = moments.count * fraction
    moments.count += count
    moments.x += dx * fraction
    moments.y += dy * fraction
    moments.z += dz * fraction
    moments.xx += weight * dx * dx
    moments.yy += weight * dy * dy
    moments.zz += weight * dz * dz
    moments.xy += weight * dx * dy
    moments.xz += weight * dx * dz
    moments.yz += weight * dy * dz


@jit_inline
def _add_second_moments(total: Record, child: Record) -> None:
    total.xx, total.yy, total.zz = total.xx + child.xx, total.yy + child.yy, total.zz + child.zz
    total.xy, total.xz, total.yz = total.xy + child.xy, total.xz + child.xz, total.yz + child.yz


@jit_kernel
def _sum_for_leaves(
    tree: KDTree,
    moments: RecordArray,
    sums: FloatArray,
    stack: IntArray,
    lane_buffer: FloatArray,
    start: int,
    stop: int,
) -> None:
    for leaf in tree.leaves[start:stop]:
        node, root = tree.nodes[leaf], tree.nodes[find_group_root(tree, leaf)]
        first, last = node.start + 0, node.stop + 0
        if root.stop - root.start > MAX_EXACT_GROUP_SIZE:
            total = _sum_by_barnes_hut(tree, moments, leaf, stack)
        else:  # a full batch starts at every `WIDTH`-th point of the group, so in some leaves only
            first += (root.start - first) % WIDTH
            if first >= last:
                continue
            last = min(first + WIDTH, root.stop)
            total = _sum_directly(tree, root, load_point_batch(tree, first))
        store(lane_buffer, 0, total)
        for lane in range(last - first):
            sums[first + lane] = lane_buffer[lane]


@jit_inline
def _sum_by_barnes_hut(tree: KDTree, moments: RecordArray, leaf: int, stack: IntArray) -> Vector:
    first, size = tree.nodes[leaf].start, tree.nodes[leaf].stop - tree.nodes[leaf].start
    batch, total = load_point_batch(tree, first), splat(0.0)
    top = push_leaf_and_siblings(tree, leaf, stack)
    while top:
        top -= 1
        node_index = stack[top]
        node = tree.nodes[node_index]
        inverse_rdist = splat(1.0) / batch_to_node_min_rdist(node, batch)
        squared_ratio = inverse_rdist * (compute_squared_diagonal(node) + 1e-300)
        error = squared_ratio * squared_ratio * inverse_rdist * moments[node_index].count
        near_mask = (squared_ratio >= _MIN_SEPARATION_RATIO**-2) & make_prefix_mask(size)
        if not near_mask & (error >= total * _NODE_TOLERANCE):
            total = total + _evaluate_far_field(moments[node_index], batch, tree.is_spherical)
        elif node.child:
            top = push_children(tree, node_index, get_point(tree, first), stack, top)
        else:
            total = total + _sum_directly(tree, node, batch)
    return total


@jit_inline
def _sum_directly(tree: KDTree, node: Record, batch: PointBatch) -> Vector:
    total = splat(0.0)
    for point in range(np.uint64(node.start), np.uint64(node.stop)):
        rdist = batch_to_point_rdist(tree, batch, point)
        squared_distance = chord_to_squared_arc(rdist) if tree.is_spherical else rdist
        term = splat(np.float64(tree.counts[point])) / squared_distance
        total = total + select_lanes(squared_distance != 0.0, term, 0.0)
    return total


@jit_inline
def _evaluate_far_field(moments: Record, batch: PointBatch, is_spherical: bool) -> Vector:
    """Approximate Σ 1/d² over a node by a second-order Taylor expansion about its centroid."""
    dx, dy, dz = batch[0] - moments.x, batch[1] - moments.y, batch[2] - moments.z
    rdist = dx * dx + dy * dy + dz * dz
    inverse = splat(1.0) / (chord_to_squared_arc(rdist) if is_spherical else rdist)
    u, v, w = dx * inverse, dy * inverse, dz * inverse
    quadratic_form = (
        u * (u * moments.xx + v * (2 * moments.xy))
        + v * (v * moments.yy + w * (2 * moments.yz))
        + w * (w * moments.zz + u * (2 * moments.xz))
    )
    trace = moments.xx + moments.yy + moments.zz
    return (quadratic_form * 4.0 - inverse * trace + moments.count) * inverse
