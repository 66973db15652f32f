"""Validation of output paths, and of the sidecar files that writing them replaces."""

import os
from pathlib import Path

from geodense.errors import FileError, InputError
from geodense.io.filesystem import Location, expand_location, to_location
from geodense.typing import StrPath

_SHAPEFILE_SUFFIXES = (".shp", ".shx", ".dbf", ".cpg", ".prj", ".qpj", ".qix", ".sbn", ".sbx")
_GEOTIFF_SIDECAR_SUFFIXES = (".aux.xml", ".ovr")


def resolve_output_path(path: StrPath) -> Location:
    """Return the file that writing `path` replaces: for a symlink, its target."""
    return expand_location(path).resolve()


def list_sidecar_paths(path: StrPath) -> list[Location]:
    """Return the other paths that GDAL reads as part of the dataset `path`."""
    target, suffix = resolve_output_path(path), to_location(path).suffix.lower()
    if suffix in (".tif", ".tiff"):
        return [target.with_name(target.name + ending) for ending in _GEOTIFF_SIDECAR_SUFFIXES]
    if suffix == ".shp":
        endings = *_SHAPEFILE_SUFFIXES[1:], *map(str.upper, _SHAPEFILE_SUFFIXES[1:])
        return [target.with_suffix(ending) for ending in endings]
    return []


def validate_output_paths(*paths: StrPath | None) -> None:
    """Reject `paths` that cannot be written, overlap, or would replace another dataset's file."""
    owners: dict[tuple[Location, str], StrPath] = {}
    for path in map(to_location, filter(None, paths)):
        target = resolve_output_path(path)
        if not isinstance(target, Path):
            if target.is_http:
                raise InputError(t"{path} is read-only; use a path, or a URL such as s3://.")
        elif not target.parent.is_dir():
            raise FileError(
                t"The directory {expand_location(path).parent} does not exist; create it first."
            )
        is_writable = not isinstance(target, Path) or os.access(target, os.W_OK)
        if target.exists() and not (target.is_file() and is_writable):
            raise FileError(t"{path} is a directory or is read-only; choose another name.")
        _validate_sidecars(path, target)
        # Names that differ only in letter case are one file on macOS and Windows.
        keys = {(file.parent, file.name.casefold()) for file in (target, *list_sidecar_paths(path))}
        if shared_keys := keys & owners.keys():
            raise InputError(
                t"The two outputs {owners[shared_keys.pop()]} and {path} would write the same "
                t"file; use a different name for each."
            )
        owners |= dict.fromkeys(keys, path)


def _validate_sidecars(path: StrPath, target: Location) -> None:
    """Reject existing sidecar files, unless they belong to `target` alone."""
    foreign_paths = (
        [] if target.exists() else [file for file in list_sidecar_paths(path) if file.exists()]
    )
    if target.suffix.lower() == ".shp":
        foreign_paths += [
            file
            for file in (target.with_suffix(".shp"), target.with_suffix(".SHP"))
            if file.exists() and not (target.exists() and file.samefile(target))
        ]
    if foreign_paths:
        names = ", ".join(file.name for file in foreign_paths)
        raise FileError(
            t"Writing {path} would replace or change files that are not part of an existing "
            t"{target.name}: {names}. Move or delete them, or choose another name."
        )
