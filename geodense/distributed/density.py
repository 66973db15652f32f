"""Kernel density of a Parquet dataset. Densities are additive, so only tracks need a shuffle."""

import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from itertools import islice, product
from typing import Any

import numpy as np
from distributed import Client
from numpy.typing import NDArray

from geodense._numba.kdtree.kernel_functions import Kernel
from geodense.density.density_rasters import create_density_raster
from geodense.density.grid_selection import resolve_grid
from geodense.density.influence import compute_influence_grid
from geodense.density.scales import SCALES, compute_scale_factor, get_scale_unit
from geodense.density.smoother import Smoother
from geodense.density.trim import is_trim
from geodense.distributed.dataset import open_dataset, to_absolute_path
from geodense.distributed.density_sources import (
    BatchLoader,
    DensitySource,
    create_point_source,
    create_track_source,
    resolve_empty_bandwidth,
)
from geodense.distributed.point_options import PointOptions, TimeColumns
from geodense.distributed.sorted_fixes import sort_dataset
from geodense.distributed.statistics import compute_statistics
from geodense.distributed.storage import create_shuffle_store
from geodense.distributed.workers import TaskRunner
from geodense.errors import InputError, Parameter, validate_choice
from geodense.inputs.point_set import PointSet
from geodense.inputs.segments import parse_max_gap, validate_time_options
from geodense.raster.grid import RasterGrid, warn_if_empty
from geodense.raster.raster import Raster
from geodense.typing import (
    BandwidthLike,
    BoundsLike,
    CRSLike,
    DateOrder,
    DensityScale,
    DistanceLike,
    DurationLike,
    MetricName,
    RasterLike,
    StrPath,
)

#: A task computes a horizontal strip of the raster, with this many pixels per point of a tile.
_STRIP_PIXELS_PER_POINT = 8
_MIN_STRIP_PIXELS = 2**23
#: More tasks balance the load better, but each one sends a strip to the client.
_TASKS_PER_THREAD = 4


def kde(
    directory: StrPath,
    bandwidth: BandwidthLike | None = None,
    *,
    client: Client,
    resolution: DistanceLike | None = None,
    bounds: BoundsLike | None = None,
    like: RasterLike | None = None,
    weights: str | None = None,
    scale: DensityScale = "intensity",
    time: TimeColumns | None = None,
    track: str | None = None,
    max_gap: DurationLike = "1 h",
    date_order: DateOrder | None = None,
    shuffle_directory: StrPath | None = None,
    metric: MetricName = "auto",
    crs: CRSLike | None = None,
    x: str | None = None,
    y: str | None = None,
    keep_zeros: bool = False,
    tile_points: int | None = None,
    on_step: Callable[[str], None] | None = None,
) -> Raster:
    """Run `geodense.kde` on Dask, on the Parquet files in `directory`.

    Args:
        directory: A directory of Parquet files, or one file. The client and all workers must
            have access to it under the same path.
        bandwidth: The Gaussian's σ, such as "200 m", or a selector: "auto", "cv" or "scott". The
            default is the bandwidth of `like`, or else "auto". Without `time`, a selector uses a
            random sample if there are over 524,288 points.
        client: The Dask client to run on.
        resolution: The height of a pixel, at most `bandwidth`.
        bounds: West, south, east, north in the CRS of the points. By default, their extent.
        like: A `Raster` or a GeoTIFF that supplies the grid and the default bandwidth.
        weights: The name of a column of weights. Like `track`, it may be a hive partition.
        scale: "intensity" (points per km²), "probability", or "influence" (the kernel sum).
        time: The column of times, or a date column and a time-of-day column. The density is then
            that of the time between fixes, in hours per km².
        track: With `time`, the column of vehicles. By default there is one track.
        max_gap: With `time`, longer intervals are left out, with a warning.
        date_order: "dmy" or "mdy", for dates such as 03/06/2024.
        shuffle_directory: With `time`, a directory or URL that all workers can write to, where the
            fixes are sorted. By default the temporary directory, which suits one machine.
        metric: "haversine", "projected", or "auto" to select one from the CRS and the extent.
        crs: The CRS of files that declare none.
        x: The column of x or longitude, if it is not detected.
        y: The column of y or latitude, if it is not detected.
        keep_zeros: Treat rows at exactly 0°, 0° as positions; see `geodense.read`.
        tile_points: The number of points per task. By default, derived from the workers' memory.
        on_step: Called with the name of each step as it starts.

    Returns:
        The density. Its `tags` count the valid `points` and the `missing` rows.

    Raises:
        InputError: An argument or a row is invalid, the files have incompatible schemas, or
            `bounds` is "trim", which needs all points in memory.
        FileError: A file cannot be read.
        GeodenseError: A task was cancelled, or its workers died repeatedly.

    Examples:
        >>> from geodense.distributed import connect, kde
        >>> with connect("local", n_workers=1) as client:
        ...     raster = kde("data/ais-nyharbor-2020-12-week1.parquet", "500 m", client=client)
        >>> round(raster.total() / raster.tags["points"], 3)
        1.0
    """
    validate_choice("scale", scale, SCALES)
    if is_trim(bounds):
        raise InputError(
            t"{Parameter('bounds', 'trim')} is not supported on Dask; "
            t"give west, south, east, north."
        )
    validate_time_options(time, track, date_order)
    parse_max_gap(max_gap)
    runner = TaskRunner(client, on_step)
    options = PointOptions(
        x, y, crs, metric, weights, keep_zeros or None, None, track, time, date_order
    )
    dataset = open_dataset(runner, directory, options, tile_points)
    resolve_empty_bandwidth(dataset.metric, bandwidth, like)  # fails before the first pass
    dataset = replace(dataset, options=options.select_tracks())
    dataset, statistics = compute_statistics(runner, dataset)
    with ExitStack() as stack:
        if time is None:
            source = create_point_source(runner, dataset, statistics, bandwidth, like)
        else:
            parent = to_absolute_path(shuffle_directory or tempfile.gettempdir())
            store = stack.enter_context(create_shuffle_store(parent / "geodense"))
            fixes, _ = sort_dataset(runner, store, dataset, statistics)
            source = create_track_source(runner, fixes, max_gap, bandwidth, like)
        extent_points = PointSet.from_coordinates(source.extent_points, dataset.metric)
        grid, sigma = resolve_grid(
            extent_points,
            source.sigma,
            resolution=resolution,
            bounds=bounds,
            like=like,
            window=None,
            kernel=Kernel.GAUSSIAN,
            may_widen=source.is_selected,
        )
        scale_factor = compute_scale_factor(scale, dataset.metric, sigma, source.total_weight)
        strips = list(_iter_strips(grid, dataset.tile_points))
        values = _sum_strips(runner, source, strips, sigma, scale_factor)
    if source.total_weight and (bounds is not None or like is not None):
        warn_if_empty(values, extent_points)
    tags = {"points": statistics.point_count, "missing": dataset.row_count - statistics.point_count}
    smoother = Smoother(scale=scale)
    unit = get_scale_unit(scale, dataset.metric, weights is not None, quantity=source.quantity)
    mass = smoother.compute_total_mass(dataset.metric, sigma, source.total_weight)
    return create_density_raster(
        values, grid, dataset.metric, sigma, smoother, unit, mass, tags | source.tags
    )


def _sum_strips(
    runner: TaskRunner,
    source: DensitySource,
    strips: Sequence[RasterGrid],
    sigma: float,
    scale_factor: float,
) -> NDArray[Any]:
    """Return the density of `source` on the grid that `strips` divide."""
    tasks_per_strip = min(len(source.loaders), _TASKS_PER_THREAD * runner.thread_count)
    loader_groups = [source.loaders[i::tasks_per_strip] for i in range(tasks_per_strip)]
    partial_sums = runner.iter_results(
        "Estimating the density",
        partial(_compute_strip, sigma, scale_factor),
        *zip(*product(strips, loader_groups), strict=True),
    )
    return np.concatenate([_sum_arrays(islice(partial_sums, tasks_per_strip)) for _ in strips])


def _iter_strips(grid: RasterGrid, tile_points: int) -> Iterator[RasterGrid]:
    row_count, column_count = grid.shape
    strip_pixels = max(_STRIP_PIXELS_PER_POINT * tile_points, _MIN_STRIP_PIXELS)
    strip_rows = max(strip_pixels // column_count, 1)
    for first_row in range(0, row_count, strip_rows):
        north = grid.north - first_row * grid.pixel_height
        shape = min(strip_rows, row_count - first_row), column_count
        yield replace(grid, north=north, shape=shape)


def _compute_strip(
    sigma: float, scale_factor: float, strip: RasterGrid, loaders: Sequence[BatchLoader]
) -> NDArray[Any]:
    return _sum_arrays(
        compute_influence_grid(points, strip, sigma, scale_factor)
        for iter_batches in loaders
        for points in iter_batches(sigma, strip)
    )


def _sum_arrays(arrays: Iterable[NDArray[Any]]) -> NDArray[Any]:
    """Sum `arrays` in order, in float64, and return the result in their common dtype."""
    total: Any = np.float64(0)
    dtype = np.dtype(np.float32)
    for array in arrays:
        total += array
        dtype = np.promote_types(dtype, array.dtype)
    return total.astype(dtype)
