"""`geodense density`: estimate the kernel density of points, tracks or lines as a raster."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, cast

import click

import geodense
from geodense.cli.console import run_command
from geodense.cli.dask import open_client, select_read_arguments
from geodense.cli.options import (
    PATH_TYPE,
    create_choice,
    execution_options,
    format_flag,
    get_prefetch_path,
    group_option,
    metric_option,
    plot_option,
    pop_read_options,
    reading_options,
    reject_in_memory_options,
    scheduler_option,
    select_control_options,
    time_options,
    weights_option,
)
from geodense.cli.output import OutputPipeline, tiles_option
from geodense.density.choices import EdgeCorrection, KernelName
from geodense.typing import DensityScale
lazy from geodense.cli.console import Console
lazy from geodense.io import read_layer
lazy from geodense.raster.raster import Raster
lazy from geodense.raster.stack import RasterStack

type _Result = Raster | RasterStack

_BANDWIDTH_SELECTOR_NOTES = {
    "auto": " (estimated from the points)",
    "cv": " (cross-validated)",
    "scott": " (Scott's rule)",
}
#: Options that the relative risk does not take.
_KDE_ONLY_OPTIONS = "time", "date_order", "track", "max_gap", "edge", "kernel", "adaptive", "by"
_IN_MEMORY_OPTIONS = "within", "kernel", "adaptive", "by", "controls"
#: Options that have no effect without another one.
_REQUIRED_OPTIONS = {
    "shares": "contours",
    "levels": "contours",
    "explode": "contours",
    "top": "peaks",
    "land": "plot",
    "vmin": "plot",
    "vmax": "plot",
    "cmap": "plot",
    "track": "time",
    "max_gap": "time",
    "date_order": "time",
    "shuffle_directory": "time",
    "edge": "within",
    "control_weights": "controls",
    "min_controls": "controls",
}
#: The lines of the text summary that come from tags. A tag that is 0 or absent has no line.
_TAG_FORMATS = {
    "points": "points: {:,}",
    "lines": "lines: {:,}",
    "controls": "controls: {:,}",
    "missing": "missing: {:,} (no usable location or weight)",
    "outside": "outside the study area: {:,.7g} (left out)",
    "duration_h": "time: {:,.1f} h",
    "gap_h": "time in gaps: {:,.1f} h (left out)",
    "length_km": "length: {:,.1f} km",
    "edge": "edge correction: {}",
}


class _DensityCommand(click.Command):
    """Joins the four values of `--bounds` into one argument, so that `trim` is valid too."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        for start in reversed([i + 1 for i, argument in enumerate(args) if argument == "--bounds"]):
            first_value = "".join(args[start : start + 1])
            if first_value != "trim" and len(_split_values(first_value)) == 1:
                args = [*args[:start], " ".join(args[start : start + 4]), *args[start + 4 :]]
        return super().parse_args(ctx, args)


def _split_values(text: str) -> list[str]:
    return text.replace(",", " ").split()


def _parse_floats(
    _context: click.Context, option: click.Parameter, text: str | None
) -> list[float] | None:
    try:
        return None if text is None else [float(value) for value in _split_values(text)]
    except ValueError:
        raise click.BadParameter(f"{text!r} is not of the form {option.metavar}.") from None


def _parse_bounds(
    context: click.Context, option: click.Parameter, text: str | None
) -> list[float] | str | None:
    return text if text == "trim" else _parse_floats(context, option, text)


@click.command("density", cls=_DensityCommand, short_help="Map the density of points as a GeoTIFF.")
@click.argument("source", metavar="INPUT", type=PATH_TYPE)
@click.option("-o", "--output", type=PATH_TYPE, help="The raster, such as density.tif.")
@click.option(
    "--contours", type=PATH_TYPE, help="Polygons of the densest regions, such as core.gpkg."
)
@click.option(
    "--peaks", type=PATH_TYPE, help="The local maxima as ranked points, such as peaks.gpkg."
)
@plot_option
@click.option(
    "--bandwidth",
    metavar="DISTANCE",
    help="The kernel's σ, such as 200m; auto, cv or scott; or a column.  [default: auto]",
)
@click.option(
    "--kernel", type=create_choice(KernelName), help="The kernel function.  [default: gaussian]"
)
@click.option("--adaptive", is_flag=True, help="Use narrower kernels where the points are dense.")
@click.option("--resolution", metavar="DISTANCE", help="Height of a pixel, at most σ.")
@click.option(
    "--bounds",
    metavar="W S E N|trim",
    callback=_parse_bounds,
    help="In the input's CRS; trim excludes distant outliers.  [default: all points]",
)
@click.option("--like", type=PATH_TYPE, help="A GeoTIFF that supplies the grid and the bandwidth.")
@click.option(
    "--scale",
    type=create_choice(DensityScale),
    help="The kernel sum, points per km², or probability per km².  [default: intensity]",
)
@weights_option
@click.option("--within", type=PATH_TYPE, help="Polygons of the study area.")
@click.option(
    "--edge",
    type=create_choice(EdgeCorrection),
    help="Edge correction for --within.  [default: uniform]",
)
@group_option("--by", help="Column of groups, each of which gets a band.")
@time_options
@group_option("--track", help="With --time, the column of vehicles. Maps hours, not fixes.")
@click.option(
    "--max-gap", metavar="DURATION", help="Leave out longer intervals between fixes.  [default: 1h]"
)
@click.option("--controls", type=PATH_TYPE, help="Map the risk of INPUT relative to these points.")
@click.option(
    "--min-controls",
    type=float,
    help="Leave pixels empty where fewer controls than this support the ratio.",
)
@click.option("--control-weights", metavar="COLUMN", help="Column of weights in --controls.")
@click.option(
    "--shares",
    metavar="FRACTION,...",
    callback=_parse_floats,
    help="Fraction of the mass inside each contour.  [default: 0.5,0.95]",
)
@click.option(
    "--levels",
    metavar="VALUE,...",
    callback=_parse_floats,
    help="Density of each contour, instead of --shares.",
)
@click.option("--explode", is_flag=True, help="Write each polygon of a contour as its own row.")
@click.option("--top", type=click.IntRange(1), help="Maximum number of peaks.  [default: all]")
@click.option("--land", type=PATH_TYPE, help="Background polygons for a figure.")
@click.option("--vmin", type=float, help="The value at the low end of the colour scale.")
@click.option("--vmax", type=float, help="The value at the high end of the colour scale.")
@click.option("--cmap", metavar="NAME", help="A Matplotlib colormap, such as viridis.")
@tiles_option
@metric_option
@reading_options
@scheduler_option
@click.option(
    "--shuffle-directory",
    type=PATH_TYPE,
    help="With --scheduler and --time, where the workers sort the fixes.  [default: temporary]",
)
@execution_options
def run_density(
    source: Path,
    output: Path | None,
    tiles: str,
    scheduler: str | None,
    overwrite: bool,
    threads: int | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Map the kernel density of the points, tracks or lines in INPUT.

    \b
    geodense density fixes.csv --bandwidth 200m -o harbor.tif --contours hotspots.gpkg
    geodense density fixes.csv --time time --track vessel -o hours.tif
    geodense density crimes.gpkg --within city.gpkg --by month --plot months.png
    geodense density cases.gpkg --controls population.gpkg -o risk.tif
    geodense density night.csv --like day.tif -o night.tif --plot night.png
    geodense density fixes/ --bandwidth 200m -o year.tif --scheduler local
    """
    read_options = pop_read_options(options)
    # Options that were not given are left to the defaults of the library.
    options = {name: v for name, v in options.items() if v is not None and v is not False}
    _validate_combination(options)
    if scheduler is not None:
        reject_in_memory_options({name: options.get(name) for name in _IN_MEMORY_OPTIONS})
        read_options = select_read_arguments(read_options)
    elif "shuffle_directory" in options:
        raise click.UsageError("You need --scheduler for --shuffle-directory.")
    with run_command(threads, get_prefetch_path(source)) as console:
        inputs = [source, *map(options.get, ("like", "land", "within", "controls"))]
        pipeline = OutputPipeline[_Result](console, inputs, overwrite=overwrite, as_json=as_json)
        pipeline.add_raster(output, lambda result: result)
        _add_derived_outputs(pipeline, options, tiles)
        if scheduler is None:
            result = _estimate_in_memory(console, source, read_options, options)
        else:
            with open_client(scheduler, console) as client:
                result = geodense.distributed.kde(
                    source, client=client, on_step=console.start_step, **read_options, **options
                )
        summary = _summarize_result(result)
        selector = options.get("bandwidth", None if "like" in options else "auto")
        lines = _format_summary(summary, selector, is_ratio="controls" in options)
        pipeline.write_and_report(result, summary, lines)


def _validate_combination(options: dict[str, Any]) -> None:
    for name, required in _REQUIRED_OPTIONS.items():
        if name in options and required not in options:
            raise click.UsageError(f"You need {format_flag(required)} for {format_flag(name)}.")
    conflicts = [("by", "peaks"), *(("controls", name) for name in (*_KDE_ONLY_OPTIONS, "scale"))]
    for name, other in conflicts:
        if name in options and other in options:
            raise click.UsageError(
                f"{format_flag(other)} is not supported with {format_flag(name)}; omit one of them."
            )


def _add_derived_outputs(
    pipeline: OutputPipeline[_Result], options: dict[str, Any], tiles: str
) -> None:
    """Add the contours, the peaks and the plot, and remove their options from `options`."""

    def pop_options(*names: str) -> dict[str, Any]:
        return {name: options.pop(name) for name in names if name in options}

    contour_options = pop_options("levels", "shares", "explode")
    color_options = pop_options("vmin", "vmax", "cmap")
    top, land = options.pop("top", None), options.pop("land", None)
    pipeline.add_layer(
        options.pop("contours", None), "contours", lambda result: result.contours(**contour_options)
    )
    pipeline.add_layer(
        options.pop("peaks", None), "peaks", lambda result: cast(Raster, result).peaks(top)
    )
    pipeline.add_plot(
        options.pop("plot", None),
        lambda result: result.plot(land=land, **color_options),
        lambda result: result.explore(tiles=tiles, **color_options),
    )


def _estimate_in_memory(
    console: Console, source: Path, read_options: dict[str, Any], options: dict[str, Any]
) -> _Result:
    console.start_step("Reading")
    layer, arguments = read_layer(source, **read_options), options | {"crs": read_options["crs"]}
    if "controls" not in options:
        console.start_step("Estimating the density")
        return cast(_Result, geodense.kde(layer, **arguments))
    path = arguments.pop("controls")
    controls = read_layer(path, **select_control_options(read_options, source, path))
    console.start_step("Estimating the relative risk")
    return geodense.estimate_relative_risk(layer, controls, **arguments)


def _summarize_result(result: _Result) -> dict[str, Any]:
    """Return the JSON summary. Distances are in meters or, without a CRS, in coordinate units."""
    summary = result.summary()
    parts = summary.get("groups", [summary])
    names = "metric", "bandwidth", "resolution", "bounds", "crs", "unit", "total", "by", "groups"
    return {
        **{name: summary[name] for name in names if name in summary},
        "shape": result.grid.shape,
        "maximum": max((part["max"] for part in parts if part["max"] is not None), default=None),
        **parts[0]["tags"],
    }


def _format_summary(summary: dict[str, Any], selector: str | None, is_ratio: bool) -> Iterator[str]:
    def format_distance(name: str) -> str:
        return f"{summary[name]}" if summary["crs"] else f"{summary[name]:.6g}"

    title = "Relative risk" if is_ratio else f"{summary['kernel'].capitalize()} density"
    bandwidth = "per point" if summary["bandwidth"] is None else format_distance("bandwidth")
    notes = _BANDWIDTH_SELECTOR_NOTES.get(selector or "", "") + ", adaptive" * (
        "adaptive" in summary
    )
    yield f"{title}, bandwidth {bandwidth}{notes}, {summary['metric']}"
    for name, template in _TAG_FORMATS.items():
        if summary.get(name):
            yield f"  {template.format(summary[name])}"
    if "groups" in summary:
        yield f"  groups: {len(summary['groups']):,}"
    row_count, column_count = summary["shape"]
    resolution = format_distance("resolution")
    yield f"  pixels: {row_count:,} rows × {column_count:,} columns of {resolution}"
    if summary["maximum"] is not None:
        yield f"  maximum: {summary['maximum']:,.6g} {summary['unit']}"
