"""Select the columns and row groups of a Parquet file that `columns` and `bbox` need."""

import json
from typing import Any

import pyarrow as pa
lazy from pyarrow.parquet import FileMetaData, RowGroupMetaData

from geodense.errors import InputError
from geodense.io import names
from geodense.io.read_options import ReadOptions
from geodense.io.tabular.coordinate_columns import create_layer_from_options
from geodense.io.tabular.number_parsing import is_text

_BOUND_NAMES = "xmin", "ymin", "xmax", "ymax"


def select_columns(schema: pa.Schema, options: ReadOptions) -> list[str] | None:
    """Return the names of the columns to read, with the pandas index, or None for all."""
    if options.columns is None:
        return None
    primary_name = _get_geo_metadata(schema).get("primary_column")
    indices = options.select_columns(schema.names, [primary_name] if primary_name else [])
    index_names = (schema.pandas_metadata or {}).get("index_columns", [])
    return [name for i, name in enumerate(schema.names) if i in indices or name in index_names]


def select_row_groups(metadata: FileMetaData, schema: pa.Schema, options: ReadOptions) -> list[int]:
    """Return the row groups whose statistics do not rule out a row in `options.bbox`."""
    if options.bbox is None:
        return list(range(metadata.num_row_groups))
    west, south, east, north = options.bbox
    paths, row_groups = _find_bound_paths(schema, options), []
    for index in range(metadata.num_row_groups):
        xmin, ymin, xmax, ymax = bounds = _get_bounds(metadata.row_group(index), paths)
        if None not in bounds:
            if ymax < south or ymin > north:
                continue
            # A range whose west exceeds its east crosses the antimeridian.
            if west <= east and xmin <= xmax and (xmax < west or xmin > east):
                continue
        row_groups.append(index)
    return row_groups


def _get_geo_metadata(schema: pa.Schema) -> dict[str, Any]:
    return dict(json.loads((schema.metadata or {}).get(b"geo", "{}")))


def _find_bound_paths(schema: pa.Schema, options: ReadOptions) -> list[str]:
    """Return the path of the column whose statistics give each of `_BOUND_NAMES`, if known."""
    geo = _get_geo_metadata(schema)
    if geo and not options.coordinate_names:
        name = geo.get("primary_column", "")
        column = geo.get("columns", {}).get(name, {})
        if covering := column.get("covering", {}).get("bbox"):
            return [".".join(covering.get(bound, ())) for bound in _BOUND_NAMES]
        return [f"{name}.x", f"{name}.y"] * 2 if column.get("encoding") == "point" else [name] * 4
    try:
        coordinate_names = create_layer_from_options(
            schema.empty_table(), options
        ).coordinate_columns
    except InputError:
        return []
    # The stored values are not the coordinates if a hemisphere or a unit changes their sign.
    may_change_sign = (
        any(map(names.is_hemisphere_name, schema.names))
        or any(names.is_west_or_south(name) for name in coordinate_names)
        or all(
            any(
                is_text(schema.field(other).type)
                for other in names.find_hemisphere_candidates(schema.names, name)
            )
            for name in coordinate_names
        )
    )
    return [] if len(coordinate_names) != 2 or may_change_sign else list(coordinate_names * 2)


def _get_bounds(row_group: RowGroupMetaData, paths: list[str]) -> list[Any]:
    """Return the four bounds, each None if it has no statistics."""
    chunks = {
        chunk.path_in_schema: chunk for chunk in map(row_group.column, range(row_group.num_columns))
    }
    bounds: list[Any] = [None] * 4
    for index, chunk in enumerate(map(chunks.get, paths)):
        if chunk is None:
            continue
        if chunk.geo_statistics is not None:
            bounds[index] = getattr(chunk.geo_statistics, _BOUND_NAMES[index])
        elif chunk.physical_type in ("FLOAT", "DOUBLE") and chunk.statistics is not None:
            bounds[index] = chunk.statistics.min if index < 2 else chunk.statistics.max
    return bounds
