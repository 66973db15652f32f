"""A k-d tree over unique points in Cartesian coordinates, built by the midpoint split rule.

Duplicate points are merged into one unique point with a count. Each node is split at the midpoint
of its widest dimension until its points fit in one SIMD vector. If the points are grouped, each
group has a separate root, and a search stays within its group.

The top of a large tree is that of a sample. Its leaves are *buckets*, whose subtrees are built in
parallel, in *blocks* of adjacent buckets. The tree does not depend on the thread count.

Throughout this package, `rdist` is the reduced distance: the squared Euclidean distance, which on
the unit sphere is the squared chord.
"""

from typing import NamedTuple

import numpy as np

from geodense._numba.jit import jit_kernel
from geodense._numba.kdtree.forest import Forest, build_forest
from geodense._numba.kdtree.nodes import NODE_DTYPE, RecordArray
from geodense._numba.parallel import parallel_copy, parallel_for, parallel_map
from geodense._numba.simd_wide import WIDTH
from geodense._numba.sorting import argsort_by_keys, sort_with_order
from geodense.typing import FloatArray, IntArray

#: A smaller tree is built serially.
_MIN_PARALLEL_POINT_COUNT = 32_768
#: One point in this many is sampled. A bucket has about ten times as many, which fit in L2 cache.
_SAMPLE_STRIDE = 1024
#: Buckets that start within one interval of this many points form a block.
_BLOCK_SIZE = 16_384
#: The number of points that descend the sample's tree together, which hides memory latency.
_DESCENT_BATCH_SIZE = 16


class KDTree(NamedTuple):
    #: Coordinates of the unique points in tree order, padded with `WIDTH` finite values for SIMD
    #: loads. On the plane, `z` is 0.
    x: FloatArray
    y: FloatArray
    z: FloatArray
    #: The number of input points merged into each unique point.
    counts: IntArray
    #: `NODE_DTYPE` records, starting with one root per group. A node precedes its children.
    nodes: RecordArray
    #: Node indices of the leaves, sorted by `start`.
    leaves: IntArray
    #: The boundaries of the top nodes and of each block, which has the children of all its nodes.
    block_offsets: IntArray
    root_count: int
    depth: int
    #: Whether the points are unit vectors, so that the true distance is the great-circle arc.
    is_spherical: bool


def build_tree(
    coordinates: FloatArray,
    groups: IntArray | None = None,
    *,
    merge_duplicates: bool = True,
    min_split_diagonal: float = 0.0,
    is_serial: bool = False,
) -> tuple[KDTree, IntArray]:
    """Build the k-d tree of one or more points.

    Args:
        coordinates: Shape (2, n) on the plane, or (3, n) for unit vectors.
        groups: The group of each point, numbered from 0 with no empty group.
        merge_duplicates: Whether to merge duplicate points of a group. If false, every input point
            is a separate unique point with a count of 1.
        min_split_diagonal: A node with a shorter diagonal may stay a leaf, whatever its size.
            That is faster to build, but invalid for searches that load a leaf into one vector.
        is_serial: Whether to build even a large tree without a sample, on one thread. Its leaves
            then depend only on the set of points, and not on their order or multiplicities.

    Returns:
        The tree, and the inverse indices: the index of each input point's unique point.
    """
    point_count, options = coordinates.shape[1], (merge_duplicates, float(min_split_diagonal))
    if point_count >= _MIN_PARALLEL_POINT_COUNT and not is_serial:
        return _build_in_parallel(np.ascontiguousarray(coordinates), groups, options)
    indices, root_offsets = _sort_by_group(np.arange(point_count), groups)
    forest = build_forest(coordinates, indices, root_offsets, *options)
    inverse_indices = np.empty(point_count, np.int32)
    inverse_indices[indices] = forest.inverse_indices
    (x, y, z), counts, nodes, leaves, depth, _ = forest
    block_offsets, root_count = np.array([0, len(nodes)]), len(root_offsets) - 1
    tree = KDTree(
        x, y, z, counts, nodes, leaves, block_offsets, root_count, depth, len(coordinates) == 3
    )
    return tree, inverse_indices


def invert_permutation(inverse_indices: IntArray) -> IntArray:
    """Return the input point of each unique point of a tree that does not merge duplicates."""
    order = np.empty_like(inverse_indices)
    order[inverse_indices] = np.arange(len(order))
    return order


def take_coordinates(tree: KDTree, indices: IntArray) -> FloatArray:
    """Return the unique points at `indices`, in the shape that `build_tree` takes."""
    return np.array([axis[indices] for axis in (tree.x, tree.y, tree.z)[: 2 + tree.is_spherical]])


def sum_by_unique_point(
    tree: KDTree, inverse_indices: IntArray, values: FloatArray | None
) -> FloatArray:
    """Return each unique point's sum of `values`, which has one per input point; by default 1."""
    sums = np.empty(len(tree.counts))
    if values is None:
        return parallel_copy(tree.counts, sums)
    if len(sums) < len(values):
        return np.bincount(inverse_indices, values)

    def scatter_chunk(start: int, stop: int) -> None:
        sums[inverse_indices[start:stop]] = values[start:stop]

    parallel_for(scatter_chunk, len(sums), min_chunk_size=100_000)
    return sums


def _sort_by_group(indices: IntArray, groups: IntArray | None) -> tuple[IntArray, IntArray]:
    """Return `indices` in the order of their groups, and the offsets of the groups in them."""
    if groups is None:
        return indices, np.array([0, len(indices)])
    keys = groups[indices]
    return indices[argsort_by_keys(keys)], np.append(0, np.bincount(keys).cumsum())


def _build_in_parallel(
    coordinates: FloatArray, groups: IntArray | None, options: tuple[bool, float]
) -> tuple[KDTree, IntArray]:
    point_count = coordinates.shape[1]
    sample, root_offsets = _sort_by_group(_draw_sample(point_count, groups), groups)
    top = build_forest(coordinates, sample, root_offsets)
    indices, bucket_offsets = _sort_by_bucket(coordinates, groups, top)
    first_buckets = np.unique(bucket_offsets[:-1] // _BLOCK_SIZE, return_index=True)[1]
    block_buckets = np.split(top.leaves, first_buckets[1:])
    block_indices = np.split(indices, bucket_offsets[first_buckets[1:]])

    def build_block(block: int) -> Forest:
        offsets = bucket_offsets[first_buckets[block] :][: len(block_buckets[block]) + 1]
        return build_forest(coordinates, block_indices[block], offsets - offsets[0], *options)

    forests = parallel_map(build_block, range(len(first_buckets)))
    sizes = [(0, 0, len(top.nodes))]
    for forest, buckets in zip(forests, block_buckets, strict=True):
        sizes.append((len(forest.counts), len(forest.leaves), len(forest.nodes) - len(buckets)))
    point_offsets, leaf_offsets, node_offsets = np.cumsum(sizes, axis=0).T.tolist()
    x, y, z = points = np.zeros((3, point_offsets[-1] + WIDTH))
    tree = KDTree(
        x,
        y,
        z,
        counts=np.empty(point_offsets[-1], np.int32),
        nodes=np.empty(node_offsets[-1], NODE_DTYPE),
        leaves=np.empty(leaf_offsets[-1], int),
        block_offsets=np.array([0, *node_offsets]),
        root_count=len(root_offsets) - 1,
        depth=top.depth - 1 + max(forest.depth for forest in forests),
        is_spherical=len(coordinates) == 3,
    )
    tree.nodes[: len(top.nodes)] = top.nodes
    inverse_indices = np.empty(point_count, np.int32)

    def copy_block(block: int) -> None:
        forest, (start, stop) = forests[block], point_offsets[block : block + 2]
        points[: len(coordinates), start:stop] = forest.points[: len(coordinates), : stop - start]
        tree.counts[start:stop] = forest.counts
        inverse_indices[block_indices[block]] = forest.inverse_indices + start
        descendants = np.arange(*node_offsets[block : block + 2])
        destinations = np.concatenate([block_buckets[block], descendants])
        tree.leaves[leaf_offsets[block] : leaf_offsets[block + 1]] = destinations[forest.leaves]
        _copy_nodes(forest.nodes, destinations, start, tree.nodes)

    parallel_map(copy_block, range(len(forests)))
    _refit_top_nodes(tree.nodes, top.nodes)
    return tree, inverse_indices


def _draw_sample(point_count: int, groups: IntArray | None) -> IntArray:
    """Return the indices of a reproducible random sample that has a point of every group."""
    sample = np.random.default_rng(0).integers(point_count, size=point_count // _SAMPLE_STRIDE)
    if groups is None:
        return sample
    representatives = np.empty(groups.max() + 1, int)
    representatives[groups] = np.arange(point_count)
    return np.append(sample, representatives)


def _sort_by_bucket(
    coordinates: FloatArray, groups: IntArray | None, top: Forest
) -> tuple[IntArray, IntArray]:
    """Return the point indices in the order of their leaves in `top`, and the leaves' offsets."""
    nodes, corners = top.nodes, top.nodes.view(float).reshape(len(top.nodes), -1)
    axes = (corners[:, 3:6] - corners[:, :3]).argmax(axis=1)
    children = nodes["child"].astype(int)
    left_maxima = corners[children, axes + 3]
    right_minima = corners[children + (children > 0), axes]
    midpoints = (left_maxima + right_minima) / 2
    split_values = np.where(midpoints < right_minima, midpoints, left_maxima)
    children[top.leaves], split_values[top.leaves] = top.leaves, np.inf
    buckets = np.empty(len(nodes), int)
    buckets[top.leaves] = np.arange(len(top.leaves))
    keys = np.zeros(coordinates.shape[1], int)

    def assign_buckets(start: int, stop: int) -> None:
        if groups is not None:
            keys[start:stop] = groups[start:stop]
        _descend_to_buckets(coordinates, children, axes, split_values, buckets, keys, start, stop)

    parallel_for(assign_buckets, len(keys), min_chunk_size=10_000)
    indices = sort_with_order(keys, len(top.leaves).bit_length())
    return indices, keys.searchsorted(np.arange(len(top.leaves) + 1))


@jit_kernel
def _descend_to_buckets(
    coordinates: FloatArray,
    children: IntArray,
    axes: IntArray,
    split_values: FloatArray,
    buckets: IntArray,
    keys: IntArray,
    start: int,
    stop: int,
) -> None:
    """Replace each point's root in `keys` with its bucket. A leaf is its own left child."""
    for batch_start in range(start, stop, _DESCENT_BATCH_SIZE):
        batch_stop, is_descending = min(batch_start + _DESCENT_BATCH_SIZE, stop), True
        while is_descending:
            is_descending = False
            for i in range(np.uint64(batch_start), np.uint64(batch_stop)):
                node = np.uint64(keys[i])
                is_right = coordinates[np.uint64(axes[node]), i] > split_values[node]
                keys[i] = child = children[node] + is_right
                is_descending |= np.uint64(child) != node
        for i in range(np.uint64(batch_start), np.uint64(batch_stop)):
            keys[i] = buckets[np.uint64(keys[i])]


@jit_kernel
def _copy_nodes(
    block_nodes: RecordArray, destinations: IntArray, point_offset: int, nodes: RecordArray
) -> None:
    """Copy a block's nodes to their `destinations`. Its roots keep their buckets' parents."""
    for i in range(len(block_nodes)):
        source, node = block_nodes[i], nodes[destinations[i]]
        parent = node.parent if source.parent < 0 else destinations[source.parent]
        nodes[destinations[i]] = source
        node.start, node.stop = source.start + point_offset, source.stop + point_offset
        node.child, node.parent = destinations[source.child] if source.child else 0, parent


@jit_kernel
def _refit_top_nodes(nodes: RecordArray, top_nodes: RecordArray) -> None:
    """Set the index range and bounding box of each ancestor of a bucket from its children."""
    for node_index in range(len(top_nodes) - 1, -1, -1):
        if top_nodes[node_index].child:
            node = nodes[node_index]
            left, right = nodes[node.child], nodes[node.child + 1]
            node.start, node.stop = left.start, right.stop
            node.x0, node.x1 = min(left.x0, right.x0), max(left.x1, right.x1)
            node.y0, node.y1 = min(left.y0, right.y0), max(left.y1, right.y1)
            node.z0, node.z1 = min(left.z0, right.z0), max(left.z1, right.z1)
