"""Hulls that enclose groups of lines and polygons."""

import numpy as np
import shapely

from geodense._numba.parallel import parallel_for
from geodense.geometry.antimeridian import get_longitude_origin
from geodense.geometry.areas import compute_polygon_areas
from geodense.geometry.groups import PointGroups
from geodense.geometry.hulls import compute_hulls
from geodense.geometry.metrics import Metric, Sphere
from geodense.geometry.paths import compute_max_edge_length, densify_paths, extract_paths
from geodense.typing import FloatArray, GeometryArray, IntArray

#: On the sphere, edges are densified to this many meters from their chords.
_EDGE_TOLERANCE = 1.0
#: A shape that a hull misses is buffered by this fraction of its largest coordinate.
_RELATIVE_BUFFER = 1e-10


def enclose_shapes(
    geometries: GeometryArray, groups: PointGroups, ratio: float
) -> tuple[GeometryArray, FloatArray, FloatArray]:
    """Return each group's hull, its area, and the distance from its center to the farthest vertex.

    `groups` are the locations of `geometries`, by cluster. A `ratio` below 1 makes the
    hulls concave.
    """
    metric, members = groups.metric, geometries[groups.point_indices]
    member_groups = np.repeat(np.arange(len(groups)), groups.sizes)
    paths = extract_paths(members)
    if isinstance(metric, Sphere):
        paths = densify_paths(paths, compute_max_edge_length(metric, _EDGE_TOLERANCE))
    xy = metric.to_working(paths.xy)
    vertex_groups = np.repeat(member_groups[paths.geometry_indices], np.diff(paths.offsets))
    distances = metric.compute_paired_distances(groups.centers.take(vertex_groups, axis=0), xy)

    vertices = PointGroups.from_labels(xy, vertex_groups, None, metric)
    farthest_xy = vertices.xy[vertices.find_extreme_members()[1]]
    vertex_radii = metric.compute_paired_distances(vertices.centers, farthest_xy)
    west = get_longitude_origin((xy[:, 0].min(initial=0), 0, xy[:, 0].max(initial=0), 0))
    hulls, areas = compute_hulls(vertices, vertex_radii, ratio, west)
    if ratio < 1 or isinstance(metric, Sphere):
        _extend_hulls(hulls, areas, members, member_groups, metric)
    return hulls, areas, np.maximum.reduceat(distances, vertices.starts)


def _extend_hulls(
    hulls: GeometryArray,
    areas: FloatArray,
    members: GeometryArray,
    member_groups: IntArray,
    metric: Metric,
) -> None:
    """Add to `hulls` the `members` that they miss: a hull of vertices can cut across an edge."""
    starts = np.searchsorted(member_groups, np.arange(len(hulls) + 1))
    is_covered = np.empty(len(members), bool)

    def check_groups(start: int, stop: int) -> None:  # a prepared geometry is not thread-safe
        chunk = slice(starts[start], starts[stop])
        shapely.prepare(hulls[start:stop])
        is_covered[chunk] = shapely.covers(hulls[member_groups[chunk]], members[chunk])
        shapely.destroy_prepared(hulls[start:stop])

    parallel_for(check_groups, len(hulls), min_chunk_size=100)
    missed, missed_groups = members[~is_covered], member_groups[~is_covered]
    margins = _RELATIVE_BUFFER * np.abs(shapely.bounds(missed)).max(axis=1, initial=1e-100)
    missed = shapely.buffer(shapely.make_valid(missed), margins, quad_segs=1)
    extended, first_indices = np.unique(missed_groups, return_index=True)
    for group, shapes in zip(extended, np.split(missed, first_indices[1:]), strict=False):
        hulls[group] = shapely.union_all([hulls[group], *shapes])
    areas[extended] = compute_polygon_areas(hulls[extended], metric.crs, metric)
