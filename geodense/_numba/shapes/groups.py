"""Means and extreme members of points that are stored contiguously by group."""

import math
from typing import NamedTuple

import numpy as np

from geodense._numba.jit import jit_inline, jit_kernel, jit_summing_kernel
from geodense.typing import FloatArray, IntArray

#: Indices into the first axis of an east-north-up basis, of shape (direction, xyz, group).
EAST, NORTH, UP = range(3)


class GroupMembers(NamedTuple):
    """Points sorted by group: group k is the index range from `starts[k]` to `starts[k + 1]`."""

    starts: IntArray
    #: Cartesian coordinates: shape (2, n) on the plane, or (3, n) for unit vectors.
    coordinates: FloatArray
    #: Empty if the points are unweighted.
    weights: FloatArray


@jit_kernel
def count_labels(labels: IntArray, counts: IntArray) -> None:
    """Add to `counts` the number of points with each label of 0 or more."""
    for label in labels:
        if label >= 0:
            counts[np.uint64(label)] += 1


@jit_kernel
def gather_by_label(
    labels: IntArray, xy: FloatArray, cursors: IntArray, order: IntArray, sorted_xy: FloatArray
) -> None:
    """Counting sort: copy each point with a label of 0 or more to its group in `sorted_xy`.

    `cursors` holds the next output index of each label. `order` receives the input indices.
    """
    for i in range(len(labels)):
        if labels[i] >= 0:
            group = np.uint64(labels[i])
            destination = np.uint64(cursors[group])
            cursors[group] += 1
            order[destination] = i
            sorted_xy[destination, 0], sorted_xy[destination, 1] = xy[i, 0], xy[i, 1]


@jit_inline
def get_member_range(starts: IntArray, group: int) -> range:
    """Return the indices of the members of `group`."""
    return range(np.uint64(starts[group]), np.uint64(starts[group + 1]))


@jit_summing_kernel
def compute_group_means(members: GroupMembers, means: FloatArray, start: int, stop: int) -> None:
    """Write the weighted mean of each group's Cartesian coordinates to `means[:, group]`."""
    starts, coordinates, weights = members
    for group in range(start, stop):
        for axis in range(len(coordinates)):
            # Summing offsets from the first member makes the mean of duplicate points exact.
            origin = coordinates[axis, starts[group]]
            moment = total_weight = 0.0
            for i in get_member_range(starts, group):
                weight = weights[i] if len(weights) else 1.0
                moment += weight * (coordinates[axis, i] - origin)
                total_weight += weight
            means[axis, group] = origin + moment / total_weight


@jit_kernel
def find_extremes(
    members: GroupMembers,
    centers: FloatArray,
    nearest_indices: IntArray,
    farthest_indices: IntArray,
    start: int,
    stop: int,
) -> None:
    """Find each group's members nearest to and farthest from its center; the first wins a tie."""
    starts, coordinates, _ = members
    for group in range(start, stop):
        x, y, z = centers[0, group], centers[1, group], centers[-1, group]
        min_rdist, max_rdist = math.inf, -1.0
        for i in get_member_range(starts, group):
            rdist = (coordinates[0, i] - x) ** 2 + (coordinates[1, i] - y) ** 2
            if len(coordinates) == 3:
                rdist += (coordinates[2, i] - z) ** 2
            if rdist < min_rdist:
                min_rdist, nearest_indices[group] = rdist, i
            if rdist > max_rdist:
                max_rdist, farthest_indices[group] = rdist, i


@jit_inline
def get_enu_component(
    enu_basis: FloatArray, direction: int, group: int, x: float, y: float, z: float
) -> float:
    """Return the `EAST`, `NORTH` or `UP` component of a vector, in the basis of `group`."""
    unit_vectors = enu_basis[direction]
    return unit_vectors[0, group] * x + unit_vectors[1, group] * y + unit_vectors[2, group] * z
