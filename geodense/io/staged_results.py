"""Read the current result of a remote output directory, also if its job stopped while copying."""

import functools
import glob
from collections.abc import Iterable
from pathlib import Path, PurePosixPath
from typing import TypeIs, cast

from geodense.errors import FileError, InputError
from geodense.io.filesystem import Location
from geodense.io.manifest import MANIFEST_NAME, STAGING_PREFIX, Manifest, read_manifest
from geodense.io.remote_path import RemotePath


def resolve_result_directory[Directory: (Path, RemotePath)](directory: Directory) -> Directory:
    """Return the directory that holds the complete result of `directory`, which may be itself."""
    manifest = read_manifest(directory)
    return directory / manifest.staged_directory if manifest else directory


class ResultResolver:
    """Redirects paths inside a remote output directory to its staged result, if it has one."""

    def __init__(self) -> None:
        self._get_manifest = functools.cache(_read_staged_manifest)

    def resolve_path[File: Location](self, path: File) -> File:
        """Return the location of the current version of `path`, which may be `path` itself."""
        if _has_manifests(path):
            for directory in path.parents:
                if manifest := self._get_manifest(directory):
                    staged_path = (
                        directory / manifest.staged_directory / path.relative_to(directory)
                    )
                    return cast(File, staged_path)
        return path

    def expand_glob(self, pattern: RemotePath) -> list[RemotePath]:
        """Return the current version of each file and directory that matches `pattern`."""
        matches = {path: path for path in pattern.expand_glob() if STAGING_PREFIX not in path.key}
        for directory in _find_parent_directories(pattern):
            if manifest := self._get_manifest(directory):
                matches = {
                    key: path for key, path in matches.items() if directory not in key.parents
                }
                files = map(PurePosixPath, manifest.files)
                for name in {part for file in files for part in (file, *file.parents[:-1])}:
                    if PurePosixPath((directory / name).key).full_match(pattern.key):
                        matches[directory / name] = directory / manifest.staged_directory / name
        return [matches[key] for key in sorted(matches)]


def reject_staged_subdirectories(paths: Iterable[RemotePath], root: RemotePath) -> None:
    """Raise `InputError` if the listing `paths` of `root` has an output of two mixed results."""
    for path in paths:
        if (
            path.name == MANIFEST_NAME
            and path.parent != root
            and _read_staged_manifest(path.parent)
        ):
            raise InputError(
                t"{root} contains {path.parent}, whose job did not finish copying its files. "
                t"Read that directory by its own URL, or run the job again."
            )


def _has_manifests(path: Location) -> TypeIs[RemotePath]:
    """Return whether `path` could be a final name in the output of a job on an object store."""
    return isinstance(path, RemotePath) and not path.is_http and STAGING_PREFIX not in path.key


def _find_parent_directories(pattern: RemotePath) -> list[RemotePath]:
    """Return the directories that may have a manifest for the matches of the glob `pattern`."""
    directories = []
    for prefix in [pattern, *pattern.parents] if _has_manifests(pattern) else []:
        if not glob.has_magic(prefix.key):
            directories.append(prefix)
        elif prefix != pattern or prefix.name == "**":
            directories += [path.parent for path in (prefix / MANIFEST_NAME).expand_glob()]
    return directories


def _read_staged_manifest(directory: RemotePath) -> Manifest | None:
    """Return the manifest of `directory` if it points to a staged result."""
    try:
        manifest = read_manifest(directory)
    except FileError as error:
        # Credentials are often limited to a prefix, and a job with them wrote nothing above it.
        if isinstance(error.__context__, PermissionError):
            return None
        raise
    return manifest if manifest and manifest.staged_directory else None
