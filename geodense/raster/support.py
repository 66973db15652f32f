"""`Raster.support`: how well the sample supports each value of a ratio, from 0 to 1."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

lazy from geodense.raster.raster import Raster

#: Peaks and contours ignore the pixels with less support.
MIN_SUPPORT = 0.5
#: The name of the GeoTIFF band that stores it, as an opacity from 0 to `MAX_OPACITY`.
SUPPORT_BAND_NAME = "opacity"
MAX_OPACITY = 255
#: The GeoTIFF tag with the number of that band.
SUPPORT_TAG = "support_band"


def mask_unsupported(raster: Raster) -> Raster:
    """Return `raster` with NaN where its support is under `MIN_SUPPORT`."""
    if raster.support is None:
        return raster
    return replace(raster, values=np.where(raster.support >= MIN_SUPPORT, raster.values, np.nan))


def combine_supports(left: Raster, right: Raster) -> NDArray[Any] | None:
    """Return the support of a value that is computed from both rasters."""
    supports = [raster.support for raster in (left, right) if raster.support is not None]
    return np.min(supports, axis=0) if supports else None
