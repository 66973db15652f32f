"""Algebra on 3-D vectors, which kernels hold as tuples."""

from geodense._numba.jit import jit_inline
from geodense.typing import FloatArray

type Vector = tuple[float, float, float]


@jit_inline
def get_row_vector(array: FloatArray, i: int) -> Vector:
    return array[i, 0], array[i, 1], array[i, 2]


@jit_inline
def get_column_vector(array: FloatArray, i: int) -> Vector:
    return array[0, i], array[1, i], array[2, i]


@jit_inline
def dot_product(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@jit_inline
def cross_product(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@jit_inline
def combine_linearly(a: Vector, a_factor: float, b: Vector, b_factor: float) -> Vector:
    return (
        a[0] * a_factor + b[0] * b_factor,
        a[1] * a_factor + b[1] * b_factor,
        a[2] * a_factor + b[2] * b_factor,
    )
