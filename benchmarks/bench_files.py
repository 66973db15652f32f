"""File to file, against the script that a skilled user would write, and the steps in between.

`python -m benchmarks.bench_files city` (or `uniform`) times only that row of the command's table.
"""

import argparse
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import geopandas
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

import geodense as gd
from benchmarks import geopandas_script
from benchmarks.geopandas_script import (
    BANDWIDTH,
    EPS,
    MIN_SAMPLES,
    RESOLUTION,
    cluster_with_peer,
    estimate_density_with_peer,
    read_with_peer,
)
from benchmarks.harness import (
    format_milliseconds,
    generate_city,
    generate_uniform,
    measure_interleaved,
    measure_min_time,
    print_header,
    print_row,
    to_lon_lat,
)
from geodense.io import read_layer, resolve_layer, write
from geodense.io.tabular.times import parse_times

LAYOUTS = {"city": generate_city, "uniform": generate_uniform}


def make_inputs(xy, directory):
    """Write GPS fixes with a number, a name, a time and a speed, as GeoParquet and as CSV."""
    rng, count = np.random.default_rng(1), len(xy)
    lon, lat = to_lon_lat(xy).round(6).T
    table = pd.DataFrame(
        {
            "trip": np.arange(count),
            "vehicle": np.char.add("cab ", rng.integers(0, 500, count).astype(str)),
            "time": np.datetime64("2024-01-01T00:00:00") + rng.integers(0, 30_000_000, count),
            "speed": rng.gamma(2, 4, count).round(1),
        }
    )
    frame = geopandas.GeoDataFrame(table, geometry=geopandas.points_from_xy(lon, lat), crs=4326)
    frame.to_parquet(directory / "in.parquet")
    csv_table = pa.Table.from_pandas(table.assign(lon=lon, lat=lat))
    pyarrow.csv.write_csv(
        csv_table, directory / "in.csv", pyarrow.csv.WriteOptions(quoting_style="none")
    )
    return frame


def cluster_with_geodense(source, target):
    result = gd.dbscan(source, f"{EPS} m", MIN_SAMPLES)
    if target.suffix == ".parquet":
        result.to_file(target)
    else:  # the same one layer as the peer's, without the hulls
        write(result._create_points_layer(), target, layer="points")


def estimate_density_with_geodense(source, target):
    gd.kde(source, f"{BANDWIDTH} m", resolution=f"{RESOLUTION} m").to_file(target)


JOBS = [
    ("cluster", ".parquet", cluster_with_geodense, cluster_with_peer),
    ("density", ".tif", estimate_density_with_geodense, estimate_density_with_peer),
    ("cluster", ".gpkg", cluster_with_geodense, cluster_with_peer),
]


def run_job(job, source, target):
    target.unlink(missing_ok=True)
    job(source, target)


def run_command(source, target):
    options = ["--eps", f"{EPS}m", "--min-samples", str(MIN_SAMPLES), "-o", target]
    command = [sys.executable, "-m", "geodense", "cluster", source, *options]
    subprocess.run(command, check=True, capture_output=True)


def run_script(source, target):
    subprocess.run([sys.executable, geopandas_script.__file__, source, target], check=True)


def print_comparison(name, jobs, source, target, budget=1.0):
    calls = [partial(run_job, job, source, target) for job in jobs]
    seconds, peer_seconds = measure_interleaved(*calls, budget=budget)
    times = map(format_milliseconds, (seconds, peer_seconds))
    print_row(name, *times, f"{peer_seconds / seconds:.1f}×")


def compare_commands(count, directory, layouts=tuple(LAYOUTS), seed=0):
    title = f"The command, GeoParquet to GeoParquet, with start-up, {count:,} points"
    print_header(title, "Points", "geodense (ms)", "Script (ms)", "Ratio")
    paths = directory / "in.parquet", directory / "out.parquet"
    for name in layouts:
        make_inputs(LAYOUTS[name](count, seed), directory)
        print_comparison(name, (run_command, run_script), *paths, budget=count * 1e-5)


def compare_jobs(count, directory):
    print_header(f"File to file, {count:,} points", "Job", "geodense (ms)", "Script (ms)", "Ratio")
    for name, suffix, *jobs in JOBS:
        for source in (directory / "in.parquet", directory / "in.csv"):
            target = directory / f"out{suffix}"
            print_comparison(f"{name}, {source.suffix} to {suffix}", jobs, source, target)


def compare_steps(frame, directory):
    print_header(f"Steps, {len(frame):,} rows", "Step", "geodense (ms)", "geopandas or pandas (ms)")
    small_frame, output_path, text = (
        frame[:1000],
        directory / "out.parquet",
        frame["time"].astype(str),
    )
    cases = {
        f"read {source.suffix}": (
            lambda source=source: read_layer(source).get_coordinates(),
            partial(read_with_peer, source),
        )
        for source in (directory / "in.parquet", directory / "in.csv")
    }
    cases |= {
        "coordinates of a GeoDataFrame": (
            resolve_layer(frame).get_coordinates,
            frame.get_coordinates,
        ),
        "the same, 1,000 rows × 100": (
            lambda: [resolve_layer(small_frame).get_coordinates() for _ in range(100)],
            lambda: [small_frame.get_coordinates() for _ in range(100)],
        ),
        "GeoDataFrame to .parquet": (
            partial(write, frame, output_path),
            partial(frame.to_parquet, output_path),
        ),
        "ISO times": (partial(parse_times, text, "time"), partial(pd.to_datetime, text)),
    }
    for name, calls in cases.items():
        print_row(name, *(format_milliseconds(measure_min_time(call)) for call in calls))


def warm_up(directory):
    make_inputs(generate_city(20_000), directory)
    for _, suffix, *implementations in JOBS:
        for job in implementations:
            job(directory / "in.csv", directory / f"out{suffix}")


def main(quick=False):
    count = 100_000 if quick else 1_000_000
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        warm_up(directory)
        compare_commands(count, directory)
        frame = make_inputs(generate_city(count, seed=7), directory)
        compare_jobs(count, directory)
        compare_steps(frame, directory)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("layout", choices=LAYOUTS)
    with tempfile.TemporaryDirectory() as directory_name:
        compare_commands(1_000_000, Path(directory_name), [parser.parse_args().layout])
