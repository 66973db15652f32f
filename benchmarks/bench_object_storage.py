"""`cluster` on two Dask workers of 1 GB: on an S3 server, on local disk, and in a past release.

The server is SeaweedFS's `weed`, from PATH or GEODENSE_WEED. GEODENSE_BASELINE is the checkout of
the release to compare with.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import dask.dataframe as dd
import fsspec

from benchmarks.bench_distributed import CLUSTER_COMMAND, time_command, write_dataset
from benchmarks.harness import measure_interleaved, print_header, print_row
from geodense.distributed import connect, dbscan
from tests.s3_server import BUCKET, WRITABLE_PREFIX, S3Server, find_weed

CLUSTER_OPTIONS = {"n_workers": 2, "memory_limit": "1GB"}
#: Runs a cluster of the geodense in the working directory, until its standard input is closed.
CLUSTER_SCRIPT = f"""
import sys
from geodense.distributed import connect
with connect("local", **{CLUSTER_OPTIONS}) as client:
    print(client.scheduler.address, flush=True)
    sys.stdin.read()
"""


def compare_with_s3(source, directory):
    if not find_weed():
        print("Skipped the S3 server: put weed on PATH, or set GEODENSE_WEED.")
        return
    (directory / "s3").mkdir()
    server = S3Server(directory / "s3")
    os.environ.update(server.environment)
    with server:
        url = f"s3://{BUCKET}/{WRITABLE_PREFIX}"
        fsspec.filesystem("s3").put(f"{source}/", f"{url}/in/", recursive=True)
        with connect("local", **CLUSTER_OPTIONS) as client:
            address = client.scheduler.address
            compare_calls(
                "S3 server / local disk",
                lambda: time_command(CLUSTER_COMMAND, f"{url}/in", f"{url}/out", address),
                lambda: time_command(CLUSTER_COMMAND, source, directory / "out", address),
            )


def compare_with_baseline(source, directory):
    if not (baseline := os.environ.get("GEODENSE_BASELINE")):
        print("Skipped the past release: set GEODENSE_BASELINE.")
        return
    options = {"cwd": baseline, "stdout": subprocess.PIPE, "text": True}
    script = [sys.executable, "-c", CLUSTER_SCRIPT]
    with (
        subprocess.Popen(script, stdin=subprocess.PIPE, **options) as process,
        connect("local", **CLUSTER_OPTIONS) as client,
    ):
        command = [sys.executable, "-c", "from geodense.cli import main; main()"]
        command += [*CLUSTER_COMMAND.split(), source, "-o", directory / "baseline", "--json"]
        command += ["--scheduler", process.stdout.readline().strip()]
        address = client.scheduler.address
        compare_calls(
            "local disk / past release",
            lambda: time_command(CLUSTER_COMMAND, source, directory / "out", address),
            lambda: subprocess.run(command, check=True, **options),
        )


def compare_with_dask_shuffle(source, directory):
    """Time only the steps that read the points and move them to their tiles."""
    with connect("local", **CLUSTER_OPTIONS) as client:

        def time_geodense_shuffle():
            start_times = {}
            dbscan(
                source,
                "100 m",
                30,
                output=directory / "out",
                client=client,
                on_step=lambda step: start_times.setdefault(step, time.perf_counter()),
            )
            return start_times["Finding core points"] - start_times["Sorting into tiles"]

        def time_dask_shuffle():
            start_time = time.perf_counter()
            frame = dd.read_parquet(source)
            frame = frame.assign(tile=(frame["lon"] * 100).astype(int))
            frame.shuffle("tile", shuffle_method="p2p").map_partitions(len).compute()
            return time.perf_counter() - start_time

        calls = time_geodense_shuffle, time_dask_shuffle
        times = [min(call() for _ in range(3)) for call in calls]
    print_times("our shuffle / Dask's P2P shuffle", *times)


def compare_calls(label, *calls):
    for call in calls:
        call()  # compiles the kernels, and imports the libraries on the workers
    print_times(label, *measure_interleaved(*calls, budget=12))


def print_times(label, first_seconds, second_seconds):
    ratio = first_seconds / second_seconds
    print_row(label, f"{first_seconds:.2f}", f"{second_seconds:.2f}", f"{ratio:.2f}")


def main(quick=False):
    million_points = 4 if quick else 20
    with tempfile.TemporaryDirectory() as name:
        source = write_dataset(Path(name, "in"), million_points)
        print_header(f"cluster on {million_points} million points (s)", "a / b", "a", "b", "×")
        for compare in (compare_with_s3, compare_with_baseline, compare_with_dask_shuffle):
            compare(source, Path(name))
