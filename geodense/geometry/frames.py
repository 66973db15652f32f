"""Construction of a GeoDataFrame from arrays."""

from collections.abc import Mapping
from typing import Any

import geopandas
from pyproj import CRS

from geodense.typing import GeometryArray


def create_frame(
    columns: Mapping[str, Any], geometry: GeometryArray, crs: CRS | None
) -> geopandas.GeoDataFrame:
    """Return `columns`, without copying them, followed by the active column `geometry`."""
    # The constructor takes four times as long if it is given a column named "geometry".
    frame = geopandas.GeoDataFrame(
        {**columns, "": geopandas.array.GeometryArray(geometry, crs=crs)}, copy=False
    )
    frame.columns = [*columns, "geometry"]
    frame.set_geometry("geometry", inplace=True)
    return frame
