"""GPS tracks, storm tracks and lines, as vertices sorted by track and time."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from geodense._numba.mobility.ordering import (
    find_track_offsets,
    gather_coordinates,
    scatter_values,
    sort_fixes,
)
from geodense._numba.mobility.tracks import MIN_CHUNK_SIZE, TrackArrays
from geodense._numba.parallel import (
    get_thread_count,
    parallel_for,
    parallel_map,
    parallel_take,
    threads,
)
from geodense.geometry.metrics import Metric, Sphere
from geodense.inputs.point_set import PointSet
from geodense.typing import BoolArray, FloatArray, IntArray

MICROSECONDS_PER_SECOND = 1e6
MICROSECONDS_PER_HOUR = 3.6e9
#: The approximate number of vertices in a block of tracks.
_BLOCK_SIZE = 25_000
_IDENTITY_ORDER: IntArray = np.empty(0, np.int32)


@dataclass(frozen=True, eq=False)
class Trajectories:
    """Vertices grouped by track, in time order. Segment i joins vertex i to vertex i + 1.

    `xy` and `coordinates` are sorted copies, made on first use. `map_blocks` needs neither.
    """

    #: The unsorted vertices, without their groups and times.
    points: PointSet
    #: The index in `points` of each vertex; None if the points were already in order.
    order: IntArray | None
    #: Microseconds since 1970.
    times: FloatArray
    #: Track k consists of the vertices from `offsets[k]` up to `offsets[k + 1]`; none is empty.
    offsets: IntArray
    #: The user's identifier of each track; 0 if all vertices are one track.
    names: pd.Index

    @staticmethod
    def from_points(points: PointSet) -> Trajectories:
        """Sort timed `points` into one track per group, or one track if they have no groups."""
        assert points.times is not None
        order, times, groups = None, points.times, points.groups
        group_count = 0 if points.group_names is None else len(points.group_names)
        if (offsets := find_track_offsets(times, groups, group_count)) is None:
            order, times, offsets = sort_fixes(times, groups)
        first_points = offsets[:-1] if order is None else order[offsets[:-1]]
        names = pd.Index(np.zeros_like(offsets[:-1]) if groups is None else groups[first_points])
        if points.group_names is not None:
            names = points.group_names.take(names.to_numpy())
        points = replace(points, groups=None, group_names=None, times=None)
        return Trajectories(points, order, times, offsets, names)

    def __len__(self) -> int:
        return len(self.times)

    @property
    def metric(self) -> Metric:
        return self.points.metric

    @property
    def axis_count(self) -> int:
        """The number of Cartesian axes."""
        return 3 if isinstance(self.metric, Sphere) else 2

    @property
    def track_count(self) -> int:
        return len(self.offsets) - 1

    @cached_property
    def track_indices(self) -> IntArray:
        """The track of each vertex, ascending from 0."""
        return np.repeat(np.arange(self.track_count), np.diff(self.offsets))

    @cached_property
    def segment_mask(self) -> BoolArray:
        """Whether a valid segment starts at each vertex: the next vertex is of the same track."""
        mask = np.ones(len(self), bool)
        mask[self.offsets[1:] - 1] = False
        return mask

    @cached_property
    def row_indices(self) -> IntArray:
        """The input row of each vertex, as int32."""
        if self.points.rows is not None:
            return self.from_point_values(self.points.rows).astype(np.int32)
        return np.arange(len(self), dtype=np.int32) if self.order is None else self.order

    @cached_property
    def xy(self) -> FloatArray:
        """Working coordinates (n, 2)."""
        return self.from_point_values(self.points.xy)

    @cached_property
    def coordinates(self) -> FloatArray:
        """Cartesian coordinates, one axis per row."""
        return self._compute_coordinates(0, len(self))

    def find_tracks(self, vertex_indices: IntArray) -> IntArray:
        """Return the track of each of `vertex_indices`."""
        return self.offsets.searchsorted(vertex_indices, "right") - 1

    def get_point_indices(self, vertex_indices: IntArray) -> IntArray:
        """Return the index in `points` of each of `vertex_indices`."""
        return vertex_indices if self.order is None else self.order[vertex_indices]

    def from_point_values(self, values: NDArray[Any]) -> NDArray[Any]:
        """Gather one value per vertex from one value per point."""
        return values if self.order is None else parallel_take(values, self.order)

    def from_rows(self, values: NDArray[Any], vertices: slice = slice(None)) -> NDArray[Any]:
        """Gather one value for each of `vertices` from one value per input row."""
        if self.order is None and self.points.rows is None:
            return values[vertices]
        return values.take(self.row_indices[vertices])

    def to_rows(self, values: NDArray[Any], fill_value: Any) -> NDArray[Any]:
        """Scatter one value per vertex to one per input row, with `fill_value` in the others."""
        if self.order is None:
            return self.points.to_rows(values, fill_value)
        point_values = np.empty_like(values)
        arguments = values, self.order, point_values
        parallel_for(scatter_values, len(self), *arguments, min_chunk_size=4 * MIN_CHUNK_SIZE)
        return self.points.to_rows(point_values, fill_value)

    def map_blocks[Result](self, function: Callable[[TrackArrays, int], Result]) -> list[Result]:
        """Return `function(arrays, start)` for blocks of whole tracks, computed on all threads.

        `start` is the index of the block's first vertex. Most blocks fit in the processor's cache.
        One with a very long track runs alone, and `function` should then use the threads itself.
        """
        offsets, thread_count = self.offsets, get_thread_count()
        splits = offsets.searchsorted(np.arange(0, len(self), _BLOCK_SIZE))
        blocks = list(pairwise(dict.fromkeys([*splits.tolist(), self.track_count])))
        max_size = max(len(self) // thread_count, 2 * _BLOCK_SIZE)

        def run_block(block: tuple[int, int]) -> Result:
            block_offsets = offsets[block[0] : block[1] + 1]
            start, stop = int(block_offsets[0]), int(block_offsets[-1])
            with threads(thread_count if stop - start > max_size else 1):
                coordinates = self._compute_coordinates(start, stop)
                arrays = TrackArrays(coordinates, self.times[start:stop], block_offsets - start)
                return function(arrays, start)

        short_blocks = [
            block for block in blocks if offsets[block[1]] - offsets[block[0]] <= max_size
        ]
        results = dict(zip(short_blocks, parallel_map(run_block, short_blocks), strict=True))
        return [results[block] if block in results else run_block(block) for block in blocks]

    def map_chunks[Result](
        self, function: Callable[[TrackArrays, int, int, int], Result]
    ) -> list[Result]:
        """Return `function(arrays, block_start, start, stop)` for chunks of each block."""

        def run_block(arrays: TrackArrays, block_start: int) -> list[Result]:
            size = len(arrays.times)
            return parallel_for(function, size, arrays, block_start, min_chunk_size=MIN_CHUNK_SIZE)

        return [result for results in self.map_blocks(run_block) for result in results]

    def _compute_coordinates(self, start: int, stop: int) -> FloatArray:
        coordinates = np.empty((self.axis_count, stop - start))
        if self.order is None:
            arguments = self.points.xy[start:stop], _IDENTITY_ORDER, coordinates
        else:
            arguments = self.points.xy, self.order[start:stop], coordinates
        parallel_for(gather_coordinates, stop - start, *arguments, min_chunk_size=MIN_CHUNK_SIZE)
        return coordinates
