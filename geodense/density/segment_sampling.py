"""Points along segments: quadrature nodes for their density, and samples for their bandwidth."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from geodense._numba.kdtree.kernel_functions import Kernel
from geodense._numba.parallel import parallel_for
from geodense._numba.segments.quadrature import (
    MAX_ORDER,
    count_nodes,
    fill_nodes,
    interpolate_segments,
)
from geodense.density.bandwidth import SAMPLE_SIZE
from geodense.errors import InputError, Parameter
from geodense.geometry.metrics import Sphere
from geodense.inputs.point_set import PointSet
from geodense.inputs.segments import Segments
from geodense.raster.extent import compute_extent_points
from geodense.typing import FloatArray, IntArray
lazy from geodense.density.window import Window

#: More nodes than this would take many minutes.
MAX_NODE_COUNT = 2**33

_ORDERS = np.arange(1, MAX_ORDER + 1)
#: By order, the longest segment in units of σ whose density is within 5e-4 of its maximum. The
#: compact kernels converge slowly, because their derivatives jump at the edge of the support.
_MAX_LENGTHS = {
    Kernel.GAUSSIAN: np.array([0.1, 0.9, 1.9, 2.9, 3.9, 4.9, 5.8, 6.7]),
    Kernel.QUARTIC: 0.1 * _ORDERS**1.5,
    Kernel.EPANECHNIKOV: 0.005 * _ORDERS**2.0,
}
#: The error of a node's position, in units of σ.
_POSITION_TOLERANCE = 3e-4
_BATCH_SIZE = 2**19
#: Sample sizes for bandwidth selection. They do not depend on the number of vertices.
_LINE_SAMPLE_SIZE, _SAMPLES_PER_HOUR, _MIN_SAMPLE_SIZE = 4096, 4, 256
#: Segments are tested against a window at this spacing, and each crossing is then bisected.
_PROBES_PER_SIGMA, _BISECTION_COUNT = 8, 12


def iterate_nodes(
    segments: Segments, sigma: float, kernel: Kernel, min_batch_size: int = 0
) -> Iterator[PointSet]:
    """Yield batches of weighted points whose kernel density is that of `segments`."""
    arrays = segments.to_arrays(_POSITION_TOLERANCE * sigma)
    max_lengths = _MAX_LENGTHS[kernel] * (sigma / segments.metric.scale)
    offsets = np.zeros(len(segments) + 1, np.int64)
    parallel_for(
        count_nodes, len(segments), arrays, max_lengths, offsets[1:], min_chunk_size=20_000
    )
    node_count = _accumulate_counts(offsets, segments, sigma)

    def fill_chunk(first: int, xy: FloatArray, weights: FloatArray, start: int, stop: int) -> None:
        segment = int(offsets.searchsorted(first + start, "right")) - 1
        outputs = xy[start:stop], weights[start:stop]
        fill_nodes(arrays, segments.amounts, offsets, segment, first + start, *outputs)

    batch_size = max(_BATCH_SIZE, min_batch_size)
    for first in range(0, node_count, batch_size):
        size = min(batch_size, node_count - first)
        xy, weights = np.empty((size, 2)), np.empty(size)
        parallel_for(fill_chunk, size, first, xy, weights, min_chunk_size=30_000)
        yield PointSet.from_coordinates(xy, segments.metric, weights=weights)


def draw_systematic_sample(
    segments: Segments, window: Window | None, hours: float | None
) -> PointSet:
    """Return the points in `window` among those that divide the total weight into equal parts.

    `hours` is the total duration of tracks, or None for lines.
    """
    xy = np.empty((0, 2))
    if segments.total_weight:
        xy = locate_weights(segments, get_sample_quantiles(hours) * segments.total_weight)
    return PointSet.from_coordinates(
        xy if window is None else xy[window.contains_points(xy)], segments.metric
    )


def get_sample_quantiles(hours: float | None) -> FloatArray:
    """Return the fractions of the total weight at which `draw_systematic_sample` samples."""
    size = _LINE_SAMPLE_SIZE
    if hours is not None:
        size = min(max(round(hours * _SAMPLES_PER_HOUR), _MIN_SAMPLE_SIZE), SAMPLE_SIZE)
    return (np.arange(size) + 0.5) / size


def locate_weights(segments: Segments, targets: FloatArray) -> FloatArray:
    """Return the positions at which the cumulative weight reaches the positive `targets`."""
    cumulative = np.cumsum(segments.amounts)
    targets = np.minimum(targets, cumulative[-1])  # another order of summation may exceed it
    indices = cumulative.searchsorted(targets)
    fractions = 1 - (cumulative[indices] - targets) / segments.amounts[indices]
    return _interpolate_positions(segments, indices, fractions)


def get_endpoints(segments: Segments) -> PointSet:
    """Return the vertices that are on a segment, each with half the weight of its segments."""
    weights = np.bincount(segments.starts, segments.amounts / 2, len(segments.xy))
    weights[1:] += weights[:-1].copy()
    vertices = PointSet.from_coordinates(segments.xy, segments.metric, weights=weights)
    return vertices.select_points(weights > 0)


def compute_segment_extent_points(segments: Segments, sigma: float) -> PointSet:
    """Return a few points with the extent of `segments`, whose arcs may bulge toward a pole."""
    metric, is_used = segments.metric, np.zeros(len(segments.xy), bool)
    is_used[segments.starts] = True
    is_used[1:] |= is_used[:-1].copy()
    xy = segments.xy if is_used.all() else segments.xy.compress(is_used, axis=0)
    parts = [compute_extent_points(PointSet.from_coordinates(xy, metric))]
    if isinstance(metric, Sphere):
        # An arc that spans Δ radians of longitude bulges by about Δ²/16 at most: here, by σ/16.
        is_long = np.abs(np.diff(segments.xy[:, 0])) > math.degrees(math.sqrt(sigma / metric.scale))
        if is_long.any():
            long_segments = segments.select_subset(is_long[segments.starts])
            parts += map(
                compute_extent_points, iterate_nodes(long_segments, sigma, Kernel.GAUSSIAN)
            )
    return PointSet.from_coordinates(np.concatenate(parts), metric)


def clip_segments(segments: Segments, window: Window, sigma: float) -> Segments:
    """Return the parts of `segments` that are inside `window`, with their share of the weight."""
    probe_counts = np.minimum(segments.compute_lengths() * (_PROBES_PER_SIGMA / sigma), 1e11) + 2
    offsets = np.append(0, probe_counts.astype(np.int64))
    probe_count = _accumulate_counts(offsets, segments, sigma)
    batches = [
        _find_inside_ranges(
            segments, window, sigma, offsets, first, min(first + _BATCH_SIZE, probe_count)
        )
        for first in range(0, probe_count, _BATCH_SIZE)
    ]
    indices, entries, exits = map(np.concatenate, zip(*batches, strict=True))
    clipped, is_cut = segments.select_subset(indices), (entries > 0) | (exits < 1)
    fractions = np.column_stack([entries[is_cut], exits[is_cut]]).ravel()
    cut_xy = _interpolate_positions(segments, np.repeat(indices[is_cut], 2), fractions)
    clipped.starts[is_cut] = len(segments.xy) + np.arange(0, len(cut_xy), 2)
    xy = np.concatenate([segments.xy, cut_xy])
    return replace(clipped, xy=xy, amounts=clipped.amounts * (exits - entries))


def _find_inside_ranges(
    segments: Segments, window: Window, sigma: float, offsets: IntArray, first: int, stop: int
) -> tuple[IntArray, FloatArray, FloatArray]:
    """Return the segment and fraction of each entry to `window`, and the fraction of each exit.

    The probes of segment i start at `offsets[i]` and include both its ends. An entry among the
    probes `first` to `stop` may have its exit in a later batch.
    """
    tolerance = _POSITION_TOLERANCE * sigma
    probes = np.arange(first, min(stop + 1, offsets[-1]))
    indices = offsets.searchsorted(probes, "right") - 1
    fractions = (probes - offsets[indices]) / (offsets[indices + 1] - offsets[indices] - 1)
    is_inside = window.contains_points(
        _interpolate_positions(segments, indices, fractions, tolerance)
    )
    crossings = np.flatnonzero((is_inside[1:] != is_inside[:-1]) & (fractions[:-1] < 1))
    low, high = fractions[crossings], fractions[crossings + 1]
    for _ in range(_BISECTION_COUNT if len(crossings) else 0):
        middle = (low + high) / 2
        xy = _interpolate_positions(segments, indices[crossings], middle, tolerance)
        is_before = window.contains_points(xy) == is_inside[crossings]
        low, high = np.where(is_before, middle, low), np.where(is_before, high, middle)
    # Each event belongs to a probe: an end of a segment is at it, and a crossing follows it.
    entries = np.where(is_inside & (fractions == 0), 0.0, np.nan)[: stop - first]
    exits = np.where(is_inside & (fractions == 1), 1.0, np.nan)[: stop - first]
    is_exit, middle = is_inside[crossings], (low + high) / 2
    exits[crossings[is_exit]], entries[crossings[~is_exit]] = middle[is_exit], middle[~is_exit]
    entry_probes = np.flatnonzero(~np.isnan(entries))
    return indices[entry_probes], entries[entry_probes], exits[~np.isnan(exits)]


def _interpolate_positions(
    segments: Segments, indices: IntArray, fractions: FloatArray, tolerance: float = 0.0
) -> FloatArray:
    arrays = segments.to_arrays(tolerance)._replace(starts=segments.starts[indices])
    xy = np.empty((len(indices), 2))
    parallel_for(interpolate_segments, len(xy), arrays, fractions, xy, min_chunk_size=20_000)
    return xy


def _accumulate_counts(counts: IntArray, segments: Segments, sigma: float) -> int:
    """Convert node `counts` to their cumulative sum in place, and return the total."""
    if counts.max() > MAX_NODE_COUNT or np.cumsum(counts, out=counts)[-1] > MAX_NODE_COUNT:
        metric = segments.metric
        raise InputError(
            t"The segments are {metric.attach_unit(segments.compute_lengths().sum())} long, which "
            t"at a {Parameter('bandwidth')} of {metric.attach_unit(sigma)} exceeds the limit of "
            t"{MAX_NODE_COUNT:,} quadrature nodes. Give a larger one, or fewer rows."
        )
    return int(counts[-1])
