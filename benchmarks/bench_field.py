"""The default bandwidth, `density_at` and DENCLUE, against scikit-learn and our DBSCAN."""

import time
from functools import partial

import numpy as np
from sklearn.cluster import MeanShift
from sklearn.neighbors import KernelDensity

import geodense as gd
from benchmarks import harness
from benchmarks.harness import format_milliseconds, measure_min_time, print_header, print_row
from geodense.density.bandwidth import resolve_bandwidth
from geodense.geometry.metrics import EARTH_RADIUS
from geodense.inputs.points import resolve_points


def main(quick):
    datasets = harness.load_real_datasets()
    measure_bandwidth_selection(datasets, quick)
    compare_density_at(datasets, quick)
    compare_with_mean_shift(datasets, quick)
    compare_with_dbscan(datasets, quick)


def measure_bandwidth_selection(datasets, quick):
    print_header("Choosing the bandwidth", "points", "count", "auto", "Scott's rule", "ms")
    city = harness.to_lon_lat(harness.generate_city(10**5 if quick else 10**6))
    for name, lon_lat in {**datasets, "city": city}.items():
        select_bandwidth = partial(resolve_bandwidth, resolve_points(lon_lat, crs=4326))
        bandwidths = select_bandwidth("auto"), select_bandwidth("scott")
        print_row(
            name,
            f"{len(lon_lat):,}",
            *bandwidths,
            format_milliseconds(measure_min_time(partial(select_bandwidth, "auto"))),
        )


def compare_density_at(datasets, quick):
    count, sample_size = (10_000, 100) if quick else (100_000, 500)
    print_header(
        f"density_at, {count:,} × {count:,} (peer scaled up from {sample_size} targets)",
        *("points", "metric", "σ, m", "ms", "KernelDensity, ms", "ratio", "maximum difference"),
    )
    city, ships = harness.generate_city(2 * count), _shuffle_rows(datasets["ships"])
    cases = [
        ("uniform", harness.generate_uniform(2 * count), "projected", 100),
        ("city", city, "projected", 50),
        ("city", city, "projected", 500),
        ("city", harness.to_lon_lat(city), "haversine", 200),
        ("ships", ships, "haversine", 100),
        ("world", np.clip(city / 250, -90, 90), "haversine", 100_000),
        ("world", np.clip(city / 250, -90, 90), "haversine", 500_000),
    ]
    for name, xy, metric, sigma in cases:
        points, targets = xy[:count], xy[-count:]
        our_call = partial(gd.density_at, points, targets, sigma, scale="influence", metric=metric)
        values = our_call()[:sample_size]
        seconds = measure_min_time(our_call)
        if metric == "haversine":
            points, targets = np.radians(points[:, ::-1]), np.radians(targets[:, ::-1])
            peer = KernelDensity(bandwidth=sigma / EARTH_RADIUS, metric=metric, rtol=1e-5)
        else:
            peer = KernelDensity(bandwidth=sigma, rtol=1e-5)
        _, fit_seconds = _time_call(peer.fit, points)
        logs, score_seconds = _time_call(peer.score_samples, targets[:sample_size])
        peer_seconds = fit_seconds + score_seconds * count / sample_size
        expected = np.exp(logs) * count * 2 * np.pi * peer.bandwidth**2
        difference = f"{np.abs(values - expected).max() / expected.max():.0e}"
        times = (
            format_milliseconds(seconds),
            format_milliseconds(peer_seconds),
            f"{peer_seconds / seconds:,.0f}×",
        )
        print_row(name, metric, f"{sigma:,}", *times, difference)


def compare_with_mean_shift(datasets, quick):
    count, seeds = (2000, 50) if quick else (20_000, 300)
    print_header(
        f"denclue, {count:,} points (MeanShift, radius 2σ, scaled up from {seeds} seeds)",
        *("points", "σ, m", "ms", "MeanShift, ms", "ratio", "with bin_seeding, ms", "ratio"),
    )
    ships = harness.to_meters(_shuffle_rows(datasets["ships"])[:count])
    for name, xy, sigma in [("city", harness.generate_city(count), 300), ("ships", ships, 200)]:
        our_call = partial(gd.denclue, xy, sigma)
        our_call()
        seconds = measure_min_time(our_call)
        seeded_seconds = (
            _time_call(MeanShift(bandwidth=2 * sigma, seeds=xy[:seeds]).fit, xy)[1] * count / seeds
        )
        binned_seconds = _time_call(MeanShift(bandwidth=2 * sigma, bin_seeding=True).fit, xy)[1]
        peers = [
            cell
            for t in (seeded_seconds, binned_seconds)
            for cell in (format_milliseconds(t), f"{t / seconds:,.0f}×")
        ]
        print_row(name, sigma, format_milliseconds(seconds), *peers)


def compare_with_dbscan(datasets, quick):
    count = 10**5 if quick else 10**6
    print_header(
        "denclue beside dbscan (eps 100 m, min_samples 10)",
        *("points", "count", "metric", "σ", "attractors", "ms", "dbscan, ms", "times as long"),
    )
    city, uniform = harness.generate_city(count), harness.generate_uniform(count)
    cases = [
        ("city", city, "projected", "auto"),
        ("city", city, "projected", 50),
        ("city", harness.to_lon_lat(city), "haversine", 100),
        ("city, rounded to 200 m", np.round(city / 200) * 200, "projected", 100),
        ("uniform", uniform, "projected", "auto"),
        ("uniform", uniform, "projected", 50),
        ("uniform", uniform, "projected", 20),
        *[
            (name, datasets[name], "haversine", "auto")
            for name in ("ships", "uber")
            if name in datasets
        ],
    ]
    for name, xy, metric, sigma in cases:
        our_call = partial(gd.denclue, xy, sigma, metric=metric)
        dbscan = partial(gd.dbscan, xy, 100, 10, metric=metric)
        result, _ = our_call(), dbscan()
        seconds, dbscan_seconds = measure_min_time(our_call), measure_min_time(dbscan)
        result_cells = f"{result.parameters['bandwidth']:.0f} m", f"{result.attractor.max() + 1:,}"
        print_row(
            name,
            f"{len(xy):,}",
            metric,
            *result_cells,
            format_milliseconds(seconds),
            format_milliseconds(dbscan_seconds),
            f"{seconds / dbscan_seconds:.1f}",
        )


def _shuffle_rows(xy):
    return np.random.default_rng(0).permutation(xy)


def _time_call(function, argument):
    start = time.perf_counter()
    return function(argument), time.perf_counter() - start
