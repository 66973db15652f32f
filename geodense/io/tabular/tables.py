"""Read a file as an Arrow table, without interpreting its geometry."""

import codecs
from pathlib import Path

import pyarrow as pa
lazy import webencodings

from geodense.errors import InputError, Parameter
from geodense.io.archives import read_bytes
from geodense.io.filesystem import PARQUET_SUFFIXES
from geodense.io.read_options import ReadOptions
from geodense.io.vector.parquet_dataset import read_parquet_dataset, read_parquet_file
from geodense.typing import StrPath
lazy from geodense.io.tabular.delimited import parse_delimited
lazy from geodense.io.tabular.workbooks import read_workbook

WORKBOOK_SUFFIXES: tuple[str, ...] = (".xlsx", ".xlsm", ".xls", ".ods")
TEXT_SUFFIXES: tuple[str, ...] = (".csv", ".tsv", ".psv", ".txt")


def read_table(path: Path, options: ReadOptions) -> pa.Table:
    """Read Parquet, a workbook, or else delimited text."""
    if path.is_dir():
        return read_parquet_dataset(path, options)
    if path.suffix.lower() in PARQUET_SUFFIXES:
        return read_parquet_file(path, options)
    if path.suffix.lower() in WORKBOOK_SUFFIXES:
        return read_workbook(path, options)
    data = read_utf8(path, member=options.layer, encoding=options.encoding)
    return parse_delimited(data, options.coordinate_names, options=options)


def read_utf8(path: StrPath, *, member: str | None = None, encoding: str | None = None) -> bytes:
    """Return the content of a text file, decompressed and transcoded to UTF-8."""
    return _to_utf8(read_bytes(path, member, TEXT_SUFFIXES), encoding, str(path))


def _to_utf8(data: bytes, encoding: str | None, source_name: str) -> bytes:
    """Transcode `data` to UTF-8: by its byte-order mark, or else `encoding`, by default UTF-8."""
    if encoding is None and data.isascii():
        return data
    encoding = encoding or "utf-8"
    try:
        "".encode(encoding)  # rejects a codec that is not for text, such as "hex"
        codec = webencodings.Encoding(encoding, codecs.lookup(encoding))
        return bytes(webencodings.decode(data, codec, errors="strict")[0].encode())
    except (LookupError, UnicodeError) as error:
        raise InputError(
            t"{source_name} cannot be read as {encoding} ({error}). Give the encoding that it was "
            t"saved in, such as {Parameter('encoding', 'cp1252')} for Western Windows text."
        ) from error
