"""Write a layer as CSV."""

from itertools import batched
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import shapely

from geodense._numba.parallel import parallel_map
from geodense.errors import InputError, emit_warning
from geodense.geometry.crs import LON_LAT
from geodense.io import geometry_encoding, names
from geodense.io.layer import TableLayer
from geodense.io.tabular import number_parsing, type_inference
from geodense.io.tabular.coordinate_columns import create_table_layer
from geodense.io.vector import schema_coercion

_BLOCK_ROWS = 2**14
_BUFFERED_BLOCKS = 64


def write_csv(layer: TableLayer, path: Path) -> None:
    """Write the attributes, and coordinate or WKT columns unless the attributes include them."""
    table = schema_coercion.coerce_attributes(layer, _is_csv_type, "CSV")
    columns = dict(zip(table.column_names, table.columns, strict=True))
    is_lon_lat = layer.crs is not None and layer.crs.to_2d().equals(LON_LAT, ignore_axis_order=True)
    for name, values in _create_geometry_columns(layer, table, is_lon_lat).items():
        columns[names.make_unique_name(name, columns)] = values
    if layer.crs is not None and not is_lon_lat:
        authority = layer.crs.to_authority()
        crs_name = ":".join(authority) if authority else layer.crs.name
        emit_warning(t"CSV has no CRS; give {crs_name} when reading it.")
    escaped_columns = {name: _escape_formulas(column) for name, column in columns.items()}
    if escaped_names := [name for name in columns if escaped_columns[name] is not columns[name]]:
        emit_warning(
            t"A spreadsheet would evaluate some text in {names.format_names(escaped_names)} as a "
            t"formula, so it is prefixed with an apostrophe."
        )
    header = _escape_formulas(pa.chunked_array([list(escaped_columns)])).to_pylist()
    _write_table(pa.table(list(escaped_columns.values()), header), path)


def _write_table(table: pa.Table, path: Path) -> None:
    """Format blocks of rows on all threads, since Arrow's writer uses only one."""

    def format_block(start: int) -> pa.Buffer:
        stream, options = (
            pa.BufferOutputStream(),
            pyarrow.csv.WriteOptions(include_header=not start),
        )
        pyarrow.csv.write_csv(table[start : start + _BLOCK_ROWS], stream, options)
        return stream.getvalue()

    with path.open("wb") as file:
        for starts in batched(
            range(0, len(table) or 1, _BLOCK_ROWS), _BUFFERED_BLOCKS, strict=False
        ):
            file.writelines(parallel_map(format_block, starts))


def _is_csv_type(column: pa.ChunkedArray) -> bool:
    predicates = pa.types.is_timestamp, pa.types.is_time, pa.types.is_integer, pa.types.is_decimal
    return schema_coercion.is_basic_type(column) or any(
        predicate(column.type) for predicate in predicates
    )


def _create_geometry_columns(
    layer: TableLayer, attributes: pa.Table, is_lon_lat: bool
) -> dict[str, pa.ChunkedArray]:
    """Return the columns to add to `attributes` so that the geometry can be read back."""
    geometry_types = set(geometry_encoding.get_geometry_types(layer.wkb))
    has_lon_lat, has_planar = (
        bool(names.filter_names("|".join(patterns), attributes.column_names))
        for patterns in (names.LON_LAT_PATTERNS, names.PLANAR_PATTERNS)
    )
    if not geometry_types <= {"Point", "Point Z"}:
        # A reader prefers lon and lat to "wkt". Without an SRID, they make it assume EPSG:4326.
        if has_lon_lat and (is_lon_lat or has_planar or (layer.crs and layer.crs.to_epsg(100))):
            return _create_override_column(layer, is_lon_lat)
        return {"wkt": schema_coercion.wkb_to_wkt(layer.wkb)}
    coordinates = {}
    is_matching = _has_matching_coordinates(attributes, layer)
    if not is_matching:
        if has_lon_lat if is_lon_lat else has_planar:
            emit_warning(
                t"The coordinate columns differ from the geometry, which is written as WKT in "
                t"{names.GEOMETRY_OVERRIDE_COLUMN!r}."
            )
            return _create_override_column(layer, is_lon_lat)
        axis_names = ("lon", "lat") if is_lon_lat else ("x", "y")
        coordinates = dict(zip(axis_names, layer.get_coordinates().T, strict=True))
    if "Point Z" in geometry_types:
        points = geometry_encoding.wkb_to_geometries(layer.wkb)
        points[shapely.is_empty(points)] = None
        coordinates["z"] = shapely.get_z(points)
    columns = {
        name: pa.chunked_array([pa.array(values, from_pandas=True)])
        for name, values in coordinates.items()
    }
    if has_lon_lat and not is_lon_lat and (has_planar or not is_matching):
        # Without `crs`, a reader would prefer the lon and lat attributes to x and y.
        columns |= _create_override_column(layer, is_lon_lat)
    return columns


def _create_override_column(layer: TableLayer, is_lon_lat: bool) -> dict[str, pa.ChunkedArray]:
    """Return the WKT column that takes precedence on reading, with any other CRS's EPSG code."""
    wkt = schema_coercion.wkb_to_wkt(layer.wkb)
    if layer.crs is not None and not is_lon_lat and (code := layer.crs.to_epsg(100)):
        wkt = pc.utf8_replace_slice(wkt, 0, 0, f"SRID={code};")
    return {names.GEOMETRY_OVERRIDE_COLUMN: wkt}


def _has_matching_coordinates(attributes: pa.Table, layer: TableLayer) -> bool:
    """Return whether reading `attributes` alone would reproduce the coordinates of `layer`."""
    try:
        attribute_xy = create_table_layer(attributes, crs=layer.crs).get_coordinates()
    except InputError:
        return False
    layer_xy = layer.get_coordinates()
    are_both_missing = ~np.isfinite(attribute_xy.sum(axis=1)) & ~np.isfinite(layer_xy.sum(axis=1))
    return bool(((attribute_xy == layer_xy).all(axis=1) | are_both_missing).all())


def _escape_formulas(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Prefix an apostrophe to text that a spreadsheet would evaluate, except signed numbers."""
    if not number_parsing.is_text(column.type):
        return column
    is_formula = pc.match_substring_regex(column, f"^({type_inference.FORMULA_PREFIX})")
    is_formula = pc.and_not(is_formula, pc.match_substring_regex(column, r"^[-+][\d.,]*$"))
    if not pc.any(is_formula).as_py():
        return column
    return pc.if_else(is_formula, pc.utf8_replace_slice(column, 0, 0, "'"), column)
