"""The argument `region`: the basins or the area in which a source records every storm."""

import functools
import os
from collections.abc import Collection
from typing import Any

import numpy as np
import shapely

from geodense.errors import InputError, Parameter
from geodense.geometry.antimeridian import wrap_longitudes
from geodense.hurricane.basins import (
    BASIN_ALIASES,
    BASIN_BITS,
    EARTH_SPHERE,
    BasinCode,
    get_basin_masks,
)
from geodense.inputs.polygons import resolve_polygons
from geodense.typing import BoolArray, BoundsLike, FloatArray, PolygonsLike

#: Basin codes, the bounds (west, south, east, north) in degrees, or polygons.
type RegionLike = BasinCode | Collection[BasinCode] | BoundsLike | PolygonsLike

ALL_BASINS_MASK = sum(BASIN_BITS.values())
#: The area is stored in every row of the tracks, so a detailed one is simplified.
_MAX_VERTICES = 100
#: Longitudes are stretched by at most the factor of this latitude, where few storms remain.
_MAX_STRETCH_LATITUDE = 60


def parse_region(region: RegionLike) -> tuple[int, str]:
    """Return the basin mask of `region`, and its area as WKT or "" if it has whole basins."""
    items: Any = region.split(",") if isinstance(region, str) else region
    is_sequence = isinstance(items, list | tuple | set | frozenset | np.ndarray)
    values = list(items) if is_sequence else []
    if values and all(isinstance(value, str) for value in values):
        codes = {BASIN_ALIASES.get(code, code) for code in (v.strip().upper() for v in values)}
        if codes <= BASIN_BITS.keys():
            return sum(BASIN_BITS[code] for code in codes), ""
        if isinstance(region, str) and os.path.exists(region):  # noqa: PTH110
            return ALL_BASINS_MASK, _format_polygons(region)
    elif not is_sequence or (values and shapely.is_geometry(values).all()):
        return ALL_BASINS_MASK, _format_polygons(items)
    elif len(values) == 4 and all(isinstance(value, int | float | np.number) for value in values):
        west, south, east, north = values
        if -90 <= south < north <= 90 and west != east and max(abs(west), abs(east)) <= 360:
            box = shapely.box(west, south, east + 360 * (east < west), north)
            return ALL_BASINS_MASK, shapely.to_wkt(box)
    raise InputError(
        t"{Parameter('region', region)} is not valid. Give basins ({', '.join(BASIN_BITS)}), the "
        t"bounds west, south, east, north in degrees, or a polygon layer."
    )


def _format_polygons(source: PolygonsLike) -> str:
    layer = resolve_polygons(source, "region", EARTH_SPHERE.crs, skip_other_types=True)
    area = simplified = layer.to_crs(EARTH_SPHERE.crs).make_valid().union_all()
    tolerance = 0.05
    while shapely.get_num_coordinates(simplified) > _MAX_VERTICES:
        # Eroding first keeps the result inside the area.
        simplified = area.simplify(tolerance).buffer(-2 * tolerance).simplify(tolerance)
        tolerance *= 2
    return str(shapely.to_wkt(simplified, rounding_precision=3))


@functools.lru_cache
def find_area_basins(area_wkt: str) -> int:
    """Return the mask of the basins that the area's boundary or interior is in."""
    area = shapely.from_wkt(area_wkt)
    west, south, east, north = area.bounds
    lattice = np.mgrid[west:east:5.0, south:north:5.0].reshape(2, -1).T
    boundary = shapely.get_coordinates(area.segmentize(0.25))
    lon_lat = np.vstack([boundary, lattice[shapely.intersects_xy(area, lattice)]])
    return int(np.bitwise_or.reduce(get_basin_masks(lon_lat)))


def are_within_area(lon_lat: FloatArray, area_wkt: str, margin: float) -> BoolArray:
    """Return whether each location is inside the area, and `margin` meters from its boundary.

    A negative `margin` enlarges the area.
    """
    area = shapely.from_wkt(area_wkt)
    # The copies join the parts of an area that is split at the antimeridian.
    copies = [
        shapely.transform(area, lambda xy, x=x: xy + np.array([x, 0])) for x in (-360, 0, 360)
    ]
    area = shapely.union_all(copies)
    wrapped, margin_degrees = (
        wrap_longitudes(lon_lat, -180),
        np.degrees(margin / EARTH_SPHERE.scale),
    )
    is_within = shapely.intersects_xy(area.buffer(max(-margin_degrees, 0)), wrapped)
    # Each band of latitude has its own scale of longitude.
    bands = np.minimum(np.ceil(np.abs(wrapped[:, 1]) / 5) * 5, _MAX_STRETCH_LATITUDE)
    for latitude in np.unique(bands[is_within]) if margin > 0 else ():
        scale, indices = [np.cos(np.radians(latitude)), 1], np.flatnonzero(bands == latitude)
        interior = shapely.transform(area, lambda xy, s=scale: xy * s).buffer(-margin_degrees)
        is_within[indices] &= shapely.intersects_xy(interior, wrapped[indices] * scale)
    return is_within
