"""Composite Gauss-Legendre quadrature along segments, of an order that suits their length."""

import math
from typing import NamedTuple

import numpy as np

from geodense._numba.jit import jit_helper, jit_inline, jit_kernel
from geodense._numba.sphere import compute_sin_cos, to_unit_vector
from geodense.typing import FloatArray, IntArray

MAX_ORDER = 8
#: Indexed [order − 1, node], for the interval from 0 to 1.
_NODES, _WEIGHTS = np.zeros((2, MAX_ORDER, MAX_ORDER))
for _order in range(1, MAX_ORDER + 1):
    _nodes, _weights = np.polynomial.legendre.leggauss(_order)
    _NODES[_order - 1, :_order], _WEIGHTS[_order - 1, :_order] = (_nodes + 1) / 2, _weights / 2
#: Below this sine of their angle, two vertices are antipodal or equal, and define no great circle.
_MIN_SINE = 1e-12


class SegmentArrays(NamedTuple):
    """Segment i joins vertex `starts[i]` to the next vertex."""

    #: Working coordinates (n, 2).
    xy: FloatArray
    starts: IntArray
    is_spherical: bool
    #: In radians. An arc this close to a line in longitude and latitude is interpolated linearly.
    tolerance: float


@jit_kernel
def measure_lengths(segments: SegmentArrays, lengths: FloatArray, start: int, stop: int) -> None:
    """Write each segment's length; on the sphere, in radians."""
    for i in range(np.uint64(start), np.uint64(stop)):
        lengths[i] = _measure_length(segments, segments.starts[i])


@jit_kernel
def count_nodes(
    segments: SegmentArrays, max_lengths: FloatArray, counts: IntArray, start: int, stop: int
) -> None:
    """Write each segment's node count. A rule of order k can span `max_lengths[k − 1]`."""
    for i in range(np.uint64(start), np.uint64(stop)):
        length, order = _measure_length(segments, segments.starts[i]), 1
        for k in range(MAX_ORDER - 1):
            order += length > max_lengths[k]
        panel_count = math.ceil(min(length / max_lengths[MAX_ORDER - 1], 1e11))
        counts[i] = order * max(panel_count, 1)


@jit_kernel
def fill_nodes(
    segments: SegmentArrays,
    amounts: FloatArray,
    offsets: IntArray,
    first_segment: int,
    first_node: int,
    xy: FloatArray,
    weights: FloatArray,
) -> None:
    """Write the nodes from `first_node` on. Those of segment i start at `offsets[i]`."""
    segment, index = first_segment, 0
    while index < len(xy):
        count, vertex = offsets[segment + 1] - offsets[segment], segments.starts[segment]
        order = min(count, MAX_ORDER)
        panel_length = order / count
        first = first_node + index - offsets[segment]
        for k in range(np.uint64(first), np.uint64(min(count, first + len(xy) - index))):
            panel, node = np.int64(k) // MAX_ORDER, np.int64(k) % MAX_ORDER
            fraction = (panel + _NODES[order - 1, node]) * panel_length
            xy[index, 0], xy[index, 1] = _interpolate_segment(segments, vertex, fraction)
            weights[index] = amounts[segment] * _WEIGHTS[order - 1, node] * panel_length
            index += 1
        segment += 1


@jit_kernel
def interpolate_segments(
    segments: SegmentArrays, fractions: FloatArray, xy: FloatArray, start: int, stop: int
) -> None:
    """Write the position at `fractions[i]` of the length of each segment i."""
    for i in range(start, stop):
        xy[i, 0], xy[i, 1] = _interpolate_segment(segments, segments.starts[i], fractions[i])


@jit_inline
def _get_displacement(segments: SegmentArrays, vertex: int) -> tuple[float, float, float, float]:
    """Return x, y, dx and dy. On the sphere, dx is the shorter way around."""
    first, second = np.uint64(vertex), np.uint64(vertex + 1)
    x, y = segments.xy[first, 0], segments.xy[first, 1]
    dx, dy = segments.xy[second, 0] - x, segments.xy[second, 1] - y
    if segments.is_spherical and abs(dx) > 180:
        dx -= 360 * np.floor(dx / 360 + 0.5)
    return x, y, dx, dy


@jit_inline
def _measure_length(segments: SegmentArrays, vertex: int) -> float:
    _, y, dx, dy = _get_displacement(segments, vertex)
    if not segments.is_spherical:
        return math.sqrt(dx * dx + dy * dy)
    if abs(dx) + abs(dy) < 0.05:  # the relative error of a flat approximation is below 1e-7
        dx *= compute_sin_cos(y + dy / 2)[1]
        return math.radians(math.sqrt(dx * dx + dy * dy))
    return _measure_arc(y, dx, dy)


@jit_helper
def _measure_arc(lat: float, dx: float, dy: float) -> float:
    cosine_product = compute_sin_cos(lat)[1] * compute_sin_cos(lat + dy)[1]
    haversine = compute_sin_cos(dy / 2)[0] ** 2 + cosine_product * compute_sin_cos(dx / 2)[0] ** 2
    return 2 * math.asin(math.sqrt(min(haversine, 1.0)))


@jit_inline
def _interpolate_segment(
    segments: SegmentArrays, vertex: int, fraction: float
) -> tuple[float, float]:
    x, y, dx, dy = _get_displacement(segments, vertex)
    max_deviation = abs(dx) * (abs(dx) / 2 + 2 * abs(dy)) * (math.radians(1) ** 2 / 8)
    if segments.is_spherical and max_deviation > segments.tolerance:
        return _interpolate_arc(x, y, dx, dy, fraction)
    return x + dx * fraction, y + dy * fraction


@jit_helper
def _interpolate_arc(
    lon: float, lat: float, dx: float, dy: float, fraction: float
) -> tuple[float, float]:
    degrees = math.degrees(_measure_arc(lat, dx, dy))
    if compute_sin_cos(degrees)[0] < _MIN_SINE:
        return lon + dx * fraction, lat + dy * fraction
    a, b = compute_sin_cos(degrees * (1 - fraction))[0], compute_sin_cos(degrees * fraction)[0]
    (x0, _, z0), (x1, y1, z1) = to_unit_vector(0.0, lat), to_unit_vector(dx, lat + dy)
    x, y, z = a * x0 + b * x1, b * y1, a * z0 + b * z1
    return lon + math.degrees(math.atan2(y, x)), math.degrees(
        math.atan2(z, math.sqrt(x * x + y * y))
    )
