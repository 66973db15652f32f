"""`geodense stays`: find the stays, locations, trips and flows of GPS tracks."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

import geodense
from geodense.cli.console import run_command
from geodense.cli.dask import open_client, select_read_arguments
from geodense.cli.options import (
    PATH_TYPE,
    create_choice,
    execution_options,
    get_prefetch_path,
    group_option,
    metric_option,
    plot_option,
    pop_read_options,
    reading_options,
    reject_in_memory_options,
    scheduler_option,
    time_options,
)
from geodense.cli.output import OutputPipeline, tiles_option
from geodense.typing import HullType
lazy from geodense.io import read_layer
lazy from geodense.mobility.stays import detect_stays
lazy from geodense.plot.legends import format_count

_LAYER_OPTIONS = ("locations", "trips", "flows", "fixes")


@click.command("stays", short_help="Find the stays, trips and flows of GPS tracks.")
@click.argument("source", metavar="INPUT", type=PATH_TYPE)
@click.option(
    "-o",
    "--output",
    type=PATH_TYPE,
    help="One row per stay. A GeoPackage also gets the locations, trips and flows.",
)
@click.option("--locations", type=PATH_TYPE, help="One row per location, with its dwell time.")
@click.option("--trips", type=PATH_TYPE, help="One row per trip between two stays.")
@click.option("--flows", type=PATH_TYPE, help="One row per origin and destination.")
@click.option("--fixes", type=PATH_TYPE, help="The input rows, with their stay and location.")
@plot_option
@click.option("--plot-trips", is_flag=True, help="Embed each trip's path in a web map.")
@click.option("--plot-fixes", is_flag=True, help="Embed the fixes in a web map.")
@tiles_option
@time_options
@group_option("--track", help="Column of track or vehicle IDs.  [default: one track]")
@click.option(
    "--radius",
    metavar="DISTANCE",
    default="100 m",
    show_default=True,
    help="Maximum distance of a stay's fixes from their centre.",
)
@click.option(
    "--min-duration",
    metavar="DURATION",
    default="5 min",
    show_default=True,
    help="Minimum duration of a stay.",
)
@click.option(
    "--max-gap",
    metavar="DURATION",
    default="24 h",
    show_default=True,
    help="A longer interval between fixes ends a stay.",
)
@click.option(
    "--eps", metavar="DISTANCE", help="Stays this close share a location.  [default: --radius]"
)
@click.option(
    "--hull",
    type=create_choice(HullType),
    default="convex",
    show_default=True,
    help="The type of each location's polygon.",
)
@metric_option
@reading_options
@scheduler_option
@execution_options
def run_stays(
    source: Path,
    output: Path | None,
    plot: Path | None,
    plot_trips: bool,
    plot_fixes: bool,
    tiles: str,
    hull: HullType,
    scheduler: str | None,
    overwrite: bool,
    threads: int | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Find where and when the tracks in INPUT stayed, and their trips between those stays.

    \b
    geodense stays fixes.csv --time time --track vessel -o stays.gpkg --plot stays.html
    geodense stays phone.gpx --time time --radius 50m --min-duration 10min --trips trips.csv
    geodense stays fixes/ --time time --track vessel -o stays/ --scheduler local
    """
    if options["time"] is None:
        raise click.UsageError("Give --time, the column of each fix's date and time.")
    if (plot_trips or plot_fixes) and plot is None:
        raise click.UsageError("--plot-trips and --plot-fixes require --plot FILE.html.")
    read_options = pop_read_options(options)
    paths = {name: options.pop(name) for name in _LAYER_OPTIONS}
    with run_command(threads, get_prefetch_path(source)) as console:
        pipeline = OutputPipeline[Any](console, [source], overwrite=overwrite, as_json=as_json)
        result: Any
        if scheduler is None:
            pipeline.add_layer_files(
                [output, *paths.values()], lambda stays: stays.to_file(output, hull=hull, **paths)
            )
            pipeline.add_plot(
                plot,
                lambda stays: stays.plot(),
                lambda stays: stays.explore(
                    trips=plot_trips, fixes=plot_fixes, hull=hull, tiles=tiles
                ),
            )
            console.start_step("Reading")
            layer = read_layer(source, **read_options)
            console.start_step("Detecting stays")
            result = detect_stays(layer, crs=read_options["crs"], **options)
        else:
            reject_in_memory_options(paths | {"plot": plot, f"hull {hull}": hull != "convex"})
            if output is None:
                raise click.UsageError("--scheduler requires -o DIRECTORY for the tables.")
            options |= select_read_arguments(read_options)
            pipeline.reserve_paths(output)
            with open_client(scheduler, console) as client:
                result = geodense.distributed.detect_stays(
                    source, output=output, client=client, on_step=console.start_step, **options
                )
        summary = result.summary()
        pipeline.write_and_report(result, summary, _format_summary(summary, result.settings))


def _format_summary(summary: dict[str, Any], settings: str) -> Iterator[str]:
    tracks, stays, locations, trips, flows, rows = (
        format_count(summary[f"{noun}s"], noun)
        for noun in ("track", "stay", "location", "trip", "flow", "row")
    )
    yield f"{settings}, {summary['metric']}"
    yield f"{stays} at {locations}, and {trips} in {flows}, from {rows} of {tracks}"
    if dwell := summary["dwell_h"]:
        gap_fraction = summary["gap_h"] / dwell
        yield f"{dwell:,.1f} h of dwell, {gap_fraction:.0%} of it in intervals over 1 h (gap_h)"
    for kind in ("staying", "moving", "missing"):
        if count := summary[kind]:
            reason = "  (no usable location, time or track)" if kind == "missing" else ""
            yield f"  {kind:<8}{count:>12,}{count / summary['rows']:>8.1%}{reason}"
    if summary["advice"]:
        yield summary["advice"]
