"""Construction of DBSCAN's grid index, and validation of its limits."""

import math
from typing import Any

from geodense._numba.dbscan.grid import MAX_EXTENT_IN_EPS, Grid, PointArrays, build_grid
from geodense._numba.sorting import MAX_POINTS
from geodense.errors import InputError, Parameter
from geodense.geometry.metrics import Metric, Sphere
from geodense.inputs.point_set import MAX_COORDINATE, PointSet
from geodense.units import to_microseconds


def build_grid_index(points: PointSet, eps: float, time_eps: float | None = None) -> Grid:
    """Index one or more points for neighbors within `eps` and, if given, `time_eps` seconds."""
    metric = points.metric
    if len(points) > MAX_POINTS:
        raise InputError(
            f"{len(points):,} points are over the limit of {MAX_POINTS:,} in memory; "
            "use geodense.distributed, or --scheduler."
        )
    is_spherical, min_eps = isinstance(metric, Sphere), compute_min_eps(points)
    if eps < min_eps:
        extent = _compute_extent(points) * metric.scale
        alternative = "" if is_spherical else ", or drop the outliers"
        raise InputError(
            t"{Parameter('eps', eps)} is too small to measure over an extent of "
            t"{extent:g}. Use {min_eps * 1.05:.2g} or more{alternative}."
        )
    times = None if time_eps is None else points.times
    attributes: dict[str, Any] = {
        "weights": points.weights,
        "groups": points.groups,
        "times": times,
    }
    arrays = PointArrays(points.xy, **{k: v for k, v in attributes.items() if v is not None})
    threshold = to_rdist(metric, eps)
    return build_grid(arrays, points.bounds, threshold, is_spherical, to_microseconds(time_eps))


def compute_min_eps(points: PointSet) -> float:
    """Return the minimum `eps` for which `points` can be indexed."""
    extent = _compute_extent(points)
    return points.metric.scale * max(extent / MAX_EXTENT_IN_EPS, 1 / MAX_COORDINATE)


def _compute_extent(points: PointSet) -> float:
    west, south, east, north = points.bounds
    return math.tau if isinstance(points.metric, Sphere) else max(east - west, north - south)


def to_rdist(metric: Metric, distance: float) -> float:
    """Return the finite rdist with which DBSCAN compares for `distance`."""
    # A larger distance adds no neighbor, and its square would overflow.
    return float(metric.to_reduced_distance(min(distance, 3 * MAX_COORDINATE * metric.scale)))
