"""Wind footprints and return-period winds against CLIMADA's `TropCyclone` at hourly steps."""

import warnings
from functools import partial

import numpy as np
import shapely

import geodense as gd
from benchmarks.climada_peer import run_climada
from benchmarks.harness import (
    format_milliseconds,
    get_reference_path,
    measure_min_time,
    measure_peak_bytes,
    print_header,
    print_row,
)
from geodense.inputs.land import read_land

#: The Gulf and Atlantic coasts of the United States. At this resolution, about 100,000 pixels.
BOUNDS, RESOLUTION = (-98, 24, -67, 45), "0.073 deg"
LOCATION_COUNT = 100_000
STORMS = [
    *("Andrew 1992", "Ivan 2004", "Katrina 2005", "Ike 2008", "Irene 2011"),
    *("Sandy 2012", "Harvey 2017", "Irma 2017", "Michael 2018", "Ian 2022"),
]


def generate_locations():
    """Return `LOCATION_COUNT` random locations on land within `BOUNDS`."""
    lon_lat = np.random.default_rng(0).uniform(BOUNDS[:2], BOUNDS[2:], (3 * LOCATION_COUNT, 2))
    land = shapely.union_all(read_land().clip_by_rect(*BOUNDS))
    shapely.prepare(land)
    return lon_lat[shapely.contains_xy(land, *lon_lat.T)][:LOCATION_COUNT]


def main(quick=False):
    if not (path := get_reference_path("hurdat2-1851-2024-040425.txt.gz")):
        print("Skipping the wind benchmark: set GEODENSE_REFERENCE_DATA.")
        return
    warnings.simplefilter("ignore", gd.GeodenseWarning)
    tracks = gd.hurricane.read_tracks(path)
    labels = tracks["name"].str.title() + " " + tracks["season"].astype(str)
    storms = STORMS[::4] if quick else STORMS
    compute_footprint = partial(
        gd.hurricane.compute_footprint, tracks, bounds=BOUNDS, resolution=RESOLUTION
    )
    grid = compute_footprint(storms[0]).grid
    pixels = np.stack(np.meshgrid(grid.x_centers, grid.y_centers), axis=-1).reshape(-1, 2)
    seconds = [measure_min_time(partial(compute_footprint, storm), 0.15) for storm in storms]
    peer_seconds = run_climada(tracks[labels.isin(storms)], lon_lat=pixels)
    if peer_seconds is None:
        peer_seconds = np.full(len(storms), np.nan)
    print_header(
        f"Footprints at {len(pixels):,} locations (ms)", "Storm", "geodense", "CLIMADA", "×"
    )
    rows = zip(storms, seconds, peer_seconds, strict=True)
    for name, storm_seconds, peer_storm_seconds in *rows, ("All", sum(seconds), peer_seconds.sum()):
        print_row(
            name,
            *map(format_milliseconds, (storm_seconds, peer_storm_seconds)),
            f"{peer_storm_seconds / storm_seconds:.0f}",
        )

    estimate = partial(
        gd.hurricane.estimate_winds, tracks, generate_locations(), 100, seasons=(1851, 2024)
    )
    peak_bytes = measure_peak_bytes(estimate)
    print_header(
        f"100-year wind at {LOCATION_COUNT:,} locations, 1851 to 2024", "Time (ms)", "Peak (MB)"
    )
    print_row(format_milliseconds(measure_min_time(estimate)), f"{peak_bytes / 1e6:.0f}")
