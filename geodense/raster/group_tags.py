"""Conversion between the group of a `RasterStack` band and GeoTIFF tags."""

import datetime
import json
from collections.abc import Hashable

import numpy as np
lazy import pandas as pd

from geodense.errors import InputError

#: The tag that holds a number or a boolean as JSON.
_JSON_TAG = "stack_group"
#: The tags that hold ISO 8601 text, and the frequency that a period also needs.
_TIMESTAMP_TAG, _DATE_TAG = "stack_timestamp", "stack_date"
_PERIOD_TAG, _FREQUENCY_TAG = "stack_period", "stack_frequency"


def encode_group(group: Hashable) -> dict[str, str]:
    """Return the tags that restore `group`; none if the band's description must represent it."""
    match group.item() if isinstance(group, np.number | np.bool_) else group:
        case int() | float() as number:
            return {_JSON_TAG: json.dumps(number)}
        case datetime.datetime() | np.datetime64() as timestamp:
            return {_TIMESTAMP_TAG: pd.Timestamp(timestamp).isoformat()}
        case datetime.date() as date:
            return {_DATE_TAG: date.isoformat()}
        case pd.Period() as period:
            return {_PERIOD_TAG: period.start_time.isoformat(), _FREQUENCY_TAG: period.freqstr}
    return {}


def pop_group(tags: dict[str, str], band_name: str) -> Hashable:
    """Remove the tags of `encode_group` from `tags`, and return their group or else `band_name`."""
    try:
        group = _decode_group(tags, band_name)
        hash(group)
    except (ValueError, KeyError, TypeError, OverflowError, RecursionError) as error:
        reason = repr(error)[:100]
        raise InputError(
            t"The band {band_name!r} has an invalid group tag ({reason}); write the file again."
        ) from error
    return group


def _decode_group(tags: dict[str, str], band_name: str) -> Hashable:
    if _JSON_TAG in tags:
        return json.loads(tags.pop(_JSON_TAG))
    if _TIMESTAMP_TAG in tags:
        return pd.Timestamp(tags.pop(_TIMESTAMP_TAG))
    if _DATE_TAG in tags:
        return datetime.date.fromisoformat(tags.pop(_DATE_TAG))
    if _PERIOD_TAG in tags:
        return pd.Period(tags.pop(_PERIOD_TAG), tags.pop(_FREQUENCY_TAG))
    return band_name
