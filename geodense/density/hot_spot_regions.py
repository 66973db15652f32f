"""The outlines, p-values and measurements of the regions with significant scores."""

import geopandas
import numpy as np
import shapely

from geodense.density.null_models import compute_cell_centers
from geodense.density.polygon_counts import count_in
from geodense.geometry.antimeridian import wrap_longitudes
from geodense.geometry.areas import compute_polygon_areas, get_area_column
from geodense.geometry.metrics import Sphere
from geodense.geometry.polygons import extract_polygons
from geodense.inputs.points import LayerPoints
from geodense.raster.raster import Raster
from geodense.typing import FloatArray, GeometryArray
lazy from geodense.density.window import Window

#: Scores within this fraction of each other are tied. Ties count against significance.
_TIE_TOLERANCE = 1e-4


def trace_significant_regions(
    scores: Raster, fine_scores: Raster, max_scores: FloatArray, alpha: float
) -> tuple[GeometryArray, FloatArray, float]:
    """Return the regions, highest first, their p-values, and the p-value of the whole map.

    `max_scores` are the sorted maxima of the simulations, on the grid of `scores`. A region is
    traced on `fine_scores`, and counts only if it contains a significant pixel of `scores`.
    """
    limits = max_scores * (1 + _TIE_TOLERANCE)
    p_value_by_rank = np.arange(len(limits) + 1, 0, -1) / (len(limits) + 1)
    threshold = max(limits[np.argmax(p_value_by_rank <= alpha) - 1], _TIE_TOLERANCE)
    global_p_value = float(p_value_by_rank[limits.searchsorted(scores.values.max())])
    cells = np.flatnonzero(scores.values > threshold)
    if not len(cells):
        return np.empty(0, object), np.empty(0), global_p_value
    polygons = fine_scores.contours(threshold, explode=True).geometry.to_numpy()
    centers = compute_cell_centers(scores.grid, cells)
    if isinstance(scores.metric, Sphere):
        centers = wrap_longitudes(centers)
    tree = shapely.STRtree(shapely.points(centers))
    polygon_indices, center_indices = tree.query(polygons, "intersects")
    peaks = np.zeros(len(polygons))
    np.maximum.at(peaks, polygon_indices, scores.values.ravel()[cells[center_indices]])
    order = np.argsort(-peaks, kind="stable")[: np.count_nonzero(peaks)]
    return polygons[order], p_value_by_rank[limits.searchsorted(peaks[order])], global_p_value


def measure_regions(
    regions: GeometryArray,
    p_values: FloatArray,
    cases: LayerPoints,
    controls: LayerPoints | None,
    window: Window | None,
) -> geopandas.GeoDataFrame:
    """Clip `regions`, which are in the working CRS, and return them with their columns."""
    metric, crs = cases.metric, cases.metric.working_crs
    if window is not None:
        regions = np.array(
            [extract_polygons(region & window.geometry) for region in regions], object
        )
    layer = geopandas.GeoDataFrame({"p_value": p_values}, geometry=regions, crs=crs)
    areas = compute_polygon_areas(regions, crs, metric)
    sizes, case_weights = _count_points(cases, layer)
    if controls is None:
        assert window is not None
        fractions = areas / compute_polygon_areas(np.array([window.geometry]), crs, metric)
    elif controls.weights is None:
        fractions = (sizes + _count_points(controls, layer)[0]) / (len(cases) + len(controls))
    else:
        fractions = _count_points(controls, layer)[1] / controls.total_weight
    columns = {
        "p_value": p_values,
        "size": sizes.astype(np.int64),
        **({} if cases.weights is None else {"weight": case_weights}),
        "expected": fractions * cases.total_weight,
        get_area_column(metric): areas,
    }
    table = geopandas.GeoDataFrame(columns, geometry=regions, crs=crs)
    return table if metric.crs == crs else table.to_crs(metric.crs)


def _count_points(
    points: LayerPoints, regions: geopandas.GeoDataFrame
) -> tuple[FloatArray, FloatArray]:
    """Return the number and the total weight of the `points` in each region."""
    if regions.empty:
        return np.empty(0), np.empty(0)
    # The controls' layer may be in another CRS than their metric, so only their arrays are used.
    counts = count_in(points.xy, regions, weights=points.weights, crs=regions.crs)
    return counts["count"].to_numpy(float), counts.get("weight", counts["count"]).to_numpy(float)
