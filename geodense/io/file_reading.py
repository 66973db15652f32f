"""Read files: expand globs and directories, and select the reader for each format."""

import glob
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path

import pyarrow as pa

from geodense.errors import FileError, InputError, Parameter, emit_warning
from geodense.io import archives
from geodense.io.downloads import open_local_copy
from geodense.io.filesystem import (
    PARQUET_SUFFIXES,
    Location,
    expand_location,
    validate_input_location,
)
from geodense.io.layer import TableLayer
from geodense.io.read_options import ReadOptions
from geodense.io.remote_path import RemotePath
from geodense.io.staged_results import ResultResolver, resolve_result_directory
from geodense.io.tabular import json_records, tables
from geodense.io.tabular.coordinate_columns import create_layer_from_options
from geodense.io.vector.parquet_dataset import list_data_files
from geodense.typing import StrPath
lazy from geodense.io.concatenation import concatenate_untyped_layers
lazy from geodense.io.vector.gdal_reading import read_gdal

#: The GDAL formats that are looked for in a directory or a zip archive. GDAL opens any other too.
_GDAL_SUFFIXES = (
    *(".gpkg", ".shp", ".geojson", ".json", ".geojsonl", ".fgb", ".gpx", ".kml", ".kmz"),
    *(".gdb", ".gml", ".tab", ".mif", ".sqlite", ".dxf", ".topojson"),
)
_TABLE_SUFFIXES = (*PARQUET_SUFFIXES, *tables.TEXT_SUFFIXES, *tables.WORKBOOK_SUFFIXES)
_KNOWN_SUFFIXES = (*_GDAL_SUFFIXES, *_TABLE_SUFFIXES, *json_records.JSON_SUFFIXES[1:], ".zip")
#: The parts of a dataset that are read with its main file, or that hold no rows.
_SIDECAR_SUFFIXES = (".dbf", ".shx", ".prj", ".cpg", ".qix", ".sbn", ".sbx", ".qml", ".mid", ".xsd")
#: The formats to look for in a zip archive, in order of preference.
_ZIP_SUFFIX_GROUPS = (".gpkg", ".shp"), _GDAL_SUFFIXES, tables.TEXT_SUFFIXES


def expand_paths(source: StrPath | Sequence[StrPath]) -> list[Location]:
    """Return the datasets that `source` names. A directory of Parquet files is one dataset."""
    paths: list[Location] = []
    resolver = ResultResolver()
    for pattern in [source] if isinstance(source, str | PathLike) else source:
        path = expand_location(pattern)
        if not glob.has_magic(str(path)) or path.exists():
            matches = [validate_input_location(resolver.resolve_path(path))]
        else:
            matches = _exclude_sidecars(_expand_glob(path, resolver))
            if not matches:
                raise FileError(t"No file matches {path}; check the pattern and the directory.")
        for match in matches:
            paths += _list_directory(match) if _is_plain_directory(match) else [match]
    if len(paths) == 1:
        return paths
    # "**" matches both a directory and its files.
    directories = {path for path in paths if path.is_dir()}
    return [path for path in dict.fromkeys(paths) if directories.isdisjoint(path.parents)]


def _expand_glob(pattern: Location, resolver: ResultResolver) -> list[Location]:
    if isinstance(pattern, Path):
        return sorted(map(Path, glob.glob(str(pattern), recursive=True)))  # noqa: PTH207
    return list(resolver.expand_glob(pattern))


def read_files(
    source: StrPath | Sequence[StrPath], options: ReadOptions, file_column: str | None
) -> TableLayer:
    """Read the files of `source` as one layer, with each row's path in `file_column`."""
    paths = expand_paths(source)
    if len(paths) == 1 and file_column is None:
        return _read_file(paths[0], options)
    if file_column is None and any(_get_format(path) == ".gpx" for path in paths):
        file_column = "file"  # track numbers restart in each file
    layers = {}
    for path in paths:
        try:
            layers[str(path)] = _read_file(path, replace(options, infers_types=False))
        except InputError as error:
            raise InputError(t"{path}: {error}") from error
    return concatenate_untyped_layers(layers, file_column)


def _get_format(path: Location) -> str:
    """Return the lowercase suffix of `path`, without that of its compression."""
    is_compressed = path.suffix.lower() in archives.COMPRESSION_SUFFIXES
    return Path(path.stem if is_compressed else path).suffix.lower()


def _is_plain_directory(path: Location) -> bool:
    return path.is_dir() and path.suffix.lower() != ".gdb"


def _exclude_sidecars(paths: list[Location]) -> list[Location]:
    return [path for path in paths if path.suffix.lower() not in _SIDECAR_SUFFIXES] or paths


def _list_directory(directory: Location) -> list[Location]:
    root = resolve_result_directory(directory) if isinstance(directory, RemotePath) else directory
    paths = _exclude_sidecars(list_data_files(root))
    if any(path.suffix.lower() in PARQUET_SUFFIXES for path in paths):
        return [directory]
    data_paths = [
        path
        for path in paths
        if _get_format(path) in _KNOWN_SUFFIXES and path.stem.lower() not in ("readme", "license")
    ]
    if not data_paths:
        raise InputError(
            t"{directory} has no Parquet files, and no other vector file or table. "
            t"Give a file, or a pattern such as {directory / '*.dat'}."
        )
    if ignored_paths := sorted(set(paths) - set(data_paths), key=str):
        emit_warning(
            t"Files in no known format were left out: {len(ignored_paths):,}, "
            t"such as {ignored_paths[0]}."
        )
    return data_paths


def _read_file(path: Location, options: ReadOptions) -> TableLayer:
    with open_local_copy(path) as local_path:
        return create_layer_from_options(_read_content(local_path, options), options)


def _read_content(path: Path, options: ReadOptions) -> TableLayer | pa.Table:
    suffix, member = ".parquet" if _is_plain_directory(path) else _get_format(path), None
    if suffix == ".zip" and not archives.is_bare_geodatabase(path):
        member = archives.select_zip_member(path, options.layer, *_ZIP_SUFFIX_GROUPS)
        suffix = Path(member).suffix.lower()
    has_schema = suffix in (*_GDAL_SUFFIXES, *PARQUET_SUFFIXES, *json_records.JSON_SUFFIXES)
    if options.totals_row and has_schema:
        raise InputError(t"{path} is neither text nor a workbook; omit {Parameter('totals_row')}.")
    if options.names is not None:
        if has_schema:
            raise InputError(t"{path} names its own columns; omit {Parameter('names')}.")
        return tables.read_table(path, options)
    if path.suffix.lower() in archives.COMPRESSION_SUFFIXES and suffix not in tables.TEXT_SUFFIXES:
        with tempfile.TemporaryDirectory() as directory:
            plain_path = Path(directory, path.stem)
            plain_path.write_bytes(archives.read_bytes(path))
            return _read_content(plain_path, options)
    if suffix in _TABLE_SUFFIXES:
        return tables.read_table(path, options)
    is_json = suffix in json_records.JSON_SUFFIXES and not member
    if is_json and json_records.has_records(path):
        return json_records.read_records(path, options.encoding)
    if member and suffix not in (".gpkg", ".gdb"):
        options = replace(options, layer=None)  # `layer` named the zip member
    try:
        return read_gdal(path, member, options)
    except FileError as error:
        if is_json:
            json_records.reject_valid_json(path)
        if suffix in _KNOWN_SUFFIXES:
            raise
        raise InputError(
            t"{path} has an unknown suffix, and GDAL cannot open it as a vector file. If it is "
            t"delimited text, rename it to .csv."
        ) from error
