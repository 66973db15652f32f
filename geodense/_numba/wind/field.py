"""The maximum wind of one segment at a block of locations, one location per SIMD lane."""

import math
from typing import Any

import numpy as np

from geodense._numba.jit import jit_inline
from geodense._numba.math import create_exp_evaluator
from geodense._numba.simd import multiply_add, square_root
from geodense._numba.simd_wide import WIDTH, Vector, splat
from geodense._numba.wind.profile import FAST_DECAY_RATE, RAMP_COEFFICIENTS
from geodense._numba.wind.segments import EARTH_RADIUS_KM

#: The wind tapers linearly to 0 between these distances from the center, in kilometers.
TAPER_START, MAX_DISTANCE = 900.0, 1200.0

#: In a time step, the eyewall moves by at most these fractions of its width plus of its distance
#: from the location. The wind's curvature in time is highest under a narrow eyewall.
_STEP_PER_WIDTH, _STEP_PER_DISTANCE = 0.04, 0.1
#: Covers the error of the series for the exponential and the logarithm, in knots.
_BOUND_TOLERANCE = 0.05

_ZERO, _ONE = np.float32(0), np.float32(1)
_RAMP_COEFFICIENTS = tuple(map(np.float32, RAMP_COEFFICIENTS))
_ARTANH_COEFFICIENTS = tuple(np.float32(1 / (2 * power + 1)) for power in range(6))
#: The Taylor series of exp(−x / 16).
_DECAY_COEFFICIENTS = tuple(np.float32((-1 / 16) ** k / math.factorial(k)) for k in range(5))
_evaluate_exp = create_exp_evaluator(WIDTH)


@jit_inline
def compute_wind_bound(segment: Any, distance: Any) -> Any:
    """Return an upper bound of the wind at `distance` or more. It is a scalar or a vector."""
    # The profile is at most 1 up to the end of the transition, and the outer profile beyond it.
    beyond = max(min(distance - segment.max_rmw, (distance - segment.max_transition_end) * 1e6), 0)
    slow = _compute_exp_lower_bound(beyond * segment.min_decay_rate)
    fast = _compute_exp_lower_bound(beyond * FAST_DECAY_RATE)
    profile = (fast + (slow - fast) * segment.min_fast_weight) / (slow * fast)
    ratio = max(distance * (1 / segment.max_rmw), 1.0)
    motion = ratio * segment.max_forward_speed / (ratio * ratio + 1.0)
    return profile * segment.max_symmetric_wind + motion + _BOUND_TOLERANCE


@jit_inline
def compute_segment_maximum(
    segment: Any, along: Vector, across: Vector, up: Vector, start: Vector, step_scale: float
) -> Vector:
    """Return the maximum wind from the fraction `start` of `segment` to its end.

    `along`, `across` and `up` are the locations' coordinates on the segment's x axis, y axis and
    midpoint. Each lane takes its own time steps, so no location affects the result of another.
    """
    travel = max(segment.length + abs(segment.rmw[1]), 1e-9)
    fraction, maximum = start, splat(_ZERO)
    while True:
        angle = (fraction - 0.5) * (segment.length / EARTH_RADIUS_KM)
        squared_angle = angle * angle
        x = along * (squared_angle * -0.5 + 1.0) - up * angle * (squared_angle * (-1 / 6) + 1.0)
        squared_sine = multiply_add(x, x, across * across) + 1e-18
        sine = square_root(squared_sine)
        arc_ratio = (squared_sine * (3 / 40) + 1 / 6) * squared_sine + 1.0
        distance = sine * arc_ratio * EARTH_RADIUS_KM
        inverse_sine = splat(_ONE) / sine
        wind = _compute_wind(segment, fraction, distance, x * inverse_sine, across * inverse_sine)
        maximum = max(maximum, wind)
        if not fraction < 1.0:
            return maximum
        offset = distance - _interpolate_pair(segment.rmw, fraction)
        step = _interpolate_pair(segment.transition_width, fraction) * _STEP_PER_WIDTH
        step = multiply_add(max(offset, offset * -1.0), _STEP_PER_DISTANCE, step)
        fraction = min(fraction + min(step * (1 / travel), segment.max_step) * step_scale, 1.0)


@jit_inline
def _compute_wind(segment: Any, fraction: Vector, distance: Vector, x: Vector, y: Vector) -> Vector:
    """Return the wind at `distance` from the center, in the direction of the unit vector x, y."""
    northeast = x * segment.northeast[0] + y * segment.northeast[1]
    northwest = y * segment.northeast[0] - x * segment.northeast[1]
    # Squared cosines: the weights of the two nearest quadrants, which sum to 1.
    cosines = max(northeast, 0.0), min(northwest, 0.0), min(northeast, 0.0), max(northwest, 0.0)
    decay_rate = fast_weight = splat(_ZERO)
    for quadrant in range(4):
        weight = cosines[quadrant] * cosines[quadrant]
        quadrant_rate = _interpolate_pair(segment.decay_rates[quadrant], fraction)
        quadrant_weight = _interpolate_pair(segment.fast_weights[quadrant], fraction)
        decay_rate = multiply_add(weight, quadrant_rate, decay_rate)
        fast_weight = multiply_add(weight, quadrant_weight, fast_weight)

    rmw = _interpolate_pair(segment.rmw, fraction)
    beyond = max(distance - rmw, -25.0)  # The outer profile has no weight any further inward.
    slow = _compute_decay(beyond * decay_rate)
    fast = _compute_decay(beyond * FAST_DECAY_RATE)
    profile = multiply_add(fast - slow, fast_weight, slow)
    if distance < segment.max_transition_end:
        ramp = _compute_ramp(
            (distance - _interpolate_pair(segment.transition_start, fraction))
            / _interpolate_pair(segment.transition_width, fraction)
        )
        inner = _compute_power(
            min(distance / rmw, 2.0), _interpolate_pair(segment.exponent, fraction)
        )
        profile = min(multiply_add(inner - profile, splat(_ONE) - ramp, profile), 1.0)

    rotation = profile * _interpolate_pair(segment.symmetric_wind, fraction)
    motion = rmw * distance / multiply_add(rmw, rmw, distance * distance)
    u = multiply_add(rotation, x, motion * _interpolate_pair(segment.asymmetry_x, fraction))
    v = multiply_add(rotation, y, motion * _interpolate_pair(segment.asymmetry_y, fraction))
    taper = (distance - MAX_DISTANCE) * (1 / (TAPER_START - MAX_DISTANCE))
    return square_root(multiply_add(u, u, v * v)) * max(min(taper, 1.0), 0.0)


@jit_inline
def _interpolate_pair(pair: Any, fraction: Vector) -> Vector:
    return multiply_add(fraction, pair[1], splat(pair[0]))


@jit_inline
def _compute_ramp(argument: Vector) -> Vector:
    x = max(min(argument, 1.0), 0.0)
    value = splat(_RAMP_COEFFICIENTS[4])
    for power in range(3, -1, -1):
        value = multiply_add(value, x, splat(_RAMP_COEFFICIENTS[power]))
    return value * (x * x) * (x * x) * x


@jit_inline
def _compute_power(base: Vector, exponent: Vector) -> Vector:
    """Return `base` ** `exponent` for a base up to 2, by the series ln b = 8 artanh z."""
    root = square_root(square_root(base))
    z = (root - 1.0) / (root + 1.0)
    series = splat(_ARTANH_COEFFICIENTS[5])
    for power in range(4, -1, -1):
        series = multiply_add(series, z * z, splat(_ARTANH_COEFFICIENTS[power]))
    return _compute_decay(series * z * exponent * -8.0)


@jit_inline
def _compute_decay(x: Vector) -> Vector:
    """Return exp(−x) with an absolute error below 1e-5, for x ≥ −1."""
    return _evaluate_exp(min(x, 20.0), _DECAY_COEFFICIENTS, 4, 4)


@jit_inline
def _compute_exp_lower_bound(x: Any) -> Any:
    return (((x * (1 / 24) + 1 / 6) * x + 0.5) * x + 1.0) * x + 1.0
