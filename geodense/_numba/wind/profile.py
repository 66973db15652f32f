"""The parameters of the wind profile at each fix, in knots and kilometers.

The profile is that of Willoughby, Darling and Rahn (2006), Monthly Weather Review 134, 1102-1120:
a power law inside the eye, two exponentials outside it, and a polynomial ramp between them.
Equation numbers refer to that paper. Forward motion follows Phadke et al. (2003).
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from geodense.typing import FloatArray

type ComplexArray = NDArray[np.complex128]

#: The ramp function of equation 2, divided by ξ⁵, in ascending powers of ξ.
RAMP_COEFFICIENTS = (126.0, -420.0, 540.0, -315.0, 70.0)
_RAMP_ARGUMENTS = np.linspace(0, 0.99, 1024)
_RAMP_VALUES = _RAMP_ARGUMENTS**5 * np.polyval(RAMP_COEFFICIENTS[::-1], _RAMP_ARGUMENTS)
#: 1 / X₂, the decay rate of the faster exponential.
FAST_DECAY_RATE = 1 / 25
#: The winds of the recorded radii.
RADII_WINDS = (34, 50, 64)

_METERS_PER_SECOND_PER_KNOT = 1852 / 3600
#: The ratio of the surface wind to the flight-level wind, on which the regressions were fitted.
_SURFACE_WIND_RATIO = 0.9
_INFLOW_ANGLE = math.radians(20)
_MAX_TRANSITION_WIDTH = 25.0
_MIN_RMW = 5.0
#: An estimated radius of maximum wind is at most this fraction of any wind's recorded extent.
_MAX_RMW_FRACTION = 0.75
_MIN_DECAY_RATE = 1 / 1000
_FAST_WEIGHT_CANDIDATES = np.linspace(0, 0.6, 13)
#: The unit vectors of the NE, SE, SW and NW quadrants, as east + i·north.
_QUADRANT_DIRECTIONS = np.array([1 + 1j, 1 - 1j, -1 - 1j, -1 + 1j]) / math.sqrt(2)


class Profiles(NamedTuple):
    """The profile at each of n fixes."""

    #: The maximum wind without the forward motion.
    symmetric_wind: FloatArray
    #: The radius of maximum wind.
    rmw: FloatArray
    #: n, the exponent of the power law.
    exponent: FloatArray
    #: R₁ and R₂ − R₁.
    transition_start: FloatArray
    transition_width: FloatArray
    #: (n, 4): 1 / X₁ and A in the NE, SE, SW and NW quadrants.
    decay_rates: FloatArray
    fast_weights: FloatArray
    #: East + i·north. Its length is the forward speed, and it points from the center to where the
    #: rotating wind is parallel to the forward motion.
    asymmetry: ComplexArray


def compute_profiles(
    latitudes: FloatArray,
    winds: FloatArray,
    velocities: ComplexArray,
    recorded_rmw: FloatArray,
    recorded_radii: FloatArray,
) -> Profiles:
    """Return the profile at each fix, fitted to the recorded radii that are not NaN.

    `velocities` are east + i·north. `recorded_radii` is (n, 3, 4): `RADII_WINDS` by quadrant.
    """
    # Half the forward speed adds to the maximum wind. It may account for at most half of that.
    velocities = velocities * np.minimum(winds / np.maximum(np.abs(velocities), 1e-9), 1)
    symmetric_wind = winds - np.abs(velocities) / 2
    rotation = np.where(latitudes < 0, 1, -1) * (math.pi / 2 + _INFLOW_ANGLE)
    asymmetry = velocities * np.exp(1j * rotation)

    # Equations 7a and 10a to 10c.
    speed = symmetric_wind * (_METERS_PER_SECOND_PER_KNOT / _SURFACE_WIND_RATIO)
    latitude = np.abs(latitudes)
    rmw = 46.4 * np.exp(-0.0155 * speed + 0.0169 * latitude)
    decay_length = np.maximum(317.1 - 2.026 * speed + 1.915 * latitude, 1 / FAST_DECAY_RATE)
    exponent = 0.4067 + 0.0144 * speed - 0.0038 * latitude
    fast_weight = np.clip(0.0696 + 0.0049 * speed - 0.0064 * latitude, 0, 1)

    extents = np.fmax.reduce(recorded_radii, axis=2)
    min_extent = np.where(extents > 0, extents, np.inf).min(axis=1)
    rmw = np.where(recorded_rmw > 0, recorded_rmw, np.minimum(rmw, _MAX_RMW_FRACTION * min_extent))
    rmw = np.maximum(rmw, _MIN_RMW)
    decay_rates = np.repeat(1 / decay_length[:, None], 4, axis=1)
    fast_weights = np.repeat(fast_weight[:, None], 4, axis=1)
    fitted = np.flatnonzero((extents[:, 0] > 0) & (winds >= RADII_WINDS[0]))
    if len(fitted):
        decay_rates[fitted], fast_weights[fitted] = _fit_outer_profiles(
            recorded_radii[fitted],
            symmetric_wind[fitted, None, None],
            rmw[fitted, None, None],
            asymmetry[fitted, None, None],
            decay_rates[fitted],
            fast_weights[fitted],
        )

    # Equation 3: the ramp's value at `rmw` makes the slope of the profile zero there.
    outer_slope = ((1 - fast_weights) * decay_rates + fast_weights * FAST_DECAY_RATE).mean(axis=1)
    width = np.minimum(rmw, _MAX_TRANSITION_WIDTH)
    start = rmw - width * _invert_ramp(exponent / (exponent + rmw * outer_slope))
    return Profiles(
        symmetric_wind, rmw, exponent, start, width, decay_rates, fast_weights, asymmetry
    )


def _fit_outer_profiles(
    radii: FloatArray,
    symmetric_wind: FloatArray,
    rmw: FloatArray,
    asymmetry: ComplexArray,
    default_rates: FloatArray,
    default_weights: FloatArray,
) -> tuple[FloatArray, FloatArray]:
    """Return each quadrant's 1 / X₁ and A.

    X₁ puts 34 kt at its recorded radius. A minimizes the squared error at all three radii, and
    keeps its default in a quadrant that has only the 34-kt radius.
    """
    motion = asymmetry / _QUADRANT_DIRECTIONS * (rmw * radii / (rmw**2 + radii**2))
    squared_winds = np.square(RADII_WINDS)[:, None] - motion.imag**2
    targets = (np.sqrt(np.maximum(squared_winds, 0)) - motion.real) / symmetric_wind
    distances = np.maximum(radii - rmw, 1e-3)
    fast_terms = np.exp(-distances * FAST_DECAY_RATE)
    is_recorded = radii > rmw

    def fit_rates(weights: FloatArray | float) -> tuple[FloatArray, FloatArray]:
        slow_terms = (targets[:, 0] - weights * fast_terms[:, 0]) / (1 - weights)
        rates = -np.log(np.maximum(slow_terms, 1e-9)) / distances[:, 0]
        # A radius of 0, or inside `rmw`, means that the quadrant has little or no wind of 34 kt.
        rates = np.where(is_recorded[:, 0], rates, FAST_DECAY_RATE)
        rates = rates.clip(_MIN_DECAY_RATE, FAST_DECAY_RATE)
        slow = np.exp(-distances * rates[:, None])
        errors = slow + np.broadcast_to(weights, rates.shape)[:, None] * (fast_terms - slow)
        return rates, np.where(is_recorded, (errors - targets) ** 2, 0).sum(axis=1)

    best_weights = default_weights.copy()
    best_rates, min_errors = fit_rates(best_weights)
    has_inner_radius = is_recorded[:, 1:].any(axis=1)
    for weight in _FAST_WEIGHT_CANDIDATES:
        rates, errors = fit_rates(weight)
        is_better = has_inner_radius & (errors < min_errors)
        best_weights[is_better] = weight
        best_rates[is_better], min_errors[is_better] = rates[is_better], errors[is_better]
    is_missing = np.isnan(radii[:, 0])
    return (
        np.where(is_missing, default_rates, best_rates),
        np.where(is_missing, default_weights, best_weights),
    )


def _invert_ramp(values: FloatArray) -> FloatArray:
    return np.interp(values, _RAMP_VALUES, _RAMP_ARGUMENTS)
