"""Validated points as plain arrays, independent of the layer that they came from."""

from dataclasses import dataclass, replace
from datetime import tzinfo
from functools import cached_property
from typing import Any, Final, Self

import numpy as np
from numpy.typing import NDArray
lazy import pandas as pd

from geodense._numba.bounds import compute_bounding_box
from geodense._numba.parallel import parallel_for, parallel_reduce, parallel_take
from geodense.geometry.metrics import Metric
from geodense.typing import BoolArray, Bounds, FloatArray, IntArray

#: The square of a larger planar coordinate could overflow.
MAX_COORDINATE = 1e150
#: Contiguous, aligned and writable: Numba would compile another specialization for other layouts.
KERNEL_LAYOUT: Final = "C", "A", "W"
#: An alias, because `dataclass` evaluates annotations, which would import pandas.
type _GroupNames = pd.Index


@dataclass(frozen=True, eq=False)
class PointSet:
    """The valid rows of an input. Arrays are C-contiguous and may be the user's: never write."""

    metric: Metric
    #: Working coordinates (n, 2), all finite.
    xy: FloatArray
    bounds: Bounds
    #: The number of input rows, including those that have no point.
    row_count: int
    #: The input row of each point; None when every row has a point.
    rows: IntArray | None = None
    weights: FloatArray | None = None
    #: Each point's index into `group_names`.
    groups: IntArray | None = None
    group_names: _GroupNames | None = None
    #: Integer microseconds since 1970 in UTC, which float64 represents exactly.
    times: FloatArray | None = None
    time_zone: tzinfo | None = None

    @staticmethod
    def from_coordinates(xy: FloatArray, metric: Metric, **attributes: Any) -> PointSet:
        """Wrap finite working coordinates, one per row, without validation."""
        return PointSet(metric, xy, compute_bounds(xy), len(xy), **attributes)

    def __len__(self) -> int:
        return len(self.xy)

    @property
    def n_missing(self) -> int:
        return self.row_count - len(self)

    @property
    def row_indices(self) -> IntArray:
        """The input row of each point."""
        return np.arange(len(self)) if self.rows is None else self.rows

    @property
    def has_dates_only(self) -> bool:
        """Whether there are times and all are at midnight, so that none has a time of day."""
        if self.times is None or not len(self):
            return False
        for times in (self.times[:64], self.times):  # the sample usually decides
            utc_times = pd.to_datetime(times.astype(np.int64), unit="us", utc=True)
            if not utc_times.tz_convert(self.time_zone).is_normalized:
                return False
        return True

    @cached_property
    def total_weight(self) -> float:
        return float(len(self)) if self.weights is None else parallel_reduce(np.add, self.weights)

    @cached_property
    def max_weight(self) -> float:
        """The maximum weight; 0 if there are no weights."""
        return 0.0 if self.weights is None else parallel_reduce(np.maximum, self.weights)

    def to_rows(self, values: NDArray[Any], fill_value: Any) -> NDArray[Any]:
        """Scatter one value per point to one per input row, with `fill_value` in the others."""
        if self.rows is None:
            return values
        row_values = np.full(self.row_count, fill_value, dtype=values.dtype)
        row_values[self.rows] = values
        return row_values

    def from_rows(self, values: NDArray[Any]) -> NDArray[Any]:
        """Gather one value per point from one value per input row."""
        return values if self.rows is None else values[self.rows]

    def select_points(self, mask: BoolArray) -> Self:
        """Return the points where `mask` is true. Their row indices are unchanged."""
        if mask.all():
            return self
        indices = np.flatnonzero(mask)
        arrays = {"weights": self.weights, "groups": self.groups, "times": self.times}
        attributes: dict[str, Any] = {
            name: parallel_take(v, indices) for name, v in arrays.items() if v is not None
        }
        xy = parallel_take(self.xy, indices)
        rows = indices if self.rows is None else self.rows[indices]
        return replace(self, xy=xy, bounds=compute_bounds(xy), rows=rows, **attributes)


def compute_bounds(xy: FloatArray) -> Bounds:
    """Return the bounding box of `xy`. It is not finite if any coordinate is not."""
    if not len(xy):
        return 0.0, 0.0, 0.0, 0.0
    xy = np.require(xy, np.float64, KERNEL_LAYOUT)
    boxes = parallel_for(compute_bounding_box, len(xy), xy, min_chunk_size=200_000)
    if len(boxes) == 1:
        return boxes[0]
    (west, south, _, _), (_, _, east, north) = np.min(boxes, 0).tolist(), np.max(boxes, 0).tolist()
    return west, south, east, north
