"""Conversion of longitude and latitude to unit vectors, by Taylor polynomials that vectorize."""

import math

import numpy as np

from geodense._numba.jit import jit_inline, jit_kernel
from geodense.typing import FloatArray

# Highest degree first. Within ±45°, the first omitted term is below 1e-17.
_SINE_COEFFICIENTS = tuple((-1) ** k / math.factorial(2 * k + 1) for k in range(8, 0, -1))
_COSINE_COEFFICIENTS = tuple((-1) ** k / math.factorial(2 * k) for k in range(8, 0, -1))


@jit_inline
def compute_sin_cos(degrees: float) -> tuple[float, float]:
    """Return the sine and cosine of `degrees`.

    They are exact at multiples of 90°, so that longitudes −180° and 180° give the same unit vector,
    as do all longitudes at a pole.
    """
    right_angle_count = np.floor(degrees * (1 / 90) + 0.5)
    angle = (degrees - 90 * right_angle_count) * (math.pi / 180)
    squared_angle = angle * angle
    sine = cosine = 0.0
    for k in range(len(_SINE_COEFFICIENTS)):
        sine = (sine + _SINE_COEFFICIENTS[k]) * squared_angle
        cosine = (cosine + _COSINE_COEFFICIENTS[k]) * squared_angle
    sine, cosine = angle + angle * sine, 1 + cosine
    quadrant = np.int64(right_angle_count)
    sine, cosine = (cosine, -sine) if quadrant & 1 else (sine, cosine)
    return (-sine, -cosine) if quadrant & 2 else (sine, cosine)


@jit_inline
def to_unit_vector(lon: float, lat: float) -> tuple[float, float, float]:
    sin_lon, cos_lon = compute_sin_cos(lon)
    sin_lat, cos_lat = compute_sin_cos(lat)
    return cos_lat * cos_lon, cos_lat * sin_lon, sin_lat


@jit_kernel
def lonlat_to_unit_vectors(
    x: FloatArray, y: FloatArray, z: FloatArray, start: int, stop: int
) -> None:
    """Convert longitudes in `x` and latitudes in `y`, in degrees, to unit vectors, in place."""
    for i in range(np.uint64(start), np.uint64(stop)):
        x[i], y[i], z[i] = to_unit_vector(x[i], y[i])
