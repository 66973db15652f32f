"""The two-stage direct plug-in bandwidth of an isotropic Gaussian kernel (Wand and Jones, 1994).

The σ with the least asymptotic mean integrated squared error depends on the density's roughness
θₘ = ∫ |∇ᵐf|², for m = 2. Each θₘ is estimated with a pilot σ that depends on θₘ₊₁, and θ₄ is that
of a Gaussian. The estimates need only binned weights, which are additive over partitions.
"""

import functools
import math

import numpy as np

from geodense.typing import FloatArray

#: The side of the periodic grid of bins, and the number of bins per pilot σ. Points farther apart
#: than the period overlap at arbitrary offsets, which adds noise with a mean of 0 to the roughness.
_BIN_COUNT, _BINS_PER_SIGMA = 256, 4
#: The median distance from the center of a standard bivariate Gaussian.
_MEDIAN_RADIUS = math.sqrt(2 * math.log(2))


class PlugInSelector:
    """The plug-in estimates for one set of distinct points."""

    def __init__(self, coordinates: FloatArray, weights: FloatArray) -> None:
        """`coordinates` are Cartesian: (2, n) on a plane, or (3, n) on a sphere."""
        self._weights = weights / weights.sum()
        self._effective_count = 1 / (self._weights**2).sum()
        xy = _project_about_median(coordinates)
        self._scale = _estimate_scale(xy, self._weights)
        self._xy = xy / (self._scale or 1)

    def compute_bandwidth(self, multiplicity: float = 1.0) -> float:
        """Return σ, if `multiplicity` near-duplicates represent one independent point."""
        count = self._effective_count / multiplicity
        roughness = math.factorial(4) / (4 * math.pi)
        for order in (3, 2):
            # At this pilot σ, the bias from the noise cancels that of smoothing.
            noise = _compute_noise_roughness(order, count)
            sigma = (2 * noise / roughness) ** (1 / (2 * order + 4))
            roughness = _estimate_roughness(self._xy, self._weights, order, sigma)
        return self._scale * (2 * math.pi * count * roughness) ** (-1 / 6)

    def estimate_design_effect(self, distance: float) -> float:
        """Return the variance of the counts at the scale `distance`, relative to Poisson noise.

        It is m for groups of m points that are smaller than `distance`, even if they overlap.
        """
        order, sigma = 3, distance / self._scale
        noise = _compute_noise_roughness(order, self._effective_count) / sigma ** (2 * order + 2)
        return _estimate_roughness(self._xy, self._weights, order, sigma) / noise


def _compute_noise_roughness(order: int, count: float) -> float:
    """Return the part of θ that pairs each of `count` points with itself, at a pilot σ of 1."""
    return float(math.factorial(order) * 2**order / (2 * math.pi * count))


def _project_about_median(coordinates: FloatArray) -> FloatArray:
    """Return planar offsets from the median; on a sphere, by Lambert's equal-area projection."""
    center = np.median(coordinates, axis=1)
    if len(coordinates) == 2:
        return coordinates - center[:, None]
    normal = coordinates[:, (center @ coordinates).argmax()]
    tangents = np.linalg.svd(normal[None])[2][1:]
    offsets = coordinates - normal[:, None]
    bearings = np.arctan2(*(tangents @ offsets))
    return np.linalg.norm(offsets, axis=0) * np.array([np.cos(bearings), np.sin(bearings)])


def _estimate_scale(xy: FloatArray, weights: FloatArray) -> float:
    """Return the standard deviation per axis or, if it is smaller, a robust estimate of it."""
    offsets = xy - (xy * weights).sum(axis=1, keepdims=True)
    deviation = math.sqrt((offsets**2 * weights).sum() / 2)
    radii = np.hypot(*xy)
    median_radius = np.quantile(radii, 0.5, weights=weights, method="inverted_cdf")
    return float(min(deviation, median_radius / _MEDIAN_RADIUS or deviation))


def _estimate_roughness(xy: FloatArray, weights: FloatArray, order: int, sigma: float) -> float:
    """Estimate θ of `order` with the pilot `sigma`, from the power spectrum of binned weights."""
    bin_size = sigma / _BINS_PER_SIGMA
    # The offset keeps the median point, at the origin, away from the edge of a bin.
    columns, rows = (np.floor(xy / bin_size + 0.5) % _BIN_COUNT).astype(np.intp)
    bins = np.bincount(rows * _BIN_COUNT + columns, weights, _BIN_COUNT**2)
    power = np.abs(np.fft.rfft2(bins.reshape(_BIN_COUNT, _BIN_COUNT))) ** 2
    return float((power * _compute_spectral_window(order)).sum() / sigma ** (2 * order + 2))


@functools.cache
def _compute_spectral_window(order: int) -> FloatArray:
    """Return the weight in θ of each frequency of `numpy.fft.rfft2`, at a pilot σ of 1."""
    squares = (2 * math.pi * np.fft.fftfreq(_BIN_COUNT, 1 / _BINS_PER_SIGMA)) ** 2
    squared_norms = squares[:, None] + squares[: _BIN_COUNT // 2 + 1]
    window = squared_norms**order * np.exp(-squared_norms / 2)
    window[:, 1:-1] *= 2  # for the omitted negative frequencies
    return window * (_BINS_PER_SIGMA / _BIN_COUNT) ** 2
