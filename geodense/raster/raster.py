"""`Raster`, the result type of every density, count and risk map."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from numbers import Real
from types import EllipsisType
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pyproj import CRS
lazy import folium
lazy import geopandas
lazy import shapely
lazy import xarray
lazy from affine import Affine
lazy from matplotlib.axes import Axes

from geodense._numba.parallel import parallel_map
from geodense.errors import InputError, Parameter
from geodense.geometry.antimeridian import wrap_longitudes
from geodense.geometry.crs import resolve_crs
from geodense.geometry.metrics import EARTH_RADIUS, Metric, Sphere, reproject_coordinates
from geodense.inputs.points import resolve_points_in_metric
from geodense.io import resolve_layer
from geodense.io.geotiff import read_raster, read_raster_bands, write_raster
from geodense.plot.base_map import DEFAULT_TILES, TilesLike
from geodense.raster.arithmetic import combine_rasters, combine_with_number
from geodense.raster.grid import RasterGrid
from geodense.raster.metadata import decode_tags, encode_tags
from geodense.raster.support import MAX_OPACITY, SUPPORT_BAND_NAME, SUPPORT_TAG, mask_unsupported
from geodense.raster.tiles import TiledRaster
from geodense.raster.value_kind import ValueKind
from geodense.raster.value_range import compute_value_range
from geodense.typing import BoundsLike, CRSLike, FloatArray, PointsLike, StrPath
from geodense.units import validate_integer
lazy from geodense.inputs.land import LandLike
lazy from geodense.plot.color_ramps import ColormapLike, create_raster_ramp
lazy from geodense.plot.qgis_styles import create_raster_style
lazy from geodense.plot.static.rasters import plot_raster
lazy from geodense.plot.web import explore_raster
lazy from geodense.raster.contour_table import create_contour_table
lazy from geodense.raster.data_array import create_data_array
lazy from geodense.raster.peaks import find_peaks


@dataclass(frozen=True, eq=False, repr=False)
class Raster:
    """Values on a north-up grid, as returned by `kde`, `counts` and `hurricane.risk_map`.

    Rasters on one grid support `+`, `-`, `*` and `/`, with each other and with numbers. Division
    by 0 gives NaN.

    Args:
        values: A 2-D array whose first row is the northernmost. NaN means no data.
        grid: The position, pixel size and CRS of `values`.
        metric: The metric for distances and areas.
        unit: The unit of `values`, such as "points per km²".
        bandwidth: The kernel's standard deviation, in meters if there is a CRS, or None.
        tags: Further parameters, which `to_file` writes as GeoTIFF tags.
        value_kind: Whether `values` are densities, counts, ratios, or another kind of quantity.
        total_mass: What `total()` would be on an unbounded grid, such as the total weight of the
            points. None means the mass on the raster.
        support: How well the sample supports each value, from 0 to 1. Maps fade the pixels
            below 1, and `peaks` and `contours` ignore those below 0.5.

    Examples:
        >>> import geodense as gd
        >>> raster = gd.counts([[0, 0], [5, 5], [5, 5]], 2)
        >>> raster.unit, raster.value_kind.name
        ('points per cell', 'COUNT')
    """

    values: NDArray[Any]
    grid: RasterGrid
    metric: Metric
    unit: str
    bandwidth: float | None = None
    tags: Mapping[str, object] = field(default_factory=dict)
    value_kind: ValueKind = ValueKind.DENSITY
    total_mass: float | None = None
    support: NDArray[Any] | None = None

    #: Makes NumPy scalars defer to the reflected operators.
    __array_ufunc__ = None

    @classmethod
    def from_file(cls, path: StrPath) -> Raster:
        """Read the first band of a GeoTIFF.

        Args:
            path: The path of a north-up GeoTIFF.

        Returns:
            The raster. If `to_file` wrote the file, it has the original unit and parameters.

        Raises:
            FileError: The file cannot be opened.
            InputError: The file is not a valid north-up GeoTIFF.

        Examples:
            >>> import geodense as gd
            >>> gd.counts([[0, 0], [5, 5], [5, 5]], 2).to_file("counts.tif")
            >>> gd.Raster.from_file("counts.tif").total()
            3.0
        """
        values, transform, crs, unit, tags = read_raster(path)
        grid = RasterGrid.from_transform(transform, values.shape, crs)
        raster = cls(values, **decode_tags(tags, grid, unit))
        if SUPPORT_TAG not in tags:
            return raster
        band = dict(read_raster_bands(path)).get(SUPPORT_BAND_NAME)
        return replace(raster, support=band and band.values / MAX_OPACITY)

    @property
    def transform(self) -> Affine:
        """The affine transform from (column, row) to coordinates in `crs`."""
        return self.grid.transform

    @property
    def crs(self) -> CRS | None:
        """The CRS of the grid, or None for plain x, y."""
        return self.grid.crs

    def total(self) -> float:
        """Integrate the raster over its extent.

        Returns:
            The sum of each value times its cell's true area, or the plain sum of counts.

        Raises:
            InputError: The values are return periods, ratios or wind speeds.

        Examples:
            >>> import geodense as gd
            >>> round(gd.kde([[0, 0], [5, 5]], 1).total(), 2)
            2.0
        """
        if not self.value_kind.has_mass:
            raise InputError(
                t"{self.value_kind.value.capitalize()} cannot be summed; call total() on a "
                t"density or count."
            )
        tiled = self._to_tiled()
        tiles = [tile for tile in tiled.tiles if tiled.values[tile.rows, tile.columns].any()]
        return float(sum(parallel_map(lambda tile: np.nansum(tiled.compute_masses(tile)), tiles)))

    def sample(self, points: PointsLike, *, crs: CRSLike | None = None) -> FloatArray:
        """Interpolate the raster bilinearly at points. Counts are not interpolated.

        Args:
            points: A point layer in any CRS, its path, or an (n, 2) array of x, y.
            crs: The CRS of `points` if they have none. By default, an array is in the CRS of the
                points that the raster was computed from.

        Returns:
            One value per row of `points`; NaN for a row outside the raster or without a location,
            or if the four surrounding pixels are all NaN.

        Raises:
            InputError: `points` is invalid, or only one of `points` and the raster has a CRS.

        Examples:
            >>> import geodense as gd
            >>> gd.counts([[0, 0], [5, 5], [5, 5]], 2).sample([[5, 5], [50, 50]]).tolist()
            [2.0, nan]
        """
        layer = resolve_layer(points)
        if layer.crs is None and (user_crs := resolve_crs(None, crs)):
            if self.crs is None:
                raise InputError(
                    t"{Parameter('crs', crs)} was given, but the raster has no CRS; omit it."
                )
            layer = layer.with_crs(user_crs)
        resolve_crs(layer.crs, crs)  # Raises if the two conflict.
        query_points = resolve_points_in_metric(layer, self.metric)
        xy = reproject_coordinates(query_points.xy, self.metric.working_crs, self.crs)
        samples = self._invert_return_periods(self._to_tiled().sample_values(xy))
        return query_points.to_rows(samples, np.nan)

    def peaks(self, n: int | None = 10) -> geopandas.GeoDataFrame:
        """Find the highest local maxima or, for return periods, the lowest local minima.

        A peak within one bandwidth of a higher one is excluded.

        Args:
            n: The maximum number of peaks, or None for all.

        Returns:
            Points with the columns `rank`, starting at 1, and `value`.

        Raises:
            InputError: `n` is not a positive integer.

        Examples:
            >>> import geodense as gd
            >>> gd.counts([[0, 0], [5, 5], [5, 5]], 2).peaks()["value"].tolist()
            [2.0, 1.0]
        """
        max_count = None if n is None else validate_integer(n, "n")
        tiled = mask_unsupported(self)._to_tiled()
        xy, values = (array[:max_count] for array in find_peaks(tiled, self.bandwidth))
        columns = {"rank": np.arange(1, len(xy) + 1), "value": self._invert_return_periods(values)}
        geometry = shapely.points(wrap_longitudes(xy) if tiled.x_period == 360 else xy)
        return geopandas.GeoDataFrame(columns, geometry=geometry, crs=self.crs)

    def contours(
        self,
        levels: ArrayLike | None = None,
        *,
        shares: ArrayLike | None = None,
        explode: bool = False,
    ) -> geopandas.GeoDataFrame:
        """Trace the regions at or above given levels or, for return periods, at or below them.

        Args:
            levels: One or more positive values, in the raster's unit. For a difference, a negative
                level selects the region at or below it. The default is 2 for a ratio, and 34, 64
                and 96 for wind speeds.
            shares: Instead of `levels`, one or more fractions between 0 and 1. Each selects the
                smallest region with that fraction of the total weight, including any weight
                outside the raster. The default is 0.5 and 0.95.
            explode: Whether to return one row per polygon, with its own share and area.

        Returns:
            One MultiPolygon per non-empty region, with the columns `level`, `share` (except for
            ratios and wind speeds) and `area_km2` (`area` for plain x, y).

        Raises:
            InputError: A value is out of range, or both `levels` and `shares` are given.

        Examples:
            >>> import geodense as gd
            >>> gd.kde([[0, 0], [5, 5]], 1).contours()["share"].tolist()
            [0.5, 0.95]
        """
        return create_contour_table(
            self, mask_unsupported(self)._to_tiled(), levels, shares, explode
        )

    def summary(self) -> dict[str, Any]:
        """Summarize the raster in values that can be written as JSON.

        Returns:
            The `value_kind`, `unit`, `metric`, `crs`, `bandwidth`, `resolution`, `rows`, `columns`
            and `bounds`; the `min` and `max` of the finite values; the number of `missing`
            pixels; the `total`, if the values can be summed; and the `tags`.

        Examples:
            >>> import geodense as gd
            >>> summary = gd.counts([[0, 0], [5, 5], [5, 5]], 2).summary()
            >>> summary["max"], summary["total"]
            (2.0, 3.0)
        """
        min_value, max_value, missing_count = compute_value_range(self.values)
        return {
            "value_kind": self.value_kind.name.lower(),
            "unit": self.unit,
            "metric": self.metric.name,
            "crs": self.crs and self.crs.to_string(),
            "bandwidth": self.bandwidth,
            "resolution": self._compute_resolution(),
            "rows": self.grid.shape[0],
            "columns": self.grid.shape[1],
            "bounds": [float(edge) for edge in self.grid.bounds],
            "min": min_value,
            "max": max_value,
            "missing": missing_count,
            "total": self.total() if self.value_kind.has_mass else None,
            "tags": dict(self.tags),
        }

    def to_xarray(self) -> xarray.DataArray:
        """Convert the raster to xarray, without copying its values.

        Returns:
            An array with the dimensions `y` and `x`, whose coordinates are pixel centers. The unit
            and parameters are its attributes, and the CRS is its coordinate `spatial_ref`.

        Raises:
            ImportError: xarray is not installed.

        Examples:
            >>> import geodense as gd
            >>> gd.counts([[0, 0], [5, 5], [5, 5]], 2).to_xarray().sel(x=5, y=5).item()
            2.0
        """
        return create_data_array(self)

    def to_file(self, path: StrPath) -> None:
        """Write a Cloud-Optimized GeoTIFF, and a QGIS style with the suffix .qml.

        Any `support` is a second band, which the style uses as the opacity of the first.

        Args:
            path: The output path, ending in .tif or .tiff. An existing file is replaced.

        Raises:
            FileError: The file cannot be written.
            InputError: `path` has another suffix.

        Examples:
            >>> import geodense as gd
            >>> gd.kde([[0, 0], [5, 5]], 1).to_file("density.tif")
        """
        tags, style = encode_tags(self), create_raster_style(self)
        bands, band_names = self.values, []
        if self.support is not None:
            bands = np.stack([self.values, self.support * MAX_OPACITY])
            band_names, tags = [self.unit, SUPPORT_BAND_NAME], tags | {SUPPORT_TAG: 2}
        write_raster(
            path,
            bands,
            self.transform,
            self.crs,
            unit=self.unit,
            tags=tags,
            style=style,
            band_names=band_names,
        )

    def plot(
        self,
        *,
        title: str | EllipsisType | None = ...,
        bounds: BoundsLike | None = None,
        land: LandLike | None = None,
        legend: bool = True,
        vmin: float | None = None,
        vmax: float | None = None,
        cmap: ColormapLike | None = None,
        ax: Axes | None = None,
    ) -> Axes:
        """Draw the raster with Matplotlib.

        Args:
            title: The title, or None for no title. The default states the bandwidth, if any.
            bounds: West, south, east, north in `crs`. The default contains nearly all the mass.
            land: Polygons to shade as land, their path, or True for the packaged land, which is
                the default for hurricane maps.
            legend: Whether to add the color bar or legend.
            vmin: The value at the low end of the color scale. On a diverging scale, the default
                mirrors `vmax`.
            vmax: The value at the high end. The default clips the highest 1% of the pixels.
            cmap: A Matplotlib colormap or its name, to replace the default colors.
            ax: The axes to draw on. The default is a new figure.

        Returns:
            The axes.

        Raises:
            FileError: The `land` file cannot be opened.
            InputError: An argument is invalid, or `bounds` is given and `ax` already has a map.

        Examples:
            >>> import geodense as gd
            >>> gd.kde([[0, 0], [5, 5]], 1).plot(title="Density").get_title("left")
            'Density'
        """
        title, ramp = self._resolve_title(title), create_raster_ramp([self], vmin, vmax, cmap)
        return plot_raster(
            self, title=title, bounds=bounds, land=land, legend=legend, ax=ax, ramp=ramp
        )

    def explore(
        self,
        *,
        title: str | EllipsisType | None = ...,
        tiles: TilesLike | None = DEFAULT_TILES,
        vmin: float | None = None,
        vmax: float | None = None,
        cmap: ColormapLike | None = None,
    ) -> folium.Map:
        """Create an interactive map, on which a click shows a pixel's value.

        Args:
            title: The title, or None for no title. The default states the bandwidth, if any.
            tiles: The base map: a provider's name, a `folium.TileLayer`, or None for no base map.
            vmin: The value at the low end of the color scale.
            vmax: The value at the high end.
            cmap: A Matplotlib colormap or its name, to replace the default colors.

        Returns:
            A folium map that embeds the raster.

        Raises:
            InputError: An argument is invalid.

        Examples:
            >>> import geodense as gd
            >>> raster = gd.kde([[-74.0, 40.7], [-74.01, 40.71]], "500 m", crs=4326)
            >>> raster.explore(tiles=None).save("density.html")
        """
        ramp = create_raster_ramp([self], vmin, vmax, cmap)
        return explore_raster(self, title=self._resolve_title(title), tiles=tiles, ramp=ramp)

    def __add__(self, other: Raster | float) -> Raster:
        return self._apply_operator(np.add, other)

    def __sub__(self, other: Raster | float) -> Raster:
        return self._apply_operator(np.subtract, other)

    def __mul__(self, other: Raster | float) -> Raster:
        return self._apply_operator(np.multiply, other)

    def __truediv__(self, other: Raster | float) -> Raster:
        return self._apply_operator(np.divide, other)

    def __rsub__(self, other: float) -> Raster:
        return self._apply_operator(np.subtract, other, is_reflected=True)

    def __rtruediv__(self, other: float) -> Raster:
        return self._apply_operator(np.divide, other, is_reflected=True)

    def __neg__(self) -> Raster:
        return self * -1

    __radd__, __rmul__ = __add__, __mul__

    def __repr__(self) -> str:
        row_count, column_count = self.grid.shape
        resolution = self._compute_resolution()
        details = [
            f"{row_count:,} rows × {column_count:,} columns of {resolution}",
            "plain x, y" if self.crs is None else self.crs.name,
            self.metric.name,
            *([f"bandwidth {self.bandwidth}"] if self.bandwidth else []),
        ]
        return f"<Raster of {self.unit or 'values'}: {', '.join(details)}>"

    def _apply_operator(self, ufunc: np.ufunc, other: object, is_reflected: bool = False) -> Raster:
        if isinstance(other, Raster):
            return combine_rasters(ufunc, self, other)
        if isinstance(other, Real):
            return combine_with_number(ufunc, self, float(other), is_reflected=is_reflected)
        return NotImplemented

    def _compute_resolution(self) -> float:
        """Return the pixel height as a distance, to four significant digits."""
        pixel_size = self.grid.pixel_height
        if self.crs is not None:
            pixel_size *= self.crs.axis_info[0].unit_conversion_factor
            if self.crs.is_geographic:  # Convert radians to meters.
                pixel_size *= self.metric.scale if isinstance(self.metric, Sphere) else EARTH_RADIUS
        return self.metric.attach_unit(float(f"{pixel_size:.4g}"))

    def _resolve_title(self, title: str | EllipsisType | None) -> str | None:
        if not isinstance(title, EllipsisType):
            return title
        if "title" in self.tags:
            return str(self.tags["title"])
        if not self.bandwidth:
            return None
        return f"Bandwidth {self.metric.attach_unit(float(f'{self.bandwidth:.3g}'))}"

    def _to_tiled(self) -> TiledRaster:
        """Return a tiled raster in which hot spots are maxima: return periods become rates."""
        values = self._invert_return_periods(self.values)
        return TiledRaster(values, self.grid, self.metric, self.value_kind is ValueKind.COUNT)

    def _invert_return_periods(self, values: NDArray[Any]) -> NDArray[Any]:
        """Convert between return periods and rates. Other kinds of value are unchanged."""
        with np.errstate(divide="ignore"):
            return 1 / values if self.value_kind is ValueKind.RETURN_PERIOD else values
