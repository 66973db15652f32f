"""Radially symmetric smoothing kernels K(u), where u = d / σ and K(0) = 1.

For every kernel, the bandwidth σ is the standard deviation per axis on the plane. The compact
kernels are (1 − u²/R²)ᵖ for u < R, whose variance per axis is R² / (2p + 4).
"""

import math
from enum import StrEnum

from geodense._numba.jit import jit_inline
from geodense._numba.math import exp_negative
from geodense._numba.simd import store
from geodense._numba.simd_wide import Vector, load, splat
from geodense.typing import FloatArray

#: The Gaussian is 7e-10 here. A ring of sources just beyond this radius adds 1e-8 of its own
#: peak density at its center, so even many rings of different bandwidths stay below 1e-6.
_GAUSSIAN_CUTOFF = 6.5


class Kernel(StrEnum):
    """A kernel function, by its public name."""

    GAUSSIAN = "gaussian"
    QUARTIC = "quartic"
    EPANECHNIKOV = "epanechnikov"

    @property
    def exponent(self) -> int:
        """The exponent p of a compact kernel, or 0 for the Gaussian."""
        return {Kernel.GAUSSIAN: 0, Kernel.EPANECHNIKOV: 1, Kernel.QUARTIC: 2}[self]

    @property
    def support_radius(self) -> float:
        """The radius R, in units of σ, beyond which K is 0 or, for the Gaussian, truncated."""
        return _GAUSSIAN_CUTOFF if self is Kernel.GAUSSIAN else math.sqrt(2 * self.exponent + 4)

    @property
    def planar_integral(self) -> float:
        """The integral of K over the plane, in units of σ²."""
        if self is Kernel.GAUSSIAN:
            return 2 * math.pi
        return math.pi * self.support_radius**2 / (self.exponent + 1)


@jit_inline
def evaluate_kernel(exponent: int, squared_ratio: Vector, lane_buffer: FloatArray) -> Vector:
    """Return K for each lane of `squared_ratio`, which is u²/R² and at most 1 up to rounding.

    `exponent` is `Kernel.exponent`, and `lane_buffer` is a workspace of `WIDTH` floats.
    """
    if exponent:
        base = max(splat(1.0) - squared_ratio, 0.0)
        return base if exponent == 1 else base * base
    store(lane_buffer, 0, squared_ratio * (_GAUSSIAN_CUTOFF**2 / 2))
    for lane in range(len(lane_buffer)):  # LLVM vectorizes this loop
        lane_buffer[lane] = exp_negative(lane_buffer[lane])
    return load(lane_buffer, 0)
