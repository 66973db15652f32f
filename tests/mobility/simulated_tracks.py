"""Simulated GPS tracks whose stays are known."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from tests import brute_force

DEGREES_PER_METER = 1 / np.radians(brute_force.RADIUS)
START = np.datetime64("2024-03-01", "us")


class Simulation(NamedTuple):
    fixes: pd.DataFrame
    stay_count: int
    dwell_hours: float


def simulate_tracks(
    interval, *, track_count=20, stays_per_track=6, noise=8, outlier_rate=0.01, speed=10, seed=0
):
    """Alternate stays of 20 to 120 minutes with trips of 10 to 30, sampled every `interval` s.

    Outliers are 300 to 1,000 m off. In a quarter of the stays, the tracker sleeps for 2 to 8 hours.
    """
    rng = np.random.default_rng(seed)
    shape = track_count, stays_per_track
    minutes = np.stack([rng.uniform(10, 30, shape), rng.uniform(20, 120, shape)], axis=-1)
    sizes = np.ceil(minutes.ravel() * 60 / interval).astype(int)
    is_stay = np.arange(len(sizes)) % 2 == 1
    velocities = np.where(is_stay, 0, speed * np.exp(2j * np.pi * rng.random(len(sizes))))
    steps, intervals = (
        np.repeat(velocities * interval, sizes),
        np.full(sizes.sum(), float(interval)),
    )
    stay_stops, stay_sizes = np.cumsum(sizes)[is_stay], sizes[is_stay]
    sleep_hours = rng.uniform(2, 8, len(stay_sizes)) * (rng.random(len(stay_sizes)) < 0.25)
    intervals[stay_stops - stay_sizes // 2] += np.round(sleep_hours * 3600)

    track_sizes = sizes.reshape(track_count, -1).sum(axis=1)
    track_starts = np.repeat(np.cumsum(track_sizes) - track_sizes, track_sizes)
    positions, seconds = np.cumsum(steps), np.cumsum(intervals)
    positions, seconds = positions - positions[track_starts], seconds - seconds[track_starts]
    positions += np.repeat(rng.normal(0, 20_000, (track_count, 2)) @ [1, 1j], track_sizes)
    positions += rng.normal(0, noise, (len(positions), 2)) @ [1, 1j]
    outliers = np.flatnonzero(rng.random(len(positions)) < outlier_rate)
    directions = np.exp(2j * np.pi * rng.random(len(outliers)))
    positions[outliers] += rng.uniform(300, 1000, len(outliers)) * directions
    columns = {
        "track": np.repeat(np.arange(track_count), track_sizes),
        "time": START + (seconds * 1e6).astype("timedelta64[us]"),
        "lon": positions.real * DEGREES_PER_METER,
        "lat": positions.imag * DEGREES_PER_METER,
    }
    dwell_hours = stay_sizes.sum() * interval / 3600 + sleep_hours.sum()
    return Simulation(pd.DataFrame(columns), len(stay_sizes), dwell_hours)


def create_track(meters, seconds, track="a"):
    """Return one track along a meridian."""
    times = START + (np.asarray(seconds) * 1e6).astype("timedelta64[us]")
    latitudes = 45 + np.asarray(meters) * DEGREES_PER_METER
    return pd.DataFrame({"track": track, "time": times, "lon": 7.0, "lat": latitudes})
