"""Reading of storm tracks from files and tables."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from os import PathLike
from typing import Literal

import geopandas
import numpy as np
import pandas as pd
import pyarrow as pa

from geodense.errors import InputError, Parameter, emit_warning, validate_choice
from geodense.geometry.frames import create_frame
from geodense.hurricane.basins import EARTH_SPHERE
from geodense.hurricane.readers.atcf import is_atcf, parse_atcf
from geodense.hurricane.readers.declaration import (
    Declaration,
    declare_record,
    find_source_basins,
    shift_fix_counts,
)
from geodense.hurricane.readers.delimited import parse_delimited_tracks
from geodense.hurricane.readers.hurdat import is_hurdat, parse_hurdat
from geodense.hurricane.readers.jma import is_jma, parse_jma
from geodense.hurricane.readers.merging import merge_tracks
from geodense.hurricane.readers.netcdf import NETCDF_SUFFIXES, read_ibtracs_netcdf
from geodense.hurricane.readers.normalization import (
    KNOTS_PER_UNIT,
    RADIUS_COLUMNS,
    TRACK_COLUMNS,
    normalize_tracks,
)
from geodense.hurricane.readers.storm_catalog import is_storm_catalog, parse_storm_catalog
from geodense.hurricane.readers.table import parse_track_table
from geodense.hurricane.readers.text_lines import ParsedSource, remove_title
from geodense.hurricane.readers.wind_period import (
    WMO_WIND_RATIOS,
    WindPeriodLike,
    parse_wind_period,
    validate_one_minute_basins,
)
from geodense.hurricane.record import (
    FIX_COUNT_COLUMNS,
    RECORD_COLUMNS,
    Record,
    validate_catalog_basins,
)
from geodense.hurricane.region import RegionLike
from geodense.hurricane.seasons import SeasonsLike, expand_seasons
from geodense.inputs.column_conversion import factorize_column
from geodense.io.archives import COMPRESSION_SUFFIXES
from geodense.io.downloads import open_local_copy
from geodense.io.filesystem import to_location
from geodense.io.geometry_encoding import coordinates_to_geometries
from geodense.io.layer import TableLayer
from geodense.io.pandas_conversion import to_arrow
from geodense.io.reading import read_layer, resolve_layer
from geodense.io.tabular.coordinate_columns import create_table_layer
from geodense.io.tabular.tables import TEXT_SUFFIXES, read_utf8
from geodense.typing import IntArray, StrPath

#: The path of a track file, or a table of fixes.
type TrackSource = StrPath | pd.DataFrame
type TracksLike = TrackSource | Sequence[TrackSource]
type WindUnit = Literal[
    "kt", "kts", "kn", "knot", "knots", "mph", "km/h", "kmh", "kph", "m/s", "mps"
]

#: HURDAT2 has no standard suffix.
_TEXT_FILE_SUFFIXES = (
    *TEXT_SUFFIXES,
    *COMPRESSION_SUFFIXES,
    "",
    ".dat",
    ".hurdat",
    ".hurdat2",
    ".html",
)
#: The `source` of fixes from an in-memory table.
_TABLE_SOURCE_NAME = "table"
#: The detector and the parser of each text format without a header row, other than HURDAT2.
_TEXT_PARSERS = {is_atcf: parse_atcf, is_jma: parse_jma, is_storm_catalog: parse_storm_catalog}


def read_tracks(
    path: TracksLike,
    *,
    columns: Mapping[str, str] | None = None,
    wind_unit: WindUnit | None = None,
    wind_period: WindPeriodLike | None = None,
    seasons: SeasonsLike | None = None,
    years: int | None = None,
    region: RegionLike | None = None,
    encoding: str | None = None,
) -> geopandas.GeoDataFrame:
    """Read storm tracks from HURDAT2, IBTrACS, ATCF, JMA, STORM or any table of fixes.

    The seasons and the region that each source covers are stored with its fixes, so that `risk`
    can detect removed rows. `seasons`, `years` and `region` declare them anew, also for tracks
    that were read before.

    Args:
        path: A path, a DataFrame, or a list of them. A storm in several of them appears once.
        columns: The column for each role whose header is not recognized, as in `{"wind": "V"}`.
        wind_unit: The unit of a table's winds. Required if the table does not state one.
        wind_period: The minutes over which a table's winds are averaged: 1, 2, 3 or 10. Required
            outside the Atlantic and the East Pacific, if the table does not state it.
        seasons: The seasons that the sources cover: the first and last, inclusive, or a set. Other
            storms are dropped. The default is the span of each source's storms.
        years: The length of a synthetic catalog, which all the sources together form.
        region: Where the sources record every storm: basin codes such as "NA", the bounds (west,
            south, east, north) in degrees, or polygons. The default is their storms' basins.
        encoding: The encoding of text files.

    Returns:
        One point per fix in EPSG:4326, sorted by storm and time. The columns are `storm`, `name`,
        `season`, `basin`, `time` (UTC), `status`, `wind` (one-minute mean in knots), `pressure`
        (hPa), `record` ("L" marks a landfall) and `source`; where recorded, the radii `r34_ne` to
        `r64_nw` and `rmw` (nautical miles); and the record, in `coverage`, `season_n`, `basin_n`
        and `storm_n`.

    Raises:
        InputError: A file is malformed or truncated, a required column is missing or ambiguous,
            or an argument is invalid or is required and missing.
        FileError: A file cannot be read.

    Examples:
        >>> import geodense as gd
        >>> tracks = gd.hurricane.read_tracks("data/hurdat2-atlantic-2021-2022.txt.gz")
        >>> tracks["storm"].nunique()
        37
    """
    sources = list(path) if isinstance(path, list | tuple) else [path]
    if not sources:
        raise InputError("The list of track files is empty. Check the pattern that produced it.")
    if wind_unit is not None:
        validate_choice("wind_unit", wind_unit, KNOTS_PER_UNIT)
    declaration = Declaration.from_arguments(seasons, years, region)
    wind_minutes = parse_wind_period(wind_period)
    parts = []
    for source, name in zip(sources, _create_source_names(sources), strict=True):
        parsed = _read_source(source, name, columns or {}, wind_unit, encoding)
        parsed = _convert_to_one_minute_winds(parsed, name, wind_minutes)
        # A saved result of `read_tracks` can have several sources.
        codes, names, _ = factorize_column(parsed.fixes["source"])
        labels = [name if label == _TABLE_SOURCE_NAME else label for label in names] + [name]
        table = parsed.fixes.assign(source=pd.array(labels, "string").take(codes))
        is_single = set(labels) == {name} or not codes.any()
        for _, fixes in [(name, table)] if is_single else table.groupby("source", sort=False):
            parts.append((fixes, _complete_declaration(declaration, parsed._replace(fixes=fixes))))
    tracks = _join_catalog(parts) if declaration.years else _join_sources(parts)
    points = coordinates_to_geometries(np.column_stack([tracks["lon"], tracks["lat"]]))
    radius_names = [n for n in RADIUS_COLUMNS if n in tracks and tracks[n].notna().any()]
    tracks = tracks.reset_index(drop=True)
    fields = {name: tracks[name] for name in [*TRACK_COLUMNS, *radius_names, *RECORD_COLUMNS]}
    fields |= {name: tracks[name].astype(int) for name in FIX_COUNT_COLUMNS}
    return create_frame(fields, points, EARTH_SPHERE.crs)


def _convert_to_one_minute_winds(
    parsed: ParsedSource, source_name: str, wind_period: int | None
) -> ParsedSource:
    """Convert from the period that the source states or, if it states none, from `wind_period`."""
    minutes = parsed.wind_period or wind_period
    if minutes is None:
        with _add_error_context(source_name):
            validate_one_minute_basins(find_source_basins(parsed.fixes))
    if minutes in (None, 1):
        return parsed._replace(wind_period=1)
    ratio = parsed.wind_ratio or WMO_WIND_RATIOS[minutes]
    emit_warning(
        f"{source_name}: converted its {minutes}-minute winds to one-minute winds, by dividing "
        f"them by {ratio}, the factor of {'its authors' if parsed.wind_ratio else 'the WMO'}."
    )
    fixes = parsed.fixes.assign(wind=parsed.fixes["wind"] / ratio)
    return parsed._replace(fixes=fixes, wind_period=minutes)


def _complete_declaration(declaration: Declaration, parsed: ParsedSource) -> Declaration | None:
    """Add what the source states to `declaration`. Return None to keep the source's record."""
    fixes = parsed.fixes
    has_record = fixes[RECORD_COLUMNS].notna().all(axis=1)
    if has_record.all() and declaration.is_empty:
        return None
    if has_record.any() and not declaration.is_empty:
        record = Record.from_text(fixes["coverage"][has_record].iloc[0])
        return declaration.inherit_record(record, fixes["season"])
    if has_record.any():
        raise InputError(
            t"Only some fixes of {fixes['source'].iloc[0]} have a value in 'coverage', so rows "
            t"were added. Give read_tracks {Parameter('seasons')} or {Parameter('years')}."
        )
    if parsed.is_synthetic and not declaration.years:
        seasons = declaration.seasons or (0, int(fixes["season"].max()))
        declaration = replace(declaration, seasons=seasons, years=len(expand_seasons(seasons)))
    basin_mask = declaration.basin_mask or parsed.basin_mask
    if declaration.area and parsed.basin_mask:
        basin_mask = parsed.basin_mask
    return replace(declaration, basin_mask=basin_mask, wind_period=parsed.wind_period or 1)


def _join_sources(parts: list[tuple[pd.DataFrame, Declaration | None]]) -> pd.DataFrame:
    """Declare each source's record, and merge the storms that several sources hold."""
    tables = []
    for fixes, declaration in parts:
        with _add_error_context(fixes["source"].iloc[0]):
            tables.append(fixes if declaration is None else declare_record(fixes, declaration))
    if len(tables) == 1:
        return tables[0]
    texts = pd.concat(table["coverage"] for table in tables).unique()
    validate_catalog_basins([Record.from_text(text) for text in texts])
    tracks, *others = (shift_fix_counts(table, -1) for table in tables)
    for fixes in others:
        tracks = merge_tracks(tracks, fixes, fixes["source"].iloc[0])
    return shift_fix_counts(tracks, 1)


def _join_catalog(parts: list[tuple[pd.DataFrame, Declaration | None]]) -> pd.DataFrame:
    """Declare one record for all the sources. Similar storms are not duplicates in a catalog."""
    tables, basin_mask = [], 0
    for fixes, declaration in parts:
        assert declaration is not None
        basin_mask |= declaration.basin_mask or find_source_basins(fixes)
        suffixes = " (" + fixes["source"] + ")" if len(parts) > 1 else ""
        tables.append(fixes.assign(storm=fixes["storm"] + suffixes))
    assert declaration is not None
    tracks = pd.concat(tables, ignore_index=True)
    if len(parts) > 1:  # with one name, the sources are never merged later
        tracks["source"] = tracks["source"].iloc[0] + f" and {len(parts) - 1} more"
        tracks["source"] = tracks["source"].astype("string")
    if not any(part and part.basin_mask for _, part in parts):
        basin_mask = 0  # undeclared, so `declare_record` finds the basins and checks for truncation
    return declare_record(tracks, replace(declaration, basin_mask=basin_mask))


def _create_source_names(sources: Sequence[TrackSource]) -> list[str]:
    """Return a unique name for each source, because sources are merged by name."""
    names = [
        to_location(source).name if isinstance(source, str | PathLike) else _TABLE_SOURCE_NAME
        for source in sources
    ]
    return [name if names.count(name) == 1 else f"{name} {i}" for i, name in enumerate(names, 1)]


def _read_source(
    source: TrackSource,
    source_name: str,
    user_columns: Mapping[str, str],
    wind_unit: WindUnit | None,
    encoding: str | None,
) -> ParsedSource:
    """Return the normalized fixes of one file or table."""

    def normalize_source(parsed: ParsedSource, index_label: Literal["line", "row"]) -> ParsedSource:
        return parsed._replace(fixes=normalize_tracks(parsed.fixes, source_name, index_label))

    path = to_location(source) if isinstance(source, str | PathLike) else None
    if path and path.suffix.lower() in NETCDF_SUFFIXES:
        with _add_error_context(source_name), open_local_copy(path) as local_path:
            parsed = read_ibtracs_netcdf(local_path)
        return normalize_source(parsed, "row")
    x, y, line_numbers = user_columns.get("lon"), user_columns.get("lat"), None
    if path and path.suffix.lower() in _TEXT_FILE_SUFFIXES:
        if path.is_dir():
            raise InputError(f"{path} is a directory; give the track files in it.")
        with open_local_copy(path) as local_path:
            text = read_utf8(local_path, encoding=encoding)
        if is_hurdat(text):
            return normalize_source(ParsedSource(parse_hurdat(text, source_name)), "line")
        body = remove_title(text)
        for is_format, parse_format in _TEXT_PARSERS.items():
            if is_format(body):
                with _add_error_context(source_name):
                    parsed = parse_format(body)
                return normalize_source(parsed, "line")
        with _add_error_context(source_name):
            table, line_numbers = parse_delimited_tracks(text, user_columns)
    else:
        with _add_error_context(source_name):
            table = _load_table(source, x, y, encoding)
    with _add_error_context(source_name, line_numbers):
        layer = table if isinstance(table, TableLayer) else create_table_layer(table, x=x, y=y)
        parsed = parse_track_table(layer, user_columns, wind_unit)
    if line_numbers is None:
        return normalize_source(parsed, "row")
    return normalize_source(parsed._replace(fixes=parsed.fixes.set_axis(line_numbers)), "line")


def _load_table(
    source: TrackSource, x: str | None, y: str | None, encoding: str | None
) -> TableLayer | pa.Table:
    if isinstance(source, str | PathLike):
        return read_layer(source, x=x, y=y, encoding=encoding)
    if isinstance(source, geopandas.GeoDataFrame):
        return resolve_layer(source).to_table()
    if isinstance(source, pd.DataFrame):
        return to_arrow(source)
    raise InputError(
        f"The type {type(source).__name__} is not a source of tracks. "
        "Give a path, a DataFrame or a list of them."
    )


@contextmanager
def _add_error_context(source_name: str, line_numbers: IntArray | None = None) -> Iterator[None]:
    """Prefix an `InputError` with `source_name`, and convert its rows to `line_numbers`."""
    try:
        yield
    except InputError as error:
        message = error.message
        if line_numbers is not None:
            message = message.replace_rows(lambda index: f"Line {line_numbers[index]}")
        raise InputError(t"{source_name}: {message}") from error
