"""The lattice between points and pixels, and the kernels for gridding and interpolation.

A B-spline of degree 7 spreads each point over a stencil of 8 × 8 nodes. That is a slight blur, so
the next step uses the Gaussian deconvolved by the spline. Their convolution is within 3e-6 of the
true Gaussian. No weight is negative, so there is no cancellation and float32 is sufficient.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.polynomial import polynomial

from geodense.typing import FloatArray

NODES_PER_SIGMA = 2.2
#: The order of the B-spline, which is also the number of stencil nodes per axis.
SPLINE_ORDER = 8
#: The radius of `DECONVOLUTION_FILTER`, in nodes.
FILTER_RADIUS = 8

_GAUSSIAN_TAP_COUNT = 22


class LatticeAxis(NamedTuple):
    """Maps a coordinate x to the position (x − `origin`) × `scale`, where its stencil starts.

    Node n is therefore centered on position n − 3. Positions wrap at `period`, unless it is 0.
    """

    origin: float
    scale: float
    node_count: int
    period: float = 0.0


def _compute_spline_coefficients() -> FloatArray:
    degree = SPLINE_ORDER - 1
    pieces = [
        sum(
            (-1) ** k * math.comb(SPLINE_ORDER, k) * polynomial.polypow([shift - k, 1], degree)
            for k in range(shift + 1)
        )
        for shift in degree - np.arange(SPLINE_ORDER)
    ]
    return np.ascontiguousarray(np.transpose(pieces)) / math.factorial(degree)


def _deconvolve_gaussian() -> tuple[FloatArray, FloatArray]:
    """Divide the Gaussian's spectrum by the spline's. Return kernel coefficients and a filter."""
    frequencies = (np.arange(32) + 0.5) * math.pi / 32
    gaussian_spectrum = np.exp(-0.5 * (frequencies * NODES_PER_SIGMA) ** 2)
    spline_spectrum = np.sinc(frequencies / (2 * math.pi)) ** SPLINE_ORDER
    fractions = (1 - np.cos(frequencies)) / 2
    offsets = fractions[:, None] + _GAUSSIAN_TAP_COUNT // 2 - 1 - np.arange(_GAUSSIAN_TAP_COUNT)
    samples = np.cos(offsets[..., None] * frequencies) @ (gaussian_spectrum / spline_spectrum)
    samples *= NODES_PER_SIGMA * math.sqrt(2 * math.pi) / len(frequencies)
    cosine_basis = 2 * np.cos(np.outer(frequencies, np.arange(FILTER_RADIUS + 1)))
    design_matrix = cosine_basis * (gaussian_spectrum * spline_spectrum)[:, None]
    taps = np.linalg.lstsq(design_matrix, gaussian_spectrum)[0]
    return np.ascontiguousarray(polynomial.polyfit(fractions, samples, SPLINE_ORDER - 1)), taps


#: Piecewise polynomial kernels, indexed [power, node]: each node's weight is a polynomial in the
#: fractional part of the position. `DECONVOLUTION_FILTER[k]` multiplies the sum of the two values
#: at offsets ±k.
SPLINE_KERNEL = _compute_spline_coefficients()
DECONVOLVED_GAUSSIAN_KERNEL, DECONVOLUTION_FILTER = _deconvolve_gaussian()
