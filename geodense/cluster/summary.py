"""The table of clusters: the size, center, radius, area and hull of each."""

from numbers import Real
from typing import Any

import geopandas
import numpy as np

from geodense.errors import InputError, Parameter, validate_choice
from geodense.geometry import shapes
from geodense.geometry.antimeridian import get_longitude_origin
from geodense.geometry.areas import get_area_column
from geodense.geometry.frames import create_frame
from geodense.geometry.groups import PointGroups
from geodense.geometry.hulls import compute_hulls
from geodense.geometry.shape_hulls import enclose_shapes
from geodense.inputs.point_set import PointSet
from geodense.inputs.shapes import LayerShapes
from geodense.typing import BoolArray, HullType, IntArray

HULL_TYPES = ("convex", "concave")


def summarize_clusters(
    points: PointSet,
    labels: IntArray,
    is_core: BoolArray | None = None,
    *,
    hull: HullType = "convex",
    ratio: float = 0.3,
    extra_columns: dict[str, Any] | None = None,
) -> geopandas.GeoDataFrame:
    """Return one row per cluster in `labels`, in the layer's CRS, with its hull as the geometry.

    The center is the weighted mean, `rep_row` is the input row of the member nearest to it, and
    the radius is the distance to the farthest member.
    """
    validate_choice("hull", hull, HULL_TYPES)
    if not isinstance(ratio, Real) or not 0 <= ratio <= 1:
        raise InputError(t"{Parameter('ratio', ratio)} must be from 0 (tight) to 1 (convex).")
    metric, west = points.metric, get_longitude_origin(points.bounds)
    groups = PointGroups.from_labels(points.xy, labels, points.weights, metric)
    nearest, farthest = groups.find_extreme_members()
    ratio = float(ratio) if hull == "concave" else 1.0
    if isinstance(points, LayerShapes):
        geometry, areas, radii = enclose_shapes(points.geometries, groups, ratio)
    else:
        radii = metric.compute_paired_distances(groups.centers, groups.xy[farthest])
        geometry, areas = compute_hulls(groups, radii, ratio, west)

    columns: dict[str, Any] = {"cluster": groups.labels, "size": groups.sizes}
    if is_core is not None:
        columns["core"] = np.add.reduceat(
            is_core.take(groups.point_indices), groups.starts, dtype=np.int32
        ).astype(np.int64)
    if points.weights is not None:
        columns["weight"] = groups.total_weights
    x, y = shapes.to_layer_coordinates(groups.centers, metric, west).T
    representatives = groups.point_indices[nearest]
    columns |= {
        "centre_x": x,
        "centre_y": y,
        "rep_row": representatives if points.rows is None else points.rows[representatives],
        "radius" if metric.crs is None else "radius_m": radii,
        get_area_column(metric): areas,
    }
    return create_frame(columns | (extra_columns or {}), geometry, metric.crs)
