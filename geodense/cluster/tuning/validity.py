"""DBCV, the density-based clustering validation index of Moulavi et al. (2014)."""

import numpy as np

from geodense._numba.kdtree.all_points_core_distance import sum_inverse_squared_distances
from geodense._numba.kdtree.boruvka import Edges, compute_spanning_forest
from geodense._numba.kdtree.outgoing_edges import compute_component_separations
from geodense.cluster.base import NOISE
from geodense.cluster.grouping import renumber_groups
from geodense.cluster.result import Clustering
from geodense.errors import InputError
from geodense.geometry.metrics import Metric
from geodense.inputs.point_set import PointSet
from geodense.inputs.shapes import LayerShapes
from geodense.typing import BoolArray, FloatArray, IntArray
lazy from geodense._numba.kdtree.tree import build_tree, invert_permutation, take_coordinates
lazy from geodense.cluster.precomputed import MatrixClustering

# The paper does not specify how ties between edges break; here the edge to the denser point wins.
_TIE_BREAK_EPSILON = 1e-9


def dbcv(clustering: Clustering) -> float:
    """Score a clustering by DBCV: the density within its clusters against that between them.

    Only locations count, not weights or times. With `by`, a cluster is compared only with those of
    its own group. Noise lowers the score, as does a cluster of one point or one alone in its group.

    Args:
        clustering: The result of `dbscan`, `hdbscan`, `optics` or `denclue`.

    Returns:
        A score from −1 to 1, or 0 if there are fewer than two clusters to compare.

    Raises:
        InputError: `clustering` is not a clustering of points with coordinates.

    Examples:
        >>> import geodense as gd
        >>> round(dbcv(gd.dbscan([[0, 0], [1, 0], [11, 0], [12, 0]], 1, 2)), 2)
        0.9
    """
    if isinstance(clustering, MatrixClustering):
        raise InputError(
            "dbcv needs locations, and metric='precomputed' has none; cluster the points instead."
        )
    if not isinstance(clustering, Clustering):
        raise InputError(
            f"dbcv was given a {type(clustering).__name__}; "
            "give it the result of dbscan, hdbscan, optics or denclue."
        )
    if isinstance(clustering.point_set, LayerShapes):
        raise InputError(
            "dbcv needs points, and these clusters are of lines or polygons; score points instead."
        )
    return compute_validity(clustering.point_set, clustering.point_labels)


def compute_validity(points: PointSet, labels: IntArray) -> float:
    """Return the DBCV of `labels`. A cluster is compared only with those of its own group."""
    sizes, members = np.bincount(labels - NOISE)[1:], np.flatnonzero(labels != NOISE)
    validities = compute_cluster_validities(points, members, labels[members], len(sizes))
    return float(validities @ sizes / max(len(points), 1))


def compute_cluster_validities(
    points: PointSet,
    members: IntArray,
    labels: IntArray,
    cluster_count: int,
    multiplicities: IntArray | None = None,
) -> FloatArray:
    """Return each cluster's validity index, from the points at `members` and their `labels`.

    It is 0 for a cluster with under two members, or with no other cluster in its group.
    If the members are a sample, `multiplicities` has the number of points that each represents.
    """
    sizes, validities = np.bincount(labels, minlength=cluster_count), np.zeros(cluster_count)
    is_scored = sizes > 1
    if np.count_nonzero(is_scored) < 2:
        return validities
    is_selected = is_scored[labels]
    members, labels = members[is_selected], renumber_groups(labels[is_selected])
    if multiplicities is not None:
        multiplicities = multiplicities[is_selected]
    cluster_groups = np.zeros(labels.max() + 1, np.intp)
    if points.groups is not None:
        cluster_groups[labels] = renumber_groups(points.groups[members])
    coordinates = points.metric.to_cartesian(points.xy.take(members, axis=0))
    validities[is_scored] = _compute_validities(
        coordinates, labels, multiplicities, cluster_groups, points.metric
    )
    return validities


def _compute_validities(
    coordinates: FloatArray,
    labels: IntArray,
    multiplicities: IntArray | None,
    cluster_groups: IntArray,
    metric: Metric,
) -> FloatArray:
    """Return each cluster's validity index, from its density separation and sparseness."""
    tree, inverse_indices = build_tree(coordinates, labels)
    clusters = np.empty(len(tree.counts), np.int32)
    clusters[inverse_indices] = labels
    sizes = np.bincount(labels, multiplicities)
    if multiplicities is not None:
        tree.counts[:] = np.bincount(inverse_indices, multiplicities)
    sums = sum_inverse_squared_distances(tree)
    squared = np.divide(sizes[clusters] - 1, sums, out=np.zeros(len(sums)), where=sums > 0)
    core_rdists = metric.to_reduced_distance(np.sqrt(squared) * metric.scale)

    edges = compute_spanning_forest(tree, core_rdists, _TIE_BREAK_EPSILON)
    degrees = sum(np.bincount(endpoints, minlength=len(clusters)) for endpoints in edges[:2])
    is_internal = np.greater(degrees, 1)
    sparseness = metric.from_reduced_distance(
        _find_longest_internal_edges(edges, is_internal, clusters, len(sizes))
    )

    internal = np.flatnonzero(_select_or_default_to_all(is_internal, clusters, len(sizes)))
    nodes = take_coordinates(tree, internal)
    rdists = _compute_separations(nodes, core_rdists[internal], clusters[internal], cluster_groups)
    separation = np.where(rdists < np.inf, metric.from_reduced_distance(rdists), sparseness)
    larger = np.maximum(separation, sparseness)
    return np.divide(separation - sparseness, larger, out=np.zeros(len(sizes)), where=larger > 0)


def _find_longest_internal_edges(
    edges: Edges, is_internal: BoolArray, clusters: IntArray, cluster_count: int
) -> FloatArray:
    sources, targets, rdists = edges
    edge_clusters = clusters[sources]
    is_selected = _select_or_default_to_all(
        is_internal[sources] & is_internal[targets], edge_clusters, cluster_count
    )
    max_rdists = np.zeros(cluster_count)
    np.maximum.at(max_rdists, edge_clusters, rdists * is_selected)
    return max_rdists


def _select_or_default_to_all(mask: BoolArray, clusters: IntArray, cluster_count: int) -> BoolArray:
    """Return `mask`, with every item set in the clusters where it selects none."""
    return mask | (np.bincount(clusters[mask], minlength=cluster_count) == 0)[clusters]


def _compute_separations(
    coordinates: FloatArray, core_rdists: FloatArray, clusters: IntArray, cluster_groups: IntArray
) -> FloatArray:
    # Clusters of different groups or times may share a location.
    groups = cluster_groups[clusters] if cluster_groups.any() else None
    tree, inverse_indices = build_tree(coordinates, groups, merge_duplicates=False)
    order = invert_permutation(inverse_indices)
    return compute_component_separations(tree, core_rdists[order], clusters[order])
