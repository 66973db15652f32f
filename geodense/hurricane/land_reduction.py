"""The reduction of winds over land."""

import functools
from dataclasses import dataclass
from numbers import Real
from typing import Self

import geopandas
import numpy as np
import shapely

from geodense._numba.wind.land_mask import EdgeIndex, build_edge_index, compute_land_mask
from geodense._numba.wind.segments import EARTH_RADIUS_KM
from geodense.errors import InputError, Parameter
from geodense.geometry.crs import LON_LAT
from geodense.geometry.paths import extract_edges
from geodense.inputs.land import read_land
from geodense.inputs.polygons import resolve_polygons
from geodense.typing import BoolArray, FloatArray, PolygonsLike

#: The wind over open terrain as a fraction of that over open water (Knaff et al. 2011).
DEFAULT_LAND_FACTOR = 0.8
#: Kilometers. The packaged coastline is generalized, and without this margin many coastal cities
#: would get the wind over water.
COASTLINE_TOLERANCE = 3.0


@dataclass(frozen=True, eq=False)
class LandReduction:
    """The polygons of the land, and the factor that applies to winds inside them."""

    edge_index: EdgeIndex
    factor: float

    @classmethod
    def from_arguments(cls, land: PolygonsLike | None, land_factor: float) -> Self:
        """Validate the user's arguments. The default `land` ships with the package."""
        if not isinstance(land_factor, Real) or not 0 < float(land_factor) <= 1:
            raise InputError(
                t"{Parameter('land_factor', land_factor)} must be above 0 and at most 1, such as "
                t"{DEFAULT_LAND_FACTOR} for open terrain."
            )
        if land is None:
            return cls(_index_packaged_land(), float(land_factor))
        polygons = resolve_polygons(land, "land", LON_LAT, skip_other_types=True)
        return cls(_index_polygons(polygons.geometry), float(land_factor))

    def compute_mask(self, lon_lat: FloatArray) -> BoolArray:
        """Return whether each location is on land."""
        return compute_land_mask(self.edge_index, lon_lat)

    def compute_factors(self, lon_lat: FloatArray) -> FloatArray:
        """Return `factor` for each location on land, and 1 at sea."""
        return np.where(self.compute_mask(lon_lat), self.factor, 1.0)


@functools.cache
def _index_packaged_land() -> EdgeIndex:
    return _index_polygons(read_land().geometry, COASTLINE_TOLERANCE)


def _index_polygons(polygons: geopandas.GeoSeries, tolerance: float = 0.0) -> EdgeIndex:
    parts = shapely.get_parts(polygons.to_crs(LON_LAT).to_numpy())
    # Locations are wrapped to ±180°, so a polygon beyond that needs a copy on the other side.
    west, _, east, _ = shapely.bounds(parts).T
    copies = [
        shapely.transform(parts[is_beyond], functools.partial(np.add, [shift, 0]))
        for is_beyond, shift in ((west < -180.001, 360), (east > 180.001, -360))
    ]
    edges = extract_edges(shapely.orient_polygons(np.concatenate([parts, *copies])))
    starts, ends = (np.ascontiguousarray(xy) for xy in np.hsplit(edges, 2))
    return build_edge_index(starts, ends, float(np.degrees(tolerance / EARTH_RADIUS_KM)))
