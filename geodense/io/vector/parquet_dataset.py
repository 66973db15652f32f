"""Read a Parquet file, or a directory of them whose schemas must agree, as one table."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple, cast

import pyarrow as pa
from pyproj import CRS
lazy from pyarrow import dataset, parquet

from geodense._numba.parallel import parallel_for
from geodense.errors import InputError, emit_warning
from geodense.io import names
from geodense.io.filesystem import PARQUET_SUFFIXES, Location, validate_input_path, wrap_read_errors
from geodense.io.prefetch import pop_prefetched_table
from geodense.io.read_options import ReadOptions
from geodense.io.remote_path import RemotePath
from geodense.io.staged_results import reject_staged_subdirectories
from geodense.io.vector import geoparquet, parquet_pushdown
lazy from geodense.io.concatenation import validate_same_crs

_MIN_ROWS_PER_TASK = 50_000


class FileSchema(NamedTuple):
    """The column names and the CRS of a file, which must be the same throughout a dataset."""

    path: Location
    columns: list[str]
    crs: CRS | None

    def validate_compatible(self, other: FileSchema) -> None:
        """Raise `InputError` if the column names or the CRS differ from those of `other`."""
        # Whether pandas stores an index as a column depends on the rows of each file.
        difference = set(self.columns) ^ set(other.columns)
        if odd_names := sorted(
            name for name in difference if not name.startswith("__index_level_")
        ):
            raise InputError(
                t"{self.path} and {other.path} have different columns: only one has "
                t"{', '.join(odd_names)}. Give all files the same columns, or move one out."
            )
        validate_same_crs(self.path, self.crs, other.path, other.crs)


def list_parquet_files[File: Location](root: File) -> list[File]:
    """Return the Parquet files under the directory `root` in name order, or the file `root`."""
    all_paths = list_data_files(root) if root.is_dir() else [root]
    paths = [path for path in all_paths if path.suffix.lower() in PARQUET_SUFFIXES]
    if not paths:
        raise InputError(
            t"{root} has no Parquet files ({', '.join(PARQUET_SUFFIXES)}), and no other format is "
            t"read on Dask. "
            t"Convert the data, or give one file and no scheduler."
        )
    if ignored_paths := sorted(set(all_paths) - set(paths), key=str):
        emit_warning(
            t"Files that are not Parquet were left out: {len(ignored_paths):,}, "
            t"such as {ignored_paths[0]}."
        )
    return paths


def read_parquet_file(path: Path, options: ReadOptions) -> pa.Table:
    """Read the columns and the row groups that `options` needs."""
    # Arrow would parse a relative path that contains a colon as a URL.
    with (
        wrap_read_errors(path, pa.ArrowException, ValueError),
        parquet.ParquetFile(path.absolute()) as file,
    ):
        schema = geoparquet.get_arrow_schema(file)
        columns = parquet_pushdown.select_columns(schema, options)
        row_groups = parquet_pushdown.select_row_groups(file.metadata, schema, options)

        def read_range(start: int, stop: int) -> pa.Table:
            # A reader is not thread-safe, and by itself decodes each column on one thread.
            with parquet.ParquetFile(path.absolute(), metadata=file.metadata) as reader:
                return reader.read_row_groups(row_groups[start:stop], columns)

        rows_per_group = file.metadata.num_rows // max(file.metadata.num_row_groups, 1)
        min_chunk_size = _MIN_ROWS_PER_TASK // max(rows_per_group, 1) + 1
        table = pop_prefetched_table(path) if columns is None and options.bbox is None else None
        if table is None:
            tables = parallel_for(read_range, len(row_groups), min_chunk_size=min_chunk_size)
            table = pa.concat_tables(tables)
        table = table.replace_schema_metadata(schema.metadata)
        _ = table.schema.pandas_metadata  # parse it here, so that corrupt JSON raises `FileError`
    labels = table.column_names
    is_unique = len(set(labels)) == len(labels)
    return table if is_unique else table.rename_columns(names.deduplicate_names(labels))


def read_parquet_dataset(root: Path, options: ReadOptions) -> pa.Table:
    """Concatenate the files. Hive partitions such as month=1 add a column that the files lack."""
    paths = list_parquet_files(root)
    schema = _unify_schemas(paths)
    partition_keys = {name.partition("=")[0] for name in paths[0].relative_to(root).parent.parts}
    # Arrow cannot unify dictionaries that contain a null.
    has_null_partition = any("=__HIVE_DEFAULT_PARTITION__" in str(path) for path in paths)
    partitioning = dataset.HivePartitioning.discover(infer_dictionary=not has_null_partition)
    with wrap_read_errors(root, pa.ArrowException, ValueError):
        # Arrow would parse a relative path that contains a colon as a URL.
        source = dataset.dataset(
            [str(path.absolute()) for path in paths],
            partitioning=partitioning if partition_keys.isdisjoint(schema.names) else None,
            partition_base_dir=root.absolute().as_posix(),
        )
        fields = [
            schema.field(field.name) if field.name in schema.names else field
            for field in source.schema
        ]
        schema = pa.schema(fields, schema.metadata)
        fragments = list(source.get_fragments())
        if options.bbox is not None:
            fragments = [
                fragment.subset(
                    row_group_ids=parquet_pushdown.select_row_groups(
                        fragment.metadata, schema, options
                    )
                )
                for fragment in fragments
            ]
        columns = parquet_pushdown.select_columns(schema, options)
        return dataset.FileSystemDataset(fragments, schema, source.format).to_table(columns)


def list_data_files[File: Location](directory: File) -> list[File]:
    """Return the files under `directory` in name order, without hidden ones and metadata."""
    if isinstance(directory, RemotePath):
        reject_staged_subdirectories(all_paths := directory.list_files(), directory)
        paths = [
            path
            for path in all_paths
            if not any(part.startswith((".", "_")) for part in path.relative_to(directory).parts)
        ]
        return cast(list[File], paths)
    return cast(list[File], sorted(iter_data_files(cast(Path, directory)), key=Path.as_posix))


def iter_data_files(directory: Path) -> Iterator[Path]:
    for path in directory.iterdir():
        if not path.name.startswith((".", "_")):  # writer metadata, such as _SUCCESS
            yield from (
                iter_data_files(path) if path.is_dir() and path.suffix.lower() != ".gdb" else [path]
            )


def _unify_schemas(paths: list[Path]) -> pa.Schema:
    """Promote each column to a type that fits every file. Arrow would use the first file's."""
    first_file_schema, unified_schema = _read_schema(paths[0])
    for file_schema, arrow_schema in map(_read_schema, paths[1:]):
        file_schema.validate_compatible(first_file_schema)
        try:
            unified_schema = pa.unify_schemas(
                [unified_schema, arrow_schema], promote_options="permissive"
            )
        except pa.ArrowException as error:
            raise InputError(
                t"A column of {file_schema.path} has a different type than in the preceding files "
                t"({error}). Give all files the same types, or move one out."
            ) from error
    return unified_schema


def _read_schema(path: Path) -> tuple[FileSchema, pa.Schema]:
    with (
        wrap_read_errors(path, pa.ArrowException),
        parquet.ParquetFile(validate_input_path(path).absolute()) as file,
    ):
        schema = geoparquet.get_arrow_schema(file)
    empty_table = schema.empty_table()
    crs = geoparquet.to_layer(empty_table).crs if geoparquet.is_geoparquet(empty_table) else None
    return FileSchema(path, schema.names, crs), schema
