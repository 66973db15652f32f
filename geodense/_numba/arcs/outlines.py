"""Polygons and lines as great-circle edges, and the part of an arc that is near one of them.

A point of an arc is `origin + t * heading`, where t is the tangent of its angle from the origin.
The boundaries of the caps and bands around the edges are then the roots of quadratics in t.
"""

import math
from typing import NamedTuple

from geodense._numba.arcs.arcs import Arcs
from geodense._numba.arcs.vectors import (
    Vector,
    combine_linearly,
    cross_product,
    dot_product,
    get_row_vector,
)
from geodense._numba.jit import jit_helper, jit_inline
from geodense.typing import BoolArray, FloatArray, IntArray


class Outlines(NamedTuple):
    """Shape j has the edges `offsets[j]` up to `offsets[j + 1]`."""

    #: One edge starts at each vertex. That of the last vertex of a ring or line has length 0.
    edges: Arcs
    offsets: IntArray
    #: The tangent of each edge's length.
    tangents: FloatArray
    #: Whether the edge joins two vertices of a polygon's ring. The interior is on its left.
    is_ring_edge: BoolArray
    #: (n, 4): the center x, y, z and the radius of each shape's bounding ball.
    balls: FloatArray


@jit_helper
def contains_point(outlines: Outlines, j: int, point: Vector) -> bool:
    """Return whether a polygon of shape `j` contains `point`, by its winding number."""
    offset = combine_linearly(point, 1.0, get_row_vector(outlines.balls, j), -1.0)
    if dot_product(offset, offset) > outlines.balls[j, 3] ** 2:
        return False
    winding_number = 0
    for edge in range(outlines.offsets[j], outlines.offsets[j + 1]):
        if outlines.is_ring_edge[edge]:
            a = get_row_vector(outlines.edges.origin, edge)
            b = get_row_vector(outlines.edges.origin, edge + 1)
            a_east, b_east = point[0] * a[1] - point[1] * a[0], point[0] * b[1] - point[1] * b[0]
            # Count the edges that cross the meridian of `point`, to the north of it.
            if (a_east > 0) != (b_east > 0) and a[0] * point[0] + a[1] * point[1] > 0:
                is_left = dot_product(point, cross_product(a, b)) > 0
                if is_left == (a_east > 0):
                    winding_number += 1 if is_left else -1
    return winding_number != 0


@jit_helper
def find_first_approach(
    outlines: Outlines,
    j: int,
    origin: Vector,
    heading: Vector,
    max_t: float,
    sin_cos_radius: tuple[float, float],
    sufficient_t: float,
) -> float:
    """Return the minimum t up to `max_t` at which an arc is within the radius of shape `j`, or ∞.

    The search ends at any t up to `sufficient_t`.
    """
    edges, (sin_radius, cos_radius) = outlines.edges, sin_cos_radius
    pole, first_t = cross_product(origin, heading), math.inf
    for edge in range(outlines.offsets[j], outlines.offsets[j + 1]):
        vertex, tangent = get_row_vector(edges.origin, edge), outlines.tangents[edge]
        sin_cross_track, cutoff = dot_product(vertex, pole), sin_radius + tangent
        if abs(sin_cross_track) > cutoff:
            continue
        x, y = dot_product(vertex, origin), dot_product(vertex, heading)
        if x <= 0 or y < -cutoff or y - cutoff > min(first_t, max_t):
            continue
        if abs(sin_cross_track) <= sin_radius:
            half_width = cos_radius * math.sqrt(sin_radius**2 - sin_cross_track**2)
            if x * y + half_width >= 0:
                first_t = min(first_t, max((x * y - half_width) / (cos_radius**2 - y * y), 0.0))
        if tangent > 0:
            first_t = min(first_t, _enter_band(outlines, edge, origin, heading, sin_radius))
        if first_t <= sufficient_t:
            return first_t
    if contains_point(outlines, j, origin):
        return 0.0
    return first_t if first_t <= max_t else math.inf


@jit_inline
def _enter_band(
    outlines: Outlines, edge: int, origin: Vector, heading: Vector, sin_radius: float
) -> float:
    """Return the t at which an arc starts in the band along `edge` or crosses its sides, or ∞."""
    vertex = get_row_vector(outlines.edges.origin, edge)
    direction = get_row_vector(outlines.edges.heading, edge)
    pole = cross_product(vertex, direction)
    a, b = dot_product(pole, origin), dot_product(pole, heading)
    t = 0.0
    if abs(a) > sin_radius:
        # The smaller positive root, in the form that has no cancellation.
        denominator = sin_radius * math.sqrt(a * a + b * b - sin_radius**2) - a * b
        if denominator <= 0:
            return math.inf
        t = (a * a - sin_radius**2) / denominator
    point = combine_linearly(origin, 1.0, heading, t)
    is_alongside = (
        0 <= dot_product(point, direction) <= dot_product(point, vertex) * outlines.tangents[edge]
    )
    return t if is_alongside else math.inf
