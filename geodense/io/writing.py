"""Write layers to files, with one writer per suffix."""

from collections.abc import Mapping
from pathlib import Path

import pyarrow as pa

from geodense.errors import InputError
from geodense.io.atomic_write import write_atomically
from geodense.io.filesystem import to_location, validate_suffix, wrap_write_errors
from geodense.io.layer import TableLayer
from geodense.io.reading import resolve_layer
from geodense.io.style_sidecar import write_style_sidecar
from geodense.io.vector.geoparquet_writing import write_geoparquet
from geodense.io.vector.wkb_normalization import normalize_wkb
from geodense.typing import PointsLike, StrPath
lazy from geodense.io.tabular.csv_writing import write_csv
lazy from geodense.io.vector import gdal_writing
lazy from geodense.io.vector.gdal_paths import GDAL_ERRORS
lazy from geodense.io.vector.geopackage import write_geopackage

_GEOPARQUET_SUFFIXES = (".parquet", ".geoparquet")
WRITABLE_SUFFIXES: tuple[str, ...] = (
    ".gpkg",
    *_GEOPARQUET_SUFFIXES,
    ".csv",
    ".shp",
    ".zip",
    ".geojson",
    ".json",
    ".fgb",
    ".kml",
)
_STYLE_SIDECAR_FORMATS = (*_GEOPARQUET_SUFFIXES, ".shp", ".geojson", ".fgb")
_GEOPACKAGE_RESERVED_PREFIXES = ("gpkg", "sqlite_", "rtree_", "layer_styles")


def validate_output_format(path: StrPath) -> None:
    """Raise `InputError` unless the suffix of `path` is that of a writable vector format."""
    validate_suffix(path, WRITABLE_SUFFIXES)


def write(source: PointsLike, /, path: StrPath, *, layer: str | None = None) -> None:
    """Write a layer in the format that the suffix of `path` names.

    The write is atomic: if it fails, an existing file is unchanged. A `GeodenseWarning` reports
    each column name, type or CRS that the format requires to change.

    Args:
        source: A GeoDataFrame or GeoSeries of any geometry type, a table with coordinate columns,
            an (n, 2) array of x, y, or the path of a file to convert.
        path: The output file or URL: `.gpkg`, `.parquet`, `.geoparquet`, `.csv`, `.shp`, `.zip`
            (a Shapefile), `.geojson`, `.json`, `.fgb` or `.kml`.
        layer: The layer name; by default, the stem of `path`. In an existing GeoPackage, only this
            layer is replaced.

    Returns:
        None.

    Raises:
        FileError: The directory is missing, the file is read-only or locked, or the disk is full.
        InputError: The suffix is unknown, `source` is invalid, or the format cannot store its
            geometry types or its CRS.

    Examples:
        >>> import geodense as gd
        >>> cities = gd.read("data/ne_10m_populated_places_simple.zip")
        >>> gd.write(cities[:100], "world.gpkg", layer="cities")
        >>> len(gd.read("world.gpkg", layer="cities"))
        100
    """
    write_layers({layer or to_location(path).stem: source}, path)


def write_layers(
    layers: Mapping[str, object], path: StrPath, *, styles: Mapping[str, str] | None = None
) -> None:
    """Write all `layers` to a GeoPackage, or the first one to any other format.

    `styles` maps layer names to QML.
    """
    path = to_location(path)
    suffix, styles = validate_suffix(path, WRITABLE_SUFFIXES), styles or {}
    if suffix == ".gpkg":
        for name in layers:
            if name.lower().startswith(_GEOPACKAGE_RESERVED_PREFIXES):
                raise InputError(t"A GeoPackage reserves the layer name {name!r}; choose another.")
        table_layers = {name: _to_table_layer(source) for name, source in layers.items()}
        write_geopackage(table_layers, path, styles)
        return
    name, source = next(iter(layers.items()))
    layer = _to_table_layer(source)
    with (
        write_atomically(path) as temporary_path,
        wrap_write_errors(path, pa.ArrowException),
    ):
        if suffix in _GEOPARQUET_SUFFIXES:
            write_geoparquet(layer, temporary_path)
        elif suffix == ".csv":
            write_csv(layer, temporary_path)
        else:
            _write_with_gdal(layer, temporary_path, name, path)
        if suffix in _STYLE_SIDECAR_FORMATS:
            write_style_sidecar(temporary_path, path, styles.get(name))


def _to_table_layer(source: object) -> TableLayer:
    return normalize_wkb(resolve_layer(source).to_table())


def _write_with_gdal(
    layer: TableLayer, temporary_path: Path, layer_name: str, path: StrPath
) -> None:
    write_format = {
        ".shp": gdal_writing.write_shapefile,
        ".zip": gdal_writing.write_zipped_shapefile,
        ".geojson": gdal_writing.write_geojson,
        ".json": gdal_writing.write_geojson,
        ".fgb": gdal_writing.write_flatgeobuf,
        ".kml": gdal_writing.write_kml,
    }[temporary_path.suffix.lower()]
    with gdal_writing.forward_gdal_warnings(), wrap_write_errors(path, *GDAL_ERRORS):
        write_format(layer, temporary_path, layer_name)
