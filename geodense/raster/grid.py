"""The pixel grid of a raster, and its construction from points, bounds or a template."""

import math
import os
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pyproj import CRS
lazy from affine import Affine

from geodense.errors import InputError, Parameter, emit_warning
from geodense.geometry.bounds import resolve_bounds
from geodense.geometry.metrics import Metric, Sphere, reproject_coordinates
from geodense.inputs.point_set import PointSet
from geodense.io.geotiff import read_grid
from geodense.raster.extent import compute_extent, compute_extent_points
from geodense.typing import Bounds, BoundsLike, FloatArray, RasterLike

MAX_PIXELS = 2**28
#: The number of pixels along the longer side if no resolution is specified.
DEFAULT_SIDE_PIXELS = 1000


@dataclass(frozen=True)
class RasterGrid:
    """A north-up grid. Longitudes continue past the antimeridian, as from 179 to 181."""

    west: float
    north: float
    pixel_width: float
    pixel_height: float
    #: Rows, columns.
    shape: tuple[int, int]
    crs: CRS | None

    @classmethod
    def from_transform(
        cls, transform: Iterable[float], shape: tuple[int, ...], crs: CRS | None
    ) -> RasterGrid:
        """Create a grid from an affine `transform`. Raise `InputError` unless it is north up."""
        coefficients = tuple(transform)[:6]
        x_step, x_shear, west, y_shear, y_step, north = coefficients
        if x_shear or y_shear or x_step <= 0 or y_step >= 0:
            raise InputError(
                t"The raster with transform {coefficients} is not north up; "
                t"warp it first, for example with gdalwarp."
            )
        return cls(west, north, x_step, -y_step, (shape[-2], shape[-1]), crs)

    @property
    def transform(self) -> Affine:
        return Affine(self.pixel_width, 0, self.west, 0, -self.pixel_height, self.north)

    @property
    def bounds(self) -> Bounds:
        row_count, column_count = self.shape
        south = self.north - row_count * self.pixel_height
        return self.west, south, self.west + column_count * self.pixel_width, self.north

    @property
    def x_centers(self) -> FloatArray:
        """The x of the pixel centers, from west to east."""
        return self.west + (np.arange(self.shape[1]) + 0.5) * self.pixel_width

    @property
    def y_centers(self) -> FloatArray:
        """The y of the pixel centers, from north to south."""
        return self.north - (np.arange(self.shape[0]) + 0.5) * self.pixel_height


def create_grid(
    points: PointSet,
    resolution: float | None = None,
    *,
    bounds: BoundsLike | str | None = None,
    like: RasterLike | None = None,
    margin: float = 0.0,
) -> RasterGrid:
    """Return the grid of `like`, or else one that covers `bounds`, or `points` plus `margin`.

    `resolution` and `margin` are parsed distances; `bounds` and `like` are validated here.
    """
    metric = points.metric
    if like is not None:
        return resolve_template_grid(like, metric, resolution=resolution, bounds=bounds)[0]
    if bounds is None:
        extent = compute_extent(compute_extent_points(points), metric, margin)
    else:
        extent = resolve_bounds(bounds, metric)
    return create_grid_from_bounds(extent, metric, resolution, snap=bounds is None)


def resolve_template_grid(
    like: Any, metric: Metric, **exclusive_arguments: object
) -> tuple[RasterGrid, float | None]:
    """Return the grid and bandwidth, if any, of `like`: a `Raster` or the path of a GeoTIFF.

    Raise `InputError` if any of `exclusive_arguments` is not None.
    """
    for name, value in exclusive_arguments.items():
        if value is not None:
            raise InputError(
                t"{Parameter('like')} defines the grid, so {name} cannot be given; omit either "
                t"{Parameter(name, value)} or {Parameter('like')}."
            )
    if isinstance(like, str | os.PathLike):
        shape, transform, crs, tags = read_grid(like)
        grid = RasterGrid.from_transform(transform, shape, crs)
        bandwidth = tags.get("bandwidth", "")
    elif isinstance(getattr(like, "grid", None), RasterGrid):
        grid, bandwidth = like.grid, like.bandwidth
    else:
        raise InputError(
            t"{Parameter('like')} must be a Raster or a GeoTIFF's path, not {type(like).__name__}."
        )
    if (grid.crs is None) != (metric.crs is None):
        subject = t"The {Parameter('like')} raster has" if metric.crs else t"The points have"
        raise InputError(
            t"{subject} no CRS, so the raster and the points cannot be aligned; assign one."
        )
    if math.prod(grid.shape) > MAX_PIXELS:
        raise InputError(
            t"The {Parameter('like')} raster has {grid.shape[1]:,} × {grid.shape[0]:,} pixels, "
            t"and the limit is {MAX_PIXELS:,}. Crop or downsample it first."
        )
    try:
        return grid, metric.attach_unit(float(bandwidth))
    except TypeError, ValueError:  # It is missing, or is another program's tag of the same name.
        return grid, None


def warn_if_empty(values: NDArray[Any], points: PointSet) -> None:
    """Warn if `values` are all 0, which suggests that the user's bounds are in another CRS."""
    # Testing the middle row first usually avoids a scan of the full array.
    if not values[len(values) // 2].any() and not values.any() and points.total_weight:
        crs = points.metric.crs
        emit_warning(
            t"No point is near the raster, so all values are 0. Give {Parameter('bounds')} as "
            t"west, south, east, north in the points' coordinates{f', {crs.name}' if crs else ''}."
        )


def is_in_working_crs(grid: RasterGrid, metric: Metric) -> bool:
    """Return whether `grid` is in the working CRS of `metric`."""
    crs = metric.working_crs
    return grid.crs is crs or bool(crs and crs.equals(grid.crs, ignore_axis_order=True))


def compute_pixel_size(grid: RasterGrid, metric: Metric) -> tuple[float, float]:
    """Return the width and height, as distances, of a pixel at the center of `grid`."""
    if is_in_working_crs(grid, metric):
        x_scale, y_scale = _compute_axis_scales(grid.bounds, metric)
        return grid.pixel_width * x_scale, grid.pixel_height * y_scale
    steps = np.array([[-1, 0], [0, -1], [1, 0], [0, 1]]) * [grid.pixel_width, grid.pixel_height]
    edge_midpoints = np.reshape(grid.bounds, (2, 2)).mean(axis=0) + steps / 2
    xy = reproject_coordinates(edge_midpoints, grid.crs, metric.working_crs)
    if not np.isfinite(xy).all():
        raise InputError(t"The {Parameter('like')} raster lies outside the CRS of the points.")
    width, height = metric.compute_paired_distances(xy[:2], xy[2:]).tolist()
    return width, height


def compute_ground_size(extent: Bounds, metric: Metric) -> tuple[float, float]:
    """Return the width (on a sphere, at the middle latitude) and height of `extent`."""
    west, south, east, north = extent
    x_scale, y_scale = _compute_axis_scales(extent, metric)
    return (east - west) * x_scale, (north - south) * y_scale


def create_grid_from_bounds(
    extent: Bounds, metric: Metric, resolution: float | None, *, snap: bool
) -> RasterGrid:
    """Create a grid that covers `extent` with pixels of height `resolution`.

    The grid starts at the northwest corner. With `snap`, it starts at a multiple of the pixel size
    instead, and also contains points on the boundary of `extent`.
    """
    west, south, east, north = extent
    if resolution is None:
        resolution = max(compute_ground_size(extent, metric)) / DEFAULT_SIDE_PIXELS or 1.0
    width, height = (resolution / scale for scale in _compute_axis_scales(extent, metric))
    _check_pixel_count(extent, metric, resolution, (north - south) / height, (east - west) / width)
    left, column_count = _cover_interval(west, east, width, snap)
    # `top` is a negated y, because rows run southward.
    top, row_count = _cover_interval(-north, -south, height, snap)
    if isinstance(metric, Sphere):
        if column_count * width >= 360 - 1e-9:
            column_count = max(math.ceil(360 / width - 1e-9), 1)
            left, width = -180.0 if snap else west, 360 / column_count
        if row_count * height >= 180 - 1e-9:
            row_count = max(math.ceil(180 / height - 1e-9), 1)
            height = 180 / row_count
        top = max(min(top, 90 - row_count * height), -90.0)
    _check_pixel_count(extent, metric, resolution, row_count, column_count)
    return RasterGrid(left, -top, width, height, (row_count, column_count), metric.working_crs)


def _compute_axis_scales(extent: Bounds, metric: Metric) -> tuple[float, float]:
    """Return the distance per working unit along x and y, at the center of `extent`."""
    if not isinstance(metric, Sphere):
        return metric.scale, metric.scale
    degree_length = math.radians(metric.scale)
    return degree_length * math.cos(math.radians((extent[1] + extent[3]) / 2)), degree_length


def _cover_interval(low: float, high: float, step: float, snap: bool) -> tuple[float, int]:
    """Return the start and count of the pixels of size `step` that cover `low` to `high`."""
    if step < 1e-13 * max(abs(low), abs(high)):
        raise InputError(
            t"A pixel size of {step:g} is below the floating-point precision at the coordinate "
            t"{high:g}; use a larger resolution or bandwidth."
        )
    if not snap:
        return low, max(math.ceil((high - low) / step - 1e-6), 1)
    start = min(math.floor(low / step) * step, low)
    return start, math.floor((high - start) / step + 1e-6) + 1


def _check_pixel_count(
    extent: Bounds, metric: Metric, resolution: float, row_count: float, column_count: float
) -> None:
    if not max(row_count, 1) * max(column_count, 1) <= MAX_PIXELS:
        width, height = (metric.attach_unit(side) for side in compute_ground_size(extent, metric))
        extent_text = ", ".join(f"{edge:.8g}" for edge in extent)
        raise InputError(
            t"The extent ({extent_text}) is {width} by {height}. At a resolution of "
            t"{metric.attach_unit(resolution)} that is {column_count:,.0f} × {row_count:,.0f} "
            t"pixels, and the limit is {MAX_PIXELS:,}. Give smaller {Parameter('bounds')} (for a "
            t"density, {Parameter('bounds', 'trim')} excludes outliers), or a coarser resolution "
            t"and a correspondingly wider bandwidth."
        )
