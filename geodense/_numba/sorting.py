"""A parallel, stable sort of non-negative integer keys.

Each key is packed with its index in the low bits, and the packed values take an LSD radix sort,
whose passes divide evenly among threads for any distribution of keys.
"""

import numpy as np

from geodense._numba.jit import jit_kernel
from geodense._numba.parallel import (
    get_thread_count,
    parallel_copy,
    parallel_for,
    parallel_map,
    parallel_reduce,
    parallel_take,
    split_range,
)
from geodense.typing import IntArray

#: Point indices are 32-bit throughout the kernels.
MAX_POINTS = 2**31 - 64

_MIN_CHUNK_SIZE = 45_000
#: More values do not fit the cache, and are faster to scatter by narrower digits.
_MAX_CACHED_SIZE = 1_500_000
#: Each chunk has a histogram, and their prefix sum is serial.
_CHUNKS_PER_THREAD = 4
_SCATTER_BLOCK_SIZE = 256
# NumPy's serial SIMD sort is faster for fewer values, or if each thread would make more passes.
_MIN_RADIX_SIZE = 8_000
_MAX_PASSES_PER_THREAD = 5


def argsort_by_keys(*keys: IntArray) -> IntArray:
    """Return the int32 indices that sort by non-negative `keys`, the most significant first."""
    max_bits = 63 - len(keys[0]).bit_length()
    order = None
    for key in map(np.ascontiguousarray, reversed(keys)):
        key_bits = max(parallel_reduce(np.maximum, key), 1).bit_length()
        for shift in range(0, key_bits, max_bits):
            digit_bits = min(max_bits, key_bits - shift)
            digits = np.empty(len(key), np.int64)
            arguments = key, order, shift, digit_bits, digits
            parallel_for(_extract_digits, len(key), *arguments, min_chunk_size=_MIN_CHUNK_SIZE)
            permutation = sort_with_order(digits, digit_bits)
            order = permutation if order is None else parallel_take(order, permutation)
    assert order is not None
    return order


def sort_with_order(keys: IntArray, key_bits: int) -> IntArray:
    """Sort int64 `keys` of at most `key_bits` bits in place, and return their original indices."""
    index_bits = len(keys).bit_length()
    if key_bits + index_bits > 63:
        order = argsort_by_keys(keys)
        parallel_copy(parallel_take(keys, order), keys)
        return order
    # The packing makes the first writes to the new array: in a scatter, threads would race to them.
    packed, order = np.empty_like(keys), np.empty(len(keys), np.int32)
    parallel_for(_pack_indices, len(keys), keys, index_bits, packed, min_chunk_size=_MIN_CHUNK_SIZE)
    packed = _sort_values(packed, keys, index_bits, key_bits)
    arguments = packed, index_bits, keys, order
    parallel_for(_unpack_indices, len(keys), *arguments, min_chunk_size=_MIN_CHUNK_SIZE)
    return order


def parallel_sort(values: IntArray) -> None:
    """Sort non-negative int64 `values` in place."""
    result = _sort_values(values, np.empty_like(values), 0, 63)
    if result is not values:
        parallel_copy(result, values)


def _extract_digits(
    key: IntArray,
    order: IntArray | None,
    shift: int,
    digit_bits: int,
    digits: IntArray,
    start: int,
    stop: int,
) -> None:
    digits[start:stop] = key[start:stop] if order is None else key.take(order[start:stop])
    digits[start:stop] >>= shift
    digits[start:stop] &= (1 << digit_bits) - 1


def _sort_values(values: IntArray, target: IntArray, low_bit: int, bit_count: int) -> IntArray:
    """Sort `values` whose bits below `low_bit` are in order, and return `values` or `target`."""
    chunk_size = max(_MIN_CHUNK_SIZE, len(values) // (_CHUNKS_PER_THREAD * get_thread_count()))
    chunks = [slice(*chunk) for chunk in split_range(len(values), chunk_size)]
    max_digit_bits = 12 if len(values) <= _MAX_CACHED_SIZE else 10
    pass_count = max(-(-bit_count // max_digit_bits), 1)
    max_pass_count = _MAX_PASSES_PER_THREAD * min(get_thread_count(), len(chunks))
    if len(values) < _MIN_RADIX_SIZE or pass_count > max_pass_count:
        values.sort()
        return values
    digit_bits = -(-bit_count // pass_count)
    for k in range(pass_count):
        _sort_by_digit(values, chunks, low_bit + k * digit_bits, digit_bits, target)
        values, target = target, values
    return values


def _sort_by_digit(
    values: IntArray, chunks: list[slice], shift: int, digit_bits: int, target: IntArray
) -> None:
    """Copy `values` to `target` by one stable counting sort."""
    offsets, tasks = np.zeros((len(chunks), 1 << digit_bits), np.uint32), range(len(chunks))
    indices = np.empty((len(chunks), _SCATTER_BLOCK_SIZE), np.uint32)
    parallel_map(lambda k: _count_digits(values[chunks[k]], shift, offsets[k]), tasks)
    convert_counts_to_offsets(offsets)
    parallel_map(
        lambda k: _scatter_by_digit(values[chunks[k]], shift, offsets[k], indices[k], target), tasks
    )


@jit_kernel
def _count_digits(values: IntArray, shift: int, counts: IntArray) -> None:
    for i in range(len(values)):
        counts[np.uint64(values[i] >> shift & len(counts) - 1)] += 1


@jit_kernel
def convert_counts_to_offsets(counts: IntArray) -> int:
    """Replace each (chunk, bucket) count of a counting sort by its offset, and return the total."""
    offset = 0
    for bucket in range(counts.shape[1]):
        for chunk in range(counts.shape[0]):
            counts[chunk, bucket], offset = offset, offset + counts[chunk, bucket]
    return offset


@jit_kernel
def _scatter_by_digit(
    values: IntArray, shift: int, offsets: IntArray, indices: IntArray, target: IntArray
) -> None:
    # In a single loop, runs of one digit would make each load of an offset wait for the last store.
    for start in range(0, len(values), len(indices)):
        block = values[start : start + len(indices)]
        for i in range(len(block)):
            digit = np.uint64(block[i] >> shift & len(offsets) - 1)
            offset = offsets[digit]
            offsets[digit], indices[i] = offset + 1, offset
        for i in range(len(block)):
            target[indices[i]] = block[i]


@jit_kernel
def _pack_indices(keys: IntArray, index_bits: int, packed: IntArray, start: int, stop: int) -> None:
    for i in range(np.uint64(start), np.uint64(stop)):
        packed[i] = keys[i] << index_bits | np.int64(i)


@jit_kernel
def _unpack_indices(
    packed: IntArray, index_bits: int, keys: IntArray, order: IntArray, start: int, stop: int
) -> None:
    for i in range(np.uint64(start), np.uint64(stop)):
        order[i], keys[i] = packed[i] & (1 << index_bits) - 1, packed[i] >> index_bits
