"""Hive partitions: directory names such as `vessel=7` that define a column of their files."""

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa

_PAIR_PATTERN = re.compile(r"([^/=]+)=([^/]*)/")
_NULL_VALUE = "__HIVE_DEFAULT_PARTITION__"


def parse_hive_partitions(relative_paths: Sequence[Path]) -> list[dict[str, pa.Scalar]]:
    """Return the value of each key for each path. As in Arrow, a key is int32 or else text."""
    rows = [
        {unquote(key): unquote(text) for key, text in _PAIR_PATTERN.findall(path.as_posix())}
        for path in relative_paths
    ]
    columns = {}
    for key in {key for row in rows for key in row}:
        texts = [None if row.get(key) == _NULL_VALUE else row.get(key) for row in rows]
        columns[key] = pa.array(texts, pa.string())
        with suppress(pa.ArrowInvalid):
            columns[key] = columns[key].cast(pa.int32())
    return [{key: column[i] for key, column in columns.items()} for i in range(len(rows))]
