"""`geodense risk`: the historical frequency of storm strikes at locations."""

from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

import click
lazy import geopandas

from geodense.cli.console import run_command
from geodense.cli.options import PATH_TYPE, base_reading_options, execution_options, plot_option
from geodense.cli.output import OutputPipeline, plot_columns_option, tiles_option
from geodense.cli.track_options import (
    format_record_lines,
    map_extent_options,
    read_command_tracks,
    track_options,
    validate_map_options,
)
from geodense.errors import InputError
lazy from geodense.hurricane import risk_map, strikes
lazy from geodense.hurricane.basins import BasinCode
lazy from geodense.hurricane.seasons import SeasonSelection
lazy from geodense.hurricane.shape_locations import ShapeLocations
lazy from geodense.hurricane.strike_map import RiskMapValue
lazy from geodense.hurricane.strike_model import StrikeModel, resolve_places
lazy from geodense.hurricane.strike_parameters import StrikeParameters
lazy from geodense.hurricane.strike_risk import compute_risk_layer
lazy from geodense.hurricane.summary import RiskResult, get_location_names, summarize_risk
lazy from geodense.io import read_layer
lazy from geodense.plot.qgis_styles import create_risk_style
lazy from geodense.plot.risk import plot_risk
lazy from geodense.plot.web import explore_risk
lazy from geodense.raster.raster import Raster


@click.command("risk", short_help="Count the storms that struck places, and map how often.")
@click.argument("tracks", nargs=-1, required=True, type=PATH_TYPE)
@click.argument("places", type=PATH_TYPE)
@click.option(
    "-o", "--output", type=PATH_TYPE, help="The places with their results, such as risk.gpkg."
)
@click.option("--map", "map_path", type=PATH_TYPE, help="GeoTIFF of the smoothed return period.")
@click.option(
    "--strikes", "strikes_path", type=PATH_TYPE, help="Each place's strikes, counted and excluded."
)
@plot_option
@plot_columns_option
@tiles_option
@click.option("--land", type=PATH_TYPE, help="Polygons to draw as land.  [default: packaged]")
@click.option(
    "--radius",
    default="50 nmi",
    show_default=True,
    help="Maximum strike distance; 0 for crossing a shape.",
)
@click.option("--min-wind", default="64", show_default=True, help="Knots, or such as '74 mph'.")
@click.option(
    "--exclude-status",
    multiple=True,
    default=["EX"],
    show_default=True,
    help="Statuses that do not count, such as EX,LO; '' for none.",
)
@click.option(
    "--bandwidth", default="auto", show_default=True, help="σ of the smoothing, such as 75km."
)
@click.option("--horizon", default=30.0, show_default="30", help="Years that `chance` is for.")
@click.option(
    "--value",
    type=click.Choice(["return_period", "rate"]),
    default="return_period",
    show_default=True,
    help="The map's quantity.",
)
@click.option("--resolution", help="Height of a pixel, such as 5km or 0.25deg.  [default: 0.1°]")
@map_extent_options
@track_options
@base_reading_options
@execution_options
def run_risk(
    tracks: tuple[Path, ...],
    places: Path,
    output: Path | None,
    map_path: Path | None,
    strikes_path: Path | None,
    plot: Path | None,
    plot_columns: tuple[str, ...],
    tiles: str,
    land: Path | None,
    radius: str,
    min_wind: str,
    seasons: SeasonSelection,
    exclude_status: tuple[str, ...],
    bandwidth: str,
    horizon: float,
    value: RiskMapValue,
    resolution: str | None,
    bounds: tuple[float, ...] | None,
    basin: BasinCode | None,
    overwrite: bool,
    threads: int | None,
    as_json: bool,
    **read_options: Any,
) -> None:
    """Count the storms in TRACKS that struck each of PLACES, with return periods and a map.

    TRACKS are HURDAT2, IBTrACS, ATCF, JMA or STORM files, or tables of fixes. PLACES are
    points, lines or polygons. The result is historical strike frequency: not a forecast, nor a
    model of wind fields or damage. --layer, --x, --y and --crs apply to PLACES.

    \b
    geodense risk hurdat2.txt cities.gpkg -o risk.gpkg --map return-period.tif --plot risk.png
    """

    def list_strikes(result: RiskResult) -> geopandas.GeoDataFrame:
        table = strikes(result.model, result.locations, include_excluded=True)
        names = get_location_names(result.locations.layer, table["place"].to_numpy())
        table.insert(1, "place_name", names)
        return table

    @cache  # the GeoTIFF and the plot share one map
    def compute_map(model: StrikeModel) -> Raster:
        console.start_step("Mapping")
        return risk_map(model, value=value, resolution=resolution, bounds=bounds, basin=basin)

    def compute_background(result: RiskResult) -> Raster | None:
        """Return the map, unless it would show the risk at points behind the risk of shapes."""
        return None if isinstance(result.locations, ShapeLocations) else compute_map(result.model)

    def render_figure(result: RiskResult) -> object:
        extent = compute_map(result.model).grid.bounds if basin else bounds
        frame, title = result.risk_layer.to_frame(), result.model.format_title()
        raster = compute_background(result)
        return plot_risk(frame, raster=raster, title=title, land=land or True, bounds=extent)

    def render_web_map(result: RiskResult) -> object:
        frame, title = result.risk_layer.to_frame(), result.model.format_title().replace("\n", ", ")
        raster = compute_background(result)
        return explore_risk(frame, raster=raster, title=title, tiles=tiles, columns=plot_columns)

    with run_command(threads) as console:
        inputs = [*tracks, places, land]
        pipeline = OutputPipeline[RiskResult](console, inputs, overwrite=overwrite, as_json=as_json)
        pipeline.add_layer(
            output, "risk", lambda result: result.risk_layer, style=create_risk_style()
        )
        pipeline.add_raster(map_path, lambda result: compute_map(result.model))
        pipeline.add_layer(strikes_path, "strikes", list_strikes)
        pipeline.add_plot(plot, render_figure, render_web_map)
        validate_map_options(bool(map_path or plot), resolution, bounds, basin)
        if land and not plot:
            raise InputError("--land is drawn behind a figure; add --plot FILE.")
        parameters = StrikeParameters.from_arguments(
            radius=radius,
            min_wind=min_wind,
            seasons=seasons,
            exclude_status=",".join(exclude_status),
            bandwidth=bandwidth,
        )

        console.start_step("Reading")
        # The library functions accept a model and resolved locations, so each is prepared once.
        model = StrikeModel(read_command_tracks(tracks, read_options), parameters)
        locations = resolve_places(read_layer(places, **read_options))
        console.start_step("Counting strikes")
        result = RiskResult(model, locations, compute_risk_layer(model, locations, horizon))
        summary = summarize_risk(result)
        lines = _format_summary(summary, parameters.format_criterion())
        pipeline.write_and_report(result, summary, lines, closing_lines=())


def _format_summary(summary: dict[str, Any], criterion: str) -> Iterator[str]:
    yield from format_record_lines(criterion, summary)
    yield (
        f"{summary['places']:,} places: {summary['struck']:,} struck, {summary['quiet']:,} never "
        f"struck, {summary['uncovered']:,} not covered"
        + (f", {summary['missing']:,} without a location." if summary["missing"] else ".")
    )
    if summary["most_struck"]:
        yield f"\n{'Most often struck':<28}{'storms':>6}  return period in years (95% interval)"
    for location in summary["most_struck"]:
        yield (
            f"{location['place']:<28.27}{location['storms']:>6}  {location['return_yr']:.1f} "
            f"({location['return_lo']:.1f} to {location['return_hi']:.1f})"
        )
    yield "\nThis is historical strike frequency, not a forecast."
