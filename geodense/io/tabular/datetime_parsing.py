"""Vectorized parser for datetime formats other than strict ISO 8601. Ambiguity is an error."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from geodense.errors import InputError, MessageLike, Parameter, Row
from geodense.typing import BoolArray, DateOrder, IntArray

_MONTHS = "january february march april may june july august september october november december"
_MONTH_NUMBERS = {
    alias: number
    for number, month in enumerate(_MONTHS.split(), 1)
    for alias in (month, month[:3], month[:4], f"{number}", f"{number:02}")
}
_WEEKDAY = r"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? +)?"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th)?"
#: The last pattern is the only one in which the order of day and month is ambiguous.
_DATE_PATTERNS = (
    r"(?P<year>\d{4})[-/.:](?P<month>\d\d?|[a-z]+)[-/.:](?P<day>\d\d?)",
    r"(?P<year>\d{4})(?P<month>\d\d)(?P<day>\d\d)",
    _DAY + r"[-/. ]*(?P<month>[a-z]+)[-/., ]*(?P<year>\d{4})",
    r"(?P<month>[a-z]+)[-/. ]+" + _DAY + r"[-/, ]+(?P<year>\d{4})",
    r"(?P<day>\d\d?)[-/.](?P<month>\d\d?)[-/.](?P<year>\d{4})",
)
_SECOND = r"(?P<second>\d\d)(?:[.,](?P<fraction>\d{1,6})\d*)?"
_TIME_ZONE = (
    r" *(?P<utc>z|utc|gmt)?"
    r"(?:(?P<offset_sign>[-+])(?P<offset_hours>\d\d?)(?::?(?P<offset_minutes>\d\d))?)?"
)
_TIME_OF_DAY = rf"[t_:, ]+(?P<hour>\d\d?)(?::?(?P<minute>\d\d)(?::?{_SECOND})?)? *(?P<am_pm>[ap]m)?"
#: Substitutions for no-break spaces, "202401311800", "+0100 CET", "p.m." and
#: "Jan 31 18:00:00 2024".
_NORMALIZATIONS = {
    r"[\x{a0}\x{202f}]": " ",
    r"^(\d{8})((?:\d\d){1,3})$": r"\1 \2",
    r"([-+]\d{4}) [a-z]{3,5}$": r"\1",
    r"([ap])\.m\.": r"\1m",
    r"([a-z] +\d\d?) (\d\d:.*) (\d{4})$": r"\1 \3 \2",
}


def parse_datetimes(
    text: pa.ChunkedArray,
    column_label: str,
    date_order: DateOrder | None = None,
    *,
    date_prefix: str = "",
) -> pa.Array:
    """Parse trimmed `text` to timestamps, which are in UTC if any value has a time zone.

    With `date_prefix`, the values are times of day on that date.
    """
    encoded = text.combine_chunks().dictionary_encode()
    fields = _DatetimeFields(encoded.dictionary, encoded.indices, column_label, date_prefix)
    microseconds = (
        fields.compute_epoch_days(date_order) * 86_400_000_000 + fields.compute_time_of_day()
    )
    utc_offsets = fields.compute_utc_offsets()
    if utc_offsets is None:
        return pa.array(microseconds, pa.timestamp("us")).take(encoded.indices)
    return pa.array(microseconds - utc_offsets, pa.timestamp("us", "UTC")).take(encoded.indices)


class _DatetimeFields:
    """The unique values of a column, split into the named groups of the patterns."""

    def __init__(
        self,
        unique_values: pa.Array,
        inverse_indices: pa.Array,
        column_label: str,
        date_prefix: str,
    ) -> None:
        self.unique_values = unique_values
        self.inverse_indices = inverse_indices
        self.column_label = column_label
        text = pc.binary_join_element_wise(date_prefix, pc.ascii_lower(unique_values), "")
        for pattern, replacement in _NORMALIZATIONS.items():
            text = pc.replace_substring_regex(text, pattern, replacement)
        self.fields: dict[str, pa.Array] = {}
        is_unparsed = np.ones(len(unique_values), bool)
        for date_pattern in _DATE_PATTERNS:
            pattern = f"{_WEEKDAY}{date_pattern}(?:{_TIME_OF_DAY}{_TIME_ZONE})?$"
            matches = pc.extract_regex(pc.if_else(is_unparsed, text, None), pattern)
            for field, values in zip(matches.type, matches.flatten(), strict=True):
                self.fields[field.name] = pc.coalesce(self.fields.get(field.name, values), values)
            is_match = matches.is_valid().to_numpy(zero_copy_only=False)
            is_unparsed = is_unparsed & ~is_match
        self.has_ambiguous_order = is_match  # matches the last of `_DATE_PATTERNS`
        self._raise_if_any(is_unparsed, "which cannot be read as a time")

    def compute_epoch_days(self, date_order: DateOrder | None) -> IntArray:
        """Return the days since 1970-01-01."""
        day, month = self._parse_integers("day"), self._parse_months()
        if date_order == "mdy" or (date_order is None and self._is_month_first(day, month)):
            is_swapped = self.has_ambiguous_order
            day, month = (
                np.where(is_swapped, self._parse_integers("month", is_swapped), day),
                np.where(is_swapped, day, month),
            )
        months = ((self._parse_integers("year") - 1970) * 12 + month - 1).astype("datetime64[M]")
        month_start, next_month_start = (
            start.astype("datetime64[D]").astype(np.int64)
            for start in (months, months + np.timedelta64(1, "M"))
        )
        is_invalid = (month < 1) | (month > 12) | (day < 1) | (month_start + day > next_month_start)
        condition = t" with {Parameter('date_order', date_order)}" if date_order else ""
        self._raise_if_any(is_invalid, t"which is not a valid date{condition}")
        return month_start + day - 1

    def compute_time_of_day(self) -> IntArray:
        """Return the microseconds since midnight."""
        hour, minute, second = map(self._parse_integers, ("hour", "minute", "second"))
        is_12_hour = self._has_field("am_pm")
        is_invalid = (is_12_hour & (hour > 12)) | (minute > 59) | (second > 60)
        hour = np.where(is_12_hour, hour % 12 + 12 * self._is_equal("am_pm", "pm"), hour)
        seconds = hour * 3600 + minute * 60 + second
        self._raise_if_any(is_invalid | (seconds > 86_400), "which is not a valid time of day")
        fraction = pc.ascii_rpad(self.fields["fraction"], 6, "0").cast(pa.int64()).to_numpy()
        return seconds * 1_000_000 + fraction

    def compute_utc_offsets(self) -> IntArray | None:
        """Return the UTC offsets in microseconds, or None if no value has a time zone."""
        has_zone = self._has_field("utc") | self._has_field("offset_sign")
        if not has_zone.any():
            return None
        self._raise_if_any(
            self._has_field("hour") & ~has_zone, "which has no time zone, although other rows do"
        )
        hours, minutes = map(self._parse_integers, ("offset_hours", "offset_minutes"))
        self._raise_if_any((hours > 14) | (minutes > 59), "which has an invalid UTC offset")
        is_negative = self._is_equal("offset_sign", "-")
        return (hours * 60 + minutes) * np.where(is_negative, -60_000_000, 60_000_000)

    def _is_month_first(self, day: IntArray, month: IntArray) -> bool:
        """Return whether the dates of ambiguous order are month-first, given a day-first parse."""
        must_be_day_first = self.has_ambiguous_order & (day > 12)
        must_be_month_first = self.has_ambiguous_order & (month == 0)
        if must_be_day_first.any():
            self._raise_if_any(
                must_be_month_first, "which is not a valid date, as other rows have the day first"
            )
        elif not must_be_month_first.any():
            self._raise_if_any(
                self.has_ambiguous_order & (day != month),
                "which is ambiguous: no row shows whether the day or the month comes first",
                t"Give {Parameter('date_order', 'dmy')} or {Parameter('date_order', 'mdy')}.",
            )
        return bool(must_be_month_first.any())

    def _parse_months(self) -> IntArray:
        """Return the month numbers, 0 where the field is not a month."""
        indices = pc.index_in(self.fields["month"], pa.array(_MONTH_NUMBERS))
        return np.array([*_MONTH_NUMBERS.values(), 0])[indices.fill_null(-1).to_numpy()]

    def _parse_integers(self, field: str, mask: BoolArray | bool = True) -> IntArray:
        """Return `field` as integers, 0 where it is absent or `mask` is false."""
        digits = pc.if_else(self._has_field(field) & mask, self.fields[field], "0")
        return digits.cast(pa.int64()).to_numpy()

    def _has_field(self, field: str) -> BoolArray:
        return ~self._is_equal(field, "")

    def _is_equal(self, field: str, text: str) -> BoolArray:
        return pc.equal(self.fields[field], text).to_numpy(zero_copy_only=False)

    def _raise_if_any(
        self,
        is_invalid: BoolArray,
        reason: MessageLike,
        remedy: MessageLike = "Write times as in 2024-01-31 18:00 or 2024-01-31T18:00+01:00.",
    ) -> None:
        if not is_invalid.any():
            return
        index = int(is_invalid.argmax())
        row = pc.index(self.inverse_indices, index).as_py()
        raise InputError(
            t"{Row(row)}: the column {self.column_label} holds "
            t"{self.unique_values[index].as_py()[:60]!r}, {reason}. {remedy}"
        )
