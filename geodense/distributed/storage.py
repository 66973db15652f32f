"""The staging directory, in which workers exchange arrays and build the output.

Files survive the death of a worker. Writes are atomic and deterministic, so a task can be retried.
"""

import shutil
import tempfile
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from geodense.errors import FileError
from geodense.io.filesystem import Location, map_concurrently, wrap_write_errors
from geodense.io.manifest import STAGING_PREFIX
from geodense.io.remote_path import RemotePath
from geodense.io.staged_results import resolve_result_directory

#: A structured array.
type Records = NDArray[Any]

#: The subdirectory of the store that becomes the output directory.
STAGED_OUTPUT = Path("output")
#: An upper bound on the length of the header of a `.npy` file.
_MAX_HEADER_BYTES = 10_240


@dataclass(frozen=True)
class ShuffleStore:
    """Named arrays and files, in a directory or at a URL that the client and all workers access."""

    directory: Location

    @contextmanager
    def write_atomically(self, name: str | Path) -> Iterator[Path]:
        """Yield a temporary local path, and move it to `name` if the block succeeds."""
        if isinstance(self.directory, RemotePath):
            with wrap_write_errors(self.directory / name), tempfile.TemporaryDirectory() as parent:
                yield Path(parent, "file")
                (self.directory / name).upload_file(Path(parent, "file"))
            return
        temporary_path = self.directory / uuid.uuid4().hex
        try:
            yield temporary_path
            temporary_path.replace(self.directory / name)
        except OSError as error:
            if isinstance(error, FileError):
                raise
            raise FileError(
                t"A worker cannot write to {self.directory.parent} ({error}). Check the free "
                t"disk space, and that every worker can access that path, or use a URL."
            ) from error

    def create_directory(self, name: Path) -> None:
        if isinstance(self.directory, Path):
            (self.directory / name).mkdir(parents=True, exist_ok=True)

    def save_array(self, name: str, array: NDArray[Any]) -> None:
        with self.write_atomically(name) as temporary_path, temporary_path.open("wb") as file:
            np.save(file, array)

    def load_array(self, name: str) -> NDArray[Any]:
        if isinstance(self.directory, Path):
            return np.load(self.directory / name)
        # Without a range, s3fs first sends a HEAD request for the size.
        return np.load(BytesIO(self.directory.read_ranges([(name, 0, None)])[0]))

    def map_array(self, name: str) -> NDArray[Any]:
        """Memory-map the array `name`, read-only. A remote array is loaded whole."""
        path = self.directory / name
        return np.load(path, mmap_mode="r") if isinstance(path, Path) else self.load_array(name)

    def load_slices(self, slices: Sequence[tuple[str, int, int]]) -> list[NDArray[Any]]:
        """Read only the rows of each (array name, start, size)."""
        if isinstance(self.directory, Path):
            return [self.map_array(name)[start:][:size].copy() for name, start, size in slices]
        headers = self.directory.read_ranges([(name, 0, _MAX_HEADER_BYTES) for name, *_ in slices])
        ranges, row_types = [], []
        for (name, start, size), header in zip(slices, map(BytesIO, headers), strict=True):
            np.lib.format.read_magic(header)
            shape, _, dtype = np.lib.format.read_array_header_1_0(header)
            row_types.append(row_type := np.dtype((dtype, shape[1:])))
            offset = header.tell() + int(start) * row_type.itemsize
            ranges.append((name, offset, offset + int(size) * row_type.itemsize))
        # A server rejects or ignores an empty range.
        buffers = iter(self.directory.read_ranges([item for item in ranges if item[1] < item[2]]))
        return [
            np.frombuffer(bytearray(next(buffers) if start < stop else b""), row_type)
            for (_, start, stop), row_type in zip(ranges, row_types, strict=True)
        ]

    def delete_arrays(self, glob_pattern: str) -> None:
        if isinstance(self.directory, RemotePath):
            paths = [
                path
                for path in self.directory.list_files()
                if path.relative_to(self.directory).full_match(glob_pattern)
            ]
            with suppress(FileError):  # deletion only frees space, and may be forbidden
                map_concurrently(RemotePath.unlink, paths)
            return
        for path in self.directory.glob(glob_pattern):
            path.unlink()


@contextmanager
def create_shuffle_store(output_directory: Location) -> Iterator[ShuffleStore]:
    """Yield a store on the filesystem of `output_directory`, and delete it after the block."""
    if isinstance(output_directory, RemotePath):
        # Credentials are often limited to the output's prefix, so the store is inside it.
        store = ShuffleStore(output_directory / f"{STAGING_PREFIX}{uuid.uuid4().hex}")
        (store.directory / "write-check").write_bytes(b"")
        try:
            yield store
        finally:
            with suppress(FileError):  # must not hide the job's error
                is_live = resolve_result_directory(output_directory).is_relative_to(store.directory)
                store.delete_arrays("*" if is_live else "**")
        return
    name = f".{output_directory.name}.unfinished-{uuid.uuid4().hex[:8]}"
    directory = output_directory.with_name(name)
    with wrap_write_errors(output_directory):
        directory.mkdir()
    try:
        yield ShuffleStore(directory)
    finally:
        # Rename first, so that tasks still running after a failure cannot add files.
        shutil.rmtree(directory.rename(f"{directory}-done"), ignore_errors=True)


def create_records(**fields: NDArray[Any] | None) -> Records:
    """Combine arrays of equal length into a structured array, omitting fields that are None."""
    arrays = {name: values for name, values in fields.items() if values is not None}
    dtype = [(name, values.dtype, values.shape[1:]) for name, values in arrays.items()]
    records = np.empty(len(next(iter(arrays.values()))), dtype)
    for name, values in arrays.items():
        records[name] = values
    return records
