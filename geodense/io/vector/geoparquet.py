"""Read GeoParquet: Parquet whose "geo" metadata describes the geometry columns."""

import functools
import json
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
from pyproj import CRS
from pyproj.exceptions import CRSError
lazy from geopandas import GeoDataFrame
lazy from pyarrow.parquet import ParquetFile

from geodense.errors import InputError, Parameter
from geodense.geometry.crs import resolve_crs
from geodense.io import geometry_encoding
from geodense.io.layer import TableLayer


def is_geoparquet(table: pa.Table) -> bool:
    return b"geo" in (table.schema.metadata or {})


def get_arrow_schema(file: ParquetFile) -> pa.Schema:
    """Return the schema, with GeoParquet metadata for native GEOMETRY and GEOGRAPHY columns."""
    schema, columns = file.schema_arrow, {}
    for column in map(file.schema.column, range(len(file.schema))):
        if column.logical_type.type in ("GEOMETRY", "GEOGRAPHY") and column.path in schema.names:
            crs = json.loads(column.logical_type.to_json()).get("crs") or "OGC:CRS84"
            if crs.startswith("projjson:"):  # a key in the file's metadata
                crs = (
                    (file.metadata.metadata or {}).get(crs.partition(":")[2].encode(), b"").decode()
                )
            crs = None if crs == "srid:0" else crs.replace("srid:", "EPSG:")
            columns[column.path] = {"encoding": "WKB", "crs": crs}
            if column.logical_type.type == "GEOGRAPHY":
                columns[column.path]["edges"] = "spherical"
    return schema.with_metadata(_add_geo_metadata(schema, columns)) if columns else schema


def describe_geoarrow_columns(table: pa.Table, user_crs: CRS | None = None) -> pa.Table:
    """Return `table` with GeoParquet metadata for its GeoArrow columns, if it has any.

    A column whose type names no CRS is in OGC:CRS84, as in Parquet, unless there is a `user_crs`.
    """
    default_crs = "OGC:CRS84" if user_crs is None else None
    columns = {}
    for field in table.schema:
        metadata = field.metadata or {}
        type_name = metadata.get(b"ARROW:extension:name", b"").decode()
        parameters = metadata.get(b"ARROW:extension:metadata")
        if isinstance(field.type, pa.ExtensionType):
            type_name, parameters = field.type.extension_name, field.type.__arrow_ext_serialize__()
        if type_name.startswith("geoarrow.") and type_name not in ("geoarrow.wkt", "geoarrow.box"):
            encoding = type_name.removeprefix("geoarrow.").replace("wkb", "WKB")
            properties = json.loads(parameters or "{}")
            columns[field.name] = {
                "encoding": encoding,
                "crs": properties.get("crs") or default_crs,
            }
            if properties.get("edges") == "spherical":
                columns[field.name]["edges"] = "spherical"
    return (
        table.replace_schema_metadata(_add_geo_metadata(table.schema, columns))
        if columns
        else table
    )


def to_layer(table: pa.Table) -> TableLayer:
    """Convert a table with GeoParquet metadata to a layer whose geometry columns are WKB."""
    try:
        metadata = json.loads(table.schema.metadata[b"geo"])
        geometry_columns = {
            name: column
            for name, column in metadata["columns"].items()
            if name in table.column_names
        }
        crs_by_column = {name: _get_column_crs(column) for name, column in geometry_columns.items()}
        for name, column in geometry_columns.items():
            wkb = _to_wkb(table[name], column["encoding"])
            # Some writers store EWKB, although the specification forbids it.
            head = (wkb.drop_null() if wkb.null_count else wkb)[:1]
            if not geometry_encoding.ewkb_to_wkb(head, name)[0].equals(head):
                wkb, srid_crs = geometry_encoding.ewkb_to_wkb(wkb, name)
                crs_by_column[name] = (
                    resolve_crs(srid_crs, crs_by_column[name] if "crs" in column else None)
                    or crs_by_column[name]
                )
            table = table.set_column(table.column_names.index(name), name, wkb)
            # A covering column is a spatial index, not an attribute.
            covering_names = column.get("covering", {}).get("bbox", {}).get("xmin", [])[:1]
            table = table.drop_columns(
                [name for name in covering_names if name in table.column_names]
            )
        primary_name = metadata["primary_column"]
        return TableLayer(
            table,
            primary_name,
            crs_by_column.pop(primary_name),
            crs_by_column,
            coordinate_columns=(primary_name,),
        )
    except (
        ValueError,
        LookupError,
        TypeError,
        AttributeError,
        CRSError,
        pa.ArrowException,
    ) as error:
        raise InputError(
            t"The GeoParquet metadata does not describe this table ({error!r:.200}). "
            t"Write the file again, or name its coordinate columns with {Parameter('x')} and "
            t"{Parameter('y')}."
        ) from error


def _add_geo_metadata(schema: pa.Schema, columns: dict[str, Any]) -> dict[bytes, bytes]:
    """Return the metadata of `schema`, describing `columns` unless it has GeoParquet metadata."""
    primary_name = "geometry" if "geometry" in columns else next(iter(columns))
    geo = json.dumps({"primary_column": primary_name, "columns": columns})
    return {b"geo": geo.encode(), **(schema.metadata or {})}


def _get_column_crs(column: dict[str, Any]) -> CRS | None:
    """Return the CRS in the metadata `column`: OGC:CRS84 if it is omitted, None if it is null."""
    projjson = column.get("crs", "OGC:CRS84")
    return None if projjson is None else _parse_crs_json(json.dumps(projjson))


@functools.lru_cache(maxsize=32)
def _parse_crs_json(text: str) -> CRS:
    """Parse a PROJJSON CRS. Cached, as this can take longer than reading a small file."""
    definition = json.loads(text)
    # GeoPandas omits the IDs of a datum ensemble's members, which PROJ then searches for by name.
    with suppress(LookupError, TypeError, CRSError):
        registered = CRS.from_authority(definition["id"]["authority"], definition["id"]["code"])
        if _parse_without_ids(registered.to_json()) == _parse_without_ids(text):
            return registered
    return CRS.from_user_input(definition)


def _parse_without_ids(projjson: str) -> Any:
    return json.loads(
        projjson,
        object_hook=lambda item: {key: item[key] for key in item.keys() - {"id", "$schema"}},
    )


def _to_wkb(column: pa.ChunkedArray, encoding: str) -> pa.ChunkedArray:
    if isinstance(column.type, pa.BaseExtensionType):
        column = column.cast(column.type.storage_type)
    if encoding == "WKB":
        return column if column.type == pa.binary() else column.cast(pa.large_binary())
    if encoding == "point" and pa.types.is_struct(column.type) and column.type.num_fields == 2:
        return geometry_encoding.coordinates_to_wkb(np.column_stack(column.flatten()))
    field = pa.field(
        "geometry", column.type, metadata={"ARROW:extension:name": f"geoarrow.{encoding}"}
    )
    frame = GeoDataFrame.from_arrow(pa.table([column], schema=pa.schema([field])))
    return geometry_encoding.geometries_to_wkb(frame.geometry.to_numpy())
