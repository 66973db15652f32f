"""Detect a last row that sums the others, as a spreadsheet adds below a table."""

import math
import re
from collections.abc import Collection

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from geodense.errors import InputError, Parameter, Row
from geodense.io.tabular.number_parsing import get_decimal_separator, parse_floats

_LABEL = re.compile(r"(?i)\s*(grand )?(totals?|sum)\W*")
#: A labeled total may be rounded for display. Without a label, only the sum is evidence.
_LABELED_TOLERANCE, _UNLABELED_TOLERANCE = 1e-3, 1e-6
#: With fewer nonzero terms, a sum is often a coincidence: (1, 1) after (1, 0) and (0, 1).
_MIN_UNLABELED_TERMS = 3


def has_totals_row(table: pa.Table, coordinate_names: Collection[str]) -> bool:
    """Return whether the last row has a label such as "Total", and sums in place of a position.

    Raise `InputError` if it sums the coordinates without such a label.
    """
    if len(table) < 3:
        return False
    cells = {name: table[name][-1].as_py() for name in table.column_names}
    label_names = [name for name in cells if _has_totals_label(table[name])]
    filled_names = [
        name
        for name, cell in cells.items()
        if cell is not None and str(cell).strip() and name not in label_names
    ]
    position_names = [name for name in filled_names if name in coordinate_names]
    if not label_names:
        if len(position_names) > 1 and all(
            _is_sum(table, name, _UNLABELED_TOLERANCE, _MIN_UNLABELED_TERMS)
            for name in position_names
        ):
            raise InputError(
                t"{Row(len(table) - 1)} has the sum of all other coordinates, so it could be a row "
                t"of totals. Give {Parameter('totals_row', True)} to leave it out, or "
                t"{Parameter('totals_row', False)} to read it as a position."
            )
        return False
    # Without coordinates, any other value, such as an ID or WKT, shows a place called Total.
    summed_names = position_names or filled_names
    return bool(summed_names) and all(
        _is_sum(table, name, _LABELED_TOLERANCE) for name in summed_names
    )


def _has_totals_label(column: pa.ChunkedArray) -> bool:
    """Return whether the last cell is a label. Text that also occurs above it is a value."""
    last_cell = column[-1]
    return (
        bool(_LABEL.fullmatch(str(last_cell.as_py())))
        and pc.index(column, last_cell).as_py() == len(column) - 1
    )


def _is_sum(table: pa.Table, name: str, tolerance: float, min_terms: int = 2) -> bool:
    """Return whether the column's last value is the sum of the others, and is not 0.

    The terms of any layout that is symmetric about the origin sum to 0.
    """
    try:
        values = parse_floats(table[name], name, get_decimal_separator(table.field(name)))
    except InputError:
        return False
    terms = values[:-1][np.isfinite(values[:-1])]
    with np.errstate(over="ignore", invalid="ignore"):
        is_close = bool(values[-1]) and math.isclose(terms.sum(), values[-1], rel_tol=tolerance)
    is_row_number = np.array_equal(values, [1, 2, 3])
    return is_close and int(np.count_nonzero(terms)) >= min_terms and not is_row_number
