"""Coordinates that stand for "no position"."""

import numpy as np

from geodense.typing import BoolArray, FloatArray

#: The key in pandas `attrs` with which `read` passes on its argument `keep_zeros`.
KEEP_ZEROS_KEY = "keep_zeros"
#: The magnitudes 999, 999.9, 9999 and so on.
_NINES = [
    float("9" * digits + "." + "9" * decimals) for digits in range(3, 7) for decimals in range(7)
]
#: AIS reports an unavailable position as latitude 91, usually with longitude 181.
_AIS_LATITUDE = 91
#: There is no land within this many degrees of 0°, 0°.
_ISOLATION_DEGREES = 4


def nullify_placeholders(lon_lat: FloatArray) -> FloatArray:
    """Return `lon_lat` with NaN in the rows that have latitude 91, or a value such as -999."""
    lon, lat = lon_lat.T
    magnitudes = np.abs(
        [lat.min(initial=0), lat.max(initial=0), lon_lat.min(initial=0), lon_lat.max(initial=0)]
    )
    if (magnitudes <= (90, 90, 360, 360)).all():
        return lon_lat
    rows = np.flatnonzero((np.abs(lat) > 90) | (np.abs(lon) > 360))
    lon, lat = lon[rows], lat[rows]
    is_nines = np.isin(np.abs(lon), _NINES) | np.isin(np.abs(lat), _NINES)
    is_both_99 = (lon == lat) & (np.floor(np.abs(lat)) == 99)
    rows = rows[(lat == _AIS_LATITUDE) | is_nines | is_both_99]
    if len(rows):
        lon_lat = lon_lat.copy()
        lon_lat[rows] = np.nan
    return lon_lat


def find_zeros(lon_lat: FloatArray) -> BoolArray:
    """Return a mask of the rows at exactly 0°, 0°."""
    return np.ascontiguousarray(lon_lat).view(np.complex128)[:, 0] == 0


def count_near_zero(lon_lat: FloatArray) -> int:
    """Return the number of rows at or near 0°, 0°."""
    lon = lon_lat[np.abs(lon_lat[:, 1]) < _ISOLATION_DEGREES, 0]
    return int(np.count_nonzero(np.abs((lon + 180) % 360 - 180) < _ISOLATION_DEGREES))


def are_zeros_placeholders(zero_count: int, near_count: int, point_count: int) -> bool:
    """Return whether 0°, 0° is repeated and far from all other points, of which there are some."""
    return 1 < zero_count == near_count < point_count
