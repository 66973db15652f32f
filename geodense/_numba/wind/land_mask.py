"""A point-in-polygon test for many points, by ray casting over edges indexed by latitude."""

import math
from typing import NamedTuple

import numpy as np

from geodense._numba.jit import jit_inline, jit_kernel
from geodense._numba.parallel import parallel_for
from geodense.typing import BoolArray, FloatArray, IntArray

_BANDS_PER_DEGREE = 20
_BAND_COUNT = 180 * _BANDS_PER_DEGREE + 1


class EdgeIndex(NamedTuple):
    """The edges near latitude band k are the columns `offsets[k] : offsets[k + 1]`."""

    #: (5, n): the longitude and latitude of the start and of the end, and dx / dy.
    edges: FloatArray
    offsets: IntArray
    #: A point within this many degrees of latitude of an edge counts as inside.
    tolerance: float


def build_edge_index(starts: FloatArray, ends: FloatArray, tolerance: float) -> EdgeIndex:
    """Index the edges of rings whose exteriors run counterclockwise and holes clockwise."""
    dx, dy = (ends - starts).T
    edges = np.array([*starts.T, *ends.T, dx / np.where(dy, dy, 1)])
    latitudes = np.sort(edges[[1, 3]], axis=0) + np.array([[-tolerance], [tolerance]])
    first, last = ((latitudes.clip(-90, 90) + 90) * _BANDS_PER_DEGREE).astype(int)
    counts = last - first + 1
    indices = np.repeat(np.arange(len(counts)), counts)
    bands = np.arange(len(indices)) + (last + 1 - counts.cumsum())[indices]
    order = np.argsort(bands.astype(np.uint16), kind="stable")
    offsets = np.searchsorted(bands[order], np.arange(_BAND_COUNT + 1))
    return EdgeIndex(edges.take(indices[order], axis=1), offsets, tolerance)


def compute_land_mask(index: EdgeIndex, lon_lat: FloatArray) -> BoolArray:
    """Return whether each of `lon_lat` is in or near a polygon. Polygons may overlap."""
    mask, lon_lat = np.empty(len(lon_lat), bool), np.require(lon_lat, float, ["C", "W"])
    parallel_for(_cast_rays, len(mask), index, lon_lat, mask, min_chunk_size=5000)
    return mask


@jit_kernel
def _cast_rays(
    index: EdgeIndex, lon_lat: FloatArray, mask: BoolArray, start: int, stop: int
) -> None:
    edges = index.edges
    for i in range(start, stop):
        x, y = (lon_lat[i, 0] + 180) % 360 - 180, lon_lat[i, 1]
        band, winding_number = min(max(int((y + 90) * _BANDS_PER_DEGREE), 0), _BAND_COUNT - 1), 0
        edge_range = range(np.uint64(index.offsets[band]), np.uint64(index.offsets[band + 1]))
        x_scale, nearby_count = math.cos(math.radians(y)), 0
        west, east = x - index.tolerance / x_scale, x + index.tolerance / x_scale
        for j in edge_range:
            start_x, end_x = edges[0, j], edges[2, j]
            nearby_count += ((start_x < east) | (end_x < east)) & (
                (start_x > west) | (end_x > west)
            )
            direction = np.int64(edges[1, j] <= y) - np.int64(edges[3, j] <= y)
            winding_number += direction * (x < edges[0, j] + (y - edges[1, j]) * edges[4, j])
        mask[i] = winding_number != 0 or (
            nearby_count > 0 and _is_near_edge(index, edge_range, x, y, x_scale)
        )


@jit_inline
def _is_near_edge(index: EdgeIndex, edge_range: range, x: float, y: float, x_scale: float) -> bool:
    edges = index.edges
    for j in edge_range:
        start_x, end_x = (edges[0, j] - x) * x_scale, (edges[2, j] - x) * x_scale
        if max(min(start_x, end_x), -max(start_x, end_x)) < index.tolerance:
            start_y = edges[1, j] - y
            dx, dy = end_x - start_x, edges[3, j] - edges[1, j]
            fraction = min(max(-(start_x * dx + start_y * dy) / (dx * dx + dy * dy + 1e-30), 0), 1)
            if (start_x + fraction * dx) ** 2 + (start_y + fraction * dy) ** 2 < index.tolerance**2:
                return True
    return False
