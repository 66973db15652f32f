"""The growth of clustering time on degenerate layouts: 4× the points should cost under 6×."""

import warnings
from functools import partial

import numpy as np

import geodense as gd
from benchmarks.harness import (
    format_milliseconds,
    measure_interleaved,
    print_header,
    print_row,
    to_lon_lat,
)


def to_cartesian(radii, angles):
    return np.column_stack([radii * np.cos(angles), radii * np.sin(angles)])


def generate_ring(count, radius=1000.0):
    return to_cartesian(radius, np.arange(count) * (2 * np.pi / count))


def generate_line(count, angle=0.0):
    return to_cartesian(np.arange(count, dtype=float), angle)


def generate_ring_around_core(count, core_sigma=1e-3):
    core = np.random.default_rng(0).normal(0, core_sigma, (count // 2, 2))
    return np.vstack([generate_ring(count // 2), core])


def generate_concentric_rings(count, inner_radius=500.0):
    return np.vstack([generate_ring(count // 2), generate_ring(count // 2, inner_radius)])


def generate_parallel_lines(count):
    line = generate_line(count // 2, np.pi / 4) * (4000 / count)
    return np.vstack([line, line + np.array([500, -500])])


def generate_many_scales(count):
    """Return points whose distances from the origin are log-uniform over 11 orders of magnitude."""
    rng = np.random.default_rng(0)
    return to_cartesian(10 ** rng.uniform(-5, 6, count), rng.uniform(0, 2 * np.pi, count))


def generate_logarithmic_spiral(count):
    return to_cartesian(np.logspace(-5, 6, count), np.linspace(0, 200, count))


def generate_geometric_line(count):
    return to_cartesian(np.geomspace(1, 1000, count), 0.0)


def generate_lattice(count):
    return np.column_stack(np.divmod(np.arange(count), int(count**0.5))).astype(float)


SEPARATED_LAYOUTS = {
    "ring around a core": generate_ring_around_core,
    "ring around a wide core": partial(generate_ring_around_core, core_sigma=1.0),
    "ring around a small ring": partial(generate_concentric_rings, inner_radius=1.0),
    "concentric rings": generate_concentric_rings,
    "parallel diagonal lines": generate_parallel_lines,
}
MULTISCALE_LAYOUTS = {
    "radii over 11 orders of magnitude": generate_many_scales,
    "logarithmic spiral": generate_logarithmic_spiral,
}
EVEN_LAYOUTS = {
    "line": generate_line,
    "diagonal line": partial(generate_line, angle=0.6),
    "ring": generate_ring,
    "lattice": generate_lattice,
}


def prepare_dbcv(xy, metric):
    """Return a call that scores the two halves of `xy` as clusters."""
    days = np.datetime64("2026-01-01") + 9 * (np.arange(len(xy)) >= len(xy) // 2)
    return partial(gd.dbcv, gd.dbscan(xy, 1e7, time=days, time_eps="1 d", metric=metric))


def prepare_k_distances(xy, metric):
    """Return a call that finds the k-distances, with a weight of 0 on the second half of `xy`."""
    weights = (np.arange(len(xy)) < len(xy) // 2).astype(float)
    return lambda: gd.k_distances(xy, 5, weights=weights, metric=metric).by_row


def prepare_density_at(xy, metric, bandwidth):
    """Return a call that evaluates the density of the first half of `xy` at the second half."""
    return partial(gd.density_at, *np.split(xy, 2), bandwidth, metric=metric)


#: For each call: a function that binds it to points and a metric, its layouts and the lower size.
CASES = {
    "hdbscan": (partial(partial, gd.hdbscan), SEPARATED_LAYOUTS | MULTISCALE_LAYOUTS, 50_000),
    "dbcv": (prepare_dbcv, SEPARATED_LAYOUTS | MULTISCALE_LAYOUTS, 50_000),
    "k_distances, zero weights": (
        prepare_k_distances,
        {
            "parallel diagonal lines": generate_parallel_lines,
            "ring around a core": generate_ring_around_core,
        },
        50_000,
    ),
    "density_at, about 20σ from the sources": (
        partial(prepare_density_at, bandwidth=40),
        {
            "ring around a core": generate_ring_around_core,
            "concentric rings": partial(generate_concentric_rings, inner_radius=200.0),
            "parallel diagonal lines": generate_parallel_lines,
        },
        40_000,
    ),
    "sweep": (partial(partial, gd.sweep), MULTISCALE_LAYOUTS, 10_000),
    "denclue": (
        partial(partial, gd.denclue),
        EVEN_LAYOUTS | {"geometric line": generate_geometric_line},
        25_000,
    ),
}


def measure_growth(prepare_call, generate_layout, count, metric):
    """Return the seconds for `count` points and for four times as many."""
    convert = to_lon_lat if metric == "haversine" else np.asarray
    calls = [
        prepare_call(convert(generate_layout(size)), metric=metric)
        for size in (1000, count, 4 * count)
    ]
    calls[0]()
    return measure_interleaved(*calls[1:], budget=0.5)


def main(quick):
    columns = "points", "ms", "4× the points, ms", "ratio"
    print_header("Growth of clustering time", "call", "layout", "metric", *columns)
    warnings.simplefilter("ignore", gd.GeodenseWarning)
    for name, (prepare_call, layouts, min_count) in CASES.items():
        for layout, generate_layout in layouts.items():
            for metric in ("projected", "haversine"):
                for count in (min_count,) if quick else (min_count, 4 * min_count):
                    small, large = measure_growth(prepare_call, generate_layout, count, metric)
                    times = map(format_milliseconds, (small, large))
                    print_row(name, layout, metric, f"{count:,}", *times, f"{large / small:.1f}×")
