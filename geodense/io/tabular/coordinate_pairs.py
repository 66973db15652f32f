"""Parse a column that holds both coordinates, such as "(34.05, -118.25)"."""

import re

import numpy as np
import pyarrow as pa
lazy import pyarrow.compute as pc

from geodense.errors import InputError, Parameter, Row
from geodense.io.read_options import AxisOrder
from geodense.io.tabular.angles import parse_angles
from geodense.io.tabular.number_parsing import nullify_missing
from geodense.typing import FloatArray

_PAIR_TEMPLATE = r"^\s*[(\[]?\s*(?P<first>{0})(?:\s*[,;/]\s*|\s+)(?P<second>{0})\s*[)\]]?\s*$"
_DEGREES_TEMPLATE = r"[-+−]?\d+{}°?(?: ?[NSEW])?|\d+°[^,;A-Z]+[NSEW]"
#: Identifies a column as pairs. Both numbers need a fraction, as "52,37" is one number.
PAIR_PATTERN = re.compile(_PAIR_TEMPLATE.format(_DEGREES_TEMPLATE.format(r"\.\d+")))
_ANY_PAIR = _PAIR_TEMPLATE.format(_DEGREES_TEMPLATE.format(r"(?:\.\d+)?"))
_ORDER_PATTERNS: dict[AxisOrder, str] = {
    "latlon": r"(?i)lat(itude)?[\W_]*(lon|lng)",
    "lonlat": r"(?i)(lon(g|gitude)?|lng)[\W_]*lat",
}


def parse_pairs(column: pa.ChunkedArray, name: str, axis_order: AxisOrder | None) -> FloatArray:
    """Return the (n, 2) x and y. Raise `InputError` if nothing shows their order."""
    text = nullify_missing(column.cast(pa.string()))
    matches = pc.extract_regex(text, _ANY_PAIR)
    if (is_invalid := pc.and_(text.is_valid(), matches.is_null()).to_numpy()).any():
        row = int(is_invalid.argmax())
        raise InputError(
            t"{Row(row)}: the column {name!r} holds {text[row].as_py()[:60]!r}, which is not a "
            t"pair of coordinates. Write it as in (40.7, -74.0), or leave the cell empty."
        )
    first, second = (pc.struct_field(matches, field) for field in ("first", "second"))
    if (axis_order or _detect_order(first, second, name)) == "latlon":
        first, second = second, first
    return np.column_stack([parse_angles(first, name, "x"), parse_angles(second, name, "y")])


def _detect_order(first: pa.ChunkedArray, second: pa.ChunkedArray, name: str) -> AxisOrder:
    """Return the order that the column's `name` states, or else the only one that is valid."""
    orders = [order for order, pattern in _ORDER_PATTERNS.items() if re.search(pattern, name)]
    if not orders:
        candidates: dict[AxisOrder, pa.ChunkedArray] = {"latlon": first, "lonlat": second}
        orders = [order for order, text in candidates.items() if _can_be_latitudes(text, name)]
    if len(orders) != 1:
        raise InputError(
            t"Neither the name nor the values of the column {name!r} show whether the latitude or "
            t"the longitude comes first. Give {Parameter('axis_order', 'latlon')} or "
            t"{Parameter('axis_order', 'lonlat')}."
        )
    return orders[0]


def _can_be_latitudes(text: pa.ChunkedArray, name: str) -> bool:
    try:
        magnitudes = np.abs(parse_angles(text, name, "y"))
    except InputError:
        return False
    # 91 and values over 360 are placeholders, which are no evidence.
    return not ((magnitudes > 90) & (magnitudes != 91) & (magnitudes <= 360)).any()
