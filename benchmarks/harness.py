"""Timing, inputs and tables that every benchmark shares."""

import os
import time
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd

from geodense.geometry.metrics import EARTH_RADIUS

DATA = Path(__file__).parents[1] / "data"
SHIPS = DATA / "ais-nyharbor-2020-12-week1.parquet"
METERS_PER_DEGREE = np.radians(EARTH_RADIUS)


def measure_min_time(call, budget=0.3):
    """Return the minimum seconds of repeated calls. Compile first: a slow call runs only once."""
    times = []
    while sum(times) < budget or (len(times) < 3 and sum(times) < 2):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def measure_interleaved(*calls, budget=1.0):
    """Return the minimum seconds of each call, run in turn. Compile first, as for a single call."""
    times = [[] for _ in calls]
    while (elapsed := sum(map(sum, times))) < budget or (len(times[0]) < 3 and elapsed < 4):
        for call, call_times in zip(calls, times, strict=True):
            start = time.perf_counter()
            call()
            call_times.append(time.perf_counter() - start)
    return [min(call_times) for call_times in times]


def measure_peak_bytes(call):
    """Return the peak memory of `call`. Kernels never allocate, so tracemalloc sees all of it."""
    tracemalloc.start()
    call()
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak_bytes


def get_reference_path(name):
    """Return the path of a reference file, or None when their directory is not set."""
    directory = os.environ.get("GEODENSE_REFERENCE_DATA")
    return Path(directory, name) if directory else None


def load_real_datasets():
    """Return lon, lat of the ship file and, if available, the Uber and earthquake files."""
    paths = {
        "ships": SHIPS,
        "uber": get_reference_path("uber-nyc-2014-04.parquet"),
        "earthquakes": get_reference_path("earthquakes-23k.csv.gz"),
    }
    datasets = {}
    for name, path in paths.items():
        if path:
            table = pd.read_parquet(path) if path.suffix == ".parquet" else pd.read_csv(path)
            table.columns = table.columns.str.lower().str[:3]
            datasets[name] = np.ascontiguousarray(table[["lon", "lat"]], dtype=float)
    return datasets


def generate_uniform(count, seed=0):
    """Return x, y in meters, uniform over a square of 40 km."""
    return np.random.default_rng(seed).uniform(-20_000, 20_000, (count, 2))


def generate_city(count, seed=0):
    """Return x, y in meters: 200 hot spots of unequal size and spread, over 15% of background."""
    rng = np.random.default_rng(seed)
    centers, spreads = rng.normal(0, 6000, (200, 2)), rng.lognormal(np.log(200), 0.8, 200)
    hot_spots = rng.choice(200, count, p=rng.dirichlet(np.ones(200)))
    xy = centers[hot_spots] + rng.normal(size=(count, 2)) * spreads[hot_spots, None]
    return np.where(rng.random((count, 1)) < 0.15, generate_uniform(count, seed + 1), xy)


def generate_streets(count, seed=0):
    """Return x, y in meters: 2,000 straight streets of unequal traffic, with 5 m of GPS noise."""
    rng = np.random.default_rng(seed)
    origins, angles = rng.normal(0, 6000, (2000, 2)), rng.uniform(0, np.pi, 2000)
    vectors = np.column_stack([np.cos(angles), np.sin(angles)]) * rng.uniform(200, 3000, (2000, 1))
    traffic = rng.lognormal(0, 1, 2000)
    streets = rng.choice(2000, count, p=traffic / traffic.sum())
    positions = origins[streets] + vectors[streets] * rng.random((count, 1))
    return positions + rng.normal(0, 5, (count, 2))


def generate_heavy_tails(count, seed=0):
    """Return x, y in meters: 300 hot spots with Zipf sizes and Student's t offsets."""
    rng = np.random.default_rng(seed)
    sizes = 1 / np.arange(1, 301)
    hot_spots = rng.choice(300, count, p=sizes / sizes.sum())
    offsets = rng.normal(0, 100, (count, 2)) / np.sqrt(rng.chisquare(2, (count, 1)) / 2)
    return rng.normal(0, 6000, (300, 2))[hot_spots] + offsets


def to_lon_lat(xy, lon=-74.0, lat=40.7):
    """Convert meters east and north of `lon`, `lat` to degrees."""
    return [lon, lat] + xy / METERS_PER_DEGREE / [np.cos(np.radians(lat)), 1]


def to_meters(lon_lat):
    """Convert degrees to meters east and north of their median, for a planar case."""
    origin = np.median(lon_lat, axis=0)
    return (lon_lat - origin) * METERS_PER_DEGREE * [np.cos(np.radians(origin[1])), 1]


def compute_geometric_mean(ratios):
    return float(np.exp(np.mean(np.log(ratios))))


def format_milliseconds(seconds):
    return f"{seconds * 1000:,.1f}"


def print_header(title, *columns):
    """Start a Markdown table."""
    print(f"\n### {title}\n")
    print_row(*columns)
    print_row(*["---"] * len(columns))


def print_row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
