"""The k-d tree that the k-distance curves of one set of points share."""

from functools import cached_property

import numpy as np

from geodense._numba.kdtree.node_sums import compute_squared_diagonals
from geodense._numba.kdtree.nodes import RecordArray
from geodense._numba.kdtree.weighted_knn import find_core_rdists
from geodense._numba.parallel import parallel_take
from geodense._numba.sorting import parallel_sort
from geodense.cluster.grouping import build_grouped_tree
from geodense.inputs.point_set import PointSet
from geodense.typing import FloatArray, IntArray

#: The number of leaves in a sample, each of about ten unique points.
_SAMPLE_LEAF_COUNT = 5000


class NeighborIndex:
    """The tree of one or more `points`, with the fields of `GroupedTree`."""

    def __init__(self, points: PointSet) -> None:
        self.points = points
        self.tree, self.inverse_indices, _, self.weights = build_grouped_tree(points)
        self._sampled_core_rdists: dict[float, FloatArray] = {}

    @cached_property
    def unique_groups(self) -> IntArray:
        """The group of each unique point, numbered consecutively."""
        return np.arange(self.tree.root_count).repeat(self._roots["stop"] - self._roots["start"])

    @cached_property
    def group_sizes(self) -> IntArray:
        """The number of points in each group."""
        return np.add.reduceat(self.tree.counts, self._roots["start"], dtype=np.int32)

    @property
    def max_group_weight(self) -> float:
        """The total weight of the largest group."""
        if self.weights is None:
            return float(self.group_sizes.max())
        return float(np.bincount(self.unique_groups, self.weights).max())

    def compute_point_areas(self) -> FloatArray:
        """Return a rough inverse density at each point: its leaf's squared diagonal per point."""
        leaves = self.tree.nodes[self.tree.leaves]
        sizes = np.add.reduceat(self.tree.counts, leaves["start"])
        areas = (compute_squared_diagonals(leaves) / sizes).repeat(leaves["stop"] - leaves["start"])
        return parallel_take(areas, self.inverse_indices)

    def sort_by_point(self, unique_values: FloatArray) -> FloatArray:
        """Return the non-negative value of each point's unique point, ascending."""
        values = parallel_take(unique_values, self.inverse_indices)
        parallel_sort(values.view(np.int64))  # non-negative floats sort as their bits do
        return values

    def sample_core_rdists(self, min_weight: float) -> tuple[IntArray, FloatArray]:
        """Return a systematic sample of the unique points, and their exact core rdists."""
        leaves, indices = self._sample
        if min_weight not in self._sampled_core_rdists:
            rdists = find_core_rdists(self.tree._replace(leaves=leaves), self.weights, min_weight)
            self._sampled_core_rdists[min_weight] = rdists[indices]
        return indices, self._sampled_core_rdists[min_weight]

    @property
    def _roots(self) -> RecordArray:
        return self.tree.nodes[: self.tree.root_count]

    @cached_property
    def _sample(self) -> tuple[IntArray, IntArray]:
        """The sampled leaves, and their unique points."""
        leaves, nodes = self.tree.leaves, self.tree.nodes
        is_selected = np.arange(len(leaves)) % max(len(leaves) // _SAMPLE_LEAF_COUNT, 1) == 0
        sizes = nodes["stop"][leaves] - nodes["start"][leaves]
        return leaves[is_selected], np.flatnonzero(is_selected.repeat(sizes))
