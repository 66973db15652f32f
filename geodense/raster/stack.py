"""`RasterStack`: one raster per group, all on one grid."""

from collections.abc import Hashable, Iterator, Mapping
from types import EllipsisType
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
lazy import folium
lazy import geopandas
lazy import pandas as pd
lazy import xarray
lazy from matplotlib.figure import Figure
lazy from pyproj import CRS

from geodense.errors import InputError, Parameter
from geodense.io.filesystem import to_location
from geodense.io.geotiff import read_raster_bands, write_raster
from geodense.plot.base_map import DEFAULT_TILES, TilesLike
from geodense.raster.arithmetic import validate_same_grid
from geodense.raster.grid import RasterGrid
from geodense.raster.group_tags import encode_group, pop_group
from geodense.raster.metadata import decode_tags, encode_tags
from geodense.raster.raster import Raster
from geodense.typing import BoundsLike, StrPath
lazy from geodense.inputs.land import LandLike
lazy from geodense.plot.color_ramps import ColormapLike, create_raster_ramp
lazy from geodense.plot.qgis_styles import create_raster_style
lazy from geodense.plot.static.small_multiples import plot_small_multiples
lazy from geodense.plot.web import RasterLayer, explore_layers

#: The tag for `RasterStack.by`.
_BY_TAG = "stack_by"


class RasterStack(Mapping[Hashable, Raster]):
    """A read-only mapping from group to `Raster`, as returned by `kde` with `by`.

    Args:
        rasters: One raster per group, all with the same grid, unit and kind of value.
        by: The name of the group column in tables.

    Raises:
        InputError: `rasters` is empty, or its rasters differ in grid, unit or kind of value.

    Examples:
        >>> import geodense as gd
        >>> from geodense.raster.stack import RasterStack
        >>> may = gd.kde([[0, 0], [5, 5]], 1)
        >>> stack = RasterStack({"May": may, "June": gd.kde([[2, 2]], 1, like=may)}, by="month")
        >>> list(stack), round(stack["June"].total(), 2)
        (['May', 'June'], 1.0)
    """

    def __init__(self, rasters: Mapping[Any, Raster], by: str = "group") -> None:
        if not rasters or not all(isinstance(raster, Raster) for raster in rasters.values()):
            raise InputError(t"{Parameter('rasters')} must map one or more groups to a Raster.")
        self._rasters: dict[Hashable, Raster] = dict(rasters)
        self._first, *others = rasters.values()
        self.by = str(by)
        for other in others:
            validate_same_grid(self.grid, other.grid)
            if (other.unit, other.value_kind) != (self.unit, self._first.value_kind):
                raise InputError(
                    t"{Parameter('rasters')} mixes {self._first.value_kind.value} in {self.unit!r} "
                    t"with {other.value_kind.value} in {other.unit!r}; give one quantity."
                )

    @classmethod
    def from_file(cls, path: StrPath) -> RasterStack:
        """Read every band of a GeoTIFF.

        Args:
            path: The path of a north-up GeoTIFF.

        Returns:
            One raster per band. If `to_file` wrote the file, numbers, booleans, dates, timestamps
            and periods have their original values. Any other group is the band's description, or
            its number, as text.

        Raises:
            FileError: The file cannot be opened.
            InputError: The file is not a north-up GeoTIFF of one quantity with unique band names.

        Examples:
            >>> import geodense as gd
            >>> from geodense.raster.stack import RasterStack
            >>> RasterStack({2024: gd.counts([[0, 0]], 1)}, by="year").to_file("years.tif")
            >>> RasterStack.from_file("years.tif")[2024].total()
            1.0
        """
        rasters, by = {}, "group"
        for name, (values, transform, crs, unit, tags) in read_raster_bands(path):
            by = tags.pop(_BY_TAG, by)
            group = pop_group(tags, name)
            if group in rasters:
                raise InputError(
                    t"{to_location(path)} has several bands named {group!r}; rename them."
                )
            grid = RasterGrid.from_transform(transform, values.shape, crs)
            rasters[group] = Raster(values, **decode_tags(tags, grid, unit))
        return cls(rasters, by)

    @property
    def grid(self) -> RasterGrid:
        """The grid of every raster."""
        return self._first.grid

    @property
    def crs(self) -> CRS | None:
        """The CRS of the grid, or None for plain x, y."""
        return self._first.crs

    @property
    def unit(self) -> str:
        """The unit of every raster."""
        return self._first.unit

    @property
    def bandwidth(self) -> float | None:
        """The bandwidth that all the rasters share, or None."""
        is_shared = len({raster.bandwidth for raster in self.values()}) == 1
        return self._first.bandwidth if is_shared else None

    def contours(
        self,
        levels: ArrayLike | None = None,
        *,
        shares: ArrayLike | None = None,
        explode: bool = False,
    ) -> geopandas.GeoDataFrame:
        """Trace the regions of each group, such as the home range of each animal.

        Args:
            levels: One or more values, in the rasters' unit.
            shares: Instead of `levels`, fractions of each group's own weight. The default is 0.5
                and 0.95.
            explode: Whether to return one row per polygon, with its own share and area.

        Returns:
            The rows of `Raster.contours` for each group, with the group as the first column.

        Raises:
            InputError: A value is out of range, or both `levels` and `shares` are given.

        Examples:
            >>> import geodense as gd
            >>> from geodense.raster.stack import RasterStack
            >>> stack = RasterStack({"fox": gd.kde([[0, 0]], 1)}, by="animal")
            >>> stack.contours(shares=0.95)[["animal", "share"]].values.tolist()
            [['fox', 0.95]]
        """
        tables = [r.contours(levels, shares=shares, explode=explode) for r in self.values()]
        table = pd.concat(tables, ignore_index=True)
        groups = pd.Index(list(self), tupleize_cols=False).repeat([len(part) for part in tables])
        table.insert(0, f"{self.by}_group" if self.by in table else self.by, groups)
        return table

    def summary(self) -> dict[str, Any]:
        """Summarize the stack in values that can be written as JSON.

        Returns:
            The entries of `Raster.summary` that describe the grid and the quantity; `by`; and
            `groups`, which has each raster's `group` as text, and its other entries.

        Examples:
            >>> import geodense as gd
            >>> from geodense.raster.stack import RasterStack
            >>> (fox,) = RasterStack({"fox": gd.counts([[0, 0]], 1)}).summary()["groups"]
            >>> fox["group"], fox["total"]
            ('fox', 1.0)
        """
        groups = []
        for group, raster in self.items():
            shared = raster.summary()
            names = "bandwidth", "min", "max", "missing", "total", "tags"
            groups.append({"group": str(group), **{name: shared.pop(name) for name in names}})
        return {**shared, "bandwidth": self.bandwidth, "by": self.by, "groups": groups}

    def to_xarray(self) -> xarray.DataArray:
        """Convert the stack to xarray.

        Returns:
            An array like that of `Raster.to_xarray`, with a first dimension named after `by`.

        Raises:
            ImportError: xarray is not installed.

        Examples:
            >>> import geodense as gd
            >>> from geodense.raster.stack import RasterStack
            >>> RasterStack({"fox": gd.counts([[0, 0]], 1)}, by="animal").to_xarray().dims
            ('animal', 'y', 'x')
        """
        name = f"{self.by}_group" if self.by in ("x", "y") else self.by
        groups = pd.Index(list(self), name=name, tupleize_cols=False)
        arrays = [raster.to_xarray() for raster in self.values()]
        return xarray.concat(arrays, groups, combine_attrs="drop_conflicts")

    def to_file(self, path: StrPath) -> None:
        """Write a Cloud-Optimized GeoTIFF with one band per group, and a QGIS style.

        The style shows the first band, on a color scale that suits all of them.

        Args:
            path: The output path, ending in .tif or .tiff. An existing file is replaced.

        Raises:
            FileError: The file cannot be written.
            InputError: `path` has another suffix.

        Examples:
            >>> import geodense as gd
            >>> from geodense.raster.stack import RasterStack
            >>> RasterStack({"fox": gd.kde([[0, 0]], 1)}).to_file("animals.tif")
        """
        band_tags = [encode_tags(raster) for raster in self.values()]
        shared_tags = {
            name: value
            for name, value in band_tags[0].items()
            if all(tags.get(name) == value for tags in band_tags)
        }
        for group, tags in zip(self, band_tags, strict=True):
            tags.update(encode_group(group))
        write_raster(
            path,
            np.stack([raster.values for raster in self.values()]),
            self.grid.transform,
            self.crs,
            unit=self.unit,
            tags={**shared_tags, _BY_TAG: self.by},
            style=create_raster_style(*self.values()),
            band_names=[str(group) for group in self],
            band_tags=band_tags,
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
        column_count: int | None = None,
    ) -> Figure:
        """Draw one small map per group, all with the same extent and color scale.

        Args:
            title: The title, or None for no title. The default states the bandwidth, if any.
            bounds: West, south, east, north in `crs`. The default contains nearly all the mass.
            land: Polygons to shade as land, their path, or True for the packaged land.
            legend: Whether to add the color bar or legend.
            vmin: The value at the low end of the color scale.
            vmax: The value at the high end.
            cmap: A Matplotlib colormap or its name, to replace the default colors.
            column_count: The number of maps per row. The default depends on their shape.

        Returns:
            The figure.

        Raises:
            FileError: The `land` file cannot be opened.
            InputError: An argument is invalid, or there are more than 64 groups.

        Examples:
            >>> import geodense as gd
            >>> from geodense.raster.stack import RasterStack
            >>> RasterStack({"fox": gd.kde([[0, 0]], 1)}).plot().axes[0].get_title("left")
            'fox'
        """
        return plot_small_multiples(
            self,
            create_raster_ramp(list(self.values()), vmin, vmax, cmap),
            title=self._resolve_title(title),
            bounds=bounds,
            land=land,
            legend=legend,
            column_count=column_count,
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
        """Create an interactive map that shows one group at a time, on one color scale.

        Args:
            title: The title, or None for no title. The default states the bandwidth, if any.
            tiles: The base map, as for `Raster.explore`.
            vmin: The value at the low end of the color scale.
            vmax: The value at the high end.
            cmap: A Matplotlib colormap or its name, to replace the default colors.

        Returns:
            A folium map that embeds every raster.

        Raises:
            InputError: An argument is invalid.

        Examples:
            >>> import geodense as gd
            >>> from geodense.raster.stack import RasterStack
            >>> RasterStack({"fox": gd.kde([[0, 0]], 1)}).explore().save("animals.html")
        """
        ramp = create_raster_ramp(list(self.values()), vmin, vmax, cmap)
        layers = [RasterLayer(str(group), raster, ramp=ramp) for group, raster in self.items()]
        return explore_layers(layers, title=self._resolve_title(title), tiles=tiles)

    def __getitem__(self, group: Hashable) -> Raster:
        return self._rasters[group]

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self._rasters)

    def __len__(self) -> int:
        return len(self._rasters)

    def __repr__(self) -> str:
        row_count, column_count = self.grid.shape
        return (
            f"<RasterStack of {self.unit or 'values'} by {self.by}: {len(self):,} groups, "
            f"{row_count:,} rows × {column_count:,} columns>"
        )

    def _resolve_title(self, title: str | EllipsisType | None) -> str | None:
        if isinstance(title, EllipsisType) and self.bandwidth is None:
            return None
        return self._first._resolve_title(title)
