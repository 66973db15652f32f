"""The number and the total weight of the points in each of many planar polygons."""

import math
from typing import NamedTuple

import numpy as np
import shapely

from geodense._numba.parallel import get_thread_count, parallel_map
from geodense._numba.planar.polygon_sums import find_top_edges, sum_below_edges
from geodense._numba.sorting import sort_with_order
from geodense.geometry.antimeridian import split_at_antimeridian
from geodense.typing import FloatArray, GeometryArray, IntArray

_MIN_CHUNK_POINTS = 20_000
#: A vertex this close to the edge of the map, as a fraction of the period, is moved onto it.
_MAP_EDGE_TOLERANCE = 1e-12


class _Edges(NamedTuple):
    """The edges of oriented polygons, with a copy of a polygon for each period that it overlaps."""

    #: Shape (m, 2, 2), with the lexicographically smaller end first.
    ends: FloatArray
    #: 1 if the interior is below the edge, and −1 if it is above.
    signs: IntArray
    polygon_indices: IntArray
    #: Distinguishes the copies of one polygon.
    copy_indices: IntArray


def count_per_polygon(
    xy: FloatArray, weights: FloatArray | None, polygons: GeometryArray, x_period: float
) -> tuple[IntArray, FloatArray]:
    """Return the number and the total weight of the points `xy` in each of the valid `polygons`.

    A point on a boundary counts only for the first polygon whose boundary it is on. x wraps at
    `x_period`, unless that is 0. Points that are not finite are ignored.
    """
    edges = _extract_edges(polygons, x_period)
    if x_period and not np.abs(xy[:, 0]).max(initial=0) <= x_period / 2:
        with np.errstate(invalid="ignore"):
            xy = np.column_stack([xy[:, 0] - x_period * np.rint(xy[:, 0] / x_period), xy[:, 1]])
    order = _argsort_approximately(xy[:, 0])
    limb_bits = 62 - len(xy).bit_length()

    def count_chunk(indices: IntArray) -> tuple[IntArray, FloatArray]:
        chunk_xy = xy.take(indices, axis=0)
        # A stable sort takes linear time on nearly sorted values.
        chunk_order = np.argsort(chunk_xy[:, 0], kind="stable")
        indices, chunk_xy = indices[chunk_order], chunk_xy.take(chunk_order, axis=0)
        if not np.isfinite(chunk_xy).all():
            is_finite = np.isfinite(chunk_xy).all(axis=1)
            indices, chunk_xy = indices[is_finite], chunk_xy[is_finite]
        limbs, exponents = _split_into_limbs(
            np.empty(0) if weights is None else weights[indices], limb_bits
        )
        values = np.column_stack([np.ones(len(indices), np.int64), *limbs])
        sums = _sum_per_polygon(*_merge_duplicates(chunk_xy, values), edges, len(polygons))
        return sums[:, 0], np.ldexp(sums[:, 1:], exponents).sum(axis=1)

    chunk_count = min(len(xy) // _MIN_CHUNK_POINTS + 1, 4 * get_thread_count())
    counts, total_weights = zip(
        *parallel_map(count_chunk, np.array_split(order, chunk_count)), strict=True
    )
    return np.sum(counts, axis=0), np.sum(total_weights, axis=0)


def _argsort_approximately(values: FloatArray) -> IntArray:
    """Return the indices that sort `values` by as many leading bits as `sort_with_order` packs."""
    key_bits = 63 - len(values).bit_length()
    keys = values.view(np.int64) >> 64 - key_bits
    # Convert sign and magnitude to an unsigned integer of the same order.
    keys ^= keys >> 63 | 1 << key_bits - 1
    return sort_with_order(keys, key_bits)


def _extract_edges(polygons: GeometryArray, x_period: float) -> _Edges:
    if x_period == 360:  # the copies of a polygon must not overlap
        west, _, east, _ = shapely.bounds(polygons).T
        is_too_wide, polygons = east - west > 360 * (1 + _MAP_EDGE_TOLERANCE), polygons.copy()
        polygons[is_too_wide] = [split_at_antimeridian(part) for part in polygons[is_too_wide]]
    parts, polygon_indices = shapely.get_parts(shapely.orient_polygons(polygons), return_index=True)
    rings, part_indices = shapely.get_rings(parts, return_index=True)
    # The points have |x| ≤ period / 2. Make a copy of a ring for each shift that overlaps that.
    shifts, limit = x_period * np.arange(-2.0, 3.0) if x_period else np.zeros(1), x_period / 2
    min_x, max_x = (shapely.bounds(rings)[:, [side]] + shifts for side in (0, 2))
    sources, copies = np.nonzero((min_x <= limit) & (max_x >= -limit) | (x_period == 0))
    xy, ring_indices = shapely.get_coordinates(rings[sources], return_index=True)
    if x_period:
        x = xy[:, 0] + shifts[copies][ring_indices]
        is_on_map_edge = np.abs(np.abs(x) - limit) < _MAP_EDGE_TOLERANCE * x_period
        xy[:, 0] = np.where(is_on_map_edge, np.copysign(limit, x), x)
    vertices = xy.view(complex)[:, 0]  # complex numbers compare lexicographically
    starts = np.flatnonzero((np.diff(ring_indices) == 0) & (vertices[:-1] != vertices[1:]))
    is_westward = vertices[starts] > vertices[starts + 1]
    ends = xy.take(np.column_stack([starts + is_westward, starts + ~is_westward]), axis=0)
    edge_rings = ring_indices[starts]
    edge_polygons = polygon_indices[part_indices[sources]][edge_rings]
    return _Edges(ends, np.where(is_westward, 1, -1), edge_polygons, copies[edge_rings])


def _split_into_limbs(weights: FloatArray, limb_bits: int) -> tuple[list[IntArray], IntArray]:
    """Return integers of `limb_bits` bits and exponents, with Σ limb × 2^exponent = `weights`."""
    limbs, exponents = list[IntArray](), []
    while max_weight := weights.max(initial=0):
        exponents.append(math.frexp(max_weight)[1] - limb_bits)
        limbs.append(np.ldexp(weights, -exponents[-1]).astype(np.int64))
        weights = weights - np.ldexp(limbs[-1], exponents[-1])
    return limbs, np.array(exponents, np.int32)


def _merge_duplicates(xy: FloatArray, values: IntArray) -> tuple[FloatArray, IntArray]:
    """Sort `xy`, which is sorted by x, by y within ties, and sum the `values` of equal points."""
    is_new_x = xy[1:, 0] != xy[:-1, 0]
    if is_new_x.all():
        return xy, values
    order, x_ranks = np.arange(len(xy)), np.append(0, np.cumsum(is_new_x))
    tied = np.flatnonzero(np.append(~is_new_x, False) | np.append(False, ~is_new_x))
    by_y = tied[np.argsort(xy[:, 1][tied])]
    order[tied] = by_y[sort_with_order(x_ranks[by_y], len(xy).bit_length())]
    xy = xy.take(order, axis=0)
    starts = np.flatnonzero(np.append(True, is_new_x | (xy[1:, 1] != xy[:-1, 1])))
    return xy.take(starts, axis=0), np.add.reduceat(values.take(order, axis=0), starts)


def _sum_per_polygon(
    xy: FloatArray, values: IntArray, edges: _Edges, polygon_count: int
) -> IntArray:
    totals = np.zeros((polygon_count, values.shape[1]), np.int64)
    if not len(xy):
        return totals
    is_near = (edges.ends[:, 0, 0] <= xy[-1, 0]) & (edges.ends[:, 1, 0] >= xy[0, 0])
    edges = _Edges._make(array.compress(is_near, axis=0) for array in edges)
    sums, incidences = sum_below_edges(xy, values, edges.ends)
    points, incident_edges = incidences.T
    terms: list[tuple[IntArray, IntArray]] = [(edges.polygon_indices, sums * edges.signs[:, None])]
    if len(points):
        terms += _correct_boundary_points(
            xy, values, points, _Edges._make(array[incident_edges] for array in edges)
        )
    for polygon_indices, rows in terms:
        for column in range(values.shape[1]):
            np.add.at(totals[:, column], polygon_indices, rows[:, column])
    return totals


def _correct_boundary_points(
    xy: FloatArray, values: IntArray, points: IntArray, edges: _Edges
) -> list[tuple[IntArray, IntArray]]:
    """Return polygons and the values to add to them, given that `points` are on their `edges`.

    A boundary point was counted as if it were slightly further north.
    """
    order = np.lexsort([edges.copy_indices, edges.polygon_indices, points])
    points = points[order]
    ends, signs, polygons, copies = _Edges._make(array[order] for array in edges)
    offsets = np.flatnonzero(np.diff([points, polygons, copies], prepend=-1, append=-1).any(axis=0))
    top_edges = find_top_edges(xy.take(points, axis=0), ends, offsets)
    counted = top_edges[signs[top_edges] < 0]
    firsts = np.flatnonzero(np.diff(points, prepend=-1))
    return [
        (polygons[counted], -values[points[counted]]),
        (polygons[firsts], values[points[firsts]]),
    ]
