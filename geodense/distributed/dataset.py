"""A directory of Parquet files as one concatenated layer, which is read in batches."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import batched, chain
from os import PathLike
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from geodense.distributed.batch_merging import concatenate_batches
from geodense.distributed.hive import parse_hive_partitions
from geodense.distributed.point_options import PointOptions
from geodense.distributed.storage import ShuffleStore
from geodense.distributed.workers import TaskRunner
from geodense.errors import FileError, InputError, Row
from geodense.geometry.metrics import Metric
from geodense.inputs.point_set import PointSet
from geodense.inputs.points import resolve_points
from geodense.io.filesystem import (
    Location,
    expand_location,
    open_source,
    validate_input_location,
    wrap_read_errors,
)
from geodense.io.layer import TableLayer
from geodense.io.names import find_name
from geodense.io.remote_path import RemotePath
from geodense.io.staged_results import ResultResolver, resolve_result_directory
from geodense.io.vector.geoparquet import get_arrow_schema
from geodense.io.vector.parquet_dataset import FileSchema, list_parquet_files
from geodense.typing import BoolArray, StrPath

_MAX_BATCH_ROWS = 2**18
_MAX_BATCH_BYTES = 2**24
_FILES_PER_TASK = 100
#: The number of rows from which the coordinate columns are detected.
_HEAD_ROWS = 1000


class DatasetFile(NamedTuple):
    path: Location
    #: The indices of its rows in the dataset.
    rows: range
    #: The columns of the file that hold coordinates, weights, groups and times.
    point_columns: list[str]
    #: The columns that its path defines, as in `vessel=7/`.
    hive_values: dict[str, pa.Scalar]

    def iter_batches(self, max_rows: int, columns: list[str] | None = None) -> Iterator[pa.Table]:
        """Yield the rows in order, up to `max_rows` at a time."""
        with open_parquet(self.path) as parquet_file:
            if parquet_file.metadata.num_rows != len(self.rows):
                raise FileError(t"{self.path} changed while it was being read; run the job again.")
            yield from _iter_batches(parquet_file, max_rows, columns)


@dataclass(frozen=True)
class Partition:
    """The files that one task reads: several small ones, or one of any size."""

    files: Sequence[DatasetFile]
    options: PointOptions
    tile_points: int
    group_names: pd.Index | None
    moving_store: ShuffleStore | None

    def iter_chunks(self) -> Iterator[tuple[range, PointSet]]:
        """Yield consecutive ranges of up to `tile_points` dataset rows, each with its points."""
        first_row = self.files[0].rows.start
        batches: list[PointSet] = []
        for next_batch in self._iter_point_batches():
            if sum(batch.row_count for batch in [*batches, next_batch]) > self.tile_points:
                rows, points = self._create_chunk(first_row, batches)
                first_row, batches = rows.stop, []
                yield rows, points
            batches.append(next_batch)
        yield self._create_chunk(first_row, batches)

    def load_moving_mask(self, rows: range) -> BoolArray:
        """Return which of a chunk's `rows` exceed `max_speed`."""
        if self.moving_store is None or not rows:
            return np.zeros(len(rows), bool)
        return self.moving_store.load_array(f"moving-rows-{rows.start}")

    def _create_chunk(self, first_row: int, batches: Sequence[PointSet]) -> tuple[range, PointSet]:
        points = concatenate_batches(batches, self.group_names)
        rows = range(first_row, first_row + points.row_count)
        if self.moving_store is not None:
            points = points.select_points(~points.from_rows(self.load_moving_mask(rows)))
        return rows, points

    def _iter_point_batches(self) -> Iterator[PointSet]:
        for file in self.files:
            row_offset = 0
            for table in file.iter_batches(self.tile_points, file.point_columns):
                with _add_error_context(file.path, row_offset):
                    layer = self.options.create_layer(table)
                    for name, value in file.hive_values.items():
                        column = pa.repeat(value, len(table))
                        layer = replace(layer, table=layer.table.append_column(name, column))
                    points = self.options.resolve_points(layer)
                row_offset += len(table)
                yield points


@dataclass(frozen=True)
class ParquetDataset:
    root: Location
    files: list[DatasetFile]
    options: PointOptions
    tile_points: int
    #: The groups of all rows, once `compute_statistics` has found them.
    group_names: pd.Index | None = None
    #: The store of the masks of moving rows, which are then excluded from the points.
    moving_store: ShuffleStore | None = None

    @property
    def row_count(self) -> int:
        return self.files[-1].rows.stop

    @cached_property
    def empty_layer(self) -> TableLayer:
        """The first file without its rows: the columns and the CRS of the dataset."""
        with open_parquet(self.files[0].path) as parquet_file:
            head = self.options.create_layer(next(_iter_batches(parquet_file, _HEAD_ROWS)))
        return replace(head, table=head.table[:0], xy=None)

    @cached_property
    def metric(self) -> Metric:
        return resolve_points(self.empty_layer, metric=self.options.metric).metric

    def create_partitions(self) -> list[Partition]:
        """Group consecutive files into partitions of up to `tile_points` rows, or of one file."""
        groups: list[list[DatasetFile]] = []
        for file in self.files:
            if not groups or file.rows.stop - groups[-1][0].rows.start > self.tile_points:
                groups.append([])
            groups[-1].append(file)
        # With "auto", a batch could select a different metric from that of the dataset.
        options = replace(self.options, metric=self.metric.name)
        return [
            Partition(files, options, self.tile_points, self.group_names, self.moving_store)
            for files in groups
        ]


class _FileMetadata(NamedTuple):
    schema: FileSchema
    row_count: int
    point_columns: list[str]
    hive_values: dict[str, pa.Scalar]


def open_dataset(
    runner: TaskRunner, directory: StrPath, options: PointOptions, tile_points: int | None
) -> ParquetDataset:
    """List the Parquet files in `directory`, and validate that their schemas are compatible."""
    options.get_attribute_columns()  # validates them before any file is read
    root = validate_input_location(ResultResolver().resolve_path(to_absolute_path(directory)))
    if isinstance(root, RemotePath) and root.is_dir():
        root = resolve_result_directory(root)
    paths, root = list_parquet_files(root), root if root.is_dir() else root.parent
    hive_values = parse_hive_partitions([path.relative_to(root) for path in paths])
    path_batches = batched(zip(paths, hive_values, strict=True), _FILES_PER_TASK, strict=False)
    metadata = runner.iter_results(
        "Reading the schemas", partial(_read_metadata, options), path_batches
    )
    files: list[DatasetFile] = []
    for schema, row_count, point_columns, used_values in chain.from_iterable(metadata):
        if not files:
            first_schema = schema
        schema.validate_compatible(first_schema)
        start = files[-1].rows.stop if files else 0
        rows = range(start, start + row_count)
        files.append(DatasetFile(schema.path, rows, point_columns, used_values))
    tile_points = runner.resolve_tile_points(files[-1].rows.stop, tile_points)
    return ParquetDataset(root, files, options, tile_points)


def to_absolute_path(path: StrPath) -> Location:
    """Return `path` in a form that does not depend on a worker's working directory."""
    if not isinstance(path, str | PathLike):
        raise InputError(t"On Dask, give the path of a directory; got a {type(path).__name__}.")
    return expand_location(path).absolute()


@contextmanager
def open_parquet(path: Location) -> Iterator[pq.ParquetFile]:
    """Open `path` with buffered reads, so that a large row group is never loaded at once."""
    with (
        open_source(path) as source,
        wrap_read_errors(path, pa.ArrowException, UnicodeError),
        pq.ParquetFile(source, pre_buffer=False, buffer_size=2**18) as file,
    ):
        yield file


def _iter_batches(
    parquet_file: pq.ParquetFile, max_rows: int, columns: list[str] | None = None
) -> Iterator[pa.Table]:
    footer, schema = parquet_file.metadata, get_arrow_schema(parquet_file)
    if not footer.num_rows:
        yield schema.empty_table()  # callers need the schema of an empty file too
        return
    batch_size = min(max_rows, _MAX_BATCH_ROWS)
    if columns is None:
        byte_count = sum(footer.row_group(i).total_byte_size for i in range(footer.num_row_groups))
        batch_size = min(batch_size, _MAX_BATCH_BYTES * footer.num_rows // (byte_count + 1) + 1)
    for batch in parquet_file.iter_batches(batch_size, columns=columns, use_threads=False):
        yield pa.table(batch).replace_schema_metadata(schema.metadata)


@contextmanager
def _add_error_context(path: Location, row_offset: int = 0) -> Iterator[None]:
    """Prefix an `InputError` with `path`, and convert its batch rows to rows of that file."""
    try:
        yield
    except InputError as error:
        message = error.message.replace_rows(lambda index: Row(row_offset + index))
        raise InputError(t"In {path}: {message}") from None


def _read_metadata(
    options: PointOptions, files: Sequence[tuple[Location, dict[str, pa.Scalar]]]
) -> list[_FileMetadata]:
    metadata = []
    for path, hive_values in files:
        with open_parquet(path) as parquet_file, _add_error_context(path):
            row_count = parquet_file.metadata.num_rows
            head = next(_iter_batches(parquet_file, _HEAD_ROWS))
            layer, column_names = options.create_layer(head), head.column_names
            all_names = list(dict.fromkeys([*column_names, *hive_values]))
            used_names = {find_name(name, all_names) for name in options.get_attribute_columns()}
        point_columns = sorted({*layer.coordinate_columns, *used_names.intersection(column_names)})
        used_values = {name: hive_values[name] for name in used_names.difference(column_names)}
        schema = FileSchema(path, column_names, layer.crs)
        metadata.append(_FileMetadata(schema, row_count, point_columns, used_values))
    return metadata
