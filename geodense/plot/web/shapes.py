"""Serialization of lines and polygons for `scene.js`."""

import functools

import numpy as np
import shapely
from pyproj import CRS

from geodense.geometry.crs import LON_LAT
from geodense.geometry.metrics import reproject_coordinates
from geodense.geometry.paths import split_parts
from geodense.plot.projection import DisplayProjection
from geodense.plot.web.projection import MercatorProjection, WebProjection
from geodense.plot.web.serialization import SceneData
from geodense.typing import GeometryArray
lazy from geodense.inputs.land import read_land

#: Land vertices are rounded to this fraction of the equator, 150 m, so that they compress well.
_LAND_PRECISION = 2.0**-18


def serialize_shapes(projection: WebProjection, parts: GeometryArray, crs: CRS | None) -> SceneData:
    """Serialize the result of `split_parts`. A line is one path, and a polygon one per ring."""
    is_polygon = shapely.get_dimensions(parts) == 2
    path_counts = shapely.get_num_interior_rings(parts) + 1
    is_ring = np.repeat(is_polygon, path_counts)
    paths = np.repeat(parts, path_counts)
    paths[is_ring] = shapely.get_rings(parts[is_polygon])
    xy, path_indices = shapely.get_coordinates(paths, return_index=True)
    path_offsets = np.append(0, np.cumsum(shapely.get_num_coordinates(paths)))
    xy = reproject_coordinates(xy, crs, projection.display.crs)
    if isinstance(projection, MercatorProjection):
        # The page repeats each shape around the world, so longitudes only need to be continuous.
        # An edge of a polygon in degrees is planar, and may span over 180°.
        wrap_counts = np.round(
            np.nan_to_num(np.diff(xy[:, 0], prepend=0), posinf=0, neginf=0) / 360
        )
        if crs is not None and crs.is_geographic:
            wrap_counts[is_ring[path_indices]] = 0
        xy = np.column_stack([xy[:, 0] - 360 * np.cumsum(wrap_counts), xy[:, 1]])
    else:
        xy = projection.display.project_points(xy)
    return {
        "xy": projection.to_world(xy),
        "pathOffsets": path_offsets.astype(np.int32),
        "shapeOffsets": np.append(0, np.cumsum(path_counts)).astype(np.int32),
        "isPolygon": is_polygon.astype(np.uint8),
    }


@functools.cache
def serialize_land() -> SceneData:
    """Serialize the packaged land polygons in Web Mercator."""
    parts, _ = split_parts(read_land().geometry.to_numpy())
    shapes = serialize_shapes(MercatorProjection(DisplayProjection(LON_LAT)), parts, LON_LAT)
    xy = np.round(shapes["xy"] / _LAND_PRECISION) * _LAND_PRECISION
    return shapes | {"xy": xy.astype(np.float32)}
