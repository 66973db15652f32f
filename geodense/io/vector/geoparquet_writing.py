"""Write GeoParquet."""

import base64
import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import pyarrow as pa
lazy from pyarrow import parquet

from geodense.io import geometry_encoding
from geodense.io.filesystem import flush_to_disk
from geodense.io.layer import TableLayer

_ROW_GROUP_SIZE = 250_000
#: A column falls back to plain encoding at this size; Arrow's 1 MB delays that for unique IDs.
_MAX_DICTIONARY_BYTES = 256 << 10
#: Metadata of an input geometry column that remains true of the output.
_PRESERVED_KEYS = ("edges", "epoch", "orientation")


def write_geoparquet(layer: TableLayer, path: Path) -> None:
    """Write `layer`. Each row group is flushed to disk while the next one is encoded."""
    table, flushes = to_geoparquet(layer), []
    with create_parquet_writer(path, table.schema) as writer, ThreadPoolExecutor(1) as executor:
        writer.write_table(table[:_ROW_GROUP_SIZE])
        for start in range(_ROW_GROUP_SIZE, len(table), _ROW_GROUP_SIZE):
            flushes.append(executor.submit(flush_to_disk, path))
            writer.write_table(table[start : start + _ROW_GROUP_SIZE])
    for flush in flushes:
        flush.result()  # the operating system reports a failed write only once


def create_parquet_writer(path: Path, schema: pa.Schema) -> parquet.ParquetWriter:
    """Open `path` for tables from `to_geoparquet`, with `kind` declared as text.

    GDAL reads a column that the stored Arrow schema declares as a dictionary as integer codes,
    which the QGIS style would not match. The data pages are the same for both types.
    """
    fields = [
        field.with_type(field.type.value_type) if _is_kind_column(field) else field
        for field in schema
    ]
    stored_schema = base64.b64encode(pa.schema(fields, schema.metadata).serialize())
    writer = parquet.ParquetWriter(path, schema, store_schema=False, **_get_writer_options(schema))
    writer.add_key_value_metadata({**schema.metadata, b"ARROW:schema": stored_schema})
    return writer


def to_geoparquet(layer: TableLayer) -> pa.Table:
    """Return the table of `layer`, with GeoParquet metadata."""
    table = layer.table
    input_columns = _get_input_columns(table.schema)
    columns = {
        name: {
            "encoding": "WKB",
            "geometry_types": geometry_encoding.get_geometry_types(table[name]),
            "crs": None if crs is None else crs.to_json_dict(),
        }
        | input_columns.get(name, {})
        for name, crs in layer.geometries.items()
    }
    metadata = {"version": "1.1.0", "primary_column": layer.geometry_name, "columns": columns}
    return table.replace_schema_metadata(
        {**(table.schema.metadata or {}), b"geo": json.dumps(metadata)}
    )


def _is_kind_column(field: pa.Field) -> bool:
    return field.name == "kind" and pa.types.is_dictionary(field.type)


def _get_writer_options(schema: pa.Schema) -> dict[str, Any]:
    """Return Parquet options that skip dictionary encoding and statistics where they are slow.

    Geometries, floats and timestamps rarely repeat, and statistics of WKB are meaningless.
    Those of `kind` span "border" to "noise" in nearly every row group, so they filter nothing.
    """
    geometry_columns = json.loads(schema.metadata[b"geo"])["columns"]
    attributes = [field for field in schema if field.name not in geometry_columns]
    return {
        "use_dictionary": [
            field.name
            for field in attributes
            if not (pa.types.is_floating(field.type) or pa.types.is_timestamp(field.type))
        ],
        "dictionary_pagesize_limit": _MAX_DICTIONARY_BYTES,
        "write_statistics": [field.name for field in attributes if not _is_kind_column(field)],
    }


def _get_input_columns(schema: pa.Schema) -> dict[str, dict[str, Any]]:
    """Return the `_PRESERVED_KEYS` of each geometry column of the file that `schema` is from."""
    try:
        return {
            name: {key: column[key] for key in _PRESERVED_KEYS if column.get(key) is not None}
            for name, column in json.loads(schema.metadata[b"geo"])["columns"].items()
        }
    except ValueError, LookupError, TypeError, AttributeError:  # not from valid GeoParquet
        return {}
