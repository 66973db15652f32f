"""Bounding boxes: validation, conversion to working coordinates, and containment."""

import math

import numpy as np
from pyproj import CRS

from geodense.errors import InputError, Parameter
from geodense.geometry.antimeridian import get_x_period
from geodense.geometry.metrics import Metric, Sphere, get_transformer
from geodense.typing import BoolArray, Bounds, BoundsLike, FloatArray

#: In degrees. An extent crosses 180° only if the data has a longitude gap at least this wide.
MIN_LONGITUDE_GAP = 30.0

_SAMPLES_PER_SIDE = 361
#: A point is in a projection's domain if unprojecting and projecting it moves it less than this.
_ROUND_TRIP_TOLERANCE_METERS = 1000.0


def resolve_bounds(bounds: object, metric: Metric) -> Bounds:
    """Validate the user's `bounds`, and convert them from the layer's CRS to the working CRS."""
    try:
        west, south, east, north = np.asarray(bounds, dtype=float).reshape(4).tolist()
    except TypeError, ValueError:
        west = south = east = north = math.nan
    is_geographic = metric.crs is not None and metric.crs.is_geographic
    is_ordered = south < north and (west < east or (is_geographic and west != east))
    if not is_ordered or not math.isfinite(east - west + north - south):
        raise InputError(
            t"{Parameter('bounds', bounds)} is not a valid bounding box. Give four numbers in the "
            t"CRS of the points: west, south, east, north."
        )
    if not isinstance(metric, Sphere):
        return west, south, east, north
    if metric.crs != metric.working_crs:
        west, south, east, north = _unproject_bounds((west, south, east, north), metric)
    if not (max(abs(west), abs(east)) <= 540 and -90 <= south < north <= 90):
        raise InputError(
            t"{Parameter('bounds', bounds)} is outside the valid range of coordinates. Give west, "
            t"south, east, north in the CRS of the points, {metric.crs and metric.crs.name}."
        )
    if east < west:
        east = west + ((east - west) % 360 or 360)
    return west, south, min(east, west + 360), north


def are_within_bounds(xy: FloatArray, bounds: BoundsLike, crs: CRS | None) -> BoolArray:
    """Return a mask of the points in or on `bounds`, which may cross 180°. Both are in `crs`."""
    west, south, east, north = np.asarray(bounds, dtype=float).reshape(4)
    x_offsets, width = xy[:, 0] - west, east - west
    if period := get_x_period(crs):
        tolerance = 1e-14 * period  # the rounding error of wrapping a longitude
        x_offsets = (x_offsets + tolerance) % period
        width = (width if width > 0 else width % period or period) + 2 * tolerance
    return (x_offsets >= 0) & (x_offsets <= width) & (xy[:, 1] >= south) & (xy[:, 1] <= north)


def find_shortest_longitude_span(lon: FloatArray) -> tuple[float, float]:
    """Return the west and east limits of two or more longitudes. East may exceed 180."""
    lon = np.sort(np.where(np.abs(lon) > 180, lon - np.copysign(360, lon), lon))
    gaps = np.diff(lon)
    gap_index = int(gaps.argmax())
    if gaps[gap_index] < max(lon[0] + 360 - lon[-1], MIN_LONGITUDE_GAP):
        return float(lon[0]), float(lon[-1])
    return float(lon[gap_index + 1]), float(lon[gap_index] + 360)


def _unproject_bounds(bounds: Bounds, metric: Sphere) -> Bounds:
    """Return the lon/lat extent of `bounds` in the layer's CRS; NaN if outside its domain."""
    assert metric.crs is not None
    west, south, east, north = bounds
    corners = [west, south], [east, south], [east, north], [west, north]
    boundary = np.linspace(corners, np.roll(corners, 1, axis=0), _SAMPLES_PER_SIDE).reshape(-1, 2)
    boundary_lon_lat = metric.to_working(boundary)
    round_trip_errors = np.abs(metric.to_layer(boundary_lon_lat) - boundary).max(axis=1)
    meters_per_unit = metric.crs.axis_info[0].unit_conversion_factor
    in_domain = round_trip_errors * meters_per_unit < _ROUND_TRIP_TOLERANCE_METERS
    longer_side = max(east - west, north - south) * meters_per_unit
    if get_x_period(metric.crs) or (in_domain.all() and longer_side < metric.scale):
        transformer = get_transformer(metric.crs, metric.working_crs)
        return transformer.transform_bounds(*bounds, densify_pts=101)
    # A boundary that leaves the domain (as in Robinson) or encloses both poles does not determine
    # the extent. Test a lon/lat grid for containment, and refine it once.
    extent: Bounds = (-180, -90, 180, 90)
    for _ in range(2):
        longitudes, latitudes = np.linspace(extent[:2], extent[2:], _SAMPLES_PER_SIDE).T
        samples = np.stack(np.meshgrid(longitudes, latitudes), axis=-1).reshape(-1, 2)
        is_inside = are_within_bounds(metric.to_layer(samples), bounds, None)
        contained = np.vstack([boundary_lon_lat[in_domain], samples[is_inside]])
        if len(contained) < 2:
            return math.nan, math.nan, math.nan, math.nan
        west, east = find_shortest_longitude_span(contained[:, 0])
        lon_step, lat_step = (float(axis[1] - axis[0]) for axis in (longitudes, latitudes))
        south = max(contained[:, 1].min() - lat_step, -90)
        north = min(contained[:, 1].max() + lat_step, 90)
        west, east = (west - lon_step, east + lon_step) if east - west < 358 else (-180, 180)
        extent = west, float(south), east, float(north)
    return extent
