"""`HotSpots`, the result of `find_hot_spots`."""

from collections.abc import Mapping
from types import EllipsisType
from typing import Any, ClassVar, Literal, TypedDict, Unpack

import geopandas
lazy import folium
lazy from matplotlib.axes import Axes

from geodense.errors import InputError, Parameter
from geodense.io import write
from geodense.plot.base_map import DEFAULT_TILES, TilesLike
from geodense.raster.raster import Raster
from geodense.typing import StrPath
lazy from geodense.inputs.land import LandLike
lazy from geodense.plot.color_ramps import ColormapLike
lazy from geodense.plot.hot_spots import explore_hot_spots, plot_hot_spots


class GdalOptions(TypedDict, total=False):
    """Arguments of `GeoDataFrame.to_file`."""

    driver: str
    mode: Literal["w", "a"]
    index: bool
    engine: Literal["pyogrio", "fiona"]


class PolygonStyle(TypedDict, total=False):
    """Arguments that `GeoDataFrame.plot` and `GeoDataFrame.explore` have in common."""

    color: str
    cmap: ColormapLike
    vmin: float
    vmax: float
    legend: bool


class FigureStyle(PolygonStyle, total=False):
    """Arguments of `GeoDataFrame.plot`."""

    facecolor: str
    edgecolor: str
    linewidth: float
    alpha: float


class HotSpots(geopandas.GeoDataFrame):
    """The regions that `find_hot_spots` returns: a GeoDataFrame that also describes its test.

    A selection of its rows keeps `raster` and the summary of the whole test.

    Attributes:
        raster: The ratio of the observed density to that under the null hypothesis.

    Examples:
        >>> import geodense as gd
        >>> hot_spots = gd.find_hot_spots([[0, 0]] * 9, 1, controls=[[9, 0]] * 9, simulations=19)
        >>> list(hot_spots), hot_spots.raster.unit
        (['p_value', 'size', 'expected', 'area', 'geometry'], 'observed / expected')
    """

    #: pandas pickles these attributes, and does not treat them as columns.
    _metadata: ClassVar[list[str]] = [*geopandas.GeoDataFrame._metadata, "raster", "_summary"]
    raster: Raster
    _summary: Mapping[str, Any]

    @classmethod
    def _from_table(
        cls, table: geopandas.GeoDataFrame, raster: Raster, summary: Mapping[str, Any]
    ) -> HotSpots:
        hot_spots = cls(table)
        hot_spots.raster, hot_spots._summary = raster, summary
        return hot_spots

    def summary(self) -> dict[str, Any]:
        """Summarize the test, as the command's `--json` does.

        Returns:
            The number of `hot_spots`; the `p_value` of the highest score on the map, even if it
            is not significant; the `null` hypothesis and the source of its `window`; the numbers
            of `points`, `controls` and `missing` rows; and the parameters.

        Examples:
            >>> import geodense as gd
            >>> gd.find_hot_spots([[0, 0]], 1, controls=[[9, 0]], simulations=19).summary()["null"]
            'random labeling'
        """
        return dict(self._summary)

    def to_file(
        self, path: StrPath, *, layer: str | None = None, **gdal_options: Unpack[GdalOptions]
    ) -> None:
        """Write the regions atomically, in any format of `geodense.write`.

        Args:
            path: The output path.
            layer: The layer name. The default is the stem of `path`.
            **gdal_options: If there are any, `GeoDataFrame.to_file` writes the file with them.

        Raises:
            FileError: The file cannot be written.
            InputError: The suffix of `path` is not supported.

        Examples:
            >>> import geodense as gd
            >>> hot_spots = gd.find_hot_spots([[0, 0]] * 9, 1, controls=[[9, 0]] * 9)
            >>> hot_spots.to_file("hot_spots.gpkg")
        """
        if gdal_options:
            super().to_file(path, layer=layer, **gdal_options)
        else:
            write(geopandas.GeoDataFrame(self), path, layer=layer)

    def plot(
        self,
        column: str | None = None,
        *,
        title: str | EllipsisType | None = ...,
        land: LandLike | None = None,
        ax: Axes | None = None,
        **style: Unpack[FigureStyle],
    ) -> Axes:
        """Draw the outlines of the regions over `raster`.

        Args:
            column: The column to color by. With it or `style`, geopandas draws only the polygons.
            title: The title, or None for no title. The default states the result of the test.
            land: Polygons to shade as land, their path, or True for the packaged land.
            ax: The axes to draw on. The default is a new figure. If it already has a map, only
                the outlines are added.
            **style: Further arguments of `GeoDataFrame.plot`.

        Returns:
            The axes.

        Raises:
            FileError: The `land` file cannot be opened.
            InputError: `land` is invalid, or `title` or `land` is combined with `style`.

        Examples:
            >>> import geodense as gd
            >>> gd.find_hot_spots([[0, 0]] * 9, 1, controls=[[9, 0]] * 9).plot().get_title("left")
            '1 hot spot at p ≤ 0.05, bandwidth 1'
        """
        if column is not None or style or not hasattr(self, "raster"):
            _reject_map_arguments(title, land)
            return geopandas.GeoDataFrame(self).plot(column, ax=ax, **style)
        return plot_hot_spots(self, self.raster, title=self._resolve_title(title), land=land, ax=ax)

    def explore(
        self,
        column: str | None = None,
        *,
        title: str | EllipsisType | None = ...,
        tiles: TilesLike | None = DEFAULT_TILES,
        **style: Unpack[PolygonStyle],
    ) -> folium.Map:
        """Create an interactive map of the regions over `raster`.

        Args:
            column: The column to color by. With it or `style`, geopandas draws only the polygons.
            title: The title, or None for no title. The default states the result of the test.
            tiles: The base map, as for `Raster.explore`.
            **style: Further arguments of `GeoDataFrame.explore`.

        Returns:
            A folium map.

        Raises:
            InputError: `tiles` is invalid, or `title` is combined with `style`.

        Examples:
            >>> import geodense as gd
            >>> hot_spots = gd.find_hot_spots([[0, 0]] * 9, 1, controls=[[9, 0]] * 9)
            >>> hot_spots.explore().save("hot_spots.html")
        """
        if column is not None or style or not hasattr(self, "raster"):
            _reject_map_arguments(title, None)
            base_map = None if tiles == DEFAULT_TILES else tiles
            return geopandas.GeoDataFrame(self).explore(column, tiles=base_map, **style)
        return explore_hot_spots(self, self.raster, title=self._resolve_title(title), tiles=tiles)

    def _resolve_title(self, title: str | EllipsisType | None) -> str | None:
        if not isinstance(title, EllipsisType):
            return title
        bandwidth = self.raster.metric.attach_unit(float(f"{self.raster.bandwidth:.3g}"))
        return (
            f"{len(self) or 'No'} hot spot{'' if len(self) == 1 else 's'} at "
            f"p ≤ {self._summary['alpha']:g}, bandwidth {bandwidth}".removesuffix(".0")
        )


def _reject_map_arguments(title: str | EllipsisType | None, land: LandLike | None) -> None:
    """Raise `InputError` for an argument that the methods of `GeoDataFrame` would not receive."""
    if isinstance(title, str) or land is not None:
        name = "title" if land is None else "land"
        raise InputError(
            t"{Parameter(name)} does not apply when geopandas draws only the polygons; omit it, or "
            t"omit the geopandas arguments."
        )
