"""Longitude wrapping, and splitting of geometry at a map's antimeridian.

A map covers the longitudes from `west` to `west` + 360. *Unwrapped* longitudes are continuous
along a line or ring, and may therefore leave that range.
"""

import functools
import math

import numpy as np
from pyproj import CRS
lazy import shapely

from geodense.geometry.crs import select_metric
from geodense.geometry.metrics import Metric
from geodense.geometry.polygons import create_planar_polygons, extract_polygons, make_valid
from geodense.typing import BoolArray, Bounds, FloatArray, GeometryArray, IntArray


@functools.lru_cache(maxsize=32)
def find_map_edge(metric: Metric, west: float) -> float | None:
    """Return the longitude of the map's western edge, or None if it has none, as on a polar map."""
    if metric.crs is metric.working_crs:
        return west
    # Subdivide the longest projected step along a parallel. Only a discontinuity does not shrink.
    lower, upper, max_steps = -359.5, 0.5, []
    for _ in range(5):
        longitudes = np.linspace(lower, upper, 361)
        projected = metric.to_layer(np.column_stack([longitudes, np.full(361, 10.0)]))
        projected[~np.isfinite(projected)] = np.nan
        steps = np.nan_to_num(np.linalg.norm(np.diff(projected, axis=0), axis=1))
        lower, upper = longitudes[steps.argmax() :][:2]
        max_steps.append(steps.max())
    return round(float(lower), 9) if max_steps[-1] > max_steps[0] / 2 else None


@functools.lru_cache(maxsize=32)
def get_x_period(crs: CRS | None) -> float:
    """Return the period of x in a geographic or cylindrical `crs`, and 0 in any other."""
    if crs is None or not (crs.is_geographic or crs.is_projected):
        return 0.0
    if crs.is_geographic:
        return round(2 * math.pi / crs.axis_info[0].unit_conversion_factor, 9)
    # In a cylindrical projection, 45° of longitude is the same step in x on any parallel.
    lon_lat = np.mgrid[-170:180:45, 0:60:50].reshape(2, -1).T.astype(float)
    x = select_metric("haversine", crs, lon_lat, (0, 0, 0, 0)).to_layer(lon_lat)[:, 0]
    steps = np.diff(np.nan_to_num(x, posinf=0).reshape(-1, 2), axis=0)
    steps = np.sort(steps, axis=0)[1:]  # one step may cross the map's edge
    return 8 * float(steps.mean()) if np.ptp(steps) < 1e-9 * steps.mean() else 0.0


def get_longitude_origin(bounds: Bounds) -> float:
    """Return `west` for the longitude convention of the data in `bounds`: -180, 0 or -360."""
    min_lon, _, max_lon, _ = bounds
    if min_lon >= 0 and max_lon > 180:
        return 0.0
    return -360.0 if min_lon < -180 and max_lon <= 0 else -180.0


def wrap_longitudes(xy: FloatArray, west: float = -180.0) -> FloatArray:
    """Return a copy of `xy` with its longitudes in [`west`, `west` + 360]."""
    return np.column_stack([xy[:, 0] + 360 * _count_wrap_periods(xy[:, 0], west), xy[:, 1]])


def unwrap_longitudes(
    xy: FloatArray, geometry_indices: IntArray, west: float
) -> tuple[FloatArray, BoolArray]:
    """Unwrap each geometry from a first vertex in [`west`, `west` + 360].

    Return the coordinates, and a mask of the geometries that leave that range or encircle a pole.
    """
    longitudes = xy[:, 0]
    starts = np.flatnonzero(np.diff(geometry_indices, prepend=-1))
    periods = -np.cumsum(np.round(np.diff(longitudes, prepend=0) / 360))
    periods += (_count_wrap_periods(longitudes[starts], west) - periods[starts])[geometry_indices]
    longitudes = longitudes + 360 * periods
    crosses_edge = np.logical_or.reduceat((longitudes < west) | (longitudes > west + 360), starts)
    last_indices = np.append(starts[1:], len(xy)) - 1
    encircles_pole = np.abs(longitudes[last_indices] - longitudes[starts]) > 359
    return np.column_stack([longitudes, xy[:, 1]]), crosses_edge | encircles_pole


def split_at_antimeridian(polygon: shapely.Geometry, west: float = -180.0) -> shapely.Geometry:
    """Split a valid, unwrapped `polygon` into parts within [`west`, `west` + 360]."""
    min_lon, _, max_lon, _ = polygon.bounds
    if polygon.is_empty or west <= min_lon <= max_lon <= west + 360:
        return polygon
    parts = make_valid(_clip_to_periods(polygon, west))
    # A union is slow, and the parts can touch only if the polygon spans all longitudes.
    combine_parts = shapely.union_all if max_lon - min_lon > 359 else shapely.geometrycollections
    return extract_polygons(combine_parts(parts))


def split_ring(ring: FloatArray, area: float, west: float) -> shapely.Geometry:
    """Return the polygon left of a closed, unwrapped `ring` that encloses `area` steradians."""
    world = shapely.box(west, -90, west + 360, 90)
    winding_number = round((ring[-1, 0] - ring[0, 0]) / 360)
    if winding_number:
        # Repeat the ring beyond both edges of the map, so that the closing edges are clipped off.
        repeat_count = math.ceil(np.ptp(ring[:, 0]) / 360) + 1
        path = np.concatenate(
            [
                ring[:-1] + np.array([360 * winding_number * period, 0])
                for period in range(-repeat_count, repeat_count + 1)
            ]
        )
        beyond_pole = [[path[-1, 0], 100 * winding_number], [path[0, 0], 100 * winding_number]]
        return extract_polygons(world & _create_valid_polygon(np.concatenate([path, beyond_pole])))
    interior = split_at_antimeridian(_create_valid_polygon(ring), west)
    lon, lat = np.radians(ring).T
    # In an equal-area projection, the signed area of a ring that contains both poles is area − 4π.
    contains_poles = -np.trapezoid(np.sin(lat), lon) < area - 2 * math.pi
    return world - interior if contains_poles else interior


def split_line(line: shapely.LineString, west: float) -> shapely.Geometry:
    """Split an unwrapped `line` at the map's edges, keeping its order and self-intersections."""
    xy = shapely.get_coordinates(line)
    periods = np.floor((xy[:, 0] - west) / 360)
    segments = np.flatnonzero(np.diff(periods))  # those that cross an edge
    edge_x = west + 360 * np.maximum(periods[segments], periods[segments + 1])
    (x, y), (dx, dy) = xy[segments].T, (xy[segments + 1] - xy[segments]).T
    crossings = np.column_stack([edge_x, y + dy * (edge_x - x) / dx])
    xy = np.insert(xy, np.repeat(segments + 1, 2), np.repeat(crossings, 2, axis=0), axis=0)
    part_coordinates = np.split(xy, segments + 2 * np.arange(1, len(segments) + 1))
    shifts = 360 * periods[np.append(0, segments + 1)]
    parts = [
        shapely.LineString(part_xy - [shift, 0])
        for part_xy, shift in zip(part_coordinates, shifts, strict=True)
    ]
    parts = [part for part in parts if part.length] or parts[:1]
    return parts[0] if len(parts) == 1 else shapely.MultiLineString(parts)


def _count_wrap_periods(longitudes: FloatArray, west: float) -> FloatArray:
    """Return the multiples of 360 that bring `longitudes` into [`west`, `west` + 360]."""
    return np.where(longitudes == west + 360, 0, -np.floor((longitudes - west) / 360))


def _clip_to_periods(polygon: shapely.Geometry, west: float) -> GeometryArray:
    """Clip `polygon` to each 360° period that it overlaps, and shift the parts onto the map."""
    first, last = (math.floor((lon - west) / 360) for lon in polygon.bounds[::2])
    parts = np.empty(last - first + 1, object)
    for index, shift in enumerate(range(360 * first, 360 * last + 1, 360)):
        part = extract_polygons(polygon & shapely.box(west + shift, -91, west + shift + 360, 91))
        parts[index] = shapely.affinity.translate(part, -shift)
    return parts


def _create_valid_polygon(ring: FloatArray) -> shapely.Geometry:
    return make_valid(create_planar_polygons(ring, [len(ring)]))[0]
