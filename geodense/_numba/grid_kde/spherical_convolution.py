"""Convolve a longitude-latitude lattice with the Gaussian of the great-circle distance.

That kernel is not separable, but it is invariant in longitude. Each strip of rows therefore has one
table of weights, which is applied at every column.
"""

import math
from typing import NamedTuple

import numpy as np

from geodense._numba.grid_kde.blocks import (
    BLOCK_HEIGHT,
    BLOCK_WIDTH,
    add_outer_product,
    create_block,
    is_window_zero,
    store_block,
)
from geodense._numba.grid_kde.haversine_table import (
    HALO_ROWS,
    MATRIX_SIZE,
    STRIP_HEIGHT,
    allocate_table,
    compute_row_geometry,
    fill_table,
)
from geodense._numba.jit import jit_helper, jit_kernel
from geodense._numba.memory import allocate_aligned_zeros
from geodense._numba.parallel import get_thread_count, parallel_for
from geodense._numba.simd import (
    create_loader,
    create_splatter,
    load,
    load_scalar,
    make_prefix_mask,
    select_lanes,
    store,
)
from geodense.typing import Float32Array, IntArray

#: Columns per SIMD vector. The width of the target lattice must be a multiple of it.
CONVOLUTION_WIDTH = 2 * BLOCK_WIDTH

_NEGLIGIBLE_WEIGHT = 5e-7
_TILE_WIDTH = 4 * CONVOLUTION_WIDTH
_load, _splat = create_loader(CONVOLUTION_WIDTH), create_splatter(CONVOLUTION_WIDTH)


class Graticule(NamedTuple):
    """A target lattice, whose rows run south from latitude `north`. Angles are in radians."""

    north: float
    row_step: float
    shape: tuple[int, int]
    #: Columns per 360° of longitude.
    period: int
    #: The additional columns of the source lattice on each side.
    halo_columns: int


class _Stencil(NamedTuple):
    """The sparse convolution kernel of one block of rows."""

    #: Per entry, the flat offsets of two source nodes that are symmetric in longitude.
    offsets: IntArray
    #: Per entry, the weight of the sum of those two nodes in each target row.
    weights: Float32Array


def compute_longitude_radius(latitude: float, radius: float) -> float:
    """Return half the longitude span of a circle of `radius` at `latitude`, all in radians."""
    if abs(latitude) + radius >= math.pi / 2:
        return math.pi if radius else 0.0
    return math.asin(math.sin(radius) / math.cos(latitude))


def compute_halo_columns(north: float, row_step: float, row_count: int, period: int) -> int:
    """Return the Gaussian's cutoff radius in columns, for `row_count` rows south from `north`."""
    max_latitude = max(north, (row_count - 1) * row_step - north)
    longitude_radius = compute_longitude_radius(max_latitude, (HALO_ROWS - 1) * row_step)
    return int(longitude_radius / math.tau * period + 0.5)


def convolve_on_sphere(source: Float32Array, graticule: Graticule, sigma: float) -> Float32Array:
    """Convolve `source` onto `graticule`, whose shape is a multiple of the block shape.

    `sigma` is in radians.
    """
    north, row_step, shape, period, halo_columns = graticule
    target = allocate_aligned_zeros(shape)
    geometry = compute_row_geometry(north, row_step, shape[0], period, sigma)
    strips = []
    for top in range(0, shape[0], STRIP_HEIGHT):
        strip_halo = compute_halo_columns(north - top * row_step, row_step, STRIP_HEIGHT, period)
        strips.append((top, min(strip_halo, halo_columns) + 1))

    def convolve_strips(start: int, stop: int) -> None:
        max_offset_count = max(offset_count for _, offset_count in strips[start:stop])
        table = allocate_table(max_offset_count)
        capacity = max_offset_count * (2 * HALO_ROWS + BLOCK_HEIGHT)
        stencil = _Stencil(
            np.empty((capacity, 2), np.int64), np.empty((capacity, BLOCK_HEIGHT), np.float32)
        )
        for top, offset_count in strips[start:stop]:
            fill_table(geometry, top, offset_count, table)
            _convolve_strip(source, graticule, table.matrices[:offset_count], stencil, top, target)

    min_chunk_size = max(len(strips) // (4 * get_thread_count()), 2)
    parallel_for(convolve_strips, len(strips), min_chunk_size=min_chunk_size)
    return target


@jit_kernel
def _convolve_strip(
    source: Float32Array,
    graticule: Graticule,
    matrices: Float32Array,
    stencil: _Stencil,
    top: int,
    target: Float32Array,
) -> None:
    stride, width, halo = source.shape[1], target.shape[1], graticule.halo_columns
    for row in range(top, min(top + STRIP_HEIGHT, len(target)), BLOCK_HEIGHT):
        entry_count = _fill_stencil(matrices, row - top, graticule.period, stride, stencil)
        for left in range(0, width, _TILE_WIDTH):
            right = min(left + _TILE_WIDTH, width)
            west, east = left + halo - len(matrices) + 1, right + halo + len(matrices) - 1
            if is_window_zero(source, row, row + BLOCK_HEIGHT + 2 * HALO_ROWS, west, east):
                continue
            for column in range(left, right, CONVOLUTION_WIDTH):
                sums, start = create_block(_splat(np.float32(0))), row * stride + halo + column
                for k in range(entry_count):
                    west_values = _load(source, start + load_scalar(stencil.offsets, 2 * k))
                    east_values = _load(source, start + load_scalar(stencil.offsets, 2 * k + 1))
                    values = west_values + east_values
                    sums = add_outer_product(sums, values, stencil.weights, k * BLOCK_HEIGHT, 1)
                store_block(target, row * width + column, width, sums)


@jit_helper
def _fill_stencil(
    matrices: Float32Array, first_row: int, period: int, stride: int, stencil: _Stencil
) -> int:
    """Fill `stencil` for the block at `first_row` of a strip, and return its entry count."""
    count = 0
    for row in range(BLOCK_HEIGHT + 2 * HALO_ROWS):
        for offset in range(len(matrices)):
            index = offset * MATRIX_SIZE + (first_row + row) * STRIP_HEIGHT + first_row
            weights = load(matrices, index)
            negligible_mask = weights < _NEGLIGIBLE_WEIGHT
            if negligible_mask != make_prefix_mask(BLOCK_HEIGHT):
                # At 0° and 180°, both offsets refer to the same node.
                factor = 0.5 if offset == 0 or 2 * offset == period else 1.0
                weights = select_lanes(negligible_mask, 0.0, weights * factor)
                store(stencil.weights, count * BLOCK_HEIGHT, weights)
                stencil.offsets[count, 0] = row * stride - offset
                stencil.offsets[count, 1] = row * stride + offset
                count += 1
    return count
