"""The distance inland, which weights the offsets of the smoothing."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from geodense._numba.arcs.vectors import Vector
from geodense._numba.jit import jit_helper
from geodense.typing import FloatArray


class InlandDistances(NamedTuple):
    #: A global grid of square pixels, from 90°N and 180°W. It is 0 at sea.
    grid: NDArray[np.uint8]
    #: The weight of an offset, indexed by the distance at the location and at the offset point.
    weights: FloatArray


@jit_helper
def sample_inland_distance(inland: InlandDistances, point: Vector) -> int:
    """Return the distance at the unit vector `point`, from the nearest pixel."""
    row_count, column_count = inland.grid.shape
    row = math.acos(min(max(point[2], -1.0), 1.0)) / math.pi * row_count
    column = (math.atan2(point[1], point[0]) / math.pi + 1) * row_count
    return int(inland.grid[min(int(row), row_count - 1), min(int(column), column_count - 1)])
