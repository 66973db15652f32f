"""A spatial join of arcs and locations: the storms within a radius, and their maximum wind."""

import math
from functools import reduce
from itertools import batched, pairwise, product
from typing import NamedTuple

import numpy as np

from geodense._numba.arcs.arcs import Arcs, flag_strong_arcs, intersect_arc_with_cap
from geodense._numba.arcs.cell_index import CellIndex, get_cell_range, index_points
from geodense._numba.arcs.vectors import get_column_vector, get_row_vector
from geodense._numba.jit import jit_inline, jit_kernel
from geodense._numba.parallel import get_thread_count, parallel_map
from geodense._numba.simd import (
    LANES,
    count_trailing_zeros,
    load,
    load_scalar,
    make_prefix_mask,
    splat,
)
from geodense.typing import FloatArray, IntArray

#: The limit on locations × chunks of arcs, unless there is only one chunk. Each takes 20 bytes.
_MAX_ACCUMULATOR_COUNT = 2**21


class _LocationSubset(NamedTuple):
    cell_index: CellIndex
    #: In the order of `cell_index.members`, followed by `LANES` columns of padding.
    unit_vectors: FloatArray


class _StrikeCounts(NamedTuple):
    """One task's accumulators, per location, in the order of `CellIndex.members`."""

    unit_vectors: FloatArray
    strike_counts: IntArray
    #: The last storm counted, or −1.
    last_storm: FloatArray
    #: −1 until an arc is within the radius.
    max_wind: FloatArray


def count_strikes(
    arcs: Arcs, unit_vectors: FloatArray, radius: float, min_wind: float
) -> tuple[IntArray, FloatArray]:
    """Return the strike count and the maximum wind at each location in `unit_vectors` (3, n).

    A strike is a storm with at least `min_wind` within `radius`. The maximum wind is over all arcs
    within `radius`, and NaN if there is none.
    """
    location_count, thread_count = unit_vectors.shape[1], get_thread_count()
    # Each task has accumulators for one subset of the locations, and reads one chunk of the arcs.
    subset_count = min(thread_count * location_count // _MAX_ACCUMULATOR_COUNT + 1, thread_count)
    index = index_points(unit_vectors, radius)
    subsets = parallel_map(
        lambda k: _select_subset(index, unit_vectors, k, subset_count), range(subset_count)
    )
    # Chunks end at storm boundaries, so that no storm is counted by two threads.
    split_storms = arcs.storm[:: len(arcs.storm) // (thread_count // subset_count) + 1][1:]
    chunks = list(pairwise([0, *np.searchsorted(arcs.storm, split_storms), len(arcs.storm)]))

    def count_chunk(task: tuple[_LocationSubset, tuple[int, int]]) -> _StrikeCounts:
        subset, (start, stop) = task
        size = len(subset.cell_index.members)
        counts = _StrikeCounts(
            subset.unit_vectors, np.zeros(size, np.int32), *np.full((2, size + LANES), -1.0)
        )
        # With the strong arcs first, storm by storm, few weak arcs can raise `max_wind`.
        is_weak = ~flag_strong_arcs(arcs.wind[start:stop], min_wind)
        arc_order = start + np.argsort(is_weak, kind="stable")
        _accumulate_strikes(arcs, arc_order, subset.cell_index, counts, radius, min_wind)
        return counts

    task_counts = parallel_map(count_chunk, list(product(subsets, chunks)))
    strike_counts, max_wind = np.empty(location_count, np.int64), np.empty(location_count)
    for subset, parts in zip(subsets, batched(task_counts, len(chunks), strict=True), strict=True):
        members = subset.cell_index.members
        strike_counts[members] = sum(part.strike_counts for part in parts)
        max_wind[members] = reduce(np.maximum, (part.max_wind[:-LANES] for part in parts))
    return strike_counts, np.where(max_wind >= 0, max_wind, np.nan)


def _select_subset(
    index: CellIndex, unit_vectors: FloatArray, first: int, step: int
) -> _LocationSubset:
    """Select `index.members[first::step]`. Interleaved subsets take equally long to process."""
    members = np.ascontiguousarray(index.members[first::step])
    offsets = (index.offsets + (step - 1 - first)) // step
    padded_members = np.append(members, np.zeros(LANES, np.int32))
    return _LocationSubset(
        index._replace(offsets=offsets, members=members), unit_vectors.take(padded_members, axis=1)
    )


@jit_inline
def compute_max_wind(arcs: Arcs, i: int, entry_angle: float, exit_angle: float) -> float:
    """Return the maximum wind on arc `i` from `entry_angle` to `exit_angle`, or −1 if empty."""
    if entry_angle > exit_angle:
        return -1.0
    wind_change = arcs.wind[i, 1] - arcs.wind[i, 0]
    if wind_change == 0:
        return arcs.wind[i, 0]
    return arcs.wind[i, 0] + wind_change * (
        (exit_angle if wind_change > 0 else entry_angle) / (2 * arcs.ball[i, 3])
    )


@jit_kernel
def _accumulate_strikes(
    arcs: Arcs,
    arc_order: IntArray,
    index: CellIndex,
    counts: _StrikeCounts,
    radius: float,
    min_wind: float,
) -> None:
    cells_per_axis, radius_sin_cos = (
        index.cells_per_axis,
        (radius, math.sin(radius), math.cos(radius)),
    )
    for i in arc_order:
        (x, y, z), search_radius = get_row_vector(arcs.ball, i), arcs.ball[i, 3] + radius
        z_start, z_stop = get_cell_range(z, search_radius, cells_per_axis)
        for cell_x in range(*get_cell_range(x, search_radius, cells_per_axis)):
            for cell_y in range(*get_cell_range(y, search_radius, cells_per_axis)):
                base = (cell_x * cells_per_axis + cell_y) * cells_per_axis
                start = load_scalar(index.offsets, base + z_start)
                stop = load_scalar(index.offsets, base + z_stop)
                for j in range(start, stop, LANES):
                    _update_strike_counts(arcs, i, counts, j, stop, radius_sin_cos, min_wind)


@jit_inline
def _update_strike_counts(
    arcs: Arcs,
    i: int,
    counts: _StrikeCounts,
    start: int,
    stop: int,
    radius_sin_cos: tuple[float, float, float],
    min_wind: float,
) -> None:
    """Update `counts` with arc `i`, for up to `LANES` locations from `start`."""
    radius, sin_radius, cos_radius = radius_sin_cos
    storm, squared_distances = arcs.storm[i], splat(0.0)
    for axis in range(3):
        offset = (
            load(counts.unit_vectors, axis * counts.unit_vectors.shape[1] + start)
            - arcs.ball[i, axis]
        )
        squared_distances = squared_distances + offset * offset
    # Intersect only for locations near the bounding ball whose accumulators the arc could change.
    arc_max_wind = max(arcs.wind[i, 0], arcs.wind[i, 1])
    mask = load(counts.max_wind, start) < arc_max_wind
    if arc_max_wind >= min_wind:
        mask |= load(counts.last_storm, start) != storm
    mask &= (squared_distances <= (arcs.ball[i, 3] + radius) ** 2) & make_prefix_mask(stop - start)
    while mask:
        j = start + count_trailing_zeros(mask)
        mask &= mask - 1
        entry_angle, exit_angle = intersect_arc_with_cap(
            arcs, i, get_column_vector(counts.unit_vectors, j), sin_radius, cos_radius
        )
        wind = compute_max_wind(arcs, i, entry_angle, exit_angle)
        counts.max_wind[j] = max(counts.max_wind[j], wind)
        if wind >= min_wind and counts.last_storm[j] != storm:
            counts.strike_counts[j] += 1
            counts.last_storm[j] = storm
