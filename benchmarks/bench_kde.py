"""`kde` beside KDEpy and SciPy on the plane, and on the sphere beside itself on the plane."""

import functools
from typing import NamedTuple

import numpy as np
from KDEpy import FFTKDE
from scipy.ndimage import gaussian_filter

import geodense as gd
from benchmarks.harness import (
    METERS_PER_DEGREE,
    compute_geometric_mean,
    format_milliseconds,
    generate_city,
    generate_uniform,
    load_real_datasets,
    measure_min_time,
    measure_peak_bytes,
    print_header,
    print_row,
    to_lon_lat,
    to_meters,
)
from geodense.inputs.points import resolve_points

#: Planar cases fill a square that extends this many meters from the origin.
HALF_SIDE = 20_000
SQUARE = np.array([[-HALF_SIDE, -HALF_SIDE], [HALF_SIDE, HALF_SIDE]])


class Case(NamedTuple):
    name: str
    #: None for a real set.
    count: int | None
    side: int
    #: In pixels.
    sigma: int

    @property
    def pixel(self):
        return 2 * HALF_SIDE / self.side


QUICK = [
    Case("city", 10**4, 256, 2),
    Case("uniform", 10**4, 256, 64),
    Case("city", 10**4, 1024, 8),
    Case("uniform", 10**5, 512, 4),
    Case("ships", None, 1024, 4),
    Case("uber", None, 1024, 2),
    Case("earthquakes", None, 512, 16),
    Case("uniform", 10**6, 256, 2),
    Case("city", 10**6, 256, 16),
    Case("city", 10**6, 1024, 8),
]
LARGE = [
    Case("city", 10**5, 2048, 64),
    Case("uniform", 10**4, 4096, 2),
    Case("city", 10**6, 4096, 8),
    Case("city", 10**7, 256, 8),
    Case("uniform", 10**7, 4096, 2),
]


@functools.lru_cache(maxsize=1)
def generate_points(case):
    """Return x, y within the outermost pixel centers, as KDEpy requires."""
    if case.count:
        xy = {"city": generate_city, "uniform": generate_uniform}[case.name](case.count)
    else:
        xy = to_meters(load_real_datasets()[case.name])
        xy *= HALF_SIDE / np.quantile(np.abs(xy), 0.999)
        xy = xy[np.abs(xy).max(axis=1) < HALF_SIDE]
    return xy * ((HALF_SIDE - case.pixel) / np.abs(xy).max())


def format_case(case):
    return case.name, f"{len(generate_points(case)):,}", f"{case.side}²", case.sigma


def create_planar_arguments(case):
    options = {"resolution": case.pixel, "bounds": SQUARE.ravel(), "scale": "influence"}
    return generate_points(case), {"bandwidth": case.sigma * case.pixel, **options}


def create_spherical_arguments(xy, bounds, pixel, sigma):
    options = {"resolution": f"{pixel} m", "bounds": bounds, "scale": "influence", "crs": 4326}
    return xy, {"bandwidth": f"{min(sigma * pixel, 2e6)} m", **options}


def create_city_arguments(case):
    return create_spherical_arguments(
        to_lon_lat(generate_points(case)), to_lon_lat(SQUARE).ravel(), case.pixel, case.sigma
    )


def create_continent_arguments(case):
    """Europe's latitudes, 30° to 70°."""
    xy, square = (
        to_lon_lat(v * METERS_PER_DEGREE / 1000, 10, 50) for v in (generate_points(case), SQUARE)
    )
    return create_spherical_arguments(
        xy, square.ravel(), 40 * METERS_PER_DEGREE / case.side, case.sigma
    )


def create_globe_arguments(case):
    """As many pixels as the square has, from pole to pole; σ is 2,000 km at most."""
    x, y = generate_points(case).T / HALF_SIDE
    xy = np.column_stack([180 * x, np.degrees(np.arcsin(y))])
    pixel = 180 * METERS_PER_DEGREE * np.sqrt(2) / case.side
    return create_spherical_arguments(xy, (-180, -90, 180, 90), pixel, case.sigma)


def prepare_kdepy(case):
    """In units of σ: KDEpy cuts its kernel off at a fixed height, and fails on wide ones."""
    sigma = case.sigma * case.pixel
    centers = ((np.arange(case.side) + 0.5) * case.pixel - HALF_SIDE) / sigma
    grid = np.stack(np.meshgrid(centers, centers, indexing="ij"), axis=-1).reshape(-1, 2)
    xy = generate_points(case) / sigma
    return lambda: FFTKDE(bw=1).fit(xy).evaluate(grid), len(xy) * 2 * np.pi


def prepare_histogram(case):
    def run_peer():
        counts = np.histogram2d(*generate_points(case).T, case.side, SQUARE.T)[0]
        return gaussian_filter(counts, case.sigma, mode="constant")

    return run_peer, 2 * np.pi * case.sigma**2


def create_error_function(raster, xy, crs=None):
    """Return a function for the maximum error at 24 pixels, relative to the maximum value."""
    flat_values, metric = raster.values.ravel(), resolve_points(xy[:1], crs=crs).metric
    high_pixels = np.flatnonzero(flat_values > 0.1 * flat_values.max())
    sampled_pixels = np.append(
        np.random.default_rng(0).choice(high_pixels, 23), flat_values.argmax()
    )
    rows, columns = np.divmod(sampled_pixels, raster.grid.shape[1])
    centers = metric.to_cartesian(
        np.column_stack([raster.grid.x_centers[columns], raster.grid.y_centers[rows]])
    )
    coordinates, exact = metric.to_cartesian(xy), []
    for center in centers.T:
        neighbors = coordinates[
            :, np.abs(coordinates[1] - center[1]) < 7 * raster.bandwidth / metric.scale
        ]
        distances = metric.from_reduced_distance(((neighbors - center[:, None]) ** 2).sum(axis=0))
        exact.append(np.exp(-0.5 * (distances / raster.bandwidth) ** 2).sum())
    return lambda values: f"{np.abs(values[rows, columns] - exact).max() / max(exact):.0e}"


def measure_kde(xy, options):
    """Return our time, our error, and a function for the error of other values."""
    raster = gd.kde(xy, **options)
    error = create_error_function(raster, xy, options.get("crs"))
    return measure_min_time(lambda: gd.kde(xy, **options), 0.1), error(raster.values), error


def measure_peer(peer, case, error):
    (run_peer, factor), last = peer(case), {}
    seconds = measure_min_time(lambda: last.update(values=run_peer()), 0.1)
    return seconds, error(last["values"].reshape(case.side, -1).T[::-1] * factor)


def measure_memory_fraction(xy, options):
    peak_bytes = measure_peak_bytes(lambda: gd.kde(xy, **options))
    return peak_bytes / (80 * len(xy) + 4 * gd.kde(xy, **options).values.nbytes)


def compare_planar(cases):
    sizes = "points", "count", "pixels", "σ in pixels"
    peers = [cell for name in ("KDEpy", "SciPy") for cell in (f"{name} ms", "error", "speed-up")]
    print_header(
        "Projected, beside FFTKDE and histogram2d + gaussian_filter", *sizes, "ms", "error", *peers
    )
    ratios = []
    for case in cases:
        our_time, our_error, error = measure_kde(*create_planar_arguments(case))
        peer_results = [
            measure_peer(peer, case, error) for peer in (prepare_kdepy, prepare_histogram)
        ]
        cells = [
            cell
            for time, peer_error in peer_results
            for cell in (format_milliseconds(time), peer_error, f"{time / our_time:.1f}×")
        ]
        print_row(*format_case(case), f"{our_time * 1000:.2f}", our_error, *cells)
        ratios.append(peer_results[0][0] / our_time)
    geometric_mean = compute_geometric_mean(ratios)
    print(f"\nAgainst KDEpy: minimum {min(ratios):.1f}×, geometric mean {geometric_mean:.1f}×")


def compare_spherical(cases):
    extents = {
        "city": create_city_arguments,
        "continent": create_continent_arguments,
        "globe": create_globe_arguments,
    }
    columns = [cell for name in extents for cell in (f"{name} ms", "error", "× projected")]
    title = "Haversine; memory is the peak, as a fraction of 80 B per point + 4 rasters"
    print_header(title, "points", "count", "pixels", "σ in pixels", *columns, "memory")
    for case in cases:
        calls = [setting(case) for setting in (create_planar_arguments, *extents.values())]
        (planar_time, *_), *spherical_results = (measure_kde(*call) for call in calls)
        cells = [
            cell
            for time, error, _ in spherical_results
            for cell in (f"{time * 1000:.2f}", error, f"{time / planar_time:.1f}")
        ]
        print_row(
            *format_case(case),
            *cells,
            f"{max(measure_memory_fraction(*call) for call in calls):.0%}",
        )


def main(quick):
    dataset_names = load_real_datasets().keys()
    cases = [
        case
        for case in (QUICK if quick else QUICK + LARGE)
        if case.count or case.name in dataset_names
    ]
    compare_planar(cases)
    compare_spherical(cases)
