"""The parallel sorts, against NumPy's."""

import numpy as np
import pytest

import geodense as gd
from geodense._numba.sorting import argsort_by_keys, parallel_sort, sort_with_order


@pytest.mark.parametrize("key_limit", [3, 2**30, 2**62])
def test_argsort_by_keys_is_stable_for_any_key_width(key_limit):
    primary, secondary = np.random.default_rng(2).integers(key_limit, size=(2, 150_000))
    primary %= 1000
    np.testing.assert_array_equal(
        argsort_by_keys(primary, secondary), np.lexsort([secondary, primary])
    )


@pytest.mark.parametrize("thread_count", [1, 3, 16])
@pytest.mark.parametrize("size", [0, 1, 9_000, 400_001])
@pytest.mark.parametrize("key_bits", [0, 1, 20, 29, 62])
def test_sort_with_order_matches_stable_argsort(key_bits, size, thread_count):
    rng = np.random.default_rng(size)
    keys = rng.integers(1 << key_bits, size=size) >> rng.integers(key_bits + 1, size=size)
    sorted_keys = keys.copy()
    with gd.threads(thread_count):
        order = sort_with_order(sorted_keys, key_bits)
    np.testing.assert_array_equal(order, np.argsort(keys, kind="stable"))
    np.testing.assert_array_equal(sorted_keys, keys[order])


@pytest.mark.parametrize("thread_count", [1, 3])
def test_parallel_sort_orders_the_bits_of_non_negative_floats(thread_count):
    values = np.r_[np.inf, 0, np.random.default_rng(3).lognormal(0, 30, 400_000)]
    expected = np.sort(values)
    with gd.threads(thread_count):
        parallel_sort(values.view(np.int64))
    np.testing.assert_array_equal(values, expected)
