"""A histogram of mass by value, whose bins are the leading bits of a float64."""

import numpy as np

from geodense._numba.jit import jit_kernel
from geodense.typing import FloatArray, IntArray

#: Values are binned by their float64 exponent and first 12 mantissa bits, down to 2⁻⁶⁴ of the
#: maximum. That is exact for counts up to 8,192, and otherwise within 0.03%.
DROPPED_BITS = 40
BIN_COUNT = 64 << 12


@jit_kernel
def add_to_histogram(
    value_bits: IntArray, masses: FloatArray, max_bin: int, histogram: FloatArray
) -> None:
    """Add the positive `masses` to `histogram`, whose bins descend from `max_bin`."""
    for i in range(len(masses)):
        if masses[i] > 0:
            index = np.uint64(max_bin - (value_bits[i] >> DROPPED_BITS))
            histogram[min(index, np.uint64(BIN_COUNT - 1))] += masses[i]
