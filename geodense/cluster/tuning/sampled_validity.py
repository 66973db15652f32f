"""An estimate of DBCV from a sample of the clusters, for large inputs."""

import numpy as np
from numpy.typing import NDArray

from geodense._numba.kdtree.queries import query_nearest
from geodense.cluster.base import NOISE
from geodense.cluster.tuning.validity import compute_cluster_validities
from geodense.inputs.point_set import PointSet
from geodense.typing import BoolArray, FloatArray, IntArray
lazy from geodense._numba.kdtree.tree import build_tree

#: The size to which a larger cluster is thinned, and the expected number of sampled points in the
#: scored clusters; first for every setting, and then for the leading ones.
_COARSE_CLUSTER_SIZE, _COARSE_POINT_COUNT = 200, 5000
_REFINED_CLUSTER_SIZE, _REFINED_POINT_COUNT = 1000, 60_000
#: The fraction of a refined cluster's sample that is uniform, which bounds the multiplicities.
_UNIFORM_FRACTION = 0.25
#: The number of nearest clusters, itself included, that a scored cluster is separated from.
_NEIGHBOR_CLUSTER_COUNT = 7


def estimate_validity(
    points: PointSet, labels: IntArray, sizes: IntArray, random_values: NDArray[np.float32]
) -> float:
    """Estimate the DBCV of `labels`, whose clusters have `sizes`, within the groups of `points`.

    `random_values` has one uniform value per point; reusing them makes estimates comparable.
    """
    rates = np.minimum(_COARSE_CLUSTER_SIZE / sizes, 1) * (sizes > 1)
    point_rates = np.append(rates, 0).astype(np.float32)[labels]  # noise is last
    members = np.flatnonzero(random_values < point_rates)
    return _score_sample(points, labels, sizes, members, None, _COARSE_POINT_COUNT)


def refine_validity(
    points: PointSet, labels: IntArray, random_values: NDArray[np.float32], areas: FloatArray
) -> float:
    """Estimate the DBCV of `labels` from a larger sample, weighted by the points' `areas`.

    A cluster's sparsest points determine both its sparseness and its separation. A uniform sample
    misses most of them, and overestimates the validity of large clusters.
    """
    bins = np.subtract(labels, NOISE, dtype=np.intp)
    sizes, total_areas = np.bincount(bins), np.bincount(bins, areas)
    is_thinned = (sizes > _REFINED_CLUSTER_SIZE) & (total_areas > 0)
    base_rates, area_rates = (sizes > 1).astype(float), np.zeros(len(sizes))
    base_rates[is_thinned] = _REFINED_CLUSTER_SIZE * _UNIFORM_FRACTION / sizes[is_thinned]
    area_rates[is_thinned] = (
        _REFINED_CLUSTER_SIZE * (1 - _UNIFORM_FRACTION) / total_areas[is_thinned]
    )
    base_rates[0] = area_rates[0] = 0  # noise
    rates = base_rates.take(bins) + area_rates.take(bins) * areas
    members = np.flatnonzero(random_values < rates)
    multiplicities = np.rint(1 / np.minimum(rates[members], 1)).astype(np.int64)
    return _score_sample(points, labels, sizes[1:], members, multiplicities, _REFINED_POINT_COUNT)


def _score_sample(
    points: PointSet,
    labels: IntArray,
    sizes: IntArray,
    members: IntArray,
    multiplicities: IntArray | None,
    point_count: int,
) -> float:
    """Estimate DBCV from clusters that hold about `point_count` of the sampled `members`."""
    if np.count_nonzero(sizes > 1) < 2:
        return 0.0
    member_labels = labels[members]
    representatives = np.zeros(len(sizes), np.intp)
    representatives[member_labels] = members

    costs = np.bincount(member_labels, minlength=len(sizes))
    probabilities = _compute_inclusion_probabilities(sizes, costs, point_count)
    is_scored = np.diff(np.floor(probabilities.cumsum() + 0.5), prepend=0) > 0
    is_included = is_scored | _find_neighbor_clusters(points, representatives, is_scored, sizes > 1)
    is_selected = is_included[member_labels]
    sample = members[is_selected]
    if multiplicities is not None:
        multiplicities = multiplicities[is_selected]
    validities = compute_cluster_validities(
        points, sample, labels[sample], len(sizes), multiplicities
    )
    weights = sizes[is_scored] / probabilities[is_scored]
    mean_validity = np.average(validities[is_scored], weights=weights)
    return float(mean_validity * sizes[sizes > 1].sum() / len(points))


def _compute_inclusion_probabilities(
    sizes: IntArray, costs: IntArray, total_cost: int
) -> FloatArray:
    """Return probabilities that minimize the variance for an expected cost (Neyman allocation)."""
    priorities = np.divide(sizes, np.sqrt(costs), out=np.zeros(len(sizes)), where=costs > 0)
    return np.minimum(priorities * (total_cost / (priorities @ costs)), 1)


def _find_neighbor_clusters(
    points: PointSet, representatives: IntArray, is_scored: BoolArray, is_candidate: BoolArray
) -> BoolArray:
    """Return the candidates whose representative points are nearest to those of scored clusters."""
    candidates = np.flatnonzero(is_candidate)
    coordinates = points.metric.to_cartesian(points.xy[representatives[candidates]])
    tree, inverse_indices = build_tree(coordinates)
    k = min(_NEIGHBOR_CLUSTER_COUNT, len(tree.counts))
    nearest = query_nearest(tree, coordinates.compress(is_scored[candidates], axis=1), k).indices
    is_neighbor = np.zeros(len(is_scored), bool)
    is_neighbor[candidates] = np.isin(inverse_indices, nearest)
    return is_neighbor
