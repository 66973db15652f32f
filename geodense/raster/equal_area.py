"""Equal-area grids, which replace longitude and latitude where cell areas would differ."""

import math
from dataclasses import replace

import numpy as np
from pyproj import CRS
lazy from pyproj.crs import CoordinateOperation, ProjectedCRS
lazy from pyproj.crs.coordinate_operation import (
    LambertAzimuthalEqualAreaConversion,
    LambertCylindricalEqualAreaConversion,
)

from geodense.geometry.metrics import Plane, reproject_coordinates
from geodense.raster.grid import RasterGrid, create_grid_from_bounds
from geodense.typing import Bounds

_MAX_AREA_RATIO = 1.02
#: Poleward of this latitude, the cells of a cylindrical grid are too elongated.
_MAX_CYLINDRICAL_LATITUDE = 80


def has_unequal_cells(grid: RasterGrid) -> bool:
    """Return whether the cells of the lon/lat `grid` differ in area by more than 2%."""
    cosines = np.cos(np.radians(grid.y_centers))
    return bool(cosines.max() > _MAX_AREA_RATIO * cosines.min())


def create_equal_area_grid(
    extent: Bounds, lon_lat_crs: CRS, cell_size: float, *, snap: bool
) -> RasterGrid:
    """Create a grid that covers the lon/lat `extent` with cells of area `cell_size`²."""
    west, south, east, north = extent
    center_lon = round(((west + east) / 2 + 180) % 360 - 180, 6) if east - west < 360 else 0
    is_polar = max(north, -south) > _MAX_CYLINDRICAL_LATITUDE and south * north > 0
    conversion: CoordinateOperation
    if is_polar:
        conversion = LambertAzimuthalEqualAreaConversion(math.copysign(90, north), center_lon)
    else:
        conversion = LambertCylindricalEqualAreaConversion(
            round(abs(south + north) / 2, 2), center_lon
        )
    name = f"Lambert {'azimuthal' if is_polar else 'cylindrical'} equal-area"
    crs = CRS(ProjectedCRS(conversion, name, geodetic_crs=lon_lat_crs).to_wkt())
    if east - west >= 360:
        west, east = -180, 180
    # A parallel is farthest along an axis at its ends, or at a multiple of 90° from the center.
    longitudes = np.clip((west + east) / 2 + np.arange(-180, 181, 90), west, east)
    lon_lat = np.stack(np.meshgrid(longitudes, [south, north]), -1).reshape(-1, 2)
    xy = reproject_coordinates(lon_lat, lon_lat_crs, crs)
    (left, bottom), (right, top) = xy.min(axis=0).tolist(), xy.max(axis=0).tolist()
    plane = Plane(crs, crs, 1.0)
    grid = create_grid_from_bounds((left, bottom, right, top), plane, cell_size, snap=snap)
    if is_polar:
        return grid
    corner = np.array([[center_lon + 90.0, 90.0]])
    ((quarter_width, max_y),) = reproject_coordinates(corner, lon_lat_crs, crs).tolist()
    left, width = _fit_axis(grid.west, cell_size, grid.shape[1], 2 * quarter_width)
    top, height = _fit_axis(-grid.north, cell_size, grid.shape[0], max_y)
    return replace(grid, west=left, north=-top, pixel_width=width, pixel_height=height)


def _fit_axis(start: float, step: float, count: int, limit: float) -> tuple[float, float]:
    """Return the start and step that keep `count` cells within ±`limit`, the edge of the map."""
    step = min(step, 2 * limit / count)
    return min(max(start, -limit), limit - count * step), step
