"""`find_hot_spots` against as many plain `kde` calls as it has simulations."""

from functools import partial
from timeit import timeit

import shapely

import geodense as gd
from benchmarks import harness

_HALF_SIDE = 20_000
_RESOLUTION = 2 * _HALF_SIDE / 1024
_BOUNDS = -_HALF_SIDE, -_HALF_SIDE, _HALF_SIDE, _HALF_SIDE


def main(quick=False):
    simulations = 99 if quick else 999
    harness.print_header(
        f"find_hot_spots, {simulations} simulations, against kde on 1024² pixels",
        *("points", "σ", "null", "ms", f"{simulations} × kde, ms", "ratio"),
    )
    window = shapely.box(*_BOUNDS)
    for count in 10_000, 100_000, 1_000_000:
        xy, controls = (
            harness.generate_city(count, seed).clip(-_HALF_SIDE, _HALF_SIDE) for seed in (0, 1)
        )
        for sigma, null in (200, "uniform"), (1000, "uniform"), (1000, "controls"):
            kde = partial(gd.kde, xy, sigma, bounds=_BOUNDS, resolution=_RESOLUTION)
            kde()
            kde_seconds = simulations * harness.measure_min_time(kde, budget=0.1)
            options = {"controls": controls} if null == "controls" else {}
            find = partial(gd.find_hot_spots, xy, sigma, within=window, **options)
            find(simulations=1, alpha=0.5)
            seconds = timeit(partial(find, simulations=simulations), number=1)
            times = map(harness.format_milliseconds, (seconds, kde_seconds))
            harness.print_row(f"{count:,}", sigma, null, *times, f"{seconds / kde_seconds:.2f}")
