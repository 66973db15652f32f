"""The Euclidean and great-circle metrics.

There are three coordinate systems:

- *layer* coordinates, in `crs`;
- *working* coordinates, in `working_crs`: the layer's on a plane, lon/lat degrees on a sphere;
- *Cartesian* coordinates: the working ones on a plane, unit vectors on a sphere.

The *reduced distance* is the squared Euclidean distance between Cartesian coordinates; on a sphere,
the squared chord. It increases with the true distance, so kernels compare it with a threshold.
Outside the kernels, distances are in meters, or in the data's units if it has no CRS.
"""

import functools
import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike
from pyproj import CRS, Transformer
from pyproj.exceptions import ProjError

from geodense._numba.parallel import parallel_copy, parallel_for
from geodense._numba.sphere import lonlat_to_unit_vectors
from geodense.errors import InputError, Parameter
from geodense.typing import FloatArray
from geodense.units import METERS, Distance, parse_quantity

#: The mean radius, in meters.
EARTH_RADIUS = 6_371_008.8
#: In a geographic CRS, a smaller distance without a unit could be degrees, radians or kilometers.
_MIN_UNITLESS_METERS = 10


@dataclass(frozen=True)
class Metric(ABC):
    """A distance function, with the conversions between its coordinate systems."""

    crs: CRS | None
    working_crs: CRS | None
    #: Meters per Cartesian unit: the sphere's radius, or the length of the CRS's unit.
    scale: float

    name: ClassVar[str]

    @abstractmethod
    def to_cartesian(self, xy: FloatArray) -> FloatArray:
        """Convert working coordinates (n, 2) to Cartesian coordinates (2, n) or (3, n)."""

    @abstractmethod
    def from_cartesian(self, coordinates: FloatArray) -> FloatArray:
        """Invert `to_cartesian`. Vectors need not have unit length."""

    @abstractmethod
    def to_reduced_distance(self, distance: ArrayLike) -> FloatArray:
        """Convert a distance to a reduced distance."""

    @abstractmethod
    def from_reduced_distance(self, reduced_distance: ArrayLike) -> FloatArray:
        """Convert a reduced distance to a distance."""

    def compute_paired_distances(self, xy: FloatArray, other_xy: FloatArray) -> FloatArray:
        """Return the distance between corresponding rows of two arrays of working coordinates."""
        return self.from_reduced_distance(
            ((self.to_cartesian(xy) - self.to_cartesian(other_xy)) ** 2).sum(axis=0)
        )

    def to_working(self, xy: FloatArray) -> FloatArray:
        return reproject_coordinates(xy, self.crs, self.working_crs)

    def to_layer(self, xy: FloatArray) -> FloatArray:
        return reproject_coordinates(xy, self.working_crs, self.crs)

    def attach_unit(self, distance: float) -> float:
        """Return `distance` as a `Distance` if there is a CRS, so `parse_distance` accepts it."""
        return float(distance) if self.crs is None else Distance(distance)

    def parse_distance(self, value: object, name: str) -> float:
        """Parse `value`, the argument for parameter `name`. Reject it if its unit is ambiguous."""
        distance, has_unit = parse_quantity(value, name, METERS)
        if self.crs is None:
            if has_unit:
                raise InputError(
                    t"{Parameter(name, value)} has a unit, but the points have no CRS. Give their "
                    t"{Parameter('crs')} (EPSG:4326 for lon, lat), or a number without a unit."
                )
        elif not has_unit:
            axis = self.crs.axis_info[0]
            if self.crs.is_geographic and distance < _MIN_UNITLESS_METERS:
                raise InputError(
                    t"{Parameter(name, distance)} on longitude and latitude could be degrees, "
                    t"radians or kilometres. Write the unit: '{distance:g} m' or '{distance:g} km'."
                )
            if not self.crs.is_geographic and axis.unit_conversion_factor != 1:
                raise InputError(
                    t"{Parameter(name, distance)} is ambiguous, as the CRS's unit is the "
                    t"{axis.unit_name}. Write the unit: '{distance:g} m' or '{distance:g} ft'."
                )
        return self.attach_unit(distance)


class Plane(Metric):
    """Euclidean distance in the layer's CRS, or between x, y without a CRS."""

    name = "projected"

    def to_cartesian(self, xy: FloatArray) -> FloatArray:
        return parallel_copy(xy, np.empty((2, len(xy))).T).T

    def from_cartesian(self, coordinates: FloatArray) -> FloatArray:
        return np.ascontiguousarray(coordinates[:2].T)

    def to_reduced_distance(self, distance: ArrayLike) -> FloatArray:
        return np.square(np.divide(distance, self.scale))

    def from_reduced_distance(self, reduced_distance: ArrayLike) -> FloatArray:
        return np.sqrt(reduced_distance) * self.scale


class Sphere(Metric):
    """Great-circle distance on a sphere of radius `scale`."""

    name = "haversine"

    def to_cartesian(self, xy: FloatArray) -> FloatArray:
        coordinates = np.empty((3, len(xy)))
        parallel_copy(xy, coordinates[:2].T)
        parallel_for(lonlat_to_unit_vectors, len(xy), *coordinates, min_chunk_size=50_000)
        return coordinates

    def from_cartesian(self, coordinates: FloatArray) -> FloatArray:
        x, y, z = coordinates
        return np.degrees(np.column_stack([np.arctan2(y, x), np.arctan2(z, np.hypot(x, y))]))

    def to_reduced_distance(self, distance: ArrayLike) -> FloatArray:
        angle = np.divide(distance, self.scale)
        # Rounding can make the squared chord between antipodes slightly greater than 4.
        return np.where(angle < math.pi, np.square(2 * np.sin(angle / 2)), 4 + 1e-12)

    def from_reduced_distance(self, reduced_distance: ArrayLike) -> FloatArray:
        return 2 * self.scale * np.arcsin(np.minimum(np.sqrt(reduced_distance) / 2, 1))


@functools.lru_cache(maxsize=32)
def get_transformer(source: CRS, target: CRS) -> Transformer:
    try:
        return Transformer.from_crs(source, target, always_xy=True)
    except ProjError as error:
        raise InputError(
            t"PROJ cannot convert {source.name} to {target.name}. Use layers in one CRS that it "
            t"supports or, to measure in that plane, {Parameter('metric', 'projected')}."
        ) from error


def reproject_coordinates(xy: FloatArray, source: CRS | None, target: CRS | None) -> FloatArray:
    """Reproject `xy` (n, 2) from `source` to `target`. A point outside the domain is infinite."""
    if source is target or source is None or target is None or source == target:
        return xy
    transform = get_transformer(source, target).transform
    target_xy = np.empty(xy.shape)

    def transform_chunk(start: int, stop: int) -> None:
        target_xy[start:stop, 0], target_xy[start:stop, 1] = transform(*xy[start:stop].T)

    parallel_for(transform_chunk, len(xy), min_chunk_size=50_000)
    return target_xy
