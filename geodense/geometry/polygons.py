"""Planar polygons, in any coordinates. `sizes` has the vertex count of each ring in `xy`."""

import numpy as np
from numpy.typing import ArrayLike
lazy import shapely

from geodense.typing import FloatArray, GeometryArray
lazy from geodense._numba.planar.validity import are_rings_disjoint_and_nested

#: GEOS compares all edges whose bounding boxes overlap. That takes quadratic time if the perimeter
#: is many times the diagonal, as for a star with many spikes.
_MAX_PERIMETER_RATIO = 200


def create_planar_polygons(xy: FloatArray, sizes: ArrayLike) -> GeometryArray:
    """Return one polygon with straight edges per open ring."""
    ring_offsets = np.append(0, np.cumsum(np.add(sizes, 1), dtype=np.int64))
    offsets = ring_offsets, np.arange(len(ring_offsets))
    return shapely.from_ragged_array(shapely.GeometryType.POLYGON, close_rings(xy, sizes), offsets)


def make_valid(polygons: GeometryArray) -> GeometryArray:
    """Repair the invalid elements of `polygons` in place, and return the array."""
    west, south, east, north = shapely.bounds(polygons).T
    is_folded = shapely.length(polygons) > _MAX_PERIMETER_RATIO * np.hypot(
        east - west, north - south
    )
    is_valid = np.zeros(len(polygons), bool)
    is_valid[is_folded] = [_is_valid_by_sweep(polygon) for polygon in polygons[is_folded]]
    is_valid[~is_valid] = shapely.is_valid(polygons[~is_valid])
    polygons[~is_valid] = shapely.make_valid(
        polygons[~is_valid], method="structure", keep_collapsed=False
    )
    return polygons


def _is_valid_by_sweep(polygon: shapely.Geometry) -> bool:
    """Return whether `polygon` is valid and has no rings that touch."""
    rings = shapely.get_rings(shapely.get_parts(shapely.orient_polygons(polygon)))
    xy, ring_indices = shapely.get_coordinates(rings, return_index=True)
    # Drop closing and repeated vertices. `shapely.remove_repeated_points` rejects collapsed rings.
    starts = np.flatnonzero((np.diff(ring_indices) == 0) & (xy[:-1] != xy[1:]).any(axis=1))
    xy, sizes = xy[starts], np.bincount(ring_indices[starts], minlength=len(rings))
    if not len(sizes) or sizes.min() < 3:
        return False
    stops = np.cumsum(sizes)
    successors = np.arange(1, len(xy) + 1)
    successors[stops - 1] = stops - sizes
    return bool(np.isfinite(xy).all()) and are_rings_disjoint_and_nested(xy, successors)


def close_rings(xy: FloatArray, sizes: ArrayLike) -> FloatArray:
    """Return `xy` with each ring's first vertex repeated at its end."""
    vertex_counts = np.asarray(sizes, dtype=np.intp)
    stops = np.cumsum(vertex_counts)
    return xy.take(np.insert(np.arange(len(xy)), stops, stops - vertex_counts), axis=0)


def extract_polygons(geometry: shapely.Geometry) -> shapely.Geometry:
    """Return the polygonal parts of an overlay's result, without its lines and points."""
    parts = shapely.get_parts(shapely.get_parts(geometry))
    polygons = [part for part in parts if part.geom_type == "Polygon"]
    return polygons[0] if len(polygons) == 1 else shapely.MultiPolygon(polygons)
