"""The per-point state and the batch of query points that DBSCAN's three phases share."""

from typing import Any, NamedTuple

import numpy as np

from geodense._numba import simd_wide
from geodense._numba.jit import jit_inline
from geodense._numba.simd import LANES, extract_lane, store
from geodense.typing import IntArray

#: The `core_id` of a non-core point, and the label of a noise point.
NONE = -1
INT32_MAX = 2**31 - 1
#: The number of points that `get_core_mask` tests.
CORE_MASK_WIDTH = simd_wide.WIDTH


class PointState(NamedTuple):
    """Three int32 values per point, in grid order.

    A *run* is a sequence of core points of a strip, each within the cell width of the next, so all
    are in one cluster. Its ID is the index of its last point.
    """

    #: For a core point, its run and later its label. For a non-core point, `NONE` and later the
    #: `flip_label` of its label.
    core_id: IntArray
    #: The union-find parent of each run.
    parent: IntArray
    #: The minimum input index of each run.
    rank: IntArray


class QueryBatch(NamedTuple):
    """Consecutive points of a strip, and the candidate ranges that contain all their neighbors.

    A batch is a *block* of at most `LANES` points, which one SIMD operation compares with a
    candidate; or a *cell*, whose points are all mutual neighbors; or part of a run.
    """

    start: int
    stop: int
    ranges: IntArray
    n_ranges: int


@jit_inline
def flip_label(label: int) -> int:
    """Convert a label to the negative `core_id` of a border point, or back. `NONE` is unchanged."""
    return -2 - label


@jit_inline
def get_core_mask(core_id: IntArray, start: int, stop: int) -> int:
    """Return a mask in which bit k is set if point `start + k` is before `stop` and is core."""
    mask: int = simd_wide.load(core_id, start) >= 0
    return mask & simd_wide.make_prefix_mask(stop - start)


@jit_inline
def store_block(values: IntArray, start: int, stop: int, vector: Any) -> None:
    """Store one lane per item of `values[start:stop]`. Later items may be another thread's."""
    if stop - start == LANES:
        store(values, start, vector)
    else:
        for lane in range(stop - start):
            values[np.uint64(start + lane)] = extract_lane(vector, lane)
