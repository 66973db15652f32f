"""The options and report lines that commands on storm tracks share."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import click
lazy import geopandas

from geodense.cli.options import combine_options
from geodense.errors import InputError
lazy from geodense.hurricane import read_tracks
lazy from geodense.hurricane.region import RegionLike
lazy from geodense.hurricane.seasons import SeasonSelection, parse_season_ranges


def _parse_seasons(
    _context: click.Context, _option: click.Parameter, text: str | None
) -> SeasonSelection:
    if text is None:
        return None
    try:
        seasons = parse_season_ranges(text)
    except ValueError:
        raise click.BadParameter(
            f"{text!r}; give the first and the last season, as in 1950-2020, or a list, as in "
            "1983,1998,2015-2016."
        ) from None
    return seasons if "," in text else (min(seasons), max(seasons))


def _parse_columns(
    _context: click.Context, _option: click.Parameter, pairs: tuple[str, ...]
) -> dict[str, str]:
    for pair in pairs:
        if "=" not in pair:
            raise click.BadParameter(f"{pair!r}; give a role and a column, as in wind=VMAX.")
    return dict(pair.split("=", 1) for pair in pairs)


def _parse_region(
    _context: click.Context, _option: click.Parameter, text: str | None
) -> RegionLike | None:
    try:
        return text and [float(value) for value in text.replace(",", " ").split()]
    except ValueError:
        return text


#: `--seasons`, which the command receives, and the options of `read_command_tracks`.
track_options = combine_options(
    click.option(
        "--seasons",
        metavar="FIRST-LAST,...",
        callback=_parse_seasons,
        help="Seasons to use, such as 1950-2020 or 1983,1998,2016.  [default: from 1900]",
    ),
    click.option(
        "--record-seasons",
        metavar="FIRST-LAST,...",
        callback=_parse_seasons,
        help="Seasons that the tracks cover.  [default: the span of their storms]",
    ),
    click.option("--years", type=int, help="Length of a synthetic catalogue."),
    click.option(
        "--region",
        metavar="BASINS|W,S,E,N|FILE",
        callback=_parse_region,
        help="Where the tracks record every storm.  [default: their basins]",
    ),
    click.option(
        "--columns",
        metavar="ROLE=COLUMN",
        multiple=True,
        callback=_parse_columns,
        help="Name a column of a track table, such as wind=VMAX; can be repeated.",
    ),
    click.option("--wind-unit", help="Unit of a track table's winds: kt, mph, km/h or m/s."),
    click.option(
        "--wind-period", metavar="MINUTES", help="Averaging period of its winds: 1, 2, 3 or 10."
    ),
)
#: The extent of a command's map.
map_extent_options = combine_options(
    click.option("--bounds", nargs=4, type=float, metavar="W S E N", help="Map extent in degrees."),
    click.option("--basin", help="Map one basin: NA, EP, WP, NI, SI, SP or SA."),
)


def validate_map_options(has_map: bool, *grid_values: object) -> None:
    if any(grid_values) and not has_map:
        raise InputError("--resolution, --bounds and --basin apply to the map; add --map FILE.")


def read_command_tracks(paths: Sequence[Path], options: dict[str, Any]) -> geopandas.GeoDataFrame:
    """Read `paths`, and remove the options that apply only to tracks from `options`."""
    names = ("columns", "wind_unit", "wind_period", "years", "region")
    arguments = {name: options.pop(name) for name in names}
    seasons = options.pop("record_seasons")
    return read_tracks(paths, seasons=seasons, encoding=options["encoding"], **arguments)


def format_record_lines(heading: str, summary: dict[str, Any]) -> Iterator[str]:
    """Yield `heading` with the storm count of `summary`, and a line for each of its basins."""
    yield f"{heading}, from a record of {summary['storms']:,} storms."
    for basin in summary["basins"].values():
        yield f"  {basin['name']}: {basin['first']} to {basin['last']}, {basin['seasons']} seasons"
