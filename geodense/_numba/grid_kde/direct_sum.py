"""Direct summation on the sphere: add each point's Gaussian to the pixels within a cutoff radius.

For few points and a σ of a few pixels, this is faster than convolving a lattice.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from geodense._numba.grid_kde.operands import RasterOutput, WeightedPoints
from geodense._numba.jit import jit_helper, jit_inline, jit_kernel
from geodense._numba.math import create_exp_evaluator
from geodense._numba.memory import allocate_aligned_zeros
from geodense._numba.parallel import parallel_for
from geodense._numba.simd import (
    create_loader,
    create_splatter,
    load_scalar,
    multiply_add,
    select_lanes,
    store,
)
from geodense._numba.sphere import compute_sin_cos
from geodense.typing import Float32Array, IntArray

#: A larger σ would need a higher `_FIT_DEGREE`.
_MAX_SIGMA_RADIANS = 0.1
#: Even at the center of a ring of points just beyond the cutoff, the truncation error is below 1e-5
#: of the maximum density.
_CUTOFF_SIGMAS = 5.4
#: The rows that a thread sums at a time, and the lanes of a SIMD vector.
_STRIP_HEIGHT = _VECTOR_WIDTH = 32
_load, _splat = create_loader(_VECTOR_WIDTH), create_splatter(_VECTOR_WIDTH)
_evaluate_exp = create_exp_evaluator(_VECTOR_WIDTH)
_LANE_INDICES = np.arange(_VECTOR_WIDTH, dtype=np.float32)
_SINE_SERIES = np.array([(-1) ** k / math.factorial(2 * k + 1) for k in range(6)], np.float32)
# The Gaussian's eighth root is approximated by a polynomial in the normalized haversine, which is 1
# at the cutoff. The least-squares fit is weighted toward the Gaussian's peak.
_FIT_DEGREE, _SQUARING_COUNT = 5, 3
_FIT_HAVERSINES = np.linspace(0, 1, 64) ** 2
_FIT_WEIGHTS = np.exp(-0.36 * _CUTOFF_SIGMAS**2 * _FIT_HAVERSINES)
_FIT_MATRIX = (
    np.linalg.pinv(np.vander(_FIT_HAVERSINES, _FIT_DEGREE + 1) * _FIT_WEIGHTS[:, None])
    * _FIT_WEIGHTS
)


class GridTransform(NamedTuple):
    """The center of the northwest pixel and the pixel size, in degrees."""

    lon: float
    lat: float
    pixel_width: float
    pixel_height: float


class _KernelParameters(NamedTuple):
    grid: GridTransform
    #: In radians.
    cutoff_radius: float
    #: 1 / haversine(`cutoff_radius`), which normalizes a haversine.
    haversine_scale: float
    #: The fitted polynomial, in ascending order.
    coefficients: tuple[Any, ...]
    #: The cosine of each row's latitude, times `haversine_scale`.
    scaled_cosines: Float32Array


class _StripWorkspace(NamedTuple):
    sums: Float32Array
    #: The compensation terms of Kahan summation.
    compensations: Float32Array
    #: Per row, the normalized haversine to the current point is
    #: `latitude_terms` + `longitude_factors` × haversine(longitude difference).
    latitude_terms: Float32Array
    longitude_factors: Float32Array


def estimate_direct_sum_cost(
    points: WeightedPoints, grid: GridTransform, shape: tuple[int, ...], sigma: float
) -> float:
    """Estimate the number of vector additions in `sum_directly`; ∞ if `sigma` is too large."""
    if sigma > _MAX_SIGMA_RADIANS:
        return math.inf
    diameter = 2 * math.degrees(_CUTOFF_SIGMAS * sigma)
    latitudes = points.xy[:: len(points.xy) // 64 + 1, 1]
    widths = np.minimum(diameter / grid.pixel_width / np.cos(np.radians(latitudes)), shape[1])
    vectors_per_row = widths.sum() / max(len(latitudes), 1) / _VECTOR_WIDTH + 0.5
    return float(len(points.xy) * min(diameter / grid.pixel_height, shape[0]) * vectors_per_row)


def sum_directly(
    points: WeightedPoints, grid: GridTransform, sigma: float, output: RasterOutput
) -> None:
    """Add the sum of Gaussians to `output`. `sigma` is in radians."""
    row_count, column_count = output.values.shape
    parameters = _compute_kernel_parameters(grid, row_count, sigma)
    # Each strip reads a range of the points, sorted from north to south.
    southward_offsets = grid.lat - points.xy[:, 1]
    order, strip_tops = np.argsort(southward_offsets), np.arange(0, row_count, _STRIP_HEIGHT)
    margins = np.degrees([-parameters.cutoff_radius, parameters.cutoff_radius])
    limits = np.add.outer(strip_tops, [0, _STRIP_HEIGHT - 1]) * grid.pixel_height + margins
    point_ranges = np.searchsorted(southward_offsets, limits, sorter=order)

    def sum_chunk(start: int, stop: int) -> None:
        shape = 2, min(row_count, _STRIP_HEIGHT), column_count + _VECTOR_WIDTH
        sums, compensations = allocate_aligned_zeros(shape)
        strip = _StripWorkspace(sums, compensations, *np.empty((2, _STRIP_HEIGHT), np.float32))
        _sum_strips(points, parameters, strip, order, point_ranges, output, start, stop)

    min_chunk_size = len(strip_tops) * 1000 // (len(order) + 1) + 1
    parallel_for(sum_chunk, len(strip_tops), min_chunk_size=min_chunk_size)


def _compute_kernel_parameters(
    grid: GridTransform, row_count: int, sigma: float
) -> _KernelParameters:
    cutoff_radius = _CUTOFF_SIGMAS * sigma
    half_chord = math.sin(cutoff_radius / 2)
    half_arcs = np.arcsin(np.sqrt(_FIT_HAVERSINES) * half_chord)
    eighth_roots = np.exp(-((half_arcs / (2 * sigma)) ** 2))
    coefficients = tuple((_FIT_MATRIX @ eighth_roots)[::-1].astype(np.float32))
    latitudes = np.radians(grid.lat - np.arange(row_count + 2 * _STRIP_HEIGHT) * grid.pixel_height)
    scaled_cosines = (np.abs(np.cos(latitudes)) / half_chord**2).astype(np.float32)
    return _KernelParameters(grid, cutoff_radius, half_chord**-2, coefficients, scaled_cosines)


@jit_kernel
def _sum_strips(
    points: WeightedPoints,
    parameters: _KernelParameters,
    strip: _StripWorkspace,
    order: IntArray,
    point_ranges: IntArray,
    output: RasterOutput,
    start: int,
    stop: int,
) -> None:
    for k in range(start, stop):
        top, target = k * _STRIP_HEIGHT, output.values[k * _STRIP_HEIGHT : (k + 1) * _STRIP_HEIGHT]
        for i in order[point_ranges[k, 0] : point_ranges[k, 1]]:
            weight = points.weights[i] * points.weight_scale if len(points.weights) else 1.0
            lon, lat = points.xy[i, 0], points.xy[i, 1]
            _add_point(parameters, strip, top, len(target), lon, lat, weight)
        if point_ranges[k, 0] < point_ranges[k, 1]:
            _flush_strip(strip, np.float32(output.factor), output.is_zero, target)


@jit_inline
def _add_point(
    parameters: _KernelParameters,
    strip: _StripWorkspace,
    top: int,
    row_count: int,
    lon: float,
    lat: float,
    weight: float,
) -> None:
    """Add one point's Gaussian to `strip`, which has `row_count` raster rows from row `top`."""
    grid, cutoff_radius, haversine_scale, coefficients, scaled_cosines = parameters
    cos_lat, stride = compute_sin_cos(lat)[1], strip.sums.shape[1]
    v = (grid.lat - lat) / grid.pixel_height - top
    v_radius = math.degrees(cutoff_radius) / grid.pixel_height
    row_start = max(math.ceil(v - v_radius), 0)
    row_stop = min(math.floor(v + v_radius) + 1, row_count)
    latitude_haversines = _compute_haversines(row_start - v, grid.pixel_height)
    store(strip.latitude_terms, 0, latitude_haversines * haversine_scale)
    store(strip.longitude_factors, 0, _load(scaled_cosines, top + row_start) * cos_lat)
    # `u_radius` is an upper bound, because it uses the tangent of the longitude radius.
    discriminant, period = cos_lat * cos_lat - cutoff_radius**2, 360 / grid.pixel_width
    u_radius = math.degrees(cutoff_radius / math.sqrt(max(discriminant, 1e-300))) / grid.pixel_width
    u, u_radius = (lon - grid.lon) / grid.pixel_width, min(u_radius, period / 2)
    u -= period * np.floor((u + u_radius) / period)
    column_stop = 0
    while u - u_radius < stride - _VECTOR_WIDTH:  # once per 360° of longitude
        column_start = max(math.ceil(u - u_radius), column_stop)
        column_stop = min(int(u + u_radius) + 1, stride - _VECTOR_WIDTH)
        for column in range(column_start, column_stop, _VECTOR_WIDTH):
            longitude_haversines = _compute_haversines(column - u, grid.pixel_width)
            active_mask = _load(_LANE_INDICES, 0) < column_stop - column
            weights = select_lanes(active_mask, _splat(np.float32(weight)), 0)
            for k in range(row_stop - row_start):
                haversines = multiply_add(
                    longitude_haversines,
                    load_scalar(strip.longitude_factors, k),
                    _splat(load_scalar(strip.latitude_terms, k)),
                )
                values = _evaluate_gaussian(haversines, coefficients)
                _add_compensated(strip, (row_start + k) * stride + column, values, weights)
        u += period


@jit_inline
def _compute_haversines(first_offset: float, step_degrees: float) -> Any:
    """Return the haversine of (`first_offset` + lane) × `step_degrees` in each lane."""
    half_angle = (_load(_LANE_INDICES, 0) + first_offset) * math.radians(step_degrees / 2)
    squared_angle = half_angle * half_angle
    sinc = _splat(load_scalar(_SINE_SERIES, len(_SINE_SERIES) - 1))
    for k in range(len(_SINE_SERIES) - 2, -1, -1):
        sinc = multiply_add(sinc, squared_angle, _splat(load_scalar(_SINE_SERIES, k)))
    return squared_angle * sinc * sinc


@jit_inline
def _evaluate_gaussian(normalized_haversines: Any, coefficients: tuple[Any, ...]) -> Any:
    values = _evaluate_exp(normalized_haversines, coefficients, _FIT_DEGREE, _SQUARING_COUNT)
    return select_lanes(normalized_haversines < 1, values, 0)


@jit_inline
def _add_compensated(strip: _StripWorkspace, index: int, values: Any, weights: Any) -> None:
    """Add `values` × `weights` to `strip.sums` at `index`, by Kahan summation."""
    old_sums = _load(strip.sums, index)
    increments = multiply_add(values, weights, _load(strip.compensations, index))
    new_sums = old_sums + increments
    store(strip.sums, index, new_sums)
    store(strip.compensations, index, increments - (new_sums - old_sums))


@jit_helper
def _flush_strip(strip: _StripWorkspace, factor: Any, is_zero: bool, target: Float32Array) -> None:
    """Add `factor` × `strip.sums` to `target`, and reset `strip`.

    Zero vectors are skipped, so that empty regions of `target` use no physical memory.
    """
    (row_count, column_count), zeros = target.shape, _splat(np.float32(0))
    for row in range(row_count):
        for column in range(0, column_count, _VECTOR_WIDTH):
            index = row * (column_count + _VECTOR_WIDTH) + column
            if _load(strip.sums, index) != 0:
                if column + _VECTOR_WIDTH <= column_count:
                    values = _load(strip.sums, index) * factor
                    if not is_zero:
                        values = values + _load(target, row * column_count + column)
                    store(target, row * column_count + column, values)
                else:
                    for k in range(column, column_count):
                        target[row, k] += strip.sums[row, k] * factor
                store(strip.sums, index, zeros)
                store(strip.compensations, index, zeros)
