"""Stay detection against fastmob, and its results against trackintel's and movingpandas'."""

import warnings
from datetime import timedelta
from functools import partial
from time import perf_counter

import fastmob.preprocessing
import geopandas
import numpy as np
import pandas as pd
lazy import movingpandas
lazy import trackintel

import geodense as gd
from benchmarks import harness
from tests.mobility.simulated_tracks import simulate_tracks

OPTIONS = {"time": "time", "track": "track", "crs": 4326}


def detect_stays(fixes):
    return gd.detect_stays(fixes, **OPTIONS).get_stays()


def cluster_stops(fixes):
    return gd.dbscan(fixes, "100 m", 5, max_speed="1 kt", **OPTIONS).clusters()


def run_fastmob(fixes):
    columns = {"datetime_col": "time", "lat_col": "lat", "lng_col": "lon", "uid_col": "track"}
    return fastmob.preprocessing.stay_locations(fixes, 5, 0.1, no_data_for_minutes=1440, **columns)


def generate_cases(size):
    """Yield about `size` fixes: at 30 s in track order and in time order, and one track at 5 s."""
    fixes = simulate_tracks(30, track_count=size // 1090).fixes
    yield "by track", fixes
    yield "by time", fixes.sort_values("time", kind="stable", ignore_index=True)
    yield "one track", simulate_tracks(5, track_count=1, stays_per_track=size // 1080).fixes


def measure_speed(sizes):
    columns = "detect_stays", "fastmob", "ratio", "bytes a fix", "dbscan, max_speed", "bytes a fix"
    harness.print_header("Stays, ms", "fixes", "rows", *columns)
    for size in sizes:
        for name, fixes in generate_cases(size):
            calls = [partial(f, fixes) for f in (detect_stays, run_fastmob, cluster_stops)]
            for function in detect_stays, run_fastmob, cluster_stops:
                function(fixes[:5000])
            seconds, peer, dbscan = harness.measure_interleaved(*calls, budget=0.5)
            stay_bytes, dbscan_bytes = (
                harness.measure_peak_bytes(c) / len(fixes) for c in calls[::2]
            )
            harness.print_row(
                f"{len(fixes):,}",
                name,
                *map(harness.format_milliseconds, (seconds, peer)),
                f"{peer / seconds:.1f}×",
                round(stay_bytes),
                harness.format_milliseconds(dbscan),
                round(dbscan_bytes),
            )


def list_trackintel_durations(layer):
    fixes = layer.rename(columns={"track": "user_id"}).assign(tracked_at=layer["time"])
    if fixes["tracked_at"].dt.tz is None:
        fixes["tracked_at"] = fixes["tracked_at"].dt.tz_localize("UTC")
    _, stays = trackintel.Positionfixes(fixes).generate_staypoints(
        dist_threshold=100, time_threshold=5, gap_threshold=1440, include_last=True
    )
    return stays["finished_at"] - stays["started_at"]


def list_movingpandas_durations(layer):
    detector = movingpandas.TrajectoryStopDetector(
        movingpandas.TrajectoryCollection(layer, "track", t="time")
    )
    ranges = detector.get_stop_time_ranges(max_diameter=200, min_duration=timedelta(minutes=5))
    return pd.Series([time_range.t_n - time_range.t_0 for time_range in ranges])


def list_fastmob_durations(layer):
    stays = run_fastmob(pd.DataFrame(layer[["track", "time", "lon", "lat"]]))
    return stays["leaving_datetime"] - stays["time"]


def compare_results():
    """Print each library's number of stays and total dwell, on real and on simulated tracks."""
    ships = pd.read_parquet(harness.SHIPS).rename(columns={"vessel": "track"})
    simulated_fixes, stay_count, dwell_hours = simulate_tracks(60, track_count=20)
    datasets = {
        "every tenth ship": ships[ships["track"] % 10 == 0],
        f"simulated: {stay_count} stays, {dwell_hours:.0f} h": simulated_fixes,
    }
    methods = {
        "geodense": lambda layer: pd.to_timedelta(detect_stays(layer)["duration_h"], "h"),
        "trackintel": list_trackintel_durations,
        "movingpandas": list_movingpandas_durations,
        "fastmob": list_fastmob_durations,
    }
    harness.print_header("Stays found", "tracks", "fixes", "library", "stays", "dwell, h", "s")
    for name, table in datasets.items():
        points = geopandas.points_from_xy(table["lon"], table["lat"], crs=4326)
        layer = geopandas.GeoDataFrame(table, geometry=points)
        for library, list_durations in methods.items():
            with warnings.catch_warnings(action="ignore"):
                start = perf_counter()
                hours = list_durations(layer) / np.timedelta64(1, "h")
            seconds = f"{perf_counter() - start:.2f}"
            harness.print_row(
                name, f"{len(layer):,}", library, len(hours), f"{hours.sum():,.0f}", seconds
            )


def main(quick=False):
    measure_speed([10**5, 10**6] if quick else [10**5, 10**6, 10**7])
    if not quick:
        compare_results()
