"""DBSCAN against PyPI `dbscan` (parallel C++) and scikit-learn, and on worst-case layouts."""

from functools import partial

import geopandas
import numpy as np
from dbscan import DBSCAN as cpp_dbscan
from sklearn.cluster import DBSCAN as SklearnDBSCAN

import geodense as gd
from benchmarks.harness import (
    compute_geometric_mean,
    format_milliseconds,
    generate_city,
    generate_heavy_tails,
    generate_streets,
    generate_uniform,
    load_real_datasets,
    measure_interleaved,
    measure_min_time,
    measure_peak_bytes,
    print_header,
    print_row,
    to_lon_lat,
    to_meters,
)
from geodense.geometry.metrics import EARTH_RADIUS

# eps in meters and min_samples: a sparse and a dense setting.
REAL_SETTINGS = {
    "ships": [(20, 10), (100, 30)],
    "uber": [(15, 10), (50, 20)],
    "earthquakes": [(30_000, 5), (100_000, 10)],
}
# Neighbors within eps if the points were uniform, and min_samples.
SYNTHETIC_SETTINGS = {
    "uniform": (generate_uniform, [(4, 5), (60, 20)]),
    "city": (generate_city, [(0.5, 5), (10, 20)]),
    "streets": (generate_streets, [(1, 10), (20, 200)]),
    "heavy tails": (generate_heavy_tails, [(0.2, 10), (5, 200)]),
}


def compute_eps(count, neighbor_count):
    """Return the eps at which one of `count` uniform points has `neighbor_count` neighbors."""
    return 40_000 * np.sqrt(neighbor_count / (np.pi * count))


def generate_cases(sizes):
    """Yield name, lon/lat, eps and min_samples."""
    for name, lon_lat in load_real_datasets().items():
        for eps, min_samples in REAL_SETTINGS[name]:
            yield f"{name}, {eps:,} m", lon_lat, eps, min_samples
    for count in sizes:
        for name, (generate, settings) in SYNTHETIC_SETTINGS.items():
            lon_lat = to_lon_lat(generate(count, seed=count + 1))
            for neighbor_count, min_samples in settings:
                eps = compute_eps(count, neighbor_count)
                yield f"{name}, {eps:.0f} m", lon_lat, eps, min_samples


def run_cpp_haversine(lon_lat, eps, min_samples):
    lon, lat = np.radians(lon_lat).T
    cos_lat = np.cos(lat)
    xyz = np.column_stack([cos_lat * np.cos(lon), cos_lat * np.sin(lon), np.sin(lat)])
    return cpp_dbscan(xyz, 2 * np.sin(eps / EARTH_RADIUS / 2), min_samples)


def generate_call_pairs(lon_lat, eps, min_samples):
    """Yield our call and the peer's, for the projected metric and then for haversine."""
    xy = to_meters(lon_lat)
    yield partial(gd.dbscan, xy, eps, min_samples), partial(cpp_dbscan, xy, eps, min_samples)
    yield (
        partial(gd.dbscan, lon_lat, gd.Distance(eps), min_samples, metric="haversine"),
        partial(run_cpp_haversine, lon_lat, eps, min_samples),
    )


def compare_with_cpp(sizes):
    columns = "projected, ms", "peer, ms", "ratio", "haversine, ms", "peer, ms", "ratio"
    print_header("DBSCAN against PyPI dbscan", "case", "min_samples", "points", *columns)
    ratios = []
    for name, lon_lat, eps, min_samples in generate_cases(sizes):
        cells = []
        for calls in generate_call_pairs(lon_lat, eps, min_samples):
            our_time, peer_time = measure_interleaved(*calls, budget=0.6)
            cells += [
                format_milliseconds(our_time),
                format_milliseconds(peer_time),
                f"{peer_time / our_time:.1f}×",
            ]
            if len(lon_lat) >= 100_000:
                ratios.append(peer_time / our_time)
        print_row(name, min_samples, f"{len(lon_lat):,}", *cells)
    print(
        f"\nFrom 100,000 points: minimum {min(ratios):.1f}×, "
        f"geometric mean {compute_geometric_mean(ratios):.1f}×."
    )


def compare_with_sklearn():
    print_header(
        "DBSCAN against scikit-learn, haversine", "input", "ms", "scikit-learn, ms", "ratio"
    )
    for count, as_geodataframe in (1_000, True), (100_000, False):
        lon_lat = to_lon_lat(generate_city(count, seed=3))
        points = geopandas.GeoDataFrame(geometry=geopandas.points_from_xy(*lon_lat.T), crs=4326)
        our_call = partial(
            gd.dbscan, points if as_geodataframe else lon_lat, "100 m", 10, metric="haversine"
        )
        peer = SklearnDBSCAN(100 / EARTH_RADIUS, min_samples=10, metric="haversine", n_jobs=-1)
        single_job_peer = SklearnDBSCAN(100 / EARTH_RADIUS, min_samples=10, metric="haversine")
        radians = np.radians(lon_lat[:, ::-1])
        our_call()
        our_time = measure_min_time(our_call)
        peer_time = min(
            measure_min_time(partial(model.fit, radians)) for model in (peer, single_job_peer)
        )
        name = f"{count:,} city-like points, {'GeoDataFrame' if as_geodataframe else 'array'}"
        print_row(
            name,
            format_milliseconds(our_time),
            format_milliseconds(peer_time),
            f"{peer_time / our_time:,.0f}×",
        )


def generate_hard_layouts(count, eps):
    """Yield name, x/y and the arguments other than eps."""
    rng, half = np.random.default_rng(0), count // 2
    separation = eps * 1.001
    jitter = rng.normal(0, eps * 1e-5, (count, 2))
    offsets = np.repeat([[0, 0], [0.8 * separation, -0.6 * separation]], half, axis=0)
    angles = rng.uniform(0, 2 * np.pi, half)
    ring = np.concatenate([np.zeros((half, 2)), np.column_stack([np.cos(angles), np.sin(angles)])])
    parallel_lines = rng.uniform(0, 50 * eps, (count, 1)) * [0.6, 0.8] + offsets
    yield "two tight clusters", rng.permutation(offsets + jitter), {}
    yield "two parallel lines", rng.permutation(parallel_lines), {}
    yield "a tight cluster in a ring", rng.permutation(ring * separation + jitter), {}
    yield "a far outlier", np.concatenate([generate_uniform(count - 1), [[1e11, 1e11]]]), {}
    yield "min_samples 5,000, uniform", generate_uniform(count), {"min_samples": 5000}
    yield "min_samples 5,000, city", generate_city(count), {"min_samples": 5000}
    marginal = generate_uniform(count) * eps / compute_eps(count, 5000)
    yield "min_samples 5,000, all marginal", marginal, {"min_samples": 5000}

    groups = rng.integers(count // 10, size=count)
    group_points = generate_city(count // 10)[groups] + rng.normal(0, eps, (count, 2))
    yield f"{count // 10:,} groups", group_points, {"by": groups}
    week = {"time": rng.integers(7 * 86_400, size=count).astype("M8[s]"), "time_eps": "15 min"}
    yield "a week, uniform", generate_uniform(count), week
    yield "a week, city", generate_city(count), week
    yield "a week at one mooring", rng.normal(0, eps / 20, (count, 2)), week


def measure_hard_layouts(count):
    print_header(
        f"Hard layouts, groups and time: {count:,} points",
        *("case", "projected, ms", "against uniform", "haversine, ms", "against uniform"),
        "bytes a point",
    )
    eps, uniform_times = compute_eps(count, 10), {}
    for name, xy, options in [
        ("uniform", generate_uniform(count), {}),
        *generate_hard_layouts(count, eps),
    ]:
        cells, peak = [], 0
        # On the equator, the layouts keep their shape.
        for metric, points in ("projected", xy), ("haversine", to_lon_lat(xy, 0, 0).clip(-89, 89)):
            distance = eps if metric == "projected" else gd.Distance(eps)
            settings = {"min_samples": 10, "metric": metric, **options}
            call = partial(gd.dbscan, points, distance, **settings)
            peak = max(peak, measure_peak_bytes(call))
            seconds = measure_min_time(call)
            cells += [
                format_milliseconds(seconds),
                f"{seconds / uniform_times.setdefault(metric, seconds):.1f}×",
            ]
        print_row(name, *cells, f"{peak / count:.0f}")


def main(quick):
    gd.dbscan(to_lon_lat(generate_city(1000)), "1 km", metric="haversine")
    measure_hard_layouts(10**5 if quick else 10**6)
    compare_with_sklearn()
    compare_with_cpp([10**4, 10**5] if quick else [10**4, 10**5, 10**6, 10**7])
