"""Accelerated mean shift iteration, the hill climbing procedure of DENCLUE 2.0.

Where the gradient is small, plain mean shift needs thousands of steps. Over a short distance the
step is an affine function of the position, so squaring its Jacobian sums many steps at once. This
follows the same trajectory, and converges as fast as Newton's method.
"""

import math
from typing import NamedTuple

from geodense._numba.gauss_transform.lattice import (
    NODES_PER_SIGMA,
    DensityDerivatives,
    Lattice,
    evaluate_derivatives,
)
from geodense._numba.gauss_transform.local_projection import LocalProjection
from geodense._numba.jit import jit_inline

#: The displacement that moves a trajectory off a saddle point.
SADDLE_PERTURBATION = 0.05 * NODES_PER_SIGMA

_INITIAL_TRUST_RADIUS = 0.4 * NODES_PER_SIGMA
_CONVERGENCE_TOLERANCE = 0.002 * NODES_PER_SIGMA
#: A shorter step is the lattice's aliasing error, which is not followed along a flat ridge.
_MIN_STEP = 1e-6 * NODES_PER_SIGMA
#: Enough for any longer step to reach the trust radius, which bounds the iterations per σ.
_MAX_DOUBLINGS = math.ceil(math.log2(_INITIAL_TRUST_RADIUS / _MIN_STEP))
#: An eigenvalue that exceeds 1 by less than this may be discretization error.
_EIGENVALUE_TOLERANCE = 1e-3
_MAX_ITERATIONS = 3000
#: Below this density, the gradient underflows.
_MIN_DENSITY = 1e-305


class MeanShiftState(NamedTuple):
    u: float
    v: float
    #: The density at the previous position.
    density: float
    trust_radius: float
    #: 0 after convergence.
    remaining_iterations: int


@jit_inline
def create_state(u: float, v: float) -> MeanShiftState:
    return MeanShiftState(u, v, 0.0, _INITIAL_TRUST_RADIUS, _MAX_ITERATIONS)


@jit_inline
def advance_state(
    lattice: Lattice, projection: LocalProjection, state: MeanShiftState
) -> MeanShiftState:
    """Run one accelerated iteration. Converge only at a maximum, never at a saddle point."""
    u, v, previous_density, trust_radius, remaining_iterations = state
    derivatives = evaluate_derivatives(lattice, projection, u, v)
    if derivatives.density < _MIN_DENSITY:
        return MeanShiftState(u, v, 0.0, trust_radius, 0)
    if derivatives.density < previous_density:
        trust_radius /= 2
    du, dv = _sum_steps(derivatives, trust_radius)
    if du * du + dv * dv < _CONVERGENCE_TOLERANCE**2:
        eigenvalue, direction_u, direction_v = compute_dominant_eigenpair(derivatives)
        if eigenvalue <= 1 + _EIGENVALUE_TOLERANCE:
            return MeanShiftState(u + du, v + dv, derivatives.density, trust_radius, 0)
        perturbation = math.copysign(SADDLE_PERTURBATION, direction_u * du + direction_v * dv)
        du, dv = perturbation * direction_u, perturbation * direction_v
    return MeanShiftState(
        u + du, v + dv, derivatives.density, trust_radius, remaining_iterations - 1
    )


@jit_inline
def _sum_steps(derivatives: DensityDerivatives, trust_radius: float) -> tuple[float, float]:
    """Sum 1, 2, 4, … linearized steps: as many as stay within `trust_radius`, and at least one."""
    du, dv = derivatives.du, derivatives.dv
    if du * du + dv * dv < _MIN_STEP**2:
        return du, dv
    uu, uv, vv = derivatives.uu, derivatives.uv, derivatives.vv
    for _ in range(_MAX_DOUBLINGS):
        next_du, next_dv = du + (uu * du + uv * dv), dv + (uv * du + vv * dv)
        if next_du * next_du + next_dv * next_dv > trust_radius * trust_radius:
            break
        du, dv = next_du, next_dv
        uu, uv, vv = uu * uu + uv * uv, uv * (uu + vv), vv * vv + uv * uv
        if uu + vv < 0.01:
            break
    return du, dv


@jit_inline
def compute_dominant_eigenpair(derivatives: DensityDerivatives) -> tuple[float, float, float]:
    """Return the largest eigenvalue of the Jacobian, and u, v of its unit eigenvector.

    If the eigenvalue exceeds 1, the log density is convex in that direction.
    """
    uu, uv, vv = derivatives.uu, derivatives.uv, derivatives.vv
    half_difference = (uu - vv) / 2
    radius = math.sqrt(half_difference * half_difference + uv * uv) + 1e-100
    u, v = (radius + half_difference, uv) if half_difference > 0 else (uv, radius - half_difference)
    norm = math.sqrt(u * u + v * v)
    return (uu + vv) / 2 + radius, u / norm, v / norm
