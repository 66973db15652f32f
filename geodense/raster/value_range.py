"""The range of a raster's values, without a copy of them."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from geodense._numba.parallel import parallel_for

_MIN_CHUNK_PIXELS = 250_000


def compute_value_range(values: NDArray[Any]) -> tuple[float | None, float | None, int]:
    """Return the minimum and the maximum of the finite `values`, and the number of NaN."""

    def scan_rows(start: int, stop: int) -> tuple[float, float, int]:
        rows = values[start:stop]
        low, high = float(rows.min()), float(rows.max())
        if math.isfinite(low) and math.isfinite(high):
            return low, high, 0
        finite_values = rows[np.isfinite(rows)]
        low, high = finite_values.min(initial=np.inf), finite_values.max(initial=-np.inf)
        return float(low), float(high), int(np.count_nonzero(np.isnan(rows)))

    min_row_count = _MIN_CHUNK_PIXELS // values.shape[1] + 1
    chunks = parallel_for(scan_rows, len(values), min_chunk_size=min_row_count)
    lows, highs, nan_counts = zip(*chunks, strict=True)
    if min(lows) == math.inf:
        return None, None, sum(nan_counts)
    return min(lows), max(highs), sum(nan_counts)
