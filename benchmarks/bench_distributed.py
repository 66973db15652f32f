"""The commands on Dask: compared with in-memory runs, and on data larger than worker memory.

The full run needs 20 GB in the temporary directory.
"""

import functools
import json
import os
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.harness import generate_city, print_header, print_row, to_lon_lat
from geodense.distributed import connect

ROWS_PER_FILE = 1_000_000
CLUSTER_COMMAND = "cluster --eps 100m --min-samples 30 --overwrite"
DENSITY_COMMAND = "density --bandwidth 2km --resolution 1km --overwrite"
STAYS_COMMAND = "stays --time time --track vehicle --overwrite"


@functools.cache
def generate_ports():
    """Return x, y in meters of `ROWS_PER_FILE` points in 100 ports, in random order."""
    rng = np.random.default_rng(0)
    centers = rng.uniform(-500_000, 500_000, (100, 2))
    xy = [center + generate_city(ROWS_PER_FILE // 100, seed) for seed, center in enumerate(centers)]
    return rng.permutation(np.concatenate(xy))


def generate_fixes(seed, dense_width=None):
    """Return lon, lat for one file. Half lie in a square of `dense_width` meters, if set."""
    rng = np.random.default_rng(seed)
    xy = generate_ports() + rng.normal(0, 50, (ROWS_PER_FILE, 2))
    if dense_width is not None:
        xy[::2] = generate_ports()[0] + rng.uniform(0, dense_width, (ROWS_PER_FILE // 2, 2))
    return to_lon_lat(xy)


def write_dataset(directory, million_points, dense_width=None):
    directory.mkdir()
    for file_index in range(million_points):
        lon, lat = generate_fixes(file_index, dense_width).T
        table = pa.table(
            {"vessel": np.arange(len(lon), dtype=np.int32) % 900, "lon": lon, "lat": lat}
        )
        pq.write_table(table, directory / f"{file_index:03}.parquet", use_dictionary=["vessel"])
    return directory


def write_tracks(directory, million_fixes):
    """Write consecutive periods of 901 tracks, of which the first has a tenth of all fixes.

    A track stays for 175 fixes at one of its depots, and then moves for 75 fixes to the next.
    """
    directory.mkdir()
    rng = np.random.default_rng(0)
    sizes = np.append(ROWS_PER_FILE // 10, np.full(900, ROWS_PER_FILE // 1000))
    ranks = np.concatenate([np.arange(size) for size in sizes])
    order = np.argsort(ranks / np.repeat(sizes, sizes), kind="stable")  # interleave the tracks
    vehicles, ranks = np.repeat(np.arange(901, dtype=np.int32), sizes)[order], ranks[order]
    depots, noise = rng.uniform(-20_000, 20_000, (2000, 2)), rng.normal(0, 8, (ROWS_PER_FILE, 2))
    for file_index in range(million_fixes):
        fix_numbers = ranks + file_index * sizes[vehicles]
        cycles, phases = np.divmod(fix_numbers, 250)
        origins, destinations = (
            depots.take((vehicles * 7 + (cycles + step) % 31) % 2000, axis=0) for step in (0, 1)
        )
        progress = np.maximum(phases - 174, 0)[:, None] / 76
        lon, lat = to_lon_lat(origins + (destinations - origins) * progress + noise).T
        times = np.datetime64("2020-01-01", "us") + fix_numbers * np.timedelta64(10, "s")
        table = pa.table({"vehicle": vehicles, "time": times, "lon": lon, "lat": lat})
        pq.write_table(table, directory / f"{file_index:03}.parquet", use_dictionary=["vehicle"])
    return directory


def time_command(command, source, output, scheduler=None):
    """Return the wall time of `command` in seconds, including start-up, and its summary."""
    arguments = [*command.split(), source, "-o", output, "--json"]
    arguments += ["--scheduler", scheduler] if scheduler else []
    program = [sys.executable, "-c", "from geodense.cli import main; main()"]
    start_time = time.perf_counter()
    process = subprocess.run([*program, *arguments], stdout=subprocess.PIPE, check=True)
    return time.perf_counter() - start_time, json.loads(process.stdout)


@contextmanager
def monitor_peak_memory(client):
    """Yield a dict that tracks the peak RSS in MB of any worker, and of the command's process."""
    worker_pids = set(client.run(os.getpid).values())
    initial_pids = {child.pid for child in psutil.Process().children()}
    peak_megabytes, stop_event = {"worker": 0, "client": 0}, threading.Event()

    def poll_memory():
        while not stop_event.wait(0.1):
            for child in psutil.Process().children():
                if child.pid in worker_pids or child.pid not in initial_pids:
                    role = "worker" if child.pid in worker_pids else "client"
                    memory_info = child.as_dict(["memory_info"])["memory_info"]
                    megabytes = memory_info.rss // 10**6 if memory_info else 0
                    peak_megabytes[role] = max(peak_megabytes[role], megabytes)

    thread = threading.Thread(target=poll_memory)
    thread.start()
    try:
        yield peak_megabytes
    finally:
        stop_event.set()
        thread.join()
    assert set(client.run(os.getpid).values()) == worker_pids, "a worker was restarted"


def compare_with_in_memory(source, million_points, output_directory):
    title = f"Complete commands on {million_points} million points (s)"
    print_header(title, "", "in memory", "--scheduler local", "×")
    for command, memory_output, dask_output in [
        (CLUSTER_COMMAND, "all.parquet", "out"),
        (DENSITY_COMMAND, "a.tif", "b.tif"),
    ]:
        memory_seconds, expected = time_command(command, source, output_directory / memory_output)
        dask_seconds, actual = time_command(
            command, source, output_directory / dask_output, "local"
        )
        assert all(actual.get(key) == expected.get(key) for key in ("clusters", "core", "shape"))
        values = memory_seconds, dask_seconds, dask_seconds / memory_seconds
        print_row(command.split()[0], *(f"{value:.1f}" for value in values))
    labels = (
        pq.read_table(output_directory / name, columns=["cluster"])["cluster"]
        for name in ("all.parquet", "out")
    )
    assert np.array_equal(*labels)


def measure_scaling(cases, output_directory):
    columns = "command", "input", "million points", "s", "ns a point", "worker MB", "client MB"
    print_header("Two running workers of 1 GB each", *columns)
    with connect("local", n_workers=2, memory_limit="1GB") as client:
        address = client.scheduler.address
        time_command(CLUSTER_COMMAND, cases[0][2], output_directory / "out", address)  # warm-up
        for name, million_points, source in cases:
            commands = [(CLUSTER_COMMAND, "out")]
            if name == "ports":
                commands.append((DENSITY_COMMAND, "b.tif"))
            for command, output in commands:
                with monitor_peak_memory(client) as peak_megabytes:
                    seconds, _ = time_command(command, source, output_directory / output, address)
                times = f"{seconds:.1f}", f"{seconds / million_points * 1000:.0f}"
                print_row(
                    command.split()[0], name, million_points, *times, *peak_megabytes.values()
                )


def measure_stays(small, large):
    columns = "million fixes", "stays", "s", "ns a fix", "worker MB", "client MB"
    print_header("`stays` on two running workers of 1 GB each", *columns)
    with (
        tempfile.TemporaryDirectory() as directory_name,
        connect("local", n_workers=2, memory_limit="1GB") as client,
    ):
        directory, address = Path(directory_name), client.scheduler.address
        sources = {size: write_tracks(directory / f"in-{size}", size) for size in (1, small, large)}
        _, expected = time_command(STAYS_COMMAND, sources[1], directory / "stays.parquet")
        _, actual = time_command(STAYS_COMMAND, sources[1], directory / "out", address)  # warm-up
        assert actual | {"outputs": None} == expected | {"outputs": None}
        for size in small, large:
            with monitor_peak_memory(client) as peak_megabytes:
                seconds, summary = time_command(
                    STAYS_COMMAND, sources[size], directory / "out", address
                )
            times = f"{seconds:.1f}", f"{seconds / size * 1000:.0f}"
            print_row(size, summary["stays"], *times, *peak_megabytes.values())


def main(quick):
    small, large = (2, 4) if quick else (10, 100)
    measure_stays(small, large)
    inputs = [
        ("ports", small, None),
        ("ports", large, None),
        ("half on one coordinate", small, 0),
        ("half inside one eps", large, 70),
    ]
    with tempfile.TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        cases = [
            (name, million_points, write_dataset(directory / f"in-{i}", million_points, width))
            for i, (name, million_points, width) in enumerate(inputs)
        ]
        for command, output in (CLUSTER_COMMAND, "all.parquet"), (DENSITY_COMMAND, "a.tif"):
            time_command(command, cases[0][2] / "000.parquet", directory / output)  # compile
        compare_with_in_memory(cases[0][2], small, directory)
        measure_scaling(cases, directory)
