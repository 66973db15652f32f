"""Small synthetic track records."""

import numpy as np
import pandas as pd

from geodense.hurricane import read_tracks

BASIN_LOCATIONS = {
    "NA": (-40, 40),
    "EP": (-130, 20),
    "WP": (140, 20),
    "NI": (65, 15),
    "SI": (80, -20),
    "SP": (-130, -20),
    "SA": (-20, -30),
}


def create_storm(storm_id, season, path, wind=100, status="HU", month=8):
    """Return a table of six-hourly fixes along `path`, a sequence of (lon, lat)."""
    lon, lat = np.array(path, float).T
    time = pd.date_range(f"{season}-{month}-01", periods=len(lon), freq="6h")
    columns = {"time": time, "lon": lon, "lat": lat, "wind_kt_1min": wind, "status": status}
    return pd.DataFrame({"storm": storm_id, **columns})


def create_tracks(*storms, span=(1921, 2020), sentinel_location=(-30, 45)):
    """Return the tracks of `storms`, with a weak sentinel storm in both seasons of `span`."""
    sentinels = [
        create_storm(f"end{season}", season, [sentinel_location], 20, "TD", month=6)
        for season in span
    ]
    return read_tracks(pd.concat([*storms, *sentinels]))


def create_random_walk_tracks(seed, center, storm_count=12, step_degrees=1.2):
    """Return random tracks and 60 locations near `center`, which may be a pole.

    The storms loop, stall and vary in wind. Sentinels cover every basin from 1950 to 2020.
    """
    rng = np.random.default_rng(seed)
    lon, lat = np.radians(center)
    normal = np.array([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)])
    tangent_basis = np.linalg.svd(normal[None])[2][1:]

    def to_lon_lat(offsets):
        x, y, z = (normal + np.radians(offsets) @ tangent_basis).T
        return np.degrees([np.arctan2(y, x), np.arctan2(z, np.hypot(x, y))]).T

    storms = []
    for i in range(storm_count):
        fix_count = rng.integers(1, 9)
        steps = rng.normal(0, step_degrees, (fix_count, 2)) * (rng.random((fix_count, 1)) > 0.15)
        winds = rng.uniform(30, 130, fix_count)
        statuses = rng.choice(["HU", "HU", "HU", "EX"], fix_count)
        path = to_lon_lat(steps.cumsum(axis=0))
        storms.append(create_storm(f"s{i}", 2000, path, winds, statuses, month=6))
    sentinels = [
        create_storm(f"{basin}{season}", season, [location], 20, month=6)
        for basin, location in BASIN_LOCATIONS.items()
        for season in (1950, 2020)
    ]
    return read_tracks(pd.concat(storms + sentinels)), to_lon_lat(rng.normal(0, 1.5, (60, 2)))
