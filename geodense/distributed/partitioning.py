"""Partition space into tiles with equal point counts, by k-d tree splits of a sample.

Splits use Cartesian coordinates, so the antimeridian and the poles need no special case. Ties on
a coordinate are broken by row index, so even duplicate points are divided among tiles.
"""

from typing import Any, NamedTuple

import numpy as np

from geodense._numba.partitioning import SplitTree, find_tiles
from geodense.typing import BoolArray, FloatArray, IntArray


class Box(NamedTuple):
    """Axis-aligned boxes in Cartesian coordinates. Both corners have shape (dimensions, boxes)."""

    lower: FloatArray
    upper: FloatArray

    @classmethod
    def from_points(cls, coordinates: FloatArray) -> Box:
        """Return the bounding box of `coordinates`, which have shape (dimensions, points)."""
        return cls(coordinates.min(axis=1, keepdims=True), coordinates.max(axis=1, keepdims=True))

    def compute_distances(self, other: Box) -> FloatArray:
        """Return the minimum distance to each box in `other`. A point is a box of size zero."""
        separations = self.lower - other.upper
        np.maximum(separations, other.lower - self.upper, out=separations).clip(0, out=separations)
        return np.sqrt(np.einsum("ij,ij->j", separations, separations))

    def is_near_boundary(self, coordinates: FloatArray, distance: float) -> BoolArray:
        """Test which of the points inside the box are within `distance` of one of its faces."""
        return np.logical_or.reduce(
            (coordinates <= self.lower + distance) | (coordinates >= self.upper - distance)
        )


class Tiling(NamedTuple):
    splits: SplitTree
    #: The region of each tile; infinite on the sides that no split bounds.
    tile_bounds: list[Box]

    def find_tile_indices(self, coordinates: FloatArray, rows: IntArray) -> IntArray:
        tile_indices = np.empty(len(rows), np.int64)
        find_tiles(self.splits, coordinates, rows, tile_indices)
        return tile_indices


def plan_tiles(coordinates: FloatArray, rows: IntArray, max_tiles: int) -> Tiling:
    """Return up to `max_tiles` tiles that divide the sample `coordinates` evenly."""
    splits: list[list[Any]] = []  # axis, value, row, left child, right child
    tile_bounds: list[Box] = []

    def build_subtree(indices: IntArray, tile_count: int, bounds: Box) -> int:
        """Return the index of the subtree's root split or, for a leaf, `~tile_index`."""
        if tile_count <= 1:
            tile_bounds.append(bounds)
            return ~(len(tile_bounds) - 1)
        axis = _select_split_axis(coordinates[:, indices])
        indices = indices[np.lexsort((rows[indices], coordinates[axis, indices]))]
        left_count = tile_count // 2
        left, right = np.split(indices, [len(indices) * left_count // tile_count])
        node, value = len(splits), coordinates[axis, right[0]]
        splits.append([axis, value, rows[right[0]]])
        lower, upper = bounds.lower.copy(), bounds.upper.copy()
        lower[axis] = upper[axis] = value
        splits[node].append(build_subtree(left, left_count, Box(bounds.lower, upper)))
        splits[node].append(build_subtree(right, tile_count - left_count, Box(lower, bounds.upper)))
        return node

    infinity = np.full((len(coordinates), 1), np.inf)
    build_subtree(np.arange(len(rows)), min(max_tiles, len(rows)), Box(-infinity, infinity))
    axes, values, split_rows, *children = np.reshape(splits, (-1, 5)).T.astype(float, order="C")
    tree = SplitTree(
        axes.astype(np.int64),
        values,
        split_rows.astype(np.int64),
        np.column_stack(children).astype(np.int64),
    )
    return Tiling(tree, tile_bounds)


def _select_split_axis(coordinates: FloatArray) -> int:
    """Return the axis with the largest interdecile range; the full range breaks ties."""
    minimum, p10, p90, maximum = np.quantile(coordinates, [0, 0.1, 0.9, 1], axis=1)
    return int(np.lexsort((maximum - minimum, p90 - p10))[-1])
