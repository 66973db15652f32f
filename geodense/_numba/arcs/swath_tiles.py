"""A fixed tiling of the sphere into near-squares, and the local frame of each tile.

In its local frame, the center of a tile is at longitude 0 on the equator.
"""

import math
from typing import NamedTuple

import numpy as np

from geodense._numba.arcs.vectors import Vector, dot_product
from geodense._numba.jit import jit_inline
from geodense._numba.sorting import argsort_by_keys
from geodense.typing import FloatArray, IntArray

#: The unit vectors up, east and north.
type LocalBasis = tuple[Vector, Vector, Vector]


class Tiles(NamedTuple):
    """The non-empty tiles. Tile k contains the locations `order[offsets[k] : offsets[k + 1]]`."""

    #: (n, 2): longitude and latitude in radians.
    centers: FloatArray
    offsets: IntArray
    order: IntArray


def group_into_tiles(lon_lat: FloatArray, tile_size: float) -> Tiles:
    """Group the non-empty `lon_lat`, in degrees, into tiles at most `tile_size` radians wide."""
    row_count = math.ceil(math.pi / tile_size)
    rows = np.minimum(((lon_lat[:, 1] + 90) * (row_count / 180)).astype(np.int64), row_count - 1)
    if row_count < len(rows):
        column_counts = _count_columns(np.arange(row_count), row_count, tile_size).take(rows)
    else:
        column_counts = _count_columns(rows, row_count, tile_size)
    revolutions = lon_lat[:, 0] / 360
    columns = np.minimum(
        (revolutions - np.floor(revolutions)) * column_counts, column_counts - 1
    ).astype(np.int64)
    order = argsort_by_keys(rows, columns)
    starts = np.flatnonzero(np.diff(rows[order], prepend=-1) | np.diff(columns[order], prepend=-1))
    first_members = order[starts]
    center_lons = (columns[first_members] + 0.5) * (2 * math.pi) / column_counts[first_members]
    centers = np.column_stack([center_lons, _get_center_latitudes(rows[first_members], row_count)])
    return Tiles(centers, np.append(starts, len(order)), order)


def _get_center_latitudes(rows: IntArray, row_count: int) -> FloatArray:
    return (rows + 0.5) * (math.pi / row_count) - math.pi / 2


def _count_columns(rows: IntArray, row_count: int, tile_size: float) -> FloatArray:
    min_latitudes = np.abs(_get_center_latitudes(rows, row_count)) - math.pi / 2 / row_count
    return np.ceil(np.cos(np.maximum(min_latitudes, 0)) * (2 * math.pi / tile_size))


@jit_inline
def compute_local_basis(lon: float, lat: float) -> LocalBasis:
    sin_lon, cos_lon, sin_lat, cos_lat = math.sin(lon), math.cos(lon), math.sin(lat), math.cos(lat)
    return (
        (cos_lat * cos_lon, cos_lat * sin_lon, sin_lat),
        (-sin_lon, cos_lon, 0.0),
        (-sin_lat * cos_lon, -sin_lat * sin_lon, cos_lat),
    )


@jit_inline
def rotate_to_local_frame(basis: LocalBasis, vector: Vector) -> Vector:
    return (
        dot_product(basis[0], vector),
        dot_product(basis[1], vector),
        dot_product(basis[2], vector),
    )
