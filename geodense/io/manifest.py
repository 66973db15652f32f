"""The manifest of an output directory, which proves that geodense wrote the files in it.

An object store cannot rename a directory. There, the manifest also selects the current result:
while new files are copied over the previous ones, it points to their staged originals.
"""

import hashlib
import json
import re
from dataclasses import asdict, dataclass, field
from pathlib import Path

from geodense.io.filesystem import Location
from geodense.io.remote_path import RemotePath

#: Parquet readers skip names that start with an underscore.
MANIFEST_NAME = "_geodense_manifest.json"
#: The start of the name of a staging directory inside a remote output directory.
STAGING_PREFIX = "_geodense_staging_"
_STAGED_PATTERN = re.compile(rf"{STAGING_PREFIX}[0-9a-f]+/\w+")
#: The end of a Parquet file holds the offsets and statistics of its columns.
_FINGERPRINT_BYTES = 65_536
_FILES_PER_BATCH = 256

type Fingerprint = dict[str, object]


@dataclass(frozen=True)
class Manifest:
    files: dict[str, Fingerprint] = field(default_factory=dict)
    #: The subdirectory that holds `files`, until they are copied to the output directory.
    staged_directory: str = ""
    #: The files of earlier results that may still be in the output directory.
    replaced_files: dict[str, Fingerprint] = field(default_factory=dict)

    def write(self, directory: Location) -> None:
        content = {key: value for key, value in asdict(self).items() if value or key == "files"}
        (directory / MANIFEST_NAME).write_bytes(json.dumps(content, indent=1).encode())


def read_manifest(directory: Location) -> Manifest | None:
    """Return the manifest of `directory`: an empty one if it has none, or None if invalid."""
    path = directory / MANIFEST_NAME
    if not path.exists():
        return Manifest()
    try:
        content = json.loads(path.read_bytes())
        files, staged_directory = {**content["files"]}, content.get("staged_directory", "")
        if staged_directory != "" and not _STAGED_PATTERN.fullmatch(staged_directory):
            return None
        return Manifest(files, staged_directory, {**content.get("replaced_files", {})})
    except IsADirectoryError, PermissionError, ValueError, LookupError, TypeError, RecursionError:
        return None


def find_foreign_file(directory: Location, files: dict[str, Fingerprint]) -> Location | None:
    """Return one of the `files` of `directory` that its manifest does not list, or that differs."""
    if (manifest := read_manifest(directory)) is None:
        return directory / MANIFEST_NAME
    for name, fingerprint in files.items():
        if fingerprint not in (manifest.files.get(name), manifest.replaced_files.get(name)):
            return directory / name
    return None


def compute_fingerprints(directory: Location) -> dict[str, Fingerprint]:
    """Return the fingerprint of each file under `directory`, except for the manifest."""
    if isinstance(directory, RemotePath):
        return _compute_remote_fingerprints(directory)
    paths = (path for path in directory.rglob("*") if not path.is_dir(follow_symlinks=False))
    names = {path.relative_to(directory).as_posix() for path in paths} - {MANIFEST_NAME}
    return {name: _compute_local_fingerprint(directory / name) for name in sorted(names)}


def _compute_local_fingerprint(path: Path) -> Fingerprint:
    if path.is_symlink() or not path.is_file():
        return {}  # equal to no entry of a manifest
    size = path.stat().st_size
    with path.open("rb") as file:
        file.seek(max(size - _FINGERPRINT_BYTES, 0))
        return _create_fingerprint(size, file.read())


def _compute_remote_fingerprints(directory: RemotePath) -> dict[str, Fingerprint]:
    ranges = [
        (name, max(size - _FINGERPRINT_BYTES, 0), size)
        for path, size in directory.list_files().items()
        if (name := str(path).removeprefix(f"{directory}/")) != MANIFEST_NAME
        and not name.startswith(STAGING_PREFIX)
    ]
    fingerprints = {name: _create_fingerprint(0, b"") for name, _, _ in ranges}
    ranges = [(name, start, size) for name, start, size in ranges if size]
    for offset in range(0, len(ranges), _FILES_PER_BATCH):
        batch = ranges[offset : offset + _FILES_PER_BATCH]
        for (name, _, size), tail in zip(batch, directory.read_ranges(batch), strict=True):
            fingerprints[name] = _create_fingerprint(size, tail)
    return fingerprints


def _create_fingerprint(size: int, tail: bytes) -> Fingerprint:
    return {"size": size, "tail_sha256": hashlib.sha256(tail).hexdigest()}
