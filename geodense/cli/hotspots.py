"""The `hotspots` command."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from geodense.cli.console import run_command
from geodense.cli.options import (
    PATH_TYPE,
    execution_options,
    get_prefetch_path,
    metric_option,
    plot_option,
    pop_read_options,
    reading_options,
    select_control_options,
    weights_option,
)
from geodense.cli.output import OutputPipeline, tiles_option
lazy from geodense.density.hot_spot_result import HotSpots
lazy from geodense.density.hot_spots import find_hot_spots
lazy from geodense.io import read_layer

_MAX_LISTED_REGIONS = 10


@click.command("hotspots")
@click.argument("source", metavar="INPUT", type=PATH_TYPE)
@click.option("-o", "--output", type=PATH_TYPE, help="Write the regions as polygons.")
@plot_option
@click.option(
    "--bandwidth",
    metavar="DISTANCE",
    default="auto",
    show_default=True,
    help="The scale of the hot spots, such as 200m; or auto, cv or scott.",
)
@click.option("--within", type=PATH_TYPE, help="Polygons of the study area.")
@click.option("--controls", type=PATH_TYPE, help="Points that sample the population at risk.")
@weights_option
@click.option("--control-weights", metavar="COLUMN", help="Column of population in --controls.")
@click.option("--simulations", default=999, show_default=True, help="Number of simulated maps.")
@click.option("--alpha", default=0.05, show_default=True, help="Probability of any false region.")
@click.option("--seed", default=0, show_default=True, help="Seed of the simulations.")
@click.option("--land", type=PATH_TYPE, help="Background polygons for a figure.")
@tiles_option
@metric_option
@reading_options
@execution_options
def run_hotspots(
    source: Path,
    output: Path | None,
    plot: Path | None,
    within: Path | None,
    controls: Path | None,
    land: Path | None,
    tiles: str,
    overwrite: bool,
    threads: int | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Find the regions where the points in INPUT are denser than chance allows.

    \b
    geodense hotspots crimes.gpkg --within city.gpkg -o hotspots.gpkg
    geodense hotspots cases.csv --controls controls.csv --bandwidth 1km --plot map.png
    """
    read_options = pop_read_options(options)
    if land and not plot:
        raise click.UsageError("--land needs --plot FILE.")
    with run_command(threads, get_prefetch_path(source)) as console:
        inputs = [source, within, controls, land]
        pipeline = OutputPipeline[HotSpots](console, inputs, overwrite=overwrite, as_json=as_json)
        pipeline.add_layer(output, "hotspots", lambda regions: regions)
        pipeline.add_plot(
            plot,
            lambda regions: regions.plot(land=land),
            lambda regions: regions.explore(tiles=tiles),
        )
        console.start_step("Reading")
        points = read_layer(source, **read_options)
        control_layer = None
        if controls:
            control_options = select_control_options(read_options, source, controls)
            control_layer = read_layer(controls, **control_options)
        console.start_step("Simulating")
        regions = find_hot_spots(
            points, within=within, controls=control_layer, crs=read_options["crs"], **options
        )
        table = regions.drop(columns="geometry")
        summary = {**regions.summary(), "regions": table.to_dict("records")}
        pipeline.write_and_report(regions, summary, _format_summary(summary))


def _format_summary(summary: dict[str, Any]) -> Iterator[str]:
    null = {
        "uniform": f"a uniform distribution in {_describe_window(summary)}",
        "random labeling": f"{summary['controls'] or 0:,} controls",
        "population": f"the population of {summary['controls'] or 0:,} controls",
    }[summary["null"]]
    bandwidth = summary["bandwidth"]
    bandwidth_text = f"{bandwidth:.6g}" if type(bandwidth) is float else str(bandwidth)
    yield f"Tested {summary['points']:,} points against {null}."
    if summary["missing"]:
        yield f"Rows without a location or a weight: {summary['missing']:,}."
    yield f"Bandwidth {bandwidth_text}, {summary['simulations']:,} simulations."
    count, alpha = summary["hot_spots"], summary["alpha"]
    if not count:
        yield f"No hot spot at p <= {alpha:g}; the lowest p-value is {summary['p_value']:.3g}."
        return
    yield f"{count:,} hot spot{'' if count == 1 else 's'} at p <= {alpha:g}:"
    for region in summary["regions"][:_MAX_LISTED_REGIONS]:
        area = f"{region['area_km2']:,.4g} km²" if "area_km2" in region else f"{region['area']:.4g}"
        weight = f" of weight {region['weight']:,.6g}" if "weight" in region else ""
        yield (
            f"  p = {region['p_value']:.3g}: {region['size']:,} points{weight}, "
            f"{region['expected']:,.1f} expected, area {area}"
        )
    if count > _MAX_LISTED_REGIONS:
        yield f"  and {count - _MAX_LISTED_REGIONS:,} more"


def _describe_window(summary: dict[str, Any]) -> str:
    is_declared = summary["window"] == "within"
    return "the study area" if is_declared else "their convex hull (set the area with --within)"
