"""The land polygons that ship with the package: Natural Earth's 1:50 million, public domain."""

import functools
from importlib import resources

import geopandas

from geodense import io
from geodense.typing import PolygonsLike

#: Polygons or their path, True for the packaged land, or False for none.
type LandLike = PolygonsLike | bool


@functools.cache
def read_land() -> geopandas.GeoDataFrame:
    """Return the world's land in longitude and latitude. The layer is shared: never modify it."""
    with resources.as_file(resources.files("geodense") / "data" / "ne_50m_land.zip") as path:
        return io.read(path)[["geometry"]]


def resolve_land(land: LandLike | None) -> PolygonsLike | None:
    """Replace True with the packaged land, and False with None."""
    if isinstance(land, bool):
        return read_land() if land else None
    return land
