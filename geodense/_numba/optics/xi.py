"""The ξ clusters of a reachability plot: Figure 19 of Ankerst et al. (1999).

It has scikit-learn's corrections to Definitions 9 and 11, and the predecessor correction of
Schubert and Gertz (2018).
"""

from typing import NamedTuple

import numpy as np

from geodense._numba.jit import jit_inline, jit_kernel
from geodense._numba.kdtree.nodes import Record, RecordArray
from geodense.typing import FloatArray, IntArray

#: A steep down area: its inclusive positions, and the maximum reachability since its end.
_AREA_DTYPE = np.dtype([("start", np.int64), ("end", np.int64), ("max_between", np.float64)])


class _Plot(NamedTuple):
    #: By position, followed by infinity. Each group starts with infinity too.
    reachabilities: FloatArray
    predecessors: IntArray
    xi_complement: float
    min_samples: int
    min_cluster_size: int
    corrects_predecessors: bool


def extract_xi_clusters(
    reachabilities: FloatArray,
    predecessors: IntArray,
    group_offsets: IntArray,
    *,
    xi: float,
    min_samples: int,
    min_cluster_size: int,
    predecessor_correction: bool,
) -> tuple[IntArray, IntArray]:
    """Find the nested clusters of each group, and label the innermost ones.

    Returns:
        The label at each position, and the inclusive first and last position of each cluster.
    """
    point_count = len(reachabilities)
    plot = _Plot(
        np.append(reachabilities, np.inf),
        predecessors,
        1 - xi,
        min(min_samples, point_count + 1),
        min(min_cluster_size, point_count + 1),
        predecessor_correction,
    )
    areas, capacity = np.empty(point_count, _AREA_DTYPE), point_count // 2
    while True:  # at most twice: the first pass counts the clusters that do not fit
        labels, clusters = np.full(point_count, -1), np.empty((capacity, 2), np.int64)
        capacity = _find_clusters(plot, group_offsets, areas, labels, clusters)
        if capacity <= len(clusters):
            return labels, clusters[:capacity].copy()


@jit_kernel
def _find_clusters(
    plot: _Plot, group_offsets: IntArray, areas: RecordArray, labels: IntArray, clusters: IntArray
) -> int:
    """Fill `labels` and as much of `clusters` as fits, and return the number of clusters."""
    values, cluster_count, label_count, last_labeled = plot.reachabilities, 0, 0, -1
    for group in range(len(group_offsets) - 1):
        position, stop = group_offsets[group], group_offsets[group + 1]
        area_count, max_between = 0, 0.0
        while position < stop:
            max_between = max(max_between, values[position])
            is_down = _is_steep(plot, position, True)
            if not is_down and not _is_steep(plot, position, False):
                position += 1
                continue
            area_count = _filter_areas(plot, areas, area_count, max_between)
            start, end = position, _find_area_end(plot, position, stop, is_down)
            position, max_between = end + 1, values[end + 1]
            if is_down:
                area = areas[area_count]
                area.start, area.end, area.max_between = start, end, 0.0
                area_count += 1
                continue
            for area_index in range(area_count - 1, -1, -1):  # inner clusters first
                first, last = _find_cluster_range(plot, areas[area_index], start, end)
                if last - first + 1 < plot.min_cluster_size:
                    continue
                if cluster_count < len(clusters):
                    clusters[cluster_count, 0], clusters[cluster_count, 1] = first, last
                cluster_count += 1
                if first > last_labeled:
                    for member in range(first, last + 1):
                        labels[member] = label_count
                    label_count, last_labeled = label_count + 1, last
    return cluster_count


@jit_inline
def _is_steep(plot: _Plot, position: int, is_down: bool) -> bool:
    ratio = plot.reachabilities[position] / plot.reachabilities[position + 1]
    return ratio >= 1 / plot.xi_complement if is_down else ratio <= plot.xi_complement


@jit_inline
def _find_area_end(plot: _Plot, start: int, stop: int, is_down: bool) -> int:
    """Return the last steep position before a reversal or over `min_samples` non-steep ones."""
    end = start
    for position in range(start + 1, stop):
        ratio = plot.reachabilities[position] / plot.reachabilities[position + 1]
        if _is_steep(plot, position, is_down):
            end = position
        elif (ratio < 1 if is_down else ratio > 1) or position - end > plot.min_samples:
            break
    return end


@jit_inline
def _filter_areas(plot: _Plot, areas: RecordArray, area_count: int, max_between: float) -> int:
    """Keep the areas that start above `max_between` by the factor ξ, and return their count."""
    retained_count = 0
    for area in areas[: area_count if max_between < np.inf else 0]:
        if max_between <= plot.reachabilities[area.start] * plot.xi_complement:
            retained = areas[retained_count]
            retained.start, retained.end = area.start, area.end
            retained.max_between = max(area.max_between, max_between)
            retained_count += 1
    return retained_count


@jit_inline
def _find_cluster_range(plot: _Plot, down: Record, up_start: int, up_end: int) -> tuple[int, int]:
    """Return the inclusive range between a steep down and a steep up area; empty if invalid."""
    values, first, last = plot.reachabilities, down.start, up_end
    start_value, end_value = values[first], values[last + 1]
    if end_value * plot.xi_complement < down.max_between:
        return 0, -1
    if start_value * plot.xi_complement >= end_value:
        while values[first + 1] > end_value and first < down.end:
            first += 1
    elif end_value * plot.xi_complement >= start_value:
        while values[last - 1] > start_value and last > up_start:
            last -= 1
    while (
        plot.corrects_predecessors
        and last >= up_start
        and values[first] <= values[last]
        and plot.predecessors[last] < first
    ):
        last -= 1
    return (first, last) if last >= up_start else (0, -1)
