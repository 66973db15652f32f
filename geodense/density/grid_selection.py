"""Joint selection of the grid and the bandwidth of a density raster."""

import math
from typing import Literal

import numpy as np

from geodense._numba.grid_kde.influence import MAX_SIGMA_RADIANS
from geodense._numba.kdtree.kernel_functions import Kernel
from geodense.density.bandwidth import is_selector, resolve_bandwidth
from geodense.density.influence import MAX_BANDWIDTH, MIN_BANDWIDTH, Bandwidths
from geodense.density.trim import is_trim, remove_outliers
from geodense.errors import InputError, Parameter, emit_warning
from geodense.geometry.bounds import resolve_bounds
from geodense.geometry.metrics import Metric, Sphere
from geodense.inputs.point_set import PointSet
from geodense.raster.extent import compute_extent, compute_extent_points
from geodense.raster.grid import (
    DEFAULT_SIDE_PIXELS,
    MAX_PIXELS,
    RasterGrid,
    compute_ground_size,
    compute_pixel_size,
    create_grid_from_bounds,
    resolve_template_grid,
)
from geodense.typing import BandwidthLike, Bounds, BoundsLike, DistanceLike, FloatArray, RasterLike
lazy from geodense.density.window import Window

#: In meters. Below this, the rounding error of a longitude is significant.
MIN_SPHERE_BANDWIDTH = 0.001

#: The default margin around the points. About 1e-5 of their weight lies beyond it.
_MARGIN_SIGMAS = 4.5
#: The default resolution is σ/3 or finer, unless that needs more pixels than this.
_PIXEL_BUDGET = 2**25
#: The largest pixels whose sum equals the total weight within 1e-4, or within 1% at a pole.
_MAX_PIXEL_WIDTH_SIGMAS, _MAX_POLAR_PIXEL_HEIGHT_SIGMAS = 1.3, 0.45

#: Fixed bounds, or the extent points and the margin around them in units of σ.
type _Region = Bounds | tuple[FloatArray, float]


def resolve_raster_bandwidth(
    points: PointSet,
    bandwidth: BandwidthLike | None,
    like: RasterLike | None,
    sample_fraction: float = 1.0,
) -> tuple[float, bool]:
    """Return σ, and whether a selector chose it. The default is that of `like`, or else "auto"."""
    metric = points.metric
    if bandwidth is None:
        bandwidth = (None if like is None else resolve_template_grid(like, metric)[1]) or "auto"
    sigma = resolve_bandwidth(points, bandwidth, sample_fraction)
    if not is_selector(bandwidth):
        return sigma, False
    min_sigma, max_sigma = get_bandwidth_limits(metric)
    return metric.attach_unit(min(max(sigma, min_sigma), max_sigma)), True


def get_bandwidth_limits(metric: Metric) -> tuple[float, float]:
    """Return the smallest and the largest σ of a raster."""
    if isinstance(metric, Sphere):
        return MIN_SPHERE_BANDWIDTH, float(f"{MAX_SIGMA_RADIANS * metric.scale:.2g}")
    return MIN_BANDWIDTH, MAX_BANDWIDTH


def resolve_grid(
    points: PointSet,
    bandwidths: Bandwidths,
    *,
    resolution: DistanceLike | None,
    bounds: BoundsLike | Literal["trim"] | None,
    like: RasterLike | None,
    window: Window | None,
    kernel: Kernel,
    may_widen: bool = False,
) -> tuple[RasterGrid, float]:
    """Return the grid for `bandwidths`, and their minimum, which only `may_widen` can change."""
    metric = points.metric
    limits = (
        (bandwidths.min(), bandwidths.max())
        if isinstance(bandwidths, np.ndarray)
        else (bandwidths,) * 2
    )
    sigma, max_sigma = (_validate_bandwidth(float(limit), metric) for limit in limits)
    if like is not None:
        grid = resolve_template_grid(like, metric, resolution=resolution, bounds=bounds)[0]
        width, height = compute_pixel_size(grid, metric)
        _validate_pixel_size(max(height, width / _MAX_PIXEL_WIDTH_SIGMAS), sigma, metric, "like")
        return grid, sigma
    margin_sigmas = min(_MARGIN_SIGMAS, kernel.support_radius) * (max_sigma / sigma)
    region: _Region
    if is_trim(bounds):
        if window is not None:
            raise InputError(
                t"{Parameter('within')} defines the extent, so {Parameter('bounds', 'trim')} "
                t"cannot be given; omit one."
            )
        points, bounds = remove_outliers(points, margin_sigmas * sigma), None
    if bounds is not None:
        region = resolve_bounds(bounds, metric)
    elif window is not None:
        region = compute_extent(window.extent_points, metric)
    else:
        region = compute_extent_points(points), margin_sigmas
    if resolution is None:
        if may_widen:
            sigma = _widen_to_pixel_limit(sigma, region, metric)
        extent = _compute_region_extent(region, metric, sigma)
        pixel_size = _select_default_resolution(extent, metric, sigma)
    else:
        pixel_size = metric.parse_distance(resolution, "resolution")
        _validate_pixel_size(pixel_size, sigma, metric, "resolution")
        extent = _compute_region_extent(region, metric, sigma)
    return create_grid_from_bounds(extent, metric, pixel_size, snap=bounds is None), sigma


def _validate_bandwidth(sigma: float, metric: Metric) -> float:
    min_sigma, max_sigma = get_bandwidth_limits(metric)
    if not min_sigma <= sigma <= max_sigma:
        raise InputError(
            t"A {Parameter('bandwidth')} of {metric.attach_unit(sigma)} is outside the limits of a "
            t"{metric.name} raster, {metric.attach_unit(min_sigma)} to "
            t"{metric.attach_unit(max_sigma)}. Give one in that range."
        )
    return metric.attach_unit(sigma)


def _compute_region_extent(region: _Region, metric: Metric, sigma: float) -> Bounds:
    if len(region) == 2:
        return compute_extent(region[0], metric, region[1] * sigma)
    return region


def _validate_pixel_size(pixel_size: float, sigma: float, metric: Metric, parameter: str) -> None:
    if pixel_size > sigma * (1 + 1e-9):
        raise InputError(
            t"Pixels of {metric.attach_unit(pixel_size)} are coarser than the bandwidth of "
            t"{sigma}, so the raster could miss points between pixel centres. Give a finer "
            t"{Parameter(parameter)}{' raster' if parameter == 'like' else ''}, or a larger "
            t"{Parameter('bandwidth')}."
        )


def _compute_max_pixel_size(extent: Bounds, metric: Metric, sigma: float) -> float:
    """Return the largest pixel height at which a raster over `extent` sums to the total weight."""
    _, south, _, north = extent
    if not isinstance(metric, Sphere):
        return sigma
    if max(north, -south) >= 90:
        return sigma * _MAX_POLAR_PIXEL_HEIGHT_SIGMAS
    # Pixels are square at the middle latitude, and widest nearest to the equator.
    middle_lat, min_abs_lat = map(math.radians, ((south + north) / 2, max(south, -north, 0)))
    return sigma * min(1, _MAX_PIXEL_WIDTH_SIGMAS * math.cos(middle_lat) / math.cos(min_abs_lat))


def _select_default_resolution(extent: Bounds, metric: Metric, sigma: float) -> float:
    width, height = compute_ground_size(extent, metric)
    size_within_budget = max(sigma / 3, math.sqrt(width / _PIXEL_BUDGET) * math.sqrt(height))
    max_size = _compute_max_pixel_size(extent, metric, sigma)
    return min(size_within_budget, max_size, max(width, height) / DEFAULT_SIDE_PIXELS or sigma)


def _widen_to_pixel_limit(sigma: float, region: _Region, metric: Metric) -> float:
    """Return `sigma`, or warn and return a larger one if its raster would exceed `MAX_PIXELS`."""

    def count_pixels(candidate_sigma: float) -> float:
        extent = _compute_region_extent(region, metric, candidate_sigma)
        pixel_size = _compute_max_pixel_size(extent, metric, candidate_sigma)
        return math.prod(side / pixel_size + 2 for side in compute_ground_size(extent, metric))

    if count_pixels(sigma) <= MAX_PIXELS:
        return sigma
    wider_sigma = sigma
    while count_pixels(wider_sigma) > _PIXEL_BUDGET:
        wider_sigma = metric.attach_unit(float(f"{wider_sigma * 1.2:.2g}"))
    emit_warning(
        t"The selected bandwidth of {sigma} needs more than {MAX_PIXELS:,} pixels for the extent "
        t"of the points, so {wider_sigma} was used. For more detail, give smaller "
        t"{Parameter('bounds')}, or {Parameter('bounds', 'trim')} to exclude distant outliers."
    )
    return wider_sigma
