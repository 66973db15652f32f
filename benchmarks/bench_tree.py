"""k-distances against SciPy's k-d tree, HDBSCAN against fast_hdbscan, and the sweep."""

import time
from functools import partial

import numpy as np
from fast_hdbscan import fast_hdbscan
from scipy.spatial import cKDTree
from sklearn.metrics import adjusted_rand_score

import geodense as gd
from benchmarks.harness import (
    format_milliseconds,
    generate_city,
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

MIN_CLUSTER_SIZE = 15


def generate_cases(quick):
    """Yield name, coordinates and metric."""
    for name, lon_lat in load_real_datasets().items():
        yield name, lon_lat, "haversine"
    for count in (100_000,) if quick else (100_000, 1_000_000):
        yield "uniform", generate_uniform(count), "projected"
        yield "city", generate_city(count), "projected"
        yield "city", to_lon_lat(generate_city(count)), "haversine"


def compute_scipy_k_distances(xy, min_samples, metric):
    """Use the fastest options for the tree, on unit vectors for the sphere."""
    if metric == "haversine":
        lon, lat = np.radians(xy).T
        cos = np.cos(lat)
        xy = np.column_stack([cos * np.cos(lon), cos * np.sin(lon), np.sin(lat)])
    tree = cKDTree(xy, balanced_tree=False)
    distances = np.sort(tree.query(xy, [min_samples], workers=-1)[0][:, 0])
    return 2 * EARTH_RADIUS * np.arcsin(distances / 2) if metric == "haversine" else distances


def time_fast_hdbscan(xy, metric):
    """Return seconds and labels, on planar meters. Its `min_samples` excludes the point itself."""
    xy = to_meters(xy) if metric == "haversine" else xy
    options = {"min_cluster_size": MIN_CLUSTER_SIZE, "min_samples": MIN_CLUSTER_SIZE - 1}
    start = time.perf_counter()
    labels = fast_hdbscan(xy, **options)[0]
    return time.perf_counter() - start, labels


def compare_k_distances(inputs):
    columns = "min_samples", "geodense ms", "cKDTree ms", "ratio"
    print_header("k_distances", "input", "points", "metric", *columns)
    gd.k_distances(generate_city(1000))
    for name, xy, metric in inputs:
        for count in (5, 30):
            our_time = measure_min_time(partial(gd.k_distances, xy, count, metric=metric))
            peer_time = measure_min_time(partial(compute_scipy_k_distances, xy, count, metric))
            print_row(
                name,
                f"{len(xy):,}",
                metric,
                count,
                format_milliseconds(our_time),
                format_milliseconds(peer_time),
                f"{peer_time / our_time:.1f}",
            )


def compare_hdbscan(inputs):
    columns = "geodense ms", "fast_hdbscan ms", "ratio", "adjusted Rand index"
    print_header(
        f"hdbscan, min_cluster_size {MIN_CLUSTER_SIZE}", "input", "points", "metric", *columns
    )
    gd.hdbscan(generate_city(1000))
    time_fast_hdbscan(generate_city(1000), "projected")
    for name, xy, metric in inputs:
        if len(xy) < 100_000:
            continue
        our_call = partial(gd.hdbscan, xy, metric=metric)
        our_time, (peer_time, labels) = measure_min_time(our_call), time_fast_hdbscan(xy, metric)
        agreement = f"{adjusted_rand_score(our_call().labels, labels):.3f}"
        print_row(
            name,
            f"{len(xy):,}",
            metric,
            format_milliseconds(our_time),
            format_milliseconds(peer_time),
            f"{peer_time / our_time:.1f}",
            agreement,
        )


def time_sweeps(inputs):
    columns = "dbcv ms", "sweep ms", "dbscan calls at the best setting"
    print_header("dbcv and the default sweep", "input", "points", "metric", *columns)
    gd.sweep(to_lon_lat(generate_city(210_000)), 50, 5, crs=4326)
    for name, xy, metric in inputs:
        score = measure_min_time(partial(gd.dbcv, gd.hdbscan(xy, metric=metric)))
        best = gd.sweep(xy, metric=metric).best
        sweep, single = measure_interleaved(
            partial(gd.sweep, xy, metric=metric),
            partial(gd.dbscan, xy, best["eps"], best["min_samples"], metric=metric),
        )
        times = map(format_milliseconds, (score, sweep))
        print_row(name, f"{len(xy):,}", metric, *times, f"{sweep / single:.0f}")


def measure_growth(quick):
    columns = "k_distances ms", "bytes a point", "hdbscan ms", "bytes a point"
    print_header("Size and repeated coordinates, city", "points", "locations", *columns)
    large = 300_000 if quick else 1_000_000
    for count, distinct in [(large // 10,) * 2, (large, large), (large, large // 10), (large, 2)]:
        xy, cells = np.resize(generate_city(distinct), (count, 2)), []
        for call in (partial(gd.k_distances, xy), partial(gd.hdbscan, xy)):
            cells += [
                format_milliseconds(measure_min_time(call)),
                measure_peak_bytes(call) // count,
            ]
        print_row(f"{count:,}", f"{distinct:,}", *cells)


def main(quick):
    inputs = list(generate_cases(quick))
    compare_k_distances(inputs)
    compare_hdbscan(inputs)
    time_sweeps(inputs)
    measure_growth(quick)
