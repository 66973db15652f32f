"""The kind of quantity that a raster holds, and how a GeoTIFF records it."""

from collections.abc import Mapping
from enum import Enum

RETURN_PERIOD_UNIT = "years"
#: The GeoTIFF tag that marks a raster of counts.
COUNT_TAG = "per_cell"
#: The GeoTIFF tag that holds the lowercase name of a `ValueKind`.
VALUE_KIND_TAG = "value_kind"


class ValueKind(Enum):
    """The meaning of a raster's values, which determines how they are summed, sampled and drawn.

    Attributes:
        DENSITY: A continuous field, such as a density or a rate, sampled at pixel centers.
        COUNT: The total for each whole cell.
        RETURN_PERIOD: Years between events, at pixel centers. Hot spots are the lowest values.
        DIFFERENCE: A signed difference of two fields, drawn on a diverging scale around 0.
        RATIO: A ratio of two fields, drawn on a logarithmic diverging scale around 1.
        WIND_SPEED: A wind speed in knots, drawn on the Saffir-Simpson scale.
    """

    # Each value is the plural noun for error messages.
    DENSITY = "densities"
    COUNT = "counts"
    RETURN_PERIOD = "return periods"
    DIFFERENCE = "differences"
    RATIO = "ratios"
    WIND_SPEED = "wind speeds"

    @property
    def has_mass(self) -> bool:
        """Whether the values can be integrated over an area."""
        return self in (ValueKind.DENSITY, ValueKind.COUNT, ValueKind.DIFFERENCE)


def decode_value_kind(unit: str, tags: Mapping[str, str]) -> ValueKind:
    """Return the value kind that a GeoTIFF's band `unit` and `tags` record."""
    if (name := tags.get(VALUE_KIND_TAG, "").upper()) in ValueKind.__members__:
        return ValueKind[name]
    # Version 0.1.0 wrote no `VALUE_KIND_TAG`.
    if unit == RETURN_PERIOD_UNIT:
        return ValueKind.RETURN_PERIOD
    return ValueKind.COUNT if tags.get(COUNT_TAG) == "True" else ValueKind.DENSITY


def encode_value_kind(value_kind: ValueKind) -> dict[str, object]:
    """Return the GeoTIFF tags for `value_kind`."""
    count_tags = {COUNT_TAG: True} if value_kind is ValueKind.COUNT else {}
    return {VALUE_KIND_TAG: value_kind.name.lower(), **count_tags}
