"""Scaling with threads: two against one, measured, and a bound on the speed-up with 16.

For the bound, the 16-thread schedule runs on one thread and each task is timed. A parallel step
then costs the makespan of its tasks on 16 workers. That ignores memory bandwidth and the GIL.
"""

import heapq
import time
import warnings
from concurrent.futures import Future
from functools import partial
from timeit import timeit
from unittest import mock

import numpy as np

import geodense as gd
from benchmarks.harness import (
    DATA,
    format_milliseconds,
    generate_city,
    print_header,
    print_row,
    to_lon_lat,
)
from geodense._numba import parallel

WORKER_COUNT = 16
BUDGET_SECONDS = 6


class SerialPool:
    """A mock of the thread pool: the calling thread runs and times every task."""

    def __init__(self):
        self.saved_seconds = 0.0
        self._steps = []  # (task runner, timestamps) of each open parallel step

    def submit(self, run_tasks):
        if not self._steps or self._steps[-1][0] is not run_tasks:
            self._steps.append((run_tasks, [time.perf_counter()]))
        return Future()

    def record_task(self, completed, total):
        timestamps = self._steps[-1][1]
        timestamps.append(time.perf_counter())
        if completed == total:
            self._steps.pop()
            if not self._steps:  # a nested step counts as part of its task
                durations = np.diff(timestamps)
                self.saved_seconds += durations.sum() - compute_makespan(durations)


def compute_makespan(durations):
    finish_times = [0.0] * WORKER_COUNT
    for duration in durations:
        heapq.heapreplace(finish_times, finish_times[0] + duration)
    return max(finish_times)


def measure_parallel_bound(call):
    """Return the seconds that `call` would take on `WORKER_COUNT` cores, at best."""
    pool = SerialPool()
    with (
        mock.patch.object(parallel, "_pool", pool),
        parallel.progress_callback.set(pool.record_task),
        gd.threads(WORKER_COUNT),
    ):
        start = time.perf_counter()
        call()
        return time.perf_counter() - start - pool.saved_seconds


def run_on_threads(call, thread_count):
    with gd.threads(thread_count):
        call()


def measure_schedules(call):
    """Return the minimum seconds on one thread, on two and at the bound, measured in turn."""
    rounds, start = [], time.perf_counter()
    while len(rounds) < 2 or time.perf_counter() - start < BUDGET_SECONDS:
        seconds = [timeit(partial(run_on_threads, call, count), number=1) for count in (1, 2)]
        rounds.append([*seconds, measure_parallel_bound(call)])
    return np.min(rounds, axis=0)


def create_calls(count):
    lon_lat, steps, crs = to_lon_lat(generate_city(count, seed=11)), np.arange(count), {"crs": 4326}
    rng = np.random.default_rng(0)
    fixes = lon_lat[steps // 20] + rng.normal(0, 1e-4, (count, 2))
    times = np.datetime64("2026-01-01", "s") + steps % 1000 * 60
    by_time = steps.reshape(-1, 1000).T.ravel()
    tracks = gd.hurricane.read_tracks(DATA / "ibtracs-1980-2024.csv.gz")
    locations = rng.uniform([-98, 25], [-70, 43], (count // 100, 2))
    return {
        "dbscan": partial(gd.dbscan, lon_lat, "20 m", 10, **crs),
        "kde": partial(gd.kde, lon_lat, "200 m", **crs),
        "counts": partial(gd.counts, lon_lat, "200 m", **crs),
        "density_at": partial(gd.density_at, lon_lat, bandwidth="50 m", **crs),
        "k_distances": partial(gd.k_distances, lon_lat, **crs),
        "hdbscan": partial(gd.hdbscan, lon_lat, **crs),
        "detect_stays": partial(gd.detect_stays, fixes, time=times, track=steps // 1000, **crs),
        "detect_stays, rows by time": partial(
            gd.detect_stays, fixes[by_time], time=times[by_time], track=by_time // 1000, **crs
        ),
        "detect_stays, one track": partial(
            gd.detect_stays, fixes, time=times[0] + steps * 60, **crs
        ),
        "estimate_winds, 1% as many locations": partial(
            gd.hurricane.estimate_winds, tracks, locations, [10], **crs
        ),
    }


def main(quick):
    count = 10**6 if quick else 10**7
    columns = "one thread, ms", "two, ms", "speed-up", f"bound on {WORKER_COUNT}"
    print_header(f"Threads, {count:,} points", "call", *columns)
    with warnings.catch_warnings(action="ignore", category=gd.GeodenseWarning):
        for call in create_calls(10_000).values():
            call()
            measure_parallel_bound(call)  # many threads can select other kernels
        for name, call in create_calls(count).items():
            one_thread_seconds, two_thread_seconds, bound_seconds = measure_schedules(call)
            bound = one_thread_seconds / bound_seconds
            print_row(
                name,
                *map(format_milliseconds, (one_thread_seconds, two_thread_seconds)),
                f"{one_thread_seconds / two_thread_seconds:.1f}×",
                f"{bound:.1f}×",
            )
