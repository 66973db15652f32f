"""Read JSON records: a list of objects, or one object per line."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import pyarrow as pa

from geodense.errors import InputError
from geodense.io.filesystem import wrap_read_errors
from geodense.io.names import deduplicate_names
from geodense.io.tabular.tables import read_utf8
lazy from geodense.io.tabular.table_building import pivot_rows

JSON_SUFFIXES: tuple[str, ...] = (".json", ".jsonl", ".ndjson")
_HEAD_BYTES = 1 << 16
#: The start of a list, or a first line that is a whole object and is followed by another.
_RECORDS_START = re.compile(rb"[\xef\xbb\xbf\xfe\xff\0\s]*+(\[|\{.*\}[^\S\n]*+\n\s*+\{)")
_GEOJSON_TYPE = re.compile(rb'"type"\s*:\s*"Feature')


def has_records(path: Path) -> bool:
    """Return whether the JSON file starts as records do, as opposed to GeoJSON."""
    with wrap_read_errors(path), path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
    is_records = path.suffix.lower() != ".json" or _RECORDS_START.match(head)
    return bool(is_records) and not _GEOJSON_TYPE.search(head)


def read_records(path: Path, encoding: str | None) -> pa.Table:
    """Return one row per record. The members of a nested object are named as in `position.lat`."""
    data = read_utf8(path, encoding=encoding).strip()
    with wrap_read_errors(path, ValueError, RecursionError):
        is_list = data.startswith(b"[")
        records = (
            json.loads(data)
            if is_list
            else [json.loads(line) for line in data.splitlines() if line.strip()]
        )
        if not all(isinstance(record, dict) for record in records):
            raise _create_structure_error(path)
        rows = [_create_row(record) for record in records]
        return pa.table({name: create_column(values) for name, values in pivot_rows(rows).items()})


def reject_valid_json(path: Path) -> None:
    """Raise `InputError` if `path`, which GDAL cannot open, is valid JSON and so not corrupt."""
    try:
        json.loads(path.read_bytes())
    except ValueError, RecursionError:
        return
    raise _create_structure_error(path)


def _create_structure_error(path: Path) -> InputError:
    return InputError(
        t"{path} is valid JSON, but neither GeoJSON nor a list of records. Convert it to a list "
        t'such as [{{"lon": -74.0, "lat": 40.7}}].'
    )


def _create_row(record: dict[str, Any]) -> dict[str, Any]:
    """Flatten `record`. A name that occurs both nested and with a literal dot gets a number."""
    items = list(_flatten_record(record))
    if len(row := dict(items)) == len(items):
        return row
    names, values = zip(*items, strict=True)
    return dict(zip(deduplicate_names(names), values, strict=True))


def _flatten_record(record: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in record.items():
        if isinstance(value, dict):
            yield from _flatten_record(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def create_column(values: list[Any]) -> pa.Array:
    """Return numbers, booleans or strings if all `values` are of that type, or else JSON text."""
    value_types = set(map(type, values)) - {type(None)}
    if value_types <= {int, float} or value_types == {bool}:
        with suppress(pa.ArrowInvalid, OverflowError):
            return pa.array(values)
    return pa.array(
        [
            v if v is None or isinstance(v, str) else json.dumps(v, ensure_ascii=False)
            for v in values
        ],
        pa.string(),
    )
