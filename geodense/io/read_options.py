"""The validated options of `read`."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from geodense.errors import InputError, Parameter, validate_choice
from geodense.io import names as column_names
from geodense.typing import Bounds, BoundsLike, CRSLike

type DecimalSeparator = Literal[".", ","]
type AxisOrder = Literal["lonlat", "latlon"]


@dataclass(frozen=True)
class ReadOptions:
    """See `geodense.read` for each field."""

    layer: str | None = None
    x: str | None = None
    y: str | None = None
    crs: CRSLike | None = None
    encoding: str | None = None
    columns: Sequence[str] | None = None
    bbox: Bounds | None = None
    names: Sequence[str] | None = None
    decimal: DecimalSeparator | None = None
    axis_order: AxisOrder | None = None
    totals_row: bool | None = None
    #: False leaves the columns of delimited text and workbooks as text, for the caller to convert.
    infers_types: bool = True

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise InputError(t"{Parameter('decimal', self.decimal)} is not known; use '.' or ','.")
        if self.axis_order is not None:
            validate_choice("axis_order", self.axis_order, ("lonlat", "latlon"))

    @property
    def coordinate_names(self) -> list[str]:
        return [name for name in (self.x, self.y) if name]

    def select_columns(
        self, labels: Sequence[str], location_names: Sequence[str] = ()
    ) -> list[int]:
        """Return the indices of the `labels` to read: those of `columns` and of the location.

        `location_names` are the geometry columns that the file declares.
        """
        indices = set(column_names.find_location_indices(labels, self.coordinate_names))
        indices.update(map(labels.index, location_names))
        if self.columns is None or not indices:  # only its values may identify the location
            return list(range(len(labels)))
        indices.update(labels.index(column_names.find_name(name, labels)) for name in self.columns)
        return sorted(indices)


def parse_read_options(
    *,
    columns: Sequence[str] | None = None,
    bbox: BoundsLike | None = None,
    names: Sequence[str] | None = None,
    **options: Any,
) -> ReadOptions:
    """Validate the arguments of `geodense.read`. `options` are the other `ReadOptions`."""
    return ReadOptions(
        columns=parse_names(columns, "columns"),
        bbox=parse_bbox(bbox),
        names=parse_names(names, "names"),
        **options,
    )


def parse_names(value: str | Sequence[str] | None, parameter: str) -> list[str] | None:
    """Return `value`, one column name or several, as a list."""
    if value is None:
        return None
    names = list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    if not all(isinstance(name, str) for name in names):
        raise InputError(t"{Parameter(parameter, value)} must be a list of column names.")
    return names


def parse_bbox(value: BoundsLike | None) -> Bounds | None:
    if value is None:
        return None
    message = t"{Parameter('bbox', value)} must be four finite numbers: west, south, east, north."
    try:
        west, south, east, north = map(float, value)
    except (TypeError, ValueError) as error:
        raise InputError(message) from error
    if south > north or not all(map(math.isfinite, (west, south, east, north))):
        raise InputError(message)
    return west, south, east, north
