"""Conversions between coordinate arrays, Shapely geometries and Arrow columns of WKB."""

import gc
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyproj import CRS
lazy import pyarrow.compute as pc
lazy import shapely

from geodense._numba.parallel import parallel_for, parallel_map
from geodense.errors import InputError, Row
from geodense.geometry.crs import parse_crs
from geodense.io.names import format_names
from geodense.typing import FloatArray, GeometryArray, IntArray

_WKB_POINT_DTYPE = np.dtype([("byte_order", "u1"), ("type_code", "<u4"), ("xy", "<c16")])
#: The byte order, then a type code whose highest byte has the flag for Z, M or an SRID.
_EWKB_HEADER = r"(?s)^(\x01...|\x00)[\x20-\xff]"
#: Little-endian ISO WKB point types, by size in bytes, byte order and type code.
_WKB_POINT_TYPES = {(21, 1, 1): "Point", (29, 1, 1001): "Point Z"}


class NonPointGeometryError(InputError):
    """Coordinates were requested from a layer that has a line, a polygon or a multipoint."""


class _PointView(NamedTuple):
    """A zero-copy view of WKB points that all have the same type and byte order."""

    geometry_type: str
    xy: NDArray[np.complex128]


def geometries_to_coordinates(geometries: GeometryArray) -> FloatArray:
    """Return the (n, 2) coordinates, NaN for a null or empty geometry.

    Raise `InputError` for a geometry that is not a single point.
    """
    xy = np.empty((len(geometries), 2))

    def convert_range(start: int, stop: int) -> None:
        chunk = geometries[start:stop]
        non_point_indices = np.flatnonzero(shapely.get_type_id(chunk) > 0)
        if len(non_point_indices):
            _validate_single_points(chunk[non_point_indices], non_point_indices + start)
        _view_as_complex(xy)[start:stop] = shapely.bounds(chunk).view(np.complex128)[:, 0]

    parallel_for(convert_range, len(geometries), min_chunk_size=10_000)
    return xy


def wkb_to_coordinates(column: pa.ChunkedArray) -> FloatArray:
    """Like `geometries_to_coordinates`, but create no objects if the points have one layout."""
    views = _view_point_chunks(column)
    if not views:
        return geometries_to_coordinates(wkb_to_geometries(column))
    offsets = np.cumsum([0, *(len(view.xy) for view in views)])
    complex_xy = np.empty(offsets[-1], np.complex128)

    def copy_view(index: int) -> None:
        complex_xy[offsets[index] : offsets[index + 1]] = views[index].xy

    parallel_map(copy_view, range(len(views)))
    if column.null_count:
        valid_xy, complex_xy = complex_xy, np.full(len(column), complex(np.nan, np.nan))
        complex_xy[column.is_valid().to_numpy()] = valid_xy
    return complex_xy.view(np.float64).reshape(-1, 2)


@contextmanager
def _pause_garbage_collection() -> Iterator[None]:
    """Disable the cycle collector, whose repeated scans triple the time to create geometries."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@_pause_garbage_collection()
def coordinates_to_geometries(xy: FloatArray) -> GeometryArray:
    """Return Shapely points, None where a coordinate is not finite."""
    geometries = shapely.points(xy)
    geometries[~np.isfinite(_view_as_complex(xy))] = None
    return geometries


@_pause_garbage_collection()
def wkb_to_geometries(column: pa.ChunkedArray) -> GeometryArray:
    try:
        return shapely.from_wkb(column.to_numpy(), on_invalid="raise")
    except (shapely.errors.GEOSException, NotImplementedError) as error:
        raise InputError(t"A geometry cannot be read ({error}); repair or drop it.") from error


def ewkb_to_wkb(column: pa.ChunkedArray, name: str) -> tuple[pa.ChunkedArray, CRS | None]:
    """Convert PostGIS's extended WKB, which GDAL discards, to ISO WKB and the CRS of its SRID."""
    if (
        _view_point_chunks(column) is not None
        or not pc.any(pc.match_substring_regex(column, _EWKB_HEADER)).as_py()
    ):
        return column, None
    geometries = wkb_to_geometries(column)
    return geometries_to_wkb(geometries), resolve_srids(
        np.unique(shapely.get_srid(geometries)), name
    )


def resolve_srids(srids: Iterable[int | str], name: str) -> CRS | None:
    """Return the CRS of the one positive SRID in the column `name`, or None if there is none."""
    codes = sorted({int(srid) for srid in srids if int(srid) > 0})
    if len(codes) > 1:
        raise InputError(
            t"The column {name!r} mixes the SRIDs {format_names(codes)}; use only one."
        )
    return parse_crs(f"EPSG:{codes[0]}") if codes else None


def coordinates_to_wkb(xy: FloatArray) -> pa.ChunkedArray:
    """Return WKB points, null where a coordinate is not finite."""
    complex_xy = _view_as_complex(xy)

    def encode_range(start: int, stop: int) -> pa.Array:
        records = np.empty(stop - start, _WKB_POINT_DTYPE)
        records["byte_order"], records["type_code"], records["xy"] = 1, 1, complex_xy[start:stop]
        validity = np.packbits(np.isfinite(complex_xy[start:stop]), bitorder="little")
        offsets = np.arange(len(records) + 1, dtype=np.int32) * _WKB_POINT_DTYPE.itemsize
        buffers = [pa.py_buffer(array) for array in (validity, offsets, records.view(np.uint8))]
        return pa.Array.from_buffers(pa.binary(), len(records), buffers)

    return pa.chunked_array(parallel_for(encode_range, len(xy), min_chunk_size=100_000))


def geometries_to_wkb(geometries: GeometryArray) -> pa.ChunkedArray:
    are_2d_points = (shapely.get_type_id(geometries) <= 0).all() and not (
        shapely.has_z(geometries).any() or shapely.has_m(geometries).any()
    )
    if are_2d_points:
        wkb = coordinates_to_wkb(geometries_to_coordinates(geometries))
        if wkb.null_count == shapely.is_missing(geometries).sum():  # no empty point became null
            return wkb
    return pa.chunked_array([shapely.to_wkb(geometries, flavor="iso")], pa.binary())


def get_geometry_types(column: pa.ChunkedArray) -> list[str]:
    """Return the sorted GeoParquet and GDAL type names in a WKB column, such as 'Point Z'."""
    views = _view_point_chunks(column)
    if views is not None:
        return sorted({view.geometry_type for view in views})
    geometries = wkb_to_geometries(column.drop_null())
    type_keys = 2 * shapely.get_type_id(geometries) + shapely.has_z(geometries)
    _, first_indices = np.unique(type_keys, return_index=True)
    return sorted(
        geometry.geom_type + " Z" * geometry.has_z for geometry in geometries[first_indices]
    )


def _view_as_complex(xy: FloatArray) -> NDArray[np.complex128]:
    """View each row as one complex number, which NumPy copies several times faster than a row."""
    return np.ascontiguousarray(xy).view(np.complex128)[:, 0]


def _view_point_chunks(column: pa.ChunkedArray) -> list[_PointView] | None:
    """View the non-null values of each chunk, or return None if any chunk cannot be viewed."""
    chunks = [
        chunk.drop_null() if chunk.null_count else chunk
        for chunk in column.chunks
        if chunk.null_count < len(chunk)
    ]
    views = parallel_map(_view_points, chunks)
    return [view for view in views if view] if all(views) else None


def _view_points(chunk: pa.Array) -> _PointView | None:
    """View `chunk`, or return None unless its values are little-endian points of one type."""
    _, offset_buffer, data_buffer = chunk.buffers()
    offset_dtype = np.dtype(np.int64 if pa.types.is_large_binary(chunk.type) else np.int32)
    offsets = np.frombuffer(
        offset_buffer, offset_dtype, len(chunk) + 1, chunk.offset * offset_dtype.itemsize
    )
    stride = int(offsets[1] - offsets[0])
    if stride < _WKB_POINT_DTYPE.itemsize or (np.diff(offsets) != stride).any():
        return None
    records = np.ndarray(len(chunk), _WKB_POINT_DTYPE, data_buffer, int(offsets[0]), (stride,))
    byte_orders, type_codes = records["byte_order"], records["type_code"]
    geometry_type = _WKB_POINT_TYPES.get((stride, int(byte_orders[0]), int(type_codes[0])))
    if geometry_type and (type_codes == type_codes[0]).all() and byte_orders.all():
        return _PointView(geometry_type, records["xy"])
    return None


def _validate_single_points(geometries: GeometryArray, row_indices: IntArray) -> None:
    has_several_vertices = shapely.get_num_coordinates(geometries) > 1
    if has_several_vertices.any():
        index = has_several_vertices.argmax()
        raise NonPointGeometryError(
            t"{Row(int(row_indices[index]))}: the geometry is a {geometries[index].geom_type}, but "
            t"only single points can be used. Take centroids of polygons, or split lines and "
            t"multipoints into points."
        )
