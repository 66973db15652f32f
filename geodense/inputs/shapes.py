"""Validation of a layer of lines or polygons that is clustered by the distance between shapes."""

from dataclasses import dataclass, field

import numpy as np
from pyproj import CRS
lazy import shapely

from geodense.errors import InputError, Parameter, Row
from geodense.geometry.antimeridian import get_x_period
from geodense.geometry.crs import resolve_crs, select_metric
from geodense.geometry.metrics import Metric, Sphere, reproject_coordinates
from geodense.inputs.point_set import MAX_COORDINATE, compute_bounds
from geodense.inputs.points import LayerPoints
from geodense.io import Layer
from geodense.typing import CRSLike, FloatArray, GeometryArray, IntArray
lazy from geodense.geometry.paths import Paths, extract_paths


@dataclass(frozen=True, eq=False)
class LayerShapes(LayerPoints):
    """Shapes with their attributes. `xy` locates each at the center of its bounding box."""

    #: One per input row, in `metric.crs`.
    row_geometries: GeometryArray = field(kw_only=True)

    @property
    def geometries(self) -> GeometryArray:
        """The geometry of each of the valid rows."""
        return self.from_rows(self.row_geometries)


def resolve_shapes(layer: Layer, metric: str | Metric, crs: CRSLike | None = None) -> LayerShapes:
    """Validate the geometries of `layer`, in an existing `metric` or in the one of that name."""
    layer_crs = resolve_crs(layer.crs, crs)
    if isinstance(metric, Metric) and (layer_crs is None) != (metric.crs is None):
        raise InputError(
            "Only one of the two layers has a CRS, so they cannot be compared; use set_crs()."
        )
    if isinstance(metric, str) and layer_crs is None and metric != "projected":
        raise InputError(
            t"The shapes have no CRS. Give it with {Parameter('crs')} (EPSG:4326 for longitude "
            t"and latitude), or use {Parameter('metric', 'projected')} for plain x, y."
        )
    if layer.crs is None and layer_crs is not None:
        layer = layer.with_crs(layer_crs)
    geometries = layer.get_geometries()
    if isinstance(metric, Metric) and metric.crs != layer_crs:
        target_crs = metric.crs
        geometries = shapely.transform(
            geometries, lambda xy: reproject_coordinates(xy, layer_crs, target_crs)
        )
        layer_crs = target_crs
    boxes = shapely.bounds(geometries)
    # The bounds skip a NaN vertex, but the length does not.
    rows = np.flatnonzero(np.isfinite(boxes.sum(axis=1) + shapely.length(geometries)))
    boxes = boxes.take(rows, axis=0)
    corners = boxes.reshape(-1, 2)
    _validate_range(corners, np.repeat(rows, 2), layer_crs)
    wide_rows = rows[boxes[:, 2] - boxes[:, 0] > (get_x_period(layer_crs) or np.inf) / 2]
    validate_edge_widths(extract_paths(geometries[wide_rows]), wide_rows, layer_crs, "points")
    if isinstance(metric, str):
        metric = select_metric(metric, layer_crs, corners, compute_bounds(corners))
    xy = _locate_shapes(geometries[rows], boxes, metric)
    valid_rows = None if len(rows) == len(layer) else rows
    return LayerShapes(
        metric,
        xy,
        compute_bounds(xy),
        len(layer),
        valid_rows,
        layer=layer,
        row_geometries=geometries,
    )


def validate_edge_widths(paths: Paths, rows: IntArray, crs: CRS | None, parameter: str) -> None:
    """Reject an edge that may cross 180° or span the globe. One of 360° is a whole parallel."""
    if crs is None or not crs.is_geographic:
        return
    longitudes = paths.xy[:, 0] * (360 / get_x_period(crs))
    widths = np.abs(np.diff(longitudes))
    widths[paths.offsets[1:-1] - 1] = 0
    if (is_ambiguous := (widths > 180 + 1e-6) & (widths < 360 - 1e-6)).any():
        index = int(is_ambiguous.argmax())
        start, end = longitudes[index : index + 2]
        row = rows[paths.geometry_indices[np.searchsorted(paths.offsets, index, "right") - 1]]
        raise InputError(
            t"{Row(int(row))} of {Parameter(parameter)} has an edge from longitude {start:g} to "
            t"{end:g}, over 180° wide. If it crosses the antimeridian, split it there or add 360 "
            t"to its western longitudes; otherwise add a vertex."
        )


def _validate_range(corners: FloatArray, rows: IntArray, crs: CRS | None) -> None:
    limits = np.full(2, MAX_COORDINATE**0.5)  # a distance to a segment multiplies four coordinates
    if crs is not None and crs.is_geographic:
        limits = get_x_period(crs) * np.array([1, 0.25]) + 1e-6
    is_invalid = np.abs(corners) > limits
    if is_invalid.any():
        index = int(is_invalid.any(axis=1).argmax())
        x, y = corners[index]
        raise InputError(
            t"{Row(int(rows[index]))} extends to x={x:g}, y={y:g}, which is outside the valid "
            t"range of its CRS. If these are metres or feet, give their {Parameter('crs')}; x is "
            t"the longitude."
        )


def _locate_shapes(geometries: GeometryArray, boxes: FloatArray, metric: Metric) -> FloatArray:
    """Return the working coordinates of each box's center, or of a point of the shape."""
    xy = metric.to_working((boxes[:, :2] + boxes[:, 2:]) / 2)
    if isinstance(metric, Sphere):
        # A shape that is split at 180° has a box whose center is on the other side of the globe.
        is_wide = boxes[:, 2] - boxes[:, 0] > (get_x_period(metric.crs) or 4 * metric.scale) / 2
        is_wide |= ~np.isfinite(xy[:, 0] + xy[:, 1])
        interior_points = shapely.point_on_surface(geometries[is_wide])
        xy[is_wide] = metric.to_working(shapely.get_coordinates(interior_points))
    return xy
