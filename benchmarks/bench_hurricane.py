"""Hurricane risk against geopandas: densify the tracks, buffer them, join the locations."""

import warnings

import geopandas
import numpy as np
import shapely

import geodense as gd
from benchmarks.harness import (
    DATA,
    format_milliseconds,
    get_reference_path,
    measure_interleaved,
    measure_min_time,
    print_header,
    print_row,
)

ATLANTIC_FILE_NAME = "hurdat2-1851-2024-040425.txt.gz"
GLOBAL_TRACKS_PATH = DATA / "ibtracs-1980-2024.csv.gz"
CITIES_PATH = DATA / "ne_10m_populated_places_simple.zip"
ATLANTIC_BOUNDS = (-105.0, 5.0, 0.0, 60.0)
SEASONS = (1851, 2024)
#: Conformal, so that a buffer is circular, with a scale error of a few percent in the basin.
CONIC_CRS = "+proj=lcc +lat_1=18 +lat_2=38 +lon_0=-65 +R=6371008.8"


def count_strikes_with_geopandas(tracks, locations, radius=92_600, min_wind=64, step_count=6):
    """Sample hourly, buffer each run of samples with `min_wind`, and join the locations."""
    tracks = tracks.to_crs(CONIC_CRS)
    has_next_fix = tracks["storm"].eq(tracks["storm"].shift(-1)).fillna(False)
    segment_starts = np.flatnonzero(has_next_fix & tracks["status"].ne("EX").fillna(True))
    values = np.column_stack([tracks.get_coordinates(), tracks["wind"]])
    fractions = np.linspace(0, 1, step_count + 1)[:, None]
    samples = (
        values[segment_starts, None] * (1 - fractions)
        + values[segment_starts + 1, None] * fractions
    ).reshape(-1, 3)
    storm_indices = tracks["storm"].factorize()[0][segment_starts].repeat(step_count + 1)
    fix_indices = segment_starts.repeat(step_count + 1)
    strong_samples = np.flatnonzero(samples[:, 2] >= min_wind)
    is_run_break = (np.diff(strong_samples) > 1) | (np.diff(fix_indices[strong_samples]) > 1)
    run_indices = np.append(0, np.cumsum(is_run_break))
    repeat_counts = np.where(np.append(True, is_run_break), 2, 1)  # a line needs two points
    lines = shapely.linestrings(
        samples[strong_samples, :2].repeat(repeat_counts, axis=0),
        indices=run_indices.repeat(repeat_counts),
    )
    swaths = geopandas.GeoDataFrame(
        {"storm": storm_indices[strong_samples][repeat_counts == 2]}, geometry=lines, crs=CONIC_CRS
    )
    hits = (
        locations[["geometry"]].to_crs(CONIC_CRS).sjoin(swaths.set_geometry(swaths.buffer(radius)))
    )
    return hits.groupby(level=0)["storm"].nunique().reindex(locations.index, fill_value=0)


def create_random_locations(count, seed):
    lon, lat = (
        np.random.default_rng(seed).uniform(ATLANTIC_BOUNDS[:2], ATLANTIC_BOUNDS[2:], (count, 2)).T
    )
    return geopandas.GeoDataFrame(geometry=shapely.points(lon, lat), crs=4326)


def compare_shapes_and_listing(tracks):
    """Time counties against geopandas, and `strikes` against `risk`."""
    hurricane = gd.hurricane
    print_header("Shapes and listing", "Job", "ms", "Compared with, ms", "Ratio", "Target")

    def print_comparison(label, call, other_call, target):
        call()  # compile
        seconds, other_seconds = measure_interleaved(call, other_call)
        times = map(format_milliseconds, (seconds, other_seconds))
        print_row(label, *times, f"{other_seconds / seconds:.2f}×", target)

    locations = create_random_locations(100_000, seed=4)
    print_comparison(
        "strikes against risk, 100,000 places",
        lambda: hurricane.strikes(tracks, locations),
        lambda: hurricane.risk(tracks, locations),
        "0.33×",
    )
    if path := get_reference_path("us-coastal-state-counties.parquet"):
        counties = gd.read(path)
        for label, bandwidth in ("Counts", 0), ("All columns", "auto"):
            print_comparison(
                f"{label}, 1,137 counties, against geopandas",
                lambda b=bandwidth: hurricane.risk(tracks, counties, seasons=SEASONS, bandwidth=b),
                lambda: count_strikes_with_geopandas(tracks, counties),
                "20×",
            )


def main(quick):
    warnings.simplefilter("ignore", gd.GeodenseWarning)
    hurricane, path = gd.hurricane, get_reference_path(ATLANTIC_FILE_NAME)
    global_tracks = hurricane.read_tracks(GLOBAL_TRACKS_PATH)
    tracks = hurricane.read_tracks(path) if path else global_tracks[global_tracks["basin"] == "NA"]
    cities = gd.read(CITIES_PATH)
    locations_7k = create_random_locations(7000, seed=1)
    locations_250k = create_random_locations(250_000, seed=2)

    def compute_risk(locations, **options):
        return hurricane.risk(tracks, locations, seasons=SEASONS, **options)

    def compute_risk_map(**options):
        return hurricane.risk_map(tracks, seasons=SEASONS, **options)

    hurricane.strikes(tracks, compute_risk(locations_7k)[:9])  # compile
    record_name = "the whole Atlantic record" if path else "the sample's Atlantic storms"
    print_header(
        f"Hurricane risk, {record_name}", "Job", "geodense ms", "geopandas ms", "Ratio", "Target"
    )
    for label, locations in {
        "7,322 cities": cities,
        "7,000 places in the basin": locations_7k,
    }.items():
        peer_seconds = measure_min_time(
            lambda locations=locations: count_strikes_with_geopandas(tracks, locations)
        )
        for job, bandwidth, target in ("Counts", 0, "20×"), ("All columns", "auto", ""):
            geodense_seconds = measure_min_time(
                lambda locations=locations, b=bandwidth: compute_risk(locations, bandwidth=b)
            )
            print_row(
                f"{job}, {label}",
                format_milliseconds(geodense_seconds),
                format_milliseconds(peer_seconds),
                f"{peer_seconds / geodense_seconds:.1f}×",
                target,
            )
    for job, call in {
        "All columns, 250,000 places": lambda: compute_risk(locations_250k),
        "Atlantic map at 0.1°": lambda: compute_risk_map(bounds=ATLANTIC_BOUNDS),
    }.items():
        geodense_seconds = measure_min_time(call)
        print_row(
            job,
            format_milliseconds(geodense_seconds),
            f"{format_milliseconds(peer_seconds)} (7,000)",
            f"{peer_seconds / geodense_seconds:.1f}×",
            "1×",
        )
    exact_counts = compute_risk(locations_7k, bandwidth=0)["storms"].dropna()
    agreement = (
        count_strikes_with_geopandas(tracks, locations_7k)[exact_counts.index] == exact_counts
    ).mean()
    print(f"\nThe geopandas version gets the exact count at {agreement:.0%} of the 7,000 places.")
    compare_shapes_and_listing(tracks)
    if quick:
        return

    land, locations_1m = gd.read(DATA / "ne_50m_land.zip"), create_random_locations(1_000_000, 3)
    print_header("Other hurricane jobs", "Job", "ms")
    for job, call in {
        "Read HURDAT2": lambda: hurricane.read_tracks(path or next(DATA.glob("hurdat2*"))),
        "Read the global table": lambda: hurricane.read_tracks(GLOBAL_TRACKS_PATH),
        "All columns, 1,000,000 places": lambda: compute_risk(locations_1m),
        "250,000 places, bandwidth 1 km": lambda: compute_risk(locations_250k, bandwidth="1 km"),
        "250,000 places, bandwidth 10 km": lambda: compute_risk(locations_250k, bandwidth="10 km"),
        "250,000 places, radius 500 km": lambda: compute_risk(locations_250k, radius="500 km"),
        "Global map at 0.1°": lambda: hurricane.risk_map(global_tracks),
        "List the strikes at 7,000 places": lambda: hurricane.strikes(tracks, locations_7k),
        "Landfalls from land polygons": lambda: hurricane.landfalls(tracks, land),
        "Track lines": lambda: hurricane.lines(tracks),
    }.items():
        print_row(job, format_milliseconds(measure_min_time(call)))
