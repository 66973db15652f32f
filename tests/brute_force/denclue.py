"""Brute-force Gaussian sums, unaccelerated mean shift, and merging on a fine grid."""

import numpy as np
from scipy import ndimage

from tests.brute_force import RADIUS, compute_distances


def compute_influence(xy, targets, sigma, metric="projected", weights=None, leave_one_out=False):
    kernel = np.exp(-0.5 * (compute_distances(targets, xy, metric) / sigma) ** 2)
    if leave_one_out:
        np.fill_diagonal(kernel, 0)
    return kernel @ (np.ones(len(xy)) if weights is None else weights)


def run_mean_shift(xy, starts, sigma, metric="projected", weights=None):
    """Return the limit of each start. On a sphere a step is the mean of the tangent offsets."""
    is_spherical = metric == "haversine"
    sources, positions = (
        (_to_unit_vectors(xy), _to_unit_vectors(starts))
        if is_spherical
        else (xy, starts.astype(float))
    )
    sigma, active = sigma / RADIUS if is_spherical else sigma, np.arange(len(positions))
    while len(active):
        offsets = sources - positions[active, None]
        if is_spherical:
            arcs = 2 * np.arcsin(np.minimum(np.linalg.norm(offsets, axis=2) / 2, 1))[..., None]
            offsets -= (
                np.einsum("ijk,ik->ij", offsets, positions[active])[..., None]
                * positions[active, None]
            )
            offsets /= np.sinc(arcs / np.pi)
        contributions = np.exp(np.einsum("ijk,ijk->ij", offsets, offsets) / (-2 * sigma**2))
        contributions *= 1 if weights is None else weights
        steps = np.einsum("ij,ijk->ik", contributions, offsets) / contributions.sum(
            axis=1, keepdims=True
        )
        positions[active] += steps
        if is_spherical:
            positions /= np.linalg.norm(positions, axis=1, keepdims=True)
        active = active[np.linalg.norm(steps, axis=1) > 1e-6 * sigma]
    if not is_spherical:
        return positions
    x, y, z = positions.T
    return np.degrees(np.column_stack([np.arctan2(y, x), np.arctan2(z, np.hypot(x, y))]))


def label_level_set(xy, targets, sigma, level, per_sigma=25):
    """Return the connected region at or above `level` of each planar target; 0 for none."""
    low, step = xy.min(axis=0) - 5 * sigma, sigma / per_sigma
    x, y = (np.arange(a, b, step) for a, b in zip(low, xy.max(axis=0) + 5 * sigma, strict=True))
    x_factors = np.exp(-0.5 * ((x[:, None] - xy[:, 0]) / sigma) ** 2)
    y_factors = np.exp(-0.5 * ((y[:, None] - xy[:, 1]) / sigma) ** 2)
    labels, _ = ndimage.label(x_factors @ y_factors.T >= level, np.ones((3, 3)))
    return labels[tuple(np.round((targets - low) / step).astype(int).T)]


def _to_unit_vectors(lon_lat):
    lon, lat = np.radians(lon_lat).T
    return np.column_stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)])
