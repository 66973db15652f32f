"""Convert a table to a layer, by finding its coordinate columns or its geometry column."""

import re

import numpy as np
import pyarrow as pa
from pyproj import CRS
lazy import pyarrow.compute as pc
lazy import shapely

from geodense.errors import InputError, Parameter, Row
from geodense.geometry.crs import LON_LAT, parse_crs, resolve_crs
from geodense.io import geometry_encoding, names
from geodense.io.layer import TableLayer
from geodense.io.placeholders import nullify_placeholders
from geodense.io.read_options import AxisOrder, ReadOptions
from geodense.io.tabular import angles, coordinate_pairs, number_parsing
from geodense.io.vector import geoparquet
from geodense.typing import CRSLike, FloatArray

_SRID_PREFIX = r"(?i)^SRID=(?P<code>\d+);"
_WKT = re.compile(r"(?i)\s*(SRID=\d+;)?(MULTI)?(POINT|LINESTRING|POLYGON)[ ZM]*(\(|EMPTY)")
#: Hexadecimal WKB, as PostGIS exports it: the byte order, then at least a type and two doubles.
_HEX_WKB = re.compile(r"(?i)\s*0[01][0-9a-f]{40}")
#: Bounds the backtracking of a pattern on a long cell.
_MAX_MATCH_LENGTH = 200
_X_AND_Y = t"{Parameter('x')} and {Parameter('y')}"


def create_table_layer(
    table: pa.Table,
    *,
    x: str | None = None,
    y: str | None = None,
    crs: CRSLike | None = None,
    axis_order: AxisOrder | None = None,
) -> TableLayer:
    """Create a layer from `x` and `y`, geometry metadata, conventional names, WKT or pairs."""
    user_crs = None if crs is None else parse_crs(crs)
    columns = table.column_names
    if x is not None and y is not None:
        return _append_points(table, *read_coordinate_columns(table, x, y, user_crs))
    if x is not None and _is_geometry_column(table[names.find_name(x, columns)]):
        return assign_crs(_from_geometry_column(table, names.find_name(x, columns)), crs)
    if x is not None and _is_pair_column(table[name := names.find_name(x, columns)], axis_order):
        return _from_pair_column(table, name, user_crs, axis_order)
    if x is not None or y is not None:
        raise InputError(
            t"Name both columns, with {_X_AND_Y}; {Parameter('x')} alone names a column of WKT "
            t"or of coordinate pairs."
        )
    if geoparquet.is_geoparquet(table := geoparquet.describe_geoarrow_columns(table, user_crs)):
        return assign_crs(geoparquet.to_layer(table), crs)
    if names.GEOMETRY_OVERRIDE_COLUMN in columns:
        return _from_override_column(table, user_crs)
    if not _find_preferred_names(columns, user_crs)[0] and (name := _find_geometry_column(table)):
        return assign_crs(_from_geometry_column(table, name), crs)
    if not names.find_coordinate_candidates(columns)[0]:
        pair_names = [name for name in columns if _is_pair_column(table[name])]
        if len(pair_names) == 1:
            return _from_pair_column(table, pair_names[0], user_crs, axis_order)
    return _append_points(table, *read_coordinate_columns(table, None, None, user_crs))


def read_coordinate_columns(
    table: pa.Table, x: str | None, y: str | None, user_crs: CRS | None
) -> tuple[FloatArray, CRS | None, tuple[str, ...]]:
    """Return the coordinates in `x` and `y` or in conventional columns, their CRS and columns."""
    if x is None or y is None:
        x, y = _select_coordinate_names(table.column_names, user_crs)
    x_name, y_name = (names.find_name(name, table.column_names) for name in (x, y))
    if x_name == y_name:
        raise InputError(t"{_X_AND_Y} are both {x_name!r}; name two different columns.")
    xy, source_names = angles.parse_coordinates(table, x_name, y_name)
    return xy, _infer_crs(x_name, y_name, xy, user_crs), source_names


def create_layer_from_options(content: TableLayer | pa.Table, options: ReadOptions) -> TableLayer:
    """Create a layer from a table. A layer keeps its geometry, unless `options` names columns."""
    if isinstance(content, TableLayer):
        if not options.coordinate_names:
            return assign_crs(content, options.crs)
        content = content.table.drop_columns(content.geometry_name)
    content = number_parsing.assign_decimal_separator(content, options.decimal)
    return create_table_layer(
        content, x=options.x, y=options.y, crs=options.crs, axis_order=options.axis_order
    )


def assign_crs(layer: TableLayer, crs: CRSLike | None) -> TableLayer:
    """Assign `crs` if `layer` has none. Raise `InputError` if `layer` has a different one."""
    resolved_crs = resolve_crs(layer.crs, crs)
    return layer if resolved_crs is None else layer.with_crs(resolved_crs)


def _from_override_column(table: pa.Table, user_crs: CRS | None) -> TableLayer:
    """Read the WKT that `write_csv` adds when the coordinate columns differ from the geometry."""
    layer = assign_crs(_from_geometry_column(table, names.GEOMETRY_OVERRIDE_COLUMN), user_crs)
    # Without an SRID: a layer in any other CRS gets this column only if it has planar columns.
    has_lon_lat, has_planar = (
        names.filter_names("|".join(patterns), table.column_names)
        for patterns in (names.LON_LAT_PATTERNS, names.PLANAR_PATTERNS)
    )
    return (
        layer.with_crs(LON_LAT) if layer.crs is None and has_lon_lat and not has_planar else layer
    )


def _infer_crs(x: str, y: str, xy: FloatArray, user_crs: CRS | None) -> CRS | None:
    """Return `user_crs`, or by default EPSG:4326 if `x` and `y` name a longitude and a latitude."""
    if not names.are_lon_lat(x, y):
        return user_crs
    if user_crs is None:
        return LON_LAT
    if not user_crs.is_geographic and not (np.abs(xy) > 360).any():
        raise InputError(
            t"{Parameter('crs')} is {user_crs.name}, but the columns {x!r} and {y!r} hold "
            t"longitude and latitude. Omit {Parameter('crs')}, or name other columns with "
            t"{_X_AND_Y}."
        )
    return user_crs


def _find_preferred_names(columns: list[str], user_crs: CRS | None) -> tuple[list[str], list[str]]:
    """Return the x and y candidates that take precedence over a geometry column."""
    is_projected = user_crs is not None and not user_crs.is_geographic
    patterns = [names.PLANAR_PATTERNS] * is_projected + [names.LON_LAT_PATTERNS]
    return names.find_coordinate_candidates(columns, *patterns)


def _select_coordinate_names(columns: list[str], user_crs: CRS | None) -> tuple[str, str]:
    candidates = _find_preferred_names(columns, user_crs)
    if not candidates[0]:
        candidates = names.find_coordinate_candidates(columns)
    x_names, y_names = (names.exclude_parts(axis_names, columns) for axis_names in candidates)
    if not x_names:
        raise InputError(
            t"No columns are named as coordinates (lon and lat, x and y, or WKT) among "
            t"{names.format_names(columns)}. Name them with {_X_AND_Y}."
        )
    for axis, axis_names in (("latitude or y", y_names), ("longitude or x", x_names)):
        if len(axis_names) > 1:
            raise InputError(
                t"Several columns could be the {axis}: {names.format_names(axis_names)}. "
                t"Name the two to use with {_X_AND_Y}."
            )
    return x_names[0], y_names[0]


def _from_pair_column(
    table: pa.Table, name: str, user_crs: CRS | None, axis_order: AxisOrder | None
) -> TableLayer:
    xy = coordinate_pairs.parse_pairs(table[name], name, axis_order)
    return _append_points(table, xy, user_crs or LON_LAT, (name,))


def _append_points(
    table: pa.Table, xy: FloatArray, crs: CRS | None, source_names: tuple[str, ...]
) -> TableLayer:
    if crs is not None and crs.is_geographic:
        xy = nullify_placeholders(xy)
    geometry_name = names.make_unique_name("geometry", table.column_names)
    table = table.append_column(geometry_name, geometry_encoding.coordinates_to_wkb(xy))
    return TableLayer(table, geometry_name, crs, xy=xy, coordinate_columns=source_names)


def _is_pair_column(column: pa.ChunkedArray, axis_order: AxisOrder | None = None) -> bool:
    return number_parsing.is_text(column.type) and (
        axis_order is not None or _has_sample_match(column, coordinate_pairs.PAIR_PATTERN)
    )


def _find_geometry_column(table: pa.Table) -> str | None:
    """Return the name of the WKT or WKB column. A conventional name takes precedence."""
    conventional_names = names.filter_names(names.GEOMETRY_PATTERN, table.column_names)
    text_names = [field.name for field in table.schema if number_parsing.is_text(field.type)]
    wkt_names = [name for name in text_names if _has_sample_match(table[name], _WKT)]
    for candidates in (conventional_names, wkt_names):
        geometry_names = [name for name in candidates if _is_geometry_column(table[name])]
        if len(geometry_names) > 1:
            raise InputError(
                t"Several columns hold geometry: {names.format_names(geometry_names)}. "
                t"Name one with {Parameter('x')}."
            )
        if geometry_names:
            return geometry_names[0]
    return next((name for name in conventional_names if table[name].null_count == len(table)), None)


def _is_geometry_column(column: pa.ChunkedArray) -> bool:
    if number_parsing.is_text(column.type):
        return _has_sample_match(column, _WKT) or _has_sample_match(column, _HEX_WKB)
    return column.type in (pa.binary(), pa.large_binary())


def _has_sample_match(text: pa.ChunkedArray, pattern: re.Pattern[str]) -> bool:
    """Return whether any of the first non-null values of `text` starts with `pattern`."""
    values = text.drop_null()[:100].to_pylist()
    return any(pattern.match(value, endpos=_MAX_MATCH_LENGTH) for value in values)


def _from_geometry_column(table: pa.Table, name: str) -> TableLayer:
    if table[name].type in (pa.binary(), pa.large_binary()):
        wkb, crs = geometry_encoding.ewkb_to_wkb(table[name], name)
        table = table.set_column(table.column_names.index(name), name, wkb)
        return TableLayer(table, name, crs, coordinate_columns=(name,))
    text = number_parsing.nullify_missing(table[name].cast(pa.string()))
    srid_column = pc.struct_field(pc.extract_regex(text, _SRID_PREFIX), "code")
    srids = srid_column.drop_null().unique().to_pylist()
    text_without_srid = pc.replace_substring_regex(text, _SRID_PREFIX, "") if srids else text
    parse_geometries = shapely.from_wkb if _has_sample_match(text, _HEX_WKB) else shapely.from_wkt
    try:
        geometries = parse_geometries(text_without_srid.to_numpy(), on_invalid="ignore")
    except NotImplementedError as error:
        raise InputError(t"The column {name!r} holds curves; convert them to points.") from error
    crs = geometry_encoding.resolve_srids([*srids, *np.unique(shapely.get_srid(geometries))], name)
    if (is_invalid := shapely.is_missing(geometries) & text.is_valid().to_numpy()).any():
        row = int(is_invalid.argmax())
        raise InputError(
            t"{Row(row)}: the column {name!r} holds {text[row].as_py()[:60]!r}, which is not "
            t"WKT. Write it as in POINT (-74.0 40.7), or leave the cell empty."
        )
    table = table.drop_columns(name)
    geometry_name = names.make_unique_name("geometry", table.column_names)
    table = table.append_column(geometry_name, geometry_encoding.geometries_to_wkb(geometries))
    return TableLayer(table, geometry_name, crs, coordinate_columns=(name,))
