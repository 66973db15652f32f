"""Temporary local copies of remote input, which the readers of local files can then open."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Self

from geodense.errors import InputError
from geodense.io.filesystem import map_concurrently, validate_input_location, validate_input_path
from geodense.io.remote_path import RemotePath
from geodense.io.vector.parquet_dataset import list_parquet_files
from geodense.typing import StrPath
lazy from geodense.io.staged_results import resolve_result_directory

#: The other files that GDAL needs to read a file with each suffix.
_SIDECAR_SUFFIXES = {
    ".shp": (".shx", ".dbf", ".prj", ".cpg"),
    ".tab": (".dat", ".id", ".map"),
    ".mif": (".mid",),
    ".gml": (".xsd",),
    ".tif": (".tfw", ".tif.aux.xml"),
    ".tiff": (".tfw", ".tiff.aux.xml"),
}


class DownloadedPath(Path):
    """A path in a download directory. In a message, it is formatted as the URL of its original.

    To build another path from it in an f-string, use `{path!s}`.
    """

    #: The download directory, and the URL that it stands for.
    origin: tuple[Path, RemotePath]

    def with_segments(self, *segments: StrPath) -> Self:
        path = type(self)(*segments)
        path.origin = self.origin
        return path

    def __format__(self, format_spec: str) -> str:
        path, (directory, url) = Path(self), self.origin
        is_inside = path.is_relative_to(directory)
        return format(str(url / path.relative_to(directory) if is_inside else path), format_spec)


@contextmanager
def open_local_copy(path: StrPath) -> Iterator[Path]:
    """Yield the validated local `path` or, for a URL, a copy that is deleted after the block.

    Of a remote directory, other than a geodatabase, only the Parquet files are copied.
    """
    location = validate_input_location(path)
    if isinstance(location, Path):
        yield location
        return
    with tempfile.TemporaryDirectory(prefix="geodense-") as directory:
        local_path = DownloadedPath(directory, location.name or "bucket")
        local_path.origin = (
            (Path(directory), location.parent) if location.name else (Path(local_path), location)
        )
        sources = _list_sources(location, local_path)

        def download_file(destination: Path) -> None:
            destination.parent.mkdir(parents=True, exist_ok=True)
            sources[destination].download_file(destination)

        map_concurrently(download_file, sources)
        yield validate_input_path(local_path)


def _list_sources(url: RemotePath, local_path: Path) -> dict[Path, RemotePath]:
    """Return the remote file for each file of the copy `local_path`."""
    if url.is_dir():
        root = resolve_result_directory(url)
        files = (
            list(root.list_files()) if url.suffix.lower() == ".gdb" else list_parquet_files(root)
        )
        names = {file.relative_to(root): file for file in files}
        if file := next((file for name, file in names.items() if ".." in name.parts), None):
            raise InputError(t"The name {file} contains '..'; rename it.")
        return {local_path / name: file for name, file in names.items()}
    suffixes = _SIDECAR_SUFFIXES.get(url.suffix.lower(), ())
    if url.query:  # a signature is valid for one file
        suffixes = ()
    sidecars = [url.with_suffix(s.upper() if url.suffix.isupper() else s) for s in suffixes]
    files = [url, *filter(RemotePath.exists, sidecars)]
    return {local_path.parent / (file.name or local_path.name): file for file in files}
