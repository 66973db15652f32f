"""Local coordinates u, v: a translation on a plane, the stereographic projection on a sphere.

The stereographic projection is conformal: it only scales a small circle, even at a pole or on the
antimeridian.
"""

import math
from typing import NamedTuple

from geodense._numba.jit import jit_helper, jit_inline

type Vector3 = tuple[float, float, float]


class BoundingBox(NamedTuple):
    """Cartesian bounds, with the field names of a k-d tree node."""

    x0: float
    y0: float
    z0: float
    x1: float
    y1: float
    z1: float


class LocalProjection(NamedTuple):
    origin: Vector3
    u_axis: Vector3
    v_axis: Vector3
    #: Projected units per Cartesian unit, at `origin`.
    scale: float
    #: The coefficient of u² + v² in the scale factor; 0 on a plane.
    curvature: float


@jit_helper
def create_projection(box: BoundingBox, scale: float, is_spherical: bool) -> LocalProjection:
    """Center a projection on `box`, which on a sphere must be much smaller than a hemisphere."""
    x, y, z = (box.x0 + box.x1) / 2, (box.y0 + box.y1) / 2, (box.z0 + box.z1) / 2
    if not is_spherical:
        return LocalProjection((x, y, z), (1.0, 0.0, 0.0), (0.0, 1.0, 0.0), scale, 0.0)
    norm = math.sqrt(x * x + y * y + z * z)
    x, y, z = x / norm, y / norm, z / norm
    cos_lat = math.hypot(x, y)
    cos_lon, sin_lon = (x / cos_lat, y / cos_lat) if cos_lat else (1.0, 0.0)
    east, north = (-sin_lon, cos_lon, 0.0), (-z * cos_lon, -z * sin_lon, cos_lat)
    return LocalProjection((x, y, z), east, north, scale, 0.25 / scale**2)


@jit_inline
def project_point(projection: LocalProjection, x: float, y: float, z: float) -> tuple[float, float]:
    """Convert Cartesian coordinates to u, v."""
    (x0, y0, z0), u_axis, v_axis, scale, curvature = projection
    x, y, z = (x - x0) * scale, (y - y0) * scale, (z - z0) * scale
    if not curvature:
        return x, y
    factor = 1 / (1 - curvature * (x * x + y * y + z * z))
    u, v = x * u_axis[0] + y * u_axis[1], x * v_axis[0] + y * v_axis[1] + z * v_axis[2]
    return u * factor, v * factor


@jit_inline
def unproject_point(projection: LocalProjection, u: float, v: float) -> Vector3:
    """Convert u, v to Cartesian coordinates."""
    origin, u_axis, v_axis, scale, _ = projection
    inverse_factor = 1 / compute_scale_factor(projection, u, v)
    radial, u, v = 2 * inverse_factor - 1, u * inverse_factor / scale, v * inverse_factor / scale
    return (
        radial * origin[0] + u * u_axis[0] + v * v_axis[0],
        radial * origin[1] + u * u_axis[1] + v * v_axis[1],
        radial * origin[2] + v * v_axis[2],
    )


@jit_inline
def compute_scale_factor(projection: LocalProjection, u: float, v: float) -> float:
    """Return the scale at u, v relative to the scale at the origin."""
    return 1 + projection.curvature * (u * u + v * v)
