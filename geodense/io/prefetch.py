"""Decode a Parquet file in the background, while a command imports its libraries.

This module must not import Numba or pyproj: their import is the time that the read overlaps.
"""

from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import TypeIs

lazy import pyarrow as pa
lazy from pyarrow.parquet import ParquetFile

from geodense.io.filesystem import PARQUET_SUFFIXES, Location

#: A larger file outlasts the imports, and is read sooner by row group on all threads.
_MAX_FILE_BYTES = 64 << 20

_pending_tables: ContextVar[dict[Path, Future[pa.Table]]] = ContextVar("pending_tables")


@contextmanager
def prefetch_parquet(path: Location | None) -> Iterator[None]:
    """Start reading all of `path` for `pop_prefetched_table`, if it is a small Parquet file."""
    pending_tables: dict[Path, Future[pa.Table]] = {}
    with ThreadPoolExecutor(1) as executor, _pending_tables.set(pending_tables):
        if _is_small_parquet_file(path):
            # `ParquetFile` is resolved here, because concurrent lazy imports can deadlock.
            pending_tables[path] = executor.submit(_read_table, ParquetFile, path)
        yield


def pop_prefetched_table(path: Path) -> pa.Table | None:
    """Wait for the prefetch of `path` and return its table, or None if there is no prefetch."""
    future = _pending_tables.get({}).pop(path, None)
    return future.result() if future else None


def _is_small_parquet_file(path: Location | None) -> TypeIs[Path]:
    return (
        isinstance(path, Path)
        and path.suffix.lower() in PARQUET_SUFFIXES
        and path.is_file()
        and path.stat().st_size <= _MAX_FILE_BYTES
    )


def _read_table(file_type: type[ParquetFile], path: Path) -> pa.Table:
    with file_type(path.absolute()) as file:
        return file.read()
