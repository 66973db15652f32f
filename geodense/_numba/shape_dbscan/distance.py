"""Reduced distances between segments, in Cartesian coordinates.

On the sphere a segment is a chord, which the caller keeps short enough to stand for its arc.
"""

import numpy as np

from geodense._numba.jit import jit_helper, jit_inline
from geodense.typing import FloatArray

type Vector3 = tuple[float, float, float]


@jit_inline
def get_vector(array: FloatArray, row: int, column: int = 0) -> Vector3:
    index = np.uint64(row)
    return array[index, column], array[index, column + 1], array[index, column + 2]


@jit_inline
def compute_box_rdist(
    low: Vector3, high: Vector3, other_low: Vector3, other_high: Vector3
) -> float:
    """Return the rdist between two axis-aligned boxes."""
    dx = max(low[0] - other_high[0], other_low[0] - high[0], 0.0)
    dy = max(low[1] - other_high[1], other_low[1] - high[1], 0.0)
    dz = max(low[2] - other_high[2], other_low[2] - high[2], 0.0)
    return (dx * dx + dy * dy) + dz * dz


@jit_inline
def compute_minimum(a: Vector3, b: Vector3) -> Vector3:
    return min(a[0], b[0]), min(a[1], b[1]), min(a[2], b[2])


@jit_inline
def compute_maximum(a: Vector3, b: Vector3) -> Vector3:
    return max(a[0], b[0]), max(a[1], b[1]), max(a[2], b[2])


@jit_helper
def compute_polyline_rdist(
    vertices: FloatArray,
    polyline: tuple[int, int],
    other_polyline: tuple[int, int],
    is_spherical: bool,
    max_rdist: float,
    sufficient_rdist: float,
) -> float:
    """Return the rdist between two polylines, each given by its first and last vertex index.

    A result above `max_rdist` is not exact, and the search stops at one within `sufficient_rdist`.
    """
    (first, last), (other_first, other_last) = polyline, other_polyline
    rdist = np.inf
    for i in range(first, max(last, first + 1)):
        a, b = get_vector(vertices, i), get_vector(vertices, min(i + 1, last))
        low, high = compute_minimum(a, b), compute_maximum(a, b)
        for j in range(other_first, max(other_last, other_first + 1)):
            c, d = get_vector(vertices, j), get_vector(vertices, min(j + 1, other_last))
            # This also keeps rounding from making distant collinear segments cross.
            box_rdist = compute_box_rdist(low, high, compute_minimum(c, d), compute_maximum(c, d))
            if box_rdist > min(max_rdist, rdist):
                continue
            normal = a if is_spherical else (0.0, 0.0, 1.0)
            if _are_separated(a, b, c, d, normal) and _are_separated(c, d, a, b, normal):
                return 0.0
            rdist = min(rdist, _compute_point_rdist(a, c, d), _compute_point_rdist(b, c, d))
            rdist = min(rdist, _compute_point_rdist(c, a, b), _compute_point_rdist(d, a, b))
            if rdist <= sufficient_rdist:
                return rdist
    return rdist


@jit_inline
def _subtract_vectors(a: Vector3, b: Vector3) -> Vector3:
    return a[0] - b[0], a[1] - b[1], a[2] - b[2]


@jit_inline
def _compute_dot(a: Vector3, b: Vector3) -> float:
    return (a[0] * b[0] + a[1] * b[1]) + a[2] * b[2]


@jit_inline
def _compute_cross(a: Vector3, b: Vector3) -> Vector3:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@jit_inline
def _are_separated(a: Vector3, b: Vector3, c: Vector3, d: Vector3, normal: Vector3) -> bool:
    """Return whether `c` and `d` are strictly on opposite sides of the line through `a`, `b`."""
    left = _compute_cross(normal, _subtract_vectors(b, a))
    c_side = _compute_dot(left, _subtract_vectors(c, a))
    d_side = _compute_dot(left, _subtract_vectors(d, a))
    return min(c_side, d_side) < 0 < max(c_side, d_side)


@jit_inline
def _compute_point_rdist(point: Vector3, start: Vector3, end: Vector3) -> float:
    """Return the rdist from `point` to a segment. It is exact for a lattice's integer distances."""
    direction, offset = _subtract_vectors(end, start), _subtract_vectors(point, start)
    projection, squared_length = _compute_dot(direction, offset), _compute_dot(direction, direction)
    if projection <= 0:
        return _compute_dot(offset, offset)
    if projection >= squared_length:
        offset = _subtract_vectors(point, end)
        return _compute_dot(offset, offset)
    cross = _compute_cross(direction, offset)
    return _compute_dot(cross, cross) / squared_length
