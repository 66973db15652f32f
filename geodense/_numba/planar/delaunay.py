"""Delaunay triangulation by randomized incremental insertion, in expected O(n log n) time.

Points are inserted in rounds of increasing size, each along a Z-order curve, so that both the walk
to a point and the number of edge flips are short for any layout (Amenta, Choi and Rote, 2003).
Orientation is exact, so the result is always a triangulation. An edge whose in-circle test is
within rounding error is not flipped.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from geodense._numba.jit import jit_helper, jit_inline, jit_kernel
from geodense._numba.planar.predicates import (
    compute_in_circle,
    compute_orientation,
    get_point,
)
from geodense._numba.planar.random_bits import hash_index
from geodense._numba.simd import count_trailing_zeros
from geodense.typing import FloatArray, IntArray

#: The vertex at infinity. It forms a *ghost* triangle with each edge of the convex hull.
GHOST = -1

_CURVE_BITS = 29


class Triangulation(NamedTuple):
    """Counterclockwise triangles as half-edges. Triangle t has the half-edges 3t to 3t + 2."""

    xy: FloatArray
    #: The factor that makes x and y equally long.
    x_scale: float
    #: For each half-edge, the point that it starts at, and the opposite half-edge.
    origins: NDArray[np.int32]
    twins: NDArray[np.int32]


def triangulate_points(xy: FloatArray, x_scale: float) -> tuple[Triangulation, IntArray]:
    """Return the triangulation of the reordered `xy`, and that order.

    Duplicates are skipped. Collinear points have no triangles.
    """
    keys = np.empty(len(xy), np.int64)
    magnitude = _compute_insertion_keys(xy, keys)
    order = np.argsort(keys)
    # Scaling by a power of 2 is exact, and keeps fourth powers from overflowing.
    scaled_xy = np.ldexp(xy.take(order, axis=0), -np.frexp(magnitude)[1])
    origins, twins = np.empty((2, 6 * len(xy)), np.int32)
    mesh = Triangulation(scaled_xy, x_scale, origins, twins)
    edge_count = _insert_points(mesh, np.empty(len(xy) + 3, np.int64))
    return mesh._replace(origins=origins[:edge_count]), order


@jit_inline
def get_next_edge(edge: int) -> int:
    return edge - 2 if np.uint32(edge) % np.uint32(3) == 2 else edge + 1


@jit_kernel
def _compute_insertion_keys(xy: FloatArray, keys: IntArray) -> float:
    """Fill `keys` with each point's round and curve position; return the largest |coordinate|."""
    west, south = east, north = get_point(xy, 0)
    for i in range(len(xy)):
        x, y = get_point(xy, i)
        west, south, east, north = min(west, x), min(south, y), max(east, x), max(north, y)
    scale = (2**_CURVE_BITS - 1) / max(east - west, north - south, 1e-290)
    for i in range(len(xy)):
        x, y = get_point(xy, i)
        position = (
            _spread_bits(int((x - west) * scale)) | _spread_bits(int((y - south) * scale)) << 1
        )
        # Each round has four times as many points as the one before.
        insertion_round = 15 - (count_trailing_zeros(hash_index(i) | 1 << 30) >> 1)
        keys[i] = insertion_round << 2 * _CURVE_BITS | position
    return max(-west, -south, east, north)


@jit_inline
def _spread_bits(value: int) -> int:
    """Move bit k of a 32-bit `value` to bit 2k."""
    value = (value | value << 16) & 0x0000FFFF0000FFFF
    value = (value | value << 8) & 0x00FF00FF00FF00FF
    value = (value | value << 4) & 0x0F0F0F0F0F0F0F0F
    value = (value | value << 2) & 0x3333333333333333
    return (value | value << 1) & 0x5555555555555555


@jit_kernel
def _insert_points(mesh: Triangulation, stack: IntArray) -> int:
    """Insert all points, and return the number of half-edges."""
    xy, count = mesh.xy, len(mesh.xy)
    second, orientation = 1, 0.0
    while second < count and get_point(xy, second) == get_point(xy, 0):
        second += 1
    third = second
    while orientation == 0:
        third += 1
        if third >= count:
            return 0
        orientation = compute_orientation(
            get_point(xy, 0), get_point(xy, second), get_point(xy, third)
        )
    # Start with the two ghost triangles of one edge.
    for edge, origin in enumerate((0, second, GHOST, second, 0, GHOST)):
        mesh.origins[edge], mesh.twins[edge] = origin, (3, 5, 4, 0, 2, 1)[edge]
    triangle, edge_count = 3 * (orientation < 0), 6
    for point in range(count):
        if point:
            triangle = _locate_point(mesh, point, triangle)
        else:
            point = third
        if not _is_vertex(mesh, point, triangle):
            _insert_point(mesh, point, triangle, edge_count, stack)
            edge_count += 6
    return edge_count


@jit_inline
def _locate_point(mesh: Triangulation, point: int, triangle: int) -> int:
    """Walk from `triangle` to the one that contains `point`. Both are given by their first edge."""
    xy, _, origins, twins = mesh
    step = point
    while True:
        step += 1
        # A random first edge prevents cycles where the triangulation is not exactly Delaunay.
        edge = triangle + ((hash_index(step) & 0xFFFF) * 3 >> 16)
        for _ in range(3):
            next_edge = get_next_edge(edge)
            a, b = origins[np.uint64(edge)], origins[np.uint64(next_edge)]
            if a != GHOST and b != GHOST:
                side = compute_orientation(get_point(xy, a), get_point(xy, b), get_point(xy, point))
                if side < 0 or (side == 0 and origins[get_next_edge(next_edge)] == GHOST):
                    triangle = twins[np.uint64(edge)] // 3 * 3
                    break
            edge = next_edge
        else:
            return triangle


@jit_inline
def _is_vertex(mesh: Triangulation, point: int, triangle: int) -> bool:
    is_vertex = False
    for edge in range(triangle, triangle + 3):
        if mesh.origins[edge] != GHOST:
            is_vertex |= get_point(mesh.xy, mesh.origins[edge]) == get_point(mesh.xy, point)
    return is_vertex


@jit_inline
def _insert_point(
    mesh: Triangulation, point: int, triangle: int, edge_count: int, stack: IntArray
) -> None:
    """Split `triangle` in three at `point`, and flip edges until the mesh is Delaunay again."""
    origins, twins = mesh.origins, mesh.twins
    vertices = origins[triangle], origins[triangle + 1], origins[triangle + 2]
    outer_edges = twins[triangle], twins[triangle + 1], twins[triangle + 2]
    parts = triangle, edge_count, edge_count + 3
    for k in range(3):
        following = k + 1 if k < 2 else 0
        _set_triangle(mesh, parts[k], point, vertices[k], vertices[following], outer_edges[k])
        _link_edges(mesh, parts[k] + 2, parts[following])
        stack[k] = parts[k]
    size = 3
    while size:
        near = stack[size - 1]  # the triangle (point, a, b), whose neighbor is (b, a, c)
        a_to_c = get_next_edge(twins[near + 1])
        c_to_b = get_next_edge(a_to_c)
        a, b, c = origins[near + 1], origins[near + 2], origins[c_to_b]
        if _needs_flip(mesh, point, a, b, c):
            far, a_twin, b_twin = a_to_c // 3 * 3, twins[a_to_c], twins[c_to_b]
            _link_edges(mesh, far + 2, twins[near + 2])
            _set_triangle(mesh, near, point, a, c, a_twin)
            _set_triangle(mesh, far, point, c, b, b_twin)
            _link_edges(mesh, near + 2, far)
            stack[size] = far
            size += 1
        else:
            size -= 1


@jit_helper
def _needs_flip(mesh: Triangulation, point: int, a: int, b: int, c: int) -> bool:
    """Return whether `point` is in the circumcircle of the triangle `b`, `a`, `c`."""
    xy, location = mesh.xy, get_point(mesh.xy, point)
    if a == GHOST or b == GHOST:  # the circle of a ghost triangle is a half-plane
        start, end = (c, b) if a == GHOST else (a, c)
        return compute_orientation(get_point(xy, start), get_point(xy, end), location) > 0
    start_point, end_point = get_point(xy, b), get_point(xy, a)
    if c != GHOST:
        depth = compute_in_circle(start_point, end_point, get_point(xy, c), location, mesh.x_scale)
        if depth != 0:
            return depth > 0
    return compute_orientation(start_point, end_point, location) == 0


@jit_inline
def _set_triangle(mesh: Triangulation, triangle: int, apex: int, a: int, b: int, twin: int) -> None:
    """Write the triangle `apex`, `a`, `b`, whose edge from `a` to `b` is opposite to `twin`."""
    index = np.uint64(triangle)
    mesh.origins[index], mesh.origins[index + np.uint64(1)] = apex, a
    mesh.origins[index + np.uint64(2)] = b
    _link_edges(mesh, triangle + 1, twin)


@jit_inline
def _link_edges(mesh: Triangulation, edge: int, twin: int) -> None:
    mesh.twins[np.uint64(edge)], mesh.twins[np.uint64(twin)] = twin, edge
