"""Geometries of any type as paths: the vertex sequences of their rings, lines and points."""

import math
from typing import NamedTuple

import numpy as np
import shapely

from geodense._numba.parallel import parallel_for
from geodense.geometry.metrics import Sphere
from geodense.typing import FloatArray, GeometryArray, IntArray


class Paths(NamedTuple):
    #: The vertices (n, 2), in the order of `shapely.get_coordinates`.
    xy: FloatArray
    #: Path k has the vertices from `offsets[k]` up to `offsets[k + 1]`.
    offsets: IntArray
    #: The index of each path's geometry.
    geometry_indices: IntArray


def extract_paths(geometries: GeometryArray) -> Paths:
    """Return the paths of `geometries`. An empty geometry has none."""
    sizes = shapely.get_num_coordinates(geometries).astype(np.int64)
    ends = np.cumsum(sizes)
    offsets = np.append(0, np.cumsum(_list_path_sizes(geometries, sizes)))
    chunks = parallel_for(
        lambda start, stop: shapely.get_coordinates(geometries[start:stop]),
        len(geometries),
        min_chunk_size=20_000,
    )
    return Paths(np.concatenate(chunks), offsets, np.searchsorted(ends, offsets[:-1], "right"))


def split_parts(geometries: GeometryArray) -> tuple[GeometryArray, IntArray]:
    """Return the non-empty single-part geometries in `geometries`, and the index of each."""
    parts, indices = geometries, np.arange(len(geometries))
    while (shapely.get_type_id(parts) >= shapely.GeometryType.MULTIPOINT).any():
        parts, part_indices = shapely.get_parts(parts, return_index=True)
        indices = indices[part_indices]
    is_present = shapely.get_num_coordinates(parts) > 0
    return parts[is_present], indices[is_present]


def extract_edges(polygons: shapely.Geometry | GeometryArray) -> FloatArray:
    """Return one row (x0, y0, x1, y1) per edge of the rings of `polygons`."""
    rings = shapely.get_rings(shapely.get_parts(polygons))
    xy, ring_indices = shapely.get_coordinates(rings, return_index=True)
    return np.hstack([xy[:-1], xy[1:]])[ring_indices[:-1] == ring_indices[1:]]


def compute_max_edge_length(metric: Sphere, tolerance: float) -> float:
    """Return the length, in the layer's CRS, of an edge within `tolerance` meters of its chord."""
    assert metric.crs is not None
    # An edge of h radians in longitude and latitude deviates from its chord by at most h² / 4.
    length = (
        2 * math.sqrt(tolerance / metric.scale) / metric.crs.axis_info[0].unit_conversion_factor
    )
    # The half allows for a projection's own distortion.
    return length if metric.crs.is_geographic else length * metric.scale / 2


def densify_paths(paths: Paths, max_length: float) -> Paths:
    """Split each edge longer than `max_length` evenly.

    `shapely.segmentize` would drop parts of an invalid polygon, and crashes on an empty point
    inside a collection.
    """
    steps = np.diff(paths.xy, axis=0, append=paths.xy[-1:])
    steps[paths.offsets[1:] - 1] = 0
    counts = (np.hypot(steps[:, 0], steps[:, 1]) // max_length).astype(np.int64) + 1
    offsets = np.append(0, np.cumsum(counts))
    edges = np.repeat(np.arange(len(counts)), counts)
    fractions = (np.arange(len(edges)) - offsets[edges]) / counts[edges]
    xy = paths.xy.take(edges, axis=0) + steps.take(edges, axis=0) * fractions[:, None]
    return Paths(xy, offsets[paths.offsets], paths.geometry_indices)


def _list_path_sizes(geometries: GeometryArray, sizes: IntArray) -> IntArray:
    """Return the vertex count of each path. Only compound geometries are copied into parts."""
    is_collection = shapely.get_type_id(geometries) >= shapely.GeometryType.MULTIPOINT
    has_holes = shapely.get_num_interior_rings(geometries) > 0
    is_simple = ~is_collection & ~has_holes & (sizes > 0)
    if is_simple.all():
        return sizes
    path_sizes, geometry_indices = [sizes[is_simple]], [np.flatnonzero(is_simple)]
    for mask, split in (is_collection, shapely.get_parts), (has_holes, shapely.get_rings):
        if mask.any():
            parts = split(geometries[mask])
            part_sizes = _list_path_sizes(
                parts, shapely.get_num_coordinates(parts).astype(np.int64)
            )
            parents = np.searchsorted(np.cumsum(sizes[mask]), np.cumsum(part_sizes))
            path_sizes.append(part_sizes)
            geometry_indices.append(np.flatnonzero(mask)[parents])
    return np.concatenate(path_sizes)[np.argsort(np.concatenate(geometry_indices), kind="stable")]
