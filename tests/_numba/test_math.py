"""The exponential function, against NumPy."""

import math

import numba
import numpy as np
import pytest

from geodense._numba.math import (
    EXP_UNDERFLOW,
    create_exp_evaluator,
    exp_negative,
    exp_negative_vector,
)
from geodense._numba.simd import create_loader, store
from geodense._numba.simd_wide import WIDTH, load


@numba.njit
def apply_scalar_exp(x):
    return np.array([exp_negative(value) for value in x])


@numba.njit
def apply_vector_exp(x, squaring_count):
    result = np.empty_like(x)
    for start in range(0, len(x), WIDTH):
        store(result, start, exp_negative_vector(load(x, start), squaring_count))
    return result


def test_exp_negative_meets_relative_error_bound():
    rng = np.random.default_rng(0)
    reduction_boundaries = (np.arange(1000) + 0.5) * math.log(2)
    x = np.r_[
        rng.uniform(0, EXP_UNDERFLOW, 10_000),
        np.logspace(-300, 0, 100),
        reduction_boundaries,
        np.nextafter(EXP_UNDERFLOW, 0),
    ]
    np.testing.assert_allclose(apply_scalar_exp(x), np.exp(-x), rtol=1e-13)


def test_exp_negative_is_one_at_zero_and_zero_from_underflow():
    x = np.array([0, EXP_UNDERFLOW, 1e300, np.inf])
    assert apply_scalar_exp(x).tolist() == [1, 0, 0, 0]


@pytest.mark.parametrize(("squaring_count", "max_x"), [(6, 30), (12, EXP_UNDERFLOW)])
def test_exp_negative_vector_meets_relative_error_bound(squaring_count, max_x):
    x = np.linspace(0, max_x, 100 * WIDTH)
    np.testing.assert_allclose(apply_vector_exp(x, squaring_count), np.exp(-x), rtol=1e-5)


@pytest.mark.parametrize("width", [16, 32])
def test_exp_evaluator_computes_gaussian_from_float32_coefficients(width):
    evaluate_exp, load_vector = create_exp_evaluator(width), create_loader(width)

    @numba.njit
    def apply_exp_inplace(x, coefficients):
        store(x, 0, evaluate_exp(load_vector(x, 0), coefficients, len(coefficients) - 1, 2))

    coefficients = np.zeros(13, np.float32)  # the Taylor series of exp(−x² / 4)
    coefficients[::2] = [(-1 / 4) ** k / math.factorial(k) for k in range(7)]
    x = np.linspace(-1, 1, width, dtype=np.float32)
    expected = np.exp(-(x.astype(float) ** 2))
    apply_exp_inplace(x, coefficients)
    np.testing.assert_allclose(x, expected, rtol=1e-6)
