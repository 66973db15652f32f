"""A parser for IBTrACS, and for any table with a storm ID, a time, a position and a wind."""

from collections.abc import Collection, Mapping

import numpy as np
import pandas as pd

from geodense.errors import InputError, Parameter
from geodense.geometry.crs import LON_LAT
from geodense.hurricane.readers.column_mapping import parse_wind_unit, resolve_column_mapping
from geodense.hurricane.readers.datetime_parsing import DATETIME_COMPONENTS, parse_fix_times
from geodense.hurricane.readers.normalization import (
    CORE_COLUMNS,
    KNOTS_PER_UNIT,
    MISSING_VALUE_CODES,
    RADIUS_COLUMNS,
    TRACK_COLUMNS,
)
from geodense.hurricane.readers.text_lines import ParsedSource
from geodense.hurricane.readers.wind_period import find_header_wind_period
from geodense.hurricane.record import FIX_COUNT_COLUMNS, RECORD_COLUMNS
from geodense.inputs.points import resolve_points
from geodense.io.layer import TableLayer
from geodense.io.names import format_names
from geodense.io.tabular.number_parsing import get_decimal_separator, parse_floats
from geodense.io.tabular.table_building import get_column_unit

_NUMERIC_ROLES = ("wind", "pressure", "season", *DATETIME_COMPONENTS, "minute", *RADIUS_COLUMNS)


def parse_track_table(
    layer: TableLayer, user_columns: Mapping[str, str], wind_unit: str | None
) -> ParsedSource:
    """Return fixes with one column per role, indexed by row of `layer`."""
    headers = layer.table.column_names
    mapping = resolve_column_mapping(headers, user_columns)
    _validate_required_roles(mapping, headers)
    if {*CORE_COLUMNS, "source"} <= set(headers):  # a saved result of `read_tracks`
        mapping |= {name: name for name in ("source", "rmw") if name in headers}
    if set(RECORD_COLUMNS) <= set(headers):
        mapping |= {name: name for name in RECORD_COLUMNS}
    numeric_columns = {
        role: parse_floats(
            layer.table[header], header, get_decimal_separator(layer.table.field(header))
        )
        for role, header in mapping.items()
        if role in (*_NUMERIC_ROLES, *FIX_COUNT_COLUMNS)
    }
    columns = {
        role: layer.get_column(header)
        for role, header in mapping.items()
        if role not in numeric_columns or role == "hour"  # an hour can also be a time of day
    }

    winds = numeric_columns["wind"]
    winds = np.where(np.isin(winds, MISSING_VALUE_CODES["wind"]), np.nan, winds)
    header = mapping["wind"]
    wind_period: int | None
    # Saved tracks and the US winds of IBTrACS are always one-minute means in knots.
    is_saved = header == "wind" and ("coverage" in mapping or set(TRACK_COLUMNS) <= set(mapping))
    if is_saved or header.strip().upper() == "USA_WIND":
        unit, wind_period = "kt", 1
    else:
        unit_cell = get_column_unit(layer.table, header)
        unit = _resolve_wind_unit(header, unit_cell, wind_unit)
        wind_period = find_header_wind_period(f"{header} {unit_cell}")
    numeric_columns["wind"] = winds * KNOTS_PER_UNIT[unit]
    points = resolve_points(layer.with_crs(layer.crs or LON_LAT), metric="haversine")
    lon, lat = (points.to_rows(values, np.nan) for values in points.xy.T)
    times = parse_fix_times(columns, numeric_columns)
    fixes = pd.DataFrame({**columns, **numeric_columns, "lon": lon, "lat": lat, "time": times})
    return ParsedSource(fixes, wind_period)


def _validate_required_roles(roles: Collection[str], headers: list[str]) -> None:
    has_date = "date" in roles or all(component in roles for component in DATETIME_COMPONENTS)
    for role in ("storm", "wind") if has_date else ("storm", "time", "wind"):
        if role not in roles:
            hint = " Winds must be one-minute means, like IBTrACS's USA_WIND." * (role == "wind")
            raise InputError(
                t"No column is recognised as the {role} of a fix, among {format_names(headers)}. "
                t"Name it with {Parameter('columns', {role: 'NAME'})}.{hint}"
            )


def _resolve_wind_unit(header: str, unit_cell: str, wind_unit: str | None) -> str:
    """Return the unit in `header`, in `unit_cell` below it or in `wind_unit`."""
    if unit := parse_wind_unit(header) or parse_wind_unit(unit_cell) or wind_unit:
        return unit
    if unit_cell.strip(" -"):
        problem = f"The unit {unit_cell!r} below {header!r} is not known"
    else:
        problem = f"The column {header!r} names no unit"
    raise InputError(
        t"{problem}. Give it with {Parameter('wind_unit', 'kt')}, 'mph', 'km/h' or 'm/s'."
    )
