"""Projections from a CRS to display coordinates, which are the data coordinates of a map."""

import math
from dataclasses import dataclass
from typing import override

import numpy as np
import shapely
from pyproj import CRS

from geodense.geometry.crs import select_metric
from geodense.geometry.metrics import Metric, reproject_coordinates
from geodense.typing import Bounds, FloatArray, GeometryArray

#: The map's edge moves to a gap in longitude that is this many degrees wider than the one at 180°.
_MIN_GAP_ADVANTAGE = 30


@dataclass(frozen=True)
class DisplayProjection:
    """The identity projection, for projected or plain coordinates."""

    crs: CRS | None

    def project_from_crs(self, xy: FloatArray, crs: CRS | None) -> FloatArray:
        """Convert `xy` from any `crs` to display coordinates."""
        return self.project_points(reproject_coordinates(xy, crs, self.crs))

    def project_points(self, xy: FloatArray) -> FloatArray:
        """Convert `xy` from `self.crs` to display coordinates."""
        return xy

    def unproject_points(self, xy: FloatArray) -> FloatArray:
        """Convert `xy` from display coordinates to `self.crs`."""
        return xy

    def project_geometries(self, geometries: GeometryArray) -> GeometryArray:
        """Convert `geometries` from `self.crs` to display coordinates; their count may change."""
        return geometries

    def compute_aspect(self, extent: Bounds) -> float:
        """Return the displayed length of a unit of y relative to a unit of x."""
        return 1.0

    def clip_extent(self, extent: Bounds) -> Bounds:
        """Restrict `extent` to the valid range of display coordinates."""
        return extent


@dataclass(frozen=True)
class LonLatProjection(DisplayProjection):
    """The equirectangular projection, with longitudes from `west` to `west` + 360."""

    west: float

    @override
    def project_points(self, xy: FloatArray) -> FloatArray:
        lon = xy[:, 0]
        if not len(xy) or self.west <= lon.min() <= lon.max() <= self.west + 360:
            return xy
        return np.column_stack([lon - 360 * np.floor((lon - self.west) / 360), xy[:, 1]])

    @override
    def project_geometries(self, geometries: GeometryArray) -> GeometryArray:
        shifts = np.array([[-360.0, 0], [0, 0], [360, 0]])
        return np.concatenate([shapely.transform(geometries, shift.__add__) for shift in shifts])

    @override
    def compute_aspect(self, extent: Bounds) -> float:
        _, south, _, north = extent
        return 1 / math.cos(math.radians(min(abs(south + north) / 2, 89.9999)))

    @override
    def clip_extent(self, extent: Bounds) -> Bounds:
        west, south, east, north = extent
        if west < self.west or east > self.west + 360:
            west, east = self.west, self.west + 360
        return west, max(south, -90), east, min(north, 90)


@dataclass(frozen=True)
class PolarProjection(DisplayProjection):
    """The polar azimuthal equidistant projection, in degrees from the pole."""

    #: 1 for the north pole, -1 for the south pole.
    pole: int

    @override
    def project_points(self, xy: FloatArray) -> FloatArray:
        angle, radius = np.radians(xy[:, 0]), 90 - self.pole * xy[:, 1]
        return np.column_stack([radius * np.sin(angle), -self.pole * radius * np.cos(angle)])

    @override
    def unproject_points(self, xy: FloatArray) -> FloatArray:
        x, y = xy.T
        lon = np.degrees(np.arctan2(x, -self.pole * y))
        return np.column_stack([lon, self.pole * (90 - np.hypot(x, y))])

    @override
    def project_geometries(self, geometries: GeometryArray) -> GeometryArray:
        # Exclude the opposite pole, which projects to a circle around the map.
        south, north = sorted([-30 * self.pole, 91 * self.pole])
        clipped = shapely.clip_by_rect(geometries, -361, south, 361, north)
        return shapely.transform(shapely.segmentize(clipped, 2), self.project_points)


def select_projection(xy: FloatArray, crs: CRS | None) -> DisplayProjection:
    """Select the projection for the points `xy`, which are in degrees if `crs` is geographic."""
    if crs is None or not crs.is_geographic:
        return DisplayProjection(crs)
    if not len(xy):
        return LonLatProjection(crs, -180)
    lon, lat = xy.T
    occupied_lon = np.flatnonzero(np.bincount((lon + 900).astype(np.intp) % 360)) - 180
    gaps = np.diff(occupied_lon, append=occupied_lon[0] + 360)
    max_gap, antimeridian_gap = gaps.max(), gaps[-1]
    lon_span = 360 - max_gap
    # For the south pole, latitudes are negated.
    for pole, max_lat, min_lat in (1, lat.max(), lat.min()), (-1, -lat.min(), -lat.max()):
        if (min_lat > 50 and lon_span > 120) or (min_lat > 0 and max_lat > 85 and lon_span > 20):
            return PolarProjection(crs, pole)
    if max_gap >= antimeridian_gap + _MIN_GAP_ADVANTAGE:
        return LonLatProjection(crs, float(occupied_lon[gaps.argmax()] + (max_gap + 1) / 2))
    if antimeridian_gap < _MIN_GAP_ADVANTAGE:
        return LonLatProjection(crs, -180)
    return LonLatProjection(crs, float(occupied_lon[0] - (antimeridian_gap - 1) / 2))


def create_display_metric(crs: CRS | None) -> Metric:
    """Return a metric whose working CRS is `crs`, in degrees from Greenwich if it is geographic."""
    name = "haversine" if crs is not None and crs.is_geographic else "projected"
    return select_metric(name, crs, np.empty((0, 2)), (0, 0, 0, 0))
