"""Neighborhood queries on a worker's points, which call the in-memory DBSCAN kernels."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from geodense._numba.dbscan.grid import Grid
from geodense._numba.dbscan.sweeps import assign_border_labels, cluster_grid
from geodense.cluster.grid_index import build_grid_index
from geodense.cluster.parameters import DbscanParameters
from geodense.distributed.partitioning import Box
from geodense.distributed.records import select_position_fields, to_point_set
from geodense.distributed.storage import Records
from geodense.geometry.metrics import Metric
from geodense.typing import BoolArray, FloatArray, IntArray


@dataclass(frozen=True)
class NeighborQueries:
    """Queries within `eps`, and within a group and `time_eps` if the records have those fields."""

    metric: Metric
    parameters: DbscanParameters

    @property
    def search_radius(self) -> float:
        """An upper bound on the Cartesian distance of two neighbors, with a rounding margin."""
        return 1.001 * self.parameters.eps / self.metric.scale

    def compute_box(self, xy: FloatArray) -> Box:
        return Box.from_points(self.metric.to_cartesian(xy))

    def is_near_box(self, xy: FloatArray, box: Box) -> BoolArray:
        """Test which points are within `search_radius` of `box`."""
        coordinates = self.metric.to_cartesian(xy)
        return box.compute_distances(Box(coordinates, coordinates)) <= self.search_radius

    def has_neighbor(self, points: Records, others: Records) -> BoolArray:
        """Test which of `points` have a neighbor in `others`."""
        if not len(others):
            return np.zeros(len(points), bool)
        mask = self.is_near_box(points["xy"], self.compute_box(others["xy"]))
        if mask.any():
            # Treat `others` as the core points of cluster 0: its border points are the result.
            labels = np.repeat([0, -1], [len(others), int(mask.sum())])
            grid = self._build_position_grid([others, points[mask]])
            mask[mask] = assign_border_labels(grid, labels, "first")[len(others) :] == 0
        return mask

    def find_core_mask(self, points: Records) -> BoolArray:
        """Test which points are core, counting only their neighbors in `points`."""
        return cluster_grid(self._build_grid(points), self.parameters.min_samples, "noise")[1]

    def label_components(self, *parts: Records) -> IntArray:
        """Label the connected components of the joined `parts`, in order of first occurrence."""
        if not any(map(len, parts)):
            return np.empty(0, np.int64)
        return cluster_grid(self._build_position_grid(parts), 1, "noise")[0]

    def assign_border_labels(self, parts: Sequence[Records], core_labels: IntArray) -> IntArray:
        """Return `core_labels`, in which non-core points are −1, with the border points labeled."""
        grid = self._build_position_grid(parts)
        return assign_border_labels(grid, core_labels, self.parameters.border)

    def _build_position_grid(self, parts: Sequence[Records]) -> Grid:
        """Index the joined `parts`, without their weights."""
        positions = [select_position_fields(part) for part in parts]
        return self._build_grid(positions[0] if len(parts) == 1 else np.concatenate(positions))

    def _build_grid(self, records: Records) -> Grid:
        points = to_point_set(records, self.metric)
        return build_grid_index(points, self.parameters.eps, self.parameters.time_eps_seconds)
