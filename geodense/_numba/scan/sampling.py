"""Sampling from a discrete distribution in constant time, by inversion with a guide table."""

from geodense._numba.jit import jit_kernel
from geodense.typing import FloatArray, IntArray


@jit_kernel
def invert_distribution(
    cumulative: FloatArray, guide: IntArray, uniforms: FloatArray, indices: IntArray
) -> None:
    """Fill `indices` with the first position at which `cumulative` exceeds each of `uniforms`.

    `cumulative` ends at 1, and `guide[k]` is that position for k / len(guide).
    """
    for i in range(len(uniforms)):
        index = guide[min(int(uniforms[i] * len(guide)), len(guide) - 1)]
        while cumulative[index] <= uniforms[i]:
            index += 1
        indices[i] = index
