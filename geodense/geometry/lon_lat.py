"""Conversion of geometries to the longitude and latitude of RFC 7946, which KML also uses."""

import functools

import numpy as np
import shapely
from pyproj import CRS

from geodense.geometry.antimeridian import (
    split_at_antimeridian,
    split_line,
    split_ring,
    wrap_longitudes,
)
from geodense.geometry.crs import LON_LAT
from geodense.geometry.metrics import reproject_coordinates
from geodense.geometry.polygons import extract_polygons, make_valid
from geodense.typing import FloatArray, GeometryArray

#: A projected shape that may cross 180° is subdivided into at least this many segments.
_MIN_SEGMENT_COUNT = 64


def to_lon_lat_geometries(geometries: GeometryArray, crs: CRS) -> GeometryArray:
    """Reproject to EPSG:4326, split at 180°, and orient exterior rings counterclockwise."""
    reproject = functools.partial(_reproject_vertices, crs=crs)
    results = shapely.transform(geometries, reproject, include_z=None)
    west, _, east, _ = shapely.bounds(results).T
    may_cross = (west < -180) | (east > 180) | (crs.is_projected & (east - west > 180))
    may_cross &= np.isfinite(west + east)
    is_point = shapely.get_dimensions(results) == 0
    results[may_cross & is_point] = shapely.transform(
        results[may_cross & is_point], _wrap_vertices, include_z=None
    )
    for index in np.flatnonzero(may_cross & ~is_point):
        results[index] = _split_geometry(geometries[index], crs)
    return shapely.orient_polygons(results)


def _reproject_vertices(vertices: FloatArray, crs: CRS) -> FloatArray:
    lon, lat = reproject_coordinates(vertices[:, :2], crs, LON_LAT).T
    if crs.is_geographic:  # undo PROJ's wrapping, so that shapes stay continuous
        lon = lon + 360 * np.round(np.nan_to_num(vertices[:, 0] - lon, neginf=0) / 360)
    # A rounding error beyond 180° would be split off as a sliver.
    lon = np.where(np.abs(lon) < 180 + 1e-9, lon.clip(-180, 180), lon)
    return np.column_stack([lon, lat, vertices[:, 2:]])


def _wrap_vertices(vertices: FloatArray) -> FloatArray:
    return np.column_stack([wrap_longitudes(vertices), vertices[:, 2:]])


def _split_geometry(geometry: shapely.Geometry, crs: CRS) -> shapely.Geometry:
    """Reproject one `geometry` of any type from `crs`, and split it at 180°."""
    if geometry.is_empty:
        return geometry
    if isinstance(geometry, shapely.Point):
        return shapely.Point(_wrap_vertices(_reproject_path(geometry, crs))[0])
    if isinstance(geometry, shapely.LineString):
        return _split_path(_reproject_path(geometry, crs))
    if isinstance(geometry, shapely.Polygon):
        rings = [_fill_ring(_reproject_path(ring, crs)) for ring in shapely.get_rings(geometry)]
        return extract_polygons(functools.reduce(shapely.difference, rings))
    parts = [_split_geometry(part, crs) for part in shapely.get_parts(geometry)]
    if isinstance(geometry, shapely.GeometryCollection):
        return shapely.GeometryCollection(parts)
    return type(geometry)([part for part in shapely.get_parts(parts) if not part.is_empty])


def _reproject_path(path: shapely.Geometry, crs: CRS) -> FloatArray:
    """Return the vertices of `path` with continuous longitudes."""
    if crs.is_projected and path.length:
        # Only along short segments does a step of over 180° imply a crossing.
        path = shapely.segmentize(path, path.length / _MIN_SEGMENT_COUNT)
    vertices = _reproject_vertices(shapely.get_coordinates(path, include_z=path.has_z), crs)
    if crs.is_projected:
        vertices[1:, 0] -= 360 * np.cumsum(np.round(np.diff(vertices[:, 0]) / 360))
    return vertices


def _split_path(vertices: FloatArray) -> shapely.Geometry:
    """Split a line. Its vertex indices stand in for y, so that Z is interpolated as well."""
    indices = np.arange(len(vertices))
    parts = []
    for part in shapely.get_parts(
        split_line(shapely.LineString(np.c_[vertices[:, 0], indices]), -180)
    ):
        lon, positions = shapely.get_coordinates(part).T
        other_axes = [np.interp(positions, indices, axis) for axis in vertices.T[1:]]
        parts.append(shapely.LineString(np.column_stack([lon, *other_axes])))
    return parts[0] if len(parts) == 1 else shapely.MultiLineString(parts)


def _fill_ring(vertices: FloatArray) -> shapely.Geometry:
    """Return the interior of an unwrapped ring. If it encircles a pole, that is the nearer one."""
    lon_change = vertices[-1, 0] - vertices[0, 0]
    if abs(lon_change) < 180:
        return split_at_antimeridian(make_valid(np.array([shapely.Polygon(vertices)]))[0])
    is_pole_on_left = (lon_change > 0) == (vertices[:, 1].mean() > 0)
    return split_ring(vertices[:: 1 if is_pole_on_left else -1, :2], 0, -180)
