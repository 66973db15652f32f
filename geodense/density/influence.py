"""The influence Σ w·K(d/σ), with K(0) = 1, on a grid or at points. It is additive over points."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from geodense._numba.grid_kde.direct_sum import GridTransform
from geodense._numba.grid_kde.influence import (
    PixelAxis,
    compute_planar_influence,
    compute_spherical_influence,
)
from geodense._numba.grid_kde.operands import RasterOutput, WeightedPoints
from geodense._numba.kdtree.kernel_functions import Kernel
from geodense._numba.parallel import parallel_take
from geodense.errors import InputError, Parameter
from geodense.geometry.metrics import Sphere
from geodense.inputs.point_set import PointSet
from geodense.raster.grid import RasterGrid, is_in_working_crs
from geodense.typing import FloatArray, IntArray
lazy from geodense._numba.compact_kde.strip_sum import sum_compact_kernels
lazy from geodense._numba.gauss_transform.sources import GaussianSources
lazy from geodense._numba.gauss_transform.sums import sum_at_sources, sum_at_targets
lazy from geodense._numba.kdtree.kernel_sum import sum_kernels
lazy from geodense._numba.kdtree.tree import build_tree, sum_by_unique_point
lazy from geodense.density.window import iterate_pixel_centers

#: One σ, or one per point.
type Bandwidths = float | FloatArray

#: Outside this range, σ² could underflow or overflow.
MIN_BANDWIDTH, MAX_BANDWIDTH = 1e-140, 1e140
#: Above this, the sums could overflow.
MAX_TOTAL_WEIGHT = 1e300

#: The raster is float32 if the heaviest point's peak is between this and its reciprocal.
_MAX_FLOAT32_PEAK = 1e25
#: A lower bound for the weight normalizer, so that its reciprocal is finite.
_MIN_WEIGHT_SCALE = 1e-300
#: Subtracting a point's own weight from a sum leaves at most this fraction of it as rounding error.
_CANCELLATION_ERROR = 1e-13


def compute_influence_grid(
    points: PointSet,
    grid: RasterGrid,
    sigma: Bandwidths,
    factor: float = 1.0,
    kernel: Kernel = Kernel.GAUSSIAN,
    total: NDArray[Any] | None = None,
) -> NDArray[Any]:
    """Return `factor` × the influence at each pixel, as float32 if its range suffices.

    Only a compact `kernel` can have one `sigma` per point. If `total` is given, the result includes
    it and may reuse its memory.
    """
    weights = np.empty(0) if points.weights is None else points.weights
    max_weight = max(points.max_weight or 1.0, _MIN_WEIGHT_SCALE)
    peak = factor * max_weight
    if not peak * len(points) < 1 / _MIN_WEIGHT_SCALE:
        raise InputError(
            t"With {Parameter('weights')} up to {max_weight:g}, the density overflows; "
            t"rescale them."
        )
    fits_float32 = 1 / _MAX_FLOAT32_PEAK < peak < _MAX_FLOAT32_PEAK
    if total is not None and not (fits_float32 and total.dtype == np.float32):
        return np.add(total, compute_influence_grid(points, grid, sigma, factor, kernel))
    values = np.zeros(grid.shape, np.float32) if total is None else total
    if not is_in_working_crs(grid, points.metric):
        values = values if fits_float32 else np.zeros(grid.shape)
        for indices, xy in iterate_pixel_centers(grid, points.metric):
            values.flat[indices] += compute_influence_at(points, xy, sigma, kernel) * factor
        return values
    width, height = float(grid.pixel_width), float(grid.pixel_height)
    x, y = float(grid.west + width / 2), float(grid.north - height / 2)
    sources = WeightedPoints(points.xy, weights, 1 / max_weight)
    output = RasterOutput(values, float(peak) if fits_float32 else 1.0, total is None)
    is_spherical, scaled_sigma = isinstance(points.metric, Sphere), sigma / points.metric.scale
    if kernel is Kernel.GAUSSIAN:
        axes = PixelAxis(x, width, 0, grid.shape[1]), PixelAxis(y, -height, 0, grid.shape[0])
        compute_influence = (
            compute_spherical_influence if is_spherical else compute_planar_influence
        )
        compute_influence(sources, *axes, float(scaled_sigma), output)
    else:
        radii, transform = scaled_sigma * kernel.support_radius, GridTransform(x, y, width, height)
        sum_compact_kernels(
            sources, radii, kernel.exponent, transform, is_spherical, output.factor, values
        )
    return values if fits_float32 else values * np.float64(peak)


def compute_influence_at(
    points: PointSet, xy: FloatArray, bandwidth: Bandwidths, kernel: Kernel = Kernel.GAUSSIAN
) -> FloatArray:
    """Return the influence of `points` at the working coordinates `xy` (m, 2)."""
    metric = points.metric
    if not len(points) or not len(xy):
        return np.zeros(len(xy))
    if kernel is not Kernel.GAUSSIAN or isinstance(bandwidth, np.ndarray):
        for limit in (np.min(bandwidth), np.max(bandwidth)):
            _validate_range(points, float(limit))
        weights = 1.0 if points.weights is None else points.weights
        coordinates, targets = metric.to_cartesian(points.xy), metric.to_cartesian(xy)
        return sum_kernels(coordinates, weights, bandwidth / metric.scale, targets, kernel)
    sources, inverse_indices = build_gaussian_sources(points, bandwidth)
    if xy is points.xy:
        return parallel_take(sum_at_sources(sources), inverse_indices)
    return sum_at_targets(sources, metric.to_cartesian(xy))


def compute_leave_one_out_influence(
    points: PointSet, bandwidth: Bandwidths, kernel: Kernel = Kernel.GAUSSIAN
) -> FloatArray:
    """Return the influence of all the other points at each of `points`."""
    if not len(points):
        return np.zeros(0)
    if kernel is not Kernel.GAUSSIAN or isinstance(bandwidth, np.ndarray):
        weights = 1.0 if points.weights is None else points.weights
        differences = compute_influence_at(points, points.xy, bandwidth, kernel) - weights
        return np.where(differences > _CANCELLATION_ERROR * weights, differences, 0)
    sources, inverse_indices = build_gaussian_sources(points, bandwidth)
    sums = sum_at_sources(sources, leave_one_out=True)
    if points.weights is None:
        sums += sources.weights - 1
        return parallel_take(sums, inverse_indices)
    sums = parallel_take(sums, inverse_indices)
    if len(sources.weights) < len(points):
        sums += sum_other_weights(points.weights, inverse_indices)
    return sums


def build_gaussian_sources(points: PointSet, bandwidth: float) -> tuple[GaussianSources, IntArray]:
    """Return one source per unique point of the non-empty `points`, and each point's source."""
    _validate_range(points, bandwidth)
    tree, inverse_indices = build_tree(points.metric.to_cartesian(points.xy))
    weights = sum_by_unique_point(tree, inverse_indices, points.weights)
    sources = GaussianSources(tree, weights, bandwidth / points.metric.scale)
    return sources, inverse_indices


def sum_other_weights(weights: FloatArray, groups: IntArray) -> FloatArray:
    """Return, for each point, the total weight of the other points in its group."""
    totals = np.bincount(groups, weights)[groups]
    # Subtracting a dominant weight from the total would cause catastrophic cancellation.
    is_dominant = weights > 0.75 * totals
    remainders = np.bincount(groups, weights * ~is_dominant)[groups]
    return np.where(is_dominant, remainders, totals - weights)


def _validate_range(points: PointSet, bandwidth: float) -> None:
    if not MIN_BANDWIDTH <= bandwidth <= MAX_BANDWIDTH:
        raise InputError(
            t"{Parameter('bandwidth', float(bandwidth))} is outside the limits of "
            t"{MIN_BANDWIDTH:g} to {MAX_BANDWIDTH:g}. Rescale the coordinates."
        )
    if points.total_weight > MAX_TOTAL_WEIGHT:
        raise InputError(
            t"The sum of {Parameter('weights')} is {points.total_weight:g}, which exceeds the "
            t"limit of {MAX_TOTAL_WEIGHT:g}. Rescale them."
        )
