"""The strike counts of polygons and lines, averaged over Gaussian offsets of the tracks."""

import math
from typing import Any, NamedTuple

import numpy as np

from geodense._numba.arcs.arcs import Arcs, flag_strong_arcs, is_ball_within_radius
from geodense._numba.arcs.cell_index import get_member_range
from geodense._numba.arcs.closest_approach import find_closest_point
from geodense._numba.arcs.inland import InlandDistances, sample_inland_distance
from geodense._numba.arcs.outlines import Outlines, contains_point, find_first_approach
from geodense._numba.arcs.shape_query import Rays, ShapeQuery, run_shape_query
from geodense._numba.arcs.swath_tiles import compute_local_basis
from geodense._numba.arcs.vectors import (
    Vector,
    combine_linearly,
    cross_product,
    dot_product,
    get_row_vector,
)
from geodense._numba.jit import jit_helper, jit_inline, jit_kernel
from geodense._numba.simd import LANES, count_trailing_zeros, load
from geodense.typing import FloatArray, IntArray

#: The number of Gaussian offsets, half of which are the opposites of the others. It is a multiple
#: of `LANES`, and a set of offsets is a bit mask.
_OFFSET_COUNT = 48
#: An offset with a smaller weight is skipped.
_MIN_OFFSET_WEIGHT = 0.02
#: In radians. With this limit, a cap around any point of an arc is within 90° of its origin.
_MAX_INSCRIBED_RADIUS = 0.2


class _Offsets(NamedTuple):
    """The Gaussian offsets of one shape. Each is a rotation of the arcs."""

    #: (n, 4): the sine and cosine of the angle, and of the bearing of the axis.
    sin_cos: FloatArray
    max_angle: float
    #: (n, 3)
    axes: FloatArray
    #: (3, n): the shape's center under the inverse rotation.
    centers: FloatArray
    weights: FloatArray


def smooth_shape_strikes(
    arcs: Arcs,
    outlines: Outlines,
    radius: float,
    min_wind: float,
    sigma: float,
    inland: InlandDistances,
) -> FloatArray:
    """Return each shape's mean strike count over a fixed spiral of Gaussian offsets."""
    ranks = np.arange(_OFFSET_COUNT // 2)
    lengths = np.sqrt(-2 * np.log1p(-(ranks + 0.5) / len(ranks)))
    lengths *= sigma * np.sqrt(2 / np.mean(lengths**2))
    bearings = ranks * np.pi * (3 - math.sqrt(5)) / 2
    angles = np.append(lengths, -lengths), np.tile(bearings, 2)
    sin_cos = np.column_stack([f(values) for values in angles for f in (np.sin, np.cos)])
    order, counts = (
        np.flatnonzero(flag_strong_arcs(arcs.wind, min_wind)),
        np.empty(len(outlines.balls)),
    )
    radii = radius, lengths.max()

    def smooth_chunk(query: ShapeQuery, start: int, stop: int) -> None:
        axes, centers = np.empty((_OFFSET_COUNT, 3)), np.empty((3, _OFFSET_COUNT))
        offsets = _Offsets(sin_cos, lengths.max(), axes, centers, np.empty(_OFFSET_COUNT))
        candidates = np.empty((len(order), 2), np.int64)
        _smooth_strikes(query, offsets, inland, candidates, counts, start, stop)

    run_shape_query(smooth_chunk, arcs, order, outlines, radii, min_wind)
    return counts


@jit_inline
def _rotate_vector(vector: Vector, axis: Vector, sin_angle: float, cos_angle: float) -> Vector:
    rotated = combine_linearly(vector, cos_angle, cross_product(axis, vector), sin_angle)
    return combine_linearly(rotated, 1.0, axis, dot_product(axis, vector) * (1 - cos_angle))


@jit_helper
def _fill_offsets(offsets: _Offsets, inland: InlandDistances, center: Vector) -> int:
    """Fill `offsets` for the shape at `center`, and return the mask of those that have weight."""
    latitude = math.atan2(center[2], math.hypot(center[0], center[1]))
    _, east, north = compute_local_basis(math.atan2(center[1], center[0]), latitude)
    inland_distance, mask = sample_inland_distance(inland, center), 0
    for k in range(_OFFSET_COUNT):
        axis = combine_linearly(east, offsets.sin_cos[k, 2], north, offsets.sin_cos[k, 3])
        shifted = _rotate_vector(center, axis, -offsets.sin_cos[k, 0], offsets.sin_cos[k, 1])
        for dimension in range(3):
            offsets.axes[k, dimension] = axis[dimension]
            offsets.centers[dimension, k] = shifted[dimension]
        weight = inland.weights[inland_distance, sample_inland_distance(inland, shifted)]
        offsets.weights[k] = weight
        mask |= (weight >= _MIN_OFFSET_WEIGHT or not mask) << k
    return mask


@jit_inline
def _sum_weights(offsets: _Offsets, mask: int) -> float:
    total = 0.0
    while mask:
        total += offsets.weights[count_trailing_zeros(mask)]
        mask &= mask - 1
    return total


@jit_helper
def _compute_inner_radius(query: ShapeQuery, j: int, center: Vector) -> float:
    """Return a radius around `center` within which every point is near shape `j`."""
    outlines, min_chord = query.outlines, math.inf
    for edge in range(outlines.offsets[j], outlines.offsets[j + 1]):
        min_chord = min(min_chord, find_closest_point(outlines.edges, edge, center)[0])
    distance = 2 * math.asin(min(math.sqrt(min_chord) / 2, 1.0))
    if contains_point(outlines, j, center):
        return query.radius + min(distance, _MAX_INSCRIBED_RADIUS)
    return max(query.radius - distance, 0.0)


@jit_inline
def _project_centers(offsets: _Offsets, start: int, direction: Vector) -> Any:
    return (
        load(offsets.centers, start) * direction[0]
        + load(offsets.centers, _OFFSET_COUNT + start) * direction[1]
        + load(offsets.centers, 2 * _OFFSET_COUNT + start) * direction[2]
    )


@jit_inline
def _classify_offsets(
    rays: Rays, i: int, offsets: _Offsets, inner_sin: float, outer_sin: float
) -> tuple[int, int]:
    """Return masks of the centers within the inner and outer radius of arc `i`'s strong part."""
    origin, heading = get_row_vector(rays.origin, i), get_row_vector(rays.heading, i)
    pole, cos_length = cross_product(origin, heading), 1 / math.sqrt(1 + rays.strike_t[i] ** 2)
    inner_mask = outer_mask = 0
    for start in range(0, _OFFSET_COUNT, LANES):
        x, y = _project_centers(offsets, start, origin), _project_centers(offsets, start, heading)
        across = _project_centers(offsets, start, pole)
        along = max(max(y * -1.0, (y - x * rays.strike_t[i]) * cos_length), 0.0)
        squared_sines = across * across + along * along
        inner_mask |= ((squared_sines < inner_sin**2) & (x >= 0.0)) << start
        outer_mask |= (squared_sines <= outer_sin**2) << start
    return inner_mask, outer_mask


@jit_inline
def _is_shifted_strike(query: ShapeQuery, j: int, i: int, offsets: _Offsets, k: int) -> bool:
    """Return whether arc `i`, rotated by offset `k`, strikes shape `j`."""
    rays, axis = query.rays, get_row_vector(offsets.axes, k)
    sin_angle, cos_angle = offsets.sin_cos[k, 0], offsets.sin_cos[k, 1]
    origin = _rotate_vector(get_row_vector(rays.origin, i), axis, sin_angle, cos_angle)
    heading = _rotate_vector(get_row_vector(rays.heading, i), axis, sin_angle, cos_angle)
    t, sin_cos_radius = rays.strike_t[i], (math.sin(query.radius), math.cos(query.radius))
    return find_first_approach(query.outlines, j, origin, heading, t, sin_cos_radius, t) <= t


@jit_kernel
def _smooth_strikes(
    query: ShapeQuery,
    offsets: _Offsets,
    inland: InlandDistances,
    candidates: IntArray,
    counts: FloatArray,
    start: int,
    stop: int,
) -> None:
    """Fill `counts`. `candidates` buffers one storm's arcs, with a mask of undecided offsets.

    An inner and an outer radius decide most offsets; only the others are tested on the outline.
    """
    arcs, members, balls = query.arcs, query.cell_index.members, query.outlines.balls
    for j in query.shape_indices[start:stop]:
        center, cutoff = get_row_vector(balls, j), balls[j, 3] + query.radius
        offset_mask, total = _fill_offsets(offsets, inland, center), 0.0
        inner_sin = math.sin(_compute_inner_radius(query, j, center))
        member, member_stop = get_member_range(query.cell_index, center)
        while member < member_stop:
            storm, strike_mask, candidate_count = arcs.storm[members[member]], 0, 0
            while member < member_stop and arcs.storm[members[member]] == storm:
                i, member = members[member], member + 1
                if is_ball_within_radius(arcs, i, center, cutoff + offsets.max_angle):
                    inner_mask, mask = _classify_offsets(query.rays, i, offsets, inner_sin, cutoff)
                    strike_mask |= inner_mask
                    candidates[candidate_count, 0], candidates[candidate_count, 1] = i, mask
                    candidate_count += 1
            for candidate in range(candidate_count):
                mask = candidates[candidate, 1] & offset_mask & ~strike_mask
                while mask:
                    k, mask = count_trailing_zeros(mask), mask & (mask - 1)
                    if _is_shifted_strike(query, j, candidates[candidate, 0], offsets, k):
                        strike_mask |= 1 << k
            total += _sum_weights(offsets, strike_mask & offset_mask)
        counts[j] = total / _sum_weights(offsets, offset_mask)
