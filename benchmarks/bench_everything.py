"""Every public call and command, from an array, a GeoDataFrame and a file, as sizes grow.

    python -m benchmarks.bench_everything --sizes 1e3 1e5 --match "kde|density"

The input is unlike those that the kernels were tuned on: vehicles that drive between depots and
wait there, on both sides of 180°, with coordinates rounded as a receiver rounds them.
"""

import argparse
import re
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from contextlib import ExitStack
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple

import geopandas
import matplotlib.pyplot as plt
import numpy as np
import shapely
from numba.core import event
lazy from scipy.spatial import KDTree

import geodense as gd
from benchmarks.harness import DATA, format_milliseconds, print_header, print_row, to_lon_lat
from geodense import cli, hurricane, plot
from geodense.plot.risk import plot_risk
from geodense.plot.web import explore_risk

TRACKS = DATA / "ibtracs-1980-2024.csv.gz"
BASIN_BOUNDS = 170, -25, 180, -10
EPS, BANDWIDTH, MIN_SAMPLES = "60 m", "150 m", 8
SIZES = 10**3, 10**5, 10**7
#: A call is repeated, at most three times, until it has taken this long.
REPEAT_SECONDS = 0.5
#: The `max_count` of a call whose input is not the points.
FIXED_SIZE = SIZES[0]


class Case(NamedTuple):
    name: str
    #: Prepares, untimed, the calls on a `Workload`: one, or one for each kind of input.
    create_calls: Callable
    #: The case is left out above this size, as it would take over a few seconds.
    max_count: int


def generate_fleet(count):
    """Return fixes a minute apart, 500 per vehicle: half at a depot, half in transit."""
    rng, step = np.random.default_rng(count), np.arange(count)
    n_depots = count // 100 + 2
    depots = rng.normal(0, 40 * np.sqrt(count), (n_depots, 2))
    stops = depots[(n_depots * rng.random(count // 50 + 2) ** 2).astype(int)]
    progress = np.clip(step % 50 / 25 - 1, 0, 1)[:, None]
    xy = stops[step // 50] * (1 - progress) + stops[step // 50 + 1] * progress
    lon, lat = to_lon_lat(xy + rng.normal(0, 12, (count, 2)), 179.9, -16.8).round(5).T
    columns = {"vehicle": step // 500, "time": np.datetime64("2025-05-01", "s") + step % 500 * 60}
    geometry = geopandas.points_from_xy((lon + 180) % 360 - 180, lat)
    return geopandas.GeoDataFrame(columns, geometry=geometry, crs=4326)


class Workload:
    """The inputs of one size, and the results whose methods are timed. Each is made on demand."""

    def __init__(self, count, stack):
        self._stack = stack
        self.directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        self.frame = generate_fleet(count)
        self.array = shapely.get_coordinates(self.frame.geometry.array)
        self.vehicle, self.time = self.frame.vehicle.to_numpy(), self.frame.time.to_numpy()
        self.path = self.write_copy("parquet")

    def write_copy(self, suffix):
        path = self.directory / f"in.{suffix}"
        if not path.exists():
            gd.write(self.frame, path)
        return path

    @cached_property
    def controls(self):
        return self.array[::-3].copy()

    @cached_property
    def zones(self):
        west, south = np.mgrid[179:181:0.05, -18:-16:0.05].reshape(2, -1)
        return geopandas.GeoSeries(shapely.box(west, south, west + 0.05, south + 0.05), crs=4326)

    @cached_property
    def window(self):
        radius = 0.001 * np.sqrt(len(self.array))
        return geopandas.GeoSeries([shapely.Point(179.9, -16.8).buffer(radius)], crs=4326)

    @cached_property
    def routes(self):
        """A line for each ten fixes."""
        lon_lat = np.column_stack([self.array[:, 0] % 360, self.array[:, 1]])
        return geopandas.GeoSeries(shapely.linestrings(lon_lat.reshape(-1, 10, 2)), crs=4326)

    @cached_property
    def distance_matrix(self):
        tree = KDTree(self.array * 111_000)
        return tree.sparse_distance_matrix(tree, 20, output_type="coo_matrix").tocsr()

    @cached_property
    def tracks(self):
        return hurricane.read_tracks(TRACKS)

    @cached_property
    def client(self):
        return self._stack.enter_context(gd.distributed.connect("local"))

    @cached_property
    def clustering(self):
        return gd.dbscan(self.path, EPS, MIN_SAMPLES)

    @cached_property
    def stops(self):
        return gd.dbscan(self.path, EPS, time="time", track="vehicle", max_speed="3 km/h")

    @cached_property
    def optics(self):
        return gd.optics(self.path, MIN_SAMPLES, max_eps=EPS)

    @cached_property
    def denclue(self):
        return gd.denclue(self.path, "30 m")

    @cached_property
    def k_distances(self):
        return gd.k_distances(self.path)

    @cached_property
    def sweep(self):
        return gd.sweep(self.path)

    @cached_property
    def stays(self):
        return gd.detect_stays(self.path, time="time", track="vehicle")

    @cached_property
    def raster(self):
        return gd.kde(self.path, BANDWIDTH)

    @cached_property
    def group(self):
        return self.vehicle % 4

    @cached_property
    def stack(self):
        return gd.kde(self.path, BANDWIDTH, by=self.group)

    @cached_property
    def gaussians(self):
        return gd.fit_gaussians(self.path, by=self.group)

    @cached_property
    def hot_spots(self):
        return gd.find_hot_spots(self.path, BANDWIDTH, simulations=19)

    @cached_property
    def risk(self):
        return hurricane.risk(self.tracks, self.path)


class Input(str):
    """An argument that is the `Workload` attribute of this name."""


class Output(str):
    """An argument that is a path of this name in the `Workload`'s directory."""


def resolve_argument(workload, value):
    if isinstance(value, Input):
        return getattr(workload, value)
    return workload.directory / value if isinstance(value, Output) else value


def bind_arguments(workload, function, *args, **kwargs):
    resolve = partial(resolve_argument, workload)
    return partial(function, *map(resolve, args), **{k: resolve(v) for k, v in kwargs.items()})


def create_point_case(name, function, *args, max_count=10**7, **kwargs):
    """Time `function(*args, points, **kwargs)` on an array, a GeoDataFrame and a file."""

    def create_calls(workload):
        # A file and a GeoDataFrame have columns, which a user would name.
        columns = {key: str(value) for key, value in kwargs.items() if is_column(value)}
        return [
            bind_arguments(workload, function, *args, Input("array"), crs=4326, **kwargs),
            bind_arguments(workload, function, *args, Input("frame"), **kwargs | columns),
            bind_arguments(workload, function, *args, Input("path"), **kwargs | columns),
        ]

    return Case(name, create_calls, max_count)


def is_column(value):
    return isinstance(value, Input) and value in ("vehicle", "time")


def create_case(name, function, *args, max_count=10**7, **kwargs):
    return Case(
        name, lambda workload: [bind_arguments(workload, function, *args, **kwargs)], max_count
    )


def create_method_case(result, method, *args, max_count=10**7, **kwargs):
    """Time a method of the `Workload` attribute `result`. A plot is also saved."""

    def call_method(instance, directory, *args, **kwargs):
        output = getattr(instance, method)(*args, **kwargs)
        if method.startswith(("plot", "explore")):
            save_plot(output, directory / ("map.html" if method == "explore" else "map.png"))

    details = [value for value in (*args, *kwargs.values()) if isinstance(value, str)]
    name = ", ".join([f"{result}.{method}", *details])
    inputs = Input(result), Input("directory")
    return create_case(name, call_method, *inputs, *args, max_count=max_count, **kwargs)


def create_command_case(name, *arguments, max_count=10**7):
    def run_command(*arguments):
        command = [sys.executable, "-m", "geodense", name.partition(",")[0], *map(str, arguments)]
        subprocess.run([*command, "--overwrite"], check=True, capture_output=True)

    return create_case(f"geodense {name}", run_command, *arguments, max_count=max_count)


def create_read_case(suffix, max_count):
    return Case(
        f"read, {suffix}",
        lambda workload: [partial(gd.read, workload.write_copy(suffix))],
        max_count,
    )


def save_plot(drawing, path):
    plot.save(drawing, path)
    plt.close("all")


def list_point_cases():
    case, vehicle, tracks = create_point_case, Input("vehicle"), Input("tracks")
    dbscan = partial(gd.dbscan, eps=EPS, min_samples=MIN_SAMPLES)
    kde = partial(gd.kde, bandwidth=BANDWIDTH)
    fixes = {"time": Input("time"), "track": vehicle}
    return [
        case("dbscan", dbscan),
        case("dbscan, by", dbscan, by=vehicle),
        case("dbscan, time_eps", dbscan, time=Input("time"), time_eps="15 min"),
        case("dbscan, max_speed", dbscan, max_speed="3 km/h", **fixes),
        case(
            "clustering.predict",
            lambda result, points, crs=None: result.predict(points),
            Input("clustering"),
        ),
        case("hdbscan", gd.hdbscan),
        case("optics", gd.optics, min_samples=MIN_SAMPLES, max_eps=EPS),
        case("denclue", gd.denclue, bandwidth="30 m", max_count=10**6),
        case("k_distances", gd.k_distances),
        case("sweep", gd.sweep, max_count=10**6),
        case("speeds", gd.speeds, **fixes),
        case("detect_stays", gd.detect_stays, **fixes),
        case("kde", kde),
        case("kde, automatic bandwidth", gd.kde),
        case("kde, quartic", kde, kernel="quartic"),
        case("kde, adaptive", kde, adaptive=True, max_count=10**5),
        case("kde, within", kde, within=Input("window"), max_count=10**6),
        case("kde, by", kde, by=Input("group"), max_count=10**6),
        case("kde, time", kde, **fixes, max_count=10**6),
        case("density_at", gd.density_at, bandwidth=BANDWIDTH),
        case(
            "estimate_relative_risk",
            gd.estimate_relative_risk,
            controls=Input("controls"),
            bandwidth=BANDWIDTH,
            max_count=10**6,
        ),
        case(
            "find_hot_spots, 19 simulations",
            gd.find_hot_spots,
            bandwidth=BANDWIDTH,
            simulations=19,
            max_count=10**5,
        ),
        case("counts", gd.counts, resolution="500 m"),
        case("count_in, 1,600 zones", gd.count_in, polygons=Input("zones")),
        case("fit_gaussians, by", gd.fit_gaussians, by=vehicle),
        case("raster.sample", gd.Raster.sample, Input("raster")),
        case("hurricane.risk", hurricane.risk, tracks, max_count=10**6),
        case("hurricane.strikes", hurricane.strikes, tracks, max_count=10**5),
        case("hurricane.estimate_winds", hurricane.estimate_winds, tracks, max_count=10**5),
        case("hurricane.compute_exposure", hurricane.compute_exposure, tracks, max_count=10**5),
    ]


def list_other_cases():
    """Return the functions whose input is not a layer of points, and reading and writing."""
    case, fixed = create_case, partial(create_case, max_count=FIXED_SIZE)
    tracks, risk = Input("tracks"), Input("risk")
    on_dask = partial(create_case, client=Input("client"), max_count=10**6)
    max_counts = {"parquet": 10**7, "csv": 10**6, "gpkg": 10**5, "fgb": 10**5, "geojson": 10**5}

    def fit_estimator(lon_lat):
        gd.estimator.DBSCAN(1e-5, metric="haversine").fit(np.radians(lon_lat[:, ::-1]))

    def draw_risk(draw, places, path):
        save_plot(draw(places), path)

    return [
        case("dbscan, lines", gd.dbscan, Input("routes"), EPS, max_count=10**5),
        case("kde, lines", gd.kde, Input("routes"), BANDWIDTH, max_count=10**6),
        case(
            "dbscan, precomputed",
            partial(gd.dbscan, eps=20, metric="precomputed"),
            Input("distance_matrix"),
            max_count=10**5,
        ),
        case("estimator.DBSCAN", fit_estimator, Input("array"), max_count=10**6),
        case("dbcv", gd.dbcv, Input("clustering")),
        fixed("hurricane.read_tracks", hurricane.read_tracks, TRACKS),
        fixed("hurricane.lines", hurricane.lines, tracks),
        fixed("hurricane.genesis", hurricane.genesis, tracks),
        fixed("hurricane.landfalls", hurricane.landfalls, tracks, DATA / "ne_50m_land.zip"),
        fixed("hurricane.risk_map", hurricane.risk_map, tracks, bounds=BASIN_BOUNDS),
        fixed("hurricane.compute_footprint", hurricane.compute_footprint, tracks, "1980001S13173"),
        fixed(
            "hurricane.compute_wind_map",
            hurricane.compute_wind_map,
            tracks,
            25,
            bounds=BASIN_BOUNDS,
        ),
        case("plot_risk", draw_risk, plot_risk, risk, Output("map.png"), max_count=10**5),
        case("explore_risk", draw_risk, explore_risk, risk, Output("map.html"), max_count=10**5),
        on_dask(
            "distributed.dbscan", gd.distributed.dbscan, Input("path"), EPS, output=Output("a")
        ),
        on_dask("distributed.kde", gd.distributed.kde, Input("path"), BANDWIDTH),
        on_dask(
            "distributed.detect_stays",
            partial(gd.distributed.detect_stays, time="time", track="vehicle"),
            Input("path"),
            output=Output("b"),
        ),
        *(
            case(
                f"write, {suffix}", gd.write, Input("frame"), Output(f"o.{suffix}"), max_count=count
            )
            for suffix, count in max_counts.items()
        ),
        *(create_read_case(suffix, count) for suffix, count in max_counts.items()),
    ]


def list_method_cases():
    case, medium = create_method_case, partial(create_method_case, max_count=10**6)
    small = partial(create_method_case, max_count=10**5)
    layer, geotiff = Output("out.parquet"), Output("out.tif")
    drawn_results = "clustering", "stays", "raster", "stack"
    return [
        case("clustering", "table"),
        medium("clustering", "points"),
        case("clustering", "clusters"),
        medium("clustering", "clusters", hull="concave"),
        case("clustering", "to_file", layer),
        medium("stops", "clusters"),
        medium("stops", "get_visits"),
        medium("optics", "extract_dbscan", "30 m"),
        medium("optics", "extract_xi", 0.1),
        medium("optics", "get_hierarchy"),
        medium("optics", "plot_reachability"),
        medium("denclue", "attractors"),
        medium("k_distances", "eps_for_noise", 0.1),
        medium("k_distances", "plot"),
        medium("sweep", "plot"),
        *(case("stays", f"get_{name}") for name in ("stays", "locations")),
        *(medium("stays", f"get_{name}") for name in ("trips", "flows", "fixes")),
        case("stays", "to_file", layer),
        case("raster", "total"),
        case("raster", "peaks"),
        case("raster", "contours"),
        case("raster", "to_file", geotiff),
        medium("raster", "to_xarray"),
        Case("Raster.from_file", create_raster_read_calls, 10**7),
        medium("stack", "contours"),
        medium("stack", "to_file", geotiff),
        medium("gaussians", "ellipses"),
        medium("gaussians", "raster"),
        small("hot_spots", "to_file", layer),
        *(small("hot_spots", method) for method in ("summary", "plot", "explore")),
        *(medium(result, method) for result in drawn_results for method in ("summary", "plot")),
        *(small(result, "explore") for result in drawn_results),
    ]


def create_raster_read_calls(workload):
    workload.raster.to_file(path := workload.directory / "in.tif")
    return [partial(gd.Raster.from_file, path)]


def list_command_cases():
    case, path, output = create_command_case, Input("path"), ("-o", Output("out.parquet"))
    cluster = path, "--eps", EPS, "--min-samples", MIN_SAMPLES
    density = path, "--bandwidth", BANDWIDTH
    imports = [sys.executable, "-c", "import geopandas, numba"]
    return [
        create_case("importing geopandas and numba", subprocess.run, imports, max_count=FIXED_SIZE),
        case("cluster, to Parquet", *cluster, *output),
        case("cluster, to GeoPackage", *cluster, "-o", Output("out.gpkg"), max_count=10**5),
        case("cluster, HDBSCAN", path, "--method", "hdbscan", *output, max_count=10**6),
        case("cluster, OPTICS", *cluster, "--method", "optics", *output, max_count=10**6),
        case("cluster, DENCLUE", *density, "--method", "denclue", *output, max_count=10**6),
        case("density", *density, "-o", Output("out.tif")),
        case("eps", path, max_count=10**6),
        case("stays", path, "--time", "time", "--track", "vehicle", *output),
        case("hotspots", *density, "--simulations", 19, *output, max_count=10**5),
        case("risk", TRACKS, path, *output, max_count=10**6),
        case("wind", TRACKS, path, *output, max_count=10**5),
    ]


def validate_coverage(cases):
    """Raise `LookupError` if a public function or a command has no case."""
    public_names = {
        *(name for name in gd.__all__ if name.islower() and name not in ("hurricane", "threads")),
        *(f"hurricane.{name}" for name in hurricane.__all__),
        *(f"geodense {name}" for name in cli.main.commands),
    }
    if missing_names := public_names - {case.name.partition(",")[0] for case in cases}:
        raise LookupError(f"No case times {', '.join(sorted(missing_names))}.")


def measure_call(call):
    """Return the minimum seconds of `call`. A run that compiles a kernel does not count."""
    times = []
    while len(times) < 3 and sum(times) < REPEAT_SECONDS:
        with event.install_recorder("numba:compile") as compilations:
            start = time.perf_counter()
            call()
            seconds = time.perf_counter() - start
        if not compilations.buffer:
            times.append(seconds)
    return min(times)


def main(quick=False, sizes=SIZES, pattern=""):
    cases = [*list_point_cases(), *list_method_cases(), *list_other_cases(), *list_command_cases()]
    validate_coverage(cases)
    cases = [case for case in cases if re.search(pattern, case.name)]
    warnings.simplefilter("ignore", gd.GeodenseWarning)
    for count in sizes[:2] if quick else sizes:
        selected = [case for case in cases if count <= case.max_count]
        with ExitStack() as stack:  # compile the kernels, or load them from the cache
            workload = Workload(FIXED_SIZE, stack)
            for case in selected:
                if not case.name.startswith(("geodense ", "distributed.")):
                    case.create_calls(workload)[0]()
        print_header(f"Everything, {count:,} points", "call", "ms: array / GeoDataFrame / file")
        with ExitStack() as stack:
            workload = Workload(count, stack)
            for case in selected:
                times = map(measure_call, case.create_calls(workload))
                print_row(case.name, " / ".join(map(format_milliseconds, times)))
        if names := [case.name for case in cases if FIXED_SIZE < case.max_count < count]:
            print(f"\nLeft out at this size: {'; '.join(names)}.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--sizes", nargs="+", type=float, default=SIZES, help="numbers of points")
    parser.add_argument("--match", default="", help="a regular expression for the calls' names")
    options = parser.parse_args()
    main(sizes=list(map(int, options.sizes)), pattern=options.match)
