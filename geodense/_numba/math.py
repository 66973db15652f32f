"""The exponential function for scalars and SIMD vectors; it vectorizes where libm does not.

There is one evaluator, scaling and squaring: exp(f(x)) = p(x)^(2^s), where the polynomial p
approximates exp(f(x) / 2^s). Callers trade accuracy for speed through the degree of p and s. A
Gaussian on the sphere includes the conversion from haversine to arc in f, at no extra cost.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from geodense._numba.jit import jit_inline
from geodense._numba.simd import create_splatter, multiply_add
from geodense._numba.simd_wide import WIDTH, Vector

#: exp(−x) is treated as 0 from this x on, shortly before it becomes subnormal.
EXP_UNDERFLOW = 700.0

# On ±ln(2)/2, the truncation error of the scalar polynomial is below 1e-14.
_SCALAR_DEGREE, _VECTOR_DEGREE = 11, 7
_TAYLOR_COEFFICIENTS = tuple(1 / math.factorial(k) for k in range(_SCALAR_DEGREE + 1))
_LN2 = math.log(2)


def create_exp_evaluator(
    width: int, *, low_latency: bool = False
) -> Callable[[Any, Any, int, int], Any]:
    """Return `evaluate_exp` for vectors of `width` lanes, or for scalars if `width` is 1.

    `low_latency` uses Estrin's scheme on groups of four terms, in place of Horner's method: a
    shorter dependency chain for two more multiplications. `degree` + 1 must be a multiple of 4.
    """
    splat: Callable[[Any], Any] = create_splatter(width)
    multiply_then_add: Callable[[Any, Any, Any], Any] = multiply_add
    if width == 1:
        splat = jit_inline(lambda value: value)
        multiply_then_add = jit_inline(lambda value, factor, addend: value * factor + addend)

    @jit_inline
    def evaluate_cubic(x: Any, coefficients: Any, start: int) -> Any:
        low = multiply_then_add(x, coefficients[start + 1], splat(coefficients[start]))
        high = multiply_then_add(x, coefficients[start + 3], splat(coefficients[start + 2]))
        return multiply_then_add(x * x, high, low)

    @jit_inline
    def evaluate_exp(x: Any, coefficients: Any, degree: int, squaring_count: int) -> Any:
        """Evaluate the polynomial at `x`, and square the result `squaring_count` times.

        `coefficients` are in ascending order and have the precision of `x`. Pass constants as
        `degree` and `squaring_count`, so that the loops unroll.
        """
        if low_latency:
            value = evaluate_cubic(x, coefficients, degree - 3)
            for power in range(degree - 7, -1, -4):
                cubic = evaluate_cubic(x, coefficients, power)
                value = multiply_then_add(value, (x * x) * (x * x), cubic)
        else:
            value = splat(coefficients[degree])
            for power in range(degree - 1, -1, -1):
                value = multiply_then_add(value, x, splat(coefficients[power]))
        for _ in range(squaring_count):
            value = value * value
        return value

    return evaluate_exp


_evaluate_scalar_exp = create_exp_evaluator(1)
# Each mean shift iteration depends on the previous result, so latency limits its speed.
_evaluate_vector_exp = create_exp_evaluator(WIDTH, low_latency=True)


@jit_inline
def exp_negative(x: float) -> float:
    """Return exp(−x) for x ≥ 0, with a relative error below 1e-13; 0 from `EXP_UNDERFLOW` on."""
    # Squaring would amplify rounding errors beyond that bound, so factor out a power of 2.
    exponent = max(-x, -EXP_UNDERFLOW)
    binary_exponent = np.floor(exponent * (1 / _LN2) + 0.5)
    remainder = exponent - binary_exponent * _LN2
    mantissa = _evaluate_scalar_exp(remainder, _TAYLOR_COEFFICIENTS, _SCALAR_DEGREE, 0)
    power_of_two = np.int64((np.int64(np.int32(binary_exponent)) + 1023) << 52).view(np.float64)
    return mantissa * power_of_two if exponent > -EXP_UNDERFLOW else 0.0


@jit_inline
def exp_negative_vector(x: Vector, squaring_count: int) -> Vector:
    """Return exp(−x) in each lane, for x ≥ 0.

    The relative error is below 1e-5 up to x = 30 with a `squaring_count` of 6, and up to
    `EXP_UNDERFLOW` with 12.
    """
    scaled = x * (-1 / (1 << squaring_count))
    return _evaluate_vector_exp(scaled, _TAYLOR_COEFFICIENTS, _VECTOR_DEGREE, squaring_count)
