"""Great-circle arcs on the unit sphere, and their intersections with spherical caps.

Lengths and radii are angles in radians.
"""

import math
from typing import NamedTuple

import numpy as np

from geodense._numba.arcs.vectors import (
    Vector,
    combine_linearly,
    cross_product,
    dot_product,
    get_column_vector,
    get_row_vector,
)
from geodense._numba.jit import jit_inline, jit_kernel
from geodense.typing import BoolArray, FloatArray, IntArray


class Arcs(NamedTuple):
    """Segments of storm tracks, one per row, sorted by `storm`."""

    #: (n, 3): the start point.
    origin: FloatArray
    #: (n, 3): the unit tangent at `origin`.
    heading: FloatArray
    #: (n, 4): the bounding ball. Its center x, y, z is the midpoint, its radius half the length.
    ball: FloatArray
    #: (n, 2): the wind speed at the start and at the end. It is linear in between.
    wind: FloatArray
    storm: IntArray


def flag_strong_arcs(winds: FloatArray, min_wind: float) -> BoolArray:
    """Return whether each arc, given its `Arcs.wind`, has `min_wind` or more anywhere."""
    return np.maximum(winds[:, 0], winds[:, 1]) >= min_wind


@jit_kernel
def compute_arcs(
    arcs: Arcs,
    vertices: FloatArray,
    start_indices: IntArray,
    end_indices: IntArray,
    start: int,
    stop: int,
) -> None:
    """Fill `origin`, `heading` and `ball` for `arcs` between the unit vectors `vertices` (3, n)."""
    for i in range(start, stop):
        a, b = (
            get_column_vector(vertices, start_indices[i]),
            get_column_vector(vertices, end_indices[i]),
        )
        chord, bisector = combine_linearly(b, 1.0, a, -1.0), combine_linearly(b, 1.0, a, 1.0)
        tangent = cross_product(cross_product(a, chord), a)
        sin_half_length = math.sqrt(dot_product(chord, chord)) / 2
        cos_half_length = math.sqrt(dot_product(bisector, bisector)) / 2
        if dot_product(tangent, tangent) < 1e-28:  # equal or antipodal ends: any heading is valid
            tangent = cross_product(a, (1.0, 0.0, 0.0) if abs(a[2]) > 0.5 else (0.0, 0.0, 1.0))
            arcs.wind[i, 0] = arcs.wind[i, 1] = max(arcs.wind[i, 0], arcs.wind[i, 1])
        heading = combine_linearly(tangent, 1 / math.sqrt(dot_product(tangent, tangent)), a, 0.0)
        midpoint = combine_linearly(a, cos_half_length, heading, sin_half_length)
        for axis in range(3):
            arcs.origin[i, axis], arcs.heading[i, axis] = a[axis], heading[axis]
            arcs.ball[i, axis] = midpoint[axis]
        arcs.ball[i, 3] = math.atan(sin_half_length / cos_half_length)


@jit_inline
def is_ball_within_radius(arcs: Arcs, i: int, point: Vector, radius: float) -> bool:
    """Prefilter arc `i` by its bounding ball: true for every arc within `radius` of `point`."""
    offset = combine_linearly(point, 1.0, get_row_vector(arcs.ball, i), -1.0)
    return dot_product(offset, offset) <= (arcs.ball[i, 3] + radius) ** 2


@jit_inline
def intersect_arc_with_cap(
    arcs: Arcs, i: int, center: Vector, sin_radius: float, cos_radius: float
) -> tuple[float, float]:
    """Return the angles along arc `i` at which it enters and exits the cap around `center`.

    The entry angle exceeds the exit angle if the intersection is empty.
    """
    origin, heading = get_row_vector(arcs.origin, i), get_row_vector(arcs.heading, i)
    half_length = arcs.ball[i, 3]
    discriminant = (
        sin_radius * sin_radius - dot_product(center, cross_product(origin, heading)) ** 2
    )
    if discriminant < 0:
        return 1.0, 0.0
    along_track_angle = math.atan2(dot_product(center, heading), dot_product(center, origin))
    if along_track_angle < half_length - math.pi:
        along_track_angle += 2 * math.pi
    half_width = math.atan(math.sqrt(discriminant) / cos_radius)
    return max(along_track_angle - half_width, 0.0), min(
        along_track_angle + half_width, 2 * half_length
    )
