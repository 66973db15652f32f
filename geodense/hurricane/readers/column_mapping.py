"""The mapping from roles, such as "wind", to the columns of a track table."""

import re
from collections.abc import Mapping, Sequence

from geodense.errors import InputError, Parameter, validate_choice
from geodense.io.names import find_name, format_names

#: The normalized headers of each role, in space-separated groups of descending priority. Two
#: matches in one group are ambiguous. `USA_WIND` holds the one-minute winds of IBTrACS.
_HEADERS_BY_ROLE = {
    "storm": [
        "storm",
        "sid",
        "stormid trackid cycloneid hurricaneid atcfid usaatcfid serialnum",
        "id key",
        "name stormname",
    ],
    "name": ["name stormname"],
    "season": ["season"],
    "basin": ["basin"],
    "time": ["isotime", "time datetime timestamp validtime"],
    "date": ["date"],
    "year": ["year"],
    "month": ["month"],
    "day": ["day"],
    "hour": ["hour"],
    "minute": ["minute"],
    "status": ["usastatus", "status statusofsystem systemstatus"],
    "wind": [
        "usawind",
        "wind winds windspeed vmax maxwind maximumwind maxsustainedwind maximumsustainedwind",
    ],
    "pressure": ["usapres", "pressure pres slp mslp minpressure minimumpressure"],
    "record": ["usarecord", "record recordidentifier event"],
    "track_type": ["tracktype"],
    **{
        f"r{knots}_{quadrant}": [f"usar{knots}{quadrant} r{knots}{quadrant} {level}wind{quadrant}"]
        for knots, level in {34: "low", 50: "moderate", 64: "high"}.items()
        for quadrant in ("ne", "se", "sw", "nw")
    },
    "rmw": ["usarmw"],
    # `create_table_layer` detects the coordinate columns.
    "lon": [],
    "lat": [],
}
#: For each value of `wind_unit`, its spellings in a normalized header.
_WIND_UNIT_PATTERNS = {
    "kt": "kts?|kn|knots?",
    "km/h": "kmh1?|kmhr|kph|kmph|(km|kilomet(er|re)s)perhour",
    "mph": "mph|mih|mihr|milesperhour",
    "m/s": "ms1?|msec|mps|met(er|re)spersecond",
}
#: The optional suffixes of each role's headers.
_SUFFIX_PATTERNS = {
    "wind": f"({'|'.join(_WIND_UNIT_PATTERNS.values())}|(1|2|3|10)min(ute)?){{1,2}}",
    "pressure": "mb|hpa",
    **dict.fromkeys(["time", "date", "hour"], "utc|z"),
}


def resolve_column_mapping(
    headers: Sequence[str], user_columns: Mapping[str, str]
) -> dict[str, str]:
    """Return the header of each role that has one. `user_columns` overrides the detection."""
    for role in user_columns:
        validate_choice("columns", role, _HEADERS_BY_ROLE)
    mapping = {role: find_name(header, headers) for role, header in user_columns.items()}
    for role in _HEADERS_BY_ROLE:
        if role in user_columns:
            continue
        candidates = _find_matching_headers(headers, role)
        if len(candidates) > 1:
            raise InputError(
                t"The columns {format_names(candidates)} could each be the {role}. "
                t"Choose one with {Parameter('columns', {role: candidates[0]})}."
            )
        if candidates:
            mapping[role] = candidates[0]
    return mapping


def parse_wind_unit(header: str) -> str | None:
    """Return the unit in a header such as "Wind (mph)", or None."""
    words = re.findall("[a-z]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", header).lower())
    # A unit has up to three words, and may follow a known name without a separator: "windmph".
    phrases = {"".join(words[i : i + length]) for i in range(len(words)) for length in (1, 2, 3)}
    for unit, unit_pattern in _WIND_UNIT_PATTERNS.items():
        pattern = f"(.*(winds?|speed|max))?({unit_pattern})"
        if any(re.fullmatch(pattern, phrase) for phrase in phrases):
            return unit
    return None


def _find_matching_headers(headers: Sequence[str], role: str) -> list[str]:
    """Return the `headers` that match the first of the role's groups to have a match."""
    for group in _HEADERS_BY_ROLE[role]:
        pattern = f"({group.replace(' ', '|')})({_SUFFIX_PATTERNS.get(role, '')})?"
        if matches := [name for name in headers if re.fullmatch(pattern, _normalize_header(name))]:
            return matches
    return []


def _normalize_header(header: str) -> str:
    return re.sub(r"[\W_]", "", header.lower())
