"""Kernel densities by direct summation, written independently of the package."""

import numpy as np

from geodense.geometry.metrics import EARTH_RADIUS

KERNELS = ("gaussian", "quartic", "epanechnikov")


def evaluate_kernel(kernel, ratios):
    if kernel == "gaussian":
        return np.exp(-(ratios**2) / 2)
    squared_radius, exponent = (8, 2) if kernel == "quartic" else (6, 1)
    return np.maximum(1 - ratios**2 / squared_radius, 0) ** exponent


def to_unit_vectors(xy):
    lon, lat = np.radians(xy).T
    return np.column_stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)])


def compute_distances(targets, xy, is_spherical):
    if not is_spherical:
        return np.linalg.norm(targets[:, None] - xy, axis=-1)
    chords = np.linalg.norm(to_unit_vectors(targets)[:, None] - to_unit_vectors(xy), axis=-1)
    return 2 * EARTH_RADIUS * np.arcsin(np.minimum(chords / 2, 1))


def integrate_kernel(kernel, sigma, is_spherical):
    """Return the integral for each `sigma`: in km² on the sphere."""
    ratios, sigma = np.linspace(0, 7, 7001), np.asarray(sigma, float)[..., None]
    radii = ratios * sigma
    if is_spherical:
        radii = EARTH_RADIUS * np.sin(np.minimum(radii / EARTH_RADIUS, np.pi)) / 1e6
    return np.trapezoid(2 * np.pi * radii * sigma * evaluate_kernel(kernel, ratios), ratios)


def sum_directly(xy, weights, sigma, targets, kernel, is_spherical):
    values = evaluate_kernel(kernel, compute_distances(targets, xy, is_spherical) / sigma)
    return values @ (weights / integrate_kernel(kernel, sigma, is_spherical))


def interpolate_arcs(starts, ends, fractions):
    """Return lon, lat at `fractions` of each great-circle arc, indexed [arc, fraction, axis]."""
    a, b = to_unit_vectors(starts)[:, None], to_unit_vectors(ends)[:, None]
    angles = 2 * np.arcsin(np.linalg.norm(a - b, axis=-1, keepdims=True) / 2)
    vectors = a * np.sin(angles * (1 - fractions[:, None])) + b * np.sin(
        angles * fractions[:, None]
    )
    x, y, z = np.moveaxis(vectors, -1, 0)
    return np.degrees(np.stack([np.arctan2(y, x), np.arctan2(z, np.hypot(x, y))], axis=-1))


def get_pixel_centers(raster):
    centers = np.meshgrid(raster.grid.x_centers, raster.grid.y_centers)
    return np.stack(centers, axis=-1).reshape(-1, 2)
