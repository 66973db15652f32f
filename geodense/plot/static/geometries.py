"""Conversion of lines and polygons to display coordinates and Matplotlib paths."""

import geopandas
import shapely
from matplotlib.path import Path
from shapely.plotting import patch_from_polygon

from geodense.geometry.paths import split_parts
from geodense.plot.projection import DisplayProjection
from geodense.typing import BoolArray, Bounds, GeometryArray


def project_parts(geometries: geopandas.GeoSeries, projection: DisplayProjection) -> GeometryArray:
    """Return the non-empty single parts of `geometries`, in display coordinates."""
    if geometries.crs is not None and projection.crs is not None:
        geometries = geometries.to_crs(projection.crs)
    parts, _ = split_parts(shapely.force_2d(geometries.to_numpy()))
    return split_parts(projection.project_geometries(parts))[0]  # clipping can split a part


def are_boxes_in_extent(geometries: GeometryArray, extent: Bounds) -> BoolArray:
    """Return a mask of the `geometries` whose bounding boxes intersect `extent`."""
    return shapely.intersects(shapely.envelope(geometries), shapely.box(*extent))


def to_polygon_paths(parts: GeometryArray) -> list[Path]:
    """Return one path per polygon in `parts`, oriented so that its holes are not filled."""
    polygons = shapely.orient_polygons(parts[shapely.get_dimensions(parts) == 2])
    return [patch_from_polygon(polygon).get_path() for polygon in polygons]
