"""Convolution weights for a strip of lattice rows: the Gaussian of the great-circle distance.

Between two rows the distance depends only on the difference in longitude, so a table has one
matrix [source row, target row] per column offset. It is deconvolved along all four axes, to
compensate for the gridding and interpolation splines. Rows may lie beyond a pole, where the cosine
of the latitude is negative and the haversine formula still holds.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from geodense._numba.grid_kde.blocks import BLOCK_WIDTH, load_row, splat_row
from geodense._numba.grid_kde.splines import DECONVOLUTION_FILTER, FILTER_RADIUS
from geodense._numba.jit import jit_helper, jit_inline, jit_kernel
from geodense._numba.math import create_exp_evaluator
from geodense._numba.memory import allocate_aligned_zeros
from geodense._numba.simd import load_scalar, multiply_add, store
from geodense.typing import Float32Array, FloatArray

#: The target rows of a table, and its additional source rows on each side.
STRIP_HEIGHT, HALO_ROWS = 16, 14
MATRIX_SIZE = (STRIP_HEIGHT + 2 * HALO_ROWS) * STRIP_HEIGHT

#: One pass of the deconvolution filter shortens an axis by this length.
_PADDING = 2 * FILTER_RADIUS
_PADDED_TARGETS = STRIP_HEIGHT + _PADDING
_PADDED_SOURCES = STRIP_HEIGHT + 2 * HALO_ROWS + _PADDING
_FILTER_TAPS = DECONVOLUTION_FILTER.astype(np.float32)
#: Where haversine / σ² exceeds this, the Gaussian is below 1e-9.
_MAX_SCALED_HAVERSINE = 10.5
_NEGLIGIBLE_VALUE = 1e-8
_SERIES_DEGREE = 19
#: The squared arc as a power series in its haversine.
_SQUARED_ARC_SERIES = np.array(
    [0, *(2 * 4**n / (n * n * math.comb(2 * n, n)) for n in range(1, _SERIES_DEGREE + 1))]
)
_evaluate_exp = create_exp_evaluator(BLOCK_WIDTH)


class RowGeometry(NamedTuple):
    """The inputs that are common to all tables of a lattice."""

    #: The cosine of each row's latitude, from the first padded source row of the first table.
    cosines: FloatArray
    #: The haversine of each row offset, from −`_PADDED_SOURCES` on.
    offset_haversines: FloatArray
    #: Columns per 360° of longitude.
    period: int
    sigma: float


class HaversineTable(NamedTuple):
    """The output and scratch arrays of `fill_table`."""

    matrices: Float32Array
    #: Haversine / σ² for each pair of rows, at longitude differences of 0° and 180°.
    same_meridian: Float32Array
    opposite_meridian: Float32Array
    padded_matrix: Float32Array
    #: See `_fill_coefficients`.
    coefficients: Float32Array


def compute_row_geometry(
    north: float, row_step: float, row_count: int, period: int, sigma: float
) -> RowGeometry:
    """Describe `row_count` target rows, southward from latitude `north`. Angles are in radians."""
    rows = np.arange(-HALO_ROWS - FILTER_RADIUS, row_count + _PADDED_SOURCES)
    haversines = np.sin(np.arange(-_PADDED_SOURCES, _PADDED_SOURCES) * (row_step / 2)) ** 2
    return RowGeometry(np.cos(north - rows * row_step), haversines, period, sigma)


def allocate_table(offset_count: int) -> HaversineTable:
    scratch_arrays = allocate_aligned_zeros((4, _PADDED_SOURCES * _PADDED_TARGETS))
    matrices = allocate_aligned_zeros((offset_count + 2 * _PADDING, MATRIX_SIZE))
    return HaversineTable(matrices, *scratch_arrays)


@jit_kernel
def fill_table(geometry: RowGeometry, top: int, offset_count: int, table: HaversineTable) -> None:
    """Fill `table.matrices[:offset_count]` for the strip that starts at row `top`."""
    _fill_haversines(geometry, top, table)
    _fill_coefficients(geometry.sigma, table.coefficients)
    nonzero_count = offset_count + (_PADDING if 2 * offset_count > geometry.period else 0)
    for offset in range(nonzero_count):
        _fill_matrix(table, offset * math.pi / geometry.period, (offset + _PADDING) * MATRIX_SIZE)
    zeros_start = (nonzero_count + _PADDING) * MATRIX_SIZE
    for index in range(zeros_start, (offset_count + 2 * _PADDING) * MATRIX_SIZE, BLOCK_WIDTH):
        store(table.matrices, index, splat_row(np.float32(0)))
    _deconvolve_offsets(table.matrices, offset_count)


@jit_inline
def _fill_haversines(geometry: RowGeometry, top: int, table: HaversineTable) -> None:
    inverse_variance = 1 / geometry.sigma**2
    for source in range(_PADDED_SOURCES):
        for target in range(_PADDED_TARGETS):
            offset_index = _PADDED_SOURCES + HALO_ROWS + target - source
            haversine = load_scalar(geometry.offset_haversines, offset_index)
            source_cosine = load_scalar(geometry.cosines, top + source)
            cosine_product = source_cosine * load_scalar(geometry.cosines, top + HALO_ROWS + target)
            index = source * _PADDED_TARGETS + target
            table.same_meridian[index] = haversine * inverse_variance
            table.opposite_meridian[index] = (haversine + cosine_product) * inverse_variance


@jit_inline
def _fill_coefficients(sigma: float, coefficients: Float32Array) -> None:
    """Expand exp(d²/4σ²) in powers of haversine / σ². All terms are positive, so none cancel."""
    coefficients[0] = 1
    for n in range(1, _SERIES_DEGREE + 1):
        total, scale = 0.0, 0.25
        for k in range(1, n + 1):
            total += k * _SQUARED_ARC_SERIES[k] * scale * coefficients[n - k]
            scale *= sigma * sigma
        coefficients[n] = total / n


@jit_helper
def _fill_matrix(table: HaversineTable, half_longitude: float, start: int) -> None:
    """Write the matrix for one longitude difference, deconvolved along its two row axes."""
    padded, zeros = table.padded_matrix, splat_row(np.float32(0))
    squared_cos, squared_sin = math.cos(half_longitude) ** 2, math.sin(half_longitude) ** 2
    for source in range(_PADDED_SOURCES):
        for index in range(source * _PADDED_TARGETS, (source + 1) * _PADDED_TARGETS, BLOCK_WIDTH):
            haversine = (
                load_row(table.same_meridian, index) * squared_cos
                + load_row(table.opposite_meridian, index) * squared_sin
            )
            is_in_range = (haversine < _MAX_SCALED_HAVERSINE) != 0
            values = _evaluate_gaussian(haversine, table.coefficients) if is_in_range else zeros
            store(padded, index, values)
    for source in range(_PADDED_SOURCES):  # in place: each output precedes the unread input
        for target in range(0, STRIP_HEIGHT, BLOCK_WIDTH):
            center = source * _PADDED_TARGETS + FILTER_RADIUS + target
            store(padded, source * STRIP_HEIGHT + target, _apply_filter(padded, center, 1))
    for index in range(0, MATRIX_SIZE, BLOCK_WIDTH):
        center = FILTER_RADIUS * STRIP_HEIGHT + index
        store(table.matrices, start + index, _apply_filter(padded, center, STRIP_HEIGHT))


@jit_inline
def _evaluate_gaussian(scaled_haversine: Any, coefficients: Float32Array) -> Any:
    clamped = min(scaled_haversine, 2 * _MAX_SCALED_HAVERSINE)
    return splat_row(np.float32(1)) / _evaluate_exp(clamped, coefficients, _SERIES_DEGREE, 1)


@jit_inline
def _apply_filter(values: Float32Array, center: int, stride: int) -> Any:
    """Return one vector of `values`, at index `center`, deconvolved along the axis of `stride`."""
    sums = splat_row(np.float32(0))
    if not sums + _NEGLIGIBLE_VALUE < load_row(values, center):  # the filter only lowers a tail
        return sums
    for k in range(FILTER_RADIUS, -1, -1):
        pair_sum = load_row(values, center - k * stride) + load_row(values, center + k * stride)
        sums = multiply_add(pair_sum, _FILTER_TAPS[k], sums)
    return sums


@jit_inline
def _deconvolve_offsets(matrices: Float32Array, offset_count: int) -> None:
    """Filter twice along the offset axis, in place. Offset 0 moves from index `_PADDING` to 0."""
    for index in range(0, MATRIX_SIZE, BLOCK_WIDTH):
        for offset in range(1, _PADDING + 1):  # negative offsets mirror positive ones
            mirrored = load_row(matrices, (_PADDING + offset) * MATRIX_SIZE + index)
            store(matrices, (_PADDING - offset) * MATRIX_SIZE + index, mirrored)
        for matrix_count in (offset_count + _PADDING, offset_count):
            for matrix in range(matrix_count):
                center = (matrix + FILTER_RADIUS) * MATRIX_SIZE + index
                filtered = _apply_filter(matrices, center, MATRIX_SIZE)
                store(matrices, matrix * MATRIX_SIZE + index, filtered)
