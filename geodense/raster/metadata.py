"""Conversion between the fields of a `Raster` and GeoTIFF tags."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from geodense.geometry.crs import select_metric
from geodense.raster.grid import RasterGrid
from geodense.raster.support import SUPPORT_TAG
from geodense.raster.value_kind import (
    COUNT_TAG,
    VALUE_KIND_TAG,
    decode_value_kind,
    encode_value_kind,
)
lazy from geodense.raster.raster import Raster

_NUMERIC_FIELDS = ("bandwidth", "total_mass")
#: The tags that are not copied to `Raster.tags`.
_RESERVED_TAGS = (
    "metric",
    *_NUMERIC_FIELDS,
    COUNT_TAG,
    VALUE_KIND_TAG,
    SUPPORT_TAG,
    "AREA_OR_POINT",
)


def encode_tags(raster: Raster) -> dict[str, object]:
    """Return the tags that record every field of `raster` except its values, grid and unit."""
    fields = {name: getattr(raster, name) for name in _NUMERIC_FIELDS}
    numbers = {name: float(value) for name, value in fields.items() if value is not None}
    kind_tags = encode_value_kind(raster.value_kind)
    return {**raster.tags, "metric": raster.metric.name, **numbers, **kind_tags}


def decode_tags(tags: Mapping[str, str], grid: RasterGrid, unit: str) -> dict[str, Any]:
    """Return every argument of `Raster` except `values`."""
    metric_name = tags.get("metric", "auto") if grid.crs and grid.crs.is_projected else "auto"
    metric = select_metric(metric_name, grid.crs, np.reshape(grid.bounds, (2, 2)), grid.bounds)
    bandwidth, total_mass = (_parse_positive_number(tags.get(name, "")) for name in _NUMERIC_FIELDS)
    return {
        "grid": grid,
        "metric": metric,
        "unit": unit,
        "bandwidth": bandwidth and metric.attach_unit(bandwidth),
        "tags": {name: value for name, value in tags.items() if name not in _RESERVED_TAGS},
        "value_kind": decode_value_kind(unit, tags),
        "total_mass": total_mass,
    }


def _parse_positive_number(text: str) -> float | None:
    try:
        return float(text) if 0 < float(text) < math.inf else None
    except ValueError:  # It is missing, or is another program's tag of the same name.
        return None
