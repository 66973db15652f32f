"""Read compressed files, and select the member of a zip archive."""

import lzma
import zipfile
import zlib
from collections.abc import Collection
from pathlib import Path, PurePosixPath

lazy from fsspec.core import OpenFile
lazy from fsspec.implementations.local import LocalFileSystem

from geodense.errors import InputError, Parameter
from geodense.io.filesystem import validate_input_path, wrap_read_errors
from geodense.io.names import find_name, format_names
from geodense.typing import StrPath

COMPRESSION_SUFFIXES: tuple[str, ...] = (".gz", ".bz2", ".xz")
_ARCHIVE_ERRORS = EOFError, ValueError, RuntimeError, zlib.error, lzma.LZMAError, zipfile.BadZipFile


def read_bytes(path: StrPath, member: str | None = None, suffixes: Collection[str] = ()) -> bytes:
    """Return the decompressed content of a file or, for a zip archive, of `select_zip_member`."""
    path = validate_input_path(path)
    with wrap_read_errors(path, *_ARCHIVE_ERRORS):
        if path.suffix.lower() == ".zip":
            with zipfile.ZipFile(path) as archive:
                data = archive.read(select_zip_member(path, member, suffixes))
        elif path.suffix.lower() in COMPRESSION_SUFFIXES:
            # `fsspec.open` would interpret "*" and "::" in the file name.
            with OpenFile(LocalFileSystem(), str(path.absolute()), compression="infer") as file:
                data = file.read()
        else:
            data = path.read_bytes()
    return data


def is_bare_geodatabase(path: Path) -> bool:
    """Return whether the zip archive holds a geodatabase's files without their directory."""
    with wrap_read_errors(path, *_ARCHIVE_ERRORS), zipfile.ZipFile(path) as archive:
        return "a00000001.gdbtable" in archive.namelist()


def select_zip_member(path: Path, name: str | None, *suffix_groups: Collection[str]) -> str:
    """Return a member from the first of `suffix_groups` that has any. `name` breaks a tie."""
    with wrap_read_errors(path, *_ARCHIVE_ERRORS), zipfile.ZipFile(path) as archive:
        members = [PurePosixPath(member) for member in archive.namelist()]
    # A file geodatabase is a directory.
    members = list(
        dict.fromkeys(m.parent if m.parent.suffix.lower() == ".gdb" else m for m in members)
    )
    visible_members = [
        m for m in members if not m.name.startswith(".") and "__MACOSX" not in m.parts
    ]
    member_groups = [
        [member for member in visible_members if member.suffix.lower() in suffixes]
        for suffixes in suffix_groups
    ]
    candidates = next(filter(None, member_groups), None)
    if not candidates:
        raise InputError(t"{path} contains no vector file and no CSV file; unzip it first.")
    if len(candidates) == 1:
        return str(candidates[0])
    layer_names = [member.stem for member in candidates]
    if len(set(layer_names)) < len(layer_names):
        layer_names = list(map(str, candidates))
    if name is None:
        raise InputError(
            t"{path} has several layers: {format_names(layer_names)}. "
            t"Choose one with {Parameter('layer')}."
        )
    return str(candidates[layer_names.index(find_name(name, layer_names, "layer"))])
