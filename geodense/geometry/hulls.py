"""Convex and concave hulls of groups of points.

Each group is projected to its own plane, where its hull is a ring of member indices. On a sphere,
a small group keeps its longitudes and latitudes, and a larger one uses the gnomonic projection,
which maps great circles to straight lines. A *global* group fits in no hemisphere.
"""

import math
from typing import NamedTuple

import numpy as np
import shapely
lazy from scipy.optimize import nnls

from geodense._numba.bounds import compute_bounding_box
from geodense._numba.shapes.hull import HullWorkspace, compute_convex_hulls, project_groups
from geodense.geometry import shapes
from geodense.geometry.areas import compute_planar_ring_areas, compute_ring_areas, get_unit_area
from geodense.geometry.groups import PointGroups
from geodense.geometry.metrics import Metric, Sphere
from geodense.geometry.polygons import make_valid
from geodense.geometry.tangent_plane import (
    compute_directions,
    compute_enu_basis,
    from_tangent_plane,
)
from geodense.typing import BoolArray, FloatArray, GeometryArray, IntArray
lazy from geodense._numba.planar.concave_hull import compute_concave_ring

#: A group with a larger angular radius is projected about its smallest enclosing cap, not its mean.
_MAX_GNOMONIC_RADIUS = math.radians(80)


class _Rings(NamedTuple):
    """Concatenated counterclockwise rings, and the vertex count of each."""

    member_indices: IntArray
    sizes: IntArray

    def select_rings(self, mask: BoolArray) -> _Rings:
        return _Rings(self.member_indices[np.repeat(mask, self.sizes)], self.sizes[mask])


def compute_hulls(
    groups: PointGroups, radii: FloatArray, ratio: float, west: float
) -> tuple[GeometryArray, FloatArray]:
    """Return each group's hull and its area. A `ratio` below 1 makes the hulls concave.

    `radii` are the distances from each center to its farthest member. The hull of collinear or
    coincident points is a thin rectangle, whose area is reported as 0.
    """
    metric, xy = groups.metric, groups.xy
    planar_xy, is_small, is_global = _project_to_planes(groups, radii)
    rings, endpoints = _compute_convex_rings(groups, planar_xy)
    # A degree of longitude is shorter than a degree of latitude.
    is_in_degrees = is_small & isinstance(metric, Sphere)
    x_scales = np.where(is_in_degrees, np.cos(np.radians(groups.centers[:, 1])), 1)
    lengths = metric.compute_paired_distances(*xy[endpoints])
    buffers = shapes.compute_buffer_distances(xy[endpoints[0]], lengths, metric)
    is_degenerate = _are_degenerate(planar_xy, x_scales, rings, endpoints, buffers, lengths)
    is_degenerate &= ~is_global
    has_ring = ~is_degenerate & ~is_global
    if ratio < 1:
        rings = _compute_concave_rings(groups, planar_xy, rings, x_scales, ratio, has_ring)

    hulls, areas = np.empty(len(groups), object), np.zeros(len(groups))
    member_indices, sizes = rings.select_rings(has_ring)
    vertices = xy.take(member_indices, axis=0)
    hulls[has_ring] = shapes.create_polygons(vertices, sizes, is_small[has_ring], metric, west)
    areas[has_ring] = compute_ring_areas(vertices, sizes, metric)
    if is_degenerate.any():
        start_xy, end_xy = xy[endpoints[:, is_degenerate]]
        corners = _buffer_segments(start_xy, end_xy, buffers[is_degenerate], metric)
        hulls[is_degenerate] = shapes.create_polygons(
            corners, np.full(is_degenerate.sum(), 4), is_small[is_degenerate], metric, west
        )
    for group in np.flatnonzero(is_global).tolist():
        unit_vectors = groups.get_coordinates(group)
        hulls[group], areas[group] = _compute_global_hull(unit_vectors, metric, ratio, west)
    return make_valid(hulls) if ratio < 1 else hulls, areas * get_unit_area(metric)


def find_hull_vertices(groups: PointGroups) -> IntArray:
    """Return the member indices of the convex hulls' vertices. No group may be global."""
    _, farthest = groups.find_extreme_members()
    radii = groups.metric.compute_paired_distances(groups.centers, groups.xy[farthest])
    planar_xy, _, _ = _project_to_planes(groups, radii)
    rings, _ = _compute_convex_rings(groups, planar_xy)
    return rings.member_indices


def _project_to_planes(
    groups: PointGroups, radii: FloatArray
) -> tuple[FloatArray, BoolArray, BoolArray]:
    """Return the members' planar coordinates, and masks of the small and the global groups."""
    is_small = shapes.can_use_straight_edges(groups.centers, radii, groups.metric)
    is_global = np.zeros(len(groups), bool)
    if not isinstance(groups.metric, Sphere):
        return groups.xy, is_small, is_global
    west, _, east, _ = compute_bounding_box(groups.xy, 0, len(groups.xy))
    if is_small.all() and east - west < 180:  # no longitude needs unwrapping
        return groups.xy, is_small, is_global
    angular_radii, centers = radii / groups.metric.scale, groups.centers.copy()
    for group in np.flatnonzero(angular_radii > _MAX_GNOMONIC_RADIUS).tolist():
        cap_center = _find_enclosing_cap_center(groups.get_coordinates(group))
        if cap_center is None:
            is_global[group] = True
        else:
            centers[group] = groups.metric.from_cartesian(cap_center[:, None])[0]
    planar_xy = groups.xy.copy()
    groups.map_groups(
        project_groups, groups.members, compute_enu_basis(centers), is_small | is_global, planar_xy
    )
    return planar_xy, is_small, is_global


def _find_enclosing_cap_center(unit_vectors: FloatArray) -> FloatArray | None:
    """Return the direction of the smallest enclosing cap, or None if no hemisphere contains it."""
    # It is the direction of the point of the convex hull that is nearest to the origin.
    system = np.vstack([unit_vectors, np.ones(unit_vectors.shape[1])])
    center = unit_vectors @ nnls(system, np.array([0, 0, 0, 1.0]))[0]
    norm = np.linalg.norm(center)
    return center if norm > 1e-7 and (center @ unit_vectors).min() > 1e-8 * norm else None


def _compute_convex_rings(groups: PointGroups, planar_xy: FloatArray) -> tuple[_Rings, IntArray]:
    """Return the convex hulls, and the member indices (2, n) of their approximate diameters."""
    sizes = np.empty(len(groups), np.int64)
    endpoints = np.empty((2, len(groups)), np.int64)

    def compute_rings(start: int, stop: int) -> IntArray:
        # A workspace per range of groups stays in the cache, and is freed early.
        first, end = groups.members.starts[[start, stop]].tolist()
        starts, counts = groups.members.starts[start : stop + 1] - first, sizes[start:stop]
        indices, farthest = np.arange(end - first), endpoints[1, start:stop]
        outside_stops, next_vertices = np.empty((2, end - first), np.int64)
        workspace = HullWorkspace(indices, outside_stops, next_vertices, counts, farthest)
        compute_convex_hulls(starts, planar_xy[first:end], workspace, 0, stop - start)
        endpoints[0, start:stop] = indices[starts[:-1]]
        endpoints[:, start:stop] += first
        # The kernel moves each hull's vertices to the start of its group's slice.
        shifts = np.repeat(starts[:-1] + counts - np.cumsum(counts), counts)
        return indices[np.arange(len(shifts)) + shifts] + first

    member_indices = np.concatenate([np.empty(0, np.int64), *groups.map_groups(compute_rings)])
    return _Rings(member_indices, sizes), endpoints


def _are_degenerate(
    planar_xy: FloatArray,
    x_scales: FloatArray,
    rings: _Rings,
    endpoints: IntArray,
    buffers: FloatArray,
    lengths: FloatArray,
) -> BoolArray:
    """Return a mask of the hulls that are narrower than 1% of their buffer distance."""
    dx, dy = np.subtract(*planar_xy[endpoints]).T
    areas = compute_planar_ring_areas(planar_xy[rings.member_indices], rings.sizes) * x_scales
    return 2 * areas * lengths <= ((dx * x_scales) ** 2 + dy**2) * buffers / 100


def _buffer_segments(
    start_xy: FloatArray, end_xy: FloatArray, buffers: FloatArray, metric: Metric
) -> FloatArray:
    """Return the corners of rectangles that extend `buffers` beyond segments of any length."""
    forward = compute_directions(start_xy, end_xy, metric)
    backward = compute_directions(end_xy, start_xy, metric)
    is_point = metric.compute_paired_distances(start_xy, end_xy) == 0
    end_xy = np.where(is_point[:, None], start_xy, end_xy)
    backward = np.where(is_point, -forward, backward)
    # Each endpoint has two corners, at ±135° from the direction to the other endpoint.
    inward = (np.column_stack([forward, backward]) * buffers[:, None]).reshape(-1, 1)
    offsets = inward * [-1 + 1j, -1 - 1j]
    origins = np.hstack([start_xy, end_xy]).reshape(-1, 2)
    return from_tangent_plane(origins, offsets.real, offsets.imag, metric)


def _compute_concave_rings(
    groups: PointGroups,
    planar_xy: FloatArray,
    convex_rings: _Rings,
    x_scales: FloatArray,
    ratio: float,
    mask: BoolArray,
) -> _Rings:
    """Return `convex_rings` with a concave hull for each group where `mask` is true."""
    rings = np.split(convex_rings.member_indices, np.cumsum(convex_rings.sizes))

    def replace_rings(start: int, stop: int) -> None:
        for group in (start + np.flatnonzero(mask[start:stop])).tolist():
            members = groups.get_slice(group)
            ring = compute_concave_ring(planar_xy[members], float(x_scales[group]), float(ratio))
            if len(ring):
                rings[group] = members.start + ring

    groups.map_groups(replace_rings)
    return _Rings(np.concatenate(rings), np.array([len(ring) for ring in rings[:-1]], np.int64))


def _compute_global_hull(
    unit_vectors: FloatArray, metric: Metric, ratio: float, west: float
) -> tuple[shapely.Geometry, float]:
    """Return the hull of a global group, and its area on the unit sphere."""
    if ratio < 1:
        # Use the stereographic projection whose singular point is farthest from the members.
        candidates = np.mgrid[-165:180:30, -75:90:30].reshape(2, -1).T.astype(float)
        min_cosines = [
            (center @ unit_vectors).min() for center in metric.to_cartesian(candidates).T
        ]
        basis = compute_enu_basis(candidates[[np.argmax(min_cosines)]])[..., 0]
        east, north, up = basis @ unit_vectors
        # Rounding merges near-duplicates at the poles and ±180°.
        planar_xy = (np.column_stack([east, north]) / (1 + up[:, None])).round(12)
        if len(indices := compute_concave_ring(planar_xy, 1.0, float(ratio))):
            # Straight edges in this projection are not great circles, so densify them.
            boundary = shapely.segmentize(shapely.linearrings(planar_xy[indices]), 0.01)
            # Start at an added vertex: the area's fan apex must not be the antipode of a member.
            x, y = shapely.get_coordinates(boundary)[1:].T
            ring = metric.from_cartesian(basis.T @ np.array([2 * x, 2 * y, 1 - x * x - y * y]))
            sizes = np.array([len(ring)])
            polygons = shapes.create_polygons(ring, sizes, np.array([False]), metric, west)
            return polygons[0], compute_ring_areas(ring, sizes, metric)[0]
    return shapes.create_globe_polygon(metric, west), 4 * math.pi
