"""Helpers for the parsers of line-based formats."""

import re
from typing import NamedTuple

import pandas as pd

from geodense.errors import InputError

#: The number of leading bytes that determine the format.
SAMPLE_BYTES = 20_000
#: Leading lines of at most two fields that start like neither a number nor an ATCF line.
_TITLE_PATTERN = re.compile(rb"(?:(?![ \t]*(?:\d|[A-Z]{2},))[^,\r\n]*+,?+[^,\r\n]*+,*+[\r\n])*+")


class ParsedSource(NamedTuple):
    """The input of `normalize_tracks`, with what the format states about it."""

    #: Winds are in knots, and still averaged over `wind_period`.
    fixes: pd.DataFrame
    #: Minutes, or None if the source does not state it.
    wind_period: int | None = 1
    #: The ratio to one-minute winds, if the format has its own.
    wind_ratio: float | None = None
    #: The basins that the format covers, or 0 for those of the fixes.
    basin_mask: int = 0
    is_synthetic: bool = False


def remove_title(text: bytes) -> bytes:
    """Return `text` with blank lines in place of any title, which keeps the line numbers."""
    match = _TITLE_PATTERN.match(text, endpos=SAMPLE_BYTES)
    assert match is not None
    return re.sub(rb"[^\r\n]+", b"", match[0]) + text[match.end() :]


def starts_with_pattern(text: bytes, pattern: str) -> bool:
    """Return whether the first nonblank line of UTF-8 `text` starts with `pattern`."""
    return bool(re.match(pattern, text[:SAMPLE_BYTES].decode(errors="ignore").lstrip()))


def split_lines(text: bytes) -> pd.Series:
    """Return the nonblank lines of UTF-8 `text`, indexed by one-based line number."""
    lines = pd.Series(text.decode().splitlines(), dtype="str").str.rstrip()
    lines.index += 1
    return lines[lines != ""]


def validate_lines(lines: pd.Series, is_valid: pd.Series, problem: str) -> None:
    """Raise `InputError` for the first of `lines` that is not valid."""
    if not is_valid.all():
        number = is_valid.idxmin()
        raise InputError(
            f"Line {number}: {lines[number].strip()[:60]!r} {problem}. Correct the line or, if "
            "the file is truncated, download it again."
        )
