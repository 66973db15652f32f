"""Brute-force reference implementations, which the kernels are checked against."""

import numpy as np

RADIUS = 6_371_008.8


def compute_distances(xy, other, metric):
    """Return the distance from a row of `xy` to a row of `other`."""
    if metric == "projected":
        return np.hypot(*(xy[:, None] - other[None]).transpose(2, 0, 1))
    # Vincenty's form keeps its precision from millimeters to antipodes.
    lat, other_lat = np.radians(xy[:, 1:]), np.radians(other[:, 1])
    lon_difference = np.radians((xy[:, :1] - other[:, 0] + 180) % 360 - 180)
    east = np.cos(other_lat) * np.sin(lon_difference)
    north = np.cos(lat) * np.sin(other_lat) - np.sin(lat) * np.cos(other_lat) * np.cos(
        lon_difference
    )
    up = np.sin(lat) * np.sin(other_lat) + np.cos(lat) * np.cos(other_lat) * np.cos(lon_difference)
    return RADIUS * np.arctan2(np.hypot(east, north), up)


def scatter_around(rng, lon, lat, sigma_meters, count):
    """Return normally distributed lon, lat around a center, which may be a pole or on 180°."""
    lon, lat = np.radians([lon, lat])
    up = np.array([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)])
    x, y, z = (up + rng.normal(0, sigma_meters / RADIUS, (count, 3))).T
    return np.degrees(np.column_stack([np.arctan2(y, x), np.arctan2(z, np.hypot(x, y))]))
