"""The sum Σ w·(1 − d²/R²)ᵖ at every pixel, by adding each point's kernel to the pixels within R.

The raster is summed in strips of rows that fit the CPU cache. Each chunk of points is first sorted
by row. A strip reads those rows in order, so branches predict well and writes stay in the L1 cache.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from geodense._numba.grid_kde.direct_sum import GridTransform
from geodense._numba.grid_kde.operands import WeightedPoints
from geodense._numba.jit import jit_helper, jit_inline, jit_kernel
from geodense._numba.memory import allocate_aligned_zeros
from geodense._numba.parallel import parallel_for
from geodense._numba.simd import LANES, load_scalar, multiply_add, select_lanes, store
from geodense._numba.simd_wide import WIDTH, load, splat
from geodense._numba.sphere import compute_sin_cos
from geodense.typing import Float32Array, FloatArray, IntArray

_STRIP_HEIGHT = 2 * WIDTH
_CHUNK_POINTS = 2**16
#: A strip is added to the raster after this many points, which bounds float32 rounding errors.
_FLUSH_INTERVAL = 4096
#: Up to this radius in radians, a ratio of haversines is within 1e-5 of that of squared arcs.
_MAX_UNCORRECTED_RADIUS = 0.02
_LANE_INDICES = np.arange(WIDTH, dtype=np.float32)
#: sin(x) / x as a polynomial in x², in descending order.
_SINC_SERIES = np.array([(-1) ** k / math.factorial(2 * k + 1) for k in range(5, -1, -1)], "f4")


class _Sources(NamedTuple):
    xy: FloatArray
    #: Empty if all weights are 1.
    weights: FloatArray
    #: One per point, or empty if all are `_Parameters.max_radius`.
    radii: FloatArray


class _Parameters(NamedTuple):
    grid: GridTransform
    is_spherical: bool
    is_quartic: bool
    max_radius: float
    weight_scale: float
    factor: float
    #: The number of rows on each side whose points' support can overlap a strip.
    halo_rows: int
    #: The cosine of each row's latitude; 1 on a plane.
    cosines: Float32Array


class _Strip(NamedTuple):
    sums: Float32Array
    #: Per row, 1 − d²/R² for the current point is `row_terms` + `row_factors` × the column's term.
    row_terms: Float32Array
    row_factors: Float32Array


def sum_compact_kernels(
    points: WeightedPoints,
    radii: float | FloatArray,
    exponent: int,
    grid: GridTransform,
    is_spherical: bool,
    factor: float,
    raster: Float32Array,
) -> None:
    """Add `factor` × the sum to `raster`. `exponent` is 1 or 2.

    `radii` has one support radius, or one per point: in the unit of the coordinates on a plane, and
    in radians on the sphere.
    """
    if not len(points.xy):
        return
    row_count, column_count = raster.shape
    strip_count, max_radius = -(-row_count // _STRIP_HEIGHT), float(np.max(radii))
    row_radius = (math.degrees(max_radius) if is_spherical else max_radius) / grid.pixel_height
    latitudes = np.radians(grid.lat - np.arange(row_count + WIDTH) * grid.pixel_height)
    cosines = np.abs(np.cos(latitudes * is_spherical)).astype(np.float32)
    halo_rows = math.ceil(min(row_radius, row_count))
    parameters = _Parameters(
        grid,
        is_spherical,
        exponent == 2,
        max_radius,
        points.weight_scale,
        factor,
        halo_rows,
        cosines,
    )
    point_radii = radii if isinstance(radii, np.ndarray) else np.empty(0)
    sources = _Sources(points.xy, points.weights, point_radii)
    sorted_sources = _Sources(*map(np.empty_like, sources))
    offsets = np.zeros((-(-len(points.xy) // _CHUNK_POINTS), row_count + 2), np.int64)
    parallel_for(
        _sort_chunks, len(offsets), sources, grid, sorted_sources, offsets, min_chunk_size=1
    )

    def sum_chunk(start: int, stop: int) -> None:
        # An odd number of cache lines per row keeps the rows in different cache sets.
        stride = ((column_count // WIDTH + 2) | 1) * WIDTH
        sums = allocate_aligned_zeros((_STRIP_HEIGHT, stride))
        strip = _Strip(sums, *allocate_aligned_zeros((2, _STRIP_HEIGHT + WIDTH)))
        _sum_strips(sorted_sources, offsets, parameters, strip, raster, start, stop)

    min_chunk_size = min(strip_count * 2500 // len(points.xy), strip_count // 4) + 1
    parallel_for(sum_chunk, strip_count, min_chunk_size=min_chunk_size)


@jit_kernel
def _sort_chunks(
    sources: _Sources,
    grid: GridTransform,
    output: _Sources,
    offsets: IntArray,
    start: int,
    stop: int,
) -> None:
    """Sort each chunk by row, clamped to the raster. Row k then starts at `offsets[chunk, k]`."""
    scale, last_row = 1 / grid.pixel_height, offsets.shape[1] - 3.0
    for chunk in range(start, stop):
        cursors, first = offsets[chunk], chunk * _CHUNK_POINTS
        indices = range(np.uint64(first), np.uint64(min(first + _CHUNK_POINTS, len(sources.xy))))
        for i in indices:
            position = min(max((grid.lat - sources.xy[i, 1]) * scale, 0.0), last_row)
            cursors[np.uint32(position) + 2] += 1
        cursors[0] = first
        for k in range(1, len(cursors)):
            cursors[k] += cursors[k - 1]
        for i in indices:
            position = min(max((grid.lat - sources.xy[i, 1]) * scale, 0.0), last_row)
            index = np.uint64(cursors[np.uint32(position) + 1])
            cursors[np.uint32(position) + 1] += 1
            output.xy[index, 0], output.xy[index, 1] = sources.xy[i, 0], sources.xy[i, 1]
            if len(sources.weights):
                output.weights[index] = sources.weights[i]
            if len(sources.radii):
                output.radii[index] = sources.radii[i]


@jit_kernel
def _sum_strips(
    sources: _Sources,
    offsets: IntArray,
    parameters: _Parameters,
    strip: _Strip,
    raster: Float32Array,
    start: int,
    stop: int,
) -> None:
    grid, factor = parameters.grid, np.float32(parameters.factor)
    y_scale = 1 / grid.pixel_height
    radius_scale = math.degrees(y_scale) if parameters.is_spherical else y_scale
    for k in range(start, stop):
        top, pending_count = k * _STRIP_HEIGHT, 0
        target = raster[top : top + _STRIP_HEIGHT]
        first_row = max(top - parameters.halo_rows, 0)
        stop_row = min(top + _STRIP_HEIGHT + parameters.halo_rows, len(raster))
        for row, chunk in np.ndindex(stop_row - first_row, len(offsets)):
            limits = offsets[chunk, first_row + row :]
            for i in range(np.uint64(limits[0]), np.uint64(limits[1])):
                radius = sources.radii[i] if len(sources.radii) else parameters.max_radius
                x, y = sources.xy[i, 0], sources.xy[i, 1]
                v, v_radius = (grid.lat - y) * y_scale - top, radius * radius_scale
                if (v + v_radius < 0) | (v - v_radius > len(target) - 1):
                    continue
                weight = (
                    sources.weights[i] * parameters.weight_scale if len(sources.weights) else 1.0
                )
                rows = math.ceil(max(v - v_radius, 0.0)), math.ceil(min(v + v_radius, len(target)))
                if parameters.is_spherical:
                    _add_on_sphere(parameters, strip, target, top, rows, x, y, v, radius, weight)
                else:
                    _add_on_plane(parameters, strip, target, rows, x, v, radius, weight)
                pending_count += 1
                if pending_count == _FLUSH_INTERVAL:
                    _flush_strip(strip.sums, factor, target)
                    pending_count = 0
        if pending_count:
            _flush_strip(strip.sums, factor, target)


@jit_inline
def _add_on_plane(
    parameters: _Parameters,
    strip: _Strip,
    target: Float32Array,
    rows: tuple[int, int],
    x: float,
    v: float,
    radius: float,
    weight: float,
) -> None:
    grid, lanes, stride = parameters.grid, load(_LANE_INDICES, 0), strip.sums.shape[1]
    inverse_radius, x_scale = 1 / radius, 1 / grid.pixel_width
    u, u_radius = (x - grid.lon) * x_scale, radius * x_scale
    if u + u_radius < 0 or u - u_radius > target.shape[1]:
        return
    for row in range(rows[0], rows[1], WIDTH):
        dy = (lanes + (row - v)) * (grid.pixel_height * inverse_radius)
        store(strip.row_terms, row, splat(np.float32(1)) - dy * dy)
    column_stop, weights = math.ceil(min(u + u_radius, target.shape[1])), splat(np.float32(weight))
    for column in range(math.ceil(max(u - u_radius, 0.0)) & -LANES, column_stop, WIDTH):
        dx = (lanes + (column - u)) * (grid.pixel_width * inverse_radius)
        squares = dx * dx
        for row in range(*rows):
            bases = max(splat(load_scalar(strip.row_terms, row)) - squares, 0)
            _add_kernel_values(
                strip.sums, row * stride + column, bases, weights, parameters.is_quartic
            )


@jit_inline
def _add_on_sphere(
    parameters: _Parameters,
    strip: _Strip,
    target: Float32Array,
    top: int,
    rows: tuple[int, int],
    lon: float,
    lat: float,
    v: float,
    radius: float,
    weight: float,
) -> None:
    grid, lanes, stride = parameters.grid, load(_LANE_INDICES, 0), strip.sums.shape[1]
    cos_lat, half_chord = compute_sin_cos(lat)[1], compute_sin_cos(math.degrees(radius / 2))[0]
    inverse_half_chord, ones = 1 / half_chord, splat(np.float32(1))
    for row in range(rows[0], rows[1], WIDTH):
        sines = _compute_half_sines(lanes + (row - v), grid.pixel_height) * inverse_half_chord
        store(strip.row_terms, row, ones - sines * sines)
        store(strip.row_factors, row, load(parameters.cosines, top + row) * -cos_lat)
    is_corrected, intercept, slope = radius > _MAX_UNCORRECTED_RADIUS, 0.0, 0.0
    if is_corrected:
        low, high = _compute_arc_excess(0.25, half_chord), _compute_arc_excess(0.75, half_chord)
        intercept, slope = 1.5 * low - 0.5 * high, 2 * (high - low)
    # `u_radius` is an upper bound, because it uses the tangent of the longitude radius.
    period, discriminant = 360 / grid.pixel_width, max(cos_lat**2 - radius**2, 1e-300)
    u_radius = min(math.degrees(radius / math.sqrt(discriminant)), 180) / grid.pixel_width
    u = (lon - grid.lon) / grid.pixel_width
    u -= period * np.floor((u + u_radius) / period)
    column_stop = 0
    while u - u_radius < target.shape[1]:  # once per 360° of longitude
        column_start = max(math.ceil(u - u_radius), column_stop)
        column_stop = min(int(u + u_radius) + 1, target.shape[1])
        for column in range(column_start & -LANES, column_stop, WIDTH):
            sines = _compute_half_sines(lanes + (column - u), grid.pixel_width) * inverse_half_chord
            active_mask = (lanes >= column_start - column) & (lanes < column_stop - column)
            squares, weights = sines * sines, select_lanes(active_mask, ones * weight, 0)
            for row in range(*rows):
                terms = splat(load_scalar(strip.row_terms, row))
                bases = max(multiply_add(squares, load_scalar(strip.row_factors, row), terms), 0)
                if is_corrected:
                    ratios = ones - bases
                    bases = bases * multiply_add(ratios * slope + intercept, ratios, ones)
                _add_kernel_values(
                    strip.sums, row * stride + column, bases, weights, parameters.is_quartic
                )
        u += period


@jit_inline
def _compute_half_sines(offsets: Any, step_degrees: float) -> Any:
    """Return the sine of half of `offsets` × `step_degrees` in each lane, up to 180°."""
    angles = max(min(offsets * math.radians(step_degrees / 2), math.pi / 2), -math.pi / 2)
    squares, sincs = angles * angles, splat(_SINC_SERIES[0])
    for k in range(1, len(_SINC_SERIES)):
        sincs = multiply_add(sincs, squares, splat(_SINC_SERIES[k]))
    return angles * sincs


@jit_helper
def _compute_arc_excess(ratio: float, half_chord: float) -> float:
    """Return c in 1 − d²/R² = (1 − `ratio`)(1 + c·`ratio`), where `ratio` is of the haversines."""
    arc_ratio = math.asin(math.sqrt(ratio) * half_chord) / math.asin(half_chord)
    return ((1 - arc_ratio**2) / (1 - ratio) - 1) / ratio


@jit_inline
def _add_kernel_values(
    sums: Float32Array, index: int, bases: Any, weights: Any, is_quartic: bool
) -> None:
    factors = bases * weights if is_quartic else weights
    store(sums, index, multiply_add(bases, factors, load(sums, index)))


@jit_helper
def _flush_strip(sums: Float32Array, factor: Any, target: Float32Array) -> None:
    """Add `factor` × `sums` to `target`, and reset `sums`. Zero vectors are skipped."""
    row_count, column_count = target.shape
    for row in range(row_count):
        for column in range(0, column_count + WIDTH, WIDTH):
            values = load(sums, row * sums.shape[1] + column)
            if values != 0:
                index = row * column_count + column
                if column + WIDTH <= column_count:
                    store(target, index, multiply_add(values, factor, load(target, index)))
                else:
                    for k in range(column, column_count):
                        target[row, k] += sums[row, k] * factor
                store(sums, row * sums.shape[1] + column, splat(np.float32(0)))
