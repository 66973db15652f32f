"""Write a layer as GeoPackage, Shapefile, GeoJSON, FlatGeobuf or KML through GDAL."""

import io
import math
import re
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyogrio
import shapely

from geodense._numba.parallel import progress_callback
from geodense.errors import GeodenseWarning, InputError, Parameter, Row, emit_warning
from geodense.geometry.crs import LON_LAT
from geodense.geometry.lon_lat import to_lon_lat_geometries
from geodense.geometry.metrics import EARTH_RADIUS
from geodense.io import geometry_encoding
from geodense.io.interrupts import defer_interrupts
from geodense.io.layer import TableLayer
from geodense.io.names import format_names, make_unique_name
from geodense.io.tabular import number_parsing
from geodense.io.vector import shapefile
from geodense.io.vector.gdal_paths import escape_gdal_path
from geodense.io.vector.schema_coercion import coerce_attributes, coerce_names, is_basic_type

_MAX_DBASE_NAME_BYTES = 10
_BATCH_ROWS = 50_000


@contextmanager
def forward_gdal_warnings() -> Iterator[None]:
    """Reissue GDAL's warnings once each as `GeodenseWarning`, if the block succeeds.

    A failed write, such as to a full disk, produces spurious ones.
    """
    with warnings.catch_warnings(record=True, action="always") as records:
        yield
    categories = RuntimeWarning, GeodenseWarning
    messages = (str(record.message) for record in records if record.category in categories)
    for message in dict.fromkeys(messages):
        emit_warning(message)


def write_geopackage_layer(layer: TableLayer, path: Path, layer_name: str) -> None:
    table = coerce_names(coerce_attributes(layer, _is_geopackage_type, "GeoPackage"), "GeoPackage")
    # GDAL would use an attribute named "fid" as the primary key, and so sort the rows by it.
    options = {
        "FID": make_unique_name("fid", table.column_names),
        "GEOMETRY_NAME": make_unique_name("geom", table.column_names),
    }
    with escape_gdal_path(path) as gdal_path:
        _write_arrow(layer, table, gdal_path, layer_name, "GPKG", OVERWRITE="YES", **options)


def write_shapefile(layer: TableLayer, path: Path, layer_name: str) -> None:
    geometry_types = geometry_encoding.get_geometry_types(layer.wkb)
    shape_types = {re.sub(" Z|Multi(?!Point)", "", name) for name in geometry_types}
    if len(shape_types) > 1 or "GeometryCollection" in shape_types:
        raise InputError(
            t"A Shapefile cannot mix {format_names(sorted(shape_types))}; write a .gpkg file."
        )
    table = coerce_attributes(layer, _is_dbase_type, "Shapefile")
    table = coerce_names(table, "Shapefile", max_bytes=_MAX_DBASE_NAME_BYTES)
    with escape_gdal_path(path.with_suffix(".shp")) as gdal_path:
        _write_arrow(layer, table, gdal_path, layer_name, "ESRI Shapefile", ENCODING="UTF-8")
    shapefile.check_not_truncated(path, len(layer))
    if not path.exists():  # GDAL writes only lowercase suffixes
        path.with_suffix(".shp").rename(path)


def write_zipped_shapefile(layer: TableLayer, path: Path, layer_name: str) -> None:
    """Write a zip archive at `path`, whose directory must be empty."""
    write_shapefile(layer, path.with_name(path.stem.removesuffix(".shp") + ".shp"), layer_name)
    members = sorted(path.parent.iterdir())
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for member in members:
            archive.write(member, member.name)
            member.unlink()


def write_geojson(layer: TableLayer, path: Path, layer_name: str) -> None:
    table = coerce_names(coerce_attributes(layer, _is_gdal_type, "GeoJSON"), "GeoJSON")
    # Given a CRS, GDAL writes a "crs" member, which RFC 7946 has removed.
    layer = replace(_to_lon_lat(layer, "GeoJSON"), crs=None)
    _write_buffered(layer, table, path, layer_name, "GeoJSON", AUTODETECT_JSON_STRINGS="NO")


def write_flatgeobuf(layer: TableLayer, path: Path, layer_name: str) -> None:
    table = coerce_names(coerce_attributes(layer, _is_flatgeobuf_type, "FlatGeobuf"), "FlatGeobuf")
    # A spatial index would reorder the rows, and reject null geometries.
    _write_buffered(layer, table, path, layer_name, "FlatGeobuf", SPATIAL_INDEX="NO")


def write_kml(layer: TableLayer, path: Path, layer_name: str) -> None:
    table = coerce_attributes(layer, _is_kml_type, "KML")
    columns = [
        column.cast(pa.int32()) if pa.types.is_integer(column.type) else column
        for column in table.columns
    ]
    table = coerce_names(pa.table(columns, table.column_names), "KML", invalid_characters='<>&"')
    xml_name = re.sub(r"^(?=[^a-zA-Z_])|[^\w.-]", "_", layer_name)
    _write_buffered(_to_lon_lat(layer, "KML"), table, path, xml_name, "KML")


def _is_gdal_type(column: pa.ChunkedArray) -> bool:
    """Return whether `column` has a basic type, or timestamps within GDAL's 1 ms resolution."""
    return is_basic_type(column) or (
        pa.types.is_timestamp(column.type) and column.type.unit in ("s", "ms")
    )


def _is_geopackage_type(column: pa.ChunkedArray) -> bool:
    return _is_gdal_type(column) or column.type in (pa.binary(), pa.large_binary())


def _is_flatgeobuf_type(column: pa.ChunkedArray) -> bool:
    return _is_gdal_type(column) and not pa.types.is_date(column.type)


def _is_kml_type(column: pa.ChunkedArray) -> bool:
    if pa.types.is_integer(column.type):
        return number_parsing.cast_or_none(column, pa.int32()) is not None
    return is_basic_type(column) and not pa.types.is_date(column.type)


def _is_dbase_type(column: pa.ChunkedArray) -> bool:
    """Return whether `column` fits dBASE, whose numbers are fixed-point with 15 decimals."""
    if not (pa.types.is_floating(column.type) or column.type == pa.int64()):
        return is_basic_type(column)
    magnitudes = np.abs(number_parsing.parse_floats(column, ""))
    return not ((magnitudes >= 1e17) | ((magnitudes > 0) & (magnitudes < 1e-9))).any()


def _to_lon_lat(layer: TableLayer, format_name: str) -> TableLayer:
    """Return a layer with the active geometry in EPSG:4326. It may lack the attributes."""
    ellipsoid = layer.crs.ellipsoid if layer.crs else None
    is_earth = ellipsoid and math.isclose(ellipsoid.semi_major_metre, EARTH_RADIUS, rel_tol=0.01)
    if layer.crs is None or not is_earth:
        raise InputError(
            t"{format_name} is always in longitude and latitude, but the layer has no CRS on "
            t"Earth. Give its {Parameter('crs')}, or write a .gpkg, .parquet or .csv file."
        )
    is_lon_lat = layer.crs.to_2d().equals(LON_LAT, ignore_axis_order=True)
    if not is_lon_lat:
        emit_warning(
            t"{format_name} is always in EPSG:4326, so the layer is reprojected from "
            t"{layer.crs.name}."
        )
    elif set(geometry_encoding.get_geometry_types(layer.wkb)) <= {"Point", "Point Z"}:
        xy = layer.get_coordinates()
        if (np.abs(xy) <= (180, 90)).all(axis=1).sum() == len(xy) - layer.wkb.null_count:
            return TableLayer(layer.table, layer.geometry_name, LON_LAT)
    geometries = geometry_encoding.wkb_to_geometries(layer.wkb)
    geometries[shapely.is_empty(geometries)] = None  # in KML, GDAL would write a point at 0, 0
    if is_lon_lat and (np.abs(shapely.bounds(geometries)[:, ::2]) > 180).any():
        emit_warning(t"{format_name} has longitudes from -180 to 180, so the others are wrapped.")
    geometries = to_lon_lat_geometries(geometries, LON_LAT if is_lon_lat else layer.crs)
    is_invalid = (np.abs(shapely.bounds(geometries)[:, 1::2]) > 90).any(axis=1)
    if is_invalid.any():
        raise InputError(
            t"{Row(int(is_invalid.argmax()))} has no latitude from -90 to 90, which {format_name} "
            t"requires. Check {Parameter('crs')}, or write a .gpkg, .parquet or .csv file."
        )
    table = pa.table({"geometry": geometry_encoding.geometries_to_wkb(geometries)})
    return TableLayer(table, "geometry", LON_LAT)


def _write_buffered(
    layer: TableLayer,
    attributes: pa.Table,
    path: Path,
    layer_name: str,
    driver: str,
    **layer_options: str,
) -> None:
    """Encode in memory and write with Python, for drivers that may not report a full disk."""
    buffer = io.BytesIO()
    _write_arrow(layer, attributes, buffer, layer_name, driver, **layer_options)
    path.write_bytes(buffer.getbuffer())


def _write_arrow(
    layer: TableLayer,
    attributes: pa.Table,
    destination: str | io.BytesIO,
    layer_name: str,
    driver: str,
    **layer_options: str,
) -> None:
    """Write `attributes` with the active geometry and the CRS of `layer`."""
    geometry_name = make_unique_name("geometry", attributes.column_names)
    table = pa.table(
        [*map(_to_utc, attributes.columns), layer.wkb], [*attributes.column_names, geometry_name]
    )
    geometry_types = geometry_encoding.get_geometry_types(layer.wkb)
    with _stream_batches(table) as reader:
        pyogrio.write_arrow(
            reader,
            destination,
            layer=layer_name,
            driver=driver,
            geometry_name=geometry_name,
            geometry_type=_select_layer_type(geometry_types, driver),
            crs=None if layer.crs is None else layer.crs.to_wkt(),
            layer_options=layer_options,
            # Older QGIS releases warn about GeoPackage 1.4.
            dataset_options={"VERSION": "1.2"} if driver == "GPKG" else {},
        )


@contextmanager
def _stream_batches(table: pa.Table) -> Iterator[pa.RecordBatchReader]:
    """Yield a reader that reports progress and handles `KeyboardInterrupt` between batches."""
    # pyogrio would convert an exception in the stream to a write error.
    with defer_interrupts() as interrupts:

        def iter_batches() -> Iterator[pa.RecordBatch]:
            batches = table.to_batches(_BATCH_ROWS)
            for completed_count, batch in enumerate(batches, 1):
                if interrupts:
                    return
                yield batch
                try:
                    if report_progress := progress_callback.get():
                        report_progress(completed_count, len(batches))
                except KeyboardInterrupt as interrupt:
                    interrupts.append(interrupt)

        yield pa.RecordBatchReader.from_batches(table.schema, iter_batches())


def _to_utc(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Convert aware timestamps to UTC, since GDAL drops a named zone such as Europe/Paris."""
    has_time_zone = pa.types.is_timestamp(column.type) and column.type.tz
    return column.cast(pa.timestamp(column.type.unit, "UTC")) if has_time_zone else column


def _select_layer_type(geometry_types: list[str], driver: str) -> str:
    """Return the geometry type to declare for a layer that contains `geometry_types`."""
    types_2d = {name.removesuffix(" Z") for name in geometry_types}
    # These drivers drop Z values unless declared. Every Shapefile type allows multiple parts.
    if geometry_types and (
        driver == "ESRI Shapefile" or (driver == "FlatGeobuf" and len(types_2d) == 1)
    ):
        return min(types_2d) + " Z" * any(name.endswith(" Z") for name in geometry_types)
    return "Unknown" if len(geometry_types) > 1 else (*geometry_types, "Point")[0]
