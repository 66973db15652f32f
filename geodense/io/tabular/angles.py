"""Parse one coordinate: a number, text such as 12°30'S, or parts in several columns."""

from collections.abc import Collection
from itertools import pairwise
from typing import Literal

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
lazy import pyarrow.compute as pc

from geodense._numba.parallel import parallel_for
from geodense.errors import InputError, Parameter, Row, emit_warning
from geodense.io import names
from geodense.io.tabular import number_parsing
from geodense.typing import BoolArray, FloatArray

type Axis = Literal["x", "y"]

_BLOCK_ROWS = 1 << 15
#: The positive and the negative hemisphere of each axis.
_HEMISPHERES = {"x": ("e", "w"), "y": ("n", "s")}
_HEMISPHERE = r"north|south|east|west|[nsew]"
#: What may follow the initial in a column of hemispheres: "S", "S.", "South" or "Southern".
_HEMISPHERE_ENDING = r"(\.|(orth|outh|ast|est)(ern)?)?"
_DECIMAL = r"\d+(?:[.,]\d*)?"
#: An apostrophe, a prime, a closing quote or an acute accent.
_MINUTE_MARK = "['\u2032\u2019\u00b4m:]"
_ANGLE = (
    rf"^(?P<prefix>{_HEMISPHERE})? *(?P<sign>[-+−])? *(?P<degrees>{_DECIMAL})"
    rf"(?:(?: *(?:deg|[°º˚d:]) *|[- ] *)(?:(?P<minutes>{_DECIMAL})"
    rf"(?:(?: *{_MINUTE_MARK} *|[- ] *)"
    rf"(?:(?P<seconds>{_DECIMAL}) *(?:[\"″”]|{_MINUTE_MARK}{{2}})?)?)?)?)?"
    rf" *(?P<suffix>{_HEMISPHERE})?$"
)


def parse_coordinates(table: pa.Table, x: str, y: str) -> tuple[FloatArray, tuple[str, ...]]:
    """Return the (n, 2) coordinates in `x`, `y` and their parts, and the columns that hold them."""
    axes: dict[Axis, str] = {"x": x, "y": y}
    values = {axis: _parse_column(table, name, axis) for axis, name in axes.items()}
    used_names = [x, y]
    subdivisions = names.find_subdivisions(table.column_names, x, y)
    if not any(subdivisions):
        _reject_undeclared_minutes(table, {name: values[axis] for axis, name in axes.items()})
    for (axis, name), part_names in zip(axes.items(), subdivisions, strict=True):
        if part_names and _needs_minutes(table, values[axis], name, part_names[0]):
            values[axis] = _add_subdivisions(table, values[axis], name, part_names)
            used_names += part_names
    hemispheres = {axis: _find_hemisphere_column(table, name, axis) for axis, name in axes.items()}
    for axis, name in axes.items():
        if not hemispheres[axis]:
            _reject_unknown_hemispheres(table, name, values, hemispheres.values())
    for axis, name in axes.items():
        if hemisphere_name := hemispheres[axis]:
            is_declared = all(hemispheres.values()) or names.is_hemisphere_name(hemisphere_name)
            letters = _get_hemisphere_letters(table[hemisphere_name])
            if is_declared:
                values[axis] = _apply_hemispheres(values[axis], letters, axis, name)
                used_names.append(hemisphere_name)
            elif not (values[axis] < 0).any() and (letters == _HEMISPHERES[axis][1]).any():
                raise InputError(
                    t"The column {hemisphere_name!r} could be the hemisphere of {name!r}. If it "
                    t"is, rename it to 'hemisphere'; otherwise move it away from {name!r}."
                )
        elif names.is_west_or_south(name) and not (values[axis] < 0).any():
            emit_warning(
                t"The column {name!r} is in degrees west or south, so its values are negated."
            )
            values[axis] = -values[axis]
        elif (
            names.may_be_west_or_south(name, y if axis == "x" else x)
            and not (values[axis] < 0).any()
        ):
            label, unit = ("lon", "°W") if axis == "x" else ("lat", "°S")
            raise InputError(
                t"The column {name!r} has no negative value, and could be in {unit}. If it is, "
                t"rename it to '{label} ({unit})'; otherwise rename it to '{label}'."
            )
    return _interleave_coordinates(values["x"], values["y"]), tuple(used_names)


def parse_angles(text: pa.ChunkedArray, name: str, axis: Axis) -> FloatArray:
    """Parse degrees with optional minutes, seconds and hemisphere, as in 82.0W or N 44 30.5."""
    text = number_parsing.nullify_missing(text.cast(pa.string()))
    # In "12d30m15s", the "s" is the unit.
    normalized = pc.replace_substring_regex(pc.utf8_lower(text), r"(m *[\d.,]+)s", r"\1")
    matches = pc.extract_regex(normalized, _ANGLE)

    def get_text(field: str) -> pa.ChunkedArray:
        return pc.struct_field(matches, field).fill_null("")

    def get_numbers(field: str) -> FloatArray:
        digits = pc.binary_join_element_wise("0", get_text(field), "")
        return pc.replace_substring(digits, ",", ".").cast(pa.float64()).to_numpy()

    def has_field(field: str) -> BoolArray:
        return pc.not_equal(get_text(field), "").to_numpy()

    degrees, minutes, seconds = map(get_numbers, ("degrees", "minutes", "seconds"))
    is_null = text.is_null().to_numpy()
    is_invalid = (
        (~has_field("degrees") & ~is_null)
        | (has_field("prefix") & has_field("suffix"))
        | (has_field("minutes") & (degrees > np.floor(degrees)))
        | (has_field("seconds") & (minutes > np.floor(minutes)))
        | np.isinf(degrees)
        | pc.ends_with(normalized, "-").fill_null(False).to_numpy()  # a sign, not a separator
        | (minutes >= 60)
        | (seconds > 60)
    )
    if is_invalid.any():
        row = int(is_invalid.argmax())
        raise InputError(
            t"{Row(row)}: the column {name!r} holds {text[row].as_py()[:60]!r}, which cannot be "
            t"read as a coordinate. Write it as in 40.7 or 40°42'N, or leave the cell empty."
        )
    is_negative = pc.is_in(get_text("sign"), pa.array(["-", "−"])).to_numpy()
    values = np.where(is_negative, -1, 1) * (degrees * 3600 + minutes * 60 + seconds) / 3600
    values = np.where(has_field("minutes"), values, np.copysign(degrees, values))
    letters = _get_hemisphere_letters(
        pc.binary_join_element_wise(get_text("prefix"), get_text("suffix"), "")
    )
    return _apply_hemispheres(np.where(is_null, np.nan, values), letters, axis, name)


def _interleave_coordinates(x: FloatArray, y: FloatArray) -> FloatArray:
    xy = np.empty((len(x), 2))

    def copy_range(start: int, stop: int) -> None:
        for first in range(start, stop, _BLOCK_ROWS):  # a block stays in the CPU cache
            rows = slice(first, min(first + _BLOCK_ROWS, stop))
            xy[rows, 0], xy[rows, 1] = x[rows], y[rows]

    parallel_for(copy_range, len(xy), min_chunk_size=200_000)
    return xy


def _parse_column(table: pa.Table, name: str, axis: Axis) -> FloatArray:
    column, is_lon_lat = table[name], names.are_lon_lat(name)
    if not number_parsing.is_text(column.type):
        return number_parsing.parse_floats(column, name)
    text = column.cast(pa.string())
    decimal = number_parsing.get_decimal_separator(table.field(name))
    if decimal is None and is_lon_lat:  # degrees have no thousands separator
        decimal = "," if pc.any(pc.match_substring(text, ",")).as_py() else "."
    try:
        return number_parsing.parse_floats(text, name, decimal)
    except InputError:
        if (
            is_lon_lat
            or pc.any(pc.match_substring_regex(text, r"(?i)°|^[nsew] ?\d|\d ?[nsew]$")).as_py()
        ):
            return parse_angles(text, name, axis)
        raise


def _parse_minutes(table: pa.Table, name: str) -> FloatArray | None:
    """Return the values of the column `name`, or None unless they are valid as minutes."""
    decimal = number_parsing.get_decimal_separator(table.field(name))
    try:
        minutes = np.abs(number_parsing.parse_floats(table[name], name, decimal))
    except InputError:
        return None
    return None if (minutes > 60).any() else minutes


def _reject_undeclared_minutes(table: pa.Table, degrees_by_name: dict[str, FloatArray]) -> None:
    """Raise `InputError` if both axes are whole degrees, each followed by possible minutes."""
    next_names = dict(pairwise(table.column_names))
    for name in degrees_by_name:
        if next_names.get(name, name) in degrees_by_name or not names.are_lon_lat(name):
            return
        if names.has_maximum(table.column_names, name):
            return
    for name, degrees in degrees_by_name.items():
        if any((part % 1 > 0).any() for part in (degrees[: number_parsing.SAMPLE_SIZE], degrees)):
            return
        minutes = _parse_minutes(table, next_names[name])
        if minutes is None or np.isnan(minutes).all():
            return
    x, y = degrees_by_name
    raise InputError(
        t"The columns {next_names[x]!r} and {next_names[y]!r} could be the minutes of the whole "
        t"degrees in {x!r} and {y!r}. If they are, name the parts of each coordinate as in "
        t"'lat_deg', 'lat_min', 'lat_sec' and 'lat_hemisphere'; otherwise move {x!r} next to {y!r}."
    )


def _needs_minutes(table: pa.Table, degrees: FloatArray, name: str, minutes_name: str) -> bool:
    """Return whether `minutes_name` completes `degrees`, as opposed to repeating their fraction."""
    has_fraction = degrees % 1 > 0
    if not has_fraction.any():
        return True
    minutes = _parse_minutes(table, minutes_name)
    if minutes is None or not ((degrees % 1 == 0) & (minutes > 0)).any():
        return False
    if (is_conflict := has_fraction & (minutes > 0)).any():
        raise InputError(
            t"{Row(int(is_conflict.argmax()))}: {name!r} has both a fraction and minutes in "
            t"{minutes_name!r}, while other rows have whole degrees and minutes. Correct the row, "
            t"or rename {minutes_name!r} if it does not hold minutes."
        )
    return True


def _add_subdivisions(
    table: pa.Table, degrees: FloatArray, name: str, part_names: list[str]
) -> FloatArray:
    seconds, is_negative = np.abs(degrees) * 3600, np.signbit(degrees)
    for part_name, unit_seconds in zip(part_names, (60, 1), strict=False):
        decimal = number_parsing.get_decimal_separator(table.field(part_name))
        part = number_parsing.parse_floats(table[part_name], part_name, decimal)
        if (is_invalid := np.abs(part) > 60).any():
            row = int(is_invalid.argmax())
            raise InputError(
                t"{Row(row)}: the column {part_name!r} holds {part[row]:g}, but the minutes and "
                t"seconds of {name!r} cannot exceed 60. Correct it, or rename the column."
            )
        # Without its minutes, a coordinate is missing. Seconds are often left empty.
        seconds = (
            seconds + np.abs(part if unit_seconds == 60 else np.nan_to_num(part)) * unit_seconds
        )
        is_negative |= part < 0
    return np.where(degrees % 1 > 0, degrees, np.where(is_negative, -seconds, seconds) / 3600)


def _find_hemisphere_column(table: pa.Table, name: str, axis: Axis) -> str | None:
    """Return the column of hemispheres that is next to `name` and its parts, or named for it."""
    positive, negative = _HEMISPHERES[axis]
    pattern = rf"(?i)^({positive}|{negative}){_HEMISPHERE_ENDING}$"
    for candidate in names.find_hemisphere_candidates(table.column_names, name):
        column = table[candidate]
        if number_parsing.is_text(column.type):
            sample = number_parsing.nullify_missing(column.drop_null()[:1000].cast(pa.string()))
            is_match = pc.match_substring_regex(sample, pattern)
            aggregate = pc.any if names.is_hemisphere_name(candidate) else pc.all
            if aggregate(is_match).as_py():
                return candidate
    return None


def _reject_unknown_hemispheres(
    table: pa.Table, name: str, values: dict[Axis, FloatArray], used_names: Collection[str | None]
) -> None:
    """Raise `InputError` if unsigned coordinates have a hemisphere column that cannot be parsed."""
    for candidate in names.find_hemisphere_candidates(table.column_names, name):
        if candidate in used_names or not names.is_hemisphere_name(candidate):
            continue
        if any((axis_values < 0).any() for axis_values in values.values()):
            return
        column = table[candidate]
        if not (number_parsing.is_text(column.type) or number_parsing.is_numeric(column.type)):
            continue
        cells = number_parsing.nullify_missing(column.cast(pa.string())).drop_null()
        # Numbers under "ns" or "ew" are measurements, but -1 under "lat_sign" is a hemisphere.
        is_unknown = pc.match_substring_regex(cells, r"^\D+$")
        if names.are_lon_lat(candidate):
            is_unknown = pc.or_(is_unknown, pc.equal(cells, "-1"))
        if len(unknown_cells := cells.filter(is_unknown)):
            raise InputError(
                t"The column {candidate!r} holds {unknown_cells[0].as_py()[:20]!r}, which cannot "
                t"be read as a hemisphere. Write N or S for the latitude and E or W for the "
                t"longitude, in separate columns, or rename the column if it is no hemisphere."
            )


def _get_hemisphere_letters(column: pa.ChunkedArray) -> NDArray[np.object_]:
    """Return the lowercase initial of each value, "" where it is null."""
    text = pc.utf8_lower(number_parsing.nullify_missing(column.cast(pa.string())))
    text = pc.replace_substring_regex(text, f"^([nsew]){_HEMISPHERE_ENDING}$", r"\1")
    return text.fill_null("").to_numpy()


def _apply_hemispheres(
    values: FloatArray, letters: NDArray[np.object_], axis: Axis, name: str
) -> FloatArray:
    is_positive, is_negative = (letters == letter for letter in _HEMISPHERES[axis])
    is_other = (letters != "") & ~is_positive & ~is_negative & ~np.isnan(values)
    if (is_invalid := is_other | (is_positive & (values < 0))).any():
        row = int(is_invalid.argmax())
        raise InputError(
            t"{Row(row)}: the hemisphere {letters[row].upper()[:20]!r} does not fit the {axis} "
            t"coordinate {values[row]:g} in {name!r}. Correct it, or check that {Parameter('x')} "
            t"is the longitude and {Parameter('y')} the latitude."
        )
    return np.where(is_negative, -np.abs(values), values)
