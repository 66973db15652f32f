"""The seven IBTrACS basins, extended over land so that every location is in at least one.

A basin mask is a set of basins stored in one byte, with one bit per basin.
"""

from typing import Literal

import numpy as np
from numpy.typing import NDArray

from geodense.geometry.crs import LON_LAT
from geodense.geometry.metrics import EARTH_RADIUS, Sphere
from geodense.typing import FloatArray

type BasinCode = Literal["NA", "EP", "WP", "NI", "SI", "SP", "SA"]
type BasinMaskArray = NDArray[np.uint8]

#: The metric of all storm computations.
EARTH_SPHERE = Sphere(LON_LAT, LON_LAT, EARTH_RADIUS)
BASIN_NAMES = {
    "NA": "North Atlantic",
    "EP": "East Pacific",
    "WP": "West Pacific",
    "NI": "North Indian",
    "SI": "South Indian",
    "SP": "South Pacific",
    "SA": "South Atlantic",
}
BASIN_BITS = {code: 1 << index for index, code in enumerate(BASIN_NAMES)}
SOUTHERN_BASINS_MASK = BASIN_BITS["SI"] | BASIN_BITS["SP"] | BASIN_BITS["SA"]
#: The IBTrACS code for each HURDAT2 or ATCF code that differs from it.
BASIN_ALIASES = {"AL": "NA", "CP": "EP", "SL": "SA"}

# The boundaries between the Atlantic and the Pacific, as (longitude, latitude) vertices. They
# overlap in the interior of Mexico and Central America, which storms from both oceans strike.
# fmt: off
_ROCKIES = [(-141, 91), (-130, 62), (-114, 49), (-107, 40)]
_PANAMA_TO_ANDES = [
    (-82.4, 8.8), (-81, 8.55), (-80.1, 8.85), (-79.6, 9.2), (-79, 9.3), (-78, 8.8), (-77.3, 7.9),
    (-76.3, 6), (-75.5, -1),
]
_PACIFIC_NORTH_BOUNDARY = np.array([
    *_ROCKIES, (-104.5, 31), (-102.5, 26), (-100.4, 21.5), (-98.6, 19.6), (-97.2, 18.3),
    (-96, 17.5), (-94.8, 17.3), (-93, 17.2), (-91.5, 16), (-90, 15.2), (-88.5, 14.7), (-87, 14.3),
    (-85.8, 13.2), (-84.9, 11.6), (-84, 10.3), (-83.3, 9.6), *_PANAMA_TO_ANDES,
]).T
_ATLANTIC_SOUTH_BOUNDARY = np.array([
    *_ROCKIES, (-106.5, 30), (-104, 24), (-101.5, 20.3), (-99.5, 18.8), (-98, 17.6), (-96.3, 16.7),
    (-95, 16.7), (-93, 16.2), (-91.5, 15), (-90, 14.3), (-88, 13.8), (-87, 13), (-86.4, 12),
    (-85.7, 10.6), (-84.5, 9.8), (-83, 8.9), *_PANAMA_TO_ANDES,
]).T
# fmt: on


def _build_longitude_table(**east_longitudes: int) -> BasinMaskArray:
    """Return the basin bit of each degree from −180. The first basin wraps around at 180°."""
    bits = np.array([BASIN_BITS[code] for code in east_longitudes], np.uint8)
    basin_indices = np.searchsorted(list(east_longitudes.values()), np.arange(-180, 180), "right")
    return bits.take(basin_indices, mode="wrap")


#: 360 entries for the southern hemisphere, then 360 for the northern.
_BASIN_LOOKUP_TABLE = np.append(
    _build_longitude_table(SP=-70, SA=10, SI=135),
    _build_longitude_table(EP=-141, NA=30, NI=100, WP=180),
)


def get_basin_masks(lon_lat: FloatArray) -> BasinMaskArray:
    """Return the basin mask of each location. It has two bits where two basins overlap."""
    lon, lat = lon_lat.T.copy()
    lon -= 360 * np.floor((lon + 180) / 360)
    masks = _BASIN_LOOKUP_TABLE.take((lon + 180).astype(np.intp) + 360 * (lat >= 0))
    # The table assigns these to the Atlantic, but they may be on the Pacific side of the boundary.
    candidates = np.flatnonzero(
        (lat >= 0) & (lon >= -141) & (lon <= -75.5) & ((lon < -100) | (lat < 22))
    )
    in_pacific = lat[candidates] < np.interp(lon[candidates], *_PACIFIC_NORTH_BOUNDARY)
    in_atlantic = lat[candidates] >= np.interp(lon[candidates], *_ATLANTIC_SOUTH_BOUNDARY)
    masks[candidates] = BASIN_BITS["EP"] * in_pacific + BASIN_BITS["NA"] * in_atlantic
    return masks


def get_basin_codes(basin_mask: int) -> list[str]:
    return [code for code, bit in BASIN_BITS.items() if basin_mask & bit]


def format_basin_names(basin_mask: int) -> str:
    return ", ".join(BASIN_NAMES[code] for code in get_basin_codes(basin_mask))


def get_fix_basin_masks(lon_lat: FloatArray, label_masks: BasinMaskArray) -> BasinMaskArray:
    """Return for each fix the union of the basins of its position and of its `basin` column."""
    masks = get_basin_masks(lon_lat) | label_masks
    on_equator = lon_lat[:, 1] == 0
    masks[on_equator] |= get_basin_masks(lon_lat[on_equator] - [0, 1e-9])
    return masks


def find_primary_basins(storm_masks: BasinMaskArray) -> int:
    """Return the basins that a source records, excluding those that its storms only cross into.

    These are the basins of its single-basin storms, and of any storm that enters none of those.
    """
    primary_mask = np.bitwise_or.reduce(storm_masks[np.bitwise_count(storm_masks) == 1])
    return int(primary_mask | np.bitwise_or.reduce(storm_masks[storm_masks & primary_mask == 0]))
