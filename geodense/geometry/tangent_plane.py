"""Local east and north offsets from a center.

On a sphere, this is the azimuthal equidistant projection about the center. It preserves every
distance and bearing from the center, even if that is a pole.
"""

import math

import numpy as np
from numpy.typing import ArrayLike, NDArray

from geodense.geometry.metrics import Metric, Sphere
from geodense.typing import FloatArray


def compute_enu_basis(centers: FloatArray) -> FloatArray:
    """Return the east, north and up unit vectors (3, 3, n) at each longitude and latitude."""
    lon, lat = np.radians(centers).T
    sin_lon, cos_lon, sin_lat, cos_lat = np.sin(lon), np.cos(lon), np.sin(lat), np.cos(lat)
    return np.array(
        [
            [-sin_lon, cos_lon, np.zeros(len(centers))],
            [-sin_lat * cos_lon, -sin_lat * sin_lon, cos_lat],
            [cos_lat * cos_lon, cos_lat * sin_lon, sin_lat],
        ]
    )


def compute_directions(
    origins: FloatArray, targets: FloatArray, metric: Metric
) -> NDArray[np.complex128]:
    """Return the unit direction to each target as east + north·i, or 1 if it equals its origin."""
    offsets = metric.to_cartesian(targets) - metric.to_cartesian(origins)
    if isinstance(metric, Sphere):
        offsets = (compute_enu_basis(origins)[:2] * offsets).sum(axis=1)
    east, north = offsets
    lengths = np.hypot(east, north)
    return np.divide(east + 1j * north, lengths, out=np.ones(len(east), complex), where=lengths > 0)


def from_tangent_plane(
    centers: FloatArray, east: FloatArray, north: FloatArray, metric: Metric
) -> FloatArray:
    """Convert the offsets `east` and `north`, both (n, k), to working coordinates (n × k, 2)."""
    east, north = east / metric.scale, north / metric.scale
    if not isinstance(metric, Sphere):
        return (centers[:, None] + np.stack([east, north], axis=-1)).reshape(-1, 2)
    east_axis, north_axis, up_axis = compute_enu_basis(centers)[..., None]
    angle = np.hypot(east, north)
    horizontal = (east_axis * east + north_axis * north) * np.sinc(angle / np.pi)
    return metric.from_cartesian((up_axis * np.cos(angle) + horizontal).reshape(3, -1))


def compute_ellipse_rings(
    centers: FloatArray,
    major: ArrayLike,
    minor: ArrayLike,
    bearing: ArrayLike,
    metric: Metric,
    vertex_count: int,
) -> FloatArray:
    """Return concatenated open, counterclockwise rings, clamped just short of each antipode."""
    major, minor, rotation = (
        np.broadcast_to(value, len(centers))[:, None]
        for value in (major, minor, np.radians(bearing))
    )
    angles = np.linspace(0, 2 * math.pi, vertex_count, endpoint=False)
    major_offsets, minor_offsets = major * np.cos(angles), minor * np.sin(angles)
    max_radius = 0.999 * math.pi * metric.scale
    if isinstance(metric, Sphere) and major.max(initial=0) > max_radius:
        factors = max_radius / np.maximum(np.hypot(major_offsets, minor_offsets), max_radius)
        major_offsets, minor_offsets = major_offsets * factors, minor_offsets * factors
    east = major_offsets * np.sin(rotation) - minor_offsets * np.cos(rotation)
    north = major_offsets * np.cos(rotation) + minor_offsets * np.sin(rotation)
    return from_tangent_plane(centers, east, north, metric)
