"""`counts` against its peers, and the scaling of `counts` and `kde` with threads."""

from functools import partial

import datashader
import fast_histogram
import numpy as np
import pandas as pd

import geodense as gd
from benchmarks.bench_threads import measure_parallel_bound, run_on_threads
from benchmarks.harness import (
    format_milliseconds,
    generate_city,
    measure_interleaved,
    print_header,
    print_row,
    to_lon_lat,
)

HALF_SIDE = 20_000
LIMITS = -HALF_SIDE, HALF_SIDE


def count_with_numpy(x, y, side, weights):
    scale = side / (2 * HALF_SIDE)
    is_inside = (np.abs(x) < HALF_SIDE) & (np.abs(y) < HALF_SIDE)
    cells = ((y + HALF_SIDE) * scale).astype(int) * side + ((x + HALF_SIDE) * scale).astype(int)
    return np.bincount(np.where(is_inside, cells, side**2), weights)


def compare_peers(xy, all_weights):
    columns = "fast-histogram, ms", "datashader, ms", "bincount, ms", "ratio to the fastest"
    print_header(f"Counts of {len(xy):,} points", "cells", "weights", "ms", *columns)
    x, y = xy.T.copy()
    table = pd.DataFrame({"x": x, "y": y, "weight": all_weights})
    for side in (200, 1000):
        for weights in (None, all_weights):
            canvas = datashader.Canvas(side, side, LIMITS, LIMITS)
            reduction = datashader.count() if weights is None else datashader.sum("weight")
            options = {"bounds": np.repeat(LIMITS, 2), "weights": weights}
            calls = (
                partial(gd.counts, xy, 2 * HALF_SIDE / side, **options),
                partial(fast_histogram.histogram2d, x, y, side, [LIMITS] * 2, weights),
                partial(canvas.points, table, "x", "y", reduction),
                partial(count_with_numpy, x, y, side, weights),
            )
            for call in calls[::2]:
                call()
            seconds = measure_interleaved(*calls, budget=0.3)
            ratio = f"{min(seconds[1:]) / seconds[0]:.1f}×"
            print_row(f"{side}²", weights is not None, *map(format_milliseconds, seconds), ratio)


def compare_thread_counts(xy, all_weights):
    columns = "one thread, ms", "two, ms", "speed-up", "bound on 16"
    print_header(f"Threads, {len(xy):,} points", "call", "metric", "weights", *columns)
    inputs = {"projected": (xy, None), "haversine": (to_lon_lat(xy), 4326)}
    for function in (gd.counts, gd.kde):
        for metric, (points, crs) in inputs.items():
            for weights, distance in (None, 200), (all_weights, 200), (None, 50):
                call = partial(function, points, distance, weights=weights, crs=crs)
                one, two = measure_interleaved(
                    *(partial(run_on_threads, call, count) for count in (1, 2)), budget=0.3
                )
                bound = one / min(measure_parallel_bound(call) for _ in range(2))
                labels = f"{function.__name__}, {distance} m", metric, weights is not None
                times = map(format_milliseconds, (one, two))
                print_row(*labels, *times, f"{one / two:.1f}×", f"{bound:.1f}×")


def main(quick):
    xy = generate_city(10**6 if quick else 10**7, seed=5)
    weights = np.random.default_rng(0).random(len(xy))
    compare_peers(xy, weights)
    compare_thread_counts(xy, weights)
