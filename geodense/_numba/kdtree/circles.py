"""An empty circle for each curved node of a k-d tree: no point of the node is inside it.

From near the center of a ring, all of its points are almost equidistant, and the sagitta of an arc
exceeds the differences, so capsules prune nothing. The error of a circle's bound is proportional to
the distance from the query to the center.
"""

import math

import numpy as np

from geodense._numba.jit import jit_inline, jit_kernel
from geodense._numba.kdtree.node_sums import parallel_for_nodes
from geodense._numba.kdtree.nodes import Record, RecordArray
from geodense._numba.kdtree.traversal import Point
from geodense._numba.kdtree.tree import KDTree

#: `rdist` is the minimum from the center to the node's points, or 0 if the node has no circle.
CIRCLE_DTYPE = np.dtype([(name, float) for name in ("x", "y", "z", "rdist")])
#: A node is an arc if its capsule's radius is within this range of its half length.
_MIN_ASPECT_RATIO, _MAX_ASPECT_RATIO = 1e-7, 0.3
#: Above the relative rounding error of the bound.
_RELATIVE_MARGIN = 1e-14
#: Outside this range of rdists, the bound could underflow or overflow.
_MIN_RDIST, _MAX_RDIST = 1e-200, 1e200


def compute_circles(tree: KDTree, capsules: RecordArray) -> RecordArray:
    """Return the circle of each node."""
    circles = np.zeros(len(tree.nodes), CIRCLE_DTYPE)
    parallel_for_nodes(_fit_circles, tree, capsules, circles)
    return circles


@jit_inline
def point_to_arc_min_rdist(circle: Record, capsule: Record, point: Point) -> float:
    """Return a lower bound on the rdist to a node whose `circle.rdist` is positive.

    Relative to the center, |q − p|² = |q|² + |p|² − 2 q·p, and `capsule` bounds the last term.
    """
    x, y, z = point[0] - circle.x, point[1] - circle.y, point[2] - circle.z
    rdist = x * x + y * y + z * z
    product = x * (capsule.x - circle.x) + y * (capsule.y - circle.y) + z * (capsule.z - circle.z)
    product += abs(x * capsule.dx + y * capsule.dy + z * capsule.dz)
    product += math.sqrt(rdist) * capsule.radius
    return float((rdist + circle.rdist) * (1 - _RELATIVE_MARGIN) - 2 * product)


@jit_kernel
def _fit_circles(
    tree: KDTree, capsules: RecordArray, circles: RecordArray, start: int, stop: int
) -> None:
    """Center each circle on the one through the ends of the capsule and a point between them."""
    for node_index in range(start, stop):
        node, capsule, circle = tree.nodes[node_index], capsules[node_index], circles[node_index]
        dx, dy, dz = capsule.dx, capsule.dy, capsule.dz
        squared_length = dx * dx + dy * dy + dz * dz
        length = math.sqrt(squared_length)
        if not _MIN_ASPECT_RATIO * length < capsule.radius < _MAX_ASPECT_RATIO * length:
            continue
        nearest, min_rdist = _find_nearest_offset(tree, node, (capsule.x, capsule.y, capsule.z))
        position = (nearest[0] * dx + nearest[1] * dy + nearest[2] * dz) / squared_length
        x, y, z = nearest[0] - position * dx, nearest[1] - position * dy, nearest[2] - position * dz
        squared_height = x * x + y * y + z * z
        if squared_height <= _MIN_ASPECT_RATIO**2 * squared_length:
            continue
        factor = (min_rdist - squared_length) / (2 * squared_height)
        center = capsule.x + factor * x, capsule.y + factor * y, capsule.z + factor * z
        _, rdist = _find_nearest_offset(tree, node, center)
        if max(_MIN_RDIST, squared_length / 2) < rdist < _MAX_RDIST:
            circle.x, circle.y, circle.z = center
            circle.rdist = rdist


@jit_inline
def _find_nearest_offset(tree: KDTree, node: Record, origin: Point) -> tuple[Point, float]:
    """Return the offset from `origin` to the nearest point of `node`, and its rdist."""
    nearest, min_rdist = (0.0, 0.0, 0.0), np.inf
    for i in range(np.uint64(node.start), np.uint64(node.stop)):
        x, y, z = tree.x[i] - origin[0], tree.y[i] - origin[1], tree.z[i] - origin[2]
        if x * x + y * y + z * z < min_rdist:
            nearest, min_rdist = (x, y, z), x * x + y * y + z * z
    return nearest, min_rdist
