"""The averaging period of a source's winds, and their conversion to one-minute means."""

import re

from geodense.errors import InputError, Parameter
from geodense.hurricane.basins import BASIN_BITS, format_basin_names

#: Minutes, as a number or as text such as "10 min".
type WindPeriodLike = int | str

#: By period in minutes: the ratio of a storm's maximum wind to its maximum one-minute wind, at sea.
#: From Harper, Kepert and Ginger (2010), WMO/TD-No. 1555. It states only the ten-minute ratio, in
#: table 1.2; the others are ratios of its gust factors, in table 1.1.
WMO_WIND_RATIOS = {1: 1.0, 2: 0.96, 3: 0.95, 10: 0.93}
#: Every agency reports one-minute winds in these basins.
_ONE_MINUTE_BASINS_MASK = BASIN_BITS["NA"] | BASIN_BITS["EP"] | BASIN_BITS["SA"]


def parse_wind_period(value: WindPeriodLike | None) -> int | None:
    """Return the argument `wind_period` in minutes."""
    if value is None:
        return None
    match = re.fullmatch(r"(\d{1,2})(?:\.0)?[ -]?(?:min(?:ute)?s?)?", str(value).strip().lower())
    if not match or int(match[1]) not in WMO_WIND_RATIOS:
        raise InputError(
            t"{Parameter('wind_period', value)} is not known; give the minutes over which the "
            t"winds are averaged: 1, 2, 3 or 10."
        )
    return int(match[1])


def find_header_wind_period(header: str) -> int | None:
    """Return the minutes in a header such as "wind_kt_10min", or None."""
    match = re.search(r"(?<!\d)(1|2|3|10)[ _-]?min", header.lower())
    return int(match[1]) if match else None


def validate_one_minute_basins(basin_mask: int) -> None:
    """Raise `InputError` unless winds without a stated period are one-minute means."""
    if other_mask := basin_mask & ~_ONE_MINUTE_BASINS_MASK:
        raise InputError(
            t"The table has storms in basins where agencies average winds over different periods "
            t"({format_basin_names(other_mask)}). Give {Parameter('wind_period', 1)} for US "
            t"agencies, 10 for most others, 2 for China or 3 for India. If these are Atlantic "
            t"storms, write longitudes west as negative numbers."
        )
