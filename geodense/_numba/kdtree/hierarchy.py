"""HDBSCAN's condensed tree and excess-of-mass cluster selection, from a minimum spanning tree.

Lambda is the reciprocal of an edge's length. The condensed tree is built bottom-up, in order of
decreasing lambda, so clusters start small and merge. Edges with equal lambda are treated as
simultaneous, as in Campello et al. (2013), so the result does not depend on their order.
"""

from typing import NamedTuple

import numpy as np

from geodense._numba.cpu_hints import prefetch_item
from geodense._numba.jit import jit_inline, jit_kernel
from geodense._numba.kdtree.nodes import Record, RecordArray
from geodense._numba.parallel import parallel_for, parallel_take
from geodense._numba.union_find import find_root
from geodense.typing import FloatArray, IntArray

_MIN_CHUNK_SIZE = 50_000
#: The number of edges by which prefetching leads the serial pass over the edges.
_PREFETCH_DISTANCE = 16

_CLUSTER_DTYPE = np.dtype(
    [
        ("size", np.int64),
        ("max_lambda", np.float64),  # where the cluster formed
        ("min_lambda", np.float64),  # the lowest so far; finally, where it merged into its parent
        ("stability", np.float64),
        ("subtree_stability", np.float64),  # the maximum total stability of disjoint descendants
        ("parent", np.int64),  # 0 in the root
        ("label", np.int64),  # the selected cluster (itself or an ancestor) of its points, or -1
        ("label_at_min_lambda", np.int64),  # the same, for points that joined at `min_lambda`
    ]
)


class _DisjointSet(NamedTuple):
    """Union-find over unique points. A component grows until it is attached to a cluster."""

    parent: IntArray
    #: For a root: its point count or, once attached, `~cluster_index`.
    size: IntArray
    #: For a root: the lambda at which it was attached.
    lambdas: FloatArray


def extract_stable_clusters(
    sources: IntArray,
    targets: IntArray,
    lambdas: FloatArray,
    counts: IntArray,
    min_cluster_size: int,
    inverse_indices: IntArray,
) -> tuple[IntArray, FloatArray]:
    """Select the clusters with the maximum total stability.

    Args:
        sources: One endpoint of each spanning tree edge. A unique point whose count is at least
            `min_cluster_size` also needs a self-loop, with the lambda of its core distance.
        targets: The other endpoint of each edge.
        lambdas: The lambda of each edge, in decreasing order.
        counts: The multiplicity or fixed-point weight of each unique point; at least
            `min_cluster_size` in total in each tree of the spanning forest.
        min_cluster_size: The minimum total of `counts` in a cluster.
        inverse_indices: The unique point of each input point.

    Returns:
        Each input point's label and membership strength. Clusters are numbered from 0 in the order
        of their first points, and noise is -1.
    """
    point_count = len(counts)
    components = _DisjointSet(*(np.empty(point_count, dtype) for dtype in (np.int32, int, float)))

    def initialize_chunk(start: int, stop: int) -> None:
        components.parent[start:stop] = np.arange(start, stop, dtype=np.int32)
        components.size[start:stop] = counts[start:stop]

    parallel_for(initialize_chunk, point_count, min_chunk_size=_MIN_CHUNK_SIZE)
    clusters = np.zeros(2 * min(int(counts.sum()) // min_cluster_size, point_count), _CLUSTER_DTYPE)
    merged_into = np.arange(len(clusters), dtype=np.int32)
    cluster_count = _condense_tree(
        sources, targets, lambdas, min_cluster_size, components, clusters, merged_into
    )
    labels, strengths = np.empty(point_count, np.int32), np.empty(point_count)
    _select_clusters(clusters[:cluster_count])
    arguments = components, clusters, labels, strengths
    parallel_for(_label_points, point_count, *arguments, min_chunk_size=_MIN_CHUNK_SIZE)
    labels = parallel_take(labels, inverse_indices)
    numbers = np.full(cluster_count + 1, -1)
    _number_by_first_occurrence(labels, numbers)
    return parallel_take(numbers, labels), parallel_take(strengths, inverse_indices)


@jit_kernel
def _condense_tree(
    sources: IntArray,
    targets: IntArray,
    lambdas: FloatArray,
    min_cluster_size: int,
    components: _DisjointSet,
    clusters: RecordArray,
    merged_into: IntArray,
) -> int:
    """Fill `clusters` and return their count. `merged_into` is a union-find forest over them."""
    cluster_count = 0
    for edge in range(len(lambdas)):
        near_edge = min(edge + _PREFETCH_DISTANCE // 2, len(lambdas) - 1)
        far_edge = min(edge + _PREFETCH_DISTANCE, len(lambdas) - 1)
        for point in (
            sources[far_edge],
            targets[far_edge],
            components.parent[sources[near_edge]],
            components.parent[targets[near_edge]],
        ):
            prefetch_item(components.parent, point)
            prefetch_item(components.size, point)
        lambda_value = lambdas[edge]
        left = find_root(components.parent, sources[edge])
        right = find_root(components.parent, targets[edge])
        if components.size[right] < components.size[left]:  # if only one is attached, it is `left`
            left, right = right, left
        if components.size[left] >= 0:  # two unattached components, or a self-loop
            if left != right:
                components.parent[left] = right
                components.size[right] += components.size[left]
            if components.size[right] >= min_cluster_size:
                cluster = clusters[cluster_count]
                cluster.max_lambda = cluster.min_lambda = lambda_value
                _attach_component(components, right, clusters, cluster_count, lambda_value)
                cluster_count += 1
            continue
        left_cluster = find_root(merged_into, ~components.size[left])
        if components.size[right] >= 0:
            _attach_component(components, right, clusters, left_cluster, lambda_value)
            continue
        right_cluster = find_root(merged_into, ~components.size[right])
        if left_cluster != right_cluster:
            merged_into[left_cluster] = merged_into[right_cluster] = cluster_count
            clusters[left_cluster].parent = clusters[right_cluster].parent = cluster_count
            _merge_clusters(
                clusters[left_cluster],
                clusters[right_cluster],
                clusters[cluster_count],
                lambda_value,
            )
            cluster_count += 1
    return cluster_count


@jit_inline
def _attach_component(
    components: _DisjointSet,
    root: int,
    clusters: RecordArray,
    cluster_index: int,
    lambda_value: float,
) -> None:
    _accumulate_stability(clusters[cluster_index], lambda_value)
    clusters[cluster_index].size += components.size[root]
    components.size[root], components.lambdas[root] = ~cluster_index, lambda_value


@jit_inline
def _accumulate_stability(cluster: Record, lambda_value: float) -> None:
    if lambda_value < cluster.min_lambda:  # avoids inf - inf, where duplicates have infinite lambda
        cluster.stability += cluster.size * (cluster.min_lambda - lambda_value)
        cluster.min_lambda = lambda_value


@jit_inline
def _merge_clusters(left: Record, right: Record, parent: Record, lambda_value: float) -> None:
    _accumulate_stability(left, lambda_value)
    _accumulate_stability(right, lambda_value)
    left_stability = max(left.stability, left.subtree_stability)
    right_stability = max(right.stability, right.subtree_stability)
    parent.size, parent.min_lambda = left.size + right.size, lambda_value
    if left_stability and right_stability:
        parent.max_lambda, parent.subtree_stability = lambda_value, left_stability + right_stability
        return
    # One child formed at this `lambda_value`, so this is not a split: `parent` continues the other.
    surviving_child = left if left_stability else right
    parent.max_lambda = surviving_child.max_lambda
    parent.subtree_stability = surviving_child.subtree_stability
    parent.stability = surviving_child.stability
    surviving_child.stability = 0.0


@jit_kernel
def _select_clusters(clusters: RecordArray) -> None:
    """Select clusters top-down by excess of mass, never the root."""
    for cluster_index in range(len(clusters) - 1, -1, -1):
        cluster = clusters[cluster_index]
        cluster.label = cluster.label_at_min_lambda = -1
        if cluster.parent:
            parent = clusters[cluster.parent]
            is_tied = parent.min_lambda == cluster.min_lambda
            cluster.label_at_min_lambda = parent.label_at_min_lambda if is_tied else parent.label
            cluster.label = parent.label
            if (
                parent.label < 0
                and cluster.stability > 0
                and cluster.stability >= cluster.subtree_stability
            ):
                cluster.label = cluster_index


@jit_kernel
def _label_points(
    components: _DisjointSet,
    clusters: RecordArray,
    labels: IntArray,
    strengths: FloatArray,
    start: int,
    stop: int,
) -> None:
    """Fill `strengths`, and `labels` with each selected cluster's index plus 1, or 0 for noise."""
    for point in range(start, stop):
        root = find_root(components.parent, point)
        cluster, lambda_value = clusters[~components.size[root]], components.lambdas[root]
        label = cluster.label if lambda_value > cluster.min_lambda else cluster.label_at_min_lambda
        max_lambda = clusters[label].max_lambda
        labels[point] = label + 1
        strengths[point] = (
            0.0 if label < 0 else 1.0 if lambda_value >= max_lambda else lambda_value / max_lambda
        )


@jit_kernel
def _number_by_first_occurrence(labels: IntArray, numbers: IntArray) -> None:
    """Replace the -1 in `numbers` of each label but 0 with its rank by first occurrence."""
    count = 0
    for label in labels:
        if (label > 0) & (numbers[np.uint32(label)] < 0):
            numbers[label], count = count, count + 1
