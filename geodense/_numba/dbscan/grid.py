"""A sparse grid index for fixed-radius neighbor search on the plane or the sphere.

A *row* is a band of y or latitude, slightly less than eps/√2 high. A *strip* is the part of a row
that belongs to one group and one time bin. Within a strip, points are sorted by *column*, a finely
quantized x or longitude. Only non-empty strips are stored, so empty space costs no memory.

The two metrics differ only in two column counts per strip: points less than its *cell width* apart
are always neighbors, and points more than its *search radius* apart never are.
"""

import math
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from geodense._numba.cpu_hints import PREFETCH_DISTANCE, prefetch_item
from geodense._numba.dbscan.neighbor_predicate import NeighborhoodParameters
from geodense._numba.jit import jit_inline, jit_kernel
from geodense._numba.parallel import parallel_for, parallel_map, split_range
from geodense._numba.simd import LANES
from geodense._numba.simd_wide import WIDTH
from geodense._numba.sorting import argsort_by_keys, sort_with_order
from geodense._numba.sphere import compute_sin_cos, lonlat_to_unit_vectors
from geodense.errors import InputError, Parameter
from geodense.typing import Float32Array, FloatArray, IntArray

#: Up to this ratio of extent to eps, `_SAFETY_FACTOR` covers the rounding errors.
MAX_EXTENT_IN_EPS = 1e13
_SAFETY_FACTOR = 0.99
_COLUMNS_PER_ROW_HEIGHT = 8
#: Neighbors are at most this many rows apart.
ROW_RADIUS = 2
#: Columns and strip keys are searched in blocks of this size.
SEARCH_BLOCK_SIZE = WIDTH
_SEARCH_PADDING = 3 * SEARCH_BLOCK_SIZE + 1
#: The exclusive upper bound of strip keys. It is also the column period of the plane.
_KEY_LIMIT = 2**61
_MIN_CHUNK_SIZE = 30_000
_SCAN_MIN_CHUNK_SIZE = 60_000

_EMPTY_FLOATS, _EMPTY_INTS = np.empty(0), np.empty(0, np.int64)


class PointArrays(NamedTuple):
    """Points in input order. Absent attributes are empty arrays."""

    xy: FloatArray  # on the sphere, longitude and latitude in degrees
    weights: FloatArray = _EMPTY_FLOATS
    groups: IntArray = _EMPTY_INTS
    times: FloatArray = _EMPTY_FLOATS  # integer values


class Grid(NamedTuple):
    """Points sorted by strip and column. Strip k holds `range(starts[k], starts[k + 1])`."""

    params: NeighborhoodParameters
    # Per point, in grid order:
    table: FloatArray
    order: IntArray  # the input index
    columns: IntArray
    # Per strip:
    keys: IntArray
    starts: IntArray
    # In columns; `_SAFETY_FACTOR` covers the rounding to float32.
    cell_widths: Float32Array
    search_radii: Float32Array
    #: The key difference between adjacent rows. Between adjacent time bins it is 1.
    row_stride: int
    #: The number of columns in 360° of longitude.
    column_period: int


class _GridLayout(NamedTuple):
    """The mapping from a point's coordinates, time and group to its strip key and column."""

    west: float
    south: float
    min_time: float
    columns_per_x: float
    rows_per_y: float
    time_bin_width: float
    column_period: int
    row_stride: int
    group_stride: int


def build_grid(
    points: PointArrays,
    bounds: tuple[float, ...],
    threshold: float,
    is_spherical: bool,
    time_eps: float,
) -> Grid:
    """Index non-empty `points` for neighbors within squared distance `threshold` and `time_eps`."""
    point_count = len(points.xy)
    z_row = 2 if is_spherical else 0
    time_row = 2 + is_spherical if len(points.times) else 0
    weight_row = max(1, z_row, time_row) + 1 if len(points.weights) else 0
    params = NeighborhoodParameters(threshold, time_eps, z_row, time_row, weight_row)
    layout, key_count, column_count = _compute_layout(points, bounds, params)

    order, columns, keys, starts = _sort_into_strips(
        points, layout, key_count.bit_length(), column_count.bit_length()
    )
    table = np.empty((max(1, z_row, time_row, weight_row) + 1, point_count + LANES))
    table[:, point_count:] = 0  # uninitialized padding could be denormal, which is slow in SIMD

    def fill_table(start: int, stop: int) -> None:
        _gather_points(points, params, order, table, start, stop)
        if is_spherical:
            lonlat_to_unit_vectors(table[0], table[1], table[2], start, stop)

    parallel_for(fill_table, point_count, min_chunk_size=_MIN_CHUNK_SIZE)

    cell_widths = np.full(len(starts) - 1, _COLUMNS_PER_ROW_HEIGHT, np.float32)
    search_radii = np.full_like(
        cell_widths, math.ceil(_COLUMNS_PER_ROW_HEIGHT * math.sqrt(2) / _SAFETY_FACTOR)
    )
    if is_spherical:
        args = layout, math.sqrt(threshold), points.xy, order, starts, cell_widths, search_radii
        parallel_for(_scale_by_latitude, len(cell_widths), *args, min_chunk_size=_MIN_CHUNK_SIZE)
    return Grid(
        params,
        table,
        order,
        columns,
        keys,
        starts,
        cell_widths,
        search_radii,
        layout.row_stride,
        layout.column_period,
    )


def _compute_layout(
    points: PointArrays, bounds: tuple[float, ...], params: NeighborhoodParameters
) -> tuple[_GridLayout, int, int]:
    """Return the layout, the number of possible strip keys and the number of possible columns."""
    west, south, east, north = bounds
    row_height = _SAFETY_FACTOR * math.sqrt(params.threshold / 2)
    column_period, column_width = _KEY_LIMIT, row_height / _COLUMNS_PER_ROW_HEIGHT
    if params.z_row:
        row_height = math.degrees(row_height)
        column_period = math.ceil(360 / math.degrees(column_width))
        column_width = 360 / column_period
    min_time, time_bin_width, row_stride = 0.0, max(params.time_eps, 1.0), 1
    # The strides include empty time bins and rows, so a search never enters another row or group.
    if params.time_row:
        min_time = points.times.min()
        row_stride = int((points.times.max() - min_time) / time_bin_width) + 2
    group_stride = (int((north - south) * (1 / row_height)) + 1 + ROW_RADIUS) * row_stride
    key_count = group_stride * (int(points.groups.max(initial=0)) + 1)
    if key_count >= _KEY_LIMIT:
        raise InputError(
            t"Groups × (extent / {Parameter('eps')}) × (duration / {Parameter('time_eps')}) is "
            t"{key_count:.1e}, over the limit of {_KEY_LIMIT:.1e}. "
            t"Cluster fewer groups or a shorter period at a time."
        )
    scales = 1 / column_width, 1 / row_height, time_bin_width
    layout = _GridLayout(
        west, south, float(min_time), *scales, column_period, row_stride, group_stride
    )
    return layout, key_count, min(int((east - west) * layout.columns_per_x) + 1, column_period)


def _sort_into_strips(
    points: PointArrays, layout: _GridLayout, key_bits: int, column_bits: int
) -> tuple[IntArray, IntArray, IntArray, IntArray]:
    """Return the `order`, `columns`, `keys` and `starts` of the grid."""
    point_count = len(points.xy)

    def compute_sort_keys(strip_factor: int, column_factor: int) -> IntArray:
        out = np.empty(point_count + _SEARCH_PADDING, np.int64)
        parallel_for(
            _fill_sort_keys,
            point_count,
            points,
            layout,
            strip_factor,
            column_factor,
            out,
            min_chunk_size=_MIN_CHUNK_SIZE,
        )
        return out

    if key_bits + column_bits < 63:  # the strip key and the column fit in one int64
        keys = columns = compute_sort_keys(1 << column_bits, 1)
        order, shift = sort_with_order(keys[:point_count], key_bits + column_bits), column_bits
    else:
        keys, columns = compute_sort_keys(1, 0), compute_sort_keys(0, 1)
        order, shift = argsort_by_keys(keys[:point_count], columns[:point_count]), 0
        keys[:point_count], columns[:point_count] = keys[order], columns[order]
    return order, columns, *_find_strips(keys[:point_count], shift, columns, (1 << column_bits) - 1)


def _find_strips(
    keys: IntArray, shift: int, columns: IntArray, column_mask: int
) -> tuple[IntArray, IntArray]:
    """Return the key and the start of each strip, and clear the key bits in `columns`."""
    chunks = split_range(len(keys), _SCAN_MIN_CHUNK_SIZE)
    previous_keys = [int(keys[start - 1]) >> shift if start else -1 for start, _ in chunks]
    tasks = range(len(chunks))
    counts = parallel_map(lambda k: _count_strips(keys, shift, previous_keys[k], *chunks[k]), tasks)
    offsets = list(accumulate(counts, initial=0))
    strip_keys = np.empty(offsets[-1] + _SEARCH_PADDING, np.int64)
    starts = np.full(offsets[-1] + 1, len(keys), np.int32)

    def fill_chunk(k: int) -> None:
        strips, points = slice(*offsets[k : k + 2]), slice(*chunks[k])
        _fill_strips(
            keys, shift, previous_keys[k], points.start, strip_keys[strips], starts[strips]
        )
        columns[points] &= column_mask

    parallel_map(fill_chunk, tasks)
    return strip_keys, starts


@jit_inline
def _compute_key_and_column(points: PointArrays, layout: _GridLayout, i: int) -> tuple[int, int]:
    column = int((points.xy[i, 0] - layout.west) * layout.columns_per_x)
    for _ in range(2):  # longitudes may span 720°
        column -= layout.column_period if column >= layout.column_period else 0
    key = int((points.xy[i, 1] - layout.south) * layout.rows_per_y) * layout.row_stride
    if len(points.times):
        key += int((points.times[i] - layout.min_time) / layout.time_bin_width)
    if len(points.groups):
        key += points.groups[i] * layout.group_stride
    return key, column


@jit_kernel
def _fill_sort_keys(
    points: PointArrays,
    layout: _GridLayout,
    strip_factor: int,
    column_factor: int,
    out: IntArray,
    start: int,
    stop: int,
) -> None:
    for i in range(np.uint64(start), np.uint64(stop)):
        key, column = _compute_key_and_column(points, layout, i)
        out[i] = key * strip_factor + column * column_factor


@jit_kernel
def _count_strips(keys: IntArray, shift: int, previous_key: int, start: int, stop: int) -> int:
    count = int(keys[start] >> shift != previous_key)
    for i in range(np.uint64(start + 1), np.uint64(stop)):
        count += keys[i] ^ keys[i - np.uint64(1)] >= 1 << shift
    return count


@jit_kernel
def _fill_strips(
    keys: IntArray, shift: int, key: int, start: int, strip_keys: IntArray, starts: IntArray
) -> None:
    """Fill `strip_keys` and `starts` with the strips that follow strip `key` from point `start`."""
    for strip in range(len(starts)):
        while keys[np.uint64(start)] >> shift == key:
            start += 1
        strip_keys[strip] = key = keys[np.uint64(start)] >> shift
        starts[strip] = start


@jit_kernel
def _gather_points(
    points: PointArrays,
    params: NeighborhoodParameters,
    order: IntArray,
    table: FloatArray,
    start: int,
    stop: int,
) -> None:
    for index in range(start, stop):
        prefetch_item(points.xy, 2 * order[np.uint64(min(index + PREFETCH_DISTANCE, stop - 1))])
        i = np.uint64(index)
        input_index = np.uint64(order[i])
        table[0, i], table[1, i] = points.xy[input_index, 0], points.xy[input_index, 1]
        if params.time_row:
            table[params.time_row, i] = points.times[input_index]
        if params.weight_row:
            table[params.weight_row, i] = points.weights[input_index]


@jit_kernel
def _scale_by_latitude(
    layout: _GridLayout,
    chord: float,
    lon_lat: FloatArray,
    order: IntArray,
    starts: IntArray,
    cell_widths: Float32Array,
    search_radii: Float32Array,
    start: int,
    stop: int,
) -> None:
    """Set `cell_widths` and `search_radii`, which grow toward the poles as meridians converge."""
    row_height = 1 / layout.rows_per_y
    for strip in range(np.uint64(start), np.uint64(stop)):
        row = np.floor((lon_lat[order[starts[strip]], 1] - layout.south) * layout.rows_per_y)
        center_lat = abs(layout.south + (row + 0.5) * row_height)
        max_cos_lat = compute_sin_cos(max(center_lat - 0.5 * row_height, 0.0))[1] + 1e-15
        min_cos_lat = compute_sin_cos(min(center_lat + (ROW_RADIUS + 0.5) * row_height, 90.0))[1]
        cell_widths[strip] = np.int64(
            min(_COLUMNS_PER_ROW_HEIGHT / max_cos_lat, layout.column_period)
        )
        # For neighbors sin(Δlon / 2) ≤ `max_sine`, and an angle is at most its tangent.
        max_sine = min(chord / (2 * _SAFETY_FACTOR * abs(min_cos_lat)), 1.0)
        period_fraction = min(max_sine / math.sqrt(1 - max_sine * max_sine) / math.pi, 1.0)
        search_radii[strip] = np.int64(period_fraction * layout.column_period) + 1
