"""Convex hulls of many groups of points, by an in-place, iterative Quickhull."""

from typing import Any, NamedTuple

import numpy as np

from geodense._numba.jit import jit_helper, jit_inline, jit_kernel
from geodense._numba.shapes.groups import (
    EAST,
    NORTH,
    UP,
    GroupMembers,
    get_enu_component,
    get_member_range,
)
from geodense.typing import BoolArray, FloatArray, IntArray

#: A directed edge: the x and y of its start, and the offsets dx and dy to its end.
type _Edge = tuple[float, float, float, float]


class HullWorkspace(NamedTuple):
    """A linked list of hull vertices. A `vertex` is an index into the first three arrays."""

    #: Point indices. Each vertex is followed by the points outside its outgoing edge. On exit,
    #: each group's range starts with its hull, counterclockwise.
    indices: IntArray
    #: For each vertex, the end of its outside points in `indices`.
    outside_stops: IntArray
    next_vertices: IntArray
    #: For each group, the number of hull vertices, and the point farthest from the first of them.
    vertex_counts: IntArray
    farthest_points: IntArray


@jit_kernel
def project_groups(
    members: GroupMembers,
    enu_basis: FloatArray,
    keep_lonlat: BoolArray,
    xy: FloatArray,
    start: int,
    stop: int,
) -> None:
    """Project the longitudes and latitudes in `xy` to a plane for each group, in place.

    A group in `keep_lonlat` is only unwrapped at the antimeridian. The others get the gnomonic
    projection about their center, which maps great circles to straight lines.
    """
    starts, unit_vectors, _ = members
    for group in range(start, stop):
        if keep_lonlat[group]:
            first_longitude = xy[starts[group], 0]
            for i in get_member_range(starts, group):
                xy[i, 0] -= 360 * np.rint((xy[i, 0] - first_longitude) * (1 / 360))
        else:
            for i in get_member_range(starts, group):
                x, y, z = unit_vectors[0, i], unit_vectors[1, i], unit_vectors[2, i]
                scale = 1 / get_enu_component(enu_basis, UP, group, x, y, z)
                xy[i, 0] = get_enu_component(enu_basis, EAST, group, x, y, z) * scale
                xy[i, 1] = get_enu_component(enu_basis, NORTH, group, x, y, z) * scale


@jit_kernel
def compute_convex_hulls(
    starts: IntArray, xy: FloatArray, workspace: HullWorkspace, start: int, stop: int
) -> None:
    """Compute each group's hull in `workspace`, whose `indices` must be `arange(len(xy))`."""
    indices, outside_stops, next_vertices, vertex_counts, farthest_points = workspace
    for group in range(start, stop):
        group_start, group_stop = starts[group], starts[group + 1]
        # The point farthest from any point is a hull vertex, even if all points are collinear.
        first_point = _find_farthest_point(xy, group_start, group_start, group_stop)
        farthest_points[group] = _find_farthest_point(xy, first_point, group_start, group_stop)
        indices[group_start], indices[first_point] = first_point, group_start
        outside_stops[group_start], next_vertices[group_start] = group_stop, group_start
        if farthest_points[group] == group_start and first_point == group_start:
            vertex_counts[group] = 1
            continue
        _split_edge(xy, workspace, group_start, farthest_points[group])
        vertex, vertex_count = group_start, 0
        while vertex != group_start or not vertex_count:
            if outside_stops[vertex] > vertex + 1:
                _split_edge(xy, workspace, vertex, _find_apex(xy, workspace, vertex))
            else:
                indices[group_start + vertex_count] = indices[vertex]
                vertex, vertex_count = next_vertices[vertex], vertex_count + 1
        vertex_counts[group] = vertex_count


@jit_helper
def _find_farthest_point(xy: FloatArray, origin: int, start: int, stop: int) -> int:
    x, y = xy[origin, 0], xy[origin, 1]
    max_rdist, farthest_point = 0.0, origin
    for i in range(start, stop):
        rdist = (xy[np.uint64(i), 0] - x) ** 2 + (xy[np.uint64(i), 1] - y) ** 2
        if rdist > max_rdist:
            max_rdist, farthest_point = rdist, i
    return farthest_point


@jit_inline
def _make_edge(xy: FloatArray, source: int, target: int) -> _Edge:
    x, y = xy[source, 0], xy[source, 1]
    return x, y, xy[target, 0] - x, xy[target, 1] - y


@jit_inline
def _compute_cross_product(xy: FloatArray, edge: _Edge, point: int) -> float:
    """Return a value that is positive if `point` is right of `edge`, and exactly 0 at its ends."""
    x, y, dx, dy = edge
    return (xy[np.uint64(point), 0] - x) * dy - (xy[np.uint64(point), 1] - y) * dx


@jit_inline
def _find_apex(xy: FloatArray, workspace: HullWorkspace, vertex: int) -> int:
    """Return the point farthest outside the outgoing edge of `vertex`."""
    indices = workspace.indices
    edge = _make_edge(xy, indices[vertex], indices[workspace.next_vertices[vertex]])
    max_cross_product, apex = 0.0, indices[vertex + 1]
    for i in range(np.uint64(vertex + 1), np.uint64(workspace.outside_stops[vertex])):
        cross_product = _compute_cross_product(xy, edge, indices[i])
        if cross_product > max_cross_product:
            max_cross_product, apex = cross_product, indices[i]
    return apex


@jit_helper
def _split_edge(xy: FloatArray, workspace: HullWorkspace, vertex: int, apex: int) -> None:
    """Insert the point `apex` after `vertex`, and discard the points inside the new triangle."""
    indices, outside_stops, next_vertices, _, _ = workspace
    stop = outside_stops[vertex]
    first_edge = _make_edge(xy, indices[vertex], apex)
    apex_vertex = _partition_points(xy, indices, first_edge, vertex + 1, stop)
    second_edge = _make_edge(xy, apex, indices[next_vertices[vertex]])
    second_stop = _partition_points(xy, indices, second_edge, apex_vertex, stop)
    indices[second_stop] = indices[apex_vertex]  # in range, as `apex` is in neither partition
    indices[apex_vertex] = apex
    outside_stops[apex_vertex], next_vertices[apex_vertex] = second_stop + 1, next_vertices[vertex]
    outside_stops[vertex] = next_vertices[vertex] = apex_vertex


@jit_inline
def _partition_points(xy: FloatArray, indices: IntArray, edge: _Edge, start: int, stop: int) -> Any:
    """Move the points outside `edge` to the front, without branching; return their end index."""
    outside_stop = np.uint64(start)
    for i in range(np.uint64(start), np.uint64(stop)):
        point = indices[i]
        indices[i] = indices[outside_stop]
        indices[outside_stop] = point
        outside_stop += np.uint64(_compute_cross_product(xy, edge, point) > 0)
    return np.int64(outside_stop)
