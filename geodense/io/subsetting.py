"""Apply `columns` and `bbox` exactly, after a reader has skipped what it can."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from pyproj import CRS
lazy import geopandas
lazy import shapely

from geodense.errors import InputError, Parameter
from geodense.io import geometry_encoding
from geodense.io.layer import FrameLayer, Layer, TableLayer
from geodense.io.names import find_name
from geodense.io.read_options import ReadOptions
from geodense.typing import BoolArray, Bounds


def subset_table(layer: TableLayer, options: ReadOptions) -> TableLayer:
    if options.columns is not None:
        index_names = (layer.table.schema.pandas_metadata or {}).get("index_columns", [])
        names = _select_names(layer, options.columns, layer.geometry_name)
        names += [name for name in layer.column_names if name in index_names and name not in names]
        other_geometries = {
            name: crs for name, crs in layer.other_geometries.items() if name in names
        }
        layer = replace(layer, table=layer.table.select(names), other_geometries=other_geometries)
    if options.bbox is None:
        return layer
    mask = _find_intersecting_rows(layer, options.bbox)
    return replace(
        layer, table=layer.table.filter(mask), xy=None if layer.xy is None else layer.xy[mask]
    )


def subset_frame(frame: geopandas.GeoDataFrame, options: ReadOptions) -> geopandas.GeoDataFrame:
    if options.columns is not None:
        frame = frame[_select_names(FrameLayer(frame), options.columns, frame.active_geometry_name)]
    if options.bbox is None:
        return frame
    return frame[_find_intersecting_rows(FrameLayer(frame), options.bbox)]


def _select_names(layer: Layer, columns: Sequence[str], geometry_name: Any) -> list[Any]:
    names = [find_name(name, layer.column_names) for name in columns]
    return list(dict.fromkeys([*names, geometry_name]))


def _find_intersecting_rows(layer: Layer, bbox: Bounds) -> BoolArray:
    boxes = _split_bbox(bbox, layer.crs)
    try:
        x, y = layer.get_coordinates().T
    except geometry_encoding.NonPointGeometryError:
        geometries = layer.get_geometries()
        masks = [shapely.intersects(geometries, shapely.box(*box)) for box in boxes]
    else:
        masks = [
            (x >= west) & (x <= east) & (y >= south) & (y <= north)
            for west, south, east, north in boxes
        ]
    return np.asarray(np.logical_or.reduce(masks))


def _split_bbox(bbox: Bounds, crs: CRS | None) -> list[Bounds]:
    """Return `bbox`, or its parts on either side of the antimeridian."""
    west, south, east, north = bbox
    if west <= east:
        return [bbox]
    if crs is None or not crs.is_geographic:
        raise InputError(
            t"{Parameter('bbox', bbox)} has west greater than east, which is valid only for "
            t"longitude and latitude. Give west, south, east, north."
        )
    return [(west, south, east + 360, north), (west - 360, south, east, north)]
