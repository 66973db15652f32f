"""Parsing of distances, speeds, durations and counts."""

import math
import re
from collections.abc import Mapping
from contextlib import suppress
from numbers import Real

import numpy as np

from geodense.errors import InputError, Parameter


def _expand_aliases(factors: Mapping[str, float]) -> dict[str, float]:
    return {name: factor for names, factor in factors.items() for name in names.split()}


METERS = _expand_aliases(
    {
        "m metre metres meter meters": 1.0,
        "km kilometre kilometres kilometer kilometers": 1000.0,
        "cm": 0.01,
        "mm": 0.001,
        "ft foot feet": 0.3048,
        "yd yard yards": 0.9144,
        "mi mile miles": 1609.344,
        "nmi nm": 1852.0,
    }
)
METERS_PER_SECOND = _expand_aliases(
    {
        "m/s mps": 1.0,
        "km/h kmh kph": 1000 / 3600,
        "mph": METERS["mi"] / 3600,
        "kt kts kn knot knots": METERS["nmi"] / 3600,
    }
)
#: Longer than the interval between any two dates.
_MAX_SECONDS = 1e14
_QUANTITY_PATTERN = re.compile(r"([-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:e[-+]?\d+)?)\s*([a-z/]*)")


class Distance(float):
    """A float that is known to be in meters, and so is accepted as a distance in any CRS.

    Results return their distances as this type, so that they can be passed back in.

    Args:
        x: The distance in meters.

    Examples:
        >>> print(Distance(1500))
        1.5 km
    """

    def __repr__(self) -> str:
        return f"{float(self)!r} m"

    def __str__(self) -> str:
        return f"{self / 1000:.6g} km" if self >= 1000 else f"{float(self):.6g} m"


def parse_quantity(value: object, name: str, units: Mapping[str, float]) -> tuple[float, bool]:
    """Return the positive `value` of parameter `name` in the base unit, and whether it had one."""
    number, unit = math.nan, ""
    if isinstance(value, Real) and not isinstance(value, bool | np.timedelta64):
        with suppress(OverflowError):
            number = float(value)
    elif isinstance(value, str) and (match := _QUANTITY_PATTERN.fullmatch(value.strip().lower())):
        number, unit = float(match[1]), match[2]
    amount = number * units.get(unit, math.nan) if unit else number
    if not 0 < amount < math.inf:
        symbols = {factor: alias for alias, factor in reversed(list(units.items()))}
        raise InputError(
            t"{Parameter(name, value)} cannot be used. Give a number above 0 and its unit "
            t"({', '.join(reversed(symbols.values()))}), such as '100 {next(iter(units))}'."
        )
    return amount, bool(unit) or isinstance(value, Distance)


def to_microseconds(seconds: float | None) -> float:
    """Convert a duration to whole microseconds, the resolution of times. None is 0."""
    return float(math.floor(round(min(seconds or 0, _MAX_SECONDS) * 1e6, 3)))


def validate_integer(value: object, name: str, minimum: int = 1) -> int:
    """Return the `value` of parameter `name` as an int. Raise `InputError` if it is not one."""
    if isinstance(value, bool) or not isinstance(value, Real) or value % 1 != 0 or value < minimum:
        raise InputError(t"{Parameter(name, value)} must be a whole number, {minimum} or more.")
    return int(float(value))
