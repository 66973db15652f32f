"""The bounding box that a raster must cover, in working coordinates.

On the sphere, west is in −180..180 and east may exceed 180, so a box can cross the antimeridian.
"""

import math

import numpy as np

from geodense._numba.grid_kde.spherical_convolution import compute_longitude_radius
from geodense._numba.histogram.longitudes import find_extreme_longitudes
from geodense.errors import InputError
from geodense.geometry.bounds import MIN_LONGITUDE_GAP, find_shortest_longitude_span
from geodense.geometry.metrics import Metric, Sphere
from geodense.inputs.point_set import PointSet
from geodense.typing import Bounds, FloatArray


def compute_extent_points(points: PointSet) -> FloatArray:
    """Return a few points with the same extent as `points`.

    The results for several partitions can be concatenated to get the extent of their union.
    """
    if not len(points):
        return np.empty((0, 2))
    west, south, east, north = points.bounds
    if not isinstance(points.metric, Sphere) or east - west < MIN_LONGITUDE_GAP:
        return np.array([[west, south], [east, north]])
    extremes = find_extreme_longitudes(points.xy)
    return np.column_stack([extremes, np.repeat([south, north], len(extremes) // 2)])


def compute_extent(xy: FloatArray, metric: Metric, margin: float = 0.0) -> Bounds:
    """Return the smallest box that contains everything within the distance `margin` of `xy`."""
    if not len(xy):
        raise InputError(
            "There are no valid points to derive the raster's extent from; give bounds."
        )
    (west, south), (east, north) = xy.min(axis=0).tolist(), xy.max(axis=0).tolist()
    radius = margin / metric.scale
    if not isinstance(metric, Sphere):
        return west - radius, south - radius, east + radius, north + radius
    if east - west >= MIN_LONGITUDE_GAP:
        west, east = find_shortest_longitude_span(xy[:, 0])
    max_abs_latitude = math.radians(max(north, -south))
    dx, dy = math.degrees(compute_longitude_radius(max_abs_latitude, radius)), math.degrees(radius)
    return _normalize_extent(west - dx, south - dy, east + dx, north + dy)


def _normalize_extent(west: float, south: float, east: float, north: float) -> Bounds:
    """Wrap `west` into −180..180, clamp the latitudes, and widen a nearly global box to 360°."""
    if east - west > 360 - MIN_LONGITUDE_GAP / 2:
        west, east = -180.0, 180.0
    shift = 360 * math.floor((west + 180) / 360)
    return west - shift, max(south, -90.0), east - shift, min(north, 90.0)
