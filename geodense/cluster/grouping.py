"""What the methods on the k-d tree share for `by` and `weights`."""

from typing import NamedTuple

import numpy as np
lazy import geopandas

from geodense.cluster.result import Clustering
from geodense.inputs.point_set import PointSet
from geodense.typing import FloatArray, HullType, IntArray
lazy from geodense._numba.kdtree.tree import KDTree, build_tree, sum_by_unique_point

#: An alias, because `NamedTuple` evaluates annotations, which would import the tree's kernels.
type _Tree = KDTree


class GroupedTree(NamedTuple):
    """A k-d tree with one root per non-empty group."""

    tree: _Tree
    #: The unique point of each point.
    inverse_indices: IntArray
    #: The root of each point, if there are groups.
    groups: IntArray | None
    #: The total weight at each unique point, if there are weights.
    weights: FloatArray | None


def build_grouped_tree(points: PointSet) -> GroupedTree:
    """Index one or more points, with their groups and weights."""
    groups = None if points.groups is None else renumber_groups(points.groups)
    tree, inverse_indices = build_tree(points.metric.to_cartesian(points.xy), groups)
    weights = (
        None
        if points.weights is None
        else sum_by_unique_point(tree, inverse_indices, points.weights)
    )
    return GroupedTree(tree, inverse_indices, groups, weights)


def renumber_groups(groups: IntArray) -> IntArray:
    """Number the groups that have a point consecutively from 0, in their existing order."""
    return (np.cumsum(np.bincount(groups) > 0) - 1)[groups]


class GroupedClustering(Clustering):
    """A `Clustering` whose table of clusters names the group of each."""

    def clusters(self, *, hull: HullType = "convex", ratio: float = 0.3) -> geopandas.GeoDataFrame:
        """Return one row per cluster.

        Args:
            hull: The type of each cluster's outline.
            ratio: For a concave hull, from 0 (tightest) to 1 (convex).

        Returns:
            The columns of `Clustering.clusters`; with `by`, also `group`.

        Raises:
            InputError: `hull` or `ratio` is invalid.

        Examples:
            >>> import geodense as gd
            >>> gd.denclue([[0, 0], [0, 0]], 1, 0.5, by=["a", "b"]).clusters()["group"].tolist()
            ['a', 'b']
        """
        table, points = super().clusters(hull=hull, ratio=ratio), self.point_set
        if points.groups is not None and points.group_names is not None:
            groups = points.to_rows(points.groups, -1)[table["rep_row"].to_numpy()]
            index = table.columns.get_loc("start" if "start" in table else "geometry")
            table.insert(index, "group", points.group_names[groups])
        return table
