"""`geodense wind`: return-period winds at locations, and as a map."""

from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

import click

from geodense.cli.console import run_command
from geodense.cli.options import (
    PATH_TYPE,
    base_reading_options,
    execution_options,
    plot_option,
    weights_option,
)
from geodense.cli.output import OutputPipeline, plot_columns_option, tiles_option
from geodense.cli.track_options import (
    format_record_lines,
    map_extent_options,
    read_command_tracks,
    track_options,
    validate_map_options,
)
from geodense.errors import InputError, Parameter
lazy from geodense.hurricane.basins import BasinCode
lazy from geodense.hurricane.land_reduction import LandReduction
lazy from geodense.hurricane.seasons import SeasonSelection
lazy from geodense.hurricane.strike_model import resolve_locations
lazy from geodense.hurricane.wind_exposure import compute_storm_exposure
lazy from geodense.hurricane.wind_map import compute_wind_raster
lazy from geodense.hurricane.wind_model import (
    WindModel,
    parse_return_periods,
)
lazy from geodense.hurricane.wind_return_periods import compute_wind_layer
lazy from geodense.hurricane.wind_summary import select_map_period, summarize_winds
lazy from geodense.inputs.points import attach_attributes
lazy from geodense.io import Layer, read_layer
lazy from geodense.plot.wind import create_wind_style, explore_winds, plot_winds
lazy from geodense.raster.raster import Raster


def _parse_periods(_context: click.Context, _option: click.Parameter, text: str) -> list[int]:
    try:
        return [int(item) for item in text.split(",")]
    except ValueError:
        raise click.BadParameter(f"{text!r}; give whole numbers of years, as in 10,25.") from None


@click.command("wind", short_help="Estimate return-period winds at places, and map them.")
@click.argument("tracks", nargs=-1, required=True, type=PATH_TYPE)
@click.argument("places", type=PATH_TYPE)
@click.option(
    "-o", "--output", type=PATH_TYPE, help="The places with their winds, such as winds.gpkg."
)
@click.option("--map", "map_path", type=PATH_TYPE, help="GeoTIFF of one return period's wind.")
@click.option("--exposure", type=PATH_TYPE, help="Each storm, with the places at 34, 64 and 96 kt.")
@plot_option
@click.option(
    "--return-periods",
    metavar="YEARS,...",
    default="10,50,100",
    show_default=True,
    callback=_parse_periods,
    help="Return periods in years.",
)
@click.option(
    "--map-period",
    type=int,
    help="The one of them to map, plot and rank by.  [default: the longest within the record]",
)
@click.option("--land", type=PATH_TYPE, help="Land polygons.  [default: Natural Earth]")
@click.option(
    "--land-factor", default=0.8, show_default=True, help="Ratio of wind on land to wind at sea."
)
@weights_option
@click.option(
    "--resolution",
    help="Height of a pixel, such as 5km.  [default: 0.25°, or 0.1° with --bounds or --basin]",
)
@map_extent_options
@track_options
@tiles_option
@plot_columns_option
@base_reading_options
@execution_options
def run_wind(
    tracks: tuple[Path, ...],
    places: Path,
    output: Path | None,
    map_path: Path | None,
    exposure: Path | None,
    plot: Path | None,
    return_periods: list[int],
    map_period: int | None,
    land: Path | None,
    land_factor: float,
    weights: str | None,
    resolution: str | None,
    bounds: tuple[float, ...] | None,
    basin: BasinCode | None,
    seasons: SeasonSelection,
    tiles: str,
    plot_columns: tuple[str, ...],
    overwrite: bool,
    threads: int | None,
    as_json: bool,
    **read_options: Any,
) -> None:
    """Estimate the wind that the storms in TRACKS reached at PLACES once per return period.

    Winds are one-minute sustained at 10 m, in knots, from a parametric model of each storm. They
    describe the record, and are neither a forecast nor design values. PLACES must be points;
    --layer, --x, --y and --crs apply to them.

    \b
    geodense wind hurdat2.txt cities.gpkg -o winds.gpkg --map winds.tif --plot wind.png
    """

    @cache  # the GeoTIFF and the plot share one map
    def compute_map() -> Raster:
        console.start_step("Mapping")
        return compute_wind_raster(model, period, resolution=resolution, bounds=bounds, basin=basin)

    def render_figure(layer: Layer) -> object:
        raster = compute_map()
        return plot_winds(
            layer.to_frame(),
            column=f"wind{period}",
            raster=raster,
            title=str(raster.tags["title"]),
            bounds=raster.grid.bounds if bounds or basin else None,
            land=land or True,
        )

    def render_web_map(layer: Layer) -> object:
        return explore_winds(
            layer.to_frame(),
            column=f"wind{period}",
            raster=compute_map(),
            title=str(compute_map().tags["title"]),
            columns=plot_columns,
            tiles=tiles,
        )

    def render_exposure(_: Layer) -> Any:
        weighted_locations = attach_attributes(locations, weights=weights)
        return compute_storm_exposure(model.fixes, weighted_locations, reduction, seasons)

    with run_command(threads) as console:
        periods = parse_return_periods(return_periods, "return_periods")
        if map_period is not None and map_period not in periods:
            raise InputError(
                t"{Parameter('map_period', map_period)} is not one of the return periods; add it "
                t"to {Parameter('return_periods')}."
            )
        validate_map_options(bool(map_path or plot), resolution, bounds, basin)
        if weights and not exposure:
            raise InputError("--weights applies to the exposure per storm; add --exposure FILE.")
        inputs = [*tracks, places, land]
        pipeline = OutputPipeline[Layer](console, inputs, overwrite=overwrite, as_json=as_json)
        pipeline.add_raster(map_path, lambda _: compute_map())
        pipeline.add_layer(exposure, "exposure", render_exposure)
        pipeline.add_plot(plot, render_figure, render_web_map)

        console.start_step("Reading")
        reduction = LandReduction.from_arguments(land, land_factor)
        model = WindModel(read_command_tracks(tracks, read_options), seasons, reduction)
        period = map_period or select_map_period(model, periods)
        # The style depends on the record's length, so this path is validated last.
        style = create_wind_style(f"wind{period}")
        pipeline.add_layer(output, "winds", lambda layer: layer, style=style)
        locations = resolve_locations(read_layer(places, **read_options))
        console.start_step("Computing winds")
        layer = compute_wind_layer(model, locations, periods)
        summary = summarize_winds(model, locations, layer, periods, period)
        pipeline.write_and_report(layer, summary, _format_summary(summary))


def _format_summary(summary: dict[str, Any]) -> Iterator[str]:
    yield from format_record_lines("One-minute winds in knots", summary)
    yield (
        f"{summary['places']:,} places: {summary['on_land']:,} on land (wind × "
        f"{summary['land_factor']:g}), {summary['at_sea']:,} at sea or on the shore, "
        f"{summary['uncovered']:,} not covered"
        + (f", {summary['missing']:,} without a location." if summary["missing"] else ".")
    )
    if summary["strongest"]:
        yield f"\n{'Strongest':<28}{summary['map_period']}-year wind (95% interval)"
    for location in summary["strongest"]:
        yield (
            f"{location['place']:<28.27}{location['wind']:>3.0f} ({location['wind_lo']:.0f} to "
            f"{location['wind_hi']:.0f}){'' if location['on_land'] else ', over water'}"
        )
    yield "\nThese winds describe the record. They are neither a forecast nor design values."
