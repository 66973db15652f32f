"""The result of clustering a layer: its output layers, files and maps."""

from dataclasses import replace
from types import EllipsisType
from typing import Any

import numpy as np
lazy import folium
lazy import geopandas
lazy import shapely
lazy from matplotlib.axes import Axes

from geodense import io
from geodense._numba.parallel import parallel_copy
from geodense.cluster.base import KINDS, NOISE, LabeledClustering
from geodense.cluster.parameters import ClusteringParameters
from geodense.inputs.point_set import PointSet
from geodense.inputs.points import LayerPoints
from geodense.inputs.shapes import LayerShapes
from geodense.plot.base_map import DEFAULT_TILES, TilesLike
from geodense.plot.popup_columns import ColumnNames, select_popup_columns
from geodense.typing import (
    BoolArray,
    BoundsLike,
    FloatArray,
    HullType,
    IntArray,
    StrPath,
)
lazy from geodense.cluster.summary import summarize_clusters
lazy from geodense.inputs.land import LandLike
lazy from geodense.plot.qgis_styles import (
    create_cluster_style,
    create_hull_style,
    create_shape_style,
)
lazy from geodense.plot.static.clusters import plot_clusters
lazy from geodense.plot.static.shape_clusters import plot_shape_clusters
lazy from geodense.plot.web import explore_clusters
lazy from geodense.plot.web.shape_clusters import explore_shape_clusters


class Clustering(LabeledClustering):
    """The cluster of each row of a layer, as returned by `dbscan`, `hdbscan` and `denclue`.

    Args:
        points: The points that were clustered.
        point_labels: The cluster of each of `points`.
        parameter_set: The method's parameters.
        point_is_core: Which of `points` are core points, for a method that has them.
        moving_points: The fixes that were excluded for their speed.

    Attributes:
        labels: The cluster of each input row, numbered from 0; −1 for a row in none.
        metric: The name of the metric that was used.

    Examples:
        >>> import geodense as gd
        >>> gd.dbscan([[0, 0], [1, 0], [9, 0]], 1, 2)
        <DBSCAN, eps 1, min_samples 2, projected: 1 cluster in 3 rows, 1 noise>
    """

    def __init__(
        self,
        points: LayerPoints,
        point_labels: IntArray,
        parameter_set: ClusteringParameters,
        point_is_core: BoolArray | None = None,
        moving_points: PointSet | None = None,
    ) -> None:
        moving_count = len(moving_points or ())
        super().__init__(
            parameter_set,
            points.metric.name,
            points.to_rows(point_labels, NOISE),
            None if point_is_core is None else points.to_rows(point_is_core, False),
            missing_count=points.n_missing - moving_count,
            moving_count=moving_count,
        )
        if points.weights is not None:  # the user may modify that array after the call
            points = replace(points, weights=parallel_copy(points.weights, np.empty(len(points))))
        self.point_set = points
        self.point_labels = point_labels
        self._point_is_core = point_is_core
        self._moving_points = moving_points

    def points(self) -> geopandas.GeoDataFrame:
        """Return the input rows with their clusters.

        Returns:
            Every input row, in order, with its index and columns, plus `cluster` and `kind`.

        Examples:
            >>> import geodense as gd
            >>> gd.dbscan([[0, 0], [1, 0], [9, 0]], 1, 2).points()["kind"].tolist()
            ['core', 'core', 'noise']
        """
        return self._create_points_layer().to_frame()

    def clusters(self, *, hull: HullType = "convex", ratio: float = 0.3) -> geopandas.GeoDataFrame:
        """Return one row per cluster.

        Args:
            hull: The type of each cluster's outline.
            ratio: For a concave hull, from 0 (tightest) to 1 (convex).

        Returns:
            Each cluster's size, center, representative row, radius and area, with its hull as
            the geometry.

        Raises:
            InputError: `hull` or `ratio` is invalid.

        Examples:
            >>> import geodense as gd
            >>> gd.dbscan([[0, 0], [1, 0], [9, 0]], 1, 2).clusters()["centre_x"].tolist()
            [0.5]
        """
        return summarize_clusters(
            self.point_set,
            self.point_labels,
            self._point_is_core,
            hull=hull,
            ratio=ratio,
            extra_columns=self._get_cluster_columns(),
        )

    def to_file(
        self, path: StrPath | None, *, clusters: StrPath | None = None, hull: HullType = "convex"
    ) -> None:
        """Write `points()` and `clusters()`, with QGIS styles.

        Args:
            path: The file for the points, or None. A GeoPackage also gets the clusters.
            clusters: A separate file for the clusters.
            hull: The type of each cluster's outline.

        Raises:
            InputError: A suffix names no writable format, or both paths are the same.
            FileError: A file cannot be written.

        Examples:
            >>> import geodense as gd
            >>> result = gd.dbscan([[5, 50], [5.01, 50]], "1 km", 2, crs=4326)
            >>> result.to_file("points.parquet", clusters="hulls.geojson")
        """
        for output_path in filter(None, [path, clusters]):
            io.validate_output_format(output_path)
        styles = {
            "points": self._create_points_style(),
            "clusters": create_hull_style(self.n_clusters),
        }
        is_geopackage = path is not None and io.to_location(path).suffix.lower() == ".gpkg"
        hulls = {"clusters": self.clusters(hull=hull)} if is_geopackage or clusters else {}
        with io.write_transaction(path, clusters):
            if path is not None:
                layers = {"points": self._create_points_layer(), **(hulls if is_geopackage else {})}
                io.write_layers(layers, path, styles=styles)
            if clusters is not None:
                io.write_layers(hulls, clusters, styles=styles)

    def plot(
        self,
        *,
        title: str | EllipsisType | None = ...,
        bounds: BoundsLike | None = None,
        land: LandLike | None = None,
        legend: bool = True,
        ax: Axes | None = None,
    ) -> Axes:
        """Draw the clusters in color over gray noise.

        Args:
            title: The figure's title, or None for none. Defaults to the method and its parameters.
            bounds: West, south, east, north in the layer's CRS. Defaults to the points' extent.
            land: Polygons to draw beneath the points, or True for the packaged land.
            legend: Whether to draw the legend.
            ax: The axes to draw on. Defaults to a new figure.

        Returns:
            The Matplotlib axes.

        Raises:
            InputError: `bounds` or `land` is invalid.

        Examples:
            >>> import geodense as gd
            >>> ax = gd.dbscan([[0, 0], [1, 0], [9, 0]], 1, 2).plot(title="Three points")
        """
        title = self.settings if title is ... else title
        if isinstance(self.point_set, LayerShapes):
            return plot_shape_clusters(
                self.point_set.geometries,
                self.point_labels,
                self.point_set.metric,
                title=title,
                bounds=bounds,
                land=land,
                legend=legend,
                ax=ax,
            )
        return plot_clusters(
            self.point_set.xy,
            self.point_labels,
            self.point_set.metric,
            moving=self._moving_xy,
            dwell_hours=self._get_dwell_hours(),
            title=title,
            bounds=bounds,
            land=land,
            legend=legend,
            ax=ax,
        )

    def explore(
        self,
        *,
        hull: HullType = "convex",
        columns: ColumnNames | None = None,
        title: str | EllipsisType | None = ...,
        tiles: TilesLike | None = DEFAULT_TILES,
    ) -> folium.Map:
        """Create an interactive web map of the points and the clusters.

        Args:
            hull: The type of each cluster's outline.
            columns: Input columns to embed in the page for its popups, besides those that the
                clustering used or added.
            title: The map's title, or None for none. Defaults to the method and its parameters.
            tiles: The base map: "land", a tile provider or its name, or None for no base map.

        Returns:
            A folium map.

        Raises:
            InputError: `hull`, `columns` or `tiles` is invalid.

        Examples:
            >>> import geodense as gd
            >>> web_map = gd.dbscan([[5, 50], [5.01, 50]], "1 km", 2, crs=4326).explore()
        """
        layer, rows = self._create_points_layer(), self.point_set.row_indices
        used_columns = [*self.point_set.used_columns, *self._get_output_columns()]
        names = select_popup_columns(
            layer.get_attributes(rows[:0]).columns, used_columns, columns, are_places=False
        )
        title, hulls = self.settings if title is ... else title, self.clusters(hull=hull)
        if isinstance(self.point_set, LayerShapes):
            shapes = geopandas.GeoDataFrame(
                layer.get_attributes(rows)[names],
                geometry=self.point_set.geometries,
                crs=self.point_set.metric.crs,
            )
            return explore_shape_clusters(
                shapes, self.point_labels, hulls=hulls, title=title, tiles=tiles
            )
        return explore_clusters(
            self.point_set.xy,
            self.point_labels,
            self.point_set.metric,
            hulls=hulls,
            attributes=lambda indices: layer.get_attributes(rows[indices])[names],
            moving=self._moving_xy,
            dwell_hours=self._get_dwell_hours(),
            title=title,
            tiles=tiles,
        )

    @property
    def _moving_xy(self) -> FloatArray | None:
        return None if self._moving_points is None else self._moving_points.xy

    def _get_cluster_columns(self) -> dict[str, Any]:
        """Return the columns that a subclass appends to `clusters()`."""
        return {}

    def _get_dwell_hours(self) -> FloatArray | None:
        """Return the dwell time of each cluster, if maps rank by it instead of by size."""
        return None

    def _get_output_columns(self) -> dict[str, Any]:
        """Return the columns that are added to the input. A subclass may add more."""
        codes = (self.point_labels != NOISE).astype(np.int8)  # indices into KINDS
        if self._point_is_core is not None:
            codes += codes + self._point_is_core
        row_codes = self.point_set.to_rows(codes, KINDS.index("missing"))
        if self._moving_points is not None:
            row_codes[self._moving_points.row_indices] = KINDS.index("moving")
        return {"cluster": self.labels, "kind": io.CategoricalColumn(row_codes, KINDS)}

    def _create_points_style(self) -> str:
        """Return the QGIS style of `points()`, or "" if its geometries differ in dimension."""
        if isinstance(self.point_set, LayerShapes):
            dimensions = np.unique(shapely.get_dimensions(self.point_set.geometries))
            if dimensions.any():
                is_uniform = len(dimensions) == 1
                return create_shape_style(self.n_clusters, int(dimensions[0])) if is_uniform else ""
        return create_cluster_style(self.n_clusters)

    def _create_points_layer(self) -> io.Layer:
        return self.point_set.layer.with_columns(self._get_output_columns())
