"""Construction of valid lines and polygons on the plane and the sphere.

The input is `xy`, the concatenated working coordinates of all vertices, and `sizes`, the vertex
count of each geometry. The output is an array of Shapely geometries in the layer's CRS, with
longitudes in [`west`, `west` + 360]. On a sphere, edges follow great circles, geometries are split
at the map's antimeridian, and a ring around a pole is closed across that pole.
"""

import numpy as np
import shapely
from numpy.typing import ArrayLike

from geodense.geometry.antimeridian import (
    find_map_edge,
    get_x_period,
    split_line,
    split_ring,
    unwrap_longitudes,
    wrap_longitudes,
)
from geodense.geometry.areas import compute_ring_areas
from geodense.geometry.crs import LON_LAT
from geodense.geometry.metrics import Metric, Sphere
from geodense.geometry.polygons import close_rings, create_planar_polygons, make_valid
from geodense.geometry.tangent_plane import compute_ellipse_rings
from geodense.typing import BoolArray, FloatArray, GeometryArray, IntArray

#: The maximum deviation of a densified edge from its great circle, as a fraction of its length.
_EDGE_TOLERANCE = 1e-4
#: Within this radius, in radians at the equator, a straight edge in longitude and latitude
#: deviates from its great circle by less than 0.1% of its length.
_MAX_STRAIGHT_EDGE_RADIUS = 3e-3
#: A point or a segment is buffered by at least this distance to make it a valid polygon.
_MIN_BUFFER_METERS = 0.05
_ELLIPSE_VERTEX_COUNT = 180
#: Many projections map a pole to infinity.
_MAX_PROJECTED_LATITUDE = 89.9999


def create_lines(
    xy: FloatArray, sizes: ArrayLike, metric: Metric, west: float = -180.0
) -> GeometryArray:
    """Return one line per element of `sizes`, each of which must be at least 2."""
    line_indices = _get_geometry_indices(sizes)
    if not isinstance(metric, Sphere) or not len(xy):
        return shapely.linestrings(xy, indices=line_indices)
    map_edge = find_map_edge(metric, west)
    xy, line_indices = _densify_great_circles(xy, line_indices, metric)
    xy, crosses_edge = unwrap_longitudes(xy, line_indices, west if map_edge is None else map_edge)
    lines = shapely.linestrings(xy, indices=line_indices)
    if map_edge is not None:
        lines[crosses_edge] = [split_line(line, map_edge) for line in lines[crosses_edge]]
    return _project_geometries(lines, metric)


def can_use_straight_edges(centers: FloatArray, radii: FloatArray, metric: Metric) -> BoolArray:
    """Return a mask of the geometries, within `radii` of `centers`, that need no densification."""
    if not isinstance(metric, Sphere):
        return np.ones(len(centers), bool)
    curvatures = 1 + np.abs(np.tan(np.radians(centers[:, 1])))
    return radii / metric.scale * curvatures <= _MAX_STRAIGHT_EDGE_RADIUS


def create_polygons(
    xy: FloatArray, sizes: IntArray, is_small: BoolArray, metric: Metric, west: float = -180.0
) -> GeometryArray:
    """Return one polygon per open, counterclockwise ring. The interior is left of the ring.

    Rings where `is_small` is true are neither densified nor repaired, so they must be valid.
    """
    if not isinstance(metric, Sphere):
        return create_planar_polygons(xy, sizes)
    if metric.crs is not metric.working_crs and metric.crs and metric.crs.is_geographic:
        # After a datum shift or a pole rotation, the map's edge is a meridian only in `metric.crs`.
        units_per_degree = get_x_period(metric.crs) / 360
        layer_sphere = Sphere(LON_LAT, LON_LAT, metric.scale)
        layer_degrees = metric.to_layer(xy) / units_per_degree
        polygons = create_polygons(layer_degrees, sizes, is_small, layer_sphere)
        return shapely.transform(polygons, lambda degrees: degrees * units_per_degree)
    polygons = np.empty(len(sizes), object)
    for mask, create in (is_small, _create_small_polygons), (~is_small, _create_densified_polygons):
        if mask.any():
            vertices = xy.compress(np.repeat(mask, sizes), axis=0)
            polygons[mask] = create(vertices, sizes[mask], metric, west)
    return polygons


def create_ellipses(
    centers: FloatArray,
    major: ArrayLike,
    minor: ArrayLike,
    bearing: ArrayLike,
    metric: Metric,
    west: float = -180.0,
) -> GeometryArray:
    """Return ellipses with semi-axes `major` and `minor`; `bearing` is in degrees east of north."""
    rings = compute_ellipse_rings(centers, major, minor, bearing, metric, _ELLIPSE_VERTEX_COUNT)
    sizes = np.full(len(centers), _ELLIPSE_VERTEX_COUNT)
    is_small = can_use_straight_edges(centers, np.asarray(major), metric)
    return create_polygons(rings, sizes, is_small, metric, west)


def compute_buffer_distances(xy: FloatArray, lengths: FloatArray, metric: Metric) -> FloatArray:
    """Return buffers that cover the edge and rounding errors of segments of `lengths` at `xy`."""
    magnitudes = np.abs(xy).max(axis=1)
    min_buffers = _MIN_BUFFER_METERS if metric.crs else 1e-9 * np.where(magnitudes, magnitudes, 1)
    return np.maximum(min_buffers, 2 * _EDGE_TOLERANCE * lengths)


def to_layer_coordinates(xy: FloatArray, metric: Metric, west: float = -180.0) -> FloatArray:
    """Convert working coordinates to the layer's CRS, wrapping longitudes to start at `west`."""
    return metric.to_layer(wrap_longitudes(xy, west)) if isinstance(metric, Sphere) else xy


def create_globe_polygon(metric: Metric, west: float = -180.0) -> shapely.Geometry:
    """Return the outline of the entire sphere in the layer's CRS."""
    map_edge = find_map_edge(metric, west)
    min_lon = west if map_edge is None else map_edge
    lon_lat = np.mgrid[min_lon : min_lon + 360 : 361j, -90:90:181j].reshape(2, -1).T
    projected = _project_vertices(lon_lat, metric)
    return shapely.convex_hull(shapely.linestrings(projected[np.isfinite(projected).all(axis=1)]))


def _create_densified_polygons(
    xy: FloatArray, sizes: IntArray, metric: Metric, west: float
) -> GeometryArray:
    map_edge = find_map_edge(metric, west)
    areas = compute_ring_areas(xy, sizes, metric)
    xy, ring_indices = _densify_great_circles(
        close_rings(xy, sizes), _get_geometry_indices(sizes + 1), metric
    )
    sizes = np.bincount(ring_indices)
    if map_edge is None:
        return make_valid(create_planar_polygons(_project_vertices(xy, metric), sizes))
    xy, crosses_edge = unwrap_longitudes(xy, ring_indices, map_edge)
    polygons = create_planar_polygons(xy, sizes)
    stops = np.cumsum(sizes)
    # A ring that contains both poles need not cross the edge, but is clockwise on the map.
    is_clockwise = ~shapely.is_ccw(shapely.get_exterior_ring(polygons))
    for index in np.flatnonzero(crosses_edge | is_clockwise):
        ring = xy[stops[index] - sizes[index] : stops[index]]
        polygons[index] = split_ring(ring, areas[index], map_edge)
    return make_valid(_project_geometries(polygons, metric))


def _create_small_polygons(
    xy: FloatArray, sizes: IntArray, metric: Metric, west: float
) -> GeometryArray:
    map_edge = find_map_edge(metric, west)
    wrapped_xy = wrap_longitudes(xy, west if map_edge is None else map_edge)
    polygons = create_planar_polygons(_project_vertices(wrapped_xy, metric), sizes)
    lon, starts = wrapped_xy[:, 0], np.cumsum(sizes) - sizes
    crosses_edge = np.maximum.reduceat(lon, starts) - np.minimum.reduceat(lon, starts) > 180
    if crosses_edge.any():
        polygons[crosses_edge] = _create_densified_polygons(
            xy[np.repeat(crosses_edge, sizes)], sizes[crosses_edge], metric, west
        )
    return polygons


def _get_geometry_indices(sizes: ArrayLike) -> IntArray:
    """Return the index of each vertex's geometry."""
    vertex_counts = np.asarray(sizes, dtype=np.intp)
    return np.repeat(np.arange(len(vertex_counts)), vertex_counts)


def _densify_great_circles(
    xy: FloatArray, geometry_indices: IntArray, metric: Metric
) -> tuple[FloatArray, IntArray]:
    """Bisect edges until they are within `_EDGE_TOLERANCE` of great circles in the layer's CRS."""
    unit_vectors = metric.to_cartesian(xy)
    # An edge has the index of its first vertex. 1e-12 radians is far less than a millimeter.
    tolerances = np.append(
        _EDGE_TOLERANCE * np.linalg.norm(np.diff(unit_vectors), axis=0) + 1e-12, 0
    )
    edges = np.flatnonzero(geometry_indices[1:] == geometry_indices[:-1])
    while len(edges):
        start, end = unit_vectors[:, edges], unit_vectors[:, edges + 1]
        deltas = xy[edges + 1] - xy[edges]
        deltas[:, 0] -= 360 * np.round(deltas[:, 0] / 360)
        linear_midpoints = metric.to_cartesian(xy[edges] + deltas / 2)
        sums = start + end
        norms = np.linalg.norm(sums, axis=0)
        # Between antipodes, every point is on a great circle.
        arc_midpoints = np.where(norms > 1e-9, sums / np.maximum(norms, 1e-9), linear_midpoints)
        chords = np.linalg.norm(start - end, axis=0)
        # The midpoint underestimates the error of an edge with an inflection at the equator.
        # A projection adds an error of up to about chord² / 4.
        error_bounds = chords**3 / 16 if metric.crs is metric.working_crs else chords**2 / 4
        errors = np.maximum(np.linalg.norm(linear_midpoints - arc_midpoints, axis=0), error_bounds)
        needs_split = errors > tolerances[edges]
        edges, arc_midpoints = edges[needs_split], arc_midpoints[:, needs_split]
        unit_vectors = np.insert(unit_vectors, edges + 1, arc_midpoints, axis=1)
        xy = np.insert(xy, edges + 1, metric.from_cartesian(arc_midpoints), axis=0)
        geometry_indices = np.insert(geometry_indices, edges + 1, geometry_indices[edges])
        tolerances = np.insert(tolerances, edges + 1, tolerances[edges])
        edges = ((edges + np.arange(len(edges)))[:, None] + [0, 1]).ravel()
    return xy, geometry_indices


def _project_geometries(geometries: GeometryArray, metric: Metric) -> GeometryArray:
    """Convert `geometries`, already split at the map's edge, from the working to the layer CRS."""
    if metric.crs is metric.working_crs:
        return geometries
    # A split is straight in longitude and latitude, but may be curved in the layer's CRS.
    west, _, east, _ = shapely.bounds(geometries).T
    max_lengths = np.where(east - west >= 360 - 1e-6, shapely.length(geometries) / 1000, 0.5)
    densified = shapely.segmentize(geometries, max_lengths.clip(1e-9, 0.5))
    return shapely.transform(densified, lambda xy: _project_vertices(xy, metric))


def _project_vertices(xy: FloatArray, metric: Metric) -> FloatArray:
    """Apply `metric.to_layer`, with vertices on the map's edge or a pole moved slightly inward."""
    if metric.crs is metric.working_crs:
        return xy
    map_edge = find_map_edge(metric, -180.0)
    if map_edge is not None:
        lower = [map_edge + 1e-8, -_MAX_PROJECTED_LATITUDE]
        upper = [map_edge + 360 - 1e-8, _MAX_PROJECTED_LATITUDE]
        xy = np.clip(xy, lower, upper)
    return metric.to_layer(xy)
