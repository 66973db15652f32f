"""Orientation and in-circle tests, with the error bounds of Shewchuk (1997)."""

from typing import Any

from geodense._numba.jit import jit_helper, jit_inline
from geodense._numba.simd import load_scalar
from geodense.typing import FloatArray

type Point = tuple[float, float]

_ORIENTATION_ERROR = 3.4e-16
#: This also covers the rounding of x differences that are multiplied by a scale.
_IN_CIRCLE_ERROR = 2.5e-15
#: Multiplying by this splits a float64 into two halves whose products are exact.
_SPLITTER = 2.0**27 + 1


@jit_inline
def get_point(xy: FloatArray, index: int) -> Point:
    return load_scalar(xy, 2 * index), load_scalar(xy, 2 * index + 1)


@jit_inline
def compute_orientation(a: Point, b: Point, c: Point) -> float:
    """Return a value whose sign is exact: positive if `c` is left of the line from `a` to `b`."""
    left, right = (a[0] - c[0]) * (b[1] - c[1]), (a[1] - c[1]) * (b[0] - c[0])
    if abs(left - right) >= _ORIENTATION_ERROR * (abs(left) + abs(right)):
        return left - right
    return _compute_exact_orientation(a, b, c)


@jit_inline
def compute_in_circle(a: Point, b: Point, c: Point, point: Point, x_scale: float) -> float:
    """Return a positive value if `point` is in the circle through counterclockwise `a`, `b`, `c`.

    x is multiplied by `x_scale`. The result is 0 if rounding makes its sign uncertain.
    """
    ax, bx, cx = (
        (a[0] - point[0]) * x_scale,
        (b[0] - point[0]) * x_scale,
        (c[0] - point[0]) * x_scale,
    )
    ay, by, cy = a[1] - point[1], b[1] - point[1], c[1] - point[1]
    a_norm, b_norm, c_norm = ax * ax + ay * ay, bx * bx + by * by, cx * cx + cy * cy
    determinant = (
        a_norm * (bx * cy - cx * by) + b_norm * (cx * ay - ax * cy) + c_norm * (ax * by - bx * ay)
    )
    permanent = (
        a_norm * (abs(bx * cy) + abs(cx * by))
        + b_norm * (abs(cx * ay) + abs(ax * cy))
        + c_norm * (abs(ax * by) + abs(bx * ay))
    )
    if abs(determinant) > _IN_CIRCLE_ERROR * permanent:
        return determinant
    if a_norm * abs(bx * cy - cx * by) > permanent / 1000:
        return 0.0  # the points are nearly cocircular
    # They may be nearly collinear instead, with cancellation inside each cofactor.
    a_term = a_norm * _compute_exact_orientation(b, c, point)
    b_term = b_norm * _compute_exact_orientation(c, a, point)
    c_term = c_norm * _compute_exact_orientation(a, b, point)
    determinant, permanent = a_term + b_term + c_term, abs(a_term) + abs(b_term) + abs(c_term)
    return determinant if abs(determinant) > _IN_CIRCLE_ERROR * permanent else 0.0


@jit_helper
def _compute_exact_orientation(a: Point, b: Point, c: Point) -> float:
    """Return the determinant to full precision, by summing its terms and errors repeatedly."""
    terms: Any = _expand_cross_product(a, b) + _expand_cross_product(b, c)
    queue: Any = terms + _expand_cross_product(c, a)
    while True:
        total = error_bound = 0.0
        for _ in range(len(queue)):
            new_total = total + queue[0]
            rounded_term = new_total - total
            error = (total - (new_total - rounded_term)) + (queue[0] - rounded_term)
            queue, total = queue[1:] + (error,), new_total  # noqa: RUF005
            error_bound += abs(error)
        if not error_bound > _ORIENTATION_ERROR * abs(total):
            return total
        queue = queue[1:] + (total,)  # noqa: RUF005 (it replaces the first error, which is 0)


@jit_inline
def _expand_cross_product(a: Point, b: Point) -> tuple[float, ...]:
    return _expand_product(a[0], b[1]) + _expand_product(-a[1], b[0])


@jit_helper
def _expand_product(a: float, b: float) -> tuple[float, float]:
    """Return the rounded product and its rounding error, by Dekker's method."""
    a_high, b_high = _SPLITTER * a - (_SPLITTER * a - a), _SPLITTER * b - (_SPLITTER * b - b)
    a_low, b_low = a - a_high, b - b_high
    return a * b, a_low * b_low - (a * b - a_high * b_high - a_low * b_high - a_high * b_low)
