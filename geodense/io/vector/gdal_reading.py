"""Read any vector format through GDAL into Arrow."""

import io
import json
import re
import tempfile
import warnings
import zipfile
import zlib
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree.ElementTree import ParseError

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyogrio
import shapely
from pyproj import CRS

from geodense.errors import FileError, InputError, Parameter
from geodense.io import names
from geodense.io.filesystem import wrap_read_errors
from geodense.io.layer import TableLayer
from geodense.io.read_options import ReadOptions
from geodense.io.tabular import number_parsing
from geodense.io.tabular.times import parse_iso8601
from geodense.io.vector import shapefile, xml_tracks
from geodense.io.vector.gdal_paths import GDAL_ERRORS, escape_gdal_path
from geodense.typing import BoolArray
lazy from geodense.io.concatenation import concatenate_layers
lazy from geodense.io.tabular.json_records import create_column

type ColumnsByName = dict[str, pa.ChunkedArray]

_GEOJSON_SUFFIXES = (".geojson", ".json")
_KML_SUFFIXES = (".kml", ".kmz")
_XML_SUFFIXES = (".gpx", *_KML_SUFFIXES)
_DATABASE_SUFFIXES = (".gpkg", ".gdb", ".sqlite")
_READ_ERRORS = (
    *GDAL_ERRORS,
    pa.ArrowException,
    ValueError,
    ParseError,
    RecursionError,
    zipfile.BadZipFile,
    zlib.error,
)
#: The formats whose feature IDs can be user data.
_FEATURE_ID_SUFFIXES = (*_DATABASE_SUFFIXES, *_GEOJSON_SUFFIXES)
_INTEGER_ID = re.compile(rb'"id"\s*:\s*(-?\d+)')
#: The values that GDAL fills in for a placemark that omits these fields.
_KML_DEFAULTS = {"tessellate": "-1", "extrude": "0", "visibility": "-1"}


class _Source(NamedTuple):
    path: Path
    #: The file in the zip archive `path`, if any.
    member: str | None
    gdal_path: str
    suffix: str

    def read_bytes(self) -> bytes:
        """Return the content of the file or, for KMZ, of its main document."""
        data = (zipfile.Path(self.path, self.member) if self.member else self.path).read_bytes()
        if self.suffix != ".kmz":
            return data
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            documents = [name for name in archive.namelist() if name.lower().endswith(".kml")]
            return archive.read(documents[0]) if len(documents) == 1 else b""


def read_gdal(path: Path, member: str | None, options: ReadOptions) -> TableLayer | pa.Table:
    """Read a layer of `path`, or of its zip `member`. Return a table if it has no geometry."""
    member_path = f"/vsizip/{{{path.resolve()!s}}}/{member}"
    suffix = Path(str(member or path).lower().replace(".gdb.zip", ".gdb")).suffix
    with (
        wrap_read_errors(path, *_READ_ERRORS),
        nullcontext(member_path) if member else escape_gdal_path(path) as gdal_path,
    ):
        source = _Source(path, member, gdal_path, suffix)
        if suffix in _KML_SUFFIXES:
            return _read_kml(source, options)
        if suffix == ".shp" and not member:
            shapefile.check_not_truncated(path)
        # GeoJSON has one layer, and listing it would parse the file a second time.
        layer = None if suffix in _GEOJSON_SUFFIXES else _select_layer(source, options.layer)
        return _read_layer(source, layer, options)


def _read_layer(source: _Source, layer: str | None, options: ReadOptions) -> TableLayer | pa.Table:
    path, suffix = source.path, source.suffix
    filters = _get_filters(source, layer, options)
    metadata, table = _read_arrow(source, layer, options.encoding, **filters)
    if suffix == ".fgb" and "bbox" not in filters:
        _check_row_count(pyogrio.read_info(source.gdal_path)["features"], len(table))
    if suffix in _GEOJSON_SUFFIXES and not source.member:
        _validate_geojson_geometries(path, table)
    _validate_utf8(path, table)
    if suffix in _GEOJSON_SUFFIXES and "id" not in table.column_names[1:]:
        table = _restore_feature_ids(source.read_bytes(), table)
    if "bbox" in filters:  # a spatial index returns the rows in its own order
        table = table.take(pc.sort_indices(table[0]))
    if suffix in _FEATURE_ID_SUFFIXES:
        ids = table[0]
        if "bbox" in filters:
            ids = _read_arrow(source, layer, None, columns=[], read_geometry=False)[1][0]
        table = _drop_generated_ids(table, ids, suffix in _DATABASE_SUFFIXES)
    elif "bbox" in filters:
        table = table.remove_column(0)
    columns = [_restore_type(field, table[i], suffix) for i, field in enumerate(table.schema)]
    if metadata["geometry_type"] is None:
        return pa.table(columns, table.column_names)
    attributes = dict(zip(table.column_names[:-1], columns[:-1], strict=True))
    if suffix in _XML_SUFFIXES:
        attributes = _drop_unused_columns(attributes, str(layer))
    if suffix == ".gpx":
        xml_tracks.validate_gpx_positions(data := source.read_bytes())
        for name, column in xml_tracks.read_gpx_extensions(data, str(layer)).items():
            _check_row_count(len(column), len(table))
            if name not in attributes or not attributes[name].equals(column):
                attributes[names.make_unique_name(name, attributes)] = column
    geometry_name = names.make_unique_name("geometry", attributes)
    table = pa.table({**attributes, geometry_name: columns[-1]})
    return TableLayer(table, geometry_name, _parse_layer_crs(metadata["crs"]))


def _read_kml(source: _Source, options: ReadOptions) -> TableLayer | pa.Table:
    """Read the fixes of tracks as points and, by default, all folders that have points."""
    with tempfile.TemporaryDirectory() as directory:
        if expanded_kml := xml_tracks.expand_kml_tracks(source.read_bytes()):
            expanded_path = Path(directory, "tracks.kml")
            expanded_path.write_bytes(expanded_kml)
            source = source._replace(gdal_path=str(expanded_path))
        layer_names = (
            [] if options.layer else [name for name, _ in pyogrio.list_layers(source.gdal_path)]
        )
        layers = {name: _read_layer(source, name, options) for name in layer_names}
        if len(layers) != 1:
            layers = {
                name: layer for name, layer in layers.items() if _find_points(layer.wkb).any()
            }
        if len(layers) > 1:
            layer = concatenate_layers(layers, "folder")
        else:
            layer = next(iter(layers.values()), None) or _read_layer(
                source, _select_layer(source, options.layer), options
            )
    if expanded_kml and "timestamp" in layer.column_names and "time" not in layer.column_names:
        return replace(layer, table=layer.table.rename_columns({"timestamp": "time"}))  # as in GPX
    return layer


def _get_filters(source: _Source, layer: str | None, options: ReadOptions) -> dict[str, Any]:
    """Return the `columns` and `bbox` for GDAL. It parses a text format whole in any case."""
    is_text_format = source.suffix in (*_GEOJSON_SUFFIXES, *_XML_SUFFIXES)
    if (
        is_text_format
        or options.coordinate_names
        or (options.columns, options.bbox) == (None, None)
    ):
        return {}
    info, filters = pyogrio.read_info(source.gdal_path, layer=layer), dict[str, Any]()
    if info["geometry_type"] is None:
        return {}
    if options.columns is not None:
        available_names = dict.fromkeys(
            [*info["fields"], info["fid_column"] or "geometry", "geometry"]
        )
        selected_names = [names.find_name(name, available_names) for name in options.columns]
        filters["columns"] = [name for name in info["fields"] if name in selected_names]
    if options.bbox is not None and options.bbox[0] <= options.bbox[2]:
        filters["bbox"] = options.bbox
    return filters


def _select_layer(source: _Source, layer_name: str | None) -> str:
    """Return `layer_name`, or else the only point layer, or else the only layer."""
    path, gdal_path = source.path, source.gdal_path
    layer_types = {name: layer_type or "" for name, layer_type in pyogrio.list_layers(gdal_path)}
    layer_types.pop("layer_styles", None)
    if layer_name is not None:
        return str(names.find_name(layer_name, layer_types, "layer"))
    mixed_layers = [name for name in layer_types if layer_types[name] == "Unknown"]
    point_layers = [
        name
        for name in layer_types
        if "Point" in layer_types[name]
        or (name in mixed_layers and len(layer_types) > 1 and _has_only_points(gdal_path, name))
    ]
    spatial_layers = [name for name in layer_types if layer_types[name]]
    candidates = point_layers or mixed_layers or spatial_layers or list(layer_types)
    if not candidates:
        raise FileError(t"{path} has no layers, or is truncated; export or download it again.")
    if len(candidates) > 1:  # GPX always has three point layers, and usually two are empty
        candidates = [name for name in candidates if _has_rows(gdal_path, name)] or candidates[:1]
    if len(candidates) > 1:
        raise InputError(
            t"{path} has several layers: {names.format_names(candidates)}. "
            t"Choose one with {Parameter('layer')}."
        )
    return str(candidates[0])


def _has_only_points(gdal_path: str, layer: str) -> bool:
    _, table = pyogrio.read_arrow(gdal_path, layer=layer, columns=[])
    is_point = _find_points(table.columns[-1])
    return bool(len(is_point) and is_point.all())


def _find_points(wkb: pa.ChunkedArray) -> BoolArray:
    """Return whether each geometry that is not null is a point or a multipoint."""
    type_ids = shapely.get_type_id(
        shapely.from_wkb(wkb.drop_null().to_numpy(), on_invalid="ignore")
    )
    return np.isin(type_ids, (shapely.GeometryType.POINT, shapely.GeometryType.MULTIPOINT))


def _has_rows(gdal_path: str, layer: str) -> bool:
    return bool(pyogrio.read_info(gdal_path, layer=layer, force_feature_count=True)["features"])


def _read_arrow(
    source: _Source, layer: str | None, encoding: str | None, **filters: Any
) -> tuple[dict[str, Any], pa.Table]:
    suffix = source.suffix
    # GDAL's optimized Arrow stream corrupts FlatGeobuf rows that have no geometry.
    pyogrio.set_gdal_config_options({"OGR_FLATGEOBUF_STREAM_BASE_IMPL": True})
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Several features with id")  # see `_restore_feature_ids`
        warnings.filterwarnings("ignore", ".* does not support open option DATE_AS_STRING")
        return pyogrio.read_arrow(
            source.gdal_path,
            layer=layer,
            encoding=encoding if suffix == ".shp" else None,
            return_fids=suffix in _FEATURE_ID_SUFFIXES or "bbox" in filters,
            **filters,
            # GDAL would round datetimes, and assign a time zone to naive ones.
            datetime_as_string=True,
            **({"DATE_AS_STRING": "YES"} if suffix in _GEOJSON_SUFFIXES else {}),
        )


def _check_row_count(expected_count: int, actual_count: int) -> None:
    if actual_count < expected_count:
        raise OSError(f"it has {actual_count:,} of its {expected_count:,} rows")


def _validate_geojson_geometries(path: Path, table: pa.Table) -> None:
    """Raise `InputError` if GDAL skipped a malformed feature or geometry, as it does silently."""
    data, parsed_count = path.read_bytes(), len(table) - table.columns[-1].null_count
    if len(re.findall(rb'"geometry"\s*:\s*\{', data)) <= parsed_count:
        return
    features = json.loads(data, strict=False).get("features", [])
    geometries = [feature.get("geometry") for feature in features if isinstance(feature, dict)]
    expected_count = sum(
        isinstance(geometry, dict) and bool(geometry.get("coordinates")) for geometry in geometries
    )
    if expected_count > parsed_count:
        raise InputError(
            t"Only {parsed_count:,} of the {expected_count:,} geometries in {path} are valid "
            t'GeoJSON. Check the spelling of each "type", and that coordinates are numbers '
            t"without quotes."
        )


def _validate_utf8(path: Path, table: pa.Table) -> None:
    try:
        table.validate(full=True)
    except pa.ArrowInvalid as error:
        raise InputError(
            t"{path} has text that is not UTF-8. If it is a Shapefile, give its "
            t"{Parameter('encoding')}, such as cp1252; otherwise save it again as UTF-8."
        ) from error


def _restore_feature_ids(data: bytes, table: pa.Table) -> pa.Table:
    """Add a column "id" if GDAL renumbered GeoJSON features whose integer IDs repeat or are absent.

    The first column of `table` has GDAL's IDs.
    """
    id_texts = _INTEGER_ID.findall(data)
    if not id_texts or list(map(int, id_texts)) == table[0].to_pylist():
        return table
    features = json.loads(data, strict=False).get("features", [])
    ids = [feature.get("id") for feature in features if isinstance(feature, dict)]
    if len(ids) != len(table) or all(value is None for value in ids):
        return table
    return table.add_column(1, "id", create_column(ids))


def _drop_generated_ids(table: pa.Table, all_ids: pa.ChunkedArray, is_database: bool) -> pa.Table:
    """Drop the first column, the feature IDs, if it only numbers the rows or is redundant."""
    id_name, ids, table_without_ids = table.column_names[0], table[0], table.remove_column(0)
    is_sequential = np.array_equal(all_ids, np.arange(len(all_ids)) + is_database)
    if is_database:
        is_generated = is_sequential and re.fullmatch(r"(?i)(ogc_)?fid(_\d+)?", id_name)
        return table_without_ids if is_generated else table
    if is_sequential or {"id", id_name} & set(table_without_ids.column_names):
        return table_without_ids
    return table_without_ids.add_column(0, "id", ids)


def _restore_type(field: pa.Field, column: pa.ChunkedArray, suffix: str) -> pa.ChunkedArray:
    """Unwrap an extension type, and parse the dates and datetimes that were read as text."""
    if isinstance(column.type, pa.BaseExtensionType):
        column = column.cast(column.type.storage_type)
    candidates = []
    if (field.metadata or {}).get(b"GDAL:OGR:type") == b"DateTime":
        candidates = [parse_iso8601(column)]
    elif (
        suffix in _GEOJSON_SUFFIXES
        and number_parsing.is_text(column.type)
        and column.null_count < len(column)
    ):
        candidates = [number_parsing.cast_or_none(column, pa.date32()), parse_iso8601(column)]
    return next((candidate for candidate in candidates if candidate is not None), column)


def _drop_unused_columns(columns: ColumnsByName, layer_name: str) -> ColumnsByName:
    """Drop the columns of the fixed GPX or KML schema that have only nulls or default values."""
    default_patterns = {**_KML_DEFAULTS, "id": re.escape(layer_name) + r"\.\d+"}
    used_columns = {}
    for name, column in columns.items():
        values = column.drop_null()
        if name in default_patterns:
            pattern = f"^{default_patterns[name]}$"
            is_default = pc.match_substring_regex(values.cast(pa.string()), pattern)
            values = values.filter(pc.invert(is_default))
        if len(values):
            used_columns[name] = column
    # GDAL renames a user's "id" to "id2". Undo that if the conflicting column was dropped.
    dropped_names = columns.keys() - used_columns.keys()
    return {
        name[:-1] if name[:-1] in dropped_names and name[-1] == "2" else name: column
        for name, column in used_columns.items()
    }


def _parse_layer_crs(text: str | None) -> CRS | None:
    """Parse `text`, treating the "Undefined ..." placeholders of GeoPackage as no CRS."""
    crs = CRS.from_user_input(text) if text else None
    return None if crs is None or crs.name.lower().startswith("undefined") else crs
