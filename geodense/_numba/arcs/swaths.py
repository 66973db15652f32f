"""Scan conversion of a storm's swath: the union of the caps and bands around its track.

The scanlines are the meridians of a local frame. The one at longitude λ is (cos λ, sin λ, t) with
t = tan(latitude), so the edges of a swath are the roots of quadratics in t, and the ends of each
span are exact. Overlapping spans are merged, so a storm counts once even if its track loops.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from geodense._numba.arcs.vectors import Vector, combine_linearly, cross_product, dot_product
from geodense._numba.jit import jit_helper, jit_inline
from geodense.typing import FloatArray, IntArray


class Scanlines(NamedTuple):
    """Scanlines `spacing` apart in longitude, and the spans of one storm on each."""

    spacing: float
    #: (n, 2): cos λ and sin λ of each line. Longitude 0 is between the middle two lines.
    directions: FloatArray
    #: `spans[k, line]` is the minimum and maximum t of a span. The spans of a line are disjoint.
    spans: FloatArray
    span_counts: IntArray
    # The radius is that of the swath.
    sin_radius: float
    cos_radius: float


class ClipWindow(NamedTuple):
    """The lines in `range(line_start, line_stop)`, from t = `min_t` to `max_t`."""

    line_start: int
    line_stop: int
    min_t: float
    max_t: float


@jit_inline
def add_arc(
    scanlines: Scanlines,
    window: ClipWindow,
    arc: tuple[Vector, Vector],
    entry_angle: float,
    exit_angle: float,
    previous_end: Vector,
) -> tuple[int, int, Vector]:
    """Add the swath of `arc`, an origin and a heading, from `entry_angle` to `exit_angle`.

    The cap around `previous_end` has been added already. Return the start and stop of the affected
    lines, and the new end point.
    """
    origin, heading = arc
    a = combine_linearly(origin, math.cos(entry_angle), heading, math.sin(entry_angle))
    b = combine_linearly(origin, math.cos(exit_angle), heading, math.sin(exit_angle))
    a_start, a_stop = _get_cap_line_range(scanlines, window, a)
    b_start, b_stop = _get_cap_line_range(scanlines, window, b)
    line_start, line_stop = min(a_start, b_start), max(a_stop, b_stop)
    offset = combine_linearly(a, 1.0, previous_end, -1.0)
    if dot_product(offset, offset) > 1e-28:
        _add_cap(scanlines, window, a, a_start, a_stop)
    if entry_angle < exit_angle:
        _add_band(scanlines, window, (a, b), cross_product(origin, heading), line_start, line_stop)
        _add_cap(scanlines, window, b, b_start, b_stop)
    return line_start, line_stop, b


@jit_inline
def _get_cap_line_range(
    scanlines: Scanlines, window: ClipWindow, center: Vector
) -> tuple[int, int]:
    """Return the start and stop of the lines in `window` that may cross the cap around `center`."""
    longitude = math.atan2(center[1], center[0])
    half_width = math.asin(min(scanlines.sin_radius / math.sqrt(1 - center[2] ** 2), 1.0))
    center_line = len(scanlines.span_counts) / 2
    start = (longitude - half_width) / scanlines.spacing
    stop = (longitude + half_width) / scanlines.spacing + 1
    return (
        int(min(max(start + center_line, window.line_start), window.line_stop)),
        int(min(max(stop + center_line, window.line_start), window.line_stop)),
    )


@jit_inline
def _merge_span(scanlines: Scanlines, line: Any, low: float, high: float) -> None:
    """Add the span from `low` to `high` to `line`, merged with the spans that it overlaps."""
    if low < high:
        spans, disjoint_count, one = scanlines.spans, np.uint64(0), np.uint64(1)
        if (
            scanlines.span_counts[line] == 1
            and spans[0, line, 0] <= high
            and low <= spans[0, line, 1]
        ):
            spans[0, line, 0] = min(low, spans[0, line, 0])  # fast path: extend the only span
            spans[0, line, 1] = max(high, spans[0, line, 1])
            return
        for k in range(np.uint64(scanlines.span_counts[line])):
            other_low, other_high = spans[k, line, 0], spans[k, line, 1]
            if other_low <= high and low <= other_high:
                low, high = min(low, other_low), max(high, other_high)
            else:
                spans[disjoint_count, line, 0] = other_low
                spans[disjoint_count, line, 1] = other_high
                disjoint_count += one
        spans[disjoint_count, line, 0], spans[disjoint_count, line, 1] = low, high
        scanlines.span_counts[line] = disjoint_count + one


@jit_helper
def _add_cap(
    scanlines: Scanlines, window: ClipWindow, center: Vector, line_start: int, line_stop: int
) -> None:
    """Add the spherical cap around `center`. It must not contain a pole of the local frame."""
    x, y, z = center
    scale = 1 / (scanlines.cos_radius**2 - z * z)
    for line in range(np.uint64(line_start), np.uint64(line_stop)):
        cos_lon, sin_lon = scanlines.directions[line, 0], scanlines.directions[line, 1]
        discriminant = scanlines.sin_radius**2 - (y * cos_lon - x * sin_lon) ** 2
        if discriminant > 0:
            midpoint = (x * cos_lon + y * sin_lon) * z * scale
            half_width = scanlines.cos_radius * math.sqrt(discriminant) * scale
            low = max(midpoint - half_width, window.min_t)
            high = min(midpoint + half_width, window.max_t)
            _merge_span(scanlines, line, low, high)


@jit_inline
def _clip_to_half_space(
    normal: Vector, cos_lon: float, sin_lon: float, low: float, high: float
) -> tuple[float, float]:
    """Clip the span from `low` to `high` to where `normal` · (`cos_lon`, `sin_lon`, t) ≥ 0."""
    intercept = normal[0] * cos_lon + normal[1] * sin_lon
    if normal[2] > 0:
        return max(low, -intercept * (1 / normal[2])), high
    if normal[2] < 0:
        return low, min(high, -intercept * (1 / normal[2]))
    return (low, high) if intercept >= 0 else (high, low)


@jit_helper
def _add_band(
    scanlines: Scanlines,
    window: ClipWindow,
    endpoints: tuple[Vector, Vector],
    pole: Vector,
    line_start: int,
    line_stop: int,
) -> None:
    """Add the band between `endpoints` that is within the radius of the great circle of `pole`."""
    start_normal, end_normal = cross_product(pole, endpoints[0]), cross_product(endpoints[1], pole)
    x, y, z = pole
    leading_coefficient = z * z - scanlines.sin_radius**2
    scale = 1 / (leading_coefficient or 1e-300)
    for line in range(np.uint64(line_start), np.uint64(line_stop)):
        cos_lon, sin_lon = scanlines.directions[line, 0], scanlines.directions[line, 1]
        low, high = _clip_to_half_space(start_normal, cos_lon, sin_lon, window.min_t, window.max_t)
        low, high = _clip_to_half_space(end_normal, cos_lon, sin_lon, low, high)
        if low >= high:
            continue
        intercept = x * cos_lon + y * sin_lon
        discriminant = intercept * intercept + leading_coefficient
        if discriminant <= 0:  # the entire line is inside the band
            _merge_span(scanlines, line, low, high)
            continue
        midpoint = -intercept * z * scale
        half_width = scanlines.sin_radius * math.sqrt(discriminant) * abs(scale)
        if scale > 0:
            _merge_span(
                scanlines, line, max(low, midpoint - half_width), min(high, midpoint + half_width)
            )
        else:  # nearly parallel: the line is outside the band between the roots
            _merge_span(scanlines, line, low, min(high, midpoint - half_width))
            _merge_span(scanlines, line, max(low, midpoint + half_width), high)
