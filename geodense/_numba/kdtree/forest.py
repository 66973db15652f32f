"""Serial construction of k-d trees by the midpoint split rule, for `build_tree`."""

from typing import Any, NamedTuple

import numpy as np

from geodense._numba.jit import jit_inline, jit_kernel
from geodense._numba.kdtree.nodes import (
    NODE_DTYPE,
    Record,
    RecordArray,
    compute_squared_diagonal,
    find_min_max,
)
from geodense._numba.simd_wide import WIDTH
from geodense.typing import FloatArray, IntArray


class Forest(NamedTuple):
    """One or more trees, with the fields of `KDTree`."""

    #: The rows x, y and z.
    points: FloatArray
    counts: IntArray
    nodes: RecordArray
    leaves: IntArray
    depth: int
    #: The unique point of each of the `indices` that were passed to `build_forest`.
    inverse_indices: IntArray


def build_forest(
    coordinates: FloatArray,
    indices: IntArray,
    root_offsets: IntArray,
    merge_duplicates: bool = True,
    min_split_diagonal: float = 0.0,
) -> Forest:
    """Build tree k from the points `indices[root_offsets[k] : root_offsets[k + 1]]`."""
    point_count, root_count = len(indices), len(root_offsets) - 1
    points, nodes = np.zeros((3, point_count + WIDTH)), np.empty(2 * point_count, NODE_DTYPE)
    for source, destination in zip(coordinates, points, strict=False):
        source.take(indices, out=destination[:point_count], mode="clip")
    inverse_indices = np.empty(point_count, np.int32)
    hash_table = np.zeros(2 << point_count.bit_length() if merge_duplicates else 0, np.int32)
    unique_count = _initialize_roots(points, root_offsets, hash_table, inverse_indices, nodes)

    permutation = np.arange(unique_count, dtype=np.int32)
    node_count, depth = _split_nodes(points, permutation, nodes, root_count, min_split_diagonal)
    nodes.resize(node_count, refcheck=False)
    counts, leaves = np.zeros(unique_count, np.int32), np.empty((node_count + root_count) // 2, int)
    _index_points(nodes, permutation, np.empty_like(permutation), inverse_indices, counts, leaves)
    return Forest(points[:, : unique_count + WIDTH], counts, nodes, leaves, depth, inverse_indices)


@jit_kernel
def _initialize_roots(
    points: FloatArray,
    root_offsets: IntArray,
    hash_table: IntArray,
    inverse_indices: IntArray,
    nodes: RecordArray,
) -> int:
    """Move each root's unique points to the front of `points`, and return their total count.

    Duplicates are found by hashing with linear probing, unless `hash_table` is empty. A slot holds
    the index of a unique point plus 1, and is free if that point belongs to an earlier root.
    """
    x, y, z = points[0], points[1], points[2]
    slot_mask, unique_count = np.uint64(len(hash_table) - 1), 0
    for root in range(len(root_offsets) - 1):
        first = unique_count
        for i in range(np.uint64(root_offsets[root]), np.uint64(root_offsets[root + 1])):
            unique = unique_count
            if len(hash_table):
                slot = _mix_hash(_mix_hash(_mix_hash(np.uint64(root), x[i]), y[i]), z[i])
                slot &= slot_mask
                j = hash_table[slot] - 1
                while j >= first and (x[j] != x[i] or y[j] != y[i] or z[j] != z[i]):
                    slot = (slot + np.uint64(1)) & slot_mask
                    j = hash_table[slot] - 1
                unique = j if j >= first else unique_count
                hash_table[slot] = unique + 1
            destination = np.uint64(unique_count)
            x[destination], y[destination], z[destination] = x[i], y[i], z[i]
            inverse_indices[i] = unique
            unique_count += unique == unique_count
        nodes[root].start, nodes[root].stop, nodes[root].parent = first, unique_count, -1
    return unique_count


@jit_inline
def _mix_hash(state: Any, coordinate: float) -> Any:
    bits = state ^ np.float64(coordinate + 0.0).view(np.uint64)  # adding 0.0 normalizes −0.0
    bits = (bits ^ (bits >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
    return bits ^ (bits >> np.uint64(32))


@jit_kernel
def _split_nodes(
    points: FloatArray,
    permutation: IntArray,
    nodes: RecordArray,
    root_count: int,
    min_split_diagonal: float,
) -> tuple[int, int]:
    """Split breadth-first, reordering `points` and `permutation`. Return node count and depth."""
    x, y, z = points[0], points[1], points[2]
    node_index, node_count, level_stop, depth = 0, root_count, 0, 0
    while node_index < node_count:
        if node_index == level_stop:
            level_stop, depth = node_count, depth + 1
        node = nodes[node_index]
        node.x0, node.x1 = find_min_max(x, node.start, node.stop)
        node.y0, node.y1 = find_min_max(y, node.start, node.stop)
        node.z0, node.z1 = find_min_max(z, node.start, node.stop)
        node.child = 0
        if (
            node.stop - node.start > WIDTH
            and compute_squared_diagonal(node) >= min_split_diagonal * min_split_diagonal
        ):
            left, right = nodes[node_count], nodes[node_count + 1]
            left.start, right.stop = node.start, node.stop
            left.stop = right.start = _partition_points(x, y, z, permutation, node)
            left.parent = right.parent = node_index
            node.child, node_count = node_count, node_count + 2
        node_index += 1
    return node_count, depth


@jit_inline
def _partition_points(
    x: FloatArray, y: FloatArray, z: FloatArray, permutation: IntArray, node: Record
) -> Any:
    """Partition `node` at the midpoint of its widest dimension, and return the partition index."""
    split_axis, low, high = x, node.x0, node.x1
    if node.y1 - node.y0 > high - low:
        split_axis, low, high = y, node.y0, node.y1
    if node.z1 - node.z0 > high - low:
        split_axis, low, high = z, node.z0, node.z1
    split_value = (low + high) / 2 if (low + high) / 2 < high else low
    j, has_z_extent = np.uint64(node.start), node.z0 < node.z1
    for i in range(np.uint64(node.start), np.uint64(node.stop)):
        is_left = split_axis[i] <= split_value  # branchless Lomuto partition
        x[i], x[j], y[i], y[j] = x[j], x[i], y[j], y[i]
        if has_z_extent:
            z[i], z[j] = z[j], z[i]
        permutation[i], permutation[j] = permutation[j], permutation[i]
        j += np.uint64(is_left)
    return np.int64(j) if low < high else (node.start + node.stop) // 2


@jit_kernel
def _index_points(
    nodes: RecordArray,
    permutation: IntArray,
    buffer: IntArray,
    inverse_indices: IntArray,
    counts: IntArray,
    leaves: IntArray,
) -> None:
    """Convert `inverse_indices` to tree order, and fill `counts` and `leaves`."""
    for point in range(np.uint64(len(permutation))):
        buffer[np.uint32(permutation[point])] = point
    for i in range(np.uint64(len(inverse_indices))):
        inverse_indices[i] = buffer[np.uint32(inverse_indices[i])]
        counts[np.uint32(inverse_indices[i])] += 1
    for node_index in range(len(nodes)):  # the last node that starts at a point is a leaf
        buffer[nodes[node_index].start] = node_index
    start = 0
    for rank in range(len(leaves)):
        leaves[rank] = buffer[start]
        start = nodes[leaves[rank]].stop
