"""Separable interpolation from a lattice to pixels: a banded matrix product along x, then y."""

import math
from typing import NamedTuple

import numpy as np

from geodense._numba.grid_kde.blocks import (
    BLOCK_HEIGHT,
    BLOCK_WIDTH,
    add_block,
    add_outer_product,
    create_block,
    is_window_zero,
    load_row,
    splat_row,
    store_block,
)
from geodense._numba.grid_kde.operands import RasterOutput
from geodense._numba.grid_kde.splines import SPLINE_ORDER
from geodense._numba.jit import jit_helper, jit_kernel
from geodense._numba.memory import allocate_aligned_zeros
from geodense._numba.parallel import parallel_for
from geodense._numba.simd import load_scalar
from geodense.typing import Float32Array, FloatArray, IntArray

#: Blocks per side of a tile, the unit of cache blocking.
_TILE_BLOCKS = 16
_TILE_WIDTH = _TILE_BLOCKS * BLOCK_WIDTH
_MIN_CHUNK_PIXELS = 100_000


class PixelPositions(NamedTuple):
    """`size` pixels along an axis: pixel `start + k` has lattice position `origin + k × step`."""

    start: int
    size: int
    origin: float
    step: float


class _BandedMatrix(NamedTuple):
    """The interpolation weights of pixels `start` to `start + size` along an axis."""

    start: int
    size: int
    #: The first lattice node that each block of pixels reads.
    first_nodes: IntArray
    #: Indexed [block, node − first node, pixel in the block].
    weights: Float32Array


def interpolate_to_pixels(
    lattice: Float32Array,
    kernel: FloatArray,
    columns: PixelPositions,
    rows: PixelPositions,
    output: RasterOutput,
) -> None:
    """Add `lattice`, interpolated with `kernel`, to a window of `output`."""
    x_matrix = _build_matrix(kernel, columns, BLOCK_WIDTH, lattice.shape[1], 1.0)
    y_matrix = _build_matrix(kernel, rows, BLOCK_HEIGHT, len(lattice), output.factor)
    max_rows = math.ceil(_TILE_BLOCKS * BLOCK_HEIGHT * rows.step) + y_matrix.weights.shape[1]
    buffer_shape = min(max_rows, len(lattice)) + BLOCK_HEIGHT, _TILE_WIDTH + BLOCK_WIDTH

    def interpolate_chunk(start: int, stop: int) -> None:
        buffer = allocate_aligned_zeros(buffer_shape)
        _interpolate_tiles(lattice, x_matrix, y_matrix, buffer, output, start, stop)

    min_chunk_size = max(_MIN_CHUNK_PIXELS // (BLOCK_HEIGHT * columns.size), _TILE_BLOCKS // 2)
    parallel_for(interpolate_chunk, len(y_matrix.first_nodes), min_chunk_size=min_chunk_size)


def _build_matrix(
    kernel: FloatArray, pixels: PixelPositions, block_size: int, node_count: int, factor: float
) -> _BandedMatrix:
    block_count = -(-pixels.size // block_size)
    span = kernel.shape[1] + math.ceil((block_size - 1) * pixels.step + 1e-6)
    weights = allocate_aligned_zeros((block_count, min(span, node_count), block_size))
    matrix = _BandedMatrix(pixels.start, pixels.size, np.empty(block_count, np.int64), weights)
    _fill_matrix(kernel, pixels, node_count, factor, matrix, np.empty(kernel.shape[1]))
    return matrix


@jit_kernel
def _fill_matrix(
    kernel: FloatArray,
    pixels: PixelPositions,
    node_count: int,
    factor: float,
    matrix: _BandedMatrix,
    taps: FloatArray,
) -> None:
    _, span, block_size = matrix.weights.shape
    for pixel in range(pixels.size):
        position = pixels.origin + pixel * pixels.step
        block, index_in_block = divmod(pixel, block_size)
        first_node = int(position) + (SPLINE_ORDER - len(taps)) // 2
        fraction = position - int(position)
        if index_in_block == 0:
            matrix.first_nodes[block] = min(first_node, node_count - span)
        for tap in range(np.uint64(len(taps))):
            weight = 0.0
            for power in range(SPLINE_ORDER - 1, -1, -1):
                weight = weight * fraction + kernel[power, tap]
            taps[tap] = max(weight, 0.0) * factor
        column = matrix.weights[block, first_node - matrix.first_nodes[block] :, index_in_block]
        for tap in range(np.uint64(len(taps))):
            column[tap] = taps[tap]


@jit_kernel
def _interpolate_tiles(
    lattice: Float32Array,
    x_matrix: _BandedMatrix,
    y_matrix: _BandedMatrix,
    buffer: Float32Array,
    output: RasterOutput,
    start: int,
    stop: int,
) -> None:
    """Interpolate the rows of blocks from `start` to `stop`, skipping tiles that are zero."""
    for y_start in range(start, stop, _TILE_BLOCKS):
        y_stop = min(y_start + _TILE_BLOCKS, stop)
        top = y_matrix.first_nodes[y_start]
        bottom = y_matrix.first_nodes[y_stop - 1] + y_matrix.weights.shape[1]
        for x_start in range(0, len(x_matrix.first_nodes), _TILE_BLOCKS):
            x_stop = min(x_start + _TILE_BLOCKS, len(x_matrix.first_nodes))
            left = x_matrix.first_nodes[x_start]
            right = x_matrix.first_nodes[x_stop - 1] + x_matrix.weights.shape[1]
            if not is_window_zero(lattice, top, bottom, left, right):
                _interpolate_x(lattice, x_matrix, top, bottom, x_start, x_stop, buffer)
                for block in range(y_start, y_stop):
                    _interpolate_y(buffer, top, x_matrix, y_matrix, block, x_start, x_stop, output)


@jit_helper
def _interpolate_x(
    lattice: Float32Array,
    x_matrix: _BandedMatrix,
    top: int,
    bottom: int,
    x_start: int,
    x_stop: int,
    buffer: Float32Array,
) -> None:
    """Interpolate lattice rows `top` to `bottom` into `buffer`, at blocks `x_start` to `x_stop`."""
    width, span = lattice.shape[1], x_matrix.weights.shape[1]
    for unclamped_row in range(top, bottom, BLOCK_HEIGHT):
        row = min(unclamped_row, bottom - BLOCK_HEIGHT)
        for block in range(x_start, x_stop):
            sums = create_block(splat_row(np.float32(0)))
            start = row * width + x_matrix.first_nodes[block]
            for node in range(span):
                weights = load_row(x_matrix.weights, (block * span + node) * BLOCK_WIDTH)
                sums = add_outer_product(sums, weights, lattice, start + node, width)
            index = (row - top) * buffer.shape[1] + (block - x_start) * BLOCK_WIDTH
            store_block(buffer, index, buffer.shape[1], sums)


@jit_helper
def _interpolate_y(
    buffer: Float32Array,
    top: int,
    x_matrix: _BandedMatrix,
    y_matrix: _BandedMatrix,
    block: int,
    x_start: int,
    x_stop: int,
    output: RasterOutput,
) -> None:
    """Interpolate `buffer`, which starts at lattice row `top`, into the pixel rows of `block`."""
    raster = output.values
    stride, span, width = buffer.shape[1], y_matrix.weights.shape[1], raster.shape[1]
    scratch_start = buffer.size - BLOCK_HEIGHT * stride
    for column in range(x_start * BLOCK_WIDTH, x_stop * BLOCK_WIDTH, BLOCK_WIDTH):
        sums = create_block(splat_row(np.float32(0)))
        start = (y_matrix.first_nodes[block] - top) * stride + column - x_start * BLOCK_WIDTH
        for node in range(span):
            values = load_row(buffer, start + node * stride)
            weights_start = (block * span + node) * BLOCK_HEIGHT
            sums = add_outer_product(sums, values, y_matrix.weights, weights_start, 1)
        row = block * BLOCK_HEIGHT
        if row + BLOCK_HEIGHT <= y_matrix.size and column + BLOCK_WIDTH <= x_matrix.size:
            index = (y_matrix.start + row) * width + x_matrix.start + column
            if output.is_zero:
                store_block(raster, index, width, sums)
            else:
                add_block(raster, index, width, sums)
            continue
        store_block(buffer, scratch_start, stride, sums)  # the block crosses the window's edge
        for i in range(min(BLOCK_HEIGHT, y_matrix.size - row)):
            for j in range(min(BLOCK_WIDTH, x_matrix.size - column)):
                value = load_scalar(buffer, scratch_start + i * stride + j)
                raster[y_matrix.start + row + i, x_matrix.start + column + j] += value
