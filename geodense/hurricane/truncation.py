"""Detection of tracks that were cropped or filtered before they were read.

It only decides whether `region` must be declared, and never changes a result.
"""

import numpy as np
import pandas as pd

from geodense.hurricane.readers.normalization import find_runs
from geodense.typing import BoolArray, FloatArray, IntArray

#: The outward normals, in longitude and latitude, of an octagon around a basin's fixes.
_EDGE_NORMALS = np.array([(1, 0), (1, 1), (0, 1), (-1, 1), (-1, 0), (-1, -1), (0, -1), (1, -1)])
#: In a whole record few storms end at one edge: under this many, plus this fraction of them all.
_MIN_STORM_COUNT, _MIN_STORM_FRACTION = 10, 0.1
#: Knots. A whole record has many weaker fixes.
_HURRICANE_WIND = 64
#: Knots. A crop cuts some storms at this wind or more, whereas storms form with less.
_MIN_CUT_WIND, _MIN_CUT_FRACTION = 50, 0.1


def find_truncated_basins(fixes: pd.DataFrame, basin_indices: IntArray) -> int:
    """Return the mask of the basins whose storms end at an edge of their extent or their winds.

    `fixes` are normalized, and `basin_indices` has the basin of each.
    """
    first_indices, last_indices = find_runs(pd.factorize(fixes["storm"])[0])
    lengths = last_indices - first_indices + 1
    values = fixes[["lon", "lat", "wind"]].to_numpy(float, na_value=np.nan)
    storm_basins, basin_mask = basin_indices[first_indices], 0
    for basin_index in np.unique(storm_basins).tolist():
        is_in_basin = storm_basins == basin_index
        basin_values = values.compress(is_in_basin.repeat(lengths), axis=0)
        basin_mask |= _are_truncated(basin_values, lengths[is_in_basin]) << basin_index
    return basin_mask


def _are_truncated(values: FloatArray, lengths: IntArray) -> bool:
    """Test the longitude, latitude and wind of consecutive storms with `lengths` fixes each."""
    lon, lat, winds = values.T
    lon_lat = np.array([(lon - lon[0] + 180) % 360, lat])
    last_indices = np.cumsum(lengths) - 1
    ends = np.array([last_indices - lengths + 1, last_indices])
    neighbors = ends + np.outer([1, -1], lengths > 1)
    # Constructed test tracks often share an edge too, but have one wind or one length.
    has_varying_wind = np.fmax.reduceat(winds, ends[0]) > np.fmin.reduceat(winds, ends[0])

    def is_frequent(is_at_edge: BoolArray) -> bool:
        edge_lengths = lengths[is_at_edge.any(axis=0) & has_varying_wind]
        min_count = _MIN_STORM_COUNT + _MIN_STORM_FRACTION * len(lengths)
        return len(edge_lengths) >= min_count and bool(np.ptp(edge_lengths))

    for east, north in _EDGE_NORMALS:
        offsets = east * lon_lat[0] + north * lon_lat[1]
        is_at_edge = 2 * offsets[ends] - offsets[neighbors] > offsets.max()  # after one more step
        # Simulated storms may all form on one line, or in one small area.
        is_strong = winds[ends[is_at_edge]] >= _MIN_CUT_WIND
        if is_frequent(is_at_edge) and is_strong.mean() >= _MIN_CUT_FRACTION:
            return True
    if not has_varying_wind.any():
        return False
    min_wind = np.nanquantile(winds, 0.01, method="lower")
    return bool(min_wind >= _HURRICANE_WIND) and is_frequent(winds[ends] <= min_wind)
