"""The storms that strike each point location, and where each one's track is closest to it."""

import math
from typing import Any, NamedTuple

import numpy as np

from geodense._numba.arcs.arcs import Arcs, flag_strong_arcs, intersect_arc_with_cap
from geodense._numba.arcs.cell_index import CellIndex, get_member_range, index_arcs, index_points
from geodense._numba.arcs.strikes import compute_max_wind, count_strikes
from geodense._numba.arcs.vectors import (
    Vector,
    combine_linearly,
    dot_product,
    get_column_vector,
    get_row_vector,
)
from geodense._numba.jit import jit_inline, jit_kernel
from geodense._numba.parallel import parallel_for
from geodense._numba.simd import LANES, count_trailing_zeros, load, make_prefix_mask, splat
from geodense.typing import FloatArray, IntArray


class TrackArcs(NamedTuple):
    """All arcs of all storms. Those of storm k are `offsets[k]` up to `offsets[k + 1]`."""

    arcs: Arcs
    offsets: IntArray


class StrikeList(NamedTuple):
    """One row per strike. Those of location j are `offsets[j]` up to `offsets[j + 1]`."""

    offsets: IntArray
    storms: IntArray
    #: The maximum within the radius.
    winds: FloatArray
    # The closest approach: an arc of `TrackArcs`, the fraction of it, and the squared chord.
    arc_indices: IntArray
    fractions: FloatArray
    squared_chords: FloatArray
    #: (3, n): the unit vector of the closest approach.
    positions: FloatArray


def create_strike_list(strike_counts: IntArray) -> StrikeList:
    """Return an uninitialized list for locations with `strike_counts`."""
    offsets = np.append(0, np.cumsum(strike_counts))
    storms, arc_indices = np.empty((2, offsets[-1]), np.int64)
    winds, fractions, chords = np.empty((3, offsets[-1]))
    positions = np.empty((3, offsets[-1]))
    return StrikeList(offsets, storms, winds, arc_indices, fractions, chords, positions)


def list_strikes(
    arcs: Arcs, tracks: TrackArcs, unit_vectors: FloatArray, radius: float, min_wind: float
) -> StrikeList:
    """Return the strikes of `arcs` at `unit_vectors` (3, n), with approaches along `tracks`."""
    location_count = unit_vectors.shape[1]
    is_strong = flag_strong_arcs(arcs.wind, min_wind)
    arcs = Arcs._make(values[is_strong] for values in arcs)
    strikes = create_strike_list(count_strikes(arcs, unit_vectors, radius, min_wind)[0])
    index = index_arcs(arcs, np.arange(len(arcs.storm)), radius, location_count)
    # Consecutive locations of one cell read the same cached arcs.
    order = index_points(unit_vectors, radius).members
    balls = _pack_balls(arcs.ball.take(index.members, axis=0)), _pack_balls(tracks.arcs.ball)
    args = arcs, index, tracks, *balls, unit_vectors, order, strikes, radius, min_wind
    parallel_for(_fill_strike_list, location_count, *args, min_chunk_size=200)
    return strikes


def _pack_balls(balls: FloatArray) -> FloatArray:
    """Return `balls` (n, 4) transposed, with the padding that `load` needs."""
    columns = np.zeros((4, len(balls) + LANES))
    columns[:, : len(balls)] = balls.T
    return columns


@jit_inline
def _find_near_balls(balls: FloatArray, start: int, stop: int, point: Vector, radius: float) -> int:
    """Like `is_ball_within_radius`, as a mask of up to `LANES` packed `balls` from `start`."""
    squared_distances, cutoffs = splat(0.0), load(balls, 3 * balls.shape[1] + start) + radius
    for axis in range(3):
        offsets = load(balls, axis * balls.shape[1] + start) - point[axis]
        squared_distances = squared_distances + offsets * offsets
    return (squared_distances <= cutoffs * cutoffs) & make_prefix_mask(stop - start)


@jit_inline
def find_closest_point(arcs: Arcs, i: int, point: Vector) -> tuple[float, Vector]:
    """Return the squared chord from `point` to arc `i`, and the closest point of the arc."""
    origin, heading = get_row_vector(arcs.origin, i), get_row_vector(arcs.heading, i)
    midpoint = get_row_vector(arcs.ball, i)
    end = combine_linearly(midpoint, 2 * dot_product(midpoint, origin), origin, -1.0)
    x, y = dot_product(point, origin), dot_product(point, heading)
    if y <= 0:
        closest = origin
    elif y * dot_product(end, origin) >= x * dot_product(end, heading):
        closest = end
    else:
        scale = 1 / math.sqrt(x * x + y * y)
        closest = combine_linearly(origin, x * scale, heading, y * scale)
    offset = combine_linearly(point, 1.0, closest, -1.0)
    return dot_product(offset, offset), closest


@jit_inline
def store_approach(
    strikes: StrikeList, row: int, arcs: Arcs, i: int, position: Vector, squared_chord: float
) -> None:
    """Store `position`, which is on arc `i`, as the closest approach of strike `row`."""
    origin, heading = get_row_vector(arcs.origin, i), get_row_vector(arcs.heading, i)
    angle = math.atan2(dot_product(position, heading), dot_product(position, origin))
    strikes.fractions[row] = min(max(angle / max(2 * arcs.ball[i, 3], 1e-300), 0.0), 1.0)
    strikes.arc_indices[row], strikes.squared_chords[row] = i, squared_chord
    for axis in range(3):
        strikes.positions[axis, row] = position[axis]


@jit_kernel
def _fill_strike_list(
    arcs: Arcs,
    index: CellIndex,
    tracks: TrackArcs,
    member_balls: FloatArray,
    track_balls: FloatArray,
    unit_vectors: FloatArray,
    order: IntArray,
    strikes: StrikeList,
    radius: float,
    min_wind: float,
    start: int,
    stop: int,
) -> None:
    sin_radius, cos_radius = math.sin(radius), math.cos(radius)
    for j in order[start:stop]:
        first_row, row_stop = strikes.offsets[j], strikes.offsets[j + 1]
        if first_row == row_stop:
            continue
        location, row, storm = get_column_vector(unit_vectors, j), first_row - 1, -1
        member_start, member_stop = get_member_range(index, location)
        for block in range(member_start, member_stop, LANES):
            mask = _find_near_balls(member_balls, block, member_stop, location, radius)
            while mask:
                i: Any = np.uint32(index.members[block + count_trailing_zeros(mask)])
                mask &= mask - 1
                is_listed = arcs.storm[i] == storm
                if is_listed and max(arcs.wind[i, 0], arcs.wind[i, 1]) <= strikes.winds[row]:
                    continue
                angles = intersect_arc_with_cap(arcs, i, location, sin_radius, cos_radius)
                wind = compute_max_wind(arcs, i, angles[0], angles[1])
                if is_listed:
                    strikes.winds[row] = max(strikes.winds[row], wind)
                elif wind >= min_wind:
                    row, storm = row + 1, arcs.storm[i]
                    strikes.storms[row], strikes.winds[row] = storm, wind
        for row in range(first_row, row_stop):
            storm, min_chord, best_arc, best_point = strikes.storms[row], math.inf, 0, location
            arc_stop = tracks.offsets[storm + 1]
            for block in range(tracks.offsets[storm], arc_stop, LANES):
                mask = _find_near_balls(track_balls, block, arc_stop, location, radius)
                while mask:
                    arc, mask = block + count_trailing_zeros(mask), mask & (mask - 1)
                    i = np.uint32(arc)
                    squared_chord, point = find_closest_point(tracks.arcs, i, location)
                    if squared_chord < min_chord:
                        min_chord, best_arc, best_point = squared_chord, arc, point
            store_approach(strikes, row, tracks.arcs, best_arc, best_point, min_chord)
