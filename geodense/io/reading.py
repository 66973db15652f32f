"""Create layers from files and from in-memory input."""

import re
from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from typing import Any, Protocol, TypeIs

import numpy as np
import pyarrow as pa
lazy import geopandas
lazy import pandas as pd
lazy import shapely
lazy from geopandas.array import GeometryArray

from geodense.errors import InputError, Parameter, emit_warning
from geodense.geometry.crs import resolve_crs
from geodense.io import names as column_names
from geodense.io import pandas_conversion
from geodense.io.file_reading import read_files
from geodense.io.layer import ArrayLayer, CoordinateFrameLayer, FrameLayer, Layer, TableLayer
from geodense.io.placeholders import KEEP_ZEROS_KEY
from geodense.io.read_options import (
    AxisOrder,
    DecimalSeparator,
    ReadOptions,
    parse_read_options,
)
from geodense.io.subsetting import subset_frame, subset_table
from geodense.io.tabular.coordinate_columns import (
    create_layer_from_options,
    read_coordinate_columns,
)
from geodense.io.tabular.number_parsing import DECIMAL_KEY, assign_decimal_separator, is_numeric
from geodense.typing import BoundsLike, CRSLike, StrPath


class ArrowExportable(Protocol):
    """A table that exports Arrow, such as a polars DataFrame or a DuckDB relation."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


type PathsLike = StrPath | Sequence[StrPath]
type ReadSource = PathsLike | pd.DataFrame | ArrowExportable

#: Few Arrow functions accept the view types, which polars exports.
_PLAIN_TYPES = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}


def read(
    source: ReadSource,
    *,
    layer: str | None = None,
    x: str | None = None,
    y: str | None = None,
    crs: CRSLike | None = None,
    encoding: str | None = None,
    columns: Sequence[str] | None = None,
    bbox: BoundsLike | None = None,
    names: Sequence[str] | None = None,
    decimal: DecimalSeparator | None = None,
    axis_order: AxisOrder | None = None,
    totals_row: bool | None = None,
    keep_zeros: bool = False,
    file_column: str | None = None,
) -> geopandas.GeoDataFrame:
    """Read vector files or tables, or give a table in memory its geometry.

    Args:
        source: A file in any vector format that GDAL opens, Parquet, CSV, JSON records or a
            workbook, also zipped or compressed. A glob, a list or a directory of them is one
            layer. Each may be a URL, such as s3://bucket/key. Or a pandas DataFrame, or any table
            that exports Arrow.
        layer: The name of a layer, a sheet, a KML folder, or a file in a zip archive. Required
            only if several contain points.
        x: The name of a table's x (longitude) column or, without `y`, of its column of WKT or of
            coordinate pairs. By default, conventional names such as `lon` and `lat` are used.
        y: The name of a table's y (latitude) column.
        crs: The CRS of input that has none.
        encoding: The encoding of a text file or a Shapefile, such as "cp1252". A text file is
            otherwise UTF-8, unless it has a byte-order mark.
        columns: The attributes to read, in this order. By default, all.
        bbox: Read only the rows that intersect west, south, east, north, in the input's CRS.
            With west greater than east, the box crosses the antimeridian.
        names: The column names of a text file or a sheet that has no header.
        decimal: The decimal separator of numbers in text. Required only if no value shows it.
        axis_order: The order in a column of coordinate pairs. Required only if neither its name
            nor its values show it.
        totals_row: Whether the last row of a text file or a sheet holds totals, and is left out.
            By default it is if it has a label such as "Total" and sums the other rows. Required
            only if it sums their coordinates without such a label.
        keep_zeros: Treat rows at exactly 0°, 0° as positions. By default, an analysis counts
            them as missing if they are repeated and far from all other points.
        file_column: The name of a column to add, with the path of each row's file.

    Returns:
        The rows and columns in file order. A row without a location has a null geometry.

    Raises:
        FileError: A file is missing, unreadable, truncated or corrupt.
        InputError: The format is unknown, the layer or the coordinate columns are missing or
            ambiguous, a coordinate is invalid, or `crs` differs from the file's CRS.

    Examples:
        >>> import geodense as gd
        >>> path = "data/ne_10m_populated_places_simple.zip"
        >>> cities = gd.read(path)
        >>> len(cities), cities.crs.to_epsg()
        (7322, 4326)
        >>> gd.read(path, columns=["name"], bbox=(-22.5, 64, -21.5, 64.3)).shape
        (1, 2)
    """
    options = parse_read_options(
        layer=layer,
        x=x,
        y=y,
        crs=crs,
        encoding=encoding,
        columns=columns,
        bbox=bbox,
        names=names,
        decimal=decimal,
        axis_order=axis_order,
        totals_row=totals_row,
    )
    if not isinstance(source, pd.DataFrame):
        return _read_table_layer(source, options, keep_zeros, file_column).to_frame()
    _reject_file_options(options, file_column)
    frame_layer = _dataframe_to_layer(source, options)
    if frame_layer.crs is None and (user_crs := resolve_crs(None, crs)) is not None:
        frame_layer = frame_layer.with_crs(user_crs)
    resolve_crs(frame_layer.crs, crs)
    frame = subset_frame(frame_layer.to_frame(), options)
    attrs = {KEEP_ZEROS_KEY: keep_zeros, DECIMAL_KEY: decimal}
    frame.attrs = source.attrs | {key: value for key, value in attrs.items() if value}
    return frame


def read_layer(
    source: PathsLike, *, keep_zeros: bool = False, file_column: str | None = None, **options: Any
) -> TableLayer:
    """Like `read`, but return the rows in Arrow. `options` are the other arguments of `read`."""
    return _read_table_layer(source, parse_read_options(**options), keep_zeros, file_column)


def resolve_layer(source: object, crs: CRSLike | None = None) -> Layer:
    """Convert any supported input to a `Layer`. `crs` applies only to files and tables."""
    if isinstance(source, Layer):
        return source
    if _is_paths(source):
        return read_layer(source, crs=crs)
    if isinstance(source, np.ndarray):
        return _array_to_layer(source)
    if isinstance(source, geopandas.GeoSeries):
        return FrameLayer(geopandas.GeoDataFrame(geometry=source.rename("geometry")))
    if isinstance(source, pd.DataFrame):
        return _dataframe_to_layer(source, ReadOptions(crs=crs))
    if isinstance(source, GeometryArray):
        return FrameLayer(geopandas.GeoDataFrame(geometry=source))
    if (table := _import_table(source)) is None:
        return _array_to_layer(source)
    if table.num_columns == 2 and all(map(is_numeric, table.schema.types)):
        return _dataframe_to_layer(table.to_pandas(), ReadOptions(crs=crs))
    return create_layer_from_options(table, ReadOptions(crs=crs))


def _read_table_layer(
    source: object, options: ReadOptions, keep_zeros: bool, file_column: str | None
) -> TableLayer:
    if _is_paths(source):
        layer = read_files(source, options, file_column)
    elif (table := _import_table(source)) is not None:
        _reject_file_options(options, file_column)
        layer = create_layer_from_options(table, options)
    else:
        raise InputError(
            t"The source, a {type(source).__name__}, cannot be read. Give a path, a glob, a list "
            t"of paths, a DataFrame, or a table that exports Arrow."
        )
    if options.columns is not None and file_column is not None:
        options = replace(options, columns=[*options.columns, file_column])
    return replace(subset_table(layer, options), keep_zeros=keep_zeros or None)


def _is_paths(source: object) -> TypeIs[PathsLike]:
    items = source if isinstance(source, list | tuple) and source else [source]
    return all(isinstance(item, str | PathLike) for item in items)


def _reject_file_options(options: ReadOptions, file_column: str | None) -> None:
    values = {
        "layer": options.layer,
        "encoding": options.encoding,
        "names": options.names,
        "totals_row": options.totals_row,
        "file_column": file_column,
    }
    for name, value in values.items():
        if value is not None:
            raise InputError(t"{Parameter(name)} applies only to files; omit it.")


def _import_table(source: object) -> pa.Table | None:
    """Return the table that `source` exports, or None if it exports none, or only one column."""
    if not hasattr(source, "__arrow_c_stream__") or isinstance(source, pd.Series):
        return None
    try:
        table = source if isinstance(source, pa.Table) else pa.table(source)
    except pa.ArrowInvalid:
        return None
    for index, field in enumerate(table.schema):
        column = table[index]
        if pa.types.is_dictionary(field.type) and field.type.value_type in _PLAIN_TYPES:
            column = column.cast(pa.dictionary(pa.int32(), _PLAIN_TYPES[field.type.value_type]))
        elif field.type in _PLAIN_TYPES:
            column = column.cast(_PLAIN_TYPES[field.type])
        table = table.set_column(index, field.with_type(column.type), column)
    return table


def _geodataframe_to_layer(frame: geopandas.GeoDataFrame) -> Layer:
    # Copy, since a later in-place sort of the user's frame would misalign the rows and the results.
    frame = frame.copy(deep=False)
    if frame.columns.nlevels > 1:
        emit_warning("The levels of the column MultiIndex are joined with underscores.")
        frame.columns = ["_".join(map(str, levels)).rstrip("_") for levels in frame.columns]
    return FrameLayer(frame)


def _dataframe_to_layer(frame: pd.DataFrame, options: ReadOptions) -> Layer:
    """Use a geometry column or named coordinate columns, or else treat two columns as x and y."""
    labels, user_names = [str(name) for name in frame.columns], options.coordinate_names
    if isinstance(frame, geopandas.GeoDataFrame):
        if not user_names:
            return _geodataframe_to_layer(frame)
        frame = pd.DataFrame(frame).drop(columns=frame.active_geometry_name, errors="ignore")
        return _dataframe_to_layer(frame, options)
    geometry_names = [
        frame.columns[index]
        for index, dtype in enumerate(frame.dtypes.array)
        if dtype.name in ("object", "geometry")
        and shapely.is_geometry(frame.iloc[:100, index].to_numpy()).any()
    ]
    if len(geometry_names) == 1 and not user_names:
        return FrameLayer(geopandas.GeoDataFrame(frame, geometry=geometry_names[0]))
    has_coordinates = len(user_names) == 2 or (
        not user_names and column_names.find_coordinate_candidates(labels)[0]
    )
    if not has_coordinates:
        if len(labels) == 2 and not user_names and not _has_location_text(frame):
            return ArrayLayer(_array_to_layer(frame).get_coordinates(), source=frame)
        return create_layer_from_options(pandas_conversion.to_arrow(frame), options)
    # Only the location is converted. The other columns are null, so that neighbors stay the same.
    location_indices = column_names.find_location_indices(labels, user_names)
    columns = [
        _to_location_column(frame.iloc[:, index])
        if index in location_indices
        else pa.nulls(len(frame))
        for index in range(len(labels))
    ]
    if len(set(labels)) < len(labels):
        labels = column_names.deduplicate_names(labels)
    table = assign_decimal_separator(
        pa.table(columns, labels), options.decimal or frame.attrs.get(DECIMAL_KEY)
    )
    xy, crs, source_names = read_coordinate_columns(
        table, options.x, options.y, resolve_crs(None, options.crs)
    )
    if crs is None and len(labels) == 2:
        return ArrayLayer(xy, source=frame)
    return CoordinateFrameLayer(frame, xy, crs, source_names)


def _has_location_text(frame: pd.DataFrame) -> bool:
    """Return whether `frame` has a geometry column, or text such as WKT or a coordinate pair."""
    if column_names.filter_names(column_names.GEOMETRY_PATTERN, map(str, frame.columns)):
        return True
    cells = frame.head(100).to_numpy().ravel()
    return any(isinstance(cell, str) and re.search(r"\d\W*[, ]\W*\d", cell[:200]) for cell in cells)


def _to_location_column(column: pd.Series) -> pa.Array | pa.ChunkedArray:
    if isinstance(times := column.array, pd.arrays.DatetimeArray):
        # Times are never a location, so only their type matters: skip the scan for nulls.
        return pa.array(times.asi8).view(pa.timestamp(times.unit))
    try:
        return pa.array(column, from_pandas=column.dtype != np.float64)
    except pa.ArrowException, TypeError, OverflowError:
        return pa.array(column.astype("string"))


def _array_to_layer(source: Any) -> Layer:
    subject = f"The points, a {type(source).__name__},"
    remedy = "give a GeoDataFrame, a path, or an (n, 2) array of x, y."
    try:
        values = np.asanyarray(source)
        if values.dtype == object:
            if values.ndim == 1 and shapely.is_geometry(values).any():
                return resolve_layer(geopandas.GeoSeries(source))
            values = np.where(pd.isna(values), np.nan, values).astype(np.float64)
        values = values.astype(np.float64, casting="same_kind", copy=False)
    except (TypeError, ValueError) as error:
        raise InputError(t"{subject} are not numbers; {remedy}") from error
    if values.shape != (0,) and values.shape[1:] != (2,):
        raise InputError(t"{subject} have shape {values.shape}; {remedy}")
    return ArrayLayer(np.asarray(np.ma.filled(values, np.nan)).reshape(-1, 2))
