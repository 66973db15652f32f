"""Register blocking for float32 matrix products: a block is eight SIMD vectors, one per row.

Indices and strides refer to the flattened array.
"""

from typing import Any

import numpy as np

from geodense._numba.jit import jit_inline
from geodense._numba.simd import (
    create_loader,
    create_splatter,
    load_scalar,
    multiply_add,
    reduce_add,
    store,
)
from geodense.typing import Float32Array

type Block = tuple[Any, ...]

BLOCK_WIDTH = 16
BLOCK_HEIGHT = 8

load_row, splat_row = create_loader(BLOCK_WIDTH), create_splatter(BLOCK_WIDTH)


@jit_inline
def create_block(row: Any) -> Block:
    return row, row, row, row, row, row, row, row


@jit_inline
def add_outer_product(
    block: Block, row: Any, factors: Float32Array, start: int, stride: int
) -> Block:
    """Return `block` plus the outer product of `factors[start::stride]` and `row`."""
    return (
        multiply_add(row, load_scalar(factors, start), block[0]),
        multiply_add(row, load_scalar(factors, start + stride), block[1]),
        multiply_add(row, load_scalar(factors, start + 2 * stride), block[2]),
        multiply_add(row, load_scalar(factors, start + 3 * stride), block[3]),
        multiply_add(row, load_scalar(factors, start + 4 * stride), block[4]),
        multiply_add(row, load_scalar(factors, start + 5 * stride), block[5]),
        multiply_add(row, load_scalar(factors, start + 6 * stride), block[6]),
        multiply_add(row, load_scalar(factors, start + 7 * stride), block[7]),
    )


@jit_inline
def store_block(array: Float32Array, start: int, stride: int, block: Block) -> None:
    for row in range(BLOCK_HEIGHT):
        store(array, start + row * stride, block[row])


@jit_inline
def add_block(array: Float32Array, start: int, stride: int, block: Block) -> None:
    for row in range(BLOCK_HEIGHT):
        store(array, start + row * stride, load_row(array, start + row * stride) + block[row])


@jit_inline
def is_window_zero(values: Float32Array, top: int, bottom: int, left: int, right: int) -> bool:
    """Test whether a window of `values` is all zeros, as is common if outliers widen the extent."""
    width, sums = values.shape[1], splat_row(np.float32(0))
    if load_scalar(values, (top + bottom) // 2 * width + (left + right) // 2):
        return False
    for row in range(top, bottom):
        for column in range(left, right, BLOCK_WIDTH):
            sums = sums + load_row(values, row * width + min(column, width - BLOCK_WIDTH))
        if row % BLOCK_HEIGHT == 0 and reduce_add(sums):
            return False
    return reduce_add(sums) == 0
