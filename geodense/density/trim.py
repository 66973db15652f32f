"""Outlier detection for `bounds="trim"`: Tukey-style fences around a quantile box."""

from typing import Literal, TypeIs

import numpy as np

from geodense.errors import emit_warning
from geodense.geometry.bounds import are_within_bounds
from geodense.geometry.metrics import Sphere
from geodense.inputs.point_set import PointSet
from geodense.raster.grid import RasterGrid
from geodense.typing import FloatArray

#: The quantile box excludes this fraction of the weight on each side.
_TAIL_FRACTION = 0.01
#: The distance from the quantile box to the fences, as a multiple of its longer side.
_FENCE_FACTOR = 1.0
#: Fewer points than this are never trimmed.
_MIN_POINT_COUNT = 10


def is_trim(bounds: object) -> TypeIs[Literal["trim"]]:
    return isinstance(bounds, str) and bounds == "trim"


def remove_outliers(points: PointSet, margin: float) -> PointSet:
    """Return the points inside the fences, which are at least `margin` from the quantile box."""
    if len(points) < _MIN_POINT_COUNT or not points.total_weight:
        return points
    x, y, planar_margin = _project_to_plane(points, margin)
    tail = max(_TAIL_FRACTION, 1.5 / len(points))
    quantiles = [
        np.quantile(axis, [tail, 1 - tail], weights=points.weights, method="inverted_cdf")
        for axis in (x, y)
    ]
    fence_distance = max(_FENCE_FACTOR * np.ptp(quantiles, axis=1).max(), planar_margin)
    (west, east), (south, north) = np.add(quantiles, [-fence_distance, fence_distance])
    return points.select_points((west <= x) & (x <= east) & (south <= y) & (y <= north))


def report_trimmed_weight(points: PointSet, grid: RasterGrid) -> float:
    """Return the total weight of the points outside `grid`, and warn if it is not 0."""
    west, south, east, north = grid.bounds
    tolerance = 1e-6 * grid.pixel_height  # a point at a pole or at 180° is exactly on the edge
    bounds = west, south - tolerance, east + tolerance, north + tolerance
    periodic_crs = grid.crs if isinstance(points.metric, Sphere) else None
    is_outside = ~are_within_bounds(points.xy, bounds, periodic_crs)
    count = int(is_outside.sum())
    weight = float(count if points.weights is None else points.weights[is_outside].sum())
    if weight:
        emit_warning(
            t"Trimming left {count:,} of {len(points):,} points outside the raster, "
            t"{100 * weight / points.total_weight:.2g}% of the weight."
        )
    return weight


def _project_to_plane(points: PointSet, distance: float) -> tuple[FloatArray, FloatArray, float]:
    """Return x, y and `distance` in one unit; on a sphere, equirectangular about the mean."""
    metric = points.metric
    if not isinstance(metric, Sphere):
        return points.xy[:, 0], points.xy[:, 1], distance / metric.scale
    mean_vector = np.average(metric.to_cartesian(points.xy), axis=1, weights=points.weights)
    lon, lat = metric.from_cartesian(mean_vector[:, None])[0]
    x = ((points.xy[:, 0] - lon + 180) % 360 - 180) * np.cos(np.radians(lat))
    return x, points.xy[:, 1], np.degrees(distance / metric.scale)
