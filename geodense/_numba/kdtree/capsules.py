"""A bounding capsule for each node of a k-d tree: all points within a radius of a line segment.

For points along a diagonal line or a curve, the distance to a node's box is too low by about the
node's length, so a distant query cannot prune √n nodes. A capsule's error is only its radius.
"""

import math
from typing import Any

import numpy as np

from geodense._numba.jit import jit_inline, jit_kernel
from geodense._numba.kdtree.node_sums import parallel_for_nodes
from geodense._numba.kdtree.nodes import Record, RecordArray
from geodense._numba.kdtree.traversal import Point, PointBatch
from geodense._numba.kdtree.tree import KDTree
from geodense._numba.simd import square_root
from geodense._numba.simd_wide import Vector

#: The segment is (x, y, z) ± (dx, dy, dz).
CAPSULE_DTYPE = np.dtype([(name, float) for name in ("x", "y", "z", "dx", "dy", "dz", "radius")])
#: Margins above the rounding error of a distance, and above a distance whose square underflows.
_RELATIVE_MARGIN, _ABSOLUTE_MARGIN = 1e-14, 1e-150


def compute_capsules(tree: KDTree) -> RecordArray:
    """Return the capsule of each node."""
    capsules = np.empty(len(tree.nodes), CAPSULE_DTYPE)
    parallel_for_nodes(_fit_capsules, tree, capsules)
    return capsules


@jit_inline
def capsule_to_capsule_min_rdist(capsule: Record, other: Record) -> float:
    """Return a lower bound on the rdist: the gap along the axis through the two centers."""
    x, y, z = capsule.x - other.x, capsule.y - other.y, capsule.z - other.z
    length = math.sqrt(x * x + y * y + z * z) + _ABSOLUTE_MARGIN
    extent = abs(x * capsule.dx + y * capsule.dy + z * capsule.dz)
    extent += abs(x * other.dx + y * other.dy + z * other.dz)
    gap = length * (1 - _RELATIVE_MARGIN) - extent / length - capsule.radius - other.radius
    return max(gap, 0.0) ** 2


@jit_inline
def batch_to_capsule_min_rdist(capsule: Record, batch: PointBatch) -> Vector:
    """Return a lower bound on the rdist from each lane: the gap along the axis to the center."""
    x, y, z = batch[0] - capsule.x, batch[1] - capsule.y, batch[2] - capsule.z
    return _compute_squared_gap(capsule, x, y, z, square_root(x * x + y * y + z * z))


@jit_inline
def point_to_capsule_min_rdist(capsule: Record, point: Point) -> float:
    """Return the bound of `batch_to_capsule_min_rdist` for one point."""
    x, y, z = point[0] - capsule.x, point[1] - capsule.y, point[2] - capsule.z
    return float(_compute_squared_gap(capsule, x, y, z, math.sqrt(x * x + y * y + z * z)))


@jit_inline
def _compute_squared_gap(capsule: Record, x: Any, y: Any, z: Any, norm: Any) -> Any:
    """Return the bound for a scalar or vector offset from the center, whose length is `norm`."""
    length = norm + _ABSOLUTE_MARGIN
    extent = (x * capsule.dx + y * capsule.dy + z * capsule.dz) / length
    gap = max(length * (1 - _RELATIVE_MARGIN) - max(extent, extent * -1.0) - capsule.radius, 0.0)
    return gap * gap


@jit_kernel
def _fit_capsules(tree: KDTree, capsules: RecordArray, start: int, stop: int) -> None:
    """Fit each capsule around the spheres of `_get_sphere`, between two distant ones."""
    for node_index in range(stop - 1, start - 1, -1):
        node, capsule = tree.nodes[node_index], capsules[node_index]
        sphere_count = 4 if node.child else node.stop - node.start
        first = last = node.x0, node.y0, node.z0
        for _ in range(2):  # the farthest from a corner, and then the farthest from that
            first, max_rdist = last, -1.0
            for i in range(sphere_count):
                x, y, z, _radius = _get_sphere(tree, capsules, node, i, first)
                if x * x + y * y + z * z > max_rdist:
                    max_rdist = x * x + y * y + z * z
                    last = first[0] + x, first[1] + y, first[2] + z
        dx, dy, dz = (last[0] - first[0]) / 2, (last[1] - first[1]) / 2, (last[2] - first[2]) / 2
        capsule.x, capsule.y, capsule.z = center = first[0] + dx, first[1] + dy, first[2] + dz
        squared_length, radius = dx * dx + dy * dy + dz * dz + _ABSOLUTE_MARGIN**2, 0.0
        for i in range(sphere_count):
            x, y, z, sphere_radius = _get_sphere(tree, capsules, node, i, center)
            position = min(max((x * dx + y * dy + z * dz) / squared_length, -1.0), 1.0)
            x, y, z = x - position * dx, y - position * dy, z - position * dz
            radius = max(radius, math.sqrt(x * x + y * y + z * z) + sphere_radius)
        margin = _RELATIVE_MARGIN * (radius + math.sqrt(squared_length)) + 2 * _ABSOLUTE_MARGIN
        capsule.dx, capsule.dy, capsule.dz, capsule.radius = dx, dy, dz, radius + margin


@jit_inline
def _get_sphere(
    tree: KDTree, capsules: RecordArray, node: Record, index: int, origin: Point
) -> Any:
    """Return x, y, z from `origin` and the radius of a leaf's point, or of an end of a child."""
    x, y, z = origin
    if not node.child:
        point = np.uint64(node.start + index)
        return tree.x[point] - x, tree.y[point] - y, tree.z[point] - z, 0.0
    child, sign = capsules[np.uint64(node.child + (index >> 1))], 2.0 * (index & 1) - 1
    x, y, z = child.x - x, child.y - y, child.z - z
    return x + sign * child.dx, y + sign * child.dy, z + sign * child.dz, child.radius
