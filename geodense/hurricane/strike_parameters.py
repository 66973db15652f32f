"""The parameters that define a strike, and their validation."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Self

from geodense.errors import InputError, Parameter
from geodense.hurricane.readers.normalization import KNOTS_PER_UNIT, MAX_WIND, normalize_status
from geodense.hurricane.seasons import SeasonSelection, SeasonsLike, parse_seasons
from geodense.typing import DistanceLike, SpeedLike
from geodense.units import METERS, Distance, parse_quantity

MAX_RADIUS = Distance(1_000_000)
MAX_BANDWIDTH = Distance(500_000)
#: Selected by `python -m benchmarks.backtest_bandwidth`.
DEFAULT_BANDWIDTH = Distance(100_000)
#: A smaller distance without a unit was probably meant as kilometers or nautical miles.
_MIN_UNITLESS_METERS = 1000
#: The minimum wind of each Saffir-Simpson category, in knots.
_CATEGORY_MIN_WINDS: dict[float, int] = {1: 64, 2: 83, 3: 96, 4: 113, 5: 137}


@dataclass(frozen=True)
class StrikeParameters:
    """The validated arguments that `risk`, `risk_map` and `strikes` have in common."""

    radius: Distance
    #: Knots.
    min_wind: float
    seasons: SeasonSelection
    #: Normalized status codes.
    exclude_status: tuple[str, ...]
    #: The σ of the Gaussian smoothing; 0 disables it.
    bandwidth: Distance

    @classmethod
    def from_arguments(
        cls,
        *,
        radius: DistanceLike,
        min_wind: SpeedLike,
        seasons: SeasonsLike | None,
        exclude_status: Collection[str] | None,
        bandwidth: DistanceLike,
    ) -> Self:
        """Parse the user's arguments. Raise `InputError` for an invalid one."""
        return cls(
            radius=_parse_radius(radius),
            min_wind=_parse_min_wind(min_wind),
            seasons=parse_seasons(seasons),
            exclude_status=_parse_statuses(exclude_status),
            bandwidth=_parse_bandwidth(bandwidth),
        )

    def format_criterion(self) -> str:
        """Return the definition of a strike as text, for a title or a report."""
        if not self.radius:
            return f"Storms of {self.min_wind:.4g} kt or more whose centre crosses the place"
        nautical_miles = self.radius / METERS["nmi"]
        radius = f"{nautical_miles:.0f} nmi" if nautical_miles % 1 == 0 else self.radius
        return f"Storms of {self.min_wind:.4g} kt or more within {radius}"


def _is_zero(value: str | float) -> bool:
    return bool(re.fullmatch(r"0+(\.0*)? ?[a-z/]*", str(value)))


def _parse_distance(value: DistanceLike, name: str, max_distance: Distance) -> Distance:
    meters, has_unit = parse_quantity(value, name, METERS)
    if not has_unit and meters < _MIN_UNITLESS_METERS:
        raise InputError(
            t"{Parameter(name, value)} could be metres, kilometres or nautical miles. "
            t"Write the unit: '{meters:g} km' or '{meters:g} nmi'."
        )
    if meters > max_distance:
        raise InputError(
            t"{Parameter(name, value)} is over the limit of {max_distance}; use a smaller one."
        )
    return Distance(meters)


def _parse_radius(value: DistanceLike) -> Distance:
    return Distance(0) if _is_zero(value) else _parse_distance(value, "radius", MAX_RADIUS)


def _parse_bandwidth(value: DistanceLike) -> Distance:
    if isinstance(value, str) and value == "auto":
        return DEFAULT_BANDWIDTH
    return Distance(0) if _is_zero(value) else _parse_distance(value, "bandwidth", MAX_BANDWIDTH)


def _parse_min_wind(value: SpeedLike) -> float:
    knots = 0.0 if _is_zero(value) else parse_quantity(value, "min_wind", KNOTS_PER_UNIT)[0]
    if knots in _CATEGORY_MIN_WINDS:
        raise InputError(
            t"{Parameter('min_wind', value)} looks like a category, but is in knots. "
            t"Category {knots:g} starts at {_CATEGORY_MIN_WINDS[knots]}."
        )
    if knots > MAX_WIND:
        raise InputError(
            t"{Parameter('min_wind', value)} is over the limit of {MAX_WIND} kt; "
            t"a hurricane has 64 kt or more."
        )
    return knots


def _parse_statuses(value: Collection[str] | None) -> tuple[str, ...]:
    items = () if value is None else value.split(",") if isinstance(value, str) else value
    if isinstance(items, Iterable):
        statuses = list(items)
        if all(isinstance(status, str) for status in statuses):
            return tuple(normalize_status(status) for status in statuses if status.strip())
    raise InputError(
        t"{Parameter('exclude_status', value)} is not valid. Give statuses, as in ('EX', 'LO')."
    )
