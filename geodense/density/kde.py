"""`kde`: the kernel density of points, tracks or lines on a raster grid."""

from collections.abc import Hashable
from typing import Any, Literal, cast, overload

from geodense.density.choices import EdgeCorrection, KernelName
from geodense.density.density_rasters import (
    GridOptions,
    estimate_point_rasters,
    estimate_segment_rasters,
)
from geodense.density.smoother import Smoother
from geodense.density.variable_bandwidth import is_per_point
from geodense.errors import InputError, Parameter
from geodense.inputs.point_set import PointSet
from geodense.inputs.points import resolve_points
from geodense.inputs.segments import (
    is_line_layer,
    resolve_line_segments,
    resolve_time_segments,
    validate_time_options,
)
from geodense.io import Layer, resolve_layer
from geodense.raster.raster import Raster
from geodense.typing import (
    BandwidthLike,
    BoundsLike,
    ColumnLike,
    CRSLike,
    DateOrder,
    DensityScale,
    DistanceLike,
    DurationLike,
    MetricName,
    PointsLike,
    PolygonsLike,
    RasterLike,
    TimeLike,
)
lazy from geodense.raster.stack import RasterStack


@overload
def kde(
    points: PointsLike,
    bandwidth: BandwidthLike | ColumnLike | None = None,
    *,
    resolution: DistanceLike | None = None,
    bounds: BoundsLike | Literal["trim"] | None = None,
    like: RasterLike | None = None,
    weights: ColumnLike | None = None,
    scale: DensityScale = "intensity",
    time: TimeLike | None = None,
    track: ColumnLike | None = None,
    max_gap: DurationLike = "1 h",
    date_order: DateOrder | None = None,
    within: PolygonsLike | None = None,
    edge: EdgeCorrection = "uniform",
    kernel: KernelName = "gaussian",
    adaptive: bool = False,
    by: None = None,
    metric: MetricName = "auto",
    crs: CRSLike | None = None,
) -> Raster: ...
@overload
def kde(
    points: PointsLike,
    bandwidth: BandwidthLike | ColumnLike | None = None,
    *,
    resolution: DistanceLike | None = None,
    bounds: BoundsLike | Literal["trim"] | None = None,
    like: RasterLike | None = None,
    weights: ColumnLike | None = None,
    scale: DensityScale = "intensity",
    time: TimeLike | None = None,
    track: ColumnLike | None = None,
    max_gap: DurationLike = "1 h",
    date_order: DateOrder | None = None,
    within: PolygonsLike | None = None,
    edge: EdgeCorrection = "uniform",
    kernel: KernelName = "gaussian",
    adaptive: bool = False,
    by: ColumnLike,
    metric: MetricName = "auto",
    crs: CRSLike | None = None,
) -> RasterStack: ...
def kde(
    points: PointsLike,
    bandwidth: BandwidthLike | ColumnLike | None = None,
    *,
    resolution: DistanceLike | None = None,
    bounds: BoundsLike | Literal["trim"] | None = None,
    like: RasterLike | None = None,
    weights: ColumnLike | None = None,
    scale: DensityScale = "intensity",
    time: TimeLike | None = None,
    track: ColumnLike | None = None,
    max_gap: DurationLike = "1 h",
    date_order: DateOrder | None = None,
    within: PolygonsLike | None = None,
    edge: EdgeCorrection = "uniform",
    kernel: KernelName = "gaussian",
    adaptive: bool = False,
    by: ColumnLike | None = None,
    metric: MetricName = "auto",
    crs: CRSLike | None = None,
) -> Raster | RasterStack:
    """Estimate the kernel density of `points` at each pixel center of a grid.

    Args:
        points: A point layer, a table, a path, or an (n, 2) array of x, y (lon, lat). A line
            layer spreads its length, in km per km².
        bandwidth: The kernel's standard deviation σ: a distance such as `"200 m"`, a selector
            (`"auto"`, `"cv"` or `"scott"`), or a column name or array with one σ per point. The
            default is the bandwidth of `like`, or else `"auto"`.
        resolution: The pixel height, at most σ. The default is σ/3 or finer, and approaches σ for
            a very large raster.
        bounds: West, south, east, north in the CRS of `points`, or `"trim"` to exclude distant
            outliers from the extent. The default covers `within`, or all points and their kernels.
        like: A `Raster` or GeoTIFF whose grid is used. It excludes `resolution` and `bounds`.
        weights: A column name, or one non-negative weight per row.
        scale: `"intensity"` (points or weight per km²), `"probability"` (per km²) or
            `"influence"` (the unnormalized sum Σ w·K(d/σ), with K(0) = 1).
        time: The time of each fix: a column name, a date and a time column, or one value per row.
            Each interval between fixes then spreads its duration along its segment, in hours per
            km², with the weight and the group of its first fix.
        track: With `time`, the vehicle or animal of each fix. By default there is one track.
        max_gap: With `time`, longer intervals are left out, with a warning.
        date_order: `"dmy"` or `"mdy"`, for dates such as 03/04/2024.
        within: The study area, as polygons or their path. Pixels outside it are NaN, and points
            outside it are left out, with a warning.
        edge: With `within`, divide by the kernel's mass inside it at the pixel (`"uniform"`), at
            each point (`"diggle"`), or not at all (`"none"`).
        kernel: `"gaussian"`, `"quartic"` (radius √8 σ) or `"epanechnikov"` (radius √6 σ).
        adaptive: Scale σ at each point by Abramson's rule: narrower where points are dense.
        by: A column name, or one group per row. Each group gets a raster, on one grid and with one
            bandwidth.
        metric: `"auto"`, `"haversine"` or `"projected"`.
        crs: The CRS of `points`, if they have none.

    Returns:
        The density, or with `by` a `RasterStack` of them. Without `like`, it is in the layer's CRS
        for the projected metric, and in longitude and latitude for haversine.

    Raises:
        InputError: An argument is invalid, the pixels are larger than σ, or the raster would
            exceed 2²⁸ pixels.
        FileError: A file cannot be read.

    Examples:
        >>> import geodense as gd
        >>> raster = gd.kde([[13.40, 52.52], [13.41, 52.52]], "500 m", crs=4326)
        >>> raster.peaks(1)["value"].round(2).item(), raster.unit
        (1.01, 'points per km²')
        >>> times = ["2024-05-01 09:00", "2024-05-01 09:30"]
        >>> raster = gd.kde([[13.40, 52.52], [13.41, 52.52]], "500 m", time=times, crs=4326)
        >>> round(raster.total(), 3), raster.unit
        (0.5, 'hours per km²')
    """
    validate_time_options(time, track, date_order)
    source = points if isinstance(points, PointSet) else resolve_layer(points, crs)
    options = GridOptions(resolution, bounds, like)
    if time is None and not isinstance(source, PointSet) and is_line_layer(source):
        _validate_single_bandwidth(source, bandwidth, adaptive)
        segments, tags = resolve_line_segments(source, metric, crs, weights, by)
    else:
        point_set = resolve_points(
            source, metric=metric, crs=crs, weights=weights, by=by, time=time, date_order=date_order
        )
        if time is None:
            smoother = Smoother.from_arguments(point_set.metric, kernel, scale, within, edge)
            rasters = estimate_point_rasters(point_set, bandwidth, adaptive, smoother, options)
            return _collect_rasters(rasters, by)
        _validate_single_bandwidth(point_set.layer, bandwidth, adaptive)
        segments, tags = resolve_time_segments(point_set, track, max_gap)
        del point_set  # its times and groups are no longer needed
    smoother = Smoother.from_arguments(segments.metric, kernel, scale, within, edge)
    rasters = estimate_segment_rasters(segments, cast(Any, bandwidth), smoother, options, tags)
    return _collect_rasters(rasters, by)


def _validate_single_bandwidth(layer: Layer, bandwidth: object, adaptive: bool) -> None:
    if adaptive or is_per_point(layer, bandwidth):
        raise InputError(
            t"Tracks and lines take one {Parameter('bandwidth')}; give a distance or a selector, "
            t"without {Parameter('adaptive')}."
        )


def _collect_rasters(
    rasters: dict[Hashable, Raster], by: ColumnLike | None
) -> Raster | RasterStack:
    if by is None:
        return rasters[None]
    name = by if isinstance(by, str) else getattr(by, "name", None)
    return RasterStack(rasters, by=name or "group")
