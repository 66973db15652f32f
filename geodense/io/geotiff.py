"""Read GeoTIFF, and write Cloud Optimized GeoTIFF."""

import os
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pyproj import CRS
lazy import rasterio

from geodense._numba.parallel import get_thread_count
from geodense.io.atomic_write import write_atomically
from geodense.io.downloads import open_local_copy
from geodense.io.filesystem import validate_suffix, wrap_read_errors
from geodense.io.style_sidecar import write_style_sidecar
from geodense.typing import StrPath

#: GDAL's thread pool does not survive a fork: a child that submits work to it waits forever.
_is_forked_child = threading.Event()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_is_forked_child.set)


class RasterFile(NamedTuple):
    """One band of a GeoTIFF, with its georeferencing and metadata."""

    values: NDArray[Any]
    #: A `rasterio.Affine`. `NamedTuple` evaluates annotations, which would import rasterio.
    transform: Any
    crs: CRS | None
    unit: str
    tags: dict[str, str]


def validate_raster_path(path: StrPath) -> None:
    """Raise `InputError` unless `path` has a GeoTIFF suffix."""
    validate_suffix(path, (".tif", ".tiff"))


def write_raster(
    path: StrPath,
    values: NDArray[Any],
    transform: rasterio.Affine,
    crs: CRS | None,
    *,
    unit: str,
    tags: Mapping[str, object],
    style: str | None = None,
    band_names: Sequence[str] = (),
    band_tags: Sequence[Mapping[str, object]] = (),
) -> None:
    """Write `values` with NaN as the nodata value, and `style` as a QGIS sidecar.

    `values` has the shape (rows, columns) or (bands, rows, columns). `band_names` and `band_tags`
    are empty, or have one item per band.
    """
    validate_raster_path(path)
    bands = values[None] if values.ndim == 2 else values
    # Encode in memory and write with Python, since GDAL does not always report a full disk.
    with (
        write_atomically(path) as temporary_path,
        rasterio.MemoryFile() as memory_file,
    ):
        with memory_file.open(
            driver="COG",
            height=bands.shape[1],
            width=bands.shape[2],
            count=len(bands),
            dtype=values.dtype,
            crs=crs,
            transform=transform,
            nodata=np.nan if values.dtype.kind == "f" else None,
            resampling="average",  # the default, cubic, gives negative densities in overviews
            compress="deflate",
            level=1,
            predictor="yes",
            bigtiff="if_safer",
            num_threads=1 if _is_forked_child.is_set() else get_thread_count(),
        ) as dataset:
            dataset.write(bands)
            dataset.units = (unit,) * len(bands)
            if band_names:
                dataset.descriptions = tuple(band_names)
            dataset.update_tags(**tags)
            for band_number, tags_of_band in enumerate(band_tags, 1):
                dataset.update_tags(band_number, **tags_of_band)
        temporary_path.write_bytes(memory_file.getbuffer())
        write_style_sidecar(temporary_path, path, style)


def read_raster(path: StrPath) -> RasterFile:
    """Read the first band, with its scale and offset applied and NaN for nodata."""
    with _open_geotiff(path) as (dataset, crs):
        return _read_band(dataset, crs, 0)


def read_raster_bands(path: StrPath) -> list[tuple[str, RasterFile]]:
    """Read every band like `read_raster`, with its name or, if it has none, its number."""
    with _open_geotiff(path) as (dataset, crs):
        return [
            (name or str(index + 1), _read_band(dataset, crs, index))
            for index, name in enumerate(dataset.descriptions)
        ]


def _read_band(dataset: rasterio.DatasetReader, crs: CRS | None, index: int) -> RasterFile:
    band = dataset.read(index + 1, masked=True)
    values = np.where(band.mask, np.nan, band.data) if band.mask.any() else band.data
    if (dataset.scales[index], dataset.offsets[index]) != (1, 0):
        values = values * dataset.scales[index] + dataset.offsets[index]
    tags = dataset.tags() | {
        name: value
        for name, value in dataset.tags(index + 1).items()
        if not name.startswith("STATISTICS_")  # GDAL's cached statistics
    }
    return RasterFile(values, dataset.transform, crs, dataset.units[index] or "", tags)


def read_grid(
    path: StrPath,
) -> tuple[tuple[int, int], rasterio.Affine, CRS | None, dict[str, str]]:
    """Read the shape, transform, CRS and tags, but no pixels."""
    with _open_geotiff(path) as (dataset, crs):
        return dataset.shape, dataset.transform, crs, dataset.tags()


@contextmanager
def _open_geotiff(path: StrPath) -> Iterator[tuple[rasterio.DatasetReader, CRS | None]]:
    with (
        open_local_copy(path) as local_path,
        wrap_read_errors(local_path, rasterio.errors.RasterioError),
        rasterio.open(local_path.resolve(), driver="GTiff") as dataset,
    ):
        yield dataset, CRS.from_user_input(dataset.crs) if dataset.crs else None
