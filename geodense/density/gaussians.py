"""Parametric density: one Gaussian fitted to all the points, or to each group."""

import contextlib
import math
from dataclasses import dataclass
from numbers import Real
from typing import Any, Literal, Protocol, runtime_checkable

import geopandas
import numpy as np
import pandas as pd

from geodense._numba.shapes.mixture import compute_second_moments
from geodense.density.mixture import Mixture, create_mixture_raster
from geodense.errors import InputError, Parameter
from geodense.geometry import shapes
from geodense.geometry.antimeridian import get_longitude_origin
from geodense.geometry.areas import compute_ellipse_areas, get_area_column
from geodense.geometry.groups import PointGroups
from geodense.geometry.metrics import Sphere
from geodense.geometry.tangent_plane import compute_enu_basis
from geodense.inputs.point_set import PointSet
from geodense.inputs.points import LayerPoints, attach_attributes, resolve_points
from geodense.raster.raster import Raster
from geodense.typing import (
    BoundsLike,
    ColumnLike,
    CRSLike,
    DistanceLike,
    FloatArray,
    IntArray,
    MetricName,
    PointsLike,
    RasterLike,
)

#: In radians: an upper bound on the rounding error of a unit vector.
_UNIT_VECTOR_EPSILON = 1e-15


@runtime_checkable
class ClusteringLike(Protocol):
    """The attributes of a `Clustering` that `fit_gaussians` reads."""

    @property
    def labels(self) -> IntArray: ...

    @property
    def n_clusters(self) -> int: ...


def fit_gaussians(
    points: PointsLike,
    *,
    by: ColumnLike | ClusteringLike | None = None,
    weights: ColumnLike | None = None,
    metric: MetricName = "auto",
    crs: CRSLike | None = None,
) -> Gaussians:
    """Fit a weighted mean and covariance to `points`, or to each group of them.

    The covariance is divided by the total weight, not by n − 1. On a sphere, it is computed in the
    azimuthal equidistant projection about the mean.

    Args:
        points: A point layer, a table, a path, or an (n, 2) array of x, y (lon, lat).
        by: The groups: a column name, one value per row, or a `Clustering` of `points`, whose
            noise is excluded. By default, all points form one group.
        weights: A column name, or one non-negative weight per row.
        metric: `"auto"`, `"haversine"` or `"projected"`.
        crs: The CRS of `points`, if they have none.

    Returns:
        One Gaussian per group.

    Raises:
        InputError: An argument is invalid, or `by` has a different number of rows than `points`.
        FileError: A file cannot be read.

    Examples:
        >>> import geodense as gd
        >>> gd.fit_gaussians([[0, 0], [2, 1], [9, 9], [8, 7]], by=["a", "a", "b", "b"])
        <2 Gaussians fitted to 4 points, projected>
    """
    point_set = resolve_points(points, metric=metric, crs=crs, weights=weights)
    point_set, labels, names = _resolve_groups(point_set, by)
    groups = PointGroups.from_labels(point_set.xy, labels, point_set.weights, point_set.metric)
    major, minor, bearing = _compute_principal_axes(groups)
    mixture = Mixture(point_set.metric, groups.total_weights, groups.centers, major, minor, bearing)
    group_names = None if names is None else names[groups.labels]
    return Gaussians(point_set, group_names, groups.sizes, mixture)


@dataclass(frozen=True, eq=False, repr=False)
class Gaussians:
    """The result of `fit_gaussians`: one Gaussian per group, sorted by group name.

    Args:
        point_set: The fitted points.
        names: The name of each group, or None without `by`.
        sizes: The number of points in each group.
        mixture: The weight, center and principal axes of each Gaussian.

    Examples:
        >>> import geodense as gd
        >>> gaussians = gd.fit_gaussians([[0, 0], [2, 1], [9, 9]], by=["b", "b", "a"])
        >>> len(gaussians), gaussians.names.tolist(), gaussians.sizes.tolist()
        (2, ['a', 'b'], [1, 2])
    """

    point_set: PointSet
    names: pd.Index | None
    sizes: IntArray
    mixture: Mixture

    def __len__(self) -> int:
        return len(self.sizes)

    def ellipses(
        self, sigmas: float | None = None, *, share: float | None = None
    ) -> geopandas.GeoDataFrame:
        """Return one ellipse per Gaussian; by default, the standard deviational ellipse.

        Args:
            sigmas: The semi-axes, in standard deviations. The default is 1.
            share: Instead of `sigmas`, the fraction of the Gaussian's mass inside the ellipse.

        Returns:
            Polygons in the layer's CRS, with the group name (if grouped), `size`, `weight` (if
            weighted), `centre_x`, `centre_y`, the semi-axes `major_m` and `minor_m`, `bearing`
            (degrees clockwise from north), `share` and `area_km2`. Without a CRS, the column
            names have no unit suffix.

        Raises:
            InputError: `sigmas` is not positive, `share` is not between 0 and 1, or both are set.

        Examples:
            >>> import geodense as gd
            >>> gaussians = gd.fit_gaussians([[-4, 0], [4, 0], [0, -2], [0, 2]])
            >>> gaussians.ellipses(2)[["major", "minor", "bearing", "share"]].round(2)
               major  minor  bearing  share
            0   5.66   2.83     90.0   0.86
        """
        radius = _resolve_mahalanobis_radius(sigmas, share)
        metric, weights, centers, major, minor, bearing = self.mixture
        major, minor = major * radius, minor * radius
        west = get_longitude_origin(self.point_set.bounds)
        # A degenerate ellipse is buffered to a valid polygon; its columns keep the true values.
        buffers = shapes.compute_buffer_distances(centers, major, metric)
        polygon_major, polygon_minor = np.maximum([major, minor], buffers)
        geometry = shapes.create_ellipses(
            centers, polygon_major, polygon_minor, bearing, metric, west
        )

        x, y = shapes.to_layer_coordinates(centers, metric, west).T
        unit_suffix = "" if metric.crs is None else "_m"
        columns: dict[str, Any] = {
            "size": self.sizes,
            **({} if self.point_set.weights is None else {"weight": weights}),
            "centre_x": x,
            "centre_y": y,
            f"major{unit_suffix}": major,
            f"minor{unit_suffix}": minor,
            "bearing": bearing,
            "share": np.full(len(self), -math.expm1(-radius * radius / 2)),
            get_area_column(metric): compute_ellipse_areas(major, minor, metric),
        }
        if self.names is not None:
            name = self.names.name
            is_available = isinstance(name, str) and name.lower() not in [*columns, "geometry"]
            columns = {name if is_available else "group": self.names, **columns}
        return geopandas.GeoDataFrame(columns, geometry=geometry, crs=metric.crs)

    def raster(
        self,
        resolution: DistanceLike | None = None,
        *,
        bounds: BoundsLike | None = None,
        like: RasterLike | None = None,
        scale: Literal["intensity", "probability"] = "intensity",
    ) -> Raster:
        """Return the sum of the Gaussians, each scaled by the total weight of its group.

        A Gaussian narrower than a pixel is widened to one pixel, with a warning, so that the
        raster includes its mass.

        Args:
            resolution: The pixel height. The default gives about 1,000 along the longer side.
            bounds: West, south, east, north in the CRS of the points. The default covers 4.5
                standard deviations of every Gaussian.
            like: A `Raster` or GeoTIFF whose grid is used. It excludes `resolution` and `bounds`.
            scale: `"intensity"` (points or weight per km²) or `"probability"` (per km²).

        Returns:
            The density at each pixel center. `tags["widened"]` counts the widened Gaussians.

        Raises:
            InputError: An argument is invalid, the raster would exceed 2²⁸ pixels, or
                `scale="probability"` and the total weight is 0.
            FileError: `like` cannot be read.

        Examples:
            >>> import geodense as gd
            >>> gaussians = gd.fit_gaussians([[-4, 0], [4, 0], [0, -2], [0, 2]])
            >>> round(gaussians.raster(0.5).total(), 2)
            4.0
        """
        return create_mixture_raster(self.mixture, self.point_set, resolution, bounds, like, scale)

    def __repr__(self) -> str:
        plural = "" if len(self) == 1 else "s"
        metric = self.mixture.metric.name
        return f"<{len(self):,} Gaussian{plural} fitted to {self.sizes.sum():,} points, {metric}>"


def _resolve_groups(
    points: LayerPoints, by: ColumnLike | ClusteringLike | None
) -> tuple[LayerPoints, IntArray, pd.Index | None]:
    """Return the points whose group is not null, their labels, and the name of each label."""
    if by is None:
        return points, np.zeros(len(points), np.int64), None
    if isinstance(by, ClusteringLike):
        if len(by.labels) != points.row_count:
            raise InputError(
                t"{Parameter('by')} is a clustering of {len(by.labels):,} rows, but there are "
                t"{points.row_count:,}; give the points that were clustered."
            )
        return points, points.from_rows(by.labels), pd.RangeIndex(by.n_clusters, name="cluster")
    points = attach_attributes(points, by=by)
    assert points.groups is not None and points.group_names is not None
    names = points.group_names.rename(by if isinstance(by, str) else getattr(by, "name", None))
    with contextlib.suppress(TypeError):  # names of mixed types keep their order of appearance
        order = names.argsort()
        return points, np.argsort(order)[points.groups], names[order]
    return points, points.groups, names


def _compute_principal_axes(groups: PointGroups) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return each group's major and minor standard deviation, and the major axis's bearing."""
    metric, centers, moments = groups.metric, groups.centers, np.empty((3, len(groups)))
    groups.map_groups(
        compute_second_moments,
        groups.members,
        metric.to_cartesian(centers),
        compute_enu_basis(centers),
        moments,
    )
    if isinstance(metric, Sphere):
        moments[:, moments[0] + moments[2] < _UNIT_VECTOR_EPSILON**2] = 0
    xx, xy, yy = moments
    half_trace, half_gap = (xx + yy) / 2, np.hypot((xx - yy) / 2, xy)
    eigenvalues = [half_trace + half_gap, np.maximum(half_trace - half_gap, 0)]
    major, minor = np.sqrt(eigenvalues) * metric.scale
    return major, minor, (np.degrees(np.arctan2(2 * xy, yy - xx)) / 2 + 180) % 180


def _resolve_mahalanobis_radius(sigmas: float | None, share: float | None) -> float:
    """Return the size of an ellipse in standard deviations."""
    if share is None:
        if sigmas is not None and not (isinstance(sigmas, Real) and 0 < sigmas < math.inf):
            raise InputError(t"{Parameter('sigmas', sigmas)} must be a number above 0, such as 2.")
        return 1.0 if sigmas is None else float(sigmas)
    if sigmas is not None:
        raise InputError(
            t"{Parameter('sigmas', sigmas)} and {Parameter('share', share)} are mutually "
            t"exclusive; omit one."
        )
    if not (isinstance(share, Real) and 0 < share < 1):
        raise InputError(t"{Parameter('share', share)} must be between 0 and 1, such as 0.95.")
    return math.sqrt(-2 * math.log1p(-share))
