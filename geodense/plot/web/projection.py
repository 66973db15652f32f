"""Conversion of display coordinates to world coordinates: Leaflet's unit square, with y down."""

from dataclasses import dataclass

import numpy as np
from pyproj import CRS

from geodense.geometry.crs import LON_LAT, has_lon_lat
from geodense.geometry.metrics import EARTH_RADIUS, reproject_coordinates
from geodense.plot.projection import DisplayProjection, PolarProjection, select_projection
from geodense.typing import Bounds, FloatArray

_MAX_MERCATOR_LATITUDE = 85.0511


@dataclass(frozen=True)
class MercatorProjection:
    """Web Mercator, the projection of base maps. World x has a period of 1."""

    display: DisplayProjection

    def to_world(self, display_xy: FloatArray) -> FloatArray:
        lat = np.radians(display_xy[:, 1].clip(-_MAX_MERCATOR_LATITUDE, _MAX_MERCATOR_LATITUDE))
        y = 0.5 - np.arctanh(np.sin(lat)) / (2 * np.pi)
        return np.column_stack([display_xy[:, 0] / 360 + 0.5, y])

    def from_world(self, world_xy: FloatArray) -> FloatArray:
        lat = np.arctan(np.sinh((0.5 - world_xy[:, 1]) * 2 * np.pi))
        return np.column_stack([(world_xy[:, 0] - 0.5) * 360, np.degrees(lat)])


@dataclass(frozen=True)
class PlanarProjection:
    """A linear mapping for data without a base map: plain x, y, a pole or another planet."""

    display: DisplayProjection
    #: The center and side length of the world square, in display coordinates.
    center: FloatArray
    size: float

    def to_world(self, display_xy: FloatArray) -> FloatArray:
        return 0.5 + (display_xy - self.center) / [self.size, -self.size]

    def from_world(self, world_xy: FloatArray) -> FloatArray:
        return self.center + (world_xy - 0.5) * [self.size, -self.size]


type WebProjection = MercatorProjection | PlanarProjection


def select_web_projection(xy: FloatArray, crs: CRS | None) -> tuple[WebProjection, FloatArray]:
    """Select the projection for the points `xy`, and return it with their display coordinates."""
    if _is_earth_crs(crs):
        xy, crs = reproject_coordinates(xy, crs, LON_LAT), LON_LAT
    finite_xy = xy if np.isfinite(xy).all() else xy[np.isfinite(xy).all(axis=1)]
    display = select_projection(finite_xy, crs)
    if crs is LON_LAT and not isinstance(display, PolarProjection):
        if not len(finite_xy) or np.abs(finite_xy[:, 1]).min() < _MAX_MERCATOR_LATITUDE:
            return MercatorProjection(display), display.project_points(xy)
        display = PolarProjection(crs, int(np.sign(finite_xy[0, 1])))
    display_xy = display.project_points(finite_xy) if len(finite_xy) else np.zeros((1, 2))
    low, high = np.array([[axis.min(), axis.max()] for axis in display_xy.T]).T
    projection = PlanarProjection(display, (low + high) / 2, 2 * (high - low).max() or 2)
    return projection, display.project_points(xy)


def to_world_bounds(projection: WebProjection, extent: Bounds) -> list[float]:
    """Convert a display `extent` to left, top, right and bottom in world coordinates."""
    west, south, east, north = extent
    return projection.to_world(np.array([[west, north], [east, south]])).ravel().tolist()


def _is_earth_crs(crs: CRS | None) -> bool:
    ellipsoid = crs.ellipsoid if crs and has_lon_lat(crs) else None
    return bool(ellipsoid and abs(ellipsoid.semi_major_metre / EARTH_RADIUS - 1) < 0.01)
