"""The wind model evaluated directly: every location at equal, very short time steps."""

import numpy as np
import pyproj
from scipy.optimize import brentq

SPHERE = pyproj.Geod(a=6371.0088, b=6371.0088)


def compute_ramp(x):
    x = np.clip(x, 0, 1)
    return 126 * x**5 - 420 * x**6 + 540 * x**7 - 315 * x**8 + 70 * x**9


def compute_fix_parameters(lat, wind, speed):
    """Return the symmetric wind, Rmax, n, 1 / X1, A, R1 and R2 − R1 of the paper's regressions."""
    symmetric_wind = wind - speed / 2
    v, lat = symmetric_wind * 0.514444 / 0.9, abs(lat)
    rmw = 46.4 * np.exp(-0.0155 * v + 0.0169 * lat)
    x1 = 317.1 - 2.026 * v + 1.915 * lat
    n = 0.4067 + 0.0144 * v - 0.0038 * lat
    a = max(0.0696 + 0.0049 * v - 0.0064 * lat, 0)
    weight = n / rmw / (n / rmw + (1 - a) / x1 + a / 25)
    width = min(rmw, 25)
    start = rmw - width * brentq(lambda x: compute_ramp(x) - weight, 0, 1)
    return symmetric_wind, rmw, n, 1 / x1, a, start, width


def compute_max_winds(storm, lon_lat, step_count=400):
    """Return the maximum wind over water of one `storm`, a table of six-hourly fixes."""
    lon, lat, winds = (storm[name].to_numpy(float) for name in ("lon", "lat", "wind_kt_1min"))
    parameters, last = [], len(storm) - 1
    for i in range(len(storm)):
        motion = 0j  # east + i·north
        neighbors = [(j, sign) for j, sign in ((i - 1, -1), (i + 1, 1)) if 0 <= j <= last]
        for j, sign in neighbors:
            azimuth, _, length = SPHERE.inv(lon[i], lat[i], lon[j], lat[j])
            knots = sign * length / 1.852 / 6 / len(neighbors)
            motion += knots * np.exp(1j * np.radians(90 - azimuth))
        motion *= min(winds[i] / max(abs(motion), 1e-9), 1)
        fix_parameters = compute_fix_parameters(lat[i], winds[i], abs(motion))
        parameters.append([*fix_parameters, motion.real, motion.imag])
    parameters, maxima = np.array(parameters), np.zeros(len(lon_lat))
    fractions = np.linspace(0, 1, step_count + 1)[:, None]
    ones = np.ones_like(fractions)
    for i in range(max(last, 1)):
        j = min(i + 1, last)
        azimuth, _, length = SPHERE.inv(lon[i], lat[i], lon[j], lat[j])
        x, y, _ = SPHERE.fwd(lon[i] * ones, lat[i] * ones, azimuth * ones, length * fractions)
        bearing, _, r = SPHERE.inv(*map(np.copy, np.broadcast_arrays(x, y, *lon_lat.T)))
        values = parameters[i] + (parameters[j] - parameters[i]) * fractions
        wind, rmw, n, rate, a, start, width, east, north = values.T[..., None]
        outer = (1 - a) * np.exp((rmw - r) * rate) + a * np.exp((rmw - r) / 25)
        weight = compute_ramp((r - start) / width)
        speed = wind * ((r / rmw) ** n * (1 - weight) + outer * weight)
        # Cyclonic rotation, turned 20° toward the center.
        direction = np.radians(bearing - np.sign(lat[i]) * 110)
        motion_factor = rmw * r / (rmw**2 + r**2)
        total = np.hypot(
            speed * np.sin(direction) + motion_factor * east,
            speed * np.cos(direction) + motion_factor * north,
        )
        maxima = np.maximum(maxima, (total * np.clip((1200 - r) / 300, 0, 1)).max(axis=0))
    return maxima
