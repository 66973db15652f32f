"""Strikes on polygons and lines: their counts and their list."""

import math
from typing import Any

import numpy as np

from geodense._numba.arcs.arcs import Arcs, flag_strong_arcs, is_ball_within_radius
from geodense._numba.arcs.cell_index import get_member_range
from geodense._numba.arcs.closest_approach import (
    StrikeList,
    TrackArcs,
    create_strike_list,
    find_closest_point,
    store_approach,
)
from geodense._numba.arcs.outlines import Outlines, find_first_approach
from geodense._numba.arcs.shape_query import ShapeQuery, run_shape_query
from geodense._numba.arcs.vectors import combine_linearly, get_row_vector
from geodense._numba.jit import jit_helper, jit_kernel
from geodense.typing import FloatArray, IntArray


def count_shape_strikes(
    arcs: Arcs, outlines: Outlines, radius: float, min_wind: float
) -> tuple[IntArray, FloatArray]:
    """Like `count_strikes`, with distances to the nearest point of each shape."""
    counts, max_winds = np.empty(len(outlines.balls), np.int64), np.empty(len(outlines.balls))
    # With the strong arcs first, storm by storm, few weak arcs can raise the maximum wind.
    order = np.argsort(~flag_strong_arcs(arcs.wind, min_wind), kind="stable")
    run_shape_query(_count_strikes, arcs, order, outlines, (radius, 0), min_wind, counts, max_winds)
    return counts, np.where(max_winds >= 0, max_winds, np.nan)


def list_shape_strikes(
    arcs: Arcs, tracks: TrackArcs, outlines: Outlines, radius: float, min_wind: float
) -> StrikeList:
    """Like `list_strikes`. The closest approach of a track that meets a shape is where it does."""
    strikes = create_strike_list(count_shape_strikes(arcs, outlines, radius, min_wind)[0])
    order = np.flatnonzero(flag_strong_arcs(arcs.wind, min_wind))
    run_shape_query(_list_strikes, arcs, order, outlines, (radius, 0), min_wind, tracks, strikes)
    return strikes


@jit_helper
def _find_max_wind(query: ShapeQuery, j: int, i: Any) -> tuple[float, bool]:
    """Return the maximum wind of arc `i` near shape `j` or −1, and whether it is a strike."""
    rays, sin_cos_radius = query.rays, (math.sin(query.radius), math.cos(query.radius))
    origin, heading = get_row_vector(rays.origin, i), get_row_vector(rays.heading, i)
    sufficient_t = 0.0 if rays.wind_slope[i] else rays.max_t[i]
    t = find_first_approach(
        query.outlines, j, origin, heading, rays.max_t[i], sin_cos_radius, sufficient_t
    )
    if t == math.inf:
        return -1.0, False
    return max(rays.max_wind[i] - rays.wind_slope[i] * math.atan(t), 0.0), t <= rays.strike_t[i]


@jit_kernel
def _count_strikes(
    query: ShapeQuery, counts: IntArray, max_winds: FloatArray, start: int, stop: int
) -> None:
    arcs, rays, balls = query.arcs, query.rays, query.outlines.balls
    for j in query.shape_indices[start:stop]:
        center, cutoff = get_row_vector(balls, j), balls[j, 3] + query.radius
        count, max_wind, last_storm = 0, -1.0, -1
        member_start, member_stop = get_member_range(query.cell_index, center)
        for i in query.cell_index.members[member_start:member_stop]:
            if count and rays.strike_t[i] < 0:
                break  # only weak arcs remain, which are below the wind of any strike
            can_count = rays.strike_t[i] >= 0 and arcs.storm[i] != last_storm
            if (can_count or rays.max_wind[i] > max_wind) and is_ball_within_radius(
                arcs, i, center, cutoff
            ):
                wind, is_strike = _find_max_wind(query, j, i)
                max_wind = max(max_wind, wind)
                if is_strike and can_count:
                    count, last_storm = count + 1, arcs.storm[i]
        counts[j], max_winds[j] = count, max_wind


@jit_kernel
def _list_strikes(
    query: ShapeQuery, tracks: TrackArcs, strikes: StrikeList, start: int, stop: int
) -> None:
    arcs, balls = query.arcs, query.outlines.balls
    for j in query.shape_indices[start:stop]:
        center, cutoff = get_row_vector(balls, j), balls[j, 3] + query.radius
        row, storm = strikes.offsets[j] - 1, -1
        member_start, member_stop = get_member_range(query.cell_index, center)
        for i in query.cell_index.members[member_start:member_stop]:
            if is_ball_within_radius(arcs, i, center, cutoff):
                wind, is_strike = _find_max_wind(query, j, i)
                if arcs.storm[i] == storm:
                    strikes.winds[row] = max(strikes.winds[row], wind)
                elif is_strike:
                    row, storm = row + 1, arcs.storm[i]
                    strikes.storms[row], strikes.winds[row] = storm, wind
                    _store_closest_approach(query, j, tracks, strikes, row)


@jit_helper
def _store_closest_approach(
    query: ShapeQuery, j: int, tracks: TrackArcs, strikes: StrikeList, row: int
) -> None:
    arcs, outlines, storm = tracks.arcs, query.outlines, strikes.storms[row]
    center, cutoff = get_row_vector(outlines.balls, j), outlines.balls[j, 3] + query.radius
    min_chord, best_arc, best_point = math.inf, tracks.offsets[storm], center
    for i in range(tracks.offsets[storm], tracks.offsets[storm + 1]):
        if not is_ball_within_radius(arcs, i, center, cutoff):
            continue
        origin, heading = get_row_vector(arcs.origin, i), get_row_vector(arcs.heading, i)
        length = 2 * arcs.ball[i, 3]
        t = find_first_approach(outlines, j, origin, heading, math.tan(length), (0.0, 1.0), 0.0)
        if t < math.inf:
            scale = 1 / math.hypot(1, t)
            min_chord, best_arc = 0.0, i
            best_point = combine_linearly(origin, scale, heading, t * scale)
            break
        # Two arcs that do not cross are closest at an end of one of them.
        end = combine_linearly(origin, math.cos(length), heading, math.sin(length))
        for edge in range(outlines.offsets[j], outlines.offsets[j + 1]):
            vertex = get_row_vector(outlines.edges.origin, edge)
            for squared_chord, point in (
                find_closest_point(arcs, i, vertex),
                (find_closest_point(outlines.edges, edge, origin)[0], origin),
                (find_closest_point(outlines.edges, edge, end)[0], end),
            ):
                if squared_chord < min_chord:
                    min_chord, best_arc, best_point = squared_chord, i, point
    store_approach(strikes, row, arcs, best_arc, best_point, min_chord)
