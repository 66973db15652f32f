"""Fit and evaluate bivariate Gaussians.

On the sphere, each is defined in the azimuthal equidistant projection about its center.
"""

import math
from typing import NamedTuple

from geodense._numba.jit import jit_inline, jit_summing_kernel
from geodense._numba.math import exp_negative
from geodense._numba.shapes.groups import (
    EAST,
    NORTH,
    UP,
    GroupMembers,
    get_enu_component,
    get_member_range,
)
from geodense.typing import FloatArray, IntArray

# Taylor coefficients of atan(t) / t in t², highest degree first; error 1e-16 for t ≤ tan(π/16).
_ARCTANGENT_COEFFICIENTS = tuple((-1) ** k / (2 * k + 1) for k in range(10, -1, -1))


class Components(NamedTuple):
    """The n components of a Gaussian mixture."""

    #: Cartesian coordinates: shape (2, n) on the plane, or (3, n) for unit vectors.
    centers: FloatArray
    #: On the sphere, the east, north and up vectors at each center: shape (3, 3, n).
    enu_basis: FloatArray
    #: Maps (east, north) to standard deviations on the major and minor axes: shape (2, 2, n).
    whitening: FloatArray
    #: The density of each component at its center.
    peak_densities: FloatArray


@jit_inline
def _project_azimuthal_equidistant(
    enu_basis: FloatArray, group: int, x: float, y: float, z: float
) -> tuple[float, float]:
    """Return the offset of a unit vector from the center of `group`: radians east and north."""
    east = get_enu_component(enu_basis, EAST, group, x, y, z)
    north = get_enu_component(enu_basis, NORTH, group, x, y, z)
    up = get_enu_component(enu_basis, UP, group, x, y, z)
    sine = math.sqrt(east * east + north * north)
    east, sine = (east, sine) if sine > 0 or up > 0 else (1e-150, 1e-150)  # the antipode maps east
    # Argument reduction: four half-angle steps bring the angle within the range of the series.
    cos_half = math.sqrt(max(0.5 + 0.5 * up, 0.0)) if up > -0.5 else sine / math.sqrt(2 - 2 * up)
    cos_quarter = math.sqrt(0.5 + 0.5 * cos_half)
    cos_eighth = math.sqrt(0.5 + 0.5 * cos_quarter)
    # tan(angle / 16) / sin(angle)
    tangent_ratio = 1 / (8 * cos_half * cos_quarter * cos_eighth * (1 + cos_eighth))
    squared_tangent, series = (sine * tangent_ratio) ** 2, 0.0
    for term in range(len(_ARCTANGENT_COEFFICIENTS)):
        series = series * squared_tangent + _ARCTANGENT_COEFFICIENTS[term]
    scale = 16 * tangent_ratio * series
    return east * scale, north * scale


@jit_summing_kernel
def compute_second_moments(
    members: GroupMembers,
    centers: FloatArray,
    enu_basis: FloatArray,
    moments: FloatArray,
    start: int,
    stop: int,
) -> None:
    """Write the weighted means of east², east × north and north² to `moments[:, group]`.

    East and north are the offsets of a group's members from its center.
    """
    starts, coordinates, weights = members
    for group in range(start, stop):
        xx = xy = yy = total_weight = 0.0
        for i in get_member_range(starts, group):
            if len(coordinates) == 3:
                east, north = _project_azimuthal_equidistant(
                    enu_basis, group, coordinates[0, i], coordinates[1, i], coordinates[2, i]
                )
            else:
                east = coordinates[0, i] - centers[0, group]
                north = coordinates[1, i] - centers[1, group]
            weight = weights[i] if len(weights) else 1.0
            xx += weight * east * east
            xy += weight * east * north
            yy += weight * north * north
            total_weight += weight
        moments[0, group] = xx / total_weight
        moments[1, group] = xy / total_weight
        moments[2, group] = yy / total_weight


@jit_summing_kernel
def add_components(
    components: Components,
    targets: FloatArray,
    block_indices: IntArray,
    component_indices: IntArray,
    densities: FloatArray,
) -> None:
    """For each i, add the density of `component_indices[i]` to `densities[block_indices[i]]`.

    `targets` holds the Cartesian coordinates of `densities`, with shape (axis, block, target).
    """
    centers, enu_basis, whitening, peak_densities = components
    for pair in range(len(block_indices)):
        block, k = block_indices[pair], component_indices[pair]
        a, b, c, d = whitening[0, 0, k], whitening[0, 1, k], whitening[1, 0, k], whitening[1, 1, k]
        x, y, z, sums = targets[0, block], targets[1, block], targets[-1, block], densities[block]
        for i in range(len(sums)):
            if len(targets) == 3:
                east, north = _project_azimuthal_equidistant(enu_basis, k, x[i], y[i], z[i])
            else:
                east, north = x[i] - centers[0, k], y[i] - centers[1, k]
            squared_mahalanobis = (a * east + b * north) ** 2 + (c * east + d * north) ** 2
            sums[i] += peak_densities[k] * exp_negative(0.5 * squared_mahalanobis)
