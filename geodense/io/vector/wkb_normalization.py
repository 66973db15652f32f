"""Conversion of geometry columns to what every output format accepts: ISO WKB without M."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
lazy import shapely

from geodense.errors import emit_warning
from geodense.io import geometry_encoding
from geodense.io.layer import TableLayer
from geodense.io.names import make_unique_name
from geodense.typing import GeometryArray

#: Little-endian ISO type codes, from Point to GeometryCollection Z, are at most this.
_MAX_TYPE_CODE = 1007


def normalize_wkb(layer: TableLayer) -> TableLayer:
    """Re-encode EWKB, which GDAL would drop, and move M values to an attribute column."""
    table = layer.table
    for name in layer.geometries:
        if all(map(_is_normalized, table[name].chunks)):
            continue
        geometries = geometry_encoding.wkb_to_geometries(table[name])
        wkb = shapely.to_wkb(geometries, flavor="iso", output_dimension=2, byte_order=1)
        has_z = shapely.has_z(geometries)
        wkb[has_z] = shapely.to_wkb(
            geometries[has_z], flavor="iso", output_dimension=3, byte_order=1
        )
        index = table.column_names.index(name)
        table = table.set_column(index, name, pa.chunked_array([wkb], pa.binary()))
        if shapely.has_m(geometries).any():
            measure_name = make_unique_name("m", table.column_names)
            table = table.append_column(measure_name, _extract_measures(geometries))
            emit_warning(t"The M values of {name!r} are written as the column {measure_name!r}.")
    return replace(layer, table=table)


def _is_normalized(chunk: pa.Array) -> bool:
    """Return whether every value's header is that of little-endian ISO WKB without M."""
    _, offset_buffer, data_buffer = chunk.buffers()
    if chunk.null_count == len(chunk):
        return True
    offset_dtype = "i8" if pa.types.is_large_binary(chunk.type) else "i4"
    offsets = np.frombuffer(offset_buffer, offset_dtype, chunk.offset + len(chunk))[chunk.offset :]
    if chunk.null_count:
        offsets = offsets[chunk.is_valid().to_numpy(zero_copy_only=False)]
    if offsets[-1] + 5 > data_buffer.size:
        return False
    # Item i is the byte order mark at offset i, and the 32-bit integer after it.
    byte_orders = np.frombuffer(data_buffer, np.uint8)
    type_codes = np.ndarray(data_buffer.size - 4, "<u4", data_buffer, 1, (1,))
    return bool((byte_orders[offsets] == 1).all() and type_codes[offsets].max() <= _MAX_TYPE_CODE)


def _extract_measures(geometries: GeometryArray) -> pa.Array:
    """Return the M value of each point or, for other types, a list with one for each vertex."""
    if (shapely.get_type_id(geometries) <= shapely.GeometryType.POINT).all():
        return pa.array(shapely.get_m(geometries), from_pandas=True)
    measures = shapely.get_coordinates(geometries, include_m=True)[:, -1]
    offsets = np.append(0, np.cumsum(shapely.get_num_coordinates(geometries)))
    return pa.LargeListArray.from_arrays(offsets, pa.array(measures, from_pandas=True))
