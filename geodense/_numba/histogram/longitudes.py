"""The extreme longitudes in each of a few bins, from which a gap in longitude can be found."""

import numpy as np

from geodense._numba.jit import jit_kernel
from geodense._numba.parallel import parallel_for
from geodense.typing import FloatArray

#: The width of a bin in degrees, and the number of bins from −360 to 360.
_BIN_WIDTH, _BIN_COUNT = 10, 73


def find_extreme_longitudes(lon_lat: FloatArray) -> FloatArray:
    """Return the minimum longitude of each non-empty bin, followed by the maximum of each."""

    def scan_chunk(start: int, stop: int) -> FloatArray:
        limits = np.full((2, _BIN_COUNT), [[np.inf], [-np.inf]])
        _update_limits(lon_lat, limits, start, stop)
        return limits

    limits = np.array(parallel_for(scan_chunk, len(lon_lat), min_chunk_size=200_000))
    extremes = np.append(limits[:, 0].min(axis=0), limits[:, 1].max(axis=0))
    return extremes[np.isfinite(extremes)]


@jit_kernel
def _update_limits(lon_lat: FloatArray, limits: FloatArray, start: int, stop: int) -> None:
    for i in range(np.uint64(start), np.uint64(stop)):
        lon = lon_lat[i, 0]
        index = min(np.uint32(np.int32((lon + 360) * (1 / _BIN_WIDTH))), np.uint32(_BIN_COUNT - 1))
        if lon < limits[0, index]:
            limits[0, index] = lon
        if lon > limits[1, index]:
            limits[1, index] = lon
