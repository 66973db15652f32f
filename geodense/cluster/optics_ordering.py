"""The cluster ordering of a point set, computed by connected component where `max_eps` is finite.

The ordering is a sequence of *runs*. Each starts at the lowest unprocessed point, with an infinite
reachability, and stays in one component of the `max_eps` neighbor graph. So the components can be
ordered in parallel, and their runs merged by their first points.
"""

from dataclasses import replace

import numpy as np

from geodense._numba.dbscan.sweeps import cluster_grid
from geodense._numba.kdtree.knn import find_kth_neighbor_rdist
from geodense._numba.optics.ordering import ClusterOrdering, compute_ordering
from geodense._numba.sorting import argsort_by_keys
from geodense.cluster.grid_index import build_grid_index, compute_min_eps, to_rdist
from geodense.cluster.grouping import build_grouped_tree, renumber_groups
from geodense.inputs.point_set import PointSet
from geodense.typing import FloatArray, IntArray


def order_points(
    points: PointSet, min_samples: int, max_eps: float | None
) -> tuple[ClusterOrdering, FloatArray]:
    """Return the ordering, and the core rdist at each of its positions."""
    if max_eps is None or not len(points):
        return _order_groups(points, min_samples, np.inf)
    components = _find_components(points, max_eps)
    is_large = (np.bincount(components) >= min_samples)[components]  # else it has no core point
    subset = replace(points, groups=components).select_points(is_large)
    ordering, core_rdists = _order_groups(subset, min_samples, to_rdist(points.metric, max_eps))
    ordering = ordering._replace(points=np.flatnonzero(is_large)[ordering.points])
    return _merge_runs(points, ordering, core_rdists)


def _merge_runs(
    points: PointSet, ordering: ClusterOrdering, core_rdists: FloatArray
) -> tuple[ClusterOrdering, FloatArray]:
    """Sort the runs of `ordering` by group and first point. Each point not in it is a run too."""
    point_count = len(points)
    start_points, group_offsets = np.arange(point_count), np.array([0, point_count])
    if points.groups is not None:
        start_points = argsort_by_keys(points.groups).astype(np.intp)
        group_offsets = np.append(0, np.bincount(renumber_groups(points.groups)).cumsum())
    run_starts = np.flatnonzero(np.isinf(ordering.reachability_rdists))
    run_lengths = np.diff(run_starts, append=len(ordering.points))
    first_points = ordering.points[run_starts]
    point_run_lengths, start_positions = np.ones((2, point_count), np.intp)
    point_run_lengths[ordering.points], point_run_lengths[first_points] = 0, run_lengths
    lengths = point_run_lengths[start_points]
    start_positions[start_points] = lengths.cumsum() - lengths

    shifts = (start_positions[first_points] - run_starts).repeat(run_lengths)
    positions = np.arange(len(shifts)) + shifts
    merged_points, predecessors = start_points.repeat(lengths), np.full(point_count, -1, np.int32)
    rdists, merged_core_rdists = np.full((2, point_count), np.inf)
    merged_points[positions] = ordering.points
    predecessors[positions] = ordering.predecessors + shifts * (ordering.predecessors >= 0)
    rdists[positions], merged_core_rdists[positions] = ordering.reachability_rdists, core_rdists
    return ClusterOrdering(merged_points, rdists, predecessors, group_offsets), merged_core_rdists


def _find_components(points: PointSet, max_eps: float) -> IntArray:
    """Label the points such that neighbors of one group within `max_eps` have the same label."""
    min_eps = compute_min_eps(points)
    return cluster_grid(build_grid_index(points, max(max_eps, min_eps)), 1, "noise")[0]


def _order_groups(
    points: PointSet, min_samples: int, max_rdist: float
) -> tuple[ClusterOrdering, FloatArray]:
    if not len(points):
        no_indices, no_rdists = np.empty(0, np.int32), np.empty(0)
        return ClusterOrdering(no_indices, no_rdists, no_indices, np.zeros(1, int)), no_rdists
    tree, inverse_indices, groups, _ = build_grouped_tree(points)
    core_rdists = find_kth_neighbor_rdist(tree, min(min_samples, len(points) + 1), max_rdist)
    ordering = compute_ordering(tree, inverse_indices, groups, core_rdists, max_rdist)
    return ordering, core_rdists[inverse_indices[ordering.points]]
