"""The density scales, as factors on the influence Σ w·exp(−d²/2σ²)."""

import math

import numpy as np

from geodense._numba.kdtree.kernel_functions import Kernel
from geodense.errors import InputError, Parameter, validate_choice
from geodense.geometry.metrics import Metric, Sphere
from geodense.typing import FloatArray

SCALES = ("influence", "intensity", "probability")

_QUADRATURE_NODES, _QUADRATURE_WEIGHTS = np.polynomial.legendre.leggauss(32)


def evaluate_kernel_profile(kernel: Kernel, distances: FloatArray) -> FloatArray:
    """Return K at `distances`, which are in units of σ."""
    if kernel is Kernel.GAUSSIAN:
        return np.exp(-0.5 * distances**2)
    return np.maximum(1 - (distances / kernel.support_radius) ** 2, 0) ** kernel.exponent


def integrate_kernel(metric: Metric, bandwidth: float, kernel: Kernel = Kernel.GAUSSIAN) -> float:
    """Return the integral of K(d/σ) in km², or in square units without a CRS."""
    integral = kernel.planar_integral * bandwidth * bandwidth
    if isinstance(metric, Sphere):  # Gauss-Legendre quadrature over the angle from the center
        sigma = bandwidth / metric.scale
        radius = 8 if kernel is Kernel.GAUSSIAN else kernel.support_radius
        half_range = min(math.pi, radius * sigma) / 2
        angles = (_QUADRATURE_NODES + 1) * half_range
        integrand = evaluate_kernel_profile(kernel, angles / sigma) * np.sin(angles)
        weighted_sum = float(integrand @ _QUADRATURE_WEIGHTS)
        integral = 2 * math.pi * metric.scale**2 * half_range * weighted_sum
    return integral if metric.crs is None else integral / 1e6


def compute_scale_factor(
    scale: str,
    metric: Metric,
    bandwidth: float,
    total_weight: float,
    kernel: Kernel = Kernel.GAUSSIAN,
) -> float:
    """Return the factor that converts influence to `scale`."""
    validate_choice("scale", scale, SCALES)
    if scale == "influence":
        return 1.0
    divisor = integrate_kernel(metric, bandwidth, kernel) * get_weight_divisor(scale, total_weight)
    if not 1e-300 < divisor < 1e300:
        raise InputError(
            t"With {Parameter('bandwidth', float(bandwidth))}, the {scale} is outside the "
            t"floating-point range. Rescale the coordinates or the weights."
        )
    return 1 / divisor


def get_weight_divisor(scale: str, total_weight: float) -> float:
    """Return the divisor that converts intensity to `scale`: `total_weight` for a probability."""
    if scale != "probability":
        return 1.0
    if not total_weight:
        raise InputError(
            t"{Parameter('scale', scale)} is undefined, as the total weight is 0. "
            t"Use {Parameter('scale', 'intensity')}, or points with a weight above 0."
        )
    return total_weight


def get_scale_unit(
    scale: str, metric: Metric, is_weighted: bool = False, quantity: str = ""
) -> str:
    """Return the unit of a density on `scale`, for legends and file metadata."""
    validate_choice("scale", scale, SCALES)
    if scale == "influence":
        return "influence"
    quantity = quantity or ("weight" if is_weighted else "points")
    quantity = "probability" if scale == "probability" else quantity
    return f"{quantity} per {'square unit' if metric.crs is None else 'km²'}"
