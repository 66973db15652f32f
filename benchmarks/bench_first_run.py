"""How long each command takes with nothing compiled yet, and when run again."""

import os
import subprocess
import sys
import tempfile
import time

from benchmarks.harness import DATA, SHIPS, print_header, print_row

STORMS = DATA / "ibtracs-1980-2024.csv.gz", DATA / "ne_10m_populated_places_simple.zip"
COMMANDS = {
    "stays": ["stays", SHIPS, "--time", "time", "--track", "vessel", "-o", "out.gpkg"],
    "cluster": ["cluster", SHIPS, "--eps", "100m", "--min-samples", "30", "-o", "out.gpkg"],
    "density": ["density", SHIPS, "--bandwidth", "200m", "-o", "out.tif"],
    "eps": ["eps", SHIPS],
    "risk": ["risk", *STORMS, "-o", "out.gpkg"],
    "cluster, HDBSCAN": ["cluster", SHIPS, "--method", "hdbscan", "-o", "out.gpkg"],
    "cluster, DENCLUE": ["cluster", SHIPS, "--method", "denclue", "-o", "out.gpkg"],
}


def time_command(arguments, directory):
    command = [sys.executable, "-m", "geodense", *arguments, "--overwrite"]
    env, start = os.environ | {"NUMBA_CACHE_DIR": directory}, time.perf_counter()
    subprocess.run(command, cwd=directory, env=env, check=True, capture_output=True)
    return f"{time.perf_counter() - start:.1f}"


def main(quick):
    print_header("The commands on the sample data", "command", "first run, s", "second run, s")
    for name, arguments in list(COMMANDS.items())[: 1 if quick else None]:
        with tempfile.TemporaryDirectory() as directory:
            print_row(name, time_command(arguments, directory), time_command(arguments, directory))
