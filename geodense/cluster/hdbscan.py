"""HDBSCAN (Campello, Moulavi and Sander 2013): clusters of differing density, without an eps."""

from typing import Any

import numpy as np

from geodense._numba.kdtree.boruvka import Edges, compute_spanning_forest
from geodense._numba.kdtree.hierarchy import extract_stable_clusters
from geodense._numba.kdtree.weighted_knn import find_core_rdists, to_fixed_point
from geodense._numba.parallel import parallel_for, parallel_take
from geodense._numba.sorting import argsort_by_keys
from geodense.cluster.base import NOISE
from geodense.cluster.grouping import GroupedClustering, build_grouped_tree
from geodense.cluster.parameters import HdbscanParameters
from geodense.errors import InputError, Parameter
from geodense.geometry.metrics import Metric
from geodense.inputs.point_set import MAX_COORDINATE, PointSet
from geodense.inputs.points import LayerPoints, resolve_points
from geodense.typing import (
    BoolArray,
    ColumnLike,
    CRSLike,
    FloatArray,
    IntArray,
    MetricName,
    PointsLike,
)
from geodense.units import validate_integer

#: Above the rdist between any two valid points.
_MAX_RDIST = 9 * MAX_COORDINATE**2
#: The maximum ratio of the total weight to `min_cluster_size`, which fixed-point sums resolve.
_MAX_WEIGHT_RATIO = 1e15


class HdbscanClustering(GroupedClustering):
    """A `Clustering` with a membership strength, which is also a column of the output.

    Attributes:
        strength: One value per row: 1 in the densest part of a cluster, lower toward its
            boundary, 0 for noise and NaN for a missing row.
    """

    def __init__(
        self,
        points: LayerPoints,
        point_labels: IntArray,
        parameter_set: HdbscanParameters,
        strength: FloatArray,
    ) -> None:
        super().__init__(points, point_labels, parameter_set)
        self.strength = points.to_rows(strength, np.nan)

    def _get_output_columns(self) -> dict[str, Any]:
        return {**super()._get_output_columns(), "strength": self.strength}


def hdbscan(
    points: PointsLike,
    min_cluster_size: int = 15,
    min_samples: int | None = None,
    *,
    weights: ColumnLike | None = None,
    by: ColumnLike | None = None,
    metric: MetricName = "auto",
    crs: CRSLike | None = None,
) -> HdbscanClustering:
    """Cluster points with HDBSCAN, which selects the clusters that are most stable as eps varies.

    Args:
        points: A GeoDataFrame, a GeoSeries, a path, or an (n, 2) array of x, y (lon, lat).
        min_cluster_size: The minimum number of points in a cluster.
        min_samples: The number of nearest points, itself included, that gives a point's core
            distance. Defaults to `min_cluster_size`; a larger value gives more noise.
        weights: How many points each row counts for, in both sizes. Like `by`, a column name or
            one value per row.
        by: Cluster each of these groups separately.
        metric: `"auto"`, `"haversine"` or `"projected"`.
        crs: The CRS of points that have none.

    Returns:
        The labels and membership strengths. Clusters are numbered in the order of their first row.

    Raises:
        InputError: An argument or a row is invalid.
        FileError: `points` is a path that cannot be read.

    Examples:
        >>> hdbscan([[0, 0], [0, 1], [0, 2], [50, 0], [50, 9], [50, 20], [300, 0]], 3).labels
        array([ 0,  0,  0,  1,  1,  1, -1])
    """
    min_cluster_size = validate_integer(min_cluster_size, "min_cluster_size", minimum=2)
    min_samples = validate_integer(
        min_cluster_size if min_samples is None else min_samples, "min_samples"
    )
    parameters = HdbscanParameters(min_cluster_size, min_samples)
    point_set = resolve_points(points, metric=metric, crs=crs, weights=weights, by=by)
    if point_set.total_weight > _MAX_WEIGHT_RATIO * min_cluster_size:
        raise InputError(
            t"The sum of {Parameter('weights')} is {point_set.total_weight:g}, over "
            t"{_MAX_WEIGHT_RATIO:g} times {Parameter('min_cluster_size')}. Rescale them."
        )
    # A smaller group cannot split into two clusters.
    is_selected = _is_in_large_group(point_set, max(2 * min_cluster_size, min_samples))
    if len(point_set) and is_selected.all():
        labels, strength = _compute_labels(point_set, parameters)
    else:
        labels, strength = np.full(len(point_set), NOISE), np.zeros(len(point_set))
        if is_selected.any():
            subset = point_set.select_points(is_selected)
            labels[is_selected], strength[is_selected] = _compute_labels(subset, parameters)
    return HdbscanClustering(point_set, labels, parameters, strength)


def _is_in_large_group(points: PointSet, min_weight: int) -> BoolArray:
    """Return whether the group of each point has a total weight of at least `min_weight`."""
    weights = None
    if points.weights is not None:
        capped_weights = np.minimum(points.weights, float(min_weight))
        weights, min_weight = to_fixed_point(capped_weights, min_weight, 3 * min_weight)
    if points.groups is None:
        total_weight = len(points) if weights is None else weights.sum(dtype=float)
        return np.full(len(points), total_weight >= min_weight)
    return (np.bincount(points.groups, weights) >= min_weight)[points.groups]


def _compute_labels(points: PointSet, parameters: HdbscanParameters) -> tuple[IntArray, FloatArray]:
    tree, inverse_indices, _, weights = build_grouped_tree(points)
    core_rdists = find_core_rdists(tree, weights, parameters.min_samples)
    # Rounding can leave a group's weight just under `min_samples`, and its core rdists infinite.
    np.minimum(core_rdists, _MAX_RDIST, out=core_rdists)
    edges = compute_spanning_forest(tree, core_rdists)
    sizes, min_size = tree.counts, parameters.min_cluster_size
    if weights is not None:
        sizes, min_size = to_fixed_point(weights, min_size, points.total_weight)

    # Duplicate points connect to one another at their core distance: add a self-loop for them.
    duplicates = np.flatnonzero(sizes >= min_size).astype(np.int32)
    if len(duplicates):
        sources, targets = (np.append(endpoints, duplicates) for endpoints in edges[:2])
        edges = Edges(sources, targets, np.append(edges.weights, core_rdists[duplicates]))
    order = argsort_by_keys(edges.weights.view(np.int64))  # non-negative floats sort as their bits
    edges = Edges(*(parallel_take(values, order) for values in edges))
    parallel_for(
        _convert_to_lambdas, len(order), edges.weights, points.metric, min_chunk_size=50_000
    )
    return extract_stable_clusters(*edges, sizes, min_size, inverse_indices)


def _convert_to_lambdas(rdists: FloatArray, metric: Metric, start: int, stop: int) -> None:
    with np.errstate(divide="ignore"):
        rdists[start:stop] = 1 / metric.from_reduced_distance(rdists[start:stop])
