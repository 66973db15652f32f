"""Seeded mutation of valid input. `GEODENSE_FUZZ_SCALE=100` runs 100 times as many cases."""

import os
import re
import warnings

import geodense as gd

SCALE = int(os.environ.get("GEODENSE_FUZZ_SCALE", "1"))
#: Delimiters, extreme numbers, and characters that only some libraries treat as digits or spaces.
TOKENS = [
    *(character.encode() for character in "\0\t\n\r\x0b\x1c \"',;|:.-+#()[]{}<>&/\\°−٣²\xa0\u2028"),
    *(b"", b"\xff", b"0", b"-0", b"00", b"13", b"24", b"60", b"99", b"-999", b"0000", b"9999"),
    *(b"9" * 19, b"9" * 400, b"1e400", b"1e-400", b"1e18", b"0x10", b"1,5", b"1.200", b"1_0"),
    *(b"nan", b"inf", b"-inf", b"null", b"true", b"N/A", b"N", b"W", b"Z", b"e", b"Total"),
    *(b"lon", b"lat", b"geometry", b"[]", b"{}", b'""', b"\\ud800", b"POINT (1 2)"),
]


def mutate_bytes(data, rng):
    """Return `data` after one to three random edits of its bytes, words or lines."""
    for _ in range(rng.randint(1, 3)):
        pattern = rng.choice([rb"(?s).", rb"[\w.]+", rb"[\w.]+", rb"\d+", rb".*\n"])
        spans = [match.span() for match in re.finditer(pattern, data)] or [(0, 0)]
        start, stop = rng.choice(spans)
        part, other_part, token = (
            data[start:stop],
            data[slice(*rng.choice(spans))],
            rng.choice(TOKENS),
        )
        replacement = rng.choice(
            [token, token, part + token, token + part, other_part, part * 2, b""]
        )
        if rng.random() < 0.05:
            data = data[:stop]
        elif rng.random() < 0.1 and part:
            data = data.replace(part, replacement)
        else:
            data = data[:start] + replacement + data[stop:]
    return data


def mutate_text(text, rng):
    return mutate_bytes(text.encode(), rng).decode(errors="ignore")


def call_or_reject(function, value):
    """Return `function(value)`, or None if it raises the error that a user can correct."""
    try:
        with warnings.catch_warnings(action="ignore", category=gd.GeodenseWarning):
            return function(value)
    except gd.GeodenseError:
        return None
    except Exception as error:
        error.add_note(f"Input: {value!r:.3000}")
        raise
