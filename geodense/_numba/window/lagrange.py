"""Interpolation of a smooth function from a lattice, by Lagrange polynomials on 8 × 8 nodes.

Position p lies between nodes ⌊p⌋ + `HALO_NODES` and the next, so its stencil starts at node ⌊p⌋.
"""

from typing import Any

import numpy as np

from geodense._numba.jit import jit_inline, jit_kernel
from geodense._numba.simd import LANES, load, load_scalar, multiply_add, reduce_add, splat, store
from geodense._numba.window.rasterization import CellTransform
from geodense.typing import Float32Array, FloatArray

STENCIL_SIZE = LANES
HALO_NODES = STENCIL_SIZE // 2 - 1
#: Indexed [power, node], with descending powers.
_BASIS = np.linalg.inv(np.vander(np.arange(STENCIL_SIZE) - HALO_NODES)).astype(np.float32)


@jit_inline
def _evaluate_basis(position: float) -> Any:
    fraction, weights = np.float32(position - int(position)), load(_BASIS, 0)
    for power in range(1, STENCIL_SIZE):
        weights = multiply_add(weights, fraction, load(_BASIS, power * STENCIL_SIZE))
    return weights


@jit_kernel
def interpolate_rows(
    lattice: Float32Array,
    step: float,
    output: Float32Array,
    weights: Float32Array,
    start: int,
    stop: int,
) -> None:
    """Set column k of `output` to each row of `lattice`, interpolated at position k × `step`."""
    for column in range(output.shape[1]):
        store(weights, column * STENCIL_SIZE, _evaluate_basis(column * step))
    for row in range(start, stop):
        target = output[row]
        for column in range(len(target)):
            nodes = load(lattice, row * lattice.shape[1] + int(column * step))
            target[np.uint64(column)] = reduce_add(nodes * load(weights, column * STENCIL_SIZE))


@jit_kernel
def interpolate_columns(
    lattice: Float32Array,
    step: float,
    min_value: float,
    output: Float32Array,
    weights: Float32Array,
    start: int,
    stop: int,
) -> None:
    """Set row k of `output` to each column of `lattice`, interpolated at position k × `step`.

    Both arrays have the same width, which is at least `LANES`.
    """
    width = output.shape[1]
    for row in range(start, stop):
        store(weights, 0, _evaluate_basis(row * step))
        first = int(row * step) * width
        for offset in range(0, width, LANES):
            column, sums = min(offset, width - LANES), splat(np.float32(0))
            for k in range(STENCIL_SIZE):
                nodes = load(lattice, first + k * width + column)
                sums = multiply_add(nodes, load_scalar(weights, k), sums)
            store(output, row * width + column, max(sums, min_value))


@jit_kernel
def interpolate_at_points(
    lattice: Float32Array,
    transform: CellTransform,
    xy: FloatArray,
    values: FloatArray,
    weights: Float32Array,
    start: int,
    stop: int,
) -> None:
    """Interpolate at `xy`. The northwest corner of `transform` is position (0, 0)."""
    x_scale, y_scale = 1 / transform.width, 1 / transform.height
    for i in range(np.uint64(start), np.uint64(stop)):
        u, v = (xy[i, 0] - transform.west) * x_scale, (transform.north - xy[i, 1]) * y_scale
        store(weights, 0, _evaluate_basis(v))
        first, sums = int(v) * lattice.shape[1] + int(u), splat(np.float32(0))
        for k in range(STENCIL_SIZE):
            nodes = load(lattice, first + k * lattice.shape[1])
            sums = multiply_add(nodes, load_scalar(weights, k), sums)
        values[i] = reduce_add(sums * _evaluate_basis(u))
