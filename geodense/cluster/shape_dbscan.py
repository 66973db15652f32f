"""DBSCAN on lines and polygons, by the distance between their nearest points."""

import math

import numpy as np
import shapely

from geodense._numba.dbscan.sweeps import WEIGHT_TOLERANCE
from geodense._numba.shape_dbscan.index import (
    ShapeIndex,
    build_shape_index,
    compute_boxes,
    find_containment_candidates,
)
from geodense._numba.shape_dbscan.sweeps import Neighborhoods, assign_nearest_labels, cluster_shapes
from geodense.cluster.grid_index import to_rdist
from geodense.cluster.parameters import DbscanParameters
from geodense.errors import InputError, Parameter
from geodense.geometry.antimeridian import get_x_period
from geodense.geometry.metrics import Metric, Sphere
from geodense.inputs.point_set import PointSet
from geodense.typing import BoolArray, GeometryArray, IntArray
from geodense.units import to_microseconds
lazy from geodense.geometry.paths import (
    Paths,
    compute_max_edge_length,
    densify_paths,
    extract_paths,
)

#: On the sphere, a chord stays within this fraction of eps of the edge that it stands for. The
#: distance between two shapes is then right to 0.1% of eps.
_EDGE_TOLERANCE = 4e-4
MAX_ADDED_VERTICES = 50_000_000


def run_shape_dbscan(
    geometries: GeometryArray, points: PointSet, parameters: DbscanParameters
) -> tuple[IntArray, BoolArray]:
    """Return the labels and the core mask of `geometries`, whose attributes `points` has."""
    weights = np.ones(len(points)) if points.weights is None else points.weights
    min_weight = parameters.min_samples - WEIGHT_TOLERANCE
    index, neighborhoods = _index_shapes(geometries, points, parameters)
    return cluster_shapes(index, neighborhoods, weights, min_weight, parameters.border)


def label_by_nearest_core_shape(
    geometries: GeometryArray, points: PointSet, core_labels: IntArray, parameters: DbscanParameters
) -> IntArray:
    """Return `core_labels`, with each −1 replaced by the label of the nearest core neighbor."""
    return assign_nearest_labels(*_index_shapes(geometries, points, parameters), core_labels)


def _extract_dense_paths(geometries: GeometryArray, metric: Metric, eps: float) -> Paths:
    """Return the paths of `geometries`, with edges that chords can stand for."""
    paths = extract_paths(geometries)
    if not isinstance(metric, Sphere):
        return paths
    max_length = compute_max_edge_length(metric, _EDGE_TOLERANCE * eps)
    added_counts = shapely.length(geometries) // max_length
    if added_counts.sum() > MAX_ADDED_VERTICES:
        raise InputError(
            t"{Parameter('eps', eps)} is too small for shapes this long on the globe: they would "
            t"need {added_counts.sum():,.0f} more vertices, and the limit is "
            t"{MAX_ADDED_VERTICES:,}. Raise it, or project the layer and use "
            t"{Parameter('metric', 'projected')}."
        )
    return densify_paths(paths, max_length) if added_counts.any() else paths


def _index_shapes(
    geometries: GeometryArray, points: PointSet, parameters: DbscanParameters
) -> tuple[ShapeIndex, Neighborhoods]:
    metric = points.metric
    paths = _extract_dense_paths(geometries, metric, parameters.eps)
    coordinates = metric.to_cartesian(metric.to_working(paths.xy))
    vertices = np.zeros((len(paths.xy), 3))
    vertices[:, : len(coordinates)] = coordinates.T
    is_spherical = isinstance(metric, Sphere)
    index = build_shape_index(
        vertices, paths.offsets, paths.geometry_indices, points.groups, is_spherical
    )

    max_rdist = to_rdist(metric, parameters.eps)
    containers, contained = _find_containments(
        geometries, paths, index, metric, math.sqrt(max_rdist)
    )
    sources, targets = np.append(containers, contained), np.append(contained, containers)
    offsets = np.append(0, np.cumsum(np.bincount(sources, minlength=len(points))))
    time_eps = parameters.time_eps_seconds
    times = np.empty(0) if time_eps is None or points.times is None else points.times
    return index, Neighborhoods(
        max_rdist, times, to_microseconds(time_eps), offsets, targets[np.argsort(sources)]
    )


def _find_containments(
    geometries: GeometryArray, paths: Paths, index: ShapeIndex, metric: Metric, eps: float
) -> tuple[IntArray, IntArray]:
    """Return pairs of a polygon and a shape inside it; at least all that are beyond `eps`."""
    first_paths = np.flatnonzero(np.diff(paths.geometry_indices, prepend=-1, append=-1))
    vertex_offsets = paths.offsets[first_paths]
    boxes = compute_boxes(index.vertices, vertex_offsets[:-1], vertex_offsets[1:] - 1)
    is_polygon = shapely.get_dimensions(geometries) == 2
    polygons, polylines = find_containment_candidates(index, boxes, is_polygon, eps)
    # A path that no ring is near is inside entirely or not at all, so one vertex decides.
    polylines = polylines[np.isin(index.first_vertices[polylines], paths.offsets, kind="table")]
    xy, shapes = paths.xy[index.first_vertices[polylines]], index.shapes[polylines]
    if isinstance(metric, Sphere) and (period := get_x_period(metric.crs)):
        xy = np.concatenate([np.add(xy, [shift, 0]) for shift in (-period, 0, period)])
        shapes = np.tile(shapes, 3)
    pairs = shapely.STRtree(shapely.points(xy)).query(geometries[polygons], "intersects")
    containers, contained = polygons[pairs[0]], shapes[pairs[1]]
    is_same_group = index.roots[containers] == index.roots[contained]
    return containers[is_same_group], contained[is_same_group]
