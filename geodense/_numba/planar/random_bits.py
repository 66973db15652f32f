"""Reproducible pseudorandom bits, for randomized algorithms."""

from geodense._numba.jit import jit_inline


@jit_inline
def hash_index(index: int) -> int:
    """Return 32 bits that depend on all the bits of `index`."""
    bits = (index + 1) * 0x2545F4914F6CDD1D
    return (bits ^ bits >> 32) * 0x5851F42D4C957F2D >> 32 & 0xFFFFFFFF
