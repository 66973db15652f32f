"""Column and layer names: pattern matching, case-insensitive lookup and deduplication."""

import functools
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import chain, count
from typing import Any, NamedTuple

from geodense.errors import InputError

_MAX_LISTED_NAMES = 30
#: Patterns see only this much of a name, which bounds their backtracking.
_MAX_NAME_LENGTH = 100
#: The search for the parts of a coordinate takes a pass over all names for each candidate.
_MAX_CANDIDATES = 64


class AxisPatterns(NamedTuple):
    """Regular expressions for the names of an x and a y column, after `_normalize_name`."""

    x: str
    y: str


_DEGREES_TEMPLATE = "(decimal |gps )?({})( dd| deg| degrees| wgs ?84)?"
_LONGITUDE = "lon|lng|long|longitude|longitud|longitudine|längengrad"
_LATITUDE = "lat|latitude|latitud|latitudine|breitengrad"
LON_LAT_PATTERNS = AxisPatterns(
    _DEGREES_TEMPLATE.format(_LONGITUDE), _DEGREES_TEMPLATE.format(_LATITUDE)
)
#: Names such as pickup_longitude, which are used only if no other pattern matches.
QUALIFIED_LON_LAT_PATTERNS = AxisPatterns(rf".*\b({_LONGITUDE})\b.*", rf".*\b({_LATITUDE})\b.*")
_PLANAR_TEMPLATE = "(point |coord )?{}( ?coord| coordinate| m| ft)?|{}s?( m| ft)?"
PLANAR_PATTERNS = AxisPatterns(
    _PLANAR_TEMPLATE.format("x", "easting"), _PLANAR_TEMPLATE.format("y", "northing")
)
_DEFAULT_PATTERNS = LON_LAT_PATTERNS, PLANAR_PATTERNS, QUALIFIED_LON_LAT_PATTERNS
_DEGREE_WORDS = {"d", "deg", "degree", "degrees", "grados", "grad"}
_SUBDIVISION_WORDS = (
    {"m", "min", "mins", "minute", "minutes", "minutos", "minuten"},
    {"s", "sec", "secs", "second", "seconds", "seg", "segundos", "sek", "sekunden"},
)
_WEST_OR_SOUTH_UNIT = re.compile(r"(?i)[(\[°]\s*(deg\w*\.? ?)?([ws]|west|south)\s*([)\]]|$)")
_HEMISPHERE_NAME = re.compile(
    r"(.* )?(hemi?|hemis\w*|n ?s|e ?w|north south|east west)( .*)?"
    rf"|(.* )?({_LONGITUDE}|{_LATITUDE}) (h|dir|direction|ref|sign|ind|indicator)"
)
GEOMETRY_PATTERN = "((the|wkt|wkb) )?geom(etry)?( wkt)?|wkt|wkb"
#: The CSV column that stores the points when the layer's coordinate columns differ from them.
GEOMETRY_OVERRIDE_COLUMN = "geodense_wkt"


def filter_names(pattern: str, names: Iterable[str]) -> list[str]:
    """Return the `names` whose normalized form matches `pattern` in full."""
    return [name for name in names if _matches_pattern(pattern, name)]


def find_coordinate_candidates(
    names: Sequence[str], *axis_patterns: AxisPatterns
) -> tuple[list[str], list[str]]:
    """Return the x names and the y names for the first of `axis_patterns` that matches both."""
    for patterns in axis_patterns or _DEFAULT_PATTERNS:
        x_names, y_names = filter_names(patterns.x, names), filter_names(patterns.y, names)
        if set(x_names) - set(y_names) and set(y_names) - set(x_names):
            return x_names, y_names
    return [], []


def find_subdivisions(names: Sequence[str], x: str, y: str) -> list[list[str]]:
    """Return, for `x` and for `y`, the columns of its minutes and seconds, as far as they exist."""
    subdivisions = [_find_subdivisions(names, name) for name in (x, y)]
    if all(subdivisions):
        return subdivisions
    # On one axis only, a bare "minute" is more likely part of a time.
    return [parts if parts and are_lon_lat(parts[0]) else [] for parts in subdivisions]


def find_hemisphere_candidates(names: Sequence[str], name: str) -> list[str]:
    """Return the columns that could hold the hemisphere of the coordinate column `name`."""
    index, stem = names.index(name), _get_stem(name)
    last_index = max(map(names.index, _find_subdivisions(names, name)), default=index)
    # A name such as "end_lat_hemisphere" belongs to another coordinate.
    declared_names = [
        other
        for other in names
        if is_hemisphere_name(other)
        and (_split_words(other)[: len(stem)] == stem or not are_lon_lat(other))
    ]
    neighbors = [*names[last_index + 1 : last_index + 2], *names[max(index - 1, 0) : index]]
    declared_names.sort(key=lambda other: other not in neighbors)
    return [other for other in dict.fromkeys(declared_names + neighbors) if other != name]


def has_maximum(names: Sequence[str], name: str) -> bool:
    """Return whether `name` has a column as in "lat_max", so that "lat_min" is its minimum."""
    return (*_get_stem(name), "max") in map(_split_words, names)


@functools.lru_cache(maxsize=8192)
def is_hemisphere_name(name: str) -> bool:
    return bool(_HEMISPHERE_NAME.fullmatch(" ".join(_split_words(name))))


def is_west_or_south(name: str) -> bool:
    """Return whether `name` has a unit as in "Lon (°W)"."""
    return bool(_WEST_OR_SOUTH_UNIT.search(name[:_MAX_NAME_LENGTH])) and are_lon_lat(name)


def may_be_west_or_south(name: str, other_name: str) -> bool:
    """Return whether `name` has a word such as the W of "Longitude W", which `other_name` lacks."""
    words = set(_split_words(name)) - set(_split_words(other_name))
    return are_lon_lat(name) and not words.isdisjoint({"w", "west", "s", "south"})


def exclude_parts(candidates: list[str], names: Sequence[str]) -> list[str]:
    """Return the `candidates` that are not the minutes, seconds or hemisphere of another."""
    if len(candidates) > _MAX_CANDIDATES:
        return candidates
    parts = {part for name in candidates for part in _find_subdivisions(names, name)}
    remaining = [name for name in candidates if name not in parts and not is_hemisphere_name(name)]
    return remaining or candidates


def find_location_indices(names: Sequence[str], user_names: Sequence[str]) -> list[int]:
    """Return the indices of all columns that the location could be read from, judged by name."""
    if user_names:
        candidates = [find_name(name, names) for name in user_names]
    else:
        candidates = filter_names(f"{GEOMETRY_PATTERN}|geodense wkt", names)
        for patterns in _DEFAULT_PATTERNS:
            candidates += chain(*find_coordinate_candidates(names, patterns))
    if len(candidates) > _MAX_CANDIDATES:
        return list(range(len(names)))
    location_names = set(candidates)
    for name in candidates:
        location_names.update(
            _find_subdivisions(names, name), find_hemisphere_candidates(names, name)
        )
    return [index for index, name in enumerate(names) if name in location_names]


def are_lon_lat(*names: str) -> bool:
    """Return whether each of `names` denotes a longitude or a latitude."""
    return len(filter_names("|".join(QUALIFIED_LON_LAT_PATTERNS), names)) == len(names)


def find_name(name: object, names: Iterable[Any], noun: str = "column") -> Any:
    """Return the item of `names` that equals `name`, or else matches it case-insensitively.

    Raise `InputError`, calling the items `noun`, unless exactly one matches.
    """
    names = list(names)
    folded_name = str(name).strip().casefold()
    matches = [other for other in names if other == name]
    matches = matches or [other for other in names if str(other).strip().casefold() == folded_name]
    # A header that is written as a comment starts with "#".
    matches = matches or [
        other for other in names[:1] if str(other).lstrip("# ").casefold() == folded_name
    ]
    if len(matches) > 1:
        raise InputError(t"Several {noun}s are named {name!r}; rename one of them.")
    if not matches:
        raise InputError(t"There is no {noun} {name!r}; the {noun}s are: {format_names(names)}.")
    return matches[0]


def format_names(names: Collection[Any]) -> str:
    """Format `names` as a quoted list of limited length, for a message."""
    text = ", ".join(repr(str(name)[:40]) for name in list(names)[:_MAX_LISTED_NAMES]) or "none"
    omitted_count = len(names) - _MAX_LISTED_NAMES
    return f"{text} and {omitted_count:,} more" if omitted_count > 0 else text


def make_unique_name(name: str, existing_names: Iterable[Any], max_bytes: int | None = None) -> str:
    """Return `name`, truncated to `max_bytes` and numbered if it is in `existing_names`.

    The comparison is case-insensitive.
    """
    folded_names = {str(other).casefold() for other in existing_names}
    return next(_iter_unused_names(name, folded_names, max_bytes))


def deduplicate_names(names: Sequence[str], max_bytes: int | None = None) -> list[str]:
    """Rename those of `names` that are empty, exceed `max_bytes` or repeat case-insensitively."""
    valid_names = {name for name in names if name and name.encode()[:max_bytes] == name.encode()}
    reserved_names = {name.casefold() for name in valid_names}
    replacements = {
        name: _iter_unused_names(name or "unnamed", reserved_names, max_bytes) for name in names
    }
    seen_names, unique_names = set(), []
    for name in names:
        if name.casefold() in seen_names or name not in valid_names:
            name = next(replacements[name])
            reserved_names.add(name.casefold())
        seen_names.add(name.casefold())
        unique_names.append(name)
    return unique_names


def _iter_unused_names(name: str, folded_names: set[str], max_bytes: int | None) -> Iterator[str]:
    """Yield those of `name`, `name_1` and so on, truncated, that are not in `folded_names`."""
    for number in count():
        suffix = f"_{number}" if number else ""
        stem = name.encode()[: max_bytes and max_bytes - len(suffix)].decode(errors="ignore")
        if (stem + suffix).casefold() not in folded_names:
            yield stem + suffix


def _find_subdivisions(names: Sequence[str], name: str) -> list[str]:
    """Return the minutes and seconds of `name`: as in lat_min, or bare names directly after it."""
    stem, index = _get_stem(name), names.index(name)
    if has_maximum(names, name):
        return []
    parts = []
    for offset, unit_words in enumerate(_SUBDIVISION_WORDS, index + 1):
        matches = [
            other
            for other_index, other in enumerate(names)
            if (words := _split_words(other))
            and words[-1] in unit_words
            and (words[:-1] == stem or (len(words) == 1 and other_index == offset))
            and other != name
        ]
        if not matches:
            break
        parts.append(matches[0])
    return parts


@functools.lru_cache(maxsize=8192)
def _matches_pattern(pattern: str, name: str) -> bool:
    return bool(re.fullmatch(pattern, _normalize_name(name)))


@functools.lru_cache(maxsize=8192)
def _get_stem(name: str) -> tuple[str, ...]:
    return tuple(word for word in _split_words(name) if word not in _DEGREE_WORDS)


@functools.lru_cache(maxsize=8192)
def _split_words(name: str) -> tuple[str, ...]:
    """Split `name` into lowercase words, with its unit and without the number of a duplicate."""
    name = re.sub(r"[_.]\d$", "", name).replace("(", " ").replace("[", " ")
    name = re.sub(r"(?i)^(lat|long?)(deg|min|sec|hem)", r"\1 \2", name)
    return tuple(_normalize_name(name).split())


@functools.lru_cache(maxsize=8192)
def _normalize_name(name: str) -> str:
    """Split `name` into lowercase words and drop its unit: 'pickupLat (°N)' to 'pickup lat'."""
    name = re.split(r"[(\[°]", name[:_MAX_NAME_LENGTH])[0]
    return " ".join(re.findall(r"[^\W_\d]+|\d+", re.sub("([a-z])([A-Z])", r"\1 \2", name).lower()))
