"""`kde` with a quartic kernel, tracks, a study area and adaptive bandwidths, beside its peers."""

import functools
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import shapely
import xrspatial

import geodense as gd
from benchmarks.harness import (
    format_milliseconds,
    generate_city,
    generate_uniform,
    measure_interleaved,
    measure_min_time,
    measure_peak_bytes,
    print_header,
    print_row,
    to_lon_lat,
)

HALF_SIDE, SIDE_PIXELS = 20_000, 1024
PIXEL_SIZE = 2 * HALF_SIDE / SIDE_PIXELS
GRID = {"bounds": np.array([-1, -1, 1, 1]) * HALF_SIDE, "resolution": PIXEL_SIZE}
SPHERE_GRID = {
    "bounds": to_lon_lat(GRID["bounds"].reshape(2, 2)).ravel(),
    "resolution": PIXEL_SIZE,
    "crs": 4326,
}
PEER_GRID = {
    "x_range": (-HALF_SIDE, HALF_SIDE),
    "y_range": (-HALF_SIDE, HALF_SIDE),
    "width": SIDE_PIXELS,
    "height": SIDE_PIXELS,
}
SPATSTAT_SCRIPT = """
suppressMessages(library(spatstat))
arguments <- commandArgs(TRUE)
read_xy <- function(name) read.csv(file.path(arguments[1], name))
points <- read_xy("points.csv")
X <- ppp(points$x, points$y, window = owin(poly = as.list(read_xy("window.csv"))), check = FALSE)
sigma <- as.numeric(arguments[2])
side <- as.integer(arguments[3])
cat(sum(system.time(if (arguments[4] == "adaptive") {
  densityAdaptiveKernel(X, bw = bw.abram(X, h0 = sigma, dimyx = side), ngroups = 24, dimyx = side)
} else {
  density(X, sigma, edge = TRUE, dimyx = side)
})[c("user.self", "sys.self")]))
"""


def create_window():
    """Return a lobed polygon of 500 vertices."""
    angles = np.linspace(0, 2 * np.pi, 500, endpoint=False)
    radii = HALF_SIDE * (0.85 + 0.1 * np.sin(5 * angles) + 0.04 * np.sin(37 * angles))
    return shapely.Polygon(np.column_stack([np.cos(angles), np.sin(angles)]) * radii[:, None])


def generate_in_window(count, window):
    xy = generate_city(2 * count)
    return xy[shapely.contains_xy(window, xy)][:count]


def generate_tracks(count, track_count=100):
    """Return x, y, times and tracks: a fix every 30 s, at 5 m/s on a slowly turning course."""
    rng, shape = np.random.default_rng(0), (track_count, count // track_count)
    headings = rng.normal(0, 0.2, shape).cumsum(axis=1) + rng.uniform(0, 7, (track_count, 1))
    positions = (150 * np.exp(1j * headings)).cumsum(axis=1).ravel()
    unfolded = np.column_stack([positions.real, positions.imag])
    xy = np.abs((unfolded - HALF_SIDE) % (4 * HALF_SIDE) - 2 * HALF_SIDE) - HALF_SIDE
    tracks, steps = np.indices(shape).reshape(2, -1)
    return xy, pd.Series(pd.to_datetime(steps * 30, unit="s")), tracks


def measure_spatstat(xy, window, sigma, method):
    with tempfile.TemporaryDirectory() as directory:
        vertices = shapely.get_coordinates(window)[:-1]
        for name, table in {"points.csv": xy, "window.csv": vertices}.items():
            pd.DataFrame(table, columns=["x", "y"]).to_csv(Path(directory, name), index=False)
        script = Path(directory, "density.R")
        script.write_text(SPATSTAT_SCRIPT)
        command = ["Rscript", script, directory, str(sigma), str(SIDE_PIXELS), method]
        return float(subprocess.run(command, capture_output=True, check=True).stdout)


def format_comparison(seconds, peer_seconds):
    return format_milliseconds(peer_seconds), f"{peer_seconds / seconds:,.1f}×"


def compare_quartic(counts):
    columns = "Points", "Radius, pixels", "Plane, ms", "Sphere, ms", "xarray-spatial, ms", "Ratio"
    print_header("Quartic kernel", "Data", *columns)
    for count in counts:
        for generate, radius in [(generate_uniform, 4), (generate_city, 11), (generate_city, 30)]:
            xy, sigma = generate(count), radius * PIXEL_SIZE / np.sqrt(8)
            options = {"bandwidth": radius * PIXEL_SIZE, "kernel": "quartic", **PEER_GRID}
            calls = (
                functools.partial(gd.kde, xy, sigma, kernel="quartic", **GRID),
                functools.partial(gd.kde, to_lon_lat(xy), sigma, kernel="quartic", **SPHERE_GRID),
                functools.partial(xrspatial.kde, *xy.T.copy(), **options),
            )
            plane, sphere, peer = measure_interleaved(*calls, budget=0.3)
            name = generate.__name__.removeprefix("generate_")
            times = format_milliseconds(plane), format_milliseconds(sphere)
            print_row(name, f"{count:,}", radius, *times, *format_comparison(plane, peer))


def compare_tracks(counts):
    columns = "Plane, ms", "Sphere, ms", "Bytes a fix", "xarray-spatial, ms", "Ratio"
    print_header("Time along tracks", "Fixes", "σ, pixels", *columns)
    for count in counts:
        xy, times, tracks = generate_tracks(count)
        starts = np.flatnonzero(np.diff(tracks) == 0)
        endpoints = np.hstack([xy[starts], xy[starts + 1]]).T.copy()
        for sigma in (1.5 * PIXEL_SIZE, 4 * PIXEL_SIZE):
            estimate = functools.partial(gd.kde, bandwidth=sigma, time=times, track=tracks)
            on_plane = functools.partial(estimate, xy, **GRID)
            plane, sphere, peer = measure_interleaved(
                on_plane,
                functools.partial(estimate, to_lon_lat(xy), **SPHERE_GRID),
                functools.partial(xrspatial.line_density, *endpoints, bandwidth=sigma, **PEER_GRID),
                budget=0.3,
            )
            cells = (
                *map(format_milliseconds, (plane, sphere)),
                measure_peak_bytes(on_plane) // count,
            )
            print_row(f"{count:,}", sigma / PIXEL_SIZE, *cells, *format_comparison(plane, peer))


def compare_study_area(counts, has_spatstat):
    columns = "Plain, ms", "Uniform, ms", "Diggle, ms", "Adaptive, ms"
    peer_columns = "spatstat uniform, ms", "Ratio", "spatstat adaptive, ms", "Ratio"
    print_header("Study area", "Points", "σ, pixels", *columns, *peer_columns * has_spatstat)
    window = create_window()
    for count in counts:
        xy = generate_in_window(count, window)
        for sigma in (4 * PIXEL_SIZE, 16 * PIXEL_SIZE):
            uncorrected = functools.partial(gd.kde, xy, sigma, **GRID)
            uniform = functools.partial(uncorrected, within=window)
            diggle = functools.partial(uniform, edge="diggle")
            seconds = measure_interleaved(uncorrected, uniform, diggle, budget=0.3)
            seconds.append(measure_min_time(functools.partial(uniform, adaptive=True)))
            cells = list(map(format_milliseconds, seconds))
            if has_spatstat:
                cells += format_comparison(seconds[1], measure_spatstat(xy, window, sigma, "fixed"))
                peer_seconds = measure_spatstat(xy, window, sigma, "adaptive")
                cells += format_comparison(seconds[3], peer_seconds)
            print_row(f"{count:,}", sigma / PIXEL_SIZE, *cells)


def compile_kernels():
    xy, times, tracks = generate_tracks(1000)
    xrspatial.kde(*xy.T.copy(), bandwidth=100.0, kernel="quartic")
    xrspatial.line_density(*np.hstack([xy, xy + 1]).T.copy(), bandwidth=100.0)
    gd.kde(generate_uniform(100_000), 900, within=shapely.box(*GRID["bounds"]), adaptive=True)
    for points, grid in [(xy, GRID), (to_lon_lat(xy), SPHERE_GRID)]:
        gd.kde(points, 100, kernel="quartic", **grid)
        gd.kde(points, 100, time=times, track=tracks, **grid)


def main(quick=False):
    compile_kernels()
    counts = [10**4, 10**5] if quick else [10**4, 10**5, 10**6]
    compare_quartic(counts)
    compare_tracks([10**5] if quick else [10**5, 10**6, 10**7])
    command = ["Rscript", "-e", "library(spatstat)"]
    has_spatstat = not quick and bool(shutil.which("Rscript"))
    has_spatstat = has_spatstat and not subprocess.run(command, capture_output=True).returncode
    if not has_spatstat:
        print("\nSkipping spatstat: it needs R, and is too slow for --quick.")
    compare_study_area(counts, has_spatstat)
