"""Replace an output directory with the staged one, so that readers see one complete result."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path

from geodense.distributed.storage import STAGED_OUTPUT, ShuffleStore
from geodense.errors import FileError, InputError, Parameter, emit_warning
from geodense.io.filesystem import PARQUET_SUFFIXES, Location, map_concurrently, wrap_write_errors
from geodense.io.manifest import (
    MANIFEST_NAME,
    Fingerprint,
    Manifest,
    compute_fingerprints,
    find_foreign_file,
    read_manifest,
)
from geodense.io.remote_path import RemotePath
from geodense.io.writing import WRITABLE_SUFFIXES


def validate_replaceable(output_directory: Location) -> dict[str, Fingerprint]:
    """Return the files of `output_directory`, if all of them are from a previous result."""
    file_suffixes = set(WRITABLE_SUFFIXES) - set(PARQUET_SUFFIXES)
    if output_directory.is_file() or output_directory.suffix.lower() in file_suffixes:
        raise InputError(
            t"{output_directory} names a file, but on Dask {Parameter('output')} is a directory "
            t"of GeoParquet files; use a name such as clustered/."
        )
    with wrap_write_errors(output_directory):
        files = compute_fingerprints(output_directory)
    if path := find_foreign_file(output_directory, files):
        raise InputError(
            t"The {Parameter('output')} directory would be replaced, but {path} is not from a "
            t"previous result with a {MANIFEST_NAME}, or has changed since. Move or delete that "
            t"file, or use a new directory."
        )
    return files


def replace_output(store: ShuffleStore, output_directory: Location) -> AbstractContextManager[None]:
    """Replace `output_directory` with the staged files. Undo that if the block fails."""
    match store.directory, output_directory:
        case Path() as staging_directory, Path() as directory:
            return _replace_local_output(staging_directory, directory)
        case RemotePath() as staging_url, RemotePath() as url:
            return _replace_remote_output(staging_url / STAGED_OUTPUT, url)
    raise ValueError(f"{store.directory} is not the staging directory of {output_directory}")


@contextmanager
def _replace_local_output(staging_directory: Path, output_directory: Path) -> Iterator[None]:
    staged_directory = staging_directory / STAGED_OUTPUT
    backup_directory = staging_directory / "old"
    with ExitStack() as rollback:
        with wrap_write_errors(output_directory):
            Manifest(compute_fingerprints(staged_directory)).write(staged_directory)
            validate_replaceable(output_directory)  # its content may have changed during the job
            if output_directory.exists():
                output_directory.rename(backup_directory)
                rollback.callback(backup_directory.rename, output_directory)
            staged_directory.rename(output_directory)
            rollback.callback(output_directory.rename, staged_directory)
        yield
        rollback.pop_all()


@contextmanager
def _replace_remote_output(staged_directory: RemotePath, directory: RemotePath) -> Iterator[None]:
    """Commit with one write of the manifest, and then move the files to their final names."""
    files, replaced_files = compute_fingerprints(staged_directory), validate_replaceable(directory)
    previous = read_manifest(directory) or Manifest()
    staged_name = staged_directory.relative_to(directory).as_posix()
    Manifest(files, staged_name, replaced_files).write(directory)
    try:
        yield
    except BaseException:
        if previous.files:
            previous.write(directory)
        else:
            (directory / MANIFEST_NAME).unlink()
        raise
    stale_paths = [directory / name for name in replaced_files if name not in files]
    if previous.staged_directory:
        stale_paths += (directory / previous.staged_directory).list_files()
    try:
        map_concurrently(lambda name: (staged_directory / name).copy_to(directory / name), files)
        map_concurrently(RemotePath.unlink, stale_paths)
        Manifest(files).write(directory)
    except FileError as error:
        emit_warning(
            t"The result is complete in {staged_directory}, and geodense reads it as {directory}, "
            t"but other programs may see files of the previous result there until the job is run "
            t"again. {error}"
        )
