"""Validation of point input. Every public function converts its points here, once.

The CRS, the metric, missing rows, weights, groups and times are resolved here and nowhere else.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TypeGuard

import numpy as np
import pyarrow as pa
from pyproj import CRS
lazy import pandas as pd

from geodense._numba.parallel import parallel_copy, parallel_reduce
from geodense.errors import InputError, Parameter, Row, emit_warning, validate_choice
from geodense.geometry.crs import resolve_crs, select_metric
from geodense.geometry.metrics import Metric, Sphere, reproject_coordinates
from geodense.inputs.column_conversion import convert_datetimes, factorize_column
from geodense.inputs.point_set import KERNEL_LAYOUT, MAX_COORDINATE, PointSet, compute_bounds
from geodense.io import ArrayLayer, Layer, placeholders, resolve_layer
from geodense.io.names import find_name
from geodense.io.tabular.number_parsing import DECIMAL_KEY, parse_floats
from geodense.io.tabular.times import combine_date_and_time, parse_duration, parse_times
from geodense.typing import (
    Bounds,
    ColumnLike,
    CRSLike,
    DateOrder,
    DurationLike,
    FloatArray,
    IntArray,
    PointsLike,
    TimeLike,
)


@dataclass(frozen=True, eq=False)
class LayerPoints(PointSet):
    """A `PointSet` with its source layer, for results that return the input rows."""

    layer: Layer = field(kw_only=True)
    #: The columns of `layer` that gave the coordinates, weights, groups and times.
    used_columns: tuple[str, ...] = field(default=(), kw_only=True)


def resolve_points(
    source: PointsLike,
    *,
    metric: str = "auto",
    crs: CRSLike | None = None,
    weights: ColumnLike | None = None,
    by: ColumnLike | None = None,
    time: TimeLike | None = None,
    date_order: DateOrder | None = None,
    time_eps: DurationLike | None = None,
) -> LayerPoints:
    """Validate the user's points and select their metric. `LayerPoints` are returned unchanged."""
    if isinstance(source, LayerPoints):
        return source
    layer = resolve_layer(source, crs)
    layer_crs = resolve_crs(layer.crs, crs)
    if layer_crs is None and metric != "projected" and not isinstance(layer, ArrayLayer):
        raise InputError(
            t"The points have no CRS. Give it with {Parameter('crs')} (EPSG:4326 for longitude "
            t"and latitude), or use {Parameter('metric', 'projected')} for plain x, y."
        )
    is_lon_lat = metric == "haversine" if layer_crs is None else layer_crs.is_geographic
    xy, bounds, rows = _select_positions(layer, is_lon_lat, checks_zeros=True)
    selected_metric = select_metric(metric, layer_crs, xy, bounds)
    if layer.crs is None and selected_metric.crs is not None:
        layer = layer.with_crs(selected_metric.crs)
    points = LayerPoints(selected_metric, xy, bounds, len(layer), rows, layer=layer)
    points = _to_working_crs(points, selected_metric.crs)
    return attach_attributes(
        points, weights=weights, by=by, time=time, date_order=date_order, time_eps=time_eps
    )


def resolve_points_in_metric(
    source: PointsLike,
    metric: Metric,
    *,
    by: ColumnLike | None = None,
    time: TimeLike | None = None,
    date_order: DateOrder | None = None,
    time_eps: DurationLike | None = None,
) -> LayerPoints:
    """Validate query points for an existing `metric`. An array is assumed to be in its CRS."""
    layer = resolve_layer(source)
    if (layer.crs is None) != (metric.crs is None) and not isinstance(layer, ArrayLayer):
        raise InputError(
            "One layer has a CRS and the other has none, so they cannot be compared. "
            "Give the missing one with set_crs()."
        )
    if layer.crs is None and metric.crs is not None:
        layer = layer.with_crs(metric.crs)
    is_lon_lat = layer.crs is not None and layer.crs.is_geographic
    xy, bounds, rows = _select_positions(layer, is_lon_lat, checks_zeros=False)
    points = LayerPoints(metric, xy, bounds, len(layer), rows, layer=layer)
    return attach_attributes(
        _to_working_crs(points, layer.crs),
        by=by,
        time=time,
        date_order=date_order,
        time_eps=time_eps,
    )


def attach_attributes(
    points: LayerPoints,
    *,
    weights: ColumnLike | None = None,
    by: ColumnLike | None = None,
    time: TimeLike | None = None,
    date_order: DateOrder | None = None,
    time_eps: DurationLike | None = None,
) -> LayerPoints:
    """Attach weights, groups and times, and drop the points where one of them is null.

    A time that is only a year or a month is null, unless `time_eps` is at least that long.
    """
    if date_order is not None:
        validate_choice("date_order", date_order, ("dmy", "mdy"))
    layer, valid_masks = points.layer, []
    arguments = (
        weights,
        by,
        *(time if time is not None and _is_column_pair(time, layer) else [time]),
    )
    used_columns = [
        *points.used_columns,
        *layer.coordinate_columns,
        *(_find_column_name(layer, name) for name in arguments if isinstance(name, str)),
    ]
    if used_columns:
        points = replace(points, used_columns=tuple(dict.fromkeys(used_columns)))
    if weights is not None:
        values = points.from_rows(validate_weights(get_column_values(layer, weights, "weights")))
        points = replace(points, weights=values)
        if math.isnan(points.total_weight):
            valid_masks.append(~np.isnan(values))
    if by is not None:
        try:
            codes, names, has_nulls = factorize_column(get_column_values(layer, by, "by"))
        except TypeError as error:
            raise InputError(f"The groups must be names or numbers ({error}).") from error
        codes = points.from_rows(codes)
        points = replace(points, groups=codes, group_names=names)
        if has_nulls:
            valid_masks.append(codes >= 0)
    if time is not None:
        resolution = 0.0 if time_eps is None else parse_duration(time_eps, "time_eps")
        timestamps = _resolve_times(layer, time, date_order, resolution)
        row_times, has_nulls = convert_datetimes(timestamps)
        times = points.from_rows(row_times)
        points = replace(points, times=times, time_zone=timestamps.dt.tz)
        if has_nulls:
            valid_masks.append(~np.isnan(times))
    return points.select_points(np.logical_and.reduce(valid_masks)) if valid_masks else points


def get_column_values(layer: Layer, column: ColumnLike, parameter: str) -> pd.Series:
    """Return the column that `column` names, or `column` itself if it has one value per row."""
    if isinstance(column, str):
        return layer.get_column(column)
    values = validate_row_values(column, len(layer), parameter)
    if isinstance(column, pd.Series) and layer.index is not None:
        return _align_to_index(values, layer.index, parameter)
    return values


def validate_row_values(column: ColumnLike, row_count: int, parameter: str) -> pd.Series:
    """Return `column` as a Series. Raise `InputError` unless it has `row_count` values."""
    if isinstance(column, pd.MultiIndex):
        column = column.to_flat_index()
    shape = (len(column),) if isinstance(column, list) else np.shape(column)
    if shape != (row_count,):
        hint = " For several columns, give frame.groupby([...]).ngroup()." * (parameter == "by")
        raise InputError(
            t"{Parameter(parameter)} has shape {shape}; give a column name, or one value for each "
            t"of the {row_count:,} rows.{hint}"
        )
    return column if isinstance(column, pd.Series) else pd.Series(column, copy=False)


def validate_weights(column: pd.Series) -> FloatArray:
    """Return the weights as floats, NaN where null. Raise `InputError` for an invalid one.

    The result may share memory with `column`.
    """
    if column.dtype.kind in "mMc":  # a datetime's numeric value depends on its resolution
        raise InputError(
            t"{Parameter('weights')} has type {column.dtype}; convert it to plain numbers."
        )
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf":
        weights = np.asarray(column.array)  # unlike to_numpy(), not a read-only view
        if weights.dtype != np.float64 or not weights.flags.carray:
            weights = parallel_copy(weights, np.empty(len(column)))
        # With the initial 0, the minimum is 0 unless a weight is negative or NaN.
        if (
            parallel_reduce(np.minimum, weights) == 0
            and parallel_reduce(np.maximum, weights) < math.inf
        ):
            return weights
    if pd.api.types.is_string_dtype(column.dropna() if column.dtype == object else column):
        text = pa.table({"text": column.astype("string").array})["text"]
        try:
            weights = parse_floats(
                text, str(column.name or "weights"), column.attrs.get(DECIMAL_KEY)
            )
        except InputError as error:
            raise InputError(t"{Parameter('weights')} must be numbers. {error}") from error
        is_invalid = np.zeros(len(column), bool)
    else:
        weights = pd.to_numeric(column, errors="coerce").to_numpy(np.float64, na_value=np.nan)
        is_invalid = np.isnan(weights) & column.notna().to_numpy()
    is_invalid = is_invalid | (weights < 0) | np.isinf(weights)
    if is_invalid.any():
        row = int(is_invalid.argmax())
        raise InputError(
            t"{Row(row)} has the weight '{column.iloc[row]}'; "
            t"{Parameter('weights')} must be finite numbers, 0 or more."
        )
    return np.require(weights, requirements=KERNEL_LAYOUT)


def _align_to_index(values: pd.Series, index: pd.Index, parameter: str) -> pd.Series:
    """Reorder `values` if it has the labels of `index`. Other labels are matched by position."""
    if values.index.equals(index) or values.index.nlevels != index.nlevels:
        return values
    if not (values.index.isin(index).all() and index.isin(values.index).all()):
        return values
    if not index.is_unique:
        raise InputError(
            t"{Parameter(parameter)} has the index labels of the points in another order, and they "
            t"are not unique. Give a column name, or use to_numpy() to match by position."
        )
    return values.reindex(index)


def _resolve_times(
    layer: Layer, time: TimeLike, date_order: DateOrder | None, resolution: float
) -> pd.Series:
    if _is_column_pair(time, layer):
        dates = parse_times(layer.get_column(time[0]), repr(time[0]), date_order)
        return combine_date_and_time(dates, layer.get_column(time[1]), *time)
    label = repr(time) if isinstance(time, str) else "time"
    return parse_times(get_column_values(layer, time, "time"), label, date_order, resolution)


def _find_column_name(layer: Layer, name: str) -> str:
    """Return `name` as the layer spells it, or unchanged if it is not a column."""
    try:
        return str(find_name(name, layer.column_names))
    except InputError:
        return name


def _is_column_pair(time: TimeLike, layer: Layer) -> TypeGuard[Sequence[str]]:
    """Return whether `time` is two column names, as opposed to the times of a two-row layer."""
    return (
        isinstance(time, tuple | list)
        and len(time) == 2
        and all(isinstance(name, str) for name in time)
        and (len(layer) != 2 or any(name in layer.column_names for name in time))
    )


def _select_positions(
    layer: Layer, is_lon_lat: bool, *, checks_zeros: bool
) -> tuple[FloatArray, Bounds, IntArray | None]:
    """Like `_select_finite`, but also drop the placeholders for "no position" of a table."""
    row_xy = layer.get_coordinates()
    xy, (west, south, east, north), _ = selection = _select_finite(row_xy)
    if not is_lon_lat or isinstance(layer, ArrayLayer):
        return selection
    if max(-south, north) > 90 or max(-west, east) > 360:
        row_xy = placeholders.nullify_placeholders(row_xy)
        xy, _, _ = selection = _select_finite(row_xy)
    if not checks_zeros or layer.keep_zeros or not (west <= 0 <= east and south <= 0 <= north):
        return selection
    is_zero = placeholders.find_zeros(row_xy)
    zero_count = int(np.count_nonzero(is_zero))
    if not zero_count:
        return selection
    if layer.keep_zeros is None:
        if not placeholders.are_zeros_placeholders(
            zero_count, placeholders.count_near_zero(xy), len(xy)
        ):
            return selection
        emit_warning(
            t"{zero_count:,} rows at exactly 0°, 0°, far from all other points, are counted as "
            t"missing. If they are positions, read the input with {Parameter('keep_zeros')}."
        )
    return _select_finite(np.where(is_zero[:, None], np.nan, row_xy))


def _select_finite(xy: FloatArray) -> tuple[FloatArray, Bounds, IntArray | None]:
    """Return the finite coordinates, their bounds and, if any were dropped, their row indices."""
    xy = np.require(xy, np.float64, KERNEL_LAYOUT)
    bounds = compute_bounds(xy)
    if all(map(math.isfinite, bounds)):
        return xy, bounds, None
    rows = np.flatnonzero(np.isfinite(xy[:, 0]) & np.isfinite(xy[:, 1]))
    xy = xy.take(rows, axis=0)
    return xy, compute_bounds(xy), rows


def _to_working_crs(points: LayerPoints, crs: CRS | None) -> LayerPoints:
    """Reproject `points` from `crs` to their metric's working CRS, and validate their range."""
    source_xy = points.xy
    xy = reproject_coordinates(source_xy, crs, points.metric.working_crs)
    if xy is not source_xy:
        points = replace(points, xy=xy, bounds=compute_bounds(xy))
    limits = (360, 90) if isinstance(points.metric, Sphere) else (MAX_COORDINATE,) * 2
    if all(abs(bound) <= limit for bound, limit in zip(points.bounds, limits * 2, strict=True)):
        return points
    in_range = (np.abs(xy[:, 0]) <= limits[0]) & (np.abs(xy[:, 1]) <= limits[1])
    is_geographic = crs is not None and crs.is_geographic
    if xy is not source_xy and is_geographic and (np.abs(source_xy) <= (360, 90)).all():
        return points.select_points(in_range)  # the others are valid, but outside the projection
    index = int(in_range.argmin())
    x, y = source_xy[index]
    location = t"{Row(int(points.row_indices[index]))} is at x={x:g}, y={y:g}"
    if not is_geographic:
        raise InputError(
            t"{location}, which is outside the valid range of its coordinates. "
            t"Check {Parameter('crs')}, or drop that row."
        )
    if abs(x) <= 90 and abs(y) <= 360:
        raise InputError(
            t"{location}, but a latitude cannot be beyond 90. Are the columns swapped? "
            t"x is the longitude and y the latitude."
        )
    raise InputError(
        t"{location}, but a latitude cannot be beyond 90, nor a longitude beyond 360. If these are "
        t"metres or feet, give their {Parameter('crs')}; if the row is an outlier, drop it."
    )
