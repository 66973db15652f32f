"""Validation of polygon input: zones to count in, and land."""

import os
from typing import Any

import geopandas
import numpy as np
import shapely
from pyproj import CRS

from geodense import io
from geodense.errors import InputError, Parameter, Row
from geodense.geometry.antimeridian import get_x_period
from geodense.typing import PolygonsLike

_ACCEPTED_TYPES = [shapely.GeometryType[name] for name in ("MISSING", "POLYGON", "MULTIPOLYGON")]


def resolve_polygons(
    source: PolygonsLike, parameter: str, crs: CRS | None, *, skip_other_types: bool = False
) -> geopandas.GeoDataFrame:
    """Return `source` as a validated polygon layer, in its own CRS.

    Args:
        source: A layer, its path, or shapely polygons, which are assumed to be in `crs`.
        parameter: The name of the public parameter that `source` was passed as.
        crs: The CRS of the data that the polygons will be compared with.
        skip_other_types: Return only the polygon parts, of which there must be at least one.
            By default every row is returned, and a point or a line is an error.
    """
    layer = _to_geodataframe(source, parameter, crs)
    if (layer.crs is None) != (crs is None):
        lacking = "the points have" if crs is None else t"{Parameter(parameter)} has"
        raise InputError(
            t"Only {lacking} no CRS, so the two layers cannot be compared; give it with set_crs()."
        )
    _validate_range(layer, parameter)
    if skip_other_types:
        parts = layer.geometry.explode().explode()  # a collection may contain multipolygons
        parts = parts[parts.geom_type == "Polygon"]
        if not len(parts):
            raise InputError(
                t"{Parameter(parameter)} has no polygons; give a polygon layer, such as "
                t"data/ne_50m_land.zip."
            )
        return parts.reset_index(drop=True).to_frame("geometry")
    geometries = np.asarray(layer.geometry.array)
    is_accepted = np.isin(shapely.get_type_id(geometries), _ACCEPTED_TYPES)
    invalid_rows = np.flatnonzero(~is_accepted & ~shapely.is_empty(geometries))
    if len(invalid_rows):
        row = int(invalid_rows[0])
        raise InputError(
            t"{Row(row)} of {Parameter(parameter)} is a {geometries[row].geom_type}. Give the "
            t"points first and the polygons second; buffer() makes polygons of points and lines."
        )
    return layer


def _to_geodataframe(source: Any, parameter: str, crs: CRS | None) -> geopandas.GeoDataFrame:
    if isinstance(source, str | os.PathLike):
        return io.read(source)
    if isinstance(source, geopandas.GeoDataFrame):
        return source
    if isinstance(source, geopandas.GeoSeries):
        return source.to_frame("geometry")
    geometries = np.array(source, object).ravel()
    if not shapely.is_valid_input(geometries).all():
        raise InputError(
            t"{Parameter(parameter)} is a {type(source).__name__}; give a GeoDataFrame, a "
            t"GeoSeries, a path or shapely polygons."
        )
    return geopandas.GeoDataFrame(geometry=geometries, crs=crs)


def _validate_range(layer: geopandas.GeoDataFrame, parameter: str) -> None:
    """Raise `InputError` if a layer in a geographic CRS has coordinates that are not angles."""
    if layer.crs is None or not layer.crs.is_geographic:
        return
    corners = shapely.bounds(np.asarray(layer.geometry.array)).reshape(-1, 2)
    limits = get_x_period(layer.crs) * np.array([1.5, 0.25]) + 1e-6
    out_of_range = np.flatnonzero((np.abs(corners) > limits).any(axis=1))
    if len(out_of_range):
        x, y = corners[out_of_range[0]]
        raise InputError(
            t"{Row(int(out_of_range[0]) // 2)} of {Parameter(parameter)} extends to x={x:g}, "
            t"y={y:g}, which is beyond the globe. If these are metres or feet, set their CRS; "
            t"x is the longitude."
        )
