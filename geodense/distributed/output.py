"""The output directory. It is built in the staging directory, and published when complete."""

import json
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from geodense import io
from geodense.cluster.base import KINDS
from geodense.distributed.dataset import ParquetDataset, Partition, to_absolute_path
from geodense.distributed.publishing import validate_replaceable
from geodense.distributed.shuffle import Run, gather_labels
from geodense.distributed.storage import STAGED_OUTPUT, Records, ShuffleStore
from geodense.distributed.workers import TaskRunner
from geodense.errors import FileError, InputError, Parameter
from geodense.io import Layer, output_paths
from geodense.io.filesystem import Location, to_location
from geodense.io.vector.geoparquet_writing import create_parquet_writer, to_geoparquet
from geodense.io.vector.wkb_normalization import normalize_wkb
from geodense.typing import IntArray, StrPath


def resolve_output_directory(
    directory: StrPath, output: StrPath, clusters: StrPath | None
) -> Location:
    """Reject paths that would destroy or corrupt the user's files. Return `output`, resolved."""
    input_directory, output_directory = _resolve_path(directory), _resolve_path(output)
    if output_directory.is_relative_to(input_directory) or input_directory.is_relative_to(
        output_directory
    ):
        raise InputError(
            t"{Parameter('output', str(to_location(output)))} overlaps the input "
            t"{to_location(directory)}; use a separate directory."
        )
    if clusters is not None:
        io.validate_output_format(clusters)
        if any(map(_resolve_path(clusters).is_relative_to, [input_directory, output_directory])):
            raise InputError(
                t"{Parameter('clusters', str(to_location(clusters)))} would be read as a file of "
                t"points; use a path outside the input and output directories."
            )
    output_paths.validate_output_paths(clusters)
    if isinstance(output_directory, Path) and not output_directory.parent.is_dir():
        raise FileError(t"The directory {output_directory.parent} does not exist; create it first.")
    validate_replaceable(output_directory)
    return output_directory


def warn_about_renamed_columns(dataset: ParquetDataset) -> None:
    """Emit once, on the client, the warning for input columns named `cluster` or `kind`."""
    _add_label_columns(dataset.empty_layer, np.empty(0, np.int64), np.empty(0, np.int8))


def stage_output(
    runner: TaskRunner,
    store: ShuffleStore,
    dataset: ParquetDataset,
    partition_runs: Sequence[Sequence[Run]],
) -> None:
    """Write a copy of every file of `dataset`, with its labels, to `store`."""
    for subdirectory in {file.path.parent.relative_to(dataset.root) for file in dataset.files}:
        store.create_directory(STAGED_OUTPUT / subdirectory)
    task = partial(_write_partition, store, dataset.root)
    runner.run_tasks("Writing", task, dataset.create_partitions(), partition_runs)


def _resolve_path(path: StrPath) -> Location:
    return to_absolute_path(path).resolve()


def _write_partition(
    store: ShuffleStore, root: Location, partition: Partition, runs: Sequence[Run]
) -> None:
    label_reader = _LabelReader(gather_labels(store, partition, run) for run in runs)
    for file in partition.files:
        name = STAGED_OUTPUT / file.path.relative_to(root)
        with store.write_atomically(name) as temporary_path, ExitStack() as stack:
            writer = None
            for batch in file.iter_batches(partition.tile_points):
                labels = label_reader.read_labels(len(batch))
                layer = partition.options.create_layer(batch)
                labeled_layer = _add_label_columns(layer, labels["cluster"], labels["kind"])
                table = to_geoparquet(normalize_wkb(labeled_layer.to_table()))
                if writer is None:
                    schema = _build_file_schema(table, batch) if layer.xy is None else table.schema
                    path = stack.enter_context(io.write_atomically(temporary_path))
                    writer = stack.enter_context(create_parquet_writer(path, schema))
                writer.write_table(table)


def _build_file_schema(output_batch: pa.Table, input_batch: pa.Table) -> pa.Schema:
    """Return the schema of `output_batch`, with the `geometry_types` of the input file.

    Later batches may have other types than the first. An empty list means any type.
    """
    input_metadata = json.loads((input_batch.schema.metadata or {}).get(b"geo", "{}"))
    input_columns = input_metadata.get("columns", {})
    schema = output_batch.schema
    geo_metadata = json.loads(schema.metadata[b"geo"])
    for name, column in geo_metadata["columns"].items():
        input_types = input_columns.get(name, {}).get("geometry_types", [])
        column["geometry_types"] = sorted({text.rstrip("M ") for text in input_types})  # M is moved
    return schema.with_metadata({**schema.metadata, b"geo": json.dumps(geo_metadata)})


class _LabelReader:
    """Buffers the labels of consecutive runs, to return them in batches of any length."""

    def __init__(self, run_labels: Iterator[Records]) -> None:
        self._run_labels, self._buffer = run_labels, next(run_labels)

    def read_labels(self, row_count: int) -> Records:
        while len(self._buffer) < row_count:
            self._buffer = np.concatenate([self._buffer, next(self._run_labels)])
        labels, self._buffer = np.split(self._buffer, [row_count])
        return labels


def _add_label_columns(layer: Layer, labels: IntArray, kind_codes: IntArray) -> Layer:
    kinds = pd.Categorical.from_codes(kind_codes.copy(), KINDS, validate=False)
    return layer.with_columns({"cluster": labels.copy(), "kind": kinds})
