"""OPTICS against R's dbscan package and scikit-learn, and clustering by many small groups."""

import shutil
import subprocess
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
from sklearn.cluster import OPTICS

import geodense as gd
from benchmarks.harness import (
    format_milliseconds,
    generate_city,
    generate_uniform,
    load_real_datasets,
    measure_interleaved,
    measure_min_time,
    print_header,
    print_row,
    to_lon_lat,
    to_meters,
)

#: Prints the minimum seconds of `optics` alone, without reading or cluster extraction.
R_SCRIPT = """
arguments <- commandArgs(TRUE)
xy <- matrix(readBin(arguments[1], "double", 2e5), ncol = 2, byrow = TRUE)
run <- function() dbscan::optics(xy, as.numeric(arguments[2]), as.integer(arguments[3]))
invisible(dbscan::optics(xy[1:100, ], 1, 5))
cat(min(replicate(2, system.time(run())[["elapsed"]])))
"""


def print_comparison(*cells, our_time, peer_time):
    times = map(format_milliseconds, (our_time, peer_time))
    print_row(*cells, *times, f"{peer_time / our_time:,.1f}")


def compare_with_r():
    probe = ["Rscript", "-e", "library(dbscan)"]
    if not shutil.which("Rscript") or subprocess.run(probe, capture_output=True).returncode:
        print("\nSkipping R: it needs Rscript and the dbscan package.")
        return
    columns = "input", "max_eps", "min_samples", "geodense ms", "R ms", "ratio"
    print_header("OPTICS, 100,000 points, against R dbscan", *columns)
    cases = [
        ("uniform", generate_uniform(100_000), 100, 5),
        ("uniform", generate_uniform(100_000), 250, 10),
        ("uniform", generate_uniform(100_000), 600, 10),
        ("city", generate_city(100_000), 30, 5),
        ("city", generate_city(100_000), 100, 10),
        ("ships", to_meters(load_real_datasets()["ships"][:100_000]), 20, 10),
    ]
    with tempfile.TemporaryDirectory() as directory:
        path, script_path = Path(directory, "xy.bin"), Path(directory, "optics.R")
        script_path.write_text(R_SCRIPT)
        for name, xy, eps, min_samples in cases:
            xy.tofile(path)
            command = ["Rscript", script_path, path, str(eps), str(min_samples)]
            peer_time = float(subprocess.check_output(command))
            our_time = measure_min_time(partial(gd.optics, xy, min_samples, max_eps=eps))
            print_comparison(name, eps, min_samples, our_time=our_time, peer_time=peer_time)


def compare_with_scikit_learn():
    columns = "geodense ms", "scikit-learn ms", "ratio"
    print_header("OPTICS, 10,000 points, no max_eps", "input", *columns)
    xy, start = generate_city(10_000), time.perf_counter()
    labels = OPTICS().fit(xy).labels_
    peer_time = time.perf_counter() - start
    np.testing.assert_array_equal(gd.optics(xy).labels, labels)
    print_comparison("city", our_time=measure_min_time(partial(gd.optics, xy)), peer_time=peer_time)


def compare_with_hdbscan(count):
    columns = "input", "optics ms", "hdbscan ms", "optics / hdbscan"
    print_header(f"OPTICS, {count:,} points, no max_eps", *columns)
    for name, xy, crs in [
        ("uniform", generate_uniform(count), None),
        ("city, haversine", to_lon_lat(generate_city(count)), 4326),
        ("1,000 locations", np.resize(generate_city(1000), (count, 2)), None),
    ]:
        calls = (partial(method, xy, crs=crs) for method in (gd.optics, gd.hdbscan))
        times = measure_interleaved(*calls)
        print_row(name, *map(format_milliseconds, times), f"{times[0] / times[1]:.1f}")


def time_groups(count):
    columns = "groups", "hdbscan ms", "optics ms", "denclue ms"
    print_header(f"by, {count:,} points of a city, haversine", *columns)
    xy = to_lon_lat(generate_city(count))
    methods = partial(gd.hdbscan, xy, 5), partial(gd.optics, xy), partial(gd.denclue, xy, "100 m")
    for group_count in (1, 100, count // 20):
        options = {"by": np.arange(count) % group_count, "crs": 4326}
        times = [measure_min_time(partial(method, **options)) for method in methods]
        print_row(f"{group_count:,}", *map(format_milliseconds, times))


def main(quick):
    for method in (gd.optics, gd.hdbscan, gd.denclue):
        method(to_lon_lat(generate_city(1000)), by=np.arange(1000) % 2, crs=4326)
    compare_with_r()
    compare_with_scikit_learn()
    compare_with_hdbscan(100_000 if quick else 1_000_000)
    time_groups(200_000)
