"""Local paths and URLs: parsing, validation, and translation of exceptions to `FileError`."""

import os
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import IO
lazy from concurrent.futures import ThreadPoolExecutor

from geodense.errors import FileError, GeodenseError, InputError
from geodense.io.remote_path import URL_PATTERN, RemotePath
from geodense.typing import StrPath

type Location = Path | RemotePath

PARQUET_SUFFIXES: tuple[str, ...] = (".parquet", ".geoparquet", ".pq")
_MAX_CAUSE_LENGTH = 300
_CONCURRENT_REQUESTS = 16


def to_location(path: StrPath) -> Location:
    """Parse a URL or a local path. Unlike `path`, the result is safe to print."""
    if isinstance(path, RemotePath | Path):
        return path
    if not (match := URL_PATTERN.fullmatch(os.fspath(path))):
        return Path(path)
    return Path.from_uri(match[0]) if match["protocol"] == "file" else RemotePath.from_match(match)


def expand_location(path: StrPath) -> Location:
    """Like `to_location`, with `~` expanded in a local path."""
    location = to_location(path)
    return expand_user(location) if isinstance(location, Path) else location


def map_concurrently[Item](function: Callable[[Item], object], items: Iterable[Item]) -> None:
    """Call `function`, which waits for a server, on `items`. A failure cancels pending calls."""
    with ThreadPoolExecutor(_CONCURRENT_REQUESTS) as executor:
        list(executor.map(function, items))


def expand_user(path: StrPath) -> Path:
    """Expand a leading `~`. Unlike `Path.expanduser`, accept a file name such as `~draft.csv`."""
    if isinstance(path, Path) and path.is_absolute():
        return path
    return Path(os.path.expanduser(path))  # noqa: PTH111


def validate_input_path(path: StrPath) -> Path:
    """Return `path` with `~` expanded.

    Raise `FileError` if it is missing or unreadable, and `InputError` if it is empty.
    """
    expanded_path = expand_user(path)
    if not expanded_path.exists():
        raise FileError(t"{path} does not exist; check the file name and the directory.")
    if not os.access(expanded_path, os.R_OK):
        raise FileError(t"{path} is not readable; check its permissions.")
    if expanded_path.is_file() and not expanded_path.stat().st_size:
        raise InputError(t"{path} is empty; export or download it again.")
    return expanded_path


def validate_input_location(path: StrPath) -> Location:
    """Like `validate_input_path`, for a local path or a URL."""
    location = to_location(path)
    if isinstance(location, Path):
        return validate_input_path(location)
    if not location.exists():
        raise FileError(t"{location} does not exist; check the file name and the directory.")
    return location


def open_source(path: Location) -> AbstractContextManager[Path | IO[bytes]]:
    """Yield what a library reads `path` from: a validated local path, or an open remote file."""
    if isinstance(path, RemotePath):
        return path.open_for_reading()
    return nullcontext(validate_input_path(path))


def flush_to_disk(path: Path) -> None:
    with path.open("rb+") as file:
        os.fsync(file.fileno())


def validate_suffix(path: StrPath, suffixes: Collection[str]) -> str:
    """Return the lowercase suffix of `path`. Raise `InputError` if it is not in `suffixes`."""
    path = to_location(path)
    suffix = path.suffix.lower()
    if suffix not in suffixes:
        raise InputError(t"{path} has an unknown suffix; use one of {', '.join(suffixes)}.")
    return suffix


def wrap_read_errors(path: StrPath, *error_types: type[Exception]) -> AbstractContextManager[None]:
    """Re-raise I/O errors and `error_types` as a `FileError` saying that `path` is corrupt."""
    return _translate_errors(
        f"{path} cannot be read: it is truncated, corrupt, or not in the format of its suffix. "
        "Export or download it again.",
        error_types,
    )


def wrap_write_errors(path: StrPath, *error_types: type[Exception]) -> AbstractContextManager[None]:
    """Re-raise I/O errors and `error_types` as a `FileError` saying that `path` is unchanged."""
    return _translate_errors(
        f"{path} was not written, and any existing file of that name is unchanged. "
        "Check the free disk space, and that the directory is writable.",
        error_types,
    )


@contextmanager
def _translate_errors(message: str, error_types: tuple[type[Exception], ...]) -> Iterator[None]:
    try:
        yield
    except GeodenseError, MemoryError:
        raise
    except Exception as error:
        if not isinstance(error, (OSError, UnicodeError, *error_types)):
            raise
        cause = " ".join((getattr(error, "strerror", None) or str(error)).split())
        raise FileError(t"{message} ({cause[:_MAX_CAUSE_LENGTH].rstrip('.')})") from error
