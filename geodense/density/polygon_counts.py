"""`count_in`: point counts per polygon."""

from typing import Any

import geopandas
import numpy as np
import shapely

from geodense import io
from geodense.density.cell_counts import get_layer_coordinates
from geodense.geometry.antimeridian import get_x_period
from geodense.geometry.areas import compute_polygon_areas, get_area_column
from geodense.geometry.crs import select_metric
from geodense.geometry.metrics import reproject_coordinates
from geodense.geometry.point_counts import count_per_polygon
from geodense.geometry.polygons import make_valid
from geodense.inputs.point_set import compute_bounds
from geodense.inputs.points import resolve_points
from geodense.typing import (
    ColumnLike,
    CRSLike,
    MetricName,
    PointsLike,
    PolygonsLike,
)
lazy from geodense.inputs.polygons import resolve_polygons


def count_in(
    points: PointsLike,
    polygons: PolygonsLike,
    *,
    weights: ColumnLike | None = None,
    metric: MetricName = "auto",
    crs: CRSLike | None = None,
) -> geopandas.GeoDataFrame:
    """Count `points` in each of `polygons`.

    A point inside overlapping polygons counts for each of them. A point on a boundary counts only
    for the first polygon whose boundary it is on. Edges are straight in the polygons' CRS.

    Args:
        points: A point layer, a table, a path, or an (n, 2) array of x, y (lon, lat).
        polygons: A polygon layer in any CRS, its path, or Shapely polygons in the CRS of `points`.
        weights: A column name of `points`, or one non-negative weight per row.
        metric: How areas are measured if both layers have the same CRS: `"auto"`, `"haversine"`
            or `"projected"`.
        crs: The CRS of `points`, if they have none.

    Returns:
        Every row of `polygons`, with the added columns `count`, `weight` (if weighted), `area_km2`
        (`area` without a CRS) and `density`, which is the weight or count per unit of area.

    Raises:
        InputError: An argument is invalid, `polygons` contains another geometry type, or only one
            of the layers has a CRS.
        FileError: A file cannot be read.

    Examples:
        >>> import shapely
        >>> import geodense as gd
        >>> zones = [shapely.box(0, 0, 2, 2), shapely.box(2, 0, 4, 2)]
        >>> gd.count_in([[1, 1], [2, 1], [3, 1]], zones)[["count", "area", "density"]]
           count  area  density
        0      2   4.0     0.50
        1      1   4.0     0.25
    """
    point_set = resolve_points(points, metric=metric, crs=crs, weights=weights)
    layer = resolve_polygons(polygons, "polygons", point_set.metric.crs)
    geometries = make_valid(np.array(layer.geometry.values, object))
    xy = reproject_coordinates(get_layer_coordinates(point_set), point_set.metric.crs, layer.crs)
    point_counts, total_weights = count_per_polygon(
        xy, point_set.weights, geometries, get_x_period(layer.crs)
    )

    corners = shapely.bounds(geometries).reshape(-1, 2)
    corners = corners[np.isfinite(corners).all(axis=1)]
    metric_name = metric if layer.crs == point_set.metric.crs else "auto"
    area_metric = select_metric(metric_name, layer.crs, corners, compute_bounds(corners))
    areas = compute_polygon_areas(geometries, layer.crs, area_metric)
    columns: dict[str, Any] = {"count": point_counts}
    if point_set.weights is not None:
        columns["weight"] = total_weights
    columns[get_area_column(area_metric)] = areas
    columns["density"] = columns.get("weight", point_counts) / np.where(areas > 0, areas, np.nan)
    return io.resolve_layer(layer).with_columns(columns).to_frame()
